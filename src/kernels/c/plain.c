/* Plain C: the definition of what every other kernel must give. */
#include "base/arith.h"
#include "kernels/sets.h"

#include <string.h>

enum { TIMES = 256 }; /* at once */

typedef union {
    struct {
        int16_t re[TIMES], im[TIMES];
    } whole;
    struct {
        float re[TIMES], im[TIMES];
    } real;
} series;

size_t rv_multiply_c_scratch_bytes(int n_inputs)
{
    return (size_t)n_inputs * sizeof(series);
}

static int16_t signed_value(int code, int sign_bit)
{
    return (int16_t)((code ^ sign_bit) - sign_bit);
}

static void unpack(const rv_samples *in, const uint8_t *first, int n_times, series *out)
{
    for (int t = 0; t < n_times; t++) {
        const uint8_t *sample = first + (size_t)t * in->time_stride;
        if (in->type == RV_I4) {
            out->whole.re[t] = signed_value((sample[0] ^ in->flip) & 15, 8);
            out->whole.im[t] = signed_value((sample[0] ^ in->flip) >> 4, 8);
        } else if (in->type == RV_I8) {
            out->whole.re[t] = signed_value(sample[0] ^ in->flip, 128);
            out->whole.im[t] = signed_value(sample[1] ^ in->flip, 128);
        } else {
            memcpy(&out->real.re[t], sample, sizeof(float));
            memcpy(&out->real.im[t], sample + sizeof(float), sizeof(float));
        }
    }
}

static void dot_whole(const series *a, const series *b, int n_times, double *re, double *im)
{
    int32_t rr = 0, ii = 0, ir = 0, ri = 0;
    for (int t = 0; t < n_times; t++) {
        rr += a->whole.re[t] * b->whole.re[t];
        ii += a->whole.im[t] * b->whole.im[t];
        ir += a->whole.im[t] * b->whole.re[t];
        ri += a->whole.re[t] * b->whole.im[t];
    }
    *re = rr + ii;
    *im = ir - ri;
}

static void dot_real(const series *a, const series *b, int n_times, double *re, double *im)
{
    *re = *im = 0;
    for (int t = 0; t < n_times; t++) {
        *re += (double)a->real.re[t] * b->real.re[t] + (double)a->real.im[t] * b->real.im[t];
        *im += (double)a->real.im[t] * b->real.re[t] - (double)a->real.re[t] * b->real.im[t];
    }
}

static void add_cell(const rv_multiply *job, int chan, const series *inputs, int n_times)
{
    const rv_samples *in = &job->in;
    size_t chan_index = (size_t)(chan / job->average) * rv_sums_chan_stride(job->shape);
    for (int a = 0; a < in->n_inputs; a++) {
        for (int b = 0; b <= a; b++) {
            double re, im;
            (in->type == RV_F32 ? dot_real : dot_whole)(&inputs[a], &inputs[b], n_times, &re, &im);
            if (job->gains) {
                const double *gains = job->gains + 2 * (size_t)chan * (size_t)in->n_inputs;
                rv_apply_gains(&re, &im, gains + 2 * (size_t)a, gains + 2 * (size_t)b);
            }
            double *sum = job->sums + 2 * (chan_index + rv_sums_index(job->shape, a, b));
            sum[0] += re;
            sum[1] += im;
        }
    }
}

void rv_multiply_c(const rv_multiply *job)
{
    const rv_samples *in = &job->in;
    series *inputs = job->scratch;
    if (!job->accumulate)
        memset(job->sums, 0, 2 * rv_sums_count(job->shape) * sizeof(double));

    for (int chan = 0; chan < in->n_chans; chan++) {
        for (int t = 0; t < in->n_times; t += TIMES) {
            int n_times = RV_MIN(TIMES, in->n_times - t);
            const uint8_t *first =
                in->data + (size_t)chan * in->chan_stride + (size_t)t * in->time_stride;
            for (int i = 0; i < in->n_inputs; i++)
                unpack(in, first + in->offsets[i], n_times, &inputs[i]);
            add_cell(job, chan, inputs, n_times);
        }
    }
}

static void store(const rv_gather *job, size_t index, double value)
{
    if (job->is_double) {
        uint64_t bits;
        memcpy(&bits, &value, sizeof bits);
        ((uint64_t *)job->out)[index] = job->big_endian ? __builtin_bswap64(bits) : bits;
    } else {
        float rounded = (float)value;
        uint32_t bits;
        memcpy(&bits, &rounded, sizeof bits);
        ((uint32_t *)job->out)[index] = job->big_endian ? __builtin_bswap32(bits) : bits;
    }
}

void rv_gather_c(const rv_gather *job)
{
    const double imaginary_scale[] = {
        [RV_PICK_PLAIN] = job->scale, [RV_PICK_CONJUGATE] = -job->scale, [RV_PICK_REAL] = 0};
    for (size_t row = 0; row < (size_t)job->n_rows; row++) {
        const uint32_t *picks = job->picks + row * (size_t)job->row_products;
        size_t out = 2 * row * job->row_stride;
        for (size_t chan = 0; chan < (size_t)job->n_chans; chan++) {
            for (int p = 0; p < job->row_products; p++) {
                const double *sum = job->sums + 2 * (chan * job->chan_stride + (picks[p] >> 2));
                store(job, out++, sum[0] * job->scale / job->divisor + 0.0);
                store(job, out++, sum[1] * imaginary_scale[picks[p] & 3] / job->divisor + 0.0);
            }
        }
    }
}

#define SPECTRAL_STEPS rv_spectral_c
#include "kernels/spectral_body.h"
