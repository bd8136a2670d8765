/* Reads the total intensity of filterbanks, search-mode PSRFITS and time series. */
#ifndef RV_FORMATS_PULSAR_READER_H
#define RV_FORMATS_PULSAR_READER_H

#include "base/inputs.h"
#include "base/notes.h"
#include "formats/pulsar/stretch.h"

typedef struct {
    const char *name; /* a file to stand for them all in messages */
    rv_spectra_facts facts;
    bool is_float; /* or else it gives bytes, which differ from the values by a scale and an offset
                    */
    rv_stretch *stretches; /* by time */
    size_t n_stretches;
    int64_t n_skipped;
} rv_spectra;

/* Whether the file looks as if it held spectra, or folded ones. */
bool rv_holds_spectra(const char *path);

/* Joins files that follow one another. Those in a directory that hold no spectra are passed over.
 * `inputs` must outlive `s`. Close that even on failure. */
rv_status rv_spectra_open(rv_spectra *s, const rv_inputs *inputs, rv_notes *notes, rv_error *err);

/* Narrows it, and its facts, to the time from `start`, for `duration_s` unless that is 0. */
rv_status rv_spectra_select(rv_spectra *s, rv_when start, double duration_s, rv_error *err);

static inline size_t rv_spectra_stride(const rv_spectra *s)
{
    return (size_t)s->facts.n_chans * (s->is_float ? sizeof(float) : 1);
}

size_t rv_spectra_scratch_bytes(const rv_spectra *s, int n_times);

/* Fills `out` with spectra, and `keeps` with 1 for each, or 0 for one that is lost: it lies in no
 * file, or is stored as one byte throughout. Any thread may call it. */
rv_status rv_spectra_read(const rv_spectra *s, rv_span times, void *out, float *keeps,
                          void *scratch, rv_error *err);

void rv_spectra_close(rv_spectra *s);

#endif
