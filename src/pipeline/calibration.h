/* Calibration solutions, matched to the antennas, channels and times of a job. */
#ifndef RV_PIPELINE_CALIBRATION_H
#define RV_PIPELINE_CALIBRATION_H

#include "base/notes.h"
#include "formats/solutions.h"
#include "obs/axes.h"

typedef struct {
    rv_solutions solutions;
    int *antennas, *chans; /* the solutions' own, for each of the axes'; -1 if they have none */
} rv_calibration;

/* Free `c` even on failure. */
rv_status rv_calibration_load(rv_calibration *c, const char *path, const rv_axes *axes,
                              rv_notes *notes, rv_error *err);

/* The block of solutions for an instant. */
int rv_calibration_block(const rv_calibration *c, rv_instant t);

/* The matrix XX, XY, YX, YY as complex numbers, or NULL if there is none. `chan` counts through the
 * selected bands. */
const double *rv_calibration_jones(const rv_calibration *c, int block, int antenna, int chan);

void rv_calibration_free(rv_calibration *c);

#endif
