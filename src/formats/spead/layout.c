#include "formats/spead/layout.h"

#include "base/arith.h"
#include "base/text.h"
#include "formats/spead/meerkat.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SKARAB_SPECTRA = 256,
    KATGPUCBF_32K_SPECTRA = 32,
    MOST_WIDEBAND_CHANS = 32768,
    MAX_HEAP_TIME_BYTES = 1 << 30,
    PLACEHOLDER_GPS_S = 630720013, /* the start of 2000 */
};

/* Spectra in a heap, or 0 if nothing says. `step` is 0 if the packets show none. */
static int64_t find_heap_samples(const rv_survey *survey, const rv_source_options *options,
                                 int64_t step)
{
    bool skarab = 2 * survey->padded_bytes > survey->bytes;
    if (options->heap_samples)
        return options->heap_samples;
    if (survey->described[0] * survey->described[1] * RV_HEAP_SAMPLE_BYTES ==
        survey->heap_size.value)
        return survey->described[1];
    /* Narrowband modes differ from the 32k mode only in their step. */
    int64_t n = options->nchan ? step / (2 * (int64_t)options->nchan) : 0;
    if (n && (options->decimation || options->nchan < MOST_WIDEBAND_CHANS ||
              n <= (skarab ? SKARAB_SPECTRA : KATGPUCBF_32K_SPECTRA)))
        return n / RV_MAX(options->decimation, 1);
    return skarab ? SKARAB_SPECTRA : 0;
}

static rv_status find_shape(rv_heap_layout *l, rv_source *source, const rv_survey *survey,
                            const rv_source_options *options, int64_t step, rv_error *err)
{
    int64_t n_samples = find_heap_samples(survey, options, step), n_chans = options->nchan;
    int64_t decimation = options->decimation, heap_bytes = survey->heap_size.value;
    if (!step && !(n_samples && n_chans))
        return rv_fail(err, RV_USAGE,
                       "%s: its heaps all have one time stamp, so their shape does not show. Give "
                       "--nchan and --spectra-per-heap.",
                       source->name);
    if (!n_samples && (!n_chans || n_chans >= MOST_WIDEBAND_CHANS))
        return rv_fail(err, RV_USAGE,
                       "%s: heaps of %" PRId64 " bytes, %" PRId64 " ADC samples apart, fit several "
                       "modes, and no descriptor says which. Give %s or --spectra-per-heap.",
                       source->name, heap_bytes, step,
                       n_chans ? "--decimation (1 unless it is narrowband)"
                               : "--nchan (the F-engines' channels in all, such as 4096)");
    int64_t product = step / RV_MAX(2 * n_samples, 1); /* channels times decimation */
    if (!n_chans)
        n_chans = decimation ? product / decimation : RV_MIN(product, MOST_WIDEBAND_CHANS);
    if (!decimation)
        decimation = RV_MAX(product / RV_MAX(n_chans, 1), 1);
    int64_t heap_chans = heap_bytes / RV_MAX(RV_HEAP_SAMPLE_BYTES * n_samples, 1);
    l->step_ticks = 2 * n_chans * decimation * n_samples;
    if (!l->step_ticks || step % l->step_ticks || n_chans > RV_MAX_CHANS || decimation > 256 ||
        heap_chans * n_samples * RV_HEAP_SAMPLE_BYTES != heap_bytes || heap_chans > n_chans)
        return rv_fail(err, RV_USAGE,
                       "%s: heaps of %" PRId64 " bytes, %" PRId64 " ADC samples apart, cannot hold "
                       "%" PRId64 " spectra of a mode with %" PRId64 " channels. Check --nchan, "
                       "--spectra-per-heap and --decimation.",
                       source->name, heap_bytes, step, n_samples, n_chans);
    l->heap_bytes = (uint32_t)heap_bytes;
    l->heap_chans = (int)heap_chans;
    l->heap_samples = (int)n_samples;
    l->decimation = (int)decimation;
    source->obs.heaps = (rv_heap_grid){.sample_ticks = 2 * n_chans * decimation,
                                       .heap_samples = l->heap_samples,
                                       .total_chans = (int)n_chans};
    return RV_OK;
}

