/* Unpacking and a Stockham FFT in one kernel. A block of threads takes as many whole transforms
 * as fit its shared memory. A real transform of 2n samples is a complex one of n, unpicked. */
#pragma once

#include "kernels/gpu/floats.cuh"

DEVICE float2 plus(float2 a, float2 b)
{
    return make_float2(a.x + b.x, a.y + b.y);
}

DEVICE float2 minus(float2 a, float2 b)
{
    return make_float2(a.x - b.x, a.y - b.y);
}

/* a + s * b */
DEVICE float2 plus_scaled(float2 a, float s, float2 b)
{
    return make_float2(fmaf(s, b.x, a.x), fmaf(s, b.y, a.y));
}

DEVICE float2 times_minus_i(float2 a)
{
    return make_float2(a.y, -a.x);
}

DEVICE void butterfly(float2 (&v)[2])
{
    float2 difference = minus(v[0], v[1]);
    v[0] = plus(v[0], v[1]);
    v[1] = difference;
}

DEVICE void butterfly(float2 (&v)[3])
{
    constexpr float SIN_120 = 0.866025403784438647f;
    float2 sum = plus(v[1], v[2]), odd = times_minus_i(minus(v[1], v[2]));
    float2 even = plus_scaled(v[0], -0.5f, sum);
    v[0] = plus(v[0], sum);
    v[1] = plus_scaled(even, SIN_120, odd);
    v[2] = plus_scaled(even, -SIN_120, odd);
}

DEVICE void butterfly(float2 (&v)[4])
{
    float2 a = plus(v[0], v[2]), b = minus(v[0], v[2]);
    float2 c = plus(v[1], v[3]), d = times_minus_i(minus(v[1], v[3]));
    v[0] = plus(a, c);
    v[1] = plus(b, d);
    v[2] = minus(a, c);
    v[3] = minus(b, d);
}

DEVICE void butterfly(float2 (&v)[5])
{
    constexpr float COS_72 = 0.309016994374947424f, SIN_72 = 0.951056516295153572f;
    constexpr float COS_144 = -0.809016994374947424f, SIN_144 = 0.587785252292473129f;
    float2 outer = plus(v[1], v[4]), outer_odd = times_minus_i(minus(v[1], v[4]));
    float2 inner = plus(v[2], v[3]), inner_odd = times_minus_i(minus(v[2], v[3]));
    float2 first = plus_scaled(plus_scaled(v[0], COS_72, outer), COS_144, inner);
    float2 second = plus_scaled(plus_scaled(v[0], COS_144, outer), COS_72, inner);
    v[0] = plus(v[0], plus(outer, inner));
    v[1] = plus_scaled(plus_scaled(first, SIN_72, outer_odd), SIN_144, inner_odd);
    v[4] = plus_scaled(plus_scaled(first, -SIN_72, outer_odd), -SIN_144, inner_odd);
    v[2] = plus_scaled(plus_scaled(second, SIN_144, outer_odd), -SIN_72, inner_odd);
    v[3] = plus_scaled(plus_scaled(second, -SIN_144, outer_odd), SIN_72, inner_odd);
}

/* One pass over `count` transforms of `n` points, which joins pieces of length `done`. */
struct fft_pass {
    float2 *in;
    const float2 *twiddles;
    float2 *out;
    int n, count, done;
};

template <int RADIX> DEVICE void small_radix_pass(const fft_pass &p)
{
    int stride = p.n / RADIX, turn = 2 * stride / p.done;
    for (int i = threadIdx.x; i < p.count * stride; i += THREADS) {
        int j = i % stride, base = (i - j) * RADIX, k = j % p.done;
        float2 v[RADIX];
        UNROLL
        for (int r = 0; r < RADIX; r++)
            v[r] =
                r ? times(p.in[base + j + r * stride], p.twiddles[r * k * turn]) : p.in[base + j];
        butterfly(v);
        UNROLL
        for (int r = 0; r < RADIX; r++)
            p.out[base + (j - k) * RADIX + k + r * p.done] = v[r];
    }
}

/* Any other factor, by a plain sum for each output. */
DEVICE void large_radix_pass(const fft_pass &p, int radix)
{
    int stride = p.n / radix, length = p.done * radix;
    for (int i = threadIdx.x; i < p.count * p.n; i += THREADS) {
        int at = i % p.n, k = at % length;
        const float2 *in = p.in + (i - at) + at / length * p.done + k % p.done;
        float2 sum = make_float2(0, 0);
        for (int r = 0, phase = 0; r < radix; r++, phase = (phase + k) % length)
            sum = plus(sum, times(in[r * stride], p.twiddles[phase * (2 * p.n / length)]));
        p.out[i] = sum;
    }
}

