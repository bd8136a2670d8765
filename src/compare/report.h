/* What a comparison found, as the JSON that man/revis-compare.1 describes. */
#ifndef RV_COMPARE_REPORT_H
#define RV_COMPARE_REPORT_H

#include "compare/differences.h"

/* A new object, or NULL without memory. The readers must have ended. */
json_t *rv_compare_report(const rv_differences *d, int64_t n_common_dumps);

#endif
