/* What this process has been given to run on. */
#ifndef RV_BASE_HOST_H
#define RV_BASE_HOST_H

#include <stdint.h>

/* The least that the affinity mask, Slurm and a control group's quota, rounded up, allow. */
int rv_host_cores(void);

/* The least that the machine, Slurm, a control group and `ulimit -v` or `-d` allow. */
int64_t rv_host_memory_bytes(void);

/* The threads that a job should use: `given` unless that is zero, or else one for each core. */
int rv_host_threads(int given);

/* What a job may use: `given_bytes` if that is above zero, or else most of the allocation. */
double rv_host_memory_limit(double given_bytes);

/* The variable that hides every GPU from a back end, "cuda" or "hip"; or NULL. Any other choice of
 * devices is left to its runtime. */
const char *rv_host_gpus_hidden_by(const char *back_end);

/* CPU seconds used by all threads so far. */
double rv_host_cpu_s(void);

/* The most memory that has been resident. */
int64_t rv_host_peak_bytes(void);

#endif
