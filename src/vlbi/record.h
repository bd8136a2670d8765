/* A VLBI plan in JSON, with the keys of revis-correlate(1). Both give new objects. */
#ifndef RV_VLBI_RECORD_H
#define RV_VLBI_RECORD_H

#include "vlbi/plan.h"

/* What the output keeps. `revis fringe` reads its clocks, tones and band ids. */
json_t *rv_vlbi_record(const rv_vlbi_plan *plan, const rv_inputs *inputs);

/* That, and the work. Its "failures" grow as the plan runs. */
json_t *rv_vlbi_plan_json(const rv_vlbi_plan *plan);

#endif
