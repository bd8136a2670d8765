/* Searches folded profiles for the period, derivative and DM that give the best S/N.
 *
 * Profiles are kept as running totals without their means, twice round. Shifting and adding those
 * gives the running total of the sum, in which every boxcar is one subtraction. */
#ifndef RV_FOLD_OPTIMISER_H
#define RV_FOLD_OPTIMISER_H

#include "fold/plan.h"

enum { RV_MAX_WIDTHS = 40, RV_GRID_DMS = 17 /* whose planes are made at once */ };

/* From the profiles' own values, in bins: of drift through the data, of curve at their ends, and of
 * sweep across the band. */
typedef struct {
    double bins[RV_N_PARAMETERS];
} rv_offsets;

typedef struct {
    const rv_fold_plan *plan;
    const rv_profiles *profiles;
    double units[RV_N_PARAMETERS]; /* Hz, Hz/s and DM for a bin; 0 if it is not searched */
    int stride;
    float *totals; /* [sub-integration][sub-band][stride] */
    float *planes; /* [DM][sub-integration][stride] */
    float *sum;
    double *delays_s; /* [sub-band], for a DM of 1 */
    int *starts;      /* scratch */
    int widths[RV_MAX_WIDTHS], n_widths;
    float scales[RV_MAX_WIDTHS];
    bool measures_sharing; /* of noise between neighbouring bins, which sets `scales` */

    rv_offsets best;
    rv_pulsar pulsar, errors;
    double snr, start_snr, scatter_snr;
    double sigma,
        scatter; /* of a bin of the summed profile: from the sub-bands, and from their sum */
    int width, first_bin;
} rv_optimiser;

/* With its profiles. */
double rv_optimiser_bytes(const rv_fold_plan *plan, const rv_fold_shape *shape);

/* `counts` are the samples in each [sub-integration][bin], or NULL for profiles from elsewhere,
 * which are weighted by their own noise, and whose bins are tested for sharing it. A sample is
 * `sample_bins` long if it was split, and else that is 0. Free it even on failure. */
rv_status rv_optimiser_init(rv_optimiser *o, const rv_fold_plan *plan, const rv_profiles *profiles,
                            const float *counts, double sample_bins, rv_error *err);

/* Sets `best` and all that follows it. */
rv_status rv_optimise(rv_optimiser *o, rv_error *err);

/* Accepts a zeroed one. */
void rv_optimiser_free(rv_optimiser *o);

/* The S/N at some offsets, once the noise is known. */
double rv_optimiser_snr(rv_optimiser *o, rv_offsets at);

/* The turns by which a sub-integration is moved later, and a profile earlier for its dispersion. */
double rv_drift_turns(const rv_optimiser *o, rv_offsets at, int subint);
double rv_sweep_turns(const rv_optimiser *o, rv_offsets at, int subint, int subband);

rv_pulsar rv_offset_pulsar(const rv_optimiser *o, rv_offsets at);

/* Where a profile starts, once it is moved earlier by `turns`. */
static inline int rv_start_bin(double turns, int n_bins)
{
    int bin = (int)((turns - __builtin_floor(turns)) * n_bins + 0.5);
    return bin < n_bins ? bin : 0;
}

#endif
