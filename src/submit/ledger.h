/* The folder that `submit` keeps beside an output: scripts, logs, and job.json, which
 * revis-submit(1) describes. */
#ifndef RV_SUBMIT_LEDGER_H
#define RV_SUBMIT_LEDGER_H

#include "base/notes.h"

#define RV_LEDGER_ENDING ".slurm"

/* A task's log has a line like each of these for every attempt, with its job's number or status. */
#define RV_LOG_START "revis task: started as job "
#define RV_LOG_END "revis task: ended with status "

enum { RV_LEDGER_VERSION = 1 };

/* `*job` is a new object, or NULL if nothing has been submitted. */
rv_status rv_ledger_read(json_t **job, const char *folder, rv_error *err);
rv_status rv_ledger_write(const json_t *job, const char *folder, rv_error *err);

/* Writes or replaces a file in the folder. */
rv_status rv_ledger_put(const char *folder, const char *name, const char *text, rv_error *err);

#endif
