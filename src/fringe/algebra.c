#include "fringe/algebra.h"

#include <math.h>
#include <stddef.h>

static double dot(const double *a, const double *b, int n)
{
    double sum = 0;
    for (int i = 0; i < n; i++)
        sum += a[i] * b[i];
    return sum;
}

bool rv_factorise(double *matrix, int n)
{
    for (ptrdiff_t i = 0; i < n; i++) {
        double *row = matrix + i * n;
        for (ptrdiff_t j = 0; j < i; j++)
            row[j] = (row[j] - dot(row, matrix + j * n, (int)j)) / matrix[j * n + j];
        double left = row[i] - dot(row, row, (int)i);
        if (!(left > 0))
            return false;
        row[i] = sqrt(left);
    }
    return true;
}

/* `x` is zero before `first`. */
static void solve_lower(const double *factor, int n, int first, double *x)
{
    for (ptrdiff_t i = first; i < n; i++)
        x[i] = (x[i] - dot(factor + i * n + first, x + first, (int)i - first)) / factor[i * n + i];
}

void rv_solve(const double *factor, int n, double *x)
{
    solve_lower(factor, n, 0, x);
    for (ptrdiff_t i = n - 1; i >= 0; i--) {
        x[i] /= factor[i * n + i];
        for (ptrdiff_t j = 0; j < i; j++)
            x[j] -= factor[i * n + j] * x[i];
    }
}

double rv_inverse_diagonal(const double *factor, int n, int i, double *scratch)
{
    for (int j = i; j < n; j++)
        scratch[j] = j == i;
    solve_lower(factor, n, i, scratch);
    return dot(scratch + i, scratch + i, n - i);
}
