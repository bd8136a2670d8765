/* Symmetric systems of equations. */
#ifndef RV_FRINGE_ALGEBRA_H
#define RV_FRINGE_ALGEBRA_H

#include <stdbool.h>

/* Replaces the lower triangle of an n x n matrix by its Cholesky factor. False unless the matrix is
 * positive definite. */
bool rv_factorise(double *matrix, int n);

/* Replaces `x` by the solution of (the matrix that had this factor) * solution = x. */
void rv_solve(const double *factor, int n, double *x);

/* Element (i, i) of that matrix's inverse. `scratch` holds n. */
double rv_inverse_diagonal(const double *factor, int n, int i, double *scratch);

#endif
