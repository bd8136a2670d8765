#include "search/plan.h"

#include "base/arith.h"
#include "base/memory.h"
#include "pipeline/job.h"
#include "search/dedisperser.h"
#include "search/periodic.h"
#include "search/pulses.h"
#include "search/tones.h"
#include "sky/dispersion.h"

#include <math.h>
#include <stdlib.h>

enum {
    SUBBAND_CHANS = 64,
    FEWEST_SAMPLES = 64,
    FEWEST_PERIODIC_SAMPLES = 1024,
    LONGEST_SWEEP = 1 << 24
};
static const double USUAL_WIDEST_S = 0.5;

/* The delay across the band for a DM of 1. */
static double unit_sweep_s(const rv_spectra_facts *f)
{
    return f->n_chans > 1 ? rv_dispersion_s(1, rv_spectra_hz(f, f->n_chans - 1), f->top_hz) : 0;
}

int rv_stage_end(const rv_search_plan *plan, int first, int end)
{
    for (int low = first + 1; low < end;) {
        int middle = (low + end) / 2;
        if (plan->trials[middle].stage > plan->trials[first].stage)
            end = middle;
        else
            low = middle + 1;
    }
    return end;
}

static rv_status add_trial(rv_search_plan *plan, rv_trial trial, rv_error *err)
{
    if (plan->n_trials == RV_MAX_TRIALS || trial.sweep > LONGEST_SWEEP)
        return rv_fail(err, RV_USAGE,
                       "--dm: that is over 2^20 trials, or a sweep of over 2^24 samples. Give a "
                       "narrower range, a --dm-step, or --downsample.");
    if (!rv_grow(&plan->trials, (size_t)plan->n_trials, sizeof trial))
        return rv_out_of_memory(err);
    plan->trials[plan->n_trials++] = trial;
    return RV_OK;
}

/* Trials lie a sample of sweep apart. Samples are added in pairs whenever the sweep across a mean
 * channel passes two of them. */
static rv_status list_trials(rv_search_plan *plan, rv_notes *notes, rv_error *err)
{
    const rv_search_options *o = plan->options;
    const rv_spectra_facts *f = &plan->spectra.facts;
    for (double dm = o->low_dm;;) {
        int stage = o->first_stage;
        double step = rv_stage_sample_s(plan, stage) / unit_sweep_s(f);
        for (; stage < rv_last_stage(f) && dm / step > 2 * f->n_chans + 0.5; stage++)
            step *= 2;
        double sweep = fmin(round(dm / step), 2.0 * LONGEST_SWEEP);
        rv_trial trial = {stage, (int)sweep, sweep * step};
        if (plan->n_trials > 0 && trial.dm > o->high_dm + fmax(step, o->dm_step) / 2)
            return RV_OK;
        if (rv_trial_samples(plan, &trial) < FEWEST_SAMPLES) {
            rv_error_set(err, "%s: its %s are too short for a DM of %.6g, whose sweep takes %s",
                         plan->spectra.name,
                         rv_quantity_label(rv_spectra_duration_s(f), RV_SECONDS).text, trial.dm,
                         rv_quantity_label(trial.dm * unit_sweep_s(f), RV_SECONDS).text);
            const rv_error cause = *err;
            if (plan->n_trials == 0)
                return rv_fail(err, RV_USAGE, "%.1900s. Give more data, or a lower --dm.",
                               cause.text);
            rv_note(notes, RV_WARNING, "%s. The search stops below that.", cause.text);
            return RV_OK;
        }
        RV_TRY(add_trial(plan, trial, err));
        dm = trial.dm + step * (fmax(round(o->dm_step / step), 1) + 0.001);
    }
}

static rv_status choose_trials(rv_search_plan *plan, rv_notes *notes, rv_error *err)
{
    const rv_search_options *o = plan->options;
    const rv_spectra_facts *f = &plan->spectra.facts;
    int last = rv_last_stage(f);
    while (last >= 0 && f->n_samples >> last < FEWEST_SAMPLES)
        last--;
    if (last < 0)
        return rv_fail(err, RV_INPUT, "%s: a search needs %d samples. Give more data.",
                       plan->spectra.name, FEWEST_SAMPLES);
    if (o->first_stage > last)
        return rv_fail(err, RV_USAGE, "--downsample: at most %d for these data.", 1 << last);
    if (f->n_chans > 1 && !o->has_dms)
        return rv_fail(err, RV_USAGE, "%s: say which DMs to search, for example --dm 0:1000.",
                       plan->spectra.name);
    if (f->n_chans > 1)
        return list_trials(plan, notes, err);
    if (o->has_dms && (f->dm < o->low_dm - 0.5 || f->dm > o->high_dm + 0.5))
        rv_note(notes, RV_WARNING, "%s: it is one series, at a DM of %g, so --dm does not apply.",
                plan->spectra.name, f->dm);
    return add_trial(plan, (rv_trial){o->first_stage, 0, f->dm}, err);
}

