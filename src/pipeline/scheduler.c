#include "pipeline/scheduler.h"

#include "base/arith.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

enum { TICK_NS = 100000000, SECOND_NS = 1000000000 };

typedef struct pool pool;

typedef struct {
    pool *pool;
    int index;
    pthread_t thread;
    pthread_cond_t turn; /* signalled when its unit may have a slot */
    int64_t unit;        /* the one that it is waiting with, or -1 */
} worker;

struct pool {
    const rv_schedule *schedule;
    worker *workers;

    pthread_mutex_t lock; /* of all that follows */
    pthread_cond_t ended;
    int64_t next_to_read, next_to_compute, n_done;
    int *free_slots, n_free_slots, n_running;
    bool is_stopping; /* no more units are to be computed */
    rv_status status;
    rv_error *err;
};

/* The functions from here to run_unit are called under the lock. */
static bool goes_on(const pool *p)
{
    return p->status == RV_OK && !p->is_stopping;
}

static void wake(pool *p)
{
    for (worker *w = p->workers; w < p->workers + p->schedule->n_workers; w++)
        if (!goes_on(p) || (w->unit == p->next_to_compute && p->n_free_slots > 0))
            pthread_cond_signal(&w->turn);
}

static void fail(pool *p, rv_status status, const rv_error *err)
{
    if (status != RV_OK && p->status == RV_OK) {
        p->status = status;
        *p->err = *err;
        wake(p);
    }
}

/* Gives -1 if the run has failed or is stopping. */
static int take_slot(worker *w, int64_t unit)
{
    pool *p = w->pool;
    w->unit = unit;
    while (goes_on(p) && (p->next_to_compute != unit || p->n_free_slots == 0))
        pthread_cond_wait(&w->turn, &p->lock);
    w->unit = -1;
    if (!goes_on(p))
        return -1;
    int slot = p->free_slots[--p->n_free_slots];
    p->next_to_compute++;
    wake(p);
    return slot;
}

static void run_unit(worker *w, int64_t unit)
{
    pool *p = w->pool;
    const rv_schedule *s = p->schedule;
    rv_error err;

    pthread_mutex_unlock(&p->lock);
    rv_status st = s->read ? s->read(s->context, w->index, unit, &err) : RV_OK;
    pthread_mutex_lock(&p->lock);
    fail(p, st, &err);
    int slot = take_slot(w, unit);
    if (slot < 0)
        return;

    pthread_mutex_unlock(&p->lock);
    s->compute(s->context, w->index, slot, unit);
    pthread_mutex_lock(&p->lock);
    p->free_slots[p->n_free_slots++] = slot;
    wake(p);
    if (p->status != RV_OK)
        return;

    pthread_mutex_unlock(&p->lock);
    st = s->write(s->context, w->index, unit, &err);
    pthread_mutex_lock(&p->lock);
    fail(p, st, &err);
    p->n_done++;
}

static void *work(void *argument)
{
    worker *w = argument;
    pool *p = w->pool;
    const rv_schedule *s = p->schedule;
    pthread_mutex_lock(&p->lock);
    while (goes_on(p) && p->next_to_read < s->n_units &&
           !(s->is_past_end && s->is_past_end(s->context, p->next_to_read)))
        run_unit(w, p->next_to_read++);
    if (--p->n_running == 0)
        pthread_cond_signal(&p->ended);
    pthread_mutex_unlock(&p->lock);
    return NULL;
}

/* Called under the lock. Returns when no worker is left. */
static void watch(pool *p)
{
    const rv_schedule *s = p->schedule;
    while (p->n_running > 0) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += (until.tv_nsec + TICK_NS) / SECOND_NS;
        until.tv_nsec = (until.tv_nsec + TICK_NS) % SECOND_NS;
        pthread_cond_timedwait(&p->ended, &p->lock, &until);

        double fraction =
            (s->part + (double)p->n_done / (double)s->n_units) / RV_MAX(s->n_parts, 1);
        pthread_mutex_unlock(&p->lock);
        bool go_on = !s->progress || s->progress(fraction);
        pthread_mutex_lock(&p->lock);
        p->is_stopping |= !go_on;
        wake(p);
    }
}

static void run_pool(pool *p)
{
    int n_workers = p->schedule->n_workers, n_started = 0;
    for (int i = 0; i < n_workers; i++) {
        p->workers[i] = (worker){.pool = p, .index = i, .unit = -1};
        pthread_cond_init(&p->workers[i].turn, NULL);
    }
    pthread_mutex_lock(&p->lock);
    while (n_started < n_workers && p->status == RV_OK) {
        rv_error err;
        errno = pthread_create(&p->workers[n_started].thread, NULL, work, &p->workers[n_started]);
        if (errno)
            fail(p, rv_fail(&err, RV_IO, "cannot start a thread: %m. Lower --threads."), &err);
        else
            p->n_running = ++n_started;
    }
    watch(p);
    pthread_mutex_unlock(&p->lock);
    for (int i = 0; i < n_started; i++)
        pthread_join(p->workers[i].thread, NULL);
    for (int i = 0; i < n_workers; i++)
        pthread_cond_destroy(&p->workers[i].turn);
}

rv_status rv_schedule_run(const rv_schedule *schedule, rv_error *err)
{
    pool p = {.schedule = schedule,
              .workers = calloc((size_t)schedule->n_workers, sizeof *p.workers),
              .lock = PTHREAD_MUTEX_INITIALIZER,
              .ended = PTHREAD_COND_INITIALIZER,
              .free_slots = calloc((size_t)schedule->n_slots, sizeof *p.free_slots),
              .err = err};
    if (p.workers && p.free_slots) {
        for (; p.n_free_slots < schedule->n_slots; p.n_free_slots++)
            p.free_slots[p.n_free_slots] = p.n_free_slots;
        run_pool(&p);
        if (p.status == RV_OK && p.is_stopping && p.n_done < schedule->n_units)
            p.status = rv_fail(err, RV_STOPPED,
                               "stopped by a signal. Unfinished output has been removed.");
    } else {
        p.status = rv_out_of_memory(err);
    }
    free(p.workers);
    free(p.free_slots);
    return p.status;
}
