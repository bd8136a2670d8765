#include "pipeline/corrections.h"

#include "base/arith.h"
#include "formats/numbers.h"
#include "pipeline/baseband.h"
#include "sky/geometry.h"

#include <erfam.h>
#include <math.h>
#include <stdlib.h>

enum { LEAST_ESTIMATED_CHANS = 4, LEAST_ESTIMATED_TERMS = 10000 /* for 1% */ };

/* A fringe that turns this far while one phase serves loses 0.2% of its amplitude. */
static const double MOST_TURNS = 0.034;

static const struct {
    const char *key, *option, *lack;
    bool is_usual, can_be_told; /* on by default; MWA FITS can say that it was made */
} table[RV_N_CORRECTIONS] = {
    [RV_VAN_VLECK] = {"van_vleck", "--van-vleck", "is not made of 4+4-bit channels", false, false},
    [RV_CABLE_DELAYS] = {"cable_delays", "--cable-delays", "has no cable delays left", true, true},
    [RV_DIGITAL_GAINS] = {"digital_gains", "--digital-gains", "has no digital gains", true, false},
    [RV_PASSBAND] = {"passband", "--passband", "has no bands of one shape", true, true},
    [RV_FLAG_TILES] = {"flag_tiles", "--flag-tiles", NULL, true, false},
    [RV_FLAG_START] = {"flag_start", "--flag-start", "has no spoilt start", true, false},
    [RV_FLAG_CENTRE] = {"flag_centre", "--flag-centre", "has no centre spike", true, false},
    [RV_FLAG_EDGES] = {"flag_edges", "--flag-edges", NULL, false, false},
    [RV_PHASING] = {"phasing", "--phase-centre", NULL, true, true},
    [RV_SOLUTIONS] = {"solutions", "--solutions", "has only one polarisation", false, false},
};

static bool suits(const rv_corrections *c, rv_correction which)
{
    const rv_obs *obs = c->axes->obs;
    switch (which) {
    case RV_VAN_VLECK: return obs->coding.bits == 4 && c->axes->spectrum_samples == 1;
    case RV_CABLE_DELAYS: return obs->needs.has_cables;
    case RV_DIGITAL_GAINS: return obs->needs.digital_gains != NULL;
    case RV_PASSBAND: return obs->needs.has_passband;
    case RV_FLAG_START: return obs->needs.good_from.gps_s != 0;
    case RV_FLAG_CENTRE: return obs->needs.has_centre_spike;
    case RV_SOLUTIONS: return obs->n_pols == 2;
    default: return true;
    }
}

static bool is_on_by_default(const rv_corrections *c, const rv_correction_options *options,
                             rv_correction which)
{
    const rv_axes *axes = c->axes;
    if (which == RV_PHASING)
        return options->is_tracked || !isnan(axes->obs->needs.centre.ra_rad);
    if (which == RV_FLAG_CENTRE && axes->is_centred && axes->average == 1)
        return false; /* it would take a whole channel */
    for (int a = 0; which == RV_FLAG_TILES && a < axes->n_antennas; a++)
        if (rv_axes_antenna(axes, a)->flagged)
            return true;
    return which != RV_FLAG_TILES && table[which].is_usual && !options->no_defaults;
}

/* 1 if the solutions were found with this correction made, -1 if without, and otherwise 0. */
static int solved_with(const rv_corrections *c, rv_correction which)
{
    const rv_solutions *s = &c->calibration.solutions;
    return which == RV_CABLE_DELAYS    ? s->cables
           : which == RV_PHASING       ? s->geometry
           : which == RV_DIGITAL_GAINS ? s->digital_gains
           : which == RV_PASSBAND      ? s->passband
                                       : 0;
}

