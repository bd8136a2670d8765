#include "vlbi/record.h"

#include "base/arith.h"
#include "vlbi/bands.h"
#include "vlbi/tone_files.h"

#include <erfa.h>
#include <erfam.h>

static json_t *time_json(rv_instant t)
{
    return t.gps_s ? json_string(rv_instant_label(t).text) : json_null();
}

static json_t *path_json(const char *path)
{
    return path ? rv_json_text(path) : json_null();
}

static void add_once(json_t *array, json_t *item)
{
    size_t i;
    json_t *other;
    json_array_foreach(array, i, other) {
        if (json_equal(other, item)) {
            json_decref(item);
            return;
        }
    }
    json_array_append_new(array, item);
}

static void add_feed(const rv_vlbi_plan *plan, const rv_feed *feed, json_t *clocks, json_t *tones)
{
    const rv_station_clock *clock = feed->clock;
    const rv_recorded_band *c = feed->setup->channels, *last = NULL;
    if (clock)
        add_once(clocks, json_pack("{so sf sf so so}", "station",
                                   rv_json_text(plan->experiment.stations[feed->station].code),
                                   "offset_s", clock->offset_s, "rate", clock->rate, "epoch_utc",
                                   time_json(clock->epoch.gps_s ? clock->epoch : plan->start),
                                   "valid_from_utc", time_json(clock->valid_from)));
    for (int i = 0; i < feed->setup->n_channels; i++, last = c++)
        if (c->tone_spacing_hz > 0 && !(last && last->tone_spacing_hz == c->tone_spacing_hz &&
                                        last->tone_base_hz == c->tone_base_hz))
            add_once(tones, json_pack("{sf sf}", "spacing_hz", c->tone_spacing_hz, "base_hz",
                                      c->tone_base_hz));
}

static json_t *centre_json(const rv_vlbi_plan *plan, int target)
{
    rv_direction d = plan->vlbi.targets[target].direction;
    return plan->obs.sky_remedy ? json_null()
                                : json_pack("{sf sf}", "ra_deg", eraAnp(d.ra_rad) * ERFA_DR2D,
                                            "dec_deg", d.dec_rad * ERFA_DR2D);
}

json_t *rv_vlbi_record(const rv_vlbi_plan *plan, const rv_inputs *inputs)
{
    const rv_vlbi_options *options = &plan->options->vlbi;
    json_t *record = rv_job_record(plan->options, inputs, &plan->obs);
    json_t *clocks = json_array(), *tones = json_array(), *ids = json_array();
    json_t *corrections = json_pack("[s]", "delay_model");
    for (const rv_vlbi_scan *scan = plan->scans; scan < plan->scans + plan->n_scans; scan++)
        for (int i = 0; i < scan->n_feeds; i++)
            add_feed(plan, &scan->feeds[i], clocks, tones);
    for (int b = 0; b < plan->obs.n_bands; b++)
        json_array_append_new(ids, json_integer(plan->obs.bands[b].id));
    if (rv_vlbi_undoes_quantising(plan))
        json_array_append_new(corrections, json_string("van_vleck"));
    json_object_update_new(
        record,
        json_pack("{so so so so so so so so so}", "corrections", corrections, "phase_centre",
                  centre_json(plan, 0), "experiment", rv_json_text(plan->experiment.name), "im",
                  path_json(options->im_path), "eop", path_json(options->eop_path), "clocks",
                  clocks, "tones", tones, "band_ids", ids, "notes",
                  plan->notes->kept ? json_deep_copy(plan->notes->kept) : json_null()));
    if (plan->vlbi.max_tones > 0)
        json_object_set_new(record, "pcal_files", rv_tone_file_names(plan));
    return record;
}

static double duration_s(const rv_vlbi_plan *plan, const rv_vlbi_scan *scan)
{
    return (double)(scan->end_segment - scan->steps.first * plan->axes.n_spectra) *
           rv_vlbi_segment_s(plan);
}

static json_t *scan_json(const rv_vlbi_plan *plan, int index)
{
    const rv_axes_scan *scan = &plan->vlbi.scans[index];
    json_t *stations = json_array();
    for (int a = 0; a < plan->obs.n_antennas; a++)
        if (scan->present[a])
            json_array_append_new(stations, rv_json_text(plan->obs.antennas[a].name));
    return json_pack("{so so so so sf sI so}", "name", rv_json_text(scan->name), "source",
                     rv_json_text(plan->vlbi.targets[scan->target].name), "phase_centre",
                     centre_json(plan, scan->target), "start_utc", time_json(scan->start),
                     "duration_s", duration_s(plan, &plan->scans[index]), "n_integrations",
                     (json_int_t)scan->n_integrations, "stations", stations);
}

json_t *rv_vlbi_plan_json(const rv_vlbi_plan *plan)
{
    json_t *facts = json_deep_copy(plan->provenance), *scans = json_array(), *bands = json_array();
    double total_s = 0, bytes = 0;
    for (int i = 0; i < plan->n_scans; i++) {
        double length_s = duration_s(plan, &plan->scans[i]);
        total_s += length_s;
        bytes += length_s / rv_vlbi_segment_s(plan) * plan->scans[i].segment_bytes;
        json_array_append_new(scans, scan_json(plan, i));
    }
    for (const rv_band *b = plan->obs.bands; b < plan->obs.bands + plan->obs.n_bands; b++)
        json_array_append_new(bands, json_pack("{si sf sf}", "id", b->id, "lowest_hz", b->first_hz,
                                               "width_hz", plan->width_hz));
    json_object_update_new(facts, rv_division_json(&plan->division));
    json_object_update_new(facts, rv_job_work_json(&plan->devices, plan->kernels, plan->n_threads,
                                                   plan->n_units, plan->memory_bytes));
    json_object_update_new(
        facts, json_pack("{sI sf so so ss sO sO}", "input_bytes", (json_int_t)bytes, "duration_s",
                         total_s, "scans", scans, "bands", bands, "feeds", plan->obs.feeds,
                         "uncorrelated", plan->uncorrelated, "failures", plan->failures));
    return facts;
}
