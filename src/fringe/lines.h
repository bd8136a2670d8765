/* Finds tones and other narrow lines in a spectrum. Every array is indexed by the survey's bins.
 * A `clearance` is the distance to the nearest line, in bins. */
#ifndef RV_FRINGE_LINES_H
#define RV_FRINGE_LINES_H

#include "fringe/survey.h"

enum { RV_FAR_FROM_LINES = 8 }; /* no clearance is more */

/* Lowers clearances for tones that may lie up to `slack_hz` from those of the comb. */
void rv_mark_comb(const rv_fringe_band *band, rv_comb comb, double slack_hz, float *clearance);

/* Lowers clearances for lines that stand out of `levels`, alone or as a comb, and returns whether
 * there were any. Levels are NaN where there are none, and are overwritten. Their scatter is taken
 * to be at least `least_sigma`. `scratch` holds twice the bands' bins. */
bool rv_find_lines(const rv_fringe_band *bands, int n_bands, double *levels, double least_sigma,
                   double *scratch, float *clearance);

#endif