static rv_status set_switch(rv_corrections *c, rv_correction which, const char *name,
                            const rv_correction_options *options, rv_correcting correcting,
                            rv_error *err)
{
    rv_switch asked = options->switches[which];
    const char *option = table[which].option;
    int solved = solved_with(c, which);
    if (asked == RV_ON && correcting == RV_CORRECT_NOTHING)
        return rv_fail(err, RV_USAGE, "%s: plain sums take no corrections. Leave out it or --raw.",
                       option);
    if (asked == RV_ON && correcting == RV_CORRECT_IF_ASKED && !table[which].can_be_told)
        return rv_fail(err, RV_USAGE,
                       "%s: MWA FITS cannot record this, so its readers would lose or repeat it. "
                       "Write a .uvfits or .uvh5 file.",
                       option);
    if (asked == RV_ON && !suits(c, which))
        return rv_fail(err, RV_USAGE, "%s: %s %s. Leave the option out.", option, name,
                       table[which].lack);
    if (solved && asked == (solved > 0 ? RV_OFF : RV_ON))
        return rv_fail(err, RV_USAGE,
                       "%s: these solutions were found %s the correction of %s, and hold only "
                       "that way. Leave out the option that says otherwise.",
                       options->solutions_path, solved > 0 ? "with" : "without", option);
    c->on[which] =
        asked == RV_ON ||
        (asked == RV_BY_DEFAULT && correcting == RV_CORRECT_ALL && suits(c, which) && solved >= 0 &&
         (is_on_by_default(c, options, which) || (solved && which != RV_PHASING)));
    return RV_OK;
}

static double longest_baseline_m(const rv_axes *axes)
{
    double longest = 0;
    for (int a = 0; a < axes->n_antennas; a++) {
        const double *x = rv_axes_antenna(axes, a)->enu_m;
        for (int b = 0; b < a; b++) {
            const double *y = rv_axes_antenna(axes, b)->enu_m;
            double d[3] = {x[0] - y[0], x[1] - y[1], x[2] - y[2]};
            longest = fmax(longest, d[0] * d[0] + d[1] * d[1] + d[2] * d[2]);
        }
    }
    return sqrt(longest);
}

int64_t rv_steady_spectra(const rv_axes *axes, double chord)
{
    const rv_obs *obs = axes->obs;
    /* The highest band of all, so that selecting bands changes none of them. */
    double top_hz = obs->bands[obs->n_bands - 1].first_hz + obs->n_chans * obs->chan_width_hz;
    double fringe_hz = chord * RV_EARTH_RAD_S * longest_baseline_m(axes) * top_hz / RV_LIGHT_M_S;
    double spectra =
        MOST_TURNS / fringe_hz * rv_clock_rate_hz(&obs->clock) / axes->spectrum_samples;
    return (int64_t)fmax(fmin(spectra, 0x1p60), 1);
}

static void set_phasing(rv_corrections *c, const rv_correction_options *options,
                        rv_correcting correcting, rv_notes *notes)
{
    const rv_axes *axes = c->axes;
    const rv_obs *obs = axes->obs;
    c->is_tracked = options->is_tracked || obs->needs.is_tracked;
    c->centre = c->tracked = options->is_tracked ? options->tracked : obs->needs.centre;
    c->is_phased = c->on[RV_PHASING] || (c->is_tracked && options->switches[RV_PHASING] != RV_OFF);
    if (options->centre_kind == RV_GIVEN_CENTRE)
        c->centre = options->centre;
    if (options->centre_kind == RV_ZENITH)
        c->centre = rv_direction_at(
            &obs->site, rv_clock_instant(&obs->clock, rv_obs_extent(obs).first), obs->dut1_s, 0, 0);
    if (c->is_tracked)
        c->on[RV_PHASING] = correcting != RV_CORRECT_NOTHING &&
                            (!c->is_phased || c->centre.ra_rad != c->tracked.ra_rad ||
                             c->centre.dec_rad != c->tracked.dec_rad);
    c->is_phased |= c->is_tracked && !c->on[RV_PHASING];
    c->has_delays = c->on[RV_CABLE_DELAYS] || c->on[RV_PHASING];
    if (!c->on[RV_PHASING])
        return;

    c->max_spectra = rv_steady_spectra(axes, 1 + c->is_tracked);

    double enu[3];
    rv_apparent_enu(&obs->site, rv_axes_middle(axes, 0), obs->dut1_s, c->centre, enu);
    if (c->is_phased && enu[2] < 0)
        rv_note(notes, RV_WARNING, "the phase centre is below the horizon. Check its position.");
    if (obs->heaps.sample_ticks && !c->is_tracked)
        rv_note(notes, RV_WARNING,
                "the voltages are taken to have no delays applied. If the F-engines tracked a "
                "source, give it with --tracked-centre instead.");
}

