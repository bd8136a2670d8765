#include "search/search.h"

#include "search/periodic.h"
#include "search/pulses.h"

#include <math.h>
#include <stdlib.h>

/* Some trials, through all the data. */
typedef struct {
    rv_search_plan *plan;
    rv_cleaner cleaner;
    rv_dedisperser dedisperser;
    rv_pulse_finder finder;
    rv_periodic periodic;

    rv_progress *progress;
    double done, share; /* of the whole search: so far, and in the step in hand */
} pass;

static rv_status advance(void *context, double part, rv_error *err)
{
    pass *p = context;
    p->done += part * p->share;
    return !p->progress || p->progress(p->done)
               ? RV_OK
               : rv_fail(err, RV_STOPPED, "stopped by a signal. Nothing was written.");
}

static rv_status use_series(void *context, int worker, const rv_series_block *block, rv_error *err)
{
    (void)err;
    pass *p = context;
    if (p->plan->finds_pulses)
        rv_find_pulses(&p->finder, worker, block);
    if (p->plan->finds_periodic)
        rv_periodic_keep(&p->periodic, block);
    return RV_OK;
}

static rv_status run_pass(pass *p, int first, int end, rv_search_results *results, rv_notes *notes,
                          rv_error *err)
{
    rv_search_plan *plan = p->plan;
    double share = (double)(end - first) / plan->n_trials;
    double periodic_cost =
        plan->finds_periodic ? 3.0 + plan->options->most_drift : 0; /* beside the rest */
    RV_TRY(rv_cleaner_init(&p->cleaner, &plan->spectra, &plan->options->common.rfi,
                           plan->spectra.facts.n_chans, &plan->crew, err));
    RV_TRY(rv_dedisperser_init(&p->dedisperser, plan, &p->cleaner, first, end, err));
    if (plan->finds_pulses)
        RV_TRY(rv_pulse_finder_init(&p->finder, plan, &results->pulse_hits, first, end, err));
    if (plan->finds_periodic)
        RV_TRY(rv_periodic_init(&p->periodic, plan, first, end, err));
    p->share = share / (1 + periodic_cost);
    for (int64_t block = 0; block < plan->n_blocks; block++) {
        RV_TRY(rv_cleaner_load(&p->cleaner, block, err));
        rv_pulse_finder_heed(&p->finder, &p->cleaner);
        RV_TRY(rv_dedisperse(&p->dedisperser, use_series, p, err));
        RV_TRY(advance(p, 1 / (double)plan->n_blocks, err));
    }
    if (results->n_passes++ == 0)
        RV_TRY(rv_observed_check_rfi(results->rfi = rv_cleaner_json(&p->cleaner),
                                     plan->spectra.name, notes, err));
    p->share *= periodic_cost;
    return plan->finds_periodic
               ? rv_periodic_search(&p->periodic, &results->tone_hits, advance, p, err)
               : RV_OK;
}

static void note_limits(const rv_finds *finds, const rv_hits *hits, double asked, const char *kind,
                        const rv_search_options *options, rv_notes *notes)
{
    if (hits->least > (float)asked)
        rv_note(notes, RV_WARNING,
                "there were too many hits, so the threshold for %s was raised to %.3g. Mask the "
                "interference, or search less at once.",
                kind, (double)hits->least);
    if (finds->has_more)
        rv_note(notes, RV_WARNING,
                "only the best %d %s are listed. Raise --max-candidates for more.", finds->count,
                kind);
    if (finds->n_below_dm > 0)
        rv_note(
            notes, RV_NOTE,
            "%s that peak below a DM of %g are taken for interference: %d. --min-dm 0 keeps them.",
            kind, options->least_dm, finds->n_below_dm);
}

/* The sums are held within 16 bits. */
static void note_saturation(const rv_search_plan *plan, const rv_hits *hits, rv_notes *notes)
{
    for (const rv_hit *hit = hits->hits; hit < hits->hits + hits->count; hit++) {
        double n_samples = (double)(hit->pulse.width >> plan->trials[hit->trial].stage);
        if (hit->strength > 0.7 * INT16_MAX / RV_SUM_SIGMA * sqrt(n_samples)) {
            rv_note(notes, RV_WARNING,
                    "the pulse at %.3f s is so bright that it fills the range of the sums, so its "
                    "DM, time and width may be wrong. Measure it with most channels masked.",
                    rv_pulse_time_s(plan, hit));
            return;
        }
    }
}

rv_status rv_search(rv_search_plan *plan, rv_search_results *r, rv_progress *progress,
                    rv_notes *notes, rv_error *err)
{
    const rv_search_options *o = plan->options;
    *r = (rv_search_results){rv_hits_of(plan, o->least_snr),
                             .tone_hits = rv_hits_of(plan, o->least_sigma)};
    double done = 0;
    for (int first = 0, end; first < plan->n_trials; first = end) {
        pass p = {plan, .progress = progress, .done = done};
        rv_status st = run_pass(&p, first, end = rv_search_pass_end(plan, first), r, notes, err);
        done = p.done;
        rv_periodic_free(&p.periodic);
        rv_pulse_finder_free(&p.finder);
        rv_dedisperser_free(&p.dedisperser);
        rv_cleaner_free(&p.cleaner);
        RV_TRY(st);
    }
    RV_TRY(rv_cluster_pulses(&r->pulses, &r->pulse_hits, plan, err));
    RV_TRY(rv_sift_tones(&r->tones, &r->tone_hits, plan, err));
    note_saturation(plan, &r->pulse_hits, notes);
    note_limits(&r->pulses, &r->pulse_hits, o->least_snr, "pulses", o, notes);
    note_limits(&r->tones, &r->tone_hits, o->least_sigma, "periods", o, notes);
    return RV_OK;
}

void rv_search_results_free(rv_search_results *r)
{
    free(r->pulse_hits.hits);
    free(r->tone_hits.hits);
    free(r->pulses.finds);
    free(r->tones.finds);
    json_decref(r->rfi);
}
