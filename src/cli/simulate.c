#include "simulate/simulate.h"
#include "base/text.h"
#include "cli/options.h"
#include "cli/print.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const kinds[] = {"mwa", "mwax", "vdif", "spead", NULL};
static rv_status (*const simulators[])(const rv_simulate_options *, rv_progress *, json_t **,
                                       rv_error *) = {rv_simulate_mwa, rv_simulate_mwax,
                                                      rv_simulate_vdif, rv_simulate_spead};

typedef struct {
    rv_simulate_options options;
    int kind;
} arguments;

enum {
    SEED = CLI_FIRST_KEY,
    SOURCE,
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
    {"seed", SEED, "N", 0, "Default: 1", 0},
    {"start", START, "TIME", 0, "ISO UTC, gps:N, or an offset from the metafits' start", 0},
    {"duration", DURATION, "2s", 0, "Default: 1 s for mwa, 8 s for mwax, otherwise 0.1 s", 0},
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
    {NULL, 0, NULL, 0, "SPEAD:", 5},
    {"receiver", RECEIVER, "l|uhf|s0..s4", 0, "Default: l", 0},
    {"nchan", NCHAN, "N", 0, "Channels across the receiver's band (default: 4096)", 0},
    {"channels", CHANNELS, "N", 0, "Channels in each stream (default: 16)", 0},
    {"first-channel", FIRST_CHANNEL, "N", 0, "Of the first stream (default: 0)", 0},
    {"streams", STREAMS, "N", 0, "Adjacent groups of channels (default: 1)", 0},
    {"spectra-per-heap", SPECTRA_PER_HEAP, "N", 0, "Default: 256", 0},
    {"packet-size", PACKET_SIZE, "BYTES", 0, "Payload of each packet (default: 1024)", 0},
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
    if (rv_parse_direction("--source", position, &source->direction.ra_rad,
                           &source->direction.dec_rad, &err) != RV_OK)
        cli_usage_error("%s", err.text);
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

static void check_arguments(const arguments *args)
{
    const rv_simulate_options *o = &args->options;
    if (!o->directory || !*o->directory)
        cli_usage_error("no output. Name a directory, for example -o sky.");
    if (simulators[args->kind] != rv_simulate_mwax &&
        (o->oversampled || o->track_delays || o->lost_fraction > 0))
        cli_usage_error("--oversampled, --track-delays and --drop are for mwax. Leave them out.");
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    arguments *args = state->input;
    rv_simulate_options *o = &args->options;
    switch (key) {
    case 'o': o->directory = text; break;
    case SOURCE: add_source(o, text); break;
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
    case ANTENNAS: o->n_antennas = (int)cli_integer("--antennas", text, 1, RV_MAX_STATIONS); break;
    case BITS: o->bits = cli_power_of_two("--bits", text, 8); break;
    case SAMPLING: o->sampling = cli_sampling(text); break;
    case SAMPLE_RATE: o->sample_rate_hz = cli_positive("--sample-rate", text, RV_HERTZ); break;
    case FRAME_CHANNELS:
        o->frame_chans = cli_power_of_two("--frame-channels", text, RV_MAX_CHANS);
        break;
    case FREQUENCY: o->frequency_hz = cli_positive("--frequency", text, RV_HERTZ); break;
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
    case ARGP_KEY_NO_ARGS: cli_usage_error("say what to simulate: mwa, mwax, vdif or spead.");
    case ARGP_KEY_SUCCESS: check_arguments(args); break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

/* Appends the path of a file in `directory`, quoted for a shell if need be. */
static void append_path(char *line, size_t size, const char *directory, const char *name)
{
    bool plain = true;
    for (const char *c = directory; *c; c++)
        plain &= isalnum((unsigned char)*c) || strchr("/._-+", *c);
    const char *quote = plain ? "" : "'";
    rv_append(line, size, " %s%s", quote, strchr("-@", *directory) ? "./" : "");
    for (const char *c = directory; *c; c++)
        rv_append(line, size, *c == '\'' ? "'\\'%c" : "%c", *c);
    rv_append(line, size, "%s%s%s", rv_ends_with(directory, "/") ? "" : "/", name, quote);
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

rv_status cli_simulate(const cli_call *call, rv_error *err)
{
    static const struct argp_child children[] = {{&cli_common_argp, 0, NULL, -1}, {0}};
    static const struct argp argp = {
        option_table, parse, "mwa|mwax|vdif|spead -o DIR",
        "Write a recording of point sources and noise, and truth.json to say what is in it.",
        .children = children};
    arguments args = {.options.seed = 1};
    cli_parse(&argp, call, &args);

    json_t *truth = NULL, *source;
    size_t i;
    cli_progress_start(0);
    rv_status st = simulators[args.kind](&args.options, cli_progress, &truth, err);
    if (st == RV_OK) {
        cli_say("wrote %s: %s from %s, in %zu files and truth.json.", args.options.directory,
                cli_quantity(truth, "duration_s", RV_SECONDS).text, cli_string(truth, "start_utc"),
                json_array_size(json_object_get(truth, "files")));
        json_array_foreach(json_object_get(truth, "sources"), i, source)
            cli_say("a source of power %g lies at RA %.5f, Dec %.5f.", cli_number(source, "power"),
                    cli_number(source, "ra_deg"), cli_number(source, "dec_deg"));
        if (simulators[args.kind] == rv_simulate_spead)
            show_command(args.options.directory, truth);
    }
    json_decref(truth);
    return st;
}