/* Marks the native channels that are flagged, and then the channels that have no others. */
static rv_status flag_channels(rv_corrections *c, rv_axes *axes, double edge_hz, rv_error *err)
{
    int n = axes->native_chans;
    bool *marks = axes->left_out = calloc((size_t)n, sizeof *marks);
    c->flagged_chans = calloc((size_t)axes->n_chans, sizeof *c->flagged_chans);
    if (!marks || !c->flagged_chans)
        return rv_out_of_memory(err);
    int run = axes->is_centred ? axes->average : 1; /* there, channels are flagged whole */
    int64_t n_edge =
        c->on[RV_FLAG_EDGES]
            ? run * (int64_t)fmin(ceil(edge_hz / axes->native_width_hz / run - 1e-6), n)
            : 0;
    if (n_edge > 0 && 2 * n_edge >= n)
        return rv_fail(err, RV_USAGE, "--flag-edges %s: that is all of every band. Give less.",
                       rv_quantity_label(edge_hz, RV_HERTZ).text);
    for (int i = 0; i < n_edge; i++)
        marks[i] = marks[n - 1 - i] = true;
    axes->leaves_out_zero_hz = c->on[RV_FLAG_CENTRE] && run > 1;
    marks[n / 2] |= c->on[RV_FLAG_CENTRE] && run == 1;

    for (int chan = 0; chan < axes->n_chans; chan++) {
        c->flagged_chans[chan] = rv_axes_chan_takes(axes, chan) == 0;
        for (int i = 0; c->flagged_chans[chan] && i < rv_axes_chan_natives(axes, chan); i++)
            marks[chan * axes->average + i] = false; /* its values are still worth seeing */
    }
    return RV_OK;
}

static void flag_start(rv_corrections *c, rv_axes *axes, rv_notes *notes)
{
    int64_t sample = rv_clock_sample(&axes->obs->clock, axes->obs->needs.good_from) - axes->origin;
    int64_t good = rv_ceil_div(RV_MAX(sample, 0), axes->spectrum_samples);
    bool has_good = good < axes->recorded[axes->n_recorded - 1].end;
    c->good_spectrum = has_good ? good : INT64_MAX;
    axes->cut_spectrum = has_good && good % axes->n_spectra ? good : 0;
    if (!has_good)
        rv_note(notes, RV_WARNING,
                "everything is flagged, as the observation is spoilt until %s. Select later data, "
                "or give --no-flag-start.",
                rv_instant_label(axes->obs->needs.good_from).text);
}

/* The table's entry i lies i - count / 2 steps from the middle of the band. */
static double power_at(const double *powers, int count, double fraction_of_band)
{
    int middle = count / 2;
    double place = fmin(fmax(middle + fraction_of_band * count, 0), count - 1);
    int below = (int)place;
    return powers[below] + (place - below) * (powers[RV_MIN(below + 1, count - 1)] - powers[below]);
}

static double mean_power(const rv_axes *axes, int chan, const double *powers, int count)
{
    double sum = 0, total = 0, band_hz = axes->native_chans * axes->native_width_hz;
    int middle = axes->is_centred ? 0 : axes->native_chans / 2;
    for (int i = 0; i < rv_chan_terms(axes); i++) {
        rv_term term = rv_term_of(axes, chan, i);
        sum += term.weight *
               power_at(powers, count, (term.offset_hz - middle * axes->native_width_hz) / band_hz);
        total += term.weight;
    }
    return sum / total;
}

