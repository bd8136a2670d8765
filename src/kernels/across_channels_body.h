/* The body of an across-channels kernel, compiled once for each instruction set. Before
 * including it, define:
 *
 *   vector, LANES    a vector of 32-bit lanes, and how many it has
 *   spectrum         two vectors that hold LANES complex samples, in any form
 *   load_spectrum(type, bytes, flip)
 *   multiply_add(is_float, &re, &im, a, b)      re + i im += a * conj(b)
 */
#include "base/arith.h"
#include "kernels/across_channels.h"

#include <string.h>

enum { SERIES = RV_LANE_TIMES + 1 }; /* spectra of one input; odd, to spread over the cache */

/* LANES channels of up to RV_LANE_TIMES times. */
typedef struct {
    int first_chan, n_chans, first_time, n_times;
    int first_sum; /* the channel that `first_chan` is averaged into */
} patch;

RV_INLINE void load_patch(const rv_samples *in, rv_sample_type type, patch p, spectrum *panel)
{
    size_t sample_bytes = rv_sample_bytes(type);
    for (int i = 0; i < in->n_inputs; i++, panel += SERIES) {
        const uint8_t *row = in->data + in->offsets[i] + (size_t)p.first_chan * sample_bytes +
                             (size_t)p.first_time * in->time_stride;
        for (int t = 0; t < p.n_times; t++, row += in->time_stride) {
            /* The next patch: there are too many rows for the processor to follow by itself. */
            for (size_t ahead = 0; ahead < LANES * sample_bytes; ahead += 64)
                __builtin_prefetch(row + RV_MAX(LANES * sample_bytes, 64) + ahead, 0, 2);
            if (p.n_chans == LANES) {
                panel[t] = load_spectrum(type, row, in->flip);
            } else {
                uint8_t padded[LANES * 8] = {0};
                memcpy(padded, row, (size_t)p.n_chans * sample_bytes);
                panel[t] = load_spectrum(type, padded, in->flip);
            }
        }
    }
    if (in->n_inputs % 2)
        memset(panel, 0, (size_t)p.n_times * sizeof *panel);
}

typedef union {
    vector v;
    float real[LANES];
    int32_t whole[LANES];
} lanes;

RV_INLINE void widen(bool is_float, lanes re, lanes im, double *out)
{
    int32_t whole[2 * LANES];
    float real[2 * LANES];
    RV_VECTORISE
    for (size_t i = 0; i < LANES; i++) {
        whole[2 * i] = re.whole[i];
        whole[2 * i + 1] = im.whole[i];
    }
    memcpy(real, whole, sizeof real);
    RV_VECTORISE
    for (size_t i = 0; i < 2 * (size_t)LANES; i++)
        out[i] = is_float ? (double)real[i] : (double)whole[i];
}

/* Any patch: with gains, averaged, or short of channels. */
static void add_channels(const rv_multiply *job, patch p, int a, int b, double *cell, double *sums)
{
    for (size_t i = 0; job->gains && i < (size_t)p.n_chans; i++) {
        const double *gains =
            job->gains + 2 * ((size_t)p.first_chan + i) * (size_t)job->in.n_inputs;
        rv_apply_gains(&cell[2 * i], &cell[2 * i + 1], gains + 2 * (size_t)a,
                       gains + 2 * (size_t)b);
    }
    int end = job->average - p.first_chan % job->average;
    for (int i = 0; i < p.n_chans; end += job->average, sums += 2) {
        double total_re = 0, total_im = 0;
        for (; i < RV_MIN(end, p.n_chans); i++, cell += 2) {
            total_re += cell[0];
            total_im += cell[1];
        }
        sums[0] += total_re;
        sums[1] += total_im;
    }
}

RV_INLINE void add_pair(const rv_multiply *job, bool is_float, patch p, int a, int b, vector re,
                        vector im)
{
    if (b > a || a >= job->in.n_inputs)
        return;
    double cell[2 * LANES];
    double *sums = job->sums + 2 * ((rv_triangle(a) + b) * job->shape.n_chans + p.first_sum);
    widen(is_float, (lanes){re}, (lanes){im}, cell);
    if (job->gains || job->average > 1 || p.n_chans < LANES) {
        add_channels(job, p, a, b, cell, sums);
        return;
    }
    RV_VECTORISE
    for (size_t i = 0; i < 2 * (size_t)LANES; i++)
        sums[i] += cell[i];
}

/* Inputs a and a + 1 against b and b + 1. */
RV_INLINE void multiply_square(const rv_multiply *job, bool is_float, patch p, int a, int b)
{
    const spectrum *rows = (const spectrum *)job->scratch + (size_t)a * SERIES;
    const spectrum *columns = (const spectrum *)job->scratch + (size_t)b * SERIES;
    vector re[4] = {0}, im[4] = {0};
    for (int t = 0; t < p.n_times; t++) {
        RV_UNROLL
        for (int i = 0; i < 4; i++)
            multiply_add(is_float, &re[i], &im[i], rows[i / 2 * SERIES + t],
                         columns[i % 2 * SERIES + t]);
    }
    RV_UNROLL
    for (int i = 0; i < 4; i++)
        add_pair(job, is_float, p, a + i / 2, b + i % 2, re[i], im[i]);
}

RV_INLINE void multiply_patches(const rv_multiply *job, rv_sample_type type)
{
    const rv_samples *in = &job->in;
    for (int t = 0; t < in->n_times; t += RV_LANE_TIMES) {
        for (int chan = 0; chan < in->n_chans; chan += LANES) {
            patch p = {chan, RV_MIN(LANES, in->n_chans - chan), t,
                       RV_MIN(RV_LANE_TIMES, in->n_times - t), chan / job->average};
            load_patch(in, type, p, job->scratch);
            for (int a = 0; a < in->n_inputs; a += 2)
                for (int b = 0; b <= a; b += 2)
                    multiply_square(job, type == RV_F32, p, a, b);
        }
    }
}

static void across_channels(const rv_multiply *job)
{
    if (!job->accumulate)
        memset(job->sums, 0, 2 * rv_sums_count(job->shape) * sizeof(double));
    if (job->in.type == RV_I4)
        multiply_patches(job, RV_I4);
    else if (job->in.type == RV_I8)
        multiply_patches(job, RV_I8);
    else
        multiply_patches(job, RV_F32);
}
