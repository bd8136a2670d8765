#include "replay/plan.h"

#include "base/arith.h"
#include "formats/formats.h"

#include <inttypes.h>
#include <stdlib.h>

enum { DEFAULT_HEAP_SAMPLES = 256 };

static rv_status check_coding(const rv_replay_plan *plan, rv_error *err)
{
    const rv_obs *obs = &plan->source->obs;
    if (!obs->coding.is_complex)
        return rv_fail(err, RV_INPUT,
                       "%s: its samples are real, and heaps carry complex channels. Replay a "
                       "channelised recording.",
                       plan->source->name);
    if (obs->can_channelise && plan->options->source.nchan)
        return rv_fail(err, RV_USAGE,
                       "--nchan: replay sends the channels of %s as they were recorded. Leave the "
                       "option out.",
                       plan->source->name);
    if (!rv_coding_is_integer(&obs->coding))
        return rv_fail(err, RV_INPUT,
                       "%s: the levels of its samples are not integers, which heaps need. If the "
                       "sampler's are, say so with --levels offset or --levels signed.",
                       plan->source->name);
    return RV_OK;
}

/* Spare addresses split the bands; too few are shared. */
static rv_status set_groups(rv_replay_plan *plan, rv_notes *notes, rv_error *err)
{
    const rv_endpoint *to = &plan->options->route.to;
    int n_bands = plan->axes.n_bands, n_chans = plan->axes.obs->n_chans;
    plan->band_groups = RV_MAX(to->n_addresses / n_bands, 1);
    plan->n_groups = n_bands * plan->band_groups;
    if (plan->n_groups % to->n_addresses || n_chans % plan->band_groups)
        return rv_fail(err, RV_USAGE,
                       "--to %s: %d addresses cannot share %d x %d channels equally. Give one "
                       "address for each band, or a number that cuts every band into equal groups.",
                       to->text, to->n_addresses, n_bands, n_chans);
    plan->heap_chans = n_chans / plan->band_groups;
    plan->heap_bytes = (size_t)plan->heap_chans * (size_t)plan->heap_samples * RV_HEAP_SAMPLE_BYTES;
    plan->heaps_per_time = (size_t)plan->n_groups * (size_t)plan->axes.n_antennas;
    if (plan->n_groups > to->n_addresses)
        rv_note(notes, RV_NOTE,
                "%d channel groups share each address. MeerKAT's X-engines need an address for "
                "each: give --to HOST+%d:PORT, or choose with --bands.",
                plan->n_groups / to->n_addresses, plan->n_groups - 1);
    return RV_OK;
}

static rv_status set_runs(rv_replay_plan *plan, rv_notes *notes, rv_error *err)
{
    const rv_axes *axes = &plan->axes;
    plan->runs = calloc((size_t)axes->n_recorded, sizeof *plan->runs);
    if (!plan->runs)
        return rv_out_of_memory(err);
    int64_t shift = axes->origin - plan->numbering.first_sample, n_samples = 0;
    for (const rv_span *r = axes->recorded; r < axes->recorded + axes->n_recorded; r++) {
        rv_span run = {rv_ceil_div(r->first + shift, plan->heap_samples),
                       (r->end + shift) / plan->heap_samples};
        n_samples += r->end - r->first;
        if (run.first < run.end) {
            plan->runs[plan->n_runs++] = run;
            plan->n_times += run.end - run.first;
        }
    }
    if (plan->n_runs == 0)
        return rv_fail(err, RV_USAGE,
                       "%s: the selected data hold no whole heap of %d spectra. Select more with "
                       "--start and --duration.",
                       plan->source->name, plan->heap_samples);
    if (n_samples > plan->n_times * plan->heap_samples)
        rv_note(notes, RV_NOTE, "%" PRId64 " spectra fill no whole heap, and are not sent.",
                n_samples - plan->n_times * plan->heap_samples);
    return RV_OK;
}

