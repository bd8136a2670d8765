/* Medians, and symmetric systems of equations. */
#ifndef RV_FRINGE_ALGEBRA_H
#define RV_FRINGE_ALGEBRA_H

#include <stdbool.h>

/* The value that would be at `rank` if the `n` were sorted. Reorders them. None may be NaN. */
double rv_ranked(double *values, int n, int rank);

/* Of an even number, the upper of the middle two. */
static inline double rv_median(double *values, int n)
{
    return rv_ranked(values, n, n / 2);
}

/* Replaces the lower triangle of an n x n matrix by its Cholesky factor. False unless the matrix is
 * positive definite. */
bool rv_factorise(double *matrix, int n);

/* Replaces `x` by the solution of (the matrix that had this factor) * solution = x. */
void rv_solve(const double *factor, int n, double *x);

/* Element (i, i) of that matrix's inverse. `scratch` holds n. */
double rv_inverse_diagonal(const double *factor, int n, int i, double *scratch);

#endif
