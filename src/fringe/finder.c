#include "fringe/finder.h"

#include "base/memory.h"
#include "fringe/climb.h"
#include "fringe/lines.h"
#include "sky/geometry.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PASSES = 4, FEW_VALUES = 16 };

static const double NOTCH_BINS = 1.5, MOST_NOTCHED = 2.0 / 3;
static const double STRONGEST_TONES = 0.1; /* their share of a band's power */

struct rv_finder {
    const rv_fringe_batch *batch;
    const rv_transforms *transforms;
    rv_strip *strips;  /* [band] */
    rv_strip **used;   /* those that have data */
    rv_strip **joined; /* those that are searched across */
    int n_used, n_joined;

    /* For all bins; the strips point into these. */
    void *plane;
    float *values, *clearance, *gains, *turned;
    double *weights, *levels, *line_scratch;
    double complex *spectrum;
};

static double bytes_per_bin(int n_rows)
{
    return (2.0 * n_rows + 2) * sizeof(float) + 7 * sizeof(double) + RV_STRIP_SCRATCH_BYTES;
}

double rv_finder_bytes(const rv_survey *survey, int n_rows, int n_steps)
{
    return (double)rv_plane_scratch_bytes(survey, n_steps) + bytes_per_bin(n_rows) * survey->n_bins;
}

rv_finder *rv_finder_new(const rv_fringe_batch *batch, const rv_transforms *transforms, int n_rows,
                         int n_steps)
{
    size_t n = (size_t)batch->survey->n_bins, n_bands = (size_t)batch->survey->n_bands;
    rv_finder *f = malloc(sizeof *f);
    if (!f)
        return NULL;
    *f = (rv_finder){.batch = batch,
                     .transforms = transforms,
                     .strips = calloc(n_bands, sizeof(rv_strip)),
                     .used = calloc(2 * n_bands, sizeof(rv_strip *)),
                     .plane = rv_buffer_new(rv_plane_scratch_bytes(batch->survey, n_steps)),
                     .spectrum = rv_buffer_new((size_t)bytes_per_bin(n_rows) * n)};
    if (!f->strips || !f->used || !f->plane || !f->spectrum) {
        rv_finder_free(f);
        return NULL;
    }
    f->joined = f->used + n_bands;
    f->weights = (double *)(f->spectrum + n);
    f->levels = f->weights + n;
    f->line_scratch = f->levels + n;
    f->turned = (float *)(f->line_scratch + 3 * n);
    f->clearance = f->turned + n * RV_STRIP_SCRATCH_BYTES / sizeof(float);
    f->gains = f->clearance + n;
    f->values = f->gains + n;
    return f;
}

void rv_finder_free(rv_finder *f)
{
    if (!f)
        return;
    free(f->strips);
    free(f->used);
    free(f->plane);
    free(f->spectrum);
    free(f);
}

static bool begin_strip(rv_finder *f, const rv_baseline *baseline, int product, int b)
{
    const rv_survey *survey = f->batch->survey;
    const rv_fringe_band *band = &survey->bands[b];
    ptrdiff_t at = band->first, n_values = (ptrdiff_t)baseline->n_rows * survey->n_bins;
    rv_strip *s = &f->strips[b];
    *s = (rv_strip){survey,
                    baseline,
                    band,
                    baseline->samples + product * n_values + at,
                    .n_padded = rv_band_padded_bins(band),
                    .re = f->values + at,
                    .im = f->values + n_values + at,
                    .weights = f->weights + at,
                    .levels = f->levels + at,
                    .clearance = f->clearance + at,
                    .spectrum = f->spectrum + at,
                    .turned = f->turned,
                    .gains = f->gains + at};
    const rv_auto_spectrum *autos[2];
    for (int end = 0; end < 2; end++) {
        autos[end] = &f->batch->autos[2 * baseline->antennas[end] +
                                      rv_product_hand(survey->products[product], end)];
        s->powers[end] = autos[end]->power + at;
    }
    for (int k = 0; k < s->n_padded; k++)
        s->clearance[k] = RV_MIN(autos[0]->clearance[at + k], autos[1]->clearance[at + k]);
    return rv_strip_fill(s);
}

/* Tones stand still at each station, so stopping the sky's fringes sets them turning at the natural
 * fringe rate. This is the most that an integration leaves of them. */
static double tones_left(const rv_finder *f, const rv_strip *s)
{
    const rv_table *table = s->survey->table;
    const rv_table_source *source = rv_table_source_of(table, f->batch->scan->source);
    if (!source || !isfinite(source->direction.dec_rad) ||
        json_is_true(json_object_get(table->record, "placeholders")))
        return 1;
    double rate_hz = RV_EARTH_RAD_S * s->baseline->least_east_m * cos(source->direction.dec_rad) *
                     s->band->low_hz / RV_LIGHT_M_S;
    double weight = 0;
    for (int k = 0; k < s->band->n_bins; k++)
        weight = fmax(weight, s->weights[k]);
    double filled_s =
        fmin(weight / (s->band->step_hz * s->baseline->n_rows), s->baseline->integration_s);
    return 1 / fmax(M_PI * rate_hz * filled_s, 1);
}

