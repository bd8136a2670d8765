/* Between the patches of w-planes and an image: Fourier transforms, w-screens and tapers. */
#ifndef RV_IMAGE_FOURIER_H
#define RV_IMAGE_FOURIER_H

#include "image/batch.h"

typedef struct rv_fourier rv_fourier;

double rv_fourier_bytes(const rv_uv_plan *plan, int n_threads);

/* It goes one way: to images, or from a model. Free `*out` even on failure. */
rv_status rv_fourier_new(rv_fourier **out, const rv_uv_plan *plan, const rv_gridding *kernels,
                         int n_threads, bool to_image, rv_error *err);

rv_status rv_fourier_add_plane(rv_fourier *t, const rv_uv_plane *plane, rv_error *err);

/* Adds the planes so far to `image`, and starts afresh. Adds nothing beyond the horizon. */
void rv_fourier_collect(rv_fourier *t, float *image);

/* The adjoints of those two. */
void rv_fourier_set_model(rv_fourier *t, const float *image);
rv_status rv_fourier_fill_plane(rv_fourier *t, const rv_uv_plane *plane, rv_error *err);

/* Accepts NULL. */
void rv_fourier_free(rv_fourier *t);

#endif
