#include "fold/optimiser.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/robust.h"
#include "formats/pulsar/archive.h"
#include "sky/dispersion.h"

#include <math.h>
#include <stdlib.h>

enum { NEAR_STEPS = 8, NEAR_STEP_BINS = 2, WIDE_STEPS = 16 /* in a turn */ };
enum { SHARING_BINS = 8 * RV_MAX_BINS, MOST_LAGS = 16 }; /* for measuring what bins share */
enum { POOLED_BINS = 64 };
static const double FINEST_BINS = 0.25;

static int stride_of(int n_bins)
{
    return (int)rv_row_room(2 * (int64_t)n_bins) + 16;
}

double rv_optimiser_bytes(const rv_fold_plan *plan, const rv_fold_shape *s)
{
    double n_rows = (double)s->n_subints * plan->n_subbands;
    return sizeof(float) * (2 * n_rows * s->n_bins +
                            (n_rows + (RV_GRID_DMS + 1.0) * s->n_subints) * stride_of(s->n_bins)) +
           (plan->archive.values ? SHARING_BINS * (double)(sizeof(float) + sizeof(double)) : 0);
}

static void repeat(float *row, int n, int count)
{
    for (int done = n; done < count; done += n)
        memcpy(row + done, row, (size_t)RV_MIN(n, count - done) * sizeof *row);
}

static double profile_variance(const float *values, int n)
{
    double sum = 0, squares = 0;
    for (int i = 0; i < n; i++) {
        double value = (double)values[i] - *values;
        sum += value;
        squares += value * value;
    }
    return (squares - sum * sum / n) / n;
}

/* What gives a profile unit variance. A few bins measure that badly, so short profiles pool theirs
 * with the nearest sub-integrations. */
static float unit_scale(const rv_profiles *p, int subint, int subband)
{
    const int count = RV_MIN((int)rv_ceil_div(POOLED_BINS, p->n_bins), p->n_subints),
              first = RV_MIN(RV_MAX(subint - count / 2, 0), p->n_subints - count);
    double sum = 0;
    int n_used = 0;
    for (int i = first; i < first + count; i++) {
        ptrdiff_t r = (ptrdiff_t)i * p->n_subbands + subband;
        double variance =
            p->weights[r] > 0 ? profile_variance(p->values + r * p->n_bins, p->n_bins) : 0;
        sum += variance;
        n_used += variance > 0;
    }
    return sum > 1e-30 ? (float)sqrt(n_used / sum) : 0;
}

/* A bin counts by its samples, if they are known. */
static void total_profile(float *row, const float *values, const float *counts, float scale, int n)
{
    float sum = 0, weight = 0, total = 0;
    for (int i = 0; i < n; i++) {
        sum += counts ? counts[i] * values[i] : values[i] - *values;
        weight += counts ? counts[i] : 1;
    }
    const float mean = (weight > 0 ? sum / weight : 0) + (counts ? 0 : *values);
    for (int i = 0; i < n; i++) {
        row[i] = total;
        total += (values[i] - mean) * (counts ? counts[i] : 1) * scale;
    }
    repeat(row, n, 2 * n);
}

/* Of the sum of `width` bins, in a profile of `n` that has lost its mean. */
static double boxcar_variance(const double *covariances, int n_lags, int width, int n)
{
    double variance = 0;
    for (int lag = 0; lag < n_lags; lag++)
        variance +=
            (lag ? 2 : 1) * covariances[lag] * (RV_MAX(width - lag, 0) - (double)width * width / n);
    return variance;
}

/* Where neighbouring bins share noise, a wide boxcar has more than its bins' variance.
 * `covariances` are of bins 0, 1, ... apart, in any unit. */
