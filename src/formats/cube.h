/* FITS images of the sky in the SIN projection: cubes that are written, and models that are read.
 * Pixels are square, east is to the left, and the phase centre is at (size / 2, size / 2) from 0.
 */
#ifndef RV_FORMATS_CUBE_H
#define RV_FORMATS_CUBE_H

#include "base/outfile.h"
#include "formats/fits.h"
#include "obs/obs.h"

enum { RV_MAX_CUBE_BANDS = 9999 };

typedef struct {
    double low_hz, high_hz;
} rv_cube_band;

typedef struct {
    int size;
    double scale_rad;
    rv_direction centre;
    bool is_fk5;
    const char *telescope; /* or "" */
    int n_bands, n_intervals;
    rv_cube_band *bands; /* ascending */
    double start_jd;
    double interval_s; /* 0 for no time axis */
} rv_cube_shape;

/* Full widths at half height, and the angle of the major axis from north through east. */
typedef struct {
    double major_rad, minor_rad, angle_rad;
} rv_beam;

typedef struct {
    rv_outfile *file;
    const rv_cube_shape *shape;
    bool is_jansky;
    const json_t *record; /* for the history; it must not change before the end */

    /* These may be set until the end. */
    rv_beam beam;
    int64_t n_used, n_flagged, n_too_long;

    size_t header_bytes;
} rv_cube;

rv_status rv_cube_begin(rv_cube *cube, rv_error *err);
rv_status rv_cube_write(rv_cube *cube, int interval, int band, const float *image, rv_error *err);

/* Leaves the file ready to be committed. */
rv_status rv_cube_end(rv_cube *cube, rv_error *err);

/* An image of any shape, as part of the smallest even square that is centred on its reference. */
typedef struct {
    const char *path;
    rv_fits fits;
    int size, n_planes;
    double scale_rad;
    rv_direction centre;

    long lengths[2], corner[2];
    double first_hz, step_hz;
} rv_model;

/* Free `fits` even on failure. */
rv_status rv_model_open(rv_model *model, const char *path, int min_size, int max_size,
                        rv_error *err);

/* The plane that is nearest in frequency. */
int rv_model_plane_at(const rv_model *model, double freq_hz);

/* Fills the square. Blank pixels are zero. */
rv_status rv_model_read(rv_model *model, int plane, float *image, rv_error *err);

#endif
