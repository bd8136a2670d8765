/* The shape of the cube, from the options and the data. */
#ifndef RV_IMAGE_SHAPE_H
#define RV_IMAGE_SHAPE_H

#include "formats/cube.h"
#include "image/dataset.h"

typedef struct {
    rv_cube_shape cube;
    rv_range *selections_hz; /* the channel centres of each band of the cube */
} rv_image_shape;

/* Free a zeroed `shape` even on failure. */
rv_status rv_image_shape_settle(rv_image_shape *shape, const rv_dataset *d,
                                const rv_image_options *options, rv_error *err);

/* The dates of the rows that belong to an interval. */
rv_range rv_image_shape_jds(const rv_image_shape *shape, int interval);

void rv_image_shape_free(rv_image_shape *shape);

#endif
