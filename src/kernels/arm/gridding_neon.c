/* The compiler puts each row of the window in two registers. */
typedef float row_vector __attribute__((vector_size(32)));
#define fused(a, b, c) ((a) * (b) + (c))

#include "kernels/gridding_body.h"

const rv_gridding rv_gridding_neon = {grid, degrid, screen, add_plane};
