/* The VLBI kernels as their definitions read. */
#include "kernels/sets.h"

#include "base/phasor.h"

static float level_at(const uint8_t *data, const rv_fx_input *input, size_t bit)
{
    int code = data[bit / 8] >> bit % 8 & ((1 << input->bits) - 1);
    return input->bits <= 2 ? input->levels[code] : input->levels[0] + (float)(code ^ input->flip);
}

static void unpack(const uint8_t *data, const rv_fx_input *input, int64_t first, rv_fx_samples out)
{
    for (int j = 0; j < out.count; j++) {
        size_t bit = input->first_bit + (size_t)(first + j) * input->time_bits;
        out.re[j] = level_at(data, input, bit);
        if (out.im)
            out.im[j] = level_at(data, input, bit + (size_t)input->bits) *
                        (input->conjugates ? -1.0f : 1.0f);
    }
}

static void put(float *groups, int index, double complex value)
{
    groups[rv_fx_place(index, 1)] = (float)creal(value);
    groups[rv_fx_place(index, 1) + RV_FX_LANES] = (float)cimag(value);
}

/* Stockham's way: each round joins transforms of `done` points, by a plain sum over one factor. */
static const double complex *fourier(size_t n, double complex *in, double complex *out,
                                     const double complex *roots)
{
    for (size_t done = 1, radix = 2; done < n; done *= radix) {
        while (n / done % radix)
            radix++;
        size_t length = done * radix;
        for (size_t i = 0; i < n; i++) {
            out[i] = 0;
            for (size_t r = 0; r < radix; r++)
                out[i] += in[i / length * done + i % done + r * (n / radix)] *
                          roots[r * i % length * (n / length)];
        }
        double complex *made = out;
        out = in;
        in = made;
    }
    return in;
}

static void transform(rv_fx_fft *fft, const rv_fx_segment *segment, const rv_fx_samples *in,
                      float *spectrum, size_t stride)
{
    (void)stride;
    size_t n = (size_t)fft->n_points;
    double complex *points = (double complex *)(void *)fft->work, *roots = points + 2 * n;
    for (size_t j = 0; j < n; j++) {
        points[j] = (in->re[j] + (in->im ? in->im[j] * I : 0)) *
                    rv_phasor(segment->turns + segment->step * (double)j);
        roots[j] = rv_phasor(-(double)j / (double)n);
    }
    const double complex *bins = fourier(n, points, points + n, roots);
    for (int k = 0; k < rv_fx_groups(fft->n_chans) * RV_FX_LANES; k++)
        put(spectrum, k, k < fft->n_chans ? bins[k] * rv_phasor((double)segment->slope * k) : 0);
}

static void phasors(double turns, double step, int n_groups, float *out)
{
    for (int j = 0; j < n_groups * RV_FX_LANES; j++)
        put(out, j, rv_phasor(turns + step * j));
}

static void multiply_pair(const rv_fx_multiply *job, int a, int b)
{
    size_t input_stride = (size_t)job->n_times * job->time_stride;
    for (int k = 0; k < job->n_groups * RV_FX_LANES; k++) {
        const float *x = job->spectra + (size_t)a * input_stride + rv_fx_place(k, 1);
        const float *y = job->spectra + (size_t)b * input_stride + rv_fx_place(k, 1);
        float *sum = job->sums + rv_fx_place(k, rv_fx_pair_count(job->n_inputs)) +
                     rv_fx_pair(a, b) * RV_FX_GROUP;
        for (int t = 0; t < job->n_times; t++, x += job->time_stride, y += job->time_stride) {
            sum[0] += x[0] * y[0] + x[RV_FX_LANES] * y[RV_FX_LANES];
            sum[RV_FX_LANES] += a == b ? 0 : x[RV_FX_LANES] * y[0] - x[0] * y[RV_FX_LANES];
        }
    }
}

static void multiply(const rv_fx_multiply *job)
{
    for (int a = 0; a < job->n_inputs; a++)
        for (int b = 0; b <= a; b++)
            multiply_pair(job, a, b);
}

static void fold(const rv_fx_fold *job)
{
    for (int j = 0; j < job->in.count; j++) {
        const float *factor = job->factors + 2 * (size_t)((job->phase + j) / job->period);
        float *bin = job->bins + rv_fx_place((job->phase + j) % job->period, 1);
        float re = job->in.re[j], im = job->in.im ? job->in.im[j] : 0;
        bin[0] += re * factor[0] - im * factor[1];
        bin[RV_FX_LANES] += re * factor[1] + im * factor[0];
    }
}

const rv_fx rv_fx_c = {unpack, transform, NULL, phasors, multiply, fold};
