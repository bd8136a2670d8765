/* One band of one product on one baseline, weighted for a search, and its sum at a delay and rate.
 */
#ifndef RV_FRINGE_STRIP_H
#define RV_FRINGE_STRIP_H

#include "fringe/batch.h"

#include <complex.h>

/* A fringe whose phase in turns, at `x` hertz from a band's centre and time `t`, is
 * delay * x + multiband * (centre - reference) + rate * t * (centre + x) / reference.
 * Without sky frequencies, the rate is the same in every channel. */
enum { RV_DELAY, RV_RATE, RV_MULTIBAND, RV_N_PARAMETERS };

typedef struct {
    double at[RV_N_PARAMETERS]; /* s, Hz and s */
    double reference_hz;
} rv_fringe_model;

enum { RV_STRIP_SCRATCH_BYTES = 2 * sizeof(float) + 3 * sizeof(double) };

/* What the data add up to under a model. */
typedef struct {
    double complex sum;
    double scatter; /* the noise's variance, over what the weights and autocorrelations predict */
    double freedom; /* the independent complex values that this was measured from */
    double leak;    /* the most that tones can have added to |sum| */
} rv_strip_sum;

typedef struct {
    const rv_survey *survey;
    const rv_baseline *baseline;
    const rv_fringe_band *band;
    const rv_sample *samples; /* from the band's first bin, as all arrays below */
    const double *powers[2];  /* the autocorrelations, or NULL */
    int n_padded;             /* bins, in whole lanes */

    float *re, *im; /* [row][bin], with the survey's stride: value * weight * scale */
    double scale;
    double *weights; /* summed over rows */
    double *levels;  /* the root of the product of the autocorrelations, or 1 */
    float *clearance;
    double complex *spectrum; /* the sum over rows, from the last rv_strip_add_up() */
    float *turned;            /* scratch, of RV_STRIP_SCRATCH_BYTES for each padded bin */

    /* Set by rv_strip_notch(). The variances are those of noise, before `scatter`. */
    double radius;     /* bins nearer than this to a line are left out */
    float *gains;      /* the weight of each bin */
    double notched;    /* as a fraction */
    double variance;   /* of the sum */
    double flat_ratio; /* of that, to what a flat band of the same power would give */
    double full_sum;   /* of values that were all 1, or of a perfect correlation */
    double exposure;   /* the sum of the weights that are used */
    double spreads[2]; /* the rms of the weight about its middle, in hertz and seconds */

    bool has_harmless_tones;
    double tone_amplitude; /* if lines are too dense to notch: the correlation that they may give */
    double noise;          /* the factor on `variance` that was settled for it */
    double share;          /* its factor in a sum across bands */
    rv_strip_sum found;    /* at its own peak */
} rv_strip;

/* The samples of a row. Rows count by ascending time. */
static inline const rv_sample *rv_strip_row(const rv_strip *strip, int row)
{
    return strip->samples + (ptrdiff_t)strip->baseline->moments[row].place * strip->survey->n_bins;
}

/* Fills the values, weights and levels. False if nothing has weight. */
bool rv_strip_fill(rv_strip *strip);

/* The fraction of the bins that such notches would take. */
double rv_strip_notched(const rv_strip *strip, double radius);
void rv_strip_notch(rv_strip *strip, double radius);

/* Takes the model's phase off one row, and leaves real and imaginary parts in `turned`. */
void rv_strip_turn(const rv_strip *strip, const rv_fringe_model *model, int row);

rv_strip_sum rv_strip_add_up(const rv_strip *strip, const rv_fringe_model *model);

/* How the fringe rate grows from the reference to `hz`. */
static inline double rv_rate_factor(const rv_survey *survey, double reference_hz, double hz)
{
    return survey->has_sky_frequencies ? hz / reference_hz : 1;
}

static inline double rv_power(double complex z)
{
    return creal(z) * creal(z) + cimag(z) * cimag(z);
}

#endif
