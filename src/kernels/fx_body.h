/* The VLBI kernels, for any instruction set. The file that includes this defines `floats` and
 * `words`, vectors of eight, and the operations on them that x86/fx_avx2.c describes. */
#define WAYS 1
#include "kernels/fx_fft_body.h"

RV_INLINE float fraction_of(double turns)
{
    return (float)(turns - rint(turns));
}

static void phasors(double turns, double step, int n_groups, float *out)
{
    floats lane_step = all(fraction_of(step));
    for (int g = 0; g < n_groups; g++, out += GROUP)
        store_group(out, spin(all(fraction_of(turns + step * LANES * g)), lane_step));
}

typedef enum { NEAR_TABLE, NEAR_LINE, FAR_TABLE, FAR_LINE } packing;

RV_INLINE floats level_of(packing kind, words codes, floats levels, words mask, words flip)
{
    return kind == NEAR_TABLE || kind == FAR_TABLE
               ? look_up(levels, codes)
               : add(levels, masked_to_floats(codes, mask, flip));
}

/* Eight samples are whole bytes, so every vector has the same pattern of bytes and shifts. */
RV_INLINE void unpack_vectors(packing kind, const uint8_t *bytes, const rv_fx_input *input,
                              size_t first_bit, rv_fx_samples out)
{
    bool is_near = kind == NEAR_TABLE || kind == NEAR_LINE;
    size_t stride = input->time_bits;
    uint32_t lanes[5][LANES];
    float table[LANES];
    for (size_t i = 0; i < LANES; i++) {
        uint32_t bit = (uint32_t)(first_bit + i * stride);
        lanes[0][i] = is_near ? bit / 8 * 0x0101 + 0x80800100 : bit / 8;
        lanes[1][i] = bit % 8;
        lanes[2][i] = bit % 8 + (uint32_t)input->bits;
        lanes[3][i] = (1u << input->bits) - 1;
        lanes[4][i] = (uint32_t)input->flip;
        table[i] = input->levels[input->bits > 2 ? 0 : i & lanes[3][i] & 3];
    }
    words where = load_words(lanes[0]), re_shift = load_words(lanes[1]);
    words im_shift = load_words(lanes[2]), mask = load_words(lanes[3]), flip = load_words(lanes[4]);
    floats levels = load(table), sign = all(input->conjugates ? -1.0f : 1.0f);
    _Pragma("GCC unroll 4") for (int j = 0; j < out.count; j += LANES, bytes += stride)
    {
        words codes = is_near ? pick_bytes(bytes, where) : gather_words(bytes, where);
        store(out.re + j, level_of(kind, shift_right(codes, re_shift), levels, mask, flip));
        if (out.im)
            store(out.im + j,
                  product(sign, level_of(kind, shift_right(codes, im_shift), levels, mask, flip)));
    }
}

static void unpack(const uint8_t *data, const rv_fx_input *input, int64_t first, rv_fx_samples out)
{
    size_t bit = input->first_bit + (size_t)first * input->time_bits;
    int n_left = out.count % LANES;
    out.count -= n_left;
    if (input->time_bits <= 16 && input->bits <= 2)
        unpack_vectors(NEAR_TABLE, data + bit / 8, input, bit % 8, out);
    else if (input->time_bits <= 16)
        unpack_vectors(NEAR_LINE, data + bit / 8, input, bit % 8, out);
    else if (input->bits <= 2)
        unpack_vectors(FAR_TABLE, data + bit / 8, input, bit % 8, out);
    else
        unpack_vectors(FAR_LINE, data + bit / 8, input, bit % 8, out);
    if (n_left)
        rv_fx_c.unpack(
            data, input, first + out.count,
            (rv_fx_samples){out.re + out.count, out.im ? out.im + out.count : NULL, n_left});
}

/* sum + a conj(b) */
RV_INLINE complexes plus_correlation(complexes sum, complexes a, complexes b)
{
    return (complexes){plus_product(plus_product(sum.re, a.re, b.re), a.im, b.im),
                       less_product(plus_product(sum.im, a.im, b.re), a.re, b.im)};
}

RV_INLINE void add_to(float *sums, complexes more)
{
    store_group(sums, plus(load_group(sums), more));
}

/* Spectra come from the last level of cache, in more streams than a processor follows by itself.
 * So each block asks for the next group of an input, `wanted`, until all have had their turn. */
