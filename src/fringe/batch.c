#include "fringe/batch.h"

#include "base/memory.h"
#include "base/robust.h"
#include "fringe/lines.h"

#include <erfam.h>
#include <math.h>
#include <stdlib.h>

enum { ROWS_AT_ONCE = 1 << 14, VALUES_AT_ONCE = 1 << 16, SMALL_GAP_ROWS = 8, MAX_STEPS = 1 << 22 };

static const double DATE_ERROR_S = 60e-6; /* a Julian date resolves 40 us */

/* The place of a row's antennas, or -1 if it is not of this scan. */
static ptrdiff_t pair_of(const rv_fringe_batch *b, const rv_row *row)
{
    int first = rv_survey_antenna(b->survey, RV_MIN(row->antennas[0], row->antennas[1]));
    int second = rv_survey_antenna(b->survey, RV_MAX(row->antennas[0], row->antennas[1]));
    return first >= 0 && second >= 0 && rv_scan_holds(b->scan, row)
               ? (ptrdiff_t)rv_pair(first, second)
               : -1;
}

static rv_status read_rows(rv_fringe_batch *b, int64_t first, int *n, rv_error *err)
{
    *n = (int)RV_MIN(b->scan->rows.end - first, ROWS_AT_ONCE);
    return b->survey->table->ops->read_rows(b->survey->table, first, (size_t)*n, b->rows, err);
}

rv_status rv_fringe_batch_open(rv_fringe_batch *b, const bool *chosen_pairs, rv_error *err)
{
    const rv_survey *s = b->survey;
    int *counts = b->pair_baselines = calloc(rv_pair(0, s->n_antennas) + 1, sizeof *counts);
    b->rows = malloc(ROWS_AT_ONCE * sizeof *b->rows);
    b->read = malloc(sizeof *b->read * VALUES_AT_ONCE * RV_VIS_PRODUCTS);
    b->autos = calloc(2 * (size_t)s->n_antennas + 1, sizeof *b->autos);
    if (!counts || !b->rows || !b->read || !b->autos)
        return rv_out_of_memory(err);
    int n;
    for (int64_t first = b->scan->rows.first; first < b->scan->rows.end; first += n) {
        RV_TRY(read_rows(b, first, &n, err));
        for (int i = 0; i < n; i++) {
            ptrdiff_t pair = pair_of(b, &b->rows[i]);
            if (pair >= 0 && counts[pair] < INT32_MAX)
                counts[pair]++;
        }
    }
    for (int first = 0; first < s->n_antennas; first++) {
        for (int second = first; second < s->n_antennas; second++) {
            size_t pair = rv_pair(first, second);
            int n_rows = first < second && chosen_pairs[pair] ? counts[pair] : 0;
            b->pair_baselines[pair] = n_rows ? b->n_baselines : -1;
            if (n_rows && !rv_grow(&b->baselines, (size_t)b->n_baselines, sizeof *b->baselines))
                return rv_out_of_memory(err);
            if (n_rows)
                b->baselines[b->n_baselines++] =
                    (rv_baseline){{first, second}, n_rows, .least_east_m = INFINITY};
        }
    }
    return RV_OK;
}

static size_t baseline_values(const rv_survey *s, const rv_baseline *baseline)
{
    return (size_t)s->n_products * (size_t)baseline->n_rows * (size_t)s->n_bins;
}

double rv_baseline_bytes(const rv_survey *s, const rv_baseline *baseline)
{
    return (double)(baseline_values(s, baseline) * sizeof(rv_sample) +
                    (size_t)baseline->n_rows * sizeof(rv_moment));
}

double rv_autos_bytes(const rv_survey *s)
{
    int n_chosen = 0;
    for (int a = 0; a < s->n_antennas; a++)
        n_chosen += s->chosen_pairs[rv_pair(a, a)];
    return 2.0 * n_chosen * s->n_bins * (2 * sizeof(double) + sizeof(float));
}

/* Where a row goes: to a place in a baseline, to an antenna's two autocorrelations, or nowhere. */
typedef struct {
    rv_baseline *baseline;
    rv_auto_spectrum *autos;
    int place;
} target;

