/* Heaps being put together from their pieces, and their corner turn into a block. */
#ifndef RV_FORMATS_SPEAD_STORE_H
#define RV_FORMATS_SPEAD_STORE_H

#include "formats/spead/layout.h"

typedef struct {
    uint32_t n_bytes;
    bool scattered; /* else the bytes are the heap's first, and its marks are undefined */
} rv_heap_fill;

/* Heaps are numbered by time, then stream, then column. */
typedef struct {
    const rv_heap_layout *layout;
    int n_streams;
    size_t heap_stride, mark_words;
    rv_heap_fill *fills;
    uint64_t *marks; /* a bit for each byte that has come */
    uint8_t *data;   /* NULL if only fills are kept */
} rv_store;

size_t rv_store_bytes(const rv_heap_layout *layout, int n_streams, int64_t n_times);

/* An empty store in `memory`, which is aligned to 64 bytes. */
rv_store rv_store_in(void *memory, const rv_heap_layout *layout, int n_streams, int64_t n_times);

static inline size_t rv_store_index(const rv_store *store, int64_t time, int stream, int column)
{
    return (size_t)((time * store->n_streams + stream) * store->layout->n_columns + column);
}

void rv_store_empty_time(const rv_store *store, int64_t time);

/* Gives the number of bytes that are new. The first copy of a packet stands. */
uint32_t rv_store_put(const rv_store *store, size_t heap, const rv_piece *piece);

/* The size of the samples of a block, a multiple of 64. */
size_t rv_store_block_bytes(const rv_heap_layout *layout, int n_streams, int64_t n_samples);

/* Sets the strides of a block whose `n_samples` is set: [channel][time][column][polarisation]. */
void rv_store_shape_block(const rv_store *store, int first_stream, rv_block *block);

/* Copies what the block holds of the heaps at `time`, which start at its sample `at`, and adds
 * their losses. Lost samples become zero in the store too. */
rv_status rv_store_turn(const rv_store *store, int64_t time, int64_t at, rv_block *block,
                        rv_error *err);

#endif
