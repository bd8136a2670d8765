/* Exact correlation of integers, as real matrix products.
 *
 * With a = ar + i ai and b likewise, Re = ar.br + ai.bi and Im = ai.br - ar.bi. Negating bi would
 * overflow at -128, so the kernel takes its complement, -1 - bi, and adds the sum of ar back
 * afterwards. That needs two sets of sums where keeping ar.bi apart would need three. */
#pragma once

#include "kernels/gpu/matrix.cuh"
#include "kernels/gpu/samples.cuh"

/* A block of threads forms 128 x 128 inputs of one cell, and each warp 64 rows of those. */
constexpr int BLOCK_GROUPS = 8, WARP_ROWS = 4, WARP_COLUMNS = LANES / 16;
constexpr int FRAGMENT_VECTORS = RV_GPU_FRAGMENT_BYTES / sizeof(uint4);
constexpr int GROUP_VECTORS = 2 * FRAGMENT_VECTORS, SIDE_VECTORS = BLOCK_GROUPS * GROUP_VECTORS;
constexpr int THREAD_VECTORS = 2 * SIDE_VECTORS / THREADS;

BOTH int group_count(const rv_gpu_block &block)
{
    return divide_up<int>(block.n_inputs, RV_GPU_GROUP);
}

/* Unpacks and corner-turns. A thread takes one step of one input, so that a warp reads inputs
 * that lie side by side. */
KERNEL void turn(const rv_gpu_matrix_args args)
{
    const rv_gpu_block &block = args.block;
    const rv_gpu_cells &cells = args.cells;
    int n_padded = group_count(block) * RV_GPU_GROUP;
    size_t index = thread_number();
    int input = peel(index, n_padded);
    uint4 *out = (uint4 *)args.panels +
                 (index * group_count(block) + input / RV_GPU_GROUP) * GROUP_VECTORS +
                 input % RV_GPU_GROUP * 2;
    int step = peel(index, args.n_steps);
    int *total = args.totals + index * n_padded + input;
    int segment = peel(index, args.n_segments);
    int chan = cells.first_chan + peel(index, cells.n_chans);
    if (index >= (size_t)cells.n_integrations)
        return;

    int2 spectra = spectra_of(block, cells, (int)index);
    int row = (segment % args.run_segments * args.n_steps + step) * RV_GPU_STEP;
    int time = spectra.x + row / args.mixed, mixed = row % args.mixed;
    int native = first_native_of(cells, chan) + segment / args.run_segments;
    int first_chan = band_start_of(cells, chan) + native;
    int n_present = input < block.n_inputs ? cells.native_chans - native : 0;
    rv_gpu_input place = block.inputs[smaller(input, block.n_inputs - 1)];

    uint32_t re[RV_GPU_STEP / 4] = {}, im[RV_GPU_STEP / 4] = {};
    int sum = 0;
    UNROLL
    for (int k = 0; k < RV_GPU_STEP; k++) {
        if (time < spectra.y && mixed < n_present) {
            int2 value = integers_at(block, series_of(block, place, first_chan + mixed), time);
            re[k / 4] |= (uint32_t)(uint8_t)value.x << k % 4 * 8;
            im[k / 4] |= (uint32_t)(uint8_t)value.y << k % 4 * 8;
            sum += value.x;
        }
        if (++mixed == args.mixed) {
            mixed = 0;
            time++;
        }
    }
    UNROLL
    for (int half = 0; half < 2; half++) {
        const uint32_t *r = re + 4 * half, *i = im + 4 * half;
        out[half] = make_uint4(r[0], r[1], r[2], r[3]);
        out[FRAGMENT_VECTORS + half] = make_uint4(i[0], i[1], i[2], i[3]);
    }
    atomicAdd(total, sum);
}

struct warp_sums {
    int re[WARP_ROWS][WARP_COLUMNS][LANE_SUMS], im[WARP_ROWS][WARP_COLUMNS][LANE_SUMS];
};

/* Where a block or a warp starts, in groups of inputs. */
struct corner {
    int row, column;
};

/* This thread's share of one step of the block's rows and columns. */
DEVICE void fetch(const uint4 *step, int n_groups, corner block, uint4 *held)
{
    UNROLL
    for (int i = 0; i < THREAD_VECTORS; i++) {
        int at = i * THREADS % SIDE_VECTORS + threadIdx.x;
        at += (i * THREADS < SIDE_VECTORS ? block.row : block.column) * GROUP_VECTORS;
        held[i] = make_uint4(0, 0, 0, 0);
        if (at < n_groups * GROUP_VECTORS)
            held[i] = step[at];
    }
}

