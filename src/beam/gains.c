/* Weights, flags, digital gains, the passband and solutions, as one matrix for each antenna. */
#include "beam/plan.h"

#include "base/arith.h"
#include "base/host.h"

#include <math.h>
#include <stdlib.h>

static size_t cell_count(const rv_beam_plan *plan)
{
    return (size_t)plan->gains.n_blocks * (size_t)rv_beam_chans(plan);
}

double rv_beam_gains_bytes(const rv_beam_plan *plan)
{
    return (double)cell_count(plan) * (rv_beam_planes(&plan->gains) * plan->axes.n_antennas + 2) *
           sizeof(float);
}

static double weight_of(const rv_beam_plan *plan, int antenna)
{
    bool is_flagged =
        plan->corrections.on[RV_FLAG_TILES] && rv_axes_antenna(&plan->axes, antenna)->flagged;
    return is_flagged ? 0 : plan->gains.weights[plan->axes.antennas[antenna]];
}

static double input_gain(const rv_beam_plan *plan, int chan, int antenna, int pol)
{
    const rv_axes *axes = &plan->axes;
    const rv_obs *obs = axes->obs;
    const rv_corrections *c = &plan->corrections;
    if (pol >= obs->n_pols)
        return 0;
    double gain = c->on[RV_PASSBAND] ? 1 / sqrt(c->passband[chan % axes->n_chans]) : 1;
    if (c->on[RV_DIGITAL_GAINS])
        gain /= obs->needs.digital_gains[(axes->bands[chan / axes->n_chans] * obs->n_antennas +
                                          axes->antennas[antenna]) *
                                             obs->n_pols +
                                         pol];
    return isfinite(gain) ? gain : 0;
}

/* Gives false if no antenna has weight. */
static bool fill_chan(const rv_beam_plan *plan, int block, int chan, float *factors,
                      float scales[2])
{
    static const double unit[8] = {1, 0, 0, 0, 0, 0, 1, 0};
    const rv_corrections *c = &plan->corrections;
    const int n = plan->axes.n_antennas;
    double sum = 0, squares = 0;
    for (int a = 0; a < n && !c->flagged_chans[chan % plan->axes.n_chans]; a++) {
        const double *jones =
            c->on[RV_SOLUTIONS] ? rv_calibration_jones(&c->calibration, block, a, chan) : unit;
        double weight = jones ? weight_of(plan, a) : 0;
        for (int plane = 0; weight > 0 && plane < rv_beam_planes(&plan->gains); plane++) {
            int to = plane / 2 % 2 ^ plan->gains.first_pol, from = to ^ plane / 4;
            factors[plane * n + a] = (float)(weight * jones[4 * to + 2 * from + plane % 2] *
                                             input_gain(plan, chan, a, from));
        }
        sum += weight;
        squares += weight * weight;
    }
    scales[0] = sum > 0 ? (float)(1 / (sum * sum)) : 0;
    scales[1] = sum > 0 ? (float)(1 / squares) : 0;
    return sum > 0;
}

static void share_noise(rv_beam_plan *plan)
{
    const rv_axes *axes = &plan->axes;
    double total = 0;
    for (int i = 0; i < rv_axes_n_inputs(axes); i++)
        total += pow(weight_of(plan, i / axes->obs->n_pols), 2);
    for (int i = 0; i < rv_axes_n_inputs(axes); i++)
        plan->gains.group_shares[rv_axes_input(axes, i)->loss_group] +=
            pow(weight_of(plan, i / axes->obs->n_pols), 2) / total;
}

static rv_status allocate(rv_beam_plan *plan, rv_error *err)
{
    const rv_axes *axes = &plan->axes;
    const rv_calibration *calibration = &plan->corrections.calibration;
    rv_beam_gains *g = &plan->gains;
    g->mixes = plan->corrections.on[RV_SOLUTIONS];
    g->first_pol = axes->obs->n_pols == 2 && *axes->obs->feeds == 'X' &&
                   fabs(axes->obs->feed_angle_rad[0]) > fabs(axes->obs->feed_angle_rad[1]);
    g->first_block = rv_calibration_block(calibration, rv_axes_start(axes, 0));
    g->n_blocks =
        rv_calibration_block(calibration, rv_axes_middle(axes, axes->n_integrations - 1)) -
        g->first_block + 1;
    if (rv_beam_gains_bytes(plan) > rv_host_memory_limit(plan->options->memory_bytes))
        return rv_fail(
            err, RV_USAGE,
            "this job's gains need %s of memory. Raise --memory, or ask for fewer channels.",
            rv_quantity_label(rv_beam_gains_bytes(plan), RV_BYTES).text);
    g->factors =
        calloc(cell_count(plan) * (size_t)(rv_beam_planes(g) * axes->n_antennas), sizeof(float));
    g->scales = calloc(2 * cell_count(plan), sizeof *g->scales);
    g->weights = calloc((size_t)axes->obs->n_antennas, sizeof *g->weights);
    g->group_shares = calloc((size_t)axes->obs->n_loss_groups, sizeof *g->group_shares);
    plan->is_flagged = calloc((size_t)rv_beam_chans(plan), sizeof *plan->is_flagged);
    return g->factors && g->scales && g->weights && g->group_shares && plan->is_flagged
               ? RV_OK
               : rv_out_of_memory(err);
}

rv_status rv_beam_gains_make(rv_beam_plan *plan, const char *weights_path, rv_error *err)
{
    rv_beam_gains *g = &plan->gains;
    RV_TRY(allocate(plan, err));
    for (int a = 0; a < plan->axes.obs->n_antennas; a++)
        g->weights[a] = 1;
    if (weights_path)
        RV_TRY(rv_weights_read(g->weights, plan->axes.obs, weights_path, err));
    int n_chans = rv_beam_chans(plan), n_used = 0;
    for (int chan = 0; chan < n_chans; chan++) {
        bool is_used = false;
        for (ptrdiff_t b = 0, cell = chan; b < g->n_blocks; b++, cell += n_chans)
            is_used |= fill_chan(plan, g->first_block + (int)b, chan,
                                 g->factors + cell * rv_beam_planes(g) * plan->axes.n_antennas,
                                 g->scales + 2 * cell);
        plan->is_flagged[n_chans - 1 - chan] = !is_used;
        n_used += is_used;
    }
    if (n_used == 0)
        return rv_fail(err, RV_USAGE,
                       "%s: every selected antenna or channel is flagged, or has no weight or "
                       "solution. Select others, or give --no-flag-tiles or --no-flag-centre.",
                       plan->source->name);
    share_noise(plan);
    return RV_OK;
}

void rv_beam_gains_free(rv_beam_gains *gains)
{
    free(gains->factors);
    free(gains->scales);
    free(gains->weights);
    free(gains->group_shares);
}
