#include "fold/fold.h"

#include "base/arith.h"
#include "base/text.h"
#include "fold/pass.h"
#include "fold/picture.h"
#include "formats/pulsar/archive.h"
#include "obs/piece.h"
#include "plot/plot.h"
#include "sky/dispersion.h"
#include "sky/geometry.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    rv_profiles profiles;
    rv_optimiser optimiser;
} slot;

typedef struct {
    rv_fold_plan *plan;
    json_t *results, *candidates;
    rv_progress *progress;
    rv_fold_pass pass;
    slot *slots; /* for the candidates in hand, from `first` */
    int first;
    rv_outfile *book; /* a plot with a page for each; or NULL */
    rv_plot plot;
    bool is_plotting;
} engine;

/* A new name. That of one candidate among several has its number. */
static char *path_of(const rv_fold_plan *plan, const char *path, int candidate)
{
    char ending[16] = "";
    if (plan->n_shapes > 1)
        snprintf(ending, sizeof ending, "_%04d", candidate + 1);
    return rv_piece_path(path, false, ending);
}

static rv_status check_name(const rv_fold_plan *plan, const char *given, int candidate,
                            rv_error *err)
{
    char *path = candidate < 0 ? rv_format("%s", given) : path_of(plan, given, candidate);
    rv_status st = path ? rv_inputs_check_output(plan->inputs, path, plan->options->overwrite, err)
                        : rv_out_of_memory(err);
    free(path);
    return st;
}

static rv_status check_names(const rv_fold_plan *plan, rv_error *err)
{
    const rv_fold_options *o = plan->options;
    if (o->plot)
        RV_TRY(rv_plot_check(o->plot, err));
    if (o->plot && o->output && strcmp(o->plot, o->output) == 0)
        return rv_fail(err, RV_USAGE, "%s: named by both -o and --plot. Give two names.", o->plot);
    for (int i = 0; i < plan->n_shapes; i++) {
        if (o->output)
            RV_TRY(check_name(plan, o->output, i, err));
        if (o->plot)
            RV_TRY(check_name(plan, o->plot, rv_plot_has_pages(o->plot) ? -1 : i, err));
    }
    return RV_OK;
}

static rv_status advance(const engine *e, double done, rv_error *err)
{
    return !e->progress || e->progress(done / e->plan->n_shapes)
               ? RV_OK
               : rv_fail(
                     err, RV_STOPPED,
                     "stopped by a signal. Only the files of finished candidates were written.");
}

static rv_status optimise(void *context, int worker, size_t turn, rv_error *err)
{
    engine *e = context;
    rv_fold_plan *plan = e->plan;
    slot *s = &e->slots[turn];
    int candidate = e->first + (int)turn;
    const rv_fold_shape *shape = &plan->shapes[candidate];
    const float *counts = NULL;
    double sample_bins = 0;
    if (plan->archive.values) {
        s->profiles = plan->archive;
        plan->archive = (rv_profiles){.facts = s->profiles.facts};
    } else {
        RV_TRY(rv_fold_pass_take(&e->pass, worker, candidate, &s->profiles, err));
        counts = e->pass.foldings[candidate - e->pass.first].counts;
        if (!plan->options->keeps_samples_whole)
            sample_bins = plan->facts->sample_s * (1 << shape->stage) * shape->n_bins /
                          shape->pulsar.period_s;
    }
    RV_TRY(rv_optimiser_init(&s->optimiser, plan, &s->profiles, counts, sample_bins, err));
    return rv_optimise(&s->optimiser, err);
}

static json_t *error_json(double error)
{
    return rv_json_real(error > 0 ? error : NAN);
}

