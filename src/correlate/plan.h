/* A correlation, checked and worked out before any output exists. Read-only once made. */
#ifndef RV_CORRELATE_PLAN_H
#define RV_CORRELATE_PLAN_H

#include "pipeline/channeliser.h"
#include "pipeline/division.h"
#include "pipeline/grid.h"

/* Must not move once made: its members point to one another. */
typedef struct {
    const rv_correlate_options *options;
    rv_source *source;
    rv_axes axes;
    rv_corrections corrections;
    rv_path path;
    rv_grid grid;

    rv_devices devices; /* with no GPUs if the CPU is to be used */
    const rv_kernels *kernels;
    int n_streams, pass_chans; /* on each GPU */

    const rv_output_format *format;
    rv_output output; /* the whole job's */
    rv_division division;
    const rv_layout *layout;
    json_t *provenance;

    int n_threads, n_slots, n_workers;
    int n_accumulators; /* tiles whose slices can be added up at once; 0 if there are no slices */
    double memory_bytes;
} rv_plan;

/* `inputs`, `options` and `notes` must outlive the plan. Free it even on failure. */
rv_status rv_plan_make(rv_plan *plan, const rv_inputs *inputs, const rv_correlate_options *options,
                       rv_notes *notes, rv_error *err);

/* Cuts the axes of a plan that has run to the live input that came. */
void rv_plan_trim(rv_plan *plan);

/* Whether the kernels are given gains. After a transform, the channeliser does that work. */
bool rv_plan_has_gains(const rv_plan *plan);

/* The size of a block that holds any unit. */
size_t rv_plan_block_bytes(const rv_plan *plan);

/* A new object that describes it, with the keys of revis-correlate(1). */
json_t *rv_plan_json(const rv_plan *plan);

void rv_plan_free(rv_plan *plan);

#endif
