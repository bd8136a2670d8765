/* Unpacking and the FFT in one kernel. A real transform of 2n samples is a complex one of n,
 * unpicked. */
#pragma once

#include "kernels/gpu/floats.cuh"

/* Transforms are numbered by input, then band, then time. */
struct transform {
    int input, band, spectrum;
};

BOTH int first_band(const rv_gpu_cells &cells)
{
    return cells.first_chan / cells.band_chans;
}

BOTH int band_count(const rv_gpu_cells &cells)
{
    return divide_up(cells.first_chan + cells.n_chans, cells.band_chans) - first_band(cells);
}

BOTH int transform_count(const rv_gpu_float_args &args)
{
    return args.block.n_inputs * band_count(args.cells) * args.block.n_spectra;
}

DEVICE transform transform_at(const rv_gpu_float_args &args, int index)
{
    int series = index / args.block.n_spectra, n_bands = band_count(args.cells);
    return {series / n_bands, first_band(args.cells) + series % n_bands,
            index % args.block.n_spectra};
}

/* Point `at` of the transform whose own samples start at `time`. */
DEVICE float2 filtered(const rv_gpu_float_args &args, series s, int time, int at)
{
    float2 sum = make_float2(0, 0);
    time -= ((args.n_taps - 1) * args.fft.n_points + 1) / 2;
    for (; at < args.n_taps * args.fft.n_points; at += args.fft.n_points)
        sum = plus_scaled(sum, args.taps[at], sample_at(args.block, s, time + at));
    return sum;
}

template <class Points>
DEVICE void unpack(const rv_gpu_float_args &args, transform t, team us, Points points, int first)
{
    const rv_gpu_block &block = args.block;
    const int n = args.fft.n_points, time = t.spectrum * n;
    series s = series_of(block, block.inputs[t.input], args.cells.band_starts[t.band]);
    if (args.taps) {
        for (int i = us.member; i < n; i += us.size)
            points[first + i] = filtered(args, s, time, i);
    } else if (block.is_complex) {
        UNROLL_FOUR
        for (int i = us.member; i < n; i += us.size)
            points[first + i] = sample_at(block, s, time + i);
    } else {
        UNROLL_FOUR
        for (int i = us.member; i < n; i += us.size)
            points[first + i] = make_float2(sample_at(block, s, 2 * (time + i)).x,
                                            sample_at(block, s, 2 * (time + i) + 1).x);
    }
}

/* Bin k of a real series, from bins k and -k of its even and odd samples as complex pairs. */
DEVICE float2 real_bin(float2 z, float2 mirror, float2 twiddle)
{
    mirror.y = -mirror.y;
    float2 twice = plus(plus(z, mirror), times(times_minus_i(minus(z, mirror)), twiddle));
    return make_float2(0.5f * twice.x, 0.5f * twice.y);
}

DEVICE rv_gpu_phase phase_of(const rv_gpu_float_args &args, transform t)
{
    const rv_gpu_cells &cells = args.cells;
    if (!args.phases)
        return {0, 0};
    int cell = integration_of(cells, t.spectrum) * (cells.tile_chans / cells.band_chans) + t.band;
    return args.phases[(size_t)cell * args.block.n_inputs + t.input];
}

template <class Points>
DEVICE void put_bins(const rv_gpu_float_args &args, transform t, team us, Points bins, int first)
{
    const rv_gpu_cells &cells = args.cells;
    const rv_gpu_phase phase = phase_of(args, t);
    const int n = args.fft.n_points, *places = args.fft.places, start = t.band * cells.band_chans;
    const int low = cells.first_chan > start ? cells.first_chan - start : 0;
    const unsigned n_chans =
        smaller(cells.first_chan + cells.n_chans - start, cells.band_chans) - low;
    for (unsigned i = us.member; i < n_chans * cells.average; i += us.size) {
        const int chan = low + i % n_chans, averaged = i / n_chans;
        const int k = cells.first_native + chan * cells.average + averaged;
        float2 value = make_float2(0, 0);
        if (args.terms) {
            const rv_gpu_term term = args.terms[k];
            const double turns = phase.turns + phase.slope_s * term.offset_hz;
            value = turned(plus_scaled(value, term.amplitude, bins[first + places[term.bin]]),
                           (float)(turns - rint(turns)));
        } else if (k < n) {
            value = bins[first + places[k]];
            if (!args.block.is_complex)
                value = real_bin(value, bins[first + places[k ? n - k : 0]],
                                 ((const float2 *)args.fft.twiddles)[k]);
        }
        put_spectrum(args, t.input, t.spectrum, averaged, start + chan, value);
    }
}

template <bool IS_SHARED> FFT_KERNEL void channelise(const rv_gpu_float_args args)
{
    const rv_gpu_fft &fft = args.fft;
    const fft_points<IS_SHARED> points = points_of<IS_SHARED>(fft);
    const team us = team_of(fft);
    const int total = transform_count(args);
    for (int first = blockIdx.x * fft.at_once; first < total; first += gridDim.x * fft.at_once) {
        const int count = smaller(fft.at_once, total - first);
        for (int i = us.number; i < count; i += us.count)
            unpack(args, transform_at(args, first + i), us, points, i * fft.n_points);
        transform_points<IS_SHARED>(fft, count);
        for (int i = us.number; i < count; i += us.count)
            put_bins(args, transform_at(args, first + i), us, points, i * fft.n_points);
        __syncthreads();
    }
}
