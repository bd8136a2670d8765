/* Tiles are dealt to the GPUs in turn, so that the slices of a long integration are added up where
 * they were made. A GPU's units take its streams in turn. */
#include "correlate/multiplier.h"

#include "kernels/gpu/stream.h"
#include "pipeline/baseband.h"
#include "pipeline/intake.h"
#include "pipeline/turns.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_STREAMS = 4, /* to upload, compute and download at once, with one to spare */
    MAX_PASS_BYTES = 1 << 30,
    RUNTIME_BYTES = 256 << 20, /* allowed on the host for the vendor's runtime */
};
static const double USABLE_MEMORY = 0.9;

typedef struct {
    rv_gpu_stream *stream;
    int *band_starts;
    double *gains;
    rv_gpu_phase *phases;
    int64_t turns_taken;
} lane;

typedef struct {
    double *sums; /* on a device */
    int64_t turns_taken;
} accumulator;

typedef struct {
    const rv_plan *plan;
    rv_gpu_job job;
    rv_gpu_term *terms;
    lane lanes[RV_MAX_GPUS][MAX_STREAMS];
    accumulator accumulators[RV_MAX_GPUS]; /* one each: adding takes a moment */
    rv_turns turns;
} gpus;

static rv_sums_shape tile_shape(const rv_plan *plan)
{
    rv_lanes lanes = plan->path.type == RV_F32 ? RV_ACROSS_CHANNELS : plan->path.lanes;
    return (rv_sums_shape){lanes, rv_axes_n_inputs(&plan->axes), plan->grid.tile_chans};
}

/* All of it but the tables. */
static rv_gpu_job job_of(const rv_plan *plan)
{
    const rv_axes *axes = &plan->axes;
    const rv_obs *obs = axes->obs;
    const rv_layout *layout = plan->layout;
    return (rv_gpu_job){.coding = &obs->coding,
                        .n_loss_groups = obs->n_loss_groups,
                        .block_chans = obs->n_chans * (obs->bands_interleaved ? obs->n_bands : 1),
                        .block_bytes = rv_plan_block_bytes(plan),
                        .spectrum_samples = axes->spectrum_samples,
                        .native_chans = axes->is_centred ? axes->n_chans * rv_chan_terms(axes)
                                                         : axes->native_chans,
                        .average = rv_chan_terms(axes),
                        .band_chans = RV_MIN(plan->grid.tile_chans, axes->n_chans),
                        .tile_integrations = plan->grid.tile_integrations,
                        .max_spectra = (int)plan->grid.slice_spectra,
                        .shape = tile_shape(plan),
                        .has_gains = rv_plan_has_gains(plan),
                        .taps = axes->taps,
                        .n_taps = axes->n_taps,
                        .has_phases = axes->is_centred && plan->corrections.has_delays,
                        .pass_chans = plan->pass_chans ? plan->pass_chans : plan->grid.tile_chans,
                        .n_rows = layout->n_rows,
                        .row_products = layout->row_products,
                        .scale = layout->scale,
                        .is_double = layout->is_double,
                        .big_endian = layout->big_endian};
}

rv_status rv_fit_to_gpus(rv_plan *plan, rv_error *why)
{
    rv_grid *grid = &plan->grid;
    rv_gpu_job job = job_of(plan);
    if (job.spectrum_samples > 1 && !rv_gpu_can_transform(&job))
        return rv_fail(why, RV_IO, "the GPU's FFT needs an --nchan with no prime factor above %d",
                       RV_GPU_MAX_RADIX);
    while (job.pass_chans > 1 && rv_gpu_pass_bytes(&job) > MAX_PASS_BYTES)
        job.pass_chans = (job.pass_chans + 1) / 2;

    int n_gpus = (int)RV_MIN(plan->devices.n_gpus, grid->n_units / grid->n_slices);
    int n_streams = (int)RV_MIN(MAX_STREAMS, rv_ceil_div(grid->n_units, n_gpus));
    double room = USABLE_MEMORY * (double)plan->devices.free_bytes;
    double total_bytes = grid->n_slices > 1 ? (double)rv_gpu_total_bytes(&job) : 0, needed;
    while ((needed = total_bytes + n_streams * (double)rv_gpu_stream_bytes(&job)) > room) {
        if (n_streams == 1 && job.pass_chans == 1)
            return rv_fail(why, RV_IO, "this job needs %s on a GPU, which has %s free",
                           rv_quantity_label(needed / USABLE_MEMORY, RV_BYTES).text,
                           rv_quantity_label((double)plan->devices.free_bytes, RV_BYTES).text);
        if (n_streams > 2 || job.pass_chans == 1)
            n_streams--;
        else
            job.pass_chans = (job.pass_chans + 1) / 2;
    }
    plan->devices.n_gpus = grid->n_abreast = n_gpus;
    plan->n_accumulators = grid->n_slices > 1 ? n_gpus : 0;
    plan->n_streams = n_streams;
    plan->pass_chans = job.pass_chans;
    return RV_OK;
}

