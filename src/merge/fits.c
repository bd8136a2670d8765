/* Joins FITS files. The headers and short tables are those of the piece with the first integration
 * and channel, whose sink wrote the whole job's dates into them; only counts and the record change.
 */
#include "merge/steps.h"

#include "base/arith.h"
#include "base/infile.h"
#include "formats/sum.h"
#include "formats/verify.h"
#include "obs/table.h"

#include <stdlib.h>

enum { PART_BYTES = 256 << 10, MAX_BATCH_BYTES = 16 << 20, MAX_OPEN = 64 };

/* A file whose rows are being read. */
typedef struct {
    const rv_piece_file *file;
    rv_file_window window;
    rv_hdu hdu;
    uint32_t sum;
} source;

/* An HDU with rows for each integration. The sources lie side by side in the channels of a row. */
typedef struct {
    rv_merge *merge;
    rv_outfile *out;
    int64_t number, data_offset;
    int64_t parameter_bytes, row_bytes, batch_rows;
    rv_row_order order;
    source *sources;
    size_t n_sources;
    uint8_t *part, *whole; /* a batch of one source's rows, and of the output's */
    uint32_t sum;
} table;

static rv_status new_header(rv_fits_cards *header, const rv_merge *m, const rv_hdu *hdu,
                            const char *path, int64_t number, rv_error *err)
{
    *header = (rv_fits_cards){0};
    if (number > 0) {
        *header = (rv_fits_cards){malloc(hdu->cards.size), hdu->cards.size};
        if (!header->text)
            return rv_out_of_memory(err);
        memcpy(header->text, hdu->cards.text, header->size);
        return RV_OK;
    }
    const char *end = rv_fits_find_card(&hdu->cards, "HISTORY " RV_RECORD_START);
    if (!end)
        return rv_refuse_misfit(path, err);
    *header = rv_fits_extend_history(&hdu->cards, end, NULL, m->record);
    if (!header->text)
        return rv_out_of_memory(err);
    rv_fits_patch_losses(header, &m->tally);
    return RV_OK;
}

static rv_status put_header(rv_outfile *out, const rv_fits_cards *header, uint32_t data_sum,
                            int64_t offset, rv_error *err)
{
    rv_fits_seal(header, data_sum);
    return rv_outfile_write(out, header->text, header->size, offset, err);
}

/* Copies an HDU to `*offset`, and moves that on. */
static rv_status copy_hdu(rv_merge *m, rv_file_window *from, const rv_hdu *hdu, int64_t number,
                          const rv_fits_cards *header, rv_outfile *out, int64_t *offset,
                          rv_error *err)
{
    uint32_t sum = 0;
    RV_TRY(rv_merge_copy(m, from, (rv_span){hdu->data_offset, hdu->end}, out,
                         *offset + (int64_t)header->size, &sum, err));
    RV_TRY(rv_verify_hdu(from->path, hdu, number, sum, NULL, err));
    RV_TRY(put_header(out, header, sum, *offset, err));
    *offset += (int64_t)header->size + hdu->end - hdu->data_offset;
    return RV_OK;
}

static rv_status check_hdu(rv_file_window *from, const rv_hdu *hdu, int64_t number, rv_error *err)
{
    uint32_t sum = 0;
    RV_TRY(rv_sum_file(from, (rv_span){hdu->data_offset, hdu->end}, &sum, err));
    return rv_verify_hdu(from->path, hdu, number, sum, NULL, err);
}

typedef rv_status hdu_visitor(void *context, rv_file_window *from, rv_hdu *hdu, int64_t number,
                              rv_error *err);

/* Calls `visit` for each HDU, and checks that none is cut off. */
static rv_status walk(rv_file_window *from, hdu_visitor *visit, void *context, rv_error *err)
{
    double n_extensions = 0;
    for (int64_t number = 0, offset = 0; (double)number <= n_extensions; number++) {
        rv_hdu hdu;
        rv_status st = rv_hdu_read(&hdu, from, offset, err);
        if (number == 0)
            n_extensions = rv_fits_card_number(&hdu.cards, "NEXTEND", 0);
        if (st == RV_OK)
            st = visit(context, from, &hdu, number, err);
        offset = hdu.end;
        free(hdu.cards.text);
        RV_TRY(st);
    }
    return RV_OK;
}

