/* What `correlate` and `beam` share: most of their options, saved plans, and summaries. */
#ifndef RV_CLI_JOB_H
#define RV_CLI_JOB_H

#include "cli/options.h"
#include "pipeline/division.h"

typedef struct {
    rv_correlate_options options;
    cli_source source;
    bool dry_run, saves_plan;
    const char *summary;
} cli_job;

/* Its input is a cli_job. The parent lists -o in group 1, and -t in group 2, as its own. */
extern const struct argp cli_job_argp;

typedef rv_status cli_planner(void *plan, const rv_inputs *inputs, cli_job *job, rv_notes *notes,
                              rv_error *err);

/* Calls `make`, with any saved plan read before it and written after. */
rv_status cli_plan_job(cli_planner *make, void *plan, const rv_inputs *inputs, cli_job *job,
                       rv_notes *notes, rv_error *err);

typedef struct {
    void *plan;
    const rv_division *division;
    json_t *summary; /* a new object that describes the plan, or NULL without memory */
    rv_status (*run)(void *plan, json_t *summary, rv_tally *tally, rv_notes *notes, rv_error *err);
} cli_planned_job;

/* Runs it, or prints its plan; and writes and releases its summary. */
rv_status cli_run_job(cli_planned_job planned, const cli_job *job, double start_s, rv_notes *notes,
                      rv_error *err);

void cli_job_free(cli_job *job);

#endif
