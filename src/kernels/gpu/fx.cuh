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

DEVICE float2 turned(float2 value, float turns)
{
    float2 factor;
    sincospif(2 * turns, &factor.y, &factor.x);
    return times(value, factor);
}

DEVICE float fx_level(const uint8_t *data, const rv_fx_input &input, size_t bit)
{
    int code = data[bit / 8] >> bit % 8 & ((1 << input.bits) - 1);
    return input.bits <= 2 ? input.levels[code] : input.levels[0] + (float)(code ^ input.flip);
}

DEVICE float2 fx_sample(const rv_fx_band &band, const rv_fx_input &input, const rv_fx_segment &s,
                        int j)
{
    int time = s.first + j;
    for (int i = s.first_gap; i < s.first_gap + s.n_gaps; i++)
        if (band.gaps[i].first <= time && time < band.gaps[i].end)
            return make_float2(0, 0);
    size_t bit = input.first_bit + time * input.time_bits;
    float im = input.is_complex ? fx_level(band.data, input, bit + input.bits) : 0;
    return make_float2(fx_level(band.data, input, bit), input.conjugates ? -im : im);
}

BOTH int fx_at_once(const rv_gpu_fx_args &args)
{
    return args.part_points < RV_GPU_SHARED_POINTS ? RV_GPU_SHARED_POINTS / args.part_points : 1;
}

BOTH int fx_pieces_each(const rv_gpu_fx_args &args)
{
    return divide_up(args.n_segments, fx_at_once(args));
}

/* Some segments of one input. */
struct fx_piece {
    const rv_fx_input *input;
    const rv_fx_segment *segments;
    float2 *spectra;
    int count;
};

DEVICE void fx_unpack(const rv_gpu_fx_args &args, const fx_piece &p, int part, float2 *points)
{
    int n = args.part_points, known = -1;
    uint64_t turns = 0, step = 0;
    for (int i = threadIdx.x; i < p.count * n; i += THREADS) {
        int which = p.count > 1 ? i / n : 0, j = (i - which * n) * args.n_parts + part;
        const rv_fx_segment &s = p.segments[which];
        if (which != known) {
            turns = fixed_turns(s.turns);
            step = fixed_turns(s.step);
            known = which;
        }
        points[i] = turned(fx_sample(args.band, *p.input, s, j),
                           0x1p-32f * (float)(int32_t)((turns + step * j) >> 32));
    }
}

/* A thread has the same channels in every part. */
DEVICE void fx_add_part(const rv_gpu_fx_args &args, const fx_piece &p, int part, const float2 *bins)
{
    int n = args.part_points, n_points = n * args.n_parts, n_chans = args.band.n_chans;
    for (int i = threadIdx.x; i < p.count * n_chans; i += THREADS) {
        int which = p.count > 1 ? i / n_chans : 0, k = i - which * n_chans;
        float turns =
            p.segments[which].slope * (float)k - (float)(part * k % n_points) / (float)n_points;
        float2 value = turned(bins[which * n + k % n], turns);
        p.spectra[i] = part ? plus(p.spectra[i], value) : value;
    }
}

/* Takes the real inputs, or the complex ones. */
KERNEL void fx_transform(const rv_gpu_fx_args args)
{
    __shared__ float2 shared[2 * RV_GPU_SHARED_POINTS];
    int n = args.part_points, batch = fx_at_once(args), each = fx_pieces_each(args);
    float2 *memory =
        n <= RV_GPU_SHARED_POINTS ? shared : (float2 *)args.scratch + 2 * (size_t)n * blockIdx.x;
    for (int index = blockIdx.x; index < args.band.n_inputs * each; index += gridDim.x) {
        size_t input = index / each;
        int first = index % each * batch;
        fx_piece p = {
            args.band.inputs + input,
            args.band.segments + input * args.band.n_segments + args.first_segment + first,
            (float2 *)args.spectra + (input * args.n_segments + first) * args.band.n_chans,
            smaller(batch, args.n_segments - first)};
        for (int part = 0; p.input->is_complex == args.is_complex && part < args.n_parts; part++) {
            fx_unpack(args, p, part, memory);
            __syncthreads();
            fft_pass pass = {memory, (const float2 *)args.twiddles, memory + batch * n, n, p.count,
                             1};
            fx_add_part(args, p, part, all_passes(pass, args.n_passes, args.radices));
            __syncthreads();
        }
    }
}

BOTH int fx_square_count(const rv_fx_band &band)
{
    return (int)triangle(divide_up(band.n_inputs, 2));
}

/* A thread takes one channel of 2 x 2 inputs, and adds to the sums as the CPU lays them out. */
KERNEL void fx_multiply(const rv_gpu_fx_args args)
{
    size_t square = thread_number();
    int n_chans = args.band.n_chans, chan = peel(square, n_chans), last = args.band.n_inputs - 1;
    if (square >= (size_t)fx_square_count(args.band))
        return;
    int row = triangle_row((int)square), column = (int)(square - triangle(row));
    size_t stride = (size_t)args.n_segments * n_chans;
    const float2 *spectra = (const float2 *)args.spectra + chan;
    const float2 *a[2] = {spectra + 2 * row * stride,
                          spectra + smaller(2 * row + 1, last) * stride};
    const float2 *b[2] = {spectra + 2 * column * stride,
                          spectra + smaller(2 * column + 1, last) * stride};
    float re[4] = {}, im[4] = {};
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
