/* A loop whose turns are shared among threads. */
#ifndef RV_PIPELINE_SHARE_H
#define RV_PIPELINE_SHARE_H

#include "base/error.h"

#include <stddef.h>

/* `worker` is below `n_threads`, and no two calls at once have the same. */
typedef void rv_turn(void *context, int worker, size_t turn);

rv_status rv_share(int n_threads, size_t n_turns, rv_turn *take, void *context, rv_error *err);

#endif
