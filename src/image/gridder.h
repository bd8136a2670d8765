/* The w-gridder and its adjoint, a batch of visibilities at a time. */
#ifndef RV_IMAGE_GRIDDER_H
#define RV_IMAGE_GRIDDER_H

#include "image/fourier.h"
#include "image/image.h"
#include "kernels/gpu/devices.h"
#include "kernels/gpu/spreader.h"
#include "kernels/kernels.h"

typedef struct {
    rv_uv_plan plan;
    const rv_kernels *kernels;
    rv_devices devices;
    int n_threads;
    double memory_bytes;

    rv_progress *progress;
    double done; /* the fraction of the job, at the last batch */

    rv_batch batch; /* add to it, and then grid or degrid */
    rv_fourier *fourier;
    rv_spreader spreader;
    uint32_t *shares; /* the piece at which each share of the work starts */
} rv_gridder;

/* `g` must be zero but for what its plan asks for, and must not move. `max_values` bounds a batch,
 * and `other_bytes` is the memory of the rest of the job. Close `g` even on failure. */
rv_status rv_gridder_open(rv_gridder *g, const rv_image_options *options, double max_values,
                          double other_bytes, rv_notes *notes, rv_error *err);

/* These empty the batch, while the job's progress moves on to `done`. The first adds the sum of
 * Re(V exp(-2 pi i (u l + v m + w (n - 1)))) to each pixel. The second gives complex values of the
 * model that `fourier` holds, for points that were added with the value 1. */
rv_status rv_gridder_grid(rv_gridder *g, float *image, double done, rv_error *err);
rv_status rv_gridder_degrid(rv_gridder *g, float *values, double done, rv_error *err);

/* Gives RV_STOPPED after a signal. */
rv_status rv_image_report(rv_progress *progress, double done, rv_error *err);

/* A new object that describes the plan and what runs it. */
json_t *rv_gridder_json(const rv_gridder *g);

void rv_gridder_close(rv_gridder *g);

#endif
