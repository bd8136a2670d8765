/* Drifting tones, and sums of their harmonics. */
#include "kernels/vector/lanes.h"

/* Four real sums make both signs of a drift. */
RV_INLINE void match_template(const floats *pairs, const float *taps, int reach, float *up,
                              float *down)
{
    floats sums[2][4] = {{{0}}};
    for (int q = 0; q < reach; q++, pairs += 4, taps += 4) {
        RV_UNROLL
        for (int i = 0; i < 8; i++)
            sums[i / 4][i % 4] =
                fused(pairs[i / 4 * 2 + i % 2], all(taps[i / 2]), sums[i / 4][i % 4]);
    }
    RV_UNROLL
    for (int side = 0; side < 2; side++) {
        float *out = side ? up : down;
        floats powers[2];
        RV_UNROLL
        for (int h = 0; h < 2; h++) {
            floats re = side ? sums[h][0] + sums[h][3] : sums[h][0] - sums[h][3];
            floats im = side ? sums[h][1] - sums[h][2] : sums[h][1] + sums[h][2];
            powers[h] = fused(re, re, im * im);
        }
        if (side || up != down) {
            FLOATS(out) = SHUFFLE(powers[0], powers[1], ZIP_LOW);
            FLOATS(out + LANES) = SHUFFLE(powers[0], powers[1], ZIP_HIGH);
        }
    }
}

static void drifts(const rv_drift_job *job)
{
    floats *pairs = (floats *)job->scratch;
    const int longest = job->reaches[job->n_templates - 1];
    for (ptrdiff_t bin = 0; bin < job->n_bins; bin += LANES) {
        const float *re = job->re + job->first_bin + bin, *im = job->im + job->first_bin + bin;
        for (ptrdiff_t q = 0; q < longest; q++) {
            RV_UNROLL
            for (ptrdiff_t h = 0; h < 2; h++) {
                pairs[4 * q + 2 * h] = FLOATS(re + h + q) + FLOATS(re - q);
                pairs[4 * q + 2 * h + 1] = FLOATS(im + h + q) + FLOATS(im - q);
            }
        }
        for (ptrdiff_t j = 0; j < job->n_templates; j++)
            match_template(pairs, job->taps + j * job->reach * 4, job->reaches[j],
                           job->powers + j * job->stride + 2 * bin,
                           job->powers - j * job->stride + 2 * bin);
    }
}

/* Sixteen columns take their m-th sixteenths from m + 1 that lie together, always in one pattern.
 */
RV_INLINE floats sixteenths_of(const float *run, int part, int m)
{
    int skipped = (part * m + 8) >> 4;
    floats v = FLOATS(run + skipped);
    return m == RV_MAX_HARMONICS ? v : permute(v, (((lane_numbers + part) * m + 8) >> 4) - skipped);
}

RV_INLINE void sum_cell(const float *const rows[RV_MAX_HARMONICS], int n_stages, int64_t first,
                        int64_t least, bool is_whole, float *peaks)
{
    floats best[RV_N_STAGES] = {{0}};
    for (int run = 0; run < RV_HARMONIC_CELL / 16; run++) {
        RV_UNROLL
        for (int part = 0; part < 16; part += LANES) {
            words places = lane_numbers + (16 * run + part);
            floats sum = {0};
            RV_UNROLL
            for (int stage = 0; stage < RV_N_STAGES; stage++) {
                if (stage >= n_stages)
                    break;
                RV_UNROLL
                for (int m = 16 >> stage; m <= 16; m += 32 >> stage)
                    sum += sixteenths_of(rows[m - 1] + (ptrdiff_t)run * m, part, m);
                int from = (int)rv_clamp((least << stage) - first, 0, RV_HARMONIC_CELL);
                floats found = with_place(sum, places);
                best[stage] = larger(best[stage], is_whole ? found : where(places >= from, found));
            }
        }
    }
    for (int stage = 0; stage < n_stages; stage++)
        peaks[stage] = largest(best[stage]);
}

static void harmonics(const rv_harmonic_job *job)
{
    const int step = RV_MAX_HARMONICS >> (job->n_stages - 1);
    float *peaks = job->peaks;
    for (int row = 1 - job->n_templates; row < job->n_templates; row++) {
        for (int cell = 0; cell < job->n_cells; cell++, peaks += job->n_stages) {
            int64_t first = (job->first_cell + cell) * RV_HARMONIC_CELL;
            const float *rows[RV_MAX_HARMONICS] = {0};
            for (int m = step; m <= RV_MAX_HARMONICS; m += step)
                rows[m - 1] = job->planes[m - 1] + rv_sixteenths(row, m) * job->strides[m - 1] +
                              (first / 16 * m - job->first_columns[m - 1]);
            if (first >= job->least << (job->n_stages - 1))
                sum_cell(rows, job->n_stages, first, 0, true, peaks);
            else
                sum_cell(rows, job->n_stages, first, job->least, false, peaks);
        }
    }
}