static void notch(const rv_finder *f, rv_strip *s)
{
    bool is_dense = rv_strip_notched(s, NOTCH_BINS) > MOST_NOTCHED;
    s->tone_amplitude = is_dense ? STRONGEST_TONES * tones_left(f, s) : 0;
    rv_strip_notch(s, is_dense ? 0 : NOTCH_BINS);
}

static bool widen_notches(rv_strip *s)
{
    double radius = RV_FAR_FROM_LINES;
    while (radius > s->radius && rv_strip_notched(s, radius) > MOST_NOTCHED)
        radius -= 0.5;
    if (s->notched == 0 || radius <= s->radius)
        return false;
    rv_strip_notch(s, radius);
    return true;
}

/* The amplitudes of the last spectrum, over what noise and a fringe's own ripple would give. */
static void list_amplitudes(const rv_strip *s, double *sizes)
{
    const double rayleigh_sigma = 0.5, ripple = 0.2;
    const double skirt_bins = 3.5; /* what lies nearer to a known line is not another */
    double sum = 0, weight = 0;
    for (int k = 0; k < s->band->n_bins; k++) {
        if (s->gains[k] == 0 || s->clearance[k] < skirt_bins || s->tone_amplitude > 0)
            continue;
        sizes[k] = sqrt(rv_power(s->spectrum[k])) / (s->weights[k] * s->levels[k] * s->scale);
        sum += sizes[k] * s->weights[k];
        weight += s->weights[k];
    }
    double mean = weight > 0 ? sum / weight : 0;
    for (int k = 0; k < s->band->n_bins; k++) {
        double noise = s->found.scatter / s->weights[k];
        sizes[k] /= sqrt(rayleigh_sigma * rayleigh_sigma * noise + ripple * ripple * mean * mean);
    }
}

static double near_lines(const rv_field *field)
{
    double sum = 0;
    for (int i = 0; i < field->n_strips; i++)
        sum += rv_strip_notched(field->strips[i], NOTCH_BINS);
    return sum;
}

/* A line that correlates need not show in the autocorrelations, and the file may have none. Returns
 * whether there are new ones. */
static bool find_cross_lines(const rv_finder *f, const rv_field *field)
{
    const rv_fringe_band *first = (*field->strips)->band,
                         *last = field->strips[field->n_strips - 1]->band;
    double *sizes = f->line_scratch, before = near_lines(field);
    if (f->batch->options->keeps_lines)
        return false;
    for (int k = first->first; k < last->first + last->n_bins; k++)
        sizes[k] = NAN;
    for (int i = 0; i < field->n_strips; i++)
        list_amplitudes(field->strips[i], sizes + field->strips[i]->band->first);
    rv_find_lines(first, (int)(last - first) + 1, sizes, true, sizes + f->batch->survey->n_bins,
                  f->clearance);
    return near_lines(field) > before;
}

static rv_peak highest_peak(const rv_finder *f, const rv_field *field,
                            double widths[RV_N_PARAMETERS])
{
    rv_peak peaks[RV_MAX_PEAKS], best = {.power = -1};
    int n = rv_plane_search(field, f->transforms, f->plane, peaks, NULL);
    for (int i = 0; i < n && peaks[i].power >= best.power * rv_plane_worst_loss(field); i++) {
        double own[RV_N_PARAMETERS];
        rv_climb(field, &peaks[i], own);
        if (peaks[i].power > best.power) {
            best = peaks[i];
            memcpy(widths, own, sizeof own);
        }
    }
    return best;
}

/* Whether a measured variance could be the expected one. */
static bool agrees(double scatter, double freedom, double expected)
{
    const double sigmas = 4, slack = 0.02;
    double ratio = scatter / expected;
    return freedom == 0 ||
           sqrt(2 * fmax(ratio - 1 - log(ratio), 0)) < slack + sigmas / sqrt(freedom);
}

static bool predicts_noise(const rv_strip *s)
{
    return s->powers[0] && s->baseline->integration_s > 0 && !s->survey->is_rescaled;
}

/* It rests on the scatter, which no scaling can mislead, unless there are too few values for one.
 */
static double chance(const rv_field *field, rv_strip_sum found, double variance, double leak)
{
    bool is_thermal = found.freedom < FEW_VALUES && agrees(found.scatter, found.freedom, 1);
    for (int i = 0; i < field->n_strips; i++)
        is_thermal &= predicts_noise(field->strips[i]);
    double sigma = sqrt((is_thermal ? 1 : found.scatter) * variance / 2);
    return rv_false_probability(field, (cabs(found.sum) - leak) / sigma,
                                is_thermal ? INFINITY : found.freedom);
}

