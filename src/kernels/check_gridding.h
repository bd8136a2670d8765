/* Checks the gridding kernels against plain C. */
#ifndef RV_KERNELS_CHECK_GRIDDING_H
#define RV_KERNELS_CHECK_GRIDDING_H

#include "kernels/kernels.h"

/* Gives RV_DIFFERENT and says where if they disagree on any of `n_trials` seeded inputs. */
rv_status rv_check_gridding(const rv_kernels *set, uint64_t seed, int n_trials, rv_error *err);

enum { RV_TRIAL_POINTS = 600 };

/* A random window, and random points that reach `plane`. */
typedef struct {
    rv_window window;
    int plane;
    rv_uv_point points[RV_TRIAL_POINTS];
} rv_gridding_trial;

void rv_gridding_trial_fill(rv_gridding_trial *trial, int support, uint64_t *state);

/* Whether `got` is plain C's patch for a piece of the points. */
rv_status rv_gridding_trial_judge(const rv_gridding_trial *trial, rv_uv_piece piece,
                                  const rv_patch *got, rv_error *err);

#endif
