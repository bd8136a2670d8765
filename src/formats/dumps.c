#include "formats/dumps.h"

#include "base/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { KEPT_ROWS = 1 << 18, ROOM = 2 * KEPT_ROWS + RV_ROWS_AT_ONCE };

typedef struct rv_listed_antenna {
    int64_t number;
    int index; /* among the antennas that have data, or -1 */
} antenna;

static rv_status damaged(const rv_dumps *d, const char *cause, rv_error *err)
{
    return rv_fail(err, RV_INPUT, "%s: it is damaged: %s. Write the file again.", d->reader->path,
                   cause);
}

static rv_status list_from(const rv_dumps *d, int64_t first, rv_listed_row *out, size_t *count,
                           rv_error *err)
{
    *count = (size_t)RV_MIN(d->n_rows - first, RV_ROWS_AT_ONCE);
    return d->list(d->reader, first, *count, out, err);
}

static int by_number(const void *a, const void *b)
{
    return RV_ORDER(((const antenna *)a)->number, ((const antenna *)b)->number);
}

static antenna *find_antenna(const rv_dumps *d, int64_t number)
{
    return bsearch(&(antenna){.number = number}, d->listed, d->n_listed, sizeof *d->listed,
                   by_number);
}

/* Marks the antennas that have data with an index of 0. */
static rv_status walk_rows(rv_dumps *d, rv_error *err)
{
    rv_listed_row rows[RV_ROWS_AT_ONCE];
    double last_jd = 0;
    size_t count;
    d->is_sorted = true;
    for (int64_t at = 0; at < d->n_rows; at += RV_ROWS_AT_ONCE) {
        RV_TRY(list_from(d, at, rows, &count, err));
        for (size_t i = 0; i < count; i++) {
            if (!(rows[i].jd > 0) || isinf(rows[i].jd))
                return damaged(d, "a row has no date", err);
            d->is_sorted &= rows[i].jd >= last_jd;
            last_jd = rows[i].jd;
            for (int end = 0; end < 2; end++) {
                antenna *found = find_antenna(d, rows[i].numbers[end]);
                if (!found)
                    return damaged(d, "a row has an antenna that is not listed", err);
                found->index = 0;
            }
        }
    }
    return RV_OK;
}

rv_status rv_dumps_survey(rv_dumps *d, size_t n_listed, rv_error *err)
{
    rv_vis_reader *reader = d->reader;
    d->n_listed = n_listed;
    if (!(d->listed = calloc(n_listed + 1, sizeof *d->listed)))
        return rv_out_of_memory(err);
    for (size_t i = 0; i < n_listed; i++)
        d->listed[i] = (antenna){reader->antennas[i], -1};
    qsort(d->listed, n_listed, sizeof *d->listed, by_number);
    for (size_t i = 1; i < n_listed; i++)
        if (d->listed[i].number == d->listed[i - 1].number)
            return damaged(d, "two antennas have one number", err);
    RV_TRY(walk_rows(d, err));
    for (size_t i = 0; i < n_listed; i++) {
        antenna *found = find_antenna(d, reader->antennas[i]);
        if (found->index < 0)
            continue;
        found->index = reader->n_antennas;
        reader->antennas[reader->n_antennas++] = found->number;
    }
    if (reader->n_antennas > RV_VIS_MAX_ANTENNAS)
        return rv_fail(err, RV_INPUT, "%s: it has %d antennas. Select at most %d.", reader->path,
                       reader->n_antennas, RV_VIS_MAX_ANTENNAS);
    d->seen = malloc((size_t)rv_triangle(reader->n_antennas) + 1);
    d->held = calloc(d->is_sorted ? RV_ROWS_AT_ONCE : ROOM, sizeof *d->held);
    return d->seen && d->held ? RV_OK : rv_out_of_memory(err);
}

static int by_time(const void *left, const void *right)
{
    const rv_listed_row *a = left, *b = right;
    return a->jd != b->jd ? RV_ORDER(a->jd, b->jd) : RV_ORDER(a->row, b->row);
}

