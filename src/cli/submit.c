#include "submit/submit.h"
#include "base/arith.h"
#include "cli/options.h"
#include "cli/print.h"
#include "pipeline/scheduler.h"
#include "submit/slurm.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    rv_submit_options options;
    json_t *only_merge; /* these come last, and so win */
} arguments;

enum {
    SHARDS = CLI_FIRST_KEY,
    MAX_RUNNING,
    NO_MERGE,
    REMOVE_PIECES,
    DRY_RUN,
    MEM,
    MODULE,
    SBATCH,
    MERGE_SBATCH
};

static const struct argp_option option_table[] = {
    {NULL, 0, NULL, 0, "The job:", 1},
    {"shards", SHARDS, "N", 0, "Default: enough for about half an hour each", 0},
    {"max-running", MAX_RUNNING, "N", 0, "Run at most this many tasks at once", 0},
    {"no-merge", NO_MERGE, NULL, 0, "Leave the pieces as they are", 0},
    {"remove-pieces", REMOVE_PIECES, NULL, 0, "Remove them once they are merged", 0},
    {"dry-run", DRY_RUN, NULL, 0, "Print the scripts; write and submit nothing", 0},
    {NULL, 0, NULL, 0, "For each task. What you leave out is left to Slurm:", 2},
    {"account", 'A', "NAME", 0, "The account to charge", 0},
    {"partition", 'p', "NAME", 0, "The partition to run in", 0},
    {"time", 't', "1:30:00", 0, "The time limit, as Slurm writes it or as 90min", 0},
    {"cpus-per-task", 'c', "N", 0, "Not for the merge", 0},
    {"cpus", 0, NULL, OPTION_ALIAS | OPTION_HIDDEN, NULL, 0},
    {"gpus", 'G', "[TYPE:]N", 0, "Becomes --gres=gpu:N; not for the merge", 0},
    {"mem", MEM, "8G", 0, "Memory, as Slurm writes it or as 8GiB", 0},
    {"memory", 0, NULL, OPTION_ALIAS | OPTION_HIDDEN, NULL, 0},
    {"job-name", 'J', "NAME", 0, "The name in the queue", 0},
    {"module", MODULE, "NAME", 0, "Load this module; repeat for more", 0},
    {"sbatch", SBATCH, "OPTION", 0, "Any other, as in --sbatch=--qos=long; repeat for more", 0},
    {"merge-sbatch", MERGE_SBATCH, "OPTION", 0, "The same, for the merge alone", 0},
    {0},
};

static void add_to_both(rv_submit_options *options, const char *name, const char *value)
{
    rv_words_add(options->for_shards, "%s%s", name, value);
    rv_words_add(options->for_merge, "%s%s", name, value);
}

/* A bare value would be taken for the script. */
static const char *checked_option(const char *text)
{
    static const char *const ours[] = {"--array", "-a", "--wrap", "--test-only"};
    if (text[0] != '-' || !text[1] ||
        (text[1] == '-' && text[strcspn(text, "= ")] != '=' && (!text[2] || strchr(text, ' '))))
        cli_usage_error("--sbatch '%s': expected one option joined to its value, as in "
                        "--sbatch=--qos=long.",
                        text);
    for (int i = 0; i < RV_COUNT(ours); i++)
        if (strncmp(text, ours[i], strlen(ours[i])) == 0)
            cli_usage_error("--sbatch '%s' would upset the array. Use --shards, --max-running or "
                            "--dry-run.",
                            text);
    return text;
}

static void set_time(rv_submit_options *options, const char *text)
{
    char minutes[32];
    options->time_s = strcasecmp(text, "unlimited") == 0 || strcasecmp(text, "infinite") == 0
                          ? 0
                          : rv_slurm_time_s(text);
    if (isnan(options->time_s)) {
        if (!rv_parse_signed(text, RV_SECONDS, NULL, &options->time_s) || options->time_s <= 0 ||
            options->time_s > 1e9)
            cli_usage_error("--time '%s': expected a limit such as 1:30:00, 2-00:00:00 or 90min.",
                            text);
        snprintf(minutes, sizeof minutes, "%.0f", ceil(options->time_s / 60));
        text = minutes;
    }
    add_to_both(options, "--time=", text);
}

