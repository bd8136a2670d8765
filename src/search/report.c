/* The results as JSON, and as other programs' lists of pulses. */
#include "search/search.h"

#include "base/arith.h"
#include "base/chance.h"
#include "base/text.h"
#include "formats/pulsar/presto.h"
#include "search/pulses.h"
#include "search/tones.h"
#include "sky/dispersion.h"
#include "sky/geometry.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static json_t *stages_json(const rv_search_plan *plan)
{
    json_t *stages = json_array();
    for (int first = 0, end; first < plan->n_trials; first = end) {
        const rv_trial *trial = &plan->trials[first];
        end = rv_stage_end(plan, first, plan->n_trials);
        json_array_append_new(stages,
                              json_pack("{sf sf si sf}", "low_dm", trial->dm, "high_dm",
                                        plan->trials[end - 1].dm, "n_dms", end - first,
                                        "time_res_s", rv_stage_sample_s(plan, trial->stage)));
    }
    return stages;
}

/* A filterbank's start is an MJD in a double, whose steps are 0.6 us. */
bool rv_search_instant(const rv_search_plan *plan, double time_s, rv_instant *t)
{
    const rv_spectra_facts *f = &plan->spectra.facts;
    double second = f->start.second + fmax(time_s, 0);
    if (f->sample_s >= 1e-6)
        second = round(second * 1e6) / 1e6;
    return !isnan(second) && rv_instant_of_day_time((rv_day_time){f->start.mjd, second}, t);
}

/* `n_tries` times the tail of its S/N is what noise would give. */
static json_t *pulse_json(const rv_search_plan *plan, const rv_find *find, double n_tries)
{
    const rv_spectra_facts *f = &plan->spectra.facts;
    const rv_hit *hit = &find->best;
    double time_s = rv_pulse_time_s(plan, hit);
    rv_instant t;
    bool is_dated = rv_search_instant(plan, time_s, &t);
    return json_pack("{sf sf sf sf sf so si sf sf}", "dm", plan->trials[hit->trial].dm, "time_s",
                     time_s, "width_s", (double)hit->pulse.width * f->sample_s, "snr",
                     round(1e3 * hit->strength) / 1e3, "by_chance",
                     n_tries * exp(rv_log_gaussian_tail(hit->strength)), "time_utc",
                     is_dated ? json_string(rv_instant_label(t).text) : json_null(), "n_hits",
                     find->n_hits, "low_dm", find->low_dm, "high_dm", find->high_dm);
}

static json_t *tone_json(const rv_search_plan *plan, const rv_find *find)
{
    const rv_hit *hit = &find->best;
    double hz = hit->tone.hz, slowing = 0 - hit->tone.drift_hz_s / hz;
    return json_pack("{sf sf sf sf sf sf sf si sf si sf sf}", "period_s", 1 / hz, "dm",
                     plan->trials[hit->trial].dm, "accel_m_s2", slowing * RV_LIGHT_M_S, "sigma",
                     round(1e3 * hit->strength) / 1e3, "by_chance",
                     rv_tones_by_chance(plan, hit->strength), "frequency_hz", hz, "pdot",
                     slowing / hz, "n_harmonics", hit->tone.n_harmonics, "power",
                     round(10.0 * hit->tone.power) / 10, "n_hits", find->n_hits, "low_dm",
                     find->low_dm, "high_dm", find->high_dm);
}

json_t *rv_search_json(const rv_search_plan *plan, const rv_search_results *r,
                       const rv_inputs *inputs)
{
    const rv_search_options *o = plan->options;
    const rv_spectra_facts *f = &plan->spectra.facts;
    json_t *all = rv_observed_json(f, inputs, o->common.command);
    int n_passes = 0;
    for (int first = 0; first < plan->n_trials; n_passes++)
        first = rv_search_pass_end(plan, first);
    json_object_update_new(all, rv_crew_json(&plan->crew));
    json_object_update_new(
        all, json_pack(
                 "{ss sf sf si so si so si si}", "input_format", plan->spectra.stretches->format,
                 "time_res_s", f->sample_s, "dispersion_constant_s_mhz2", RV_DISPERSION_CONSTANT,
                 "n_dms", plan->n_trials, "dm_plan", stages_json(plan), "n_passes", n_passes,
                 "max_width_s", rv_json_real(plan->finds_pulses ? plan->widest * f->sample_s : NAN),
                 "n_harmonics", plan->finds_periodic ? 1 << (plan->n_stages - 1) : 0, "zmax",
                 o->most_drift));
    if (!r)
        return all;
    json_t *pulses = json_array(), *tones = json_array();
    double n_tries = 2 * rv_pulses_by_chance(plan, 0);
    for (int i = 0; i < r->pulses.count; i++)
        json_array_append_new(pulses, pulse_json(plan, &r->pulses.finds[i], n_tries));
    for (int i = 0; i < r->tones.count; i++)
        json_array_append_new(tones, tone_json(plan, &r->tones.finds[i]));
    json_object_update_new(all, json_pack("{sO sf sf so so}", "rfi", r->rfi, "min_snr",
                                          (double)r->pulse_hits.least, "min_sigma",
                                          (double)r->tone_hits.least, "pulses", pulses, "periodic",
                                          tones));
    return all;
}

