#include "vlbi/feeds.h"

#include "base/arith.h"
#include "base/infile.h"
#include "formats/formats.h"
#include "formats/vdif/vdif.h"
#include "vlbi/bands.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static rv_status open_source(const rv_vlbi_plan *plan, rv_open_feed *f, rv_notes *notes,
                             rv_error *err)
{
    const rv_source_options *given = &plan->options->source;
    rv_source_options options = *given;
    options.format = "vdif";
    options.sample_rate_hz = (double)f->feed->rate;
    options.nchan = 1;
    options.skims = true;
    options.n_shifts = 0;
    for (int i = 0; i < given->n_shifts; i++)
        if (strcasecmp(given->shifts[i].name, f->feed->files.files->code) == 0)
            options.shifts[options.n_shifts++] = given->shifts[i];
    rv_infile_take_fault();
    rv_status st = rv_source_open(&f->source, &f->feed->files, &options, notes, err);
    /* Planning could open its files, so this is no reason to leave a station out. */
    return st != RV_OK && rv_infile_take_fault() == RV_INFILE_REFUSED ? RV_IO : st;
}

rv_status rv_vlbi_index_feeds(const rv_vlbi_plan *plan, rv_error *err)
{
    for (const rv_vlbi_scan *scan = plan->scans; scan < plan->scans + plan->n_scans; scan++) {
        for (const rv_feed *feed = scan->feeds; feed < scan->feeds + scan->n_feeds; feed++) {
            rv_open_feed f = {.feed = feed};
            rv_notes unshown = {0};
            rv_status st = open_source(plan, &f, &unshown, err);
            rv_source_close(f.source);
            if (st == RV_IO) /* all else is reported when its scan comes up */
                return st;
        }
    }
    return RV_OK;
}

/* The thread of a channel that is number `order` of `count` that fill a stream, or -1. Threads that
 * are not listed are the recording's; or if it has too few, they are numbered from zero. */
static int thread_in_order(const rv_open_feed *f, int order, int count)
{
    const rv_stream *stream = &f->feed->setup->streams[f->feed->stream];
    const rv_obs *obs = &f->source->obs;
    int rank = order / obs->n_bands, n_needed = (int)rv_ceil_div(count, obs->n_bands);
    if (stream->n_threads > 0)
        return rank < stream->n_threads ? stream->threads[rank] : -1;
    if (obs->n_antennas >= n_needed)
        return rv_vdif_antenna_thread(f->source, rank);
    return rv_vdif_antenna_thread(f->source, obs->n_antennas - 1) < n_needed ? rank : -1;
}

/* Gives the source's antenna, or -1, and the channel in its frames. */
static int locate(const rv_open_feed *f, const rv_recorded_band *c, int *chan)
{
    const rv_setup *setup = f->feed->setup;
    const rv_obs *obs = &f->source->obs;
    int thread = c->thread, order = 0, count = 0;
    *chan = c->index;
    if (thread < 0) {
        for (const rv_recorded_band *o = setup->channels; o < setup->channels + setup->n_channels;
             o++) {
            bool fills = o->stream == c->stream && o->thread < 0;
            order += fills && o < c;
            count += fills;
        }
        thread = thread_in_order(f, order, count);
        *chan = order % obs->n_bands;
    }
    for (int a = 0; *chan >= 0 && *chan < obs->n_bands && a < obs->n_antennas; a++)
        if (rv_vdif_antenna_thread(f->source, a) == thread)
            return a;
    return -1;
}

static rv_fx_input coding_of(const rv_coding *coding, bool conjugates)
{
    rv_fx_input input = {
        .bits = coding->bits, .is_complex = coding->is_complex, .conjugates = conjugates};
    for (int code = 0; coding->bits > 2 && code < 1 << coding->bits; code++)
        if (coding->levels[code] < coding->levels[input.flip])
            input.flip = code;
    memcpy(input.levels, coding->levels + input.flip, sizeof input.levels);
    return input;
}

/* Marks the antennas that are wanted, and counts the channels that are found and that are not. */
static void find_threads(const rv_vlbi_plan *plan, const rv_open_feed *f, bool *used, int counts[2])
{
    const rv_setup *setup = f->feed->setup;
    for (const rv_recorded_band *c = setup->channels; c < setup->channels + setup->n_channels;
         c++) {
        if (rv_vlbi_band_of(plan, f->feed, c) < 0)
            continue;
        int chan, antenna = locate(f, c, &chan);
        counts[antenna < 0]++;
        if (antenna >= 0)
            used[antenna] = true;
    }
}

