#include "vlbi/source.h"

#include "base/arith.h"
#include "base/memory.h"
#include "vlbi/on_cpu.h"
#include "vlbi/record.h"
#include "vlbi/segments.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH = RV_FX_LEAST_BATCH, SLICE_SEGMENTS = 256, RMS_CODES = 16 };

/* What one read needs. Idle ones wait in a list. */
typedef struct reader {
    struct reader *next;
    rv_slice slice;
    rv_band_work work;
    rv_fx_cpu *cpu;
    uint8_t *data;
} reader;

typedef struct {
    rv_source base;
    rv_correlate_options options;
    rv_vlbi_plan plan;
    rv_open_scan scan;
    float *scales; /* [band][input]; 0 until its power is known */
    pthread_mutex_t lock;
    reader *idle;
} vlbi_source;

static void free_reader(reader *r)
{
    rv_slice_free(&r->slice);
    rv_band_work_free(&r->work);
    rv_fx_cpu_free(r->cpu);
    free(r->data);
    free(r);
}

/* NULL without memory. */
static reader *take_reader(vlbi_source *s)
{
    int n_inputs = rv_axes_n_inputs(&s->plan.axes);
    pthread_mutex_lock(&s->lock);
    reader *r = s->idle;
    if (r) {
        s->idle = r->next;
    } else if ((r = calloc(1, sizeof *r)) &&
               !((r->data = rv_buffer_new(s->scan.buffer_bytes)) &&
                 (r->cpu =
                      rv_fx_cpu_new(s->plan.kernels->fx, 1, s->plan.axes.native_chans, true)) &&
                 rv_slice_init(&r->slice, &s->scan, r->data) &&
                 rv_band_work_init(&r->work, n_inputs, s->scan.scan->slice_segments))) {
        free_reader(r);
        r = NULL;
    }
    pthread_mutex_unlock(&s->lock);
    return r;
}

static void put_reader(vlbi_source *s, reader *r)
{
    pthread_mutex_lock(&s->lock);
    r->next = s->idle;
    s->idle = r;
    pthread_mutex_unlock(&s->lock);
}

static int8_t code_of(float value)
{
    return (int8_t)lrintf(value > 127 ? 127 : value > -127 ? value : -127);
}

/* One input of one band of the slice in hand. */
typedef struct {
    int band, input;
    int index;    /* among the work's, or -1 if it has no valid samples */
    int64_t from; /* the block's time of the slice's first segment */
} series;

/* A segment counts as lost if under half of it is valid. */
static rv_status fill_series(const vlbi_source *s, reader *r, series x, rv_block *block,
                             rv_error *err)
{
    const int n_chans = s->plan.axes.native_chans, n_segments = r->slice.n_segments;
    const rv_signal *signal = rv_band_signals(&s->scan, x.band) + x.input;
    const rv_block *read = signal->channel ? &r->slice.feeds[signal->feed].block : NULL;
    const float scale = s->scales[x.band * rv_axes_n_inputs(&s->plan.axes) + x.input],
                *spectra = NULL;
    size_t stride = 0, chan_bytes = block->chan_bits / 8;
    for (int64_t m = RV_MAX(-x.from, 0); m < RV_MIN(n_segments, block->n_samples - x.from); m++) {
        int64_t t = x.from + m, first = m - m % BATCH;
        if (x.index >= 0 && (!spectra || m == first))
            spectra =
                rv_fx_cpu_spectra(r->cpu, &r->work.band, x.index,
                                  (rv_span){first, RV_MIN(first + BATCH, n_segments)}, &stride);
        if (!spectra || r->work.valid[(int64_t)x.index * n_segments + m] < 0.5f) {
            rv_loss_cause cause = read && read->n_losses ? read->losses->cause : RV_PAST_THE_ENDS;
            RV_TRY(rv_block_add_loss(
                block,
                (rv_loss){x.input, x.band * n_chans, (x.band + 1) * n_chans, cause, {t, t + 1}},
                err));
            continue;
        }
        const float *spectrum = spectra + (size_t)(m - first) * stride;
        int8_t *out = (int8_t *)block->data + (size_t)t * block->time_bits / 8 +
                      (size_t)(x.band * n_chans) * chan_bytes + 2 * (size_t)x.input;
        for (int k = 0; k < n_chans; k++, out += chan_bytes) {
            out[0] = code_of(scale * spectrum[rv_fx_place(k, 1)]);
            out[1] = code_of(scale * spectrum[rv_fx_place(k, 1) + RV_FX_LANES]);
        }
    }
    return RV_OK;
}

