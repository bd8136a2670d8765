#include "search/periodic.h"

#include "base/arith.h"
#include "base/memory.h"
#include "search/spectrum.h"

#include <stdlib.h>

double rv_periodic_bytes(const rv_search_plan *plan, int first, int end, int n_threads)
{
    double bytes = rv_spectrum_searcher_bytes(plan, plan->trials[first].stage,
                                              RV_MIN(n_threads, end - first), n_threads);
    for (int i = first; i < end; i++)
        bytes +=
            (double)rv_trial_samples(plan, &plan->trials[i]) * sizeof(int16_t) + sizeof(size_t);
    return bytes;
}

rv_status rv_periodic_init(rv_periodic *p, rv_search_plan *plan, int first, int end, rv_error *err)
{
    *p = (rv_periodic){plan, first, end,
                       .starts = calloc((size_t)(end - first) + 1, sizeof *p->starts)};
    for (int i = 0; p->starts && i < end - first; i++)
        p->starts[i + 1] = p->starts[i] + (size_t)rv_trial_samples(plan, &plan->trials[first + i]);
    p->series = p->starts ? rv_buffer_new(p->starts[end - first] * sizeof *p->series) : NULL;
    return p->series ? RV_OK : rv_out_of_memory(err);
}

void rv_periodic_keep(const rv_periodic *p, const rv_series_block *block)
{
    for (int i = block->first; i < block->end; i++) {
        const rv_trial *trial = &p->plan->trials[i];
        int64_t start = block->first_time - trial->sweep, first = RV_MAX(start, 0);
        int64_t end = RV_MIN(start + block->n_times, rv_trial_samples(p->plan, trial));
        if (first < end)
            memcpy(p->series + p->starts[i - p->first] + first,
                   (const int16_t *)block->series->host +
                       (size_t)(i - block->first) * block->stride + (first - start),
                   (size_t)(end - first) * sizeof *p->series);
    }
}

typedef struct {
    const rv_periodic *periodic;
    rv_spectrum_searcher *searcher;
    int first; /* trial */
} round_of_trials;

static rv_status search_trial(void *context, int worker, size_t turn, rv_error *err)
{
    const round_of_trials *r = context;
    const rv_periodic *p = r->periodic;
    int trial = r->first + (int)turn;
    return rv_search_spectrum(r->searcher, worker, trial, p->series + p->starts[trial - p->first],
                              err);
}

/* With fewer trials than threads, the threads share each trial. */
static rv_status search_stage(const rv_periodic *p, rv_spectrum_searcher *searcher, int first,
                              int end, rv_advance *advance, void *context, rv_error *err)
{
    rv_crew *crew = &p->plan->crew;
    double work = (double)rv_trial_samples(p->plan, &p->plan->trials[first]) *
                  (1 + p->plan->options->most_drift);
    int each =
        searcher->n_slots > 1 ? crew->n_threads * (int)rv_clamp((int64_t)(3e7 / work), 1, 256) : 1;
    for (int count; first < end; first += count) {
        round_of_trials r = {p, searcher, first};
        count = RV_MIN(each, end - first);
        RV_TRY(searcher->n_slots > 1 ? rv_crew_share(crew, (size_t)count, search_trial, &r, err)
                                     : search_trial(&r, RV_ALL_WORKERS, 0, err));
        RV_TRY(advance(context,
                       (double)(p->starts[first + count - p->first] - p->starts[first - p->first]) /
                           (double)p->starts[p->end - p->first],
                       err));
    }
    return RV_OK;
}

rv_status rv_periodic_search(const rv_periodic *p, rv_hits *hits, rv_advance *advance,
                             void *context, rv_error *err)
{
    rv_search_plan *plan = p->plan;
    rv_templates templates;
    rv_status st = rv_templates_make(&templates, plan->options->most_drift, err);
    for (int first = p->first, end; st == RV_OK && first < p->end; first = end) {
        end = rv_stage_end(plan, first, p->end);
        rv_spectrum_searcher searcher;
        st = rv_spectrum_searcher_init(
            &searcher, plan, &templates, hits, plan->trials[first].stage,
            end - first < plan->crew.n_threads ? 1 : plan->crew.n_threads, err);
        if (st == RV_OK)
            st = search_stage(p, &searcher, first, end, advance, context, err);
        rv_spectrum_searcher_free(&searcher);
    }
    rv_templates_free(&templates);
    return st;
}

void rv_periodic_free(rv_periodic *p)
{
    free(p->series);
    free(p->starts);
}
