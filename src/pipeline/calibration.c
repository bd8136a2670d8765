#include "pipeline/calibration.h"

#include "base/arith.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

/* By name if the file has names, or else in the order of the whole array or of the selection. */
static rv_status match_antennas(rv_calibration *c, const char *path, const rv_axes *axes,
                                rv_error *err)
{
    const rv_solutions *s = &c->solutions;
    bool has_all = s->n_antennas == axes->obs->n_antennas;
    if (!s->names && !has_all && s->n_antennas != axes->n_antennas)
        return rv_fail(err, RV_INPUT,
                       "%s: it has solutions for %d antennas, but the observation has %d. Give "
                       "those of the same array.",
                       path, s->n_antennas, axes->obs->n_antennas);
    int n_matched = 0;
    for (int a = 0; a < axes->n_antennas; a++) {
        c->antennas[a] = s->names ? -1 : has_all ? axes->antennas[a] : a;
        for (int i = 0; s->names && i < s->n_antennas; i++)
            if (strcasecmp(s->names[i], rv_axes_antenna(axes, a)->name) == 0)
                c->antennas[a] = i;
        n_matched += c->antennas[a] >= 0;
    }
    if (n_matched == 0)
        return rv_fail(err, RV_INPUT,
                       "%s: it has no solutions for any selected antenna, such as %s. Give those "
                       "of the same array.",
                       path, rv_axes_antenna(axes, 0)->name);
    return RV_OK;
}

/* The least distance between the solutions' channels, or a band's width if there is only one. */
static double spacing_hz(const rv_solutions *s, double band_hz)
{
    double least = band_hz;
    for (int i = 1; i < s->n_chans; i++)
        if (s->freqs_hz[i] != s->freqs_hz[i - 1])
            least = fmin(least, fabs(s->freqs_hz[i] - s->freqs_hz[i - 1]));
    return least;
}

static int nearest_chan(const rv_solutions *s, double hz, double width_hz)
{
    int nearest = -1;
    double least = 0.5001 * width_hz;
    for (int i = 0; i < s->n_chans; i++) {
        if (fabs(s->freqs_hz[i] - hz) <= least) {
            least = fabs(s->freqs_hz[i] - hz);
            nearest = i;
        }
    }
    return nearest;
}

/* Without frequencies, the solutions divide the scheduled bands evenly, as channels of these data
 * would. Centred ones leave half a channel at the top of a band, which takes the last. */
static int chan_for(const rv_solutions *s, const rv_axes *axes, int band, int chan, double width_hz)
{
    const rv_band *own = &axes->obs->bands[axes->bands[band]];
    double band_hz = axes->native_chans * axes->native_width_hz;
    int each = (int)lround(band_hz / width_hz), below = each / 2;
    double offset_hz = rv_axes_chan_centre_hz(axes, band, chan) - own->first_hz;
    if (axes->is_centred)
        offset_hz = fmin(offset_hz, (each - 1 - below) * width_hz);
    if (s->freqs_hz)
        return nearest_chan(s, own->first_hz + offset_hz, width_hz);
    double place = axes->is_centred ? offset_hz / width_hz + below + 0.5
                                    : (offset_hz + axes->native_width_hz / 2) / width_hz;
    return own->scheduled * each + (int)rv_clamp((int64_t)(place + 1e-6), 0, each - 1);
}

static rv_status match_chans(rv_calibration *c, const char *path, const rv_axes *axes,
                             rv_notes *notes, rv_error *err)
{
    const rv_solutions *s = &c->solutions;
    int n_bands = axes->obs->needs.n_scheduled_bands, each = s->n_chans / n_bands, n_matched = 0;
    if (!s->freqs_hz && s->n_chans % n_bands)
        return rv_fail(err, RV_INPUT,
                       "%s: it gives no frequencies, and its %d channels do not divide the "
                       "observation's %d bands. Solve for all bands, or give hyperdrive's FITS.",
                       path, s->n_chans, n_bands);
    double band_hz = axes->native_chans * axes->native_width_hz;
    double width_hz = s->freqs_hz ? spacing_hz(s, band_hz) : band_hz / each;
    for (int i = 0; i < axes->n_bands * axes->n_chans; i++) {
        c->chans[i] = chan_for(s, axes, i / axes->n_chans, i % axes->n_chans, width_hz);
        n_matched += c->chans[i] >= 0;
    }
    if (n_matched == 0)
        return rv_fail(
            err, RV_INPUT,
            "%s: it has no solutions at these frequencies. Give some for the same bands.", path);
    if (!s->freqs_hz && axes->n_bands < n_bands && s->n_chans == axes->n_bands * axes->n_chans)
        rv_note(notes, RV_WARNING,
                "%s: its %d channels are taken to cover all %d bands of the observation. If they "
                "are for these %d alone, that is wrong: give hyperdrive's FITS, which says.",
                path, s->n_chans, n_bands, axes->n_bands);
    if (axes->average * axes->native_width_hz > 1.001 * width_hz)
        rv_note(notes, RV_WARNING,
                "%s: its channels are narrower than the output's, each of which takes the one at "
                "its centre. For all of them, give -f %s.",
                path, rv_quantity_label(width_hz, RV_HERTZ).text);
    return RV_OK;
}

rv_status rv_calibration_load(rv_calibration *c, const char *path, const rv_axes *axes,
                              rv_notes *notes, rv_error *err)
{
    RV_TRY(rv_solutions_read(&c->solutions, path, err));
    if (c->solutions.n_times > 1 && !c->solutions.ends_gps_s)
        return rv_fail(err, RV_INPUT,
                       "%s: it has %d sets of solutions, and no times for them. Solve for one "
                       "interval, or give hyperdrive's FITS.",
                       path, c->solutions.n_times);
    c->antennas = calloc((size_t)axes->n_antennas, sizeof *c->antennas);
    c->chans = calloc((size_t)axes->n_bands * (size_t)axes->n_chans, sizeof *c->chans);
    if (!c->antennas || !c->chans)
        return rv_out_of_memory(err);
    RV_TRY(match_antennas(c, path, axes, err));
    return match_chans(c, path, axes, notes, err);
}

int rv_calibration_block(const rv_calibration *c, rv_instant t)
{
    int block = 0;
    while (block + 1 < c->solutions.n_times &&
           (double)t.gps_s + t.fraction_s >= c->solutions.ends_gps_s[block])
        block++;
    return block;
}

const double *rv_calibration_jones(const rv_calibration *c, int block, int antenna, int chan)
{
    const rv_solutions *s = &c->solutions;
    if (c->antennas[antenna] < 0 || c->chans[chan] < 0)
        return NULL;
    size_t row = (size_t)block * (size_t)s->n_antennas + (size_t)c->antennas[antenna];
    const double *jones = s->jones + 8 * (row * (size_t)s->n_chans + (size_t)c->chans[chan]);
    for (int i = 0; i < 8; i++)
        if (!isfinite(jones[i]))
            return NULL;
    return jones;
}

void rv_calibration_free(rv_calibration *c)
{
    rv_solutions_free(&c->solutions);
    free(c->antennas);
    free(c->chans);
}
