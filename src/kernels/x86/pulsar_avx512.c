#define LANES 16
#define STEPS rv_pulsar_avx512

#include "kernels/vector/types.h"
#include "kernels/x86/common.h"

#define fused(a, b, c) ((floats)_mm512_fmadd_ps((__m512)(a), (__m512)(b), (__m512)(c)))
#define larger(a, b) ((floats)_mm512_max_ps((__m512)(a), (__m512)(b)))
#define smaller(a, b) ((floats)_mm512_min_ps((__m512)(a), (__m512)(b)))
#define add_held(a, b) ((shorts)_mm512_adds_epi16((__m512i)(a), (__m512i)(b)))

#ifdef RV_EMULATED /* SIMDe 0.7 lacks these conversions */
#define WIDEN(wide, low, high)                                                                     \
    ((words)_mm512_inserti64x4(_mm512_castsi256_si512(wide(low)), wide(high), 1))
#define widen_bytes(at) WIDEN(_mm256_cvtepu8_epi32, load_128(at), _mm_srli_si128(load_128(at), 8))
#define widen_shorts(at)                                                                           \
    WIDEN(_mm256_cvtepi16_epi32, load_128((const uint8_t *)(at)),                                  \
          load_128((const uint8_t *)(at) + 16))
#else
#define widen_bytes(at) ((words)_mm512_cvtepu8_epi32(load_128(at)))
#define widen_shorts(at) ((words)_mm512_cvtepi16_epi32(load_256(at)))
#endif
#define put_shorts(at, v)                                                                          \
    _mm256_storeu_si256((__m256i *)(void *)(at), _mm512_cvtsepi32_epi16((__m512i)(v)))

#include "kernels/vector/pulsar.h"
