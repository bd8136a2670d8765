#include "simulate/simulate.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/options.h"
#include "cli/print.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const kinds[] = {"mwa", "mwax", "vdif", "spead", "filterbank", NULL};
static rv_status (*const simulators[])(const rv_simulate_options *, rv_progress *, json_t **,
                                       rv_error *) = {
    rv_simulate_mwa, rv_simulate_mwax, rv_simulate_vdif, rv_simulate_spead, rv_simulate_filterbank};

typedef struct {
    rv_simulate_options options;
    int kind;
} arguments;

enum {
    SEED = CLI_FIRST_KEY,
    SOURCE,
    BURST,
    PULSAR,
    START,
    DURATION,
    METAFITS,
    OVERWRITE,
    BANDS,
    NO_CABLES,
    OVERSAMPLED,
    TRACK_DELAYS,
    DROP,
    ANTENNAS,
    BITS,
    SAMPLING,
    SAMPLE_RATE,
    FRAME_CHANNELS,
    FREQUENCY,
    VLBI,
    BANDWIDTH,
    SUBBANDS,
    BAND_TYPE,
    POLS,
    SCANS,
    OFFSET,
    CLOCK,
    PCAL,
    TONE_DELAY,
    RECEIVER,
    NCHAN,
    CHANNELS,
    FIRST_CHANNEL,
    STREAMS,
    SPECTRA_PER_HEAP,
    PACKET_SIZE,
};

static const struct argp_option option_table[] = {
    {"output", 'o', "DIR", 0, "The directory to write to", 1},
    {"source", SOURCE, "RA,DEC[,POWER]", 0,
     "A point source; POWER is relative to the noise (1). Repeat for more. Default: one, 8 degrees "
     "from the zenith",
     0},
    {"burst", BURST, "dm=DM,time=T,width=W", 0,
     "Make the last --source, or a new one, a burst; power= sets its peak", 0},
    {"pulsar", PULSAR, "period=P,dm=DM", 0, "Or a pulsar; also width=, power=, and accel= in m/s2",
     0},
    {"seed", SEED, "N", 0, "Default: 1", 0},
    {"start", START, "TIME", 0, "ISO UTC, gps:N, or an offset from the metafits' start", 0},
    {"duration", DURATION, "2s", 0,
     "Default: 1 s for mwa, 8 s for mwax, 16 s for filterbank, otherwise 0.1 s", 0},
    {"antennas", ANTENNAS, "N", 0, "MWAX tiles, VDIF stations or SPEAD F-engines (default: 4)", 0},
    {"metafits", METAFITS, "FILE", 0, "Take the array and the start from it", 0},
    {"overwrite", OVERWRITE, NULL, 0, "Replace existing files", 0},
    {"threads", 'j', "N", 0, "Default: the cores that this job was given", 0},
    {NULL, 0, NULL, 0, "MWA and MWAX:", 2},
    {"bands", BANDS, "LIST", 0, "Receiver channels (default: the first)", 0},
    {"no-cables", NO_CABLES, NULL, 0, "Leave out the cable delays of the metafits", 0},
    {NULL, 0, NULL, 0, "MWAX:", 3},
    {"oversampled", OVERSAMPLED, NULL, 0, "Sample each band at 1.6384 MHz", 0},
    {"track-delays", TRACK_DELAYS, NULL, 0, "Shift inputs by whole samples, as the recorder can",
     0},
    {"drop", DROP, "P", 0, "The chance that a packet is lost", 0},
    {NULL, 0, NULL, 0, "VDIF:", 4},
    {"bits", BITS, "1|2|4|8", 0, "Default: 2", 0},
    {"sampling", SAMPLING, "real|complex", 0, "Default: real", 0},
    {"sample-rate", SAMPLE_RATE, "32MHz", 0, "Of each channel (default: 32 MHz)", 0},
    {"frame-channels", FRAME_CHANNELS, "N", 0, "Adjacent bands in each frame (default: 1)", 0},
    {"frequency", FREQUENCY, "150MHz", 0, "Lower edge of the first band (default: 150 MHz)", 0},
    {NULL, 0, NULL, 0,
     "VDIF for VLBI. Each of these implies the first. CODE= sets one station, and may also come "
     "before the value of --bits and --frame-channels:",
     5},
    {"vlbi", VLBI, NULL, 0, "Stations across the Earth, and a VEX file", 0},
    {"bandwidth", BANDWIDTH, "4MHz", 0, "Of each band (default: 4 MHz)", 0},
    {"subbands", SUBBANDS, "N", 0, "Adjacent bands from each --frequency, which may be repeated",
     0},
    {"band-type", BAND_TYPE, "[CODE=]TYPE", 0,
     "upper (the default), lower, complex-upper, complex-lower, centred-upper or centred-lower", 0},
    {"pols", POLS, "[CODE=]RL", 0, "RL (the default), XY, or one of those letters", 0},
    {"scans", SCANS, "N", 0, "Which take the sources in turn (default: one for each)", 0},
    {"offset", OFFSET, "EAST,NORTH", 0, "Of the sources from their scheduled places, as 5mas,-2mas",
     0},
    {"clock", CLOCK, "CODE=OFFSET[,RATE]", 0, "A clock error that the schedule does not know", 0},
    {"pcal", PCAL, "1MHz", 0, "Add phase-cal tones this far apart", 0},
    {"tone-delay", TONE_DELAY, "[CODE=]37ns", 0, "Default: another for each station", 0},
    {NULL, 0, NULL, 0, "SPEAD:", 6},
    {"receiver", RECEIVER, "l|uhf|s0..s4", 0, "Default: l", 0},
    {"nchan", NCHAN, "N", 0, "Channels across the receiver's band (default: 4096)", 0},
    {"channels", CHANNELS, "N", 0, "Channels in each stream (default: 16)", 0},
    {"first-channel", FIRST_CHANNEL, "N", 0, "Of the first stream (default: 0)", 0},
    {"streams", STREAMS, "N", 0, "Adjacent groups of channels (default: 1)", 0},
    {"spectra-per-heap", SPECTRA_PER_HEAP, "N", 0, "Default: 256", 0},
    {"packet-size", PACKET_SIZE, "BYTES", 0, "Payload of each packet (default: 1024)", 0},
    {NULL, 0, NULL, 0,
     "Filterbank, which also takes --nchan (256), --frequency (1230 MHz) and --bandwidth (320 "
     "MHz):",
     7},
    {"time-res", 't', "256us", 0, "Of a sample (default: 256 us)", 0},
    {0},
};

