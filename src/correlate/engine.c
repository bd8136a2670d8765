#include "correlate/engine.h"

#include "base/memory.h"
#include "correlate/sums.h"
#include "pipeline/weights.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { PROGRAM_BYTES = 40 << 20 }; /* code, libraries and their caches */

/* What a unit needs from its reading until its writing. */
typedef struct {
    rv_work_unit unit;
    rv_block block;
    rv_open_tile out;
    rv_tally tally;
} worker;

/* What it needs only while it computes. */
typedef struct {
    rv_channeliser *channeliser;
    rv_weigher weigher;
    rv_strip_sums sums;
    void *scratch;
} slot;

/* One strip of a long integration, which its slices add to in order. */
typedef struct {
    rv_strip_sums sums;
    int64_t turn; /* the slices that have had theirs, over all the tiles that use it */
} accumulator;

typedef struct {
    const rv_plan *plan;
    rv_product_map map;
    int *group_inputs; /* selected inputs in each loss group */
    worker *workers;
    slot *slots;
    accumulator *accumulators; /* [tile % n_accumulators][strip] */
    pthread_mutex_t lock;      /* of their turns */
    pthread_cond_t turned;
} engine;

static size_t block_bytes(const rv_plan *plan)
{
    int64_t n_samples = rv_grid_unit_spectra(&plan->grid) * plan->axes.spectrum_samples;
    return plan->source->ops->block_bytes(plan->source, n_samples);
}

static int strip_natives(const rv_plan *plan)
{
    return (int)RV_MIN((int64_t)plan->grid.strip.n_chans * plan->axes.average,
                       plan->axes.native_chans);
}

double rv_engine_bytes(const rv_plan *plan)
{
    const rv_layout *layout = &plan->sink->layout;
    double tile_values = (double)rv_tile_values(&plan->output, layout);
    double strip_bytes = (double)rv_strip_sums_bytes(plan);
    double worker_bytes = (double)block_bytes(plan) +
                          tile_values * (double)(rv_layout_value_bytes(layout) + sizeof(float));
    double slot_bytes =
        strip_bytes + (double)rv_scratch_bytes(plan->grid.strip) +
        (double)rv_channeliser_bytes(&plan->axes, strip_natives(plan)) +
        (double)rv_weigher_bytes(plan->axes.obs->n_loss_groups, plan->grid.slice_spectra);
    double map_bytes = 3.0 * sizeof(uint32_t) * layout->n_rows * layout->row_products;
    return PROGRAM_BYTES + map_bytes + plan->sink->memory_bytes + plan->n_workers * worker_bytes +
           plan->n_slots * slot_bytes + plan->n_accumulators * strip_bytes * plan->grid.n_strips;
}

/* The block's channels that go into channels [first, first + count) of a selected band. */
static rv_span block_chans(const rv_axes *axes, const rv_block *block, int band, int first,
                           int count)
{
    int64_t start = (int64_t)(axes->bands[band] - block->first_band) * axes->obs->n_chans;
    if (axes->spectrum_samples > 1)
        return (rv_span){start, start + 1};
    return (rv_span){start + (int64_t)first * axes->average,
                     start + RV_MIN((int64_t)(first + count) * axes->average, axes->native_chans)};
}

static rv_status refuse_loss(const engine *e, const worker *w, const rv_loss *loss, int band,
                             rv_error *err)
{
    const rv_axes *axes = &e->plan->axes;
    int64_t sample =
        axes->origin + w->unit.spectra.first * axes->spectrum_samples + loss->samples.first;
    return rv_fail(err, RV_INPUT,
                   "%s: data of band %d are lost at %s (%s), which --strict forbids. Mend the "
                   "input, or leave out --strict to have losses as weights.",
                   e->plan->source->name, axes->obs->bands[axes->bands[band]].id,
                   rv_instant_label(rv_clock_instant(&axes->obs->clock, sample)).text,
                   rv_loss_cause_name(loss->cause));
}

