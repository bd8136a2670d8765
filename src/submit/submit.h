/* Spreads a job over a Slurm cluster: an array of shards, and a merge that waits for them. */
#ifndef RV_SUBMIT_SUBMIT_H
#define RV_SUBMIT_SUBMIT_H

#include "submit/census.h"
#include "submit/command.h"

/* Zero means that the user said nothing. */
typedef struct {
    char **command; /* ends with NULL */
    int n_shards, most_at_once, n_cpus;
    double time_s, memory_bytes;
    bool has_gpus, skips_merge, removes_pieces, dry_run;
    json_t *modules;
    json_t *for_shards, *for_merge; /* words for sbatch */
} rv_submit_options;

/* A script, and the command that submits it. */
typedef struct {
    char *name, *text;
    json_t *sbatch;
} rv_script;

typedef struct {
    const rv_submit_options *options;
    rv_command command;
    rv_census census;
    char *directory;               /* the current one */
    json_t *plan, *shard_plan;     /* summaries of the whole job, and of one shard */
    json_t *ledger_before;         /* or NULL */
    bool starts_again;             /* it replaces another job's files */
    json_t *shards;                /* the numbers of those to submit */
    bool merges;                   /* a merge is to be submitted */
    double cpu_s, task_s;          /* estimates: of the whole job, and of the longest shard's run */
    json_int_t array_id, merge_id; /* once they are submitted */
} rv_submission;

/* Checks the job and settles what is left to do. It writes nothing but the job's saved plan, and in
 * a dry run not that. Free `s` even on failure. */
rv_status rv_submission_plan(rv_submission *s, const rv_submit_options *options, rv_notes *notes,
                             rv_error *err);

rv_status rv_submission_send(rv_submission *s, rv_error *err);

void rv_submission_free(rv_submission *s);

/* For the array, or for the merge. Free `script` even on failure. */
rv_status rv_script_make(rv_script *script, const rv_submission *s, bool is_merge, rv_error *err);
void rv_script_free(rv_script *script);

#endif
