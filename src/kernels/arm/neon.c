/* Arm NEON with the dot-product instructions, which are signed and so need no offsets. */
#include "kernels/requantise.h"

#include <string.h>

#ifdef RV_EMULATED
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/arm/neon.h>
#else
#include <arm_neon.h>
#endif

RV_INLINE int8x16_t flipped(uint8x16_t bytes, uint8_t flip)
{
    return vreinterpretq_s8_u8(veorq_u8(bytes, vdupq_n_u8(flip)));
}

RV_INLINE int8x16_t low_nibbles(int8x16_t bytes)
{
    return vshrq_n_s8(vshlq_n_s8(bytes, 4), 4);
}

static void pluck(const rv_pluck *p, const rv_pluck *end, const uint8_t *const rows[4],
                  uint8_t *staged, size_t stride)
{
    uint8x16_t held[4] = {vdupq_n_u8(0), vdupq_n_u8(0), vdupq_n_u8(0), vdupq_n_u8(0)};
    for (; p < end; p++) {
        for (size_t i = 0; i < 4; i++) {
            held[i] = vqtbx1q_u8(held[i], vld1q_u8(rows[i] + p->from), vld1q_u8(p->choices));
            vst1q_u8(staged + i * stride + p->to, held[i]);
        }
    }
}

/* The interleaving store is the corner turn. */
RV_INLINE void store_planes(const rv_turn *job, size_t group, const int8x16x4_t *planes,
                            size_t n_planes)
{
    for (size_t p = 0; p < n_planes; p++)
        vst4q_s8((int8_t *)job->out + p * job->plane_stride + group * job->group_stride, planes[p]);
}

static void turn_nibbles(const rv_turn *shared)
{
    const rv_turn job = *shared;
    for (size_t group = 0; group < (size_t)job.n_groups; group++) {
        int8x16x4_t planes[3];
        for (int i = 0; i < 4; i++) {
            int8x16_t row = flipped(vld1q_u8(job.rows[i] + group * RV_TILE), job.flip);
            planes[0].val[i] = low_nibbles(row);
            planes[1].val[i] = vshrq_n_s8(row, 4);
            planes[2].val[i] = vaddq_s8(planes[0].val[i], planes[1].val[i]);
        }
        store_planes(&job, group, planes, 3);
    }
}

static void turn_bytes(const rv_turn *shared)
{
    const rv_turn job = *shared;
    for (size_t group = 0; group < (size_t)job.n_groups; group++) {
        int8x16x4_t planes[2];
        for (int i = 0; i < 4; i++) {
            uint8x16x2_t row = vld2q_u8(job.rows[i] + 2 * group * RV_TILE);
            planes[0].val[i] = flipped(row.val[0], job.flip);
            planes[1].val[i] = flipped(row.val[1], job.flip);
        }
        store_planes(&job, group, planes, 2);
    }
}

/* Four rows of a tile: 16 vectors of sums from five loads a step. */
RV_INLINE void multiply_block(const int8_t *rows, const int8_t *columns, int n_steps, uint32_t *out)
{
    int32x4_t sums[16];
    RV_UNROLL
    for (size_t i = 0; i < 16; i++)
        sums[i] = vdupq_n_s32(0);
    for (size_t at = 0; at < (size_t)n_steps * RV_STEP_BYTES; at += RV_STEP_BYTES) {
        int8x16_t four_rows = vld1q_s8(rows + at);
        RV_UNROLL
        for (size_t i = 0; i < 4; i++) {
            int8x16_t four_columns = vld1q_s8(columns + at + 16 * i);
            sums[i] = vdotq_laneq_s32(sums[i], four_columns, four_rows, 0);
            sums[4 + i] = vdotq_laneq_s32(sums[4 + i], four_columns, four_rows, 1);
            sums[8 + i] = vdotq_laneq_s32(sums[8 + i], four_columns, four_rows, 2);
            sums[12 + i] = vdotq_laneq_s32(sums[12 + i], four_columns, four_rows, 3);
        }
    }
    RV_UNROLL
    for (size_t i = 0; i < 16; i++)
        vst1q_u32(out + 4 * i, vreinterpretq_u32_s32(sums[i]));
}

static void multiply(const rv_strip *job)
{
    for (size_t tile = 0; tile < (size_t)job->n_tiles; tile++)
        for (size_t row = 0; row < RV_TILE; row += 4)
            multiply_block((const int8_t *)job->rows + 4 * row,
                           (const int8_t *)job->columns + tile * job->group_stride, job->n_steps,
                           job->out + tile * RV_TILE_SUMS + row * RV_TILE);
}

