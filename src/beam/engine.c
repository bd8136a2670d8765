#include "beam/engine.h"

#include "base/arith.h"
#include "base/memory.h"
#include "beam/former.h"
#include "kernels/check_pulsar.h"

#include <math.h>
#include <stdlib.h>

/* A sample that has less of its data than this is replaced by its channel's mean. */
static const float LEAST_VALID = 0.05f;

typedef struct {
    rv_former former;
    rv_tile tile;
    rv_tally tally;
    float *scales, *fills; /* [channel of a read], for the integration in hand */
    float *leasts;         /* of its counts */
} worker;

typedef struct {
    rv_beam_plan *plan;
    worker *workers;
    const rv_stint *stint;
} engine;

static size_t tile_bytes(const rv_beam_plan *plan)
{
    const rv_layout *layout = &plan->division.first.sink->layout;
    return rv_tile_values(&plan->output, layout) * rv_layout_value_bytes(layout);
}

double rv_beam_engine_bytes(const rv_beam_plan *plan)
{
    return RV_PROGRAM_BYTES + plan->source->memory_bytes + plan->division.memory_bytes +
           rv_beam_gains_bytes(plan) + 64.0 * plan->beams.n_beams * rv_beam_chans(plan) +
           plan->n_workers * (rv_former_bytes(plan) + (double)tile_bytes(plan));
}

/* Where a channel of a read lies in the files, which have the highest first. */
static size_t stored_chan(const rv_beam_plan *plan, int first_band, int chan)
{
    return (size_t)(rv_beam_chans(plan) - 1 - first_band * plan->axes.n_chans - chan);
}

/* These take the channels of a read, and put them the other way round from `out` down. */
static void put_floats(float *restrict out, const float *restrict powers, ptrdiff_t count)
{
    for (ptrdiff_t c = 0; c < count; c++)
        out[-c] = powers[c];
}

static void put_codes(uint8_t *restrict out, const float *restrict powers, ptrdiff_t count,
                      const float *restrict means, const float *restrict steps, float has_mean)
{
    enum { RUN = 128 };
    for (ptrdiff_t first = 0; first < count; first += RUN) {
        int32_t codes[RUN];
        ptrdiff_t n = RV_MIN(RUN, count - first);
        for (ptrdiff_t i = 0, c = first; i < n; i++, c++) {
            float code = (powers[c] - has_mean * means[-c]) / steps[-c] + (RV_MEAN_CODE + 0.5f);
            code = __builtin_isgreater(code, 0.0f) ? code : 0;
            codes[i] = (int32_t)(__builtin_isless(code, 255.0f) ? code : 255);
        }
        for (ptrdiff_t i = 0; i < n; i++)
            out[-first - i] = (uint8_t)codes[i];
    }
}

/* Circular feeds give the kernels' second, third and fourth as V, Q and U. */
static void deliver_planes(const engine *e, const worker *w, int first_band, float *restrict powers,
                           size_t integration)
{
    const rv_beam_plan *plan = e->plan;
    const size_t n_chans = (size_t)rv_beam_chans(plan), n_stokes = (size_t)plan->beams.n_stokes;
    const size_t top = stored_chan(plan, first_band, 0),
                 length = (size_t)e->stint->sink->output->tile_integrations;
    const ptrdiff_t n = (ptrdiff_t)plan->read_bands * plan->axes.n_chans;
    const float *restrict scales = w->scales, *restrict fills = w->fills;
    for (size_t plane = 0; plane < (size_t)plan->beams.n_beams * n_stokes; plane++, powers += n) {
        size_t beam = plane / n_stokes, stokes = plane % n_stokes;
        const float *restrict means = plan->means + beam * n_chans + top, has_mean = stokes ? 0 : 1;
        for (ptrdiff_t c = 0; c < n; c++)
            powers[c] = powers[c] * scales[c] + has_mean * fills[c] * means[-c];
        stokes = stokes && *plan->axes.obs->feeds == 'R' ? (stokes + 1) % 3 + 1 : stokes;
        size_t at = ((beam * length + integration) * n_stokes + stokes) * n_chans + top;
        if (plan->beams.bits == 8)
            put_codes((uint8_t *)w->tile.values + at, powers, n, means,
                      plan->steps + beam * n_chans + top, has_mean);
        else
            put_floats((float *)w->tile.values + at, powers, n);
    }
}

