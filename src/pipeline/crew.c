#include "pipeline/crew.h"

#include "base/arith.h"
#include "base/host.h"
#include "kernels/check_pulsar.h"
#include "pipeline/job.h"
#include "pipeline/share.h"

#include <stdatomic.h>
#include <stdlib.h>

rv_status rv_crew_open(rv_crew *crew, const rv_crew_options *options, rv_notes *notes,
                       rv_error *err)
{
    *crew = (rv_crew){.memory_limit = rv_host_memory_limit(options->memory_bytes)};
    RV_TRY(rv_devices_find(&crew->devices, options->device, options->kernel, err));
    RV_TRY(rv_kernels_choose(&crew->kernels, options->kernel, err));
    crew->devices.n_gpus = RV_MIN(crew->devices.n_gpus, 1);
    RV_TRY(rv_job_settle_device(&crew->devices, NULL, notes, err));
    RV_TRY(rv_check_pulsar_devices(&crew->devices, err));
    if (crew->devices.n_gpus > 0)
        crew->memory_limit =
            RV_MIN(crew->memory_limit, 0.9 * (double)crew->devices.free_bytes + RV_PROGRAM_BYTES);
    int n_threads = rv_host_threads(options->n_threads);
    if (!(crew->runners = calloc((size_t)n_threads, sizeof *crew->runners)))
        return rv_out_of_memory(err);
    while (crew->n_threads < n_threads) {
        rv_runner *r = &crew->runners[crew->n_threads++];
        *r = rv_runner_open(crew->kernels, crew->devices.n_gpus ? 0 : RV_ON_CPU);
        RV_TRY(rv_runner_finish(r, err));
    }
    return RV_OK;
}

void rv_crew_close(rv_crew *crew)
{
    for (int i = 0; i < crew->n_threads; i++)
        rv_runner_close(&crew->runners[i]);
    free(crew->runners);
}

rv_status rv_crew_fit(rv_crew *crew, rv_least_bytes *least, const void *context, const char *remedy,
                      rv_notes *notes, rv_error *err)
{
    int wanted = crew->n_threads;
    rv_label limit = rv_quantity_label(crew->memory_limit, RV_BYTES);
    if (least(context, 1) > crew->memory_limit)
        return rv_fail(
            err, RV_USAGE,
            "this job needs %s of memory with one thread, and may use %s. Raise --memory, or %s.",
            rv_quantity_label(1.001 * least(context, 1), RV_BYTES).text, limit.text, remedy);
    while (least(context, crew->n_threads) > crew->memory_limit)
        rv_runner_close(&crew->runners[--crew->n_threads]);
    if (crew->n_threads < wanted)
        rv_note(notes, RV_NOTE, "only %d of %d threads fit in %s of memory.", crew->n_threads,
                wanted, limit.text);
    return RV_OK;
}

int rv_crew_most_fitting(const rv_crew *crew, rv_pass_bytes *bytes, const void *context, int first,
                         int count)
{
    int low = first + 1, high = count;
    while (low < high) {
        int middle = (low + high + 1) / 2;
        if (bytes(context, first, middle, crew->n_threads) <= crew->memory_limit)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

typedef struct {
    rv_crew *crew;
    rv_chore *chore;
    void *context;
    _Atomic rv_status status;
    rv_error *err;
} round_of_chores;

static void do_chore(void *context, int worker, size_t turn)
{
    round_of_chores *r = context;
    rv_error err;
    rv_status st = r->status == RV_OK ? r->chore(r->context, worker, turn, &err) : RV_OK,
              none = RV_OK;
    if (st == RV_OK)
        st = rv_runner_finish(&r->crew->runners[worker], &err);
    if (st != RV_OK && atomic_compare_exchange_strong(&r->status, &none, st))
        *r->err = err;
}

rv_status rv_crew_share(rv_crew *crew, size_t n_turns, rv_chore *chore, void *context,
                        rv_error *err)
{
    round_of_chores r = {crew, chore, context, RV_OK, err};
    RV_TRY(rv_share(crew->n_threads, n_turns, do_chore, &r, err));
    return r.status;
}

rv_status rv_crew_mirrors(rv_crew *crew, rv_mirror **mirrors, size_t bytes, rv_error *err)
{
    if (!(*mirrors = calloc((size_t)crew->n_threads, sizeof **mirrors)))
        return rv_out_of_memory(err);
    for (int i = 0; i < crew->n_threads; i++)
        (*mirrors)[i] = rv_mirror_new(crew->runners, bytes);
    return rv_runner_finish(crew->runners, err);
}

void rv_crew_free_mirrors(rv_crew *crew, rv_mirror *mirrors)
{
    for (int i = 0; mirrors && i < crew->n_threads; i++)
        rv_mirror_free(crew->runners, &mirrors[i]);
    free(mirrors);
}

json_t *rv_crew_json(const rv_crew *crew)
{
    return json_pack("{ss ss si}", "device", crew->devices.kind, "kernel",
                     crew->devices.n_gpus ? crew->devices.kind : crew->kernels->name, "n_threads",
                     crew->n_threads);
}