/* Two rows of a tile, in 16 bits. The two samples of a lane are added at the end. */
RV_INLINE void multiply_word_block(const uint8_t *rows, const uint8_t *columns, int n_steps,
                                   uint32_t *out)
{
    int32x4_t sums[16];
    RV_UNROLL
    for (size_t i = 0; i < 16; i++)
        sums[i] = vdupq_n_s32(0);
    for (size_t at = 0; at < (size_t)n_steps * RV_STEP_BYTES; at += RV_STEP_BYTES) {
        RV_UNROLL
        for (size_t i = 0; i < 8; i++) {
            int32_t pair;
            memcpy(&pair, rows + at + 4 * (i / 4), sizeof pair);
            int16x8_t row = vreinterpretq_s16_s32(vdupq_n_s32(pair));
            int16x8_t four = vreinterpretq_s16_u8(vld1q_u8(columns + at + 16 * (i % 4)));
            sums[2 * i] = vmlal_s16(sums[2 * i], vget_low_s16(four), vget_low_s16(row));
            sums[2 * i + 1] = vmlal_s16(sums[2 * i + 1], vget_high_s16(four), vget_high_s16(row));
        }
    }
    RV_UNROLL
    for (size_t i = 0; i < 8; i++)
        vst1q_u32(out + 4 * i, vreinterpretq_u32_s32(vpaddq_s32(sums[2 * i], sums[2 * i + 1])));
}

static void multiply_words(const rv_strip *job)
{
    for (size_t tile = 0; tile < (size_t)job->n_tiles; tile++)
        for (size_t row = 0; row < RV_TILE; row += 2)
            multiply_word_block(job->rows + 4 * row, job->columns + tile * job->group_stride,
                                job->n_steps, job->out + tile * RV_TILE_SUMS + row * RV_TILE);
}

static void turn_floats(const rv_float_turn *job)
{
    rv_requantise(job);
}

static void combine(const rv_combine *job)
{
    rv_combine_strip(job);
}

void rv_across_inputs_neon(const rv_multiply *job)
{
    static const rv_matrix_steps steps[] = {
        [RV_I4] = {RV_THREE_BYTES, turn_nibbles, multiply, NULL, combine, NULL, pluck},
        [RV_I8] = {RV_FOUR_BYTES, turn_bytes, multiply, NULL, combine, NULL, pluck},
        [RV_F32] = {RV_THREE_WORDS, NULL, multiply_words, NULL, combine, turn_floats, NULL},
    };
    rv_across_inputs(job, &steps[job->in.type]);
}

typedef int32x4_t vector;
enum { LANES = 4 };

/* Integers are 16 bits wide, in the low half of each vector. */
typedef struct {
    vector re, im;
} spectrum;

RV_INLINE vector widen_bytes(int8x16_t bytes)
{
    return vreinterpretq_s32_s16(vmovl_s8(vget_low_s8(bytes)));
}

RV_INLINE spectrum load_spectrum(rv_sample_type type, const uint8_t *bytes, uint8_t flip)
{
    if (type == RV_F32) {
        vector low = vreinterpretq_s32_u8(vld1q_u8(bytes));
        vector high = vreinterpretq_s32_u8(vld1q_u8(bytes + 16));
        return (spectrum){vuzp1q_s32(low, high), vuzp2q_s32(low, high)};
    }
    uint64_t word = 0;
    memcpy(&word, bytes, LANES * rv_sample_bytes(type));
    int8x16_t codes = flipped(vreinterpretq_u8_u64(vdupq_n_u64(word)), flip);
    if (type == RV_I4)
        return (spectrum){widen_bytes(low_nibbles(codes)), widen_bytes(vshrq_n_s8(codes, 4))};
    return (spectrum){widen_bytes(vuzp1q_s8(codes, codes)), widen_bytes(vuzp2q_s8(codes, codes))};
}

RV_INLINE int16x4_t as_words(vector v)
{
    return vget_low_s16(vreinterpretq_s16_s32(v));
}

RV_INLINE void multiply_add(bool is_float, vector *re, vector *im, spectrum a, spectrum b)
{
    if (!is_float) {
        int16x4_t ar = as_words(a.re), ai = as_words(a.im);
        int16x4_t br = as_words(b.re), bi = as_words(b.im);
        *re = vmlal_s16(vmlal_s16(*re, ar, br), ai, bi);
        *im = vmlsl_s16(vmlal_s16(*im, ai, br), ar, bi);
        return;
    }
    float32x4_t ar = vreinterpretq_f32_s32(a.re), ai = vreinterpretq_f32_s32(a.im);
    float32x4_t br = vreinterpretq_f32_s32(b.re), bi = vreinterpretq_f32_s32(b.im);
    *re = vreinterpretq_s32_f32(vfmaq_f32(vfmaq_f32(vreinterpretq_f32_s32(*re), ar, br), ai, bi));
    *im = vreinterpretq_s32_f32(
        vfmaq_f32(vfmaq_f32(vreinterpretq_f32_s32(*im), ai, br), vnegq_f32(ar), bi));
}

#include "kernels/across_channels_body.h"

void rv_across_channels_neon(const rv_multiply *job)
{
    across_channels(job);
}
