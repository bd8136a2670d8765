/* All the searches of one product on one baseline: each band, and then across them. */
#ifndef RV_FRINGE_FINDER_H
#define RV_FRINGE_FINDER_H

#include "fringe/trace.h"

/* One thread's memory. */
typedef struct rv_finder rv_finder;

double rv_finder_bytes(const rv_survey *survey, int n_rows, int n_steps);

/* For baselines of up to so many rows and steps. NULL without memory. */
rv_finder *rv_finder_new(const rv_fringe_batch *batch, const rv_transforms *transforms, int n_rows,
                         int n_steps);
void rv_finder_free(rv_finder *finder);

/* `out` has room for one more than the bands. Returns how many it fills: bands without data give
 * none. */
int rv_finder_search(rv_finder *finder, const rv_baseline *baseline, int product, rv_fringe *out);

/* Fills in the rest for `fringe`, which is one that the last search gave. */
void rv_finder_portray(rv_finder *finder, rv_portrait *portrait);

#endif
