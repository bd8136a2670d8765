#include "obs/axes.h"

#include "base/arith.h"

#include <math.h>
#include <stdlib.h>

int rv_axes_n_inputs(const rv_axes *axes)
{
    return axes->n_antennas * axes->obs->n_pols;
}

const rv_input *rv_axes_input(const rv_axes *axes, int input)
{
    int n_pols = axes->obs->n_pols;
    return &axes->obs->inputs[axes->antennas[input / n_pols] * n_pols + input % n_pols];
}

const rv_antenna *rv_axes_antenna(const rv_axes *axes, int antenna)
{
    return &axes->obs->antennas[axes->antennas[antenna]];
}

rv_span rv_axes_samples(const rv_axes *axes, int64_t integration)
{
    const rv_span *run = axes->steps;
    for (; integration >= run->end - run->first; run++)
        integration -= run->end - run->first;
    int64_t length = axes->n_spectra * axes->spectrum_samples;
    int64_t first = axes->origin + (run->first + integration) * length;
    return (rv_span){first, first + length};
}

double rv_axes_integration_s(const rv_axes *axes)
{
    return (double)(axes->n_spectra * axes->spectrum_samples) / rv_clock_rate_hz(&axes->obs->clock);
}

int rv_axes_chan_natives(const rv_axes *axes, int chan)
{
    return RV_MIN(axes->average, axes->native_chans - chan * axes->average);
}

int rv_axes_chan_takes(const rv_axes *axes, int chan)
{
    int n_natives = rv_axes_chan_natives(axes, chan), n_taken = n_natives;
    for (int i = 0; axes->left_out && i < n_natives; i++)
        n_taken -= axes->left_out[chan * axes->average + i];
    return n_taken;
}

float rv_axes_chan_weight(const rv_axes *axes, int chan)
{
    return (float)((double)rv_axes_chan_takes(axes, chan) / rv_axes_chan_natives(axes, chan));
}

const rv_axes_scan *rv_axes_scan_of(const rv_axes *axes, int64_t integration)
{
    int low = 0, high = axes->vlbi->n_scans;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        *(integration < axes->vlbi->scans[middle].first_integration ? &high : &low) = middle;
    }
    return &axes->vlbi->scans[low];
}

rv_instant rv_axes_start(const rv_axes *axes, int64_t integration)
{
    if (!axes->vlbi)
        return rv_clock_instant(&axes->obs->clock, rv_axes_samples(axes, integration).first);
    const rv_axes_scan *scan = rv_axes_scan_of(axes, integration);
    return rv_instant_plus(scan->start,
                           (double)(integration - scan->first_integration + scan->n_skipped) *
                               rv_axes_integration_s(axes));
}

rv_instant rv_axes_middle(const rv_axes *axes, int64_t integration)
{
    return rv_instant_plus(rv_axes_start(axes, integration), rv_axes_integration_s(axes) / 2);
}

double rv_axes_chan_centre_hz(const rv_axes *axes, int band, int chan)
{
    double first_hz = axes->obs->bands[axes->bands[band]].first_hz;
    if (isnan(first_hz))
        first_hz = (double)axes->bands[band] * axes->native_chans * axes->native_width_hz;
    double middle = chan * axes->average + (rv_axes_chan_natives(axes, chan) - 1) / 2.0;
    if (axes->is_centred)
        middle = (chan - (axes->n_chans >> 1)) * axes->average;
    return first_hz + middle * axes->native_width_hz;
}

void rv_axes_free(rv_axes *axes)
{
    free(axes->antennas);
    free(axes->bands);
    free(axes->left_out);
    free(axes->taps);
    free(axes->steps);
    free(axes->recorded);
}