/* While a baseline loads, its `n_steps` counts its rows. */
static target claim(rv_fringe_batch *b, const rv_row *row)
{
    ptrdiff_t pair = pair_of(b, row);
    if (pair >= 0 && row->is_auto && b->first == 0) {
        rv_auto_spectrum *autos =
            &b->autos[2 * (ptrdiff_t)rv_survey_antenna(b->survey, row->antennas[0])];
        return (target){.autos = autos->power ? autos : NULL};
    }
    int index = pair < 0 ? -1 : b->pair_baselines[pair];
    if (index < b->first || index >= b->end ||
        b->baselines[index].n_steps == b->baselines[index].n_rows)
        return (target){0};
    rv_baseline *baseline = &b->baselines[index];
    int place = baseline->n_steps++;
    baseline->moments[place] =
        (rv_moment){(row->jd - rv_scan_middle_jd(b->scan)) * ERFA_DAYSEC, .place = place};
    baseline->integration_s = fmax(baseline->integration_s, row->integration_s);
    /* The pole of the date lies within 0.01 radians of that of the uvw. */
    double east_m = fabs(row->uvw_m[0]) - 0.01 * (fabs(row->uvw_m[1]) + fabs(row->uvw_m[2]));
    baseline->least_east_m = fmin(baseline->least_east_m, fmax(east_m, 0));
    return (target){.baseline = baseline, .place = place};
}

/* As rv_baseline holds it. `exposure` is the channel's width times the integration. */
static rv_sample tidy(const rv_survey *s, rv_sample in, double exposure, float sign)
{
    float scale = s->has_sums && in.weight > 0 ? 1 / in.weight : 1;
    rv_sample out = {in.re * scale, sign * in.im * scale, (float)(in.weight * exposure)};
    return out.weight > 0 && isfinite(fabsf(out.re) + fabsf(out.im) + out.weight) ? out
                                                                                  : (rv_sample){0};
}

static void take_row(const rv_survey *s, const rv_row *row, target to, rv_span chans,
                     const rv_sample *in)
{
    const rv_table *t = s->table;
    bool is_reversed = row->antennas[0] > row->antennas[1];
    float sign = t->conjugates_second != is_reversed ? 1 : -1;
    double duration_s = row->integration_s > 0 ? row->integration_s : 1;
    for (int p = 0; p < t->n_products; p++) {
        int code = t->products[p], hand = rv_product_hand(code, 0);
        int place = s->places[is_reversed][p];
        if (to.autos ? code > 1 || hand != rv_product_hand(code, 1) : place < 0)
            continue;
        rv_sample *out = to.autos
                             ? NULL
                             : to.baseline->samples +
                                   ((ptrdiff_t)place * to.baseline->n_rows + to.place) * s->n_bins;
        for (int64_t c = chans.first; c < chans.end; c++) {
            int bin = s->chan_bins[c];
            rv_sample sample = tidy(s, in[(c - chans.first) * t->n_products + p],
                                    t->widths_hz[c] * duration_s, sign);
            if (bin >= 0 && out) {
                out[bin] = sample;
            } else if (bin >= 0 && to.autos) {
                to.autos[hand].power[bin] += (double)sample.weight * sample.re;
                to.autos[hand].weight[bin] += sample.weight;
            }
        }
    }
}

/* Reads follow the file's chunks, so that none is unpacked twice. */
static rv_status take_run(rv_fringe_batch *b, int64_t first_row, const rv_row *rows,
                          const target *targets, int n_rows, rv_error *err)
{
    const rv_survey *s = b->survey;
    rv_table *t = s->table;
    int most = VALUES_AT_ONCE / n_rows;
    most -= t->chunk_chans && most > t->chunk_chans ? most % t->chunk_chans : 0;
    for (rv_span chans = {0, 0}; chans.end < t->n_chans; chans.first = chans.end) {
        while (chans.first < t->n_chans && s->chan_bins[chans.first] < 0)
            chans.first++;
        chans.end = RV_MIN(chans.first + most, t->n_chans);
        int n = (int)(chans.end - chans.first);
        if (n > 0)
            RV_TRY(t->ops->read_samples(t, first_row, (size_t)n_rows, (int)chans.first, n, b->read,
                                        err));
        for (ptrdiff_t i = 0; i < n_rows; i++)
            if (targets[i].baseline || targets[i].autos)
                take_row(s, &rows[i], targets[i], chans, b->read + i * n * t->n_products);
    }
    return RV_OK;
}

