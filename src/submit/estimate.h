/* How long a job will take. */
#ifndef RV_SUBMIT_ESTIMATE_H
#define RV_SUBMIT_ESTIMATE_H

#include <jansson.h>

/* CPU seconds for the whole job of a summary, on the machine of tests/bench/README.md. */
double rv_estimate_cpu_s(const json_t *plan);

#endif