/* Slices and batches lie on the scan's own grid, so a spectrum is the same in every read. */
static rv_status fill_block(const vlbi_source *s, reader *r, rv_span samples, rv_block *block,
                            rv_error *err)
{
    const rv_vlbi_scan *scan = s->scan.scan;
    for (int64_t first = samples.first - samples.first % scan->slice_segments; first < samples.end;
         first += scan->slice_segments) {
        RV_TRY(rv_slice_read(&r->slice, (rv_span){first, first + scan->slice_segments}, err));
        for (int band = 0; band < s->plan.axes.n_bands; band++) {
            if (!rv_band_work_fill(&r->work, &r->slice, band))
                return rv_out_of_memory(err);
            for (int input = 0, index = 0; input < rv_axes_n_inputs(&s->plan.axes); input++) {
                bool is_there = index < r->work.band.n_inputs && r->work.numbers[index] == input;
                RV_TRY(fill_series(
                    s, r, (series){band, input, is_there ? index++ : -1, first - samples.first},
                    block, err));
            }
        }
    }
    return RV_OK;
}

static size_t block_bytes(const rv_source *base, int64_t n_samples)
{
    const rv_obs *obs = &base->obs;
    return (size_t)n_samples * (size_t)(obs->n_bands * obs->n_chans) * 2 *
           (size_t)obs->n_loss_groups;
}

static rv_status read_block(const rv_source *base, int band, rv_span samples, rv_block *block,
                            rv_error *err)
{
    (void)band;
    vlbi_source *s = (vlbi_source *)base;
    block->first_bit = 0;
    block->first_band = 0;
    block->empty = false;
    block->position_bits = 16;
    block->chan_bits = 16 * (size_t)base->obs.n_loss_groups;
    block->time_bits = 8 * block_bytes(base, 1);
    memset(block->data, 0, block_bytes(base, block->n_samples));
    reader *r = take_reader(s);
    if (!r)
        return rv_out_of_memory(err);
    rv_status st = fill_block(s, r, samples, block, err);
    put_reader(s, r);
    return st;
}

static rv_status select_all(rv_source *base, const bool *used, rv_error *err)
{
    (void)base, (void)used, (void)err;
    return RV_OK;
}

static void close_source(rv_source *base)
{
    vlbi_source *s = (vlbi_source *)base;
    for (reader *r = s->idle, *next; r; r = next) {
        next = r->next;
        free_reader(r);
    }
    if (s->scan.scan)
        rv_scan_close(&s->scan);
    rv_vlbi_plan_free(&s->plan);
    free(s->scales);
    free(s);
}

static float scale_of(reader *r, int index)
{
    const rv_fx_band *band = &r->work.band;
    double power = 0, count = 0;
    for (int m = 0; m < band->n_segments; m++) {
        size_t stride;
        const float *spectrum =
            rv_fx_cpu_spectra(r->cpu, band, index, (rv_span){m, m + 1}, &stride);
        for (int k = 0; k < band->n_chans; k++)
            power += pow(spectrum[rv_fx_place(k, 1)], 2) +
                     pow(spectrum[rv_fx_place(k, 1) + RV_FX_LANES], 2);
        count += 2.0 * band->n_chans * r->work.valid[index * band->n_segments + m];
    }
    return power > 0 ? (float)(RMS_CODES / sqrt(power / count)) : 0;
}

/* Each input's power is that of the first of several places where it has data. */
static rv_status find_scales(vlbi_source *s, reader *r, rv_error *err)
{
    enum { N_PLACES = 16 };
    const int n_inputs = rv_axes_n_inputs(&s->plan.axes), n_bands = s->plan.axes.n_bands;
    rv_span extent = rv_obs_extent(&s->base.obs);
    for (int place = 0, n_left = 1; place < N_PLACES && n_left > 0; place++) {
        int64_t first = extent.first + (extent.end - extent.first) / N_PLACES * place;
        RV_TRY(
            rv_slice_read(&r->slice, (rv_span){first, first + s->scan.scan->slice_segments}, err));
        n_left = 0;
        for (int band = 0; band < n_bands; band++) {
            float *scales = s->scales + (ptrdiff_t)band * n_inputs;
            if (!rv_band_work_fill(&r->work, &r->slice, band))
                return rv_out_of_memory(err);
            for (int i = 0; i < r->work.band.n_inputs; i++)
                if (scales[r->work.numbers[i]] == 0)
                    scales[r->work.numbers[i]] = scale_of(r, i);
            for (int i = 0; i < n_inputs; i++)
                n_left += scales[i] == 0 && rv_band_signals(&s->scan, band)[i].channel;
        }
    }
    return RV_OK;
}

