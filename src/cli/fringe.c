#include "fringe/fringe.h"

#include "base/text.h"
#include "cli/options.h"
#include "cli/print.h"
#include "plot/plot.h"

#include <erfam.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PLOT_FILE, CLOCKS_FILE, N_FILES };

typedef struct {
    rv_fringe_options options;
    const char *paths[N_FILES];
    bool json, overwrite;
} arguments;

enum {
    JSON = CLI_FIRST_KEY,
    PLOT,
    CLOCKS,
    REFERENCE,
    OVERWRITE,
    ANTENNAS,
    BASELINES,
    BANDS,
    POLS,
    SCAN,
    SOURCE,
    MAX_DELAY,
    MAX_RATE,
    FALSE_PROBABILITY,
    TONE_SPACING,
    TONE_BASE,
    KEEP_LINES,
    MEMORY,
};

static const struct argp_option option_table[] = {
    {NULL, 0, NULL, 0, "Output:", 1},
    {"json", JSON, NULL, 0, "Print JSON instead of a table", 0},
    {"plot", PLOT, "FILE", 0, "Draw the best fringe (.png), or that of each baseline (.pdf)", 0},
    {"png", 0, NULL, OPTION_ALIAS | OPTION_HIDDEN, NULL, 0},
    {"clocks", CLOCKS, "FILE", 0, "Write the clocks, for 'revis correlate --clock @FILE'", 0},
    {"reference", REFERENCE, "CODE", 0,
     "The station that keeps its clock (default: the first with the most fringes)", 0},
    {"overwrite", OVERWRITE, NULL, 0, "Replace existing output", 0},
    {NULL, 0, NULL, 0, "Selection (default: all):", 2},
    {"select-antennas", ANTENNAS, "LIST", 0, "The baselines among these", 0},
    {"baselines", BASELINES, "LIST", 0, "Such as Ef-On, or Ef for all of its baselines", 0},
    {"bands", BANDS, "LIST", 0, "Such as 0-3,7", 0},
    {"pols", POLS, "LIST", 0, "Products, such as RR,LL", 0},
    {"scan", SCAN, "LIST", 0, "Numbers, as the table gives them", 0},
    {"source", SOURCE, "NAME", 0, "The scans of this source", 0},
    {NULL, 0, NULL, 0, "Search:", 3},
    {"time-res", 't', "60s", 0, "Search intervals this long (default: whole scans)", 0},
    {"max-delay", MAX_DELAY, "2us", 0, "Either way (default: all that the channels tell apart)", 0},
    {"max-rate", MAX_RATE, "0.1Hz", 0, "Likewise, for the integrations", 0},
    {"false-probability", FALSE_PROBABILITY, "1e-5", 0,
     "A peak is a fringe if noise is less likely than this to reach it", 0},
    {"tone-spacing", TONE_SPACING, "5MHz", 0, "Of phase-cal tones (default: as the file says)", 0},
    {"tone-base", TONE_BASE, "10kHz", 0, "The sky frequency of any one of them (default: 0)", 0},
    {"keep-lines", KEEP_LINES, NULL, 0, "Leave tones and narrow lines in, as for a maser", 0},
    {NULL, 0, NULL, 0, "Running:", 4},
    {"threads", 'j', "N", 0, "Default: the cores that this job was given", 0},
    {"memory", MEMORY, "2GiB", 0, "A ceiling (default: the job's allocation)", 0},
    {0},
};

