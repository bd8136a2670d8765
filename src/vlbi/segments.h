/* A unit of work: a slice of geocentric time, read from each station where the delay puts it, and
 * then described to the kernels a band at a time. */
#ifndef RV_VLBI_SEGMENTS_H
#define RV_VLBI_SEGMENTS_H

#include "vlbi/feeds.h"

/* Where one segment lies in one feed. */
typedef struct {
    int64_t first;      /* the nearest sample to its start */
    double remainder_s; /* how much later that start is */
    rv_total_delay at_middle;
} rv_placing;

typedef struct {
    rv_block block;
    int64_t origin;       /* the block's first sample */
    rv_span used;         /* among the unit's segments */
    rv_placing *placings; /* [segment] */
} rv_unit_feed;

typedef struct {
    const rv_open_scan *scan;
    uint8_t *data; /* the caller's, of the scan's `buffer_bytes` */
    rv_unit_feed *feeds;
    int n_segments;
} rv_slice;

/* False without memory. Free it either way. */
bool rv_slice_init(rv_slice *slice, const rv_open_scan *scan, uint8_t *data);
void rv_slice_free(rv_slice *slice);

rv_status rv_slice_read(rv_slice *slice, rv_span segments, rv_error *err);

/* Counts what one band has lost, or fails under --strict. */
rv_status rv_slice_tally(const rv_slice *slice, int band, rv_tally *tally, rv_error *err);

/* One band of a slice. Only the inputs that have valid samples are in it, in order. */
typedef struct {
    rv_fx_band band;
    int *numbers; /* of those inputs in the axes */
    float *valid; /* fractions, [input][segment] */
    bool *is_whole;

    rv_fx_input *inputs;
    rv_fx_segment *segments;
    rv_fx_gap *gaps;
} rv_band_work;

size_t rv_band_work_bytes(int n_inputs, int n_segments);

/* These are false without memory. Free it either way. */
bool rv_band_work_init(rv_band_work *w, int n_inputs, int n_segments);
bool rv_band_work_fill(rv_band_work *w, const rv_slice *slice, int band);
void rv_band_work_free(rv_band_work *w);

#endif
