#include "compare/align.h"

#include <math.h>
#include <stdlib.h>

/* Two roundings of one date may be neighbouring doubles, which are 2^-31 days apart. */
static const double SAME_JD = 0x1.8p-31;

/* As a fraction of a channel's width. */
static const double SAME_FREQUENCY = 1e-3;

typedef struct {
    double key;
    int index;
} keyed;

/* One side's axis. With neither array, an element's key is its index. */
typedef struct {
    int count;
    const int64_t *numbers;
    const double *reals;
} axis;

static int by_key(const void *left, const void *right)
{
    const keyed *a = left, *b = right;
    return a->key != b->key ? RV_ORDER(a->key, b->key) : RV_ORDER(a->index, b->index);
}

static int by_first_side(const void *a, const void *b)
{
    return RV_ORDER(*(const int *)a, *(const int *)b);
}

static keyed *sorted_keys(axis x)
{
    keyed *keys = calloc((size_t)x.count, sizeof *keys);
    if (!keys)
        return NULL;
    for (int i = 0; i < x.count; i++)
        keys[i] = (keyed){x.numbers ? (double)x.numbers[i] : x.reals ? x.reals[i] : i, i};
    qsort(keys, (size_t)x.count, sizeof *keys, by_key);
    return keys;
}

static rv_status match(rv_matches *m, rv_match_by by, axis a, axis b, double slack, rv_error *err)
{
    free(m->pairs);
    *m = (rv_matches){by, 0, calloc((size_t)RV_MIN(a.count, b.count), sizeof *m->pairs)};
    keyed *left = sorted_keys(a), *right = sorted_keys(b);
    bool has_memory = m->pairs && left && right;
    for (int i = 0, j = 0; has_memory && i < a.count && j < b.count;) {
        if (fabs(left[i].key - right[j].key) <= slack) {
            m->pairs[m->count][0] = left[i++].index;
            m->pairs[m->count++][1] = right[j++].index;
        } else if (left[i].key < right[j].key) {
            i++;
        } else {
            j++;
        }
    }
    free(left);
    free(right);
    if (!has_memory)
        return rv_out_of_memory(err);
    qsort(m->pairs, (size_t)m->count, sizeof *m->pairs, by_first_side);
    return RV_OK;
}

/* An X-engine's antennas have places but no numbers. If the other side has just as many, with gaps
 * between their numbers, those were packed into these places. */
static bool is_packed(const rv_vis_reader *capture, const rv_vis_reader *other)
{
    bool has_gaps = false;
    for (int a = 0; a < other->n_antennas; a++)
        has_gaps |= other->antennas[a] >= other->n_antennas;
    return !capture->freqs_hz && capture->n_antennas == other->n_antennas && has_gaps;
}

static rv_status match_antennas(rv_matches *m, const rv_vis_reader *a, const rv_vis_reader *b,
                                rv_error *err)
{
    bool by_number = a->has_timestamps == b->has_timestamps && !is_packed(a, b) && !is_packed(b, a);
    return match(m, by_number ? RV_BY_NUMBER : RV_BY_ORDER,
                 (axis){a->n_antennas, by_number ? a->antennas : NULL, NULL},
                 (axis){b->n_antennas, by_number ? b->antennas : NULL, NULL}, 0, err);
}

static rv_status match_chans(rv_matches *m, const rv_vis_reader *a, const rv_vis_reader *b,
                             rv_error *err)
{
    if (a->has_timestamps != b->has_timestamps)
        return match(m, RV_BY_ORDER, (axis){.count = a->n_chans}, (axis){.count = b->n_chans}, 0,
                     err);
    if (a->freqs_hz && b->freqs_hz)
        RV_TRY(match(m, RV_BY_FREQUENCY, (axis){a->n_chans, NULL, a->freqs_hz},
                     (axis){b->n_chans, NULL, b->freqs_hz},
                     SAME_FREQUENCY * fmin(a->width_hz, b->width_hz), err));
    if (m->count || !a->has_timestamps)
        return RV_OK;
    return match(m, RV_BY_NUMBER, (axis){a->n_chans, a->chans, NULL},
                 (axis){b->n_chans, b->chans, NULL}, 0, err);
}