static void choose_widths(rv_optimiser *o, const double *covariances, int n_lags)
{
    const int n = o->profiles->n_bins;
    const double unit = boxcar_variance(covariances, n_lags, 1, n) * n / RV_MAX(n - 1, 1);
    o->n_widths = 0;
    for (int width = 1; 2 * width <= n; width += RV_MAX(width * 3 / 10, 1)) {
        o->scales[o->n_widths] = (float)sqrt(unit / boxcar_variance(covariances, n_lags, width, n));
        o->widths[o->n_widths++] = width;
    }
}

static void choose_units(rv_optimiser *o)
{
    const rv_profiles *p = o->profiles;
    const bool *is_fixed = o->plan->options->is_fixed;
    double duration_s = rv_spectra_duration_s(&p->facts);
    for (int b = 0; p->n_subbands > 1 && b < p->n_subbands; b++)
        o->delays_s[b] = rv_dispersion_s(1, p->freqs_hz[b], p->facts.top_hz);
    if (!is_fixed[RV_SPIN] && p->n_subints > 1)
        o->units[RV_SPIN] = 1 / (p->n_bins * duration_s);
    if (!is_fixed[RV_SLOWING] && p->n_subints > 2)
        o->units[RV_SLOWING] = 8 / (p->n_bins * duration_s * duration_s);
    if (!is_fixed[RV_DISPERSION] && p->n_subbands > 1)
        o->units[RV_DISPERSION] =
            p->pulsar.period_s / p->n_bins / (o->delays_s[p->n_subbands - 1] - *o->delays_s);
}

rv_status rv_optimiser_init(rv_optimiser *o, const rv_fold_plan *plan, const rv_profiles *p,
                            const float *counts, double sample_bins, rv_error *err)
{
    const size_t stride = (size_t)stride_of(p->n_bins), n_subints = (size_t)p->n_subints,
                 n = (size_t)p->n_bins;
    const size_t n_rows = n_subints * (size_t)p->n_subbands;
    *o =
        (rv_optimiser){plan,
                       p,
                       .stride = (int)stride,
                       .totals = rv_buffer_zeroed(n_rows * stride * sizeof(float)),
                       .planes = rv_buffer_zeroed(RV_GRID_DMS * n_subints * stride * sizeof(float)),
                       .sum = rv_buffer_zeroed(stride * sizeof(float)),
                       .delays_s = calloc((size_t)p->n_subbands, sizeof *o->delays_s),
                       .starts = calloc(n_subints + (size_t)p->n_subbands, sizeof *o->starts),
                       .measures_sharing = !counts,
                       .sigma = 1};
    if (!o->totals || !o->planes || !o->sum || !o->delays_s || !o->starts)
        return rv_out_of_memory(err);
    double count = 1e-9;
    for (size_t i = 0; counts && i < n_subints * n; i++)
        count += counts[i] / (double)(n_subints * n);
    for (size_t r = 0; r < n_rows; r++)
        if (p->weights[r] > 0)
            total_profile(o->totals + r * stride, p->values + r * n,
                          counts ? counts + r / (size_t)p->n_subbands * n : NULL,
                          counts ? 1 / (float)count
                                 : unit_scale(p, (int)r / p->n_subbands, (int)r % p->n_subbands),
                          p->n_bins);
    choose_widths(o, (double[]){1 - sample_bins / 3, sample_bins / 6}, 2);
    choose_units(o);
    return RV_OK;
}

void rv_optimiser_free(rv_optimiser *o)
{
    free(o->totals);
    free(o->planes);
    free(o->sum);
    free(o->delays_s);
    free(o->starts);
    *o = (rv_optimiser){0};
}

static double from_middle_s(const rv_profiles *p, int subint)
{
    return p->times_s[subint] - rv_spectra_duration_s(&p->facts) / 2;
}

double rv_drift_turns(const rv_optimiser *o, rv_offsets at, int subint)
{
    double t = from_middle_s(o->profiles, subint);
    return t * (at.bins[RV_SPIN] * o->units[RV_SPIN] +
                at.bins[RV_SLOWING] * o->units[RV_SLOWING] * t / 2);
}

