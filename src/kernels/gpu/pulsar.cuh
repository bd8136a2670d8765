/* The jobs of kernels/pulsar.h. No sum depends on the order in which threads run. */
#pragma once

#include "kernels/gpu/port.cuh"

constexpr int BEAM_GROUP = 4, TEMPLATE_GROUP = 4; /* that one thread makes */

DEVICE float2 beam_sample(const rv_beam_job &job, const uint8_t *at)
{
    if (job.sample_bytes == 8)
        return make_float2(((const float *)at)[0], ((const float *)at)[1]);
    int first = at[0] ^ job.flip;
    return job.sample_bytes == 2 ? make_float2((int8_t)first, (int8_t)(at[1] ^ job.flip))
                                 : make_float2((int8_t)(first << 4) >> 4, (int8_t)first >> 4);
}

DEVICE float2 plus_turned(float2 sum, float2 v, float re, float im)
{
    return make_float2(sum.x + v.x * re - v.y * im, sum.y + v.x * im + v.y * re);
}

DEVICE void add_stokes(float (&stokes)[4], float2 x, float2 y)
{
    float xx = x.x * x.x + x.y * x.y, yy = y.x * y.x + y.y * y.y;
    stokes[0] += xx + yy;
    stokes[1] += xx - yy;
    stokes[2] += 2 * (x.x * y.x + x.y * y.y);
    stokes[3] += 2 * (x.y * y.x - x.x * y.y);
}

DEVICE void add_term(const rv_beam_job &job, size_t term, size_t t, int first,
                     float (&stokes)[BEAM_GROUP][4])
{
    const size_t n = job.n_antennas, n_turns = (job.n_tied > 1 ? job.n_tied - 1 : 0) * n;
    const uint8_t *row = job.data + term * job.chan_stride + t * job.time_stride;
    const float *f = job.factors + term * n * (job.mixes ? 8 : 4);
    const float2 zero = make_float2(0, 0);
    float2 xs[BEAM_GROUP] = {}, ys[BEAM_GROUP] = {};
    for (size_t a = 0; a < n; a++, f++) {
        float2 p = beam_sample(job, row + job.offsets[2 * a]);
        float2 q = beam_sample(job, row + job.offsets[2 * a + 1]);
        float2 x = plus_turned(zero, p, f[0], f[n]), y = plus_turned(zero, q, f[2 * n], f[3 * n]);
        if (job.mixes) {
            x = plus_turned(x, q, f[4 * n], f[5 * n]);
            y = plus_turned(y, p, f[6 * n], f[7 * n]);
        }
        UNROLL
        for (int b = 0; b < BEAM_GROUP; b++) {
            int beam = first + b;
            bool turns = beam > 0 && beam < job.n_tied;
            size_t at = 2 * term * n_turns + (beam - 1) * n + a;
            float cosine = turns ? job.turns[at] : 1, sine = turns ? job.turns[at + n_turns] : 0;
            xs[b] = plus_turned(xs[b], x, cosine, sine);
            ys[b] = plus_turned(ys[b], y, cosine, sine);
            if (beam == job.n_tied)
                add_stokes(stokes[b], x, y);
        }
    }
    UNROLL
    for (int b = 0; b < BEAM_GROUP; b++)
        if (first + b < job.n_tied)
            add_stokes(stokes[b], xs[b], ys[b]);
}

BOTH size_t beam_threads(const rv_beam_job &job)
{
    return (size_t)job.n_times * (job.n_terms / job.average) * divide_up(job.n_beams, BEAM_GROUP);
}

KERNEL void form_beams(const rv_beam_job job)
{
    size_t index = thread_number();
    if (index >= beam_threads(job))
        return;
    const size_t n_chans = job.n_terms / job.average;
    const int t = peel(index, job.n_times), chan = peel(index, (unsigned)n_chans);
    const int first = (int)index * BEAM_GROUP;
    float stokes[BEAM_GROUP][4] = {};
    for (int i = 0; i < job.average; i++)
        add_term(job, (size_t)chan * job.average + i, t, first, stokes);
    UNROLL
    for (int i = 0; i < 4 * BEAM_GROUP; i++) {
        size_t plane = (size_t)(first + i / 4) * job.n_stokes + i % 4;
        if (first + i / 4 < job.n_beams && i % 4 < job.n_stokes)
            job.powers[(plane * n_chans + chan) * job.power_stride + t] = stokes[i / 4][i % 4];
    }
}

