#include "compare/report.h"

#include <math.h>
#include <stdlib.h>

static json_t *finite_or_null(double value)
{
    return rv_json_real(value + 0.0); /* adding 0 turns -0 into 0 */
}

/* Antennas and channels are numbered as the first side numbers them. */
static json_int_t antenna_number(const rv_differences *d, int antenna)
{
    return d->sides[0]->antennas[d->alignment->antennas.pairs[antenna][0]];
}

static json_int_t chan_number(const rv_differences *d, int chan)
{
    const int *pair = d->alignment->chans.pairs[chan];
    return d->sides[0]->chans ? d->sides[0]->chans[pair[0]] : pair[0];
}

static json_t *value_json(const rv_differences *d, int side, const rv_vis *value)
{
    bool has_weights = d->sides[side]->has_weights;
    return json_pack("{so so so so}", "real", finite_or_null(value->re), "imag",
                     finite_or_null(value->im), "weight",
                     finite_or_null(has_weights ? value->weight : NAN), "flagged",
                     has_weights ? json_boolean(value->flagged) : json_null());
}

static json_t *difference_json(const rv_differences *d, const rv_difference *x)
{
    if (!d->total.n_different)
        return json_null();
    int side = !d->sides[0]->freqs_hz;
    const double *freqs_hz = d->sides[side]->freqs_hz;
    int64_t timestamp = x->dumps[!d->sides[0]->has_timestamps].timestamp;
    const char product[] = {"XY"[x->pols[0]], "XY"[x->pols[1]], '\0'};
    return json_pack(
        "{sI so so sI so s[II] ss so so so}", "dump", (json_int_t)x->dumps[0].index, "timestamp",
        timestamp >= 0 ? json_integer(timestamp) : json_null(), "time_jd",
        finite_or_null(x->dumps[side].jd), "channel", chan_number(d, x->chan), "frequency_hz",
        finite_or_null(freqs_hz ? freqs_hz[d->alignment->chans.pairs[x->chan][side]] : NAN),
        "antennas", antenna_number(d, x->antennas[0]), antenna_number(d, x->antennas[1]), "product",
        product, "a", value_json(d, 0, &x->values[0]), "b", value_json(d, 1, &x->values[1]), "size",
        finite_or_null(x->size));
}

static int by_most_different(const void *left, const void *right)
{
    const rv_score *a = *(const rv_score *const *)left, *b = *(const rv_score *const *)right;
    return a->n_different != b->n_different ? RV_ORDER(b->n_different, a->n_different)
                                            : RV_ORDER(a, b);
}

/* The antennas or channels that have differences, those with most first. */
static json_t *clusters_json(const rv_differences *d, const char *key, const rv_score *scores,
                             int count, json_int_t (*number)(const rv_differences *, int))
{
    const rv_score **ranked = calloc((size_t)count, sizeof(const rv_score *));
    if (!ranked)
        return NULL;
    for (int i = 0; i < count; i++)
        ranked[i] = &scores[i];
    qsort(ranked, (size_t)count, sizeof(const rv_score *), by_most_different);
    json_t *list = json_array();
    for (int i = 0; i < count && ranked[i]->n_different; i++)
        json_array_append_new(list,
                              json_pack("{sI sI sI}", key, number(d, (int)(ranked[i] - scores)),
                                        "n_different", (json_int_t)ranked[i]->n_different,
                                        "n_compared", (json_int_t)ranked[i]->n_compared));
    free(ranked);
    return list;
}

static json_t *side_json(const rv_differences *d, int side, int64_t n_common_dumps)
{
    const rv_vis_reader *r = d->sides[side];
    int64_t n_dumps = r->dump.index + 1;
    json_t *left_out = json_pack(
        "{sI si si sI sI}", "unmatched_dumps", (json_int_t)(n_dumps - n_common_dumps),
        "unmatched_channels", r->n_chans - d->alignment->chans.count, "unmatched_antennas",
        r->n_antennas - d->alignment->antennas.count, "absent_values",
        (json_int_t)d->n_absent[side], "empty_values", (json_int_t)d->n_empty[side]);
    if (r->ops->unused)
        json_object_update_new(left_out, r->ops->unused(r));
    return json_pack("{so ss sI si si so}", "path", rv_json_text(r->path), "format", r->format,
                     "n_dumps", (json_int_t)n_dumps, "n_channels", r->n_chans, "n_antennas",
                     r->n_antennas, "left_out", left_out);
}

json_t *rv_compare_report(const rv_differences *d, int64_t n_common_dumps)
{
    const rv_matches *antennas = &d->alignment->antennas, *chans = &d->alignment->chans;
    const char *verdict = d->total.n_different ? "different"
                          : d->n_tolerated     ? "within tolerance"
                                               : "identical";
    json_t *report = json_pack(
        "{ss sf so so s{ss ss ss} sI si si}", "verdict", verdict, "tolerance", d->tolerance, "a",
        side_json(d, 0, n_common_dumps), "b", side_json(d, 1, n_common_dumps), "matched_by",
        "dumps", rv_match_name(d->alignment->dumps_by), "channels", rv_match_name(chans->by),
        "antennas", rv_match_name(antennas->by), "n_dumps", (json_int_t)n_common_dumps,
        "n_channels", chans->count, "n_antennas", antennas->count);
    json_t *findings = json_pack(
        "{sI sI sI sI sI sI sI so so so so}", "n_compared", (json_int_t)d->total.n_compared,
        "n_different", (json_int_t)d->total.n_different, "n_tolerated", (json_int_t)d->n_tolerated,
        "n_saturated", (json_int_t)d->n_saturated, "n_conjugate", (json_int_t)d->n_conjugate,
        "n_incomplete", (json_int_t)d->n_incomplete, "n_weight_only", (json_int_t)d->n_weight_only,
        "first", difference_json(d, &d->first), "worst", difference_json(d, &d->worst),
        "by_antenna", clusters_json(d, "antenna", d->by_antenna, antennas->count, antenna_number),
        "by_channel", clusters_json(d, "channel", d->by_chan, chans->count, chan_number));
    if (json_object_update_new(report, findings) == 0)
        return report;
    json_decref(report);
    return NULL;
}
