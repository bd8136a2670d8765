/* Checks and times kernels. Used by `revis selftest` and by the cross-compiled test. */
#ifndef RV_KERNELS_CHECK_H
#define RV_KERNELS_CHECK_H

#include "base/error.h"
#include "kernels/kernels.h"

/* One multiply kernel of a set. */
typedef struct {
    const char *name;
    rv_sample_type type;
    rv_lanes lanes;

    /* The shape that it is timed on. */
    int n_inputs, n_chans, n_times, average;
    int n_repeats;
} rv_kernel_case;

enum { RV_N_KERNEL_CASES = 6 };
extern const rv_kernel_case rv_kernel_cases[RV_N_KERNEL_CASES];

/* Compares with plain C on `n_trials` seeded inputs: random, full-scale and odd-sized, with and
 * without gains. Gives RV_DIFFERENT and says where if they disagree. */
rv_status rv_check_multiply(const rv_kernels *set, const rv_kernel_case *which, uint64_t seed,
                            int n_trials, rv_error *err);
rv_status rv_check_gather(const rv_kernels *set, uint64_t seed, int n_trials, rv_error *err);

/* The CPU seconds of one run over the case's shape: `n_repeats` blocks, or 1 / `shrink` of their
 * channels, scaled up. */
rv_status rv_time_multiply(const rv_kernels *set, const rv_kernel_case *which, int shrink,
                           double *cpu_s, rv_error *err);

/* Real multiply-adds in the case's shape, counting four for each complex one. */
double rv_kernel_case_operations(const rv_kernel_case *which);

/* The tolerance is a fraction of the largest value, or of 1 if that is more. */
rv_status rv_floats_agree(const char *what, const float *got, const float *want, size_t count,
                          float tolerance, rv_error *err);

#endif
