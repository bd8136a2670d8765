#include "search/search.h"

#include "cli/print.h"
#include "cli/spectra.h"
#include "formats/pulsar/candidates.h"
#include "plot/plot.h"

#include <math.h>
#include <string.h>

enum { PLOT_FILE, HEIMDALL_FILE, N_FILES };

typedef struct {
    rv_search_options options;
    cli_spectra spectra;
    const char *paths[N_FILES], *presto;
    bool dry_run;
} arguments;

enum {
    DM = CLI_FIRST_KEY,
    DM_STEP,
    DOWNSAMPLE,
    MIN_DM,
    NO_PULSES,
    MIN_SNR,
    MAX_WIDTH,
    NO_PERIODIC,
    MIN_SIGMA,
    MIN_PERIOD,
    MAX_PERIOD,
    HARMONICS,
    ZMAX,
    ZAP,
    MAX_CANDIDATES,
    PLOT,
    PRESTO,
    HEIMDALL,
    DRY_RUN,
};

static const struct argp_option option_table[] = {
    {NULL, 0, NULL, 0, "Dispersion:", 1},
    {"dm", DM, "LO:HI", 0, "The range to search, or one DM", 0},
    {"dm-step", DM_STEP, "DM", 0, "At least this far apart (default: a sample of sweep)", 0},
    {"downsample", DOWNSAMPLE, "N", 0, "Add at least N samples together, a power of two", 0},
    {"min-dm", MIN_DM, "DM", 0, "Candidates that peak below it are interference (default: 2)", 0},
    {NULL, 0, NULL, 0, "Single pulses:", 2},
    {"no-pulses", NO_PULSES, NULL, 0, "Search only for periods", 0},
    {"min-snr", MIN_SNR, "SNR", 0, "Default: 6", 0},
    {"max-width", MAX_WIDTH, "100ms", 0, "Of the boxcars (default: up to 0.5 s)", 0},
    {NULL, 0, NULL, 0, "Periods:", 3},
    {"no-periodic", NO_PERIODIC, NULL, 0, "Search only for single pulses", 0},
    {"min-sigma", MIN_SIGMA, "SIGMA", 0, "After the trials of one DM (default: 4)", 0},
    {"min-period", MIN_PERIOD, "1ms", 0, "Default: two samples", 0},
    {"max-period", MAX_PERIOD, "30s", 0, "Default: 30 s; at most an eighth of the data", 0},
    {"harmonics", HARMONICS, "1|2|4|8|16", 0,
     "The most that are summed (default: 16, or with --zmax 8)", 0},
    {"zmax", ZMAX, "BINS", 0,
     "Search accelerations that drift the highest harmonic so far (default: 0)", 0},
    {"zap", ZAP, "LIST", 0, "Blank these tones and their harmonics, as in 50Hz,60Hz", 0},
    {"max-candidates", MAX_CANDIDATES, "N", 0, "Of each kind (default: 1000)", 4},
    {"plot", PLOT, "FILE", 0, "An overview, as .png or .pdf", 0},
    {"png", 0, NULL, OPTION_ALIAS | OPTION_HIDDEN, NULL, 0},
    {"presto", PRESTO, "STEM", 0, "Write pulses as STEM_DM12.34.singlepulse and .inf", 0},
    {"heimdall", HEIMDALL, "FILE", 0, "Write pulses as heimdall's .cand", 0},
    {"dry-run", DRY_RUN, NULL, 0, "Print the DM plan, and search nothing", 6},
    {0},
};

static void set_dms(rv_search_options *o, const char *text)
{
    char low[64];
    size_t length = strcspn(text, ":,");
    if (!text[length] && *text && !strpbrk(text, "eE"))
        length = 1 + strcspn(text + 1, "-");
    snprintf(low, sizeof low, "%.*s", (int)length, text);
    o->has_dms = true;
    o->low_dm = cli_dm("--dm", low);
    o->high_dm = text[length] ? cli_dm("--dm", text + length + 1) : o->low_dm;
    if (o->high_dm < o->low_dm)
        cli_usage_error("--dm '%s': expected LO:HI, with the lower first.", text);
}

static rv_status add_zap(void *context, const char *item, rv_error *err)
{
    rv_search_options *o = context;
    if (o->n_zaps == RV_MAX_ZAPS)
        return rv_fail(err, RV_USAGE, "--zap: at most %d may be given.", RV_MAX_ZAPS);
    return rv_parse_quantity("--zap", item, RV_HERTZ, &o->zaps_hz[o->n_zaps++], err);
}

