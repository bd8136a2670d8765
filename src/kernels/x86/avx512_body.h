/* What the AVX-512 kernels with and without VNNI share. Before including it, define:
 *
 *   dot_words(sums, a, b)    adds the products of pairs of 16-bit numbers to 32-bit sums
 */
#include "kernels/x86/common.h"

/* A block is 16 vectors of sums: two tiles side by side and 8 rows, or one tile and 16. */
enum { BLOCK_VECTORS = 16 };

typedef struct {
    const uint8_t *rows, *columns;
    size_t group_stride, n_tiles;
    uint32_t *out;
} block;

typedef __m512i dot_step(__m512i sums, __m512i columns, __m512i row);

RV_INLINE void fill_block(__m512i sums[BLOCK_VECTORS], __m512i value)
{
    RV_UNROLL
    for (size_t i = 0; i < BLOCK_VECTORS; i++)
        sums[i] = value;
}

RV_INLINE void multiply_steps(block b, int first, int end, dot_step *dot,
                              __m512i sums[BLOCK_VECTORS])
{
    for (size_t at = (size_t)first * RV_STEP_BYTES; at < (size_t)end * RV_STEP_BYTES;
         at += RV_STEP_BYTES) {
        RV_UNROLL
        for (size_t i = 0; i < BLOCK_VECTORS; i++)
            sums[i] =
                dot(sums[i], _mm512_loadu_si512(b.columns + i % b.n_tiles * b.group_stride + at),
                    _mm512_set1_epi32(load_32(b.rows + at + 4 * (i / b.n_tiles))));
    }
}

RV_INLINE uint32_t *block_out(block b, size_t i)
{
    return b.out + i % b.n_tiles * RV_TILE_SUMS + i / b.n_tiles * RV_TILE;
}

/* For instructions that sum in 32 bits. */
RV_INLINE void multiply_block(block b, int n_steps, dot_step *dot)
{
    __m512i sums[BLOCK_VECTORS];
    fill_block(sums, _mm512_setzero_si512());
    multiply_steps(b, 0, n_steps, dot, sums);
    RV_UNROLL
    for (size_t i = 0; i < BLOCK_VECTORS; i++)
        _mm512_storeu_si512(block_out(b, i), sums[i]);
}

RV_INLINE void for_each_block(const rv_strip *shared, void (*multiply)(const rv_strip *, block))
{
    const rv_strip job = *shared;
    size_t tile = 0, n_tiles = (size_t)job.n_tiles;
    for (; tile + 2 <= n_tiles; tile += 2)
        for (size_t row = 0; row < RV_TILE; row += BLOCK_VECTORS / 2)
            multiply(&job,
                     (block){job.rows + 4 * row, job.columns + tile * job.group_stride,
                             job.group_stride, 2, job.out + tile * RV_TILE_SUMS + row * RV_TILE});
    if (tile < n_tiles)
        multiply(&job, (block){job.rows, job.columns + tile * job.group_stride, job.group_stride, 1,
                               job.out + tile * RV_TILE_SUMS});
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