/* Holds the earliest rows after the last one taken. */
static rv_status select_rows(rv_dumps *d, rv_error *err)
{
    rv_listed_row *held = d->held, ceiling = {.jd = INFINITY};
    size_t n_held = 0, count;
    for (int64_t first = 0; first < d->n_rows; first += RV_ROWS_AT_ONCE) {
        RV_TRY(list_from(d, first, held + n_held, &count, err));
        for (size_t i = n_held, end = n_held + count; i < end; i++)
            if ((!d->n_taken || by_time(&held[i], &d->last) > 0) && by_time(&held[i], &ceiling) < 0)
                held[n_held++] = held[i];
        if (n_held > 2 * (size_t)KEPT_ROWS) {
            qsort(held, n_held, sizeof *held, by_time);
            n_held = KEPT_ROWS;
            ceiling = held[n_held];
        }
    }
    qsort(held, n_held, sizeof *held, by_time);
    d->n_held = n_held;
    return RV_OK;
}

/* The earliest row not yet taken, or NULL at the end. */
static rv_status peek(rv_dumps *d, const rv_listed_row **row, rv_error *err)
{
    if (d->next == d->n_held && d->n_taken < d->n_rows) {
        d->next = 0;
        RV_TRY(d->is_sorted ? list_from(d, d->n_taken, d->held, &d->n_held, err)
                            : select_rows(d, err));
    }
    *row = d->next < d->n_held ? &d->held[d->next] : NULL;
    return RV_OK;
}

/* A dump ends when the date changes or, as short dumps may share one, when a baseline repeats. */
rv_status rv_dumps_next(rv_dumps *d, rv_error *err)
{
    rv_vis_reader *reader = d->reader;
    const rv_listed_row *row;
    RV_TRY(peek(d, &row, err));
    reader->ended = !row;
    if (row)
        reader->dump = (rv_dump){reader->dump.index + 1, -1, row->jd};
    memset(d->seen, 0, (size_t)rv_triangle(reader->n_antennas));
    for (d->n_dump_rows = 0; row && row->jd == reader->dump.jd;) {
        const antenna *a = find_antenna(d, row->numbers[0]), *b = find_antenna(d, row->numbers[1]);
        if (!a || !b || a->index < 0 || b->index < 0)
            return damaged(d, "its rows changed while they were read", err);
        bool *seen = &d->seen[rv_triangle(RV_MAX(a->index, b->index)) + RV_MIN(a->index, b->index)];
        if (*seen)
            break;
        *seen = true;
        if (!rv_grow(&d->rows, d->n_dump_rows, sizeof *d->rows))
            return rv_out_of_memory(err);
        d->rows[d->n_dump_rows++] = (rv_dump_row){row->row, a->index, b->index};
        d->last = d->held[d->next++];
        d->n_taken++;
        RV_TRY(peek(d, &row, err));
    }
    return RV_OK;
}

rv_status rv_dumps_check_product(const rv_dumps *d, int64_t code, rv_error *err)
{
    if (code >= -8 && code <= -1)
        return RV_OK;
    return rv_fail(err, RV_INPUT,
                   "%s: polarisation %lld is not a product of two feeds. Use a file of XX, YY, XY "
                   "and YX, or of RR, LL, RL and LR.",
                   d->reader->path, (long long)code);
}

rv_status rv_dumps_take_table(rv_dumps *d, const rv_table *table, rv_error *err)
{
    rv_vis_reader *reader = d->reader;
    reader->path = table->path;
    reader->format = table->format;
    reader->n_chans = table->n_chans;
    reader->freqs_hz = table->freqs_hz;
    reader->ceiling = reader->width_hz = INFINITY;
    reader->dump = (rv_dump){-1, -1, NAN};
    for (int chan = 0; chan < table->n_chans; chan++)
        reader->width_hz = fmin(reader->width_hz, table->widths_hz[chan]);
    for (int p = 0; p < table->n_products; p++)
        RV_TRY(rv_dumps_check_product(d, table->products[p], err));
    return RV_OK;
}

size_t rv_dump_row_place(const rv_dump_row *row, int code)
{
    static const int pairs[][2] = {{0, 0}, {1, 1}, {0, 1}, {1, 0}}; /* from -1, and from -5 */
    const int *feeds = pairs[(-1 - code) % 4];
    return row->first > row->second ? rv_vis_index(row->second, row->first, feeds[1], feeds[0])
                                    : rv_vis_index(row->first, row->second, feeds[0], feeds[1]);
}

void rv_dumps_free(rv_dumps *d)
{
    free(d->rows);
    free(d->listed);
    free(d->seen);
    free(d->held);
}
