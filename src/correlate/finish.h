/* The corrections that can wait until after averaging, made on a tile's values, and its flags.
 * Whatever is estimated comes from the same integration and band. */
#ifndef RV_CORRELATE_FINISH_H
#define RV_CORRELATE_FINISH_H

#include "correlate/plan.h"

typedef struct rv_finisher rv_finisher;

size_t rv_finisher_bytes(const rv_plan *plan);

/* Each thread needs its own. NULL without memory. */
rv_finisher *rv_finisher_new(const rv_plan *plan);

/* Corrects the values, and sets `tile->flags`, which last until the next call. */
void rv_finish(rv_finisher *f, rv_tile *tile);

/* Accepts NULL. */
void rv_finisher_free(rv_finisher *f);

#endif
