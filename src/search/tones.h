/* From the peaks of one series' harmonic sums to its hits. */
#ifndef RV_SEARCH_TONES_H
#define RV_SEARCH_TONES_H

#include "search/hits.h"
#include "search/templates.h"

/* The best of all drifts, in one cell of one stage. */
typedef struct {
    float peak;
    int32_t row;
} rv_cell_best;

/* A whitened spectrum, with zeros on both sides as far as RV_TONE_MARGIN and the templates' reach.
 */
enum { RV_TONE_MARGIN = 64 };

typedef struct {
    int trial;
    const float *re, *im;
    int64_t n_bins;
    double duration_s;         /* that was transformed */
    const rv_cell_best *bests; /* [cell][stage] */
    int64_t n_cells;
} rv_searched_series;

/* The lowest fundamental, as a column. */
int64_t rv_least_column(const rv_search_plan *plan, double duration_s);

/* False without memory. */
bool rv_report_tones(const rv_search_plan *plan, const rv_templates *templates,
                     const rv_searched_series *s, rv_hits *hits);

/* How many periods of this sigma or more white noise would give in the whole search. */
double rv_tones_by_chance(const rv_search_plan *plan, double sigma);

#endif