double rv_sweep_turns(const rv_optimiser *o, rv_offsets at, int subint, int subband)
{
    const rv_profiles *p = o->profiles;
    double delay_s =
        (p->pulsar.dm + at.bins[RV_DISPERSION] * o->units[RV_DISPERSION] - p->aligned_dm) *
        o->delays_s[subband];
    return delay_s * rv_pulsar_hz(p->pulsar, from_middle_s(p, subint) - delay_s / 2);
}

rv_pulsar rv_offset_pulsar(const rv_optimiser *o, rv_offsets at)
{
    const rv_pulsar *p = &o->profiles->pulsar;
    double ratio = 1 / (1 + at.bins[RV_SPIN] * o->units[RV_SPIN] * p->period_s),
           period_s = p->period_s * ratio;
    return (rv_pulsar){period_s,
                       p->pdot * ratio * ratio -
                           at.bins[RV_SLOWING] * o->units[RV_SLOWING] * period_s * period_s,
                       p->dm + at.bins[RV_DISPERSION] * o->units[RV_DISPERSION]};
}

/* Adds up the sub-bands at `count` DMs, `step` apart. */
static void make_planes(const rv_optimiser *o, rv_offsets at, double step, int count)
{
    const rv_profiles *p = o->profiles;
    for (int i = 0; i < p->n_subints; i++) {
        rv_offsets own = at;
        for (int k = 0; k < count; k++) {
            own.bins[RV_DISPERSION] = at.bins[RV_DISPERSION] + k * step;
            float *row = o->planes + (ptrdiff_t)(k * p->n_subints + i) * o->stride;
            for (int b = 0; b < p->n_subbands; b++)
                o->starts[b] =
                    b * o->stride + rv_start_bin(rv_sweep_turns(o, own, i, b), p->n_bins);
            o->plan->crew.kernels->pulsar->stack(o->totals +
                                                     (ptrdiff_t)i * p->n_subbands * o->stride,
                                                 o->starts, p->n_subbands, p->n_bins, row);
            repeat(row, p->n_bins, 2 * p->n_bins);
        }
    }
}

static void find_starts(const rv_optimiser *o, rv_offsets at, int *starts)
{
    for (int i = 0; i < o->profiles->n_subints; i++)
        starts[i] = i * o->stride + rv_start_bin(-rv_drift_turns(o, at, i), o->profiles->n_bins);
}

/* Leaves the running total in `sum`. */
static float score(const rv_optimiser *o, int plane, const int *starts)
{
    const rv_profiles *p = o->profiles;
    const rv_pulsar_steps *steps = o->plan->crew.kernels->pulsar;
    steps->stack(o->planes + (ptrdiff_t)plane * p->n_subints * o->stride, starts, p->n_subints,
                 p->n_bins, o->sum);
    repeat(o->sum, p->n_bins, p->n_bins + p->n_bins / 2);
    return steps->best_window(o->sum, p->n_bins, o->widths, o->scales, o->n_widths);
}

double rv_optimiser_snr(rv_optimiser *o, rv_offsets at)
{
    make_planes(o, at, 0, 1);
    find_starts(o, at, o->starts);
    return score(o, 0, o->starts) / o->sigma;
}

typedef struct {
    rv_offsets at;
    float score;
} peak;

/* One row of a grid: every drift, at one curve. */
static void search_drifts(const rv_optimiser *o, rv_offsets at, double step, int n_drifts,
                          int n_dms, int *starts, peak *best)
{
    const int n_subints = o->profiles->n_subints;
    rv_offsets own = at;
    for (int i = 0; i < n_drifts; i++) {
        own.bins[RV_SPIN] = at.bins[RV_SPIN] + i * step;
        find_starts(o, own, starts + (ptrdiff_t)i * n_subints);
    }
    for (int k = 0; k < n_dms; k++) {
        for (int i = 0; i < n_drifts; i++) {
            float found = score(o, k, starts + (ptrdiff_t)i * n_subints);
            if (found <= best->score)
                continue;
            *best = (peak){at, found};
            best->at.bins[RV_SPIN] += i * step;
            best->at.bins[RV_DISPERSION] += k * step;
        }
    }
}

