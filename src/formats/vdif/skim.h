/* Lets a scan leap over tidy stretches, and a read find its frames in them.
 *
 * Two runs of frames agree if the frames that their stamps leave between them are exactly those
 * that fit in the bytes between them. The threads are then taken to have gone on in turn. */
#ifndef RV_FORMATS_VDIF_SKIM_H
#define RV_FORMATS_VDIF_SKIM_H

#include "formats/vdif/scan.h"

enum { RV_VDIF_RUN_THREADS = 128, RV_VDIF_SKIM_SLACK = 256 };

/* A count numbers a thread's frames through the seconds. */
static inline int64_t rv_vdif_count_of(const rv_vdif_file *file, int64_t stamp)
{
    return rv_vdif_stamp_second(stamp) * file->skim_per_second + rv_vdif_stamp_frame(stamp);
}

static inline int64_t rv_vdif_stamp_of_count(const rv_vdif_file *file, int64_t count)
{
    int64_t second = rv_floor_div(count, file->skim_per_second);
    return rv_vdif_stamp_of(second, count - second * file->skim_per_second);
}

/* How many counts a frame may lie from its place in a skimmed segment. */
static inline int64_t rv_vdif_skim_slack(int n_threads)
{
    return rv_ceil_div(RV_VDIF_SKIM_SLACK, n_threads);
}

/* Frames in a row. It is tidy if nothing lies between them, and each thread's are consecutive. */
typedef struct {
    rv_span bytes;
    bool is_untidy;
    int n_threads;
    struct {
        int id;
        rv_span counts;
    } threads[RV_VDIF_RUN_THREADS]; /* by ascending id */
} rv_vdif_run;

/* Enough to show each of so many threads several times. */
static inline int64_t rv_vdif_run_frames(int n_threads)
{
    return RV_MAX(8, 3 * n_threads);
}

/* Start from a zeroed run. */
void rv_vdif_run_add(rv_vdif_run *run, const rv_vdif_file *file, const rv_vdif_frame *frame);

typedef struct {
    const rv_vdif_file *file;
    rv_vdif_walk *walk;  /* the scan's, which keeps its place and counts */
    int64_t least_bytes; /* that are worth a leap */
    int64_t last_frames; /* leapt the last time */
} rv_vdif_skimmer;

/* Looks before `end` for a run that agrees with `from`. `to` has no threads if there is none. */
rv_status rv_vdif_find_leap(rv_vdif_skimmer *skimmer, const rv_vdif_run *from, int64_t end,
                            rv_vdif_run *to, rv_error *err);

/* Where a skimmed segment should have the frames with these stamps. It may reach past its ends. */
rv_span rv_vdif_skimmed_bytes(const rv_vdif_file *file, const rv_vdif_segment *segment,
                              rv_vdif_range stamps, bool with_slack);

/* Whether the frame's stamp suits its place, within the slack. */
bool rv_vdif_is_in_place(const rv_vdif_file *file, const rv_vdif_segment *segment,
                         const rv_vdif_frame *frame, int64_t skew);

#endif
