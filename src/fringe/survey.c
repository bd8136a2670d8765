#include "fringe/survey.h"

#include "base/text.h"
#include "formats/formats.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

rv_status rv_fringe_report(const rv_fringe_options *options, double fraction_done, rv_error *err)
{
    if (!options->progress || options->progress(fraction_done))
        return RV_OK;
    return rv_fail(err, RV_STOPPED, "stopped by a signal. Nothing was written.");
}

const char *rv_product_name(int code)
{
    static const char *const names[] = {"YX", "XY", "YY", "XX", "LR", "RL", "LL",
                                        "RR", "?",  "I",  "Q",  "U",  "V"};
    return code >= -8 && code <= 4 ? names[code + 8] : "?";
}

int rv_product_hand(int code, int end)
{
    return code < 0 && code >= -8 && strchr("LY", rv_product_name(code)[end]);
}

/* What a product is called when the antennas change places. */
static int reversed(int code)
{
    return code - rv_product_hand(code, 1) + rv_product_hand(code, 0);
}

int rv_survey_antenna_named(const rv_survey *survey, const char *name)
{
    for (int a = 0; a < survey->n_antennas; a++)
        if (strcasecmp(survey->antennas[a].name, name) == 0)
            return a;
    return -1;
}

rv_status rv_survey_refuse_antenna(const rv_survey *survey, const char *option, const char *name,
                                   rv_error *err)
{
    char names[256] = "";
    for (int a = 0; a < survey->n_antennas; a++)
        rv_append(names, sizeof names, "%s%s", a ? ", " : "", survey->antennas[a].name);
    return rv_fail(err, RV_USAGE, "%s '%s': not in %s, whose antennas are %s.", option, name,
                   survey->table->path, names);
}

typedef struct {
    rv_survey *survey;
    bool antennas[RV_VIS_MAX_ANTENNAS];
    bool products[2 * RV_VIS_PRODUCTS];
    int codes[2 * RV_VIS_PRODUCTS], n_codes;
} choice;

static rv_status choose_antenna(void *context, const char *item, rv_error *err)
{
    choice *c = context;
    int a = rv_survey_antenna_named(c->survey, item);
    if (a < 0)
        return rv_survey_refuse_antenna(c->survey, "--select-antennas", item, err);
    c->antennas[a] = true;
    return RV_OK;
}

/* One name, or two with a dash between them. Names may hold dashes too. */
static rv_status choose_baseline(void *context, const char *item, rv_error *err)
{
    rv_survey *s = ((choice *)context)->survey;
    int a = rv_survey_antenna_named(s, item), b = -1;
    for (const char *dash = item; a < 0 && (dash = strchr(dash + 1, '-'));) {
        char first[sizeof s->antennas->name];
        snprintf(first, sizeof first, "%.*s", (int)(dash - item), item);
        b = rv_survey_antenna_named(s, dash + 1);
        a = b < 0 ? -1 : rv_survey_antenna_named(s, first);
    }
    if (a < 0)
        return rv_survey_refuse_antenna(s, "--baselines", item, err);
    for (int other = 0; other < s->n_antennas; other++)
        s->chosen_pairs[rv_pair(RV_MIN(a, other), RV_MAX(a, other))] |= b < 0 || other == b;
    return RV_OK;
}

static rv_status choose_pairs(choice *c, const rv_fringe_options *options, rv_error *err)
{
    rv_survey *s = c->survey;
    bool *chosen = s->chosen_pairs = calloc(rv_pair(0, s->n_antennas) + 1, sizeof *chosen);
    if (!chosen)
        return rv_out_of_memory(err);
    if (options->antennas)
        RV_TRY(rv_parse_list("--select-antennas", options->antennas, choose_antenna, c, err));
    if (options->baselines)
        RV_TRY(rv_parse_list("--baselines", options->baselines, choose_baseline, c, err));
    bool has_any = false;
    for (int b = 0; b < s->n_antennas; b++) {
        chosen[rv_pair(b, b)] = false;
        for (int a = 0; a < b; a++) {
            bool wanted = (!options->baselines || chosen[rv_pair(a, b)]) &&
                          (!options->antennas || (c->antennas[a] && c->antennas[b]));
            chosen[rv_pair(a, b)] = wanted;
            chosen[rv_pair(a, a)] |= wanted;
            chosen[rv_pair(b, b)] |= wanted;
            has_any |= wanted;
        }
    }
    if (!has_any)
        return rv_fail(err, s->n_antennas > 1 ? RV_USAGE : RV_INPUT,
                       "%s: there is no baseline to search. A fringe needs two antennas.",
                       s->table->path);
    return RV_OK;
}

