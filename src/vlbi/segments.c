#include "vlbi/segments.h"

#include "base/arith.h"
#include "base/memory.h"
#include "vlbi/bands.h"

#include <math.h>
#include <stdlib.h>

enum { FAR_OFF = -(1 << 30) }; /* a sample before any that is read */

bool rv_slice_init(rv_slice *slice, const rv_open_scan *scan, uint8_t *data)
{
    *slice = (rv_slice){scan, data, calloc((size_t)scan->n_feeds + 1, sizeof *slice->feeds), 0};
    bool ready = slice->feeds;
    for (int i = 0; ready && i < scan->n_feeds; i++) {
        slice->feeds[i].block.data = data + scan->feeds[i].offset;
        slice->feeds[i].placings = calloc((size_t)scan->scan->slice_segments, sizeof(rv_placing));
        ready = slice->feeds[i].placings;
    }
    return ready;
}

void rv_slice_free(rv_slice *slice)
{
    for (int i = 0; slice->feeds && i < slice->scan->n_feeds; i++) {
        free(slice->feeds[i].placings);
        free(slice->feeds[i].block.losses);
    }
    free(slice->feeds);
    *slice = (rv_slice){0};
}

/* Whole seconds and whole segments are counted in integers, so the rest is small enough to be
 * exact. */
static rv_placing place(const rv_open_scan *s, const rv_open_feed *f, int64_t segment)
{
    rv_instant origin = s->scan->origin;
    double rate = (double)f->feed->rate;
    rv_placing p = {.at_middle =
                        rv_feed_delay(s->plan, s->scan, f->feed,
                                      rv_instant_plus(origin, ((double)segment + 0.5) *
                                                                  rv_vlbi_segment_s(s->plan)))};
    double samples = fmax(fmin((origin.fraction_s - p.at_middle.delay_s) * rate, 0x1p60), -0x1p60);
    double nearest = floor(samples + 0.5);
    /* The first two may each be out of range, though their sum is not. */
    p.first = (int64_t)((uint64_t)(origin.gps_s - f->source->obs.clock.epoch_gps_s) *
                            (uint64_t)f->feed->rate +
                        (uint64_t)segment * (uint64_t)f->n_points + (uint64_t)(int64_t)nearest);
    p.remainder_s = (samples - nearest) / rate;
    return p;
}

static rv_status read_feed(const rv_open_scan *s, const rv_open_feed *f, rv_span segments,
                           rv_unit_feed *u, rv_error *err)
{
    rv_span wanted = {INT64_MAX, INT64_MIN}, extent = rv_obs_extent(&f->source->obs);
    u->used = (rv_span){RV_MAX(f->feed->segments.first - segments.first, 0),
                        RV_MIN(f->feed->segments.end, segments.end) - segments.first};
    for (int64_t m = u->used.first; m < u->used.end; m++) {
        int64_t first = (u->placings[m] = place(s, f, segments.first + m)).first;
        wanted = (rv_span){RV_MIN(wanted.first, first), RV_MAX(wanted.end, first + f->n_points)};
    }
    wanted = (rv_span){RV_MAX(wanted.first, extent.first), RV_MIN(wanted.end, extent.end)};
    u->origin = wanted.first;
    u->block.n_samples = 0;
    u->block.n_losses = 0;
    u->block.empty = true;
    if (wanted.first >= wanted.end)
        return RV_OK;
    wanted.end = RV_MIN(wanted.end, wanted.first + f->max_samples);
    return rv_source_read(f->source, 0, wanted, &u->block, err);
}

rv_status rv_slice_read(rv_slice *slice, rv_span segments, rv_error *err)
{
    slice->n_segments = (int)RV_MAX(segments.end - segments.first, 0);
    for (int i = 0; i < slice->scan->n_feeds; i++)
        RV_TRY(read_feed(slice->scan, &slice->scan->feeds[i], segments, &slice->feeds[i], err));
    return RV_OK;
}

static bool afflicts(const rv_loss *loss, const rv_signal *signal)
{
    return loss->group == signal->loss_group && loss->first_chan <= signal->chan &&
           signal->chan < loss->end_chan;
}

rv_status rv_slice_tally(const rv_slice *slice, int band, rv_tally *tally, rv_error *err)
{
    const rv_open_scan *s = slice->scan;
    for (const rv_signal *signal = rv_band_signals(s, band); signal < rv_band_signals(s, band + 1);
         signal++) {
        if (!signal->channel)
            continue;
        const rv_unit_feed *u = &slice->feeds[signal->feed];
        const rv_source *source = s->feeds[signal->feed].source;
        tally->total += (double)u->block.n_samples;
        for (size_t i = 0; i < u->block.n_losses; i++) {
            const rv_loss *loss = &u->block.losses[i];
            if (!afflicts(loss, signal))
                continue;
            if (s->plan->options->strict)
                return rv_job_refuse_loss(source, s->plan->obs.bands[band].id,
                                          u->origin + loss->samples.first, loss->cause, err);
            tally->lost[loss->cause] += (double)(loss->samples.end - loss->samples.first);
        }
    }
    return RV_OK;
}

size_t rv_band_work_bytes(int n_inputs, int n_segments)
{
    return (size_t)n_inputs * (size_t)n_segments * (sizeof(rv_fx_segment) + sizeof(float));
}

