#include "fold/plan.h"

#include "base/arith.h"
#include "fold/optimiser.h"
#include "fold/pass.h"
#include "formats/pulsar/archive.h"
#include "pipeline/job.h"
#include "sky/dispersion.h"

#include <math.h>
#include <stdlib.h>

enum { USUAL_SUBINTS = 64, USUAL_SUBBANDS = 64, USUAL_BINS = 128, FEWEST_BINS = 2 };

static rv_status settle_pulsar(rv_pulsar *p, const rv_fold_plan *plan, int number, rv_error *err)
{
    const rv_candidate *c = &plan->options->list.candidates[number];
    const rv_spectra_facts *f = plan->facts;
    double duration_s = rv_spectra_duration_s(f);
    double later_s = (rv_mjd(f->start) - c->epoch_mjd) * 86400 + duration_s / 2;
    *p = c->pulsar;
    if (fabs(later_s) > 1e-3) {
        p->period_s = 1 / rv_pulsar_hz(c->pulsar, later_s);
        p->pdot *= pow(p->period_s / c->pulsar.period_s, 2);
    }
    if (f->n_chans > 1 && isnan(p->dm))
        return rv_fail(err, RV_USAGE, "%s: candidate %d has no DM. Give one, as with --dm.",
                       plan->spectra.name, number + 1);
    p->dm = f->n_chans > 1 ? p->dm : f->dm;
    if (!(fabs(p->pdot) * duration_s < p->period_s / 10))
        return rv_fail(err, RV_USAGE,
                       "%s: the period of candidate %d would change by over a tenth. Check its "
                       "pdot and its epoch.",
                       plan->spectra.name, number + 1);
    if (f->n_chans > 1 && rv_dispersion_s(p->dm, rv_spectra_hz(f, f->n_chans - 1), f->top_hz) >
                              plan->n_subbands * duration_s)
        return rv_fail(err, RV_USAGE,
                       "%s: at the DM of candidate %d, a pulse takes longer than the data to cross "
                       "a sub-band. Check it.",
                       plan->spectra.name, number + 1);
    return RV_OK;
}

/* No sample is longer than a bin, even when several have been added. */
static rv_status shape_candidate(rv_fold_plan *plan, int number, rv_error *err)
{
    const rv_fold_options *o = plan->options;
    const rv_spectra_facts *f = plan->facts;
    rv_fold_shape *s = &plan->shapes[number];
    RV_TRY(settle_pulsar(&s->pulsar, plan, number, err));
    double duration_s = rv_spectra_duration_s(f), n_turns = duration_s / s->pulsar.period_s;
    double n_samples = (1 + 1e-9) /
                       rv_pulsar_hz(s->pulsar, -copysign(duration_s / 2, s->pulsar.pdot)) /
                       f->sample_s;
    if (n_samples < FEWEST_BINS || n_turns < 1)
        return rv_fail(
            err, RV_USAGE,
            "%s: candidate %d has a period of %s, which must lie between two samples of %s "
            "and the whole %s. Check its unit.",
            plan->spectra.name, number + 1, rv_quantity_label(s->pulsar.period_s, RV_SECONDS).text,
            rv_quantity_label(f->sample_s, RV_SECONDS).text,
            rv_quantity_label(duration_s, RV_SECONDS).text);
    s->n_bins = (int)fmin(o->n_bins ? o->n_bins : USUAL_BINS, n_samples);
    s->n_subints = (int)fmin(o->n_subints ? o->n_subints : USUAL_SUBINTS, n_turns);
    while (s->stage < rv_last_stage(f) && (2 << s->stage) * s->n_bins <= n_samples &&
           (o->most_added == 0 || 2 << s->stage <= o->most_added))
        s->stage++;
    return (double)s->n_bins * s->n_subints * plan->n_subbands <= RV_MAX_PROFILE_VALUES
               ? RV_OK
               : rv_fail(err, RV_USAGE,
                         "--subints, --subbands and --bins make over 2^26 values. Give fewer.");
}

