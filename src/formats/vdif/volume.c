#include "formats/vdif/volume.h"

#include "base/arith.h"
#include "base/infile.h"
#include "base/memory.h"
#include "base/saved_plan.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

typedef struct {
    rv_input_file *file;
    rv_vdif_packing packing;
} member;

rv_vdif_packing rv_vdif_packing_of(const rv_input_file *file)
{
    return rv_fact_test("Mark6", file, rv_mark6_claims) ? RV_VDIF_MARK6
           : rv_chunk_number(file->path) >= 0           ? RV_VDIF_FLEXBUFF
                                                        : RV_VDIF_PLAIN;
}

/* Zero for files of one volume. */
static int compare_volumes(const member *a, const member *b)
{
    if (a->packing != b->packing)
        return RV_ORDER(a->packing, b->packing);
    if (a->packing == RV_VDIF_PLAIN)
        return RV_ORDER(a->file, b->file);
    const char *x = rv_base_name(a->file->path), *y = rv_base_name(b->file->path);
    size_t length = strlen(x);
    if (length != strlen(y))
        return RV_ORDER(length, strlen(y));
    int order = strncmp(x, y, length - (a->packing == RV_VDIF_FLEXBUFF ? RV_CHUNK_DIGITS : 0));
    return order ? order : strcasecmp(a->file->code, b->file->code);
}

static int by_volume(const void *a, const void *b)
{
    const member *x = a, *y = b;
    int order = compare_volumes(x, y);
    return order ? order : RV_ORDER(x->file, y->file);
}

static int by_first_file(const void *a, const void *b)
{
    return RV_ORDER(((const rv_vdif_volume *)a)->files[0], ((const rv_vdif_volume *)b)->files[0]);
}

rv_status rv_vdif_find_volumes(rv_vdif_volumes *out, const rv_inputs *inputs, rv_error *err)
{
    size_t n_files = inputs->n_files;
    *out = (rv_vdif_volumes){.volumes = calloc(n_files + 1, sizeof *out->volumes),
                             .files = calloc(n_files + 1, sizeof(rv_input_file *))};
    member *members = calloc(n_files + 1, sizeof *members);
    if (!out->volumes || !out->files || !members) {
        free(members);
        return rv_out_of_memory(err);
    }
    for (size_t i = 0; i < n_files; i++)
        members[i] = (member){&inputs->files[i], rv_vdif_packing_of(&inputs->files[i])};
    qsort(members, n_files, sizeof *members, by_volume);
    for (size_t i = 0; i < n_files; i++) {
        out->files[i] = members[i].file;
        if (i == 0 || compare_volumes(&members[i - 1], &members[i]) != 0)
            out->volumes[out->n_volumes++] =
                (rv_vdif_volume){members[i].packing, .files = &out->files[i]};
        out->volumes[out->n_volumes - 1].n_files++;
    }
    qsort(out->volumes, out->n_volumes, sizeof *out->volumes, by_first_file);
    free(members);
    return RV_OK;
}

void rv_vdif_volumes_free(rv_vdif_volumes *all)
{
    for (size_t i = 0; i < all->n_volumes; i++)
        free(all->volumes[i].pieces);
    free(all->volumes);
    free(all->files);
}

rv_status rv_vdif_add_piece(rv_vdif_volume *volume, rv_vdif_piece piece, rv_error *err)
{
    if (piece.bytes.end <= 0)
        return RV_OK;
    if (volume->n_pieces == RV_VDIF_MAX_PIECES)
        return rv_fail(err, RV_INPUT,
                       "%s: its set has more than %d blocks. Gather it into one file first.",
                       volume->files[piece.file]->path, RV_VDIF_MAX_PIECES);
    if (!rv_grow(&volume->pieces, volume->n_pieces, sizeof piece))
        return rv_out_of_memory(err);
    volume->pieces[volume->n_pieces++] = piece;
    return RV_OK;
}

static int by_number(const void *a, const void *b)
{
    const rv_vdif_piece *x = a, *y = b;
    return x->number != y->number   ? RV_ORDER(x->number, y->number)
           : x->offset != y->offset ? RV_ORDER(x->offset, y->offset)
                                    : RV_ORDER(x->file, y->file);
}