static error_t parse_search(int key, char *text, rv_fringe_options *o)
{
    rv_error err;
    switch (key) {
    case ANTENNAS: o->antennas = text; break;
    case BASELINES: o->baselines = text; break;
    case BANDS: o->bands = text; break;
    case POLS: o->products = text; break;
    case SCAN: o->scans = text; break;
    case SOURCE: o->source = text; break;
    case 't': o->interval_s = cli_positive("--time-res", text, RV_SECONDS); break;
    case MAX_DELAY: o->max_delay_s = cli_positive("--max-delay", text, RV_SECONDS); break;
    case MAX_RATE:
        if (strstr(text, "mHz"))
            cli_usage_error("--max-rate '%s': that would be read as MHz. Give it in Hz.", text);
        o->max_rate_hz = cli_positive("--max-rate", text, RV_HERTZ);
        break;
    case FALSE_PROBABILITY: o->false_probability = cli_chance("--false-probability", text); break;
    case TONE_SPACING: o->comb.spacing_hz = cli_positive("--tone-spacing", text, RV_HERTZ); break;
    case TONE_BASE:
        cli_insist(rv_parse_quantity("--tone-base", text, RV_HERTZ, &o->comb.base_hz, &err), &err);
        break;
    case KEEP_LINES: o->keeps_lines = true; break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    arguments *args = state->input;
    rv_fringe_options *o = &args->options;
    switch (key) {
    case JSON: args->json = true; break;
    case PLOT: args->paths[PLOT_FILE] = text; break;
    case CLOCKS: args->paths[CLOCKS_FILE] = text; break;
    case REFERENCE: o->reference = text; break;
    case OVERWRITE: args->overwrite = true; break;
    case 'j': o->n_threads = (int)cli_integer("--threads", text, 1, RV_MAX_THREADS); break;
    case MEMORY: o->memory_bytes = cli_positive("--memory", text, RV_BYTES); break;
    case ARGP_KEY_ARG:
        if (o->path)
            cli_usage_error("%s: one file is searched at a time. Run again for this one.", text);
        o->path = text;
        break;
    case ARGP_KEY_NO_ARGS:
        cli_usage_error("no input. Name a file of visibilities; see '%s --help'.", state->name);
    case ARGP_KEY_SUCCESS:
        if (o->comb.base_hz > 0 && o->comb.spacing_hz == 0)
            cli_usage_error("--tone-base needs --tone-spacing. Give both.");
        if (o->keeps_lines && o->comb.spacing_hz > 0)
            cli_usage_error("--keep-lines notches no tones. Leave out it or --tone-spacing.");
        break;
    default: return parse_search(key, text, o);
    }
    return 0;
}

static void print_json_list(const rv_fringe_results *r, const char *key, bool across_bands)
{
    const char *separator = "";
    printf("  \"%s\": [", key);
    for (const rv_fringe *f = r->fringes; f < r->fringes + r->n_fringes; f++) {
        if ((f->band < 0) != across_bands)
            continue;
        json_t *object = rv_fringe_json(&r->survey, f);
        char text[4096];
        size_t length = json_dumpb(object, text, sizeof text, JSON_REAL_PRECISION(12));
        printf("%s\n    %.*s", separator, (int)RV_MIN(length, sizeof text), text);
        json_decref(object);
        separator = ",";
    }
    printf("\n  ],\n");
}

/* There may be millions of searches, so they are never all held as JSON. */
static rv_status print_json(const rv_fringe_results *r, const rv_fringe_options *options,
                            const rv_notes *notes, rv_error *err)
{
    json_t *summary = rv_fringe_summary_json(r, options);
    json_object_set(summary, "notes", notes->kept);
    char *text = summary ? cli_json_text(summary) : NULL;
    json_decref(summary);
    if (!text)
        return rv_out_of_memory(err);
    printf("{\n");
    print_json_list(r, "fringes", false);
    print_json_list(r, "multiband", true);
    printf("%s", text + strlen("{\n"));
    free(text);
    return RV_OK;
}

/* Names from files must not steer the terminal. */
static void print_name(const char *name, int width)
{
    char *plain = rv_printable(name);
    printf("%-*s", width, plain ? plain : "");
    free(plain);
}

static void print_measure(double value, double error, int decimals)
{
    if (isfinite(error))
        printf(" %12.*f %9.*f", decimals, value, decimals, error);
    else
        printf(" %12s %9s", "-", "-");
}

static void print_fringe(const rv_survey *survey, const rv_fringe *f, int width)
{
    char name[2 * sizeof survey->antennas->name], band[16] = "all";
    snprintf(name, sizeof name, "%s-%s", survey->antennas[f->antennas[0]].name,
             survey->antennas[f->antennas[1]].name);
    if (f->band >= 0)
        snprintf(band, sizeof band, "%d", survey->bands[f->band].id);
    print_name(name, width);
    printf(" %4s %-3s", band, rv_product_name(survey->products[f->product]));
    print_measure(f->delay_s * 1e9, f->delay_error_s * 1e9, 3);
    print_measure(f->rate_hz, f->rate_error_hz, 4);
    printf(" %10.4g %6.1f %7.1f %8.1e  %s", f->amplitude, f->phase_rad * ERFA_DR2D, f->snr,
           f->false_probability, f->detected ? "yes" : "no");
    if (f->band < 0 && f->detected) {
        printf("  single-band %.2f ns, coherence %.2f", f->single_delay_s * 1e9,
               rv_fringe_coherence(f));
        if (isfinite(f->ambiguity_s))
            printf(", repeats every %.4g ns", f->ambiguity_s * 1e9);
    }
    printf("\n");
}

static void print_table(const rv_fringe_results *r)
{
    const rv_survey *survey = &r->survey;
    int width = (int)strlen("baseline");
    for (int a = 0; a < survey->n_antennas; a++)
        width = RV_MAX(width, 2 * (int)strlen(survey->antennas[a].name) + 1);
    for (const rv_fringe *f = r->fringes; f < r->fringes + r->n_fringes; f++) {
        const rv_fringe_scan *scan = &survey->scans[f->scan];
        if (f == r->fringes || f->scan != f[-1].scan) {
            printf("%sscan %d: ", f == r->fringes ? "" : "\n", scan->number);
            print_name(rv_scan_source_name(survey, scan), 0);
            printf(", %.4g s about %s\n",
                   (scan->last_jd - scan->first_jd) * ERFA_DAYSEC + scan->integration_s,
                   rv_instant_label(rv_scan_middle(scan)).text);
            printf("%-*s band pol %12s %9s %12s %9s %10s %6s %7s %8s  fringe\n", width, "baseline",
                   "delay/ns", "+-", "rate/Hz", "+-", "amplitude", "phase", "SNR", "chance");
        }
        print_fringe(survey, f, width);
    }
}

static void print_clocks(const rv_fringe_results *r)
{
    if (r->n_clocks)
        printf("\nclocks, in full:\n");
    for (const rv_clock_solution *c = r->clocks; c && c < r->clocks + r->n_clocks; c++) {
        rv_named_clock named = rv_clock_solution_named(&r->survey, c);
        printf("--clock ");
        rv_quote(stdout, rv_clock_as_text(&named).text);
        printf("  # ");
        if (isfinite(c->offset_error_s))
            printf("%+.3f +- %.3f ns", c->residual_s * 1e9, c->offset_error_s * 1e9);
        else
            printf(c == r->clocks ? "the reference" : "offset as applied");
        if (isfinite(c->rate_error))
            printf(", %+.4g +- %.2g ps/s", c->residual_rate * 1e12, c->rate_error * 1e12);
        printf("\n");
    }
}

static rv_status write_clocks(const rv_fringe_results *r, rv_outfile *file, rv_error *err)
{
    rv_clock_list list = {calloc((size_t)r->n_clocks + 1, sizeof *list.clocks), r->n_clocks};
    for (int i = 0; list.clocks && i < r->n_clocks; i++)
        list.clocks[i] = rv_clock_solution_named(&r->survey, &r->clocks[i]);
    char *text = list.clocks ? rv_clocks_text(&list) : NULL;
    rv_status st =
        text ? rv_outfile_write(file, text, strlen(text), 0, err) : rv_out_of_memory(err);
    free(text);
    free(list.clocks);
    return st;
}

static rv_status open_outputs(const arguments *args, rv_outfile **files, rv_error *err)
{
    const char *const *paths = args->paths;
    if (paths[PLOT_FILE])
        RV_TRY(rv_plot_check(paths[PLOT_FILE], err));
    if (paths[PLOT_FILE] && paths[CLOCKS_FILE] && strcmp(paths[PLOT_FILE], paths[CLOCKS_FILE]) == 0)
        return rv_fail(err, RV_USAGE, "%s: named for two outputs. Give two names.", *paths);
    for (int i = 0; i < N_FILES; i++) {
        if (paths[i] && rv_same_file(paths[i], args->options.path))
            return rv_fail(err, RV_USAGE, "%s: this is the input. Choose another name.", paths[i]);
        if (paths[i])
            RV_TRY(rv_outfile_open(&files[i], paths[i], args->overwrite, err));
    }
    return RV_OK;
}

static rv_status run(const arguments *args, rv_fringe_results *r, rv_outfile **files,
                     rv_notes *notes, rv_error *err)
{
    double start_s = rv_wall_s();
    cli_progress_start(0);
    RV_TRY(open_outputs(args, files, err));
    RV_TRY(rv_fringe_search(r, &args->options, files[PLOT_FILE], notes, err));
    cli_progress_end();
    if (files[CLOCKS_FILE] && r->n_clocks == 0) {
        rv_note(notes, RV_WARNING, "%s was not written: there are no clocks.",
                args->paths[CLOCKS_FILE]);
        rv_outfile_free(files[CLOCKS_FILE]);
        files[CLOCKS_FILE] = NULL;
    }
    if (files[CLOCKS_FILE])
        RV_TRY(write_clocks(r, files[CLOCKS_FILE], err));
    for (int i = 0; i < N_FILES; i++)
        if (files[i])
            RV_TRY(rv_outfile_commit(&files[i], 1, err));
    if (args->json) {
        RV_TRY(print_json(r, &args->options, notes, err));
    } else {
        print_table(r);
        print_clocks(r);
    }
    size_t n_detected = 0;
    for (size_t i = 0; i < r->n_fringes; i++)
        n_detected += r->fringes[i].detected;
    fflush(stdout);
    cli_say("%zu of %zu searches found a fringe, in %.2f s; noise alone would give %.2g.",
            n_detected, r->n_fringes, rv_wall_s() - start_s,
            (double)r->n_fringes * args->options.false_probability);
    return RV_OK;
}

rv_status cli_fringe(const cli_call *call, rv_error *err)
{
    static const struct argp_child children[] = {{&cli_common_argp, 0, NULL, -1}, {0}};
    static const struct argp argp = {
        option_table, parse, "VIS",
        "Search each baseline for a fringe in delay and rate, and solve for the stations' clocks.\v"
        "VIS is a UVH5, UVFITS or FITS-IDI file.",
        .children = children};
    arguments args = {
        .options = {.false_probability = 1e-5, .progress = cli_progress, .command = call->whole}};
    cli_parse(&argp, call, &args);

    rv_fringe_results results = {0};
    rv_outfile *files[N_FILES] = {0};
    rv_status st = run(&args, &results, files, call->notes, err);
    for (int i = 0; i < N_FILES; i++)
        rv_outfile_free(files[i]);
    rv_fringe_results_free(&results);
    return st;
}