static void add_source(rv_simulate_options *options, const char *text)
{
    if (options->n_sources == RV_MAX_SOURCES)
        cli_usage_error("--source: at most %d may be given.", RV_MAX_SOURCES);
    rv_point_source *source = &options->sources[options->n_sources++];
    char position[128];
    snprintf(position, sizeof position, "%s", text);
    char *comma = strrchr(position, ','), *end;
    source->power = 1;
    if (comma != strchr(position, ',')) {
        *comma = '\0';
        source->power = strtod(comma + 1, &end);
        if (end == comma + 1 || *end || !(source->power >= 0 && source->power <= 1e6))
            cli_usage_error("--source '%s': expected RA,DEC,POWER with a power from 0 to 1e6.",
                            text);
    }
    rv_error err;
    cli_insist(rv_parse_direction("--source", position, &source->direction.ra_rad,
                                  &source->direction.dec_rad, &err),
               &err);
}

static void set_pulse_value(rv_point_source *source, const char *option, char *item)
{
    enum { DM, WIDTH, POWER, TIME, PERIOD, ACCEL };
    static const char *const keys[] = {"dm", "width", "power", "time", "period", "accel", NULL};
    rv_pulses *p = &source->pulses;
    char *value = strchr(item, '=');
    if (!value)
        cli_usage_error("%s '%s': expected KEY=VALUE, such as dm=50.", option, item);
    *value++ = '\0';
    switch (cli_choice(option, rv_trim(item), keys)) {
    case DM: p->dm = cli_dm(option, value); break;
    case WIDTH: p->width_s = cli_period(option, value); break;
    case POWER: source->power = cli_real(option, value, 0, 1e6); break;
    case TIME: p->time_s = cli_positive(option, value, RV_SECONDS); break;
    case PERIOD: p->period_s = cli_period(option, value); break;
    default: p->accel_m_s2 = cli_real(option, value, -1e5, 1e5);
    }
}

