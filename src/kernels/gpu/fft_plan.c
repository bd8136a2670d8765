#include "kernels/gpu/fft_plan.h"

#include "base/arith.h"

#include <math.h>
#include <stdlib.h>

enum {
    USUAL_POINTS = 4096,
    MOST_POINTS = 8192, /* 64 KiB, which is all that a block has on AMD's cards and on Turing */
    MAX_BLOCKS = 1 << 16,
    SCRATCH_BYTES = 64 << 20,
    POINT_BYTES = 2 * sizeof(float),
};

/* Sixteens first, as they cost the least for each point. Then the factors rise. */
static int factorise(int n_points, int radices[RV_GPU_MAX_PASSES])
{
    int count = 0;
    for (int factor = 16; factor > 1; factor /= 2)
        for (; n_points % factor == 0; n_points /= factor)
            radices[count++] = factor;
    for (int factor = 3; n_points > 1; factor++)
        for (; n_points % factor == 0; n_points /= factor)
            radices[count++] = factor;
    return count;
}

static int largest_odd_factor(int n_points)
{
    int radices[RV_GPU_MAX_PASSES], count = factorise(n_points, radices);
    return count > 0 && radices[count - 1] % 2 ? radices[count - 1] : 1;
}

bool rv_gpu_can_factorise(int n_points)
{
    return largest_odd_factor(n_points) <= RV_GPU_MAX_RADIX;
}

rv_gpu_fft rv_gpu_fft_plan(int n_points)
{
    rv_gpu_fft fft = {n_points, .at_once = 1, .n_blocks = MAX_BLOCKS};
    int needed = largest_odd_factor(n_points) > 5 ? 2 * n_points : n_points; /* for a spare copy */
    fft.n_passes = factorise(n_points, fft.radices);
    if (needed > MOST_POINTS) {
        fft.n_blocks = RV_MAX(SCRATCH_BYTES / (2 * POINT_BYTES) / n_points, 8);
    } else {
        fft.shared_points = needed > USUAL_POINTS ? MOST_POINTS : USUAL_POINTS;
        fft.at_once = fft.shared_points / needed;
    }
    return fft;
}

/* The twiddles, and then the places with as much room as points. */
static size_t table_bytes(const rv_gpu_fft *fft)
{
    return 3 * (size_t)fft->n_points * POINT_BYTES;
}

size_t rv_gpu_fft_bytes(const rv_gpu_fft *fft)
{
    size_t n_scratch = fft->shared_points ? 0 : 2 * (size_t)fft->n_blocks * (size_t)fft->n_points;
    return table_bytes(fft) + n_scratch * POINT_BYTES;
}

/* The digits of a bin, reversed. */
static int place_of(const rv_gpu_fft *fft, int bin)
{
    int place = 0;
    for (int pass = 0; pass < fft->n_passes; bin /= fft->radices[pass++])
        place = place * fft->radices[pass] + bin % fft->radices[pass];
    return place;
}

rv_gpu_fault rv_gpu_fft_place(void *queue, rv_gpu_fft *fft, void *memory)
{
    const size_t n = (size_t)fft->n_points;
    if (n == 0)
        return NULL;
    void *tables = calloc(table_bytes(fft), 1);
    if (!tables)
        return "out of host memory";
    for (size_t k = 0; k < 2 * n; k++) {
        ((float *)tables)[2 * k] = (float)cos(M_PI * (double)k / (double)n);
        ((float *)tables)[2 * k + 1] = (float)-sin(M_PI * (double)k / (double)n);
    }
    for (size_t k = 0; k < n; k++)
        ((int *)tables)[4 * n + k] = place_of(fft, (int)k);
    fft->twiddles = memory;
    fft->places = (int *)memory + 4 * n;
    fft->scratch = (float *)memory + 6 * n;
    rv_gpu_fault fault = rv_gpu()->upload(queue, memory, tables, table_bytes(fft));
    rv_gpu_fault later = rv_gpu()->wait(queue);
    free(tables);
    return fault ? fault : later;
}
