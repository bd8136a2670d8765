#include "vlbi/engine.h"

#include "base/arith.h"
#include "base/memory.h"
#include "kernels/gpu/stream.h"
#include "pipeline/turns.h"
#include "vlbi/on_cpu.h"
#include "vlbi/totals.h"

#include <stdlib.h>

enum { FEED_BYTES = 1 << 20, INDEX_BYTES = 8 << 20 }; /* a reader's scratch, and its index */

/* What a unit needs from its reading until its writing. */
typedef struct {
    void *data;
    rv_slice slice;
    int64_t tile_number, slice_number;
    rv_tile tile;
    rv_tone *tones;
    rv_tally tally;   /* of the unit, and later of its tile */
    rv_status status; /* of computing, which writing reports */
    rv_error error;
} worker;

/* What it needs only while it computes. */
typedef struct {
    rv_band_work work;
    rv_fx_cpu *cpu;
    rv_fx_stream *gpu; /* or NULL. With one, the CPU only folds tones */
    void *sums;
    rv_folder *folders; /* [input], or NULL */
    float *bins;        /* theirs, and then a period of scratch */
} slot;

typedef struct {
    const rv_vlbi_plan *plan;
    worker *workers;
    slot *slots;
    rv_totals *totals; /* [holder][band of a tile] */
    rv_turns turns;
    size_t data_bytes;

    /* Of the scan in hand. Tiles are dealt to the holders in turn. */
    rv_open_scan open;
    int n_holders;
    int64_t first_tile; /* of the run in hand, counted from the start of the scan */
    rv_sink *sink;
    bool has_data;
} engine;

static int holder_count(const rv_vlbi_plan *plan, const rv_vlbi_scan *scan)
{
    return (int)rv_ceil_div(plan->n_slots, scan->n_slices);
}

static size_t totals_count(const rv_vlbi_plan *plan)
{
    int most = 0;
    for (int i = 0; i < plan->n_scans; i++)
        most = RV_MAX(most, holder_count(plan, &plan->scans[i]));
    return (size_t)most * (size_t)plan->tile_bands;
}

rv_fx_limits rv_vlbi_limits(const rv_vlbi_plan *plan)
{
    rv_fx_limits most = {rv_axes_n_inputs(&plan->axes), .n_chans = plan->axes.native_chans};
    for (const rv_vlbi_scan *scan = plan->scans; scan < plan->scans + plan->n_scans; scan++) {
        size_t bytes = (size_t)(1.01 * scan->slice_segments * scan->segment_bytes) +
                       (size_t)scan->n_feeds * FEED_BYTES;
        most.n_segments = RV_MAX(most.n_segments, scan->slice_segments);
        most.data_bytes = RV_MAX(most.data_bytes, bytes);
    }
    return most;
}

static size_t tile_tones(const rv_vlbi_plan *plan)
{
    return (size_t)plan->tile_bands *
           (size_t)(rv_axes_n_inputs(&plan->axes) * plan->vlbi.max_tones);
}

static size_t bin_bytes(const rv_vlbi_plan *plan)
{
    return (size_t)(rv_axes_n_inputs(&plan->axes) + 1) * (size_t)plan->max_tone_period * 2 *
           sizeof(float);
}

double rv_vlbi_engine_bytes(const rv_vlbi_plan *plan)
{
    rv_fx_limits most = rv_vlbi_limits(plan);
    const rv_layout *layout = plan->layout;
    size_t worker_bytes =
        most.data_bytes + (size_t)(plan->obs.n_antennas * most.n_segments) * sizeof(rv_placing) +
        rv_tile_values(&plan->output, layout) * (rv_layout_value_bytes(layout) + sizeof(float)) +
        tile_tones(plan) * sizeof(rv_tone);
    size_t slot_bytes = rv_band_work_bytes(most.n_inputs, most.n_segments) + bin_bytes(plan) +
                        rv_fx_cpu_bytes(most.n_inputs, most.n_chans, plan->n_streams == 0) +
                        rv_fx_sum_floats(most.n_inputs, most.n_chans) * sizeof(float);
    return RV_PROGRAM_BYTES + plan->division.memory_bytes +
           (double)plan->obs.n_antennas * INDEX_BYTES + plan->n_workers * (double)worker_bytes +
           plan->n_slots * (double)slot_bytes +
           (double)totals_count(plan) * (double)rv_totals_bytes(plan);
}

