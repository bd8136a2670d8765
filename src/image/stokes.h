/* Reads Stokes I between different antennas, for some frequencies and times. */
#ifndef RV_IMAGE_STOKES_H
#define RV_IMAGE_STOKES_H

#include "image/batch.h"
#include "image/dataset.h"

enum { RV_STOKES_BYTES = 48 << 20 }; /* of the buffers here and in a reader, at most */

typedef struct {
    int64_t n_used, n_flagged, n_too_long;
} rv_stokes_counts;

typedef struct {
    rv_range hz, jds; /* from `low` up to, but without, `high` */
    double max_uv;    /* in wavelengths: what has so large a u or v is left out */
    rv_progress *progress;
    const double *done; /* for progress */

    /* Gets what is good, and may change it. Weights are above zero. */
    rv_status (*take)(void *context, rv_uv_value *values, const float *weights, size_t count,
                      rv_error *err);
    void *context;

    rv_stokes_counts counts; /* are added to */
} rv_stokes_walk;

rv_status rv_stokes_read(rv_dataset *d, rv_stokes_walk *walk, rv_error *err);

#endif
