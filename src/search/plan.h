/* A search, checked and worked out: its trial DMs, and the passes over the data that they take. */
#ifndef RV_SEARCH_PLAN_H
#define RV_SEARCH_PLAN_H

#include "pipeline/observed.h"
#include "pipeline/subbands.h"

enum { RV_MAX_TRIALS = 1 << 20, RV_MAX_DRIFT_BINS = 1200, RV_MAX_ZAPS = 256 };

/* Zero or NULL means that the user said nothing, except where a default is named. */
typedef struct {
    rv_spectra_options common;
    bool has_dms;
    double low_dm, high_dm, dm_step;
    int first_stage;
    double least_dm;     /* of a candidate; by default 2 */
    int most_candidates; /* of each kind; by default 1000 */

    bool skips_pulses;
    double least_snr; /* by default 6 */
    double widest_s;

    bool skips_periodic;
    double least_sigma; /* by default 4 */
    double shortest_s, longest_s;
    int n_harmonics, most_drift;
    double zaps_hz[RV_MAX_ZAPS];
    int n_zaps;
} rv_search_options;

/* The sweep across the band is in samples of the trial's stage. */
typedef struct {
    int stage, sweep;
    double dm;
} rv_trial;

typedef struct {
    const rv_search_options *options;
    rv_spectra spectra;
    rv_crew crew;
    int block_times, n_subbands;
    int64_t n_blocks;

    rv_trial *trials; /* by DM, and so by stage */
    int n_trials;
    int widest;   /* boxcar, in the data's own samples */
    int n_stages; /* of harmonic sums */
    bool finds_pulses, finds_periodic;
} rv_search_plan;

/* `inputs` and `options` must outlive the plan. Free it even on failure. */
rv_status rv_search_plan_make(rv_search_plan *plan, const rv_inputs *inputs,
                              const rv_search_options *options, rv_notes *notes, rv_error *err);

/* The end of the trials, from `first`, that fit in memory together. */
int rv_search_pass_end(const rv_search_plan *plan, int first);

void rv_search_plan_free(rv_search_plan *plan);

static inline double rv_stage_sample_s(const rv_search_plan *plan, int stage)
{
    return plan->spectra.facts.sample_s * (1 << stage);
}

/* A trial's series has the times at which its whole sweep lies in the data. */
static inline int64_t rv_trial_samples(const rv_search_plan *plan, const rv_trial *trial)
{
    return (plan->spectra.facts.n_samples >> trial->stage) - trial->sweep;
}

/* The end of the trials, up to `end`, that share the first one's stage. */
int rv_stage_end(const rv_search_plan *plan, int first, int end);

#endif
