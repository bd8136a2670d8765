/* An FFT in place, by decimation in frequency. A block of threads takes as many whole transforms
 * as fit its shared memory, or one in global memory. Bin k is left at `places[k]`. */
#pragma once

#include "kernels/gpu/port.cuh"

DEVICE float2 times(float2 a, float2 b)
{
    return make_float2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

/* Good to 5e-7, for at most half a turn either way. */
DEVICE float2 turned(float2 value, float turns)
{
    const float angle = 6.28318530717958648f * turns;
    return times(value, make_float2(__cosf(angle), __sinf(angle)));
}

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

/* v * exp(-2 pi i k / 16), for a constant k up to 9. */
DEVICE float2 times_sixteenths(float2 v, int k)
{
    constexpr float C = 0.923879532511286756f, S = 0.382683432365089772f, R = 0.707106781186547524f;
    v = k >= 8 ? make_float2(-v.x, -v.y) : k >= 4 ? times_minus_i(v) : v;
    k %= 4;
    return k == 0 ? v
                  : times(v, k == 1   ? make_float2(C, -S)
                             : k == 2 ? make_float2(R, -R)
                                      : make_float2(S, -C));
}

/* For 8 and 16 points. */
template <int N> DEVICE void butterfly(float2 (&v)[N])
{
    float2 rows[4][N / 4];
    UNROLL
    for (int j = 0; j < N / 4; j++) {
        float2 column[4] = {v[j], v[j + N / 4], v[j + N / 2], v[j + 3 * N / 4]};
        butterfly(column);
        UNROLL
        for (int k = 0; k < 4; k++)
            rows[k][j] = times_sixteenths(column[k], 16 / N * j * k);
    }
    UNROLL
    for (int k = 0; k < 4; k++) {
        butterfly(rows[k]);
        UNROLL
        for (int j = 0; j < N / 4; j++)
            v[k + 4 * j] = rows[k][j];
    }
}

/* The transforms of a block, end to end. */
template <bool IS_SHARED> struct fft_points {
    float2 *memory;

    /* Each sixteen are shuffled, so that no power-of-two stride falls on one bank. */
    __device__ __forceinline__ float2 &operator[](unsigned i) const
    {
        return memory[IS_SHARED ? i ^ ((i >> 4 ^ i >> 8 ^ i >> 12) & 15) : i];
    }
};

template <bool IS_SHARED>
DEVICE fft_points<IS_SHARED> points_of(const rv_gpu_fft &fft, int half = 0)
{
    return {IS_SHARED ? (float2 *)shared_memory() + half * fft.shared_points / 2
                      : (float2 *)fft.scratch + (size_t)(2 * blockIdx.x + half) * fft.n_points};
}

/* One pass over `count` points, which splits pieces of `length`. */
struct fft_pass {
    const float2 *twiddles;
    unsigned count, length, turn; /* twiddles[turn] is one point's share of a piece's turn */
};

template <int RADIX, class Points> DEVICE void small_radix_pass(Points points, fft_pass p)
{
    const unsigned stride = p.length / RADIX;
    for (unsigned i = threadIdx.x; i < p.count / RADIX; i += THREADS) {
        const unsigned j = i % stride, first = (i - j) * RADIX + j;
        float2 v[RADIX], w[RADIX];
        w[1] = p.twiddles[j * p.turn];
        UNROLL
        for (int r = 0; r < RADIX; r++)
            v[r] = points[first + r * stride];
        butterfly(v);
        if (stride > 1) {
            UNROLL
            for (int r = 1; r < RADIX; r++) {
                if (r > 1)
                    w[r] = times(w[r / 2], w[r - r / 2]);
                v[r] = times(v[r], w[r]);
            }
        }
        UNROLL
        for (int r = 0; r < RADIX; r++)
            points[first + r * stride] = v[r];
    }
}

/* Any other factor, by a plain sum for each output. */
template <class Points>
DEVICE void large_radix_pass(Points points, Points spare, fft_pass p, unsigned radix)
{
    const unsigned stride = p.length / radix;
    for (unsigned i = threadIdx.x; i < p.count; i += THREADS) {
        const unsigned j = i % stride, k = i / stride % radix, first = i - k * stride;
        float2 sum = make_float2(0, 0);
        for (unsigned r = 0, phase = 0; r < radix; r++, phase += phase + k < radix ? k : k - radix)
            sum = plus(sum, times(points[first + r * stride], p.twiddles[phase * stride * p.turn]));
        spare[i] = times(sum, p.twiddles[j * k * p.turn]);
    }
    __syncthreads();
    for (unsigned i = threadIdx.x; i < p.count; i += THREADS)
        points[i] = spare[i];
}

/* Every thread of the block must call it. It starts and ends with a barrier. */
template <bool IS_SHARED> DEVICE void transform_points(const rv_gpu_fft &fft, int n_transforms)
{
    const fft_points<IS_SHARED> points = points_of<IS_SHARED>(fft);
    fft_pass p = {(const float2 *)fft.twiddles, (unsigned)(n_transforms * fft.n_points),
                  (unsigned)fft.n_points, 2};
    __syncthreads();
    for (int pass = 0; pass < fft.n_passes; pass++) {
        const unsigned radix = fft.radices[pass];
        switch (radix) {
        case 2: small_radix_pass<2>(points, p); break;
        case 3: small_radix_pass<3>(points, p); break;
        case 4: small_radix_pass<4>(points, p); break;
        case 5: small_radix_pass<5>(points, p); break;
        case 8: small_radix_pass<8>(points, p); break;
        case 16: small_radix_pass<16>(points, p); break;
        default: large_radix_pass(points, points_of<IS_SHARED>(fft, 1), p, radix);
        }
        __syncthreads();
        p.length /= radix;
        p.turn *= radix;
    }
}

/* To load and store its transforms, a block splits into teams, which each take one at a time. */
struct team {
    int number, count, member, size;
};

DEVICE team team_of(const rv_gpu_fft &fft)
{
    int count = 1;
    while (count < 32 && 2 * count <= fft.at_once)
        count *= 2;
    const int size = THREADS / count;
    return {(int)threadIdx.x / size, count, (int)threadIdx.x % size, size};
}
