#include "kernels/runner.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

rv_runner rv_runner_open(const rv_kernels *kernels, int device)
{
    rv_runner r = {kernels->pulsar, .device = device};
    if (device != RV_ON_CPU)
        RV_GPU_CALL(&r, open_stream, &r.queue);
    return r;
}

rv_status rv_runner_finish(rv_runner *r, rv_error *err)
{
    if (r->device != RV_ON_CPU)
        RV_TRY(rv_gpu_finish(r->device, r->queue, &r->fault, err));
    return r->lacks_memory ? rv_out_of_memory(err) : RV_OK;
}

void rv_runner_close(rv_runner *r)
{
    if (r->queue)
        rv_gpu_close(r->device, r->queue, NULL, 0);
    r->queue = NULL;
}

rv_mirror rv_mirror_new(rv_runner *r, size_t bytes)
{
    rv_mirror m = {rv_buffer_zeroed(bytes), .bytes = bytes};
    r->lacks_memory |= !m.host;
    m.there = r->device == RV_ON_CPU ? m.host : NULL;
    if (r->device != RV_ON_CPU && m.host) {
        RV_GPU_CALL(r, allocate, &m.there, bytes + 1);
        RV_GPU_CALL(r, zero, r->queue, m.there, bytes);
        RV_GPU_CALL(r, wait, r->queue);
    }
    return m;
}

rv_mirror rv_mirror_of(rv_runner *r, const void *data, size_t bytes)
{
    rv_mirror m = rv_mirror_new(r, bytes);
    if (m.host && bytes > 0) {
        memcpy(m.host, data, bytes);
        rv_push(r, &m, 0, bytes);
    }
    return m;
}

void rv_mirror_free(rv_runner *r, rv_mirror *m)
{
    if (m->there && m->there != m->host)
        rv_gpu_close(r->device, NULL, &m->there, 1);
    free(m->host);
    *m = (rv_mirror){0};
}

void rv_push(rv_runner *r, const rv_mirror *m, size_t offset, size_t bytes)
{
    if (r->device == RV_ON_CPU)
        return;
    RV_GPU_CALL(r, upload, r->queue, (char *)m->there + offset, (char *)m->host + offset, bytes);
    RV_GPU_CALL(r, wait, r->queue);
}

void rv_pull(rv_runner *r, const rv_mirror *m, size_t offset, size_t bytes)
{
    if (r->device == RV_ON_CPU)
        return;
    RV_GPU_CALL(r, download, r->queue, (char *)m->host + offset, (char *)m->there + offset, bytes);
    RV_GPU_CALL(r, wait, r->queue);
}

const void *rv_lend(rv_runner *r, rv_mirror *room, const void *data, size_t bytes)
{
    if (r->device == RV_ON_CPU)
        return data;
    if (room->bytes < bytes) {
        rv_mirror_free(r, room);
        RV_GPU_CALL(r, allocate, &room->there, room->bytes = bytes);
    }
    rv_push(r, &(rv_mirror){(void *)data, room->there, bytes}, 0, bytes);
    return room->there;
}
