/* Joins UVH5 files. Whatever in /Header does not have an element for each row comes from the first
 * piece, which also holds the whole job's counts and frequencies. */
#include "merge/chunks.h"
#include "merge/steps.h"

#include "base/arith.h"
#include "base/text.h"
#include "formats/sum.h"
#include "formats/uvh5/file.h"
#include "formats/uvh5/header.h"
#include "formats/uvh5/verify.h"
#include "obs/table.h"

#include <errno.h>
#include <stdlib.h>

enum { N_DATA = 3, BATCH_BYTES = 512 << 10, OPEN_CHUNK_BYTES = 64 << 20 };

static const char *const by_row[] = {"Data/visdata",
                                     "Data/nsamples",
                                     "Data/flags",
                                     "Header/ant_1_array",
                                     "Header/ant_2_array",
                                     "Header/integration_time",
                                     "Header/phase_center_app_dec",
                                     "Header/phase_center_app_ra",
                                     "Header/phase_center_frame_pa",
                                     "Header/phase_center_id_array",
                                     "Header/scan_number_array",
                                     "Header/time_array",
                                     "Header/uvw_array"};
enum { N_BY_ROW = RV_COUNT(by_row) };

typedef struct {
    rv_merge *merge;
    rv_outfile *out;
    rv_h5 h5;
    rv_row_order order;
    rv_chunk_writer arrays[N_BY_ROW]; /* without a dataset if absent or constant */
    rv_h5_chunk chunk;
    uint32_t (*sums)[N_DATA]; /* of the chunks read so far, for each file */

    /* The piece and the dataset that are being read. */
    const rv_piece_file *file;
    rv_h5 piece;
    int index;
    hid_t dataset;
    rv_h5_form form;
} joining;

static void close_dataset(joining *j)
{
    if (j->dataset > 0) {
        H5Tclose(j->form.type);
        H5Dclose(j->dataset);
    }
    j->dataset = 0;
}

static rv_status open_dataset(joining *j, int index, rv_error *err)
{
    close_dataset(j);
    j->index = index;
    j->dataset = H5Dopen2(j->piece.file, by_row[index], H5P_DEFAULT);
    bool good = j->dataset > 0 && rv_h5_form_of(j->dataset, &j->form) && j->form.shape.rank > 0 &&
                j->form.element_bytes <= sizeof j->form.fill &&
                (index >= N_DATA || (j->form.shape.rank == 3 &&
                                     j->form.shape.lengths[1] == (hsize_t)j->file->part.n_chans));
    return good ? RV_OK : rv_refuse_damaged(j->file->path, by_row[index], "cannot be read", err);
}

static void close_piece(joining *j)
{
    close_dataset(j);
    rv_h5_close(&j->piece);
}

static rv_status open_piece(joining *j, const rv_piece_file *file, bool checks, rv_error *err)
{
    close_piece(j);
    j->file = file;
    rv_verdict verdict = {0};
    RV_TRY(rv_uvh5_open_plain(&j->piece, file->path, err));
    if (checks)
        RV_TRY(rv_uvh5_verify(j->piece.file, file->path, true, &verdict, err));
    return verdict.n_unchecked ? rv_refuse_misfit(file->path, err) : RV_OK;
}

static herr_t copy_item(hid_t header, const char *item, const H5L_info_t *link, void *context)
{
    (void)header, (void)link;
    joining *j = context;
    char name[256], job_name[256];
    snprintf(name, sizeof name, "Header/%s", item);
    snprintf(job_name, sizeof job_name, RV_UVH5_JOB "/%s", item);
    for (int i = 0; i < N_BY_ROW; i++)
        if (strcmp(name, by_row[i]) == 0)
            return 0;
    if (strcmp(item, "history") == 0)
        return 0;
    const char *from = H5Lexists(j->piece.file, job_name, H5P_DEFAULT) > 0 ? job_name : name;
    return H5Ocopy(j->piece.file, from, j->h5.file, name, H5P_DEFAULT, j->h5.links);
}

static void put_history(joining *j)
{
    char *before = rv_h5_get_text(j->piece.file, "Header/history");
    const char *end = before ? strstr(before, RV_RECORD_START) : NULL;
    json_t *record = json_copy(j->merge->record);
    json_object_set_new(record, "losses", rv_tally_json(&j->merge->tally));
    char *json = json_dumps(record, JSON_ENSURE_ASCII);
    char *history = end && json ? rv_format("%.*s%s\n", (int)(end - before), before, json) : NULL;
    if (history)
        rv_h5_put_text(&j->h5, "Header/history", history);
    else
        rv_h5_check(&j->h5, -1);
    json_decref(record);
    free(history);
    free(json);
    free(before);
}