static rv_status set_time_stamps(rv_replay_plan *plan, rv_notes *notes, rv_error *err)
{
    rv_numbering *numbering = &plan->numbering;
    plan->step_ticks = numbering->sample_ticks * plan->heap_samples;
    int64_t excess = numbering->first_ticks % plan->step_ticks;
    numbering->first_ticks -= excess;
    if (excess)
        rv_note(notes, RV_NOTE,
                "time stamps are lowered by %" PRId64 ", to be multiples of their step.", excess);

    int64_t first = plan->runs[0].first, end = plan->runs[plan->n_runs - 1].end;
    assert(first < end);
    int64_t room = (RV_SPEAD_VALUE_LIMIT - numbering->first_ticks) / plan->step_ticks - first;
    int64_t most_loops = room / (end - first);
    if (most_loops < 1)
        return rv_fail(err, RV_USAGE,
                       "%s: its time stamps would pass 48 bits. Select less with --duration.",
                       plan->source->name);
    if (most_loops < plan->options->n_loops)
        return rv_fail(err, RV_USAGE,
                       "--loop %" PRId64 ": time stamps would pass 48 bits. Give at most %" PRId64
                       ".",
                       plan->options->n_loops, most_loops);
    plan->loop_ticks = (end - first) * plan->step_ticks;
    return RV_OK;
}

rv_status rv_replay_plan_make(rv_replay_plan *plan, const rv_inputs *inputs,
                              const rv_replay_options *options, rv_notes *notes, rv_error *err)
{
    *plan = (rv_replay_plan){.options = options};
    RV_TRY(rv_source_open(&plan->source, inputs, &options->source, notes, err));
    const rv_obs *obs = &plan->source->obs;
    if (plan->source->n_files > 0) /* else selecting says what is missing */
        RV_TRY(check_coding(plan, err));
    rv_selection selection = options->selection;
    selection.keeps_samples = true;
    RV_TRY(rv_select(&plan->axes, plan->source, &selection, notes, err));

    plan->numbering = rv_numbering_of(&plan->axes);
    plan->heap_samples = obs->heaps.heap_samples        ? obs->heaps.heap_samples
                         : options->source.heap_samples ? options->source.heap_samples
                                                        : DEFAULT_HEAP_SAMPLES;
    RV_TRY(set_groups(plan, notes, err));
    RV_TRY(set_runs(plan, notes, err));
    RV_TRY(set_time_stamps(plan, notes, err));
    if (obs->n_pols == 1)
        rv_note(notes, RV_NOTE, "the input has one polarisation, so the second is sent as zeros.");
    return RV_OK;
}

double rv_replay_step_s(const rv_replay_plan *plan)
{
    return plan->heap_samples / rv_clock_rate_hz(&plan->axes.obs->clock);
}

json_t *rv_replay_plan_json(const rv_replay_plan *plan)
{
    const rv_axes *axes = &plan->axes;
    const rv_numbering *numbering = &plan->numbering;
    json_t *antennas = json_array(), *ids = json_array();
    for (int a = 0; a < axes->n_antennas; a++) {
        json_array_append_new(antennas, rv_json_text(rv_axes_antenna(axes, a)->name));
        json_array_append_new(ids, json_integer(rv_feng_id(axes, a)));
    }
    int64_t first = plan->runs[0].first;
    rv_instant start =
        rv_clock_instant(&axes->obs->clock, numbering->first_sample + first * plan->heap_samples);
    return json_pack("{so so so si si si si si sI sI sf ss}", "to",
                     rv_json_text(plan->options->route.to.text), "antennas", antennas, "feng_ids",
                     ids, "n_groups", plan->n_groups, "heap_channels", plan->heap_chans,
                     "heap_spectra", plan->heap_samples, "total_channels", numbering->total_chans,
                     "packet_bytes", plan->options->packet_bytes, "first_timestamp",
                     (json_int_t)numbering->first_ticks + first * plan->step_ticks,
                     "timestamp_step", (json_int_t)plan->step_ticks, "adc_rate_hz",
                     rv_clock_rate_hz(&axes->obs->clock) * (double)numbering->sample_ticks,
                     "start_utc", rv_instant_label(start).text);
}

void rv_replay_plan_free(rv_replay_plan *plan)
{
    free(plan->runs);
    rv_axes_free(&plan->axes);
    rv_source_close(plan->source);
}
