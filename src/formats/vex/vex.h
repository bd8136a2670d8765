/* VEX 1.5 and 2 schedules. */
#ifndef RV_FORMATS_VEX_VEX_H
#define RV_FORMATS_VEX_VEX_H

#include "base/notes.h"
#include "obs/experiment.h"

/* A fault in one scan or set-up becomes its `problem`, and is no failure. `path` must outlive the
 * experiment. Free that even on failure.
 *
 * A scan with a problem may lack its start and stations, and have -1 as its target or mode. Only
 * the set-ups that some scan uses are filled. */
rv_status rv_vex_read(rv_experiment *experiment, const char *path, rv_notes *notes, rv_error *err);

#endif
