/* AVX2 pieces that the AVX2 and the AVX-512 kernels share. */
#ifndef RV_KERNELS_X86_COMMON_H
#define RV_KERNELS_X86_COMMON_H

#include "kernels/requantise.h"

#include <string.h>

#ifdef RV_EMULATED
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#include <simde/x86/fma.h>
#undef _mm512_madd_epi16 /* misdeclared in SIMDe 0.7 */
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#else
#include <immintrin.h>
#endif

/* sums = INTRINSIC(sums, ...), in the same register. Left to itself, GCC before 14 surrounds each
 * such instruction with moves and spills. */
#ifdef RV_EMULATED
#define ADD_IN_PLACE(instruction, intrinsic, sums, v) ((sums) = intrinsic(sums, v))
#define DOT_IN_PLACE(instruction, intrinsic, sums, a, b) ((sums) = intrinsic(sums, a, b))
#else
#define ADD_IN_PLACE(instruction, intrinsic, sums, v)                                              \
    __asm__(instruction " %1, %0, %0" : "+v"(sums) : "v"(v))
#define DOT_IN_PLACE(instruction, intrinsic, sums, a, b)                                           \
    __asm__(instruction " %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b))
#endif

/* Without VNNI, offset nibbles are summed in 16 bits for as many steps as the largest samples
 * allow: one adds at most 2 * 15 * 15, or 2 * 30 * 30 in the summed plane. Widening is signed, so
 * each run starts from -32768, and the 32-bit sums start from what that takes away. */
RV_INLINE int nibble_run(const rv_strip *job)
{
    return job->summed_plane ? 65535 / 1800 : 65535 / 450;
}

RV_INLINE __m128i load_128(const uint8_t *bytes)
{
    return _mm_loadu_si128((const __m128i *)(const void *)bytes);
}

RV_INLINE __m256i load_256(const void *bytes)
{
    return _mm256_loadu_si256((const __m256i *)bytes);
}

RV_INLINE void store_256(void *bytes, __m256i v)
{
    _mm256_storeu_si256((__m256i *)bytes, v);
}

RV_INLINE int32_t load_32(const uint8_t *bytes)
{
    int32_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static inline void pluck(const rv_pluck *p, const rv_pluck *end, const uint8_t *const shared[4],
                         uint8_t *staged, size_t stride)
{
    const uint8_t *rows[4] = {shared[0], shared[1], shared[2], shared[3]};
    __m128i held[4] = {0};
    for (; p < end; p++) {
        const __m128i choices = load_128(p->choices);
        const size_t from = p->from, to = p->to;
        RV_UNROLL
        for (size_t i = 0; i < 4; i++) {
            held[i] = _mm_blendv_epi8(_mm_shuffle_epi8(load_128(rows[i] + from), choices), held[i],
                                      choices);
            _mm_storeu_si128((__m128i *)(void *)(staged + i * stride + to), held[i]);
        }
    }
}

/* Interleaves 16 bytes of each of four rows: out[0] gets bytes 0 to 7, and out[1] the rest. */
RV_INLINE void interleave_rows(const __m128i rows[4], __m256i out[2])
{
    __m256i even = _mm256_set_m128i(rows[2], rows[0]), odd = _mm256_set_m128i(rows[3], rows[1]);
    __m256i halves[2] = {_mm256_unpacklo_epi8(even, odd), _mm256_unpackhi_epi8(even, odd)};
    __m256i pair_up = _mm256_setr_epi8(0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15, 0, 1,
                                       8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15);
    for (int i = 0; i < 2; i++)
        out[i] = _mm256_shuffle_epi8(_mm256_permute4x64_epi64(halves[i], 0xd8), pair_up);
}

/* Makes RV_THREE_OFFSET planes from 4+4-bit rows. */
static inline void turn_nibbles(const rv_turn *shared)
{
    const rv_turn job = *shared; /* a copy that the stores cannot alias */
    __m256i to_offset = _mm256_set1_epi8((char)(job.flip ^ 0x88)), nibble = _mm256_set1_epi8(15);
    for (size_t group = 0; group < (size_t)job.n_groups; group++) {
        __m128i rows[4];
        __m256i turned[2];
        for (int i = 0; i < 4; i++)
            rows[i] = load_128(job.rows[i] + group * RV_TILE);
        interleave_rows(rows, turned);
        for (size_t half = 0; half < 2; half++) {
            __m256i codes = _mm256_xor_si256(turned[half], to_offset);
            __m256i re = _mm256_and_si256(codes, nibble);
            __m256i im = _mm256_and_si256(_mm256_srli_epi16(codes, 4), nibble);
            uint8_t *out = job.out + group * job.group_stride + 32 * half;
            store_256(out, re);
            store_256(out + job.plane_stride, im);
            store_256(out + 2 * job.plane_stride, _mm256_add_epi8(re, im));
        }
    }
}

/* Makes RV_THREE_WORDS planes from 8+8-bit rows, on which vpmaddubsw would saturate. */
static inline void turn_words(const rv_turn *shared)
{
    const rv_turn job = *shared;
    __m256i flips = _mm256_set1_epi8((char)job.flip);
    for (size_t group = 0; group < (size_t)job.n_groups; group++) {
        for (size_t step = 0; step < 2; step++) {
            __m256i rows[2];
            for (size_t i = 0; i < 2; i++)
                rows[i] = _mm256_permute4x64_epi64(
                    _mm256_xor_si256(load_256(job.rows[2 * step + i] + 32 * group), flips), 0xd8);
            __m256i pairs[2] = {_mm256_unpacklo_epi16(rows[0], rows[1]),
                                _mm256_unpackhi_epi16(rows[0], rows[1])};
            for (size_t half = 0; half < 2; half++) {
                __m256i re = _mm256_srai_epi16(_mm256_slli_epi16(pairs[half], 8), 8);
                __m256i im = _mm256_srai_epi16(pairs[half], 8);
                uint8_t *out = job.out + group * job.group_stride + 32 * (2 * step + half);
                store_256(out, re);
                store_256(out + job.plane_stride, im);
                store_256(out + 2 * job.plane_stride, _mm256_add_epi16(re, im));
            }
        }
    }
}

static inline void sum_panel(const uint8_t *panel, int n_steps, uint32_t out[RV_TILE])
{
    __m256i sums[2] = {_mm256_setzero_si256(), _mm256_setzero_si256()};
    for (int step = 0; step < n_steps; step++, panel += RV_STEP_BYTES) {
        for (size_t half = 0; half < 2; half++) {
            __m256i pairs = _mm256_maddubs_epi16(_mm256_set1_epi8(1), load_256(panel + 32 * half));
            sums[half] =
                _mm256_add_epi32(sums[half], _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
        }
    }
    store_256(out, sums[0]);
    store_256(out + 8, sums[1]);
}

/* Eight channels. Floats are (re) and (im). Integers are the 16-bit pairs (re, im) and (-im, re),
 * so that one multiply-add of pairs gives each part of a product. */
RV_INLINE void load_eight(rv_sample_type type, const uint8_t *bytes, uint8_t flip, __m256i out[2])
{
    if (type == RV_F32) {
        __m256 low = _mm256_castsi256_ps(load_256(bytes));
        __m256 high = _mm256_castsi256_ps(load_256(bytes + 32));
        __m256i re = _mm256_castps_si256(_mm256_shuffle_ps(low, high, 0x88));
        __m256i im = _mm256_castps_si256(_mm256_shuffle_ps(low, high, 0xdd));
        out[0] = _mm256_permute4x64_epi64(re, 0xd8);
        out[1] = _mm256_permute4x64_epi64(im, 0xd8);
        return;
    }
    __m128i flips = _mm_set1_epi8((char)flip);
    if (type == RV_I8) {
        out[0] = _mm256_cvtepi8_epi16(_mm_xor_si128(load_128(bytes), flips));
    } else {
        __m128i eight = _mm_loadl_epi64((const __m128i *)(const void *)bytes);
        __m256i codes = _mm256_cvtepu8_epi32(_mm_xor_si128(eight, flips));
        __m256i spread = _mm256_or_si256(codes, _mm256_slli_epi32(codes, 12));
        out[0] = _mm256_srai_epi16(_mm256_slli_epi16(spread, 12), 12);
    }
    __m256i swapped = _mm256_or_si256(_mm256_slli_epi32(out[0], 16), _mm256_srli_epi32(out[0], 16));
    out[1] = _mm256_sign_epi16(swapped, _mm256_set1_epi32(0x0001ffff));
}

#endif
