#include "fringe/lines.h"

#include "base/robust.h"

#include <math.h>
#include <string.h>

enum { REACH = 4, FEWEST_BINS = 8, MAX_PHASES = 4096 };

static const double LINE_SIGMAS = 5;
static const double MOST_OF_ONE_TONE = 2.5; /* sigmas, so that a few lines make no comb */
static const double usual_spacings_hz[] = {1e6, 2e6, 5e6, 10e6};

void rv_mark_comb(const rv_fringe_band *band, rv_comb comb, double slack_hz, float *clearance)
{
    for (int k = 0; k < band->n_bins; k++) {
        double off_hz = remainder(band->low_hz + k * band->step_hz - comb.base_hz, comb.spacing_hz);
        float bins = (float)fmin((fabs(off_hz) - slack_hz) / band->step_hz, RV_FAR_FROM_LINES);
        clearance[band->first + k] = fminf(clearance[band->first + k], bins);
    }
}

/* How far a level lies above the median of its neighbours. */
static double excess(const double *levels, int n, int k)
{
    double sorted[2 * REACH];
    int count = 0, first = (int)rv_clamp(k - REACH, 0, n);
    for (int j = first; j <= k + REACH && j < n; j++) {
        if (j == k || isnan(levels[j]))
            continue;
        int at = count++;
        for (; at > 0 && sorted[at - 1] > levels[j]; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = levels[j];
    }
    return count < 2 ? NAN : levels[k] - (sorted[count / 2] + sorted[(count - 1) / 2]) / 2;
}

/* Turns levels into their excesses, in standard deviations. */
static void score(double *levels, int n, bool in_sigmas, double *scratch)
{
    const double least_ripple = 1e-3;
    double *excesses = scratch, *sizes = scratch + n;
    int count = 0;
    for (int k = 0; k < n; k++)
        if (!isnan(excesses[k] = excess(levels, n, k)))
            sizes[count++] = fabs(excesses[k]);
    double sigma = count < FEWEST_BINS ? NAN
                   : in_sigmas         ? 1
                               : fmax(RV_SIGMAS_PER_MEDIAN * rv_median(sizes, count), least_ripple);
    for (int k = 0; k < n; k++)
        levels[k] = excesses[k] / sigma;
}

/* Folds the scores at the comb's spacing, in steps of half a bin. Sets its base to the place where
 * they add up most, and returns that sum in standard deviations. */
static double fold(const rv_fringe_band *bands, int n_bands, const double *scores, rv_comb *comb)
{
    double steps = ceil(2 * comb->spacing_hz / bands->step_hz), best = 0;
    if (steps < 5)
        return 0;
    int n = (int)fmin(steps, MAX_PHASES);
    struct {
        double sum, count, place;
    } phases[MAX_PHASES];
    memset(phases, 0, (size_t)n * sizeof *phases);
    for (const rv_fringe_band *b = bands; b < bands + n_bands; b++) {
        for (int k = 0; k < b->n_bins; k++) {
            double value = scores[b->first + k];
            if (isnan(value))
                continue;
            double turns = (b->low_hz + k * b->step_hz) / comb->spacing_hz;
            double place = (turns - floor(turns)) * n;
            int i = RV_MIN((int)place, n - 1);
            phases[i].sum += RV_MAX(RV_MIN(value, MOST_OF_ONE_TONE), -MOST_OF_ONE_TONE);
            phases[i].count++;
            phases[i].place += place - i;
        }
    }
    for (int i = 0; i < n; i++) {
        int j = (i + 1) % n;
        double count = phases[i].count + phases[j].count, sum = phases[i].sum + phases[j].sum;
        if (sum > best * sqrt(count)) {
            best = sum / sqrt(count);
            comb->base_hz = (i + (phases[i].place + phases[j].place + phases[j].count) / count) *
                            comb->spacing_hz / n;
        }
    }
    return best;
}

static void find_comb(const rv_fringe_band *bands, int n_bands, const double *scores,
                      float *clearance)
{
    rv_comb best = {0};
    double most = LINE_SIGMAS;
    for (int i = 0; i < RV_COUNT(usual_spacings_hz); i++) {
        rv_comb comb = {usual_spacings_hz[i], 0};
        double sigmas = fold(bands, n_bands, scores, &comb);
        best = sigmas > most ? comb : best;
        most = fmax(most, sigmas);
    }
    for (int b = 0; best.spacing_hz > 0 && b < n_bands; b++)
        rv_mark_comb(&bands[b], best, 0, clearance);
}

static void find_single_lines(int n, const double *scores, float *clearance)
{
    for (int k = 0; k < n; k++) {
        if (!(scores[k] > LINE_SIGMAS))
            continue;
        for (int j = RV_MAX(k - RV_FAR_FROM_LINES, 0); j < RV_MIN(k + RV_FAR_FROM_LINES, n); j++)
            clearance[j] = fminf(clearance[j], fabsf((float)(j - k)));
    }
}

void rv_find_lines(const rv_fringe_band *bands, int n_bands, double *levels, bool in_sigmas,
                   double *scratch, float *clearance)
{
    for (const rv_fringe_band *b = bands; b < bands + n_bands; b++) {
        score(levels + b->first, b->n_bins, in_sigmas, scratch);
        find_single_lines(b->n_bins, levels + b->first, clearance + b->first);
        find_comb(b, 1, levels, clearance);
    }
    /* Tones too weak for any one band may still add up to a fringe across them. */
    if (n_bands > 1)
        find_comb(bands, n_bands, levels, clearance);
}