static void set_memory(rv_submit_options *options, const char *text)
{
    char mebibytes[32];
    if (isnan(options->memory_bytes = rv_slurm_bytes(text))) {
        options->memory_bytes = cli_positive("--mem", text, RV_BYTES);
        snprintf(mebibytes, sizeof mebibytes, "%.0fM", ceil(options->memory_bytes / RV_MIB));
        text = mebibytes;
    }
    add_to_both(options, "--mem=", text);
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    arguments *args = state->input;
    rv_submit_options *options = &args->options;
    switch (key) {
    case SHARDS: options->n_shards = (int)cli_integer("--shards", text, 1, RV_MAX_PIECES); break;
    case MAX_RUNNING:
        options->most_at_once = (int)cli_integer("--max-running", text, 1, RV_MAX_PIECES);
        break;
    case NO_MERGE: options->skips_merge = true; break;
    case REMOVE_PIECES: options->removes_pieces = true; break;
    case DRY_RUN: options->dry_run = true; break;
    case 'A': add_to_both(options, "--account=", text); break;
    case 'p': add_to_both(options, "--partition=", text); break;
    case 'J': add_to_both(options, "--job-name=", text); break;
    case 't': set_time(options, text); break;
    case MEM: set_memory(options, text); break;
    case 'c':
        options->n_cpus = (int)cli_integer("--cpus-per-task", text, 1, RV_MAX_THREADS);
        rv_words_add(options->for_shards, "--cpus-per-task=%d", options->n_cpus);
        break;
    case 'G':
        options->has_gpus = true;
        rv_words_add(options->for_shards, "--gres=gpu:%s", text);
        break;
    case MODULE: rv_words_add(options->modules, "%s", text); break;
    case SBATCH: add_to_both(options, "", checked_option(text)); break;
    case MERGE_SBATCH: rv_words_add(args->only_merge, "%s", checked_option(text)); break;
    case ARGP_KEY_ARG:
        cli_usage_error("'%s' is not an option. Put '--' before the command to submit.", text);
    case ARGP_KEY_SUCCESS:
        if (!options->command || !options->command[0])
            cli_usage_error("no command. Give one, as in: revis submit -- correlate INPUT -o OUT.");
        if (options->skips_merge && options->removes_pieces)
            cli_usage_error("--remove-pieces needs the merge. Leave out it or --no-merge.");
        json_array_extend(options->for_merge, args->only_merge);
        break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static rv_label rough_time(double s)
{
    rv_label label;
    double count = s < 100 ? s : s < 6000 ? s / 60 : s / 3600;
    snprintf(label.text, sizeof label.text, "%.*f %s", count < 10, fmax(count, 0.1),
             s < 100    ? "s"
             : s < 6000 ? "min"
                        : "h");
    return label;
}

static void print_estimate(const rv_submission *s, const char *margin)
{
    const rv_submit_options *options = s->options;
    int n_shards = s->census.n_shards, n_busy = 0, n_cpus = RV_MAX(options->n_cpus, 1);
    while (n_busy < n_shards && s->census.shards[n_busy].state != RV_TASK_IDLE)
        n_busy++;
    printf("%sinput       %s, %s\n", margin, cli_string(s->plan, "input_format"),
           cli_quantity(s->plan, "input_bytes", RV_BYTES).text);
    printf("%soutput      %s, %s; the disk may need twice that meanwhile\n", margin,
           cli_string(s->plan, "output_format"),
           cli_quantity(s->plan, "output_bytes", RV_BYTES).text);
    printf("%sshards      %d, with %zu to submit", margin, n_shards, json_array_size(s->shards));
    if (n_busy < n_shards)
        printf("; the job divides best into %d, so the rest are idle", n_busy);
    printf("\n%smemory      at most %s for a task with %d CPU%s\n", margin,
           cli_quantity(s->shard_plan, "memory_bytes", RV_BYTES).text, n_cpus,
           n_cpus > 1 ? "s" : "");
    printf("%stime        an estimate, %sif the disks keep up: %s a task, %s of CPU in all\n",
           margin, options->has_gpus ? "without the GPUs and " : "", rough_time(s->task_s).text,
           rough_time(s->cpu_s).text);
}

static rv_status print_script(const rv_submission *s, bool is_merge, rv_error *err)
{
    rv_script script;
    rv_status st = rv_script_make(&script, s, is_merge, err);
    if (st == RV_OK) {
        printf("\n# ---- %s, submitted by:\n# ", script.name);
        rv_quote_words(stdout, script.sbatch);
        printf("\n%s", script.text);
    }
    rv_script_free(&script);
    return st;
}

static rv_status submit(rv_submission *s, rv_error *err)
{
    bool has_array = json_array_size(s->shards) > 0, is_done = true;
    if (!has_array && !s->merges) {
        for (int i = 0; i < s->census.n_shards; i++)
            is_done &= s->census.shards[i].state >= RV_TASK_DONE;
        is_done &= s->census.whole.state == RV_TASK_DONE || s->options->skips_merge;
        printf("Nothing to submit: %s.\n",
               is_done ? "everything is done" : "all that is left is queued or running");
        return RV_OK;
    }
    print_estimate(s, s->options->dry_run ? "# " : "");
    if (s->options->dry_run) {
        RV_TRY(has_array ? print_script(s, false, err) : RV_OK);
        return s->merges ? print_script(s, true, err) : RV_OK;
    }
    rv_status st = rv_submission_send(s, err);
    if (s->array_id)
        printf("array       job %lld\n", s->array_id);
    if (s->merge_id)
        printf("merge       job %lld\n", s->merge_id);
    fflush(stdout);
    if (st == RV_OK)
        cli_say("submitted. 'revis status' follows it, and the logs are in %s.", s->census.folder);
    return st;
}

rv_status cli_submit(const cli_call *call, rv_error *err)
{
    static const struct argp_child children[] = {{&cli_common_argp, 0, NULL, -1}, {0}};
    static const struct argp argp = {
        option_table, parse, "-- correlate|beam INPUT... -o OUT [OPTION...]",
        "Run a job as a Slurm array, and merge its pieces.\v"
        "Tasks requeue themselves at the time limit. Give the same command again to run only what "
        "is unfinished.",
        .children = children};
    arguments args = {
        {.modules = json_array(), .for_shards = json_array(), .for_merge = json_array()},
        json_array()};
    cli_call own = *call;
    for (own.argc = 0; own.argc < call->argc && !args.options.command; own.argc++)
        if (strcmp(call->argv[own.argc], "--") == 0)
            args.options.command = call->argv + own.argc + 1;
    for (int i = 1; !args.options.command && i < own.argc; i++)
        if (strcmp(call->argv[i], "correlate") == 0 || strcmp(call->argv[i], "beam") == 0)
            own.argc = i + 1; /* its options would hide what is wrong */
    cli_parse(&argp, &own, &args);

    rv_submission s;
    rv_status st = rv_submission_plan(&s, &args.options, call->notes, err);
    if (st == RV_OK)
        st = submit(&s, err);
    rv_submission_free(&s);
    json_decref(args.options.modules);
    json_decref(args.options.for_shards);
    json_decref(args.options.for_merge);
    json_decref(args.only_merge);
    return st;
}