static void add_pulses(rv_simulate_options *o, bool is_pulsar, const char *text)
{
    const char *option = is_pulsar ? "--pulsar" : "--burst";
    bool is_new = o->n_sources == 0 || o->sources[o->n_sources - 1].pulses.width_s > 0;
    if (is_new && o->n_sources == RV_MAX_SOURCES)
        cli_usage_error("%s: at most %d sources may be given.", option, RV_MAX_SOURCES);
    if (is_new)
        o->sources[o->n_sources++] = (rv_point_source){{NAN, NAN}, .power = 1};
    rv_point_source *source = &o->sources[o->n_sources - 1];
    rv_pulses *p = &source->pulses;
    char items[256];
    snprintf(items, sizeof items, "%s", text);
    for (char *rest, *item = strtok_r(items, ",", &rest); item; item = strtok_r(NULL, ",", &rest))
        set_pulse_value(source, option, item);
    p->width_s = p->width_s > 0 ? p->width_s : p->period_s / 20;
    if (is_pulsar ? p->period_s == 0 || p->time_s > 0
                  : p->time_s == 0 || p->width_s == 0 || p->period_s > 0 || p->accel_m_s2 != 0)
        cli_usage_error("%s '%s': expected, for example, %s.", option, text,
                        is_pulsar ? "period=33ms,dm=50" : "dm=50,time=0.3s,width=5ms");
}

/* A number of bytes, with or without a unit. */
static int packet_size(const char *text)
{
    char *end;
    double bytes = strtod(text, &end);
    if (*end)
        bytes = cli_positive("--packet-size", text, RV_BYTES);
    if (!(bytes >= 64 && bytes <= 8192) || fmod(bytes, 4) != 0)
        cli_usage_error("--packet-size '%s': expected a multiple of 4 bytes from 64 to 8192.",
                        text);
    return (int)bytes;
}

static double signed_quantity(const char *option, const char *text, rv_unit unit)
{
    rv_error err;
    double value;
    text += strspn(text, " ");
    if (strcmp(text, "0") == 0)
        return 0;
    cli_insist(rv_parse_quantity(option, text + (*text == '-'), unit, &value, &err), &err);
    return *text == '-' ? -value : value;
}

static void set_offset(rv_vlbi_choices *vlbi, char *text)
{
    char *comma = strchr(text, ',');
    if (!comma)
        cli_usage_error("--offset '%s': expected EAST,NORTH, such as 5mas,-2mas.", text);
    *comma = '\0';
    vlbi->offset_rad[0] = signed_quantity("--offset", text, RV_RADIANS);
    vlbi->offset_rad[1] = signed_quantity("--offset", comma + 1, RV_RADIANS);
    *comma = ',';
    if (hypot(vlbi->offset_rad[0], vlbi->offset_rad[1]) > M_PI / 180)
        cli_usage_error("--offset '%s': at most a degree. Move the source with --source.", text);
}

static double setting_value(rv_setting_kind kind, const char *text)
{
    switch (kind) {
    case RV_SET_BITS: return cli_power_of_two("--bits", text, 8);
    case RV_SET_FRAME_CHANS: return cli_power_of_two("--frame-channels", text, RV_MAX_CHANS);
    case RV_SET_BAND_TYPE: return cli_choice("--band-type", text, rv_band_type_names);
    case RV_SET_FEEDS: return cli_choice("--pols", text, rv_feed_names);
    default: return signed_quantity("--tone-delay", text, RV_SECONDS);
    }
}

/* Takes "[CODE=]VALUE", and gives the value. */
static double add_setting(rv_vlbi_choices *vlbi, rv_setting_kind kind, const char *text)
{
    const char *equals = strchr(text, '=');
    rv_setting setting = {.kind = kind, .value = setting_value(kind, equals ? equals + 1 : text)};
    if (equals)
        snprintf(setting.code, sizeof setting.code, "%.*s", (int)(equals - text), text);
    if (!rv_grow(&vlbi->settings, vlbi->n_settings, sizeof setting))
        cli_usage_error("out of memory.");
    vlbi->settings[vlbi->n_settings++] = setting;
    vlbi->is_wanted |= equals != NULL;
    return setting.value;
}

static void add_tuning(rv_simulate_options *o, const char *text)
{
    if (o->vlbi.n_tunings == RV_MAX_TUNINGS)
        cli_usage_error("--frequency: at most %d may be given.", RV_MAX_TUNINGS);
    o->frequency_hz = cli_positive("--frequency", text, RV_HERTZ);
    o->vlbi.tunings_hz[o->vlbi.n_tunings++] = o->frequency_hz;
}

