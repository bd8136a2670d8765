/* The CPU works through a tile one strip at a time, so that its sums stay in cache. */
#include "correlate/multiplier.h"

#include "base/memory.h"
#include "pipeline/baseband.h"
#include "pipeline/turns.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    double *sums;
    bool is_zero;        /* and then `sums` is undefined */
    int64_t turns_taken; /* if it is an accumulator */
} strip_sums;

typedef struct {
    rv_channeliser *channeliser;
    strip_sums strip;
    void *scratch;
    double *gains;
} slot;

typedef struct {
    const rv_plan *plan;
    const rv_product_map *map;
    slot *slots;
    strip_sums *accumulators; /* [tile % n_accumulators][strip] */
    rv_turns turns;
} cpu;

static rv_sums_shape strip_shape(const rv_plan *plan)
{
    return plan->grid.strip;
}

static size_t strip_bytes(const rv_plan *plan)
{
    return 2 * rv_sums_count(plan->grid.strip) * sizeof(double);
}

static int strip_natives(const rv_plan *plan)
{
    return (int)RV_MIN((int64_t)plan->grid.strip.n_chans * plan->axes.average,
                       plan->axes.native_chans);
}

static size_t gain_bytes(const rv_plan *plan)
{
    return rv_plan_has_gains(plan) ? (size_t)strip_natives(plan) *
                                         (size_t)plan->grid.strip.n_inputs * 2 * sizeof(double)
                                   : 0;
}

static size_t accumulator_count(const rv_plan *plan)
{
    return (size_t)plan->n_accumulators * (size_t)plan->grid.n_strips;
}

static double cpu_bytes(const rv_plan *plan)
{
    size_t slot_bytes = strip_bytes(plan) + gain_bytes(plan) + rv_scratch_bytes(plan->grid.strip) +
                        rv_channeliser_bytes(&plan->axes, strip_natives(plan));
    return (double)slot_bytes * plan->n_slots +
           (double)(accumulator_count(plan) * strip_bytes(plan));
}

/* Leaves in the slot the sums over `spectra`, which count from the block's start. */
static void sum_strip(const rv_plan *plan, const rv_block *block, slot *s, rv_tile_strip strip,
                      rv_span spectra, const rv_phase *phases)
{
    const rv_axes *axes = &plan->axes;
    int first_native = strip.first_chan * axes->average;
    rv_channel_range range = {
        block, axes->bands[strip.band], first_native,
        (int)RV_MIN((int64_t)strip.n_chans * axes->average, axes->native_chans - first_native),
        phases};
    bool has_gains = block && rv_plan_has_gains(plan) &&
                     (phases || memchr(axes->left_out + first_native, true, (size_t)range.n_chans));
    if (has_gains)
        rv_fill_gains(axes, phases, first_native, range.n_chans, s->gains);
    for (s->strip.is_zero = true; block && spectra.first < spectra.end; s->strip.is_zero = false) {
        rv_multiply job = {.in = rv_channelise(s->channeliser, range, spectra),
                           .average = rv_chan_terms(axes),
                           .gains = has_gains ? s->gains : NULL,
                           .shape = plan->grid.strip,
                           .sums = s->strip.sums,
                           .accumulate = !s->strip.is_zero,
                           .scratch = s->scratch};
        plan->kernels->multiply[job.shape.lanes](&job);
        spectra.first += job.in.n_times;
    }
}

static void add_sums(strip_sums *to, const strip_sums *from, size_t bytes)
{
    if (from->is_zero)
        return;
    if (to->is_zero)
        memcpy(to->sums, from->sums, bytes);
    for (size_t i = 0, n = to->is_zero ? 0 : bytes / sizeof(double); i < n; i++)
        to->sums[i] += from->sums[i];
    to->is_zero = false;
}

/* Adds a slice to the ones before it. After the last, the total is in `sums`. */
static void accumulate(cpu *c, const rv_work_unit *unit, int strip, strip_sums *sums)
{
    const rv_plan *plan = c->plan;
    strip_sums *total =
        &c->accumulators[unit->tile % plan->n_accumulators * plan->grid.n_strips + strip];
    rv_await_turn(&c->turns, &total->turns_taken,
                  rv_grid_turn(&plan->grid, unit, plan->n_accumulators));
    total->is_zero |= unit->slice == 0;
    if (rv_grid_ends_tile(&plan->grid, unit))
        add_sums(sums, total, strip_bytes(plan));
    else
        add_sums(total, sums, strip_bytes(plan));
    rv_pass_turn(&c->turns, &total->turns_taken);
}

/* Divides each sum of one lossy channel by its own count. */
static void normalise(const cpu *c, double *sums, double n_spectra, const double *lost)
{
    const rv_plan *plan = c->plan;
    const rv_input *columns = c->map->columns;
    rv_sums_shape shape = plan->grid.strip;
    size_t step = 2 * (rv_sums_index(shape, 1, 1) - rv_sums_index(shape, 1, 0));
    double scale = plan->layout->scale;
    for (int a = 0; a < shape.n_inputs; a++) {
        double *sum = sums;
        for (int b = 0; b <= a; b++) {
            sum = b % RV_TILE ? sum + step : sums + 2 * rv_sums_index(shape, a, b);
            size_t pair = rv_group_pair(columns[a].loss_group, columns[b].loss_group);
            double divisor = (n_spectra - lost[pair]) * plan->axes.spectrum_samples;
            for (int part = 0; part < 2; part++)
                sum[part] = divisor > 0 ? sum[part] * scale / divisor : 0;
        }
    }
}

