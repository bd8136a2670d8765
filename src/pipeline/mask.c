/* Which channels of a block are masked. */
#include "pipeline/cleaner.h"

#include "base/arith.h"
#include "base/robust.h"

#include <math.h>
#include <stdlib.h>

enum { OUTLIER_SIGMAS = 8, FEWEST_CHANS = 8 };

static bool parse_band(const char *item, double *low_hz, double *high_hz)
{
    char low[48];
    size_t length = strcspn(item, ":-");
    const char *high = item[length] ? item + length + 1 : item;
    snprintf(low, sizeof low, "%.*s", (int)length, item);
    return rv_parse_signed(high, RV_HERTZ, NULL, high_hz) &&
           rv_parse_signed(low, RV_HERTZ, high + strspn(high, "0123456789."), low_hz) &&
           *low_hz <= *high_hz;
}

static rv_status mask_item(void *context, const char *item, rv_error *err)
{
    const rv_cleaner *c = context;
    const rv_spectra_facts *f = &c->spectra->facts;
    int first, last;
    double low_hz, high_hz;
    if (rv_parse_range(item, &first, &last) && last < f->n_chans) {
        for (int i = first; i <= last; i++)
            c->chans[c->spectra->stretches->ascends ? f->n_chans - 1 - i : i].is_listed = true;
        return RV_OK;
    }
    if (!parse_band(item, &low_hz, &high_hz))
        return rv_fail(
            err, RV_USAGE,
            "--mask '%s': expected channels from 0 to %d, as in 0-15,300; or frequencies, "
            "as in 1200-1210MHz.",
            item, f->n_chans - 1);
    for (int i = 0; i < f->n_chans; i++)
        c->chans[i].is_listed |=
            rv_spectra_hz(f, i - 0.5) > low_hz && rv_spectra_hz(f, i + 0.5) <= high_hz;
    return RV_OK;
}

rv_status rv_mask_listed(rv_cleaner *c, rv_error *err)
{
    return c->options->masked ? rv_parse_list("--mask", c->options->masked, mask_item, c, err)
                              : RV_OK;
}

typedef enum { MEAN, VARIANCE, REDNESS, LIKENESS, N_STATISTICS } statistic;

/* Each has unit variance in white noise. */
static double score(const rv_chan_state *chan, statistic which, int n_kept, int n_chunks)
{
    return which == MEAN       ? chan->offset * sqrt(n_kept / chan->variance)
           : which == VARIANCE ? (chan->block_variance / chan->variance - 1) * sqrt(n_kept / 2.0)
           : which == REDNESS  ? (chan->redness - 1) * sqrt(n_chunks / 2.0)
                               : chan->likeness * sqrt(n_kept / 2.0);
}

/* What all channels do together is no outlier, so a broad-band pulse is not masked. */
void rv_mask_outliers(rv_cleaner *c, int n_chunks)
{
    rv_chan_state *end = c->chans + c->spectra->facts.n_chans;
    for (rv_chan_state *chan = c->chans; chan < end; chan++)
        chan->is_masked = chan->is_listed || !(chan->variance > 0 && chan->block_variance > 0);
    for (statistic which = MEAN; !c->options->keeps_outliers && which < N_STATISTICS; which++) {
        int n = 0;
        for (const rv_chan_state *chan = c->chans; chan < end; chan++)
            if (!chan->is_masked)
                c->values[n++] = score(chan, which, c->n_kept, n_chunks);
        if (n < FEWEST_CHANS)
            return;
        rv_spread usual = rv_robust_spread(c->values, n);
        for (rv_chan_state *chan = c->chans; chan < end; chan++)
            chan->is_masked =
                chan->is_masked || fabs(score(chan, which, c->n_kept, n_chunks) - usual.centre) >
                                       OUTLIER_SIGMAS * fmax(usual.sigma, 1);
    }
}
