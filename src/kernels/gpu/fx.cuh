/* VLBI. Unpacking, fringe rotation, the FFT and the fractional delay are one kernel.
 *
 * A transform that is a few times too long for shared memory is made of interleaved parts that
 * fit, each of which is added to the spectrum as it is finished. */
#pragma once

#include "kernels/gpu/fft.cuh"

/* A phase is in units of 2^-64 turn, so whole turns overflow and need no double precision. */
DEVICE uint64_t fixed_turns(double turns)
{
    return (uint64_t)(int64_t)((turns - rint(turns)) * 0x1p62) << 2;
}

DEVICE float fx_level(const uint8_t *data, const rv_fx_input &input, size_t bit)
{
    const int code = data[bit / 8] >> bit % 8 & ((1 << input.bits) - 1);
    const float *l = input.levels;
    return input.bits > 2 ? l[0] + (float)(code ^ input.flip)
           : code & 2     ? (code & 1 ? l[3] : l[2])
                          : (code & 1 ? l[1] : l[0]);
}

DEVICE bool fx_is_in_gap(const rv_fx_band &band, const rv_fx_segment &s, int time)
{
    for (int i = s.first_gap; i < s.first_gap + s.n_gaps; i++)
        if (band.gaps[i].first <= time && time < band.gaps[i].end)
            return true;
    return false;
}

BOTH int fx_pieces_each(const rv_gpu_fx_args &args)
{
    return divide_up(args.n_segments, args.fft.at_once);
}

template <bool HAS_GAPS, bool IS_COMPLEX, class Points>
DEVICE void fx_unpack(const rv_gpu_fx_args &args, const rv_fx_input &input, const rv_fx_segment &s,
                      int part, team us, Points points, int first)
{
    const int j = us.member * args.n_parts + part, onward = us.size * args.n_parts;
    const uint64_t step = fixed_turns(s.step);
    uint64_t turns = fixed_turns(s.turns) + step * j;
    size_t bit = input.first_bit + (s.first + j) * input.time_bits;
    UNROLL_FOUR
    for (int i = us.member, time = s.first + j; i < args.fft.n_points;
         i += us.size, time += onward, turns += step * onward, bit += onward * input.time_bits) {
        float2 value = make_float2(0, 0);
        if (!HAS_GAPS || !fx_is_in_gap(args.band, s, time)) {
            value.x = fx_level(args.band.data, input, bit);
            value.y = IS_COMPLEX ? fx_level(args.band.data, input, bit + input.bits) : 0;
        }
        value.y = IS_COMPLEX && input.conjugates ? -value.y : value.y;
        points[first + i] = turned(value, 0x1p-32f * (float)(int32_t)(turns >> 32));
    }
}

/* A thread has the same channels in every part. */
template <class Points>
DEVICE void fx_add_part(const rv_gpu_fx_args &args, float slope, int part, team us, Points bins,
                        int first, float2 *spectrum)
{
    const unsigned n = args.fft.n_points, n_points = n * args.n_parts;
    if (args.n_parts == 1) {
        UNROLL_FOUR
        for (int k = us.member; k < args.band.n_chans; k += us.size)
            spectrum[k] = turned(bins[first + args.fft.places[k]],
                                 slope * (float)k - rintf(slope * (float)k));
        return;
    }
    for (int k = us.member; k < args.band.n_chans; k += us.size) {
        float turns = slope * (float)k - (float)(part * k % n_points) / (float)n_points;
        float2 value = turned(bins[first + args.fft.places[k % n]], turns - rintf(turns));
        spectrum[k] = part ? plus(spectrum[k], value) : value;
    }
}

/* Takes the real inputs, or the complex ones. A block takes some segments of one input at a time.
 */
