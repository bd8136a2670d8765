/* Between the patches of w-planes and an image: Fourier transforms, w-screens and tapers. */
#ifndef RV_IMAGE_TRANSFORM_H
#define RV_IMAGE_TRANSFORM_H

#include "image/batch.h"

typedef struct rv_transform rv_transform;

double rv_transform_bytes(const rv_uv_plan *plan, int n_threads);

/* One transform goes one way: to images, or from a model. Free `*out` even on failure. */
rv_status rv_transform_new(rv_transform **out, const rv_uv_plan *plan, const rv_gridding *kernels,
                           int n_threads, bool to_image, rv_error *err);

rv_status rv_transform_add_plane(rv_transform *t, const rv_uv_plane *plane, rv_error *err);

/* Adds the planes so far to `image`, and starts afresh. Adds nothing beyond the horizon. */
void rv_transform_collect(rv_transform *t, float *image);

/* The adjoints of those two. */
void rv_transform_set_model(rv_transform *t, const float *image);
rv_status rv_transform_fill_plane(rv_transform *t, const rv_uv_plane *plane, rv_error *err);

/* Accepts NULL. */
void rv_transform_free(rv_transform *t);

#endif