/* Like the first piece's, and chunked as a single run's. */
static void create_array(joining *j)
{
    const char *name = by_row[j->index];
    rv_chunk_writer *array = &j->arrays[j->index];
    rv_h5_form *form = &array->form;
    if (j->index >= N_DATA && j->form.chunk[0]) {
        rv_h5_put_constant(&j->h5, name, j->form.type, j->order.n_rows, j->form.fill);
        return;
    }
    *array = (rv_chunk_writer){&j->h5, .form = j->form};
    form->type = rv_h5_check(&j->h5, H5Tcopy(form->type));
    form->shape.lengths[0] = (hsize_t)j->order.n_rows;
    if (j->index < N_DATA)
        form->shape.lengths[1] =
            (hsize_t)j->file->place.job_bands * (hsize_t)j->file->part.band_chans;
    if (form->chunk[0])
        form->chunk[0] = (hsize_t)j->order.step_rows * (hsize_t)j->file->part.tile_integrations;
    array->dataset = form->is_deflated ? rv_h5_deflated(&j->h5, name, form->type, form->shape,
                                                        form->chunk, form->fill)
                                       : rv_h5_dataset(&j->h5, name, form->type, form->shape,
                                                       form->chunk[0] ? form->chunk : NULL, NULL);
}

static rv_status begin(joining *j, const rv_piece_file *first, rv_error *err)
{
    const rv_span own = first->place.integrations;
    RV_TRY(open_piece(j, first, true, err));
    RV_TRY(open_dataset(j, 0, err));
    if (H5Lexists(j->piece.file, RV_UVH5_JOB, H5P_DEFAULT) <= 0)
        return rv_refuse_misfit(first->path, err);
    RV_TRY(rv_merge_order(&j->order, j->merge,
                          j->form.chunk[0] ? RV_ALL_BASELINES : RV_PRESENT_BASELINES,
                          (int64_t)j->form.shape.lengths[0] / (own.end - own.first), err));
    rv_h5_create(&j->h5, j->out->partial_path);
    rv_h5_check(&j->h5, H5Literate_by_name(j->piece.file, "Header", H5_INDEX_NAME, H5_ITER_INC,
                                           NULL, copy_item, j, H5P_DEFAULT));
    put_history(j);
    for (int i = 0; i < N_BY_ROW && !j->h5.failed; i++) {
        if (i >= N_DATA && H5Lexists(j->piece.file, by_row[i], H5P_DEFAULT) == 0)
            continue;
        RV_TRY(open_dataset(j, i, err));
        create_array(j);
    }
    return rv_h5_outcome(&j->h5, j->out, err);
}

static rv_status move_rows(void *context, rv_run run, rv_error *err)
{
    joining *j = context;
    const rv_chunk_writer *array = &j->arrays[j->index];
    int64_t batch = RV_MAX(BATCH_BYTES / (int64_t)j->form.row_bytes, 1);
    void *rows = malloc((size_t)RV_MIN(batch, run.count) * j->form.row_bytes + 1);
    rv_status st = rows ? RV_OK : rv_out_of_memory(err);
    for (int64_t done = 0; st == RV_OK && done < run.count; done += batch) {
        rv_h5_shape shape = j->form.shape;
        hsize_t n = shape.lengths[0] = (hsize_t)RV_MIN(batch, run.count - done);
        if (!rv_h5_read_rows(j->dataset, &j->form, (hsize_t)run.from + (hsize_t)done, n, rows)) {
            st = rv_refuse_damaged(j->file->path, by_row[j->index], "cannot be read", err);
            break;
        }
        rv_h5_write_rows(&j->h5, array->dataset, j->form.type, (hsize_t)run.to + (hsize_t)done,
                         shape, rows);
        rv_outfile_wrote(j->out, n * j->form.row_bytes);
        if ((st = rv_h5_outcome(&j->h5, j->out, err)) == RV_OK)
            st = rv_merge_advance(j->merge, n * j->form.row_bytes, err);
    }
    free(rows);
    return st;
}