static rv_status read_unit(void *context, int index, int64_t unit, rv_error *err)
{
    const engine *e = context;
    const rv_vlbi_plan *plan = e->plan;
    const rv_vlbi_scan *scan = e->open.scan;
    worker *w = &e->workers[index];
    int n_across = plan->axes.n_bands / plan->tile_bands;
    w->tile_number = unit / scan->n_slices;
    w->slice_number = unit % scan->n_slices;
    int64_t place = e->first_tile + w->tile_number;
    w->tile.first_integration =
        plan->vlbi.scans[scan - plan->scans].first_integration + place / n_across;
    w->tile.first_chan = (int)(place % n_across) * plan->output.tile_chans;
    w->tally = (rv_tally){0};

    int64_t start = (scan->steps.first + place / n_across) * plan->axes.n_spectra;
    int64_t first = start + w->slice_number * scan->slice_segments;
    int64_t end = RV_MIN(start + plan->axes.n_spectra, scan->end_segment);
    RV_TRY(
        rv_slice_read(&w->slice, (rv_span){first, RV_MIN(first + scan->slice_segments, end)}, err));
    for (int b = 0; b < plan->tile_bands; b++)
        RV_TRY(
            rv_slice_tally(&w->slice, w->tile.first_chan / plan->axes.n_chans + b, &w->tally, err));
    return RV_OK;
}

static rv_status sum_band(const engine *e, const worker *w, slot *s, int band, rv_error *err)
{
    const rv_fx_band *job = &s->work.band;
    if (!rv_band_work_fill(&s->work, &w->slice, band))
        return rv_out_of_memory(err);
    if (job->n_inputs == 0)
        return RV_OK;
    for (int i = 0; s->folders && i < job->n_inputs; i++) {
        const rv_signal *signal = rv_band_signals(&e->open, band) + s->work.numbers[i];
        rv_folder_start(&s->folders[i], &signal->comb, w->slice.feeds[signal->feed].origin);
    }
    if (s->gpu)
        rv_fx_stream_queue(s->gpu, job, s->sums);
    rv_fx_cpu_run(s->cpu, job, s->folders, s->sums);
    return s->gpu ? rv_fx_stream_wait(s->gpu, err) : RV_OK;
}

static void add_band(const engine *e, const slot *s, rv_totals *totals)
{
    const rv_vlbi_plan *plan = e->plan;
    size_t n_bins = (size_t)rv_axes_n_inputs(&plan->axes) * (size_t)plan->max_tone_period;
    rv_totals_add(totals, plan, &s->work, s->sums);
    for (int i = 0; s->folders && i < s->work.band.n_inputs; i++)
        if (s->folders[i].comb)
            rv_folder_finish(&s->folders[i], (float complex *)s->bins + n_bins,
                             totals->tones + (size_t)(s->work.numbers[i] * plan->vlbi.max_tones));
}

static bool ends_tile(const engine *e, const worker *w)
{
    return w->slice_number + 1 == e->open.scan->n_slices;
}

/* Every unit takes its turns, even after a failure, so that none waits for ever. */
static void compute_unit(void *context, int worker_index, int slot_index, int64_t unit)
{
    (void)unit;
    engine *e = context;
    const rv_vlbi_plan *plan = e->plan;
    worker *w = &e->workers[worker_index];
    slot *s = &e->slots[slot_index];
    rv_totals *totals = e->totals + w->tile_number % e->n_holders * plan->tile_bands;
    int64_t turn = w->tile_number / e->n_holders * e->open.scan->n_slices + w->slice_number;
    if (s->gpu && w->slice.n_segments > 0)
        rv_fx_stream_load(s->gpu, w->data, e->open.buffer_bytes);
    w->status = RV_OK;
    for (int b = 0; b < plan->tile_bands; b++, totals++) {
        int band = w->tile.first_chan / plan->axes.n_chans + b;
        if (w->status == RV_OK)
            w->status = sum_band(e, w, s, band, &w->error);
        rv_await_turn(&e->turns, &totals->turns_taken, turn);
        if (w->slice_number == 0)
            rv_totals_clear(totals, plan);
        if (b == 0) {
            rv_tally_add(&totals->tally, &w->tally);
            w->tally = totals->tally;
        }
        if (w->status == RV_OK)
            add_band(e, s, totals);
        if (ends_tile(e, w))
            rv_totals_deliver(totals, &e->open, band, &w->tile, w->tones);
        rv_pass_turn(&e->turns, &totals->turns_taken);
    }
    if (s->gpu && w->status == RV_OK)
        w->status = rv_fx_stream_wait(s->gpu, &w->error);
}

