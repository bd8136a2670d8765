#include "pipeline/delays.h"

#include <complex.h>
#include <math.h>
#include <stddef.h>

rv_delay_model rv_delay_model_of(const rv_corrections *c)
{
    const rv_obs *obs = c->axes->obs;
    return (rv_delay_model){
        .corrections = c,
        .centre = {.site = obs->site, .dut1_s = obs->dut1_s, .source = c->centre},
        .tracked = {.site = obs->site, .dut1_s = obs->dut1_s, .source = c->tracked}};
}

static void add_direction(rv_delay_model *model, rv_tracker *tracker, rv_instant t, int sign)
{
    rv_frame frame = rv_track(tracker, t);
    for (int i = 0; i < 3; i++)
        model->towards[i] += sign * frame.axes[2][i] / RV_LIGHT_M_S;
}

void rv_delay_model_at(rv_delay_model *model, rv_span spectra)
{
    const rv_corrections *c = model->corrections;
    const rv_axes *axes = c->axes;
    const rv_clock *clock = &axes->obs->clock;
    double n_samples = (double)(spectra.end - spectra.first) * axes->spectrum_samples;
    rv_instant t = rv_instant_plus(
        rv_clock_instant(clock, axes->origin + spectra.first * axes->spectrum_samples),
        n_samples / 2 / rv_clock_rate_hz(clock));
    model->towards[0] = model->towards[1] = model->towards[2] = 0;
    if (c->on[RV_PHASING] && c->is_phased)
        add_direction(model, &model->centre, t, -1);
    if (c->on[RV_PHASING] && c->is_tracked)
        add_direction(model, &model->tracked, t, 1);
}

double rv_delay_s(const rv_delay_model *model, int input)
{
    const rv_corrections *c = model->corrections;
    const double *enu_m = rv_axes_antenna(c->axes, input / c->axes->obs->n_pols)->enu_m;
    double delay_s =
        c->on[RV_CABLE_DELAYS] ? rv_axes_input(c->axes, input)->cable_m / RV_LIGHT_M_S : 0;
    for (int i = 0; c->on[RV_PHASING] && i < 3; i++)
        delay_s += enu_m[i] * model->towards[i];
    return delay_s;
}

static ptrdiff_t place_in_obs(const rv_axes *axes, int input)
{
    return rv_axes_input(axes, input) - axes->obs->inputs;
}

void rv_delay_shifts(const rv_delay_model *model, int *shifts)
{
    const double most = 1 << 20; /* against absurd metadata; the phases make up the rest */
    const rv_axes *axes = model->corrections->axes;
    for (int i = 0; i < rv_axes_n_inputs(axes); i++) {
        double samples = rv_delay_s(model, i) * rv_clock_rate_hz(&axes->obs->clock);
        shifts[place_in_obs(axes, i)] = (int)lround(fmax(fmin(samples, most), -most));
    }
}

rv_phase rv_delay_phase(const rv_delay_model *model, int input, int band, const int *shifts)
{
    const rv_axes *axes = model->corrections->axes;
    double delay_s = rv_delay_s(model, input);
    double turns = axes->obs->bands[axes->bands[band]].first_hz * delay_s;
    int shift = shifts ? shifts[place_in_obs(axes, input)] : 0;
    return (rv_phase){turns - rint(turns), delay_s - shift / rv_clock_rate_hz(&axes->obs->clock)};
}

void rv_fill_gains(const rv_axes *axes, const rv_phase *phases, int first_native, int n_natives,
                   double *gains)
{
    size_t n_inputs = (size_t)rv_axes_n_inputs(axes);
    for (size_t i = 0; i < n_inputs; i++) {
        rv_phase phase = phases ? phases[i] : (rv_phase){0, 0};
        double step_turns = phase.slope_s * axes->native_width_hz;
        double complex gain = cexp(2 * M_PI * I * (phase.turns + first_native * step_turns));
        double complex step = n_natives > 1 ? cexp(2 * M_PI * I * step_turns) : 1;
        for (int k = 0; k < n_natives; k++, gain *= step)
            ((double complex *)gains)[(size_t)k * n_inputs + i] =
                first_native + k < axes->native_chans && !axes->left_out[first_native + k] ? gain
                                                                                           : 0;
    }
}
