#include "base/endpoint.h"
#include "base/outfile.h"
#include "cli/job.h"
#include "cli/print.h"
#include "correlate/engine.h"
#include "vlbi/engine.h"
#include "vlbi/feeds.h"
#include "vlbi/record.h"

#include <string.h>

/* One of these plans is made, and the other stays zero. */
typedef struct {
    rv_plan array;
    rv_vlbi_plan vlbi;
} either_plan;

enum { FORMAT = CLI_FIRST_KEY, RAW, PRECISION, DM, DM_REFERENCE, INTERFACE, TTL };

static const struct argp_option option_table[] = {
    {"output", 'o', "OUT", 0,
     "A .uvh5, .uvfits or .idifits file, spead://HOST:PORT, or with --format a directory", 1},
    {"format", FORMAT, "mwax-fits|gpubox", 0, "The MWA's own FITS, with a metafits to match", 0},
    {"raw", RAW, NULL, 0, "Plain sums of products: no scaling, corrections or flags", 0},
    {"precision", PRECISION, "single|double", 0, "Of UVH5 values; double holds raw sums exactly",
     0},
    {"time-res", 't', "50ms", 0, "Integration time (default: the nearest to 1 s)", 2},
    {"dm", DM, "DM", 0, "Delay each channel's integrations along a burst's sweep", 3},
    {"dm-reference", DM_REFERENCE, "1400MHz", 0,
     "The frequency whose times those are (default: the highest channel's)", 0},
    {NULL, 0, NULL, 0, "Network:", 7},
    {"interface", INTERFACE, "NAME", 0, "For multicast, in and out: a name or an address", 0},
    {"ttl", TTL, "N", 0, "Of multicast output (default: 1)", 0},
    {0},
};

static void settle_network(cli_job *job)
{
    rv_correlate_options *options = &job->options;
    if (job->source.n_names == 1 && rv_is_endpoint_url(job->source.names[0])) {
        options->source.url = job->source.names[0];
        options->source.watch = cli_watch_packets;
        job->source.n_names = 0;
    }
    if (rv_is_endpoint_url(options->output)) {
        options->raw = options->is_double = options->selection.keeps_samples = true;
        options->format = options->format ? options->format : "spead";
    }
    if (options->split_s > 0 && rv_is_endpoint_url(options->output))
        cli_usage_error("--split is for output that is written to files. Leave it out.");
    if ((options->n_shards || options->resumes || job->saves_plan) &&
        (options->source.url || rv_is_endpoint_url(options->output)))
        cli_usage_error(
            "--shard, --resume and --save-plan are for files, in and out. Leave them out.");
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    static const char *const precisions[] = {"single", "double", NULL};
    cli_job *job = state->input;
    rv_correlate_options *options = &job->options;
    switch (key) {
    case 'o': options->output = text; break;
    case FORMAT: options->format = text; break;
    case RAW: options->raw = true; break;
    case PRECISION: options->is_double = cli_choice("--precision", text, precisions); break;
    case 't': options->selection.time_res_s = cli_positive("--time-res", text, RV_SECONDS); break;
    case DM: options->dm = cli_dm("--dm", text); break;
    case DM_REFERENCE:
        options->dm_reference_hz = cli_positive("--dm-reference", text, RV_HERTZ);
        break;
    case INTERFACE: options->source.interface = text; break;
    case TTL: options->ttl = (int)cli_integer("--ttl", text, 1, 255); break;
    case ARGP_KEY_INIT: state->child_inputs[0] = job; break;
    case ARGP_KEY_SUCCESS:
        if (!options->output || !*options->output)
            cli_usage_error("no output. Name one, for example -o out.uvh5.");
        if (options->dm_reference_hz > 0 && options->dm_reference_hz < 1e6)
            cli_usage_error("--dm-reference: expected at least 1 MHz.");
        settle_network(job);
        break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

/* Puts what came in place of the open-ended plan. */
static rv_status sum_up_live(rv_plan *plan, json_t *summary, rv_notes *notes, rv_error *err)
{
    cli_progress_end();
    RV_TRY(plan->source->ops->stop(plan->source, summary, notes, err));
    rv_plan_trim(plan);
    json_object_update_new(summary, rv_plan_json(plan));
    cli_say_packets(json_object_get(json_object_get(summary, "spead"), "packets"));
    if (plan->axes.n_integrations == 0)
        rv_note(notes, RV_WARNING, "the input ended before the start, so nothing was written.");
    return RV_OK;
}

static rv_status correlate(void *context, json_t *summary, rv_tally *tally, rv_notes *notes,
                           rv_error *err)
{
    either_plan *plan = context;
    if (plan->vlbi.options)
        return rv_vlbi_correlate(&plan->vlbi, cli_progress, tally, err);
    bool live = rv_source_is_live(plan->array.source);
    RV_TRY(rv_correlate(&plan->array, live ? NULL : cli_progress, tally, err));
    return live ? sum_up_live(&plan->array, summary, notes, err) : RV_OK;
}

static rv_status make_plan(void *context, const rv_inputs *inputs, cli_job *job, rv_notes *notes,
                           rv_error *err)
{
    either_plan *plan = context;
    const rv_correlate_options *options = &job->options;
    if (!options->vlbi.vex_path && !options->vlbi.setup_path)
        return rv_plan_make(&plan->array, inputs, options, notes, err);
    RV_TRY(rv_vlbi_plan_make(&plan->vlbi, inputs, options, notes, err));
    return job->saves_plan ? rv_vlbi_index_feeds(&plan->vlbi, err) : RV_OK;
}

static cli_planned_job planned(either_plan *plan)
{
    return plan->vlbi.options ? (cli_planned_job){plan, &plan->vlbi.division,
                                                  rv_vlbi_plan_json(&plan->vlbi), correlate}
                              : (cli_planned_job){plan, &plan->array.division,
                                                  rv_plan_json(&plan->array), correlate};
}

rv_status cli_correlate(const cli_call *call, rv_error *err)
{
    static const struct argp_child children[] = {{&cli_job_argp, 0, NULL, 0}, {0}};
    static const struct argp argp = {
        option_table, parse, "INPUT... -o OUT",
        "Correlate MWA, VDIF or MeerKAT voltages.\v"
        "An INPUT is a file, a directory, @LIST with a name on each line, or for VDIF CODE=FILE. "
        "udp://HOST:PORT or udp://A.B.C.D+K:PORT takes live F-engine heaps.",
        .children = children};
    double start_s = rv_wall_s();
    cli_job job = {.options.command = call->whole};
    cli_parse(&argp, call, &job);

    cli_stop_at_once();
    rv_inputs inputs;
    either_plan plan = {0};
    rv_status st = cli_find_inputs(&job.source, &inputs, err);
    if (job.options.source.url) {
        cli_progress_start(0);
        if (st == RV_OK && job.summary && strcmp(job.summary, "-") != 0)
            st = rv_outfile_try(job.summary, job.options.overwrite, err);
    }
    if (st == RV_OK)
        st = cli_plan_job(make_plan, &plan, &inputs, &job, call->notes, err);
    if (st == RV_OK)
        st = cli_run_job(planned(&plan), &job, start_s, call->notes, err);
    if (st == RV_STOPPED && job.options.source.url) { /* a signal is how live input ends */
        rv_note(call->notes, RV_WARNING, "%s", err->text);
        st = RV_OK;
    }
    rv_plan_free(&plan.array);
    rv_vlbi_plan_free(&plan.vlbi);
    cli_job_free(&job);
    rv_inputs_free(&inputs);
    return st;
}
