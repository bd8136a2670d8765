/* Lays each band's channels on a grid. */
#include "fringe/survey.h"

#include "base/robust.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_BANDS = 1 << 16 };

typedef struct {
    const rv_table *table;
    rv_fringe_band *bands;
    bool *chosen;
    int n_bands;
} listing;

static rv_status choose_bands(void *context, const char *item, rv_error *err)
{
    listing *l = context;
    int first, last;
    bool is_range = rv_parse_range(item, &first, &last), has_any = false;
    char ids[256] = "";
    for (int b = 0; b < l->n_bands; b++) {
        if (is_range && l->bands[b].id >= first && l->bands[b].id <= last)
            has_any = l->chosen[b] = true;
        rv_append(ids, sizeof ids, "%s%d", b ? ", " : "", l->bands[b].id);
    }
    return has_any ? RV_OK
                   : rv_fail(err, RV_USAGE, "--bands '%s': not in %s, whose bands are %s.", item,
                             l->table->path, ids);
}

/* Of channels [first, end). The step is their usual spacing. */
static rv_status lay_band(rv_survey *s, int id, int first, int end, rv_error *err)
{
    const rv_table *t = s->table;
    double *steps_hz = calloc((size_t)(end - first) + 1, sizeof *steps_hz);
    if (!steps_hz)
        return rv_out_of_memory(err);
    double low_hz = INFINITY, high_hz = -INFINITY, sum_hz = 0;
    for (int c = first; c < end; c++) {
        low_hz = fmin(low_hz, t->freqs_hz[c]);
        high_hz = fmax(high_hz, t->freqs_hz[c]);
        sum_hz += t->freqs_hz[c] + t->widths_hz[c];
        steps_hz[c - first] =
            c > first ? fabs(t->freqs_hz[c] - t->freqs_hz[c - 1]) : t->widths_hz[c];
    }
    double step_hz = fabs(sum_hz) < 1e24 ? rv_median(steps_hz, end - first) : NAN;
    double n_bins = round((high_hz - low_hz) / step_hz) + 1;
    free(steps_hz);
    if (!(step_hz > 1e-6 && s->n_bins + n_bins <= RV_VIS_MAX_CHANS))
        return rv_fail(err, RV_INPUT,
                       "%s: the channels of band %d do not lie on a grid of at most 2^24. Leave it "
                       "out with --bands, or write the file with a spectral window for each run.",
                       t->path, id);
    for (int c = first; c < end; c++)
        s->chan_bins[c] = s->n_bins + (int)lround((t->freqs_hz[c] - low_hz) / step_hz);
    rv_fringe_band *band = &s->bands[s->n_bands++];
    *band = (rv_fringe_band){id, s->n_bins, (int)n_bins, low_hz, step_hz};
    s->n_bins += rv_band_padded_bins(band);
    return RV_OK;
}

static rv_status lay_bands(rv_survey *s, listing *l, const char *list, rv_error *err)
{
    const rv_table *t = s->table;
    const json_t *ids = json_object_get(t->record, "band_ids");
    for (int b = 0; b < l->n_bands; b++)
        l->bands[b].id = json_array_size(ids) == (size_t)l->n_bands
                             ? (int)json_integer_value(json_array_get(ids, (size_t)b))
                             : b;
    if (list)
        RV_TRY(rv_parse_list("--bands", list, choose_bands, l, err));
    for (int first = 0, end; first < t->n_chans; first = end) {
        int b = t->chan_bands[first];
        for (end = first; end < t->n_chans && t->chan_bands[end] == b; end++)
            s->chan_bins[end] = -1;
        if (!list || l->chosen[b])
            RV_TRY(lay_band(s, l->bands[b].id, first, end, err));
    }
    return RV_OK;
}

rv_status rv_survey_bands(rv_survey *s, const char *list, rv_error *err)
{
    const rv_table *t = s->table;
    listing l = {t, .n_bands = t->chan_bands[t->n_chans - 1] + 1};
    if (l.n_bands > MAX_BANDS)
        return rv_fail(err, RV_INPUT, "%s: it has more than %d bands. Select some with pyuvdata.",
                       t->path, MAX_BANDS);

    /* Placeholders start at zero. */
    s->has_sky_frequencies = true;
    for (int c = 0; c < t->n_chans; c++)
        s->has_sky_frequencies &= t->freqs_hz[c] > t->widths_hz[c];

    l.bands = s->bands = calloc((size_t)l.n_bands, sizeof *s->bands);
    l.chosen = calloc((size_t)l.n_bands, sizeof *l.chosen);
    s->chan_bins = calloc((size_t)t->n_chans, sizeof *s->chan_bins);
    rv_status st =
        l.bands && l.chosen && s->chan_bins ? lay_bands(s, &l, list, err) : rv_out_of_memory(err);
    free(l.chosen);
    return st;
}
