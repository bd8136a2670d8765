/* FITS-IDI as a table, and dump by dump. */
#include "formats/idi/file.h"
#include "formats/idi/idi.h"

#include "base/infile.h"
#include "formats/aips.h"
#include "formats/dumps.h"
#include "sky/geometry.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { CHANS_AT_ONCE = 1024, SHORT_ROW_BYTES = 8 << 10 /* quicker to read than to step over */ };

bool rv_idi_claims(const char *path)
{
    char block[RV_FITS_BLOCK];
    const rv_fits_cards cards = {block, sizeof block};
    return rv_infile_read_at(path, block, sizeof block, 0, &(rv_error){""}) == RV_OK &&
           memcmp(block, "SIMPLE  =", 9) == 0 && rv_fits_card_is(&cards, "GROUPS", "T") &&
           rv_fits_card_number(&cards, "NAXIS", 2) < 2;
}

/* Points `*out` at some bytes of a row. */
static rv_status get(rv_idi_file *f, rv_file_window *window, int64_t row, rv_span bytes,
                     const uint8_t **out, rv_error *err)
{
    size_t low = 0, high = f->n_segments;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(row < f->segments[middle].first_row ? &high : &low) = middle;
    }
    int64_t start =
        f->segments[low].offset + (row - f->segments[low].first_row) * f->data.row_bytes;
    return rv_file_window_get(window, start + bytes.first, bytes.end - bytes.first,
                              f->data.row_bytes < SHORT_ROW_BYTES ? RV_IDI_AHEAD_BYTES : 0, out,
                              err);
}

/* Points `*out` at the first of some elements of a cell. */
static rv_status get_elements(rv_idi_file *f, int which, int64_t row, rv_span elements,
                              const uint8_t **out, rv_error *err)
{
    const rv_hdu_column *column = &f->columns[which];
    rv_span bytes = {column->offset + elements.first * column->bytes,
                     column->offset + elements.end * column->bytes};
    return get(f, which == RV_IDI_WEIGHT ? &f->weight_window : &f->window, row, bytes, out, err);
}

static rv_status read_row(rv_idi_file *f, int64_t row, rv_row *out, rv_error *err)
{
    const rv_hdu_column *columns = f->columns;
    rv_span span = {f->data.row_bytes, 0};
    for (int i = 0; i < RV_IDI_WEIGHT; i++)
        if (columns[i].repeat > 0)
            span = (rv_span){RV_MIN(span.first, columns[i].offset),
                             RV_MAX(span.end, columns[i].offset + columns[i].bytes)};
    const uint8_t *bytes;
    RV_TRY(get(f, &f->window, row, span, &bytes, err));
    double v[RV_IDI_WEIGHT] = {[RV_IDI_SOURCE] = f->table.sources[0].number};
    for (int i = 0; i < RV_IDI_WEIGHT; i++)
        if (columns[i].repeat > 0)
            v[i] = rv_hdu_number(&columns[i], bytes + (columns[i].offset - span.first), 0);
    int32_t code = rv_aips_whole(v[RV_IDI_BASELINE]);
    *out = (rv_row){
        {-v[RV_IDI_UU] * RV_LIGHT_M_S, -v[RV_IDI_VV] * RV_LIGHT_M_S, -v[RV_IDI_WW] * RV_LIGHT_M_S},
        v[RV_IDI_DATE] + (v[RV_IDI_TIME] - f->ahead_days),
        .is_auto = code / 256 == code % 256,
        .antennas = {code / 256, code % 256},
        .source = rv_aips_whole(v[RV_IDI_SOURCE]),
        .integration_s = v[RV_IDI_INTTIM]};
    return RV_OK;
}

static rv_status table_read_rows(rv_table *table, int64_t first_row, size_t n_rows, rv_row *out,
                                 rv_error *err)
{
    for (size_t i = 0; i < n_rows; i++)
        RV_TRY(read_row((rv_idi_file *)table, first_row + (int64_t)i, &out[i], err));
    return RV_OK;
}

static int64_t flux_of_chan(const rv_idi_file *f, int chan)
{
    return chan / f->band_chans * f->band_stride + chan % f->band_chans * f->chan_stride;
}

static int64_t weight_of_chan(const rv_idi_file *f, int chan)
{
    return (int64_t)(f->weighs_chans ? chan : chan / f->band_chans) * f->table.n_products;
}

static rv_status read_samples(rv_idi_file *f, int64_t row, int first_chan, int n_chans,
                              rv_sample *out, rv_error *err)
{
    const rv_hdu_column *flux = &f->columns[RV_IDI_FLUX];
    int last = first_chan + n_chans - 1, n_products = f->table.n_products;
    rv_span wanted = {flux_of_chan(f, first_chan),
                      flux_of_chan(f, last) + (n_products - 1) * f->product_stride + f->n_parts};
    rv_span weighed = {weight_of_chan(f, first_chan), weight_of_chan(f, last) + n_products};
    const uint8_t *values, *weights = NULL;
    RV_TRY(get_elements(f, RV_IDI_FLUX, row, wanted, &values, err));
    if (f->n_parts == 2)
        RV_TRY(get_elements(f, RV_IDI_WEIGHT, row, weighed, &weights, err));
    for (int chan = first_chan; chan <= last; chan++) {
        int64_t at = flux_of_chan(f, chan) - wanted.first,
                weight_at = weight_of_chan(f, chan) - weighed.first;
        for (int p = 0; p < n_products; p++, at += f->product_stride) {
            double weight = weights
                                ? rv_hdu_number(&f->columns[RV_IDI_WEIGHT], weights, weight_at + p)
                                : rv_hdu_number(flux, values, at + 2);
            double scale = f->weighting != 0 && weight != 0 ? 1 / (f->weighting * fabs(weight)) : 1;
            *out++ = (rv_sample){(float)(rv_hdu_number(flux, values, at) * scale),
                                 (float)(rv_hdu_number(flux, values, at + 1) * scale),
                                 isnan(weight) ? 0 : (float)weight};
        }
    }
    return RV_OK;
}

