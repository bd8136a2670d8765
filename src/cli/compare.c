#include "compare/compare.h"
#include "cli/options.h"
#include "cli/print.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { TOLERANCE = CLI_FIRST_KEY, XENG_LAYOUT, XENG_ANTENNAS, JSON };
enum { INDENT = 12, MAX_NAMED = 6 };

typedef struct {
    rv_compare_options options;
    bool json;
} arguments;

static double parse_tolerance(const char *text)
{
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= 0 && value < 1))
        cli_usage_error("--tolerance '%s': expected a fraction from 0 to below 1, such as 1e-6.",
                        text);
    return value;
}

static void parse_layouts(rv_xeng_reading captures[2], const char *text)
{
    const char *comma = strchr(text, ',');
    char first[64];
    snprintf(first, sizeof first, "%.*s", (int)strcspn(text, ","), text);
    captures[0].kind = (rv_xeng_kind)cli_choice("--xeng-layout", first, rv_xeng_kind_names);
    captures[1].kind =
        (rv_xeng_kind)cli_choice("--xeng-layout", comma ? comma + 1 : first, rv_xeng_kind_names);
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    arguments *args = state->input;
    rv_xeng_reading *captures = args->options.captures;
    if (key == TOLERANCE)
        args->options.tolerance = parse_tolerance(text);
    else if (key == XENG_LAYOUT)
        parse_layouts(captures, text);
    else if (key == XENG_ANTENNAS)
        captures[0].n_antennas = captures[1].n_antennas =
            (int)cli_integer("--xeng-antennas", text, 1, RV_VIS_MAX_ANTENNAS);
    else if (key == JSON)
        args->json = true;
    else if (key == ARGP_KEY_ARG && state->arg_num < 2)
        args->options.paths[state->arg_num] = text;
    else if (key == ARGP_KEY_ARG || (key == ARGP_KEY_END && state->arg_num < 2))
        cli_usage_error("expected two files to compare. See 'revis compare --help'.");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static void print_left_out(const json_t *side, const char *name)
{
    const char *cause;
    json_t *count;
    bool any = false;
    json_object_foreach(json_object_get(side, "left_out"), cause, count) {
        if (!json_integer_value(count))
            continue;
        if (any)
            fputs(", ", stdout);
        else
            printf("left out    %s: ", name);
        for (const char *c = cause; *c; c++)
            putchar(*c == '_' ? ' ' : *c);
        printf(" %lld", (long long)json_integer_value(count));
        any = true;
    }
    if (any)
        putchar('\n');
}

static void print_value(const json_t *value, const char *name)
{
    printf("%*s%s %.15g%+.15gj", INDENT, "", name, cli_number(value, "real"),
           cli_number(value, "imag"));
    if (!isnan(cli_number(value, "weight")))
        printf(", weight %.7g", cli_number(value, "weight"));
    puts(json_is_true(json_object_get(value, "flagged")) ? ", flagged" : "");
}

static void print_difference(const json_t *report, const char *which)
{
    const json_t *x = json_object_get(report, which), *antennas = json_object_get(x, "antennas");
    printf("%-*sdump %.0f", INDENT, which, cli_number(x, "dump"));
    if (!isnan(cli_number(x, "timestamp")))
        printf(" (time stamp %.0f)", cli_number(x, "timestamp"));
    printf(", channel %.0f", cli_number(x, "channel"));
    if (!isnan(cli_number(x, "frequency_hz")))
        printf(" (%s)", cli_quantity(x, "frequency_hz", RV_HERTZ).text);
    printf(", antennas %.0f and %.0f, %s\n", json_number_value(json_array_get(antennas, 0)),
           json_number_value(json_array_get(antennas, 1)), cli_string(x, "product"));
    print_value(json_object_get(x, "a"), "A");
    print_value(json_object_get(x, "b"), "B");
}

/* Names the antennas or channels with the greatest shares of the differences. */
static void print_clusters(const json_t *report, const char *thing)
{
    char key[32], total[32];
    snprintf(key, sizeof key, "by_%s", thing);
    snprintf(total, sizeof total, "n_%ss", thing);
    const json_t *list = json_object_get(report, key);
    size_t n = json_array_size(list);
    printf("%-*s%zu of %.0f; share of the differences:", INDENT, total + 2, n,
           cli_number(report, total));
    for (size_t i = 0; i < n && (i < MAX_NAMED || cli_verbosity == CLI_VERBOSE); i++) {
        const json_t *row = json_array_get(list, i);
        printf("%s %.0f (%.3g%%)", i ? "," : "", cli_number(row, thing),
               100 * cli_number(row, "n_different") / cli_number(report, "n_different"));
    }
    puts(n > MAX_NAMED && cli_verbosity != CLI_VERBOSE ? "; -v shows the rest" : "");
}

static void print_counts(const json_t *report)
{
    static const char *const rows[][3] = {
        {"n_different", "differing", ""},
        {"n_conjugate", "", " of them only in the sign of the imaginary part"},
        {"n_weight_only", "", " of them only in weight or flag"},
        {"n_incomplete", "", " of them with a weight below 1"},
        {"n_tolerated", "tolerated", ""},
        {"n_saturated", "saturated", ", taken as equal"},
    };
    for (int i = 0; i < RV_COUNT(rows); i++)
        if (cli_number(report, rows[i][0]) > 0)
            printf("%-*s%.0f%s\n", INDENT, rows[i][1], cli_number(report, rows[i][0]), rows[i][2]);
}

static void print_report(const json_t *report)
{
    const json_t *by = json_object_get(report, "matched_by");
    puts(cli_string(report, "verdict"));
    printf("compared    %.0f values: dumps %.0f (by %s), channels %.0f (by %s), antennas %.0f "
           "(by %s)\n",
           cli_number(report, "n_compared"), cli_number(report, "n_dumps"), cli_string(by, "dumps"),
           cli_number(report, "n_channels"), cli_string(by, "channels"),
           cli_number(report, "n_antennas"), cli_string(by, "antennas"));
    print_left_out(json_object_get(report, "a"), "A");
    print_left_out(json_object_get(report, "b"), "B");
    print_counts(report);
    if (cli_number(report, "n_different") == 0)
        return;
    print_difference(report, "first");
    print_difference(report, "worst");
    print_clusters(report, "antenna");
    print_clusters(report, "channel");
}

rv_status cli_compare(const cli_call *call, rv_error *err)
{
    static const struct argp_option options[] = {
        {"tolerance", TOLERANCE, "X", 0,
         "Accept differences up to this fraction of the inputs' power (default: 0)", 1},
        {"xeng-layout", XENG_LAYOUT, "NAME[,NAME]", 0,
         "Of captures, or of A and of B: katgpucbf (default), skarab or prototype", 1},
        {"xeng-antennas", XENG_ANTENNAS, "N", 0, "Antennas in a capture without descriptors", 1},
        {"json", JSON, NULL, 0, "Print everything, as JSON", 1},
        {0}};
    static const struct argp_child children[] = {{&cli_common_argp, 0, NULL, -1}, {0}};
    static const struct argp argp = {options, parse, "A B",
                                     "Compare two sets of visibilities, each UVH5, UVFITS, "
                                     "FITS-IDI or a capture of an X-engine's output.",
                                     .children = children};
    arguments args = {0};
    cli_parse(&argp, call, &args);

    json_t *report;
    rv_status st = rv_compare(&report, &args.options, call->notes, err);
    if (report && !args.json)
        print_report(report);
    else if (report && cli_write_summary(NULL, report, err) != RV_OK)
        st = RV_IO;
    json_decref(report);
    return st;
}
