#include "fold/fold.h"

#include "cli/print.h"
#include "cli/spectra.h"
#include "formats/pulsar/archive.h"
#include "formats/words.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    rv_fold_options options;
    cli_spectra spectra;
    const char *list_path;
    rv_candidate typed; /* its period is 0, and the rest NaN, until they are given */
    double accel_m_s2;
} arguments;

enum {
    PERIOD = CLI_FIRST_KEY,
    DM,
    PDOT,
    ACCEL,
    EPOCH,
    CANDIDATES,
    SUBINTS,
    SUBBANDS,
    BINS,
    PREBIN,
    WHOLE_BINS,
    FIX,
    RANGE,
    EXHAUSTIVE,
    PLOT,
};

static const struct argp_option option_table[] = {
    {NULL, 0, NULL, 0, "Candidates:", 1},
    {"period", PERIOD, "33.4ms", 0, "As seen at the telescope; or a frequency", 0},
    {"dm", DM, "DM", 0, "Also for those of a list that have none", 0},
    {"pdot", PDOT, "S/S", 0, "Default: 0", 0},
    {"accel", ACCEL, "M/S2", 0, "The same, as an acceleration away from us", 0},
    {"epoch", EPOCH, "MJD", 0, "Of the period (default: the middle of the data)", 0},
    {"candidates", CANDIDATES, "FILE", 0,
     "The output of 'revis search', or lines of PERIOD DM [PDOT]", 0},
    {NULL, 0, NULL, 0, "Folding:", 2},
    {"subints", SUBINTS, "N", 0, "Default: 64; at most one for each turn", 0},
    {"subbands", SUBBANDS, "N", 0, "Default: 64", 0},
    {"bins", BINS, "N", 0, "Default: 128; at most one for each sample", 0},
    {"prebin", PREBIN, "N", 0, "Add at most N samples first (default: as many as fit in a bin)", 0},
    {"whole-bins", WHOLE_BINS, NULL, 0, "Put each sample in one bin, and do not split it", 0},
    {NULL, 0, NULL, 0, "Optimising:", 3},
    {"fix", FIX, "LIST", 0, "Do not search period, pdot, dm, or all", 0},
    {"range", RANGE, "TURNS", 0, "The drift through the data to search either way (default: 1)", 0},
    {"exhaustive", EXHAUSTIVE, NULL, 0, "Search all that range in steps of one bin", 0},
    {"output", 'o', "OUT.fits", 0, "Fold-mode PSRFITS; several candidates add _0001 ...", 4},
    {"plot", PLOT, "FILE", 0, "A .pdf with a page for each candidate, or .png files", 0},
    {"png", 0, NULL, OPTION_ALIAS | OPTION_HIDDEN, NULL, 0},
    {0},
};

static rv_status fix(void *context, const char *item, rv_error *err)
{
    static const char *const rows[] = {" period p ", " pdot accel ", " dm ", " all "};
    int row = rv_word_row(item, rows, RV_N_PARAMETERS + 1);
    for (int i = 0; i < RV_N_PARAMETERS; i++)
        ((bool *)context)[i] |= row == i || row == RV_N_PARAMETERS;
    return row >= 0 ? RV_OK
                    : rv_fail(err, RV_USAGE, "--fix '%s': expected period, pdot, dm or all.", item);
}

