#include "cli/cli.h"

rv_status cli_status(const cli_call *call, rv_error *err)
{
    return rv_fail(err, RV_USAGE, "'%s' is not built yet.", call->argv[0]);
}
