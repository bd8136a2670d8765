/* An image for the eye. */
#ifndef RV_IMAGE_PICTURE_H
#define RV_IMAGE_PICTURE_H

#include "base/outfile.h"

/* Writes a PNG with north up and east to the left. Its colours are linear in the noise and
 * logarithmic above it; NaN is grey. */
rv_status rv_picture_write(rv_outfile *file, const float *image, int size, rv_error *err);

#endif
