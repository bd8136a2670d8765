/* A vector of eight is two registers. The operations are described in x86/fx_avx2.c. */
#include "kernels/sets.h"

#include <string.h>

#ifdef RV_EMULATED
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/arm/neon.h>
#ifndef vfmsq_f32 /* SIMDe 0.7 lacks it */
#define vfmsq_f32 vmlsq_f32
#endif
#else
#include <arm_neon.h>
#endif

typedef struct {
    float32x4_t low, high;
} floats;

typedef struct {
    uint32x4_t low, high;
} words;

#define OF_TWO(name, intrinsic)                                                                    \
    RV_INLINE floats name(floats a, floats b)                                                      \
    {                                                                                              \
        return (floats){intrinsic(a.low, b.low), intrinsic(a.high, b.high)};                       \
    }

OF_TWO(add, vaddq_f32)
OF_TWO(subtract, vsubq_f32)
OF_TWO(product, vmulq_f32)

RV_INLINE floats all(float x)
{
    return (floats){vdupq_n_f32(x), vdupq_n_f32(x)};
}

RV_INLINE floats load_halves(const float *low, const float *high, int first)
{
    return (floats){vld1q_f32(low + first), vld1q_f32(high + first)};
}

RV_INLINE floats load(const float *from)
{
    return load_halves(from, from + 4, 0);
}

RV_INLINE void store(float *to, floats v)
{
    vst1q_f32(to, v.low);
    vst1q_f32(to + 4, v.high);
}

RV_INLINE floats plus_product(floats c, floats a, floats b)
{
    return (floats){vfmaq_f32(c.low, a.low, b.low), vfmaq_f32(c.high, a.high, b.high)};
}

RV_INLINE floats less_product(floats c, floats a, floats b)
{
    return (floats){vfmsq_f32(c.low, a.low, b.low), vfmsq_f32(c.high, a.high, b.high)};
}

RV_INLINE floats product_less(floats a, floats b, floats c)
{
    return plus_product((floats){vnegq_f32(c.low), vnegq_f32(c.high)}, a, b);
}

RV_INLINE floats nearest(floats x)
{
    return subtract(add(x, all(0x1.8p23f)), all(0x1.8p23f));
}

OF_TWO(zip_low, vzip1q_f32)
OF_TWO(zip_high, vzip2q_f32)

RV_INLINE void transpose_halves(floats v[4])
{
    floats a = zip_low(v[0], v[2]), b = zip_low(v[1], v[3]);
    floats c = zip_high(v[0], v[2]), d = zip_high(v[1], v[3]);
    v[0] = zip_low(a, b);
    v[1] = zip_high(a, b);
    v[2] = zip_low(c, d);
    v[3] = zip_high(c, d);
}

RV_INLINE words load_words(const uint32_t *from)
{
    return (words){vld1q_u32(from), vld1q_u32(from + 4)};
}

RV_INLINE words shift_right(words v, words by)
{
    return (words){vshlq_u32(v.low, vnegq_s32(vreinterpretq_s32_u32(by.low))),
                   vshlq_u32(v.high, vnegq_s32(vreinterpretq_s32_u32(by.high)))};
}

RV_INLINE uint32x4_t pick_four(uint8x16_t table, uint32x4_t where)
{
    return vreinterpretq_u32_u8(vqtbl1q_u8(table, vreinterpretq_u8_u32(where)));
}

RV_INLINE words pick_bytes(const uint8_t *bytes, words where)
{
    return (words){pick_four(vld1q_u8(bytes), where.low), pick_four(vld1q_u8(bytes), where.high)};
}

RV_INLINE words gather_words(const uint8_t *bytes, words where)
{
    uint32_t found[8];
    vst1q_u32(found, where.low);
    vst1q_u32(found + 4, where.high);
    for (int i = 0; i < 8; i++)
        memcpy(&found[i], bytes + found[i], sizeof *found);
    return load_words(found);
}

RV_INLINE float32x4_t look_up_four(float32x4_t table, uint32x4_t codes)
{
    uint32x4_t where = vmlaq_u32(vdupq_n_u32(0x03020100), vandq_u32(codes, vdupq_n_u32(3)),
                                 vdupq_n_u32(0x04040404));
    return vreinterpretq_f32_u32(pick_four(vreinterpretq_u8_f32(table), where));
}

RV_INLINE floats look_up(floats table, words codes)
{
    return (floats){look_up_four(table.low, codes.low), look_up_four(table.low, codes.high)};
}

RV_INLINE floats masked_to_floats(words codes, words mask, words flip)
{
    return (floats){vcvtq_f32_u32(veorq_u32(vandq_u32(codes.low, mask.low), flip.low)),
                    vcvtq_f32_u32(veorq_u32(vandq_u32(codes.high, mask.low), flip.low))};
}

#include "kernels/fx_body.h"

const rv_fx rv_fx_neon = {unpack, transform, NULL, phasors, multiply, fold};
