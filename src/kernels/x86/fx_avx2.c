#include "kernels/x86/common.h"

typedef __m256 floats;
typedef __m256i words;

#define all _mm256_set1_ps
#define store _mm256_storeu_ps
#define add _mm256_add_ps
#define subtract _mm256_sub_ps
#define product _mm256_mul_ps
#define plus_product(c, a, b) _mm256_fmadd_ps(a, b, c)
#define less_product(c, a, b) _mm256_fnmadd_ps(a, b, c)
#define product_less(a, b, c) _mm256_fmsub_ps(a, b, c)
#define nearest(x) _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT)
#define load_words load_256
#define shift_right _mm256_srlv_epi32

/* Left to itself, GCC loads a value again for each instruction that takes it. */
RV_INLINE floats load(const float *from)
{
    floats v = _mm256_loadu_ps(from);
#ifndef RV_EMULATED
    __asm__("" : "+x"(v));
#endif
    return v;
}

/* Four floats from each place, starting at number `first`. */
RV_INLINE floats load_halves(const float *low, const float *high, int first)
{
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(low + first)),
                                _mm_loadu_ps(high + first), 1);
}

/* Transposes the 4 x 4 low halves, and the high ones. */
RV_INLINE void transpose_halves(floats v[4])
{
    floats a = _mm256_unpacklo_ps(v[0], v[1]), b = _mm256_unpacklo_ps(v[2], v[3]);
    floats c = _mm256_unpackhi_ps(v[0], v[1]), d = _mm256_unpackhi_ps(v[2], v[3]);
    v[0] = _mm256_shuffle_ps(a, b, 0x44);
    v[1] = _mm256_shuffle_ps(a, b, 0xee);
    v[2] = _mm256_shuffle_ps(c, d, 0x44);
    v[3] = _mm256_shuffle_ps(c, d, 0xee);
}

/* Each byte of `where` names one of 16, or is 0x80 for zero. */
RV_INLINE words pick_bytes(const uint8_t *bytes, words where)
{
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_128(bytes)), where);
}

/* The words that start at these bytes. */
RV_INLINE words gather_words(const uint8_t *bytes, words where)
{
    return _mm256_i32gather_epi32((const int *)(const void *)bytes, where, 1);
}

/* By the low two bits, in a table of four that both halves hold. */
#define look_up _mm256_permutevar_ps

RV_INLINE floats masked_to_floats(words codes, words mask, words flip)
{
    return _mm256_cvtepi32_ps(_mm256_xor_si256(_mm256_and_si256(codes, mask), flip));
}

#include "kernels/fx_body.h"

const rv_fx rv_fx_avx2 = {unpack, transform, NULL, phasors, multiply, fold};