static rv_status table_read_samples(rv_table *table, int64_t first_row, size_t n_rows,
                                    int first_chan, int n_chans, rv_sample *out, rv_error *err)
{
    for (size_t i = 0; n_chans > 0 && i < n_rows;
         i++, out += (size_t)n_chans * (size_t)table->n_products)
        RV_TRY(read_samples((rv_idi_file *)table, first_row + (int64_t)i, first_chan, n_chans, out,
                            err));
    return RV_OK;
}

static void table_free(rv_table *table)
{
    rv_idi_file_close((rv_idi_file *)table);
    free(table);
}

rv_status rv_idi_table_open(rv_table **out, const char *path, rv_error *err)
{
    static const rv_table_ops ops = {table_read_rows, table_read_samples, table_free};
    rv_idi_file *file = malloc(sizeof *file);
    if (!(*out = (rv_table *)file))
        return rv_out_of_memory(err);
    rv_status st = rv_idi_file_open(file, path, err);
    (*out)->ops = &ops;
    return st;
}

typedef struct {
    rv_vis_reader base;
    rv_idi_file file;
    rv_dumps dumps;
} idi_reader;

/* Antennas go by the telescope's own numbers. */
static rv_status list_rows(rv_vis_reader *base, int64_t first, size_t count, rv_listed_row *out,
                           rv_error *err)
{
    rv_idi_file *f = &((idi_reader *)base)->file;
    int32_t own[256];
    for (int code = 0; code < RV_COUNT(own); code++)
        own[code] = INT32_MIN;
    for (int i = 0; i < f->table.n_antennas; i++)
        if ((uint32_t)f->table.antennas[i].number < RV_COUNT(own))
            own[f->table.antennas[i].number] = f->own_numbers[i];
    for (int64_t at = first; at < first + (int64_t)count; at++, out++) {
        rv_row row;
        RV_TRY(read_row(f, at, &row, err));
        *out = (rv_listed_row){row.jd, at, {INT32_MIN, INT32_MIN}};
        for (int end = 0; end < 2; end++)
            if ((uint32_t)row.antennas[end] < RV_COUNT(own))
                out->numbers[end] = own[row.antennas[end]];
    }
    return RV_OK;
}

static rv_status idi_next(rv_vis_reader *base, rv_error *err)
{
    return rv_dumps_next(&((idi_reader *)base)->dumps, err);
}

static rv_status idi_read(rv_vis_reader *base, int first_chan, int n_chans, rv_vis *out,
                          rv_error *err)
{
    idi_reader *r = (idi_reader *)base;
    const rv_table *table = &r->file.table;
    rv_sample samples[CHANS_AT_ONCE * RV_VIS_PRODUCTS];
    for (size_t i = 0; i < r->dumps.n_dump_rows; i++) {
        const rv_dump_row *row = &r->dumps.rows[i];
        for (int done = 0; done < n_chans; done += CHANS_AT_ONCE) {
            int n = RV_MIN(n_chans - done, CHANS_AT_ONCE);
            RV_TRY(read_samples(&r->file, row->row, first_chan + done, n, samples, err));
            for (int at = 0; at < n * table->n_products; at++) {
                rv_sample s = samples[at];
                size_t chan = (size_t)done + (size_t)(at / table->n_products);
                out[chan * rv_vis_per_chan(base->n_antennas) +
                    rv_dump_row_place(row, table->products[at % table->n_products])] =
                    (rv_vis){s.re, row->first > row->second ? s.im : -s.im, fabsf(s.weight),
                             s.weight == 0 ? RV_VIS_EMPTY : RV_VIS_GOOD, s.weight <= 0};
            }
        }
    }
    return RV_OK;
}

static void idi_free(rv_vis_reader *base)
{
    idi_reader *r = (idi_reader *)base;
    rv_idi_file_close(&r->file);
    rv_dumps_free(&r->dumps);
    free(base->antennas);
    free(r);
}

rv_status rv_idi_read_open(rv_vis_reader **out, const char *path, rv_error *err)
{
    static const rv_vis_ops ops = {idi_next, idi_read, NULL, idi_free};
    idi_reader *r = calloc(1, sizeof *r);
    if (!(*out = (rv_vis_reader *)r))
        return rv_out_of_memory(err);
    const rv_table *table = &r->file.table;
    r->base = (rv_vis_reader){&ops, .average = 1, .has_weights = true, .is_single = true};
    RV_TRY(rv_idi_file_open(&r->file, path, err));
    r->base.scale = rv_scale_of(rv_fits_card_number(&r->file.primary.cards, "RAWSUMS", -1));
    r->dumps = (rv_dumps){.reader = &r->base, .n_rows = table->n_rows, .list = list_rows};
    RV_TRY(rv_dumps_take_table(&r->dumps, table, err));
    if (!(r->base.antennas = calloc((size_t)table->n_antennas, sizeof *r->base.antennas)))
        return rv_out_of_memory(err);
    for (int i = 0; i < table->n_antennas; i++)
        r->base.antennas[i] = r->file.own_numbers[i];
    return rv_dumps_survey(&r->dumps, (size_t)table->n_antennas, err);
}
