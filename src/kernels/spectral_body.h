/* The steps on either side of an FFT, for each instruction set's compiler flags to vectorise.
 * Before including it, define SPECTRAL_STEPS as the name of their table. */
#include "kernels/sets.h"

static void filter_bytes(const int8_t *restrict in, const float *restrict taps, size_t count,
                         int n_taps, float *restrict out)
{
    if (!taps) {
        for (size_t i = 0; i < count; i++)
            out[i] = in[i];
        return;
    }
    for (size_t i = 0; i < count; i++)
        out[i] = taps[i] * (float)in[i];
    for (size_t at = count; at < count * (size_t)n_taps; at += count)
        for (size_t i = 0; i < count; i++)
            out[i] += taps[at + i] * (float)in[at + i];
}

static void rotate_bins(const float *restrict in, const float *restrict factors, size_t count,
                        float *restrict out)
{
    for (size_t i = 0; i < 2 * count; i += 16) /* the rows that come next, which are not in cache */
        __builtin_prefetch(out + 2 * count + i, 1);
    for (size_t i = 0; i < 2 * count; i += 2) {
        out[i] = in[i] * factors[i] - in[i + 1] * factors[i + 1];
        out[i + 1] = in[i] * factors[i + 1] + in[i + 1] * factors[i];
    }
}

const rv_spectral_steps SPECTRAL_STEPS = {filter_bytes, rotate_bins};