static rv_status take_rows(rv_fringe_batch *b, int64_t first_row, int n_rows, target *targets,
                           double done, rv_error *err)
{
    const rv_table *t = b->survey->table;
    int chunk_chans = t->chunk_chans ? t->chunk_chans : t->n_chans;
    int longest = RV_MAX(VALUES_AT_ONCE / chunk_chans, 1);
    int64_t small_gap = RV_MAX(t->chunk_rows, SMALL_GAP_ROWS);
    for (int i = 0; i < n_rows; i++)
        targets[i] = claim(b, &b->rows[i]);
    for (int first = 0, end; first < n_rows; first = end) {
        end = first + 1;
        if (!targets[first].baseline && !targets[first].autos)
            continue;
        for (int i = end; i < n_rows && i < first + longest && i < end + small_gap; i++)
            end = targets[i].baseline || targets[i].autos ? i + 1 : end;
        RV_TRY(rv_fringe_report(b->options, done, err));
        RV_TRY(take_run(b, first_row + first, b->rows + first, targets + first, end - first, err));
    }
    return RV_OK;
}

static int by_time(const void *a, const void *b)
{
    const rv_moment *x = a, *y = b;
    return x->time_s != y->time_s ? RV_ORDER(x->time_s, y->time_s) : RV_ORDER(x->place, y->place);
}

/* Julian dates are coarse, so times that agree with an even grid are moved onto it. Integrations
 * that dates cannot tell apart are taken to follow one another. */
static bool lay_times(rv_baseline *b, double *gaps_s)
{
    rv_moment *m = b->moments;
    int n_gaps = 0;
    qsort(m, (size_t)b->n_rows, sizeof *m, by_time);
    for (int i = 1; i < b->n_rows; i++)
        if (m[i].time_s > m[i - 1].time_s)
            gaps_s[n_gaps++] = m[i].time_s - m[i - 1].time_s;
    bool is_brief = b->integration_s > 0 && b->integration_s < 1.5 * DATE_ERROR_S;
    b->step_s = n_gaps ? rv_median(gaps_s, n_gaps) : 1;
    if (is_brief || (b->integration_s > 0 && fabs(b->step_s - b->integration_s) < DATE_ERROR_S))
        b->step_s = b->integration_s;
    for (int i = 1; i < b->n_rows; i++) {
        double gap_s = m[i].time_s - m[i - 1].time_s;
        double steps = is_brief && gap_s < b->step_s + DATE_ERROR_S ? 1 : round(gap_s / b->step_s);
        if (m[i - 1].step + steps >= MAX_STEPS)
            return false;
        m[i].step = m[i - 1].step + (int)steps;
    }
    int last = m[b->n_rows - 1].step;
    double span_s = m[b->n_rows - 1].time_s - m->time_s;
    b->middle_s = m->time_s + span_s / 2;
    if (last > 0 && span_s > 0 && fabs(span_s - last * b->step_s) > DATE_ERROR_S)
        b->step_s = span_s / last;
    for (int i = 0; i < b->n_rows; i++) {
        double even_s = b->middle_s + (m[i].step - last / 2.0) * b->step_s;
        m[i].time_s = fabs(even_s - m[i].time_s) < DATE_ERROR_S ? even_s : m[i].time_s;
    }
    b->n_steps = last + 1;
    return true;
}

static double row_weight(const rv_survey *s, const rv_baseline *b, int row)
{
    double sum = 0;
    for (ptrdiff_t p = 0; p < s->n_products; p++)
        for (int k = 0; k < s->n_bins; k++)
            sum += b->samples[(p * b->n_rows + b->moments[row].place) * s->n_bins + k].weight;
    return sum;
}

/* Our files date an integration by its middle even if the data start or end within it. Taking that
 * for the middle of its data would bias the rate. */
static void centre_ends(const rv_survey *s, rv_baseline *b)
{
    const double short_of_full = 0.9;
    for (int inward = -1; inward <= 1; inward += 2) {
        int row = inward > 0 ? 0 : b->n_rows - 1, other_end = b->n_rows - 1 - row;
        while (row != other_end && row_weight(s, b, row) == 0)
            row += inward;
        double own = row_weight(s, b, row);
        double next = row == other_end ? 0 : row_weight(s, b, row + inward);
        if (own < short_of_full * next)
            b->moments[row].time_s +=
                inward * (1 - own / next) * fmin(b->integration_s, b->step_s) / 2;
    }
}

static rv_status finish_baselines(rv_fringe_batch *b, rv_error *err)
{
    for (rv_baseline *baseline = b->baselines + b->first; baseline < b->baselines + b->end;
         baseline++) {
        if (baseline->n_steps < baseline->n_rows)
            return rv_fail(err, RV_INPUT, "%s: it changed while it was read. Run again.",
                           b->options->path);
        double *gaps_s = calloc((size_t)baseline->n_rows + 1, sizeof *gaps_s);
        if (!gaps_s)
            return rv_out_of_memory(err);
        bool fits = lay_times(baseline, gaps_s);
        free(gaps_s);
        if (!fits)
            return rv_fail(err, RV_USAGE,
                           "%s: scan %d spans more than 2^22 integrations. Cut it with --time-res.",
                           b->options->path, b->scan->number);
        if (b->survey->table->record)
            centre_ends(b->survey, baseline);
    }
    return RV_OK;
}