template <bool IS_SHARED> FFT_KERNEL void fx_transform(const rv_gpu_fx_args args)
{
    const rv_gpu_fft &fft = args.fft;
    const rv_fx_band &band = args.band;
    const fft_points<IS_SHARED> points = points_of<IS_SHARED>(fft);
    const team us = team_of(fft);
    const int each = fx_pieces_each(args);
    for (int index = blockIdx.x; index < band.n_inputs * each; index += gridDim.x) {
        const size_t which = index / each;
        const int first = index % each * fft.at_once,
                  count = smaller(fft.at_once, args.n_segments - first);
        const rv_fx_segment *segments =
            band.segments + which * band.n_segments + args.first_segment + first;
        float2 *spectra = (float2 *)args.spectra + (which * args.n_segments + first) * band.n_chans;
        for (int part = 0; band.inputs[which].is_complex == args.is_complex && part < args.n_parts;
             part++) {
            for (int i = us.number; i < count; i += us.count) {
                const rv_fx_input input = band.inputs[which];
                const rv_fx_segment s = segments[i];
                if (args.is_complex)
                    fx_unpack<true, true>(args, input, s, part, us, points, i * fft.n_points);
                else if (s.n_gaps > 0)
                    fx_unpack<true, false>(args, input, s, part, us, points, i * fft.n_points);
                else
                    fx_unpack<false, false>(args, input, s, part, us, points, i * fft.n_points);
            }
            transform_points<IS_SHARED>(fft, count);
            for (int i = us.number; i < count; i += us.count)
                fx_add_part(args, segments[i].slope, part, us, points, i * fft.n_points,
                            spectra + (size_t)i * band.n_chans);
            __syncthreads();
        }
    }
}

BOTH int fx_square_count(const rv_fx_band &band)
{
    return (int)triangle(divide_up(band.n_inputs, 2));
}

constexpr int FX_RUN = 32;

BOTH size_t fx_multiply_threads(const rv_fx_band &band)
{
    return (size_t)divide_up(band.n_chans, FX_RUN) * fx_square_count(band) * FX_RUN;
}

/* A thread takes one channel of 2 x 2 inputs, and adds to the sums as the CPU lays them out. The
 * warps of a block have one run of channels, so that they share what they load. */
KERNEL void fx_multiply(const rv_gpu_fx_args args)
{
    const int n_chans = args.band.n_chans, last = args.band.n_inputs - 1;
    size_t run = thread_number();
    int chan = peel(run, FX_RUN);
    const size_t square = peel(run, fx_square_count(args.band));
    if ((chan += (int)run * FX_RUN) >= n_chans)
        return;
    int row = triangle_row((int)square), column = (int)(square - triangle(row));
    size_t stride = (size_t)args.n_segments * n_chans;
    const float2 *spectra = (const float2 *)args.spectra + chan;
    const float2 *a[2] = {spectra + 2 * row * stride,
                          spectra + smaller(2 * row + 1, last) * stride};
    const float2 *b[2] = {spectra + 2 * column * stride,
                          spectra + smaller(2 * column + 1, last) * stride};
    float re[4] = {}, im[4] = {};
    UNROLL_FOUR
    for (size_t at = 0; at < stride; at += n_chans) {
        const float2 x[2] = {a[0][at], a[1][at]}, y[2] = {b[0][at], b[1][at]};
        UNROLL
        for (int k = 0; k < 4; k++) {
            re[k] = fmaf(x[k / 2].y, y[k % 2].y, fmaf(x[k / 2].x, y[k % 2].x, re[k]));
            im[k] = fmaf(-x[k / 2].x, y[k % 2].y, fmaf(x[k / 2].y, y[k % 2].x, im[k]));
        }
    }
    float *sums =
        args.sums + chan % RV_FX_LANES +
        ((size_t)(chan / RV_FX_LANES) * fx_square_count(args.band) + square) * 4 * RV_FX_GROUP;
    UNROLL
    for (int k = 0; k < 4; k++) {
        sums[k * RV_FX_GROUP] += re[k];
        sums[k * RV_FX_GROUP + RV_FX_LANES] += row == column && k % 3 == 0 ? 0 : im[k];
    }
}
