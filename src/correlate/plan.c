#include "correlate/plan.h"

#include "base/arith.h"
#include "base/endpoint.h"
#include "base/host.h"
#include "base/text.h"
#include "correlate/engine.h"
#include "correlate/multiplier.h"
#include "correlate/pieces.h"
#include "formats/formats.h"
#include "pipeline/baseband.h"

#include <string.h>

enum { MAX_RECORDED_INPUTS = 1000, MAX_RECORDED_WORDS = 200 };

static json_t *record_command(char **command)
{
    json_t *words = json_array();
    for (int i = 0; command && command[i]; i++) {
        int n_left = 0;
        while (n_left <= MAX_RECORDED_WORDS / 2 && command[i + n_left])
            n_left++;
        /* A shell may have expanded a pattern to thousands of names; options are at the ends. */
        if (i < MAX_RECORDED_WORDS / 2 || n_left <= MAX_RECORDED_WORDS / 2)
            json_array_append_new(words, rv_json_text(command[i]));
        else if (i == MAX_RECORDED_WORDS / 2)
            json_array_append_new(words, json_string("..."));
    }
    return words;
}

static json_t *record_provenance(const rv_plan *plan, const rv_inputs *inputs, rv_notes *notes)
{
    const rv_obs *obs = &plan->source->obs;
    json_t *paths = json_array();
    json_int_t n_files = 0;
    for (size_t i = 0; i < inputs->n_files; i++)
        if (!inputs->files[i].passed_over && ++n_files <= MAX_RECORDED_INPUTS)
            json_array_append_new(paths, rv_json_text(inputs->files[i].path));
    json_t *record =
        json_pack("{ss ss so so sI so sb sb}", "program", "revis", "version", RV_VERSION, "command",
                  record_command(plan->options->command), "inputs", paths, "n_input_files", n_files,
                  "metadata", obs->metadata_path ? rv_json_text(obs->metadata_path) : json_null(),
                  "raw", plan->options->raw, "placeholders", obs->sky_remedy != NULL);
    json_object_update_new(record,
                           rv_corrections_json(&plan->corrections, &plan->options->corrections));
    json_object_set_new(record, "notes", notes->kept ? json_deep_copy(notes->kept) : json_null());
    return record;
}

static rv_status check_sky(const rv_plan *plan, rv_notes *notes, rv_error *err)
{
    const char *remedy = plan->source->obs.sky_remedy;
    if (remedy && !plan->options->raw)
        return rv_fail(
            err, plan->source->obs.id ? RV_INPUT : RV_USAGE,
            "%s: %s: %s. Or give --raw for plain sums with placeholders.", plan->source->name,
            plan->source->obs.heaps.sample_ticks ? "the packets do not describe the observation"
                                                 : "the antennas' positions are not known",
            remedy);
    if (remedy)
        rv_note(notes, RV_NOTE,
                "the output has placeholders for the positions and frequencies that the input "
                "does not give.");
    return RV_OK;
}

