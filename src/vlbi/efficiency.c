#include "vlbi/efficiency.h"

#include "base/arith.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static int by_level(const void *a, const void *b)
{
    return RV_ORDER(*(const float *)a, *(const float *)b);
}

/* The factor is the correlation of the sampler's output with its input. */
void rv_efficiency_init(rv_efficiency *table, const rv_coding *coding)
{
    static const double least_sigma = 0.25; /* in steps between thresholds */
    int n_levels = 1 << coding->bits;
    float levels[RV_COUNT(coding->levels)];
    memcpy(levels, coding->levels, sizeof levels);
    qsort(levels, (size_t)n_levels, sizeof *levels, by_level);
    double first_threshold = (levels[n_levels / 2] == 0 ? 0.5 : 1) - n_levels / 2.0;

    for (int step = 0; step < RV_EFFICIENCY_STEPS; step++) {
        double sigma = least_sigma * pow(8.0 * n_levels, (double)step / RV_EFFICIENCY_STEPS);
        double square = levels[0] * levels[0], product = 0;
        for (int i = 1; i < n_levels; i++) {
            double x = (first_threshold + i - 1) / sigma, rise = levels[i] - levels[i - 1];
            square += rise * (levels[i] + levels[i - 1]) * erfc(x / M_SQRT2) / 2;
            product += rise * exp(-x * x / 2) / sqrt(2 * M_PI);
        }
        table->mean_squares[step] = square * (coding->is_complex ? 2 : 1);
        table->factors[step] = product / sqrt(square);
    }
}

double rv_efficiency_at(const rv_efficiency *table, double mean_square)
{
    const double *squares = table->mean_squares, *factors = table->factors;
    int i = 0;
    while (i < RV_EFFICIENCY_STEPS && squares[i] <= mean_square)
        i++;
    if (i == 0 || i == RV_EFFICIENCY_STEPS)
        return factors[i ? i - 1 : 0];
    double part = (mean_square - squares[i - 1]) / (squares[i] - squares[i - 1]);
    return factors[i - 1] + part * (factors[i] - factors[i - 1]);
}
