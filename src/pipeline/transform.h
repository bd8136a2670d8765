/* Makes the terms of baseband channels from one input's samples: filter, FFT, and the phases and
 * weights of the bins. See pipeline/baseband.h. */
#ifndef RV_PIPELINE_TRANSFORM_H
#define RV_PIPELINE_TRANSFORM_H

#include "kernels/kernels.h"
#include "pipeline/delays.h"

typedef struct rv_transform rv_transform;

/* For at most `max_chans` channels at a time. */
size_t rv_transform_bytes(const rv_axes *axes, int max_chans);

/* Each thread needs its own. NULL without memory. Not thread-safe, as FFTW's planner is not. */
rv_transform *rv_transform_new(const rv_axes *axes, const rv_spectral_steps *steps, int max_chans);

/* Chooses the channels of a band. */
void rv_transform_choose(rv_transform *t, int first_chan, int n_chans);

/* `samples` are two's-complement pairs of bytes, `stride` bytes apart, with the filter's margins
 * around them. Each spectrum gives a row of complex terms. `phase` may be NULL. */
void rv_transform_run(rv_transform *t, const int8_t *samples, size_t stride, int n_spectra,
                      const rv_phase *phase, float *rows, size_t row_floats);

/* Accepts NULL. */
void rv_transform_free(rv_transform *t);

#endif
