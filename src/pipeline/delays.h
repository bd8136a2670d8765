/* The delays that a job's corrections take out of each input. A voltage at sky frequency f is
 * multiplied by exp(2 pi i f delay). */
#ifndef RV_PIPELINE_DELAYS_H
#define RV_PIPELINE_DELAYS_H

#include "pipeline/corrections.h"
#include "sky/geometry.h"

typedef struct {
    double turns;   /* at the band's `first_hz`, less whole ones */
    double slope_s; /* turns for each Hz from there: the delay, less any shift of whole samples */
} rv_phase;

/* Each thread needs its own. */
typedef struct {
    const rv_corrections *corrections;
    rv_tracker centre, tracked;
    double towards[3]; /* a position's delay is its product with this, in seconds */
} rv_delay_model;

rv_delay_model rv_delay_model_of(const rv_corrections *corrections);

/* Sets the instant, as the middle of some spectra that count from the origin of the axes. */
void rv_delay_model_at(rv_delay_model *model, rv_span spectra);

/* Of an input of the axes. */
double rv_delay_s(const rv_delay_model *model, int input);

/* Fills the `shifts` of a block, so that each input is left with under half a sample. */
void rv_delay_shifts(const rv_delay_model *model, int *shifts);

/* `band` is among those of the axes. `shifts` may be NULL. */
rv_phase rv_delay_phase(const rv_delay_model *model, int input, int band, const int *shifts);

/* Fills the complex gains [native][input] of some native channels of a band that needs no
 * transform. Those that are left out get zero. `phases` may be NULL. */
void rv_fill_gains(const rv_axes *axes, const rv_phase *phases, int first_native, int n_natives,
                   double *gains);

#endif