static bool has_long_rows(const rv_hdu *hdu, int64_t number)
{
    return number == 0 ? rv_fits_card_number(&hdu->cards, "NAXIS", 0) > 1
                       : rv_fits_card_is(&hdu->cards, "EXTNAME", "UV_DATA") ||
                             rv_fits_card_is(&hdu->cards, "EXTNAME", "PHASE-CAL");
}

/* Keeps the table's header for its newest source, and checks the short HDUs. */
static rv_status find_table(void *context, rv_file_window *from, rv_hdu *hdu, int64_t number,
                            rv_error *err)
{
    table *t = context;
    if (number == t->number) {
        t->sources[t->n_sources - 1].hdu = *hdu;
        hdu->cards.text = NULL;
        return hdu->row_bytes > t->parameter_bytes ? RV_OK : rv_refuse_misfit(from->path, err);
    }
    return has_long_rows(hdu, number) ? RV_OK : check_hdu(from, hdu, number, err);
}

/* Sources past the first few are opened for each read. */
static rv_status add_source(table *t, const rv_piece_file *file, rv_error *err)
{
    source *s = &t->sources[t->n_sources++];
    *s = (source){.file = file};
    RV_TRY(rv_file_window_open(&s->window, file->path, err));
    RV_TRY(walk(&s->window, find_table, t, err));
    if (!s->hdu.cards.text)
        return rv_refuse_misfit(file->path, err);
    rv_span padding = {s->hdu.data_offset + s->hdu.n_rows * s->hdu.row_bytes, s->hdu.end};
    RV_TRY(rv_sum_file(&s->window, padding, &s->sum, err));
    if (t->n_sources > MAX_OPEN)
        rv_file_window_close(&s->window);
    return RV_OK;
}

static void drop_source(table *t, source *s)
{
    rv_file_window_close(&s->window);
    free(s->hdu.cards.text);
    *s = t->sources[--t->n_sources];
}

static rv_status read_rows(const table *t, source *s, int64_t first, int64_t n_rows, uint8_t *out,
                           rv_error *err)
{
    size_t size = (size_t)(n_rows * s->hdu.row_bytes);
    int64_t offset = s->hdu.data_offset + first * s->hdu.row_bytes;
    if (first < 0 || first + n_rows > s->hdu.n_rows)
        return rv_refuse_misfit(s->file->path, err);
    RV_TRY(s->window.path ? rv_infile_read(s->window.fd, s->file->path, out, size, offset, err)
                          : rv_infile_read_at(s->file->path, out, size, offset, err));
    s->sum = rv_sum_add(s->sum, rv_sum_of(out, size, offset));
    return rv_merge_advance(t->merge, size, err);
}

/* `run` counts the rows of the first source. */
static rv_status gather_rows(table *t, rv_run run, rv_error *err)
{
    int64_t column = 0, first = t->sources->file->place.integrations.first;
    for (source *s = t->sources; s < t->sources + t->n_sources; s++) {
        int64_t skipped = column ? t->parameter_bytes : 0, width = s->hdu.row_bytes - skipped;
        int64_t from = run.from + (first - s->file->place.integrations.first) * t->order.step_rows;
        RV_TRY(read_rows(t, s, from, run.count, t->n_sources > 1 ? t->part : t->whole, err));
        for (int64_t row = 0; t->n_sources > 1 && row < run.count; row++)
            memcpy(t->whole + row * t->row_bytes + column,
                   t->part + row * s->hdu.row_bytes + skipped, (size_t)width);
        column += width;
    }
    return RV_OK;
}