static json_t *candidate_json(const rv_optimiser *o, int candidate)
{
    const rv_fold_shape *s = &o->plan->shapes[candidate];
    const rv_pulsar *p = &o->pulsar;
    return json_pack("{si sf sf sf sf sf sf sf so so so si si si si s{sf sf sf sf}}", "number",
                     candidate + 1, "period_s", p->period_s, "pdot", p->pdot, "dm", p->dm, "snr",
                     round(1e3 * o->snr) / 1e3, "scatter_snr", round(1e3 * o->scatter_snr) / 1e3,
                     "accel_m_s2", p->pdot / p->period_s * RV_LIGHT_M_S, "width_s",
                     p->period_s * o->width / s->n_bins, "period_error_s",
                     error_json(o->errors.period_s), "pdot_error", error_json(o->errors.pdot),
                     "dm_error", error_json(o->errors.dm), "n_bins", s->n_bins, "n_subints",
                     s->n_subints, "n_subbands", o->plan->n_subbands, "prebin", 1 << s->stage,
                     "folded_at", "period_s", s->pulsar.period_s, "pdot", s->pulsar.pdot, "dm",
                     s->pulsar.dm, "snr", round(1e3 * o->start_snr) / 1e3);
}

/* Moves the profiles to the best period, with their dispersion all left in, and their times to
 * phase 0. It spoils the optimiser's `sum`. */
static void refold(const rv_optimiser *o, rv_profiles *p, bool starts_at_zero)
{
    const size_t n = (size_t)p->n_bins;
    for (int i = 0; i < p->n_subints; i++) {
        double drift = rv_drift_turns(o, o->best, i), duration_s = rv_spectra_duration_s(&p->facts);
        for (int b = 0; b < p->n_subbands; b++) {
            float *values = p->values + (size_t)(i * p->n_subbands + b) * n;
            double put_back = p->aligned_dm * (o->delays_s[b] - o->delays_s[p->n_subbands / 2]) /
                              p->pulsar.period_s;
            size_t start = (size_t)rv_start_bin(-drift - put_back, p->n_bins);
            memcpy(mempcpy(o->sum, values + start, (n - start) * sizeof *values), values,
                   start * sizeof *values);
            memcpy(values, o->sum, n * sizeof *values);
        }
        double turns =
            drift + (starts_at_zero ? rv_pulsar_turns(p->pulsar, duration_s, p->times_s[i]) : 0);
        p->times_s[i] -=
            (turns - rint(turns)) / rv_pulsar_hz(o->pulsar, p->times_s[i] - duration_s / 2);
    }
    p->pulsar = o->pulsar;
    p->aligned_dm = 0;
}

static rv_status write_archive(const engine *e, slot *s, json_t *facts, rv_outfile *file,
                               rv_error *err)
{
    json_t *record = json_copy(e->results);
    json_object_del(record, "candidates");
    json_object_set(record, "candidate", facts);
    refold(&s->optimiser, &s->profiles, e->pass.plan != NULL);
    rv_status st = rv_archive_write(&s->profiles, record, file, err);
    json_decref(record);
    return st;
}

static rv_status draw_alone(slot *s, int candidate, rv_outfile *file, rv_error *err)
{
    rv_plot plot;
    RV_TRY(rv_plot_open(&plot, file, err));
    rv_status st = rv_fold_picture(&s->optimiser, candidate + 1, err),
              closed = rv_plot_close(&plot, st == RV_OK ? err : &(rv_error){""});
    return st == RV_OK ? closed : st;
}

static rv_status write_file(const engine *e, int candidate, json_t *facts, bool is_plot,
                            rv_error *err)
{
    const rv_fold_options *o = e->plan->options;
    slot *s = &e->slots[candidate - e->first];
    rv_outfile *file = NULL;
    char *path = path_of(e->plan, is_plot ? o->plot : o->output, candidate);
    rv_status st = path ? rv_outfile_open(&file, path, o->overwrite, err) : rv_out_of_memory(err);
    if (st == RV_OK)
        st = is_plot ? draw_alone(s, candidate, file, err) : write_archive(e, s, facts, file, err);
    if (st == RV_OK && (st = rv_outfile_commit(&file, 1, err)) == RV_OK)
        json_object_set_new(facts, is_plot ? "plot" : "output", rv_json_text(path));
    rv_outfile_free(file);
    free(path);
    return st;
}

