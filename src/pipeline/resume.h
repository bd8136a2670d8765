/* What --resume makes of the files that earlier runs left of one output. */
#ifndef RV_PIPELINE_RESUME_H
#define RV_PIPELINE_RESUME_H

#include "formats/checkpoint.h"

typedef struct {
    bool is_complete;
    bool keeps_state; /* there is some, and it is this job's */
    bool may_replace; /* the files that have the output's names */
    double done;      /* from 0 to 1 */
    rv_tally tally;   /* if it is complete */
} rv_standing;

/* A new name, or NULL without memory. */
char *rv_resume_path(const rv_output *output);

/* Both fail, saying what differs, on another job's files, unless `overwrite`. The first disturbs no
 * other run. The second is for the state that the caller holds. */
rv_status rv_resume_look(rv_standing *standing, const rv_sink *sink, bool overwrite, rv_error *err);
rv_status rv_resume_judge(rv_standing *standing, const rv_sink *sink,
                          const rv_checkpoint_facts *state, bool overwrite, rv_error *err);

#endif
