/* What opening a job's inputs discovered, kept so that its shards and later runs need not open them
 * all again. `correlate --save-plan` writes it as OUT.plan. */
#ifndef RV_BASE_SAVED_PLAN_H
#define RV_BASE_SAVED_PLAN_H

#include "base/inputs.h"
#include "base/notes.h"

#define RV_SAVED_PLAN_ENDING ".plan"

typedef struct rv_saved_plan rv_saved_plan;

/* Gives an empty one if there is no such file. It is only a cache, so one that cannot be used is
 * passed over with a warning. Free `*out` even on failure. */
rv_status rv_saved_plan_read(rv_saved_plan **out, const char *path, rv_notes *notes, rv_error *err);

/* Replaces the file, all at once, by what the readers have used and added. */
rv_status rv_saved_plan_write(const rv_saved_plan *plan, const char *path, rv_error *err);

/* Accepts NULL. */
void rv_saved_plan_free(rv_saved_plan *plan);

#endif