/* What is left of a sample is scaled up, so that a loss does not change the level of the noise. */
static void deliver(const engine *e, const worker *w, int first_band, int first, int count)
{
    const float length = (float)e->plan->axes.spectrum_samples;
    float *restrict scales = w->scales, *restrict fills = w->fills;
    for (int i = 0; i < count; i++) {
        const float *counts = rv_former_counts(&w->former, i);
        for (int c = 0, n = e->plan->read_bands * e->plan->axes.n_chans; c < n; c++) {
            float is_valid = __builtin_isgreater(counts[c], w->leasts[c]) ? 1 : 0;
            fills[c] = 1 - is_valid;
            scales[c] = is_valid / ((counts[c] * is_valid + fills[c]) * length);
        }
        deliver_planes(e, w, first_band, w->former.sums + (size_t)i * w->former.stride,
                       (size_t)first + (size_t)i);
    }
}

/* A unit reads as it goes, so all its work is done in the scheduler's first step. */
static rv_status make_tile(void *context, int index, int64_t unit, rv_error *err)
{
    const engine *e = context;
    const rv_axes *axes = &e->plan->axes;
    worker *w = &e->workers[index];
    int length = e->stint->sink->output->tile_integrations;
    w->tally = (rv_tally){0};
    w->tile.first_integration =
        e->stint->integrations.first + (e->stint->first_tile + unit) * length;
    w->tile.n_integrations =
        (int)RV_MIN(length, e->stint->integrations.end - w->tile.first_integration);
    for (int band = 0; band < axes->n_bands; band += e->plan->read_bands) {
        for (int done = 0, count; done < w->tile.n_integrations; done += count) {
            int64_t first =
                (axes->steps->first + w->tile.first_integration + done) * axes->n_spectra;
            count = RV_MIN(e->plan->run_integrations, w->tile.n_integrations - done);
            RV_TRY(rv_former_run(&w->former, band,
                                 (rv_span){first, first + count * axes->n_spectra}, axes->n_spectra,
                                 &w->tally, err));
            deliver(e, w, band, done, count);
        }
    }
    return RV_OK;
}

static void compute_nothing(void *context, int worker_index, int slot, int64_t unit)
{
    (void)context, (void)worker_index, (void)slot, (void)unit;
}

static rv_status write_tile(void *context, int index, int64_t unit, rv_error *err)
{
    (void)unit;
    const engine *e = context;
    return e->stint->sink->ops->write(e->stint->sink, &e->workers[index].tile, err);
}

static rv_status run_stint(void *context, const rv_stint *stint, rv_error *err)
{
    engine *e = context;
    e->stint = stint;
    int64_t n_tiles = rv_ceil_div(stint->integrations.end - stint->integrations.first,
                                  stint->sink->output->tile_integrations);
    return rv_schedule_run(&(rv_schedule){n_tiles - stint->first_tile, e->plan->n_workers,
                                          e->plan->n_workers, e, make_tile, compute_nothing,
                                          write_tile, stint->progress, stint->done / stint->share,
                                          1 / stint->share, NULL},
                           err);
}

/* A step is 1/16 of the radiometer's noise. Where that is slight, it grows up to the whole of the
 * noise, to leave room for the level to drift by a quarter. */
static void set_level(rv_beam_plan *plan, int beam, size_t chan, double mean)
{
    const rv_axes *axes = &plan->axes;
    double n_inputs = beam < plan->n_tied ? axes->obs->n_pols : rv_axes_n_inputs(axes);
    double sigma = mean / sqrt(n_inputs * (double)axes->n_spectra * axes->average);
    size_t at = (size_t)beam * (size_t)rv_beam_chans(plan) + chan;
    plan->means[at] = (float)mean;
    plan->steps[at] = mean > 1e-30 ? (float)fmax(sigma / 16, fmin(mean / 512, sigma)) : 1;
}

