#include "correlate/plan.h"

#include "base/arith.h"
#include "base/endpoint.h"
#include "correlate/engine.h"
#include "correlate/multiplier.h"
#include "correlate/pieces.h"
#include "formats/formats.h"
#include "pipeline/identity.h"
#include "pipeline/intake.h"
#include "sky/dispersion.h"

#include <math.h>
#include <string.h>

static json_t *record_provenance(const rv_plan *plan, const rv_inputs *inputs, rv_notes *notes)
{
    json_t *record = rv_job_record(plan->options, inputs, &plan->source->obs);
    json_object_update_new(record,
                           rv_corrections_json(&plan->corrections, &plan->options->corrections));
    if (plan->axes.dm > 0)
        json_object_set_new(record, "dispersion",
                            json_pack("{sf sf sf}", "dm", plan->axes.dm, "reference_hz",
                                      plan->axes.dm_reference_hz, "constant_s_mhz2",
                                      RV_DISPERSION_CONSTANT));
    json_object_set_new(record, "notes", notes->kept ? json_deep_copy(notes->kept) : json_null());
    return record;
}

static rv_status check_pauses(const rv_plan *plan, rv_notes *notes, rv_error *err)
{
    const rv_axes *axes = &plan->axes;
    if (axes->n_recorded == 1)
        return RV_OK;
    int64_t sample = axes->origin + axes->recorded[0].end * axes->spectrum_samples;
    rv_label when = rv_instant_label(rv_clock_instant(&axes->obs->clock, sample));
    if (plan->options->strict)
        return rv_fail(err, RV_INPUT,
                       "%s: the recording pauses at %s, which --strict forbids. Give the missing "
                       "files, or select one stretch with --start and --duration.",
                       plan->source->name, when.text);
    rv_note(notes, RV_WARNING,
            "the recording has gaps of over %d s (%d, the first at %s). No integrations are "
            "written for them.",
            RV_MAX_GAP_S, axes->n_recorded - 1, when.text);
    return RV_OK;
}

static double set_threads(void *context, int n_threads, int n_spare)
{
    rv_plan *plan = context;
    plan->n_threads = plan->n_slots = n_threads;
    plan->n_workers = n_threads + n_spare;
    if (plan->devices.n_gpus > 0)
        plan->n_slots = plan->n_workers; /* they only wait while a GPU computes */
    else if (plan->grid.n_slices > 1)
        plan->n_accumulators = (int)rv_ceil_div(n_threads, plan->grid.n_slices);
    return plan->memory_bytes = rv_engine_bytes(plan);
}

static rv_status plan_sink(const void *context, rv_sink **out, const rv_output *output,
                           rv_notes *notes, rv_error *err)
{
    const rv_plan *plan = context;
    const rv_correlate_options *options = plan->options;
    bool live = rv_source_is_live(plan->source);
    if (live && plan->grid.n_tiles_across > 1)
        return rv_fail(err, RV_USAGE,
                       "%s: one integration of all its channels is too large to correlate live. "
                       "Listen to fewer groups, or average channels with -c.",
                       plan->source->name);
    if (live && !rv_is_endpoint_url(options->output))
        return rv_pieces_plan(out, output, plan->format, options->split_s, notes, err);
    const rv_axes *axes = &plan->axes;
    if (!live && rv_is_endpoint_url(options->output) &&
        axes->recorded[axes->n_recorded - 1].end % axes->n_spectra)
        rv_note(notes, RV_WARNING,
                "the last integration is short, so xeng_raw marks all of it as missing.");
    return plan->format->plan(out, output, notes, err);
}

/* Opening live input waits for heaps that cannot be had again, so what is sure to fail comes first.
 */
static rv_status check_before_listening(const rv_plan *plan, rv_error *err)
{
    const rv_correlate_options *options = plan->options;
    const rv_source_options *source = &options->source;
    if (!options->raw && !(source->receiver && source->sync_time.gps_s && source->antennas_path))
        return rv_fail(err, RV_USAGE,
                       "%s: packets do not describe the observation. Give --receiver, --sync-time "
                       "and --antennas, or --raw for plain sums with placeholders.",
                       source->url);
    bool is_phased =
        options->corrections.centre_kind != RV_OWN_CENTRE || options->corrections.is_tracked;
    if (plan->format->check_early)
        RV_TRY(plan->format->check_early(options->output, is_phased, options->raw,
                                         options->is_double, err));
    if (rv_is_endpoint_url(options->output))
        return rv_endpoint_parse(options->output, &(rv_endpoint){0}, err);
    return rv_pieces_check(options->output, options->split_s, options->overwrite, err);
}

