/* Has the scheduler's workers add to one sum: under a lock if there is an argument, and otherwise
 * in a race, for ThreadSanitizer to find. */
#include "pipeline/scheduler.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { N_WORKERS = 2 };

static atomic_int n_arrivals;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int64_t sum;

/* Keeps the workers in step, by means that order nothing else, as a barrier would. */
static void meet(int n_meetings)
{
    atomic_fetch_add_explicit(&n_arrivals, 1, memory_order_relaxed);
    while (atomic_load_explicit(&n_arrivals, memory_order_relaxed) < n_meetings * N_WORKERS)
        sched_yield();
}

static void add(void *locks, int worker, int slot, int64_t unit)
{
    (void)worker, (void)slot;
    meet(1);
    if (unit == 1)
        meet(2);
    if (locks)
        pthread_mutex_lock(&lock);
    sum += unit + 1;
    if (locks)
        pthread_mutex_unlock(&lock);
    if (unit == 0)
        meet(2);
    meet(3);
}

static rv_status write_nothing(void *context, int worker, int64_t unit, rv_error *err)
{
    (void)context, (void)worker, (void)unit, (void)err;
    return RV_OK;
}

int main(int argc, char **argv)
{
    (void)argc;
    const rv_schedule schedule = {.n_units = N_WORKERS,
                                  .n_workers = N_WORKERS,
                                  .n_slots = N_WORKERS,
                                  .context = argv[1],
                                  .compute = add,
                                  .write = write_nothing};
    return rv_schedule_run(&schedule, &(rv_error){""}) != RV_OK || sum != 3;
}
