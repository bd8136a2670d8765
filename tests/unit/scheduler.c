#include "unit.h"

#include "pipeline/scheduler.h"

#include <stdatomic.h>
#include <unistd.h>

enum { N_UNITS = 120, MAX_SLOTS = 4, PATIENCE_US = 20000000, NAP_US = 50 };
enum { NEW, READ, COMPUTED, WRITTEN };

/* cmocka's assertions belong to the main thread, so workers count what they see go wrong. */
typedef struct {
    atomic_int stages[N_UNITS], in_slot[MAX_SLOTS], n_faults;
    int workers[N_UNITS];
    int64_t bad_read, bad_write;
} job;

static rv_error err;

static void advance(job *j, int worker, int64_t unit, int stage)
{
    j->n_faults += j->workers[unit] != worker || j->stages[unit]++ != stage - 1;
}

static rv_status read_unit(void *context, int worker, int64_t unit, rv_error *why)
{
    job *j = context;
    uint64_t seed = (uint64_t)unit;
    usleep((useconds_t)rv_random_below(&seed, 4 * NAP_US)); /* reads end out of order */
    if (unit == j->bad_read)
        return rv_fail(why, RV_INPUT, "cannot read %d", (int)unit);
    j->workers[unit] = worker;
    advance(j, worker, unit, READ);
    return RV_OK;
}

/* Waits for the unit before, which could never come if slots were given out of order. */
static void compute_unit(void *context, int worker, int slot, int64_t unit)
{
    job *j = context;
    j->n_faults += j->in_slot[slot]++;
    for (int waited = 0; unit > 0 && j->stages[unit - 1] < COMPUTED && !j->n_faults;) {
        usleep(NAP_US);
        j->n_faults += (waited += NAP_US) > PATIENCE_US;
    }
    usleep(NAP_US);
    advance(j, worker, unit, COMPUTED);
    j->in_slot[slot]--;
}

static rv_status write_unit(void *context, int worker, int64_t unit, rv_error *why)
{
    job *j = context;
    if (unit == j->bad_write)
        return rv_fail(why, RV_IO, "cannot write %d", (int)unit);
    advance(j, worker, unit, WRITTEN);
    return RV_OK;
}

static rv_status run(job *j, int n_workers, int n_slots)
{
    rv_status st = rv_schedule_run(&(rv_schedule){N_UNITS, n_workers, n_slots, j, read_unit,
                                                  compute_unit, .write = write_unit},
                                   &err);
    assert_int_equal(j->n_faults, 0);
    return st;
}

TEST(units_run_once_and_get_slots_in_order)
{
    static const int pools[][2] = {{1, 1}, {5, 1}, {4, 4}, {7, 3}, {N_UNITS + 3, 2}};
    for (int i = 0; i < RV_COUNT(pools); i++) {
        job j = {.bad_read = -1, .bad_write = -1};
        assert_int_equal(run(&j, pools[i][0], pools[i][1]), RV_OK);
        for (int unit = 0; unit < N_UNITS; unit++)
            assert_int_equal(j.stages[unit], WRITTEN);
    }
}

TEST(nothing_is_computed_past_a_failed_read)
{
    for (int bad = 0; bad < N_UNITS; bad += 17) {
        job j = {.bad_read = bad, .bad_write = -1};
        assert_refused(run(&j, 6, 2), RV_INPUT, "cannot read");
        for (int unit = bad; unit < N_UNITS; unit++)
            assert_true(j.stages[unit] <= (unit < bad + 6 ? READ : NEW));
    }
}

TEST(a_failed_write_ends_the_run)
{
    job alone = {.bad_read = -1, .bad_write = 3}, last = {.bad_read = -1, .bad_write = N_UNITS - 1};
    assert_refused(run(&alone, 1, 1), RV_IO, "cannot write 3");
    assert_int_equal(alone.stages[4], NEW);
    assert_refused(run(&last, 6, 2), RV_IO, "cannot write");
}

static void dawdle(void *context, int worker, int slot, int64_t unit)
{
    (void)context, (void)worker, (void)slot, (void)unit;
    usleep(NAP_US);
}

static rv_status count(void *n_written, int worker, int64_t unit, rv_error *why)
{
    (void)worker, (void)unit, (void)why;
    ++*(atomic_int *)n_written;
    return RV_OK;
}

static double reported;

static bool stop(double fraction_done)
{
    reported = fraction_done;
    return false;
}

TEST(progress_can_stop_a_run)
{
    atomic_int n_written = 0;
    rv_schedule schedule = {
        PATIENCE_US / NAP_US, 4, 1, &n_written, NULL, dawdle, count, stop, 2, 4, NULL};
    assert_refused(rv_schedule_run(&schedule, &err), RV_STOPPED, "stopped");
    assert_true(n_written < schedule.n_units);
    assert_near(reported, (2 + (double)n_written / (double)schedule.n_units) / 4, 1e-5);
}

int test_scheduler(void)
{
    const struct CMUnitTest scheduler[] = {
        cmocka_unit_test(units_run_once_and_get_slots_in_order),
        cmocka_unit_test(nothing_is_computed_past_a_failed_read),
        cmocka_unit_test(a_failed_write_ends_the_run),
        cmocka_unit_test(progress_can_stop_a_run),
    };
    return cmocka_run_group_tests(scheduler, NULL, NULL);
}