static error_t parse_folding(int key, char *text, rv_fold_options *o)
{
    rv_error err;
    switch (key) {
    case SUBINTS: o->n_subints = (int)cli_integer("--subints", text, 1, RV_MAX_SUBINTS); break;
    case SUBBANDS: o->n_subbands = (int)cli_integer("--subbands", text, 1, RV_MAX_SUBBANDS); break;
    case BINS: o->n_bins = (int)cli_integer("--bins", text, 2, RV_MAX_FOLD_BINS); break;
    case PREBIN: o->most_added = cli_power_of_two("--prebin", text, 1024); break;
    case WHOLE_BINS: o->keeps_samples_whole = true; break;
    case FIX: cli_insist(rv_parse_list("--fix", text, fix, o->is_fixed, &err), &err); break;
    case RANGE: o->range_turns = cli_real("--range", text, 0.01, 32); break;
    case EXHAUSTIVE: o->is_exhaustive = true; break;
    case 'o': o->output = text; break;
    case PLOT: o->plot = text; break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static void check(const arguments *args)
{
    const rv_candidate *c = &args->typed;
    if (!isnan(c->pulsar.pdot) && !isnan(args->accel_m_s2))
        cli_usage_error("--pdot and --accel say the same thing. Give only one.");
    if (c->pulsar.period_s > 0 && args->list_path)
        cli_usage_error("--period and --candidates both say what to fold. Give only one.");
    if (c->pulsar.period_s == 0 &&
        !(isnan(c->pulsar.pdot) && isnan(args->accel_m_s2) &&
          (args->list_path || (isnan(c->pulsar.dm) && isnan(c->epoch_mjd)))))
        cli_usage_error("--dm, --pdot, --accel and --epoch describe a --period. Give that too.");
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    arguments *args = state->input;
    rv_pulsar *p = &args->typed.pulsar;
    switch (key) {
    case PERIOD: p->period_s = cli_period("--period", text); break;
    case DM: p->dm = cli_dm("--dm", text); break;
    case PDOT: p->pdot = cli_real("--pdot", text, -1, 1); break;
    case ACCEL: args->accel_m_s2 = cli_real("--accel", text, -1e7, 1e7); break;
    case EPOCH: args->typed.epoch_mjd = cli_real("--epoch", text, 0, 1e6); break;
    case CANDIDATES: args->list_path = text; break;
    case ARGP_KEY_INIT: state->child_inputs[0] = &args->spectra; break;
    case ARGP_KEY_SUCCESS: check(args); break;
    default: return parse_folding(key, text, &args->options);
    }
    return 0;
}

static rv_status list_candidates(arguments *args, const rv_inputs *inputs, rv_notes *notes,
                                 rv_error *err)
{
    rv_candidate_list *list = &args->options.list;
    rv_candidate typed = args->typed;
    if (isnan(typed.pulsar.pdot))
        typed.pulsar.pdot =
            isnan(args->accel_m_s2) ? 0 : rv_pdot_of(typed.pulsar.period_s, args->accel_m_s2);
    if (typed.pulsar.period_s > 0)
        return rv_candidates_add(list, typed, err);
    if (!args->list_path)
        return inputs->n_files == 1 && rv_is_archive(inputs->files->path)
                   ? RV_OK
                   : rv_fail(err, RV_USAGE,
                             "say what to fold: --period and --dm, or --candidates.");
    const char *outputs[] = {args->options.output, args->options.plot};
    for (int i = 0; i < 2; i++)
        if (outputs[i] && rv_same_file(outputs[i], args->list_path))
            return rv_refuse_to_replace(outputs[i], err);
    RV_TRY(rv_candidates_read(list, args->list_path, err));
    for (rv_candidate *c = list->candidates; c && c < list->candidates + list->count; c++) {
        c->pulsar.dm = isnan(c->pulsar.dm) ? typed.pulsar.dm : c->pulsar.dm;
        c->epoch_mjd = isnan(c->epoch_mjd) ? typed.epoch_mjd : c->epoch_mjd;
    }
    if (list->count == 0)
        rv_note(notes, RV_WARNING, "%s: it has no periods, so there is nothing to fold.",
                args->list_path);
    return RV_OK;
}

static void print_table(const json_t *results)
{
    size_t i;
    json_t *c;
    printf("%6s %8s %18s %12s %10s %10s %8s\n", "number", "snr", "period_s", "pdot", "dm",
           "width_s", "n_bins");
    json_array_foreach(json_object_get(results, "candidates"), i, c)
        printf("%6.0f %8.2f %18.12g %12.5g %10.4f %10.4g %8.0f\n", cli_number(c, "number"),
               cli_number(c, "snr"), cli_number(c, "period_s"), cli_number(c, "pdot"),
               cli_number(c, "dm"), cli_number(c, "width_s"), cli_number(c, "n_bins"));
}

static rv_status run(const arguments *args, rv_fold_plan *plan, double start_s, rv_notes *notes,
                     rv_error *err)
{
    json_t *results;
    rv_status st = rv_fold(plan, &results, cli_progress, notes, err);
    if (st == RV_OK) {
        cli_progress_end();
        cli_add_costs(results, notes, start_s);
        if (args->spectra.json)
            st = cli_write_summary(NULL, results, err);
        else
            print_table(results);
        fflush(stdout);
        cli_say("folded %s in %.2f s; candidates: %d.",
                cli_quantity(results, "duration_s", RV_SECONDS).text, cli_number(results, "wall_s"),
                plan->n_shapes);
    }
    json_decref(results);
    return st;
}

rv_status cli_fold(const cli_call *call, rv_error *err)
{
    static const struct argp_child children[] = {{&cli_spectra_argp, 0, NULL, 0}, {0}};
    static const struct argp argp = {
        option_table, parse, "FILE... --period P --dm DM\nFILE... --candidates LIST\nFOLDED.fits",
        "Fold candidates in one pass, and find the period, derivative and DM of best S/N.\v"
        "A FILE is as for 'revis search'. Fold-mode PSRFITS is only refined.",
        .children = children};
    double start_s = rv_wall_s();
    arguments args = {.options.common.command = call->whole,
                      .spectra.options = &args.options.common,
                      .typed = {{0, NAN, NAN}, NAN},
                      .accel_m_s2 = NAN};
    cli_parse(&argp, call, &args);
    args.options.overwrite = args.spectra.overwrite;

    cli_progress_start(0);
    rv_inputs inputs;
    rv_fold_plan plan = {0};
    rv_status st = cli_find_inputs(&args.spectra.source, &inputs, err);
    if (st == RV_OK)
        st = list_candidates(&args, &inputs, call->notes, err);
    if (st == RV_OK)
        st = rv_fold_plan_make(&plan, &inputs, &args.options, call->notes, err);
    if (st == RV_OK)
        st = run(&args, &plan, start_s, call->notes, err);
    rv_fold_plan_free(&plan);
    free(args.options.list.candidates);
    rv_inputs_free(&inputs);
    return st;
}
