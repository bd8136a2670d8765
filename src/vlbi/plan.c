#include "vlbi/plan.h"

#include "base/arith.h"
#include "base/text.h"
#include "formats/eop.h"
#include "formats/formats.h"
#include "formats/setup.h"
#include "formats/vex/vex.h"
#include "kernels/gpu/fx_stream.h"
#include "obs/choose.h"
#include "pipeline/identity.h"
#include "sky/model.h"
#include "vlbi/axes.h"
#include "vlbi/bands.h"
#include "vlbi/engine.h"
#include "vlbi/record.h"
#include "vlbi/scans.h"
#include "vlbi/tone_files.h"
#include "vlbi/tones.h"
#include "vlbi/totals.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

enum { TILE_BYTES = 64 << 20, GPU_STREAMS = 4 };

rv_status rv_vlbi_leave_out(const rv_vlbi_plan *plan, const rv_scan *scan, int station,
                            rv_error *err)
{
    const char *code = station >= 0 ? plan->experiment.stations[station].code : NULL;
    const rv_error cause = *err;
    char what[128] = "";
    rv_append(what, sizeof what, "%s%s%s%s", code && scan ? code : "", code && scan ? " in " : "",
              scan ? "scan " : "a recording", scan ? scan->name : "");
    if (plan->options->strict)
        return rv_fail(err, RV_INPUT, "%s cannot be used, which --strict forbids: %.1800s", what,
                       cause.text);
    rv_note(plan->notes, RV_WARNING, "left out %s: %s", what, cause.text);
    json_array_append_new(
        plan->failures,
        json_pack("{so so so}", "scan", scan ? rv_json_text(scan->name) : json_null(), "station",
                  code ? rv_json_text(code) : json_null(), "reason", rv_json_text(cause.text)));
    return RV_OK;
}

rv_status rv_vlbi_refuse_empty(const rv_vlbi_plan *plan, const char *otherwise, rv_error *err)
{
    const char *first =
        json_string_value(json_object_get(json_array_get(plan->failures, 0), "reason"));
    if (first)
        return rv_fail(err, RV_INPUT, "nothing is left to correlate. The first cause: %.1900s",
                       first);
    return rv_fail(err, RV_INPUT, "%s: %s.", plan->experiment.path, otherwise);
}

static rv_status check_options(const rv_correlate_options *options, rv_error *err)
{
    const rv_correction_options *c = &options->corrections;
    const rv_selection *selection = &options->selection;
    const rv_source_options *source = &options->source;
    bool corrects =
        c->is_tracked || c->centre_kind == RV_ZENITH || c->switches[RV_PHASING] == RV_OFF;
    for (int i = 0; i < RV_N_CORRECTIONS; i++)
        corrects |= i != RV_VAN_VLECK && i != RV_PHASING && c->switches[i] == RV_ON;
    const char *stranger =
        corrects          ? "corrections other than --phase-centre RA,DEC and --no-van-vleck"
        : options->dm > 0 ? "--dm and --dm-reference"
        : selection->uses_filterbank || selection->fft_samples ? "--pfb and --fft-samples"
        : source->url || source->metafits || source->receiver || source->antennas_path ||
                selection->has_start_ticks ||
                (source->format && strcasecmp(source->format, "vdif") != 0)
            ? "inputs other than VDIF files, and their options,"
        : c->centre_kind == RV_GIVEN_CENTRE && options->vlbi.im_path
            ? "--phase-centre and --im together"
            : NULL;
    return stranger ? rv_fail(err, RV_USAGE, "%s are not for VLBI. Leave them out.", stranger)
                    : RV_OK;
}

static rv_status amend_stations(rv_experiment *e, const rv_vlbi_options *options, rv_error *err)
{
    for (int i = 0, s; i < options->clocks.n_clocks; i++) {
        const rv_named_clock *given = &options->clocks.clocks[i];
        RV_TRY(rv_find_station(e, "--clock", given->code, &s, err));
        free(e->stations[s].clocks);
        if (!(e->stations[s].clocks = malloc(sizeof given->clock)))
            return rv_out_of_memory(err);
        e->stations[s].clocks[0] = given->clock;
        e->stations[s].n_clocks = 1;
    }
    bool ascends[RV_MAX_VLBI_STATIONS] = {0};
    if (options->ascending)
        RV_TRY(rv_experiment_choose_stations(e, "--ascending", options->ascending, ascends, err));
    for (int m = 0; m < e->n_modes; m++)
        for (int s = 0; s < e->n_stations; s++)
            for (int i = 0; i < e->modes[m].setups[s].n_streams; i++)
                e->modes[m].setups[s].streams[i].ascends |= ascends[s];
    return RV_OK;
}

