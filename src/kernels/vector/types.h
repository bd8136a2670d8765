/* The vectors of lanes.h, given LANES. The loose ones may lie anywhere, in any type. */
#ifndef RV_KERNELS_VECTOR_TYPES_H
#define RV_KERNELS_VECTOR_TYPES_H

#include <stdint.h>

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t words __attribute__((vector_size(4 * LANES)));
typedef uint32_t naturals __attribute__((vector_size(4 * LANES)));
typedef int16_t shorts __attribute__((vector_size(4 * LANES)));

typedef floats loose_floats __attribute__((aligned(1), may_alias));
typedef words loose_words __attribute__((aligned(1), may_alias));
typedef shorts loose_shorts __attribute__((aligned(1), may_alias));

#endif
