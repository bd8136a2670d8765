#include "pipeline/share.h"

#include "base/arith.h"
#include "pipeline/scheduler.h"

#include <stdatomic.h>

/* Turns are short, so each thread is one unit of the scheduler, and draws them from a counter. */
typedef struct {
    rv_turn *take;
    void *context;
    size_t n_turns;
    atomic_size_t next;
} loop;

static void take_turns(void *context, int worker, int slot, int64_t unit)
{
    loop *l = context;
    (void)slot, (void)unit;
    for (size_t turn; (turn = l->next++) < l->n_turns;)
        l->take(l->context, worker, turn);
}

static rv_status write_nothing(void *context, int worker, int64_t unit, rv_error *err)
{
    (void)context, (void)worker, (void)unit, (void)err;
    return RV_OK;
}

rv_status rv_share(int n_threads, size_t n_turns, rv_turn *take, void *context, rv_error *err)
{
    loop l = {.take = take, .context = context, .n_turns = n_turns};
    int n = (int)RV_MIN((size_t)n_threads, n_turns);
    if (n <= 1) {
        take_turns(&l, 0, 0, 0);
        return RV_OK;
    }
    const rv_schedule schedule = {.n_units = n,
                                  .n_workers = n,
                                  .n_slots = n,
                                  .context = &l,
                                  .compute = take_turns,
                                  .write = write_nothing};
    return rv_schedule_run(&schedule, err);
}
