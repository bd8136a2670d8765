#include "base/endpoint.h"
#include "base/host.h"
#include "base/outfile.h"
#include "base/text.h"
#include "cli/options.h"
#include "cli/print.h"
#include "correlate/engine.h"
#include "vlbi/engine.h"
#include "vlbi/feeds.h"
#include "vlbi/record.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct {
    rv_correlate_options options;
    cli_source source;
    bool dry_run, saves_plan;
    const char *summary;
} arguments;

/* One of these plans is made, and the other stays zero. */
typedef struct {
    rv_plan array;
    rv_vlbi_plan vlbi;
    const rv_division *division;
} either_plan;

enum {
    FORMAT = CLI_FIRST_KEY,
    SPECTRA,
    START,
    DURATION,
    BANDS,
    SELECT_ANTENNAS,
    RAW,
    PRECISION,
    FFT_SAMPLES,
    PFB,
    PFB_TAPS,
    DEVICE,
    KERNEL,
    MEMORY,
    OVERWRITE,
    DRY_RUN,
    SUMMARY,
    STRICT,
    START_TIMESTAMP,
    SPLIT,
    SHARD,
    RESUME,
    SAVE_PLAN,
    INTERFACE,
    TTL,
};

static const struct argp_option option_table[] = {
    {NULL, 0, NULL, 0, "Output:", 1},
    {"output", 'o', "OUT", 0,
     "A .uvh5, .uvfits or .idifits file, spead://HOST:PORT, or with --format a directory", 0},
    {"format", FORMAT, "mwax-fits|gpubox", 0, "The MWA's own FITS, with a metafits to match", 0},
    {"raw", RAW, NULL, 0, "Plain sums of products: no scaling, corrections or flags", 0},
    {"precision", PRECISION, "single|double", 0, "Of UVH5 values; double holds raw sums exactly",
     0},
    {"overwrite", OVERWRITE, NULL, 0, "Replace existing output", 0},
    {"summary", SUMMARY, "FILE", 0, "Write the plan, losses and timing as JSON; - for stdout", 0},
    {NULL, 0, NULL, 0, "Resolution:", 2},
    {"time-res", 't', "50ms", 0, "Integration time (default: the nearest to 1 s)", 0},
    {"spectra", SPECTRA, "N", 0, "The same, in spectra", 0},
    {"freq-res", 'f', "40kHz", 0, "Channel width (default: native)", 0},
    {"average", 'c', "N", 0, "The same, in channels averaged", 0},
    {"pfb", PFB, NULL, 0, "MWAX: a polyphase filterbank, in place of the FFT", 0},
    {"pfb-taps", PFB_TAPS, "FILE", 0, "The same, with these taps", 0},
    {"fft-samples", FFT_SAMPLES, "N", 0, "MWAX, EDA2: the transform's length (default: up to 5 ms)",
     0},
    {NULL, 0, NULL, 0, "Selection:", 3},
    {"start", START, "TIME", 0, "An offset (2s), ISO UTC, or gps:N", 0},
    {"start-timestamp", START_TIMESTAMP, "N", 0, "SPEAD: the same, in ADC samples", 0},
    {"duration", DURATION, "8s", 0, "Default: to the end", 0},
    {"bands", BANDS, "LIST", 0, "Ids and ranges, such as 109,120-123", 0},
    {"select-antennas", SELECT_ANTENNAS, "LIST", 0, "Names, numbers and ranges of numbers", 0},
    {NULL, 0, NULL, 0, "Running:", 5},
    {"device", DEVICE, "auto|cpu|cuda|hip", 0, "Default: auto, which takes every visible GPU", 0},
    {"kernel", KERNEL, "NAME", 0, "A CPU kernel that 'revis selftest' lists (default: the fastest)",
     0},
    {"threads", 'j', "N", 0, "Default: the cores that this job was given", 0},
    {"memory", MEMORY, "2GiB", 0, "A ceiling (default: the job's allocation)", 0},
    {"strict", STRICT, NULL, 0, "Fail with status 3 if any data are lost", 0},
    {"dry-run", DRY_RUN, NULL, 0, "Print the plan and write no visibilities", 0},
    {NULL, 0, NULL, 0, "Long jobs:", 6},
    {"shard", SHARD, "I/N", 0, "Do only part I, from 0, of N, as a piece for 'revis merge'", 0},
    {"split", SPLIT, "8s", 0, "Write numbered pieces this long", 0},
    {"resume", RESUME, NULL, 0, "Keep checkpoints, and go on from any that an earlier run left", 0},
    {"save-plan", SAVE_PLAN, NULL, 0,
     "Keep what opening the inputs finds as OUT.plan, for later runs", 0},
    {NULL, 0, NULL, 0, "Network:", 7},
    {"interface", INTERFACE, "NAME", 0, "For multicast, in and out: a name or an address", 0},
    {"ttl", TTL, "N", 0, "Of multicast output (default: 1)", 0},
    {0},
};

