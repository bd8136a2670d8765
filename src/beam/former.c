/* Terms are added into channels first, and then times in order, so a sum does not depend on where
 * its spectra were cut. */
#include "beam/former.h"

#include "base/arith.h"
#include "base/memory.h"
#include "pipeline/baseband.h"

#include <stdlib.h>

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

/* The floats of one band in each of the kernels' arrays. */
typedef struct {
    size_t factors, turns, powers;
} band_floats;

static band_floats band_floats_of(const rv_beam_plan *plan)
{
    size_t n_chans = (size_t)plan->axes.n_chans,
           each = n_chans * (size_t)(rv_chan_terms(&plan->axes) * plan->axes.n_antennas);
    return (band_floats){each * (size_t)rv_beam_planes(&plan->gains),
                         each * 2 * (size_t)RV_MAX(plan->n_tied - 1, 0),
                         plane_count(plan) * n_chans * padded(plan->read_spectra)};
}

double rv_former_bytes(const rv_beam_plan *plan)
{
    const rv_axes *axes = &plan->axes;
    band_floats each = band_floats_of(plan);
    return (double)rv_intake_bytes(plan->source, axes, plan->read_spectra) +
           (double)(rv_channeliser_bytes(axes, axes->native_chans) +
                    rv_beam_scratch_bytes(axes->n_antennas)) +
           sizeof(float) *
               (plan->read_bands * (double)(each.factors + each.turns) + (double)each.powers +
                (double)((plane_count(plan) + 1) * read_chans(plan)) *
                    (plan->run_integrations + 2));
}

rv_status rv_former_init(rv_former *f, const rv_beam_plan *plan, int device, rv_error *err)
{
    const rv_axes *axes = &plan->axes;
    band_floats each = band_floats_of(plan);
    *f = (rv_former){plan, .runner = rv_runner_open(plan->kernels, device), .cell = -1,
                     .stride = (plane_count(plan) + 1) * read_chans(plan)};
    f->factors = rv_mirror_new(&f->runner, (size_t)plan->read_bands * each.factors * sizeof(float));
    f->turns = rv_mirror_new(&f->runner, (size_t)plan->read_bands * each.turns * sizeof(float));
    f->powers = rv_mirror_new(&f->runner, each.powers * sizeof(float));
    f->scratch = rv_mirror_new(&f->runner, rv_beam_scratch_bytes(axes->n_antennas));
    f->offsets = rv_mirror_new(&f->runner, 2 * (size_t)axes->n_antennas * sizeof(size_t));
    f->block.data =
        rv_buffer_new(rv_intake_bytes(plan->source, axes, plan->read_spectra) + RV_SLACK_BYTES);
    f->sums = rv_buffer_new((size_t)plan->run_integrations * f->stride * sizeof *f->sums);
    f->totals = calloc(f->stride, sizeof *f->totals);
    f->inputs = calloc((size_t)rv_axes_n_inputs(axes), sizeof *f->inputs);
    for (int i = 0; f->inputs && i < rv_axes_n_inputs(axes); i++)
        f->inputs[i] = *rv_axes_input(axes, i ^ plan->gains.first_pol);
    f->channeliser = rv_channeliser_new(axes, f->inputs, plan->kernels, axes->native_chans);
    bool ready = rv_beam_phases_init(&f->phases, plan) &&
                 rv_intake_init(&f->intake, plan->source, axes, plan->options->strict);
    f->block.shifts = f->phases.shifts;
    RV_TRY(rv_runner_finish(&f->runner, err));
    return ready && f->block.data && f->sums && f->totals && f->inputs && f->channeliser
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
    free(f->totals);
}

/* The block in hand, and where it lies among the integrations. */
typedef struct {
    int band, first_chan; /* the second is where it starts among the channels of the read */
    int64_t skipped;      /* spectra, from the start of the first integration */
    int64_t each;
} placing;

