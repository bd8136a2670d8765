/* The sums of one segment. A block of threads forms a square of 128 x 128 inputs, and each warp a
 * part of that. While one step is multiplied from shared memory, the next waits in registers. */
#pragma once

#include "kernels/gpu/matrix.cuh"

constexpr int WARP_ROWS = 4, WARP_COLUMNS = LANES / 16; /* in groups of inputs */
constexpr int BLOCK_GROUPS = 8, SIDE_VECTORS = BLOCK_GROUPS * GROUP_VECTORS;
constexpr int THREAD_VECTORS = 2 * SIDE_VECTORS / THREADS;

/* The rows and columns of two steps. */
constexpr int STAGED_BYTES = 2 * 2 * SIDE_VECTORS * sizeof(uint4);

struct warp_sums {
    int re[WARP_ROWS][WARP_COLUMNS][LANE_SUMS], im[WARP_ROWS][WARP_COLUMNS][LANE_SUMS];
};

/* Where a block or a warp starts, in groups of inputs. */
struct corner {
    int row, column;
};

struct square {
    const uint4 *panel; /* of the cell */
    int n_groups;
    corner block, within; /* the second is the warp's, in the block */
};

/* This thread's share of one step of the block's rows and columns. */
DEVICE void fetch(const square &p, int step, uint4 *held)
{
    const uint4 *from = p.panel + (size_t)step * p.n_groups * GROUP_VECTORS;
    UNROLL
    for (int i = 0; i < THREAD_VECTORS; i++) {
        int at = i * THREADS % SIDE_VECTORS + threadIdx.x;
        at += (i * THREADS < SIDE_VECTORS ? p.block.row : p.block.column) * GROUP_VECTORS;
        held[i] = make_uint4(0, 0, 0, 0);
        if (at < p.n_groups * GROUP_VECTORS)
            held[i] = from[at];
    }
}

DEVICE void multiply_step(warp_sums &sums, const uint4 *rows, const uint4 *columns)
{
    fragment b_re[WARP_COLUMNS], b_im[WARP_COLUMNS];
    UNROLL
    for (int c = 0; c < WARP_COLUMNS; c++) {
        b_re[c] = load(columns + c * GROUP_VECTORS);
        b_im[c] = load(columns + c * GROUP_VECTORS + IMAGINARY_VECTORS);
    }
    UNROLL
    for (int r = 0; r < WARP_ROWS; r++) {
        fragment a_re = load(rows + r * GROUP_VECTORS);
        fragment a_im = load(rows + r * GROUP_VECTORS + IMAGINARY_VECTORS);
        UNROLL
        for (int c = 0; c < WARP_COLUMNS; c++) {
            multiply_add(sums.re[r][c], a_re, b_re[c]);
            multiply_add(sums.im[r][c], a_im, b_re[c]);
        }
        UNROLL
        for (int c = 0; c < WARP_COLUMNS; c++) {
            multiply_add(sums.re[r][c], a_im, b_im[c]);
            multiply_add(sums.im[r][c], inverted(a_re), b_im[c]);
        }
    }
}

/* Steps count on through all a cell's segments. */
DEVICE void multiply_segment(const square &p, int step, int end, warp_sums &sums)
{
    const corner warp = {p.block.row + p.within.row, p.block.column + p.within.column};
    bool is_needed =
        warp.row < p.n_groups && warp.column < smaller(warp.row + WARP_ROWS, p.n_groups);
    uint4 held[THREAD_VECTORS];
    fetch(p, step, held);
    for (; step < end; step++) {
        uint4 *staged = (uint4 *)shared_memory() + step % 2 * 2 * SIDE_VECTORS;
        UNROLL
        for (int i = 0; i < THREAD_VECTORS; i++)
            staged[i * THREADS + threadIdx.x] = held[i];
        __syncthreads(); /* which also keeps any warp from refilling the other side too early */
        if (step + 1 < end)
            fetch(p, step + 1, held);
        if (is_needed)
            multiply_step(sums, staged + p.within.row * GROUP_VECTORS,
                          staged + SIDE_VECTORS + p.within.column * GROUP_VECTORS);
    }
}
