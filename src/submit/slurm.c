#include "submit/slurm.h"

#include "base/arith.h"
#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static rv_status ask(rv_child *child, json_t *words, const char *name, const char *remedy,
                     rv_error *err)
{
    RV_TRY(rv_child_run(child, words, err));
    for (char *c = child->errors; (c = strchr(c, '\n'));)
        *c = ' ';
    return child->status == 0 ? RV_OK
                              : rv_fail(err, RV_IO, "%s failed with status %d (%.1500s). %s", name,
                                        child->status, rv_trim(child->errors), remedy);
}

/* Sites wrap sbatch in scripts that say more, so the last line that has a number counts. */
static rv_status read_id(char *text, json_t *job, rv_error *err)
{
    for (char *line, *rest; (line = strtok_r(text, "\n", &rest)); text = NULL) {
        static const char wordy[] = "Submitted batch job ";
        char *end;
        line += strncmp(line, wordy, sizeof wordy - 1) == 0 ? sizeof wordy - 1 : 0;
        json_int_t id = strtoll(line, &end, 10);
        if (id <= 0 || (*end && *end != ';'))
            continue;
        json_object_set_new(job, "id", json_integer(id));
        if (*end)
            json_object_set_new(job, "cluster", rv_json_text(end + 1));
    }
    return json_object_get(job, "id")
               ? RV_OK
               : rv_fail(err, RV_IO,
                         "sbatch gave no job's number. See squeue before trying again.");
}

rv_status rv_slurm_submit(const json_t *words, json_t *job, rv_error *err)
{
    rv_child child;
    rv_status st = ask(&child, json_copy((json_t *)words), "sbatch",
                       "Mend the Slurm options, and submit again.", err);
    if (st == RV_OK)
        st = read_id(child.out, job, err);
    rv_child_free(&child);
    return st;
}

static json_t *in_cluster(json_t *words, const json_t *job)
{
    const char *cluster = json_string_value(json_object_get(job, "cluster"));
    if (cluster)
        rv_words_add(words, "--clusters=%s", cluster);
    return words;
}

rv_status rv_slurm_cancel(const json_t *job, rv_error *err)
{
    rv_child child;
    json_t *words = in_cluster(json_pack("[s]", "scancel"), job);
    rv_words_add(words, "%lld", json_integer_value(json_object_get(job, "id")));
    rv_status st = ask(&child, words, "scancel", "Submit again.", err);
    rv_child_free(&child);
    return st;
}

/* Asked for by number, a job that Slurm has forgotten would be an error. */
rv_status rv_slurm_queue(const json_t *job, json_t *states, bool *is_absent, rv_error *err)
{
    rv_child child;
    json_t *words = json_pack("[ssssss]", "squeue", "--noheader", "--all", "--array",
                              "--states=all", "--format=%i %T");
    rv_words_add(words, "--user=%lld", json_integer_value(json_object_get(job, "user_id")));
    rv_status st = ask(&child, in_cluster(words, job), "squeue",
                       "Without it, queued tasks cannot be seen. Try again later.", err);
    char *line, *rest, id[64], state[64];
    for (char *text = child.out; st == RV_OK && (line = strtok_r(text, "\n", &rest)); text = NULL)
        if (sscanf(line, "%63s %63s", id, state) == 2)
            json_object_set_new(states, id, rv_json_text(state));
    *is_absent = child.is_absent;
    rv_child_free(&child);
    return st;
}

bool rv_slurm_has_ended(const char *state)
{
    static const char *const ends[] = {"BOOT_FAIL",     "CANCELLED", "COMPLETED",
                                       "DEADLINE",      "FAILED",    "NODE_FAIL",
                                       "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"};
    for (int i = 0; i < RV_COUNT(ends); i++)
        if (strcmp(state, ends[i]) == 0)
            return true;
    return false;
}

int rv_slurm_max_array_size(void)
{
    rv_child child;
    const char *text = NULL;
    if (rv_child_run(&child, json_pack("[sss]", "scontrol", "show", "config"), &(rv_error){""}) ==
        RV_OK)
        text = strstr(child.out, "MaxArraySize");
    text = text ? strchr(text, '=') : NULL;
    int size = text ? (int)rv_clamp(strtoll(text + 1, NULL, 10), 0, INT32_MAX) : 0;
    rv_child_free(&child);
    return size;
}

double rv_slurm_time_s(const char *text)
{
    double days = 0, sum = 0;
    int n_fields = 0;
    bool has_days = false;
    for (char *end; isdigit((unsigned char)*text); text = end + 1) {
        double field = (double)strtoll(text, &end, 10);
        if (*end == '-' && !has_days && n_fields == 0) {
            has_days = true;
            days = field;
            continue;
        }
        sum = 60 * sum + field;
        if (++n_fields > 3 || (*end && *end != ':'))
            break;
        if (!*end) /* after days come hours; otherwise one field is minutes */
            return 86400 * days + sum * pow(60, has_days ? 3 - n_fields : n_fields == 1);
    }
    return NAN;
}

double rv_slurm_bytes(const char *text)
{
    static const char units[] = "KMGT";
    char *end;
    double count = (double)strtoll(text, &end, 10);
    const char *unit = strchr(units, *end ? toupper((unsigned char)*end++) : 'M');
    end += toupper((unsigned char)*end) == 'B';
    return isdigit((unsigned char)*text) && unit && !*end
               ? count * pow(1024, (double)(unit - units + 1))
               : NAN;
}

char *rv_slurm_ranges(const json_t *numbers)
{
    char *text = NULL;
    size_t bytes, n = json_array_size(numbers);
    FILE *stream = open_memstream(&text, &bytes);
    for (size_t i = 0, end; stream && i < n; i = end) {
        json_int_t first = json_integer_value(json_array_get(numbers, i)), last = first;
        for (end = i + 1; json_integer_value(json_array_get(numbers, end)) == last + 1; end++)
            last++;
        fprintf(stream, "%s%lld", i ? "," : "", first);
        if (last > first)
            fprintf(stream, "-%lld", last);
    }
    if (stream)
        fclose(stream);
    return text;
}
