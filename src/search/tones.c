#include "search/tones.h"

#include "base/arith.h"
#include "base/chance.h"
#include "base/memory.h"
#include "base/phasor.h"

#include <stdlib.h>

enum { FEWEST_TURNS = 8, MOST_TONES = 64 /* of a series */, NEAR = 8 /* bins that interpolate */ };
static const double USUAL_LONGEST_S = 30;

int64_t rv_least_column(const rv_search_plan *plan, double duration_s)
{
    double longest_s = plan->options->longest_s > 0 ? plan->options->longest_s : USUAL_LONGEST_S;
    return (int64_t)ceil(2 * fmin(fmax(duration_s / longest_s, FEWEST_TURNS), 0x1p40));
}

static double highest_hz(const rv_search_plan *plan)
{
    return plan->options->shortest_s > 0 ? 1 / plan->options->shortest_s : INFINITY;
}

/* Sums of neighbouring columns and drifts share their noise, as do sums of more and fewer
 * harmonics. The shares are fitted to searches of white noise. */
static double try_count(const rv_search_plan *plan, const rv_templates *templates,
                        const rv_searched_series *s)
{
    double count = 1, least = (double)rv_least_column(plan, s->duration_s);
    for (int stage = 0; stage < plan->n_stages; stage++) {
        double most =
            fmin(2 * (double)s->n_bins, 2 * highest_hz(plan) * s->duration_s * (1 << stage));
        count += (stage ? 0.5 : 0.95) * fmax(most - least * (1 << stage), 0);
    }
    return count * (1 + 0.8 * 2 * (templates->n_templates - 1));
}

static double sigma_of(double power, int stage, double n_tries)
{
    return rv_sigma_of(rv_log_any_of(rv_log_power_tail(power, 1 << stage), n_tries));
}

static float least_power(double sigma, int stage, double n_tries)
{
    double low = 0, high = 1e3 + sigma * sigma, wanted = rv_log_gaussian_tail(sigma);
    for (int i = 0; i < 24; i++) {
        double middle = (low + high) / 2;
        *(rv_log_any_of(rv_log_power_tail(middle, 1 << stage), n_tries) > wanted ? &low : &high) =
            middle;
    }
    return (float)low;
}

/* What a template gives in a column. */
static double complex response(const rv_templates *t, const rv_searched_series *s, int64_t row,
                               int64_t column)
{
    int64_t k = rv_floor_div(column, 2), h = column & 1, index = row < 0 ? -row : row;
    const float *tap = t->taps + index * t->reach * 4 + 2 * h;
    double complex sum = 0;
    for (int q = 0; q < t->reaches[index]; q++, tap += 4)
        sum +=
            rv_times(rv_complex(tap[0], row < 0 ? tap[1] : -tap[1]),
                     rv_complex(s->re[k + h + q] + s->re[k - q], s->im[k + h + q] + s->im[k - q]));
    return sum;
}

static double power_of(double complex value)
{
    return creal(value) * creal(value) + cimag(value) * cimag(value);
}

/* Until it is refined, a hit's `hz` is its column, and its `drift_hz_s` its row. Gives false if one
 * overtone is nearly all of it. */
static bool find_strongest(rv_hit *hit, const rv_templates *t, const rv_searched_series *s)
{
    double most = 0;
    for (int n = hit->tone.n_harmonics, h = 1; h <= n; h++) {
        int m = RV_MAX_HARMONICS * h / n;
        double power = power_of(response(t, s, rv_sixteenths((int64_t)hit->tone.drift_hz_s, m),
                                         rv_sixteenths((int64_t)hit->tone.hz, m)));
        hit->tone.strongest = (int16_t)(power > most ? h : hit->tone.strongest);
        most = fmax(most, power);
    }
    return hit->tone.strongest == 1 || most < 0.9 * hit->tone.power;
}

/* The bin of the highest harmonic, to a fraction, at which the sum is greatest. */
static double refine(const rv_hit *hit, const rv_templates *t, const rv_searched_series *s)
{
    enum { N_STEPS = 16 }; /* in half a bin */
    double sums[2 * N_STEPS + 1] = {0}, top = hit->tone.hz / 2;
    for (int n = hit->tone.n_harmonics, h = 1; h <= n; h++) {
        double complex near[2 * NEAR + 1];
        int64_t middle = llround(top * h / n),
                row = rv_sixteenths((int64_t)hit->tone.drift_hz_s, RV_MAX_HARMONICS * h / n);
        for (int k = -NEAR; k <= NEAR; k++)
            near[k + NEAR] = response(t, s, row, 2 * (middle + k)) * (k % 2 ? -1 : 1);
        for (int step = -N_STEPS; step <= N_STEPS; step++) {
            double offset = (top + (step + 1e-3) / (2 * N_STEPS)) * h / n - (double)middle;
            double complex sum = 0;
            for (int k = -NEAR; k <= NEAR; k++)
                sum += near[k + NEAR] / (offset - k);
            sums[step + N_STEPS] += power_of(sum * sin(M_PI * offset));
        }
    }
    int best = 0;
    for (int i = 0; i < RV_COUNT(sums); i++)
        best = sums[i] > sums[best] ? i : best;
    return top + (double)(best - N_STEPS) / (2 * N_STEPS);
}

/* The mean powers of the first harmonics of `bin`: every `step`th, and those between. */
typedef struct {
    double every, between;
    int n_between;
} comb;

