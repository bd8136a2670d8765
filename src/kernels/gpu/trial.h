/* A made-up work unit, for checking and timing the GPU kernels. */
#ifndef RV_KERNELS_GPU_TRIAL_H
#define RV_KERNELS_GPU_TRIAL_H

#include "kernels/gpu/stream.h"

typedef enum { RV_TRIAL_SIGNED, RV_TRIAL_OFFSET, RV_TRIAL_HALF } rv_trial_levels;

typedef struct {
    const char *name;
    rv_lanes lanes;
    int bits;
    rv_trial_levels levels; /* the last has no code for zero; with one bit, it is -1 and 1 */
    int n_inputs, n_bands, native_chans, average, n_integrations, n_spectra;
    int spectrum_samples; /* 0 without an FFT; twice the channels for real samples */
    bool has_gains, has_losses;
    bool is_extreme; /* every sample is the most negative */
    int n_taps;      /* if not 0, a filterbank, with made-up terms and phases */
} rv_trial_shape;

enum { RV_TRIAL_GROUPS = 3, RV_TRIAL_MAX_BANDS = 8 };

/* Must not move. Its output has a row for each input a, with its products with every b. */
typedef struct {
    rv_gpu_job job;
    rv_gpu_unit unit;
    rv_coding coding;
    rv_block block;
    rv_loss losses[RV_TRIAL_GROUPS];
    int band_starts[RV_TRIAL_MAX_BANDS];
    rv_input *inputs;
    uint32_t *picks, *pairs;
    double *gains;
    rv_gpu_term *terms;
    rv_gpu_phase *phases;
    float *taps;
    void *values;
    size_t value_bytes;
} rv_trial;

/* With `triangular`, the output is one row with each pair once. Free `t` even on failure. */
rv_status rv_trial_init(rv_trial *t, const rv_trial_shape *shape, bool triangular, uint64_t seed,
                        rv_error *err);

/* Where a sample starts in the block. */
size_t rv_trial_bit(const rv_trial *t, int input, int chan, int64_t time);

void rv_trial_free(rv_trial *t);

#endif
