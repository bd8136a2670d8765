#include "correlate/engine.h"

#include "base/memory.h"
#include "correlate/finish.h"
#include "correlate/multiplier.h"
#include "pipeline/intake.h"
#include "pipeline/turns.h"

#include <stdlib.h>
#include <string.h>

/* What a unit needs from its reading until its writing. */
typedef struct {
    rv_work_unit unit;
    rv_block block;
    rv_tile tile;
    float *weights;
    rv_delay_model model;
    int *shifts;
    rv_phase *phases; /* as in rv_assignment */
    rv_finisher *finisher;
    rv_tally tally;   /* of the unit, and later of its tile */
    rv_status status; /* of computing, which writing reports */
    rv_error error;
} worker;

/* What it needs only while it computes. */
typedef struct {
    rv_weigher weigher;
    rv_counts counts;
} slot;

/* The counts of a long integration, which its slices add to in order. */
typedef struct {
    rv_counts counts;
    rv_tally tally;
    int64_t turns_taken;
} accumulator;

typedef struct {
    const rv_plan *plan;
    const rv_multiplier *multiplier;
    void *state; /* the multiplier's */
    rv_product_map map;
    rv_intake intake;
    worker *workers;
    slot *slots;
    accumulator *accumulators;
    rv_turns turns;

    /* Of the stint in hand. Tiles are numbered on through the stints, as their turns are. */
    rv_grid grid;
    rv_sink *sink;
} engine;

static const rv_multiplier *multiplier_of(const rv_plan *plan)
{
    return plan->devices.n_gpus > 0 ? &rv_on_gpu : &rv_on_cpu;
}

static size_t value_bytes(const rv_plan *plan)
{
    const rv_layout *layout = plan->layout;
    return rv_tile_values(&plan->output, layout) * rv_layout_value_bytes(layout);
}

static size_t weight_bytes(const rv_plan *plan)
{
    return rv_tile_values(&plan->output, plan->layout) * sizeof(float);
}

double rv_engine_bytes(const rv_plan *plan)
{
    const rv_layout *layout = plan->layout;
    double worker_bytes =
        (double)(rv_plan_block_bytes(plan) + value_bytes(plan) + weight_bytes(plan) +
                 rv_phase_count(plan) * sizeof(rv_phase) + rv_finisher_bytes(plan));
    double weigher_bytes =
        (double)rv_weigher_bytes(plan->axes.obs->n_loss_groups, plan->grid.slice_spectra);
    double map_bytes = 3.0 * sizeof(uint32_t) * layout->n_rows * layout->row_products;
    return RV_PROGRAM_BYTES + map_bytes + plan->source->memory_bytes + plan->division.memory_bytes +
           plan->n_workers * worker_bytes + plan->n_slots * weigher_bytes +
           (plan->n_slots + plan->n_accumulators) * (double)rv_counts_bytes(&plan->grid) +
           multiplier_of(plan)->host_bytes(plan);
}

/* Counts what the unit's own inputs and channels lost. */
static rv_status count_losses(const engine *e, worker *w, rv_error *err)
{
    const rv_axes *axes = &e->plan->axes;
    int tile_chans = e->plan->grid.tile_chans, first = w->unit.first_chan % axes->n_chans;
    if (axes->spectrum_samples > 1 && first > 0)
        return RV_OK; /* another tile has counted these samples */
    for (int chan = 0; chan < tile_chans; chan += axes->n_chans)
        RV_TRY(rv_intake_tally(&e->intake, &w->block, w->unit.spectra.first,
                               (w->unit.first_chan + chan) / axes->n_chans, first,
                               RV_MIN(tile_chans, axes->n_chans), &w->tally, err));
    return RV_OK;
}

static void find_phases(const engine *e, worker *w)
{
    const rv_plan *plan = e->plan;
    int first_band = w->unit.first_chan / plan->axes.n_chans;
    rv_phase *phase = w->phases;
    for (int i = 0; i < w->unit.n_integrations; i++) {
        rv_span spectra = rv_grid_spectra(&plan->grid, &w->unit, i);
        rv_delay_model_at(&w->model, (rv_span){w->unit.spectra.first + spectra.first,
                                               w->unit.spectra.first + spectra.end});
        for (int band = first_band; band < first_band + rv_tile_bands(plan); band++)
            for (int column = 0; column < rv_axes_n_inputs(&plan->axes); column++)
                *phase++ = rv_delay_phase(&w->model, e->map.inputs[column], band, w->shifts);
    }
}