static rv_status open_archive(rv_fold_plan *plan, rv_error *err)
{
    const rv_fold_options *o = plan->options;
    const char *path = plan->spectra.name = plan->inputs->files->path;
    rv_profiles *p = &plan->archive;
    if (o->list.count > 0 || o->n_subints || o->n_subbands || o->n_bins ||
        o->common.duration_s > 0 || o->common.start.absolute || o->common.start.offset_s > 0 ||
        o->common.rfi.masked || o->common.rfi.subtracts_zero_dm)
        return rv_fail(
            err, RV_USAGE,
            "%s: it is folded already, so it can only be refined. Leave out the candidates, "
            "and the options that shape, select or clean.",
            path);
    RV_TRY(rv_archive_read(p, path, err));
    if (!(p->pulsar.period_s >= 1e-9 && p->pulsar.period_s <= 1e6))
        return rv_fail(err, RV_INPUT,
                       "%s: it has no PERIOD column or POLYCO table. Write it again with one.",
                       path);
    plan->facts = &p->facts;
    plan->n_subbands = p->n_subbands;
    if (!(plan->shapes = calloc(plan->n_shapes = 1, sizeof *plan->shapes)))
        return rv_out_of_memory(err);
    *plan->shapes = (rv_fold_shape){p->pulsar, 0, p->n_bins, p->n_subints};
    return RV_OK;
}

static rv_status open_spectra(rv_fold_plan *plan, rv_notes *notes, rv_error *err)
{
    const rv_fold_options *o = plan->options;
    plan->facts = &plan->spectra.facts;
    RV_TRY(rv_observed_open(&plan->spectra, plan->inputs, &o->common, notes, err));
    plan->n_subbands = RV_MIN(o->n_subbands ? o->n_subbands : USUAL_SUBBANDS, plan->facts->n_chans);
    if (!(plan->shapes = calloc((size_t)o->list.count + 1, sizeof *plan->shapes)))
        return rv_out_of_memory(err);
    for (; plan->n_shapes < o->list.count; plan->n_shapes++)
        RV_TRY(shape_candidate(plan, plan->n_shapes, err));
    return RV_OK;
}

static double pass_bytes(const void *context, int first, int end, int n_threads)
{
    const rv_fold_plan *plan = context;
    double optimiser = 0;
    for (int i = first; i < end; i++)
        optimiser = fmax(optimiser, rv_optimiser_bytes(plan, &plan->shapes[i]));
    return RV_PROGRAM_BYTES + 2048.0 * plan->n_shapes + RV_MIN(n_threads, end - first) * optimiser +
           (plan->archive.values ? 0 : rv_fold_pass_bytes(plan, first, end, n_threads));
}

static double least_bytes(const void *context, int n_threads)
{
    const rv_fold_plan *plan = context;
    double most = 0;
    for (int i = 0; i < plan->n_shapes; i++)
        most = fmax(most, pass_bytes(plan, i, i + 1, n_threads));
    return most;
}

int rv_fold_pass_end(const rv_fold_plan *plan, int first)
{
    return rv_crew_most_fitting(&plan->crew, pass_bytes, plan, first, plan->n_shapes);
}

rv_status rv_fold_plan_make(rv_fold_plan *plan, const rv_inputs *inputs,
                            const rv_fold_options *options, rv_notes *notes, rv_error *err)
{
    *plan = (rv_fold_plan){options, .inputs = inputs};
    RV_TRY(inputs->n_files == 1 && rv_is_archive(inputs->files->path)
               ? open_archive(plan, err)
               : open_spectra(plan, notes, err));
    RV_TRY(rv_crew_open(&plan->crew, &options->common.crew, notes, err));
    return rv_crew_fit(&plan->crew, least_bytes, plan, "give fewer --subints, --subbands or --bins",
                       notes, err);
}

void rv_fold_plan_free(rv_fold_plan *plan)
{
    rv_crew_close(&plan->crew);
    rv_spectra_close(&plan->spectra);
    rv_profiles_free(&plan->archive);
    free(plan->shapes);
}