RV_INLINE void multiply_square(const float *a, const float *b, size_t next, size_t stride,
                               float *sums, const float *wanted)
{
    complexes zero = {all(0), all(0)}, s[4] = {zero, zero, zero, zero};
    RV_UNROLL
    for (size_t i = 0; i < 4; i++)
        __builtin_prefetch(sums + (8 + i) * GROUP);
    for (size_t at = 0; at < next; at += stride) {
        __builtin_prefetch(wanted + at);
        complexes y[2] = {load_group(b + at), load_group(b + next + at)};
        RV_UNROLL
        for (size_t i = 0; i < 2; i++) {
            complexes x = load_group(a + i * next + at);
            s[2 * i] = plus_correlation(s[2 * i], x, y[0]);
            s[2 * i + 1] = plus_correlation(s[2 * i + 1], x, y[1]);
        }
    }
    RV_UNROLL
    for (size_t i = 0; i < 4; i++)
        add_to(sums + i * GROUP, s[i]);
}

/* Few inputs make too few of those blocks. Then this one `asks` for its own two. */
RV_INLINE void multiply_diagonal(const float *a, size_t next, size_t stride, float *sums, bool asks)
{
    floats s[8] = {all(0), all(0), all(0), all(0), all(0), all(0), all(0), all(0)};
    for (size_t at = 0; at < next; at += stride) {
        complexes x = load_group(a + at), y = load_group(a + next + at);
        for (size_t i = 0; asks && i < 2; i++)
            __builtin_prefetch(a + i * next + at + GROUP);
        const floats terms[8][2] = {{x.re, x.re}, {x.im, x.im}, {y.re, y.re}, {y.im, y.im},
                                    {y.re, x.re}, {y.im, x.im}, {y.im, x.re}, {y.re, x.im}};
        RV_UNROLL
        for (int i = 0; i < 8; i++)
            s[i] = plus_product(s[i], terms[i][0], terms[i][1]);
    }
    add_to(sums, (complexes){add(s[0], s[1]), all(0)});
    add_to(sums + (size_t)2 * GROUP, (complexes){add(s[4], s[5]), subtract(s[6], s[7])});
    add_to(sums + (size_t)3 * GROUP, (complexes){add(s[2], s[3]), all(0)});
}

static void multiply(const rv_fx_multiply *job)
{
    size_t stride = job->time_stride, next = (size_t)job->n_times * stride;
    size_t end = (size_t)job->n_inputs * next;
    const float *spectra = job->spectra;
    float *sums = job->sums;
    const bool are_few = rv_triangle(job->n_inputs / 2 - 1) < job->n_inputs;
    for (int g = job->n_groups; g > 0; g--, spectra += GROUP) {
        for (size_t a = 0, wanted = 0; a < end; a += 2 * next, sums += (size_t)4 * GROUP) {
            for (size_t b = 0; b < a; b += 2 * next, sums += (size_t)4 * GROUP) {
                multiply_square(spectra + a, spectra + b, next, stride, sums,
                                spectra + wanted + GROUP);
                wanted = RV_MIN(wanted + next, end - next);
            }
            multiply_diagonal(spectra + a, next, stride, sums, are_few);
        }
    }
}

/* A few bins stay in registers for all the periods. Samples before and after are the margins. */
RV_INLINE void fold_samples(bool is_complex, const rv_fx_fold *job)
{
    enum { AT_ONCE = RV_FX_MARGIN / LANES };
    const rv_fx_samples in = job->in;
    int period = job->period, first_bin = job->phase / RV_FX_MARGIN * RV_FX_MARGIN;
    int first = first_bin - job->phase, end = RV_MIN(first + period, in.count);
    for (int start = first, bin = first_bin; start < end; start += RV_FX_MARGIN) {
        const float *factor = job->factors + (bin < first_bin ? 2 : 0);
        float *bins = job->bins + 2 * (size_t)bin;
        complexes sums[AT_ONCE];
        RV_UNROLL
        for (size_t i = 0; i < AT_ONCE; i++)
            sums[i] = load_group(bins + i * GROUP);
        for (ptrdiff_t j = start; j < in.count; j += period, factor += 2) {
            complexes f = {all(factor[0]), all(factor[1])};
            RV_UNROLL
            for (ptrdiff_t i = 0; i < AT_ONCE; i++) {
                floats x = load(in.re + j + i * LANES);
                sums[i] = is_complex
                              ? plus_times(sums[i], (complexes){x, load(in.im + j + i * LANES)}, f)
                              : (complexes){plus_product(sums[i].re, x, f.re),
                                            plus_product(sums[i].im, x, f.im)};
            }
        }
        RV_UNROLL
        for (size_t i = 0; i < AT_ONCE; i++)
            store_group(bins + i * GROUP, sums[i]);
        bin = bin + RV_FX_MARGIN < period ? bin + RV_FX_MARGIN : 0;
    }
}

static void fold(const rv_fx_fold *job)
{
    if (job->in.im)
        fold_samples(true, job);
    else
        fold_samples(false, job);
}
