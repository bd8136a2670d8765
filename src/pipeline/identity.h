/* What makes two runs the same job: the settings and the inputs that its values depend on. Every
 * output keeps it in its record, as "job", and so does the state that --resume leaves. */
#ifndef RV_PIPELINE_IDENTITY_H
#define RV_PIPELINE_IDENTITY_H

#include "pipeline/job.h"

/* A new object, for the whole job's output. `record` is the rest of its provenance. */
json_t *rv_job_identity(const rv_correlate_options *options, const rv_output *whole,
                        const char *format, const json_t *record);

/* Given two records, RV_OK if they are of one job. Otherwise `why` is a clause that says what
 * differs, and the status is RV_USAGE for a setting, or RV_INPUT for a file. A setting that only
 * `now` has is no difference, so that later releases may add some. */
rv_status rv_job_compare(const json_t *before, const json_t *now, rv_error *why);

#endif
