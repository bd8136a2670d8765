/* Gathers the whole series of some trials, and then searches each for periods: FFT, whitening, the
 * templates of drifts, and sums of harmonics. */
#ifndef RV_SEARCH_PERIODIC_H
#define RV_SEARCH_PERIODIC_H

#include "search/dedisperser.h"
#include "search/hits.h"

typedef struct {
    rv_search_plan *plan;
    int first, end;  /* trials */
    int16_t *series; /* one after another */
    size_t *starts;
} rv_periodic;

double rv_periodic_bytes(const rv_search_plan *plan, int first, int end, int n_threads);

/* Free it even on failure. */
rv_status rv_periodic_init(rv_periodic *p, rv_search_plan *plan, int first, int end, rv_error *err);

/* Any thread may call it. */
void rv_periodic_keep(const rv_periodic *p, const rv_series_block *block);

/* `advance` is told of each step's part of the whole, from the calling thread, and may fail. */
typedef rv_status rv_advance(void *context, double part, rv_error *err);
rv_status rv_periodic_search(const rv_periodic *p, rv_hits *hits, rv_advance *advance,
                             void *context, rv_error *err);

/* Accepts a zeroed one. */
void rv_periodic_free(rv_periodic *p);

#endif