static rv_status check_kinds(const rv_vis_reader *a, const rv_vis_reader *b, rv_error *err)
{
    if (a->scale == RV_SCALE_MEANS && b->scale == RV_SCALE_SUMS)
        return rv_fail(err, RV_INPUT,
                       "%s holds means, but %s holds sums. Make it again with --raw --precision "
                       "double.",
                       a->path, b->path);
    if (a->has_timestamps && b->has_timestamps && a->average > b->average)
        return rv_fail(err, RV_INPUT,
                       "%s adds %lld channels into one, but %s adds %lld. Make it again with "
                       "--average %lld.",
                       a->path, (long long)a->average, b->path, (long long)b->average,
                       (long long)b->average);
    return RV_OK;
}

static void explain(const rv_alignment *alignment, const rv_vis_reader *a, const rv_vis_reader *b,
                    rv_notes *notes)
{
    if (alignment->dumps_by == RV_BY_ORDER)
        rv_note(notes, RV_NOTE,
                "%s has no F-engine time stamps, so dumps, channels and antennas are matched by "
                "their order.",
                (a->has_timestamps ? b : a)->path);
    else if (alignment->antennas.by == RV_BY_ORDER)
        rv_note(notes, RV_NOTE,
                "antennas are matched by their order, since both sides have %d but number them "
                "differently.",
                a->n_antennas);
    if (a->step && b->step && a->step != b->step)
        rv_note(notes, RV_WARNING,
                "dumps are %lld ADC samples apart in %s, but %lld in %s. Unless dumps were lost, "
                "correlate with the same --spectra.",
                (long long)a->step, a->path, (long long)b->step, b->path);
}

rv_status rv_align(rv_alignment *alignment, rv_vis_reader *const sides[2], rv_notes *notes,
                   rv_error *err)
{
    const rv_vis_reader *a = sides[0], *b = sides[1];
    *alignment = (rv_alignment){.dumps_by = a->has_timestamps != b->has_timestamps ? RV_BY_ORDER
                                            : a->has_timestamps                    ? RV_BY_TIMESTAMP
                                                                                   : RV_BY_TIME};
    RV_TRY(check_kinds(a, b, err));
    RV_TRY(check_kinds(b, a, err));
    RV_TRY(match_antennas(&alignment->antennas, a, b, err));
    RV_TRY(match_chans(&alignment->chans, a, b, err));
    if (!alignment->antennas.count || !alignment->chans.count)
        return rv_fail(err, RV_INPUT,
                       "%s and %s have no %s in common, so nothing was compared. Make both from "
                       "the same %s.",
                       a->path, b->path, alignment->chans.count ? "antenna" : "channel",
                       alignment->chans.count ? "antennas" : "bands, at the same resolution");
    explain(alignment, a, b, notes);
    return RV_OK;
}

int rv_order_dumps(const rv_alignment *alignment, const rv_dump *a, const rv_dump *b)
{
    if (alignment->dumps_by == RV_BY_TIMESTAMP)
        return RV_ORDER(a->timestamp, b->timestamp);
    if (alignment->dumps_by == RV_BY_TIME)
        return fabs(a->jd - b->jd) < SAME_JD ? 0 : RV_ORDER(a->jd, b->jd);
    return RV_ORDER(a->index, b->index);
}

const char *rv_match_name(rv_match_by by)
{
    static const char *const names[] = {"order", "number", "frequency", "timestamp", "time"};
    return names[by];
}

void rv_alignment_free(rv_alignment *alignment)
{
    free(alignment->antennas.pairs);
    free(alignment->chans.pairs);
}
