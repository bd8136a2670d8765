/* Dirty images from visibilities, and visibilities from a model image. */
#ifndef RV_IMAGE_IMAGE_H
#define RV_IMAGE_IMAGE_H

#include "base/inputs.h"
#include "base/notes.h"
#include "pipeline/scheduler.h"

typedef enum { RV_NATURAL, RV_UNIFORM, RV_ROBUST } rv_weighting;

extern const char *const rv_weighting_names[]; /* ends with NULL */

/* Zero or NULL stands for the default, except where it says otherwise. */
typedef struct {
    const char *output, *psf, *png;
    const char *model;  /* to predict from */
    const char *source; /* the name of the one to image */
    bool overwrite;

    int size;
    double scale_rad;
    double accuracy; /* must be set */
    rv_weighting weighting;
    double robustness;
    double interval_s, plane_width_hz;
    bool per_band;

    const char *device, *kernel;
    int n_threads;
    double memory_bytes;
    rv_progress *progress;
    char **command; /* for provenance */
} rv_image_options;

/* These add what they did to `summary`, which is an object. */
rv_status rv_image(json_t *summary, const rv_inputs *inputs, const rv_image_options *options,
                   rv_notes *notes, rv_error *err);
rv_status rv_predict(json_t *summary, const rv_inputs *inputs, const rv_image_options *options,
                     rv_notes *notes, rv_error *err);

#endif
