#include "kernels/gpu/fx_stream.h"

#include "base/arith.h"
#include "kernels/check_fx.h"

#include <stdlib.h>

enum { SPECTRA_BYTES = 128 << 20, MAX_PARTS = 16 };
enum { DATA, INPUTS, SEGMENTS, GAPS, SPECTRA, SUMS, FFTS, N_BUFFERS = FFTS + 2 };

struct rv_fx_stream {
    int device, batch;
    void *queue;
    rv_gpu_fault fault;
    void *buffers[N_BUFFERS];
    size_t sizes[N_BUFFERS];
    rv_gpu_fx_args kinds[2]; /* by `is_complex` */
};

static rv_gpu_fx_args plan_transform(int n_chans, bool is_complex)
{
    int n_points = is_complex ? n_chans : 2 * n_chans;
    rv_gpu_fx_args args = {.is_complex = is_complex};
    for (args.n_parts = 1; args.n_parts <= MAX_PARTS; args.n_parts++)
        if (n_points % args.n_parts == 0 &&
            (args.fft = rv_gpu_fft_plan(n_points / args.n_parts)).shared_points)
            return args;
    args.n_parts = 1;
    args.fft = rv_gpu_fft_plan(n_points);
    return args;
}

static rv_fx_stream sized(const rv_fx_limits *limits)
{
    size_t n_inputs = (size_t)limits->n_inputs, each = n_inputs * (size_t)limits->n_chans * 8;
    rv_fx_stream s = {.batch = (int)rv_clamp(SPECTRA_BYTES / (int64_t)each, 1, limits->n_segments)};
    s.sizes[DATA] = limits->data_bytes;
    s.sizes[INPUTS] = n_inputs * sizeof(rv_fx_input);
    s.sizes[SEGMENTS] = n_inputs * (size_t)limits->n_segments * sizeof(rv_fx_segment);
    s.sizes[SPECTRA] = (size_t)s.batch * each;
    s.sizes[SUMS] = rv_fx_sum_floats(limits->n_inputs, limits->n_chans) * sizeof(float);
    for (int kind = 0; kind < 2; kind++) {
        s.kinds[kind] = plan_transform(limits->n_chans, kind);
        s.sizes[FFTS + kind] = rv_gpu_fft_bytes(&s.kinds[kind].fft);
    }
    return s;
}

size_t rv_fx_stream_bytes(const rv_fx_limits *limits)
{
    rv_fx_stream s = sized(limits);
    size_t bytes = 0;
    for (int i = 0; i < N_BUFFERS; i++)
        bytes += s.sizes[i];
    return bytes;
}

/* Uploads, into a larger buffer if need be. */
static void put(rv_fx_stream *s, int which, const void *from, size_t bytes)
{
    if (bytes > s->sizes[which]) {
        RV_GPU_CALL(s, wait, s->queue);
        if (s->buffers[which])
            rv_gpu()->release(s->buffers[which]);
        s->buffers[which] = NULL;
        s->sizes[which] = bytes + bytes / 4;
        RV_GPU_CALL(s, allocate, &s->buffers[which], s->sizes[which]);
    }
    if (bytes > 0)
        RV_GPU_CALL(s, upload, s->queue, s->buffers[which], from, bytes);
}

rv_status rv_fx_stream_new(rv_fx_stream **out, int device, const rv_fx_limits *limits,
                           rv_error *err)
{
    rv_fx_stream *s = *out = malloc(sizeof *s);
    if (!s)
        return rv_out_of_memory(err);
    *s = sized(limits);
    s->device = device;
    RV_GPU_CALL(s, open_stream, &s->queue);
    for (int i = 0; i < N_BUFFERS; i++)
        if (s->sizes[i] > 0)
            RV_GPU_CALL(s, allocate, &s->buffers[i], s->sizes[i]);
    for (int kind = 0; !s->fault && kind < 2; kind++)
        s->fault = rv_gpu_fft_place(s->queue, &s->kinds[kind].fft, s->buffers[FFTS + kind]);
    return rv_fx_stream_wait(s, err);
}

