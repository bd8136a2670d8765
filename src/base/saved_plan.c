#include "base/saved_plan.h"

rv_status rv_saved_plan_read(rv_saved_plan **out, const char *path, rv_notes *notes, rv_error *err)
{
    (void)path, (void)notes, (void)err;
    *out = NULL;
    return RV_OK;
}

rv_status rv_saved_plan_write(const rv_saved_plan *plan, const char *path, rv_error *err)
{
    (void)plan;
    return rv_fail(err, RV_USAGE, "%s: saving a plan is not built yet.", path);
}

void rv_saved_plan_free(rv_saved_plan *plan)
{
    (void)plan;
}
