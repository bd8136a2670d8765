/* Finds the antennas and scans of a table, whose rows may be in any order. */
#include "fringe/survey.h"

#include "base/memory.h"
#include "base/text.h"

#include <erfam.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { ROWS_AT_ONCE = 2048, MAX_SCANS = 1 << 16 };

static const double LONG_GAP_S = 5, GAP_INTEGRATIONS = 2.5;

typedef struct {
    rv_survey *survey;
    const rv_fringe_options *options;
    int latest;         /* the scan of the last row */
    rv_fringe_scan all; /* spans every row so far, and has their highest listed number */
    bool *chosen;

    /* While scans are cut: the intervals, and the first of each scan's. */
    rv_fringe_scan *parts;
    int *first_parts;
} walk;

/* Where an antenna is in the list, or would be. */
static int antenna_place(const rv_survey *s, int32_t number)
{
    int low = 0;
    for (int high = s->n_antennas; low < high;) {
        int middle = (low + high) / 2;
        if (s->antennas[middle].number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int rv_survey_antenna(const rv_survey *s, int32_t number)
{
    int a = antenna_place(s, number);
    return a < s->n_antennas && s->antennas[a].number == number ? a : -1;
}

static rv_status see_antenna(rv_survey *s, int32_t number, rv_error *err)
{
    if (rv_survey_antenna(s, number) >= 0)
        return RV_OK;
    if (s->n_antennas == RV_VIS_MAX_ANTENNAS)
        return rv_fail(err, RV_INPUT,
                       "%s: it has more than %d antennas. Select some with pyuvdata.",
                       s->table->path, RV_VIS_MAX_ANTENNAS);
    if (!rv_grow(&s->antennas, (size_t)s->n_antennas, sizeof *s->antennas))
        return rv_out_of_memory(err);
    int place = antenna_place(s, number);
    rv_table_antenna *antenna = &s->antennas[place];
    memmove(antenna + 1, antenna, (size_t)(s->n_antennas++ - place) * sizeof *antenna);
    antenna->number = number;
    snprintf(antenna->name, sizeof antenna->name, "%d", (int)number);
    for (int i = 0; i < s->table->n_antennas; i++)
        if (s->table->antennas[i].number == number && *s->table->antennas[i].name)
            *antenna = s->table->antennas[i];
    return RV_OK;
}

bool rv_scan_holds(const rv_fringe_scan *scan, const rv_row *row)
{
    return row->source == scan->source && row->scan == scan->listed && row->jd >= scan->first_jd &&
           row->jd <= scan->last_jd;
}

rv_instant rv_scan_middle(const rv_fringe_scan *scan)
{
    const double unix_epoch_jd = 2440587.5;
    rv_instant t;
    if (!rv_instant_of_unix((rv_scan_middle_jd(scan) - unix_epoch_jd) * ERFA_DAYSEC, &t))
        return (rv_instant){0};
    return rv_instant_plus((rv_instant){t.gps_s, 0}, round(t.fraction_s * 1e4) / 1e4);
}

const char *rv_scan_source_name(const rv_survey *survey, const rv_fringe_scan *scan)
{
    const rv_table_source *source = rv_table_source_of(survey->table, scan->source);
    return source ? source->name : "";
}

static rv_fringe_scan scan_of_row(const rv_row *row, int64_t index)
{
    double integration_s = isfinite(row->integration_s) ? fmax(row->integration_s, 0) : 0;
    return (rv_fringe_scan){0,       row->source,   row->scan,         row->jd,
                            row->jd, integration_s, {index, index + 1}};
}

static bool are_one(const rv_fringe_scan *a, const rv_fringe_scan *b)
{
    double integration_s = fmax(a->integration_s, b->integration_s);
    double gap_s = fmax(a->first_jd - b->last_jd, b->first_jd - a->last_jd) * ERFA_DAYSEC;
    double longest_s = a->listed || integration_s == 0 ? RV_MAX_GAP_S : LONG_GAP_S;
    return a->source == b->source && a->listed == b->listed &&
           gap_s <= fmax(longest_s, GAP_INTEGRATIONS * integration_s);
}

static void join(rv_fringe_scan *to, const rv_fringe_scan *from)
{
    to->first_jd = fmin(to->first_jd, from->first_jd);
    to->last_jd = fmax(to->last_jd, from->last_jd);
    to->integration_s = fmax(to->integration_s, from->integration_s);
    to->rows.first = RV_MIN(to->rows.first, from->rows.first);
    to->rows.end = RV_MAX(to->rows.end, from->rows.end);
}

/* Rows mostly come in order, and then a new scan is known without a search. */
static bool is_past_all(walk *w, const rv_fringe_scan *own)
{
    rv_fringe_scan *all = &w->all;
    double longest_s =
        fmax(RV_MAX_GAP_S, GAP_INTEGRATIONS * fmax(all->integration_s, own->integration_s));
    bool is_past =
        own->listed > all->listed || (own->first_jd - all->last_jd) * ERFA_DAYSEC > longest_s;
    join(all, own);
    all->listed = RV_MAX(all->listed, own->listed);
    return is_past;
}

static rv_status see_row(walk *w, const rv_row *row, int64_t index, rv_error *err)
{
    rv_survey *s = w->survey;
    if (!(row->jd > 2e6 && row->jd < 3e6))
        return rv_fail(err, RV_INPUT, "%s: row %lld has an impossible date. Write the file again.",
                       s->table->path, (long long)index);
    RV_TRY(see_antenna(s, row->antennas[0], err));
    RV_TRY(see_antenna(s, row->antennas[1], err));
    rv_fringe_scan own = scan_of_row(row, index);
    int n_candidates = is_past_all(w, &own) ? 0 : s->n_scans;
    for (int i = 0; i < n_candidates; i++, w->latest = (w->latest + 1) % s->n_scans) {
        if (are_one(&s->scans[w->latest], &own)) {
            join(&s->scans[w->latest], &own);
            return RV_OK;
        }
    }
    if (s->n_scans == MAX_SCANS)
        return rv_fail(err, RV_INPUT, "%s: it has more than %d scans. Select some with pyuvdata.",
                       s->table->path, MAX_SCANS);
    if (!rv_grow(&s->scans, (size_t)s->n_scans, sizeof own))
        return rv_out_of_memory(err);
    s->scans[w->latest = s->n_scans++] = own;
    return RV_OK;
}

static rv_status walk_rows(walk *w, rv_status (*see)(walk *, const rv_row *, int64_t, rv_error *),
                           rv_error *err)
{
    rv_table *t = w->survey->table;
    w->latest = 0;
    for (int64_t first = 0; first < t->n_rows; first += ROWS_AT_ONCE) {
        rv_row rows[ROWS_AT_ONCE];
        int64_t n = RV_MIN(t->n_rows - first, ROWS_AT_ONCE);
        RV_TRY(rv_fringe_report(w->options, 0, err));
        RV_TRY(t->ops->read_rows(t, first, (size_t)n, rows, err));
        for (int64_t i = 0; i < n; i++)
            RV_TRY(see(w, &rows[i], first + i, err));
    }
    return RV_OK;
}

static int by_start(const void *a, const void *b)
{
    const rv_fringe_scan *x = a, *y = b;
    return x->first_jd != y->first_jd ? RV_ORDER(x->first_jd, y->first_jd)
                                      : RV_ORDER(x->rows.first, y->rows.first);
}

/* Rows that came out of order may have closed a gap. */
static void merge_scans(rv_survey *s)
{
    qsort(s->scans, (size_t)s->n_scans, sizeof *s->scans, by_start);
    int n_kept = 0;
    for (int i = 0; i < s->n_scans; i++) {
        int j = n_kept - 1;
        while (j >= 0 && !are_one(&s->scans[j], &s->scans[i]))
            j--;
        if (j >= 0) {
            join(&s->scans[j], &s->scans[i]);
        } else {
            s->scans[i].number = s->scans[i].listed ? s->scans[i].listed : n_kept + 1;
            s->scans[n_kept++] = s->scans[i];
        }
    }
    s->n_scans = n_kept;
}

static rv_status refuse_scans(const rv_survey *s, const char *option, const char *text,
                              rv_error *err)
{
    char scans[512] = "";
    for (int i = 0; i < s->n_scans; i++)
        rv_append(scans, sizeof scans, "%s%d (%s)", i ? ", " : "", s->scans[i].number,
                  rv_scan_source_name(s, &s->scans[i]));
    return rv_fail(err, RV_USAGE, "%s '%s': it selects nothing of %s, whose scans are %s.", option,
                   text, s->table->path, scans);
}

static rv_status choose_numbers(void *context, const char *item, rv_error *err)
{
    walk *w = context;
    const rv_survey *s = w->survey;
    int first, last;
    bool is_range = rv_parse_range(item, &first, &last), has_any = false;
    for (int i = 0; is_range && i < s->n_scans; i++)
        if (s->scans[i].number >= first && s->scans[i].number <= last)
            has_any = w->chosen[i] = true;
    return has_any ? RV_OK : refuse_scans(s, "--scan", item, err);
}

static rv_status choose_scans(walk *w, rv_error *err)
{
    rv_survey *s = w->survey;
    const char *list = w->options->scans, *source = w->options->source;
    if (!(w->chosen = calloc((size_t)s->n_scans + 1, sizeof *w->chosen)))
        return rv_out_of_memory(err);
    if (list)
        RV_TRY(rv_parse_list("--scan", list, choose_numbers, w, err));
    int n_kept = 0;
    for (int i = 0; i < s->n_scans; i++)
        if ((!list || w->chosen[i]) &&
            (!source || strcasecmp(source, rv_scan_source_name(s, &s->scans[i])) == 0))
            s->scans[n_kept++] = s->scans[i];
    if (n_kept == 0)
        return refuse_scans(s, "--source", source, err);
    s->n_scans = n_kept;
    return RV_OK;
}

/* Intervals count from the start of a scan's first integration. */
static double interval_of(const walk *w, const rv_fringe_scan *scan, double jd)
{
    return floor(((jd - scan->first_jd) * ERFA_DAYSEC + scan->integration_s / 2) /
                 w->options->interval_s);
}

static rv_status see_row_again(walk *w, const rv_row *row, int64_t index, rv_error *err)
{
    (void)err;
    const rv_survey *s = w->survey;
    for (int i = 0; i < s->n_scans; i++, w->latest = (w->latest + 1) % s->n_scans) {
        const rv_fringe_scan *scan = &s->scans[w->latest];
        if (!rv_scan_holds(scan, row))
            continue;
        rv_fringe_scan own = scan_of_row(row, index);
        rv_fringe_scan *part =
            &w->parts[w->first_parts[w->latest] + (int)interval_of(w, scan, row->jd)];
        if (part->rows.end == 0)
            *part = own;
        join(part, &own);
        part->number = scan->number;
        break;
    }
    return RV_OK;
}

static rv_status cut_scans(walk *w, rv_error *err)
{
    rv_survey *s = w->survey;
    double n_parts = 0;
    if (!(w->first_parts = calloc((size_t)s->n_scans + 1, sizeof *w->first_parts)))
        return rv_out_of_memory(err);
    for (int i = 0; i < s->n_scans && n_parts <= MAX_SCANS; i++) {
        w->first_parts[i] = (int)n_parts;
        n_parts += interval_of(w, &s->scans[i], s->scans[i].last_jd) + 1;
    }
    if (!(n_parts <= MAX_SCANS))
        return rv_fail(err, RV_USAGE,
                       "--time-res cuts %s into more than %d intervals. Lengthen it.",
                       s->table->path, MAX_SCANS);
    if (!(w->parts = calloc((size_t)n_parts + 1, sizeof *w->parts)))
        return rv_out_of_memory(err);
    RV_TRY(walk_rows(w, see_row_again, err));
    free(s->scans);
    s->scans = w->parts;
    w->parts = NULL;
    s->n_scans = 0;
    for (int i = 0; i < (int)n_parts; i++)
        if (s->scans[i].rows.end > 0)
            s->scans[s->n_scans++] = s->scans[i];
    return RV_OK;
}

rv_status rv_survey_scans(rv_survey *s, const rv_fringe_options *options, rv_error *err)
{
    walk w = {.survey = s, .options = options};
    RV_TRY(walk_rows(&w, see_row, err));
    merge_scans(s);
    rv_status st = choose_scans(&w, err);
    if (st == RV_OK && options->interval_s > 0)
        st = cut_scans(&w, err);
    free(w.chosen);
    free(w.parts);
    free(w.first_parts);
    return st;
}