/* Counts what the unit's own inputs and channels lost. */
static rv_status count_losses(const engine *e, worker *w, rv_error *err)
{
    const rv_axes *axes = &e->plan->axes;
    int tile_chans = e->plan->grid.tile_chans, first = w->unit.first_chan % axes->n_chans;
    if (axes->spectrum_samples > 1 && first > 0)
        return RV_OK; /* another tile has counted these samples */
    for (int chan = 0; chan < tile_chans; chan += axes->n_chans) {
        int band = (w->unit.first_chan + chan) / axes->n_chans;
        rv_span ours = block_chans(axes, &w->block, band, first, RV_MIN(tile_chans, axes->n_chans));
        w->tally.total +=
            (double)((ours.end - ours.first) * w->block.n_samples) * rv_axes_n_inputs(axes);
        for (size_t i = 0; i < w->block.n_losses; i++) {
            const rv_loss *loss = &w->block.losses[i];
            int64_t n_chans =
                RV_MIN(loss->end_chan, ours.end) - RV_MAX(loss->first_chan, ours.first);
            if (n_chans <= 0 || e->group_inputs[loss->group] == 0)
                continue;
            if (e->plan->options->strict)
                return refuse_loss(e, w, loss, band, err);
            w->tally.lost[loss->cause] +=
                (double)(n_chans * (loss->samples.end - loss->samples.first)) *
                e->group_inputs[loss->group];
        }
    }
    return RV_OK;
}

static rv_status read_unit(void *context, int index, int64_t unit, rv_error *err)
{
    const engine *e = context;
    const rv_axes *axes = &e->plan->axes;
    worker *w = &e->workers[index];
    w->unit = rv_grid_unit(&e->plan->grid, unit);
    rv_span samples = {axes->origin + w->unit.spectra.first * axes->spectrum_samples,
                       axes->origin + w->unit.spectra.end * axes->spectrum_samples};
    if (samples.first == samples.end)
        return RV_OK;
    RV_TRY(rv_source_read(e->plan->source, axes->bands[w->unit.first_chan / axes->n_chans], samples,
                          &w->block, err));
    return count_losses(e, w, err);
}

static void weigh_strip(const engine *e, const rv_block *block, slot *s, rv_tile_strip strip,
                        rv_span spectra)
{
    const rv_axes *axes = &e->plan->axes;
    for (int chan = 0; chan < strip.n_chans; chan++) {
        rv_span sources = block_chans(axes, block, strip.band, strip.first_chan + chan, 1);
        int times =
            axes->spectrum_samples > 1 ? rv_axes_chan_natives(axes, strip.first_chan + chan) : 1;
        for (int64_t source = sources.first; source < sources.end; source++) {
            const double *lost = rv_weigh(&s->weigher, block, (int)source, spectra);
            if (lost)
                rv_strip_sums_lose(&s->sums, &e->map, chan, lost, times);
        }
    }
}

/* Leaves in the slot the sums over `spectra`, which count from the block's start. */
static void sum_strip(const engine *e, const rv_block *block, slot *s, rv_tile_strip strip,
                      rv_span spectra)
{
    const rv_plan *plan = e->plan;
    const rv_axes *axes = &plan->axes;
    rv_strip_sums_clear(&s->sums, &e->map);
    if (spectra.first >= spectra.end)
        return;
    s->sums.n_spectra = spectra.end - spectra.first;
    if (block->n_losses > 0)
        weigh_strip(e, block, s, strip, spectra);

    int first_native = strip.first_chan * axes->average;
    rv_channel_range range = {
        block, axes->bands[strip.band], first_native,
        (int)RV_MIN((int64_t)strip.n_chans * axes->average, axes->native_chans - first_native)};
    while (!block->empty && spectra.first < spectra.end) {
        rv_multiply job = {.in = rv_channelise(s->channeliser, range, spectra),
                           .average = axes->average,
                           .shape = plan->grid.strip,
                           .sums = s->sums.sums,
                           .accumulate = s->sums.has_sums,
                           .scratch = s->scratch};
        plan->kernels->multiply[job.shape.lanes](&job);
        s->sums.has_sums = true;
        spectra.first += job.in.n_times;
    }
}

