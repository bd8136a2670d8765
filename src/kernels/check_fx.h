/* Checks the VLBI kernels against plain C. */
#ifndef RV_KERNELS_CHECK_FX_H
#define RV_KERNELS_CHECK_FX_H

#include "kernels/kernels.h"

/* Gives RV_DIFFERENT and says where if they disagree on any of `n_trials` seeded inputs. */
rv_status rv_check_fx(const rv_kernels *set, uint64_t seed, int n_trials, rv_error *err);

enum { RV_FX_TRIAL_INPUTS = 5, RV_FX_TRIAL_SEGMENTS = 3 };

/* Random samples of every kind, with gaps and random segments. It must not move. */
typedef struct {
    rv_fx_band band;
    uint8_t *data;
    size_t data_bytes;
    rv_fx_input inputs[RV_FX_TRIAL_INPUTS];
    rv_fx_segment segments[RV_FX_TRIAL_INPUTS * RV_FX_TRIAL_SEGMENTS];
    rv_fx_gap gaps[2];
    float *sums; /* for the kernels on trial to fill */
} rv_fx_trial;

/* Free `trial` even on failure. */
rv_status rv_fx_trial_init(rv_fx_trial *trial, int n_inputs, int n_chans, uint64_t *state,
                           rv_error *err);

/* Whether its sums are plain C's. */
rv_status rv_fx_trial_judge(const rv_fx_trial *trial, rv_error *err);

void rv_fx_trial_free(rv_fx_trial *trial);

#endif