static void add_powers(const rv_former *f, const rv_beam_job *job, placing p)
{
    const rv_beam_plan *plan = f->plan;
    const size_t n_chans = (size_t)plan->axes.n_chans, stride = job->power_stride;
    const float *powers = f->powers.host;
    for (size_t plane = 0; plane < plane_count(plan); plane++, powers += n_chans * stride) {
        const float *restrict scales =
            plan->gains.scales + ((int)plane / job->n_stokes >= job->n_tied) +
            2 * (size_t)(f->phases.block * plan->axes.n_bands + p.band) * n_chans;
        for (size_t t = 0; t < (size_t)job->n_times; t++) {
            float *restrict sums = f->sums +
                                   (size_t)((p.skipped + (int64_t)t) / p.each) * f->stride +
                                   plane * read_chans(plan) + p.first_chan;
            for (size_t c = 0; c < n_chans; c++)
                sums[c] += powers[c * stride + t] * scales[2 * c];
        }
    }
}

static void lend_samples(rv_former *f, const rv_samples *in, rv_beam_job *job)
{
    size_t *offsets = f->offsets.host, last = 0;
    int n = 2 * job->n_antennas;
    for (int i = 0; i < n; i++) {
        offsets[i] = in->offsets[in->n_inputs < n ? i / 2 : i];
        last = RV_MAX(last, offsets[i]);
    }
    last +=
        (size_t)(in->n_chans - 1) * in->chan_stride + (size_t)(in->n_times - 1) * in->time_stride;
    job->data = rv_lend(&f->runner, &f->samples, in->data, last + rv_sample_bytes(in->type));
    job->offsets = f->offsets.there;
    rv_push(&f->runner, &f->offsets, 0, (size_t)n * sizeof *offsets);
}

static void form_band(rv_former *f, placing p, int64_t n_spectra)
{
    const rv_beam_plan *plan = f->plan;
    const rv_axes *axes = &plan->axes;
    const band_floats each = band_floats_of(plan);
    const size_t place = (size_t)(p.band - f->first_band);
    rv_channel_range range = {&f->block, axes->bands[p.band], 0, axes->native_chans,
                              rv_beam_channeliser_phases(&f->phases, p.band)};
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
                           .factors = (float *)f->factors.there + place * each.factors,
                           .turns = (float *)f->turns.there + place * each.turns,
                           .n_tied = plan->n_tied,
                           .n_beams = plan->beams.n_beams,
                           .n_stokes = plan->beams.n_stokes,
                           .powers = f->powers.there,
                           .power_stride = padded(in.n_times),
                           .scratch = f->scratch.there};
        lend_samples(f, &in, &job);
        RV_RUN_JOB(&f->runner, beams, &job);
        rv_pull(&f->runner, &f->powers, 0,
                plane_count(plan) * (size_t)axes->n_chans * job.power_stride * sizeof(float));
        add_powers(f, &job, p);
        done += in.n_times;
        p.skipped += in.n_times;
    }
}

/* Adds `weight` for each native spectrum, of some of the band's, in some samples of the block. */
static void count_samples(const rv_former *f, placing p, rv_span natives, rv_span samples,
                          double weight)
{
    const rv_axes *axes = &f->plan->axes;
    int64_t length = axes->spectrum_samples, each = p.each * length;
    int64_t first = p.skipped * length + samples.first, end = p.skipped * length + samples.end;
    for (int64_t i = first / each; i * each < end; i++) {
        float *counts = rv_former_counts(f, i) + p.first_chan;
        float part =
            (float)(weight * (double)(RV_MIN((i + 1) * each, end) - RV_MAX(i * each, first)) /
                    (double)length);
        for (int64_t chan = natives.first / axes->average, k = natives.first; k < natives.end;
             chan++)
            for (int64_t stop = RV_MIN((chan + 1) * axes->average, natives.end); k < stop; k++)
                counts[chan] += axes->left_out[k] ? 0 : part;
    }
}

