/* Vectors of LANES floats, in which the bodies beside this file are written. The file that includes
 * it defines LANES (4, 8 or 16), the types of types.h, and:
 *
 *   fused(a, b, c), larger(a, b), smaller(a, b)   on floats; the first is a * b + c
 *   add_held(a, b)                                on shorts, without wrapping round
 *   widen_bytes(address), widen_shorts(address)   LANES of them, as words
 *   put_shorts(address, words)                    narrowed, without wrapping round
 *   turn(rows, stride, out), and TURNS            if it has a faster one than that below */
#ifndef RV_KERNELS_VECTOR_LANES_H
#define RV_KERNELS_VECTOR_LANES_H

#include "base/arith.h"
#include "kernels/sets.h"

#include <math.h>
#include <string.h>

#define FLOATS(address) (*(loose_floats *)(address))
#define WORDS(address) (*(loose_words *)(address))
#define SHORTS(address) (*(loose_shorts *)(address))

#if LANES == 4
#define EACH_LANE(f) f(0), f(1), f(2), f(3)
#elif LANES == 8
#define EACH_LANE(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#else
#define EACH_LANE(f)                                                                               \
    f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7), f(8), f(9), f(10), f(11), f(12), f(13), f(14), \
        f(15)
#endif

#define LANE(i) (i)
#define ZIP_LOW(i) ((i) / 2 + (i) % 2 * LANES)
#define ZIP_HIGH(i) (ZIP_LOW(i) + LANES / 2)
#define EVENS(i) (2 * (i))
#define ODDS(i) (2 * (i) + 1)
#define ACROSS_1(i) ((i) ^ 1)
#define ACROSS_2(i) ((i) ^ 2)
#define ACROSS_4(i) (((i) ^ 4) % LANES)
#define ACROSS_8(i) (((i) ^ 8) % LANES)

/* Lane i is lane pattern(i) of the two vectors together. */
#ifdef __clang__
#define SHUFFLE(a, b, pattern) __builtin_shufflevector(a, b, EACH_LANE(pattern))
#else
#define SHUFFLE(a, b, pattern) __builtin_shuffle(a, b, (words){EACH_LANE(pattern)})
#endif

static const words lane_numbers = {EACH_LANE(LANE)};

RV_INLINE floats all(float x)
{
    return x - (floats){0};
}

RV_INLINE floats load(const float *at)
{
    return (floats)FLOATS(at);
}

RV_INLINE floats to_floats(words v)
{
    return __builtin_convertvector(v, floats);
}

/* `mask` is the result of a comparison. */
RV_INLINE floats where(words mask, floats v)
{
    return (floats)((words)v & mask);
}

RV_INLINE floats permute(floats v, words lanes)
{
#ifdef __clang__
    floats out;
    for (int i = 0; i < LANES; i++)
        out[i] = v[lanes[i]];
    return out;
#else
    return __builtin_shuffle(v, lanes);
#endif
}

RV_INLINE float largest(floats v)
{
    v = LANES > 8 ? larger(v, SHUFFLE(v, v, ACROSS_8)) : v;
    v = LANES > 4 ? larger(v, SHUFFLE(v, v, ACROSS_4)) : v;
    v = larger(v, SHUFFLE(v, v, ACROSS_2));
    return larger(v, SHUFFLE(v, v, ACROSS_1))[0];
}

RV_INLINE float total(floats v)
{
    v = LANES > 8 ? v + SHUFFLE(v, v, ACROSS_8) : v;
    v = LANES > 4 ? v + SHUFFLE(v, v, ACROSS_4) : v;
    v += SHUFFLE(v, v, ACROSS_2);
    return (v + SHUFFLE(v, v, ACROSS_1))[0];
}

/* For values within +-2^22. */
RV_INLINE words nearest(floats v)
{
    const floats magic = all(0x1.8p23f);
    return (words)(v + magic) - (words)magic;
}

RV_INLINE floats with_place(floats v, words place)
{
    return (floats)(((words)v & ~RV_PLACE_MASK) | place);
}

/* The `bits` of each word that start at `shift`, as a signed number. */
RV_INLINE floats signed_field(words v, int shift, int bits)
{
    return to_floats((words)((naturals)v << (32 - bits - shift)) >> (32 - bits));
}

#ifndef TURNS
/* Transposes the first LANES words of LANES rows. */
RV_INLINE void turn(const uint8_t *rows, size_t stride, words out[LANES])
{
    words v[LANES];
    RV_UNROLL
    for (size_t i = 0; i < LANES; i++)
        out[i] = WORDS(rows + i * stride);
    RV_UNROLL
    for (int round = 1; round < LANES; round *= 2) {
        RV_UNROLL
        for (size_t i = 0; i < LANES / 2; i++) {
            v[2 * i] = SHUFFLE(out[i], out[i + LANES / 2], ZIP_LOW);
            v[2 * i + 1] = SHUFFLE(out[i], out[i + LANES / 2], ZIP_HIGH);
        }
        RV_UNROLL
        for (size_t i = 0; i < LANES; i++)
            out[i] = v[i];
    }
}
#endif

#endif