static rv_status read_experiment(rv_vlbi_plan *plan, rv_error *err)
{
    const rv_vlbi_options *options = &plan->options->vlbi;
    rv_experiment *e = &plan->experiment;
    RV_TRY(options->vex_path ? rv_vex_read(e, options->vex_path, plan->notes, err)
                             : rv_setup_read(e, options->setup_path, plan->notes, err));
    if (options->eop_path)
        RV_TRY(rv_eop_read(&e->eop, options->eop_path, err));
    const rv_correction_options *c = &plan->options->corrections;
    for (int i = 0; c->centre_kind == RV_GIVEN_CENTRE && i < e->n_targets; i++)
        e->targets[i] = (rv_target){"centre", c->centre};
    return amend_stations(e, options, err);
}

static rv_status find_data(rv_vlbi_plan *plan, const rv_inputs *inputs, rv_error *err)
{
    const char *im_path = plan->options->vlbi.im_path;
    rv_recordings recordings = {0};
    rv_im *im = NULL;
    rv_status st = im_path ? rv_im_read(&im, im_path, err) : RV_OK;
    if (st == RV_OK)
        st = rv_recordings_find(&recordings, plan, inputs, err);
    if (st == RV_OK)
        st = rv_vlbi_find_scans(plan, &recordings, im, err);
    rv_im_free(im);
    free(recordings.list);
    return st;
}

static rv_status check_sky(rv_vlbi_plan *plan, rv_error *err)
{
    bool lacks = isnan(plan->obs.site.height_m);
    for (int i = 0; i < plan->vlbi.n_targets; i++)
        lacks |= isnan(plan->vlbi.targets[i].direction.ra_rad);
    if (!lacks)
        return RV_OK;
    plan->obs.sky_remedy = "add the source and every station's position to it";
    if (!plan->options->raw)
        return rv_fail(err, RV_USAGE,
                       "%s: it does not describe the observation: %s. Or give --raw for plain sums "
                       "with placeholders.",
                       plan->experiment.path, plan->obs.sky_remedy);
    rv_note(plan->notes, RV_NOTE, "the output has placeholders for the positions that %s lacks%s.",
            plan->experiment.path,
            plan->options->vlbi.im_path ? "" : ", and without them the only delays are the clocks");
    return RV_OK;
}

/* What the model cannot vouch for. Each is said once. */
static void warn_of_model(const rv_vlbi_plan *plan)
{
    const rv_experiment *e = &plan->experiment;
    bool is_ours = !plan->options->vlbi.im_path && !plan->obs.sky_remedy, lacks_eop = false;
    bool seen[RV_MAX_VLBI_STATIONS] = {0}, is_set[RV_MAX_VLBI_STATIONS] = {0};
    char clockless[512] = "";
    for (const rv_vlbi_scan *scan = plan->scans; scan < plan->scans + plan->n_scans; scan++) {
        rv_instant t = rv_instant_plus(scan->scheduled->start, (scan->first_s + scan->end_s) / 2);
        lacks_eop |= is_ours && !rv_eop_covers(&e->eop, t, t);
        for (const rv_feed *feed = scan->feeds; feed < scan->feeds + scan->n_feeds; feed++) {
            int s = feed->station;
            if (!feed->clock && !seen[s])
                rv_append(clockless, sizeof clockless, "%s%s", *clockless ? ", " : "",
                          e->stations[s].code);
            seen[s] = true;
            if (is_set[s] || rv_delay_track_at(&scan->tracks[s], RV_POLY_ELEVATION_RAD, t) >= 0)
                continue;
            is_set[s] = true;
            rv_note(plan->notes, RV_WARNING,
                    "%s is below the horizon of %s in scan %s. Check their positions.",
                    e->targets[scan->scheduled->target].name, e->stations[s].code,
                    scan->scheduled->name);
        }
    }
    if (*clockless)
        rv_note(plan->notes, RV_WARNING,
                "%s gives no clock for %s, so zero is used. 'revis fringe' finds clocks, and "
                "--clock takes them.",
                e->path, clockless);
    if (lacks_eop)
        rv_note(plan->notes, RV_WARNING,
                "no Earth orientation covers these scans, so delays may be out by some hundreds of "
                "nanoseconds. Give an IERS table with --eop.");
}

static int64_t count_units(const rv_vlbi_plan *plan)
{
    rv_span ours = plan->division.shard.integrations;
    int64_t count = 0;
    for (int i = 0; i < plan->n_scans; i++) {
        const rv_axes_scan *scan = &plan->vlbi.scans[i];
        int64_t n = RV_MIN(ours.end, scan->first_integration + scan->n_integrations) -
                    RV_MAX(ours.first, scan->first_integration);
        count += RV_MAX(n, 0) * (plan->axes.n_bands / plan->tile_bands) * plan->scans[i].n_slices;
    }
    return count;
}