static error_t parse_selection(int key, char *text, rv_selection *selection)
{
    switch (key) {
    case 't': selection->time_res_s = cli_positive("--time-res", text, RV_SECONDS); break;
    case SPECTRA: selection->spectra = cli_integer("--spectra", text, 1, INT64_MAX); break;
    case 'f': selection->freq_res_hz = cli_positive("--freq-res", text, RV_HERTZ); break;
    case 'c': selection->average = cli_integer("--average", text, 1, RV_MAX_CHANS); break;
    case PFB:
    case PFB_TAPS:
        selection->uses_filterbank = true;
        selection->taps_path = text ? text : selection->taps_path;
        break;
    case FFT_SAMPLES:
        selection->fft_samples =
            (int)cli_integer("--fft-samples", text, 2, (int64_t)2 * RV_MAX_CHANS);
        break;
    case START: selection->start = cli_when("--start", text); break;
    case START_TIMESTAMP:
        selection->start_ticks = cli_integer("--start-timestamp", text, 0, (int64_t)1 << 56);
        selection->has_start_ticks = true;
        break;
    case DURATION: selection->duration_s = cli_positive("--duration", text, RV_SECONDS); break;
    case BANDS: selection->bands = text; break;
    case SELECT_ANTENNAS: selection->antennas = text; break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static void settle_network(arguments *args)
{
    rv_correlate_options *options = &args->options;
    const rv_selection *selection = &options->selection;
    if (selection->has_start_ticks && (selection->start.absolute || selection->start.offset_s > 0))
        cli_usage_error("--start and --start-timestamp say the same thing. Give only one.");
    if (args->source.n_names == 1 && rv_is_endpoint_url(args->source.names[0])) {
        options->source.url = args->source.names[0];
        options->source.watch = cli_watch_packets;
        args->source.n_names = 0;
    }
    if (rv_is_endpoint_url(options->output)) {
        options->raw = options->is_double = options->selection.keeps_samples = true;
        options->format = options->format ? options->format : "spead";
    }
    if (options->split_s > 0 && rv_is_endpoint_url(options->output))
        cli_usage_error("--split is for output that is written to files. Leave it out.");
    if ((options->n_shards || options->resumes || args->saves_plan) &&
        (options->source.url || rv_is_endpoint_url(options->output)))
        cli_usage_error(
            "--shard, --resume and --save-plan are for files, in and out. Leave them out.");
}

static void parse_shard(const char *text, rv_correlate_options *options)
{
    const char *slash = strchr(text, '/');
    char index[32];
    if (!slash)
        cli_usage_error("--shard '%s': expected I/N, such as 0/16.", text);
    snprintf(index, sizeof index, "%.*s", (int)(slash - text), text);
    options->n_shards = (int)cli_integer("--shard: N", slash + 1, 1, RV_MAX_PIECES);
    options->shard =
        (int)cli_integer("--shard: I, which counts from 0,", index, 0, options->n_shards - 1);
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    static const char *const precisions[] = {"single", "double", NULL};
    arguments *args = state->input;
    rv_correlate_options *options = &args->options;
    switch (key) {
    case 'o': options->output = text; break;
    case FORMAT: options->format = text; break;
    case RAW: options->raw = true; break;
    case PRECISION: options->is_double = cli_choice("--precision", text, precisions); break;
    case OVERWRITE: options->overwrite = true; break;
    case SUMMARY: args->summary = text; break;
    case DEVICE: options->device = text; break;
    case KERNEL: options->kernel = text; break;
    case 'j': options->n_threads = (int)cli_integer("--threads", text, 1, RV_MAX_THREADS); break;
    case MEMORY: options->memory_bytes = cli_positive("--memory", text, RV_BYTES); break;
    case STRICT: options->strict = true; break;
    case DRY_RUN: args->dry_run = true; break;
    case SPLIT: options->split_s = cli_positive("--split", text, RV_SECONDS); break;
    case SHARD: parse_shard(text, options); break;
    case RESUME: options->resumes = true; break;
    case SAVE_PLAN: args->saves_plan = true; break;
    case INTERFACE: options->source.interface = text; break;
    case TTL: options->ttl = (int)cli_integer("--ttl", text, 1, 255); break;
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &args->source;
        state->child_inputs[1] = &options->corrections;
        state->child_inputs[2] = &options->vlbi;
        break;
    case ARGP_KEY_SUCCESS:
        if (!options->output || !*options->output)
            cli_usage_error("no output. Name one, for example -o out.uvh5.");
        options->selection.nchan = options->source.nchan;
        options->source.n_threads = options->n_threads;
        settle_network(args);
        break;
    default: return parse_selection(key, text, &options->selection);
    }
    return 0;
}

static rv_label count_label(const json_t *plan, const char *key)
{
    rv_label label;
    snprintf(label.text, sizeof label.text, "%.0f", cli_number(plan, key));
    return label;
}

static const char *phasing_of(const json_t *plan)
{
    return json_is_object(json_object_get(plan, "phase_centre")) ? "phased" : "unphased";
}

/* Only a VLBI plan has these. */
static void print_scans(FILE *stream, const json_t *plan)
{
    size_t i, k;
    json_t *item, *station;
    json_array_foreach(json_object_get(plan, "bands"), i, item)
        fprintf(stream, "band %-6.0f %.10g to %.10g MHz, %s\n", cli_number(item, "id"),
                cli_number(item, "lowest_hz") / 1e6,
                (cli_number(item, "lowest_hz") + cli_number(item, "width_hz")) / 1e6,
                cli_string(plan, "feeds"));
    json_array_foreach(json_object_get(plan, "scans"), i, item) {
        fprintf(stream, "scan        %s, %s, %s from %s:", cli_string(item, "name"),
                cli_string(item, "source"), cli_quantity(item, "duration_s", RV_SECONDS).text,
                cli_string(item, "start_utc"));
        json_array_foreach(json_object_get(item, "stations"), k, station)
            fprintf(stream, " %s", json_string_value(station));
        fputc('\n', stream);
    }
}

static void print_plan(FILE *stream, const json_t *plan)
{
    bool ends = json_is_number(json_object_get(plan, "duration_s"));
    fprintf(stream, "input       %s, %s, %s from %s\n", cli_string(plan, "input_format"),
            ends ? cli_quantity(plan, "input_bytes", RV_BYTES).text : "live",
            ends ? cli_quantity(plan, "duration_s", RV_SECONDS).text : "until it ends,",
            cli_string(plan, "start_utc"));
    fprintf(stream, "antennas    %.0f (%.0f inputs)\n", cli_number(plan, "n_antennas"),
            cli_number(plan, "n_inputs"));
    fprintf(stream, "channels    %.0f of %s; bands: %zu\n", cli_number(plan, "n_channels"),
            cli_quantity(plan, "freq_res_hz", RV_HERTZ).text,
            json_array_size(json_object_get(plan, "band_ids")));
    print_scans(stream, plan);
    fprintf(stream, "times       %s of %s (%.0f spectra each)\n",
            ends ? count_label(plan, "n_integrations").text : "any number",
            cli_quantity(plan, "time_res_s", RV_SECONDS).text, cli_number(plan, "n_spectra"));
    fprintf(stream, "values      %s, %s\n",
            json_is_true(json_object_get(plan, "raw")) ? "raw sums" : "normalised",
            phasing_of(plan));
    char corrections[256] = "";
    size_t i;
    json_t *item;
    json_array_foreach(json_object_get(plan, "corrections"), i, item)
        rv_append(corrections, sizeof corrections, "%s%s", i ? ", " : "", json_string_value(item));
    fprintf(stream, "corrections %s\n", *corrections ? corrections : "none");
    const json_t *shard = json_object_get(plan, "shard");
    if (cli_number(shard, "count") > 1)
        fprintf(stream,
                "shard       %.0f of %.0f: %.0f integrations from number %.0f; bands: %zu\n",
                cli_number(shard, "index"), cli_number(shard, "count"),
                cli_number(shard, "n_integrations"), cli_number(shard, "first_integration"),
                json_array_size(json_object_get(shard, "band_ids")));
    fprintf(stream, "work        %s units; threads: %.0f; kernel: %s; memory: at most %s\n",
            ends ? count_label(plan, "n_work_units").text : "any number of",
            cli_number(plan, "n_threads"), cli_string(plan, "kernel"),
            cli_quantity(plan, "memory_bytes", RV_BYTES).text);
    fprintf(stream, "output      %s%s%s\n", cli_string(plan, "output_format"),
            cli_number(plan, "output_bytes") > 0 ? ", " : "",
            cli_number(plan, "output_bytes") > 0 ? cli_quantity(plan, "output_bytes", RV_BYTES).text
                                                 : "");
    json_array_foreach(json_object_get(plan, "outputs"), i, item)
        fprintf(stream, "            %s\n", json_string_value(item));
}

/* Puts what came in place of the open-ended plan. */
static rv_status sum_up_live(rv_plan *plan, json_t *summary, rv_notes *notes, rv_error *err)
{
    RV_TRY(plan->source->ops->stop(plan->source, summary, notes, err));
    rv_plan_trim(plan);
    json_object_update_new(summary, rv_plan_json(plan));
    cli_say_packets(json_object_get(json_object_get(summary, "spead"), "packets"));
    if (plan->axes.n_integrations == 0)
        rv_note(notes, RV_WARNING, "the input ended before the start, so nothing was written.");
    return RV_OK;
}

static void say_what_was_written(const rv_division *d, const json_t *summary)
{
    const json_t *outputs = json_object_get(summary, "outputs");
    const rv_axes *axes = d->whole->axes, *own = &d->first.piece.axes;
    bool live = d->options->source.url && json_array_size(outputs) > 0;
    const char *first = live ? json_string_value(json_array_get(outputs, 0)) : d->first.path;
    const char *rest = (live ? (int64_t)json_array_size(outputs) : d->n_pieces) > 1
                           ? " and the pieces after it"
                           : "";
    int64_t n_integrations = d->options->n_shards
                                 ? d->shard.integrations.end - d->shard.integrations.first
                                 : axes->n_integrations;
    cli_say("%s %s%s in %.2f s: %lld x %s, %d x %s, %d antennas, %s.",
            d->options->resumes ? "completed" : "wrote", first, rest, cli_number(summary, "wall_s"),
            (long long)n_integrations, cli_quantity(summary, "time_res_s", RV_SECONDS).text,
            own->n_bands * own->n_chans, cli_quantity(summary, "freq_res_hz", RV_HERTZ).text,
            axes->n_antennas, phasing_of(summary));
}

static rv_status correlate(either_plan *plan, json_t *summary, rv_notes *notes, double start_s,
                           rv_error *err)
{
    rv_tally tally;
    if (cli_verbosity == CLI_VERBOSE)
        print_plan(stderr, summary);
    bool live = plan->array.source && rv_source_is_live(plan->array.source);
    if (!live)
        cli_progress_start(cli_number(summary, "input_bytes") * rv_division_share(plan->division));
    RV_TRY(plan->vlbi.options
               ? rv_vlbi_correlate(&plan->vlbi, cli_progress, &tally, err)
               : rv_correlate(&plan->array, live ? NULL : cli_progress, &tally, err));
    cli_progress_end();
    if (live)
        RV_TRY(sum_up_live(&plan->array, summary, notes, err));

    json_t *losses = rv_tally_json(&tally);
    char causes[256];
    cli_list_causes(losses, causes, sizeof causes);
    if (*causes)
        rv_note(notes, RV_WARNING, "%.3g%% of the samples were lost, and have no weight (%s).",
                100 * cli_number(losses, "lost_fraction"), causes);
    double wall_s = rv_wall_s() - start_s;
    json_object_update_new(summary, json_pack("{so sf sf sI}", "losses", losses, "wall_s", wall_s,
                                              "cpu_s", rv_host_cpu_s(), "peak_memory_bytes",
                                              (json_int_t)rv_host_peak_bytes()));
    if (plan->division->whole->axes->n_integrations > 0 && plan->division->n_pieces > 0)
        say_what_was_written(plan->division, summary);
    return RV_OK;
}

/* Whether one existing directory would hold both files. */
static bool lie_together(const char *a, const char *b)
{
    char *directory = rv_format("%.*s.", (int)(rv_base_name(b) - b), b);
    bool together = directory && rv_lies_in(a, directory);
    free(directory);
    return together;
}

static bool same_name(const char *a, const char *b)
{
    return strcmp(a, b) == 0 ||
           (strcmp(rv_base_name(a), rv_base_name(b)) == 0 && lie_together(a, b));
}

static bool names_an_output(const char *path, const either_plan *plan)
{
    size_t i;
    json_t *output;
    json_array_foreach(plan->division->paths, i, output) {
        if (same_name(path, json_string_value(output)))
            return true;
    }
    return same_name(path, plan->division->whole->path);
}

/* Opens the summary before the job, so that a bad name is not found only after hours. */
static rv_status open_summary(rv_outfile **file, const char *path, const either_plan *plan,
                              rv_error *err)
{
    if (!path || strcmp(path, "-") == 0)
        return RV_OK;
    rv_output replaces = *plan->division->whole;
    replaces.overwrite |= plan->division->options->resumes; /* the same command is run again */
    RV_TRY(rv_output_check(&replaces, path, err));
    /* It may be meant to lie in the output's directory, which is not there yet. */
    if (!plan->division->format->extensions[0] &&
        !rv_is_endpoint_url(plan->division->whole->path) && !lie_together(path, path))
        RV_TRY(rv_make_directory(plan->division->whole->path, err));
    if (names_an_output(path, plan))
        return rv_fail(err, RV_USAGE, "%s: named by both -o and --summary. Give two names.", path);
    return rv_outfile_open(file, path, replaces.overwrite, err);
}

static rv_status make_plan(either_plan *plan, const rv_inputs *inputs,
                           const rv_correlate_options *options, rv_notes *notes, rv_error *err)
{
    bool is_vlbi = options->vlbi.vex_path || options->vlbi.setup_path;
    RV_TRY(is_vlbi ? rv_vlbi_plan_make(&plan->vlbi, inputs, options, notes, err)
                   : rv_plan_make(&plan->array, inputs, options, notes, err));
    plan->division = is_vlbi ? &plan->vlbi.division : &plan->array.division;
    return RV_OK;
}

/* Only the runs of a divided or resumed job look for a saved plan. */
static rv_status plan_job(either_plan *plan, const rv_inputs *inputs, arguments *args,
                          rv_notes *notes, rv_error *err)
{
    rv_correlate_options *options = &args->options;
    if (!options->n_shards && !options->resumes && !args->saves_plan)
        return make_plan(plan, inputs, options, notes, err);
    char *path = rv_piece_path(options->output, true, RV_SAVED_PLAN_ENDING);
    rv_status st =
        path ? rv_saved_plan_read(&options->source.saved, path, notes, err) : rv_out_of_memory(err);
    if (st == RV_OK && args->saves_plan)
        rv_saved_plan_demand_all(options->source.saved);
    if (st == RV_OK)
        st = make_plan(plan, inputs, options, notes, err);
    if (st == RV_OK && args->saves_plan && plan->vlbi.options)
        st = rv_vlbi_index_feeds(&plan->vlbi, err);
    if (st == RV_OK && args->saves_plan)
        st = rv_saved_plan_write(options->source.saved, path, err);
    free(path);
    return st;
}

static rv_status run_plan(either_plan *plan, const arguments *args, rv_notes *notes, double start_s,
                          rv_error *err)
{
    rv_outfile *file = NULL;
    json_t *summary =
        plan->vlbi.options ? rv_vlbi_plan_json(&plan->vlbi) : rv_plan_json(&plan->array);
    rv_status st = summary ? open_summary(&file, args->summary, plan, err) : rv_out_of_memory(err);
    if (st == RV_OK && !args->dry_run)
        st = correlate(plan, summary, notes, start_s, err);
    else if (st == RV_OK && (file || !args->summary))
        print_plan(stdout, summary);
    if (st == RV_OK && args->summary) {
        json_object_set(summary, "notes", notes->kept);
        json_object_set_new(summary, "dry_run", json_boolean(args->dry_run));
        st = cli_write_summary(file, summary, err);
    }
    rv_outfile_free(file);
    json_decref(summary);
    return st;
}

rv_status cli_correlate(const cli_call *call, rv_error *err)
{
    static const struct argp_child children[] = {{&cli_source_argp, 0, "Input:", 4},
                                                 {&cli_corrections_argp, 0, "Corrections:", 4},
                                                 {&cli_vlbi_argp, 0, "VLBI:", 4},
                                                 {&cli_common_argp, 0, NULL, -1},
                                                 {0}};
    static const struct argp argp = {
        option_table, parse, "INPUT... -o OUT",
        "Correlate MWA, VDIF or MeerKAT voltages.\v"
        "An INPUT is a file, a directory, @LIST with a name on each line, or for VDIF CODE=FILE. "
        "udp://HOST:PORT or udp://A.B.C.D+K:PORT takes live F-engine heaps.",
        .children = children};
    double start_s = rv_wall_s();
    arguments args = {.options.command = call->whole, .source.options = &args.options.source};
    cli_parse(&argp, call, &args);

    cli_stop_at_once();
    rv_inputs inputs;
    either_plan plan = {0};
    rv_status st = cli_find_inputs(&args.source, &inputs, err);
    if (args.options.source.url) {
        cli_progress_start(0);
        if (st == RV_OK && args.summary && strcmp(args.summary, "-") != 0)
            st = rv_outfile_try(args.summary, args.options.overwrite, err);
    }
    if (st == RV_OK)
        st = plan_job(&plan, &inputs, &args, call->notes, err);
    if (st == RV_OK)
        st = run_plan(&plan, &args, call->notes, start_s, err);
    if (st == RV_STOPPED && args.options.source.url) { /* a signal is how live input ends */
        rv_note(call->notes, RV_WARNING, "%s", err->text);
        st = RV_OK;
    }
    rv_plan_free(&plan.array);
    rv_vlbi_plan_free(&plan.vlbi);
    free(args.options.vlbi.clocks.clocks);
    rv_saved_plan_free(args.options.source.saved);
    rv_inputs_free(&inputs);
    return st;
}
