#include "fringe/strip.h"

#include "base/phasor.h"
#include "base/robust.h"

#include <math.h>
#include <string.h>

enum { LANES = RV_FRINGE_LANES };

static const double LOUD = 4;        /* times the band's upper quartile: that is interference */
static const double CORE_BINS = 1.5; /* a tone's own channels */

static void fill_levels(rv_strip *s)
{
    bool has_autos = false;
    for (int k = 0; s->powers[0] && s->powers[1] && k < s->band->n_bins; k++)
        has_autos |= s->powers[0][k] * s->powers[1][k] > 0;
    if (!has_autos)
        s->powers[0] = s->powers[1] = NULL;
    for (int k = 0; k < s->n_padded; k++)
        s->levels[k] = has_autos ? sqrt(s->powers[0][k] * s->powers[1][k]) : 1;
}

bool rv_strip_fill(rv_strip *s)
{
    fill_levels(s);
    memset(s->weights, 0, (size_t)s->n_padded * sizeof *s->weights);
    double size = 0;
    for (int row = 0; row < s->baseline->n_rows; row++) {
        const rv_sample *in = rv_strip_row(s, row);
        for (int k = 0; k < s->band->n_bins; k++) {
            double weight = s->levels[k] > 0 ? in[k].weight : 0;
            s->weights[k] += weight;
            size += weight * (fabsf(in[k].re) + fabsf(in[k].im));
        }
    }
    if (!(size > 0))
        return false;
    s->scale = 1 / size; /* so that no power overflows a float */
    for (int row = 0; row < s->baseline->n_rows; row++) {
        const rv_sample *in = rv_strip_row(s, row);
        ptrdiff_t at = (ptrdiff_t)row * s->survey->n_bins;
        for (int k = 0; k < s->n_padded; k++) {
            double factor = s->levels[k] > 0 ? in[k].weight * s->scale : 0;
            s->re[at + k] = (float)(in[k].re * factor);
            s->im[at + k] = (float)(in[k].im * factor);
        }
    }
    return true;
}

double rv_strip_notched(const rv_strip *s, double radius)
{
    int n_used = 0, n_notched = 0;
    for (int k = 0; k < s->band->n_bins; k++) {
        n_used += s->weights[k] > 0;
        n_notched += s->weights[k] > 0 && radius > 0 && s->clearance[k] < radius;
    }
    return (double)n_notched / n_used;
}

/* Channels count as the correlator gave them, but very loud ones are brought down to the rest. */
static void set_gains(rv_strip *s)
{
    double *sorted = (double *)s->spectrum;
    int n = 0;
    for (int k = 0; k < s->n_padded; k++) {
        bool is_used = s->weights[k] > 0 && (s->radius == 0 || s->clearance[k] >= s->radius);
        s->gains[k] = is_used;
        if (is_used)
            sorted[n++] = s->levels[k];
    }
    double quartile = s->powers[0] ? rv_ranked(sorted, n, 3 * n / 4) : 1;
    for (int k = 0; k < s->band->n_bins; k++)
        if (s->levels[k] > LOUD * quartile)
            s->gains[k] *= (float)(quartile / s->levels[k]);
}

static double spread(const double moments[3])
{
    double mean = moments[1] / moments[0], square = moments[2] / moments[0];
    return square - mean * mean > 1e-12 * square ? sqrt(square - mean * mean) : 0;
}

static void add_moments(double moments[3], double weight, double x)
{
    moments[0] += weight;
    moments[1] += weight * x;
    moments[2] += weight * x * x;
}

