#include "image/dataset.h"

#include "base/text.h"
#include "formats/formats.h"
#include "image/gridder.h"
#include "pipeline/job.h"
#include "sky/geometry.h"

#include <erfa.h>
#include <erfam.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { SURVEY_ROWS = 1024, MAX_BLOCKS = 1024 };

static const double same_centre_rad = 1e-9;
static const double same_time_s = 60e-6; /* a Julian date resolves 40 us */

bool rv_parallel_hands(const rv_table *table, int hands[2])
{
    static const int codes[][2] = {{1, 1}, {-5, -6}, {-1, -2}}; /* I; XX and YY; RR and LL */
    for (int kind = 0; kind < RV_COUNT(codes); kind++) {
        hands[0] = hands[1] = -1;
        for (int hand = 0; hand < 2; hand++)
            for (int p = 0; p < table->n_products; p++)
                hands[hand] = table->products[p] == codes[kind][hand] ? p : hands[hand];
        if (hands[0] < 0 || hands[1] < 0)
            hands[0] = hands[1] = RV_MAX(hands[0], hands[1]);
        if (hands[0] >= 0)
            return true;
    }
    return false;
}

bool rv_row_is_sound(const rv_row *row)
{
    return fabs(row->uvw_m[0]) + fabs(row->uvw_m[1]) + fabs(row->uvw_m[2]) < 1e12 &&
           row->jd > 2e6 && row->jd < 3e6;
}

static void close_table(rv_dataset *d)
{
    if (d->table)
        d->table->ops->free(d->table);
    d->table = NULL;
}

rv_status rv_dataset_turn_to(rv_dataset *d, size_t file, rv_error *err)
{
    if (d->table && d->table->path == d->files[file].path)
        return RV_OK;
    close_table(d);
    return rv_table_open(&d->table, d->files[file].path, err);
}

static rv_status refuse_sources(const rv_table *t, const char *name, rv_error *err)
{
    char names[256] = "";
    for (int i = 0; i < t->n_sources; i++)
        rv_append(names, sizeof names, "%s%s", i ? ", " : "", t->sources[i].name);
    if (name)
        return rv_fail(err, RV_USAGE, "%s: it has no source called '%s'. Give one of: %s.", t->path,
                       name, names);
    return rv_fail(err, RV_INPUT,
                   "%s: it has several phase centres. Choose one with --source (%s), or phase all "
                   "rows to one with pyuvdata.",
                   t->path, names);
}

/* The one that is named, or else that of the first row. */
static rv_status choose_source(rv_table *t, const char *name, int32_t *number, rv_error *err)
{
    for (int i = 0; name && i < t->n_sources; i++) {
        *number = t->sources[i].number;
        if (strcasecmp(t->sources[i].name, name) == 0)
            return RV_OK;
    }
    if (name)
        return refuse_sources(t, name, err);
    rv_row row;
    RV_TRY(t->ops->read_rows(t, 0, 1, &row, err));
    *number = row.source;
    return RV_OK;
}

static rv_status check_table(rv_dataset *d, const rv_dataset_file *file, rv_error *err)
{
    const rv_table *t = d->table;
    const rv_table_source *source = rv_table_source_of(t, file->source);
    rv_direction centre = source ? source->direction : (rv_direction){NAN, NAN};
    int hands[2];
    if (!source || !isfinite(centre.ra_rad) || !(fabs(centre.dec_rad) <= M_PI / 2))
        return rv_fail(err, RV_INPUT,
                       "%s: it is not phased to a fixed ICRS or J2000 position. Correlate again "
                       "with --phase-centre RA,DEC or zenith, and without --raw; or phase it with "
                       "pyuvdata.",
                       t->path);
    if (!rv_parallel_hands(t, hands))
        return rv_fail(err, RV_INPUT,
                       "%s: it has none of XX, YY, RR, LL and I, so there is no Stokes I. Give a "
                       "file that has.",
                       t->path);
    if (file == d->files) {
        d->centre = centre;
        d->is_fk5 = source->is_fk5;
        d->is_jansky = t->is_jansky;
        memcpy(d->telescope, t->telescope, sizeof d->telescope);
    }
    double apart_rad = eraSeps(centre.ra_rad, centre.dec_rad, d->centre.ra_rad, d->centre.dec_rad);
    if (apart_rad > same_centre_rad)
        return rv_fail(err, RV_INPUT,
                       "%s: its phase centre is %.3g degrees from that of %s. Correlate both with "
                       "one --phase-centre, or image them apart.",
                       t->path, apart_rad * ERFA_DR2D, d->files[0].path);
    d->is_jansky &= t->is_jansky;
    d->has_one_hand |= hands[0] == hands[1] && t->products[hands[0]] < 0;
    d->n_values += (double)t->n_rows * t->n_chans;
    return RV_OK;
}

static int by_centre(const void *a, const void *b)
{
    return RV_ORDER(((const rv_channel *)a)->centre_hz, ((const rv_channel *)b)->centre_hz);
}

static void widen(rv_range *range, double value)
{
    range->low = RV_MIN(range->low, value);
    range->high = RV_MAX(range->high, value);
}

