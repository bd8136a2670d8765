#include "kernels/gpu/queue.h"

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
