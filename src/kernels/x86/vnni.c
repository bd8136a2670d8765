/* AVX-512 with VNNI. */
#include "kernels/x86/common.h"

RV_INLINE __m512i dot_words(__m512i sums, __m512i a, __m512i b)
{
    DOT_IN_PLACE("vpdpwssd", _mm512_dpwssd_epi32, sums, a, b);
    return sums;
}

#include "kernels/x86/avx512_body.h"

/* Adds the dot products of four unsigned bytes of `columns` and four signed ones of `row`. */
RV_INLINE __m512i dot(__m512i sum, __m512i columns, __m512i row)
{
    DOT_IN_PLACE("vpdpbusd", _mm512_dpbusd_epi32, sum, columns, row);
    return sum;
}

RV_INLINE void multiply_byte_block(const rv_strip *job, block b)
{
    multiply_block(b, job->n_steps, dot);
}

static void multiply(const rv_strip *job)
{
    for_each_block(job, multiply_byte_block);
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

void rv_across_inputs_vnni(const rv_multiply *job)
{
    static const rv_matrix_steps steps[] = {
        [RV_I4] = {RV_THREE_OFFSET, turn_wide_nibbles, multiply, sum_panel, combine, NULL, pluck},
        [RV_I8] = {RV_FOUR_OFFSET, turn_bytes, multiply, sum_panel, combine, NULL, pluck},
        [RV_F32] = {RV_THREE_WORDS, NULL, multiply_words, NULL, combine, turn_floats, NULL},
    };
    rv_across_inputs(job, &steps[job->in.type]);
}

void rv_across_channels_vnni(const rv_multiply *job)
{
    across_channels(job);
}
