/* Seeded random numbers that are the same on every machine (SplitMix64). */
#ifndef RV_BASE_RANDOM_H
#define RV_BASE_RANDOM_H

#include <stdint.h>

static inline uint64_t rv_random(uint64_t *state)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15u;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9u;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebu;
    return z ^ (z >> 31);
}

/* The state of an independent stream, numbered `stream`, under `seed`. */
static inline uint64_t rv_random_stream(uint64_t seed, uint64_t stream)
{
    uint64_t state = rv_random(&seed) ^ stream;
    return rv_random(&state);
}

/* In [0, 1). */
static inline double rv_random_unit(uint64_t *state)
{
    return (double)(rv_random(state) >> 11) * 0x1p-53;
}

/* From -1 to 1. */
static inline float rv_signed_unit(uint64_t *state)
{
    return (float)(2 * rv_random_unit(state) - 1);
}

/* In [0, n). */
static inline int rv_random_below(uint64_t *state, int n)
{
    return (int)(rv_random(state) % (uint64_t)n);
}

#endif
