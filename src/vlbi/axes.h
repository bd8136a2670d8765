/* Describes the plan's stations, channels and times as the axes that sinks take. */
#ifndef RV_VLBI_AXES_H
#define RV_VLBI_AXES_H

#include "vlbi/plan.h"

/* Also lays the grid over each scan, and drops those that --start and --duration leave empty. */
rv_status rv_vlbi_make_axes(rv_vlbi_plan *plan, rv_error *err);

void rv_vlbi_axes_free(rv_vlbi_axes *vlbi);

#endif
