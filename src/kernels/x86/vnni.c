/* AVX-512 with VNNI. */
#include "kernels/x86/common.h"

enum { BLOCK_VECTORS = 16 };

/* Adds the dot products of four unsigned bytes of `columns` and four signed ones of `row`. */
RV_INLINE __m512i dot(__m512i sum, __m512i columns, __m512i row)
{
#ifdef RV_EMULATED
    return _mm512_dpbusd_epi32(sum, columns, row);
#else
    /* GCC before 14 surrounds the intrinsic with register moves. */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(columns), "v"(row));
    return sum;
#endif
}

/* `n_tiles` tiles side by side, 16 / n_tiles rows at a time, so that 16 sums are in flight. */
RV_INLINE void multiply_tiles(const rv_strip *job, size_t first_tile, size_t n_tiles)
{
    const uint8_t *columns = job->columns + first_tile * job->group_stride;
    size_t n_rows = BLOCK_VECTORS / n_tiles, end = (size_t)job->n_steps * RV_STEP_BYTES;

    for (size_t first_row = 0; first_row < RV_TILE; first_row += n_rows) {
        __m512i sums[BLOCK_VECTORS];
        RV_UNROLL
        for (size_t i = 0; i < BLOCK_VECTORS; i++)
            sums[i] = _mm512_setzero_si512();
        for (size_t at = 0; at < end; at += RV_STEP_BYTES) {
            RV_UNROLL
            for (size_t i = 0; i < BLOCK_VECTORS; i++)
                sums[i] =
                    dot(sums[i], _mm512_loadu_si512(columns + i % n_tiles * job->group_stride + at),
                        _mm512_set1_epi32(load_32(job->rows + at + 4 * (first_row + i / n_tiles))));
        }
        uint32_t *out = job->out + first_tile * RV_TILE_SUMS + first_row * RV_TILE;
        RV_UNROLL
        for (size_t i = 0; i < BLOCK_VECTORS; i++)
            _mm512_storeu_si512(out + i % n_tiles * RV_TILE_SUMS + i / n_tiles * RV_TILE, sums[i]);
    }
}

static void multiply(const rv_strip *shared)
{
    const rv_strip job = *shared;
    size_t tile = 0, n_tiles = (size_t)job.n_tiles;
    /* Two tiles and their rows are 54 KiB or less, and are read twice; four would be read four
     * times and overflow any first-level cache. */
    for (; tile + 2 <= n_tiles; tile += 2)
        multiply_tiles(&job, tile, 2);
    if (tile < n_tiles)
        multiply_tiles(&job, tile, 1);
}

/* Makes RV_FOUR_OFFSET planes from 8+8-bit rows. */
static void turn_bytes(const rv_turn *shared)
{
    const rv_turn job = *shared;
    __m256i split = _mm256_setr_epi8(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15, 0, 2, 4,
                                     6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15);
    __m256i flips = _mm256_set1_epi8((char)job.flip), to_offset = _mm256_set1_epi8(INT8_MIN);
    for (size_t group = 0; group < (size_t)job.n_groups; group++) {
        __m128i parts[2][4];
        for (int i = 0; i < 4; i++) {
            __m256i row = _mm256_xor_si256(load_256(job.rows[i] + 32 * group), flips);
            row = _mm256_permute4x64_epi64(_mm256_shuffle_epi8(row, split), 0xd8);
            parts[0][i] = _mm256_castsi256_si128(row);
            parts[1][i] = _mm256_extracti128_si256(row, 1);
        }
        for (size_t part = 0; part < 2; part++) {
            __m256i turned[2];
            interleave_rows(parts[part], turned);
            for (size_t half = 0; half < 2; half++) {
                uint8_t *out =
                    job.out + part * job.plane_stride + group * job.group_stride + 32 * half;
                store_256(out, turned[half]);
                store_256(out + 2 * job.plane_stride, _mm256_xor_si256(turned[half], to_offset));
            }
        }
    }
}

static void combine(const rv_combine *job)
{
    rv_combine_strip(job);
}

void rv_across_inputs_vnni(const rv_multiply *job)
{
    static const rv_matrix_steps steps[] = {
        [RV_I4] = {RV_THREE_OFFSET, turn_nibbles, multiply, sum_panel, combine},
        [RV_I8] = {RV_FOUR_OFFSET, turn_bytes, multiply, sum_panel, combine},
    };
    rv_across_inputs(job, &steps[job->in.type]);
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
        *re = _mm512_dpwssd_epi32(*re, a.parts[0], b.parts[0]);
        *im = _mm512_dpwssd_epi32(*im, a.parts[0], b.parts[1]);
        return;
    }
    __m512 ar = (__m512)a.parts[0], ai = (__m512)a.parts[1];
    __m512 br = (__m512)b.parts[0], bi = (__m512)b.parts[1];
    *re = (vector)_mm512_fmadd_ps(ai, bi, _mm512_fmadd_ps(ar, br, (__m512)*re));
    *im = (vector)_mm512_fnmadd_ps(ar, bi, _mm512_fmadd_ps(ai, br, (__m512)*im));
}

#include "kernels/across_channels_body.h"

void rv_across_channels_vnni(const rv_multiply *job)
{
    across_channels(job);
}
