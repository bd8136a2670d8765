/* Folding, in which the lanes are sub-bands; and stacking profiles, in which they are bins. */
#include "kernels/vector/lanes.h"

RV_INLINE void fold_rows(const rv_fold_job *shared, bool splits)
{
    const rv_fold_job job = *shared;
    const size_t n = (size_t)job.n_subbands / LANES, row_bytes = job.stride * sizeof *job.rows;
    words *turned = (words *)job.scratch; /* [group][pair of times] */
    for (int first = 0; first < job.n_times; first += 2 * LANES) {
        for (size_t g = 0; g < n; g++) {
            const uint8_t *rows = (const uint8_t *)(job.rows + first) + g * LANES * row_bytes;
            turn(rows, row_bytes, turned + g * LANES);
            for (size_t i = 0; first % RV_RUN == 0 && i < LANES; i++)
                __builtin_prefetch(rows + i * row_bytes + 192);
        }
        for (int i = 0, end = RV_MIN(2 * LANES, job.n_times - first); i < end; i++) {
            const int t = first + i, shift = i % 2 ? 0 : 16;
            float *own = job.sums + (size_t)job.bins[t] * n * LANES;
            float *next = splits ? job.sums + (size_t)job.nexts[t] * n * LANES : own;
            floats share = all(splits ? job.shares[t] : 0), rest = 1 - share;
            for (size_t at = 0; at < n * LANES; at += LANES) {
                floats x = to_floats((words)((naturals)turned[at + (size_t)i / 2] << shift) >> 16);
                FLOATS(own + at) = splits ? fused(x, rest, FLOATS(own + at)) : load(own + at) + x;
                if (splits)
                    FLOATS(next + at) = fused(x, share, FLOATS(next + at));
            }
        }
    }
}

static void fold(const rv_fold_job *job)
{
    if (job->shares)
        fold_rows(job, true);
    else
        fold_rows(job, false);
}

RV_INLINE void stack_part(const float *rows, const int *starts, int n_rows, int n_vectors,
                          float *out)
{
    floats sums[8] = {{0}};
    for (int r = 0; r < n_rows; r++) {
        RV_UNROLL
        for (ptrdiff_t k = 0; k < n_vectors; k++)
            sums[k] += FLOATS(rows + starts[r] + k * LANES);
    }
    RV_UNROLL
    for (ptrdiff_t k = 0; k < n_vectors; k++)
        FLOATS(out + k * LANES) = sums[k];
}

static void stack(const float *rows, const int *starts, int n_rows, int count, float *out)
{
    int i = 0;
    for (; i + 8 * LANES <= count; i += 8 * LANES)
        stack_part(rows + i, starts, n_rows, 8, out + i);
    for (; i < count; i += RV_RUN)
        stack_part(rows + i, starts, n_rows, RV_RUN / LANES, out + i);
}

static float best_window(const float *totals, int n_bins, const int *widths, const float *scales,
                         int n_widths)
{
    floats best = {0};
    for (int i = 0; i < n_bins; i += LANES) {
        floats own = {0}, before = FLOATS(totals + i);
        for (int k = 0; k < n_widths; k++)
            own = larger(own, (FLOATS(totals + i + widths[k]) - before) * scales[k]);
        best = larger(best, where(lane_numbers < n_bins - i, own));
    }
    return largest(best);
}