/* Lays the pieces end to end. Those of a file that was given twice are taken once. */
static rv_status join_pieces(rv_vdif_volume *volume, rv_error *err)
{
    size_t n_all = volume->n_pieces;
    volume->n_pieces = 0;
    for (size_t i = 0; i < n_all; i++) {
        rv_vdif_piece piece = volume->pieces[i];
        rv_vdif_piece *last = &volume->pieces[volume->n_pieces - (i > 0)];
        const rv_input_file *a = volume->files[last->file], *b = volume->files[piece.file];
        if (i > 0 && last->number == piece.number && last->offset == piece.offset) {
            if (a->inode == b->inode && a->device == b->device)
                continue;
            return rv_fail(err, RV_INPUT,
                           "%s and %s: both hold part %d of one recording. Leave out a copy, or "
                           "write CODE=FILE if they are of two stations.",
                           a->path, b->path, piece.number);
        }
        if (i > 0 && piece.number - 1 > last->number) {
            volume->n_missing += piece.number - 1 - last->number;
            last->is_cut |= volume->packing == RV_VDIF_FLEXBUFF; /* a block is whole packets */
        }
        piece.bytes = (rv_span){volume->size, volume->size + piece.bytes.end};
        volume->size = piece.bytes.end;
        volume->pieces[volume->n_pieces++] = piece;
    }
    return RV_OK;
}

/* A chunk that is shorter than its two equal neighbours has lost its end. */
static void mark_short_chunks(rv_vdif_volume *volume)
{
    for (size_t i = 1; i + 1 < volume->n_pieces; i++) {
        rv_vdif_piece *p = &volume->pieces[i];
        int64_t usual = volume->files[p[-1].file]->size;
        p->is_cut |=
            volume->files[p[1].file]->size == usual && volume->files[p->file]->size < usual;
    }
}

rv_status rv_vdif_index_volume(rv_vdif_volume *volume, bool only_ends, rv_error *err)
{
    for (int i = 0; i < (int)volume->n_files; i++) {
        const rv_input_file *file = volume->files[i];
        rv_vdif_piece whole = {{0, file->size}, .file = i, .number = rv_chunk_number(file->path)};
        RV_TRY(volume->packing == RV_VDIF_MARK6 ? rv_mark6_add_blocks(volume, i, only_ends, err)
                                                : rv_vdif_add_piece(volume, whole, err));
    }
    if (volume->n_pieces > 0)
        qsort(volume->pieces, volume->n_pieces, sizeof *volume->pieces, by_number);
    RV_TRY(join_pieces(volume, err));
    if (volume->packing == RV_VDIF_FLEXBUFF)
        mark_short_chunks(volume);
    return RV_OK;
}

bool rv_vdif_pass_over(const rv_vdif_volume *volume)
{
    for (size_t i = 0; i < volume->n_files; i++)
        if (volume->files[i]->named)
            return false;
    for (size_t i = 0; i < volume->n_files; i++)
        volume->files[i]->passed_over = true;
    return true;
}

const rv_vdif_piece *rv_vdif_piece_at(const rv_vdif_volume *volume, int64_t at)
{
    size_t low = 0, high = volume->n_pieces;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(at < volume->pieces[middle].bytes.first ? &high : &low) = middle;
    }
    return &volume->pieces[low];
}

rv_status rv_vdif_read_bytes(rv_vdif_reader *reader, uint8_t *buffer, rv_span bytes, rv_error *err)
{
    for (int64_t at = bytes.first, end; at < bytes.end; at = end) {
        const rv_vdif_piece *piece = rv_vdif_piece_at(reader->volume, at);
        const rv_input_file *file = reader->volume->files[piece->file];
        if (file != reader->file) {
            rv_vdif_reader_close(reader);
            RV_TRY(rv_infile_open(file->path, &reader->fd, NULL, err));
            reader->file = file;
            if (reader->is_sequential)
                posix_fadvise(reader->fd, 0, 0, POSIX_FADV_SEQUENTIAL);
        }
        end = RV_MIN(bytes.end, piece->bytes.end);
        RV_TRY(rv_infile_read(reader->fd, file->path, buffer + (at - bytes.first),
                              (size_t)(end - at), piece->offset + at - piece->bytes.first, err));
    }
    return RV_OK;
}

void rv_vdif_reader_close(rv_vdif_reader *reader)
{
    if (reader->file)
        close(reader->fd);
    reader->file = NULL;
}
