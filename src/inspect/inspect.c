#include "inspect/inspect.h"

#include "formats/formats.h"
#include "inspect/levels.h"

#include <math.h>
#include <stdlib.h>

static json_t *time_json(const rv_obs *obs, int64_t sample)
{
    if (obs->clock.rate_samples)
        return json_string(rv_instant_label(rv_clock_instant(&obs->clock, sample)).text);
    /* Without a rate, only the start of the first second has a known time. */
    return sample ? json_null()
                  : json_string(rv_instant_label((rv_instant){obs->clock.epoch_gps_s, 0}).text);
}

static json_t *duration_json(const rv_obs *obs, rv_span span)
{
    return rv_json_real((double)(span.end - span.first) / rv_clock_rate_hz(&obs->clock));
}

static void describe_antennas(json_t *facts, const rv_obs *obs)
{
    json_t *names = json_array(), *numbers = json_array(), *flagged = json_array();
    json_t *positions = isnan(obs->antennas[0].enu_m[0]) ? json_null() : json_array();
    for (const rv_antenna *a = obs->antennas; a < obs->antennas + obs->n_antennas; a++) {
        json_array_append_new(names, rv_json_text(a->name));
        json_array_append_new(numbers, json_integer(a->number));
        if (a->flagged)
            json_array_append_new(flagged, rv_json_text(a->name));
        if (json_is_array(positions))
            json_array_append_new(positions,
                                  json_pack("[fff]", a->enu_m[0], a->enu_m[1], a->enu_m[2]));
    }
    json_object_update_new(facts, json_pack("{si si so so so so}", "n_antennas", obs->n_antennas,
                                            "n_inputs", obs->n_antennas * obs->n_pols, "antennas",
                                            names, "antenna_numbers", numbers, "flagged_antennas",
                                            flagged, "positions_enu_m", positions));
}

static json_t *describe_bands(const rv_obs *obs)
{
    json_t *bands = json_array();
    int middle = obs->n_chans / 2;
    double offset_hz = obs->chan_width_hz * (obs->can_channelise ? 0.5 : middle);
    double width_hz = obs->n_chans * obs->chan_width_hz;
    if (obs->baseband.width_hz > 0) {
        offset_hz = 0;
        width_hz = obs->baseband.width_hz;
    }
    for (const rv_band *b = obs->bands; b < obs->bands + obs->n_bands; b++)
        json_array_append_new(bands, json_pack("{si so so si}", "id", b->id, "centre_hz",
                                               rv_json_real(b->first_hz + offset_hz), "width_hz",
                                               rv_json_real(width_hz), "n_channels", obs->n_chans));
    return bands;
}

static json_t *gap_json(const rv_obs *obs, rv_gap gap, const char *cause)
{
    return json_pack("{so so ss so so}", "start_utc", time_json(obs, gap.samples.first),
                     "duration_s", duration_json(obs, gap.samples), "cause", cause, "band",
                     gap.band < 0 ? json_null() : json_integer(gap.band), "antenna",
                     gap.antenna < 0 ? json_null() : rv_json_text(obs->antennas[gap.antenna].name));
}

static void describe_gaps(json_t *facts, const rv_obs *obs, const rv_gap_list *list)
{
    json_t *gaps = json_array();
    for (int s = 1; s < obs->n_spans; s++) {
        rv_gap pause = {{obs->spans[s - 1].end, obs->spans[s].first}, .band = -1, .antenna = -1};
        json_array_append_new(gaps, gap_json(obs, pause, "pause"));
    }
    for (const rv_gap *gap = list->gaps; gap < list->gaps + list->n_gaps; gap++)
        json_array_append_new(gaps, gap_json(obs, *gap, rv_loss_cause_name(gap->cause)));
    json_object_set_new(facts, "gaps", gaps);
    json_object_set_new(facts, "more_gaps", json_boolean(list->more));
}

/* Tells now what `correlate` would refuse. */
static void warn_if_unusable(rv_source *source, rv_notes *notes)
{
    bool used[RV_MAX_INPUTS];
    rv_error why;
    for (int a = 0; a < source->obs.n_antennas; a++)
        used[a] = true;
    if (source->ops->select(source, used, &why) != RV_OK)
        rv_note(notes, RV_WARNING, "%s", why.text);
}

static rv_status describe(json_t *facts, rv_source *source, rv_notes *notes, rv_error *err)
{
    const rv_obs *obs = &source->obs;
    rv_span extent = rv_obs_extent(obs);
    bool has_samples = source->n_files > 0;
    json_object_update_new(
        facts, json_pack("{ss ss? sI so so so}", "format", obs->format, "telescope",
                         isnan(obs->site.height_m) ? NULL : obs->telescope, "n_files",
                         (json_int_t)source->n_files, "start_utc", time_json(obs, extent.first),
                         "duration_s", duration_json(obs, extent), "bands", describe_bands(obs)));
    json_object_update_new(
        facts, has_samples ? json_pack("{so si sb}", "sample_rate_hz",
                                       rv_json_real(rv_clock_rate_hz(&obs->clock)), "bits",
                                       obs->coding.bits, "complex", obs->coding.is_complex)
                           : json_pack("{sn sn sn}", "sample_rate_hz", "bits", "complex"));
    describe_antennas(facts, obs);

    rv_gap_list *gaps = calloc(1, sizeof *gaps);
    if (!gaps)
        return rv_out_of_memory(err);
    source->ops->describe(source, facts, gaps);
    describe_gaps(facts, obs, gaps);
    free(gaps);

    json_object_update_new(facts, json_pack("{sn sn}", "levels", "sampled"));
    if (has_samples) {
        RV_TRY(rv_inspect_levels(facts, source, err));
        warn_if_unusable(source, notes);
    }
    json_object_set(facts, "notes", notes->kept);
    return RV_OK;
}

rv_status rv_inspect(json_t **facts, const rv_inputs *inputs, const rv_source_options *options,
                     rv_notes *notes, rv_error *err)
{
    rv_source *source;
    *facts = json_object();
    rv_status st = rv_source_open(&source, inputs, options, notes, err);
    if (st == RV_OK)
        st = *facts ? describe(*facts, source, notes, err) : rv_out_of_memory(err);
    rv_source_close(source);
    return st;
}
