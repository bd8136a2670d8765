/* The scripts. The user's text reaches bash only quoted, and sbatch only as its arguments: an
 * #SBATCH line cannot hold every name. */
#include "submit/submit.h"

#include "base/arith.h"
#include "base/text.h"
#include "submit/ledger.h"
#include "submit/slurm.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double LEAST_WARNING_S = 15, MOST_WARNING_S = 120;

static const char PROLOGUE[] =
    "\n"
    "exec >>\"$folder/$task.log\" 2>&1\n"
    "echo \"" RV_LOG_START "$job on $HOSTNAME, $(date -u +%FT%TZ)\"\n"
    "trap 'echo \"" RV_LOG_END "$?\"' EXIT\n"
    "\n"
    "# USR1 warns of the time limit, and TERM cancels. Slurm may send them to this shell alone.\n"
    "pid='' signal=''\n"
    "pass_on() {\n"
    "    [ \"$signal\" = TERM ] || signal=$1\n"
    "    interrupted=yes\n"
    "    [ -z \"$pid\" ] || kill -s \"$1\" \"$pid\" 2>/dev/null\n"
    "}\n"
    "trap 'pass_on USR1' USR1\n"
    "trap 'pass_on TERM' TERM\n"
    "\n";

static const char WAITING[] = " &\n"
                              "    pid=$! interrupted=yes\n"
                              "    [ -z \"$signal\" ] || pass_on \"$signal\"\n"
                              "    while [ -n \"$interrupted\" ]; do\n"
                              "        interrupted=''\n"
                              "        wait \"$pid\"\n"
                              "        status=$?\n"
                              "    done\n"
                              "    pid=''\n"
                              "fi\n"
                              "[ \"$status\" != $((128 + $(kill -l USR1))) ] || status=75\n"
                              "[[ $signal = USR1 && $status = 75 ]] || exit \"$status\"\n"
                              "\n"
                              "# Out of time: go round again, unless that has stopped helping.\n";

static const char REQUEUING[] =
    "echo \"$mark\" >>\"$folder/$task.requeues\"\n"
    "if [ \"$(grep -cxF \"$mark\" \"$folder/$task.requeues\")\" -gt 3 ]; then\n"
    "    echo 'revis: error: three requeues have made no progress. Submit with a longer --time.'\n"
    "elif [ \"$signal\" = USR1 ]; then\n"
    "    echo 'revis task: requeuing'\n"
    "    scontrol requeue \"$job\" ||\n"
    "        echo 'revis: error: out of time, and Slurm would not requeue it. Submit again.'\n"
    "fi\n"
    "exit 75\n";

static void assign(FILE *f, const char *name, const char *value)
{
    fprintf(f, "%s=", name);
    rv_quote(f, value);
    fputc('\n', f);
}

static void write_head(FILE *f, const rv_submission *s, const char *folder, bool is_merge)
{
    double time_s = s->options->time_s > 0 ? s->options->time_s : INFINITY;
    fprintf(f,
            "#!/bin/bash\n#SBATCH --requeue\n#SBATCH --open-mode=append\n"
            "#SBATCH --signal=B:USR1@%.0f\n\n",
            fmax(fmin(time_s / 4, MOST_WARNING_S), LEAST_WARNING_S));
    assign(f, "revis", s->command.program);
    assign(f, "directory", s->directory);
    assign(f, "output", s->command.output);
    assign(f, "folder", folder);
    fputs(is_merge ? "task=merge\njob=$SLURM_JOB_ID\n"
                   : "shard=$SLURM_ARRAY_TASK_ID\ntask=shard-$shard\n"
                     "job=${SLURM_ARRAY_JOB_ID}_$shard\n",
          f);
    fputs(PROLOGUE, f);
    if (json_array_size(s->options->modules) > 0)
        fputs("command -v module >/dev/null || . /etc/profile\n", f);
    for (size_t i = 0; i < json_array_size(s->options->modules); i++) {
        fputs("module load ", f);
        rv_quote(f, json_string_value(json_array_get(s->options->modules, i)));
        fputs(" || exit\n", f);
    }
    fputs("cd \"$directory\" || exit\nstatus=75\nif [ -z \"$signal\" ]; then\n    ", f);
}

/* Each shard's summary is named as its piece is. */
static void write_summary(FILE *f, const char *path, int n_shards)
{
    const char *dot = rv_find_extension(path);
    char *stem = rv_format("--summary=%.*s", (int)(dot - path), path);
    fputc(' ', f);
    rv_quote(f, stem ? stem : "");
    if (strcmp(path, "-") != 0)
        fprintf(f, "\"$(printf _%%0%ddof%d \"$shard\")\"", snprintf(NULL, 0, "%d", n_shards),
                n_shards);
    if (*dot)
        rv_quote(f, dot);
    free(stem);
}