static rv_status add_signals(const rv_open_scan *s, const rv_open_feed *f, rv_error *err)
{
    const rv_setup *setup = f->feed->setup;
    const rv_obs *obs = &f->source->obs;
    for (const rv_recorded_band *c = setup->channels; c < setup->channels + setup->n_channels;
         c++) {
        int chan, band = rv_vlbi_band_of(s->plan, f->feed, c), antenna = locate(f, c, &chan);
        if (band < 0 || antenna < 0)
            continue;
        rv_signal *signal = rv_band_signals(s, band) + rv_vlbi_input_of(s->plan, f->feed, c);
        *signal = (rv_signal){c,
                              (int)(f - s->feeds),
                              obs->inputs[antenna].position,
                              obs->inputs[antenna].loss_group,
                              chan,
                              rv_band_zero_hz(f->feed, c),
                              .coding = coding_of(&obs->coding, rv_band_descends(f->feed, c))};
        if (s->plan->vlbi.max_tones > 0 &&
            !rv_comb_init(&signal->comb, f->feed, c, obs->clock.epoch_gps_s))
            return rv_out_of_memory(err);
    }
    return RV_OK;
}

/* Leaves `*is_wanted` false if it has nothing to give. */
static rv_status open_feed(const rv_open_scan *s, rv_open_feed *f, bool *is_wanted, rv_error *err)
{
    bool used[RV_MAX_INPUTS] = {0};
    int counts[2] = {0};
    RV_TRY(open_source(s->plan, f, s->plan->notes, err));
    find_threads(s->plan, f, used, counts);
    if (counts[1] > 0) {
        const rv_obs *obs = &f->source->obs;
        rv_error_set(err,
                     "%s: it lacks %d of the %d channels that %s gives it, having %d threads (from "
                     "%d to %d) of %d channels each. Check the set-up's threads%s.",
                     f->source->name, counts[1], counts[0] + counts[1], s->plan->experiment.path,
                     obs->n_antennas, rv_vdif_antenna_thread(f->source, 0),
                     rv_vdif_antenna_thread(f->source, obs->n_antennas - 1), obs->n_bands,
                     counts[0] ? "; the others are used" : "");
        if (counts[0] == 0 || s->plan->options->strict)
            return RV_INPUT;
        rv_note(s->plan->notes, RV_WARNING, "%s", err->text);
    }
    *is_wanted = counts[0] > 0;
    return *is_wanted ? f->source->ops->select(f->source, used, err) : RV_OK;
}

rv_status rv_scan_open(rv_open_scan *s, const rv_vlbi_plan *plan, const rv_vlbi_scan *scan,
                       rv_error *err)
{
    size_t n_signals = (size_t)plan->axes.n_bands * (size_t)rv_axes_n_inputs(&plan->axes);
    *s = (rv_open_scan){plan, scan, calloc((size_t)scan->n_feeds, sizeof *s->feeds),
                        .signals = calloc(n_signals, sizeof *s->signals)};
    if (!s->feeds || !s->signals)
        return rv_out_of_memory(err);
    for (const rv_feed *feed = scan->feeds; feed < scan->feeds + scan->n_feeds; feed++) {
        rv_open_feed *f = &s->feeds[s->n_feeds];
        bool is_wanted = false;
        *f = (rv_open_feed){.feed = feed, .offset = s->buffer_bytes};
        rv_status st =
            feed->segments.first < feed->segments.end ? open_feed(s, f, &is_wanted, err) : RV_OK;
        if (st != RV_OK || !is_wanted) {
            rv_source_close(f->source);
            RV_TRY(st == RV_INPUT ? rv_vlbi_leave_out(plan, scan->scheduled, feed->station, err)
                                  : st);
            continue;
        }
        s->n_feeds++;
        const rv_coding *coding = &f->source->obs.coding;
        rv_efficiency_init(&f->efficiency, coding);
        f->n_points = plan->axes.native_chans * (coding->is_complex ? 1 : 2);
        f->max_samples = (int64_t)scan->slice_segments * f->n_points;
        f->max_samples += f->max_samples / 4096 + 2; /* for the delay's rate */
        size_t bytes = f->source->ops->block_bytes(f->source, f->max_samples) + RV_FX_SLACK_BYTES;
        s->buffer_bytes += (bytes + 63) / 64 * 64;
        RV_TRY(add_signals(s, f, err));
    }
    return RV_OK;
}

void rv_scan_close(rv_open_scan *s)
{
    for (rv_signal *signal = s->signals;
         signal && signal < rv_band_signals(s, s->plan->axes.n_bands); signal++)
        rv_comb_free(&signal->comb);
    for (int i = 0; i < s->n_feeds; i++)
        rv_source_close(s->feeds[i].source);
    free(s->feeds);
    free(s->signals);
}
