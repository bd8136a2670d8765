/* From a point of the grid to the top of its peak. */
#ifndef RV_FRINGE_CLIMB_H
#define RV_FRINGE_CLIMB_H

#include "fringe/plane.h"

/* Moves the peak's model, within the field's windows, and sets its power. `widths` are the errors
 * at a significance of 1, or NaN for what cannot be measured. */
void rv_climb(const rv_field *field, rv_peak *peak, double widths[RV_N_PARAMETERS]);

/* The chance that noise alone peaks above `sigmas` somewhere in the field's windows, if its
 * variance was measured from `freedom` complex values. That may be infinite. */
double rv_false_probability(const rv_field *field, double sigmas, double freedom);

#endif