static rv_status write_unit(void *context, int index, int64_t unit, rv_error *err)
{
    (void)unit;
    const engine *e = context;
    const worker *w = &e->workers[index];
    rv_sink *sink = e->sink;
    if (w->status != RV_OK)
        *err = w->error;
    return w->status == RV_OK && ends_tile(e, w) ? sink->ops->write(sink, &w->tile, err)
                                                 : w->status;
}

/* What a GPU reads or writes is pinned. */
static rv_status allocate(const engine *e, void **out, size_t bytes, rv_error *err)
{
    if (e->plan->n_streams > 0)
        return rv_gpu_pinned(out, bytes, err);
    return (*out = rv_buffer_new(bytes)) ? RV_OK : rv_out_of_memory(err);
}

static void release(const engine *e, void **memory)
{
    (e->plan->n_streams > 0 ? rv_gpu_unpin : free)(*memory);
    *memory = NULL;
}

static rv_status init_slot(const engine *e, int index, rv_error *err)
{
    const rv_vlbi_plan *plan = e->plan;
    rv_fx_limits most = rv_vlbi_limits(plan);
    slot *s = &e->slots[index];
    RV_TRY(
        allocate(e, &s->sums, rv_fx_sum_floats(most.n_inputs, most.n_chans) * sizeof(float), err));
    if (plan->n_streams > 0)
        RV_TRY(rv_fx_stream_new(&s->gpu, index % plan->devices.n_gpus, &most, err));
    s->cpu = rv_fx_cpu_new(plan->kernels->fx, most.n_inputs, most.n_chans, !s->gpu);
    if (!s->cpu || !rv_band_work_init(&s->work, most.n_inputs, most.n_segments))
        return rv_out_of_memory(err);
    if (plan->vlbi.max_tones == 0)
        return RV_OK;
    s->folders = calloc((size_t)most.n_inputs, sizeof *s->folders);
    s->bins = rv_buffer_new(bin_bytes(plan));
    for (int i = 0; s->folders && s->bins && i < most.n_inputs; i++)
        s->folders[i].bins = s->bins + 2 * (size_t)i * (size_t)plan->max_tone_period;
    return s->folders && s->bins ? RV_OK : rv_out_of_memory(err);
}

static bool init_worker(const rv_vlbi_plan *plan, worker *w)
{
    size_t n_values = rv_tile_values(&plan->output, plan->layout);
    w->tones = plan->vlbi.max_tones ? calloc(tile_tones(plan), sizeof *w->tones) : NULL;
    w->tile = (rv_tile){.n_integrations = 1,
                        .values = rv_buffer_new(n_values * rv_layout_value_bytes(plan->layout)),
                        .weights = rv_buffer_new(n_values * sizeof(float)),
                        .tally = &w->tally,
                        .tones = w->tones};
    return w->tile.values && w->tile.weights && (w->tones || !plan->vlbi.max_tones);
}

static rv_status init_engine(engine *e, rv_error *err)
{
    const rv_vlbi_plan *plan = e->plan;
    size_t n_totals = totals_count(plan);
    RV_TRY(rv_devices_check(&plan->devices, err));
    e->workers = calloc((size_t)plan->n_workers, sizeof *e->workers);
    e->slots = calloc((size_t)plan->n_slots, sizeof *e->slots);
    e->totals = calloc(n_totals + 1, sizeof *e->totals);
    bool ready = e->workers && e->slots && e->totals;
    for (int i = 0; ready && i < plan->n_workers; i++)
        ready = init_worker(plan, &e->workers[i]);
    for (size_t i = 0; ready && i < n_totals; i++)
        ready = rv_totals_init(&e->totals[i], plan);
    if (!ready)
        return rv_out_of_memory(err);
    for (int i = 0; i < plan->n_slots; i++)
        RV_TRY(init_slot(e, i, err));
    return RV_OK;
}

