#include "cli/options.h"

#include "base/endpoint.h"
#include "base/text.h"
#include "cli/print.h"
#include "formats/pulsar/candidates.h"
#include "sky/dispersion.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

void cli_usage_error(const char *format, ...)
{
    rv_error err;
    va_list args;
    va_start(args, format);
    vsnprintf(err.text, sizeof err.text, format, args);
    va_end(args);
    cli_show_error(&err);
    exit(RV_USAGE);
}

void cli_insist(rv_status st, const rv_error *err)
{
    if (st != RV_OK)
        cli_usage_error("%s", err->text);
}

int64_t cli_integer(const char *option, const char *text, int64_t low, int64_t high)
{
    rv_error err;
    int64_t value;
    cli_insist(rv_parse_integer(option, text, low, high, &value, &err), &err);
    return value;
}

int cli_power_of_two(const char *option, const char *text, int high)
{
    int value = (int)cli_integer(option, text, 1, high);
    if (value & (value - 1))
        cli_usage_error("%s '%s': expected a power of two, from 1 to %d.", option, text, high);
    return value;
}

double cli_positive(const char *option, const char *text, rv_unit unit)
{
    rv_error err;
    double value;
    cli_insist(rv_parse_quantity(option, text, unit, &value, &err), &err);
    if (value == 0)
        cli_usage_error("%s '%s': expected more than zero.", option, text);
    return value;
}

double cli_real(const char *option, const char *text, double low, double high)
{
    double value;
    if (!rv_parse_real(text, &value) || value < low || value > high)
        cli_usage_error("%s '%s': expected a number from %g to %g.", option, text, low, high);
    return value;
}

double cli_dm(const char *option, const char *text)
{
    return cli_real(option, text, 0, RV_MAX_DM);
}

double cli_period(const char *option, const char *text)
{
    double period_s;
    if (!rv_parse_period(text, "s", &period_s) || !(period_s >= 1e-9 && period_s <= 1e6))
        cli_usage_error(
            "%s '%s': expected a period such as 33.4ms or 0.714s, or a frequency such as 29.9Hz.",
            option, text);
    return period_s;
}

rv_direction cli_direction(const char *option, const char *text)
{
    rv_direction direction;
    rv_error err;
    cli_insist(rv_parse_direction(option, text, &direction.ra_rad, &direction.dec_rad, &err), &err);
    return direction;
}

double cli_chance(const char *option, const char *text)
{
    char *end;
    double chance = strtod(text, &end);
    bool percent = *end == '%';
    chance /= percent ? 100 : 1;
    if (end == text || end[percent] || !(chance >= 0 && chance <= 1))
        cli_usage_error("%s '%s': expected a chance from 0 to 1, such as 0.01 or 1%%.", option,
                        text);
    return chance;
}

rv_when cli_when(const char *option, const char *text)
{
    rv_error err;
    rv_when when;
    cli_insist(rv_parse_when(option, text, &when, &err), &err);
    return when;
}

int cli_choice(const char *option, const char *text, const char *const *words)
{
    char list[128] = "";
    for (int i = 0; words[i]; i++) {
        if (strcasecmp(text, words[i]) == 0)
            return i;
        rv_append(list, sizeof list, "%s%s", i == 0 ? "" : words[i + 1] ? ", " : " or ", words[i]);
    }
    cli_usage_error("%s '%s': expected %s.", option, text, list);
}

rv_sampling cli_sampling(const char *text)
{
    static const char *const words[] = {"real", "complex", NULL};
    return (rv_sampling)(RV_SAMPLING_REAL + cli_choice("--sampling", text, words));
}

