/* Gridding. A block makes the patch of one piece, and pieces are short, so the crowded centre of
 * the uv plane is shared among many blocks.
 *
 * A thread owns one part of the cells whose row and column, modulo 8, are its own. Every point
 * reaches exactly one of those, so sums need no atomics, and their order is fixed. That takes 128
 * threads, so two teams take alternate points, each on its own patch. */
#pragma once

#include "kernels/gpu/port.cuh"

constexpr int REACH = RV_MAX_SUPPORT, TEAM = 2 * REACH * REACH, N_TEAMS = THREADS / TEAM;
constexpr int PATCH_FLOATS = sizeof(rv_patch) / sizeof(float);

DEVICE float window_weight(const rv_window *window, int cell, float offset)
{
    float sum = 0;
    UNROLL
    for (int k = RV_WINDOW_TERMS - 1; k >= 0; k--)
        sum = sum * offset + window->terms[k][cell];
    return sum;
}

KERNEL void spread(const rv_gpu_grid_args args)
{
    __shared__ float patches[N_TEAMS][PATCH_FLOATS];
    __shared__ float rows[REACH][THREADS + 1], columns[REACH][THREADS + 1], values[2][THREADS];
    __shared__ uint8_t corners[THREADS][2];

    const rv_uv_piece piece = args.pieces[blockIdx.x];
    const int me = threadIdx.x, team = me / TEAM;
    const int my_column = me % REACH, part = me / REACH % 2, my_row = me % TEAM / (2 * REACH);
    for (int i = me % TEAM; i < PATCH_FLOATS; i += TEAM)
        patches[team][i] = 0;

    for (uint32_t done = 0; done < piece.count; done += THREADS) {
        const int count = (int)smaller<uint32_t>(piece.count - done, THREADS);
        if (me < count) {
            const rv_uv_point p = args.points[piece.first + done + me];
            float in_plane = window_weight(args.window, args.plane - p.plane, p.plane_offset);
            for (int i = 0; i < REACH; i++) {
                rows[i][me] = window_weight(args.window, i, p.row_offset);
                columns[i][me] = window_weight(args.window, i, p.column_offset);
            }
            values[0][me] = in_plane * p.re;
            values[1][me] = in_plane * p.im;
            corners[me][0] = p.row;
            corners[me][1] = p.column;
        }
        __syncthreads();
        for (int i = team; i < count; i += N_TEAMS) {
            int row = corners[i][0], r = (my_row - row) & (REACH - 1);
            int column = corners[i][1], c = (my_column - column) & (REACH - 1);
            patches[team][(2 * (row + r) + part) * RV_PATCH_SIDE + column + c] +=
                rows[r][i] * columns[c][i] * values[part][i];
        }
        __syncthreads();
    }

    static_assert(N_TEAMS == 2, "two patches are added");
    for (int i = me; i < PATCH_FLOATS; i += THREADS)
        ((float *)&args.patches[blockIdx.x])[i] = patches[0][i] + patches[1][i];
}