DEVICE void multiply_step(warp_sums &sums, const uint4 *rows, const uint4 *columns)
{
    fragment b_re[WARP_COLUMNS], b_im[WARP_COLUMNS];
    UNROLL
    for (int c = 0; c < WARP_COLUMNS; c++) {
        b_re[c] = load(columns + c * GROUP_VECTORS);
        b_im[c] = load(columns + c * GROUP_VECTORS + FRAGMENT_VECTORS);
    }
    UNROLL
    for (int r = 0; r < WARP_ROWS; r++) {
        fragment a_re = load(rows + r * GROUP_VECTORS);
        fragment a_im = load(rows + r * GROUP_VECTORS + FRAGMENT_VECTORS);
        UNROLL
        for (int c = 0; c < WARP_COLUMNS; c++) {
            multiply_add(sums.re[r][c], a_re, b_re[c]);
            multiply_add(sums.im[r][c], a_re, inverted(b_im[c]));
        }
        UNROLL
        for (int c = 0; c < WARP_COLUMNS; c++) {
            multiply_add(sums.re[r][c], a_im, b_im[c]);
            multiply_add(sums.im[r][c], a_im, b_re[c]);
        }
    }
}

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

DEVICE void store_tile(const destination &to, corner tile, const int *re, const int *im)
{
    double2 *sums = to.sums + (triangle(tile.row) + tile.column) * RV_GPU_GROUP * RV_GPU_GROUP;
    UNROLL
    for (int i = 0; i < LANE_SUMS; i++) {
        int a = tile.row * RV_GPU_GROUP + sum_row(i),
            b = tile.column * RV_GPU_GROUP + sum_column(i);
        double2 value = make_double2(re[i], im[i] + to.totals[a]);
        if (to.gains && a < to.n_inputs && b < to.n_inputs)
            value = with_gains(value, to.gains[a], to.gains[b]);
        double2 *sum = sums + sum_row(i) * RV_GPU_GROUP + sum_column(i);
        if (to.accumulate)
            value = make_double2(sum->x + value.x, sum->y + value.y);
        *sum = value;
    }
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

/* While one step is multiplied from shared memory, the next waits in registers. */
KERNEL void multiply_integers(const rv_gpu_matrix_args args)
{
    __shared__ uint4 staged[2][2 * SIDE_VECTORS];
    constexpr int WARPS_ACROSS = BLOCK_GROUPS / WARP_COLUMNS;
    int n_groups = group_count(args.block), warp_number = threadIdx.x / LANES;
    size_t cell = blockIdx.x;
    int square = peel(cell, blocks_per_cell(args.block)), square_row = triangle_row(square);
    corner block = {square_row * BLOCK_GROUPS, (square - (int)triangle(square_row)) * BLOCK_GROUPS};
    corner within = {warp_number / WARPS_ACROSS * WARP_ROWS,
                     warp_number % WARPS_ACROSS * WARP_COLUMNS};
    corner warp = {block.row + within.row, block.column + within.column};
    bool is_needed = warp.row < n_groups && warp.column < smaller(warp.row + WARP_ROWS, n_groups);

    size_t step_vectors = (size_t)n_groups * GROUP_VECTORS;
    const uint4 *panel =
        (const uint4 *)args.panels + cell * args.n_segments * args.n_steps * step_vectors;
    uint4 held[THREAD_VECTORS];
    int side = 0;
    for (int segment = 0; segment < args.n_segments; segment++) {
        warp_sums sums = {};
        fetch(panel, n_groups, block, held);
        for (int step = 0; step < args.n_steps; step++, side ^= 1) {
            UNROLL
            for (int i = 0; i < THREAD_VECTORS; i++)
                staged[side][i * THREADS + threadIdx.x] = held[i];
            __syncthreads(); /* which also keeps any warp from refilling the other side too early */
            panel += step_vectors;
            if (step + 1 < args.n_steps)
                fetch(panel, n_groups, block, held);
            if (is_needed)
                multiply_step(sums, staged[side] + within.row * GROUP_VECTORS,
                              staged[side] + SIDE_VECTORS + within.column * GROUP_VECTORS);
        }
        if (is_needed)
            store_sums(args, cell, segment, warp, sums);
    }
}
