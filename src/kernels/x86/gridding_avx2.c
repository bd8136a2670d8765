/* A row of the window fills 256 bits, so the AVX-512 sets use these too. */
#include "kernels/x86/common.h"

typedef float row_vector __attribute__((vector_size(32)));
#define fused(a, b, c) ((row_vector)_mm256_fmadd_ps((__m256)(a), (__m256)(b), (__m256)(c)))

#include "kernels/gridding_body.h"

const rv_gridding rv_gridding_avx2 = {grid, degrid, screen, add_plane};