static rv_status describe(vlbi_source *s, rv_error *err)
{
    const rv_vlbi_plan *plan = &s->plan;
    const rv_vlbi_scan *scan = plan->scans;
    const int n_inputs = rv_axes_n_inputs(&plan->axes), n_chans = plan->axes.native_chans;
    rv_obs *obs = &s->base.obs, own = {0};
    rv_status st =
        rv_obs_init(&own, plan->obs.n_antennas, plan->obs.n_pols, plan->obs.n_bands, err);
    *obs = plan->obs;
    obs->antennas = own.antennas;
    obs->inputs = own.inputs;
    obs->bands = own.bands;
    RV_TRY(st);
    memcpy(obs->antennas, plan->obs.antennas, (size_t)obs->n_antennas * sizeof *obs->antennas);
    memcpy(obs->bands, plan->obs.bands, (size_t)obs->n_bands * sizeof *obs->bands);
    for (int i = 0; i < n_inputs; i++)
        obs->inputs[i] = (rv_input){i, i, 0};
    obs->n_loss_groups = n_inputs;
    obs->n_chans = n_chans;
    obs->chan_width_hz = plan->axes.native_width_hz;
    obs->bands_interleaved = obs->inputs_adjacent = true;
    obs->coding = (rv_coding){8, .is_complex = true};
    rv_coding_set_twos_complement(&obs->coding);
    obs->needs.centre = plan->vlbi.targets->direction;
    obs->needs.is_tracked = !obs->sky_remedy;
    obs->clock = (rv_clock){scan->origin.gps_s, plan->obs.clock.rate_samples, 2 * (int64_t)n_chans,
                            scan->origin.fraction_s};
    rv_span span = {scan->end_segment, scan->end_segment};
    for (const rv_feed *feed = scan->feeds; feed < scan->feeds + scan->n_feeds; feed++)
        span.first = feed->segments.first < feed->segments.end
                         ? RV_MIN(span.first, feed->segments.first)
                         : span.first;
    return rv_obs_add_span(obs, span, err);
}

static rv_status check_scan(const rv_vlbi_plan *plan, rv_notes *notes, rv_error *err)
{
    if (plan->n_scans > 1)
        return rv_fail(err, RV_USAGE, "%s: a beam is of one scan. Choose one, as with --scan %s.",
                       plan->experiment.path, plan->scans->scheduled->name);
    for (const rv_antenna *a = plan->obs.antennas; a < plan->obs.antennas + plan->obs.n_antennas;
         a++)
        if (strcmp(a->feeds, plan->obs.feeds) != 0)
            rv_note(
                notes, RV_WARNING,
                "%s has %s feeds, which are added as if they were %s. Leave it out of a tied beam.",
                a->name, a->feeds, plan->obs.feeds);
    return RV_OK;
}

rv_status rv_vlbi_source_open(rv_source **out, json_t **record, const rv_inputs *inputs,
                              rv_correlate_options *options, bool indexes, rv_notes *notes,
                              rv_error *err)
{
    static const rv_source_ops ops = {select_all, block_bytes, read_block, .close = close_source};
    vlbi_source *s = calloc(1, sizeof *s);
    if (!s)
        return rv_out_of_memory(err);
    *s = (vlbi_source){{&ops, .n_files = inputs->n_files, .notes = notes},
                       *options,
                       .lock = PTHREAD_MUTEX_INITIALIZER};
    *out = &s->base;
    s->options.device = "cpu";
    s->options.corrections.switches[RV_VAN_VLECK] = RV_OFF;
    s->options.selection.time_res_s = 0;
    s->options.selection.spectra = SLICE_SEGMENTS;
    RV_TRY(rv_vlbi_plan_inputs(&s->plan, inputs, &s->options, notes, err));
    RV_TRY(check_scan(&s->plan, notes, err));
    RV_TRY(indexes ? rv_vlbi_index_feeds(&s->plan, err) : RV_OK);
    RV_TRY(rv_scan_open(&s->scan, &s->plan, s->plan.scans, err));
    if (s->scan.n_feeds == 0)
        return rv_vlbi_refuse_empty(&s->plan, "no station has data then. Check --start", err);
    RV_TRY(describe(s, err));
    s->base.name = s->plan.experiment.path;
    s->base.memory_bytes = 8.0 * (double)s->scan.buffer_bytes;
    options->selection = (rv_selection){.is_finest = options->selection.is_finest,
                                        .time_res_s = options->selection.time_res_s,
                                        .spectra = options->selection.spectra,
                                        .average = s->plan.axes.average};
    s->scales =
        calloc((size_t)s->plan.axes.n_bands * (size_t)s->base.obs.n_loss_groups, sizeof *s->scales);
    reader *r = s->scales && (*record = rv_vlbi_record(&s->plan, inputs)) ? take_reader(s) : NULL;
    if (!r)
        return rv_out_of_memory(err);
    rv_status st = find_scales(s, r, err);
    put_reader(s, r);
    return st;
}
