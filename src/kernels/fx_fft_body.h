/* The VLBI transform, for any instruction set; see fx_body.h. A vector has eight lanes for each of
 * WAYS segments, which are transformed side by side. */
#include "kernels/sets.h"

#include "base/arith.h"

#include <math.h>

enum { LANES = RV_FX_LANES, GROUP = RV_FX_GROUP, RUN = RV_FX_RUN };
enum { WIDE_LANES = WAYS * LANES, WIDE_GROUP = WAYS * GROUP, LAST = WAYS - 1 };

#if WAYS == 1
#define each(first, last) ((void)(last), all(first))
#define load_each(first, last) ((void)(last), load(first))
#define load_both load
#define store_each(first, last, v) ((void)(last), store(first, v))
#endif

typedef struct {
    floats re, im;
} complexes;

RV_INLINE complexes load_group(const float *group)
{
    return (complexes){load(group), load(group + WIDE_LANES)};
}

/* From a table that serves every segment. */
RV_INLINE complexes load_factors(const float *group)
{
    return (complexes){load_both(group), load_both(group + LANES)};
}

RV_INLINE size_t work_at(size_t group)
{
    return WAYS * rv_fx_work_at(group);
}

RV_INLINE void store_group(float *group, complexes v)
{
    store(group, v.re);
    store(group + WIDE_LANES, v.im);
}

RV_INLINE complexes plus(complexes a, complexes b)
{
    return (complexes){add(a.re, b.re), add(a.im, b.im)};
}

RV_INLINE complexes minus(complexes a, complexes b)
{
    return (complexes){subtract(a.re, b.re), subtract(a.im, b.im)};
}

/* a - i b */
RV_INLINE complexes minus_i(complexes a, complexes b)
{
    return (complexes){add(a.re, b.im), subtract(a.im, b.re)};
}

/* a + i b */
RV_INLINE complexes plus_i(complexes a, complexes b)
{
    return (complexes){subtract(a.re, b.im), add(a.im, b.re)};
}

RV_INLINE complexes times(complexes a, complexes b)
{
    return (complexes){less_product(product(a.re, b.re), a.im, b.im),
                       plus_product(product(a.re, b.im), a.im, b.re)};
}

/* sum + a b */
RV_INLINE complexes plus_times(complexes sum, complexes a, complexes b)
{
    return (complexes){less_product(plus_product(sum.re, a.re, b.re), a.im, b.im),
                       plus_product(plus_product(sum.im, a.re, b.im), a.im, b.re)};
}

/* The other output of a butterfly that made `sum` from `a`: 2 a - sum. */
RV_INLINE complexes mirrored(complexes a, complexes sum)
{
    return (complexes){product_less(all(2), a.re, sum.re), product_less(all(2), a.im, sum.im)};
}

/* exp(2 pi i (turns + step * lane)), for a few turns at most. Taylor's series serves for a quarter
 * of the angle, which is then doubled twice. */
RV_INLINE complexes spin(floats turns, floats step)
{
    static const float lanes[LANES] = {0, 1, 2, 3, 4, 5, 6, 7};
    floats x = plus_product(turns, step, load_both(lanes));
    x = product(subtract(x, nearest(x)), all((float)M_PI_2));
    floats xx = product(x, x), s = all(1.0f / 362880), c = all(1.0f / 40320);
    s = plus_product(all(1.0f / 120), xx, plus_product(all(-1.0f / 5040), xx, s));
    s = plus_product(x, product(x, xx), plus_product(all(-1.0f / 6), xx, s));
    c = plus_product(all(1.0f / 24), xx, plus_product(all(-1.0f / 720), xx, c));
    c = plus_product(all(1), xx, plus_product(all(-0.5f), xx, c));
    complexes twice = {less_product(all(1), add(s, s), s), product(add(s, s), c)};
    return times(twice, twice);
}

/* Finishes a radix-4 butterfly from the sums and differences of its even and odd inputs. */
RV_INLINE void store_four(float *out, size_t stride, complexes even_sum, complexes even_difference,
                          complexes odd_sum, complexes odd_difference)
{
    store_group(out, plus(even_sum, odd_sum));
    store_group(out + stride, minus_i(even_difference, odd_difference));
    store_group(out + 2 * stride, minus(even_sum, odd_sum));
    store_group(out + 3 * stride, plus_i(even_difference, odd_difference));
}