static rv_status plan_sink(rv_vlbi_plan *plan, const rv_inputs *inputs, rv_error *err)
{
    const rv_correlate_options *options = plan->options;
    const rv_axes *axes = &plan->axes;
    if (rv_format_is_folder(plan->format))
        return rv_fail(err, RV_USAGE,
                       "%s: %s cannot hold VLBI scans. Write a .idifits, .uvh5 or .uvfits file.",
                       options->output, plan->format->name);
    plan->tile_bands = (int)rv_clamp(TILE_BYTES / (int64_t)rv_totals_bytes(plan), 1, axes->n_bands);
    while (axes->n_bands % plan->tile_bands)
        plan->tile_bands--;
    if (!(plan->provenance = rv_vlbi_record(plan, inputs)))
        return rv_out_of_memory(err);
    plan->output =
        (rv_output){.path = options->output,
                    .axes = axes,
                    .tile_integrations = 1,
                    .tile_chans = plan->tile_bands * axes->n_chans,
                    .raw = options->raw,
                    .is_double = options->is_double,
                    .overwrite = options->overwrite,
                    .inputs = inputs,
                    .provenance = plan->provenance,
                    .centre = plan->obs.sky_remedy ? NULL : &plan->vlbi.targets->direction};
    json_object_set_new(
        plan->provenance, "job",
        rv_job_identity(options, &plan->output, plan->format->name, plan->provenance));
    plan->division =
        (rv_division){options, &plan->output, plan->format, rv_tone_sink_plan, .context = plan};
    RV_TRY(rv_division_plan(&plan->division, plan->notes, err));
    plan->layout = &plan->division.first.sink->layout;
    plan->n_units = RV_MAX(count_units(plan), 1);
    return RV_OK;
}

static rv_status settle_device(rv_vlbi_plan *plan, rv_error *err)
{
    rv_devices *devices = &plan->devices;
    rv_fx_limits limits = rv_vlbi_limits(plan);
    int n_streams =
        (int)RV_MIN(GPU_STREAMS, devices->free_bytes / 10 * 9 / rv_fx_stream_bytes(&limits));
    const char *why_not = !rv_gpu_can_factorise(2 * limits.n_chans)
                              ? "the length of the transform has too large a prime factor for a GPU"
                          : n_streams == 0 ? "one work unit is more than the GPU's free memory"
                                           : NULL;
    RV_TRY(rv_job_settle_device(devices, why_not, plan->notes, err));
    plan->n_streams = devices->n_gpus * n_streams;
    return RV_OK;
}

static double set_threads(void *context, int n_threads, int n_spare)
{
    rv_vlbi_plan *plan = context;
    plan->n_threads = n_threads;
    plan->n_workers = n_threads + n_spare;
    plan->n_slots = plan->n_streams ? RV_MIN(plan->n_streams, plan->n_workers) : n_threads;
    return plan->memory_bytes = rv_vlbi_engine_bytes(plan);
}

rv_status rv_vlbi_plan_inputs(rv_vlbi_plan *plan, const rv_inputs *inputs,
                              const rv_correlate_options *options, rv_notes *notes, rv_error *err)
{
    *plan = (rv_vlbi_plan){options, notes, .failures = json_array(), .uncorrelated = json_array()};
    RV_TRY(check_options(options, err));
    RV_TRY(rv_devices_find(&plan->devices, options->device, options->kernel, err));
    RV_TRY(rv_kernels_choose(&plan->kernels, options->kernel, err));
    RV_TRY(read_experiment(plan, err));
    RV_TRY(find_data(plan, inputs, err));
    RV_TRY(rv_vlbi_match_bands(plan, err));
    RV_TRY(rv_vlbi_make_axes(plan, err));
    RV_TRY(check_sky(plan, err));
    warn_of_model(plan);
    return RV_OK;
}

rv_status rv_vlbi_plan_make(rv_vlbi_plan *plan, const rv_inputs *inputs,
                            const rv_correlate_options *options, rv_notes *notes, rv_error *err)
{
    const rv_output_format *format;
    *plan = (rv_vlbi_plan){0};
    RV_TRY(rv_output_format_find(&format, options->format, options->output, err));
    RV_TRY(rv_vlbi_plan_inputs(plan, inputs, options, notes, err));
    plan->format = format;
    RV_TRY(rv_tones_plan(plan, err));
    RV_TRY(plan_sink(plan, inputs, err));
    RV_TRY(settle_device(plan, err));
    return rv_job_fit_threads(options, plan->n_units, plan->n_streams, set_threads, plan, notes,
                              err);
}

void rv_vlbi_plan_free(rv_vlbi_plan *plan)
{
    rv_division_free(&plan->division);
    json_decref(plan->provenance);
    json_decref(plan->failures);
    json_decref(plan->uncorrelated);
    rv_axes_free(&plan->axes);
    rv_vlbi_axes_free(&plan->vlbi);
    rv_obs_free(&plan->obs);
    for (int i = 0; i < plan->n_scans; i++)
        rv_vlbi_scan_free(&plan->scans[i], plan->experiment.n_stations);
    free(plan->scans);
    free(plan->antenna_of);
    rv_vdif_glances_free(&plan->glances);
    rv_experiment_free(&plan->experiment);
}
