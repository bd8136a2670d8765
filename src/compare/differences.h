/* Compares aligned channels value by value, and keeps count of what it finds. */
#ifndef RV_COMPARE_DIFFERENCES_H
#define RV_COMPARE_DIFFERENCES_H

#include "compare/align.h"

typedef struct {
    rv_dump dumps[2];
    int chan, antennas[2], pols[2]; /* channel and antennas count those in common */
    rv_vis values[2];
    double size; /* of the values' difference */
} rv_difference;

typedef struct {
    int64_t n_compared, n_different;
} rv_score;

typedef struct {
    rv_vis_reader *const *sides;
    const rv_alignment *alignment;
    double tolerance;

    rv_score total, *by_antenna, *by_chan;
    int64_t n_tolerated, n_saturated; /* of those that count as equal */

    /* Of those that differ: one is the other's conjugate; a weight is below 1; only the weight or
     * the flag differs. */
    int64_t n_conjugate, n_incomplete, n_weight_only;
    rv_difference first, worst;

    /* Left out, by side. */
    int64_t n_absent[2], n_empty[2];
} rv_differences;

/* Free `d` even on failure. */
rv_status rv_differences_init(rv_differences *d, rv_vis_reader *const sides[2],
                              const rv_alignment *alignment, double tolerance, rv_error *err);

/* Takes a common channel of the sides' present dumps, as each side's reader gave it. */
void rv_differences_add(rv_differences *d, int chan, const rv_vis *a, const rv_vis *b);

void rv_differences_free(rv_differences *d);

#endif
