/* One scan's visibilities in memory, for as many baselines at a time as fit. */
#ifndef RV_FRINGE_BATCH_H
#define RV_FRINGE_BATCH_H

#include "fringe/survey.h"

/* One row of a baseline. */
typedef struct {
    double time_s; /* from the middle of the scan */
    int step;      /* on the baseline's even grid of times, which may have holes */
    int place;     /* among the samples */
} rv_moment;

typedef struct {
    int antennas[2]; /* ascending */
    int n_rows, n_steps;
    rv_moment *moments;      /* by ascending time */
    double middle_s, step_s; /* of that grid */
    double integration_s;
    double least_east_m; /* of |u|, which sets the natural fringe rate */

    /* [product][place][bin]. A value is the mean of first * conj(second). Its weight is zero or
     * more, and counts independent spectra if the file's weights are fractions. */
    rv_sample *samples;
} rv_baseline;

/* One polarisation of one antenna, over the scan. */
typedef struct {
    double *power, *weight; /* [bin]; no power where there is no weight */
    float *clearance;       /* see lines.h */
} rv_auto_spectrum;

typedef struct {
    const rv_survey *survey;
    const rv_fringe_options *options;
    const rv_fringe_scan *scan;

    rv_baseline *baselines; /* all of the scan's chosen ones, by first and then second antenna */
    int n_baselines;
    int first, end;          /* those that are loaded */
    rv_auto_spectrum *autos; /* [antenna][hand]; without arrays unless the antenna is chosen */

    int *pair_baselines;
    rv_row *rows;
    rv_sample *read, *samples;
    rv_moment *moments;
} rv_fringe_batch;

/* Lists the scan's baselines among the chosen pairs. Set the first three members and zero the rest;
 * free the batch even on failure. */
rv_status rv_fringe_batch_open(rv_fringe_batch *batch, const bool *chosen_pairs, rv_error *err);

/* What a baseline, and the autocorrelations, take in memory. */
double rv_baseline_bytes(const rv_survey *survey, const rv_baseline *baseline);
double rv_autos_bytes(const rv_survey *survey);

/* Loads the baselines after the last ones, at least one and at most `bytes`. The first call also
 * loads the autocorrelations. `done` is passed on as the progress. */
rv_status rv_fringe_batch_next(rv_fringe_batch *batch, double bytes, double done, rv_error *err);

void rv_fringe_batch_free(rv_fringe_batch *batch);

#endif
