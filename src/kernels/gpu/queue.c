#include "kernels/gpu/queue.h"

#include <math.h>
#include <stdlib.h>

rv_status rv_gpu_finish(int device, void *queue, rv_gpu_fault *fault, rv_error *err)
{
    /* Even after a failure, so that nothing still uses the caller's memory. */
    rv_gpu_fault last = queue ? rv_gpu()->wait(queue) : NULL;
    *fault = *fault ? *fault : last;
    if (!*fault)
        return RV_OK;
    return rv_fail(err, RV_IO,
                   "%s device %d failed: %s. Check that it is sound and not in use, or give "
                   "--device cpu.",
                   rv_gpu()->name, device, *fault);
}

void rv_gpu_close(int device, void *queue, void *const *buffers, size_t n_buffers)
{
    rv_gpu()->choose(device);
    if (queue)
        rv_gpu()->close_stream(queue);
    for (size_t i = 0; i < n_buffers; i++)
        if (buffers[i])
            rv_gpu()->release(buffers[i]);
}

/* Fours first, as they cost the least for each point. */
int rv_gpu_factorise(int n_points, int radices[RV_GPU_MAX_PASSES])
{
    int count = 0;
    for (; n_points % 4 == 0; n_points /= 4)
        radices[count++] = 4;
    for (int factor = 2; n_points > 1; factor++)
        for (; n_points % factor == 0; n_points /= factor)
            radices[count++] = factor;
    return count;
}

bool rv_gpu_can_factorise(int n_points)
{
    int radices[RV_GPU_MAX_PASSES], count = rv_gpu_factorise(n_points, radices);
    return count == 0 || radices[count - 1] <= RV_GPU_MAX_RADIX;
}

float *rv_gpu_twiddles(int n_points)
{
    float *twiddles = calloc(4 * (size_t)n_points + 1, sizeof *twiddles);
    for (size_t k = 0; twiddles && k < 2 * (size_t)n_points; k++) {
        twiddles[2 * k] = (float)cos(M_PI * (double)k / n_points);
        twiddles[2 * k + 1] = (float)-sin(M_PI * (double)k / n_points);
    }
    return twiddles;
}
