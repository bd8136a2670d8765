/* Finds tones and other narrow lines in a spectrum. Every array is indexed by the survey's bins.
 * A `clearance` is the distance to the nearest line, in bins. */
#ifndef RV_FRINGE_LINES_H
#define RV_FRINGE_LINES_H

#include "fringe/survey.h"

enum { RV_FAR_FROM_LINES = 8 }; /* no clearance is more */

/* Lowers clearances for tones that may lie up to `slack_hz` from those of the comb. */
void rv_mark_comb(const rv_fringe_band *band, rv_comb comb, double slack_hz, float *clearance);

/* Lowers clearances for lines that stand out of `levels`, alone or as a comb. Levels are NaN where
 * there are none, and are overwritten. Unless they are `in_sigmas` they are logarithms, whose
 * scatter is measured. `scratch` holds twice a band's bins. */
void rv_find_lines(const rv_fringe_band *bands, int n_bands, double *levels, bool in_sigmas,
                   double *scratch, float *clearance);

#endif
