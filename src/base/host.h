/* What this process has been given to run on. */
#ifndef RV_BASE_HOST_H
#define RV_BASE_HOST_H

#include <stdint.h>

/* Cores in the affinity mask. */
int rv_host_cores(void);

/* The Slurm allocation if there is one, or else the whole machine. */
int64_t rv_host_memory_bytes(void);

/* What a job may use: `given_bytes` if that is above zero, or else most of the allocation. */
double rv_host_memory_limit(double given_bytes);

/* CPU seconds used by all threads so far. */
double rv_host_cpu_s(void);

/* The most memory that has been resident. */
int64_t rv_host_peak_bytes(void);

#endif
