/* Sends a recording as F-engine heaps. */
#ifndef RV_REPLAY_REPLAY_H
#define RV_REPLAY_REPLAY_H

#include "pipeline/scheduler.h"
#include "replay/plan.h"

/* Descriptors and stop heaps are not counted, and faults change only their own counts. */
typedef struct {
    int64_t n_heaps, n_lost_heaps; /* sent, and left out because the recording lacks some part */
    int64_t n_packets, payload_bytes;
    int64_t n_dropped, n_reordered, n_duplicated;
    double data_s, wall_s; /* that the heaps took at the telescope, and here */
    bool offloaded;
    bool stopped; /* by `progress` */
} rv_replay_result;

/* Being stopped is no error. A stream that was started always ends with a stop heap. */
rv_status rv_replay(const rv_replay_plan *plan, rv_progress *progress, rv_replay_result *result,
                    rv_error *err);

#endif
