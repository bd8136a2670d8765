#include "pipeline/intake.h"

#include "base/arith.h"
#include "pipeline/baseband.h"
#include "pipeline/job.h"

#include <stdlib.h>

bool rv_intake_init(rv_intake *intake, const rv_source *source, const rv_axes *axes, bool is_strict)
{
    *intake = (rv_intake){source, axes, is_strict,
                          calloc((size_t)axes->obs->n_loss_groups, sizeof *intake->group_inputs)};
    for (int i = 0; intake->group_inputs && i < rv_axes_n_inputs(axes); i++)
        intake->group_inputs[rv_axes_input(axes, i)->loss_group]++;
    return intake->group_inputs;
}

size_t rv_intake_bytes(const rv_source *source, const rv_axes *axes, int64_t n_spectra)
{
    return source->ops->block_bytes(source, n_spectra * axes->spectrum_samples +
                                                2 * rv_filter_margin(axes));
}

static void hide_margins(rv_block *block, int64_t margin)
{
    size_t n_kept = 0;
    block->n_samples -= 2 * margin;
    block->first_bit += (size_t)margin * block->time_bits;
    for (size_t i = 0; i < block->n_losses; i++) {
        rv_loss loss = block->losses[i];
        loss.samples = (rv_span){RV_MAX(loss.samples.first - margin, 0),
                                 RV_MIN(loss.samples.end - margin, block->n_samples)};
        if (loss.samples.first < loss.samples.end)
            block->losses[n_kept++] = loss;
    }
    block->n_losses = n_kept;
}

rv_status rv_intake_read(const rv_intake *intake, int band, rv_span spectra, rv_block *block,
                         rv_error *err)
{
    const rv_axes *axes = intake->axes;
    int64_t margin = rv_filter_margin(axes);
    rv_span samples = {axes->origin + spectra.first * axes->spectrum_samples - margin,
                       axes->origin + spectra.end * axes->spectrum_samples + margin};
    RV_TRY(rv_source_read(intake->source, axes->bands[band], samples, block, err));
    hide_margins(block, margin);
    return RV_OK;
}

rv_span rv_block_chans(const rv_axes *axes, const rv_block *block, int band, int first, int count)
{
    int64_t start = (int64_t)(axes->bands[band] - block->first_band) * axes->obs->n_chans;
    if (axes->spectrum_samples > 1)
        return (rv_span){start, start + 1};
    return (rv_span){start + (int64_t)first * axes->average,
                     start + RV_MIN((int64_t)(first + count) * axes->average, axes->native_chans)};
}

/* Whether a loss is only of what shifts, ours or the recorder's, reach for at an end of the
 * selection. */
static bool is_overreach(const rv_axes *axes, const rv_block *block, int64_t start,
                         const rv_loss *loss)
{
    enum { REACH = 256 }; /* samples; 60 km at the MWA's rate */
    int64_t length = axes->spectrum_samples;
    bool no_file = loss->cause == RV_LOST_ABSENT_FILE || loss->cause == RV_LOST_SHORT_FILE;
    bool at_an_end =
        start + loss->samples.end <= axes->recorded[0].first * length + REACH ||
        start + loss->samples.first >= axes->recorded[axes->n_recorded - 1].end * length - REACH;
    return loss->cause == RV_PAST_THE_ENDS ||
           (block->shifts && no_file && at_an_end &&
            loss->samples.end - loss->samples.first < block->n_samples);
}

rv_status rv_intake_tally(const rv_intake *intake, const rv_block *block, int64_t first_spectrum,
                          int band, int first_chan, int n_chans, rv_tally *tally, rv_error *err)
{
    const rv_axes *axes = intake->axes;
    int64_t start = first_spectrum * axes->spectrum_samples;
    rv_span ours = rv_block_chans(axes, block, band, first_chan, n_chans);
    tally->total += (double)((ours.end - ours.first) * block->n_samples) * rv_axes_n_inputs(axes);
    for (size_t i = 0; i < block->n_losses; i++) {
        const rv_loss *loss = &block->losses[i];
        int64_t n_lost = RV_MIN(loss->end_chan, ours.end) - RV_MAX(loss->first_chan, ours.first);
        int n_inputs = intake->group_inputs[loss->group];
        if (n_lost <= 0 || n_inputs == 0 || is_overreach(axes, block, start, loss))
            continue;
        if (intake->is_strict)
            return rv_job_refuse_loss(intake->source, axes->obs->bands[axes->bands[band]].id,
                                      axes->origin + start + loss->samples.first, loss->cause, err);
        tally->lost[loss->cause] +=
            (double)(n_lost * (loss->samples.end - loss->samples.first)) * n_inputs;
    }
    return RV_OK;
}
