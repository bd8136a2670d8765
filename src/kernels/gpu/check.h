/* Checks and times the GPU kernels. */
#ifndef RV_KERNELS_GPU_CHECK_H
#define RV_KERNELS_GPU_CHECK_H

#include "kernels/gpu/trial.h"

/* The first RV_N_QUICK_GPU_CHECKS are small, and between them run every kernel. */
enum { RV_N_GPU_CHECKS = 14, RV_N_QUICK_GPU_CHECKS = 3 };
extern const rv_trial_shape rv_gpu_checks[RV_N_GPU_CHECKS];

/* These give RV_DIFFERENT, and say where, if the device disagrees with plain C. */
rv_status rv_check_gpu(int device, const rv_trial_shape *shape, uint64_t seed, rv_error *err);
rv_status rv_check_gpu_instruction(int device, uint64_t seed, bool *has_matrix_instruction,
                                   rv_error *err);

typedef struct {
    rv_trial_shape shape; /* of one unit */
    int n_units;
} rv_gpu_bench;

enum { RV_N_GPU_BENCHES = 5 };
extern const rv_gpu_bench rv_gpu_benches[RV_N_GPU_BENCHES];

/* Wall times for all the units, on several streams. */
typedef struct {
    double kernels_s;         /* from packed bytes on the device to values in output order */
    double upload_s;          /* of those bytes */
    double pipeline_s;        /* upload, kernels and download */
    double bytes, operations; /* eight operations to a complex multiply-add */
} rv_gpu_timing;

rv_status rv_time_gpu(int device, const rv_gpu_bench *bench, int n_runs, rv_gpu_timing *out,
                      rv_error *err);

#endif