static void add_shift(rv_source_options *options, const char *text)
{
    const char *equals = strrchr(text, '=');
    rv_time_shift *shift = &options->shifts[options->n_shifts];
    if (!equals || equals == text || equals - text >= (ptrdiff_t)sizeof shift->name)
        cli_usage_error("--time-shift '%s': expected NAME=SECONDS, such as Ef=-1.", text);
    if (options->n_shifts++ == RV_MAX_SHIFTS)
        cli_usage_error("--time-shift: at most %d may be given. Shift whole stations.",
                        RV_MAX_SHIFTS);
    char seconds[32];
    snprintf(shift->name, sizeof shift->name, "%.*s", (int)(equals - text), text);
    snprintf(seconds, sizeof seconds, "%s", equals + 1);
    if (rv_ends_with(seconds, "s"))
        seconds[strlen(seconds) - 1] = '\0';
    shift->seconds = cli_integer("--time-shift", seconds, -INT32_MAX, INT32_MAX);
}

enum {
    INPUT_FORMAT = CLI_FIRST_KEY,
    METAFITS,
    SAMPLE_RATE,
    NCHAN,
    BITS,
    FRAME_CHANNELS,
    SAMPLING,
    LEVELS,
    TIME_SHIFT,
    RECEIVER,
    SYNC_TIME,
    ANTENNAS,
    SPECTRA_PER_HEAP,
    DECIMATION,
    CENTRE_FREQUENCY,
    REORDER_WINDOW,
};

static rv_instant sync_time(const char *text)
{
    rv_error err;
    rv_when when;
    char *end;
    double unix_s = strtod(text, &end);
    if (!*end && rv_instant_of_unix(unix_s, &when.instant))
        return when.instant;
    if (rv_parse_when("--sync-time", text, &when, &err) != RV_OK || !when.absolute)
        cli_usage_error("--sync-time '%s': expected Unix seconds (1600000000) or UTC with the "
                        "year first (2020-09-13T12:26:40).",
                        text);
    return when.instant;
}

