/* Finds the X-engine heaps in a capture, and serves them by time stamp, whatever their order in
 * the file. The index has a fixed greatest size: a longer capture is walked again for each part. */
#ifndef RV_FORMATS_SPEAD_XENG_INDEX_H
#define RV_FORMATS_SPEAD_XENG_INDEX_H

#include "formats/spead/capture.h"

enum { RV_XENG_MAX_CHANS = 1 << 20 };

typedef struct {
    int64_t counter;
    uint64_t destination; /* what its packets have in common */
    int64_t first, last;  /* the positions of its first and last packets in the capture */
    int64_t timestamp, frequency;
    int64_t raw_offset, raw_bytes; /* of xeng_raw in the heap */
} rv_xeng_heap;

typedef struct rv_xeng_flight rv_xeng_flight;

typedef struct {
    const char *path;
    rv_capture *capture;
    int64_t start; /* the position of the first record */

    int64_t raw_bytes;      /* the size of xeng_raw that most of the data have, or 0 */
    int64_t received_bytes; /* of heaps of that size */
    int64_t shape[4];       /* of xeng_raw, from a descriptor */
    int n_axes;
    int64_t n_records[RV_RECORD_END], n_feng_packets;
    int64_t n_unplaced_packets; /* of heaps whose item pointers never came */
    int64_t n_wild_heaps;       /* of another size, or with an impossible channel */

    /* The heaps with floor <= timestamp < ceiling, in order of time stamp and position. */
    rv_xeng_heap *heaps;
    size_t n_heaps, next;
    int64_t floor, ceiling;
    rv_xeng_flight *flights;
} rv_xeng_index;

/* Walks the whole capture. Free `index` even on failure. */
rv_status rv_xeng_index_open(rv_xeng_index *index, const char *path, rv_error *err);

/* The heaps of the next time stamp, in order of position, until the next call; none at the end. */
rv_status rv_xeng_index_next(rv_xeng_index *index, const rv_xeng_heap **heaps, size_t *n_heaps,
                             rv_error *err);

rv_status rv_xeng_index_rewind(rv_xeng_index *index, rv_error *err);

/* Whether a record that was read at `position` is a packet of `heap`. */
bool rv_xeng_heap_owns(const rv_xeng_heap *heap, const rv_record *record, int64_t position);

void rv_xeng_index_free(rv_xeng_index *index);

#endif