/* A full grid about `best`, of so many steps either way. No DM is below zero. */
static rv_status search_grid(const rv_optimiser *o, peak *best, double step,
                             const double reach[RV_N_PARAMETERS], rv_error *err)
{
    const rv_offsets centre = best->at;
    int n[RV_N_PARAMETERS];
    for (int i = 0; i < RV_N_PARAMETERS; i++)
        n[i] = o->units[i] > 0 ? (int)ceil(reach[i]) : 0;
    int *starts =
        calloc((size_t)(2 * n[RV_SPIN] + 1) * (size_t)o->profiles->n_subints, sizeof *starts);
    if (!starts)
        return rv_out_of_memory(err);
    double steps_to_zero =
        n[RV_DISPERSION] ? rv_offset_pulsar(o, centre).dm / (step * o->units[RV_DISPERSION]) : 0;
    for (int k = -(int)fmin(fmax(steps_to_zero, 0), n[RV_DISPERSION]); k <= n[RV_DISPERSION];
         k += RV_GRID_DMS) {
        int n_dms = RV_MIN(RV_GRID_DMS, n[RV_DISPERSION] + 1 - k);
        rv_offsets at = {
            {centre.bins[RV_SPIN] - n[RV_SPIN] * step, 0, centre.bins[RV_DISPERSION] + k * step}};
        make_planes(o, at, step, n_dms);
        for (int j = -n[RV_SLOWING]; j <= n[RV_SLOWING]; j++) {
            at.bins[RV_SLOWING] = centre.bins[RV_SLOWING] + j * step;
            search_drifts(o, at, step, 2 * n[RV_SPIN] + 1, n_dms, starts, best);
        }
    }
    free(starts);
    return RV_OK;
}

/* Halves the step, from below `from` to `to`. */
static rv_status close_in(const rv_optimiser *o, peak *best, double from, double to, rv_error *err)
{
    for (int n_halvings = 1; ldexp(from, 1 - n_halvings) > to; n_halvings++)
        RV_TRY(search_grid(o, best, ldexp(from, -n_halvings), (double[]){2, 2, 2}, err));
    return RV_OK;
}

/* A wide grid finds a pulsar that is far from where it was folded, and a fine one a narrow pulse
 * that is near. */
static rv_status search(rv_optimiser *o, rv_error *err)
{
    const rv_fold_options *options = o->plan->options;
    const double n = o->profiles->n_bins,
                 range = n * (options->range_turns > 0 ? options->range_turns : 1);
    const double step = options->is_exhaustive ? 1 : fmax(n / WIDE_STEPS, 1),
                 near = fmin(NEAR_STEPS, range / NEAR_STEP_BINS);
    peak wide = {.score = (float)rv_optimiser_snr(o, o->best)}, fine = wide;
    RV_TRY(search_grid(o, &wide, step, (double[]){range / step, range / step / 4, range / step / 2},
                       err));
    RV_TRY(close_in(o, &wide, step, NEAR_STEP_BINS, err));
    if (step > NEAR_STEP_BINS)
        RV_TRY(search_grid(o, &fine, NEAR_STEP_BINS, (double[]){near, near / 2, near}, err));
    peak best = fine.score > wide.score ? fine : wide;
    RV_TRY(close_in(o, &best, NEAR_STEP_BINS, FINEST_BINS, err));
    o->best = best.at;
    return RV_OK;
}

static double trimmed_variance(double *values, int count)
{
    double sigma = count ? rv_robust_spread(values, count).sigma : 0;
    for (int round = 0; round < 2 && sigma > 0; round++) {
        double squares = 0, n_used = 1e-9;
        for (int i = 0; i < count; i++) {
            squares += values[i] <= RV_TRIM_SIGMAS * sigma ? values[i] * values[i] : 0;
            n_used += values[i] <= RV_TRIM_SIGMAS * sigma;
        }
        sigma = sqrt(squares / n_used / RV_TRIMMED_VARIANCE);
    }
    return sigma * sigma;
}

