/* Which antennas, channels and dumps of two sets of visibilities are the same ones. */
#ifndef RV_COMPARE_ALIGN_H
#define RV_COMPARE_ALIGN_H

#include "base/notes.h"
#include "obs/visibilities.h"

typedef enum {
    RV_BY_ORDER,
    RV_BY_NUMBER,
    RV_BY_FREQUENCY,
    RV_BY_TIMESTAMP,
    RV_BY_TIME
} rv_match_by;

/* What both sides have of one axis. */
typedef struct {
    rv_match_by by;
    int count;
    int (*pairs)[2]; /* the index on each side, in the first side's order */
} rv_matches;

typedef struct {
    rv_matches antennas, chans;
    rv_match_by dumps_by;
} rv_alignment;

/* Fails if the sides are of kinds that cannot be equal, or share no antenna or no channel.
 * Free `alignment` even on failure. */
rv_status rv_align(rv_alignment *alignment, rv_vis_reader *const sides[2], rv_notes *notes,
                   rv_error *err);

/* Negative if `a` comes before `b`, positive if after, and 0 if they are the same dump. */
int rv_order_dumps(const rv_alignment *alignment, const rv_dump *a, const rv_dump *b);

const char *rv_match_name(rv_match_by by);

void rv_alignment_free(rv_alignment *alignment);

#endif
