#include "base/text.h"
#include "cli/options.h"
#include "cli/print.h"
#include "submit/census.h"
#include "submit/slurm.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { JSON = CLI_FIRST_KEY, SHARD };
enum { MOST_LISTED = 16 };

typedef struct {
    const char *output;
    int shard;
    bool json;
} arguments;

static const struct argp_option option_table[] = {
    {"json", JSON, NULL, 0, "Print everything, as JSON", 0},
    {"shard", SHARD, "I", 0, "Only this shard, from its files and without asking Slurm", 0},
    {0},
};

static error_t parse(int key, char *text, struct argp_state *state)
{
    arguments *args = state->input;
    switch (key) {
    case JSON: args->json = true; break;
    case SHARD: args->shard = (int)cli_integer("--shard", text, 0, RV_MAX_PIECES - 1); break;
    case ARGP_KEY_ARG:
        if (args->output)
            cli_usage_error("two outputs. Give one, as it was given to the job's -o.");
        args->output = text;
        break;
    case ARGP_KEY_SUCCESS:
        if (!args->output || !*args->output)
            cli_usage_error("no output. Give the name that the job's -o had.");
        break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

/* Logs and names may hold anything, and must not steer the terminal. */
static void print_text(const char *label, const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    char *plain = text ? rv_printable(text) : NULL;
    if (plain)
        printf("%-12s%s\n", label, plain);
    free(plain);
}

static double percent_done(const json_t *object)
{
    return floor(100 * cli_number(object, "done_fraction") + 1e-6);
}

static void print_task(const json_t *task)
{
    char label[24] = "merge";
    const char *state = cli_string(task, "state");
    if (json_object_get(task, "index"))
        snprintf(label, sizeof label, "shard %.0f", cli_number(task, "index"));
    printf("%-12s%s", label, state);
    bool is_over = strcmp(state, "done") == 0 || strcmp(state, "idle") == 0;
    if (!is_over && cli_number(task, "done_fraction") > 0)
        printf(", %.0f%% done", percent_done(task));
    if (!is_over && cli_number(task, "job_id") > 0)
        printf(", job %.0f", cli_number(task, "job_id"));
    if (cli_number(task, "exit_status") > 0)
        printf(", exit status %.0f", cli_number(task, "exit_status"));
    putchar('\n');
    print_text("", task, "error");
    if (strcmp(state, "failed") == 0)
        print_text("", task, "log");
}

/* A line for each state, and then the first few failures. */
static void print_many(const json_t *report)
{
    const char *state;
    size_t i, n_shown = 0;
    json_t *count, *task, *shards = json_object_get(report, "shards");
    json_object_foreach(json_object_get(report, "counts"), state, count) {
        json_t *numbers = json_array();
        json_array_foreach(shards, i, task) {
            if (strcmp(cli_string(task, "state"), state) == 0)
                json_array_append(numbers, json_object_get(task, "index"));
        }
        char *ranges = rv_slurm_ranges(numbers), line[68] = "";
        if (ranges && *ranges) {
            rv_append(line, sizeof line, "%s", ranges);
            printf("%-12s%s\n", state, line);
        }
        free(ranges);
        json_decref(numbers);
    }
    json_array_foreach(shards, i, task) {
        if (strcmp(cli_string(task, "state"), "failed") == 0 && n_shown++ < MOST_LISTED / 4)
            print_task(task);
    }
}

static void print_report(const json_t *report)
{
    char list[256];
    size_t i;
    json_t *task, *losses = json_object_get(report, "losses");
    print_text("output", report, "output");
    printf("state       %s, %.0f%% done\n", cli_string(report, "state"), percent_done(report));
    if (cli_number(report, "n_shards") > 0) {
        cli_list_counts(json_object_get(report, "counts"), list, sizeof list);
        printf("shards      %.0f (%s)\n", cli_number(report, "n_shards"), list);
        if (cli_number(report, "n_shards") > MOST_LISTED && cli_verbosity < CLI_VERBOSE)
            print_many(report);
        else
            json_array_foreach(json_object_get(report, "shards"), i, task)
                print_task(task);
        print_task(json_object_get(report, "merge"));
    }
    cli_list_causes(losses, list, sizeof list);
    if (*list)
        printf("losses      %.3g%% of the samples so far (%s)\n",
               100 * cli_number(losses, "lost_fraction"), list);
    else
        puts("losses      none so far");
}

static rv_status report(const rv_census *s, const arguments *args, rv_notes *notes, rv_error *err)
{
    if (s->n_shards == 0 && s->whole.state == RV_TASK_WAITING)
        return rv_fail(err, RV_INPUT,
                       "%s: no job has begun to write this. Give the name that the job's -o had.",
                       s->output);
    if (args->shard >= s->n_shards)
        return rv_fail(err, RV_USAGE, "--shard %d: the job has %d shards, which count from 0.",
                       args->shard, s->n_shards);
    if (json_array_size(s->strays) > 0)
        rv_note(notes, RV_WARNING,
                "%s: it is not one of %d shards, and is not counted. Move such pieces away.",
                json_string_value(json_array_get(s->strays, 0)), s->n_shards);
    json_t *facts = rv_census_json(s, args->shard);
    rv_status st = !facts       ? rv_out_of_memory(err)
                   : args->json ? cli_write_summary(NULL, facts, err)
                                : RV_OK;
    if (facts && !args->json)
        (args->shard < 0 ? print_report : print_task)(facts);
    json_decref(facts);
    return st;
}

rv_status cli_status(const cli_call *call, rv_error *err)
{
    static const struct argp_child children[] = {{&cli_common_argp, 0, NULL, -1}, {0}};
    static const struct argp argp = {
        option_table, parse, "OUT",
        "Show how far the job that writes OUT has got, whether it was submitted or run by hand.",
        .children = children};
    arguments args = {.shard = -1};
    cli_parse(&argp, call, &args);
    rv_census census;
    rv_status st = rv_census_make(&census, args.output, args.shard, false, call->notes, err);
    if (st == RV_OK)
        st = report(&census, &args, call->notes, err);
    rv_census_free(&census);
    return st;
}