static int64_t centre_of(const rv_hit *hit)
{
    return RV_MAX(hit->pulse.first + hit->pulse.width / 2, 0);
}

rv_status rv_write_heimdall(const rv_search_plan *plan, const rv_search_results *r,
                            rv_outfile *file, rv_error *err)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    for (int i = 0; out && i < r->pulses.count; i++) {
        const rv_find *find = &r->pulses.finds[i];
        const rv_hit *hit = &find->best;
        fprintf(out, "%g\t%" PRId64 "\t%.6f\t%ld\t%d\t%g\t%d\t%" PRId64 "\t%" PRId64 "\n",
                hit->strength, centre_of(hit),
                (double)centre_of(hit) * plan->spectra.facts.sample_s,
                lround(log2((double)hit->pulse.width)), hit->trial, plan->trials[hit->trial].dm,
                find->n_hits, RV_MAX(find->first, 0), RV_MAX(find->end - 1, 0));
    }
    rv_status st = out && fclose(out) == 0 ? rv_outfile_write(file, text, size, 0, err)
                                           : rv_out_of_memory(err);
    free(text);
    return st;
}

static int by_dm_and_time(const void *a, const void *b)
{
    const rv_hit *x = a, *y = b;
    return x->trial != y->trial ? RV_ORDER(x->trial, y->trial)
                                : RV_ORDER(centre_of(x), centre_of(y));
}

/* Trials whose DMs are spelt alike share their files. */
static long hundredths(const rv_search_plan *plan, int trial)
{
    return lround(100 * plan->trials[trial].dm);
}

static rv_status put_text(const char *stem, const char *ending, const char *text, bool overwrite,
                          rv_error *err)
{
    char *path = rv_format("%s%s", stem, ending);
    rv_status st = !path  ? rv_out_of_memory(err)
                   : text ? rv_outfile_put(path, overwrite, text, strlen(text), err)
                          : rv_outfile_check(path, overwrite, err);
    free(path);
    return st;
}

/* With no hits, it only checks the names. */
static rv_status write_dm(const rv_search_plan *plan, int trial, const rv_hit *hits, size_t count,
                          const char *start, bool overwrite, rv_error *err)
{
    char *stem = rv_format("%s_DM%.2f", start, (double)hundredths(plan, trial) / 100), *list = NULL;
    char *inf = stem && hits ? rv_presto_inf(&plan->spectra.facts, rv_base_name(stem),
                                             plan->trials[trial].dm)
                             : NULL;
    size_t size;
    FILE *out = inf ? open_memstream(&list, &size) : NULL;
    if (out)
        fputs("# DM      Sigma      Time (s)     Sample    Downfact\n", out);
    for (const rv_hit *hit = hits; out && hit < hits + count; hit++)
        fprintf(out, "%7.2f %7.2f %13.6f %10" PRId64 "     %3" PRId64 "\n",
                plan->trials[hit->trial].dm, hit->strength,
                (double)centre_of(hit) * plan->spectra.facts.sample_s, centre_of(hit),
                hit->pulse.width);
    rv_status st = (out ? fclose(out) == 0 : stem && !hits)
                       ? put_text(stem, ".inf", inf, overwrite, err)
                       : rv_out_of_memory(err);
    if (st == RV_OK)
        st = put_text(stem, ".singlepulse", list, overwrite, err);
    free(stem);
    free(inf);
    free(list);
    return st;
}

/* Of hits at one DM that overlap, only the strongest is listed, as PRESTO does. */
static size_t prune(rv_hit *hits, size_t count)
{
    size_t n = 0;
    qsort(hits, count, sizeof *hits, by_dm_and_time);
    for (size_t i = 0; i < count; i++) {
        bool is_beaten = false;
        while (n > 0 && !is_beaten && hits[n - 1].trial == hits[i].trial &&
               hits[n - 1].pulse.first + hits[n - 1].pulse.width > hits[i].pulse.first) {
            is_beaten = hits[n - 1].strength >= hits[i].strength;
            n -= !is_beaten;
        }
        if (!is_beaten)
            hits[n++] = hits[i];
    }
    return n;
}

rv_status rv_write_presto(const rv_search_plan *plan, const rv_search_results *r, const char *stem,
                          bool overwrite, rv_error *err)
{
    for (int trial = 0; !r && trial < plan->n_trials; trial++)
        RV_TRY(write_dm(plan, trial, NULL, 0, stem, overwrite, err));
    if (!r || r->pulse_hits.count == 0)
        return RV_OK;
    rv_hit *hits = malloc(r->pulse_hits.count * sizeof *hits);
    if (!hits)
        return rv_out_of_memory(err);
    size_t count = prune(memcpy(hits, r->pulse_hits.hits, r->pulse_hits.count * sizeof *hits),
                         r->pulse_hits.count);
    rv_status st = RV_OK;
    for (size_t first = 0, end = 0; st == RV_OK && first < count; first = end) {
        while (end < count &&
               hundredths(plan, hits[end].trial) == hundredths(plan, hits[first].trial))
            end++;
        st = write_dm(plan, hits[first].trial, hits + first, end - first, stem, overwrite, err);
    }
    free(hits);
    return st;
}