/* Errors are left as widths, for finish(). */
static void describe(const rv_field *field, const rv_peak *peak, const double *widths,
                     double complex sum, rv_fringe *out)
{
    double full_sum = 0;
    out->is_normalised = true;
    for (int i = 0; i < field->n_strips; i++) {
        const rv_strip *s = field->strips[i];
        full_sum += s->share * s->full_sum;
        out->is_normalised &= s->powers[0] != NULL;
        out->notched += s->notched / field->n_strips;
        rv_tone_treatment own = s->tone_amplitude > 0   ? RV_TONES_BOUNDED
                                : s->notched > 0        ? RV_TONES_NOTCHED
                                : s->has_harmless_tones ? RV_TONES_HARMLESS
                                                        : RV_NO_TONES;
        out->tones = RV_MAX(out->tones, own);
    }
    int delay = field->n_strips > 1 ? RV_MULTIBAND : RV_DELAY;
    out->n_bands = field->n_strips;
    out->frequency_hz = field->reference_hz;
    out->delay_s = peak->model.at[delay];
    out->delay_error_s = widths[delay];
    out->single_delay_s = peak->model.at[RV_DELAY];
    out->single_error_s = widths[RV_DELAY];
    out->rate_hz = peak->model.at[RV_RATE];
    out->rate_error_hz = widths[RV_RATE];
    out->amplitude = cabs(sum) / full_sum;
    out->phase_rad = carg(sum);
}

static void finish(rv_fringe *out, double significance, double flat_ratio)
{
    out->significance = significance;
    out->snr = significance * sqrt(flat_ratio);
    out->delay_error_s /= significance;
    out->single_error_s /= significance;
    out->rate_error_hz /= significance;
}

static void search_band(rv_finder *f, rv_strip *s, rv_fringe *out)
{
    const rv_fringe_options *options = f->batch->options;
    rv_field field = {.strips = &s, .n_strips = 1};
    rv_peak peak;
    double widths[RV_N_PARAMETERS] = {0};
    s->share = 1;
    s->has_harmless_tones = false;
    notch(f, s);
    for (int pass = 1;; pass++) {
        rv_field_settle(&field, options);
        peak = highest_peak(f, &field, widths);
        s->found = rv_strip_add_up(s, &peak.model);
        out->false_probability = chance(&field, s->found, s->variance, s->found.leak);
        out->detected = out->false_probability < options->false_probability;
        bool stands_out = chance(&field, s->found, s->variance, 0) < options->false_probability;
        if (!stands_out || pass == MAX_PASSES)
            break;
        if (find_cross_lines(f, &field))
            notch(f, s);
        else if (out->detected || !widen_notches(s))
            break;
    }
    if (out->detected && s->notched > 0 && s->found.leak == 0) {
        s->has_harmless_tones = true;
        rv_strip_notch(s, 0);
        rv_field_settle(&field, options);
        rv_climb(&field, &peak, widths);
        s->found.sum = rv_strip_add_up(s, &peak.model).sum;
    }
    describe(&field, &peak, widths, s->found.sum, out);
}

/* A band's noise is the predicted one if the scatter of all bands agrees with that, or else that
 * common scatter, unless its own differs. Also sets the shares for equal correlations. */
static void settle_noise(rv_finder *f, rv_fringe *out)
{
    double scatter = 0, freedom = 0;
    bool is_thermal = true;
    for (int i = 0; i < f->n_used; i++) {
        scatter += f->used[i]->found.scatter * f->used[i]->found.freedom;
        freedom += f->used[i]->found.freedom;
        is_thermal &= predicts_noise(f->used[i]);
    }
    is_thermal &= freedom == 0 || agrees(scatter / freedom, freedom, 1);
    double common = is_thermal ? 1 : freedom > 0 ? scatter / freedom : INFINITY;
    for (int i = 0; i < f->n_used; i++) {
        rv_strip *s = f->used[i];
        bool is_common = agrees(s->found.scatter, s->found.freedom, common);
        s->noise = is_common ? common : s->found.scatter;
        s->share = sqrt(s->exposure / (*f->used)->exposure / (s->noise * s->variance));
        out[i].has_thermal_noise = is_common && is_thermal;
        finish(&out[i], cabs(s->found.sum) / sqrt(s->noise * s->variance / 2), s->flat_ratio);
    }
}

static bool join_bands(rv_finder *f, rv_field *field)
{
    f->n_joined = 0;
    for (int i = 0; i < f->n_used; i++)
        if (fabs(f->used[i]->band->step_hz / (*f->used)->band->step_hz - 1) < 1e-6 &&
            f->used[i]->share > 0)
            f->joined[f->n_joined++] = f->used[i];
    *field = (rv_field){.strips = f->joined, .n_strips = f->n_joined};
    return f->n_joined > 1 && f->batch->survey->has_sky_frequencies &&
           rv_field_settle(field, f->batch->options);
}

