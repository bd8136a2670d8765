/* The noise of a dedispersed series, and the boxcars that find pulses in it. */
#include "kernels/vector/lanes.h"

static rv_trimmed_sums moments(const int16_t *series, int count, float centre, float reach)
{
    floats n = {0}, sum = {0}, squares = {0};
    for (int t = 0; t < count; t += LANES) {
        words samples = widen_shorts(series + t);
        floats x = to_floats(samples) - centre;
        words counts = (samples != 0) & (larger(x, -x) <= reach) & (lane_numbers < count - t);
        x = where(counts, x);
        n += where(counts, all(1));
        sum += x;
        squares = fused(x, x, squares);
    }
    return (rv_trimmed_sums){total(n), total(sum), total(squares)};
}

/* Scales of the boxcars, by width. One that is too wide has none. */
typedef struct {
    floats by_width[RV_BOXCAR_WIDEST + 1];
} boxcar_scales;

RV_INLINE floats best_boxcar(const float *x, const boxcar_scales *scales, int narrowest)
{
    floats sum = FLOATS(x), best = {0};
    RV_UNROLL
    for (int w = 1; w <= RV_BOXCAR_WIDEST; w++) {
        sum = w > 1 ? sum + load(x + 1 - w) : sum;
        if (w >= narrowest)
            best = larger(best,
                          with_place(sum * scales->by_width[w], (words){0} + RV_BOXCAR_CELL * w));
    }
    return best;
}

/* `x` has its tail before it, and zeros after it up to a whole cell. It fills `next`. */
RV_INLINE float search_level(const float *x, int n, float scale, int widest, int narrowest,
                             float *peaks, float *next)
{
    static const float roots[] = {0,    1,           0.70710678f, 0.57735027f,
                                  0.5f, 0.44721360f, 0.40824829f, 0.37796447f};
    boxcar_scales scales;
    floats power = {0};
    RV_UNROLL
    for (int w = narrowest; w <= RV_BOXCAR_WIDEST; w++)
        scales.by_width[w] = all(w <= widest ? scale * roots[w] : 0);
    for (int cell = 0; cell < n; cell += RV_BOXCAR_CELL) {
        floats best = {0};
        for (int i = 0; i < RV_MIN(n, RV_BOXCAR_CELL); i += 2 * LANES) {
            const float *at = x + cell + i;
            floats pair[] = {FLOATS(at), FLOATS(at + LANES)};
            FLOATS(next + (cell + i) / 2) =
                SHUFFLE(pair[0], pair[1], EVENS) + SHUFFLE(pair[0], pair[1], ODDS);
            RV_UNROLL
            for (int k = 0; k < 2; k++, at += LANES) {
                words places = lane_numbers + (i + k * LANES);
                floats found = (floats)((words)best_boxcar(at, &scales, narrowest) | places);
                best = larger(best, narrowest > 1 ? where(places < n, found) : found);
                power += smaller(pair[k] * pair[k] * (scale * scale), all(RV_BOXCAR_CLIP));
            }
        }
        *peaks++ = largest(best);
    }
    return total(power);
}

static void boxcar_row(const rv_boxcar_job *job, const int16_t *series, const rv_boxcar_row *row,
                       rv_boxcar_outcome *outcome, float *peaks)
{
    float *x = job->scratch + RV_BOXCAR_CELL, *next = x + job->n_times + 2 * (size_t)RV_BOXCAR_CELL;
    for (int t = 0; t < job->n_times; t += LANES)
        FLOATS(x + t) = to_floats(widen_shorts(series + t)) - row->mean;
    memset(x, 0, (size_t)row->first * sizeof *x);
    memset(x + row->end, 0, (size_t)(job->n_times - row->end) * sizeof *x);
    for (int level = 0, n = job->n_times; level < job->n_levels; level++, n /= 2) {
        float scale = row->scales[level], *used = x;
        memcpy(x - RV_BOXCAR_TAIL, row->tails[level], sizeof *row->tails);
        if (n < 2 * LANES)
            memset(x + n, 0, 2 * sizeof(floats));
        outcome->powers[level] = level ? search_level(x, n, scale, job->widest >> level,
                                                      RV_BOXCAR_NARROWEST, peaks, next)
                                       : search_level(x, n, scale, job->widest, 1, peaks, next);
        memcpy(outcome->tails[level], x + n - RV_BOXCAR_TAIL, sizeof *row->tails);
        peaks += rv_boxcar_cells(n, 1);
        x = next;
        next = used;
    }
}

static void boxcars(const rv_boxcar_job *job)
{
    size_t n_cells = (size_t)rv_boxcar_cells(job->n_times, job->n_levels);
    for (size_t r = 0; r < (size_t)job->n_rows; r++)
        boxcar_row(job, job->series + r * job->stride, &job->rows[r], &job->outcomes[r],
                   job->peaks + r * n_cells);
}
