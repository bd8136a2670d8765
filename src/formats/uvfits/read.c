/* UVFITS as a table, and dump by dump. */
#include "formats/uvfits/file.h"
#include "formats/uvfits/header.h"
#include "formats/uvfits/uvfits.h"

#include "base/infile.h"
#include "formats/aips.h"
#include "formats/dumps.h"

#include <erfam.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { CHANS_AT_ONCE = 1024 };

typedef double chan_values[CHANS_AT_ONCE * RV_VIS_PRODUCTS][3];

bool rv_uvfits_claims(const char *path)
{
    char block[RV_FITS_BLOCK];
    return rv_infile_read_at(path, block, sizeof block, 0, &(rv_error){""}) == RV_OK &&
           memcmp(block, "SIMPLE  =", 9) == 0 && memmem(block, sizeof block, "GROUPS  =", 9);
}

static rv_status table_read_rows(rv_table *table, int64_t first_row, size_t n_rows, rv_row *out,
                                 rv_error *err)
{
    for (rv_span rows = {first_row, first_row + (int64_t)n_rows}; rows.first < rows.end;
         rows.first++)
        RV_TRY(rv_uvfits_read_row((rv_uvfits_file *)table, rows, out++, err));
    return RV_OK;
}

static rv_status table_read_samples(rv_table *table, int64_t first_row, size_t n_rows,
                                    int first_chan, int n_chans, rv_sample *out, rv_error *err)
{
    chan_values values;
    for (rv_span rows = {first_row, first_row + (int64_t)n_rows}; rows.first < rows.end;
         rows.first++) {
        for (int done = 0; done < n_chans; done += CHANS_AT_ONCE) {
            int n = RV_MIN(n_chans - done, CHANS_AT_ONCE);
            RV_TRY(rv_uvfits_read_values((rv_uvfits_file *)table, rows, first_chan + done, n,
                                         *values, err));
            for (int i = 0; i < n * table->n_products; i++)
                *out++ = (rv_sample){(float)values[i][0], (float)values[i][1], (float)values[i][2]};
        }
    }
    return RV_OK;
}

static void table_free(rv_table *table)
{
    rv_uvfits_file_close((rv_uvfits_file *)table);
    free(table);
}

rv_status rv_uvfits_table_open(rv_table **out, const char *path, rv_error *err)
{
    static const rv_table_ops ops = {table_read_rows, table_read_samples, table_free};
    rv_uvfits_file *file = malloc(sizeof *file);
    *out = (rv_table *)file;
    if (!file)
        return rv_out_of_memory(err);
    rv_status st = rv_uvfits_file_open(file, path, err);
    file->table.ops = &ops;
    return st;
}

typedef struct {
    rv_vis_reader base;
    rv_uvfits_file file;
    rv_dumps dumps;
    double first_timestamp, dump_s;
} uvfits_reader;

static rv_status list_rows(rv_vis_reader *base, int64_t first, size_t count, rv_listed_row *out,
                           rv_error *err)
{
    for (rv_span rows = {first, first + (int64_t)count}; rows.first < rows.end; rows.first++) {
        rv_row row;
        RV_TRY(rv_uvfits_read_row(&((uvfits_reader *)base)->file, rows, &row, err));
        *out++ = (rv_listed_row){row.jd, rows.first, {row.antennas[0], row.antennas[1]}};
    }
    return RV_OK;
}

/* Dumps may have been left out, so dates tell how many steps have passed, if they are fine enough.
 */
static rv_status uvfits_next(rv_vis_reader *base, rv_error *err)
{
    const double finest_s = 2e-4;
    uvfits_reader *u = (uvfits_reader *)base;
    rv_dump last = base->dump;
    RV_TRY(rv_dumps_next(&u->dumps, err));
    if (base->ended || !base->has_timestamps)
        return RV_OK;
    double steps =
        u->dump_s > finest_s ? round((base->dump.jd - last.jd) * ERFA_DAYSEC / u->dump_s) : 1;
    if (last.index < 0)
        base->dump.timestamp = (int64_t)u->first_timestamp;
    else if ((double)last.timestamp + steps * (double)base->step < 0x1p61)
        base->dump.timestamp = last.timestamp + (int64_t)steps * base->step;
    return RV_OK;
}

static rv_status read_dump_row(uvfits_reader *u, const rv_dump_row *row, int64_t end_row,
                               rv_span chans, rv_vis *out, rv_error *err)
{
    const rv_table *table = &u->file.table;
    size_t per_chan = rv_vis_per_chan(u->base.n_antennas),
           n_chans = (size_t)(chans.end - chans.first);
    chan_values values;
    RV_TRY(rv_uvfits_read_values(&u->file, (rv_span){row->row, end_row}, (int)chans.first,
                                 (int)n_chans, *values, err));
    for (int p = 0; p < table->n_products; p++) {
        size_t place = rv_dump_row_place(row, table->products[p]);
        for (size_t chan = 0; chan < n_chans; chan++) {
            const double *v = values[chan * (size_t)table->n_products + (size_t)p];
            out[chan * per_chan + place] =
                (rv_vis){v[0], row->first > row->second ? -v[1] : v[1], (float)fabs(v[2]),
                         v[2] == 0 ? RV_VIS_EMPTY : RV_VIS_GOOD, v[2] <= 0};
        }
    }
    return RV_OK;
}

