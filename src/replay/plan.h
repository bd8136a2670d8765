/* What a replay will send, and where: the user's options, checked against the recording. */
#ifndef RV_REPLAY_PLAN_H
#define RV_REPLAY_PLAN_H

#include "formats/spead/heaps.h"
#include "pipeline/selection.h"
#include "replay/faults.h"

enum {
    RV_HEAP_SAMPLE_BYTES = 4, /* two polarisations of two parts */
    RV_MAX_PAYLOAD_BYTES = RV_MAX_DATAGRAM_BYTES - RV_HEAP_MAX_HEADER_BYTES,
};

typedef struct {
    rv_source_options source;
    rv_selection selection;
    rv_route route;
    double speed, bits_per_s; /* a multiple of real time, or of payload; both 0 for flat out */
    int64_t n_loops;          /* 0 for no end */
    int packet_bytes;         /* of payload */
    bool clip;                /* -128 to -127 */
    rv_fault_options faults;
} rv_replay_options;

typedef struct {
    const rv_replay_options *options;
    rv_source *source;
    rv_axes axes;

    /* Heap time t starts at sample first_sample + t * heap_samples of the numbering. */
    rv_numbering numbering;
    int heap_samples;
    int64_t step_ticks;
    rv_span *runs; /* of heap times, between pauses */
    int n_runs;
    int64_t n_times;    /* in all runs */
    int64_t loop_ticks; /* added to the time stamps by each loop */

    int band_groups, n_groups; /* channel groups in a band, and in all */
    int heap_chans;
    size_t heap_bytes, heaps_per_time;
} rv_replay_plan;

/* `inputs` and `options` must outlive the plan. Free it even on failure. */
rv_status rv_replay_plan_make(rv_replay_plan *plan, const rv_inputs *inputs,
                              const rv_replay_options *options, rv_notes *notes, rv_error *err);

/* The seconds that one heap time took at the telescope. */
double rv_replay_step_s(const rv_replay_plan *plan);

/* The stream's shape, and what a receiver must be told to make sense of it. */
json_t *rv_replay_plan_json(const rv_replay_plan *plan);

void rv_replay_plan_free(rv_replay_plan *plan);

#endif
