#include "beam/phases.h"

#include "base/arith.h"
#include "pipeline/baseband.h"

#include <stdlib.h>
#include <string.h>

bool rv_beam_phases_init(rv_beam_phases *p, const rv_beam_plan *plan)
{
    const rv_obs *obs = plan->axes.obs;
    size_t n = (size_t)plan->axes.n_antennas, n_tied = (size_t)plan->n_tied;
    bool shifts = obs->can_shift && !plan->options->raw;
    bool has_phases = plan->axes.is_centred && plan->corrections.has_delays;
    *p = (rv_beam_phases){plan,
                          rv_delay_model_of(&plan->corrections),
                          calloc(n_tied + 1, sizeof *p->trackers),
                          .delays_s = calloc((n_tied + 2) * n, sizeof *p->delays_s),
                          calloc(4 * n, sizeof *p->phasors),
                          shifts ? calloc(2 * (size_t)obs->n_antennas, sizeof *p->shifts) : NULL,
                          has_phases ? calloc(2 * n, sizeof *p->phases) : NULL};
    for (size_t b = 0; p->trackers && b < n_tied; b++)
        p->trackers[b] =
            (rv_tracker){obs->site, obs->dut1_s, .source = plan->beams.pointings[b].direction};
    return p->trackers && p->delays_s && p->phasors && !shifts == !p->shifts &&
           !has_phases == !p->phases;
}

void rv_beam_phases_free(rv_beam_phases *p)
{
    free(p->trackers);
    free(p->delays_s);
    free(p->phasors);
    free(p->shifts);
    free(p->phases);
}

/* A lone polarisation is given twice, and has no gain the second time. */
static int input_of(const rv_beam_plan *plan, int column)
{
    return plan->axes.obs->n_pols == 1 ? column / 2 : column ^ plan->gains.first_pol;
}

static void aim_beams(rv_beam_phases *p, rv_instant t)
{
    const rv_axes *axes = &p->plan->axes;
    const rv_frame first = rv_track(&p->trackers[0], t);
    double *delay_s = p->delays_s + 2 * (ptrdiff_t)axes->n_antennas;
    for (int b = 1; b < p->plan->n_tied; b++) {
        const rv_frame own = rv_track(&p->trackers[b], t);
        for (int a = 0; a < axes->n_antennas; a++, delay_s++) {
            const double *enu_m = rv_axes_antenna(axes, a)->enu_m;
            *delay_s = 0;
            for (int i = 0; i < 3; i++)
                *delay_s += enu_m[i] * (first.axes[2][i] - own.axes[2][i]) / RV_LIGHT_M_S;
        }
    }
}

void rv_beam_phases_at(rv_beam_phases *p, int64_t cell)
{
    const rv_beam_plan *plan = p->plan;
    const rv_axes *axes = &plan->axes;
    const rv_clock *clock = &axes->obs->clock;
    int64_t first = cell * plan->cell_spectra, length = plan->cell_spectra * axes->spectrum_samples;
    rv_instant t = rv_instant_plus(rv_clock_instant(clock, axes->origin + cell * length),
                                   (double)length / 2 / rv_clock_rate_hz(clock));
    p->block = (int)rv_clamp(rv_calibration_block(&plan->corrections.calibration, t) -
                                 plan->gains.first_block,
                             0, plan->gains.n_blocks - 1);
    rv_delay_model_at(&p->model, (rv_span){first, first + plan->cell_spectra});
    if (p->shifts)
        rv_delay_shifts(&p->model, p->shifts);
    for (int i = 0; i < 2 * axes->n_antennas; i++)
        p->delays_s[i % 2 * axes->n_antennas + i / 2] = rv_delay_s(&p->model, input_of(plan, i));
    if (plan->n_tied > 1)
        aim_beams(p, t);
}

static void turn_plane(const float *restrict from, const float *restrict cosines,
                       const float *restrict sines, size_t n, float *restrict to)
{
    for (size_t a = 0; a < n; a++) {
        to[a] = from[a] * cosines[a] - from[n + a] * sines[a];
        to[n + a] = from[a] * sines[a] + from[n + a] * cosines[a];
    }
}

static void fill_factors(const rv_beam_phases *p, const float *gains, rv_term term, double hz,
                         float *out)
{
    const rv_beam_plan *plan = p->plan;
    size_t n = (size_t)plan->axes.n_antennas, n_planes = (size_t)rv_beam_planes(&plan->gains);
    if (term.weight == 0) {
        memset(out, 0, n_planes * n * sizeof *out);
    } else if (p->phases || !plan->corrections.has_delays) {
        memcpy(out, gains, n_planes * n * sizeof *out);
    } else {
        plan->kernels->gridding->screen(hz, p->delays_s, 2 * n, p->phasors, p->phasors + 2 * n);
        for (size_t pair = 0; pair < n_planes / 2; pair++) {
            const float *cosines = p->phasors + (pair % 2 ^ pair / 2) * n;
            turn_plane(gains + 2 * pair * n, cosines, cosines + 2 * n, n, out + 2 * pair * n);
        }
    }
}

void rv_beam_phases_fill(rv_beam_phases *p, int band, float *factors, float *turns)
{
    const rv_beam_plan *plan = p->plan;
    const rv_axes *axes = &plan->axes;
    size_t n_factors = (size_t)rv_beam_planes(&plan->gains) * (size_t)axes->n_antennas;
    size_t n_turns = (size_t)RV_MAX(plan->n_tied - 1, 0) * (size_t)axes->n_antennas;
    for (int chan = 0; chan < axes->n_chans; chan++) {
        size_t cell =
            (size_t)(p->block * axes->n_bands + band) * (size_t)axes->n_chans + (size_t)chan;
        for (int i = 0; i < rv_chan_terms(axes); i++, factors += n_factors, turns += 2 * n_turns) {
            rv_term term = rv_term_of(axes, chan, i);
            double hz = axes->obs->bands[axes->bands[band]].first_hz + term.offset_hz;
            fill_factors(p, plan->gains.factors + cell * n_factors, term, hz, factors);
            if (n_turns > 0)
                plan->kernels->gridding->screen(hz, p->delays_s + 2 * (ptrdiff_t)axes->n_antennas,
                                                n_turns, turns, turns + n_turns);
        }
    }
}

const rv_phase *rv_beam_channeliser_phases(rv_beam_phases *p, int band)
{
    for (int i = 0; p->phases && i < rv_axes_n_inputs(&p->plan->axes); i++)
        p->phases[i] = rv_delay_phase(&p->model, i ^ p->plan->gains.first_pol, band, p->shifts);
    return p->phases;
}
