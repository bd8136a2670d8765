/* Searches series of one stage for periods.
 *
 * The columns are taken a segment at a time. With drifts, each harmonic's part of the plane is made
 * for each segment, so that no whole plane exists. Without, one row serves them all. */
#ifndef RV_SEARCH_SPECTRUM_H
#define RV_SEARCH_SPECTRUM_H

#include "search/tones.h"
#include "search/transform.h"

enum { RV_ALL_WORKERS = -1 };

/* What one series needs. */
typedef struct {
    rv_mirror samples; /* their transform, and then the row without drifts */
    rv_mirror
        parts; /* of the whitened spectrum, with margins; before that, the half-made transform */
    rv_cell_best *bests;
} rv_spectrum_slot;

typedef struct {
    rv_search_plan *plan;
    const rv_templates *templates;
    rv_hits *hits;
    int64_t length, n_cells, margin;
    double duration_s;
    int segment_cells;
    rv_long_transform transform;
    rv_spectrum_slot *slots;
    int n_slots;
    rv_mirror taps, reaches;
    rv_mirror *planes, *peaks, *scratch; /* for each thread */
} rv_spectrum_searcher;

double rv_spectrum_searcher_bytes(const rv_search_plan *plan, int stage, int n_slots,
                                  int n_threads);

/* It has one slot, or one for each thread. Free it even on failure. */
rv_status rv_spectrum_searcher_init(rv_spectrum_searcher *s, rv_search_plan *plan,
                                    const rv_templates *templates, rv_hits *hits, int stage,
                                    int n_slots, rv_error *err);

/* In one of the crew's threads, if each has a slot; or else with RV_ALL_WORKERS, from outside them.
 */
rv_status rv_search_spectrum(rv_spectrum_searcher *s, int worker, int trial, const int16_t *series,
                             rv_error *err);

void rv_spectrum_searcher_free(rv_spectrum_searcher *s);

#endif