static rv_status find_streams(rv_heap_layout *l, const rv_source *source, const rv_survey *survey,
                              int n_antennas, rv_error *err)
{
    if (survey->n_streams > RV_MAX_STREAMS ||
        (int64_t)survey->n_streams * n_antennas * l->heap_bytes > MAX_HEAP_TIME_BYTES)
        return rv_fail(err, RV_INPUT,
                       "%s: %d streams from %d F-engines pass the limits of %d streams and 1 GiB "
                       "for each time stamp. Give fewer streams at once.",
                       source->name, survey->n_streams, n_antennas, RV_MAX_STREAMS);
    l->n_streams = survey->n_streams;
    for (int i = 0; i < l->n_streams; i++) {
        int frequency = l->frequencies[i] = (int)survey->streams[i].value;
        if (frequency + l->heap_chans > source->obs.heaps.total_chans ||
            (i > 0 && frequency < l->frequencies[i - 1] + l->heap_chans))
            return rv_fail(err, RV_USAGE,
                           "%s: %d channels from channel %d overlap another stream or pass the "
                           "band's %d. Check --nchan and --spectra-per-heap.",
                           source->name, l->heap_chans, frequency, source->obs.heaps.total_chans);
    }
    return RV_OK;
}

static rv_status set_antennas(rv_heap_layout *l, rv_obs *obs, const rv_survey *survey,
                              const char *path, rv_notes *notes, rv_error *err)
{
    rv_antenna *listed = NULL;
    int n_listed = 0;
    rv_status st =
        path ? rv_read_katpoint(path, &obs->site, &listed, &n_listed, notes, err) : RV_OK;
    for (int id = 0, a = 0; st == RV_OK && id < RV_MAX_FENGINES; id++) {
        l->column_of[id] = RV_UNKNOWN_FENGINE;
        if (!survey->fengine_bytes[id])
            continue;
        rv_antenna *antenna = &obs->antennas[a++];
        antenna->number = id;
        snprintf(antenna->name, sizeof antenna->name, "feng%d", id);
        if (id < n_listed)
            *antenna = listed[id];
        else if (path)
            st = rv_fail(err, RV_INPUT,
                         "%s: describes %d antennas, but there are data from feng_id %d. Give a "
                         "line for each feng_id from 0.",
                         path, n_listed, id);
    }
    free(listed);
    obs->metadata_path = path;
    obs->n_loss_groups = obs->n_antennas;
    return st;
}

static void set_times(rv_heap_layout *l, rv_obs *obs, const rv_survey *survey, int64_t timestamp,
                      const rv_receiver *receiver, rv_instant sync)
{
    int64_t ticks = obs->heaps.sample_ticks;
    l->first_ticks = timestamp - (timestamp - RV_MIN(survey->runs[0].first, timestamp)) /
                                     l->step_ticks * l->step_ticks;
    l->first_sample = l->first_ticks / ticks;
    obs->heaps.origin_ticks = l->first_ticks % ticks;
    obs->clock = (rv_clock){
        sync.gps_s ? sync.gps_s : PLACEHOLDER_GPS_S, receiver->adc_rate_hz, ticks,
        sync.fraction_s + (double)obs->heaps.origin_ticks / (double)receiver->adc_rate_hz};
}

