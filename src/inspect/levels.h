/* How often each input takes each code, from a sample of the data. */
#ifndef RV_INSPECT_LEVELS_H
#define RV_INSPECT_LEVELS_H

#include "obs/source.h"

/* Adds "levels" and "sampled" to `facts`. A short recording is counted whole. */
rv_status rv_inspect_levels(json_t *facts, const rv_source *source, rv_error *err);

#endif