/* Adds a slice to the ones before it. After the last, the total is in `sums`. */
static void accumulate(engine *e, const rv_work_unit *unit, int strip, rv_strip_sums *sums)
{
    const rv_plan *plan = e->plan;
    accumulator *a =
        &e->accumulators[unit->tile % plan->n_accumulators * plan->grid.n_strips + strip];
    int64_t turn = unit->tile / plan->n_accumulators * plan->grid.n_slices + unit->slice;
    pthread_mutex_lock(&e->lock);
    while (a->turn != turn)
        pthread_cond_wait(&e->turned, &e->lock);
    pthread_mutex_unlock(&e->lock);

    if (unit->slice == 0)
        rv_strip_sums_clear(&a->sums, &e->map);
    if (unit->slice + 1 < plan->grid.n_slices)
        rv_strip_sums_add(&a->sums, sums, &e->map);
    else
        rv_strip_sums_add(sums, &a->sums, &e->map);

    pthread_mutex_lock(&e->lock);
    a->turn++;
    pthread_cond_broadcast(&e->turned);
    pthread_mutex_unlock(&e->lock);
}

static bool ends_tile(const rv_plan *plan, const rv_work_unit *unit)
{
    return unit->slice + 1 == plan->grid.n_slices;
}

static void open_tile(const rv_plan *plan, const rv_work_unit *unit, rv_tile *tile)
{
    const rv_layout *layout = &plan->sink->layout;
    size_t bytes = rv_tile_values(&plan->output, layout) * rv_layout_value_bytes(layout);
    size_t used = bytes / (size_t)plan->grid.tile_integrations * (size_t)unit->n_integrations;
    *tile = (rv_tile){unit->first_integration, unit->n_integrations, unit->first_chan, tile->values,
                      NULL};
    memset((char *)tile->values + used, 0, bytes - used);
}

static void compute_unit(void *context, int worker_index, int slot_index, int64_t index)
{
    (void)index;
    engine *e = context;
    const rv_plan *plan = e->plan;
    worker *w = &e->workers[worker_index];
    slot *s = &e->slots[slot_index];
    const rv_work_unit *unit = &w->unit;
    open_tile(plan, unit, &w->out.tile);
    rv_weigher_forget(&s->weigher);

    for (int i = 0; i < unit->n_integrations; i++) {
        int64_t first = unit->first_spectrum + i * plan->axes.n_spectra - unit->spectra.first;
        rv_span spectra = {RV_MAX(first, 0), RV_MIN(first + plan->axes.n_spectra,
                                                    unit->spectra.end - unit->spectra.first)};
        for (int k = 0; k < plan->grid.n_strips; k++) {
            rv_tile_strip strip = rv_grid_strip(&plan->grid, unit, k);
            sum_strip(e, &w->block, s, strip, spectra);
            if (plan->grid.n_slices > 1)
                accumulate(e, unit, k, &s->sums);
            if (ends_tile(plan, unit))
                rv_strip_sums_deliver(&s->sums, &e->map, strip, i, &w->out);
        }
    }
}

static rv_status write_unit(void *context, int index, int64_t unit, rv_error *err)
{
    (void)unit;
    const engine *e = context;
    const worker *w = &e->workers[index];
    rv_sink *sink = e->plan->sink;
    return ends_tile(e->plan, &w->unit) ? sink->ops->write(sink, &w->out.tile, err) : RV_OK;
}

static bool init_worker(worker *w, const rv_plan *plan)
{
    size_t n_values = rv_tile_values(&plan->output, &plan->sink->layout);
    w->block.data = rv_buffer_new(block_bytes(plan));
    w->out.tile.values = rv_buffer_new(n_values * rv_layout_value_bytes(&plan->sink->layout));
    w->out.weight_space = rv_buffer_new(n_values * sizeof(float));
    return w->block.data && w->out.tile.values && w->out.weight_space;
}