static rv_status add_spans(const rv_heap_layout *l, rv_source *source, const rv_survey *survey,
                           rv_error *err)
{
    for (const rv_run *run = survey->runs; run < survey->runs + survey->n_runs; run++) {
        int64_t first = rv_ceil_div(RV_MAX(run->first - l->first_ticks, 0), l->step_ticks);
        int64_t end = (run->last - l->first_ticks + l->step_ticks) / l->step_ticks;
        if (first < end)
            RV_TRY(rv_obs_add_span(&source->obs,
                                   (rv_span){l->first_sample + first * l->heap_samples,
                                             l->first_sample + end * l->heap_samples},
                                   err));
    }
    if (source->obs.n_spans == 0)
        return rv_fail(err, RV_INPUT,
                       "%s: its time stamps lie on no grid. Check that the F-engines are in sync.",
                       source->name);
    return RV_OK;
}

static void set_bands(rv_heap_layout *l, rv_obs *obs, const rv_receiver *receiver,
                      const rv_source_options *options)
{
    double centre_hz = options->centre_hz > 0                    ? options->centre_hz
                       : options->receiver && l->decimation == 1 ? receiver->centre_hz
                                                                 : NAN;
    int middle = obs->heaps.total_chans / 2;
    obs->n_chans = l->heap_chans;
    obs->chan_width_hz = rv_clock_rate_hz(&obs->clock);
    for (int i = 0; i < l->n_streams; i++)
        obs->bands[i] = (rv_band){l->frequencies[i],
                                  centre_hz + (l->frequencies[i] - middle) * obs->chan_width_hz, i};

    const char *lacking[] = {
        options->receiver ? NULL : "--receiver (l, uhf or s0 to s4)",
        options->sync_time.gps_s ? NULL : "--sync-time (Unix seconds)",
        options->antennas_path ? NULL : "--antennas (a file of katpoint descriptions)",
        l->decimation == 1 || options->centre_hz > 0 ? NULL : "--centre-frequency (narrowband)"};
    for (int i = 0; i < RV_COUNT(lacking); i++)
        if (lacking[i])
            rv_append(l->remedy, sizeof l->remedy, "%s%s", *l->remedy ? ", " : "give ", lacking[i]);
    obs->sky_remedy = *l->remedy ? l->remedy : NULL;
}

static void tell_assumptions(const rv_heap_layout *l, const rv_source *source,
                             const rv_survey *survey, const rv_source_options *options,
                             rv_notes *notes)
{
    if (!options->heap_samples && survey->described[1] != l->heap_samples)
        rv_note(notes, RV_NOTE,
                "%s: no descriptor gives the heaps' shape. Taking %d of %d channels x %d spectra; "
                "--nchan and --spectra-per-heap change that.",
                source->name, l->heap_chans, source->obs.heaps.total_chans, l->heap_samples);
    if (!options->receiver)
        rv_note(notes, RV_NOTE, "without --receiver, rates and durations are those of L band.");
    if (!options->sync_time.gps_s)
        rv_note(notes, RV_NOTE, "without --sync-time, times count from the start of 2000.");
}

rv_status rv_heap_layout_check(const rv_source_options *options, rv_error *err)
{
    const rv_receiver *receiver;
    if (options->receiver)
        RV_TRY(rv_find_receiver(options->receiver, &receiver, err));
    if (!options->antennas_path)
        return RV_OK;
    rv_site site;
    rv_antenna *antennas = NULL;
    int n_antennas;
    rv_notes unshown = {0}; /* it is read again for the layout */
    rv_status st =
        rv_read_katpoint(options->antennas_path, &site, &antennas, &n_antennas, &unshown, err);
    free(antennas);
    return st;
}

