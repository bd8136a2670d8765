#include "pipeline/baseband.h"

#include "base/arith.h"
#include "formats/numbers.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    USUAL_BINS = 6400, /* across a band: MWAX's own transform */
    OWN_TAPS = 8,
    MAX_TAPS = 64,
};

/* Widens the filter until neighbouring channels meet at half power. */
static const double OWN_FILTER_WIDTH = 1.1;

rv_term rv_term_of(const rv_axes *axes, int chan, int index)
{
    int native = chan * axes->average + index, n_terms = rv_chan_terms(axes);
    if (!axes->is_centred) {
        bool taken = native < axes->native_chans && !(axes->left_out && axes->left_out[native]);
        return (rv_term){native, taken, native * axes->native_width_hz};
    }
    int from_middle = chan - axes->n_chans / 2, length = axes->spectrum_samples;
    int bin = from_middle * axes->average + index - n_terms / 2;
    double weight = n_terms > axes->average && (index == 0 || index == n_terms - 1) ? 0.5 : 1;
    if (from_middle == 0 && axes->leaves_out_zero_hz)
        weight *= bin == 0 ? 0 : axes->average / (axes->average - 1.0);
    /* Past the edge of a critically sampled band lies its other edge. */
    int at = (bin + length) % length;
    return (rv_term){at, (float)weight, (2 * bin < -length ? at : bin) * axes->native_width_hz};
}

static rv_status count_chans(const rv_baseband *band, const rv_selection *selection, int *n_chans,
                             rv_notes *notes, rv_error *err)
{
    *n_chans = selection->nchan ? selection->nchan : band->usual_chans;
    if (selection->average && *n_chans % selection->average)
        return rv_fail(err, RV_USAGE,
                       "--average %" PRId64 ": that does not divide a band's %d channels. Give a "
                       "number that does, or a width with --freq-res.",
                       selection->average, *n_chans);
    *n_chans /= (int)RV_MAX(selection->average, 1);
    if (selection->freq_res_hz == 0)
        return RV_OK;
    double wanted = band->width_hz / selection->freq_res_hz;
    double nearest = fmin(fmax(round(wanted), 1), RV_MAX_CHANS);
    double low = fmin(fmax(floor(wanted), 1), RV_MAX_CHANS - 1);
    rv_label asked = rv_quantity_label(selection->freq_res_hz, RV_HERTZ);
    if (fabs(wanted - nearest) > RV_RESOLUTION_TOLERANCE * nearest)
        return rv_fail(err, RV_USAGE,
                       "--freq-res %s: these data cannot give that. The nearest are %s and %s.",
                       asked.text, rv_quantity_label(band->width_hz / (low + 1), RV_HERTZ).text,
                       rv_quantity_label(band->width_hz / low, RV_HERTZ).text);
    if (fabs(wanted - nearest) > 1e-9 * nearest)
        rv_note(notes, RV_NOTE, "--freq-res %s is rounded to %s.", asked.text,
                rv_quantity_label(band->width_hz / nearest, RV_HERTZ).text);
    *n_chans = (int)nearest;
    return RV_OK;
}

static bool is_whole(double x, double tolerance)
{
    return x > 0.5 && fabs(x - round(x)) <= tolerance * x;
}

static bool is_smooth(int n)
{
    for (int factor = 2; factor <= 5; factor++)
        while (n % factor == 0)
            n /= factor;
    return n == 1;
}

/* The fewest bins in a channel that make a whole number of samples, or 0. */
static int fewest_bins(double chan_samples, int step)
{
    for (int n = step; n <= 1024 * step; n += step)
        if (is_whole(n * chan_samples, 1e-9))
            return n;
    return 0;
}

/* The most bins in a channel, up to the usual, whose transform fits the integration. */
static int fitting_bins(int n_chans, double chan_samples, double integration_samples)
{
    int fewest = fewest_bins(chan_samples, 1), most = fewest ? USUAL_BINS / n_chans : 0;
    for (int exact = 1; exact >= 0; exact--) {
        for (int n = most; n >= fewest && n > 0; n--) {
            double length = n * chan_samples;
            if (is_smooth(n) && is_whole(length, 1e-9) &&
                (integration_samples == 0 ||
                 is_whole(integration_samples / length, exact ? 1e-9 : RV_RESOLUTION_TOLERANCE)))
                return n;
        }
    }
    return fewest;
}

