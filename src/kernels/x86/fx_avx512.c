/* The transform takes a segment in each half of a vector, and the multiply a whole group. The
 * operations that fx_avx2.c has too are described there. */
#include "kernels/x86/common.h"

typedef __m512 floats;

#define WAYS 2
#define all _mm512_set1_ps
#define load _mm512_loadu_ps
#define store _mm512_storeu_ps
#define add _mm512_add_ps
#define subtract _mm512_sub_ps
#define product _mm512_mul_ps
#define plus_product(c, a, b) _mm512_fmadd_ps(a, b, c)
#define less_product(c, a, b) _mm512_fnmadd_ps(a, b, c)
#define product_less(a, b, c) _mm512_fmsub_ps(a, b, c)
#define nearest(x) subtract(add(x, all(0x1.8p23f)), all(0x1.8p23f))

/* A value, or eight, for the first segment and for the last. */
#define each(first, last) _mm512_mask_mov_ps(all(first), 0xff00, all(last))
#define load_both(from) _mm512_broadcast_f32x8(_mm256_loadu_ps(from))

RV_INLINE floats load_each(const float *first, const float *last)
{
    return (floats)_mm512_inserti64x4(_mm512_castsi256_si512(load_256(first)), load_256(last), 1);
}

RV_INLINE void store_each(float *first, float *last, floats v)
{
    store_256(first, _mm512_castsi512_si256((__m512i)v));
    store_256(last, _mm512_extracti64x4_epi64((__m512i)v, 1));
}

RV_INLINE floats load_halves(const float *low, const float *high, int first)
{
    __m512i from = _mm512_setr_epi32(0, 1, 2, 3, 16, 17, 18, 19, 8, 9, 10, 11, 24, 25, 26, 27);
    return _mm512_permutex2var_ps(load(low), _mm512_add_epi32(from, _mm512_set1_epi32(first)),
                                  load(high));
}

RV_INLINE void transpose_halves(floats v[4])
{
    floats a = _mm512_unpacklo_ps(v[0], v[2]), b = _mm512_unpacklo_ps(v[1], v[3]);
    floats c = _mm512_unpackhi_ps(v[0], v[2]), d = _mm512_unpackhi_ps(v[1], v[3]);
    v[0] = _mm512_unpacklo_ps(a, b);
    v[1] = _mm512_unpackhi_ps(a, b);
    v[2] = _mm512_unpacklo_ps(c, d);
    v[3] = _mm512_unpackhi_ps(c, d);
}

#include "kernels/fx_fft_body.h"

RV_INLINE floats swap_halves(floats v)
{
    return (floats)_mm512_shuffle_i32x4((__m512i)v, (__m512i)v, 0x4e);
}

/* Of a conj(b), `same` holds the two terms of the real part, and `crossed` minus a.im b.re and
 * minus a.re b.im. */
RV_INLINE void add_to(float *sums, floats same, floats crossed)
{
    floats kept = _mm512_mask_mov_ps(same, 0xff00, crossed);
    floats moved = (floats)_mm512_shuffle_i32x4((__m512i)same, (__m512i)crossed, 0x4e);
    store(sums, plus_product(add(load(sums), kept), moved, each(1, -1)));
}

enum { SUMS_AHEAD = 32 }; /* groups */

/* Two rows against `n_columns`, of which the last two may be the rows themselves. Spectra and sums
 * come from the last level of cache, so that block also asks for the rows' next group, and every
 * block for later sums. */
RV_INLINE void multiply_block(const float *a, const float *b, size_t n_columns, bool ends_row,
                              size_t next, size_t stride, float *sums)
{
    floats same[8] = {{0}}, crossed[8] = {{0}};
    const size_t diagonal = ends_row ? 2 * n_columns - 4 : 8;
    RV_UNROLL
    for (size_t i = 0; i < 2 * n_columns; i++)
        __builtin_prefetch(sums + (SUMS_AHEAD + i) * GROUP);
    for (size_t at = 0; at < next; at += stride) {
        floats x[2] = {load(a + at), load(a + next + at)}, y[4];
        floats swapped[2] = {swap_halves(x[0]), swap_halves(x[1])};
        for (size_t i = 0; ends_row && i < 2; i++)
            __builtin_prefetch(a + i * next + at + GROUP);
        RV_UNROLL
        for (size_t i = 0; i < n_columns; i++)
            y[i] = 2 * i >= diagonal ? x[i % 2] : load(b + i * next + at);
        RV_UNROLL
        for (size_t i = 0; i < 2 * n_columns; i++) {
            const size_t row = i / 2 % 2, column = i / 4 * 2 + i % 2;
            if (i != diagonal + 1)
                same[i] = plus_product(same[i], x[row], y[column]);
            if (i < diagonal || i == diagonal + 2)
                crossed[i] = less_product(crossed[i], swapped[row], y[column]);
        }
    }
    RV_UNROLL
    for (size_t i = 0; i < 2 * n_columns; i++)
        if (i != diagonal + 1)
            add_to(sums + i * GROUP, same[i], crossed[i]);
}

static void multiply(const rv_fx_multiply *job)
{
    const size_t stride = job->time_stride, next = (size_t)job->n_times * stride;
    const float *spectra = job->spectra;
    float *sums = job->sums;
    for (int g = job->n_groups; g > 0; g--, spectra += GROUP) {
        for (size_t a = 0, b; a < (size_t)job->n_inputs; a += 2) {
            const float *rows = spectra + a * next;
            for (b = 0; b + 4 <= a; b += 4)
                multiply_block(rows, spectra + b * next, 4, false, next, stride,
                               sums + 2 * b * GROUP);
            if (b < a)
                multiply_block(rows, spectra + b * next, 4, true, next, stride,
                               sums + 2 * b * GROUP);
            else
                multiply_block(rows, rows, 2, true, next, stride, sums + 2 * b * GROUP);
            sums += 2 * (a + 2) * GROUP;
        }
    }
}

static void unpack(const uint8_t *data, const rv_fx_input *input, int64_t first, rv_fx_samples out)
{
    rv_fx_avx2.unpack(data, input, first, out);
}

static void transform_one(rv_fx_fft *fft, const rv_fx_segment *segment, const rv_fx_samples *in,
                          float *spectrum, size_t stride)
{
    rv_fx_avx2.transform(fft, segment, in, spectrum, stride);
}

static void phasors(double turns, double step, int n_groups, float *out)
{
    rv_fx_avx2.phasors(turns, step, n_groups, out);
}

static void fold(const rv_fx_fold *job)
{
    rv_fx_avx2.fold(job);
}

const rv_fx rv_fx_avx512 = {unpack, transform_one, transform, phasors, multiply, fold};
