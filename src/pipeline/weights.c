#include "pipeline/weights.h"

#include <stdlib.h>
#include <string.h>

size_t rv_weigher_bytes(int n_groups, int64_t max_spectra)
{
    return (size_t)(n_groups * max_spectra) * sizeof(int32_t) +
           (size_t)rv_triangle(n_groups) * sizeof(double);
}

bool rv_weigher_init(rv_weigher *w, int n_groups, int spectrum_samples, int64_t max_spectra)
{
    *w = (rv_weigher){n_groups,
                      spectrum_samples,
                      max_spectra,
                      .missing = calloc((size_t)(n_groups * max_spectra), sizeof *w->missing),
                      .totals = calloc((size_t)n_groups, sizeof *w->totals),
                      .lost = calloc((size_t)rv_triangle(n_groups), sizeof *w->lost)};
    return w->missing && w->totals && w->lost;
}

void rv_weigher_forget(rv_weigher *w)
{
    w->chans = (rv_span){0, 0};
}

void rv_weigher_free(rv_weigher *w)
{
    free(w->missing);
    free(w->totals);
    free(w->lost);
}

/* `samples` counts from the start of the spectra being weighed. */
static void mark(rv_weigher *w, int group, rv_span samples)
{
    int32_t *missing = w->missing + group * w->max_spectra;
    int64_t length = w->spectrum_samples;
    if (w->totals[group] == 0)
        memset(missing, 0, (size_t)(w->spectra.end - w->spectra.first) * sizeof *missing);
    w->totals[group] += samples.end - samples.first;
    for (int64_t s = samples.first / length; s * length < samples.end; s++)
        missing[s] +=
            (int32_t)(RV_MIN((s + 1) * length, samples.end) - RV_MAX(s * length, samples.first));
}

/* Marks the losses that touch `chan`, and finds how far either way they stay the same. */
static bool mark_losses(rv_weigher *w, const rv_block *block, int chan)
{
    int64_t first = w->spectra.first * w->spectrum_samples;
    int64_t count = (w->spectra.end - w->spectra.first) * w->spectrum_samples;
    bool any = false;
    w->chans = (rv_span){0, INT32_MAX};
    memset(w->totals, 0, (size_t)w->n_groups * sizeof *w->totals);
    for (size_t i = 0; i < block->n_losses; i++) {
        const rv_loss *loss = &block->losses[i];
        rv_span samples = {RV_MAX(loss->samples.first - first, 0),
                           RV_MIN(loss->samples.end - first, count)};
        if (samples.first >= samples.end)
            continue;
        for (int side = 0; side < 2; side++) {
            int edge = side ? loss->end_chan : loss->first_chan;
            if (edge <= chan)
                w->chans.first = RV_MAX(w->chans.first, edge);
            else
                w->chans.end = RV_MIN(w->chans.end, edge);
        }
        if (loss->first_chan <= chan && chan < loss->end_chan) {
            mark(w, loss->group, samples);
            any = true;
        }
    }
    return any;
}

/* With m = 1 - w, a pair loses m_a + m_b - m_a * m_b. In samples, all of that is whole. */
static double pair_loss(const rv_weigher *w, int a, int b)
{
    int64_t length = w->spectrum_samples, both = 0;
    if (a == b)
        return (double)w->totals[a] / (double)length;
    const int32_t *x = w->missing + a * w->max_spectra, *y = w->missing + b * w->max_spectra;
    for (int64_t s = 0, n = w->totals[a] && w->totals[b] ? w->spectra.end - w->spectra.first : 0;
         s < n; s++)
        both += (int64_t)x[s] * y[s];
    return (double)((w->totals[a] + w->totals[b]) * length - both) / (double)(length * length);
}

const double *rv_weigh(rv_weigher *w, const rv_block *block, int chan, rv_span spectra)
{
    if (chan >= w->chans.first && chan < w->chans.end && spectra.first == w->spectra.first &&
        spectra.end == w->spectra.end)
        return w->answer;
    w->spectra = spectra;
    w->answer = mark_losses(w, block, chan) ? w->lost : NULL;
    for (int a = 0; w->answer && a < w->n_groups; a++)
        for (int b = 0; b <= a; b++)
            w->lost[rv_group_pair(a, b)] = pair_loss(w, a, b);
    return w->answer;
}
