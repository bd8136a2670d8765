/* Checks a job against what earlier runs left, and settles what to submit. */
#include "submit/submit.h"

#include "base/arith.h"
#include "base/text.h"
#include "pipeline/identity.h"
#include "submit/estimate.h"
#include "submit/ledger.h"
#include "submit/slurm.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_CHOSEN_SHARDS = 1000 };
static const double WANTED_TASK_S = 1800;

static json_int_t count(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

/* Of the whole job if `shard` is -1. */
static rv_status plan_once(const rv_submission *s, int shard, bool overwrite, json_t **plan,
                           rv_notes *notes, rv_error *err)
{
    json_t *options = json_array();
    if (overwrite)
        rv_words_add(options, "--overwrite");
    if (shard < 0 && !s->options->dry_run)
        rv_words_add(options, "--save-plan");
    if (shard >= 0) {
        rv_words_add(options, "--shard=%d/%d", shard, s->census.n_shards);
        rv_words_add(options, "--threads=%d", RV_MAX(s->options->n_cpus, 1));
    }
    if (shard >= 0 && s->command.split)
        rv_words_add(options, "--split=%s", s->command.split);
    json_decref(*plan);
    return rv_command_plan(&s->command, options, plan, notes, err);
}

/* A plan that succeeds only with --overwrite has met another job's files. An output that is
 * not counted as done is already known to be awaiting its replacement. */
static rv_status plan_part(rv_submission *s, int shard, json_t **plan, rv_notes *notes,
                           rv_error *err)
{
    rv_status st = plan_once(s, shard, s->starts_again, plan, notes, err);
    if (st == RV_OK || s->starts_again || !s->command.overwrite)
        return st;
    s->starts_again = shard >= 0 || s->census.whole.state == RV_TASK_DONE;
    return plan_once(s, shard, true, plan, NULL, err);
}

/* What rv_job_compare() takes. It is kept because tasks that are still queued have made no file. */
static json_t *identity_of(const json_t *plan)
{
    return json_pack("{sO sO sO}", "n_input_files", json_object_get(plan, "n_input_files"),
                     "inputs", json_object_get(plan, "inputs"), "job",
                     json_object_get(plan, "job"));
}

static rv_status check_same_job(rv_submission *s, rv_error *err)
{
    const rv_census *census = &s->census;
    int wanted = s->options->n_shards, begun = 0;
    rv_error why;
    rv_status st = census->ledger
                       ? rv_job_compare(json_object_get(census->ledger, "identity"), s->plan, &why)
                       : RV_OK;
    if (st == RV_OK && wanted && census->n_shards && wanted != census->n_shards)
        st = rv_fail(&why, RV_USAGE, "--shards was %d, and is now %d", census->n_shards, wanted);
    if (st == RV_OK && json_array_size(census->strays) > 0)
        st = rv_fail(&why, RV_INPUT, "%.500s is not one of %d shards",
                     json_string_value(json_array_get(census->strays, 0)), census->n_shards);
    if (st != RV_OK && !s->command.overwrite)
        return rv_fail(err, st,
                       "%.500s: cannot go on with its job, because %.1300s. Submit the job as it "
                       "was, choose another output, or add --overwrite to start again.",
                       census->output, why.text);
    s->starts_again |= st != RV_OK;
    while (begun < census->n_shards && !census->shards[begun].has_files)
        begun++;
    return begun < census->n_shards && !s->starts_again
               ? plan_part(s, begun, &s->shard_plan, NULL, err)
               : RV_OK;
}

static rv_status choose_shards(const rv_submission *s, int *n_shards, rv_notes *notes,
                               rv_error *err)
{
    const rv_submit_options *options = s->options;
    int64_t most = count(s->plan, "max_shards"), array_size = rv_slurm_max_array_size();
    double task_s = options->time_s > 0 ? fmin(options->time_s / 2, WANTED_TASK_S) : WANTED_TASK_S;
    double enough = ceil(s->cpu_s / RV_MAX(options->n_cpus, 1) / task_s);
    int64_t n =
        options->n_shards ? options->n_shards : (int64_t)fmax(fmin(enough, MOST_CHOSEN_SHARDS), 1);
    if (options->n_shards > most)
        return rv_fail(err, RV_USAGE,
                       "--shards %d: this job divides into at most %lld. Ask for fewer, or for "
                       "shorter integrations.",
                       options->n_shards, (long long)most);
    if (array_size > 0 && options->n_shards > array_size)
        return rv_fail(err, RV_USAGE,
                       "--shards %d: this cluster's MaxArraySize is %lld. Ask for no more.",
                       options->n_shards, (long long)array_size);
    *n_shards = (int)RV_MIN(RV_MIN(n, most), array_size > 0 ? array_size : n);
    if (*n_shards < n)
        rv_note(notes, RV_NOTE, "%s allows only %d shards.",
                *n_shards == most ? "the job" : "the cluster's MaxArraySize", *n_shards);
    return RV_OK;
}

static bool is_any_active(const rv_census *census)
{
    bool active = rv_task_is_active(&census->whole);
    for (int i = 0; i < census->n_shards; i++)
        active |= rv_task_is_active(&census->shards[i]);
    return active;
}

/* A job that was begun by hand gets a ledger too, and keeps its shards. */
static rv_status start_ledger(rv_submission *s, rv_notes *notes, rv_error *err)
{
    rv_census *census = &s->census;
    int n_shards = s->starts_again ? 0 : census->n_shards;
    bool is_new = n_shards == 0;
    if (s->starts_again && is_any_active(census))
        return rv_fail(err, RV_USAGE,
                       "%s: tasks of another job are still queued or running for it. Cancel them "
                       "first; 'revis status' lists them.",
                       census->output);
    if (is_new)
        RV_TRY(choose_shards(s, &n_shards, notes, err));
    rv_piece_place job = {.job_integrations = count(s->plan, "n_integrations"),
                          .job_bands =
                              (int64_t)json_array_size(json_object_get(s->plan, "band_ids")),
                          .n_shards = n_shards};
    json_decref(census->ledger);
    census->ledger =
        json_pack("{si si sI sI sI so s[]}", "version", RV_LEDGER_VERSION, "n_shards", n_shards,
                  "n_integrations", (json_int_t)job.job_integrations, "n_bands",
                  (json_int_t)job.job_bands, "max_shards", count(s->plan, "max_shards"), "identity",
                  identity_of(s->plan), "submissions");
    if (!census->ledger)
        return rv_out_of_memory(err);
    if (s->starts_again && census->whole.modified_ns)
        json_object_set_new(census->ledger, "replaces_modified_ns",
                            json_integer(census->whole.modified_ns));
    return is_new ? rv_census_restart(census, err)
                  : rv_census_lay_out(census, &job,
                                      count(s->plan, "max_shards") > job.job_integrations, err);
}

static void list_work(rv_submission *s, rv_notes *notes)
{
    const rv_census *census = &s->census;
    double work = 0;
    for (int i = 0; i < census->n_shards; i++) {
        const rv_task *t = &census->shards[i];
        work += t->work;
        if (t->state < RV_TASK_DONE && !rv_task_is_active(t))
            json_array_append_new(s->shards, json_integer(i));
    }
    s->task_s = s->cpu_s * census->shards[0].work / work / RV_MAX(s->options->n_cpus, 1);
    s->merges = !s->options->skips_merge &&
                (json_array_size(s->shards) > 0 || !rv_task_is_active(&census->whole));
    double needed = (double)count(s->shard_plan, "memory_bytes"), given = s->options->memory_bytes;
    if (given > 0 && needed > given)
        rv_note(notes, RV_WARNING, "a task may need %s of memory, and --mem gives it %s.",
                rv_quantity_label(needed, RV_BYTES).text, rv_quantity_label(given, RV_BYTES).text);
}

rv_status rv_submission_plan(rv_submission *s, const rv_submit_options *options, rv_notes *notes,
                             rv_error *err)
{
    *s = (rv_submission){options, .directory = getcwd(NULL, 0), .shards = json_array()};
    if (!s->directory)
        return rv_fail(err, RV_IO, "cannot name the current directory: %m. Change to another.");
    RV_TRY(rv_command_read(&s->command, options->command, err));
    RV_TRY(rv_census_make(&s->census, s->command.output, -1, true, notes, err));
    s->ledger_before = json_deep_copy(s->census.ledger);
    RV_TRY(plan_part(s, -1, &s->plan, s->census.ledger ? NULL : notes, err));
    s->cpu_s = rv_estimate_cpu_s(s->plan);
    if (s->census.whole.state == RV_TASK_DONE && !s->starts_again)
        return RV_OK;
    RV_TRY(check_same_job(s, err));
    if (s->census.whole.is_held && s->census.n_shards == 0)
        return rv_fail(err, RV_USAGE, "%s: another run is writing it. Wait for that, or stop it.",
                       s->command.output);
    if (s->starts_again || !s->census.ledger)
        RV_TRY(start_ledger(s, notes, err));
    if (!s->shard_plan)
        RV_TRY(plan_once(s, 0, s->command.overwrite, &s->shard_plan, NULL, err));
    list_work(s, notes);
    return RV_OK;
}

void rv_submission_free(rv_submission *s)
{
    rv_command_free(&s->command);
    rv_census_free(&s->census);
    free(s->directory);
    json_decref(s->plan);
    json_decref(s->shard_plan);
    json_decref(s->ledger_before);
    json_decref(s->shards);
}
