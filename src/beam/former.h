/* Reads some spectra of some bands, forms their beams, and adds those up in time. */
#ifndef RV_BEAM_FORMER_H
#define RV_BEAM_FORMER_H

#include "beam/phases.h"
#include "kernels/runner.h"
#include "pipeline/intake.h"

/* Each thread needs its own. */
typedef struct {
    const rv_beam_plan *plan;
    rv_intake intake;
    rv_block block;
    rv_beam_phases phases;
    rv_input *inputs; /* in the kernels' order */
    rv_channeliser *channeliser;
    rv_runner runner;
    rv_mirror factors, turns, powers, scratch, samples, offsets;

    int64_t cell; /* whose factors and turns it holds, for the read that starts with this band: */
    int first_band;

    /* The outcome, for each integration: the sums of powers, [beam][Stokes parameter][channel]; and
     * then the native spectra in them, less what was lost, [channel]. Channels count through the
     * bands of one read. */
    float *sums;
    size_t stride;
    double *totals; /* the same, for an integration that is longer than a cell */
} rv_former;

double rv_former_bytes(const rv_beam_plan *plan);

/* Free it even on failure. Not thread-safe, as FFTW's planner is not. */
rv_status rv_former_init(rv_former *f, const rv_beam_plan *plan, int device, rv_error *err);

/* Makes integrations of `each` spectra, at most the plan's `run_integrations`, of the bands that
 * are read with `first_band`. Spectra that were not recorded, or are spoilt, add nothing. */
rv_status rv_former_run(rv_former *f, int first_band, rv_span spectra, int64_t each,
                        rv_tally *tally, rv_error *err);

static inline float *rv_former_counts(const rv_former *f, int64_t integration)
{
    return f->sums + (size_t)(integration + 1) * f->stride -
           (size_t)(f->plan->read_bands * f->plan->axes.n_chans);
}

void rv_former_free(rv_former *f);

#endif
