/* The sums of one segment, by warps that each multiply for themselves. While one step is
 * multiplied from shared memory, the next waits in registers. */
#pragma once

#include "kernels/gpu/squares.cuh"

constexpr int THREAD_VECTORS = 2 * SIDE_VECTORS / THREADS;

/* Takes the steps of all a cell's segments in order. */
struct multiplier {
    square place;
    int step;
};

DEVICE multiplier start_multiplier(const square &place)
{
    return {place, 0};
}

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

DEVICE void multiply_segment(multiplier &m, int n_steps, warp_sums &sums)
{
    const square &p = m.place;
    const corner warp = {p.block.row + p.within.row, p.block.column + p.within.column};
    bool is_needed =
        warp.row < p.n_groups && warp.column < smaller(warp.row + WARP_ROWS, p.n_groups);
    uint4 held[THREAD_VECTORS];
    fetch(p, m.step, held);
    for (int end = m.step + n_steps; m.step < end; m.step++) {
        uint4 *staged = (uint4 *)shared_memory() + m.step % 2 * 2 * SIDE_VECTORS;
        UNROLL
        for (int i = 0; i < THREAD_VECTORS; i++)
            staged[i * THREADS + threadIdx.x] = held[i];
        __syncthreads(); /* which also keeps any warp from refilling the other side too early */
        if (m.step + 1 < end)
            fetch(p, m.step + 1, held);
        if (is_needed)
            multiply_step(sums, staged + p.within.row * GROUP_VECTORS,
                          staged + SIDE_VECTORS + p.within.column * GROUP_VECTORS);
    }
}
