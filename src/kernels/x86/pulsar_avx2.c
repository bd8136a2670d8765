#define LANES 8
#define STEPS rv_pulsar_avx2

#include "kernels/vector/types.h"
#include "kernels/x86/common.h"

#define fused(a, b, c) ((floats)_mm256_fmadd_ps((__m256)(a), (__m256)(b), (__m256)(c)))
#define larger(a, b) ((floats)_mm256_max_ps((__m256)(a), (__m256)(b)))
#define smaller(a, b) ((floats)_mm256_min_ps((__m256)(a), (__m256)(b)))
#define add_held(a, b) ((shorts)_mm256_adds_epi16((__m256i)(a), (__m256i)(b)))
#define widen_shorts(at) ((words)_mm256_cvtepi16_epi32(load_128((const uint8_t *)(at))))

RV_INLINE words widen_bytes(const uint8_t *at)
{
    int64_t bytes;
    memcpy(&bytes, at, sizeof bytes);
    return (words)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(bytes));
}

RV_INLINE void put_shorts(int16_t *at, words v)
{
    __m128i narrow = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)v),
                                     _mm256_extracti128_si256((__m256i)v, 1));
    memcpy(at, &narrow, sizeof narrow);
}

/* Loading in halves leaves only shuffles within them. */
#define TURNS
RV_INLINE void turn(const uint8_t *rows, size_t stride, words out[LANES])
{
    RV_UNROLL
    for (size_t half = 0; half < 2; half++, rows += 16, out += 4) {
        __m256i v[4];
        RV_UNROLL
        for (size_t i = 0; i < 4; i++)
            v[i] = _mm256_inserti128_si256(_mm256_castsi128_si256(load_128(rows + i * stride)),
                                           load_128(rows + (i + 4) * stride), 1);
        __m256i a = _mm256_unpacklo_epi32(v[0], v[1]), b = _mm256_unpacklo_epi32(v[2], v[3]);
        __m256i c = _mm256_unpackhi_epi32(v[0], v[1]), d = _mm256_unpackhi_epi32(v[2], v[3]);
        out[0] = (words)_mm256_unpacklo_epi64(a, b);
        out[1] = (words)_mm256_unpackhi_epi64(a, b);
        out[2] = (words)_mm256_unpacklo_epi64(c, d);
        out[3] = (words)_mm256_unpackhi_epi64(c, d);
    }
}

#include "kernels/vector/pulsar.h"
