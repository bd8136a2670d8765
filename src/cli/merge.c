#include "merge/merge.h"
#include "base/text.h"
#include "cli/options.h"
#include "cli/print.h"

#include <string.h>

enum { OVERWRITE = CLI_FIRST_KEY, RESUME, FORCE, REMOVE_PIECES, SUMMARY, JSON };

typedef struct {
    rv_merge_options options;
    const char *summary;
} arguments;

static error_t parse(int key, char *text, struct argp_state *state)
{
    arguments *args = state->input;
    rv_merge_options *options = &args->options;
    switch (key) {
    case 'o': options->output = text; break;
    case OVERWRITE: options->overwrite = true; break;
    case RESUME: options->resumes = true; break;
    case FORCE: options->forces = true; break;
    case REMOVE_PIECES: options->removes_pieces = true; break;
    case SUMMARY: args->summary = text; break;
    case JSON: args->summary = "-"; break;
    case ARGP_KEY_ARGS:
        options->names = state->argv + state->next;
        options->n_names = state->argc - state->next;
        break;
    case ARGP_KEY_NO_ARGS:
        cli_usage_error("no pieces. Name files, a directory or @LIST; see '%s --help'.",
                        state->name);
    case ARGP_KEY_END:
        if (!options->output || !*options->output)
            cli_usage_error("no output. Give -o OUT.");
        break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static rv_status open_summary(rv_outfile **file, const char *path, const rv_merge *m, rv_error *err)
{
    if (!path || strcmp(path, "-") == 0)
        return RV_OK;
    size_t i;
    json_t *output;
    json_array_foreach(m->paths, i, output) {
        if (strcmp(path, json_string_value(output)) == 0 ||
            rv_same_file(path, json_string_value(output)))
            return rv_fail(err, RV_USAGE, "%s: named by both -o and --summary. Give two names.",
                           path);
    }
    RV_TRY(rv_merge_check_name(m, path, err));
    return rv_outfile_open(file, path, m->options->overwrite || m->options->resumes, err);
}

static void say_outcome(const rv_merge *m, const json_t *summary, rv_notes *notes, double start_s)
{
    const json_t *losses = json_object_get(summary, "losses");
    char causes[256];
    cli_list_causes(losses, causes, sizeof causes);
    if (*causes)
        rv_note(notes, RV_WARNING, "the job lost %.3g%% of its samples (%s).",
                100 * cli_number(losses, "lost_fraction"), causes);
    if (m->was_complete)
        cli_say("%s is complete already.", m->options->output);
    else
        cli_say("merged %lld piece%s into %s in %.2f s: %s.", (long long)m->n_pieces,
                m->n_pieces == 1 ? "" : "s", m->options->output, rv_wall_s() - start_s,
                cli_quantity(summary, "output_bytes", RV_BYTES).text);
}

rv_status cli_merge(const cli_call *call, rv_error *err)
{
    static const struct argp_option options[] = {
        {"output", 'o', "OUT", 0, "In the pieces' format", 1},
        {"overwrite", OVERWRITE, NULL, 0, "Replace existing output", 1},
        {"resume", RESUME, NULL, 0, "Just succeed if OUT is complete", 1},
        {"remove-pieces", REMOVE_PIECES, NULL, 0, "Once OUT is complete", 1},
        {"force", FORCE, NULL, 0, "Take pieces made from different copies of the inputs", 1},
        {"summary", SUMMARY, "FILE", 0, "Write the outcome as JSON; - is stdout", 1},
        {"json", JSON, NULL, 0, "The same as --summary -", 1},
        {0}};
    static const struct argp_child children[] = {{&cli_common_argp, 0, NULL, -1}, {0}};
    static const struct argp argp = {
        options, parse, "PIECE...|DIR|@LIST -o OUT",
        "Join the pieces that 'revis correlate' wrote with --shard or --split into the output of a "
        "single run.",
        .children = children};
    double start_s = rv_wall_s();
    arguments args = {.options.command = call->whole};
    cli_parse(&argp, call, &args);

    cli_stop_at_once();
    rv_merge m;
    rv_outfile *file = NULL;
    rv_status st = rv_merge_plan(&m, &args.options, err);
    cli_progress_start(m.bytes);
    if (st == RV_OK)
        st = open_summary(&file, args.summary, &m, err);
    if (st == RV_OK)
        st = rv_merge_run(&m, cli_progress, err);
    cli_progress_end();
    json_t *summary = st == RV_OK ? rv_merge_json(&m) : NULL;
    if (st == RV_OK)
        say_outcome(&m, summary, call->notes, start_s);
    if (st == RV_OK && args.summary)
        st = cli_write_summary(file, summary, err);
    json_decref(summary);
    rv_outfile_free(file);
    rv_merge_free(&m);
    return st;
}
