/* Terms are added into channels first, and then times in order, so a sum does not depend on where
 * its spectra were cut. */
#include "beam/former.h"

#include "base/arith.h"
#include "base/memory.h"
#include "pipeline/baseband.h"

#include <stdlib.h>

enum { CHUNK_BYTES = 128 << 10 }; /* of turns and powers, which then stay in cache */

static size_t padded(int64_t count)
{
    return (size_t)(rv_ceil_div(count, 16) | 1) * 16; /* an odd number of cache lines */
}

static size_t plane_count(const rv_beam_plan *plan)
{
    return (size_t)plan->beams.n_beams * (size_t)plan->beams.n_stokes;
}

static size_t read_chans(const rv_beam_plan *plan)
{
    return (size_t)plan->read_bands * (size_t)plan->axes.n_chans;
}

/* The bytes of one channel in each of the kernels' arrays. */
typedef struct {
    size_t factors, turns, powers;
} chan_bytes;

static chan_bytes chan_bytes_of(const rv_beam_plan *plan)
{
    size_t each = (size_t)(rv_chan_terms(&plan->axes) * plan->axes.n_antennas) * sizeof(float);
    return (chan_bytes){each * (size_t)rv_beam_planes(&plan->gains),
                        each * 2 * (size_t)RV_MAX(plan->n_tied - 1, 0),
                        plane_count(plan) * padded(plan->cell_spectra) * sizeof(float)};
}

/* A transform gives all the channels of a band at once, and a GPU wants them so. */
static int chunk_chans(const rv_beam_plan *plan)
{
    chan_bytes each = chan_bytes_of(plan);
    bool is_whole = plan->axes.spectrum_samples > 1 || plan->devices.n_gpus > 0;
    return (int)rv_clamp(
        is_whole ? INT32_MAX : CHUNK_BYTES / (int64_t)(each.turns + each.powers + each.factors), 1,
        plan->axes.n_chans);
}

double rv_former_bytes(const rv_beam_plan *plan)
{
    const rv_axes *axes = &plan->axes;
    chan_bytes each = chan_bytes_of(plan);
    size_t channeliser = rv_channeliser_bytes(axes, chunk_chans(plan) * axes->average);
    return (double)rv_intake_bytes(plan->source, axes, plan->cell_spectra) + (double)channeliser +
           (double)chunk_chans(plan) * (double)(each.factors + each.turns + each.powers) +
           (double)rv_beam_scratch_bytes(axes->n_antennas) +
           (double)((plane_count(plan) + 1) * read_chans(plan)) *
               (double)(padded(plan->output.tile_integrations) * sizeof(float) + sizeof(double));
}

rv_status rv_former_init(rv_former *f, const rv_beam_plan *plan, int device, rv_error *err)
{
    const rv_axes *axes = &plan->axes;
    size_t n_rows = plane_count(plan) * read_chans(plan), n_chans = (size_t)chunk_chans(plan);
    chan_bytes each = chan_bytes_of(plan);
    *f = (rv_former){plan, .runner = rv_runner_open(plan->kernels, device),
                     .stride = padded(plan->output.tile_integrations)};
    f->factors = rv_mirror_new(&f->runner, n_chans * each.factors);
    f->turns = rv_mirror_new(&f->runner, n_chans * each.turns);
    f->powers = rv_mirror_new(&f->runner, n_chans * each.powers);
    f->scratch = rv_mirror_new(&f->runner, rv_beam_scratch_bytes(axes->n_antennas));
    f->offsets = rv_mirror_new(&f->runner, 2 * (size_t)axes->n_antennas * sizeof(size_t));
    f->block.data =
        rv_buffer_new(rv_intake_bytes(plan->source, axes, plan->cell_spectra) + RV_SLACK_BYTES);
    f->sums = rv_buffer_new(n_rows * f->stride * sizeof *f->sums);
    f->counts = rv_buffer_new(read_chans(plan) * f->stride * sizeof *f->counts);
    f->totals = calloc(n_rows + read_chans(plan), sizeof *f->totals);
    f->inputs = calloc((size_t)rv_axes_n_inputs(axes), sizeof *f->inputs);
    for (int i = 0; f->inputs && i < rv_axes_n_inputs(axes); i++)
        f->inputs[i] = *rv_axes_input(axes, i ^ plan->gains.first_pol);
    f->channeliser =
        rv_channeliser_new(axes, f->inputs, plan->kernels, (int)n_chans * axes->average);
    bool ready = rv_beam_phases_init(&f->phases, plan) &&
                 rv_intake_init(&f->intake, plan->source, axes, plan->options->strict);
    f->block.shifts = f->phases.shifts;
    RV_TRY(rv_runner_finish(&f->runner, err));
    return ready && f->block.data && f->sums && f->counts && f->totals && f->inputs &&
                   f->channeliser
               ? RV_OK
               : rv_out_of_memory(err);
}

