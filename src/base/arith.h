/* Integer arithmetic that C leaves out. */
#ifndef RV_BASE_ARITH_H
#define RV_BASE_ARITH_H

#include <assert.h>
#include <stdint.h>

#define RV_COUNT(array) ((int)(sizeof(array) / sizeof(array)[0]))
#define RV_MIN(a, b) ((a) < (b) ? (a) : (b))
#define RV_MAX(a, b) ((a) > (b) ? (a) : (b))
#define RV_MIB ((int64_t)1 << 20)
#define RV_ORDER(a, b) (((a) > (b)) - ((a) < (b))) /* for qsort */

/* For a >= 0 and b > 0. */
static inline int64_t rv_ceil_div(int64_t a, int64_t b)
{
    assert(b > 0);
    return (a + b - 1) / b;
}

/* For b > 0. */
static inline int64_t rv_floor_div(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

static inline int64_t rv_clamp(int64_t value, int64_t low, int64_t high)
{
    return value < low ? low : value > high ? high : value;
}

/* The number of pairs a <= b among n things. */
static inline int64_t rv_triangle(int64_t n)
{
    return n * (n + 1) / 2;
}

#endif
