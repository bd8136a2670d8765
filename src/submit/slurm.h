/* Slurm's own commands, and its ways of writing things. */
#ifndef RV_SUBMIT_SLURM_H
#define RV_SUBMIT_SLURM_H

#include "submit/child.h"

/* Runs `words`, an sbatch command with --parsable. Sets "id" in `job`, and "cluster" if any. */
rv_status rv_slurm_submit(const json_t *words, json_t *job, rv_error *err);

/* Cancels such a job. */
rv_status rv_slurm_cancel(const json_t *job, rv_error *err);

/* Adds to `states` what squeue knows of the jobs of `job`'s "user_id", in its cluster, such as
 * {"12_3": "RUNNING", "13": "PENDING"}. `*is_absent` says whether it failed for want of squeue. */
rv_status rv_slurm_queue(const json_t *job, json_t *states, bool *is_absent, rv_error *err);

/* Whether a job in this state will not run again. */
bool rv_slurm_has_ended(const char *state);

/* The cluster's MaxArraySize, or 0 if it does not say. */
int rv_slurm_max_array_size(void);

/* A time limit such as "90", "1:30:00" or "2-12", in seconds. NaN for any other text. */
double rv_slurm_time_s(const char *text);

/* A size such as "4000" or "4G", in bytes. NaN for any other text. */
double rv_slurm_bytes(const char *text);

/* A new text such as "0-3,7", of an array of ascending integers. NULL without memory. */
char *rv_slurm_ranges(const json_t *numbers);

#endif
