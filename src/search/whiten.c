/* The level is a mean without outliers, in windows that widen with frequency, and is interpolated
 * between their middles. */
#include "search/whiten.h"

#include "base/arith.h"
#include "base/robust.h"

#include <math.h>
#include <stddef.h>

enum { NARROWEST = 32, WIDEST = 4096, TRIM = 6 /* times the level */, LANES = 8 };
static const double TRIMMED_MEAN = 0.98509; /* of an exponential, below TRIM */

static int width_at(int64_t first, int64_t n_bins)
{
    int64_t width = rv_clamp(first / 4, NARROWEST, WIDEST) / LANES * LANES;
    return (int)(first + 3 * width / 2 > n_bins ? n_bins - first : width);
}

static double median_level(const float *bins, int count)
{
    enum { MOST = 64 };
    double powers[MOST];
    int n = RV_MIN(count, MOST);
    for (ptrdiff_t i = 0; i < n; i++) {
        const float *bin = bins + 2 * (i * count / n);
        powers[i] = (double)bin[0] * bin[0] + (double)bin[1] * bin[1];
    }
    return rv_median(powers, n) / M_LN2;
}

/* `level` is a guess, or 0. */
static double find_level(const float *bins, int count, double level)
{
    for (int round = 0; round < 8; round++) {
        level = level > 0 ? level : median_level(bins, count);
        float sums[LANES] = {0}, counts[LANES] = {0}, most = (float)(TRIM * level);
        for (ptrdiff_t i = 0; i + LANES <= count; i += LANES) {
            _Pragma("GCC unroll 1") for (ptrdiff_t k = 0; k < LANES; k++)
            {
                float power = bins[2 * (i + k)] * bins[2 * (i + k)] +
                              bins[2 * (i + k) + 1] * bins[2 * (i + k) + 1];
                float is_in = __builtin_isless(power, most) ? 1 : 0;
                sums[k] += is_in * power;
                counts[k] += is_in;
            }
        }
        double sum = 0, n = 0, before = level;
        for (int k = 0; k < LANES; k++) {
            sum += sums[k];
            n += counts[k];
        }
        level = 2 * n > count ? sum / n / TRIMMED_MEAN : 0;
        if (fabs(level - before) <= 0.08 * before)
            break;
    }
    return level;
}

/* A level that rests on `width` bins is uncertain, which would fatten the tail of the powers. This
 * takes them back to an exponential. */
static void thin_tail(float *re, float *im, int64_t first, int64_t end, int width)
{
    const float n = 0.85f * (float)width;
    for (int64_t k = first; k < end; k++) {
        float share = (re[k] * re[k] + im[k] * im[k]) / n;
        float scale = share > 1e-6f ? sqrtf(log1pf(share) / share) : 1;
        re[k] *= scale;
        im[k] *= scale;
    }
}

/* `first` is even. */
static void scale_bins(const float *restrict bins, int64_t first, int64_t end, float from, float to,
                       float *restrict re, float *restrict im)
{
    const int count = (int)(end - first);
    const float step = (to - from) / (float)RV_MAX(count, 1);
    bins += 2 * first;
    for (int i = 0; i < count; i++) {
        float scale = (from + step * (float)i) * (float)(1 - 2 * (i & 1));
        re[first + i] = bins[2 * (ptrdiff_t)i] * scale;
        im[first + i] = bins[2 * (ptrdiff_t)i + 1] * scale;
    }
}

void rv_whiten(const float *bins, int64_t n_bins, float *re, float *im)
{
    double level = 0;
    float before = 0;
    int64_t done = 0;
    for (int64_t first = 0, width; first < n_bins; first += width) {
        width = width_at(first, n_bins);
        level = find_level(bins + 2 * first, (int)width, width < WIDEST ? 0 : level);
        float scale = level > 0 ? (float)(1 / sqrt(level)) : 0;
        int64_t middle = (first + width / 2) & ~(int64_t)1,
                end = first + width < n_bins ? middle : n_bins;
        scale_bins(bins, done, middle, first ? before : scale, scale, re, im);
        scale_bins(bins, middle, end, scale, scale, re, im);
        if (width < WIDEST / 2)
            thin_tail(re, im, done, end, (int)width);
        before = scale;
        done = end;
    }
    re[0] = im[0] = 0;
}
