/* Turns what the user asked for into axes that the data can give. */
#ifndef RV_PIPELINE_SELECTION_H
#define RV_PIPELINE_SELECTION_H

#include "obs/axes.h"
#include "obs/source.h"

enum { RV_MAX_TOTAL_CHANS = 1 << 24 }; /* in all selected bands */

#define RV_RESOLUTION_TOLERANCE 0.005 /* within which one is rounded */

/* Zero or NULL means that the user said nothing. */
typedef struct {
    const char *antennas, *bands; /* lists, as typed */
    rv_when start;
    bool has_start_ticks; /* an F-engine time stamp, in place of `start` */
    int64_t start_ticks;
    double duration_s;
    int nchan, fft_samples;
    bool keeps_samples; /* a baseband is one channel, unless others are asked for */
    bool is_finest;     /* an integration is one shortest spectrum, unless another is asked for */
    bool uses_filterbank;
    const char *taps_path;
    double time_res_s, freq_res_hz;
    int64_t spectra, average;
} rv_selection;

/* Also tells the source which antennas to serve. Free `axes` even on failure. */
rv_status rv_select(rv_axes *axes, rv_source *source, const rv_selection *selection,
                    rv_notes *notes, rv_error *err);

/* These are parts of that, for a job that makes its own axes. */
rv_status rv_selection_check(const rv_selection *selection, rv_error *err);

/* Sets `n_spectra`, from the length of a spectrum. */
rv_status rv_select_integration(rv_axes *axes, const rv_selection *selection, rv_notes *notes,
                                rv_error *err);

/* How many of `step` make `wanted`, up to `most`. */
rv_status rv_count_steps(const char *option, double wanted, double step, double most, rv_unit unit,
                         int64_t *count, rv_notes *notes, rv_error *err);

#endif
