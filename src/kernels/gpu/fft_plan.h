/* The host's side of the GPU's FFT. */
#ifndef RV_KERNELS_GPU_FFT_PLAN_H
#define RV_KERNELS_GPU_FFT_PLAN_H

#include "kernels/gpu/backend.h"

enum { RV_GPU_MAX_RADIX = 1024 }; /* an FFT's length may have no larger prime factor */

bool rv_gpu_can_factorise(int n_points);

/* All of it but the pointers. */
rv_gpu_fft rv_gpu_fft_plan(int n_points);

/* Of device memory, for its tables and scratch. A zeroed plan needs none. */
size_t rv_gpu_fft_bytes(const rv_gpu_fft *fft);

/* Puts the tables into `memory` and sets the pointers, on the device last chosen. It waits. */
rv_gpu_fault rv_gpu_fft_place(void *queue, rv_gpu_fft *fft, void *memory);

#endif
