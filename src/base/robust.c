#include "base/robust.h"

#include <math.h>

double rv_ranked(double *values, int n, int rank)
{
    for (int low = 0, high = n - 1; low < high;) {
        double pivot = values[rank];
        int i = low, j = high;
        while (i <= j) {
            while (values[i] < pivot)
                i++;
            while (pivot < values[j])
                j--;
            if (i <= j) {
                double held = values[i];
                values[i++] = values[j];
                values[j--] = held;
            }
        }
        low = j < rank ? i : low;
        high = rank < i ? j : high;
    }
    return values[rank];
}

rv_spread rv_robust_spread(double *values, int n)
{

    double centre = rv_median(values, n);
    for (int i = 0; i < n; i++)
        values[i] = fabs(values[i] - centre);
    return (rv_spread){centre, RV_SIGMAS_PER_MEDIAN * rv_median(values, n)};
}