static rv_status plan_sweep(rv_plan *plan, rv_notes *notes, rv_error *err)
{
    const rv_correlate_options *options = plan->options;
    rv_axes *axes = &plan->axes;
    double first_hz = axes->obs->bands[axes->bands[axes->n_bands - 1]].first_hz;
    double lowest_hz = rv_axes_chan_centre_hz(axes, 0, 0);
    if (!(first_hz > 0 && lowest_hz >= 1e6) || options->source.url)
        return rv_fail(
            err, RV_USAGE,
            "%s: --dm needs recorded data whose sky frequencies are known. Leave it out.",
            plan->source->name);
    axes->dm = options->dm;
    axes->dm_reference_hz =
        options->dm_reference_hz > 0
            ? options->dm_reference_hz
            : rv_axes_chan_centre_hz(axes, axes->n_bands - 1, axes->n_chans - 1);
    double smear_s =
        rv_dispersion_s(axes->dm, lowest_hz, lowest_hz + axes->average * axes->native_width_hz);
    if (smear_s > rv_axes_integration_s(axes))
        rv_note(notes, RV_WARNING,
                "a pulse takes %s to cross the lowest channel, which is more than an integration. "
                "Give a finer --freq-res, or a longer --time-res.",
                rv_quantity_label(smear_s, RV_SECONDS).text);
    double end_s = rv_dispersion_s(axes->dm, lowest_hz, axes->dm_reference_hz);
    rv_instant end = rv_clock_instant(&axes->obs->clock, rv_obs_extent(axes->obs).end);
    if (rv_seconds_from(rv_axes_start(axes, 0), end) < end_s)
        rv_note(notes, RV_WARNING,
                "the sweep takes %s, and the recording ends before that, so the lowest channels "
                "have no data.",
                rv_quantity_label(end_s, RV_SECONDS).text);
    return RV_OK;
}

static rv_status plan_work(rv_plan *plan, rv_notes *notes, rv_error *err)
{
    const rv_correlate_options *options = plan->options;
    rv_correcting correcting = options->raw                       ? RV_CORRECT_NOTHING
                               : plan->format->readers_correct_it ? RV_CORRECT_IF_ASKED
                                                                  : RV_CORRECT_ALL;
    RV_TRY(rv_corrections_make(&plan->corrections, &plan->axes, plan->source->name,
                               &options->corrections, correcting, notes, err));
    if (options->dm > 0)
        RV_TRY(plan_sweep(plan, notes, err));
    plan->path = rv_path_of(&plan->axes);
    plan->grid =
        rv_grid_make(&plan->axes, plan->source, plan->path.lanes, plan->corrections.max_spectra,
                     plan->source->obs.can_shift && !options->raw);
    if (plan->grid.tile_chans < plan->axes.n_chans)
        rv_corrections_forgo_estimate(&plan->corrections,
                                      options->dm > 0 ? "with --dm too few channels share a time"
                                                      : "a band has too many channels",
                                      notes);
    return RV_OK;
}

static rv_status divide(rv_plan *plan, rv_notes *notes, rv_error *err)
{
    rv_division *d = &plan->division;
    json_object_set_new(
        plan->provenance, "job",
        rv_job_identity(plan->options, &plan->output, plan->format->name, plan->provenance));
    *d = (rv_division){plan->options, &plan->output, plan->format, plan_sink, .context = plan};
    RV_TRY(rv_division_plan(d, notes, err));
    plan->layout = &d->first.sink->layout;
    if (d->n_pieces > 0)
        rv_grid_narrow(&plan->grid, d->shard.integrations, d->shard.bands, 0);
    return RV_OK;
}

