/* Turns float samples into the 16-bit planes of across_inputs.h, for each instruction set's
 * compiler flags to vectorise. Each input of a panel has its own scale, which brings the length of
 * its vector of samples to RV_WORD_NORM. So no sample is ever clipped, and no sum can overflow. */
#ifndef RV_KERNELS_REQUANTISE_H
#define RV_KERNELS_REQUANTISE_H

#include "base/arith.h"
#include "kernels/across_inputs.h"

#include <math.h>
#include <string.h>

enum { RV_WORD_NORM = 23000 }; /* with rounding, under 2^15 / sqrt(2), so that A + B fits */

typedef float rv_floats __attribute__((vector_size(32)));

/* Copies one input's rows to `out`, and gives that. The next input's are fetched meanwhile. */
RV_INLINE const float *rv_join_rows(const rv_float_turn *job, size_t input, float *out)
{
    enum { ROW_BYTES = 2 * sizeof(float), LINE_ROWS = 64 / ROW_BYTES };
    const rv_samples *in = job->in;
    ptrdiff_t ahead = (ptrdiff_t)in->offsets[RV_MIN(input + 1, (size_t)in->n_inputs - 1)] -
                      (ptrdiff_t)in->offsets[input];
    const uint8_t *time = in->data + in->offsets[input] + job->offset;
    size_t chan = (size_t)job->chan, n_chans = (size_t)job->n_chans, n_rows = (size_t)job->n_rows;
    for (size_t row = 0, n; row < n_rows; row += n, chan = 0, time += in->time_stride) {
        n = RV_MIN(n_chans - chan, n_rows - row);
        const uint8_t *from = time + chan * in->chan_stride;
        size_t i = 0;
        for (; i + LINE_ROWS <= n; i += LINE_ROWS) {
            __builtin_prefetch(from + ahead + i * ROW_BYTES, 0, 2);
            memcpy(out + 2 * (row + i), from + i * ROW_BYTES, (size_t)LINE_ROWS * ROW_BYTES);
        }
        __builtin_prefetch(from + ahead + i * ROW_BYTES, 0, 2);
        if (n - i == 1) /* a constant size, so that it is one move */
            memcpy(out + 2 * (row + i), from + i * ROW_BYTES, ROW_BYTES);
        else
            memcpy(out + 2 * (row + i), from + i * ROW_BYTES, (n - i) * ROW_BYTES);
    }
    return out;
}

/* `count` is a multiple of 16. Gives the size of one step of the result. */
RV_INLINE double rv_round_to_words(const float *restrict in, size_t count, int16_t *restrict out)
{
    rv_floats sums[2] = {{0}};
    for (size_t i = 0; i < count; i += 16) {
        rv_floats v[2];
        memcpy(v, in + i, sizeof v);
        sums[0] += v[0] * v[0];
        sums[1] += v[1] * v[1];
    }
    float power = 0;
    for (int i = 0; i < 8; i++)
        power += sums[0][i] + sums[1][i];
    float scale = power > 1e-30f ? RV_WORD_NORM / sqrtf(power) : 0;
    for (size_t i = 0; i < count; i++) {
        float shifted = in[i] * scale + 0x1.8p23f; /* which leaves it rounded in the low bits */
        int32_t bits;
        memcpy(&bits, &shifted, sizeof bits);
        out[i] = (int16_t)bits;
    }
    return scale > 0 ? 1 / (double)scale : 0;
}

/* Four rows of four inputs make a quarter of two steps. */
RV_INLINE void rv_turn_square(const int16_t *in, size_t in_stride, uint8_t *out,
                              size_t plane_stride)
{
    typedef int16_t halves __attribute__((vector_size(16)));
    typedef uint32_t bits __attribute__((vector_size(16)));
    bits v[4];
    for (size_t i = 0; i < 4; i++)
        memcpy(&v[i], in + i * in_stride, sizeof *v);
    for (int pass = 0; pass < 2; pass++) {
        bits a = v[0], b = v[1], c = v[2], d = v[3];
        v[0] = (bits){a[0], c[0], a[1], c[1]};
        v[1] = (bits){a[2], c[2], a[3], c[3]};
        v[2] = (bits){b[0], d[0], b[1], d[1]};
        v[3] = (bits){b[2], d[2], b[3], d[3]};
    }
    for (size_t step = 0; step < 2; step++, out += RV_STEP_BYTES) {
        bits re = (v[2 * step] & 0xffff) | v[2 * step + 1] << 16;
        bits im = v[2 * step] >> 16 | (v[2 * step + 1] & 0xffff0000);
        halves sum = (halves)re + (halves)im;
        memcpy(out, &re, sizeof re);
        memcpy(out + plane_stride, &im, sizeof im);
        memcpy(out + 2 * plane_stride, &sum, sizeof sum);
    }
}

RV_INLINE void rv_requantise(const rv_float_turn *shared)
{
    enum { STRIDE = 2 * RV_MAX_WORD_ROWS + 32 };
    const rv_float_turn job = *shared;
    size_t n_inputs = (size_t)job.in->n_inputs, used = 2 * (size_t)job.n_rows,
           count = (used + 15) / 16 * 16;
    _Alignas(64) float rows[STRIDE];
    _Alignas(64) int16_t words[4][STRIDE];
    memset(rows + used, 0, (count - used) * sizeof *rows);
    for (size_t first = 0; first < (n_inputs + RV_TILE - 1) / RV_TILE * RV_TILE; first += 4) {
        for (size_t i = 0; i < 4; i++) {
            if (first + i < n_inputs)
                job.units[first + i] =
                    rv_round_to_words(rv_join_rows(&job, first + i, rows), count, words[i]);
            else
                memset(words[i], 0, count * sizeof **words);
        }
        uint8_t *out = job.out + first / RV_TILE * job.group_stride + first % RV_TILE * 4;
        for (size_t row = 0; row < (size_t)job.n_rows; row += 4, out += 2 * (size_t)RV_STEP_BYTES)
            rv_turn_square(words[0] + 2 * row, STRIDE, out, job.plane_stride);
    }
}

#endif
