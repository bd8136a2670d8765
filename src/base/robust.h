/* Statistics that a few wild values do not move. Each reorders its values, of which there must be
 * some, and none NaN. */
#ifndef RV_BASE_ROBUST_H
#define RV_BASE_ROBUST_H

/* The value that would be at `rank` if the `n` were sorted. */
double rv_ranked(double *values, int n, int rank);

/* Of an even number, the upper of the middle two. */
static inline double rv_median(double *values, int n)
{
    return rv_ranked(values, n, n / 2);
}

/* A Gaussian's standard deviation over its median deviation. */
#define RV_SIGMAS_PER_MEDIAN 1.4826

typedef struct {
    double centre, sigma;
} rv_spread;

/* The median, and the standard deviation of a Gaussian with the same median deviation from it.
 * Leaves those deviations in place of the values. */
rv_spread rv_robust_spread(double *values, int n);

/* What is left of a Gaussian's variance by dropping what lies beyond RV_TRIM_SIGMAS. */
#define RV_TRIM_SIGMAS 3
#define RV_TRIMMED_VARIANCE 0.97334

#endif