void rv_strip_notch(rv_strip *s, double radius)
{
    s->radius = radius;
    s->notched = rv_strip_notched(s, radius);
    set_gains(s);
    double across[3] = {0}, along[3] = {0}, powers[2] = {0}, sum = 0, squares = 0;
    s->exposure = 0;
    for (int k = 0; k < s->band->n_bins; k++) {
        double gain = s->gains[k], weight = gain * s->weights[k];
        add_moments(across, gain * weight * s->levels[k] * s->levels[k], k);
        for (int end = 0; end < 2; end++)
            powers[end] += s->powers[end] ? weight * s->powers[end][k] : weight;
        sum += weight;
        squares += gain * weight;
        s->exposure += gain > 0 ? s->weights[k] : 0;
    }
    for (int row = 0; row < s->baseline->n_rows; row++) {
        const rv_sample *in = rv_strip_row(s, row);
        double weight = 0;
        for (int k = 0; k < s->band->n_bins; k++)
            weight += (double)s->gains[k] * in[k].weight;
        add_moments(along, weight, s->baseline->moments[row].time_s);
    }
    double level = sqrt(powers[0] * powers[1]) / sum;
    s->variance = across[0] * s->scale * s->scale;
    s->flat_ratio = across[0] / (squares * level * level);
    s->full_sum = sum * level * s->scale;
    s->spreads[RV_DELAY] = spread(across) * s->band->step_hz;
    s->spreads[RV_RATE] = spread(along);
}

static double complex turn_back(double turns)
{
    return rv_phasor(-turns);
}

static void turn_lanes(const float *restrict re, const float *restrict im, float fine[2][LANES],
                       double complex coarse, float *restrict out_re, float *restrict out_im)
{
    float c = (float)creal(coarse), s = (float)cimag(coarse);
    for (int l = 0; l < LANES; l++) {
        float x = c * fine[0][l] - s * fine[1][l], y = c * fine[1][l] + s * fine[0][l];
        out_re[l] = re[l] * x - im[l] * y;
        out_im[l] = re[l] * y + im[l] * x;
    }
}

void rv_strip_turn(const rv_strip *s, const rv_fringe_model *model, int row)
{
    const rv_fringe_band *band = s->band;
    double centre_hz = rv_band_centre_hz(band), reference_hz = model->reference_hz;
    double drift = model->at[RV_RATE] * s->baseline->moments[row].time_s;
    double low = rv_rate_factor(s->survey, reference_hz, band->low_hz);
    double next = rv_rate_factor(s->survey, reference_hz, band->low_hz + band->step_hz);
    double complex coarse =
        turn_back(model->at[RV_DELAY] * (band->low_hz - centre_hz) +
                  model->at[RV_MULTIBAND] * (centre_hz - reference_hz) + drift * low);
    double complex step = turn_back(model->at[RV_DELAY] * band->step_hz + drift * (next - low));
    double complex stride = 1;
    float fine[2][LANES];
    for (int l = 0; l < LANES; l++, stride *= step) {
        fine[0][l] = (float)creal(stride);
        fine[1][l] = (float)cimag(stride);
    }
    ptrdiff_t at = (ptrdiff_t)row * s->survey->n_bins;
    for (int k = 0; k < s->n_padded; k += LANES, coarse *= stride)
        turn_lanes(s->re + at + k, s->im + at + k, fine, coarse, s->turned + k,
                   s->turned + s->n_padded + k);
}

/* A value over its level, and the variance of that. */
typedef struct {
    double re, im, variance;
} cell;

static cell difference(cell a, cell b)
{
    return (cell){a.re - b.re, a.im - b.im, a.variance + b.variance};
}

/* Overlapping differences along an axis of `n` are not independent. */
static double overlap(int n)
{
    return n > 1 ? 1 + 0.5 * (n - 2) / (n - 1) : 1;
}

/* Differences between neighbours, along both axes, hold the noise and little of a fringe, even one
 * that follows a bandpass or wanders in phase. The first has no neighbour: infinite variance. */
