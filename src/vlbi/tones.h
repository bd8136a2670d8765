/* Phase-cal tones, by folding the raw samples at the period of their spacing. The comb's offset is
 * taken out a period at a time, so the period is short wherever the tones lie. */
#ifndef RV_VLBI_TONES_H
#define RV_VLBI_TONES_H

#include "vlbi/plan.h"

#include <complex.h>
#include <fftw3.h>

/* The tones of one channel. Tone i lies at first_hz + i * spacing_hz in the sky. */
typedef struct {
    int n_tones, period; /* both zero if there are none */
    double first_hz, spacing_hz;
    double turns, step; /* sample s is to be turned by turns + s * step, for the first tone */
    int bin_step;       /* between tones, in a transform of one period */
    fftwf_plan plan;
} rv_comb;

/* Sets the plan's `max_tones` and `max_tone_period`, if it is to extract them. */
rv_status rv_tones_plan(rv_vlbi_plan *plan, rv_error *err);

/* Samples count from `epoch_gps_s`. False without memory. Neither is thread-safe. */
bool rv_comb_init(rv_comb *comb, const rv_feed *feed, const rv_recorded_band *c,
                  int64_t epoch_gps_s);
void rv_comb_free(rv_comb *comb);

/* Folds one input over one unit. */
typedef struct {
    const rv_comb *comb; /* NULL if it has no tones */
    int64_t origin;      /* the sample that the unit's segments count from */
    float *bins;         /* room for a period, in groups */
    int64_t cycle;       /* the period that `factor` is for */
    double complex factor, turn;
} rv_folder;

/* Keeps `bins`. */
void rv_folder_start(rv_folder *f, const rv_comb *comb, int64_t origin);

/* The room that `factors` needs. */
size_t rv_folder_factor_floats(int n_points);

void rv_folder_add(rv_folder *f, const rv_fx *kernels, rv_fx_samples in, int64_t first,
                   float *factors);

/* Adds each tone's sum over the samples to `sums`. `scratch` holds a period, and is aligned. */
void rv_folder_finish(const rv_folder *f, float complex *scratch, double complex *sums);

#endif