/* The sum and the difference of samples `at` and `at + half`, each times its own factor. */
RV_INLINE void first_pair(bool is_complex, const rv_fx_samples *in, size_t at, size_t half,
                          complexes f, complexes g, complexes out[2])
{
#define SAMPLES(part, at) load_each(in[0].part + (at), in[LAST].part + (at))
    floats x = SAMPLES(re, at), y = SAMPLES(re, at + half);
    if (is_complex) {
        complexes a = times((complexes){x, SAMPLES(im, at)}, f);
        out[0] = plus_times(a, (complexes){y, SAMPLES(im, at + half)}, g);
        out[1] = mirrored(a, out[0]);
    } else {
        complexes a = {product(x, f.re), product(x, f.im)};
        out[0] = (complexes){plus_product(a.re, y, g.re), plus_product(a.im, y, g.im)};
        out[1] = (complexes){less_product(a.re, y, g.re), less_product(a.im, y, g.im)};
    }
}

RV_INLINE void first_pass(bool is_complex, int radix, const rv_fx_fft *fft, const rv_fx_samples *in)
{
    size_t half = (size_t)fft->n_points / 2, part = (size_t)(fft->n_points / radix);
    complexes f[4], even[2], odd[2];
    size_t stride = work_at(part / LANES), run = RV_MIN(part, (size_t)RUN * LANES);
    float *out = fft->work;
    for (int r = 0; r < radix; r++)
        f[r] = load_factors(fft->firsts[r]);
    for (size_t at = 0; at < part; out += WIDE_GROUP) {
        for (size_t end = at + run; at < end; at += LANES, out += WIDE_GROUP) {
            first_pair(is_complex, in, at, half, f[0], f[radix / 2], even);
            if (radix == 4) {
                first_pair(is_complex, in, at + part, half, f[1], f[3], odd);
                store_four(out, stride, even[0], even[1], odd[0], odd[1]);
            } else {
                store_group(out, even[0]);
                store_group(out + stride, even[1]);
            }
        }
    }
}

/* `count` radix-4 butterflies on groups that lie `stride` floats apart. */
RV_INLINE void split(float *at, size_t stride, size_t count, float twiddles[3][2])
{
    complexes w[3];
    for (int r = 0; r < 3; r++)
        w[r] = (complexes){all(twiddles[r][0]), all(twiddles[r][1])};
    RV_VECTORISE
    for (size_t i = 0; i < count; i++, at += WIDE_GROUP) {
        complexes a = load_group(at), c = times(load_group(at + stride), w[0]);
        complexes even = plus_times(a, load_group(at + 2 * stride), w[1]);
        complexes odd = plus_times(c, load_group(at + 3 * stride), w[2]);
        store_four(at, stride, even, mirrored(a, even), odd, mirrored(c, odd));
    }
}

/* Splits the blocks of `length` groups that make up `count`, which lie together. */
RV_INLINE void split_run(float *at, size_t length, size_t count, float (*twiddles)[3][2])
{
    for (size_t done = 0; done < count; done += length, at += length * WIDE_GROUP)
        split(at, length / 4 * WIDE_GROUP, length / 4, *twiddles++);
}

/* Goes depth first, so that a run is in cache for all its later levels. */
static void middle_passes(const rv_fx_fft *fft)
{
    size_t total = (size_t)fft->n_points / LANES, run = RV_MIN(total, (size_t)RUN);
    int top = __builtin_ctzl(total / (size_t)fft->first_radix);
    for (size_t start = 0; start < total; start += run) {
        float *at = fft->work + work_at(start);
        float(*level)[3][2] = fft->twiddles;
        for (int order = top; order > 0; level += total >> order, order -= 2) {
            size_t length = (size_t)1 << order;
            if (length == 4)
                split_run(at, 4, run, level + start / 4);
            else if (length == 16)
                split_run(at, 16, run, level + start / 16);
            else if (length == RUN)
                split_run(at, RUN, run, level + start / RUN);
            for (size_t i = 0; length > RUN && start % length == 0 && i < length / 4; i += RUN)
                split(at + work_at(i), work_at(length / 4), RUN, level[start >> order]);
        }
    }
}