static comb comb_of(const rv_templates *t, const rv_searched_series *s, double bin, double row,
                    int count, int step)
{
    const int n_every = count / step;
    comb c = {.n_between = count - n_every};
    for (int h = 1; h <= count; h++) {
        double power = power_of(response(t, s, llround(row * h), llround(2 * bin * h)));
        *(h % step ? &c.between : &c.every) += power / (h % step ? c.n_between : n_every);
    }
    return c;
}

/* Only some counts of harmonics are summed, so the best sum may be that of an overtone, or of a
 * fraction of the frequency. Gives the fundamental over the hit's frequency. */
static double fundamental_ratio(const rv_hit *hit, double top_bin, const rv_search_plan *plan,
                                const rv_templates *t, const rv_searched_series *s)
{
    static const int primes[] = {2, 3, 5, 7};
    const double present = 0.25, absent = 0.03, bright = 30, least_log_chance = -14;
    const double least_bin = (double)rv_least_column(plan, s->duration_s) / 2;
    double n = hit->tone.n_harmonics; /* up to the top */
    for (const int *p = primes; p < primes + RV_COUNT(primes) && *p <= n;) {
        comb c = comb_of(t, s, top_bin / n, hit->tone.drift_hz_s / n, (int)n, *p);
        if (c.every > bright && c.between - 1 < absent * c.every)
            n /= *p;
        else
            p++;
    }
    for (const int *p = primes; plan->n_stages > 1 && p < primes + RV_COUNT(primes);) {
        double finer = n * *p;
        comb c =
            comb_of(t, s, top_bin / finer, hit->tone.drift_hz_s / finer, (int)fmin(n, 8) * *p, *p);
        if (top_bin / finer >= least_bin && finer <= RV_MAX_HARMONICS * RV_MAX_HARMONICS &&
            c.between > present * c.every &&
            rv_log_power_tail(c.between * c.n_between, c.n_between) < least_log_chance)
            n = finer;
        else
            p++;
    }
    return hit->tone.n_harmonics / n;
}

static rv_hit in_hertz(rv_hit hit, double top_bin, const rv_search_plan *plan,
                       const rv_searched_series *s)
{
    hit.tone.drift_hz_s *= RV_DRIFT_STEP / (s->duration_s * s->duration_s) / hit.tone.n_harmonics;
    hit.tone.hz =
        top_bin / s->duration_s / hit.tone.n_harmonics +
        hit.tone.drift_hz_s * (rv_spectra_duration_s(&plan->spectra.facts) - s->duration_s) / 2;
    return hit;
}

/* The threshold is the user's, whatever it has risen to, so that no result depends on the order. */
static bool list_peaks(const rv_search_plan *plan, const rv_templates *t,
                       const rv_searched_series *s, rv_hit **peaks, size_t *count)
{
    double n_tries = try_count(plan, t, s);
    for (int stage = 0; stage < plan->n_stages; stage++) {
        float least = least_power(plan->options->least_sigma, stage, n_tries);
        for (int64_t cell = 0; cell < s->n_cells; cell++) {
            rv_cell_best best = s->bests[cell * plan->n_stages + stage];
            double column = (double)(cell * RV_HARMONIC_CELL + rv_place_of(best.peak));
            if (best.peak <= least || column > 2 * (double)s->n_bins ||
                column / 2 / s->duration_s / (1 << stage) > highest_hz(plan))
                continue;
            if (!rv_grow(peaks, *count, sizeof **peaks))
                return false;
            (*peaks)[(*count)++] =
                (rv_hit){(float)sigma_of(best.peak, stage, n_tries), s->trial,
                         .tone = {column, best.row, best.peak, (int16_t)(1 << stage), 1}};
        }
    }
    return true;
}

bool rv_report_tones(const rv_search_plan *plan, const rv_templates *templates,
                     const rv_searched_series *s, rv_hits *hits)
{
    rv_hit *peaks = NULL, kept[MOST_TONES];
    size_t count = 0;
    bool is_listed = list_peaks(plan, templates, s, &peaks, &count);
    rv_hits_sort(peaks, count);
    for (size_t i = 0, n_kept = 0; i < count && n_kept < MOST_TONES; i++) {
        bool is_new = find_strongest(&peaks[i], templates, s);
        rv_hit rough = in_hertz(peaks[i], peaks[i].tone.hz / 2, plan, s);
        for (size_t k = 0; is_new && k < n_kept; k++)
            is_new = !rv_is_echo(&rough, &kept[k], plan);
        if (!is_new)
            continue;
        double top_bin = refine(&peaks[i], templates, s);
        double ratio = fundamental_ratio(&peaks[i], top_bin, plan, templates, s);
        kept[n_kept] = in_hertz(peaks[i], top_bin, plan, s);
        kept[n_kept].tone.hz *= ratio;
        kept[n_kept].tone.drift_hz_s *= ratio;
        kept[n_kept].tone.strongest = (int16_t)fmax(round(peaks[i].tone.strongest / ratio), 1);
        rv_hits_add(hits, &kept[n_kept++]);
    }
    free(peaks);
    return is_listed;
}

double rv_tones_by_chance(const rv_search_plan *plan, double sigma)
{
    return -log1p(-fmin(exp(rv_log_gaussian_tail(sigma)), 1 - 1e-15)) * plan->n_trials;
}
