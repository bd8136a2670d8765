/* The shape of a w-gridder (Arras, Reinecke, Westermann and Ensslin 2021): the size of its grid,
 * the spacing of its planes, and the Kaiser-Bessel window that serves for u, v and w.
 *
 * Column i and row j of an image lie at l = -(i - size / 2) scale and m = (j - size / 2) scale. */
#ifndef RV_IMAGE_UV_PLAN_H
#define RV_IMAGE_UV_PLAN_H

#include "base/error.h"
#include "kernels/gridding.h"

enum { RV_MIN_IMAGE_SIZE = 16, RV_MAX_IMAGE_SIZE = 32768, RV_MAX_W_PLANES = 65536 };

#define RV_FINEST_ACCURACY 1e-6

typedef struct {
    /* What is asked for. */
    int size; /* even */
    double scale_rad, accuracy;
    double max_w;    /* in wavelengths */
    double n_values; /* about how many make one image */

    int side, n_planes; /* of the grid */
    size_t batch_points;
    rv_window window;
    double beta;
    double middle;                /* of the range of n - 1. A depth is n - 1 less this */
    double planes_per_wavelength; /* plane j lies at w = (j - support / 2) / this */
} rv_uv_plan;

/* Fills in the cheapest shape that is accurate enough at every pixel. It depends on nothing else,
 * so threads and memory never change a result. */
rv_status rv_uv_plan_settle(rv_uv_plan *plan, rv_error *err);

/* The Fourier transform of the window, at `x` turns per cell. */
double rv_uv_plan_taper(const rv_uv_plan *plan, double x);

/* n - 1 at so many pixels from the centre, or NaN beyond the horizon. */
double rv_uv_plan_n_less_1(const rv_uv_plan *plan, int x, int y);

#endif
