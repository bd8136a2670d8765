/* Folds and optimises candidates, and writes their files. */
#ifndef RV_FOLD_FOLD_H
#define RV_FOLD_FOLD_H

#include "fold/plan.h"
#include "pipeline/scheduler.h"

/* Makes `*results` a new object with the keys of revis-fold(1); release it even on failure. The
 * files of candidates that were finished stay. */
rv_status rv_fold(rv_fold_plan *plan, json_t **results, rv_progress *progress, rv_notes *notes,
                  rv_error *err);

#endif
