#include "beam/engine.h"
#include "cli/job.h"
#include "cli/print.h"
#include "vlbi/source.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    cli_job job;
    rv_beam_options wanted;
    rv_beam_plan plan;
} arguments;

enum { POINTING = CLI_FIRST_KEY, POINTINGS, INCOHERENT, STOKES, WEIGHTS, OUTPUT_BITS, RAW };

static const struct argp_option option_table[] = {
    {"output", 'o', "OUT", 0,
     "A .fil filterbank or .sf PSRFITS file; several beams add _beam000 ...", 1},
    {"pointing", POINTING, "[NAME=]RA,DEC", 0,
     "A tied beam; repeat for more (default: the observation's centre)", 0},
    {"pointings", POINTINGS, "FILE", 0, "The same, with [NAME] RA DEC on each line", 0},
    {"incoherent", INCOHERENT, NULL, 0, "An incoherent beam: alone, or after the pointings", 0},
    {"stokes", STOKES, "I|IQUV", 0, "Default: I", 0},
    {"weights", WEIGHTS, "FILE", 0, "ANTENNA WEIGHT on each line; others have 1", 0},
    {"output-bits", OUTPUT_BITS, "8|32", 0, "Scaled bytes (default), or floats in a filterbank", 0},
    {"raw", RAW, NULL, 0, "Add the voltages as they are: no corrections, phasing or flags", 0},
    {"time-res", 't', "100us", 0, "Of a sample (default: one spectrum)", 2},
    {0},
};

static void add_pointing(rv_pointing_list *list, char *text)
{
    char *equals = strrchr(text, '='),
         *name = equals ? strndup(text, (size_t)(equals - text)) : NULL;
    rv_error err;
    rv_status st =
        rv_pointings_add(list, name, cli_direction("--pointing", equals ? equals + 1 : text), &err);
    free(name);
    if (st != RV_OK)
        cli_usage_error("--pointing: %s", err.text);
}

/* A list is read at once, so that the beams have the order of the command line. */
static void add_pointings(rv_pointing_list *list, const char *path)
{
    rv_error err;
    rv_status st = rv_pointings_read(list, path, &err);
    if (st != RV_OK) {
        cli_show_error(&err);
        exit((int)st);
    }
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    static const char *const stokes[] = {"I", "IQUV", NULL}, *const depths[] = {"8", "32", NULL};
    arguments *args = state->input;
    rv_correlate_options *options = &args->job.options;
    switch (key) {
    case 'o': options->output = text; break;
    case POINTING: add_pointing(&args->wanted.pointings, text); break;
    case POINTINGS: add_pointings(&args->wanted.pointings, text); break;
    case INCOHERENT: args->wanted.has_incoherent = true; break;
    case STOKES: args->wanted.has_all_stokes = cli_choice("--stokes", text, stokes); break;
    case WEIGHTS: args->wanted.weights_path = text; break;
    case OUTPUT_BITS: args->wanted.bits = cli_choice("--output-bits", text, depths) ? 32 : 8; break;
    case RAW: options->raw = true; break;
    case 't': options->selection.time_res_s = cli_positive("--time-res", text, RV_SECONDS); break;
    case ARGP_KEY_INIT: state->child_inputs[0] = &args->job; break;
    case ARGP_KEY_SUCCESS:
        if (!options->output || !*options->output)
            cli_usage_error("no output. Name one, for example -o beam.fil.");
        if (options->vlbi.extracts_tones)
            cli_usage_error("--pcal is for 'revis correlate'. Leave it out.");
        options->selection.is_finest = options->selection.time_res_s == 0;
        break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static rv_status make_plan(void *context, const rv_inputs *inputs, cli_job *job, rv_notes *notes,
                           rv_error *err)
{
    arguments *args = context;
    rv_source *source = NULL;
    json_t *record = NULL;
    rv_status st = job->options.vlbi.vex_path || job->options.vlbi.setup_path
                       ? rv_vlbi_source_open(&source, &record, inputs, &job->options,
                                             job->saves_plan, notes, err)
                       : RV_OK;
    if (st == RV_OK)
        return rv_beam_plan_make(&args->plan, inputs, source, record, &job->options, &args->wanted,
                                 notes, err);
    rv_source_close(source);
    json_decref(record);
    return st;
}

static rv_status form_beams(void *plan, json_t *summary, rv_tally *tally, rv_notes *notes,
                            rv_error *err)
{
    (void)summary, (void)notes;
    return rv_beam(plan, cli_progress, tally, err);
}

rv_status cli_beam(const cli_call *call, rv_error *err)
{
    static const struct argp_child children[] = {{&cli_job_argp, 0, NULL, 0}, {0}};
    static const struct argp argp = {
        option_table, parse, "INPUT... -o OUT",
        "Form tied-array and incoherent beams from voltages.\v"
        "An INPUT is a file, a directory, @LIST with a name on each line, or for VDIF CODE=FILE.",
        .children = children};
    double start_s = rv_wall_s();
    arguments args = {.job.options.command = call->whole};
    cli_parse(&argp, call, &args);

    cli_stop_at_once();
    rv_inputs inputs;
    rv_beam_plan *plan = &args.plan;
    rv_status st = cli_find_inputs(&args.job.source, &inputs, err);
    if (st == RV_OK)
        st = cli_plan_job(make_plan, &args, &inputs, &args.job, call->notes, err);
    if (st == RV_OK)
        st = cli_run_job(
            (cli_planned_job){plan, &plan->division, rv_beam_plan_json(plan), form_beams},
            &args.job, start_s, call->notes, err);
    rv_beam_plan_free(plan);
    free(args.wanted.pointings.pointings);
    cli_job_free(&args.job);
    rv_inputs_free(&inputs);
    return st;
}
