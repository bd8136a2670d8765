/* Dedisperses a cleaner's blocks to some trials. The rows of the sub-bands are kept with their
 * past; a thread then takes a group of adjacent trials from those to their series, within its
 * cache. */
#ifndef RV_SEARCH_DEDISPERSER_H
#define RV_SEARCH_DEDISPERSER_H

#include "search/plan.h"

typedef struct {
    int first, end; /* trials, of one stage */
    rv_tree tree;
} rv_trial_group;

typedef struct {
    rv_search_plan *plan;
    rv_subbands subbands;
    rv_trial_group *groups;
    size_t n_groups;
    rv_mirror rows;
    rv_row_sum *carries; /* that move each row's end to its past */
    size_t n_carries;
    rv_mirror bound_carries;
    rv_mirror *scratch, *series; /* for each thread */
} rv_dedisperser;

/* One block of the series of a group. Time is that at the lowest channel. */
typedef struct {
    int first, end;          /* trials */
    const rv_mirror *series; /* [trial][stride], on both sides */
    size_t stride;
    int n_times;
    int64_t first_time;
} rv_series_block;

typedef rv_status rv_series_user(void *context, int worker, const rv_series_block *block,
                                 rv_error *err);

int rv_group_trials(const rv_search_plan *plan);
double rv_dedisperser_bytes(const rv_search_plan *plan, int first, int end, int n_threads);

/* Free it even on failure. */
rv_status rv_dedisperser_init(rv_dedisperser *d, rv_search_plan *plan, const rv_cleaner *cleaner,
                              int first, int end, rv_error *err);

/* For the block that the cleaner holds. Any thread calls `use`. */
rv_status rv_dedisperse(rv_dedisperser *d, rv_series_user *use, void *context, rv_error *err);

/* Accepts a zeroed one. */
void rv_dedisperser_free(rv_dedisperser *d);

#endif