/* Returns whether the peak would be a fringe but for any tones. */
static bool search_across(rv_finder *f, const rv_field *field, rv_fringe *out)
{
    const double clear_sigmas = 4, highest_runner_up = 0.97; /* the grid is no surer of it */
    double widths[RV_N_PARAMETERS] = {0}, variance = 0, noise = 0, flat_noise = 0, squares = 0;
    rv_peak peak = highest_peak(f, field, widths);
    double *at = peak.model.at;
    out->ambiguity_s = field->is_narrowed[RV_MULTIBAND] ? NAN : 1 / field->band_step_hz;
    if (!field->is_narrowed[RV_MULTIBAND])
        at[RV_MULTIBAND] =
            at[RV_DELAY] + remainder(at[RV_MULTIBAND] - at[RV_DELAY], out->ambiguity_s);
    rv_strip_sum all = {0};
    for (int i = 0; i < field->n_strips; i++) {
        const rv_strip *s = field->strips[i];
        rv_strip_sum own = rv_strip_add_up(s, &peak.model);
        double square = s->share * s->share;
        all.sum += s->share * own.sum;
        all.leak += s->share * own.leak;
        all.scatter += square * s->variance * own.scatter;
        all.freedom += own.freedom;
        variance += square * s->variance;
        noise += square * s->variance * s->noise;
        flat_noise += square * s->variance * s->noise / s->flat_ratio;
        squares += 2 * rv_power(own.sum) / (s->variance * s->noise) - (i ? 2 : 0);
    }
    all.scatter /= variance;
    out->false_probability = chance(field, all, variance, all.leak);
    out->detected = out->false_probability < f->batch->options->false_probability;
    describe(field, &peak, widths, all.sum, out);
    finish(out, cabs(all.sum) / sqrt(noise / 2), noise / flat_noise);
    out->incoherent_snr = sqrt(fmax(squares, 0) * noise / flat_noise);

    /* Noise must not be able to lift another lobe above this one, nor move the single-band delay
     * half way to the next repeat. */
    out->is_unambiguous = peak.runner_up < highest_runner_up &&
                          out->significance * sqrt((1 - peak.runner_up) / 2) > clear_sigmas &&
                          clear_sigmas * out->single_error_s < field->limits[RV_MULTIBAND];
    return chance(field, all, variance, 0) < f->batch->options->false_probability;
}

int rv_finder_search(rv_finder *f, const rv_baseline *baseline, int product, rv_fringe *out)
{
    const rv_survey *survey = f->batch->survey;
    const rv_fringe blank = {(int)(f->batch->scan - survey->scans),
                             {baseline->antennas[0], baseline->antennas[1]},
                             product,
                             .band = -1};
    f->n_used = 0;
    for (int b = 0; b < survey->n_bands; b++)
        if (begin_strip(f, baseline, product, b))
            f->used[f->n_used++] = &f->strips[b];

    /* Tones may show only across bands, at each one's own peak or at the common one. They are then
     * notched in all. */
    rv_fringe *across = &out[f->n_used];
    for (int pass = 1;; pass++) {
        for (int i = 0; i <= f->n_used; i++)
            out[i] = blank;
        bool has_any = false;
        for (int i = 0; i < f->n_used; i++) {
            out[i].band = (int)(f->used[i] - f->strips);
            search_band(f, f->used[i], &out[i]);
            has_any |= out[i].detected;
        }
        settle_noise(f, out);
        rv_field field;
        if (!join_bands(f, &field))
            return f->n_used;
        if (has_any && pass < MAX_PASSES && find_cross_lines(f, &field))
            continue;
        if (!search_across(f, &field, across) || pass == MAX_PASSES || !find_cross_lines(f, &field))
            break;
    }
    across->has_thermal_noise = true;
    for (int i = 0; i < f->n_used; i++)
        across->has_thermal_noise &= out[i].has_thermal_noise;
    return f->n_used + 1;
}

void rv_finder_portray(rv_finder *f, rv_portrait *portrait)
{
    const rv_fringe *fringe = &portrait->fringe;
    rv_strip *alone = &f->strips[RV_MAX(fringe->band, 0)];
    rv_field field = {.strips = &alone, .n_strips = 1};
    if (fringe->band < 0) {
        join_bands(f, &field);
    } else {
        alone->share = 1;
        rv_field_settle(&field, f->batch->options);
    }
    rv_peak peaks[RV_MAX_PEAKS];
    rv_plane_search(&field, f->transforms, f->plane, peaks, &portrait->plane);
    rv_portrait_trace(portrait, &field);
}
