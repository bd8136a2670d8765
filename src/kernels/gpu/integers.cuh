/* Exact correlation of integers, as real matrix products.
 *
 * With a = ar + i ai and b likewise, Re = ar.br + ai.bi and Im = ai.br - ar.bi. Negating ar would
 * overflow at -128, so the kernel takes its complement, -1 - ar, and adds the sum of bi back
 * afterwards. That needs two sets of sums where keeping ar.bi apart would need three. */
#pragma once

#include "kernels/gpu/squares.cuh"
#include "kernels/gpu/turn.cuh"

DEVICE double2 with_gains(double2 v, double2 a, double2 b)
{
    double re = a.x * b.x + a.y * b.y, im = a.y * b.x - a.x * b.y;
    return make_double2(v.x * re - v.y * im, v.x * im + v.y * re);
}

/* Where the sums of one segment go. */
struct destination {
    double2 *sums;
    const int *totals;
    const double2 *gains; /* by input, or NULL */
    int n_inputs;
    bool accumulate;
};

/* Every load comes before any store, so that none waits for another. */
DEVICE void store_tile(const destination &to, corner tile, const int *re, const int *im)
{
    double2 *sums = to.sums + (triangle(tile.row) + tile.column) * RV_GPU_GROUP * RV_GPU_GROUP;
    double2 values[LANE_SUMS];
    UNROLL
    for (int i = 0; i < LANE_SUMS; i++) {
        int a = tile.row * RV_GPU_GROUP + sum_row(i),
            b = tile.column * RV_GPU_GROUP + sum_column(i), last = to.n_inputs - 1;
        double2 value = make_double2(re[i], im[i] + to.totals[b]), before = make_double2(0, 0);
        if (to.accumulate)
            before = sums[sum_row(i) * RV_GPU_GROUP + sum_column(i)];
        if (to.gains)
            value = with_gains(value, to.gains[smaller(a, last)], to.gains[smaller(b, last)]);
        values[i] = make_double2(before.x + value.x, before.y + value.y);
    }
    UNROLL
    for (int i = 0; i < LANE_SUMS; i++)
        sums[sum_row(i) * RV_GPU_GROUP + sum_column(i)] = values[i];
}

DEVICE void store_sums(const rv_gpu_matrix_args &args, size_t cell, int segment, corner warp,
                       const warp_sums &sums)
{
    const rv_gpu_cells &cells = args.cells;
    int n_groups = group_count(args.block), n_inputs = args.block.n_inputs;
    size_t integration = cell;
    int chan = cells.first_chan + peel(integration, cells.n_chans);
    destination to = {
        (double2 *)args.sums + (integration * cells.tile_chans + chan) * triangle(n_groups) *
                                   RV_GPU_GROUP * RV_GPU_GROUP,
        args.totals + (cell * args.n_segments + segment) * n_groups * RV_GPU_GROUP,
        cells.gains ? gains_of(cells, n_inputs, integration, chan, segment / args.run_segments)
                    : nullptr,
        n_inputs, segment > 0};
    UNROLL
    for (int r = 0; r < WARP_ROWS; r++) {
        UNROLL
        for (int c = 0; c < WARP_COLUMNS; c++)
            if (warp.row + r < n_groups && warp.column + c <= warp.row + r)
                store_tile(to, {warp.row + r, warp.column + c}, sums.re[r][c], sums.im[r][c]);
    }
}

BOTH int blocks_per_cell(const rv_gpu_block &block)
{
    return (int)triangle(divide_up(group_count(block), BLOCK_GROUPS));
}

KERNEL void multiply_integers(const rv_gpu_matrix_args args)
{
    constexpr int WARPS_ACROSS = BLOCK_GROUPS / WARP_COLUMNS;
    int n_groups = group_count(args.block), warp_number = threadIdx.x / LANES;
    int n_steps = args.n_segments * args.n_steps;
    size_t cell = blockIdx.x;
    int number = peel(cell, blocks_per_cell(args.block)), row = triangle_row(number);
    corner block = {row * BLOCK_GROUPS, (number - (int)triangle(row)) * BLOCK_GROUPS};
    corner within = {warp_number / WARPS_ACROSS * WARP_ROWS,
                     warp_number % WARPS_ACROSS * WARP_COLUMNS};
    const square place = {(const uint4 *)args.panels + cell * n_steps * n_groups * GROUP_VECTORS,
                          n_groups, block, within};
    for (int segment = 0; segment < args.n_segments; segment++) {
        warp_sums sums = {};
        multiply_segment(place, segment * args.n_steps, (segment + 1) * args.n_steps, sums);
        store_sums(args, cell, segment,
                   {afresh(block.row + within.row), afresh(block.column + within.column)}, sums);
    }
}