/* Every thread of the block must call it. Gives the bins. */
DEVICE const float2 *all_passes(fft_pass p, int n_passes, const int *radices)
{
    for (int pass = 0; pass < n_passes; pass++) {
        int radix = radices[pass];
        switch (radix) {
        case 2: small_radix_pass<2>(p); break;
        case 3: small_radix_pass<3>(p); break;
        case 4: small_radix_pass<4>(p); break;
        case 5: small_radix_pass<5>(p); break;
        default: large_radix_pass(p, radix);
        }
        __syncthreads();
        p = {p.out, p.twiddles, p.in, p.n, p.count, p.done * radix};
    }
    return p.in;
}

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

BOTH int transforms_at_once(const rv_gpu_float_args &args)
{
    return args.n_points < RV_GPU_SHARED_POINTS ? RV_GPU_SHARED_POINTS / args.n_points : 1;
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
    time -= ((args.n_taps - 1) * args.n_points + 1) / 2;
    for (; at < args.n_taps * args.n_points; at += args.n_points)
        sum = plus_scaled(sum, args.taps[at], sample_at(args.block, s, time + at));
    return sum;
}

DEVICE void unpack(const rv_gpu_float_args &args, int first, int count, float2 *points)
{
    const rv_gpu_block &block = args.block;
    int n = args.n_points;
    for (int i = threadIdx.x; i < count * n; i += THREADS) {
        transform t = transform_at(args, first + i / n);
        series s = series_of(block, block.inputs[t.input], args.cells.band_starts[t.band]);
        int time = t.spectrum * n + i % n;
        points[i] = args.taps          ? filtered(args, s, t.spectrum * n, i % n)
                    : block.is_complex ? sample_at(block, s, time)
                                       : make_float2(sample_at(block, s, 2 * time).x,
                                                     sample_at(block, s, 2 * time + 1).x);
    }
}

/* Bin k of a real series, from the transform `z` of its even and odd samples as complex pairs. */
DEVICE float2 real_bin(const float2 *z, int k, int n, const float2 *twiddles)
{
    float2 mirror = z[k ? n - k : 0];
    mirror.y = -mirror.y;
    float2 twice = plus(plus(z[k], mirror), times(times_minus_i(minus(z[k], mirror)), twiddles[k]));
    return make_float2(0.5f * twice.x, 0.5f * twice.y);
}

DEVICE float2 term_of(const rv_gpu_float_args &args, transform t, const float2 *bins, int native)
{
    const rv_gpu_cells &cells = args.cells;
    rv_gpu_term term = args.terms[native];
    float re = 1, im = 0;
    if (args.phases) {
        int cell =
            integration_of(cells, t.spectrum) * (cells.tile_chans / cells.band_chans) + t.band;
        rv_gpu_phase phase = args.phases[(size_t)cell * args.block.n_inputs + t.input];
        double turns = phase.turns + phase.slope_s * term.offset_hz;
        sincospif(2 * (float)(turns - rint(turns)), &im, &re);
    }
    return times(bins[term.bin], make_float2(term.amplitude * re, term.amplitude * im));
}

DEVICE void put_bins(const rv_gpu_float_args &args, int first, int count, const float2 *bins)
{
    const rv_gpu_cells &cells = args.cells;
    int n = args.n_points, each = cells.band_chans * cells.average;
    for (int i = threadIdx.x; i < count * each; i += THREADS) {
        transform t = transform_at(args, first + i / each);
        int chan = t.band * cells.band_chans + i % cells.band_chans;
        int averaged = i % each / cells.band_chans, k = first_native_of(cells, chan) + averaged;
        if (chan < cells.first_chan || chan >= cells.first_chan + cells.n_chans)
            continue;
        const float2 *z = bins + i / each * n;
        float2 value = make_float2(0, 0);
        if (args.terms)
            value = term_of(args, t, z, k);
        else if (k < n)
            value = args.block.is_complex ? z[k] : real_bin(z, k, n, (const float2 *)args.twiddles);
        put_spectrum(args, t.input, t.spectrum, averaged, chan, value);
    }
}

KERNEL void channelise(const rv_gpu_float_args args)
{
    __shared__ float2 shared[2 * RV_GPU_SHARED_POINTS];
    int n = args.n_points, batch = transforms_at_once(args), total = transform_count(args);
    float2 *memory =
        n <= RV_GPU_SHARED_POINTS ? shared : (float2 *)args.scratch + 2 * (size_t)n * blockIdx.x;

    for (int first = blockIdx.x * batch; first < total; first += gridDim.x * batch) {
        int count = smaller(batch, total - first);
        unpack(args, first, count, memory);
        __syncthreads();
        fft_pass pass = {memory, (const float2 *)args.twiddles, memory + batch * n, n, count, 1};
        put_bins(args, first, count, all_passes(pass, args.n_passes, args.radices));
        __syncthreads();
    }
}
