/* Uniform and robust weights, from the sum of the weights in each cell of the uv plane. A cell is
 * 1 / (size * scale) wavelengths wide, and is one with its opposite. */
#ifndef RV_IMAGE_DENSITY_H
#define RV_IMAGE_DENSITY_H

#include "image/stokes.h"

typedef struct {
    int half;
    double cells_per_wavelength;
    double *sums;
    double floor, slope; /* a weight is divided by floor + slope * sum */
} rv_density;

double rv_density_bytes(int size);

/* Free `sums`. */
rv_status rv_density_init(rv_density *density, int size, double scale_rad, rv_error *err);

/* Goes through the values of a walk, whose `take` and counts it leaves alone. */
rv_status rv_density_measure(rv_density *density, rv_dataset *d, const rv_stokes_walk *walk,
                             const rv_image_options *options, rv_error *err);

double rv_density_weight(const rv_density *density, const rv_uv_value *value, double weight);

#endif