/* A block takes one row. The barrier lets it copy a row onto itself. */
KERNEL void add_rows(const rv_add_job job)
{
    const rv_row_sum *s = &job.sums[blockIdx.x];
    const int n = job.n_times + s->extra;
    for (int first = 0; first < n; first += THREADS) {
        int t = first + threadIdx.x, sum = 0;
        for (int i = 0; t < n && i < s->n_from; i++)
            sum = -smaller(-smaller(sum + job.from[s->from[i] + t], 32767), 32768);
        if (job.from == job.to)
            __syncthreads();
        if (t < n)
            job.to[s->to + t] = (int16_t)sum;
    }
}

/* Floats that are not negative have the order of their bits. */
DEVICE uint32_t peak_bits(float value, int place)
{
    return value > 0 ? (__float_as_uint(value) & ~(uint32_t)RV_PLACE_MASK) | place : 0;
}

DEVICE uint32_t best_boxcar(const float *x, int p, float scale, int narrowest, int widest)
{
    uint32_t best = 0;
    float sum = 0;
    for (int w = 1; w <= smaller<int>(widest, RV_BOXCAR_WIDEST); w++) {
        sum += x[p + 1 - w];
        uint32_t bits =
            peak_bits(sum * scale / sqrtf((float)w), RV_BOXCAR_CELL * w + p % RV_BOXCAR_CELL);
        best = w >= narrowest && bits > best ? bits : best;
    }
    return best;
}

/* A block takes one row, through all its levels. The peaks start as zeros. */
KERNEL void search_boxcars(const rv_boxcar_job job)
{
    __shared__ float powers[THREADS];
    const int me = threadIdx.x;
    const size_t r = blockIdx.x;
    const rv_boxcar_row *row = &job.rows[r];
    float *x = job.scratch + r * (2 * job.n_times + 8 * RV_BOXCAR_CELL) + RV_BOXCAR_CELL;
    float *next = x + job.n_times + RV_BOXCAR_CELL;
    size_t n_cells = 0;
    for (int level = 0; level < job.n_levels; level++)
        n_cells += divide_up<int>(job.n_times >> level, RV_BOXCAR_CELL);
    uint32_t *peaks = (uint32_t *)job.peaks + r * n_cells;

    for (int t = me; t < job.n_times; t += THREADS)
        x[t] = t >= row->first && t < row->end ? job.series[r * job.stride + t] - row->mean : 0;
    for (int level = 0, n = job.n_times; level < job.n_levels; level++, n /= 2) {
        const float scale = row->scales[level];
        if (me < RV_BOXCAR_TAIL)
            x[me - RV_BOXCAR_TAIL] = row->tails[level][me];
        __syncthreads();
        float power = 0, *used = x;
        for (int p = me; p < n; p += THREADS) {
            atomicMax(
                &peaks[p / RV_BOXCAR_CELL],
                best_boxcar(x, p, scale, level ? RV_BOXCAR_NARROWEST : 1, job.widest >> level));
            power += smaller<float>(x[p] * scale * x[p] * scale, RV_BOXCAR_CLIP);
            if (p % 2)
                next[p / 2] = x[p - 1] + x[p];
        }
        powers[me] = power;
        if (me < RV_BOXCAR_TAIL)
            job.outcomes[r].tails[level][me] = x[n - RV_BOXCAR_TAIL + me];
        __syncthreads();
        for (int i = 1; me == 0 && i < smaller(n, THREADS); i++)
            power += powers[i];
        if (me == 0)
            job.outcomes[r].powers[level] = power;
        peaks += divide_up<int>(n, RV_BOXCAR_CELL);
        x = next;
        next = used;
    }
}

