#include "merge/chunks.h"

#include "base/arith.h"
#include "formats/sum.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

typedef struct rv_open_chunk {
    rv_h5_chunk plain; /* its size ends with the last row that was ever written */
    bool stays_plain;  /* as some of it was in a piece */
} open_chunk;

size_t rv_chunk_row_bytes(const rv_h5_form *form)
{
    return form->chunk[1] * form->chunk[2] * form->element_bytes;
}

static bool make_room(rv_h5_chunk *chunk, size_t size)
{
    if (size > chunk->capacity) {
        free(chunk->bytes);
        chunk->bytes = malloc(size);
        chunk->capacity = chunk->bytes ? size : 0;
    }
    return chunk->bytes;
}

/* Whether `kept` had these bytes already. If not, it has them now, or none for want of memory. */
static bool repeats(rv_h5_chunk *kept, const rv_h5_chunk *chunk)
{
    if (kept->size == chunk->size && memcmp(kept->bytes, chunk->bytes, chunk->size) == 0)
        return true;
    kept->size = make_room(kept, chunk->size) ? chunk->size : 0;
    if (kept->size)
        memcpy(kept->bytes, chunk->bytes, chunk->size);
    return false;
}

static const rv_h5_chunk *unpack(rv_chunk_writer *w, const rv_h5_chunk *chunk, size_t size)
{
    rv_h5_chunk *plain = &w->inflated.to;
    if (!repeats(&w->inflated.from, chunk)) {
        uLongf length = size;
        bool good = make_room(plain, size) &&
                    uncompress(plain->bytes, &length, chunk->bytes, chunk->size) == Z_OK;
        plain->size = good ? length : 0;
    }
    return plain;
}

static const rv_h5_chunk *pack(rv_chunk_writer *w, const rv_h5_chunk *chunk)
{
    rv_h5_chunk *packed = &w->deflated.to;
    if (!repeats(&w->deflated.from, chunk)) {
        uLongf length = compressBound(chunk->size);
        if (!make_room(packed, length) ||
            compress2(packed->bytes, &length, chunk->bytes, chunk->size, Z_BEST_SPEED) != Z_OK) {
            rv_h5_check(w->h5, -1);
            length = 0;
        }
        packed->size = length;
        packed->sum = rv_sum_of(packed->bytes, length, 0);
    }
    return packed;
}

/* Rows that no piece wrote have the fill value. */
static void fill_to(const rv_h5_form *form, rv_h5_chunk *plain, size_t size)
{
    uint8_t *start = (uint8_t *)plain->bytes + plain->size;
    size_t wanted = size - plain->size, done = RV_MIN(form->element_bytes, wanted);
    memcpy(start, form->fill, done);
    for (; done < wanted; done *= 2)
        memcpy(start + done, start, RV_MIN(done, wanted - done));
    plain->size = size;
}

static void close_chunk(rv_chunk_writer *w, open_chunk *open, const hsize_t corner[3])
{
    rv_h5_chunk *plain = &open->plain;
    if (plain->size == 0)
        return;
    fill_to(&w->form, plain, w->form.chunk[0] * rv_chunk_row_bytes(&w->form));
    if (open->stays_plain) {
        plain->skipped = w->form.is_deflated;
        plain->sum = rv_sum_of(plain->bytes, plain->size, 0);
    }
    rv_h5_write_chunk(w->h5, w->dataset, corner, open->stays_plain ? plain : pack(w, plain));
    plain->size = 0;
    open->stays_plain = false;
}

/* `rows` is NULL if they were never written. */
static void spread(rv_chunk_writer *w, const uint8_t *rows, hsize_t n_rows, bool were_plain,
                   const hsize_t corner[3])
{
    const rv_h5_form *form = &w->form;
    size_t row_bytes = rv_chunk_row_bytes(form);
    open_chunk *open = &w->open[corner[1] / form->chunk[1] % w->n_columns];
    for (hsize_t done = 0, n; done < n_rows; done += n) {
        hsize_t row = corner[0] + done, within = row % form->chunk[0];
        n = RV_MIN(n_rows - done, form->chunk[0] - within);
        if (rows && !make_room(&open->plain, form->chunk[0] * row_bytes)) {
            rv_h5_check(w->h5, -1);
            return;
        }
        if (rows) {
            fill_to(form, &open->plain, within * row_bytes);
            memcpy((uint8_t *)open->plain.bytes + open->plain.size, rows + done * row_bytes,
                   n * row_bytes);
            open->plain.size += n * row_bytes;
            open->stays_plain |= were_plain;
        }
        if (within + n == form->chunk[0] || row + n == form->shape.lengths[0])
            close_chunk(w, open, (hsize_t[]){row - within, corner[1], 0});
    }
}

bool rv_chunk_writer_put(rv_chunk_writer *w, const rv_h5_chunk *chunk, hsize_t chunk_rows,
                         hsize_t n_rows, const hsize_t corner[3])
{
    const rv_h5_form *form = &w->form;
    if (chunk_rows == form->chunk[0] && corner[0] % chunk_rows == 0 &&
        (n_rows == chunk_rows || corner[0] + n_rows == form->shape.lengths[0])) {
        if (chunk->size > 0)
            rv_h5_write_chunk(w->h5, w->dataset, corner, chunk);
        return true;
    }
    size_t size = chunk_rows * rv_chunk_row_bytes(form);
    bool is_plain = !form->is_deflated || chunk->skipped;
    const rv_h5_chunk *plain = is_plain || chunk->size == 0 ? chunk : unpack(w, chunk, size);
    if (chunk->size > 0 && plain->size != size)
        return false;
    if (w->open || (w->open = calloc(w->n_columns, sizeof *w->open)))
        spread(w, chunk->size > 0 ? plain->bytes : NULL, n_rows, is_plain, corner);
    else
        rv_h5_check(w->h5, -1);
    return true;
}

void rv_chunk_writer_free(rv_chunk_writer *w)
{
    for (size_t i = 0; w->open && i < w->n_columns; i++)
        free(w->open[i].plain.bytes);
    free(w->open);
    free(w->inflated.from.bytes);
    free(w->inflated.to.bytes);
    free(w->deflated.from.bytes);
    free(w->deflated.to.bytes);
}