static rv_status check_unseen_losses(const rv_plan *plan, rv_notes *notes, rv_error *err)
{
    const rv_axes *axes = &plan->axes;
    if (plan->options->strict && plan->source->cut_file)
        return rv_fail(err, RV_INPUT,
                       "%s: its end is missing, which --strict forbids. Fetch it again.",
                       plan->source->cut_file);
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

/* Leaves the job to the CPU, saying why, if `auto` found a GPU that cannot do it. */
static rv_status settle_device(rv_plan *plan, rv_notes *notes, rv_error *err)
{
    rv_devices *devices = &plan->devices;
    rv_error why;
    if (devices->why_none)
        rv_note(notes, RV_NOTE, "using the CPU, as there is no GPU to use (%s).",
                devices->why_none);
    if (devices->n_gpus == 0)
        return RV_OK;
    if (rv_fit_to_gpus(plan, &why) == RV_OK) {
        rv_note(notes, RV_NOTE, "using %s: %d x %s.", devices->kind, devices->n_gpus,
                devices->names[0]);
        return RV_OK;
    }
    if (devices->insisted)
        return rv_fail(err, RV_IO, "--device %s: %s. Ask for less, or give --device cpu.",
                       devices->kind, why.text);
    rv_note(notes, RV_WARNING, "using the CPU, because %s.", why.text);
    *devices = (rv_devices){.kind = "cpu"};
    return RV_OK;
}

static void set_threads(rv_plan *plan, int n_threads, int n_spare)
{
    plan->n_threads = plan->n_slots = n_threads;
    plan->n_workers = n_threads + n_spare;
    if (plan->devices.n_gpus > 0)
        plan->n_slots = plan->n_workers; /* they only wait while a GPU computes */
    else if (plan->grid.n_slices > 1)
        plan->n_accumulators = (int)rv_ceil_div(n_threads, plan->grid.n_slices);
    plan->memory_bytes = rv_engine_bytes(plan);
}

/* Takes as many threads as are asked for, are useful and fit in memory. */
static rv_status fit_threads(rv_plan *plan, rv_notes *notes, rv_error *err)
{
    const rv_correlate_options *options = plan->options;
    int64_t n_units = plan->grid.n_units;
    double limit =
        options->memory_bytes > 0 ? options->memory_bytes : 0.9 * (double)rv_host_memory_bytes();
    int wanted = (int)RV_MIN(options->n_threads ? options->n_threads : rv_host_cores(), n_units);
    for (int n_threads = wanted; n_threads >= 1; n_threads--) {
        int most_spare = RV_MAX(RV_MAX(2, n_threads / 4), plan->devices.n_gpus * plan->n_streams);
        for (int n_spare = (int)RV_MIN(most_spare, n_units - n_threads); n_spare >= 0; n_spare--) {
            set_threads(plan, n_threads, n_spare);
            if (plan->memory_bytes > limit)
                continue;
            if (n_threads < wanted)
                rv_note(notes, RV_NOTE, "only %d of %d threads fit in %s of memory.", n_threads,
                        wanted, rv_quantity_label(limit, RV_BYTES).text);
            return RV_OK;
        }
    }
    double needed = 1.001 * plan->memory_bytes; /* still enough when its label is rounded down */
    return rv_fail(
        err, RV_USAGE,
        "this job needs %s of memory with one thread, and may use %s. Raise --memory, or "
        "ask for fewer antennas or channels.",
        rv_quantity_label(needed, RV_BYTES).text, rv_quantity_label(limit, RV_BYTES).text);
}

static rv_status plan_sink(rv_plan *plan, rv_notes *notes, rv_error *err)
{
    const rv_correlate_options *options = plan->options;
    bool live = rv_source_is_live(plan->source);
    if (live && plan->grid.n_tiles_across > 1)
        return rv_fail(err, RV_USAGE,
                       "%s: one integration of all its channels is too large to correlate live. "
                       "Listen to fewer groups, or average channels with -c.",
                       plan->source->name);
    if (live && !rv_is_endpoint_url(options->output))
        return rv_pieces_plan(&plan->sink, &plan->output, plan->format, options->split_s, notes,
                              err);
    const rv_axes *axes = &plan->axes;
    if (!live && rv_is_endpoint_url(options->output) &&
        axes->recorded[axes->n_recorded - 1].end % axes->n_spectra)
        rv_note(notes, RV_WARNING,
                "the last integration is short, so xeng_raw marks all of it as missing.");
    return plan->format->plan(&plan->sink, &plan->output, notes, err);
}

/* Opening live input waits for heaps that cannot be had again, so what is sure to fail comes first.
 */
static rv_status check_before_listening(const rv_correlate_options *options, rv_error *err)
{
    const rv_source_options *source = &options->source;
    if (!options->raw && !(source->receiver && source->sync_time.gps_s && source->antennas_path))
        return rv_fail(err, RV_USAGE,
                       "%s: packets do not describe the observation. Give --receiver, --sync-time "
                       "and --antennas, or --raw for plain sums with placeholders.",
                       source->url);
    if (rv_is_endpoint_url(options->output))
        return rv_endpoint_parse(options->output, &(rv_endpoint){0}, err);
    return rv_pieces_check(options->output, options->split_s, options->overwrite, err);
}

static rv_status plan_work(rv_plan *plan, rv_notes *notes, rv_error *err)
{
    const rv_correlate_options *options = plan->options;
    rv_correcting correcting = options->raw                       ? RV_CORRECT_NOTHING
                               : plan->format->readers_correct_it ? RV_CORRECT_IF_ASKED
                                                                  : RV_CORRECT_ALL;
    RV_TRY(rv_corrections_make(&plan->corrections, &plan->axes, plan->source->name,
                               &options->corrections, correcting, notes, err));
    plan->path = rv_path_of(&plan->axes);
    plan->grid =
        rv_grid_make(&plan->axes, plan->source, plan->path.lanes, plan->corrections.max_spectra);
    if (plan->grid.tile_chans < plan->axes.n_chans)
        rv_corrections_forgo_estimate(&plan->corrections, "a band has too many channels", notes);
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
        RV_TRY(check_before_listening(options, err));
    RV_TRY(rv_source_open(&plan->source, inputs, &options->source, notes, err));
    RV_TRY(rv_select(&plan->axes, plan->source, &options->selection, notes, err));
    RV_TRY(check_sky(plan, notes, err));
    RV_TRY(check_unseen_losses(plan, notes, err));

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
    RV_TRY(plan_sink(plan, notes, err));
    RV_TRY(settle_device(plan, notes, err));
    if (rv_source_is_live(plan->source))
        plan->grid.n_abreast = 1; /* its samples come only once, in order */
    return fit_threads(plan, notes, err);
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
    int64_t n_samples = rv_grid_unit_spectra(&plan->grid) * plan->axes.spectrum_samples;
    return plan->source->ops->block_bytes(plan->source,
                                          n_samples + 2 * rv_filter_margin(&plan->axes));
}

static double input_bytes(const rv_axes *axes, int64_t n_spectra)
{
    return (double)n_spectra * axes->spectrum_samples * rv_axes_n_inputs(axes) * axes->n_bands *
           axes->obs->n_chans * rv_coding_sample_bits(&axes->obs->coding) / 8;
}

json_t *rv_plan_json(const rv_plan *plan)
{
    const rv_axes *axes = &plan->axes;
    const rv_obs *obs = axes->obs;
    json_t *bands = json_array(), *antennas = json_array(),
           *facts = json_deep_copy(plan->provenance);
    for (int b = 0; b < axes->n_bands; b++)
        json_array_append_new(bands, json_integer(obs->bands[axes->bands[b]].id));
    for (int a = 0; a < axes->n_antennas; a++)
        json_array_append_new(antennas, rv_json_text(rv_axes_antenna(axes, a)->name));
    int64_t n_spectra = 0;
    for (int i = 0; i < axes->n_recorded; i++)
        n_spectra += axes->recorded[i].end - axes->recorded[i].first;
    rv_instant start = rv_clock_instant(&obs->clock, rv_axes_samples(axes, 0).first);

    json_object_update_new(
        facts,
        json_pack("{ss sI ss sf sI sf sI si si so so si si sf}", "input_format", obs->format,
                  "input_bytes", (json_int_t)input_bytes(axes, n_spectra), "start_utc",
                  rv_instant_label(start).text, "duration_s",
                  (double)(n_spectra * axes->spectrum_samples) / rv_clock_rate_hz(&obs->clock),
                  "n_integrations", (json_int_t)axes->n_integrations, "time_res_s",
                  rv_axes_integration_s(axes), "n_spectra", (json_int_t)axes->n_spectra,
                  "n_antennas", axes->n_antennas, "n_inputs", rv_axes_n_inputs(axes), "antennas",
                  antennas, "band_ids", bands, "n_channels", axes->n_bands * axes->n_chans,
                  "average", axes->average, "freq_res_hz", axes->average * axes->native_width_hz));
    json_object_update_new(
        facts, json_pack("{si si}", "fft_samples", axes->spectrum_samples, "n_taps", axes->n_taps));
    json_object_update_new(
        facts,
        json_pack("{ss sO sI ss si ss si sI sI}", "output_format", plan->format->name, "outputs",
                  plan->sink->paths, "output_bytes", (json_int_t)plan->sink->bytes, "device",
                  plan->devices.kind, "n_gpus", plan->devices.n_gpus, "kernel",
                  plan->devices.n_gpus ? plan->devices.kind : plan->kernels->name, "n_threads",
                  plan->n_threads, "n_work_units", (json_int_t)plan->grid.n_units, "memory_bytes",
                  (json_int_t)plan->memory_bytes));
    if (rv_source_is_live(plan->source) && plan->source->end_sample == INT64_MAX &&
        plan->options->selection.duration_s == 0)
        json_object_update_new(facts, json_pack("{sn sn sn sn}", "input_bytes", "duration_s",
                                                "n_integrations", "n_work_units"));
    return facts;
}

void rv_plan_free(rv_plan *plan)
{
    rv_sink_free(plan->sink);
    json_decref(plan->provenance);
    rv_corrections_free(&plan->corrections);
    rv_axes_free(&plan->axes);
    rv_source_close(plan->source);
}