/* Sets the levels of those channels of a read that have none yet, and counts those left without. */
static int take_levels(rv_beam_plan *plan, const rv_former *f, int first_band, int64_t n_spectra)
{
    int n_chans = plan->read_bands * plan->axes.n_chans, n_left = 0;
    for (int chan = 0; chan < n_chans; chan++) {
        size_t at = stored_chan(plan, first_band, chan);
        double count = rv_former_counts(f, 0)[chan];
        bool has_data = count > LEAST_VALID * (double)n_spectra * plan->axes.average;
        if (plan->means[at] > 0)
            continue;
        n_left += !has_data && !plan->is_flagged[at];
        for (int beam = 0; beam < plan->beams.n_beams; beam++) {
            size_t row = (size_t)(beam * plan->beams.n_stokes) * (size_t)n_chans + (size_t)chan;
            set_level(plan, beam, at,
                      has_data ? f->sums[row] / count / plan->axes.spectrum_samples : 0);
        }
    }
    return n_left;
}

/* Every shard and every resumed run finds the same levels, from the first sound data of the job. */
static rv_status find_levels(rv_beam_plan *plan, rv_former *f, rv_error *err)
{
    enum { LEAST_SPECTRA = 256, MOST_SPECTRA = 4096, N_PLACES = 16 };
    const rv_span *recorded = plan->axes.recorded;
    int64_t start = rv_clamp(plan->corrections.good_spectrum, recorded->first, recorded->end);
    int64_t length =
        rv_clamp(RV_MIN(plan->axes.n_spectra, MOST_SPECTRA) * 4, LEAST_SPECTRA, MOST_SPECTRA);
    for (int band = 0; band < plan->axes.n_bands; band += plan->read_bands) {
        for (int place = 0, n_left = 1; place < N_PLACES && n_left > 0; place++) {
            int64_t first = start + (recorded->end - start) / N_PLACES * place;
            rv_span spectra = {first, RV_MIN(first + length, recorded->end)};
            rv_tally tally = {0};
            RV_TRY(rv_former_run(f, band, spectra, length, &tally, err));
            if (tally.lost[RV_LOST_READ_ERROR] > 0)
                return rv_fail(err, RV_IO,
                               "%s: the data that set the beams' levels cannot be read. Check the "
                               "disk, or choose another --start.",
                               plan->source->name);
            n_left = take_levels(plan, f, band, spectra.end - spectra.first);
        }
    }
    return RV_OK;
}

static rv_status init_engine(engine *e, rv_error *err)
{
    const rv_beam_plan *plan = e->plan;
    int n_gpus = plan->devices.n_gpus;
    RV_TRY(rv_check_pulsar_devices(&plan->devices, err));
    if (!(e->workers = calloc((size_t)plan->n_workers, sizeof *e->workers)))
        return rv_out_of_memory(err);
    for (int i = 0; i < plan->n_workers; i++) {
        worker *w = &e->workers[i];
        RV_TRY(rv_former_init(&w->former, plan, n_gpus ? i % n_gpus : RV_ON_CPU, err));
        w->tile = (rv_tile){.values = rv_buffer_zeroed(tile_bytes(plan)), .tally = &w->tally};
        ptrdiff_t n_chans = (ptrdiff_t)plan->read_bands * plan->axes.n_chans;
        w->scales = calloc(3 * (size_t)n_chans, sizeof *w->scales);
        if (!w->tile.values || !w->scales)
            return rv_out_of_memory(err);
        w->fills = w->scales + n_chans;
        w->leasts = w->fills + n_chans;
        for (int c = 0; c < n_chans; c++)
            w->leasts[c] = LEAST_VALID * (float)plan->axes.n_spectra *
                           (float)rv_axes_chan_takes(&plan->axes, c % plan->axes.n_chans);
    }
    return find_levels(e->plan, &e->workers->former, err);
}

rv_status rv_beam(rv_beam_plan *plan, rv_progress *progress, rv_tally *tally, rv_error *err)
{
    engine e = {.plan = plan};
    rv_status st = plan->division.n_pieces > 0 ? init_engine(&e, err) : RV_OK;
    if (st == RV_OK)
        st = rv_division_run(&plan->division, run_stint, &e, progress, tally, err);
    for (worker *w = e.workers; w && w < e.workers + plan->n_workers; w++) {
        rv_former_free(&w->former);
        free(w->tile.values);
        free(w->scales);
    }
    free(e.workers);
    return st;
}