static bool init_slot(slot *s, const engine *e)
{
    const rv_plan *plan = e->plan;
    s->channeliser = rv_channeliser_new(&plan->axes, e->map.columns, strip_natives(plan));
    s->scratch = rv_buffer_new(rv_scratch_bytes(plan->grid.strip));
    return s->channeliser && s->scratch && rv_strip_sums_init(&s->sums, &e->map) &&
           rv_weigher_init(&s->weigher, plan->axes.obs->n_loss_groups, plan->axes.spectrum_samples,
                           plan->grid.slice_spectra);
}

static size_t accumulator_count(const rv_plan *plan)
{
    return (size_t)plan->n_accumulators * (size_t)plan->grid.n_strips;
}

static bool init_engine(engine *e)
{
    const rv_plan *plan = e->plan;
    e->group_inputs = calloc((size_t)plan->axes.obs->n_loss_groups, sizeof *e->group_inputs);
    e->workers = calloc((size_t)plan->n_workers, sizeof *e->workers);
    e->slots = calloc((size_t)plan->n_slots, sizeof *e->slots);
    e->accumulators = calloc(accumulator_count(plan) + 1, sizeof *e->accumulators);
    bool ready = e->group_inputs && e->workers && e->slots && e->accumulators &&
                 rv_product_map_init(&e->map, plan);
    for (int i = 0; ready && i < rv_axes_n_inputs(&plan->axes); i++)
        e->group_inputs[e->map.columns[i].loss_group]++;
    for (int i = 0; ready && i < plan->n_workers; i++)
        ready = init_worker(&e->workers[i], plan);
    for (int i = 0; ready && i < plan->n_slots; i++)
        ready = init_slot(&e->slots[i], e);
    for (size_t i = 0; ready && i < accumulator_count(plan); i++)
        ready = rv_strip_sums_init(&e->accumulators[i].sums, &e->map);
    return ready;
}

static void free_engine(engine *e)
{
    for (int i = 0; e->workers && i < e->plan->n_workers; i++) {
        free(e->workers[i].block.data);
        free(e->workers[i].block.losses);
        free(e->workers[i].out.tile.values);
        free(e->workers[i].out.weight_space);
    }
    for (int i = 0; e->slots && i < e->plan->n_slots; i++) {
        rv_channeliser_free(e->slots[i].channeliser);
        rv_weigher_free(&e->slots[i].weigher);
        rv_strip_sums_free(&e->slots[i].sums);
        free(e->slots[i].scratch);
    }
    for (size_t i = 0; e->accumulators && i < accumulator_count(e->plan); i++)
        rv_strip_sums_free(&e->accumulators[i].sums);
    rv_product_map_free(&e->map);
    free(e->group_inputs);
    free(e->workers);
    free(e->slots);
    free(e->accumulators);
}

rv_status rv_correlate(const rv_plan *plan, rv_progress *progress, rv_tally *tally, rv_error *err)
{
    engine e = {plan, .lock = PTHREAD_MUTEX_INITIALIZER, .turned = PTHREAD_COND_INITIALIZER};
    rv_schedule schedule = {plan->grid.n_units, plan->n_workers, plan->n_slots,       &e, read_unit,
                            compute_unit,       write_unit,      .progress = progress};
    rv_sink *sink = plan->sink;
    rv_status st = init_engine(&e) ? sink->ops->open(sink, err) : rv_out_of_memory(err);
    if (st == RV_OK)
        st = rv_schedule_run(&schedule, err);

    *tally = (rv_tally){0};
    for (int i = 0; st == RV_OK && i < plan->n_workers; i++) {
        tally->total += e.workers[i].tally.total;
        for (int cause = 0; cause < RV_N_LOSS_CAUSES; cause++)
            tally->lost[cause] += e.workers[i].tally.lost[cause];
    }
    free_engine(&e);
    return st == RV_OK ? sink->ops->commit(sink, tally, err) : st;
}
