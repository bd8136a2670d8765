#include "beam/plan.h"

#include "base/arith.h"
#include "beam/engine.h"
#include "formats/formats.h"
#include "pipeline/identity.h"
#include "pipeline/intake.h"

#include <erfa.h>
#include <erfam.h>
#include <math.h>
#include <stdlib.h>

enum {
    READ_BYTES = 512 << 10,     /* of a block, which then stays in cache */
    LONG_READ_BYTES = 32 << 20, /* if each input is read by itself */
    POWER_BYTES = 16 << 20,
    TILE_BYTES = 32 << 20,
    CELL_SPECTRA = 1024, /* which pay for their phases */
    WHOLE_VECTORS = 16,
};

static rv_status check_options(rv_beam_plan *plan, const rv_beam_options *wanted, rv_error *err)
{
    const rv_correlate_options *options = plan->options;
    const rv_switch *switches = options->corrections.switches;
    if (rv_output_format_find(&plan->format, NULL, options->output, err) != RV_OK ||
        !plan->format->holds_beams)
        return rv_fail(
            err, RV_USAGE,
            "%s: beams are written as a filterbank or as PSRFITS. End the name with .fil or .sf.",
            options->output);
    if (switches[RV_VAN_VLECK] == RV_ON ||
        (switches[RV_PASSBAND] == RV_ON && !options->corrections.passband_path))
        return rv_fail(err, RV_USAGE,
                       "--van-vleck and --passband auto are for visibilities. Leave them out.");
    if (wanted->pointings.count > 0 && (options->raw || switches[RV_PHASING]))
        return rv_fail(err, RV_USAGE, "pointings cannot go with %s. Leave one out.",
                       options->raw ? "--raw, which applies no phases"
                                    : "--phase-centre, which is one too");
    RV_TRY(rv_devices_find(&plan->devices, options->device, options->kernel, err));
    return rv_kernels_choose(&plan->kernels, options->kernel, err);
}

/* Both formats have evenly spaced channels and times. */
static rv_status check_axes(const rv_beam_plan *plan, const rv_beam_options *wanted, rv_error *err)
{
    const rv_axes *axes = &plan->axes;
    const char *name = plan->source->name;
    double width_hz = axes->average * axes->native_width_hz;
    if (axes->native_chans % axes->average)
        return rv_fail(
            err, RV_USAGE,
            "%s: averaging %d channels does not divide the %d of a band. Give a width that does.",
            name, axes->average, axes->native_chans);
    if ((int64_t)axes->n_bands * axes->n_chans > RV_MAX_SPECTRA_CHANS)
        return rv_fail(err, RV_USAGE,
                       "%s: a beam has at most %d channels. Give a coarser --freq-res.", name,
                       RV_MAX_SPECTRA_CHANS);
    for (int b = 1; b < axes->n_bands; b++)
        if (fabs(rv_axes_chan_centre_hz(axes, b, 0) - rv_axes_chan_centre_hz(axes, b - 1, 0) -
                 axes->n_chans * width_hz) > width_hz / 4)
            return rv_fail(err, RV_USAGE,
                           "%s: bands %d and %d are not adjacent, and a beam's channels are evenly "
                           "spaced. Choose each run of bands with --bands.",
                           name, axes->obs->bands[axes->bands[b - 1]].id,
                           axes->obs->bands[axes->bands[b]].id);
    if (axes->n_recorded > 1)
        return rv_fail(
            err, RV_USAGE,
            "%s: the recording pauses at %s, and a beam's times are evenly spaced. Choose "
            "each stretch with --start and --duration.",
            name,
            rv_instant_label(
                rv_clock_instant(&axes->obs->clock,
                                 axes->origin + axes->recorded->end * axes->spectrum_samples))
                .text);
    if (wanted->has_all_stokes && axes->obs->n_pols < 2)
        return rv_fail(err, RV_USAGE, "%s: it has one polarisation. Give --stokes I.", name);
    return RV_OK;
}

