/* The phase-cal text files of a job, which lie beside its output. A piece has its own, named by its
 * path, a dot and theirs, for `revis merge` to join. */
#ifndef RV_VLBI_TONE_FILES_H
#define RV_VLBI_TONE_FILES_H

#include "vlbi/plan.h"

/* A new array of their names, without a folder. */
json_t *rv_tone_file_names(const rv_vlbi_plan *plan);

/* An rv_sink_planner, whose context is the plan: the format's sink, which also writes those files
 * if there are tones. */
rv_status rv_tone_sink_plan(const void *context, rv_sink **out, const rv_output *output,
                            rv_notes *notes, rv_error *err);

#endif