static void free_engine(engine *e)
{
    for (slot *s = e->slots; s && s < e->slots + e->plan->n_slots; s++) {
        rv_fx_stream_free(s->gpu);
        rv_fx_cpu_free(s->cpu);
        rv_band_work_free(&s->work);
        release(e, &s->sums);
        free(s->folders);
        free(s->bins);
    }
    for (worker *w = e->workers; w && w < e->workers + e->plan->n_workers; w++) {
        release(e, &w->data);
        free(w->tile.values);
        free(w->tile.weights);
        free(w->tones);
    }
    for (size_t i = e->totals ? totals_count(e->plan) : 0; i > 0; i--)
        rv_totals_free(&e->totals[i - 1]);
    free(e->workers);
    free(e->slots);
    free(e->totals);
}

static void close_scan(engine *e)
{
    for (int i = 0; e->workers && i < e->plan->n_workers; i++)
        rv_slice_free(&e->workers[i].slice);
    if (e->open.scan)
        rv_scan_close(&e->open);
    e->open.scan = NULL;
}

/* It stays open for the next stint. */
static rv_status open_scan(engine *e, const rv_vlbi_scan *scan, rv_error *err)
{
    const rv_vlbi_plan *plan = e->plan;
    if (e->open.scan == scan)
        return RV_OK;
    close_scan(e);
    RV_TRY(rv_scan_open(&e->open, plan, scan, err));
    e->has_data |= e->open.n_feeds >= RV_MIN(plan->obs.n_antennas, 2);
    e->n_holders = holder_count(plan, scan);
    bool grows = e->open.buffer_bytes >= e->data_bytes;
    e->data_bytes = grows ? e->open.buffer_bytes + 1 : e->data_bytes;
    for (worker *w = e->workers; w < e->workers + plan->n_workers; w++) {
        if (grows) {
            release(e, &w->data);
            RV_TRY(allocate(e, &w->data, e->data_bytes, err));
        }
        if (!rv_slice_init(&w->slice, &e->open, w->data))
            return rv_out_of_memory(err);
    }
    return RV_OK;
}

/* Tiles here are numbered through the job. */
static rv_status run_stint(void *context, const rv_stint *stint, rv_error *err)
{
    engine *e = context;
    const rv_vlbi_plan *plan = e->plan;
    int64_t n_across = plan->axes.n_bands / plan->tile_bands;
    rv_span tiles = {stint->integrations.first * n_across + stint->first_tile,
                     stint->integrations.end * n_across};
    double tile_share = stint->share / (double)(tiles.end - tiles.first);
    if (!e->workers)
        RV_TRY(init_engine(e, err));
    e->sink = stint->sink;
    for (int64_t first = tiles.first, count; first < tiles.end; first += count) {
        const rv_axes_scan *scan = rv_axes_scan_of(&plan->axes, first / n_across);
        RV_TRY(open_scan(e, &plan->scans[scan - plan->vlbi.scans], err));
        e->first_tile = first - scan->first_integration * n_across;
        count = RV_MIN(scan->n_integrations * n_across - e->first_tile, tiles.end - first);
        for (int i = 0; i < e->n_holders * plan->tile_bands; i++)
            e->totals[i].turns_taken = 0;
        double share = tile_share * (double)count,
               done = stint->done + tile_share * (double)(first - tiles.first);
        if (stint->progress && !stint->progress(done))
            return RV_STOPPED;
        RV_TRY(rv_schedule_run(&(rv_schedule){count * e->open.scan->n_slices, plan->n_workers,
                                              plan->n_slots, e, read_unit, compute_unit, write_unit,
                                              stint->progress, done / share, 1 / share, NULL},
                               err));
    }
    bool is_whole_job = tiles.first == 0 && stint->integrations.end == plan->axes.n_integrations;
    return e->has_data || !is_whole_job
               ? RV_OK
               : rv_vlbi_refuse_empty(plan, "no two stations have data then. Check --start", err);
}

rv_status rv_vlbi_correlate(rv_vlbi_plan *plan, rv_progress *progress, rv_tally *tally,
                            rv_error *err)
{
    engine e = {plan, .turns = RV_TURNS_INITIALIZER};
    rv_status st = rv_division_run(&plan->division, run_stint, &e, progress, tally, err);
    close_scan(&e);
    free_engine(&e);
    return st;
}
