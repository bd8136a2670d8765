/* Runs a plan of beams. A unit of work is a tile: some integrations of all the bands. */
#ifndef RV_BEAM_ENGINE_H
#define RV_BEAM_ENGINE_H

#include "beam/plan.h"

/* The most memory that the process would use with the plan's threads. */
double rv_beam_engine_bytes(const rv_beam_plan *plan);

/* On failure, freeing the plan removes whatever was not finished. */
rv_status rv_beam(rv_beam_plan *plan, rv_progress *progress, rv_tally *tally, rv_error *err);

#endif
