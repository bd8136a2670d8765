#define LANES 4
#define STEPS rv_pulsar_neon

#include "kernels/vector/types.h"

#include <string.h>

#ifdef RV_EMULATED
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/arm/neon.h>
#define fused(a, b, c) ((a) * (b) + (c))
#else
#include <arm_neon.h>
#define fused(a, b, c) ((floats)vfmaq_f32((float32x4_t)(c), (float32x4_t)(a), (float32x4_t)(b)))
#endif

#define larger(a, b) ((floats)vmaxq_f32((float32x4_t)(a), (float32x4_t)(b)))
#define smaller(a, b) ((floats)vminq_f32((float32x4_t)(a), (float32x4_t)(b)))
#define add_held(a, b) ((shorts)vqaddq_s16((int16x8_t)(a), (int16x8_t)(b)))
#define widen_bytes(at) ((words)vmovl_u16(vget_low_u16(vmovl_u8(vld1_u8(at)))))
#define widen_shorts(at) ((words)vmovl_s16(vld1_s16(at)))
#define put_shorts(at, v) vst1_s16(at, vqmovn_s32((int32x4_t)(v)))

#include "kernels/vector/pulsar.h"
