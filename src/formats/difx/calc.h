/* DiFX's .calc files, which say what to model, and the .im files that answer them. */
#ifndef RV_FORMATS_DIFX_CALC_H
#define RV_FORMATS_DIFX_CALC_H

#include "base/outfile.h"
#include "obs/experiment.h"

typedef struct {
    int *targets;
    int n_targets;
} rv_phase_centres;

typedef struct {
    rv_experiment experiment; /* a scan's target is where it points; modes are not used */
    rv_instant start;
    rv_phase_centres *centres; /* [scan], or NULL if each scan's target is its only one */
} rv_difx_job;

/* The scans keep the file's order, have no mode, and are attended by every station. `path` must
 * outlive the job. Free that even on failure. */
rv_status rv_calc_read(rv_difx_job *job, const char *path, rv_error *err);

/* Writes the built-in model of the chosen scans, for all the chosen stations, laid out as DiFX
 * reads it. It gives up with RV_STOPPED if `progress` returns false. */
rv_status rv_im_write(rv_outfile *file, const rv_difx_job *job, const bool *has_scan,
                      const bool *has_station, bool (*progress)(double fraction_done),
                      rv_error *err);

void rv_difx_job_free(rv_difx_job *job);

#endif