static rv_status read_unit(void *context, int index, int64_t unit, rv_error *err)
{
    const engine *e = context;
    const rv_axes *axes = &e->plan->axes;
    worker *w = &e->workers[index];
    w->unit = rv_grid_unit(&e->grid, unit);
    w->tally = (rv_tally){0};
    if (w->unit.spectra.first == w->unit.spectra.end)
        return RV_OK;
    if (w->shifts) {
        rv_delay_model_at(&w->model, w->unit.spectra);
        rv_delay_shifts(&w->model, w->shifts);
    }
    RV_TRY(rv_intake_read(&e->intake, w->unit.first_chan / axes->n_chans, w->unit.spectra,
                          &w->block, err));
    w->unit.spectra.end = w->unit.spectra.first + w->block.n_samples / axes->spectrum_samples;
    return count_losses(e, w, err);
}

/* Whether live input ended before the unit's tile. */
static bool is_past_end(void *context, int64_t unit)
{
    const rv_plan *plan = ((const engine *)context)->plan;
    return rv_source_is_live(plan->source) &&
           plan->axes.origin + rv_grid_unit(&plan->grid, unit).first_spectrum >=
               plan->source->end_sample;
}

/* Adds a slice's counts to those before it. After the last, the total is in `counts`. */
static void accumulate(engine *e, worker *w, rv_counts *counts)
{
    const rv_plan *plan = e->plan;
    const rv_work_unit *unit = &w->unit;
    accumulator *a = &e->accumulators[unit->tile % plan->n_accumulators];
    rv_await_turn(&e->turns, &a->turns_taken,
                  rv_grid_turn(&plan->grid, unit, plan->n_accumulators));
    if (unit->slice == 0)
        rv_counts_clear(&a->counts);
    else
        rv_tally_add(&w->tally, &a->tally);
    a->tally = w->tally;
    if (rv_grid_ends_tile(&plan->grid, unit))
        rv_counts_add(counts, &a->counts);
    else
        rv_counts_add(&a->counts, counts);
    rv_pass_turn(&e->turns, &a->turns_taken);
}

static void open_tile(const engine *e, worker *w, const rv_counts *counts)
{
    const rv_work_unit *unit = &w->unit;
    size_t bytes = value_bytes(e->plan);
    size_t used = bytes / (size_t)e->plan->grid.tile_integrations * (size_t)unit->n_integrations;
    bool has_weights = rv_counts_weigh_tile(counts, unit, &e->map, w->weights);
    w->tile = (rv_tile){
        unit->first_integration,         unit->n_integrations, unit->first_chan, w->tile.values,
        has_weights ? w->weights : NULL, .tally = &w->tally};
    memset((char *)w->tile.values + used, 0, bytes - used);
}

static void compute_unit(void *context, int worker_index, int slot_index, int64_t index)
{
    (void)index;
    engine *e = context;
    const rv_grid *grid = &e->plan->grid;
    worker *w = &e->workers[worker_index];
    slot *s = &e->slots[slot_index];
    const rv_work_unit *unit = &w->unit;

    rv_counts_of_unit(&s->counts, &s->weigher, unit, &w->block);
    if (grid->n_slices > 1)
        accumulate(e, w, &s->counts);
    if (rv_grid_ends_tile(grid, unit))
        open_tile(e, w, &s->counts);
    bool has_samples = unit->spectra.first < unit->spectra.end && !w->block.empty;
    if (has_samples && w->phases)
        find_phases(e, w);
    rv_assignment assignment = {slot_index, unit,       has_samples ? &w->block : NULL,
                                w->phases,  &s->counts, w->tile.values};
    w->status = e->multiplier->compute(e->state, &assignment, &w->error);
    if (w->status == RV_OK && rv_grid_ends_tile(grid, unit))
        rv_finish(w->finisher, &w->tile);
}

static rv_status write_unit(void *context, int index, int64_t unit, rv_error *err)
{
    const engine *e = context;
    const worker *w = &e->workers[index];
    if (w->status != RV_OK) {
        *err = w->error;
        return w->status;
    }
    if (!rv_grid_ends_tile(&e->plan->grid, &w->unit) || is_past_end(context, unit))
        return RV_OK;
    return e->sink->ops->write(e->sink, &w->tile, err);
}