static error_t parse_spead(int key, char *text, rv_source_options *options)
{
    switch (key) {
    case RECEIVER: options->receiver = text; break;
    case SYNC_TIME: options->sync_time = sync_time(text); break;
    case ANTENNAS: options->antennas_path = text; break;
    case SPECTRA_PER_HEAP:
        options->heap_samples = (int)cli_integer("--spectra-per-heap", text, 1, 1 << 20);
        break;
    case DECIMATION: options->decimation = (int)cli_integer("--decimation", text, 1, 256); break;
    case CENTRE_FREQUENCY:
        options->centre_hz = cli_positive("--centre-frequency", text, RV_HERTZ);
        break;
    case REORDER_WINDOW:
        options->window_heaps = (int)cli_integer("--reorder-window", text, 1, 4096);
        break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static error_t parse_source(int key, char *text, struct argp_state *state)
{
    static const char *const levels[] = {"offset", "half", "signed", NULL};
    cli_source *source = state->input;
    rv_source_options *options = source->options;
    switch (key) {
    case INPUT_FORMAT: options->format = text; break;
    case METAFITS: options->metafits = text; break;
    case SAMPLE_RATE:
        options->sample_rate_hz = cli_positive("--sample-rate", text, RV_HERTZ);
        break;
    case NCHAN: options->nchan = (int)cli_integer("--nchan", text, 1, RV_MAX_CHANS); break;
    case BITS: options->bits = cli_power_of_two("--bits", text, 8); break;
    case FRAME_CHANNELS:
        options->frame_chans = cli_power_of_two("--frame-channels", text, RV_MAX_CHANS);
        break;
    case SAMPLING: options->sampling = cli_sampling(text); break;
    case LEVELS:
        options->levels = (rv_levels)(RV_LEVELS_OFFSET + cli_choice("--levels", text, levels));
        break;
    case TIME_SHIFT: add_shift(options, text); break;
    case ARGP_KEY_ARGS:
        source->names = state->argv + state->next;
        source->n_names = state->argc - state->next;
        break;
    case ARGP_KEY_NO_ARGS:
        cli_usage_error("no input. Name files, a directory or @LIST; see '%s --help'.",
                        state->name);
    default: return parse_spead(key, text, options);
    }
    return 0;
}

static const struct argp_option source_options[] = {
    {"input-format", INPUT_FORMAT, "mwa|mwax|eda2|vdif|spead", 0, "Instead of recognising it", 0},
    {"metafits", METAFITS, "FILE", 0, "MWA: default, the one beside the data", 0},
    {"sample-rate", SAMPLE_RATE, "32MHz", 0, "VDIF: samples a second in each channel", 0},
    {"nchan", NCHAN, "N", 0,
     "VDIF: make N channels of each channel of a frame. SPEAD: the F-engines' channels in all. "
     "MWAX, EDA2: of a band",
     0},
    {"bits", BITS, "N", 0, "VDIF: the true depth, if the headers are wrong", 0},
    {"frame-channels", FRAME_CHANNELS, "N", 0, "VDIF: the true channels in a frame", 0},
    {"sampling", SAMPLING, "real|complex", 0, "VDIF: the true kind of sample", 0},
    {"levels", LEVELS, "offset|half|signed", 0,
     "VDIF: a 4-bit code q is q-8, q-7.5 or two's complement; likewise at other depths", 0},
    {"time-shift", TIME_SHIFT, "NAME=SECONDS", 0,
     "VDIF: add whole seconds to the time stamps of a station or antenna", 0},
    {"receiver", RECEIVER, "l|uhf|s0..s4", 0, "SPEAD: gives the sample rate and frequencies", 0},
    {"sync-time", SYNC_TIME, "UNIX", 0,
     "SPEAD: when the time stamps were zero. EDA2: the time of the first sample", 0},
    {"antennas", ANTENNAS, "FILE", 0,
     "SPEAD: katpoint descriptions; line i is feng_id i. EDA2: names and positions", 0},
    {"spectra-per-heap", SPECTRA_PER_HEAP, "N", 0, "SPEAD: if the packets do not tell", 0},
    {"decimation", DECIMATION, "N", 0, "SPEAD: of a narrowband mode", 0},
    {"centre-frequency", CENTRE_FREQUENCY, "1420MHz", 0,
     "SPEAD: of a narrowband mode. EDA2: of the channel", 0},
    {"center-frequency", 0, NULL, OPTION_ALIAS | OPTION_HIDDEN, NULL, 0},
    {"reorder-window", REORDER_WINDOW, "HEAPS", 0,
     "SPEAD: heap times that a live packet may trail the newest (default: 16)", 0},
    {0},
};

const struct argp cli_source_argp = {.options = source_options, .parser = parse_source};

static error_t parse_common(int key, char *text, struct argp_state *state)
{
    (void)text;
    switch (key) {
    case 'q': cli_verbosity = CLI_QUIET; break;
    case 'v': cli_verbosity = CLI_VERBOSE; break;
    case 'h': argp_state_help(state, stdout, ARGP_HELP_STD_HELP); break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp_option common_options[] = {
    {"quiet", 'q', NULL, 0, "Show only warnings and errors", -1},
    {"verbose", 'v', NULL, 0, "Show more detail", -1},
    {NULL, 'h', NULL, OPTION_HIDDEN, NULL, -1},
    {0},
};

const struct argp cli_common_argp = {.options = common_options, .parser = parse_common};

void cli_parse(const struct argp *argp, const cli_call *call, void *input)
{
    static char name[32]; /* argp takes the program's name from the first argument */
    snprintf(name, sizeof name, "revis %s", call->argv[0]);
    call->argv[0] = name;
    argp_err_exit_status = RV_USAGE;
    if (argp_parse(argp, call->argc, call->argv, 0, NULL, input) != 0)
        exit(RV_USAGE);
}

rv_status cli_find_inputs(const cli_source *source, rv_inputs *inputs, rv_error *err)
{
    *inputs = (rv_inputs){0};
    for (int i = 0; i < source->n_names; i++) {
        if (rv_is_endpoint_url(source->names[i]))
            return rv_fail(err, RV_USAGE,
                           "%s: only correlate takes live input, and then no other. Record it "
                           "with tcpdump, or name it alone.",
                           source->names[i]);
        RV_TRY(rv_inputs_add(inputs, source->names[i], err));
    }
    if (source->options)
        rv_saved_plan_serve(&source->options->saved, inputs);
    return RV_OK;
}
