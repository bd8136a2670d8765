/* What the ledger, the queue and the logs say about each task. */
#include "submit/census.h"

#include "base/arith.h"
#include "base/infile.h"
#include "base/text.h"
#include "submit/ledger.h"
#include "submit/slurm.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TAIL_BYTES = 64 << 10 };

char *rv_census_log_path(const rv_census *s, int shard)
{
    return shard < 0 ? rv_format("%s/merge.log", s->folder)
                     : rv_format("%s/shard-%d.log", s->folder, shard);
}

static const char *after(const char *line, const char *start)
{
    return strncmp(line, start, strlen(start)) == 0 ? line + strlen(start) : NULL;
}

/* The last attempt's status, and its error: the last that revis gave, or else the last line. False
 * if the log has no attempt of this job. */
static bool read_lines(rv_task *t, char *text, json_int_t id)
{
    const char *error = NULL, *last = NULL, *rest;
    bool is_ours = true;
    int status = -1;
    for (char *line, *place; (line = strtok_r(text, "\n", &place)); text = NULL) {
        if ((rest = after(line, RV_LOG_START))) {
            is_ours = strtoll(rest, NULL, 10) == id;
            error = last = NULL;
            status = -1;
        } else if ((rest = after(line, RV_LOG_END)))
            status = (int)rv_clamp(strtoll(rest, NULL, 10), 0, 255);
        else if ((rest = after(line, "revis: error: ")))
            error = rest;
        else if (!after(line, "revis: "))
            last = line;
    }
    if (is_ours) {
        t->exit_status = status;
        t->error = error || last ? rv_json_text(error ? error : last) : NULL;
    }
    return is_ours;
}

static bool read_log(const rv_census *s, rv_task *t, int shard, json_int_t id)
{
    char *path = rv_census_log_path(s, shard), *text = calloc(TAIL_BYTES + 1, 1);
    rv_error ignored;
    int fd;
    int64_t size;
    bool has_begun = false;
    if (path && text && rv_infile_open(path, &fd, &size, &ignored) == RV_OK) {
        int64_t bytes = RV_MIN(size, TAIL_BYTES);
        has_begun =
            bytes > 0 &&
            rv_infile_read(fd, path, text, (size_t)bytes, size - bytes, &ignored) == RV_OK &&
            read_lines(t, text, id);
        close(fd);
    }
    free(path);
    free(text);
    return has_begun;
}

/* A task that Slurm no longer runs, and whose work is not done. A merge that never began was
 * dropped because a shard failed. */
static void judge_ended(const rv_census *s, rv_task *t, int shard, const char *state)
{
    json_int_t id = json_integer_value(json_object_get(t->submission, "id"));
    bool has_begun = read_log(s, t, shard, id);
    bool was_killed = t->exit_status < 0 && s->is_queue_known && (has_begun || shard >= 0);
    if (t->exit_status > 0 || was_killed)
        t->state = RV_TASK_FAILED;
    if (was_killed && !t->error)
        t->error =
            json_sprintf("it %s%s%s.", has_begun ? "was killed" : "left the queue without running",
                         state ? "; Slurm says " : "", state ? state : "");
}

static void settle(const rv_census *s, rv_task *t, int shard, const json_t *queue)
{
    char key[48];
    json_int_t id = json_integer_value(json_object_get(t->submission, "id"));
    snprintf(key, sizeof key, "%lld", id);
    if (shard >= 0)
        rv_append(key, sizeof key, "_%d", shard);
    const char *state = json_string_value(json_object_get(queue, key));
    t->exit_status = -1;
    t->is_in_queue = state && !rv_slurm_has_ended(state);
    if (t->state == RV_TASK_IDLE)
        return;
    if ((t->work > 0 && t->finished >= t->work) || s->whole.finished > 0)
        t->state = RV_TASK_DONE;
    else if (rv_task_is_active(t))
        t->state =
            t->is_held || (state && (!strcmp(state, "RUNNING") || !strcmp(state, "COMPLETING")))
                ? RV_TASK_RUNNING
                : RV_TASK_QUEUED;
    else {
        t->state = t->has_files ? RV_TASK_STOPPED : RV_TASK_WAITING;
        if (t->submission)
            judge_ended(s, t, shard, state);
    }
}

void rv_census_tasks(rv_census *s, const json_t *queue, int only)
{
    size_t i, k;
    json_t *job, *index;
    json_array_foreach(json_object_get(s->ledger, "submissions"), i, job) {
        if (!json_object_get(job, "shards"))
            s->whole.submission = job;
        json_array_foreach(json_object_get(job, "shards"), k, index) {
            if (json_integer_value(index) >= 0 && json_integer_value(index) < s->n_shards)
                s->shards[json_integer_value(index)].submission = job;
        }
    }
    settle(s, &s->whole, -1, queue);
    for (int shard = 0; shard < s->n_shards; shard++)
        if (only < 0 || shard == only)
            settle(s, &s->shards[shard], shard, queue);
}