/* Moves those of the piece's chunks that lie in some of the job's channels. */
static rv_status move_chunks(joining *j, rv_span chans, rv_error *err)
{
    const rv_piece_file *file = j->file;
    const hsize_t *size = j->form.chunk, n_rows = j->form.shape.lengths[0];
    rv_chunk_writer *array = &j->arrays[j->index];
    uint32_t *sum = &j->sums[file - j->merge->files][j->index];
    hsize_t first_row = (hsize_t)rv_row_order_first(&j->order, file->place.integrations.first),
            first_chan = (hsize_t)file->part.first_chan;
    if (first_row + n_rows !=
            (hsize_t)rv_row_order_first(&j->order, file->place.integrations.end) ||
        first_chan % size[1] != 0 || j->form.shape.lengths[1] % size[1] != 0)
        return rv_refuse_misfit(file->path, err);
    for (hsize_t row = 0; row < n_rows; row += size[0]) {
        for (hsize_t chan = (hsize_t)chans.first; chan < (hsize_t)chans.end; chan += size[1]) {
            if (!rv_h5_read_chunk(j->dataset, (hsize_t[]){row, chan - first_chan, 0}, &j->chunk) ||
                !rv_chunk_writer_put(array, &j->chunk, size[0], RV_MIN(size[0], n_rows - row),
                                     (hsize_t[]){first_row + row, chan, 0}))
                return rv_refuse_damaged(file->path, by_row[j->index], "cannot be read", err);
            *sum = rv_sum_add(*sum, j->chunk.sum);
            rv_outfile_wrote(j->out, j->chunk.size);
            RV_TRY(rv_h5_outcome(&j->h5, j->out, err));
            RV_TRY(rv_merge_advance(j->merge, j->chunk.size, err));
        }
    }
    return chans.end < file->part.first_chan + file->part.n_chans
               ? RV_OK
               : rv_uvh5_check_sum(j->dataset, *sum, file->path, by_row[j->index], err);
}

static bool is_alike(const rv_h5_form *a, const rv_h5_form *b)
{
    return H5Tequal(a->type, b->type) > 0 && a->shape.rank == b->shape.rank &&
           a->is_deflated == b->is_deflated && a->chunk[1] == b->chunk[1] &&
           a->chunk[2] == b->chunk[2] && a->shape.lengths[2] == b->shape.lengths[2] &&
           (a->chunk[0] || a->shape.lengths[1] == b->shape.lengths[1]);
}

static rv_status move_piece(joining *j, const rv_piece_file *file, rv_span chans, rv_error *err)
{
    RV_TRY(open_piece(j, file, chans.first == file->part.first_chan, err));
    for (int i = 0; i < (chans.first == 0 ? N_BY_ROW : N_DATA); i++) {
        if (!j->arrays[i].dataset)
            continue;
        RV_TRY(open_dataset(j, i, err));
        if (!is_alike(&j->form, &j->arrays[i].form))
            return rv_refuse_misfit(file->path, err);
        RV_TRY(j->form.chunk[0] ? move_chunks(j, chans, err)
                                : rv_merge_runs(&j->order, file, (int64_t)j->form.shape.lengths[0],
                                                file->place.integrations, move_rows, j, err));
    }
    return RV_OK;
}

/* Takes as many channels at once as leave room for their unfinished chunks. */
static rv_status move_pieces(joining *j, const rv_piece_file *files, size_t n_files, rv_error *err)
{
    const rv_h5_form *values = &j->arrays[0].form;
    int64_t n_chans = (int64_t)values->shape.lengths[1], width = n_chans, n_columns = 1;
    if (values->chunk[0]) {
        int64_t chunk_bytes = (int64_t)(values->chunk[0] * rv_chunk_row_bytes(values));
        n_columns = rv_ceil_div(n_chans, (int64_t)values->chunk[1]);
        if (files->part.tile_integrations > 1)
            n_columns = rv_clamp(OPEN_CHUNK_BYTES / chunk_bytes, 1, n_columns);
        width = n_columns * (int64_t)values->chunk[1];
    }
    for (int i = 0; i < N_DATA; i++)
        j->arrays[i].n_columns = (size_t)n_columns;
    for (int64_t first = 0; first < n_chans; first += width) {
        for (const rv_piece_file *f = files; f < files + n_files; f++) {
            rv_span chans = {RV_MAX(first, f->part.first_chan),
                             RV_MIN(first + width, f->part.first_chan + f->part.n_chans)};
            if (chans.first < chans.end)
                RV_TRY(move_piece(j, f, chans, err));
        }
    }
    return RV_OK;
}

rv_status rv_join_uvh5(rv_merge *m, const rv_piece_file *files, size_t n_files, rv_outfile *out,
                       rv_error *err)
{
    joining j = {m, out, .sums = calloc(m->n_files, sizeof *j.sums)};
    rv_status st = j.sums ? begin(&j, files, err) : rv_out_of_memory(err);
    if (st == RV_OK)
        st = move_pieces(&j, files, n_files, err);
    close_piece(&j);
    for (int i = 0; i < N_BY_ROW; i++) {
        if (j.arrays[i].dataset)
            H5Tclose(j.arrays[i].form.type);
        rv_chunk_writer_free(&j.arrays[i]);
    }
    rv_h5_finish(&j.h5);
    rv_row_order_free(&j.order);
    free(j.chunk.bytes);
    free(j.sums);
    return st == RV_OK ? rv_h5_outcome(&j.h5, out, err) : st;
}
