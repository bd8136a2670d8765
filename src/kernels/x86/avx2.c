/* AVX2 and FMA. */
#include "base/arith.h"
#include "kernels/x86/common.h"

/* A block is 8 vectors of sums: 4 rows of a tile, or the left half of 8. Larger ones spill
 * registers. */
enum { BLOCK_VECTORS = 8, CACHED_STEPS = 144 };

RV_INLINE void multiply_steps(const uint8_t *rows, const uint8_t *columns, int first, int end,
                              bool words, size_t n_halves, __m256i sums[BLOCK_VECTORS])
{
    _Pragma("GCC unroll 2") for (size_t at = (size_t)first * RV_STEP_BYTES;
                                 at < (size_t)end * RV_STEP_BYTES; at += RV_STEP_BYTES)
    {
        __m256i halves[2] = {load_256(columns + at), load_256(columns + at + 32)};
        RV_UNROLL
        for (size_t i = 0; i < BLOCK_VECTORS; i++) {
            __m256i row = _mm256_set1_epi32(load_32(rows + at + 4 * (i / n_halves)));
            if (words)
                ADD_IN_PLACE("vpaddd", _mm256_add_epi32, sums[i],
                             _mm256_madd_epi16(row, halves[i % n_halves]));
            else
                ADD_IN_PLACE("vpaddw", _mm256_add_epi16, sums[i],
                             _mm256_maddubs_epi16(row, halves[i % n_halves]));
        }
    }
}

/* The first steps add to `bias`, and later ones to what is there. */
RV_INLINE void multiply_block(const uint8_t *rows, const uint8_t *columns, int first, int end,
                              bool words, size_t n_halves, __m256i bias, uint32_t *out)
{
    __m256i sums[BLOCK_VECTORS];
    RV_UNROLL
    for (size_t i = 0; i < BLOCK_VECTORS; i++)
        sums[i] = _mm256_set1_epi16(words ? 0 : INT16_MIN);
    multiply_steps(rows, columns, first, end, words, n_halves, sums);
    RV_UNROLL
    for (size_t i = 0; i < BLOCK_VECTORS; i++) {
        __m256i wide = words ? sums[i] : _mm256_madd_epi16(sums[i], _mm256_set1_epi16(1));
        uint32_t *to = out + RV_TILE / n_halves * i;
        store_256(to, _mm256_add_epi32(first ? load_256(to) : bias, wide));
    }
}

/* All the blocks of a tile take some steps before any goes on, so that those stay in the first
 * cache. */
RV_INLINE void multiply_tiles(const rv_strip *job, bool words)
{
    const int run = words ? CACHED_STEPS : nibble_run(job), n_steps = job->n_steps;
    const __m256i bias = _mm256_set1_epi32(words ? 0 : 65536 * (int32_t)rv_ceil_div(n_steps, run));
    for (size_t tile = 0; tile < (size_t)job->n_tiles; tile++) {
        const uint8_t *columns = job->columns + tile * job->group_stride;
        const bool skips_corner = job->is_symmetric && tile + 1 == (size_t)job->n_tiles;
        uint32_t *out = job->out + tile * RV_TILE_SUMS;
        for (int step = 0; step < n_steps; step += run) {
            const int end = RV_MIN(step + run, n_steps);
            if (skips_corner)
                multiply_block(job->rows, columns, step, end, words, 1, bias, out);
            for (size_t row = skips_corner ? BLOCK_VECTORS : 0; row < RV_TILE;
                 row += BLOCK_VECTORS / 2)
                multiply_block(job->rows + 4 * row, columns, step, end, words, 2, bias,
                               out + row * RV_TILE);
        }
    }
}

static void multiply_nibbles(const rv_strip *job)
{
    multiply_tiles(job, false);
}

static void multiply_words(const rv_strip *job)
{
    multiply_tiles(job, true);
}

static void turn_floats(const rv_float_turn *job)
{
    rv_requantise(job);
}

static void combine(const rv_combine *job)
{
    rv_combine_strip(job);
}

void rv_across_inputs_avx2(const rv_multiply *job)
{
    static const rv_matrix_steps steps[] = {
        [RV_I4] = {RV_THREE_OFFSET, turn_nibbles, multiply_nibbles, sum_panel, combine, NULL,
                   pluck},
        [RV_I8] = {RV_THREE_WORDS, turn_words, multiply_words, NULL, combine, NULL, pluck},
        [RV_F32] = {RV_THREE_WORDS, NULL, multiply_words, NULL, combine, turn_floats, NULL},
    };
    rv_across_inputs(job, &steps[job->in.type]);
}

