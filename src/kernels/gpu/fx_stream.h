/* VLBI on a GPU: the host's side. One thread at a time uses a stream. */
#ifndef RV_KERNELS_GPU_FX_STREAM_H
#define RV_KERNELS_GPU_FX_STREAM_H

#include "kernels/gpu/fft_plan.h"
#include "kernels/gpu/queue.h"

/* The most that any band has. All have these channels. */
typedef struct {
    int n_inputs, n_segments, n_chans;
    size_t data_bytes; /* a stream grows to take more */
} rv_fx_limits;

typedef struct rv_fx_stream rv_fx_stream;

/* Its memory on the device. */
size_t rv_fx_stream_bytes(const rv_fx_limits *limits);

/* Free `*out` even on failure. */
rv_status rv_fx_stream_new(rv_fx_stream **out, int device, const rv_fx_limits *limits,
                           rv_error *err);

/* These only queue work, and what they are given must last until the wait, which reports any
 * failure. A band's data are the ones last loaded. Its `sums` are replaced, as rv_fx_multiply's. */
void rv_fx_stream_load(rv_fx_stream *s, const void *data, size_t bytes);
void rv_fx_stream_queue(rv_fx_stream *s, const rv_fx_band *band, float *sums);
rv_status rv_fx_stream_wait(rv_fx_stream *s, rv_error *err);

/* Accepts NULL. */
void rv_fx_stream_free(rv_fx_stream *s);

/* Gives RV_DIFFERENT, and says where, if the device disagrees with plain C. */
rv_status rv_check_gpu_fx(int device, uint64_t seed, bool is_quick, rv_error *err);

#endif
