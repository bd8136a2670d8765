#include "submit/census.h"

#include "base/arith.h"
#include "base/text.h"
#include "submit/ledger.h"
#include "submit/slurm.h"

#include <math.h>
#include <stdlib.h>

static const char *const STATE_NAMES[] = {"waiting", "queued", "running", "stopped",
                                          "failed",  "done",   "idle"};

rv_status rv_census_lay_out(rv_census *s, const rv_piece_place *job, bool cuts_bands, rv_error *err)
{
    if (!s->shards && !(s->shards = calloc((size_t)job->n_shards, sizeof *s->shards)))
        return rv_out_of_memory(err);
    s->n_shards = job->n_shards;
    for (int i = 0; i < s->n_shards; i++) {
        rv_piece_place p = *job;
        p.shard = i;
        rv_piece_place_shard(&p, cuts_bands);
        s->shards[i].work = (double)(p.integrations.end - p.integrations.first) *
                            (double)(p.bands.end - p.bands.first);
        if (s->shards[i].work == 0)
            s->shards[i].state = RV_TASK_IDLE;
    }
    return RV_OK;
}

static void free_tasks(rv_census *s)
{
    for (int i = 0; s->shards && i < s->n_shards; i++)
        json_decref(s->shards[i].error);
    json_decref(s->whole.error);
    free(s->shards);
}

rv_status rv_census_restart(rv_census *s, rv_error *err)
{
    rv_piece_place job = {0};
    json_int_t n[3] = {0};
    free_tasks(s);
    s->shards = NULL;
    s->whole = (rv_task){.work = 1};
    if (!s->ledger)
        return RV_OK;
    json_unpack(s->ledger, "{si sI sI sI}", "n_shards", &job.n_shards, "n_integrations", &n[0],
                "n_bands", &n[1], "max_shards", &n[2]);
    job.job_integrations = n[0];
    job.job_bands = n[1];
    return rv_census_lay_out(s, &job, n[2] > n[0], err);
}

static rv_status ask_queue(rv_census *s, json_t *queue, bool insists, rv_notes *notes,
                           rv_error *err)
{
    size_t i;
    json_t *job;
    json_int_t asked = -1;
    s->is_queue_known = true;
    json_array_foreach(json_object_get(s->ledger, "submissions"), i, job) {
        bool is_absent;
        json_int_t user = json_integer_value(json_object_get(job, "user_id"));
        rv_status st = user == asked ? RV_OK : rv_slurm_queue(job, queue, &is_absent, err);
        asked = user;
        if (st == RV_OK)
            continue;
        if (insists && !is_absent)
            return st;
        rv_note(notes, RV_WARNING, "%s",
                is_absent ? "there is no squeue here, so queued tasks cannot be seen." : err->text);
        s->is_queue_known = false;
        break;
    }
    return RV_OK;
}

/* The queue comes first, so that a task that ends meanwhile is not taken for dead. */
rv_status rv_census_make(rv_census *s, const char *output, int only, bool insists, rv_notes *notes,
                         rv_error *err)
{
    *s = (rv_census){output, rv_piece_path(output, true, RV_LEDGER_ENDING), .pieces = json_array(),
                     .strays = json_array()};
    if (!s->folder || !s->pieces || !s->strays)
        return rv_out_of_memory(err);
    RV_TRY(rv_ledger_read(&s->ledger, s->folder, err));
    RV_TRY(rv_census_restart(s, err));
    json_t *queue = json_object();
    rv_status st = only < 0 ? ask_queue(s, queue, insists, notes, err) : RV_OK;
    if (st == RV_OK)
        st = rv_census_files(s, only, notes, err);
    if (st == RV_OK)
        rv_census_tasks(s, queue, only);
    json_decref(queue);
    return st;
}

static double done_fraction(const rv_task *t)
{
    return t->state >= RV_TASK_DONE ? 1
           : t->work > 0            ? fmin((t->finished + t->saved) / t->work, 1)
                                    : 0;
}

static json_t *task_json(const rv_census *s, const rv_task *t, int shard)
{
    char *log = t->submission ? rv_census_log_path(s, shard) : NULL;
    json_t *facts = json_pack(
        "{ss sf sO? so? sO? so?}", "state", STATE_NAMES[t->state], "done_fraction",
        done_fraction(t), "job_id", json_object_get(t->submission, "id"), "exit_status",
        t->state == RV_TASK_FAILED && t->exit_status >= 0 ? json_integer(t->exit_status) : NULL,
        "error", t->state == RV_TASK_FAILED ? t->error : NULL, "log",
        log ? rv_json_text(log) : NULL);
    if (shard >= 0)
        json_object_update_new(facts, json_pack("{si sI}", "index", shard, "lost_samples",
                                                (json_int_t)rv_tally_lost(&t->tally)));
    free(log);
    return facts;
}

/* What most needs the user, or else what is going on. */
static rv_task_state state_of_job(const rv_census *s, int *counts)
{
    static const rv_task_state order[] = {RV_TASK_RUNNING, RV_TASK_FAILED, RV_TASK_QUEUED,
                                          RV_TASK_STOPPED};
    bool needs_merge = json_is_true(json_object_get(s->ledger, "merges"));
    if (s->whole.state == RV_TASK_DONE)
        return RV_TASK_DONE;
    for (int i = 0; i < RV_COUNT(order); i++)
        if (counts[order[i]] > 0)
            return order[i];
    if (counts[RV_TASK_WAITING] > 0)
        return counts[RV_TASK_DONE] > 0 ? RV_TASK_STOPPED : RV_TASK_WAITING;
    return s->whole.state != RV_TASK_WAITING || needs_merge || s->n_shards == 0 ? s->whole.state
                                                                                : RV_TASK_DONE;
}

json_t *rv_census_json(const rv_census *s, int only)
{
    if (only >= 0)
        return task_json(s, &s->shards[only], only);
    int counts[RV_N_TASK_STATES] = {0};
    double work = 0, done = 0;
    rv_tally tally = {0};
    json_t *shards = json_array(), *by_state = json_object();
    for (const rv_task *t = s->shards; t < s->shards + s->n_shards; t++) {
        counts[t->state]++;
        work += t->work;
        done += t->work * done_fraction(t);
        rv_tally_add(&tally, &t->tally);
        json_array_append_new(shards, task_json(s, t, (int)(t - s->shards)));
    }
    for (int state = 0; state < RV_N_TASK_STATES; state++)
        json_object_set_new(by_state, STATE_NAMES[state], json_integer(counts[state]));
    bool is_whole = s->n_shards == 0 || s->whole.state == RV_TASK_DONE;
    return json_pack("{so ss sf si so so so? so}", "output", rv_json_text(s->output), "state",
                     STATE_NAMES[state_of_job(s, counts)], "done_fraction",
                     is_whole   ? done_fraction(&s->whole)
                     : work > 0 ? done / work
                                : 0,
                     "n_shards", s->n_shards, "counts", by_state, "shards", shards, "merge",
                     s->n_shards ? task_json(s, &s->whole, -1) : NULL, "losses",
                     rv_tally_json(is_whole ? &s->whole.tally : &tally));
}

void rv_census_free(rv_census *s)
{
    free_tasks(s);
    free(s->folder);
    json_decref(s->ledger);
    json_decref(s->pieces);
    json_decref(s->strays);
}
