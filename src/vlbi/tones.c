#include "vlbi/tones.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/phasor.h"
#include "vlbi/bands.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_PERIOD = 256, MAX_PERIOD = 1 << 18, MAX_TONES = 4096 };

static int64_t common_factor(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Those strictly inside the band. False if they are too many, or repeat too seldom. */
static bool find_tones(rv_comb *comb, const rv_feed *feed, const rv_recorded_band *c)
{
    static const double inside_hz = 1e-3;
    double spacing_hz = c->tone_spacing_hz, lowest_hz = rv_band_lowest_hz(c);
    *comb = (rv_comb){.spacing_hz = spacing_hz};
    if (!(spacing_hz > 0))
        return true;
    double first = ceil((lowest_hz + inside_hz - c->tone_base_hz) / spacing_hz);
    double count =
        floor((lowest_hz + c->width_hz - inside_hz - c->tone_base_hz) / spacing_hz) - first + 1;
    if (!(count >= 1))
        return true;
    if (count > MAX_TONES || spacing_hz < 1 || spacing_hz > 1e12 ||
        fabs(spacing_hz - round(spacing_hz)) > 1e-6)
        return false;
    int64_t common = common_factor(feed->rate, llround(spacing_hz)), shortest = feed->rate / common;
    int64_t period = shortest * RV_FX_MARGIN / common_factor(shortest, RV_FX_MARGIN);
    period *= rv_ceil_div(LEAST_PERIOD, period);
    if (period > MAX_PERIOD)
        return false;
    comb->n_tones = (int)count;
    comb->period = (int)period;
    comb->first_hz = c->tone_base_hz + first * spacing_hz;
    comb->bin_step = (int)(llround(spacing_hz) / common % shortest * (period / shortest));
    return true;
}

static rv_status plan_feed(rv_vlbi_plan *plan, const rv_feed *feed, rv_error *err)
{
    const rv_setup *setup = feed->setup;
    for (const rv_recorded_band *c = setup->channels; c < setup->channels + setup->n_channels;
         c++) {
        rv_comb comb;
        if (!(c->tone_spacing_hz > 0) || rv_vlbi_band_of(plan, feed, c) < 0)
            continue;
        if (!find_tones(&comb, feed, c))
            return rv_fail(err, RV_INPUT,
                           "%s: %s has tones every %s. The limits are %d tones in a band, and a "
                           "period of %d samples. Check the spacing, or leave out --pcal.",
                           plan->experiment.path, plan->experiment.stations[feed->station].code,
                           rv_quantity_label(c->tone_spacing_hz, RV_HERTZ).text, MAX_TONES,
                           MAX_PERIOD);
        plan->vlbi.max_tones = RV_MAX(plan->vlbi.max_tones, comb.n_tones);
        plan->max_tone_period = RV_MAX(plan->max_tone_period, comb.period);
    }
    return RV_OK;
}

rv_status rv_tones_plan(rv_vlbi_plan *plan, rv_error *err)
{
    if (!plan->options->vlbi.extracts_tones)
        return RV_OK;
    for (const rv_vlbi_scan *scan = plan->scans; scan < plan->scans + plan->n_scans; scan++)
        for (int i = 0; i < scan->n_feeds; i++)
            RV_TRY(plan_feed(plan, &scan->feeds[i], err));
    if (plan->vlbi.max_tones == 0)
        rv_note(plan->notes, RV_WARNING,
                "--pcal: %s puts no tones in these bands, so none are extracted. Give it their "
                "spacing.",
                plan->experiment.path);
    return RV_OK;
}

bool rv_comb_init(rv_comb *comb, const rv_feed *feed, const rv_recorded_band *c,
                  int64_t epoch_gps_s)
{
    if (!find_tones(comb, feed, c) || comb->n_tones == 0)
        return true;
    /* An offset of whole hertz has the same phase at every second. Others are kept in step. */
    int64_t millihertz = llround(1e3 * (comb->first_hz - rv_band_zero_hz(feed, c)));
    comb->turns = -(double)(millihertz % 1000 * (epoch_gps_s % 1000) % 1000) / 1e3;
    comb->step = -(double)millihertz / 1e3 / (double)feed->rate;
    fftwf_complex *example = rv_buffer_new((size_t)comb->period * sizeof *example);
    if (example)
        comb->plan = fftwf_plan_dft_1d(comb->period, example, example, FFTW_FORWARD, FFTW_ESTIMATE);
    free(example);
    return comb->plan;
}

void rv_comb_free(rv_comb *comb)
{
    if (comb->plan)
        fftwf_destroy_plan(comb->plan);
}

void rv_folder_start(rv_folder *f, const rv_comb *comb, int64_t origin)
{
    *f = (rv_folder){comb->n_tones ? comb : NULL, origin, f->bins, .cycle = INT64_MAX};
    if (f->comb) {
        f->turn = rv_phasor(comb->step * comb->period);
        memset(f->bins, 0, 2 * (size_t)comb->period * sizeof *f->bins);
    }
}

size_t rv_folder_factor_floats(int n_points)
{
    return 2 * ((size_t)n_points / LEAST_PERIOD + 3);
}

void rv_folder_add(rv_folder *f, const rv_fx *kernels, rv_fx_samples in, int64_t first,
                   float *factors)
{
    const rv_comb *comb = f->comb;
    int64_t sample = f->origin + first, cycle = rv_floor_div(sample, comb->period);
    int phase = (int)(sample - cycle * comb->period);
    if (cycle == f->cycle + (f->cycle < INT64_MAX))
        f->factor = rv_times(f->factor, f->turn);
    else if (cycle != f->cycle)
        f->factor = rv_phasor(comb->turns + comb->step * (double)(cycle * comb->period));
    f->cycle = cycle;
    for (int end = comb->period - phase, i = 0;; end += comb->period, f->cycle++) {
        factors[i++] = (float)creal(f->factor);
        factors[i++] = (float)cimag(f->factor);
        if (end >= in.count)
            break;
        f->factor = rv_times(f->factor, f->turn);
    }
    kernels->fold(&(rv_fx_fold){in, comb->period, phase, factors, f->bins});
}

void rv_folder_finish(const rv_folder *f, float complex *scratch, double complex *sums)
{
    const rv_comb *comb = f->comb;
    double complex factor = 1, turn = rv_phasor(comb->step);
    for (int p = 0; p < comb->period; p++, factor = rv_times(factor, turn)) {
        const float *bin = f->bins + rv_fx_place(p, 1);
        scratch[p] = (float complex)rv_times(factor, rv_complex(bin[0], bin[RV_FX_LANES]));
    }
    fftwf_execute_dft(comb->plan, scratch, scratch);
    for (int i = 0; i < comb->n_tones; i++)
        sums[i] += scratch[(int64_t)i * comb->bin_step % comb->period];
}
