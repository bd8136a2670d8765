/* Station clocks from the fringes of baselines, by weighted least squares. */
#ifndef RV_FRINGE_SOLVE_H
#define RV_FRINGE_SOLVE_H

#include "fringe/fringe.h"

/* Fills in the clocks of `results`. `reference` is an antenna, or -1 for the best connected. */
rv_status rv_solve_clocks(rv_fringe_results *results, int reference, rv_notes *notes,
                          rv_error *err);

#endif