static bool is_flat(const float *totals, int n)
{
    return memcmp(totals, totals + 1, (size_t)n * sizeof *totals) == 0;
}

/* Where in `totals` a profile starts, at the best values. */
static int aligned_start(const rv_optimiser *o, int subint, int subband)
{
    const rv_profiles *p = o->profiles;
    double turns = rv_sweep_turns(o, o->best, subint, subband) - rv_drift_turns(o, o->best, subint);
    return (subint * p->n_subbands + subband) * o->stride + rv_start_bin(turns, p->n_bins);
}

/* The variance of a bin in the sum of the rows at `starts`, one for each sub-integration. It is
 * that of about `most` of their bins, less their mean profile, so that the pulsar itself does not
 * count. */
static double variance_of(const rv_optimiser *o, const float *rows, int most, double *values)
{
    const int n = o->profiles->n_bins;
    int n_rows = 0, count = 0;
    for (int i = 0; i < o->profiles->n_subints; i++)
        if (!is_flat(rows + o->starts[i], n))
            o->starts[n_rows++] = o->starts[i];
    o->plan->crew.kernels->pulsar->stack(rows, o->starts, n_rows, n + 1, o->sum);
    for (int i = 0; i < n_rows; i += RV_MAX(n_rows * n / most, 1)) {
        const float *row = rows + o->starts[i];
        for (int b = 0; b < n; b++)
            values[count++] = row[b + 1] - row[b] -
                              (n_rows > 1 ? (o->sum[b + 1] - o->sum[b]) / (float)n_rows : 0);
    }
    return trimmed_variance(values, count) * n_rows * n_rows / RV_MAX(n_rows - 1, 1) * n / (n - 1);
}

/* Sub-bands are taken to be independent, as other programs take them. Interference that they share
 * shows in the scatter of their sum. */
static rv_status find_noise(rv_optimiser *o, rv_error *err)
{
    enum { MEASURED_BINS = 1 << 14 };
    const rv_profiles *p = o->profiles;
    double *values = calloc((size_t)p->n_bins * (size_t)p->n_subints, sizeof *values), variance = 0;
    if (!values)
        return rv_out_of_memory(err);
    for (int b = 0; b < p->n_subbands; b++) {
        for (int i = 0; i < p->n_subints; i++)
            o->starts[i] = aligned_start(o, i, b);
        variance += variance_of(o, o->totals, RV_MAX(MEASURED_BINS / p->n_subbands, 512), values);
    }
    o->sigma = variance > 0 ? sqrt(variance) : INFINITY;
    rv_optimiser_snr(o, o->best);
    variance = variance_of(o, o->planes, MEASURED_BINS, values);
    o->scatter = variance > 0 ? sqrt(variance) : INFINITY;
    free(values);
    return RV_OK;
}

/* Sets `width` and `first_bin` to those of the best boxcar at the best values, and gives its score.
 */
static float find_boxcar(rv_optimiser *o)
{
    rv_optimiser_snr(o, o->best);
    float best = -INFINITY;
    for (int k = 0; k < o->n_widths; k++) {
        for (int i = 0; i < o->profiles->n_bins; i++) {
            float found = (o->sum[i + o->widths[k]] - o->sum[i]) * o->scales[k];
            o->width = found > best ? o->widths[k] : o->width;
            o->first_bin = found > best ? i : o->first_bin;
            best = fmaxf(best, found);
        }
    }
    return best;
}

/* Fills `noise` with rows of `*length` bins that hold no pulsar, and gives their number. They are
 * the differences of neighbouring profiles, from all over the data, or what lies away from the
 * pulse of a lone one. */
