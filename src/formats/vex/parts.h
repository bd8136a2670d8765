/* The parts of a schedule that vex.c puts together. */
#ifndef RV_FORMATS_VEX_PARTS_H
#define RV_FORMATS_VEX_PARTS_H

#include "formats/vex/syntax.h"
#include "obs/experiment.h"

/* The unit, in s/s, of clock rates that have none. */
double rv_vex_bare_rate(const rv_vex *vex, rv_notes *notes);

/* Fills all but the code, with the position as it is on `mjd`. That stays NaN if it is faulty. */
rv_status rv_vex_station(rv_station *station, const rv_vex *vex, const rv_vex_def *def, double mjd,
                         double bare_rate, rv_notes *notes, rv_error *err);

/* Fills a zeroed set-up, or part of it on failure. */
rv_status rv_vex_setup(rv_setup *setup, const rv_vex *vex, const rv_vex_def *mode,
                       const rv_vex_def *station, rv_error *err);

#endif
