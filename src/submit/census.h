/* How far a job has got, from its files, its tasks' logs and Slurm's queue. It disturbs no run. */
#ifndef RV_SUBMIT_CENSUS_H
#define RV_SUBMIT_CENSUS_H

#include "obs/piece.h"

typedef enum {
    RV_TASK_WAITING, /* there is no sign of it */
    RV_TASK_QUEUED,
    RV_TASK_RUNNING,
    RV_TASK_STOPPED, /* it has begun, and nothing is running it */
    RV_TASK_FAILED,
    RV_TASK_DONE,
    RV_TASK_IDLE, /* the job does not divide so as to give it any work */
    RV_N_TASK_STATES
} rv_task_state;

/* A shard, or the making of the whole output. Work is counted in integrations times bands. */
typedef struct {
    rv_task_state state;
    double work, finished, saved; /* in all; in complete pieces; in checkpoints */
    bool has_files, is_held;
    int64_t modified_ns; /* of a finished output, or 0 */
    rv_tally tally;

    const json_t *submission; /* its latest in the ledger, or NULL */
    bool is_in_queue;         /* whether pending or running */
    int exit_status;          /* -1 if it is not known */
    json_t *error;            /* a string, or NULL */
} rv_task;

typedef struct {
    const char *output;
    char *folder;
    json_t *ledger; /* or NULL */
    int n_shards;   /* 0 if there is no sign of any */
    rv_task *shards, whole;
    json_t *pieces; /* words: their names, whether they are complete or have only a state */
    json_t *strays; /* those of them that are of another number of shards */
    bool is_queue_known;
} rv_census;

/* `insists` makes it a failure if squeue is there but does not answer. `only` is -1, or the one
 * shard whose files are to be read, and then Slurm is not asked. Free `s` even on failure. */
rv_status rv_census_make(rv_census *s, const char *output, int only, bool insists, rv_notes *notes,
                         rv_error *err);

/* Forgets all files and tasks, and starts on the shards that `s->ledger` describes. */
rv_status rv_census_restart(rv_census *s, rv_error *err);

/* A new object, with the keys of revis-status(1). */
json_t *rv_census_json(const rv_census *s, int only);

void rv_census_free(rv_census *s);

static inline bool rv_task_is_active(const rv_task *t)
{
    return t->is_in_queue || t->is_held;
}

/* The steps of rv_census_make(), in files.c and tasks.c. */
rv_status rv_census_files(rv_census *s, int only, rv_notes *notes, rv_error *err);
rv_status rv_census_lay_out(rv_census *s, const rv_piece_place *job, bool cuts_bands,
                            rv_error *err);
void rv_census_tasks(rv_census *s, const json_t *queue, int only);

/* A new name, or NULL. The whole's shard is -1. */
char *rv_census_log_path(const rv_census *s, int shard);

#endif
