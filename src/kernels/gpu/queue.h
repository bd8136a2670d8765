/* What the host's side of every GPU job needs: calls that remember a failure. */
#ifndef RV_KERNELS_GPU_QUEUE_H
#define RV_KERNELS_GPU_QUEUE_H

#include "base/error.h"
#include "kernels/gpu/backend.h"

/* Calls the back end on the `device` of the struct at `s`, unless it has a `fault` already. */
#define RV_GPU_CALL(s, function, ...)                                                              \
    ((s)->fault = (s)->fault ? (s)->fault : rv_gpu()->choose((s)->device),                         \
     (s)->fault = (s)->fault ? (s)->fault : rv_gpu()->function(__VA_ARGS__))

/* Waits for a queue, which may be NULL, and reports the first failure. */
rv_status rv_gpu_finish(int device, void *queue, rv_gpu_fault *fault, rv_error *err);

/* Any of these may be NULL. */
void rv_gpu_close(int device, void *queue, void *const *buffers, size_t n_buffers);

#endif