/* The doubles of one band of one integration of a tile. */
static size_t band_gain_count(const rv_plan *plan)
{
    size_t n_chans = (size_t)RV_MIN(plan->grid.tile_chans, plan->axes.n_chans);
    return rv_plan_has_gains(plan)
               ? 2 * n_chans * (size_t)plan->axes.average * (size_t)rv_axes_n_inputs(&plan->axes)
               : 0;
}

static size_t gain_bytes(const rv_plan *plan)
{
    return band_gain_count(plan) * (size_t)plan->grid.tile_integrations *
           (size_t)rv_tile_bands(plan) * sizeof(double);
}

static double gpu_host_bytes(const rv_plan *plan)
{
    return (RUNTIME_BYTES + (double)gain_bytes(plan) * plan->n_streams) * plan->devices.n_gpus;
}

static void fill_gains(const rv_plan *plan, const lane *l, const rv_assignment *assignment)
{
    const rv_axes *axes = &plan->axes;
    int band_chans = RV_MIN(plan->grid.tile_chans, axes->n_chans);
    double *gains = l->gains;
    for (int i = 0; band_gain_count(plan) && i < assignment->unit->n_integrations; i++)
        for (int chan = 0; chan < plan->grid.tile_chans;
             chan += band_chans, gains += band_gain_count(plan))
            rv_fill_gains(axes, rv_phases_at(plan, assignment, i, chan),
                          assignment->unit->first_chan % axes->n_chans * axes->average,
                          band_chans * axes->average, gains);
    for (size_t i = 0; assignment->phases && i < rv_phase_count(plan); i++)
        l->phases[i] = (rv_gpu_phase){assignment->phases[i].turns, assignment->phases[i].slope_s};
}

static void upload(const rv_plan *plan, const lane *l, const rv_assignment *assignment)
{
    const rv_axes *axes = &plan->axes;
    const rv_work_unit *unit = assignment->unit;
    const rv_block *block = assignment->block;
    for (int chan = 0; block && chan < plan->grid.tile_chans; chan += axes->n_chans)
        l->band_starts[chan / axes->n_chans] =
            (int)rv_block_chans(axes, block, (unit->first_chan + chan) / axes->n_chans, 0, 1).first;

    if (block)
        fill_gains(plan, l, assignment);

    /* A lone integration, which may be very long, is simply the whole block. */
    bool several = unit->n_integrations > 1;
    rv_gpu_upload(
        l->stream,
        &(rv_gpu_unit){
            .block = block,
            .band_starts = l->band_starts,
            .first_native = unit->first_chan % axes->n_chans * rv_chan_terms(axes),
            .gains = l->gains,
            .phases = l->phases,
            .n_integrations = unit->n_integrations,
            .first_spectrum = several ? (int)(unit->first_spectrum - unit->spectra.first) : 0,
            .n_spectra = (int)(several ? axes->n_spectra : unit->spectra.end - unit->spectra.first),
        });
}

/* A failure stays with the stream, so the last wait of the unit reports it. */
static void accumulate(gpus *g, rv_gpu_stream *stream, const rv_work_unit *unit, int64_t turn,
                       accumulator *a)
{
    rv_error later;
    rv_gpu_wait(stream, &later); /* so that the turn is held only for the addition */
    rv_await_turn(&g->turns, &a->turns_taken, turn);
    rv_gpu_merge(stream, a->sums,
                 unit->slice == 0                          ? RV_GPU_START_TOTAL
                 : rv_grid_ends_tile(&g->plan->grid, unit) ? RV_GPU_TAKE_TOTAL
                                                           : RV_GPU_ADD_TO_TOTAL);
    rv_gpu_wait(stream, &later);
    rv_pass_turn(&g->turns, &a->turns_taken);
}

