/* What the host's side of every GPU job needs: calls that remember a failure, and an FFT's tables.
 */
#ifndef RV_KERNELS_GPU_QUEUE_H
#define RV_KERNELS_GPU_QUEUE_H

#include "base/error.h"
#include "kernels/gpu/backend.h"

enum { RV_GPU_MAX_RADIX = 1024 }; /* an FFT's length may have no larger prime factor */

/* Calls the back end on the `device` of the struct at `s`, unless it has a `fault` already. */
#define RV_GPU_CALL(s, function, ...)                                                              \
    ((s)->fault = (s)->fault ? (s)->fault : rv_gpu()->choose((s)->device),                         \
     (s)->fault = (s)->fault ? (s)->fault : rv_gpu()->function(__VA_ARGS__))

/* Waits for a queue, which may be NULL, and reports the first failure. */
rv_status rv_gpu_finish(int device, void *queue, rv_gpu_fault *fault, rv_error *err);

/* Any of these may be NULL. */
void rv_gpu_close(int device, void *queue, void *const *buffers, size_t n_buffers);

/* Gives the number of passes. */
int rv_gpu_factorise(int n_points, int radices[RV_GPU_MAX_PASSES]);
bool rv_gpu_can_factorise(int n_points);

/* A new table of exp(-i pi k / n_points), for k below 2 n_points; or NULL. */
float *rv_gpu_twiddles(int n_points);

#endif
