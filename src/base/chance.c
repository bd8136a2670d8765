#include "base/chance.h"

#include <math.h>

double rv_log_gaussian_tail(double sigma)
{
    if (sigma < 20)
        return log(erfc(sigma / M_SQRT2) / 2);
    double square = sigma * sigma;
    return -square / 2 - log(sigma * sqrt(2 * M_PI)) + log1p((3 / square - 1) / square);
}

double rv_sigma_of(double log_chance)
{
    double low = -8, high = sqrt(-2 * fmin(log_chance, -1));
    for (int i = 0; i < 48; i++) {
        double middle = (low + high) / 2;
        *(rv_log_gaussian_tail(middle) > log_chance ? &low : &high) = middle;
    }
    return low;
}

double rv_log_power_tail(double power, int n)
{
    double sum = 1;
    for (int j = n - 1; j > 0; j--)
        sum = 1 + sum * power / j;
    return log(sum) - power;
}

double rv_log_any_of(double log_chance, double n_trials)
{
    double log_count = log_chance + log(n_trials);
    return log_count < -20 ? log_count : log(-expm1(-exp(log_count)));
}