static rv_status correct(rv_beam_plan *plan, const rv_beam_options *wanted, rv_notes *notes,
                         rv_error *err)
{
    plan->asked = plan->options->corrections;
    plan->asked.never_estimates = true;
    if (wanted->pointings.count > 0) {
        plan->asked.switches[RV_PHASING] = RV_ON;
        plan->asked.centre_kind = RV_GIVEN_CENTRE;
        plan->asked.centre = wanted->pointings.pointings->direction;
    }
    RV_TRY(rv_corrections_make(&plan->corrections, &plan->axes, plan->source->name, &plan->asked,
                               plan->options->raw ? RV_CORRECT_NOTHING : RV_CORRECT_ALL, notes,
                               err));
    return rv_beam_gains_make(plan, wanted->weights_path, err);
}

static rv_status list_beams(rv_beam_plan *plan, const rv_beam_options *wanted, rv_notes *notes,
                            rv_error *err)
{
    const rv_corrections *c = &plan->corrections;
    const rv_obs *obs = plan->axes.obs;
    const rv_pointing *given = wanted->pointings.pointings;
    rv_direction centre = c->is_phased ? c->centre : (rv_direction){NAN, NAN};
    for (int i = 0; i < wanted->pointings.count; i++) {
        double enu[3];
        rv_apparent_enu(&obs->site, rv_axes_middle(&plan->axes, 0), obs->dut1_s, given[i].direction,
                        enu);
        if (i > 0 && enu[2] < 0)
            rv_note(notes, RV_WARNING, "%s is below the horizon. Check that pointing.",
                    given[i].name);
        RV_TRY(rv_pointings_add(&plan->pointings, given[i].name, given[i].direction, err));
    }
    if (!given && (!wanted->has_incoherent || plan->asked.switches[RV_PHASING])) {
        if (!c->is_phased && !plan->options->raw && !plan->asked.switches[RV_PHASING])
            return rv_fail(
                err, RV_USAGE,
                "%s: it does not say where the telescope looked. Give --pointing RA,DEC, "
                "or --incoherent.",
                plan->source->name);
        RV_TRY(rv_pointings_add(&plan->pointings, c->is_phased ? NULL : "unphased", centre, err));
    }
    plan->n_tied = plan->pointings.count;
    if (wanted->has_incoherent)
        RV_TRY(rv_pointings_add(&plan->pointings, "incoherent",
                                isnan(obs->needs.centre.ra_rad) ? centre : obs->needs.centre, err));
    size_t count = (size_t)plan->pointings.count * (size_t)rv_beam_chans(plan);
    plan->means = calloc(count, sizeof *plan->means);
    plan->steps = calloc(count, sizeof *plan->steps);
    plan->beams = (rv_beam_axes){plan->pointings.pointings,
                                 plan->pointings.count,
                                 wanted->has_all_stokes ? 4 : 1,
                                 wanted->bits ? wanted->bits : 8,
                                 plan->means,
                                 plan->steps,
                                 plan->is_flagged};
    return plan->means && plan->steps ? RV_OK : rv_out_of_memory(err);
}

static int64_t steady_spectra(const rv_beam_plan *plan)
{
    const rv_corrections *c = &plan->corrections;
    double chord = c->is_tracked ? 0 : c->on[RV_PHASING];
    for (const rv_pointing *p = plan->beams.pointings;
         c->is_tracked && p < plan->beams.pointings + plan->n_tied; p++) {
        double apart_rad = eraSeps(p->direction.ra_rad, p->direction.dec_rad, c->tracked.ra_rad,
                                   c->tracked.dec_rad);
        chord = fmax(chord, isnan(apart_rad) ? 1 : 2 * sin(apart_rad / 2));
    }
    return chord > 0 ? rv_steady_spectra(&plan->axes, chord) : INT64_MAX;
}

