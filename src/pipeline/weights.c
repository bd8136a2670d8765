#include "pipeline/weights.h"

#include <stdlib.h>
#include <string.h>

static size_t count_words(int64_t n_spectra)
{
    return (size_t)rv_ceil_div(n_spectra, 64);
}

size_t rv_weigher_bytes(int n_groups, int64_t max_spectra)
{
    return (size_t)n_groups * ((size_t)max_spectra * sizeof(int32_t) +
                               count_words(max_spectra) * sizeof(uint64_t)) +
           (size_t)rv_triangle(n_groups) * sizeof(double);
}

bool rv_weigher_init(rv_weigher *w, int n_groups, int spectrum_samples, int64_t max_spectra)
{
    size_t n_counts = spectrum_samples > 1 ? (size_t)(n_groups * max_spectra) : 1;
    *w = (rv_weigher){n_groups,
                      spectrum_samples,
                      max_spectra,
                      .touched =
                          calloc((size_t)n_groups * count_words(max_spectra), sizeof *w->touched),
                      .missing = calloc(n_counts, sizeof *w->missing),
                      .totals = calloc((size_t)n_groups, sizeof *w->totals),
                      .lost = calloc((size_t)rv_triangle(n_groups), sizeof *w->lost)};
    return w->touched && w->missing && w->totals && w->lost;
}

void rv_weigher_forget(rv_weigher *w)
{
    w->chans = (rv_span){0, 0};
}

void rv_weigher_free(rv_weigher *w)
{
    free(w->touched);
    free(w->missing);
    free(w->totals);
    free(w->lost);
}

static uint64_t *touched_of(const rv_weigher *w, int group)
{
    return w->touched + (size_t)group * count_words(w->max_spectra);
}

/* `samples` counts from the start of the spectra being weighed. */
static void mark(rv_weigher *w, int group, rv_span samples)
{
    uint64_t *touched = touched_of(w, group);
    int64_t length = w->spectrum_samples;
    rv_span spectra = {samples.first / length, rv_ceil_div(samples.end, length)};
    if (w->totals[group] == 0)
        memset(touched, 0, count_words(w->spectra.end - w->spectra.first) * sizeof *touched);
    w->totals[group] += samples.end - samples.first;
    for (int64_t s = spectra.first; length > 1 && s < spectra.end; s++) {
        int32_t *missing = w->missing + group * w->max_spectra + s;
        *missing =
            (touched[s / 64] >> s % 64 & 1 ? *missing : 0) +
            (int32_t)(RV_MIN((s + 1) * length, samples.end) - RV_MAX(s * length, samples.first));
    }
    for (int64_t s = spectra.first, n; s < spectra.end; s += n) {
        n = RV_MIN(spectra.end - s, 64 - s % 64);
        touched[s / 64] |= UINT64_MAX >> (64 - n) << s % 64;
    }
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

/* The sum over spectra of what one group lacks times what the other does. */
static int64_t overlap(const rv_weigher *w, int a, int b)
{
    const uint64_t *x = touched_of(w, a), *y = touched_of(w, b);
    int64_t sum = 0;
    for (size_t i = 0, n = count_words(w->spectra.end - w->spectra.first); i < n; i++) {
        uint64_t both = x[i] & y[i];
        if (both && w->spectrum_samples == 1)
            sum += __builtin_popcountll(both);
        for (; both && w->spectrum_samples > 1; both &= both - 1) {
            const int32_t *missing = w->missing + 64 * i + __builtin_ctzll(both);
            sum += (int64_t)missing[a * w->max_spectra] * missing[b * w->max_spectra];
        }
    }
    return sum;
}

/* With m = 1 - w, a pair loses m_a + m_b - m_a * m_b. In samples, all of that is whole. */
static double pair_loss(const rv_weigher *w, int a, int b)
{
    int64_t length = w->spectrum_samples;
    if (a == b)
        return (double)w->totals[a] / (double)length;
    int64_t both = w->totals[a] && w->totals[b] ? overlap(w, a, b) : 0;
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
