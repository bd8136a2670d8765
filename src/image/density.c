#include "image/density.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static size_t cell_count(int half)
{
    return (2 * (size_t)half + 1) * (size_t)half + (size_t)half + 1;
}

double rv_density_bytes(int size)
{
    return (double)(cell_count(size / 2) * sizeof(double));
}

rv_status rv_density_init(rv_density *density, int size, double scale_rad, rv_error *err)
{
    *density = (rv_density){.half = size / 2, .cells_per_wavelength = size * scale_rad};
    density->sums = calloc(cell_count(density->half), sizeof *density->sums);
    return density->sums ? RV_OK : rv_out_of_memory(err);
}

/* Numbered row by row from the origin, opposite cells differ only in sign. */
static double *sum_at(const rv_density *density, const rv_uv_value *value)
{
    long column = lrint(value->u * density->cells_per_wavelength);
    long row = lrint(value->v * density->cells_per_wavelength);
    return &density->sums[labs(row * (2 * density->half + 1) + column)];
}

static rv_status add_weights(void *context, rv_uv_value *values, const float *weights, size_t count,
                             rv_error *err)
{
    (void)err;
    for (size_t i = 0; i < count; i++)
        *sum_at(context, &values[i]) += weights[i];
    return RV_OK;
}

rv_status rv_density_measure(rv_density *density, rv_dataset *d, const rv_stokes_walk *walk,
                             const rv_image_options *options, rv_error *err)
{
    size_t n_cells = cell_count(density->half);
    rv_stokes_walk own = *walk;
    own.take = add_weights;
    own.context = density;
    memset(density->sums, 0, n_cells * sizeof *density->sums);
    RV_TRY(rv_stokes_read(d, &own, err));

    double total = 0, squares = 0;
    for (size_t i = 0; i < n_cells; i++) {
        total += density->sums[i];
        squares += density->sums[i] * density->sums[i];
    }
    /* Briggs 1995, section 3.3 */
    bool robust = options->weighting == RV_ROBUST && squares > 0;
    density->floor = robust;
    density->slope = robust ? pow(5 * pow(10, -options->robustness), 2) * total / squares : 1;
    return RV_OK;
}

double rv_density_weight(const rv_density *density, const rv_uv_value *value, double weight)
{
    return weight / (density->floor + density->slope * *sum_at(density, value));
}