static rv_status report(engine *e, int candidate, rv_error *err)
{
    const rv_fold_options *o = e->plan->options;
    rv_optimiser *optimiser = &e->slots[candidate - e->first].optimiser;
    json_t *facts = candidate_json(optimiser, candidate);
    if (json_array_append_new(e->candidates, facts) != 0)
        return rv_out_of_memory(err);
    if (e->book && candidate > 0)
        rv_plot_new_page();
    if (o->plot)
        RV_TRY(e->book ? rv_fold_picture(optimiser, candidate + 1, err)
                       : write_file(e, candidate, facts, true, err));
    return o->output ? write_file(e, candidate, facts, false, err) : RV_OK;
}

static void empty_slots(engine *e)
{
    for (slot *s = e->slots; s < e->slots + e->plan->crew.n_threads; s++) {
        rv_optimiser_free(&s->optimiser);
        rv_profiles_free(&s->profiles);
    }
}

static rv_status run_pass(engine *e, int first, int end, rv_notes *notes, rv_error *err)
{
    const double folding = 0.8; /* of the work */
    rv_fold_plan *plan = e->plan;
    int64_t n_blocks =
        plan->archive.values ? 0 : rv_ceil_div(plan->facts->n_samples, rv_block_times(plan->facts));
    if (n_blocks > 0)
        RV_TRY(rv_fold_pass_start(&e->pass, plan, first, end, err));
    for (int64_t block = 0; block < n_blocks; block++) {
        RV_TRY(advance(e, first + folding * (end - first) * (double)block / (double)n_blocks, err));
        RV_TRY(rv_fold_pass_add(&e->pass, block, err));
    }
    if (n_blocks > 0 && first == 0) {
        json_object_set_new(e->results, "rfi", rv_cleaner_json(&e->pass.cleaner));
        RV_TRY(rv_observed_check_rfi(json_object_get(e->results, "rfi"), plan->spectra.name, notes,
                                     err));
    }
    for (e->first = first; e->first < end; e->first += plan->crew.n_threads) {
        int count = RV_MIN(plan->crew.n_threads, end - e->first);
        RV_TRY(advance(e, e->first + folding * (end - e->first), err));
        RV_TRY(rv_crew_share(&plan->crew, (size_t)count, optimise, e, err));
        for (int i = 0; i < count; i++)
            RV_TRY(report(e, e->first + i, err));
        empty_slots(e);
    }
    return RV_OK;
}

static rv_status run_passes(engine *e, rv_notes *notes, rv_error *err)
{
    const rv_fold_options *o = e->plan->options;
    if (o->plot && rv_plot_has_pages(o->plot) && e->plan->n_shapes > 0) {
        RV_TRY(rv_outfile_open(&e->book, o->plot, o->overwrite, err));
        RV_TRY(rv_plot_open(&e->plot, e->book, err));
        e->is_plotting = true;
    }
    int n_passes = 0;
    for (int first = 0, end; first < e->plan->n_shapes; first = end, n_passes++) {
        rv_status st = run_pass(e, first, end = rv_fold_pass_end(e->plan, first), notes, err);
        empty_slots(e);
        rv_fold_pass_free(&e->pass);
        RV_TRY(st);
    }
    json_object_set_new(e->results, "n_passes", json_integer(n_passes));
    if (!e->book)
        return RV_OK;
    e->is_plotting = false;
    RV_TRY(rv_plot_close(&e->plot, err));
    return rv_outfile_commit(&e->book, 1, err);
}

rv_status rv_fold(rv_fold_plan *plan, json_t **results, rv_progress *progress, rv_notes *notes,
                  rv_error *err)
{
    *results = rv_observed_json(plan->facts, plan->inputs, plan->options->common.command);
    RV_TRY(check_names(plan, err));
    engine e = {plan, *results, json_array(), progress,
                .slots = calloc((size_t)plan->crew.n_threads, sizeof *e.slots)};
    json_object_update_new(*results, rv_crew_json(&plan->crew));
    json_object_set_new(*results, "dispersion_constant_s_mhz2", json_real(RV_DISPERSION_CONSTANT));
    rv_status st = json_object_set_new(*results, "candidates", e.candidates) == 0 && e.slots
                       ? run_passes(&e, notes, err)
                       : rv_out_of_memory(err);
    if (e.is_plotting)
        rv_plot_close(&e.plot, &(rv_error){""});
    rv_outfile_free(e.book);
    free(e.slots);
    return st;
}