bool rv_band_work_init(rv_band_work *w, int n_inputs, int n_segments)
{
    size_t count = (size_t)n_inputs, all = count * (size_t)n_segments;
    *w = (rv_band_work){.numbers = calloc(count, sizeof *w->numbers),
                        .valid = calloc(all, sizeof *w->valid),
                        .is_whole = calloc(count, sizeof *w->is_whole),
                        .inputs = calloc(count, sizeof *w->inputs),
                        .segments = calloc(all, sizeof *w->segments)};
    return w->numbers && w->valid && w->is_whole && w->inputs && w->segments;
}

void rv_band_work_free(rv_band_work *w)
{
    free(w->numbers);
    free(w->valid);
    free(w->is_whole);
    free(w->inputs);
    free(w->segments);
    free(w->gaps);
}

static bool add_gap(rv_band_work *w, int64_t first, int64_t end)
{
    if (!rv_grow(&w->gaps, (size_t)w->band.n_gaps, sizeof *w->gaps))
        return false;
    w->gaps[w->band.n_gaps++] = (rv_fx_gap){(int32_t)first, (int32_t)end};
    return true;
}

/* All that lies outside the block is a gap too. */
static bool add_gaps(rv_band_work *w, const rv_block *block, const rv_signal *signal)
{
    bool ready = add_gap(w, INT32_MIN, 0);
    for (size_t i = 0; ready && i < block->n_losses; i++)
        if (afflicts(&block->losses[i], signal))
            ready = add_gap(w, block->losses[i].samples.first, block->losses[i].samples.end);
    return ready && add_gap(w, block->n_samples, INT32_MAX);
}

/* The chain of revis-conventions(7), with the band shifted to start at zero. */
static rv_fx_segment turn_segment(const rv_placing *p, const rv_signal *signal, double rate,
                                  double segment_s, double chan_hz)
{
    double below_hz = signal->zero_hz - rv_band_lowest_hz(signal->channel);
    double turns = -signal->zero_hz * (p->at_middle.delay_s - p->at_middle.rate * segment_s / 2) -
                   below_hz * p->remainder_s;
    return (rv_fx_segment){turns - rint(turns),
                           (below_hz - signal->zero_hz * p->at_middle.rate) / rate,
                           .slope = (float)(chan_hz * p->remainder_s)};
}

/* Gives the valid fraction. The search starts from, and leaves, `*first_gap`. */
static float find_gaps(const rv_band_work *w, rv_fx_segment *s, int n_points, int lowest,
                       int *first_gap)
{
    int64_t first = s->first, end = first + n_points, n_lost = 0;
    while (*first_gap > lowest && w->gaps[*first_gap - 1].end > first)
        --*first_gap;
    while (w->gaps[*first_gap].end <= first)
        ++*first_gap;
    s->first_gap = *first_gap;
    for (int i = *first_gap; i < w->band.n_gaps && w->gaps[i].first < end; i++, s->n_gaps++)
        n_lost += RV_MIN(w->gaps[i].end, end) - RV_MAX(w->gaps[i].first, first);
    return n_lost ? 1 - (float)n_lost / (float)n_points : 1;
}

static bool add_input(rv_band_work *w, const rv_slice *slice, const rv_signal *signal)
{
    const rv_vlbi_plan *plan = slice->scan->plan;
    const rv_open_feed *f = &slice->scan->feeds[signal->feed];
    const rv_unit_feed *u = &slice->feeds[signal->feed];
    int index = w->band.n_inputs++, lowest_gap = w->band.n_gaps, gap = lowest_gap;
    if (!add_gaps(w, &u->block, signal))
        return false;
    w->inputs[index] = signal->coding;
    w->inputs[index].time_bits = u->block.time_bits;
    w->inputs[index].first_bit = 8 * f->offset + u->block.first_bit +
                                 (size_t)signal->position * u->block.position_bits +
                                 (size_t)signal->chan * u->block.chan_bits;
    w->is_whole[index] = true;
    size_t at = (size_t)index * (size_t)slice->n_segments;
    for (int m = 0; m < slice->n_segments; m++, at++) {
        rv_fx_segment *s = &w->segments[at];
        *s = (rv_fx_segment){.first = FAR_OFF};
        if (m >= u->used.first && m < u->used.end) {
            *s = turn_segment(&u->placings[m], signal, (double)f->feed->rate,
                              rv_vlbi_segment_s(plan), plan->axes.native_width_hz);
            s->first = (int32_t)rv_clamp(u->placings[m].first - u->origin, FAR_OFF, -FAR_OFF);
        }
        w->valid[at] = find_gaps(w, s, f->n_points, lowest_gap, &gap);
        w->is_whole[index] &= s->n_gaps == 0;
    }
    return true;
}

bool rv_band_work_fill(rv_band_work *w, const rv_slice *slice, int band)
{
    const rv_axes *axes = &slice->scan->plan->axes;
    const rv_signal *signals = rv_band_signals(slice->scan, band);
    w->band = (rv_fx_band){slice->data, w->inputs, w->segments, .n_segments = slice->n_segments,
                           .n_chans = axes->native_chans};
    for (int i = 0; i < rv_axes_n_inputs(axes); i++) {
        if (!signals[i].channel || slice->feeds[signals[i].feed].block.empty)
            continue;
        w->numbers[w->band.n_inputs] = i;
        if (!add_input(w, slice, &signals[i]))
            return false;
    }
    w->band.gaps = w->gaps;
    return true;
}