typedef __m256i vector;
enum { LANES = 8 };
typedef struct {
    vector parts[2];
} spectrum;

RV_INLINE spectrum load_spectrum(rv_sample_type type, const uint8_t *bytes, uint8_t flip)
{
    spectrum s;
    load_eight(type, bytes, flip, s.parts);
    return s;
}

RV_INLINE void multiply_add(bool is_float, vector *re, vector *im, spectrum a, spectrum b)
{
    if (!is_float) {
        *re = _mm256_add_epi32(*re, _mm256_madd_epi16(a.parts[0], b.parts[0]));
        *im = _mm256_add_epi32(*im, _mm256_madd_epi16(a.parts[0], b.parts[1]));
        return;
    }
    __m256 ar = (__m256)a.parts[0], ai = (__m256)a.parts[1];
    __m256 br = (__m256)b.parts[0], bi = (__m256)b.parts[1];
    *re = (vector)_mm256_fmadd_ps(ai, bi, _mm256_fmadd_ps(ar, br, (__m256)*re));
    *im = (vector)_mm256_fnmadd_ps(ar, bi, _mm256_fmadd_ps(ai, br, (__m256)*im));
}

#include "kernels/across_channels_body.h"

void rv_across_channels_avx2(const rv_multiply *job)
{
    across_channels(job);
}

/* Four products of one row, in all the channels. */
RV_INLINE void gather_four(const rv_gather *job, const uint32_t *picks, const __m128d *scales,
                           bool divides, __m256i order, float *out)
{
    const __m256d divisor = _mm256_set1_pd(job->divisor);
    const __m256d factors[2] = {_mm256_set_m128d(scales[picks[1] & 3], scales[picks[0] & 3]),
                                _mm256_set_m128d(scales[picks[3] & 3], scales[picks[2] & 3])};
    const size_t at[4] = {picks[0] >> 2, picks[1] >> 2, picks[2] >> 2, picks[3] >> 2};
    const __m128d *sums = (const __m128d *)(const void *)job->sums;
    for (int chan = 0; chan < job->n_chans;
         chan++, sums += job->chan_stride, out += 2 * (size_t)job->row_products) {
        __m128 rounded[2];
        RV_UNROLL
        for (size_t i = 0; i < 2; i++) {
            __m256d two =
                _mm256_mul_pd(_mm256_set_m128d(sums[at[2 * i + 1]], sums[at[2 * i]]), factors[i]);
            two = divides ? _mm256_div_pd(two, divisor) : two;
            rounded[i] = _mm256_cvtpd_ps(_mm256_add_pd(two, _mm256_setzero_pd()));
        }
        store_256(out, _mm256_shuffle_epi8(
                           _mm256_castps_si256(_mm256_set_m128(rounded[1], rounded[0])), order));
    }
}

RV_INLINE void gather_rows(const rv_gather *job, size_t row_products, bool divides)
{
    enum { PREFETCH_ROWS = 32 };
    const __m128d scales[] = {[RV_PICK_PLAIN] = {job->scale, job->scale},
                              [RV_PICK_CONJUGATE] = {job->scale, -job->scale},
                              [RV_PICK_REAL] = {job->scale, 0}};
    const __m256i order = _mm256_broadcastsi128_si256(
        job->big_endian ? _mm_setr_epi8(3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12)
                        : _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
    for (size_t row = 0; row < (size_t)job->n_rows; row++) {
        float *out = (float *)job->out + 2 * row * job->row_stride;
        if (row + PREFETCH_ROWS < (size_t)job->n_rows)
            __builtin_prefetch(out + 2 * job->row_stride * PREFETCH_ROWS, 0, 2);
        for (size_t p = 0; p < row_products; p += 4)
            gather_four(job, job->picks + row * row_products + p, scales, divides, order,
                        out + 2 * p);
    }
}

void rv_gather_avx2(const rv_gather *shared)
{
    const rv_gather job = *shared;
    if (job.is_double || job.row_products % 4)
        rv_gather_c(shared);
    else if (job.row_products > 4)
        gather_rows(&job, (size_t)job.row_products, true);
    else if (job.divisor != 1)
        gather_rows(&job, 4, true);
    else
        gather_rows(&job, 4, false);
}

#define SPECTRAL_STEPS rv_spectral_avx2
#include "kernels/spectral_body.h"
