/* How the matrix kernel shares out a cell: a block of threads forms a square of 128 x 128 inputs.
 */
#pragma once

#include "kernels/gpu/matrix.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define HAS_TEAM_INSTRUCTIONS
constexpr int WARP_ROWS = 1, WARP_COLUMNS = 8; /* in groups of inputs */
#else
constexpr int WARP_ROWS = 4, WARP_COLUMNS = LANES / 16;
#endif

constexpr int BLOCK_GROUPS = 8, SIDE_VECTORS = BLOCK_GROUPS * GROUP_VECTORS;

/* Shared memory holds the rows and columns of two steps, or of a ring where it is large enough. */
constexpr int RING_STEPS = 8, STEP_BYTES = 2 * SIDE_VECTORS * sizeof(uint4);

struct warp_sums {
    int re[WARP_ROWS][WARP_COLUMNS][LANE_SUMS], im[WARP_ROWS][WARP_COLUMNS][LANE_SUMS];
};

/* Where a block or a warp starts, in groups of inputs. */
struct corner {
    int row, column;
};

struct square {
    const uint4 *panel;    /* of the cell */
    int n_groups, n_steps; /* the second is for all its segments */
    corner block, within;  /* the second is the warp's, in the block */
};
