#include "vlbi/totals.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/phasor.h"
#include "pipeline/weights.h"

#include <stdlib.h>
#include <string.h>

static size_t pair_count(const rv_vlbi_plan *plan)
{
    return (size_t)rv_triangle(rv_axes_n_inputs(&plan->axes));
}

static size_t tone_count(const rv_vlbi_plan *plan)
{
    return (size_t)rv_axes_n_inputs(&plan->axes) * (size_t)plan->vlbi.max_tones;
}

size_t rv_totals_bytes(const rv_vlbi_plan *plan)
{
    return (pair_count(plan) * (size_t)plan->axes.n_chans + tone_count(plan)) *
               sizeof(double complex) +
           pair_count(plan) * sizeof(double);
}

bool rv_totals_init(rv_totals *t, const rv_vlbi_plan *plan)
{
    *t = (rv_totals){.sums = rv_buffer_new(rv_totals_bytes(plan))};
    if (!t->sums)
        return false;
    t->tones = t->sums + pair_count(plan) * (size_t)plan->axes.n_chans;
    t->weights = (double *)(t->tones + tone_count(plan));
    return true;
}

void rv_totals_free(rv_totals *t)
{
    free(t->sums);
}

void rv_totals_clear(rv_totals *t, const rv_vlbi_plan *plan)
{
    memset(t->sums, 0, rv_totals_bytes(plan));
    t->tally = (rv_tally){0};
}

static double weight_of(const rv_band_work *work, int a, int b)
{
    size_t n = (size_t)work->band.n_segments;
    if (work->is_whole[a] && work->is_whole[b])
        return (double)n;
    const float *x = work->valid + (size_t)a * n, *y = work->valid + (size_t)b * n;
    double total = 0;
    for (size_t m = 0; m < n; m++)
        total += a == b ? x[m] : x[m] * y[m];
    return total;
}

/* A run of channels for all the pairs at a time, which keeps the kernels' sums in cache. */
void rv_totals_add(rv_totals *t, const rv_vlbi_plan *plan, const rv_band_work *work,
                   const float *sums)
{
    int n_inputs = work->band.n_inputs, n_chans = plan->axes.n_chans, average = plan->axes.average;
    int run = (int)rv_ceil_div(128, average);
    size_t stride = rv_fx_pair_count(n_inputs);
    for (int first = 0; first < n_chans; first += run) {
        for (int a = 0; a < n_inputs; a++) {
            for (int b = 0; b <= a; b++) {
                size_t pair = rv_group_pair(work->numbers[a], work->numbers[b]);
                const float *from = sums + rv_fx_pair(a, b) * RV_FX_GROUP;
                double complex *to = t->sums + pair * (size_t)n_chans;
                for (int chan = first, k = first * average; chan < RV_MIN(first + run, n_chans);
                     chan++)
                    for (int end = k + average; k < end; k++)
                        to[chan] += rv_complex(from[rv_fx_place(k, stride)],
                                               from[rv_fx_place(k, stride) + RV_FX_LANES]);
                t->weights[pair] += first == 0 ? weight_of(work, a, b) : 0;
            }
        }
    }
}

/* What an input's products are divided by, to be coefficients. */
typedef struct {
    double rms, efficiency;
} level;

static level level_of(const rv_totals *t, const rv_open_scan *scan, const rv_signal *signal,
                      int input)
{
    const rv_axes *axes = &scan->plan->axes;
    size_t pair = rv_group_pair(input, input);
    if (t->weights[pair] == 0)
        return (level){0, 1};
    const rv_open_feed *f = &scan->feeds[signal->feed];
    double power = 0;
    for (int chan = 0; chan < axes->n_chans; chan++)
        power += creal(t->sums[pair * (size_t)axes->n_chans + (size_t)chan]);
    power /= t->weights[pair] * axes->n_chans;
    return (level){sqrt(power),
                   rv_vlbi_undoes_quantising(scan->plan)
                       ? rv_efficiency_at(&f->efficiency, power / axes->average / f->n_points)
                       : 1};
}

static void deliver_product(const rv_totals *t, const rv_vlbi_plan *plan, rv_product p,
                            const level *levels, size_t at, rv_tile *tile)
{
    const rv_layout *layout = plan->layout;
    size_t pair = rv_group_pair(p.a, p.b), n_chans = (size_t)plan->axes.n_chans;
    double divisor = t->weights[pair] * levels[p.a].rms * levels[p.b].rms *
                     (p.a == p.b ? 1 : levels[p.a].efficiency * levels[p.b].efficiency);
    double scale = plan->output.raw ? 1 : divisor > 0 ? 1 / divisor : 0;
    double im_scale = p.a < p.b ? -scale : scale;
    float weight = (float)(t->weights[pair] / (double)plan->axes.n_spectra);
    const double complex *sums = t->sums + pair * n_chans;
    for (size_t chan = 0; chan < n_chans; chan++, at += (size_t)layout->row_products) {
        double complex value =
            rv_complex(creal(sums[chan]) * scale, cimag(sums[chan]) * im_scale + 0.0);
        if (layout->is_double)
            ((double complex *)tile->values)[at] = value;
        else
            ((float complex *)tile->values)[at] = (float complex)value;
        tile->weights[at] = weight;
    }
}

static void deliver_tones(const rv_totals *t, const rv_open_scan *scan, const rv_signal *signal,
                          int input, rv_tone *tones)
{
    int max_tones = scan->plan->vlbi.max_tones;
    double weight = t->weights[rv_group_pair(input, input)];
    memset(tones, 0, (size_t)max_tones * sizeof *tones);
    for (int i = 0; weight > 0 && i < signal->comb.n_tones; i++) {
        double complex mean =
            t->tones[input * max_tones + i] / (weight * scan->feeds[signal->feed].n_points);
        tones[i] = (rv_tone){signal->comb.first_hz + i * signal->comb.spacing_hz,
                             (float)creal(mean), (float)-cimag(mean)};
    }
}

void rv_totals_deliver(const rv_totals *t, const rv_open_scan *scan, int band, rv_tile *tile,
                       rv_tone *tones)
{
    const rv_vlbi_plan *plan = scan->plan;
    const rv_layout *layout = plan->layout;
    const rv_signal *signals = rv_band_signals(scan, band);
    int n_inputs = rv_axes_n_inputs(&plan->axes), place = band % plan->tile_bands;
    level levels[2 * RV_MAX_VLBI_STATIONS] = {{0}};
    for (int i = 0; i < n_inputs; i++) {
        levels[i] = level_of(t, scan, &signals[i], i);
        if (tones)
            deliver_tones(t, scan, &signals[i], i,
                          tones + (size_t)(place * n_inputs + i) * (size_t)plan->vlbi.max_tones);
    }
    size_t n_products = (size_t)layout->row_products;
    for (size_t row = 0; row < (size_t)layout->n_rows; row++) {
        size_t chan = row * (size_t)plan->output.tile_chans + (size_t)(place * plan->axes.n_chans);
        for (size_t p = 0; p < n_products; p++)
            deliver_product(t, plan, layout->products[row * n_products + p], levels,
                            chan * n_products + p, tile);
    }
}