static rv_status gpu_compute(void *state, const rv_assignment *assignment, rv_error *err)
{
    gpus *g = state;
    const rv_plan *plan = g->plan;
    const rv_work_unit *unit = assignment->unit;
    const rv_counts *counts = assignment->counts;
    int64_t device = unit->tile % plan->devices.n_gpus;
    int64_t turn = rv_grid_turn(&plan->grid, unit, plan->devices.n_gpus);
    lane *l = &g->lanes[device][turn % plan->n_streams];

    rv_await_turn(&g->turns, &l->turns_taken, turn / plan->n_streams);
    upload(plan, l, assignment);
    rv_gpu_multiply(l->stream);
    if (plan->grid.n_slices > 1)
        accumulate(g, l->stream, unit, turn, &g->accumulators[device]);
    if (rv_grid_ends_tile(&plan->grid, unit)) {
        rv_gpu_gather(l->stream, plan->output.raw ? NULL : counts->cells,
                      counts->any_lossy ? counts->lost : NULL);
        rv_gpu_download(l->stream, assignment->values);
    }
    rv_status st = rv_gpu_wait(l->stream, err);
    rv_pass_turn(&g->turns, &l->turns_taken);
    return st;
}

static rv_status open_device(gpus *g, int device, rv_error *err)
{
    const rv_plan *plan = g->plan;
    lane *lanes = g->lanes[device];
    for (int i = 0; i < plan->n_streams; i++) {
        lanes[i].band_starts =
            calloc((size_t)(plan->grid.tile_chans / g->job.band_chans), sizeof(int));
        lanes[i].gains = calloc(gain_bytes(plan) + 1, 1);
        lanes[i].phases = calloc(rv_phase_count(plan), sizeof *lanes->phases);
        if (!lanes[i].band_starts || !lanes[i].gains || !lanes[i].phases)
            return rv_out_of_memory(err);
        RV_TRY(rv_gpu_stream_new(&lanes[i].stream, device, &g->job, err));
    }
    if (plan->grid.n_slices > 1)
        g->accumulators[device].sums = rv_gpu_allocate(lanes->stream, rv_gpu_total_bytes(&g->job));
    return rv_gpu_wait(lanes->stream, err);
}

static rv_status gpu_open(void **state, const rv_product_map *map, rv_error *err)
{
    const rv_plan *plan = map->plan;
    gpus *g = *state = malloc(sizeof *g);
    if (!g)
        return rv_out_of_memory(err);
    *g = (gpus){plan, job_of(plan), .turns = RV_TURNS_INITIALIZER};
    g->job.inputs = map->columns;
    g->job.picks = map->picks;
    g->job.pairs = map->pairs;
    if (plan->axes.is_centred &&
        !(g->job.terms = g->terms = calloc((size_t)g->job.native_chans, sizeof *g->terms)))
        return rv_out_of_memory(err);
    for (int i = 0; g->terms && i < g->job.native_chans; i++) {
        rv_term term = rv_term_of(&plan->axes, i / g->job.average, i % g->job.average);
        g->terms[i] = (rv_gpu_term){term.bin, sqrtf(term.weight), term.offset_hz};
    }
    RV_TRY(rv_devices_check(&plan->devices, err));
    for (int device = 0; device < plan->devices.n_gpus; device++)
        RV_TRY(open_device(g, device, err));
    return RV_OK;
}

static void gpu_close(void *state)
{
    gpus *g = state;
    for (int i = 0; i < RV_MAX_GPUS * MAX_STREAMS; i++) {
        lane *l = &g->lanes[i / MAX_STREAMS][i % MAX_STREAMS];
        rv_gpu_stream_free(l->stream);
        free(l->band_starts);
        free(l->gains);
        free(l->phases);
    }
    free(g->terms);
    free(g);
}

const rv_multiplier rv_on_gpu = {gpu_host_bytes, tile_shape, rv_gpu_pinned, rv_gpu_unpin,
                                 gpu_open,       gpu_close,  gpu_compute};
