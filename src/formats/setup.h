/* The INI file that stands in for a schedule; see revis-setup(5). */
#ifndef RV_FORMATS_SETUP_H
#define RV_FORMATS_SETUP_H

#include "base/notes.h"
#include "obs/experiment.h"

/* As rv_vex_read(). There is one source, and one scan, whose start is zero. */
rv_status rv_setup_read(rv_experiment *experiment, const char *path, rv_notes *notes,
                        rv_error *err);

#endif