void rv_fx_stream_load(rv_fx_stream *s, const void *data, size_t bytes)
{
    put(s, DATA, data, bytes);
}

void rv_fx_stream_queue(rv_fx_stream *s, const rv_fx_band *band, float *sums)
{
    size_t n_inputs = (size_t)band->n_inputs;
    size_t sum_bytes = rv_fx_sum_floats(band->n_inputs, band->n_chans) * sizeof *sums;
    bool has_kind[2] = {0};
    for (size_t i = 0; i < n_inputs; i++)
        has_kind[band->inputs[i].is_complex] = true;
    put(s, GAPS, band->gaps, (size_t)band->n_gaps * sizeof *band->gaps);
    put(s, INPUTS, band->inputs, n_inputs * sizeof *band->inputs);
    put(s, SEGMENTS, band->segments, n_inputs * (size_t)band->n_segments * sizeof *band->segments);
    RV_GPU_CALL(s, zero, s->queue, s->buffers[SUMS], sum_bytes);
    for (int first = 0; first < band->n_segments; first += s->batch) {
        for (int kind = 0; kind < 2; kind++) {
            rv_gpu_fx_args *args = &s->kinds[kind];
            args->band = (rv_fx_band){s->buffers[DATA], s->buffers[INPUTS], s->buffers[SEGMENTS],
                                      s->buffers[GAPS], band->n_inputs,     band->n_segments,
                                      band->n_gaps,     band->n_chans};
            args->first_segment = first;
            args->n_segments = RV_MIN(s->batch, band->n_segments - first);
            args->spectra = s->buffers[SPECTRA];
            args->sums = s->buffers[SUMS];
            if (has_kind[kind])
                RV_GPU_CALL(s, fx_transform, s->queue, args);
        }
        RV_GPU_CALL(s, fx_multiply, s->queue, s->kinds);
    }
    RV_GPU_CALL(s, download, s->queue, sums, s->buffers[SUMS], sum_bytes);
}

rv_status rv_fx_stream_wait(rv_fx_stream *s, rv_error *err)
{
    return rv_gpu_finish(s->device, s->queue, &s->fault, err);
}

void rv_fx_stream_free(rv_fx_stream *s)
{
    if (s)
        rv_gpu_close(s->device, s->queue, s->buffers, N_BUFFERS);
    free(s);
}

/* With room for two segments' spectra, so that it takes two batches. */
static rv_status run_trial(int device, const rv_fx_trial *trial, rv_error *err)
{
    const rv_fx_band *band = &trial->band;
    rv_fx_stream *s;
    rv_status st =
        rv_fx_stream_new(&s, device, &(rv_fx_limits){band->n_inputs, 2, band->n_chans, 0}, err);
    if (st == RV_OK) {
        rv_fx_stream_load(s, trial->data, trial->data_bytes);
        rv_fx_stream_queue(s, band, trial->sums);
        st = rv_fx_stream_wait(s, err);
    }
    rv_fx_stream_free(s);
    return st == RV_OK ? rv_fx_trial_judge(trial, err) : st;
}

rv_status rv_check_gpu_fx(int device, uint64_t seed, bool is_quick, rv_error *err)
{
    /* Inputs and channels: many at once, odd factors, in parts, and in global memory. */
    static const int shapes[][2] = {{5, 64}, {3, 105}, {4, 8192}, {2, 71 * 71}};
    rv_status st = RV_OK;
    for (int i = 0; st == RV_OK && i < (is_quick ? 1 : RV_COUNT(shapes)); i++) {
        rv_fx_trial trial;
        st = rv_fx_trial_init(&trial, shapes[i][0], shapes[i][1], &seed, err);
        if (st == RV_OK)
            st = run_trial(device, &trial, err);
        rv_fx_trial_free(&trial);
    }
    return st;
}