/* Whole heaps, or else whole vectors, if there is room for one. */
static int64_t read_spectra(const rv_beam_plan *plan)
{
    const rv_axes *axes = &plan->axes;
    double spectrum_bytes = (double)(rv_intake_bytes(plan->source, axes, CELL_SPECTRA) -
                                     rv_intake_bytes(plan->source, axes, 0)) /
                            CELL_SPECTRA;
    double power_bytes =
        (double)plan->beams.n_beams * plan->beams.n_stokes * axes->n_chans * sizeof(float);
    double wanted = axes->obs->can_shift           ? LONG_READ_BYTES
                    : axes->obs->bands_interleaved ? 8 * READ_BYTES
                                                   : READ_BYTES;
    int64_t step = RV_MAX(axes->obs->heaps.heap_samples, WHOLE_VECTORS);
    int64_t spectra =
        RV_MAX((int64_t)fmin(wanted / spectrum_bytes, 4 * CELL_SPECTRA) / step, 1) * step;
    double most = fmin(POWER_BYTES / power_bytes,
                       step > WHOLE_VECTORS ? INFINITY : LONG_READ_BYTES / spectrum_bytes);
    return (int64_t)fmax(fmin((double)spectra, most), 1);
}

/* Gives the integrations of a tile, which is a cell unless one integration is longer. */
static int cut_time(rv_beam_plan *plan)
{
    const rv_axes *axes = &plan->axes;
    int64_t each = axes->n_spectra, steady = steady_spectra(plan),
            read = RV_MIN(read_spectra(plan), steady);
    int64_t integration_bytes = (int64_t)plan->beams.n_beams * plan->beams.n_stokes *
                                rv_beam_chans(plan) * plan->beams.bits / 8;
    int64_t most = RV_MIN(RV_MIN(steady, CELL_SPECTRA),
                          TILE_BYTES / integration_bytes * RV_MIN(each, CELL_SPECTRA));
    plan->read_spectra = read;
    plan->cell_spectra = RV_MAX(most / read, 1) * read;
    plan->read_bands = axes->obs->bands_interleaved ? axes->n_bands : 1;
    int64_t n_integrations = RV_MAX(plan->cell_spectra / each, 1);
    plan->cell_spectra = RV_MIN(plan->cell_spectra, n_integrations * each);
    plan->run_integrations =
        (int)RV_MIN(read % each ? rv_ceil_div(4 * read, each) : read / each, n_integrations);
    return (int)n_integrations;
}

static json_t *beams_json(const rv_beam_plan *plan)
{
    json_t *beams = json_array();
    for (int b = 0; b < plan->beams.n_beams; b++) {
        const rv_pointing *p = &plan->beams.pointings[b];
        json_array_append_new(beams,
                              json_pack("{ss ss so so}", "name", p->name, "kind",
                                        b < plan->n_tied ? "tied" : "incoherent", "ra_deg",
                                        rv_json_real(p->direction.ra_rad * ERFA_DR2D), "dec_deg",
                                        rv_json_real(p->direction.dec_rad * ERFA_DR2D)));
    }
    return beams;
}

static rv_status record(rv_beam_plan *plan, const rv_inputs *inputs, bool has_weights,
                        rv_notes *notes, rv_error *err)
{
    json_t *weights = has_weights ? json_array() : json_null();
    for (int a = 0; has_weights && a < plan->axes.n_antennas; a++)
        json_array_append_new(weights, json_real(plan->gains.weights[plan->axes.antennas[a]]));
    json_t *own = rv_corrections_json(&plan->corrections, &plan->asked);
    if (plan->provenance)
        json_array_extend(json_object_get(own, "corrections"),
                          json_object_get(plan->provenance, "corrections"));
    else
        plan->provenance = rv_job_record(plan->options, inputs, plan->axes.obs);
    json_object_update_new(plan->provenance, own);
    json_t *beams = json_pack("{so ss si so so}", "beams", beams_json(plan), "stokes",
                              plan->beams.n_stokes > 1 ? "IQUV" : "I", "output_bits",
                              plan->beams.bits, "weights", weights, "notes",
                              notes->kept ? json_deep_copy(notes->kept) : json_null());
    return json_object_update_new(plan->provenance, beams) == 0 ? RV_OK : rv_out_of_memory(err);
}

