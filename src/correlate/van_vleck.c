#include "correlate/van_vleck.h"

#include <math.h>

enum { TOP_LEVEL = 7, MAX_STEPS = 30 };

/* Outside these, the mean square says too little about sigma. */
static const double LEAST_SQUARE = 0.05, MOST_SQUARE = 40;

static double density(double x)
{
    return exp(-x * x / 2) / sqrt(2 * M_PI);
}

static double find_sigma(double mean_square)
{
    double sigma = fmax(sqrt(mean_square), 0.4);
    for (int i = 0; i < MAX_STEPS; i++) {
        double square = 0, slope = 0;
        for (int k = 0; k < TOP_LEVEL; k++) {
            double x = (k + 0.5) / sigma;
            square += (2 * k + 1) * erfc(x / M_SQRT2);
            slope += (2 * k + 1) * 2 * density(x) * x / sigma;
        }
        double step = (mean_square - square) / slope;
        sigma += step;
        if (fabs(step) < 1e-6 * sigma)
            break;
    }
    return sigma;
}

rv_quantised rv_van_vleck_input(double mean_square)
{
    rv_quantised q = {0};
    if (!(mean_square >= LEAST_SQUARE && mean_square <= MOST_SQUARE))
        return q;
    q.sigma = find_sigma(mean_square);
    for (int k = 0; k < TOP_LEVEL; k++) {
        /* He_n(x) / sqrt(n!), times the density at this pair of thresholds. */
        double x = (k + 0.5) / q.sigma, before = 0, now = 2 * density(x);
        for (int n = 0; n < 2 * RV_VAN_VLECK_TERMS; n++) {
            if (n % 2 == 0)
                q.terms[n / 2] += now / sqrt(n + 1);
            double next = (x * now - sqrt(n) * before) / sqrt(n + 1);
            before = now;
            now = next;
        }
    }
    return q;
}

double rv_van_vleck_product(const rv_quantised *a, const rv_quantised *b, double mean_product)
{
    if (a->sigma == 0 || b->sigma == 0)
        return mean_product;
    double r = mean_product / (a->terms[0] * b->terms[0]);
    for (int i = 0; i < MAX_STEPS; i++) {
        r = fmax(fmin(r, 1), -1);
        double sum = 0, slope = 0, power = 1;
        for (int n = 0; n < RV_VAN_VLECK_TERMS && power > 1e-7; n++) {
            sum += a->terms[n] * b->terms[n] * power;
            slope += (2 * n + 1) * a->terms[n] * b->terms[n] * power;
            power *= r * r;
        }
        double step = (mean_product - sum * r) / slope;
        r += step;
        if (fabs(step) <= 1e-4 * fabs(r) || fabs(r) > 1)
            break;
    }
    return fmax(fmin(r, 1), -1) * a->sigma * b->sigma;
}