/* Puts a strip's values into integration number `integration` of the tile. Spoils the sums. */
static void deliver(const cpu *c, const rv_assignment *assignment, strip_sums *sums,
                    rv_tile_strip strip, int integration)
{
    const rv_plan *plan = c->plan;
    const rv_layout *layout = plan->layout;
    const rv_counts *counts = assignment->counts;
    size_t tile_chans = (size_t)plan->grid.tile_chans, n_products = (size_t)layout->row_products;
    size_t first_cell = (size_t)integration * tile_chans + (size_t)strip.tile_chan;
    size_t first_value =
        ((size_t)integration * (size_t)layout->n_rows * tile_chans + (size_t)strip.tile_chan) *
        n_products;
    const rv_cell_count *cells = counts->cells + first_cell;
    bool is_scaled = !plan->output.raw && !sums->is_zero;
    if (sums->is_zero)
        memset(sums->sums, 0, strip_bytes(plan));

    /* Runs of channels with one divisor go together. */
    for (size_t chan = 0, end = 1; chan < (size_t)strip.n_chans; chan = end++) {
        while (end < (size_t)strip.n_chans && !cells[chan].is_lossy && !cells[end].is_lossy &&
               cells[end].n_spectra == cells[chan].n_spectra)
            end++;
        size_t chan_stride = rv_sums_chan_stride(plan->grid.strip);
        double *first = sums->sums + 2 * chan * chan_stride;
        bool divides = is_scaled && !cells[chan].is_lossy;
        if (is_scaled && cells[chan].is_lossy)
            normalise(c, first, cells[chan].n_spectra,
                      counts->lost + (first_cell + chan) * counts->n_pairs);
        plan->kernels->gather(&(rv_gather){
            .sums = first,
            .chan_stride = chan_stride,
            .picks = c->map->picks,
            .n_rows = layout->n_rows,
            .row_products = layout->row_products,
            .n_chans = (int)(end - chan),
            .scale = divides ? layout->scale : 1,
            .divisor = divides ? cells[chan].n_spectra * plan->axes.spectrum_samples : 1,
            .is_double = layout->is_double,
            .big_endian = layout->big_endian,
            .out = (char *)assignment->values +
                   (first_value + chan * n_products) * rv_layout_value_bytes(layout),
            .row_stride = tile_chans * n_products,
        });
    }
}

static rv_status cpu_compute(void *state, const rv_assignment *assignment, rv_error *err)
{
    (void)err;
    cpu *c = state;
    const rv_grid *grid = &c->plan->grid;
    const rv_work_unit *unit = assignment->unit;
    slot *s = &c->slots[assignment->slot];
    for (int i = 0; i < unit->n_integrations; i++) {
        for (int k = 0; k < grid->n_strips; k++) {
            rv_tile_strip strip = rv_grid_strip(grid, unit, k);
            sum_strip(c->plan, assignment->block, s, strip, rv_grid_spectra(grid, unit, i),
                      rv_phases_at(c->plan, assignment, i, strip.tile_chan));
            if (grid->n_slices > 1)
                accumulate(c, unit, k, &s->strip);
            if (rv_grid_ends_tile(grid, unit))
                deliver(c, assignment, &s->strip, strip, i);
        }
    }
    return RV_OK;
}

static rv_status cpu_allocate(void **out, size_t bytes, rv_error *err)
{
    *out = rv_buffer_new(bytes);
    return *out ? RV_OK : rv_out_of_memory(err);
}

static rv_status cpu_open(void **state, const rv_product_map *map, rv_error *err)
{
    const rv_plan *plan = map->plan;
    cpu *c = *state = malloc(sizeof *c);
    if (!c)
        return rv_out_of_memory(err);
    *c = (cpu){plan, map, calloc((size_t)plan->n_slots, sizeof *c->slots),
               calloc(accumulator_count(plan) + 1, sizeof *c->accumulators), RV_TURNS_INITIALIZER};
    bool ready = c->slots && c->accumulators;
    for (int i = 0; ready && i < plan->n_slots; i++) {
        slot *s = &c->slots[i];
        s->channeliser =
            rv_channeliser_new(&plan->axes, map->columns, plan->kernels, strip_natives(plan));
        s->scratch = rv_buffer_new(rv_scratch_bytes(plan->grid.strip));
        s->strip.sums = rv_buffer_new(strip_bytes(plan));
        s->gains = rv_buffer_new(gain_bytes(plan));
        ready = s->gains && s->channeliser && s->scratch && s->strip.sums;
    }
    for (size_t i = 0; ready && i < accumulator_count(plan); i++)
        ready = (c->accumulators[i].sums = rv_buffer_new(strip_bytes(plan))) != NULL;
    return ready ? RV_OK : rv_out_of_memory(err);
}

static void cpu_close(void *state)
{
    cpu *c = state;
    for (int i = 0; c->slots && i < c->plan->n_slots; i++) {
        rv_channeliser_free(c->slots[i].channeliser);
        free(c->slots[i].scratch);
        free(c->slots[i].gains);
        free(c->slots[i].strip.sums);
    }
    for (size_t i = 0; c->accumulators && i < accumulator_count(c->plan); i++)
        free(c->accumulators[i].sums);
    free(c->slots);
    free(c->accumulators);
    free(c);
}

const rv_multiplier rv_on_cpu = {cpu_bytes, strip_shape, cpu_allocate, free,
                                 cpu_open,  cpu_close,   cpu_compute};