static rv_status plan_sink(const void *context, rv_sink **out, const rv_output *output,
                           rv_notes *notes, rv_error *err)
{
    return ((const rv_output_format *)context)->plan(out, output, notes, err);
}

static rv_status divide(rv_beam_plan *plan, const rv_inputs *inputs, rv_notes *notes, rv_error *err)
{
    const rv_correlate_options *options = plan->options;
    rv_division *d = &plan->division;
    plan->output = (rv_output){options->output,
                               &plan->axes,
                               .tile_integrations = cut_time(plan),
                               .tile_chans = rv_beam_chans(plan),
                               .raw = options->raw,
                               .overwrite = options->overwrite,
                               .inputs = inputs,
                               .provenance = plan->provenance,
                               .beams = &plan->beams};
    json_object_set_new(
        plan->provenance, "job",
        rv_job_identity(options, &plan->output, plan->format->name, plan->provenance));
    *d = (rv_division){options, &plan->output, plan->format, plan_sink, .context = plan->format};
    RV_TRY(rv_division_plan(d, notes, err));
    plan->n_units = rv_ceil_div(RV_MAX(d->shard.integrations.end - d->shard.integrations.first, 1),
                                plan->output.tile_integrations);
    return RV_OK;
}

static double set_threads(void *context, int n_threads, int n_spare)
{
    rv_beam_plan *plan = context;
    plan->n_threads = n_threads;
    plan->n_workers = n_threads + n_spare;
    return plan->memory_bytes = rv_beam_engine_bytes(plan);
}

rv_status rv_beam_plan_make(rv_beam_plan *plan, const rv_inputs *inputs, rv_source *source,
                            json_t *start, const rv_correlate_options *options,
                            const rv_beam_options *wanted, rv_notes *notes, rv_error *err)
{
    *plan = (rv_beam_plan){options, source, .provenance = start};
    RV_TRY(check_options(plan, wanted, err));
    if (!source)
        RV_TRY(rv_source_open(&plan->source, inputs, &options->source, notes, err));
    RV_TRY(rv_select(&plan->axes, plan->source, &options->selection, notes, err));
    RV_TRY(rv_job_check_source(options, plan->source, notes, err));
    RV_TRY(check_axes(plan, wanted, err));
    RV_TRY(correct(plan, wanted, notes, err));
    RV_TRY(list_beams(plan, wanted, notes, err));
    RV_TRY(record(plan, inputs, wanted->weights_path, notes, err));
    RV_TRY(divide(plan, inputs, notes, err));
    RV_TRY(rv_job_settle_device(&plan->devices, NULL, notes, err));
    return rv_job_fit_threads(options, plan->n_units, plan->devices.n_gpus, set_threads, plan,
                              notes, err);
}

json_t *rv_beam_plan_json(const rv_beam_plan *plan)
{
    json_t *facts = json_deep_copy(plan->provenance);
    json_object_update_new(facts, rv_division_json(&plan->division));
    json_object_update_new(facts, rv_job_input_json(&plan->axes));
    json_object_update_new(facts, rv_job_work_json(&plan->devices, plan->kernels, plan->n_threads,
                                                   plan->n_units, plan->memory_bytes));
    return facts;
}

void rv_beam_plan_free(rv_beam_plan *plan)
{
    rv_division_free(&plan->division);
    json_decref(plan->provenance);
    rv_beam_gains_free(&plan->gains);
    free(plan->pointings.pointings);
    free(plan->means);
    free(plan->steps);
    free(plan->is_flagged);
    rv_corrections_free(&plan->corrections);
    rv_axes_free(&plan->axes);
    rv_source_close(plan->source);
}