static error_t parse_search(int key, char *text, rv_search_options *o)
{
    rv_error err;
    switch (key) {
    case DM: set_dms(o, text); break;
    case DM_STEP: o->dm_step = cli_dm("--dm-step", text); break;
    case DOWNSAMPLE:
        o->first_stage = __builtin_ctz((unsigned)cli_power_of_two("--downsample", text, 1024));
        break;
    case MIN_DM: o->least_dm = cli_dm("--min-dm", text); break;
    case NO_PULSES: o->skips_pulses = true; break;
    case MIN_SNR: o->least_snr = cli_real("--min-snr", text, 3, 1e4); break;
    case MAX_WIDTH: o->widest_s = cli_positive("--max-width", text, RV_SECONDS); break;
    case NO_PERIODIC: o->skips_periodic = true; break;
    case MIN_SIGMA: o->least_sigma = cli_real("--min-sigma", text, -3, 1e3); break;
    case MIN_PERIOD: o->shortest_s = cli_period("--min-period", text); break;
    case MAX_PERIOD: o->longest_s = cli_period("--max-period", text); break;
    case HARMONICS: o->n_harmonics = cli_power_of_two("--harmonics", text, RV_MAX_HARMONICS); break;
    case ZMAX: o->most_drift = (int)cli_integer("--zmax", text, 0, RV_MAX_DRIFT_BINS); break;
    case ZAP: cli_insist(rv_parse_list("--zap", text, add_zap, o, &err), &err); break;
    case MAX_CANDIDATES:
        o->most_candidates = (int)cli_integer("--max-candidates", text, 1, RV_MAX_CANDIDATES);
        break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    arguments *args = state->input;
    const rv_search_options *o = &args->options;
    switch (key) {
    case PLOT: args->paths[PLOT_FILE] = text; break;
    case HEIMDALL: args->paths[HEIMDALL_FILE] = text; break;
    case PRESTO: args->presto = text; break;
    case DRY_RUN: args->dry_run = true; break;
    case ARGP_KEY_INIT: state->child_inputs[0] = &args->spectra; break;
    case ARGP_KEY_SUCCESS:
        if (o->skips_pulses && (o->skips_periodic || args->presto || args->paths[HEIMDALL_FILE]))
            cli_usage_error("--no-pulses leaves nothing for --no-periodic, --presto or --heimdall. "
                            "Leave one out.");
        if (o->longest_s > 0 && o->longest_s <= o->shortest_s)
            cli_usage_error("--min-period is not below --max-period. Check their units.");
        break;
    default: return parse_search(key, text, &args->options);
    }
    return 0;
}

static void print_plan(FILE *stream, const json_t *plan)
{
    size_t i;
    json_t *stage;
    fprintf(stream, "input       %s, %s; channels: %.0f; samples of %s\n",
            cli_string(plan, "input_format"), cli_quantity(plan, "duration_s", RV_SECONDS).text,
            cli_number(plan, "n_channels"), cli_quantity(plan, "time_res_s", RV_SECONDS).text);
    json_array_foreach(json_object_get(plan, "dm_plan"), i, stage)
        fprintf(stream, "DMs         %.0f from %.6g to %.6g, at %s\n", cli_number(stage, "n_dms"),
                cli_number(stage, "low_dm"), cli_number(stage, "high_dm"),
                cli_quantity(stage, "time_res_s", RV_SECONDS).text);
    fprintf(stream, "work        passes: %.0f; threads: %.0f; kernel: %s\n",
            cli_number(plan, "n_passes"), cli_number(plan, "n_threads"),
            cli_string(plan, "kernel"));
}

/* The titles are the JSON's keys, by which 'revis fold' reads the table. */
static void print_tables(const rv_search_plan *plan, const json_t *results)
{
    size_t i;
    json_t *c;
    if (plan->finds_pulses)
        printf("# Single pulses\n%8s %10s %13s %10s %10s %7s\n", "snr", "dm", "time_s", "width_s",
               "by_chance", "n_hits");
    json_array_foreach(json_object_get(results, "pulses"), i, c)
        printf("%8.2f %10.3f %13.6f %10.6f %10.2g %7.0f\n", cli_number(c, "snr"),
               cli_number(c, "dm"), cli_number(c, "time_s"), cli_number(c, "width_s"),
               cli_number(c, "by_chance"), cli_number(c, "n_hits"));
    if (plan->finds_periodic)
        printf("%s# Periods\n%8s %10s %16s %11s %11s %10s %7s\n", plan->finds_pulses ? "\n" : "",
               "sigma", "dm", "period_s", "accel_m_s2", "n_harmonics", "by_chance", "n_hits");
    json_array_foreach(json_object_get(results, "periodic"), i, c)
        printf("%8.2f %10.3f %16.11g %11.5g %11.0f %10.2g %7.0f\n", cli_number(c, "sigma"),
               cli_number(c, "dm"), cli_number(c, "period_s"), cli_number(c, "accel_m_s2"),
               cli_number(c, "n_harmonics"), cli_number(c, "by_chance"), cli_number(c, "n_hits"));
}

static void say_what_was_found(const rv_search_plan *plan, const json_t *results)
{
    const json_t *pulses = json_object_get(results, "pulses"), *best = json_array_get(pulses, 0);
    const rv_spectra_facts *f = &plan->spectra.facts;
    rv_instant start;
    fflush(stdout);
    cli_say("searched %s at %d DMs in %.2f s; pulses: %zu, periods: %zu.",
            cli_quantity(results, "duration_s", RV_SECONDS).text, plan->n_trials,
            cli_number(results, "wall_s"), json_array_size(pulses),
            json_array_size(json_object_get(results, "periodic")));
    double width_s = cli_number(best, "width_s");
    if (best && f->n_chans > 1 && cli_number(best, "by_chance") < 0.01 &&
        rv_search_instant(plan, cli_number(best, "time_s") - width_s / 2, &start))
        cli_say("to locate the best pulse, give 'revis correlate' its voltages and: --dm %.6g "
                "--dm-reference %.9gMHz "
                "--start %s --duration %.6gms -t %.6gms",
                cli_number(best, "dm"), f->top_hz / 1e6, rv_instant_label(start).text,
                1e3 * width_s, 1e3 * width_s);
}

static rv_status open_outputs(const arguments *args, const rv_search_plan *plan,
                              const rv_inputs *inputs, rv_outfile **files, rv_error *err)
{
    const char *const *paths = args->paths;
    if (paths[PLOT_FILE])
        RV_TRY(rv_plot_check(paths[PLOT_FILE], err));
    if (paths[PLOT_FILE] && paths[HEIMDALL_FILE] &&
        strcmp(paths[PLOT_FILE], paths[HEIMDALL_FILE]) == 0)
        return rv_fail(err, RV_USAGE, "%s: named for two outputs. Give two names.", *paths);
    for (int i = 0; i < N_FILES; i++) {
        if (paths[i])
            RV_TRY(rv_inputs_check_output(inputs, paths[i], args->spectra.overwrite, err));
        if (paths[i])
            RV_TRY(rv_outfile_open(&files[i], paths[i], args->spectra.overwrite, err));
    }
    return args->presto ? rv_write_presto(plan, NULL, args->presto, args->spectra.overwrite, err)
                        : RV_OK;
}

static rv_status write_outputs(const arguments *args, const rv_search_plan *plan,
                               const rv_search_results *results, rv_outfile **files, rv_error *err)
{
    for (int i = 0; i < N_FILES; i++) {
        if (files[i])
            RV_TRY((i == PLOT_FILE ? rv_search_picture : rv_write_heimdall)(plan, results, files[i],
                                                                            err));
        if (files[i])
            RV_TRY(rv_outfile_commit(&files[i], 1, err));
    }
    return args->presto ? rv_write_presto(plan, results, args->presto, args->spectra.overwrite, err)
                        : RV_OK;
}

/* The results are printed first, so that a file that cannot be written does not lose them. */
static rv_status run(const arguments *args, rv_search_plan *plan, const rv_inputs *inputs,
                     rv_outfile **files, double start_s, rv_notes *notes, rv_error *err)
{
    RV_TRY(open_outputs(args, plan, inputs, files, err));
    json_t *facts = rv_search_json(plan, NULL, inputs);
    if (args->dry_run ? !args->spectra.json : cli_verbosity == CLI_VERBOSE)
        print_plan(args->dry_run ? stdout : stderr, facts);
    rv_status st =
        args->dry_run && args->spectra.json ? cli_write_summary(NULL, facts, err) : RV_OK;
    json_decref(facts);
    if (args->dry_run)
        return st;
    rv_search_results results;
    if ((st = rv_search(plan, &results, cli_progress, notes, err)) == RV_OK) {
        cli_progress_end();
        cli_add_costs(facts = rv_search_json(plan, &results, inputs), notes, start_s);
        if (args->spectra.json)
            st = cli_write_summary(NULL, facts, err);
        else
            print_tables(plan, facts);
        say_what_was_found(plan, facts);
        json_decref(facts);
    }
    if (st == RV_OK)
        st = write_outputs(args, plan, &results, files, err);
    rv_search_results_free(&results);
    return st;
}

rv_status cli_search(const cli_call *call, rv_error *err)
{
    static const struct argp_child children[] = {{&cli_spectra_argp, 0, NULL, 0}, {0}};
    static const struct argp argp = {
        option_table, parse, "FILE... --dm LO:HI",
        "Search for dispersed pulses, and for periods.\v"
        "A FILE is a SIGPROC filterbank or time series, search-mode PSRFITS, or a PRESTO "
        ".dat. Several must follow one another in time.",
        .children = children};
    double start_s = rv_wall_s();
    arguments args = {{.common.command = call->whole,
                       .least_dm = 2,
                       .most_candidates = 1000,
                       .least_snr = 6,
                       .least_sigma = 4},
                      .spectra.options = &args.options.common};
    cli_parse(&argp, call, &args);

    cli_progress_start(0);
    rv_inputs inputs;
    rv_search_plan plan = {0};
    rv_outfile *files[N_FILES] = {0};
    rv_status st = cli_find_inputs(&args.spectra.source, &inputs, err);
    if (st == RV_OK)
        st = rv_search_plan_make(&plan, &inputs, &args.options, call->notes, err);
    if (st == RV_OK)
        st = run(&args, &plan, &inputs, files, start_s, call->notes, err);
    for (int i = 0; i < N_FILES; i++)
        rv_outfile_free(files[i]);
    rv_search_plan_free(&plan);
    rv_inputs_free(&inputs);
    return st;
}