static rv_status begin_autos(rv_fringe_batch *b, rv_error *err)
{
    size_t n = (size_t)b->survey->n_bins;
    for (int i = 0; i < 2 * b->n_baselines; i++) {
        rv_auto_spectrum *hands = &b->autos[2 * (ptrdiff_t)b->baselines[i / 2].antennas[i % 2]];
        for (rv_auto_spectrum *a = hands; a < hands + 2 && !a->power; a++) {
            if (!(a->power = calloc(n, 2 * sizeof(double) + sizeof(float))))
                return rv_out_of_memory(err);
            a->weight = a->power + n;
            a->clearance = (float *)(a->weight + n);
        }
    }
    return RV_OK;
}

static rv_status finish_autos(rv_fringe_batch *b, rv_error *err)
{
    const double fastest_station = 1.6e-6; /* over the speed of light: tones shift by that much */
    const rv_survey *s = b->survey;
    double *levels = calloc((size_t)s->n_bins, 3 * sizeof *levels);
    if (!levels)
        return rv_out_of_memory(err);
    for (rv_auto_spectrum *a = b->autos; a < b->autos + 2 * (ptrdiff_t)s->n_antennas; a++) {
        for (int k = 0; a->power && k < s->n_bins; k++) {
            a->power[k] = a->power[k] > 0 ? a->power[k] / a->weight[k] : 0;
            levels[k] = a->power[k] > 0 ? log(a->power[k]) : NAN;
            a->clearance[k] = RV_FAR_FROM_LINES;
        }
        if (!a->power || b->options->keeps_lines)
            continue;
        rv_find_lines(s->bands, s->n_bands, levels, false, levels + s->n_bins, a->clearance);
        for (const rv_fringe_band *band = s->bands; band < s->bands + s->n_bands; band++)
            for (int i = 0; i < s->n_combs; i++)
                rv_mark_comb(band, s->combs[i], fastest_station * band->low_hz, a->clearance);
    }
    free(levels);
    return RV_OK;
}

static rv_status make_room(rv_fringe_batch *b, double bytes, rv_error *err)
{
    size_t n_values = 0, n_rows = 0;
    for (b->first = b->end; b->end < b->n_baselines; b->end++) {
        bytes -= rv_baseline_bytes(b->survey, &b->baselines[b->end]);
        if (bytes < 0 && b->end > b->first)
            break;
        n_values += baseline_values(b->survey, &b->baselines[b->end]);
        n_rows += (size_t)b->baselines[b->end].n_rows;
    }
    free(b->samples);
    free(b->moments);
    rv_sample *samples = b->samples = rv_buffer_zeroed((n_values + 1) * sizeof *b->samples);
    rv_moment *moments = b->moments = calloc(n_rows + 1, sizeof *b->moments);
    if (!samples || !moments)
        return rv_out_of_memory(err);
    for (rv_baseline *each = b->baselines + b->first; each < b->baselines + b->end; each++) {
        each->samples = samples;
        each->moments = moments;
        samples += baseline_values(b->survey, each);
        moments += each->n_rows;
    }
    return b->first == 0 ? begin_autos(b, err) : RV_OK;
}

rv_status rv_fringe_batch_next(rv_fringe_batch *b, double bytes, double done, rv_error *err)
{
    RV_TRY(make_room(b, bytes, err));
    target *targets = calloc(ROWS_AT_ONCE, sizeof *targets);
    rv_status st = targets ? RV_OK : rv_out_of_memory(err);
    int n = 0;
    for (int64_t first = b->scan->rows.first; st == RV_OK && first < b->scan->rows.end; first += n)
        if ((st = read_rows(b, first, &n, err)) == RV_OK)
            st = take_rows(b, first, n, targets, done, err);
    free(targets);
    RV_TRY(st);
    RV_TRY(finish_baselines(b, err));
    return b->first == 0 ? finish_autos(b, err) : RV_OK;
}

void rv_fringe_batch_free(rv_fringe_batch *b)
{
    for (int i = 0; b->autos && i < 2 * b->survey->n_antennas; i++)
        free(b->autos[i].power);
    free(b->autos);
    free(b->baselines);
    free(b->pair_baselines);
    free(b->rows);
    free(b->read);
    free(b->samples);
    free(b->moments);
}