static void count_spectra(const rv_former *f, placing p)
{
    const rv_axes *axes = &f->plan->axes;
    const rv_block *block = &f->block;
    const rv_span all = {0, axes->native_chans};
    int64_t start = rv_block_chans(axes, block, p.band, 0, 1).first;
    count_samples(f, p, all, (rv_span){0, block->n_samples}, 1);
    for (size_t i = 0; i < block->n_losses; i++) {
        const rv_loss *loss = &block->losses[i];
        rv_span chans = {RV_MAX(loss->first_chan - start, 0),
                         RV_MIN(loss->end_chan - start, axes->obs->n_chans)};
        if (chans.first < chans.end)
            count_samples(f, p, axes->spectrum_samples > 1 ? all : chans, loss->samples,
                          -f->plan->gains.group_shares[loss->group]);
    }
}

static void enter_cell(rv_former *f, int64_t cell, int first_band)
{
    const band_floats each = band_floats_of(f->plan);
    if (cell == f->cell && first_band == f->first_band)
        return;
    if (cell != f->cell)
        rv_beam_phases_at(&f->phases, cell);
    f->cell = cell;
    f->first_band = first_band;
    for (size_t i = 0; i < (size_t)f->plan->read_bands; i++)
        rv_beam_phases_fill(&f->phases, first_band + (int)i,
                            (float *)f->factors.host + i * each.factors,
                            (float *)f->turns.host + i * each.turns);
    rv_push(&f->runner, &f->factors, 0, f->factors.bytes);
    rv_push(&f->runner, &f->turns, 0, f->turns.bytes);
}

static rv_status form_read(rv_former *f, rv_span spectra, placing p, rv_tally *tally, rv_error *err)
{
    const rv_axes *axes = &f->plan->axes;
    RV_TRY(rv_intake_read(&f->intake, f->first_band, spectra, &f->block, err));
    for (p.band = f->first_band; p.band < f->first_band + f->plan->read_bands;
         p.band++, p.first_chan += axes->n_chans) {
        RV_TRY(rv_intake_tally(&f->intake, &f->block, spectra.first, p.band, 0, axes->n_chans,
                               tally, err));
        if (f->block.empty)
            continue;
        count_spectra(f, p);
        form_band(f, p, spectra.end - spectra.first);
    }
    return rv_runner_finish(&f->runner, err);
}

/* Moves the lone integration between its floats and its doubles. */
static void carry(rv_former *f, bool is_last)
{
    for (size_t i = 0; i < f->stride; i++) {
        f->totals[i] += f->sums[i];
        f->sums[i] = is_last ? (float)f->totals[i] : 0;
        f->totals[i] = is_last ? 0 : f->totals[i];
    }
}

/* Reads lie on a grid within each cell, so an integration is always cut in the same places. */
rv_status rv_former_run(rv_former *f, int first_band, rv_span spectra, int64_t each,
                        rv_tally *tally, rv_error *err)
{
    const rv_beam_plan *plan = f->plan;
    const rv_span *recorded = plan->axes.recorded;
    memset(f->sums, 0,
           (size_t)rv_ceil_div(RV_MAX(spectra.end - spectra.first, 1), each) * f->stride *
               sizeof *f->sums);
    int64_t first = RV_MAX(RV_MAX(spectra.first, recorded->first), plan->corrections.good_spectrum);
    for (int64_t stop = RV_MIN(spectra.end, recorded->end), end; first < stop; first = end) {
        int64_t within = first % plan->cell_spectra, cell_end = first - within + plan->cell_spectra;
        end = RV_MIN(RV_MIN(first - within % plan->read_spectra + plan->read_spectra, cell_end),
                     stop);
        enter_cell(f, first / plan->cell_spectra, first_band);
        RV_TRY(form_read(f, (rv_span){first, end},
                         (placing){.skipped = first - spectra.first, each}, tally, err));
        if (each > plan->cell_spectra && (end == cell_end || end == stop))
            carry(f, end == stop);
    }
    return RV_OK;
}