/* Lanes `first` to `first + 3` of eight frequencies, each lane now a vector, and turned. */
RV_INLINE void load_lanes(const float *work, const uint32_t *places, const float *joins, int first,
                          complexes out[4])
{
    floats parts[2][4];
    RV_UNROLL
    for (int part = 0; part < 2; part++) {
        const float *from = work + (size_t)part * WIDE_LANES;
        RV_UNROLL
        for (int i = 0; i < 4; i++)
            parts[part][i] = load_halves(from + (size_t)WAYS * places[i],
                                         from + (size_t)WAYS * places[i + 4], first);
        transpose_halves(parts[part]);
    }
    RV_UNROLL
    for (int i = 0; i < 4; i++) {
        out[i] = (complexes){parts[0][i], parts[1][i]};
        if (first + i > 0)
            out[i] = times(out[i], load_factors(joins + (size_t)(first + i - 1) * GROUP));
    }
}

/* A radix-8 butterfly. The compiler drops what only unwanted outputs need. */
RV_INLINE void join_lanes(const complexes low[4], const complexes high[4], complexes out[LANES])
{
    complexes s[4], d[4];
    RV_UNROLL
    for (int i = 0; i < 4; i++) {
        s[i] = plus(low[i], high[i]);
        d[i] = minus(low[i], high[i]);
    }
    complexes even = plus(s[0], s[2]), odd = plus(s[1], s[3]);
    out[0] = plus(even, odd);
    out[4] = minus(even, odd);
    even = minus(s[0], s[2]), odd = minus(s[1], s[3]);
    out[2] = minus_i(even, odd);
    out[6] = plus_i(even, odd);

    floats root = all((float)M_SQRT1_2);
    even = minus_i(d[0], d[2]), odd = minus_i(d[1], d[3]);
    odd = minus_i(odd, odd);
    out[1] = (complexes){plus_product(even.re, root, odd.re), plus_product(even.im, root, odd.im)};
    out[5] = mirrored(even, out[1]);
    even = plus_i(d[0], d[2]), odd = plus_i(d[1], d[3]);
    odd = plus_i(odd, odd);
    out[3] = (complexes){less_product(even.re, root, odd.re), less_product(even.im, root, odd.im)};
    out[7] = mirrored(even, out[3]);
}

/* The segment's own phase and slope are a factor for each output, times one for each group. */
RV_INLINE void last_pass(int n_outputs, const rv_fx_fft *fft, const rv_fx_segment *segments,
                         float *spectrum, float *last_spectrum)
{
    size_t length = (size_t)fft->n_points / LANES;
    const float *work = fft->work, *joins = fft->joins;
    const uint32_t *places = fft->places;
    const floats slope = each(segments->slope, segments[LAST].slope);
    const floats turns = each((float)segments->turns, (float)segments[LAST].turns);
    float coarse[WIDE_GROUP] = {0};
    complexes fine[LANES];
    for (int q = 0; q < n_outputs; q++)
        fine[q] = spin(plus_product(turns, slope, all((float)(length * (size_t)q))), slope);

    for (size_t k = 0; k < length; k += LANES, joins += (size_t)(LANES - 1) * GROUP) {
        const float *re = coarse + k / LANES % LANES, *im = re + WIDE_LANES;
        if (re == coarse)
            store_group(coarse, spin(product(slope, all((float)k)), product(slope, all(LANES))));
        complexes low[4], high[4], out[LANES];
        load_lanes(work, places + k, joins, 0, low);
        load_lanes(work, places + k, joins, 4, high);
        join_lanes(low, high, out);
        complexes factor = {each(*re, re[WIDE_LANES - LANES]), each(*im, im[WIDE_LANES - LANES])};
        RV_UNROLL
        for (int q = 0; q < n_outputs; q++) {
            const size_t at = 2 * (k + length * (size_t)q);
            const complexes v = times(out[q], times(fine[q], factor));
            store_each(spectrum + at, last_spectrum + at, v.re);
            store_each(spectrum + at + LANES, last_spectrum + at + LANES, v.im);
        }
    }
}

RV_INLINE void all_passes(bool is_complex, const rv_fx_fft *fft, const rv_fx_segment *segments,
                          const rv_fx_samples *shared, float *spectra, size_t stride)
{
    const rv_fx_samples in[2] = {shared[0], shared[LAST]};
    if (fft->first_radix == 4)
        first_pass(is_complex, 4, fft, in);
    else
        first_pass(is_complex, 2, fft, in);
    middle_passes(fft);
    last_pass(is_complex ? LANES : LANES / 2, fft, segments, spectra, spectra + LAST * stride);
}

static void transform(rv_fx_fft *fft, const rv_fx_segment *segments, const rv_fx_samples *in,
                      float *spectra, size_t stride)
{
    if (in->im)
        all_passes(true, fft, segments, in, spectra, stride);
    else
        all_passes(false, fft, segments, in, spectra, stride);
}