void rv_former_free(rv_former *f)
{
    rv_mirror *mirrors[] = {&f->factors, &f->turns,   &f->powers,
                            &f->scratch, &f->samples, &f->offsets};
    for (int i = 0; i < RV_COUNT(mirrors); i++)
        rv_mirror_free(&f->runner, mirrors[i]);
    rv_runner_close(&f->runner);
    rv_beam_phases_free(&f->phases);
    rv_channeliser_free(f->channeliser);
    free(f->intake.group_inputs);
    free(f->block.data);
    free(f->block.losses);
    free(f->inputs);
    free(f->sums);
    free(f->counts);
    free(f->totals);
}

/* The block in hand, and where it lies among the integrations. */
typedef struct {
    int band, first_chan; /* the second is where it starts among the channels of the read */
    int64_t skipped;      /* spectra, from the start of the first integration */
    int64_t each;
} placing;

static void add_times(float *restrict sums, const float *restrict powers, int64_t first, int count,
                      int64_t each, float scale)
{
    for (int t = 0; each == 1 && t < count; t++)
        sums[first + t] = powers[t] * scale;
    for (int64_t t = 0, i = first / each; each > 1 && t < count; i++) {
        float sum = sums[i];
        for (int64_t end = RV_MIN((i + 1) * each - first, count); t < end; t++)
            sum += powers[t] * scale;
        sums[i] = sum;
    }
}

static void add_powers(const rv_former *f, const rv_beam_job *job, placing p, int first_chan)
{
    const rv_beam_plan *plan = f->plan;
    const float *powers = f->powers.host;
    size_t n_chans = (size_t)(job->n_terms / job->average);
    const float *scales =
        plan->gains.scales +
        2 * (((ptrdiff_t)f->phases.block * plan->axes.n_bands + p.band) * plan->axes.n_chans +
             first_chan);
    for (size_t plane = 0; plane < plane_count(plan); plane++) {
        bool is_incoherent = (int)plane / job->n_stokes >= job->n_tied;
        float *sums =
            f->sums + (plane * read_chans(plan) + (size_t)(p.first_chan + first_chan)) * f->stride;
        for (size_t c = 0; c < n_chans; c++, powers += job->power_stride, sums += f->stride)
            add_times(sums, powers, p.skipped, job->n_times, p.each, scales[2 * c + is_incoherent]);
    }
}

static void lend_samples(rv_former *f, const rv_samples *in, rv_beam_job *job)
{
    size_t *offsets = f->offsets.host;
    ptrdiff_t low = PTRDIFF_MAX, high = PTRDIFF_MIN;
    int n = 2 * job->n_antennas, shift = in->n_inputs < n;
    for (int i = 0; i < in->n_inputs; i++) {
        low = RV_MIN(low, (ptrdiff_t)in->offsets[i]);
        high = RV_MAX(high, (ptrdiff_t)in->offsets[i]);
    }
    for (int i = 0; i < n; i++)
        offsets[i] = in->offsets[i >> shift] - (size_t)low;
    size_t bytes = (size_t)(high - low) + (size_t)(in->n_chans - 1) * in->chan_stride +
                   (size_t)(in->n_times - 1) * in->time_stride + rv_sample_bytes(in->type);
    job->data = rv_lend(&f->runner, &f->samples, in->data + low, bytes);
    job->offsets = f->offsets.there;
    rv_push(&f->runner, &f->offsets, 0, (size_t)n * sizeof *offsets);
}

static void form_chunk(rv_former *f, placing p, int first_chan, int n_chans, int64_t n_spectra)
{
    const rv_beam_plan *plan = f->plan;
    const rv_axes *axes = &plan->axes;
    rv_beam_phases_fill(&f->phases, p.band, first_chan, n_chans, f->factors.host, f->turns.host);
    rv_push(&f->runner, &f->factors, 0, f->factors.bytes);
    rv_push(&f->runner, &f->turns, 0, f->turns.bytes);
    rv_channel_range range = {&f->block, axes->bands[p.band], first_chan * axes->average,
                              n_chans * axes->average, f->phases.phases};
    for (int64_t done = 0; done < n_spectra;) {
        rv_samples in = rv_channelise(f->channeliser, range, (rv_span){done, n_spectra});
        rv_beam_job job = {.chan_stride = in.chan_stride,
                           .time_stride = in.time_stride,
                           .sample_bytes = (int)rv_sample_bytes(in.type),
                           .flip = in.flip,
                           .n_antennas = axes->n_antennas,
                           .n_terms = in.n_chans,
                           .n_times = in.n_times,
                           .average = rv_chan_terms(axes),
                           .mixes = plan->gains.mixes,
                           .factors = f->factors.there,
                           .turns = f->turns.there,
                           .n_tied = plan->n_tied,
                           .n_beams = plan->beams.n_beams,
                           .n_stokes = plan->beams.n_stokes,
                           .powers = f->powers.there,
                           .power_stride = padded(in.n_times),
                           .scratch = f->scratch.there};
        lend_samples(f, &in, &job);
        RV_RUN_JOB(&f->runner, beams, &job);
        rv_pull(&f->runner, &f->powers, 0,
                plane_count(plan) * (size_t)n_chans * job.power_stride * sizeof(float));
        add_powers(f, &job, p, first_chan);
        done += in.n_times;
        p.skipped += in.n_times;
    }
}

