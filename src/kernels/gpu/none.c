/* The back end of a build without CUDA or HIP. */
#include "kernels/gpu/backend.h"

const rv_gpu_backend *rv_gpu(void)
{
    static const rv_gpu_backend none = {NULL};
    return &none;
}