static rv_status uvfits_read(rv_vis_reader *base, int first_chan, int n_chans, rv_vis *out,
                             rv_error *err)
{
    uvfits_reader *u = (uvfits_reader *)base;
    const rv_dump_row *rows = u->dumps.rows;
    for (size_t i = 0, end = 0; i < u->dumps.n_dump_rows; i++) {
        for (end = RV_MAX(end, i + 1);
             end < u->dumps.n_dump_rows && rows[end].row == rows[end - 1].row + 1;)
            end++;
        for (int done = 0; done < n_chans; done += CHANS_AT_ONCE) {
            rv_span chans = {first_chan + done, first_chan + RV_MIN(done + CHANS_AT_ONCE, n_chans)};
            RV_TRY(read_dump_row(u, &rows[i], rows[end - 1].row + 1, chans,
                                 out + (size_t)done * rv_vis_per_chan(base->n_antennas), err));
        }
    }
    return RV_OK;
}

static void uvfits_free(rv_vis_reader *base)
{
    uvfits_reader *u = (uvfits_reader *)base;
    rv_uvfits_file_close(&u->file);
    rv_dumps_free(&u->dumps);
    free(base->antennas);
    free(base->chans);
    free(u);
}

/* One of our own keywords, from 0 to 2^53, or -1. */
static double keyword(uvfits_reader *u, const char *key)
{
    double value = rv_uvfits_key(&u->file, key, -1);
    return value >= 0 && value <= 0x1p53 ? value : -1;
}

static rv_status read_keywords(uvfits_reader *u, rv_error *err)
{
    rv_vis_reader *base = &u->base;
    double step = keyword(u, "ADCSTEP"), first_chan = keyword(u, "FENGCHAN");
    base->scale = rv_scale_of(keyword(u, "RAWSUMS"));
    base->average = (int64_t)fmin(fmax(keyword(u, "NAVERAGE"), 1), RV_VIS_MAX_CHANS);
    u->first_timestamp = keyword(u, "ADCSTAMP");
    base->has_timestamps = u->first_timestamp >= 0 && step >= 1 && first_chan >= 0;
    if (!base->has_timestamps)
        return RV_OK;
    base->step = (int64_t)step;
    if (!(base->chans = calloc((size_t)base->n_chans, sizeof *base->chans)))
        return rv_out_of_memory(err);
    for (int i = 0; i < base->n_chans; i++)
        base->chans[i] = (int64_t)first_chan + i * base->average;
    rv_row row;
    RV_TRY(rv_uvfits_read_row(&u->file, (rv_span){0, 1}, &row, err));
    u->dump_s = row.integration_s;
    return RV_OK;
}

/* Rows name antennas by NOSTA, but in our own files they go by the telescope's numbers. */
static rv_status read_antennas(uvfits_reader *u, rv_error *err)
{
    rv_vis_reader *base = &u->base;
    size_t count, n_own;
    double *listed = rv_uvfits_column(&u->file, "AIPS AN", "NOSTA", RV_MAX_LISTED_ANTENNAS, &count);
    double *own = rv_uvfits_column(&u->file, "AIPS AN", RV_AIPS_NUMBER_COLUMN, count, &n_own);
    rv_status st = RV_OK;
    if (!listed)
        st = rv_fail(err, RV_INPUT,
                     "%s: it has no AIPS AN table. It may be cut short: fetch it again.",
                     base->path);
    else if (!(base->antennas = calloc(count, sizeof *base->antennas)))
        st = rv_out_of_memory(err);
    for (size_t i = 0; st == RV_OK && i < count; i++)
        base->antennas[i] = rv_aips_whole(listed[i]);
    if (st == RV_OK)
        st = rv_dumps_survey(&u->dumps, count, err);
    int kept = 0;
    for (size_t i = 0; st == RV_OK && i < n_own && kept < base->n_antennas; i++)
        if (rv_aips_whole(listed[i]) == base->antennas[kept])
            base->antennas[kept++] = rv_aips_whole(own[i]);
    free(listed);
    free(own);
    return st;
}

rv_status rv_uvfits_read_open(rv_vis_reader **out, const char *path, rv_error *err)
{
    static const rv_vis_ops ops = {uvfits_next, uvfits_read, NULL, uvfits_free};
    uvfits_reader *u = calloc(1, sizeof *u);
    *out = (rv_vis_reader *)u;
    if (!u)
        return rv_out_of_memory(err);
    rv_vis_reader *base = &u->base;
    base->ops = &ops;
    RV_TRY(rv_uvfits_file_open(&u->file, path, err));
    const rv_table *table = &u->file.table;
    u->dumps = (rv_dumps){.reader = base, .n_rows = table->n_rows, .list = list_rows};
    base->has_weights = u->file.n_parts > 2;
    base->is_single = u->file.word_bytes == sizeof(float);
    RV_TRY(rv_dumps_take_table(&u->dumps, table, err));
    RV_TRY(read_keywords(u, err));
    return read_antennas(u, err);
}
