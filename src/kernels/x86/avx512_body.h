/* What the AVX-512 kernels with and without VNNI share. Before including it, define:
 *
 *   dot_words(sums, a, b)    adds the products of pairs of 16-bit numbers to 32-bit sums
 */
#include "kernels/x86/common.h"

/* A block is 8 rows of up to three tiles side by side, or all 16 rows of one. */
enum { BLOCK_VECTORS = 24 };

typedef struct {
    const uint8_t *rows, *columns;
    size_t group_stride, n_tiles, n_vectors;
    uint32_t *out;
} block;

typedef __m512i dot_step(__m512i sums, __m512i columns, __m512i row);

#define FOR_EACH_VECTOR(i, b)                                                                      \
    _Pragma("GCC unroll 24") for (size_t i = 0; (i) < (b).n_vectors; (i)++)

RV_INLINE void multiply_steps(block b, int first, int end, __m512i start, dot_step *dot,
                              __m512i sums[BLOCK_VECTORS])
{
    FOR_EACH_VECTOR(i, b)
        sums[i] = start;
    const uint8_t *rows = b.rows + (size_t)first * RV_STEP_BYTES;
    const uint8_t *columns = b.columns + (size_t)first * RV_STEP_BYTES;
    do {
        FOR_EACH_VECTOR(i, b)
            sums[i] = dot(sums[i], _mm512_loadu_si512(columns + i % b.n_tiles * b.group_stride),
                          _mm512_set1_epi32(load_32(rows + 4 * (i / b.n_tiles))));
        rows += RV_STEP_BYTES;
        columns += RV_STEP_BYTES;
    } while (rows < b.rows + (size_t)end * RV_STEP_BYTES);
}

RV_INLINE uint32_t *block_out(block b, size_t i)
{
    return b.out + i % b.n_tiles * RV_TILE_SUMS + i / b.n_tiles * RV_TILE;
}

/* For instructions that sum in 32 bits. */
RV_INLINE void multiply_block(block b, int n_steps, dot_step *dot)
{
    __m512i sums[BLOCK_VECTORS];
    multiply_steps(b, 0, n_steps, _mm512_setzero_si512(), dot, sums);
    FOR_EACH_VECTOR(i, b)
        _mm512_storeu_si512(block_out(b, i), sums[i]);
}

typedef void block_step(const rv_strip *job, block b);

RV_INLINE void multiply_tiles(const rv_strip *job, size_t tile, size_t n_tiles,
                              block_step *multiply)
{
    size_t n_rows = n_tiles == 1 ? RV_TILE : RV_TILE / 2;
    _Pragma("GCC unroll 1") for (size_t row = 0; row < RV_TILE; row += n_rows)
        multiply(job, (block){job->rows + 4 * row, job->columns + tile * job->group_stride,
                              job->group_stride, n_tiles, n_rows * n_tiles,
                              job->out + tile * RV_TILE_SUMS + row * RV_TILE});
}

RV_INLINE void for_each_block(const rv_strip *shared, block_step *multiply)
{
    const rv_strip job = *shared;
    size_t tile = 0, n_tiles = (size_t)job.n_tiles;
    for (; tile + 3 <= n_tiles && tile + 4 != n_tiles; tile += 3)
        multiply_tiles(&job, tile, 3, multiply);
    for (; tile + 2 <= n_tiles; tile += 2)
        multiply_tiles(&job, tile, 2, multiply);
    if (tile < n_tiles)
        multiply_tiles(&job, tile, 1, multiply);
}

RV_INLINE void multiply_word_block(const rv_strip *job, block b)
{
    multiply_block(b, job->n_steps, dot_words);
}

static void multiply_words(const rv_strip *job)
{
    for_each_block(job, multiply_word_block);
}

/* Makes RV_THREE_OFFSET planes from 4+4-bit rows, four groups at a time. */
static void turn_wide_nibbles(const rv_turn *shared)
{
    rv_turn job = *shared;
    /* Unpacking works within 16 bytes, so each quarter of a vector first gets its share of each
     * group. */
    __m512i spread = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    __m512i to_offset = _mm512_set1_epi8((char)(job.flip ^ 0x88)), nibble = _mm512_set1_epi8(15);
    for (; job.n_groups >= 4; job.n_groups -= 4) {
        __m512i rows[4];
        for (int i = 0; i < 4; job.rows[i++] += sizeof(__m512i))
            rows[i] = _mm512_permutexvar_epi32(
                spread, _mm512_xor_si512(_mm512_loadu_si512(job.rows[i]), to_offset));
        __m512i low[2] = {_mm512_unpacklo_epi8(rows[0], rows[1]),
                          _mm512_unpacklo_epi8(rows[2], rows[3])};
        __m512i high[2] = {_mm512_unpackhi_epi8(rows[0], rows[1]),
                           _mm512_unpackhi_epi8(rows[2], rows[3])};
        __m512i groups[4] = {
            _mm512_unpacklo_epi16(low[0], low[1]), _mm512_unpackhi_epi16(low[0], low[1]),
            _mm512_unpacklo_epi16(high[0], high[1]), _mm512_unpackhi_epi16(high[0], high[1])};
        for (int i = 0; i < 4; i++, job.out += job.group_stride) {
            __m512i re = _mm512_and_si512(groups[i], nibble);
            __m512i im = _mm512_and_si512(_mm512_srli_epi16(groups[i], 4), nibble);
            _mm512_storeu_si512(job.out, re);
            _mm512_storeu_si512(job.out + job.plane_stride, im);
            _mm512_storeu_si512(job.out + 2 * job.plane_stride, _mm512_add_epi8(re, im));
        }
    }
    turn_nibbles(&job);
}

static void turn_floats(const rv_float_turn *job)
{
    rv_requantise(job);
}

static void combine(const rv_combine *job)
{
    rv_combine_strip(job);
}

typedef __m512i vector;
enum { LANES = 16 };
typedef struct {
    vector parts[2];
} spectrum;

RV_INLINE spectrum load_spectrum(rv_sample_type type, const uint8_t *bytes, uint8_t flip)
{
    __m256i low[2], high[2];
    load_eight(type, bytes, flip, low);
    load_eight(type, bytes + 8 * rv_sample_bytes(type), flip, high);
    spectrum s;
    for (int i = 0; i < 2; i++)
        s.parts[i] = _mm512_inserti64x4(_mm512_castsi256_si512(low[i]), high[i], 1);
    return s;
}

RV_INLINE void multiply_add(bool is_float, vector *re, vector *im, spectrum a, spectrum b)
{
    if (!is_float) {
        *re = dot_words(*re, a.parts[0], b.parts[0]);
        *im = dot_words(*im, a.parts[0], b.parts[1]);
        return;
    }
    __m512 ar = (__m512)a.parts[0], ai = (__m512)a.parts[1];
    __m512 br = (__m512)b.parts[0], bi = (__m512)b.parts[1];
    *re = (vector)_mm512_fmadd_ps(ai, bi, _mm512_fmadd_ps(ar, br, (__m512)*re));
    *im = (vector)_mm512_fnmadd_ps(ar, bi, _mm512_fmadd_ps(ai, br, (__m512)*im));
}

#include "kernels/across_channels_body.h"