static void add_row(const rv_strip *s, int row, cell *above, rv_strip_sum *out)
{
    const rv_sample *in = rv_strip_row(s, row);
    const float *re = s->turned, *im = re + s->n_padded;
    bool has_rows = s->spreads[RV_RATE] > 0, has_bins = s->spreads[RV_DELAY] > 0;
    cell left = {0, 0, INFINITY};
    double sum = 0, count = 0;
    for (int k = 0; k < s->band->n_bins; k++) {
        s->spectrum[k] += re[k] + im[k] * I;
        if (s->gains[k] == 0 || in[k].weight == 0)
            continue;
        double size = s->levels[k] * s->scale, per = 1 / (in[k].weight * size);
        cell own = {re[k] * per, im[k] * per, size * per};
        cell along = has_rows ? difference(own, above[k]) : own;
        cell both = has_bins ? difference(along, left) : along;
        above[k] = own;
        left = along;
        if (both.variance < INFINITY && (has_rows || has_bins)) {
            sum += (both.re * both.re + both.im * both.im) / both.variance;
            count++;
        }
    }
    out->scatter += sum;
    out->freedom += count;
}

/* The mean of the nearest used bins on either side, and its variance. */
static cell neighbours(const rv_strip *s, int k)
{
    cell sum = {0};
    int n = 0;
    for (int step = -1; step <= 1; step += 2) {
        int j = k + step;
        while (j >= 0 && j < s->band->n_bins && s->gains[j] == 0)
            j += step;
        if (j < 0 || j == s->band->n_bins)
            continue;
        double complex value = s->spectrum[j] / s->weights[j];
        sum = (cell){sum.re + creal(value), sum.im + cimag(value),
                     sum.variance + s->levels[j] * s->levels[j] / s->weights[j]};
        n++;
    }
    return (cell){sum.re / n, sum.im / n, sum.variance / (n * n)};
}

/* What stands out of the notched channels at this rate is tones that correlate. Their skirts, which
 * fall as the square of the distance, reach the channels that are used. Tones that are
 * together less than the noise of the sum do no harm. */
static double leak_of_tones(const rv_strip *s, double scatter)
{
    const double skirt = 0.25; /* at most this over the radius lies outside a notch */
    double excess = 0, size = 0, n = 0;
    for (int k = 0; k < s->band->n_bins; k++) {
        double weight = s->weights[k];
        if (!(weight > 0 && s->clearance[k] < CORE_BINS))
            continue;
        cell beside = neighbours(s, k);
        double power = rv_power(s->spectrum[k] - weight * (beside.re + beside.im * I));
        double noise = scatter * s->scale * s->scale * weight *
                       (s->levels[k] * s->levels[k] + weight * beside.variance);
        excess += power / noise - 1;
        size += sqrt(fmax(power - noise, 0));
        n++;
    }
    bool matters = excess > 4 * sqrt(n) + 4 && size > sqrt(scatter * s->variance / 2);
    return matters ? size * skirt / s->radius : 0;
}

rv_strip_sum rv_strip_add_up(const rv_strip *s, const rv_fringe_model *model)
{
    cell *above = (cell *)(void *)(s->turned + 2 * (ptrdiff_t)s->n_padded);
    for (int k = 0; k < s->band->n_bins; k++) {
        s->spectrum[k] = 0;
        above[k] = (cell){0, 0, INFINITY};
    }
    rv_strip_sum out = {0};
    for (int row = 0; row < s->baseline->n_rows; row++) {
        rv_strip_turn(s, model, row);
        add_row(s, row, above, &out);
    }
    for (int k = 0; k < s->band->n_bins; k++)
        out.sum += s->gains[k] * s->spectrum[k];

    /* Even noiseless values are rounded to floats. */
    double least = 1e-14 * rv_power(out.sum) / s->variance + 1e-200;
    out.scatter = out.freedom > 0 ? fmax(out.scatter / out.freedom, least) : 1;
    out.freedom /= overlap(s->baseline->n_rows) * overlap(s->band->n_bins);
    out.leak = s->notched > 0 ? leak_of_tones(s, out.scatter)
               : s->powers[0] ? s->tone_amplitude * s->full_sum
                              : s->tone_amplitude * sqrt(out.scatter * s->variance * s->exposure);
    return out;
}