static error_t parse_vlbi(int key, char *text, rv_vlbi_choices *vlbi)
{
    rv_error err;
    switch (key) {
    case VLBI: break;
    case BANDWIDTH: vlbi->bandwidth_hz = cli_positive("--bandwidth", text, RV_HERTZ); return 0;
    case SUBBANDS:
        vlbi->n_subbands = (int)cli_integer("--subbands", text, 1, RV_MAX_SIMULATED_CHANNELS);
        break;
    case BAND_TYPE: add_setting(vlbi, RV_SET_BAND_TYPE, text); break;
    case POLS: add_setting(vlbi, RV_SET_FEEDS, text); break;
    case SCANS: vlbi->n_scans = (int)cli_integer("--scans", text, 1, RV_MAX_SIMULATED_SCANS); break;
    case OFFSET: set_offset(vlbi, text); break;
    case CLOCK: cli_insist(rv_clocks_add(&vlbi->clocks, text, &err), &err); break;
    case PCAL: vlbi->tone_spacing_hz = cli_positive("--pcal", text, RV_HERTZ); break;
    case TONE_DELAY: add_setting(vlbi, RV_SET_TONE_DELAY_S, text); break;
    default: return ARGP_ERR_UNKNOWN;
    }
    vlbi->is_wanted = true;
    return 0;
}

static void check_arguments(arguments *args)
{
    rv_simulate_options *o = &args->options;
    if (!o->directory || !*o->directory)
        cli_usage_error("no output. Name a directory, for example -o sky.");
    if (simulators[args->kind] != rv_simulate_mwax &&
        (o->oversampled || o->track_delays || o->lost_fraction > 0))
        cli_usage_error("--oversampled, --track-delays and --drop are for mwax. Leave them out.");
    if (simulators[args->kind] != rv_simulate_spead && o->n_antennas > RV_MAX_STATIONS)
        cli_usage_error("--antennas: at most %d, except for spead. Ask for fewer.",
                        RV_MAX_STATIONS);
    bool is_filterbank = simulators[args->kind] == rv_simulate_filterbank;
    for (int i = 0; i < o->n_sources; i++)
        if (o->sources[i].pulses.width_s > 0 && (simulators[args->kind] == rv_simulate_mwax ||
                                                 simulators[args->kind] == rv_simulate_vdif))
            cli_usage_error(
                "--burst and --pulsar are for mwa, spead and filterbank. Leave them out.");
    if (o->sample_s > 0 && !is_filterbank)
        cli_usage_error("--time-res is for filterbank. Leave it out.");
    o->vlbi.is_wanted |= o->vlbi.bandwidth_hz > 0 && !is_filterbank;
    if (simulators[args->kind] != rv_simulate_vdif && o->vlbi.is_wanted)
        cli_usage_error("--vlbi, and the options that imply it, are for vdif. Leave them out.");
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    arguments *args = state->input;
    rv_simulate_options *o = &args->options;
    switch (key) {
    case 'o': o->directory = text; break;
    case SOURCE: add_source(o, text); break;
    case BURST:
    case PULSAR: add_pulses(o, key == PULSAR, text); break;
    case 't': o->sample_s = cli_positive("--time-res", text, RV_SECONDS); break;
    case SEED: o->seed = (uint64_t)cli_integer("--seed", text, 0, INT64_MAX); break;
    case START: o->start = cli_when("--start", text); break;
    case DURATION: o->duration_s = cli_positive("--duration", text, RV_SECONDS); break;
    case METAFITS: o->metafits = text; break;
    case OVERWRITE: o->overwrite = true; break;
    case 'j': o->n_threads = (int)cli_integer("--threads", text, 1, RV_MAX_THREADS); break;
    case BANDS: o->bands = text; break;
    case NO_CABLES: o->no_cables = true; break;
    case OVERSAMPLED: o->oversampled = true; break;
    case TRACK_DELAYS: o->track_delays = true; break;
    case DROP: o->lost_fraction = cli_chance("--drop", text); break;
    case ANTENNAS:
        o->n_antennas = (int)cli_integer("--antennas", text, 1, RV_MAX_INPUTS / 2);
        break;
    case BITS: o->bits = (int)add_setting(&o->vlbi, RV_SET_BITS, text); break;
    case SAMPLING: o->sampling = cli_sampling(text); break;
    case SAMPLE_RATE: o->sample_rate_hz = cli_positive("--sample-rate", text, RV_HERTZ); break;
    case FRAME_CHANNELS:
        o->frame_chans = (int)add_setting(&o->vlbi, RV_SET_FRAME_CHANS, text);
        break;
    case FREQUENCY: add_tuning(o, text); break;
    case RECEIVER: o->receiver = text; break;
    case NCHAN: o->total_chans = cli_power_of_two("--nchan", text, RV_MAX_CHANS); break;
    case CHANNELS: o->heap_chans = cli_power_of_two("--channels", text, RV_MAX_CHANS); break;
    case FIRST_CHANNEL:
        o->first_chan = (int)cli_integer("--first-channel", text, 0, RV_MAX_CHANS);
        break;
    case STREAMS: o->n_streams = (int)cli_integer("--streams", text, 1, 1024); break;
    case SPECTRA_PER_HEAP:
        o->heap_samples = cli_power_of_two("--spectra-per-heap", text, 4096);
        break;
    case PACKET_SIZE: o->payload_bytes = packet_size(text); break;
    case ARGP_KEY_ARG:
        if (state->arg_num > 0)
            return ARGP_ERR_UNKNOWN;
        args->kind = cli_choice("simulate", text, kinds);
        break;
    case ARGP_KEY_NO_ARGS:
        cli_usage_error("say what to simulate: mwa, mwax, vdif, spead or filterbank.");
    case ARGP_KEY_SUCCESS: check_arguments(args); break;
    default: return parse_vlbi(key, text, &o->vlbi);
    }
    return 0;
}