static void write_shard(FILE *f, const rv_submission *s)
{
    const rv_command *c = &s->command;
    fprintf(f, "\"$revis\" %s --shard \"$shard/%d\" --resume%s", c->name, s->census.n_shards,
            c->overwrite ? " --overwrite" : "");
    if (c->split) {
        fputs(" --split ", f);
        rv_quote(f, c->split);
    }
    if (c->summary)
        write_summary(f, c->summary, s->census.n_shards);
    fputs(" \\\n        ", f);
    rv_quote_words(f, c->others);
    fputs(WAITING, f);
    fputs("mark=$job$(\"$revis\" status --json --shard \"$shard\" -- \"$output\" | grep "
          "done_fraction)\n",
          f);
}

static void write_merge(FILE *f, const rv_submission *s)
{
    char *output = rv_piece_path(s->command.output, true, "");
    char *directory = output ? rv_format("%s%.*s", *output == '/' ? "" : "./",
                                         (int)(rv_base_name(output) - output), output)
                             : NULL;
    fputs("\"$revis\" merge ", f);
    rv_quote(f, directory ? directory : "");
    fprintf(f, " -o \"$output\" --resume%s%s", s->command.overwrite ? " --overwrite" : "",
            s->options->removes_pieces ? " --remove-pieces" : "");
    fputs(WAITING, f);
    fputs("mark=$job\n", f);
    free(directory);
    free(output);
}

/* Slurm's own messages belong in the log too. Its patterns cannot hold a backslash. */
static void add_log(json_t *words, const char *folder, bool is_merge)
{
    char *escaped = calloc(2 * strlen(folder) + 1, 1), *end = escaped;
    for (const char *c = folder; escaped && *c; c++)
        end = *c == '%' ? stpcpy(end, "%%") : mempcpy(end, c, 1);
    if (escaped && !strchr(folder, '\\'))
        rv_words_add(words, "--output=%s/%s.log", escaped, is_merge ? "merge" : "shard-%a");
    else
        rv_words_add(words, "--output=/dev/null");
    free(escaped);
}

/* An earlier array may hold failed tasks beside live ones, so only its end is awaited. If a piece
 * is missing then, the merge says so. */
static void add_dependency(json_t *words, const rv_submission *s)
{
    char list[4096] = "";
    if (json_array_size(s->shards) > 0 && s->array_id)
        rv_append(list, sizeof list, ",afterok:%lld", s->array_id);
    else if (json_array_size(s->shards) > 0)
        rv_append(list, sizeof list, ",afterok:ARRAY");
    size_t i;
    json_t *job;
    json_array_foreach(json_object_get(s->census.ledger, "submissions"), i, job) {
        bool is_live = false;
        for (const rv_task *t = s->census.shards; t < s->census.shards + s->census.n_shards; t++)
            is_live |= t->submission == job && rv_task_is_active(t);
        if (is_live)
            rv_append(list, sizeof list, ",afterany:%lld",
                      json_integer_value(json_object_get(job, "id")));
    }
    if (*list) {
        rv_words_add(words, "--dependency=%s", list + 1);
        rv_words_add(words, "--kill-on-invalid-dep=yes");
    }
}

static void add_array(json_t *words, const rv_submission *s)
{
    char *ranges = rv_slurm_ranges(s->shards), limit[16] = "";
    if (s->options->most_at_once)
        snprintf(limit, sizeof limit, "%%%d", s->options->most_at_once);
    rv_words_add(words, "--array=%s%s", ranges ? ranges : "", limit);
    free(ranges);
}

rv_status rv_script_make(rv_script *script, const rv_submission *s, bool is_merge, rv_error *err)
{
    const char *own = s->census.folder;
    size_t bytes;
    *script = (rv_script){rv_format("%s.sh", is_merge ? "merge" : s->command.name),
                          .sbatch = json_pack("[ss]", "sbatch", "--parsable")};
    char *folder = *own == '/' ? rv_format("%s", own) : rv_format("%s/%s", s->directory, own);
    FILE *f = folder && script->name ? open_memstream(&script->text, &bytes) : NULL;
    if (f) {
        write_head(f, s, folder, is_merge);
        (is_merge ? write_merge : write_shard)(f, s);
        fputs(REQUEUING, f);
        add_log(script->sbatch, folder, is_merge);
        json_array_extend(script->sbatch,
                          is_merge ? s->options->for_merge : s->options->for_shards);
        (is_merge ? add_dependency : add_array)(script->sbatch, s);
        rv_words_add(script->sbatch, "%s/%s", folder, script->name);
    }
    free(folder);
    return f && fclose(f) == 0 ? RV_OK : rv_out_of_memory(err);
}

void rv_script_free(rv_script *script)
{
    free(script->name);
    free(script->text);
    json_decref(script->sbatch);
}