BOTH size_t drift_threads(const rv_drift_job &job)
{
    return 2 * (size_t)job.n_bins * divide_up(job.n_templates, TEMPLATE_GROUP);
}

KERNEL void match_drifts(const rv_drift_job job)
{
    size_t index = thread_number();
    if (index >= drift_threads(job))
        return;
    const int column = peel(index, 2 * job.n_bins), h = column % 2;
    const int first = (int)index * TEMPLATE_GROUP, last = job.n_templates - 1;
    const int64_t k = job.first_bin + column / 2;
    float sums[TEMPLATE_GROUP][4] = {};
    for (int q = 0; q < job.reaches[smaller(first + TEMPLATE_GROUP - 1, last)]; q++) {
        float re = job.re[k + h + q] + job.re[k - q], im = job.im[k + h + q] + job.im[k - q];
        UNROLL
        for (int i = 0; i < TEMPLATE_GROUP; i++) {
            const float *tap = job.taps + ((size_t)smaller(first + i, last) * job.reach + q) * 4;
            sums[i][0] += re * tap[2 * h];
            sums[i][1] += im * tap[2 * h];
            sums[i][2] += re * tap[2 * h + 1];
            sums[i][3] += im * tap[2 * h + 1];
        }
    }
    UNROLL
    for (int i = 0; i < 2 * TEMPLATE_GROUP; i++) {
        const int sign = i % 2 ? 1 : -1, j = first + i / 2;
        float re = sums[i / 2][0] + sign * sums[i / 2][3],
              im = sums[i / 2][1] - sign * sums[i / 2][2];
        if (j <= last)
            job.powers[sign * j * job.stride + column] = re * re + im * im;
    }
}

DEVICE int64_t sixteenths(int64_t highest, int m)
{
    return highest < 0 ? -((-highest * m + 8) >> 4) : (highest * m + 8) >> 4;
}

/* A block takes one cell of one row. */
KERNEL void sum_harmonics(const rv_harmonic_job job)
{
    static_assert(RV_HARMONIC_CELL == THREADS, "a thread takes a column");
    __shared__ uint32_t best[RV_N_STAGES];
    const int me = threadIdx.x, row = (int)(blockIdx.x / job.n_cells) + 1 - job.n_templates;
    const int64_t column = (job.first_cell + blockIdx.x % job.n_cells) * RV_HARMONIC_CELL + me;
    if (me < RV_N_STAGES)
        best[me] = 0;
    __syncthreads();
    float sum = 0;
    UNROLL
    for (int stage = 0; stage < RV_N_STAGES; stage++) {
        UNROLL
        for (int m = 16 >> stage; m <= 16; m += 32 >> stage)
            if (stage < job.n_stages)
                sum += job.planes[m - 1][sixteenths(row, m) * job.strides[m - 1] +
                                         sixteenths(column, m) - job.first_columns[m - 1]];
        if (stage < job.n_stages && column >= job.least << stage)
            atomicMax(&best[stage], peak_bits(sum, me));
    }
    __syncthreads();
    if (me < job.n_stages)
        ((uint32_t *)job.peaks)[(size_t)blockIdx.x * job.n_stages + me] = best[me];
}

BOTH size_t fold_threads(const rv_fold_job &job)
{
    return (size_t)(job.end_bin - job.first_bin) * job.n_subbands;
}

/* A thread owns one bin of one sub-band, and looks for its times. */
KERNEL void fold_rows(const rv_fold_job job)
{
    size_t index = thread_number();
    if (index >= fold_threads(job))
        return;
    const size_t subband = peel(index, job.n_subbands);
    const int bin = job.first_bin + (int)index;
    const int16_t *row = job.rows + subband * job.stride;
    float sum = job.sums[(size_t)bin * job.n_subbands + subband];
    for (int t = 0; t < job.n_times; t++) {
        if (job.bins[t] == bin)
            sum += (job.shares ? 1 - job.shares[t] : 1) * row[t];
        if (job.shares && job.nexts[t] == bin)
            sum += job.shares[t] * row[t];
    }
    job.sums[(size_t)bin * job.n_subbands + subband] = sum;
}
