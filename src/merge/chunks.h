/* Puts the chunks of pieces into a dataset of /Data. One that fills a chunk there moves as it is
 * stored. Others are unpacked into the chunks that they overlap, which wait until they are full. */
#ifndef RV_MERGE_CHUNKS_H
#define RV_MERGE_CHUNKS_H

#include "formats/uvh5/h5.h"

/* Set the first three members and `n_columns`, and zero the rest. */
typedef struct {
    rv_h5 *h5;
    hid_t dataset;
    rv_h5_form form;

    struct rv_open_chunk *open; /* [column of the range] */
    size_t n_columns;
    struct {
        rv_h5_chunk from, to; /* flags and weights repeat, so the last result is kept */
    } inflated, deflated;
} rv_chunk_writer;

/* Of one row of a chunk. */
size_t rv_chunk_row_bytes(const rv_h5_form *form);

/* Takes a stored chunk that has room for `chunk_rows`, of which `n_rows` belong at `corner`. Those
 * of a column of chunks come in order of time, and at most `n_columns` adjacent columns are
 * unfinished. False if it cannot be unpacked; other failures are left in `h5`. */
bool rv_chunk_writer_put(rv_chunk_writer *w, const rv_h5_chunk *chunk, hsize_t chunk_rows,
                         hsize_t n_rows, const hsize_t corner[3]);

void rv_chunk_writer_free(rv_chunk_writer *w);

#endif
