/* Captures as a source. Opening reads them once, for the survey and an index of segments; a read
 * goes again through the segments that can hold its heaps. So packets may come in any order. */
#ifndef RV_FORMATS_SPEAD_RECORDING_H
#define RV_FORMATS_SPEAD_RECORDING_H

#include "formats/spead/store.h"

typedef struct {
    const char *path;
    int64_t position, end, n_records;
    int64_t first_ticks, last_ticks;
    int first_frequency, last_frequency;
} rv_segment;

typedef struct {
    rv_source base;
    rv_heap_layout layout;
    rv_segment *segments;
    size_t n_segments;
    int64_t fates[RV_N_FATES]; /* as far as opening can tell: every piece counts as used */
    int64_t n_bytes;
    double first_arrival_s, last_arrival_s;
} rv_spead_recording;

typedef struct rv_turning rv_turning;

/* Some heap times of some streams, to be put in a store. */
typedef struct {
    rv_store store;
    rv_span times;
    int first_stream;
    int64_t *n_packets; /* NULL, or counts of those used, to add to: [stream][column] */
    int64_t n_duplicates, n_malformed;
    rv_turning *turning; /* NULL, unless the store only serves to fill a block */
} rv_gathering;

/* Reads every capture among the inputs, for the index, the counts and the layout. */
rv_status rv_spead_scan(rv_spead_recording *rec, const rv_inputs *inputs,
                        const rv_source_options *options, rv_notes *notes, rv_error *err);

rv_status rv_spead_gather(const rv_spead_recording *rec, rv_gathering *gathering, rv_error *err);

/* The streams that one read gives. */
static inline int rv_spead_streams_read(const rv_spead_recording *rec)
{
    return rec->base.obs.bands_interleaved ? rec->layout.n_streams : 1;
}

void rv_spead_describe(const rv_source *source, json_t *facts, rv_gap_list *gaps);

#endif