static rv_status add_channels(rv_dataset *d, rv_dataset_file *file, rv_error *err)
{
    const rv_table *t = d->table;
    size_t n = d->n_channels;
    rv_channel *all = reallocarray(d->channels, n + (size_t)t->n_chans, sizeof *all);
    if (!all)
        return rv_out_of_memory(err);
    d->channels = all;
    file->hz = (rv_range){INFINITY, 0};
    for (int c = 0; c < t->n_chans; c++) {
        rv_channel chan = all[n++] = (rv_channel){t->freqs_hz[c], fabs(t->widths_hz[c])};
        if (!(chan.centre_hz >= 1 && chan.centre_hz < 1e15 && chan.width_hz > 0 &&
              chan.width_hz < 1e15))
            return rv_fail(err, RV_INPUT,
                           "%s: channel %d is at %g Hz and %g Hz wide. Correlate again with the "
                           "sky frequencies.",
                           t->path, c, chan.centre_hz, chan.width_hz);
        widen(&file->hz, chan.centre_hz);
    }
    qsort(all, n, sizeof *all, by_centre);
    d->n_channels = 1;
    for (size_t i = 1; i < n; i++)
        if (all[i].centre_hz != all[d->n_channels - 1].centre_hz)
            all[d->n_channels++] = all[i];
    return RV_OK;
}

/* Keeps the step from the earliest time to the next, in whatever order they come. */
static void see_time(rv_dataset *d, double jd)
{
    double after_s = (jd - d->jds.low) * ERFA_DAYSEC;
    if (isfinite(after_s) && fabs(after_s) > same_time_s && (after_s < d->step_s || d->step_s == 0))
        d->step_s = fabs(after_s);
    widen(&d->jds, jd);
}

static void see_baseline(rv_dataset *d, const rv_dataset_file *file, const double uvw_m[3])
{
    double uv2 = uvw_m[0] * uvw_m[0] + uvw_m[1] * uvw_m[1], most = file->hz.high / RV_LIGHT_M_S;
    double uv = sqrt(uv2) * most, w = fabs(uvw_m[2]) * most;
    double length = sqrt(uv2 + uvw_m[2] * uvw_m[2]) * file->hz.low / RV_LIGHT_M_S;
    d->longest_uv = RV_MAX(d->longest_uv, uv);
    d->max_w = RV_MAX(d->max_w, w);
    if (length > 0)
        d->shortest = RV_MIN(d->shortest, length);
}

static rv_status survey_rows(rv_dataset *d, rv_dataset_file *file, const rv_image_options *options,
                             rv_error *err)
{
    rv_table *t = d->table;
    file->block_rows =
        SURVEY_ROWS * RV_MAX(1, rv_ceil_div(t->n_rows, (int64_t)SURVEY_ROWS * MAX_BLOCKS));
    file->block_jds =
        calloc((size_t)rv_ceil_div(t->n_rows, file->block_rows) + 1, sizeof *file->block_jds);
    if (!file->block_jds)
        return rv_out_of_memory(err);
    for (int64_t first = 0; first < t->n_rows; first += SURVEY_ROWS) {
        rv_row rows[SURVEY_ROWS];
        size_t n = (size_t)RV_MIN(t->n_rows - first, SURVEY_ROWS);
        if (first % file->block_rows == 0)
            file->block_jds[file->n_blocks++] = (rv_range){INFINITY, 0};
        RV_TRY(rv_image_report(options->progress, 0, err));
        RV_TRY(t->ops->read_rows(t, first, n, rows, err));
        for (size_t i = 0; i < n; i++) {
            if (rows[i].source != file->source && !options->source)
                return refuse_sources(t, NULL, err);
            if (rows[i].source != file->source)
                continue;
            if (!rv_row_is_sound(&rows[i]))
                return rv_fail(err, RV_INPUT,
                               "%s: row %lld has an impossible uvw or date. Write the file again.",
                               t->path, (long long)first + (long long)i);
            widen(&file->block_jds[file->n_blocks - 1], rows[i].jd);
            see_time(d, rows[i].jd);
            see_baseline(d, file, rows[i].uvw_m);
        }
    }
    return RV_OK;
}

rv_status rv_dataset_open(rv_dataset *d, const rv_inputs *inputs, const rv_image_options *options,
                          rv_error *err)
{
    d->files = calloc(inputs->n_files + 1, sizeof *d->files);
    if (!d->files)
        return rv_out_of_memory(err);
    d->jds = (rv_range){INFINITY, 0};
    d->shortest = INFINITY;
    for (size_t i = 0; i < inputs->n_files; i++) {
        if (inputs->files[i].passed_over)
            continue;
        rv_dataset_file *file = &d->files[d->n_files++];
        file->path = inputs->files[i].path;
        RV_TRY(rv_dataset_turn_to(d, d->n_files - 1, err));
        RV_TRY(choose_source(d->table, options->source, &file->source, err));
        RV_TRY(check_table(d, file, err));
        RV_TRY(add_channels(d, file, err));
        RV_TRY(survey_rows(d, file, options, err));
    }
    if (d->n_files == 0)
        return rv_fail(err, RV_INPUT,
                       "no .uvh5 or .uvfits file is among the inputs. Give the output of 'revis "
                       "correlate'.");
    if (isinf(d->jds.low))
        return rv_fail(err, RV_INPUT, "%s: no row is of the source '%s'. Choose another.",
                       d->files[0].path, options->source);
    return RV_OK;
}

void rv_dataset_record(const rv_dataset *d, const rv_inputs *inputs, char **command, json_t *record)
{
    json_object_update_new(record, rv_program_record(command, inputs));
    json_object_set_new(record, "phase_centre",
                        json_pack("{sf sf}", "ra_deg", d->centre.ra_rad * ERFA_DR2D, "dec_deg",
                                  d->centre.dec_rad * ERFA_DR2D));
}

void rv_dataset_free(rv_dataset *d)
{
    close_table(d);
    for (size_t i = 0; i < d->n_files; i++)
        free(d->files[i].block_jds);
    free(d->files);
    free(d->channels);
}