/* Appends the path of a file in `directory`, as a shell needs it. */
static void append_path(char *line, size_t size, const char *directory, const char *name)
{
    char *joined = rv_join_path(directory, name);
    char *path = joined ? rv_format("%s%s", strchr("-@", *directory) ? "./" : "", joined) : NULL;
    FILE *stream = path ? fmemopen(line, size - 1, "a") : NULL;
    if (stream) {
        fputc(' ', stream);
        rv_quote(stream, path);
        fclose(stream);
    }
    free(path);
    free(joined);
}

/* A capture cannot be correlated without what its packets leave unsaid. */
static void show_command(const char *directory, const json_t *truth)
{
    const json_t *files = json_object_get(truth, "files");
    char line[4 * PATH_MAX] = "revis correlate";
    append_path(line, sizeof line, directory, json_string_value(json_array_get(files, 0)));
    rv_append(line, sizeof line,
              " --receiver %s --sync-time %.0f --nchan %.0f --spectra-per-heap %.0f --antennas",
              cli_string(truth, "receiver"), cli_number(truth, "sync_time"),
              cli_number(truth, "nchan"), cli_number(truth, "spectra_per_heap"));
    append_path(line, sizeof line, directory, json_string_value(json_array_get(files, 1)));
    cli_say("to correlate it: %s -o sky.uvh5", line);
}

static void show_vlbi_command(const char *directory, const json_t *truth)
{
    char line[4 * PATH_MAX] = "revis correlate --vex";
    append_path(line, sizeof line, directory, cli_string(truth, "vex"));
    append_path(line, sizeof line, directory, "");
    cli_say("to correlate it: %s -o sky.idifits", line);
}

rv_status cli_simulate(const cli_call *call, rv_error *err)
{
    static const struct argp_child children[] = {{&cli_common_argp, 0, NULL, -1}, {0}};
    static const struct argp argp = {
        option_table, parse, "mwa|mwax|vdif|spead|filterbank -o DIR",
        "Write a recording of point sources and noise, and truth.json to say what is in it.",
        .children = children};
    arguments args = {.options.seed = 1};
    cli_parse(&argp, call, &args);

    json_t *truth = NULL, *source;
    size_t i;
    cli_progress_start(0);
    rv_status st = simulators[args.kind](&args.options, cli_progress, &truth, err);
    if (st == RV_OK) {
        size_t n_files = json_array_size(json_object_get(truth, "files"));
        cli_say("wrote %s: %s from %s, in %zu file%s and truth.json.", args.options.directory,
                cli_quantity(truth, "duration_s", RV_SECONDS).text, cli_string(truth, "start_utc"),
                n_files, n_files == 1 ? "" : "s");
        json_array_foreach(json_object_get(truth, "sources"), i, source)
            if (simulators[args.kind] != rv_simulate_filterbank)
                cli_say("a source of power %g lies at RA %.5f, Dec %.5f.",
                        cli_number(source, "power"), cli_number(source, "ra_deg"),
                        cli_number(source, "dec_deg"));
        if (simulators[args.kind] == rv_simulate_spead)
            show_command(args.options.directory, truth);
        if (args.options.vlbi.is_wanted)
            show_vlbi_command(args.options.directory, truth);
    }
    json_decref(truth);
    free(args.options.vlbi.settings);
    free(args.options.vlbi.clocks.clocks);
    return st;
}
