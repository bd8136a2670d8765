#include "delays/delays.h"
#include "cli/options.h"
#include "cli/print.h"

static const double MAX_DURATION_S = 1e6;

enum { VEX = CLI_FIRST_KEY, CALC, SETUP, EOP, SCAN, SELECT_ANTENNAS, START, DURATION, OVERWRITE };

static const struct argp_option option_table[] = {
    {NULL, 0, NULL, 0, "Input, one of:", 1},
    {"vex", VEX, "FILE", 0, "A VEX schedule", 0},
    {"calc", CALC, "FILE", 0, "A DiFX job's .calc file", 0},
    {"setup", SETUP, "FILE", 0, "A set-up file, with --start and --duration", 0},
    {NULL, 0, NULL, 0, "Model:", 2},
    {"eop", EOP, "FILE", 0, "Earth orientation from the IERS, instead of the input's", 0},
    {"scan", SCAN, "LIST", 0, "Names, or places and ranges from 1 (default: all)", 0},
    {"select-antennas", SELECT_ANTENNAS, "LIST", 0, "Stations' codes (default: all)", 0},
    {"start", START, "TIME", 0, "With --setup: ISO UTC, or gps:N", 0},
    {"duration", DURATION, "10min", 0, "With --setup", 0},
    {NULL, 0, NULL, 0, "Output:", 3},
    {"output", 'o', "OUT.im", 0, "The model", 0},
    {"overwrite", OVERWRITE, NULL, 0, "Replace an existing file", 0},
    {0},
};

static void check(const rv_delays_options *options)
{
    bool is_setup = options->kind == RV_FROM_SETUP;
    if (!options->path)
        cli_usage_error("no input. Give --vex, --calc or --setup; see 'revis delays --help'.");
    if (!options->out_path)
        cli_usage_error("no output. Name one, for example -o model.im.");
    if (is_setup && (options->start.gps_s == 0 || options->duration_s == 0))
        cli_usage_error("a set-up file has no times. Give --start and --duration.");
    if (!is_setup && (options->start.gps_s != 0 || options->duration_s != 0))
        cli_usage_error("--start and --duration are for a set-up file. Choose scans with --scan.");
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    rv_delays_options *options = state->input;
    switch (key) {
    case VEX:
    case CALC:
    case SETUP:
        if (options->path)
            cli_usage_error("two inputs. Give just one of --vex, --calc and --setup.");
        options->kind = key == VEX ? RV_FROM_VEX : key == CALC ? RV_FROM_CALC : RV_FROM_SETUP;
        options->path = text;
        break;
    case EOP: options->eop_path = text; break;
    case SCAN: options->scans = text; break;
    case SELECT_ANTENNAS: options->stations = text; break;
    case START:
        options->start = cli_when("--start", text).instant;
        if (options->start.gps_s <= 0)
            cli_usage_error("--start '%s': expected a date, such as 2021-09-14T09:17:43.", text);
        break;
    case DURATION:
        options->duration_s = cli_positive("--duration", text, RV_SECONDS);
        if (options->duration_s > MAX_DURATION_S)
            cli_usage_error("--duration '%s': expected at most %.0f s.", text, MAX_DURATION_S);
        break;
    case 'o': options->out_path = text; break;
    case OVERWRITE: options->overwrite = true; break;
    case ARGP_KEY_ARG:
        cli_usage_error("'%s' is not an option. Name the input with --vex, --calc or --setup.",
                        text);
    case ARGP_KEY_SUCCESS: check(options); break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

rv_status cli_delays(const cli_call *call, rv_error *err)
{
    static const struct argp_child children[] = {{&cli_common_argp, 0, NULL, -1}, {0}};
    static const struct argp argp = {option_table, parse, "--vex|--calc|--setup FILE -o OUT.im",
                                     "Write the built-in VLBI delay model as a DiFX .im file.",
                                     .children = children};
    rv_delays_options options = {0};
    rv_delays_result result;
    cli_parse(&argp, call, &options);
    cli_progress_start(0);
    RV_TRY(rv_delays(&options, call->notes, cli_progress, &result, err));
    cli_progress_end();
    cli_say("wrote %s: %d station%s, %d scan%s.", options.out_path, result.n_stations,
            result.n_stations == 1 ? "" : "s", result.n_scans, result.n_scans == 1 ? "" : "s");
    return RV_OK;
}
