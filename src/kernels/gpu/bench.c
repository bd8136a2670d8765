#include "kernels/gpu/check.h"

#include "base/arith.h"
#include "base/time.h"

#include <math.h>

enum { N_STREAMS = 4 };

const rv_gpu_bench rv_gpu_benches[RV_N_GPU_BENCHES] = {
    /* One second of one MWA band, to 50 ms and 40 kHz. */
    {{"MWA second, 4+4-bit", RV_ACROSS_INPUTS, 4, RV_TRIAL_SIGNED, 256, 1, 128, 4, 1, 500,
      .spectrum_samples = 0},
     20},
    {{"512 inputs, 8+8-bit", RV_ACROSS_INPUTS, 8, RV_TRIAL_SIGNED, 512, 1, 16, 1, 1, 8192,
      .spectrum_samples = 0},
     16},
    {{"1024 inputs, 8+8-bit", RV_ACROSS_INPUTS, 8, RV_TRIAL_SIGNED, 1024, 1, 8, 1, 1, 8192,
      .spectrum_samples = 0},
     16},
    {{"12 inputs, real FFT of 1024", RV_ACROSS_CHANNELS, 2, RV_TRIAL_HALF, 12, 1, 1024, 1, 1, 640,
      .spectrum_samples = 2048},
     32},
    {{"256 inputs, FFT of 6400", RV_ACROSS_CHANNELS, 8, RV_TRIAL_SIGNED, 256, 1, 6400, 50, 1, 10,
      .spectrum_samples = 6400},
     20},
};

typedef enum { UPLOAD = 1, KERNELS = 2, DOWNLOAD = 4 } stages;

/* The streams share one input and one output: only the time is wanted. */
static rv_status time_stages(rv_gpu_stream *const *streams, const rv_trial *t, int n_units,
                             unsigned which, double *best_s, rv_error *err)
{
    double start_s = rv_wall_s();
    for (int unit = 0; unit < n_units; unit++) {
        rv_gpu_stream *s = streams[unit % N_STREAMS];
        if (which & UPLOAD)
            rv_gpu_upload(s, &t->unit);
        if (which & KERNELS) {
            rv_gpu_multiply(s);
            rv_gpu_gather(s, NULL, NULL);
        }
        if (which & DOWNLOAD)
            rv_gpu_download(s, t->values);
    }
    for (int i = 0; i < N_STREAMS; i++)
        RV_TRY(rv_gpu_wait(streams[i], err));
    *best_s = fmin(*best_s, rv_wall_s() - start_s);
    return RV_OK;
}

static rv_status time_all(rv_gpu_stream *const *streams, const rv_trial *t, int n_units, int n_runs,
                          rv_gpu_timing *out, rv_error *err)
{
    for (int run = 0; run <= n_runs; run++) { /* the first also loads the kernels */
        RV_TRY(time_stages(streams, t, n_units, UPLOAD, &out->upload_s, err));
        RV_TRY(time_stages(streams, t, n_units, KERNELS, &out->kernels_s, err));
        RV_TRY(
            time_stages(streams, t, n_units, UPLOAD | KERNELS | DOWNLOAD, &out->pipeline_s, err));
    }
    return RV_OK;
}

rv_status rv_time_gpu(int device, const rv_gpu_bench *bench, int n_runs, rv_gpu_timing *out,
                      rv_error *err)
{
    const rv_trial_shape *shape = &bench->shape;
    rv_trial t;
    rv_gpu_stream *streams[N_STREAMS] = {0};
    rv_status st = rv_trial_init(&t, shape, true, 1, err);
    *out = (rv_gpu_timing){INFINITY, INFINITY, INFINITY, (double)t.job.block_bytes * bench->n_units,
                           8.0 * (double)rv_triangle(shape->n_inputs) * shape->native_chans *
                               shape->n_spectra * bench->n_units};
    for (int i = 0; st == RV_OK && i < N_STREAMS; i++)
        st = rv_gpu_stream_new(&streams[i], device, &t.job, err);
    if (st == RV_OK)
        st = time_all(streams, &t, bench->n_units, n_runs, out, err);
    for (int i = 0; i < N_STREAMS; i++)
        rv_gpu_stream_free(streams[i]);
    rv_trial_free(&t);
    return st;
}