static int place_of(const int *codes, int count, int code)
{
    for (int i = 0; i < count; i++)
        if (codes[i] == code)
            return i;
    return -1;
}

static rv_status choose_product(void *context, const char *item, rv_error *err)
{
    choice *c = context;
    char names[64] = "";
    for (int i = 0; i < c->n_codes; i++) {
        if (strcasecmp(item, rv_product_name(c->codes[i])) == 0) {
            c->products[i] = true;
            return RV_OK;
        }
        rv_append(names, sizeof names, "%s%s", i ? ", " : "", rv_product_name(c->codes[i]));
    }
    return rv_fail(err, RV_USAGE, "--pols '%s': not in %s, which has %s.", item,
                   c->survey->table->path, names);
}

static rv_status choose_products(choice *c, const char *list, rv_error *err)
{
    rv_survey *s = c->survey;
    const rv_table *t = s->table;
    for (int i = 0; i < 2 * t->n_products; i++) {
        int code = i < t->n_products ? t->products[i] : reversed(t->products[i - t->n_products]);
        if (place_of(c->codes, c->n_codes, code) < 0)
            c->codes[c->n_codes++] = code;
    }
    if (list)
        RV_TRY(rv_parse_list("--pols", list, choose_product, c, err));
    for (int i = 0; i < c->n_codes && s->n_products < RV_VIS_PRODUCTS; i++)
        if (!list || c->products[i])
            s->products[s->n_products++] = c->codes[i];
    for (int p = 0; p < t->n_products; p++) {
        s->places[0][p] = place_of(s->products, s->n_products, t->products[p]);
        s->places[1][p] = place_of(s->products, s->n_products, reversed(t->products[p]));
    }
    return RV_OK;
}

static void read_record(rv_survey *s, const rv_fringe_options *options)
{
    size_t i;
    const json_t *tones, *correction;
    s->has_sums = json_is_true(json_object_get(s->table->record, "raw"));
    json_array_foreach(json_object_get(s->table->record, "corrections"), i, correction)
        s->is_rescaled |=
            json_is_string(correction) && !strcmp(json_string_value(correction), "van_vleck");
    if (options->comb.spacing_hz > 0)
        s->combs[s->n_combs++] = options->comb;
    json_array_foreach(json_object_get(s->table->record, "tones"), i, tones) {
        rv_comb comb = {json_number_value(json_object_get(tones, "spacing_hz")),
                        json_number_value(json_object_get(tones, "base_hz"))};
        if (comb.spacing_hz >= 1 && s->n_combs < RV_MAX_COMBS && !(options->comb.spacing_hz > 0))
            s->combs[s->n_combs++] = comb;
    }
}

rv_status rv_survey_open(rv_survey *s, const rv_fringe_options *options, rv_error *err)
{
    choice c = {.survey = s};
    RV_TRY(rv_table_open(&s->table, options->path, err));
    read_record(s, options);
    RV_TRY(rv_survey_bands(s, options->bands, err));
    RV_TRY(choose_products(&c, options->products, err));
    RV_TRY(rv_survey_scans(s, options, err));
    return choose_pairs(&c, options, err);
}

void rv_survey_free(rv_survey *s)
{
    if (s->table)
        s->table->ops->free(s->table);
    free(s->antennas);
    free(s->chosen_pairs);
    free(s->scans);
    free(s->bands);
    free(s->chan_bins);
}
