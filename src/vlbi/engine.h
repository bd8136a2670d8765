/* Runs a VLBI plan, scan by scan. A unit of work is one slice of one integration, for the bands of
 * one tile. */
#ifndef RV_VLBI_ENGINE_H
#define RV_VLBI_ENGINE_H

#include "kernels/gpu/fx_stream.h"
#include "pipeline/scheduler.h"
#include "vlbi/plan.h"

/* The largest band of any unit. Its bytes are an estimate. */
rv_fx_limits rv_vlbi_limits(const rv_vlbi_plan *plan);

/* The most memory that the process would use with the plan's threads. */
double rv_vlbi_engine_bytes(const rv_vlbi_plan *plan);

/* On failure, freeing the plan removes whatever was not finished. */
rv_status rv_vlbi_correlate(rv_vlbi_plan *plan, rv_progress *progress, rv_tally *tally,
                            rv_error *err);

#endif
