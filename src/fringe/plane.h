/* The coarse search: Fourier transforms over time, frequency and, for several strips, band. */
#ifndef RV_FRINGE_PLANE_H
#define RV_FRINGE_PLANE_H

#include "fringe/strip.h"

enum {
    RV_MAX_PEAKS = 4,
    RV_MAX_BAND_STEPS = 16384,
    RV_PICTURE_DELAYS = 256,
    RV_PICTURE_RATES = 128
};

/* Strips that are searched together. They share a baseline and a channel width. */
typedef struct {
    rv_strip **strips;
    int n_strips;
    double reference_hz;
    double limits[RV_N_PARAMETERS];    /* half of each window; the multiband's is about the delay */
    bool is_narrowed[RV_N_PARAMETERS]; /* rather than all that the data tell apart */
    double spreads[RV_N_PARAMETERS];   /* see rv_strip; zero for what cannot be measured */
    double band_step_hz;               /* the grid that the bands' centres lie on */
    int n_band_steps;
} rv_field;

/* Fills the rest from the strips, whose `share` is set. False if the bands are too far apart. */
bool rv_field_settle(rv_field *field, const rv_fringe_options *options);

typedef struct {
    rv_fringe_model model;
    double power;
    double runner_up; /* the next highest lobe in multiband delay, over this one, in amplitude */
    int delay_step, rate_step;
} rv_peak;

/* The amplitudes of the plane, with the greatest of several to a pixel. */
typedef struct {
    int n_delays, n_rates;
    double delays_s[2], rates_hz[2];                    /* of its edges */
    float pixels[RV_PICTURE_RATES * RV_PICTURE_DELAYS]; /* [n_rates][n_delays] */
} rv_plane_picture;

typedef struct rv_transforms rv_transforms;

/* Plans, shared among threads, for baselines of up to `n_steps`. NULL without memory. */
rv_transforms *rv_transforms_new(const rv_survey *survey, int n_steps);
void rv_transforms_free(rv_transforms *transforms);

size_t rv_plane_scratch_bytes(const rv_survey *survey, int n_steps);

/* Gives the highest distinct peaks, best first, and their number. `scratch` is aligned for vectors.
 * `picture` may be NULL. */
int rv_plane_search(const rv_field *field, const rv_transforms *transforms, void *scratch,
                    rv_peak peaks[RV_MAX_PEAKS], rv_plane_picture *picture);

/* The least that the grid keeps of a peak's power. */
double rv_plane_worst_loss(const rv_field *field);

#endif
