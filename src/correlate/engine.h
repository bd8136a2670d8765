/* Runs a plan: from the source's blocks, through the kernels, to the sink's files. */
#ifndef RV_CORRELATE_ENGINE_H
#define RV_CORRELATE_ENGINE_H

#include "correlate/plan.h"
#include "pipeline/scheduler.h"

/* The most memory that the process would use with the plan's threads. */
double rv_engine_bytes(const rv_plan *plan);

/* On failure, freeing the plan removes whatever was not finished. */
rv_status rv_correlate(rv_plan *plan, rv_progress *progress, rv_tally *tally, rv_error *err);

#endif