rv_status rv_heap_layout_make(rv_heap_layout *l, rv_source *source, rv_survey *survey,
                              const rv_source_options *options, rv_notes *notes, rv_error *err)
{
    rv_obs *obs = &source->obs;
    const rv_receiver *receiver;
    int64_t wild_bytes = rv_survey_settle(survey), timestamp, step;
    if (survey->has_too_many_runs)
        return rv_fail(err, RV_INPUT,
                       "%s: its time stamps have more than %d gaps of over 2^31 ADC samples. Give "
                       "fewer files at once, or cut the capture.",
                       source->name, RV_MAX_RUNS - 1);
    int n_antennas = 0;
    bool all[RV_MAX_FENGINES];
    for (int id = 0; id < RV_MAX_FENGINES; id++) {
        n_antennas += survey->fengine_bytes[id] > 0;
        all[id] = true;
    }
    rv_survey_grid(survey, &timestamp, &step);
    RV_TRY(rv_find_receiver(options->receiver ? options->receiver : "l", &receiver, err));
    RV_TRY(find_shape(l, source, survey, options, step, err));
    RV_TRY(find_streams(l, source, survey, n_antennas, err));
    RV_TRY(rv_obs_init(obs, n_antennas, 2, l->n_streams, err));
    obs->format = "spead";
    obs->telescope = "MeerKAT";
    obs->mount = "alt-az";
    obs->site = rv_meerkat_site();
    obs->inputs_adjacent = true;
    obs->coding = (rv_coding){.bits = 8, .is_complex = true};
    rv_coding_set_twos_complement(&obs->coding);
    RV_TRY(set_antennas(l, obs, survey, options->antennas_path, notes, err));
    rv_heap_layout_select(l, obs, all);
    set_times(l, obs, survey, timestamp, receiver, options->sync_time);
    set_bands(l, obs, receiver, options);
    tell_assumptions(l, source, survey, options, notes);
    if (wild_bytes)
        rv_note(notes, RV_WARNING,
                "%s: ignoring %s in packets with a wild time stamp, feng_id or frequency.",
                source->name, rv_quantity_label((double)wild_bytes, RV_BYTES).text);
    return add_spans(l, source, survey, err);
}

void rv_heap_layout_select(rv_heap_layout *l, rv_obs *obs, const bool *used)
{
    l->n_columns = 0;
    for (int a = 0; a < obs->n_antennas; a++) {
        int column = l->column_of[obs->antennas[a].number] =
            used[a] ? l->n_columns++ : RV_UNSELECTED;
        if (used[a])
            l->antenna_of[column] = a;
        for (int pol = 0; pol < 2; pol++)
            obs->inputs[2 * a + pol] = (rv_input){2 * RV_MAX(column, 0) + pol, a, 0};
    }
}

rv_packet_fate rv_heap_layout_place(const rv_heap_layout *l, const rv_piece *piece,
                                    rv_heap_place *place)
{
    if (piece->heap_bytes != l->heap_bytes)
        return RV_PACKET_MALFORMED;
    int stream = 0;
    for (int n = l->n_streams; n > 1; n -= n / 2)
        stream += l->frequencies[stream + n / 2] <= piece->frequency ? n / 2 : 0;
    int64_t ticks = piece->timestamp - l->first_ticks;
    *place = (rv_heap_place){ticks / l->step_ticks, stream, l->column_of[piece->feng_id]};
    if (ticks % l->step_ticks || l->frequencies[stream] != piece->frequency ||
        place->column == RV_UNKNOWN_FENGINE)
        return RV_PACKET_WILD;
    return place->column == RV_UNSELECTED ? RV_PACKET_OTHER : RV_PACKET_USED;
}

rv_span rv_heap_layout_times(const rv_heap_layout *l, rv_span samples)
{
    return (rv_span){rv_floor_div(samples.first - l->first_sample, l->heap_samples),
                     rv_floor_div(samples.end - 1 - l->first_sample, l->heap_samples) + 1};
}

json_t *rv_heap_layout_json(const rv_heap_layout *l, const rv_obs *obs)
{
    return json_pack("{si si si si sI sI sI}", "total_channels", obs->heaps.total_chans,
                     "heap_channels", l->heap_chans, "spectra_per_heap", l->heap_samples,
                     "decimation", l->decimation, "heap_bytes", (json_int_t)l->heap_bytes,
                     "first_timestamp", (json_int_t)l->first_ticks, "timestamp_step",
                     (json_int_t)l->step_ticks);
}