static rv_status init_worker(const engine *e, worker *w, rv_error *err)
{
    void *data;
    RV_TRY(e->multiplier->allocate(&data, rv_plan_block_bytes(e->plan), err));
    w->block.data = data;
    RV_TRY(e->multiplier->allocate(&w->tile.values, value_bytes(e->plan), err));
    w->weights = rv_buffer_new(weight_bytes(e->plan));
    w->finisher = rv_finisher_new(e->plan);
    w->model = rv_delay_model_of(&e->plan->corrections);
    const rv_obs *obs = e->plan->axes.obs;
    bool ready = w->weights && w->finisher;
    if (obs->can_shift && !e->plan->output.raw)
        ready &= (w->block.shifts = w->shifts = calloc(
                      (size_t)obs->n_antennas * (size_t)obs->n_pols, sizeof *w->shifts)) != NULL;
    if (e->plan->corrections.has_delays)
        ready &= (w->phases = calloc(rv_phase_count(e->plan), sizeof *w->phases)) != NULL;
    return ready ? RV_OK : rv_out_of_memory(err);
}

static rv_status init_engine(engine *e, rv_error *err)
{
    const rv_plan *plan = e->plan;
    int n_groups = plan->axes.obs->n_loss_groups;
    e->workers = calloc((size_t)plan->n_workers, sizeof *e->workers);
    e->slots = calloc((size_t)plan->n_slots, sizeof *e->slots);
    e->accumulators = calloc((size_t)plan->n_accumulators + 1, sizeof *e->accumulators);
    bool ready = rv_intake_init(&e->intake, plan->source, &plan->axes, plan->options->strict) &&
                 e->workers && e->slots && e->accumulators &&
                 rv_product_map_init(&e->map, plan, e->multiplier->sums_shape(plan));
    for (int i = 0; ready && i < plan->n_slots; i++)
        ready = rv_counts_init(&e->slots[i].counts, &plan->grid) &&
                rv_weigher_init(&e->slots[i].weigher, n_groups, plan->axes.spectrum_samples,
                                plan->grid.slice_spectra);
    for (int i = 0; ready && i < plan->n_accumulators; i++)
        ready = rv_counts_init(&e->accumulators[i].counts, &plan->grid);
    if (!ready)
        return rv_out_of_memory(err);
    RV_TRY(e->multiplier->open(&e->state, &e->map, err));
    for (int i = 0; i < plan->n_workers; i++)
        RV_TRY(init_worker(e, &e->workers[i], err));
    return RV_OK;
}

static void free_engine(engine *e)
{
    if (e->state)
        e->multiplier->close(e->state);
    for (int i = 0; e->workers && i < e->plan->n_workers; i++) {
        e->multiplier->release(e->workers[i].block.data);
        e->multiplier->release(e->workers[i].tile.values);
        free(e->workers[i].block.losses);
        free(e->workers[i].weights);
        free(e->workers[i].shifts);
        free(e->workers[i].phases);
        rv_finisher_free(e->workers[i].finisher);
    }
    for (int i = 0; e->slots && i < e->plan->n_slots; i++) {
        rv_weigher_free(&e->slots[i].weigher);
        rv_counts_free(&e->slots[i].counts);
    }
    for (int i = 0; e->accumulators && i < e->plan->n_accumulators; i++)
        rv_counts_free(&e->accumulators[i].counts);
    rv_product_map_free(&e->map);
    free(e->intake.group_inputs);
    free(e->workers);
    free(e->slots);
    free(e->accumulators);
}

/* The engine is made only once there is work for it. */
static rv_status run_stint(void *context, const rv_stint *stint, rv_error *err)
{
    engine *e = context;
    const rv_plan *plan = e->plan;
    if (!e->workers)
        RV_TRY(init_engine(e, err));
    e->grid.first_tile += e->sink ? e->grid.n_units / e->grid.n_slices : 0;
    e->sink = stint->sink;
    rv_grid_narrow(&e->grid, stint->integrations, stint->bands, stint->first_tile);
    return rv_schedule_run(&(rv_schedule){e->grid.n_units, plan->n_workers, plan->n_slots, e,
                                          read_unit, compute_unit, write_unit, stint->progress,
                                          stint->done / stint->share, 1 / stint->share,
                                          is_past_end},
                           err);
}

rv_status rv_correlate(rv_plan *plan, rv_progress *progress, rv_tally *tally, rv_error *err)
{
    engine e = {plan, multiplier_of(plan), .turns = RV_TURNS_INITIALIZER, .grid = plan->grid};
    if (rv_source_is_live(plan->source))
        RV_TRY(plan->source->ops->start(plan->source,
                                        plan->axes.origin + plan->axes.recorded[0].first, err));
    rv_status st = rv_division_run(&plan->division, run_stint, &e, progress, tally, err);
    free_engine(&e);
    return st;
}
