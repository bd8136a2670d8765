/* Runs numbered work units on a pool of threads.
 *
 * A worker takes the next unit and reads, computes and writes it. Only `n_slots` workers compute
 * at once, so the spare ones read ahead and write behind while every core is busy. Slots go to
 * units in order: while it computes, a unit may wait for an earlier one. */
#ifndef RV_PIPELINE_SCHEDULER_H
#define RV_PIPELINE_SCHEDULER_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

enum { RV_MAX_THREADS = 4096 };

/* Called several times a second from the thread that started the run. False stops it, once
 * the units that are computing have been written. */
typedef bool rv_progress(double fraction_done);

typedef struct {
    int64_t n_units;
    int n_workers, n_slots;
    void *context;
    rv_status (*read)(void *context, int worker, int64_t unit, rv_error *err); /* may be NULL */
    void (*compute)(void *context, int worker, int slot, int64_t unit);
    rv_status (*write)(void *context, int worker, int64_t unit, rv_error *err);
    rv_progress *progress; /* may be NULL */
    double part, n_parts;  /* for progress: the work before this run and in all, in such runs */

    /* NULL, or whether the run ends before this unit. If so, it must for all later ones. */
    bool (*is_past_end)(void *context, int64_t unit);
} rv_schedule;

/* Returns once every thread has ended, with the first failure or RV_STOPPED. */
rv_status rv_schedule_run(const rv_schedule *schedule, rv_error *err);

#endif