/* Adds `weight` for each spectrum of some samples of the block. */
static void count_samples(const rv_former *f, placing p, int chan, rv_span samples, double weight)
{
    int64_t length = f->plan->axes.spectrum_samples, each = p.each * length;
    int64_t first = p.skipped * length + samples.first, end = p.skipped * length + samples.end;
    float *counts = f->counts + (size_t)(p.first_chan + chan) * f->stride;
    float scale = (float)(weight / (double)length);
    for (int64_t i = first / each; i * each < end; i++)
        counts[i] += scale * (float)(RV_MIN((i + 1) * each, end) - RV_MAX(i * each, first));
}

static void count_spectra(const rv_former *f, placing p)
{
    const rv_axes *axes = &f->plan->axes;
    const rv_block *block = &f->block;
    int64_t start = rv_block_chans(axes, block, p.band, 0, 1).first;
    for (int chan = 0; chan < axes->n_chans; chan++)
        count_samples(f, p, chan, (rv_span){0, block->n_samples}, rv_axes_chan_takes(axes, chan));
    for (const rv_loss *loss = block->losses; loss && loss < block->losses + block->n_losses;
         loss++) {
        double share = f->plan->gains.group_shares[loss->group];
        int64_t first = RV_MAX(loss->first_chan - start, 0),
                end = RV_MIN(loss->end_chan - start, axes->obs->n_chans);
        if (axes->spectrum_samples > 1)
            for (int chan = 0; first < end && chan < axes->n_chans; chan++)
                count_samples(f, p, chan, loss->samples, -share * rv_axes_chan_takes(axes, chan));
        else
            for (int64_t native = first; native < end; native++)
                if (!axes->left_out[native])
                    count_samples(f, p, (int)native / axes->average, loss->samples, -share);
    }
}

static rv_status form_cell(rv_former *f, int first_band, rv_span spectra, placing p,
                           rv_tally *tally, rv_error *err)
{
    const rv_beam_plan *plan = f->plan;
    const rv_axes *axes = &plan->axes;
    rv_beam_phases_at(&f->phases, spectra.first / plan->cell_spectra);
    RV_TRY(rv_intake_read(&f->intake, first_band, spectra, &f->block, err));
    for (p.band = first_band; p.band < first_band + plan->read_bands;
         p.band++, p.first_chan += axes->n_chans) {
        RV_TRY(rv_intake_tally(&f->intake, &f->block, spectra.first, p.band, 0, axes->n_chans,
                               tally, err));
        if (f->block.empty)
            continue;
        count_spectra(f, p);
        for (int chan = 0, n = chunk_chans(plan); chan < axes->n_chans; chan += n)
            form_chunk(f, p, chan, RV_MIN(n, axes->n_chans - chan), spectra.end - spectra.first);
    }
    return rv_runner_finish(&f->runner, err);
}

/* Moves the lone integration between its floats and its doubles. */
static void carry(rv_former *f, bool is_last)
{
    size_t n_rows = plane_count(f->plan) * read_chans(f->plan);
    for (size_t row = 0; row < n_rows + read_chans(f->plan); row++) {
        float *sum =
            row < n_rows ? f->sums + row * f->stride : f->counts + (row - n_rows) * f->stride;
        f->totals[row] += *sum;
        *sum = is_last ? (float)f->totals[row] : 0;
        f->totals[row] = is_last ? 0 : f->totals[row];
    }
}

rv_status rv_former_run(rv_former *f, int first_band, rv_span spectra, int64_t each,
                        rv_tally *tally, rv_error *err)
{
    const rv_beam_plan *plan = f->plan;
    const rv_span *recorded = plan->axes.recorded;
    size_t row_bytes = read_chans(plan) * f->stride * sizeof(float);
    memset(f->sums, 0, plane_count(plan) * row_bytes);
    memset(f->counts, 0, row_bytes);
    int64_t first = RV_MAX(RV_MAX(spectra.first, recorded->first), plan->corrections.good_spectrum);
    for (int64_t stop = RV_MIN(spectra.end, recorded->end), end; first < stop; first = end) {
        end = RV_MIN((first / plan->cell_spectra + 1) * plan->cell_spectra, stop);
        RV_TRY(form_cell(f, first_band, (rv_span){first, end},
                         (placing){.skipped = first - spectra.first, each}, tally, err));
        if (each > plan->cell_spectra)
            carry(f, end == stop);
    }
    return RV_OK;
}
