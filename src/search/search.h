/* Searches spectra for single pulses and for periods. */
#ifndef RV_SEARCH_SEARCH_H
#define RV_SEARCH_SEARCH_H

#include "base/outfile.h"
#include "pipeline/scheduler.h"
#include "search/hits.h"

typedef struct {
    rv_hits pulse_hits, tone_hits; /* the strongest first */
    rv_finds pulses, tones;
    json_t *rfi;
    int n_passes;
} rv_search_results;

/* Free `results` even on failure. */
rv_status rv_search(rv_search_plan *plan, rv_search_results *results, rv_progress *progress,
                    rv_notes *notes, rv_error *err);
void rv_search_results_free(rv_search_results *results);

/* A new object with the keys of revis-search(1). `results` may be NULL, for those of the plan
 * alone. */
json_t *rv_search_json(const rv_search_plan *plan, const rv_search_results *results,
                       const rv_inputs *inputs);

/* A time in the data, to a microsecond unless samples are shorter. False if they have no date. */
bool rv_search_instant(const rv_search_plan *plan, double time_s, rv_instant *t);

/* These leave `file` ready to be committed. */
rv_status rv_write_heimdall(const rv_search_plan *plan, const rv_search_results *results,
                            rv_outfile *file, rv_error *err);
rv_status rv_search_picture(const rv_search_plan *plan, const rv_search_results *results,
                            rv_outfile *file, rv_error *err);

/* Writes STEM_DM12.34.singlepulse and .inf for each DM that has a pulse. With no `results`, it only
 * checks that it could, for every DM. */
rv_status rv_write_presto(const rv_search_plan *plan, const rv_search_results *results,
                          const char *stem, bool overwrite, rv_error *err);

static inline double rv_pulse_time_s(const rv_search_plan *plan, const rv_hit *hit)
{
    return ((double)hit->pulse.first + (double)hit->pulse.width / 2) * plan->spectra.facts.sample_s;
}

#endif
