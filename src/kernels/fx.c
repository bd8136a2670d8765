#include "kernels/fx.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/phasor.h"

#include <stdlib.h>
#include <string.h>

/* Plain C works in complex doubles, and needs its input, its output and a table of roots. */
static size_t work_bytes(int n_points)
{
    return 3 * (size_t)n_points * sizeof(double complex);
}

size_t rv_fx_fft_bytes(int n_points)
{
    return work_bytes(n_points) + 10 * (size_t)n_points;
}

/* Block b of a level holds the frequencies whose remainder, by the number of blocks, is
 * remainders[b]. After the last level those are the frequencies themselves. */
static void find_roots(rv_fx_fft *fft, uint32_t *remainders)
{
    int length = fft->n_points / RV_FX_LANES, n_blocks = fft->first_radix;
    float(*root)[3][2] = fft->roots;
    for (int b = 0; b < n_blocks; b++)
        remainders[b] = (uint32_t)b;
    for (; n_blocks < length; root += n_blocks, n_blocks *= 4) {
        for (int b = n_blocks - 1; b >= 0; b--) {
            uint32_t remainder = remainders[b];
            for (int r = 0; r < 3; r++) {
                double complex w = rv_phasor(-(r + 1.0) * remainder / (4.0 * n_blocks));
                root[b][r][0] = (float)creal(w);
                root[b][r][1] = (float)cimag(w);
            }
            for (int s = 0; s < 4; s++)
                remainders[4 * b + s] = remainder + (uint32_t)(s * n_blocks);
        }
    }
    for (int place = 0; place < length; place++)
        fft->places[remainders[place]] = (uint32_t)rv_fx_work_at((size_t)place);
}

static void find_joins(rv_fx_fft *fft)
{
    for (int k = 0; k < fft->n_points / RV_FX_LANES; k++) {
        float *join = fft->joins + rv_fx_place(k, RV_FX_LANES - 1);
        for (int lane = 1; lane < RV_FX_LANES; lane++, join += RV_FX_GROUP) {
            double complex w = rv_phasor(-(double)k * lane / fft->n_points);
            join[0] = (float)creal(w);
            join[RV_FX_LANES] = (float)cimag(w);
        }
    }
}

bool rv_fx_fft_init(rv_fx_fft *fft, int n_points, int n_chans)
{
    size_t length = (size_t)n_points / RV_FX_LANES;
    *fft = (rv_fx_fft){n_points, n_chans, .work = rv_buffer_new(work_bytes(n_points))};
    if (!fft->work || !rv_fx_is_quick(n_points))
        return fft->work;
    fft->first_radix = __builtin_ctzl(length) % 2 ? 2 : 4;
    fft->roots = calloc(length / 3, sizeof *fft->roots);
    fft->twiddles = calloc(length / 3, sizeof *fft->twiddles);
    fft->places = calloc(length, sizeof *fft->places);
    fft->joins = rv_buffer_new(length * 2 * (RV_FX_LANES - 1) * sizeof(float));
    if (!fft->roots || !fft->twiddles || !fft->places || !fft->joins)
        return false;
    find_roots(fft, (uint32_t *)(void *)fft->work);
    find_joins(fft);
    return true;
}

void rv_fx_fft_free(rv_fx_fft *fft)
{
    free(fft->work);
    free(fft->roots);
    free(fft->twiddles);
    free(fft->places);
    free(fft->joins);
}

static void tune_level(rv_fx_fft *fft, int first, int n_blocks, double complex turn)
{
    double complex twice = rv_times(turn, turn), powers[3] = {turn, twice, rv_times(twice, turn)};
    for (int r = 0; r < 3; r++) {
        float re = (float)creal(powers[r]), im = (float)cimag(powers[r]);
        for (int b = first; b < first + n_blocks; b++) {
            const float *root = fft->roots[b][r];
            fft->twiddles[b][r][0] = root[0] * re - root[1] * im;
            fft->twiddles[b][r][1] = root[0] * im + root[1] * re;
        }
    }
}

void rv_fx_tune(rv_fx_fft *fft, double step)
{
    fft->step = step;
    if (!fft->roots)
        return;
    double complex powers[32] = {rv_phasor(step)}; /* of the rotation over 2^i samples */
    int order = __builtin_ctz((unsigned)fft->n_points);
    for (int i = 1; i < order; i++)
        powers[i] = rv_times(powers[i - 1], powers[i - 1]);

    order -= fft->first_radix / 2;
    double complex start = 1;
    for (int r = 0; r < fft->first_radix; r++, start = rv_times(start, powers[order])) {
        double complex value = start;
        for (int lane = 0; lane < RV_FX_LANES; lane++, value = rv_times(value, powers[0])) {
            fft->firsts[r][lane] = (float)creal(value);
            fft->firsts[r][RV_FX_LANES + lane] = (float)cimag(value);
        }
    }
    for (int first = 0, n_blocks = fft->first_radix; n_blocks < fft->n_points / RV_FX_LANES;
         first += n_blocks, n_blocks *= 4)
        tune_level(fft, first, n_blocks, powers[order -= 2]);
}

static rv_fx_samples part_of(rv_fx_samples whole, int64_t first, int64_t end)
{
    return (rv_fx_samples){whole.re + first, whole.im ? whole.im + first : NULL,
                           (int)(end - first)};
}

void rv_fx_unpack(const rv_fx *kernels, const rv_fx_band *band, int input, int segment,
                  rv_fx_samples out)
{
    const rv_fx_segment *s = &band->segments[(size_t)input * (size_t)band->n_segments + segment];
    int64_t done = 0;
    for (int i = 0; i <= s->n_gaps; i++) {
        int64_t first = out.count, end = out.count;
        if (i < s->n_gaps) {
            rv_fx_gap gap = band->gaps[s->first_gap + i];
            first = rv_clamp((int64_t)gap.first - s->first, done, out.count);
            end = rv_clamp((int64_t)gap.end - s->first, first, out.count);
        }
        if (first > done)
            kernels->unpack(band->data, &band->inputs[input], s->first + done,
                            part_of(out, done, first));
        for (int part = 0; end > first && part < (out.im ? 2 : 1); part++)
            memset((part ? out.im : out.re) + first, 0, (size_t)(end - first) * sizeof(float));
        done = end;
    }
}