static int take_noise(rv_optimiser *o, float *noise, int *length)
{
    const rv_profiles *p = o->profiles;
    const int n = p->n_bins, most = SHARING_BINS / n;
    int n_live = 0, n_seen = 0, n_rows = 0;
    for (int r = 0; r < p->n_subints * p->n_subbands; r++)
        n_live += !is_flat(o->totals + (ptrdiff_t)r * o->stride, n);
    *length = n;
    if (n_live == 1) {
        find_boxcar(o);
        *length = RV_MAX(n - 3 * o->width, n / 4);
        for (int k = 0, bin = o->first_bin + (n + o->width - *length) / 2; k < *length; k++, bin++)
            noise[k] = o->sum[bin % n + 1] - o->sum[bin % n];
        return 1;
    }
    const int step = 2 * (n_live / 2 / most + 1);
    const float *last = o->totals;
    for (int r = 0; r < p->n_subints * p->n_subbands; r++) {
        const float *row = o->totals + aligned_start(o, r % p->n_subints, r / p->n_subints);
        if (is_flat(row, n))
            continue;
        if (n_seen++ % step == 1) {
            for (int k = 0; k < n; k++)
                noise[n_rows * n + k] = row[k + 1] - row[k] - (last[k + 1] - last[k]);
            n_rows++;
        }
        last = row;
    }
    return n_rows;
}

/* A file does not say how its samples were put in bins. The variance of the difference of two bins
 * grows with their distance until they share no noise, and what it lacks until then is twice their
 * covariance. Slow changes of level hardly enter. */
static rv_status measure_sharing(rv_optimiser *o, rv_error *err)
{
    if (!o->measures_sharing)
        return RV_OK;
    float *noise = calloc(SHARING_BINS, sizeof *noise);
    double *values = calloc(SHARING_BINS, sizeof *values), apart[MOST_LAGS + 1] = {0};
    int length = 0, n_rows = noise && values ? take_noise(o, noise, &length) : 0, n_lags = 0;
    for (int lag = 1; n_rows > 0 && lag <= RV_MIN(length / 2, MOST_LAGS); n_lags = lag++) {
        int count = 0;
        for (const float *row = noise; row < noise + (ptrdiff_t)n_rows * length; row += length)
            for (int k = 0; k < length; k++)
                values[count++] = row[(k + lag) % length] - row[k];
        apart[lag] = trimmed_variance(values, count);
        /* The ratio's standard error is about 2 / sqrt(count). */
        if (apart[lag] <= apart[lag - 1] * (1.01 + 5 / sqrt(count)))
            break;
    }
    double covariances[MOST_LAGS] = {1};
    for (int lag = 1; lag < n_lags; lag++)
        covariances[lag] = 1 - apart[lag] / apart[n_lags];
    choose_widths(o, covariances, RV_MAX(n_lags, 1));
    rv_status st = noise && values ? RV_OK : rv_out_of_memory(err);
    free(noise);
    free(values);
    return st;
}

/* A pulse's place is known to about its width over its S/N. */
static void find_pulse(rv_optimiser *o)
{
    float best = find_boxcar(o);
    o->snr = best / o->sigma;
    o->scatter_snr = best / o->scatter;
    o->pulsar = rv_offset_pulsar(o, o->best);
    double bins = fmax(2 * o->width / fmax(o->snr, 1), 0.5), square = pow(o->pulsar.period_s, 2);
    o->errors = (rv_pulsar){bins * o->units[RV_SPIN] * square, bins * o->units[RV_SLOWING] * square,
                            bins * o->units[RV_DISPERSION]};
}

rv_status rv_optimise(rv_optimiser *o, rv_error *err)
{
    const rv_offsets start = o->best;
    RV_TRY(measure_sharing(o, err));
    RV_TRY(search(o, err));
    RV_TRY(measure_sharing(o, err)); /* a bright pulsar cancels only now */
    RV_TRY(find_noise(o, err));
    o->start_snr = rv_optimiser_snr(o, start);
    find_pulse(o);
    return RV_OK;
}
