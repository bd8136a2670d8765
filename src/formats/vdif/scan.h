/* One pass over a file's frames: its threads, their times, its faults, and an index to read by. */
#ifndef RV_FORMATS_VDIF_SCAN_H
#define RV_FORMATS_VDIF_SCAN_H

#include "base/arith.h"
#include "formats/vdif/walk.h"

/* Stamps from `first` to `last`, both included. */
typedef struct {
    int64_t first, last;
} rv_vdif_range;

static inline bool rv_vdif_overlap(rv_vdif_range a, rv_vdif_range b)
{
    return a.first <= b.last && b.first <= a.last;
}

static inline rv_vdif_range rv_vdif_hull(rv_vdif_range a, rv_vdif_range b)
{
    return (rv_vdif_range){RV_MIN(a.first, b.first), RV_MAX(a.last, b.last)};
}

typedef struct {
    int id;
    int64_t n_frames; /* without copies and wild frames */
    int64_t n_copies, n_differing_copies, n_wild;
    rv_vdif_range extent;
    rv_vdif_range *runs; /* the stretches between pauses, in the order of the file */
    size_t n_runs;
    rv_vdif_range *gaps; /* the first few: the frames before and after each */
    size_t n_gaps;
    bool more_gaps;

    /* Taken off its stamps in the index, so that a thread with a wrong clock, or one stored after
     * the others, does not make every segment span every time. */
    int64_t skew;
} rv_vdif_thread_facts;

/* A stretch of the file. */
typedef struct {
    int64_t offset;       /* of its first frame */
    rv_vdif_range stamps; /* less each thread's skew */
    rv_vdif_range reach;  /* the earliest stamp from here on, and the latest up to here */

    /* If it was skimmed: so many threads take turns in it, and their first frames have these
     * counts, less skew. */
    int n_skimmed_threads;
    rv_vdif_range first_counts;
} rv_vdif_segment;

typedef struct {
    rv_vdif_stream stream;
    rv_vdif_layout layout;
    int64_t skim_per_second; /* frames of each thread, if the scan is to skim; else 0 */

    rv_vdif_thread_facts *threads; /* by ascending id; one may have only wild frames */
    size_t n_threads;
    rv_vdif_range extent;
    int64_t n_frames;
    int max_frame;       /* the highest frame number */
    bool crosses_second; /* so that max_frame + 1 frames make one */
    bool looks_signed;   /* its codes crowd both ends of the range */
    int64_t skipped[RV_VDIF_N_SKIPS];

    rv_vdif_segment *segments;
    size_t n_segments;
    int64_t *wild_offsets; /* ascending: frames whose time is not believed */
    size_t n_wild;
} rv_vdif_file;

/* Fills in a file whose first three members are set, from the frames that start in `bytes`. Free it
 * even on failure. */
rv_status rv_vdif_scan(rv_vdif_file *file, rv_span bytes, int64_t segment_bytes, rv_error *err);

bool rv_vdif_is_wild(const rv_vdif_file *file, int64_t offset);

void rv_vdif_file_free(rv_vdif_file *file);

#endif
