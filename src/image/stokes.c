#include "image/stokes.h"

#include "image/gridder.h"
#include "sky/geometry.h"

#include <math.h>
#include <stdlib.h>

/* Rows times channels in one read, and values in one call of `take`. */
enum { USUAL_READ = 1 << 14, LARGEST_READ = 1 << 18, HELD = 1024 };

typedef struct {
    rv_stokes_walk *walk;
    rv_table *table;
    double max_w;
    int32_t source;
    int hands[2];
    int first_chan, end_chan; /* those that are wanted lie within these */
    int read_chans;
    int64_t read_rows;
    rv_row *rows;
    rv_sample *samples;

    size_t n_held;
    rv_uv_value values[HELD];
    float weights[HELD];
} reading;

static bool within(rv_range range, double value)
{
    return value >= range.low && value < range.high;
}

static bool overlaps(rv_range wanted, rv_range held)
{
    return held.low < wanted.high && held.high >= wanted.low;
}

static rv_status pass_on(reading *r, rv_error *err)
{
    size_t count = r->n_held;
    r->n_held = 0;
    r->walk->counts.n_used += (int64_t)count;
    return r->walk->take(r->walk->context, r->values, r->weights, count, err);
}

/* Both hands must be good. The weight is the inverse variance of their mean, halved, so that it is
 * theirs if they agree. */
static rv_status take_row(reading *r, const rv_row *row, const rv_sample *samples, int first_chan,
                          int n_chans, rv_error *err)
{
    rv_stokes_walk *walk = r->walk;
    const double *freqs_hz = r->table->freqs_hz + first_chan;
    for (int c = 0; c < n_chans; c++, samples += r->table->n_products) {
        if (!within(walk->hz, freqs_hz[c]))
            continue;
        const rv_sample *a = &samples[r->hands[0]], *b = &samples[r->hands[1]];
        double per_m = freqs_hz[c] * (1 / RV_LIGHT_M_S);
        rv_uv_value value = {row->uvw_m[0] * per_m, row->uvw_m[1] * per_m, row->uvw_m[2] * per_m,
                             0.5f * (a->re + b->re), 0.5f * (a->im + b->im)};
        bool has_weight = a->weight > 0 && b->weight > 0;
        float weight = has_weight ? 2 * a->weight * (b->weight / (a->weight + b->weight)) : 0;
        if (!(weight > 0) || !isfinite(value.re + value.im + weight)) {
            walk->counts.n_flagged++;
        } else if (fabs(value.u) < walk->max_uv && fabs(value.v) < walk->max_uv &&
                   fabs(value.w) <= r->max_w) {
            r->values[r->n_held] = value;
            r->weights[r->n_held++] = weight;
        } else {
            walk->counts.n_too_long++;
        }
        if (r->n_held == HELD)
            RV_TRY(pass_on(r, err));
    }
    return RV_OK;
}

static rv_status read_some(reading *r, int64_t first_row, size_t n_rows, rv_error *err)
{
    rv_table *t = r->table;
    RV_TRY(t->ops->read_rows(t, first_row, n_rows, r->rows, err));
    const rv_row *rows = r->rows;
    for (; n_rows > 0 && !within(r->walk->jds, rows->jd); n_rows--, first_row++)
        rows++;
    while (n_rows > 0 && !within(r->walk->jds, rows[n_rows - 1].jd))
        n_rows--;
    for (int chan = r->first_chan, n; n_rows > 0 && chan < r->end_chan; chan += n) {
        n = RV_MIN(r->end_chan - chan, r->read_chans - chan % r->read_chans);
        RV_TRY(rv_image_report(r->walk->progress, *r->walk->done, err));
        RV_TRY(t->ops->read_samples(t, first_row, n_rows, chan, n, r->samples, err));
        for (size_t i = 0; i < n_rows; i++)
            if (!rows[i].is_auto && rows[i].source == r->source && within(r->walk->jds, rows[i].jd))
                RV_TRY(take_row(r, &rows[i], r->samples + i * (size_t)(n * t->n_products), chan, n,
                                err));
    }
    return RV_OK;
}

/* Reads follow the file's chunks, so that none is fetched or unpacked twice. */
static rv_status shape_reads(reading *r, rv_error *err)
{
    const rv_table *t = r->table;
    r->first_chan = t->n_chans;
    r->end_chan = 0;
    for (int c = 0; c < t->n_chans; c++) {
        if (within(r->walk->hz, t->freqs_hz[c])) {
            r->first_chan = RV_MIN(r->first_chan, c);
            r->end_chan = c + 1;
        }
    }
    r->read_chans = RV_MIN(t->chunk_chans ? t->chunk_chans : t->n_chans, LARGEST_READ);
    while (r->read_chans % 2 == 0 && t->chunk_rows > LARGEST_READ / r->read_chans)
        r->read_chans /= 2;
    int64_t n_chans = rv_clamp(r->end_chan - r->first_chan, 1, r->read_chans);
    int64_t chunk_rows = rv_clamp(t->chunk_rows, 1, LARGEST_READ / n_chans);
    r->read_rows = chunk_rows * RV_MAX(1, USUAL_READ / (chunk_rows * n_chans));
    free(r->rows);
    free(r->samples);
    r->rows = calloc((size_t)r->read_rows, sizeof *r->rows);
    r->samples = calloc((size_t)(r->read_rows * n_chans * t->n_products), sizeof *r->samples);
    return r->rows && r->samples ? RV_OK : rv_out_of_memory(err);
}

static bool has_times(const rv_dataset_file *file, rv_range jds, int64_t first_row, int64_t end_row)
{
    for (size_t block = (size_t)(first_row / file->block_rows);
         block < file->n_blocks && (int64_t)block * file->block_rows < end_row; block++)
        if (overlaps(jds, file->block_jds[block]))
            return true;
    return false;
}

static rv_status read_files(reading *r, rv_dataset *d, rv_error *err)
{
    for (size_t f = 0; f < d->n_files; f++) {
        const rv_dataset_file *file = &d->files[f];
        if (!overlaps(r->walk->hz, file->hz) || !has_times(file, r->walk->jds, 0, INT64_MAX))
            continue;
        RV_TRY(rv_dataset_turn_to(d, f, err));
        r->table = d->table;
        r->source = file->source;
        if (!rv_parallel_hands(r->table, r->hands))
            return rv_fail(err, RV_INPUT, "%s: it changed while it was read. Run again.",
                           file->path);
        RV_TRY(shape_reads(r, err));
        for (int64_t first = 0, end; first < r->table->n_rows; first = end) {
            end = RV_MIN(first + r->read_rows, r->table->n_rows);
            if (has_times(file, r->walk->jds, first, end))
                RV_TRY(read_some(r, first, (size_t)(end - first), err));
        }
    }
    return pass_on(r, err);
}

rv_status rv_stokes_read(rv_dataset *d, rv_stokes_walk *walk, rv_error *err)
{
    reading r = {.walk = walk, .max_w = d->max_w * (1 + 1e-12)};
    rv_status st = read_files(&r, d, err);
    free(r.rows);
    free(r.samples);
    return st;
}