static double pass_bytes(const void *context, int first, int end, int n_threads)
{
    const rv_search_plan *plan = context;
    double bytes = RV_PROGRAM_BYTES + rv_cleaner_bytes(&plan->spectra, n_threads) +
                   2 * rv_hits_bytes(plan) + (double)plan->n_trials * sizeof(rv_trial) +
                   rv_dedisperser_bytes(plan, first, end, n_threads);
    if (plan->finds_pulses)
        bytes += rv_pulse_finder_bytes(plan, end - first, n_threads);
    if (plan->finds_periodic)
        bytes += rv_periodic_bytes(plan, first, end, n_threads);
    return bytes;
}

/* The last trial of each stage is its costliest. */
static double least_bytes(const void *context, int n_threads)
{
    const rv_search_plan *plan = context;
    double most = 0;
    for (int end = 0; end < plan->n_trials;) {
        end = rv_stage_end(plan, end, plan->n_trials);
        most = fmax(most, pass_bytes(plan, end - 1, end, n_threads));
    }
    return most;
}

int rv_search_pass_end(const rv_search_plan *plan, int first)
{
    return rv_crew_most_fitting(&plan->crew, pass_bytes, plan, first, plan->n_trials);
}

rv_status rv_search_plan_make(rv_search_plan *plan, const rv_inputs *inputs,
                              const rv_search_options *o, rv_notes *notes, rv_error *err)
{
    *plan = (rv_search_plan){.options = o};
    const rv_spectra_facts *f = &plan->spectra.facts;
    RV_TRY(rv_observed_open(&plan->spectra, inputs, &o->common, notes, err));
    RV_TRY(choose_trials(plan, notes, err));
    plan->block_times = rv_block_times(f);
    plan->n_blocks = rv_ceil_div(f->n_samples, plan->block_times);
    plan->n_subbands = (int)rv_ceil_div(f->n_chans, SUBBAND_CHANS);

    double widest_s =
        o->widest_s > 0 ? o->widest_s : fmin(USUAL_WIDEST_S, rv_spectra_duration_s(f) / 16);
    plan->widest =
        (int)fmax(fmin(widest_s / f->sample_s + 1e-6, RV_BOXCAR_WIDEST * plan->block_times), 1);
    int n_harmonics = o->n_harmonics ? o->n_harmonics : o->most_drift ? 8 : RV_MAX_HARMONICS;
    while (1 << plan->n_stages <= n_harmonics)
        plan->n_stages++;
    plan->finds_pulses = !o->skips_pulses;
    plan->finds_periodic =
        !o->skips_periodic && rv_trial_samples(plan, plan->trials) >= FEWEST_PERIODIC_SAMPLES;
    if (!o->skips_periodic && !plan->finds_periodic)
        rv_note(notes, RV_NOTE, "periods are not searched for in fewer than %d samples.",
                FEWEST_PERIODIC_SAMPLES);
    if (plan->finds_periodic &&
        2 * rv_spectra_duration_s(f) <
            o->shortest_s * (double)rv_least_column(plan, rv_spectra_duration_s(f)))
        return rv_fail(err, RV_USAGE,
                       "%s: --min-period is over the longest period that can be searched, which is "
                       "--max-period or an eighth of the data. Lower it.",
                       plan->spectra.name);
    if (plan->finds_periodic && f->n_samples >> o->first_stage > 1 << 30)
        return rv_fail(err, RV_USAGE,
                       "%s: periods are searched for in at most 2^30 samples. Give --downsample or "
                       "--duration.",
                       plan->spectra.name);
    RV_TRY(rv_crew_open(&plan->crew, &o->common.crew, notes, err));
    return rv_crew_fit(&plan->crew, least_bytes, plan,
                       "give --downsample, --duration or --no-periodic", notes, err);
}

void rv_search_plan_free(rv_search_plan *plan)
{
    rv_crew_close(&plan->crew);
    rv_spectra_close(&plan->spectra);
    free(plan->trials);
}
