/* The baselines of searching and folding, on 8-bit noise that is already in memory. They are
 * compiled for this machine's own vectors. Each command prints its CPU seconds.
 *
 *   direct read          adds up 1 GiB
 *   direct dedisperse    4096 channels of 16384 samples, to 256 of 4096 DMs
 *   direct fold          4096 channels of 2^18 samples (1 GiB), into 128 bins of each
 *   direct fft WISDOM    2^23 real samples, by FFTW's measured plan, which it keeps in that file */
#include "base/host.h"
#include "base/memory.h"
#include "base/random.h"

#include <fftw3.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    N_CHANS = 4096,
    N_DMS = 4096,
    DM_STEP = 16,
    N_TIMES = 16384,
    TILE = 2048,
    N_BINS = 128,
    N_POINTS = 1 << 23
};
enum { ROW = N_TIMES + N_DMS + 64, BYTES = 1 << 30 };

static uint64_t add_up(const uint64_t *words)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < BYTES / sizeof *words; i++)
        sum += words[i];
    return sum;
}

static __attribute__((noinline)) void add_bytes(uint16_t *restrict sums,
                                                const uint8_t *restrict bytes, size_t count)
{
    for (size_t line = 0; line < count; line += 64) {
        __builtin_prefetch(bytes + line + count);
        for (size_t i = line; i < line + 64; i++)
            sums[i] = (uint16_t)(sums[i] + bytes[i]);
    }
}

/* A tile's sums stay in cache, and neighbouring DMs find its samples in the last level. */
static uint64_t dedisperse(const uint8_t *rows)
{
    static int starts[N_DMS / DM_STEP][N_CHANS];
    uint64_t check = 0;
    for (int c = 0; c < N_CHANS; c++) {
        double part =
            (pow(1550 - 320.0 * c / N_CHANS, -2) - pow(1550, -2)) / (pow(1230, -2) - pow(1550, -2));
        for (int dm = 0; dm < N_DMS / DM_STEP; dm++) /* 16 adjacent ones, here and there */
            starts[dm][c] = c * ROW + (int)(part * ((dm - dm % 16) * DM_STEP + dm % 16) + 0.5);
    }
    for (int t = 0; t < N_TIMES; t += TILE) {
        for (int dm = 0; dm < N_DMS / DM_STEP; dm++) {
            uint16_t sums[TILE] = {0};
            for (int c = 0; c < N_CHANS; c++)
                add_bytes(sums, rows + starts[dm][c] + t, TILE);
            check += sums[(dm + t) % TILE];
        }
    }
    return check;
}

static uint64_t fold(const uint8_t *restrict spectra)
{
    static uint16_t sums[N_BINS][N_CHANS]; /* which these samples of 4 bits do not overflow */
    for (size_t t = 0; t < BYTES / N_CHANS; t++)
        add_bytes(sums[(size_t)((double)t * 0.3271) % N_BINS], spectra + t * N_CHANS, N_CHANS);
    return sums[spectra[0] % N_BINS][spectra[1]];
}

static uint64_t transform(float *memory, const char *wisdom, double *start_s)
{
    fftwf_complex *out = (fftwf_complex *)(memory + 2 * (size_t)N_POINTS);
    fftwf_import_wisdom_from_filename(wisdom);
    fftwf_plan plan = fftwf_plan_dft_r2c_1d(N_POINTS, memory, out, FFTW_MEASURE);
    fftwf_export_wisdom_to_filename(wisdom);
    for (int i = 0; i < N_POINTS; i++)
        memory[i] = (float)(i % 7);
    *start_s = rv_host_cpu_s();
    fftwf_execute(plan);
    return *memory == 0;
}

int main(int argc, char **argv)
{
    uint64_t *memory = argc > 1 ? rv_buffer_new(BYTES) : NULL, state = 1, check = 0;
    for (size_t i = 0; memory && i < BYTES / sizeof *memory; i++)
        memory[i] = rv_random(&state) & 0x0f0f0f0f0f0f0f0fu;
    double start_s = rv_host_cpu_s();
    if (memory && strcmp(argv[1], "read") == 0)
        check = add_up(memory);
    else if (memory && strcmp(argv[1], "dedisperse") == 0)
        check = dedisperse((uint8_t *)memory);
    else if (memory && strcmp(argv[1], "fold") == 0)
        check = fold((uint8_t *)memory);
    else if (memory && argc == 3 && strcmp(argv[1], "fft") == 0)
        check = transform((float *)memory, argv[2], &start_s);
    if (check)
        printf("%.4f\n", rv_host_cpu_s() - start_s);
    else
        fputs("direct: failed. Its source lists the commands.\n", stderr);
    free(memory);
    return !check;
}