static rv_status move_rows(void *context, rv_run run, rv_error *err)
{
    table *t = context;
    for (int64_t done = 0; done < run.count; done += t->batch_rows) {
        rv_run batch = {run.from + done, run.to + done, RV_MIN(t->batch_rows, run.count - done)};
        size_t size = (size_t)(batch.count * t->row_bytes);
        RV_TRY(gather_rows(t, batch, err));
        t->sum = rv_sum_add(t->sum, rv_sum_of(t->whole, size, 0));
        RV_TRY(rv_outfile_write(t->out, t->whole, size, t->data_offset + batch.to * t->row_bytes,
                                err));
    }
    return RV_OK;
}

static int by_channel(const void *a, const void *b)
{
    return RV_ORDER(((const source *)a)->file->part.first_chan,
                    ((const source *)b)->file->part.first_chan);
}

/* The first sources settle the length of a row, and later ones must agree. */
static rv_status line_up(table *t, rv_error *err)
{
    int64_t row_bytes = t->parameter_bytes;
    qsort(t->sources, t->n_sources, sizeof *t->sources, by_channel);
    for (const source *s = t->sources; s < t->sources + t->n_sources; s++)
        row_bytes += s->hdu.row_bytes - t->parameter_bytes;
    if (t->whole)
        return row_bytes == t->row_bytes ? RV_OK : rv_refuse_misfit(t->sources->file->path, err);
    t->row_bytes = row_bytes;
    t->batch_rows =
        RV_MAX(RV_MIN((int64_t)t->n_sources * PART_BYTES, MAX_BATCH_BYTES) / row_bytes, 1);
    t->part = malloc((size_t)(t->batch_rows * row_bytes));
    t->whole = malloc((size_t)(t->batch_rows * row_bytes));
    return t->part && t->whole ? RV_OK : rv_out_of_memory(err);
}

/* Goes through time in stretches that have the same sources. */
static rv_status sweep(table *t, const rv_piece_file *next, const rv_piece_file *end, rv_error *err)
{
    const rv_piece_file *first = next;
    for (rv_span now = {0, 0}; now.first < first->place.job_integrations; now.first = now.end) {
        for (; next < end && next->place.integrations.first == now.first; next++)
            RV_TRY(add_source(t, next, err));
        if (t->n_sources == 0)
            return rv_refuse_misfit(first->path, err);
        RV_TRY(line_up(t, err));
        now.end = INT64_MAX;
        for (const source *s = t->sources; s < t->sources + t->n_sources; s++)
            now.end = RV_MIN(now.end, s->file->place.integrations.end);
        RV_TRY(rv_merge_runs(&t->order, t->sources->file, t->sources->hdu.n_rows, now, move_rows, t,
                             err));
        for (size_t i = t->n_sources; i-- > 0;) {
            source *s = &t->sources[i];
            if (s->file->place.integrations.end > now.end)
                continue;
            RV_TRY(rv_verify_hdu(s->file->path, &s->hdu, t->number, s->sum, NULL, err));
            drop_source(t, s);
        }
    }
    return next == end ? RV_OK : rv_refuse_misfit(next->path, err);
}

typedef struct {
    rv_merge *merge;
    const rv_piece_file *files, *end;
    rv_outfile *out;
    int64_t offset; /* of the next HDU */
} joining;

static rv_status fill_table(table *t, joining *j, const rv_hdu *hdu, const rv_fits_cards *header,
                            rv_error *err)
{

    const rv_span own = j->files->place.integrations;
    bool has_tones = rv_fits_card_is(&hdu->cards, "EXTNAME", "PHASE-CAL");
    RV_TRY(rv_merge_order(&t->order, j->merge,
                          has_tones ? RV_PRESENT_ANTENNAS : RV_PRESENT_BASELINES,
                          hdu->n_rows / (own.end - own.first), err));
    RV_TRY(sweep(t, j->files, j->end, err));
    int64_t n_chans = 0, end = t->data_offset + t->order.n_rows * t->row_bytes;
    for (const rv_piece_file *f = j->files; f < j->end && f->place.integrations.first == 0; f++)
        n_chans += f->part.n_chans;
    if (n_chans > j->files->part.n_chans)
        rv_fits_patch_card(header, "NAXIS4", n_chans);
    rv_fits_patch_card(header, t->number ? "NAXIS2" : "GCOUNT", t->order.n_rows);
    RV_TRY(put_header(j->out, header, t->sum, j->offset, err));
    j->offset = rv_fits_padded(end);
    return rv_fits_pad(j->out, end, err);
}