static rv_status read_passband(rv_corrections *c, const char *path, rv_error *err)
{
    double *powers;
    int count = 0;
    rv_status st = rv_read_numbers(path, "passband", &powers, &count, err);
    for (int i = 0; st == RV_OK && i < count; i++)
        if (count < 2 || powers[i] < 1e-12 || powers[i] > 1e12)
            st = rv_fail(err, RV_INPUT,
                         "%s: number %d of %d is %g. Give positive power gains across one band, "
                         "not decibels.",
                         path, i + 1, count, powers[i]);
    if (st == RV_OK && !(c->passband = calloc((size_t)c->axes->n_chans, sizeof *c->passband)))
        st = rv_out_of_memory(err);
    for (int chan = 0; st == RV_OK && chan < c->axes->n_chans; chan++)
        c->passband[chan] = mean_power(c->axes, chan, powers, count);
    free(powers);
    return st;
}

rv_status rv_corrections_make(rv_corrections *c, rv_axes *axes, const char *name,
                              const rv_correction_options *options, rv_correcting correcting,
                              rv_notes *notes, rv_error *err)
{
    *c = (rv_corrections){.axes = axes, .max_spectra = INT64_MAX};
    RV_TRY(set_switch(c, RV_SOLUTIONS, name, options, correcting, err));
    if (c->on[RV_SOLUTIONS])
        RV_TRY(rv_calibration_load(&c->calibration, options->solutions_path, axes, notes, err));
    for (int which = 0; which < RV_SOLUTIONS; which++)
        RV_TRY(set_switch(c, (rv_correction)which, name, options, correcting, err));
    set_phasing(c, options, correcting, notes);
    RV_TRY(flag_channels(c, axes, options->edge_hz, err));
    if (c->on[RV_FLAG_START])
        flag_start(c, axes, notes);
    if (c->on[RV_PASSBAND] && options->passband_path)
        return read_passband(c, options->passband_path, err);
    c->on[RV_PASSBAND] &= !options->never_estimates;
    if (c->on[RV_PASSBAND] && axes->n_chans < LEAST_ESTIMATED_CHANS)
        rv_corrections_forgo_estimate(c, "a band has too few channels", notes);
    double n_terms = (double)axes->n_spectra * axes->average * rv_axes_n_inputs(axes);
    if (options->switches[RV_PASSBAND] == RV_BY_DEFAULT && n_terms < LEAST_ESTIMATED_TERMS)
        rv_corrections_forgo_estimate(c, "an integration has too few samples", notes);
    return RV_OK;
}

void rv_corrections_forgo_estimate(rv_corrections *c, const char *why, rv_notes *notes)
{
    if (!c->on[RV_PASSBAND] || c->passband)
        return;
    c->on[RV_PASSBAND] = false;
    rv_note(notes, RV_WARNING,
            "the passband is not corrected, because %s to estimate it. Give the observatory's "
            "table with --passband.",
            why);
}

json_t *rv_corrections_json(const rv_corrections *c, const rv_correction_options *options)
{
    json_t *keys = json_array();
    for (int which = 0; which < RV_N_CORRECTIONS; which++)
        if (c->on[which])
            json_array_append_new(keys, json_string(table[which].key));
    return json_pack(
        "{so so? so? so? so?}", "corrections", keys, "phase_centre",
        c->is_phased ? json_pack("{sf sf}", "ra_deg", c->centre.ra_rad * ERFA_DR2D, "dec_deg",
                                 c->centre.dec_rad * ERFA_DR2D)
                     : NULL,
        "passband",
        c->on[RV_PASSBAND] ? rv_json_text(c->passband ? options->passband_path : "estimated")
                           : NULL,
        "solutions", c->on[RV_SOLUTIONS] ? rv_json_text(options->solutions_path) : NULL,
        "flagged_edge_hz", c->on[RV_FLAG_EDGES] ? json_real(options->edge_hz) : NULL);
}

void rv_corrections_free(rv_corrections *c)
{
    free(c->passband);
    free(c->flagged_chans);
    rv_calibration_free(&c->calibration);
}
