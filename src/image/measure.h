/* What is said about an image: its peak, and the size of its beam. */
#ifndef RV_IMAGE_MEASURE_H
#define RV_IMAGE_MEASURE_H

#include "formats/cube.h"

/* Weighted sums over visibilities, in wavelengths. */
typedef struct {
    double weight, uu, uv, vv;
} rv_moments;

/* The Gaussian that has the curvature of the point-spread function at its peak. Zero if the
 * baselines lie in a line. */
rv_beam rv_beam_of(const rv_moments *moments);

/* A new object with the `peak` and `rms` of an image, which has a pixel that is not NaN. */
json_t *rv_measure(const rv_cube_shape *shape, const float *image);

#endif