static rv_status join_table(joining *j, const rv_hdu *hdu, int64_t number,
                            const rv_fits_cards *header, rv_error *err)
{
    table t = {j->merge,
               j->out,
               number,
               j->offset + (int64_t)header->size,
               (int64_t)(sizeof(float) * rv_fits_card_number(&hdu->cards, "PCOUNT", 0)),
               .sources = calloc((size_t)(j->end - j->files), sizeof(source))};
    rv_status st = t.sources ? fill_table(&t, j, hdu, header, err) : rv_out_of_memory(err);
    while (t.n_sources > 0)
        drop_source(&t, t.sources);
    rv_row_order_free(&t.order);
    free(t.sources);
    free(t.part);
    free(t.whole);
    return st;
}

static rv_status join_hdu(void *context, rv_file_window *from, rv_hdu *hdu, int64_t number,
                          rv_error *err)
{
    joining *j = context;
    rv_fits_cards header;
    rv_status st = new_header(&header, j->merge, hdu, from->path, number, err);
    if (st == RV_OK)
        st = has_long_rows(hdu, number)
                 ? join_table(j, hdu, number, &header, err)
                 : copy_hdu(j->merge, from, hdu, number, &header, j->out, &j->offset, err);
    free(header.text);
    return st;
}

static rv_status walk_first(joining *j, hdu_visitor *visit, rv_error *err)
{
    rv_file_window from;
    RV_TRY(rv_file_window_open(&from, j->files->path, err));
    rv_status st = walk(&from, visit, j, err);
    rv_file_window_close(&from);
    return st;
}

rv_status rv_join_rows(rv_merge *m, const rv_piece_file *files, size_t n_files, rv_outfile *out,
                       rv_error *err)
{
    return walk_first(&(joining){m, files, files + n_files, out, 0}, join_hdu, err);
}

/* The MWA's files have one or two images for each integration, which MARKER counts. */
static rv_status append_image(void *context, rv_file_window *from, rv_hdu *hdu, int64_t number,
                              rv_error *err)
{
    joining *j = context;
    const rv_piece_place *place = &j->files->place;
    int64_t length = place->integrations.end - place->integrations.first;
    double n_extensions = rv_fits_card_number(&hdu->cards, "NEXTEND", 0),
           marker = rv_fits_card_number(&hdu->cards, "MARKER", -1);
    int n_each = n_extensions == 2 * (double)length ? 2 : 1;
    if (marker < 0 || marker >= (double)length ||
        (number == 0 && n_extensions != (double)(n_each * length)))
        return rv_refuse_misfit(from->path, err);
    if (number == 0 && j->offset > 0)
        return check_hdu(from, hdu, number, err);
    rv_fits_cards header;
    rv_status st = new_header(&header, j->merge, hdu, from->path, number, err);
    if (st == RV_OK) {
        rv_fits_patch_card(&header, "NEXTEND", n_each * place->job_integrations);
        rv_fits_patch_card(&header, "MARKER", place->integrations.first + (int64_t)marker);
        st = copy_hdu(j->merge, from, hdu, number, &header, j->out, &j->offset, err);
    }
    free(header.text);
    return st;
}

rv_status rv_join_images(rv_merge *m, const rv_piece_file *files, size_t n_files, rv_outfile *out,
                         rv_error *err)
{
    for (joining j = {m, files, files + n_files, out, 0}; j.files < j.end; j.files++)
        RV_TRY(walk_first(&j, append_image, err));
    return RV_OK;
}