static double own_tap(int i, int length)
{
    double x = (i + 0.5) / length - OWN_TAPS / 2.0, angle = M_PI * OWN_FILTER_WIDTH * x;
    return (angle == 0 ? 1 : sin(angle) / angle) * pow(cos(M_PI * x / OWN_TAPS), 2);
}

/* Stores the taps in the order of the samples, scaled so that white noise keeps its power. */
static rv_status set_taps(rv_axes *axes, const char *path, const double *given, int count,
                          rv_error *err)
{
    int length = axes->spectrum_samples;
    if (count % length || count / length > MAX_TAPS)
        return rv_fail(err, RV_INPUT,
                       "%s: its %d taps are not 1 to %d times the transform's %d samples. Give "
                       "a filter for that length, or --pfb for the built-in one.",
                       path, count, MAX_TAPS, length);
    double power = 0;
    for (int i = 0; i < count; i++)
        power += pow(given ? given[i] : own_tap(i, length), 2);
    if (!isnormal(power))
        return rv_fail(err, RV_INPUT, "%s: its taps are all zero, or too large. Check it.", path);
    if (!(axes->taps = calloc((size_t)count, sizeof *axes->taps)))
        return rv_out_of_memory(err);
    axes->n_taps = count / length;
    for (int i = 0; i < count; i++)
        axes->taps[count - 1 - i] =
            (float)((given ? given[i] : own_tap(i, length)) * sqrt(length / power));
    return RV_OK;
}

static rv_status set_filter(rv_axes *axes, const char *path, rv_error *err)
{
    double *given = NULL;
    int count = OWN_TAPS * axes->spectrum_samples;
    rv_status st = path ? rv_read_numbers(path, "taps", &given, &count, err) : RV_OK;
    if (st == RV_OK)
        st = set_taps(axes, path, given, count, err);
    free(given);
    return st;
}

rv_status rv_baseband_select(rv_axes *axes, const char *name, const rv_selection *selection,
                             rv_notes *notes, rv_error *err)
{
    const rv_baseband *band = &axes->obs->baseband;
    RV_TRY(count_chans(band, selection, &axes->n_chans, notes, err));
    double rate_hz = rv_clock_rate_hz(&axes->obs->clock);
    double chan_samples = rate_hz / band->width_hz * axes->n_chans; /* for one bin in each */
    int usual = selection->nchan ? selection->nchan : band->usual_chans, n_bins;
    if (selection->fft_samples)
        n_bins = is_whole(selection->fft_samples / chan_samples, 1e-9)
                     ? (int)lround(selection->fft_samples / chan_samples)
                     : 0;
    else if (selection->uses_filterbank)
        n_bins = fewest_bins(chan_samples, usual % axes->n_chans ? 1 : usual / axes->n_chans);
    else if (selection->is_finest)
        n_bins = fewest_bins(chan_samples, 1);
    else
        n_bins = fitting_bins(axes->n_chans, chan_samples,
                              selection->spectra          ? 0
                              : selection->time_res_s > 0 ? selection->time_res_s * rate_hz
                                                          : rate_hz);
    if (n_bins == 0 || n_bins * chan_samples > 2 * RV_MAX_CHANS)
        return rv_fail(err, RV_USAGE,
                       "%s: %d channels need a transform of some multiple of %.9g samples, whole "
                       "and up to 2^21. Change --freq-res or --fft-samples.",
                       name, axes->n_chans, chan_samples);
    axes->average = n_bins;
    axes->native_chans = axes->n_chans * n_bins;
    axes->native_width_hz = band->width_hz / axes->native_chans;
    axes->spectrum_samples = (int)lround(n_bins * chan_samples);
    axes->is_centred = axes->spectrum_samples > 1;
    return selection->uses_filterbank && axes->is_centred
               ? set_filter(axes, selection->taps_path, err)
               : RV_OK;
}