rv_status rv_plan_make(rv_plan *plan, const rv_inputs *inputs, const rv_correlate_options *options,
                       rv_notes *notes, rv_error *err)
{
    *plan = (rv_plan){.options = options};
    RV_TRY(rv_devices_find(&plan->devices, options->device, options->kernel, err));
    RV_TRY(rv_kernels_choose(&plan->kernels, options->kernel, err));
    RV_TRY(rv_output_format_find(&plan->format, options->format, options->output, err));
    if (options->source.url)
        RV_TRY(check_before_listening(plan, err));
    RV_TRY(rv_source_open(&plan->source, inputs, &options->source, notes, err));
    RV_TRY(rv_select(&plan->axes, plan->source, &options->selection, notes, err));
    RV_TRY(rv_job_check_source(options, plan->source, notes, err));
    RV_TRY(check_pauses(plan, notes, err));

    RV_TRY(plan_work(plan, notes, err));
    plan->provenance = record_provenance(plan, inputs, notes);
    if (!plan->provenance)
        return rv_out_of_memory(err);
    plan->output =
        (rv_output){.path = options->output,
                    .axes = &plan->axes,
                    .tile_integrations = plan->grid.tile_integrations,
                    .tile_chans = plan->grid.tile_chans,
                    .raw = options->raw,
                    .is_double = options->is_double,
                    .overwrite = options->overwrite,
                    .inputs = inputs,
                    .provenance = plan->provenance,
                    .cables_corrected = plan->corrections.on[RV_CABLE_DELAYS],
                    .passband_corrected = plan->corrections.on[RV_PASSBAND],
                    .centre = plan->corrections.is_phased ? &plan->corrections.centre : NULL,
                    .interface = options->source.interface,
                    .ttl = options->ttl};
    RV_TRY(divide(plan, notes, err));
    rv_error why;
    bool misfits = plan->devices.n_gpus > 0 && rv_fit_to_gpus(plan, &why) != RV_OK;
    RV_TRY(rv_job_settle_device(&plan->devices, misfits ? why.text : NULL, notes, err));
    if (rv_source_is_live(plan->source))
        plan->grid.n_abreast = 1; /* its samples come only once, in order */
    return rv_job_fit_threads(options, plan->grid.n_units, plan->devices.n_gpus * plan->n_streams,
                              set_threads, plan, notes, err);
}

void rv_plan_trim(rv_plan *plan)
{
    rv_axes *axes = &plan->axes;
    rv_span *recorded = &axes->recorded[0];
    recorded->end =
        rv_clamp(plan->source->end_sample - axes->origin, recorded->first, recorded->end);
    axes->n_integrations = recorded->end == recorded->first
                               ? 0
                               : rv_ceil_div(recorded->end, axes->n_spectra) - axes->steps[0].first;
    plan->grid.n_units = axes->n_integrations * plan->grid.n_slices;
}

bool rv_plan_has_gains(const rv_plan *plan)
{
    const rv_axes *axes = &plan->axes;
    return axes->spectrum_samples == 1 &&
           (plan->corrections.has_delays ||
            memchr(axes->left_out, true, (size_t)axes->native_chans));
}

size_t rv_plan_block_bytes(const rv_plan *plan)
{
    return rv_intake_bytes(plan->source, &plan->axes, rv_grid_unit_spectra(&plan->grid));
}

json_t *rv_plan_json(const rv_plan *plan)
{
    json_t *facts = json_deep_copy(plan->provenance);
    json_object_update_new(facts, rv_division_json(&plan->division));
    json_object_update_new(facts, rv_job_input_json(&plan->axes));
    json_object_update_new(facts, rv_job_work_json(&plan->devices, plan->kernels, plan->n_threads,
                                                   plan->grid.n_units, plan->memory_bytes));
    if (rv_source_is_live(plan->source) && plan->source->end_sample == INT64_MAX &&
        plan->options->selection.duration_s == 0)
        json_object_update_new(facts, json_pack("{sn sn sn sn}", "input_bytes", "duration_s",
                                                "n_integrations", "n_work_units"));
    return facts;
}

void rv_plan_free(rv_plan *plan)
{
    rv_division_free(&plan->division);
    json_decref(plan->provenance);
    rv_corrections_free(&plan->corrections);
    rv_axes_free(&plan->axes);
    rv_source_close(plan->source);
}
