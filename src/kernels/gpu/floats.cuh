/* Correlation in single precision, with adjacent threads on adjacent channels. Sums move into
 * doubles every 64 rows, so those of 8-bit integers are exact. */
#pragma once

#include "kernels/gpu/fft.cuh"
#include "kernels/gpu/samples.cuh"

constexpr int FLOAT_ROWS = 64;

/* Stores one sample of channel `chan` of the tile, with its gain. */
DEVICE void put_spectrum(const rv_gpu_float_args &args, int input, int spectrum, int averaged,
                         int chan, float2 value)
{
    const rv_gpu_cells &cells = args.cells;
    if (cells.gains) {
        double2 gain = gains_of(cells, args.block.n_inputs, integration_of(cells, spectrum), chan,
                                averaged)[input];
        value = times(value, make_float2((float)gain.x, (float)gain.y));
    }
    size_t row = ((size_t)input * args.block.n_spectra + spectrum) * cells.average + averaged;
    ((float2 *)args.spectra)[row * cells.n_chans + chan - cells.first_chan] = value;
}

/* For samples that are spectra already. A thread takes one. */
KERNEL void decode(const rv_gpu_float_args args)
{
    const rv_gpu_block &block = args.block;
    const rv_gpu_cells &cells = args.cells;
    size_t input = thread_number();
    int chan = cells.first_chan + peel(input, cells.n_chans);
    int averaged = peel(input, cells.average), spectrum = peel(input, block.n_spectra);
    if (input >= (size_t)block.n_inputs)
        return;
    int native = first_native_of(cells, chan) + averaged;
    float2 value = make_float2(0, 0);
    if (native < cells.native_chans)
        value = sample_at(
            block, series_of(block, block.inputs[input], band_start_of(cells, chan) + native),
            spectrum);
    put_spectrum(args, (int)input, spectrum, averaged, chan, value);
}

BOTH int square_count(const rv_gpu_block &block)
{
    return (int)triangle(divide_up<int>(block.n_inputs, RV_GPU_SQUARE));
}

typedef double2 square_sums[RV_GPU_SQUARE][RV_GPU_SQUARE];

DEVICE void sum_rows(const float2 *const *a, const float2 *const *b, size_t first, int n_rows,
                     int stride, square_sums &sums)
{
    float re[RV_GPU_SQUARE][RV_GPU_SQUARE] = {}, im[RV_GPU_SQUARE][RV_GPU_SQUARE] = {};
    UNROLL_FOUR
    for (size_t at = first * stride; n_rows > 0; n_rows--, at += stride) {
        float2 columns[RV_GPU_SQUARE];
        UNROLL
        for (int j = 0; j < RV_GPU_SQUARE; j++)
            columns[j] = b[j][at];
        UNROLL
        for (int i = 0; i < RV_GPU_SQUARE; i++) {
            float2 x = a[i][at];
            UNROLL
            for (int j = 0; j < RV_GPU_SQUARE; j++) {
                re[i][j] = fmaf(x.y, columns[j].y, fmaf(x.x, columns[j].x, re[i][j]));
                im[i][j] = fmaf(-x.x, columns[j].y, fmaf(x.y, columns[j].x, im[i][j]));
            }
        }
    }
    UNROLL
    for (int k = 0; k < RV_GPU_SQUARE * RV_GPU_SQUARE; k++) {
        sums[k / RV_GPU_SQUARE][k % RV_GPU_SQUARE].x += re[k / RV_GPU_SQUARE][k % RV_GPU_SQUARE];
        sums[k / RV_GPU_SQUARE][k % RV_GPU_SQUARE].y += im[k / RV_GPU_SQUARE][k % RV_GPU_SQUARE];
    }
}

/* A thread takes a square of inputs, over one part of the rows of one cell. */
KERNEL void multiply_floats(const rv_gpu_float_args args)
{
    const rv_gpu_cells &cells = args.cells;
    int n_inputs = args.block.n_inputs;
    size_t part = thread_number();
    int chan = peel(part, cells.n_chans), square = peel(part, square_count(args.block));
    int integration = peel(part, cells.n_integrations);
    if (part >= (size_t)args.n_parts)
        return;

    int first_a = triangle_row(square) * RV_GPU_SQUARE;
    int first_b = (square - (int)triangle(first_a / RV_GPU_SQUARE)) * RV_GPU_SQUARE;
    size_t input_stride = (size_t)args.block.n_spectra * cells.average * cells.n_chans;
    const float2 *spectra = (const float2 *)args.spectra + chan, *a[RV_GPU_SQUARE],
                 *b[RV_GPU_SQUARE];
    UNROLL
    for (int i = 0; i < RV_GPU_SQUARE; i++) {
        a[i] = spectra + smaller(first_a + i, n_inputs - 1) * input_stride;
        b[i] = spectra + smaller(first_b + i, n_inputs - 1) * input_stride;
    }

    int2 span = spectra_of(args.block, cells, integration);
    int end = span.y * cells.average;
    square_sums sums = {};
    for (int row = span.x * cells.average + (int)part * FLOAT_ROWS; row < end;
         row += args.n_parts * FLOAT_ROWS)
        sum_rows(a, b, row, smaller(FLOAT_ROWS, end - row), cells.n_chans, sums);

    double2 *out = (double2 *)(args.sums + part * args.part_stride) +
                   integration * triangle(n_inputs) * cells.tile_chans + cells.first_chan + chan;
    UNROLL
    for (int k = 0; k < RV_GPU_SQUARE * RV_GPU_SQUARE; k++) {
        int i = k / RV_GPU_SQUARE, j = k % RV_GPU_SQUARE;
        if (first_a + i < n_inputs && first_b + j <= first_a + i)
            out[(triangle(first_a + i) + first_b + j) * cells.tile_chans] = sums[i][j];
    }
}
