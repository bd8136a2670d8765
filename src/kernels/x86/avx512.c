/* AVX-512 without VNNI, as on Skylake: the method of avx2.c at twice the width. */
#include "base/arith.h"
#include "kernels/x86/common.h"

RV_INLINE __m512i dot_words(__m512i sums, __m512i a, __m512i b)
{
    ADD_IN_PLACE("vpaddd", _mm512_add_epi32, sums, _mm512_madd_epi16(a, b));
    return sums;
}

#include "kernels/x86/avx512_body.h"

RV_INLINE __m512i dot_nibbles(__m512i sums, __m512i columns, __m512i row)
{
    ADD_IN_PLACE("vpaddw", _mm512_add_epi16, sums, _mm512_maddubs_epi16(columns, row));
    return sums;
}

RV_INLINE void multiply_nibble_block(const rv_strip *job, block b)
{
    int run = nibble_run(job);
    __m512i bias = _mm512_set1_epi32(65536 * (int32_t)rv_ceil_div(job->n_steps, run));
    FOR_EACH_VECTOR(i, b)
        _mm512_storeu_si512(block_out(b, i), bias);
    for (int step = 0; step < job->n_steps; step += run) {
        __m512i sums[BLOCK_VECTORS];
        multiply_steps(b, step, RV_MIN(step + run, job->n_steps), _mm512_set1_epi16(INT16_MIN),
                       dot_nibbles, sums);
        FOR_EACH_VECTOR(i, b)
            _mm512_storeu_si512(block_out(b, i),
                                _mm512_add_epi32(_mm512_loadu_si512(block_out(b, i)),
                                                 _mm512_madd_epi16(sums[i], _mm512_set1_epi16(1))));
        __asm__("" ::: "memory"); /* or the compiler keeps the wide sums on the stack as well */
    }
}

static void multiply_nibbles(const rv_strip *job)
{
    for_each_block(job, multiply_nibble_block);
}

void rv_across_inputs_avx512(const rv_multiply *job)
{
    static const rv_matrix_steps steps[] = {
        [RV_I4] = {RV_THREE_OFFSET, turn_wide_nibbles, multiply_nibbles, sum_panel, combine, NULL,
                   pluck},
        [RV_I8] = {RV_THREE_WORDS, turn_words, multiply_words, NULL, combine, NULL, pluck},
        [RV_F32] = {RV_THREE_WORDS, NULL, multiply_words, NULL, combine, turn_floats, NULL},
    };
    rv_across_inputs(job, &steps[job->in.type]);
}

void rv_across_channels_avx512(const rv_multiply *job)
{
    across_channels(job);
}
