/* The axes of a set of visibilities: which antennas, channels and integrations it has. */
#ifndef RV_OBS_AXES_H
#define RV_OBS_AXES_H

#include "obs/delay_track.h"
#include "obs/experiment.h"

/* The integrations of one VLBI scan, which follow one another from `start`. */
typedef struct {
    const char *name;
    int target;
    rv_instant start;
    int64_t first_integration, n_integrations;
    int64_t n_skipped;      /* integrations from `start` that lie before this piece of the job */
    bool *present;          /* [antenna]; the others have no weight in it */
    rv_delay_track *tracks; /* [antenna]; without polynomials where absent or unknown */
} rv_axes_scan;

/* What a VLBI job adds to its axes. */
typedef struct {
    const char *experiment; /* its name, or "" */
    rv_target *targets;     /* only those that were observed; directions may be unknown */
    rv_axes_scan *scans;    /* by ascending start; those of subarrays may overlap */
    int n_targets, n_scans;
    int n_earlier_scans; /* of the job, before this piece of it */
    double pole_rad[2];  /* x and y, at the start; zero if unknown */
    int max_tones;       /* of one input in one band; 0 if none are extracted */
} rv_vlbi_axes;

typedef struct {
    const rv_obs *obs;

    int n_antennas, n_bands;
    int *antennas, *bands; /* ascending indices into `obs` */

    int spectrum_samples; /* samples that make one spectrum: the FFT's length, or 1 */
    int native_chans;     /* in a band, before averaging */
    double native_width_hz;
    int average;
    int n_chans;    /* in a band, after averaging; the last may hold fewer than `average` */
    bool *left_out; /* NULL, or for each native channel of a band, that no sum takes it */

    /* For channels made of a baseband; see pipeline/baseband.h. */
    bool is_centred, leaves_out_zero_hz;
    int n_taps;  /* of a filterbank, in transforms; 1 without one */
    float *taps; /* one for each of those samples, or NULL */

    /* Step k of the time grid starts at sample origin + k * n_spectra * spectrum_samples. The
     * integrations are the steps in `steps`, which leaves out pauses in the recording. */
    int64_t origin, n_spectra;
    rv_span *steps;
    int n_step_runs;
    int64_t n_integrations;
    int64_t cut_spectrum; /* 0, or where the integration that holds it is to start instead */

    double dm, dm_reference_hz; /* times are those at which that frequency arrived */

    rv_span *recorded; /* the selected spectra between pauses, counted from `origin` */
    int n_recorded;

    const rv_vlbi_axes *vlbi; /* or NULL. Its scans take the place of `steps` and `recorded` */
} rv_axes;

/* Inputs are numbered antenna * n_pols + polarisation, over the selected antennas. */
int rv_axes_n_inputs(const rv_axes *axes);
const rv_input *rv_axes_input(const rv_axes *axes, int input);
const rv_antenna *rv_axes_antenna(const rv_axes *axes, int antenna);

/* The samples of a whole integration, which may run past the end of the data. */
rv_span rv_axes_samples(const rv_axes *axes, int64_t integration);
double rv_axes_integration_s(const rv_axes *axes);

/* The native channels in channel `chan` of a band. */
int rv_axes_chan_natives(const rv_axes *axes, int chan);

/* Those of them that are not left out. */
int rv_axes_chan_takes(const rv_axes *axes, int chan);

/* The weight of channel `chan` of a band when nothing is lost: below 1 if it leaves out flagged
 * native channels. */
float rv_axes_chan_weight(const rv_axes *axes, int chan);

/* The scan of an integration, for VLBI axes. */
const rv_axes_scan *rv_axes_scan_of(const rv_axes *axes, int64_t integration);

/* The start and the middle of an integration. */
rv_instant rv_axes_start(const rv_axes *axes, int64_t integration);
rv_instant rv_axes_middle(const rv_axes *axes, int64_t integration);

/* Where the sky frequency is unknown, the bands are laid side by side from zero. */
double rv_axes_chan_centre_hz(const rv_axes *axes, int band, int chan);

void rv_axes_free(rv_axes *axes);

#endif
