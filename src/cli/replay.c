#include "replay/replay.h"
#include "base/arith.h"
#include "cli/options.h"
#include "cli/print.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { DEFAULT_PACKET_BYTES = 1024, LEAST_PACKET_BYTES = 8 };
static const double PACE_TOLERANCE = 0.01, SLACK_S = 0.05;

typedef struct {
    rv_replay_options options;
    cli_source source;
    const char *to;
    bool json;
} arguments;

enum {
    TO = CLI_FIRST_KEY,
    INTERFACE,
    TTL,
    RATE,
    LOOP,
    PACKET_SIZE,
    CLIP,
    NO_OFFLOAD,
    JSON,
    DROP,
    REORDER,
    DUPLICATE,
    SEED,
    START,
    DURATION,
    BANDS,
    SELECT_ANTENNAS,
};

static const struct argp_option option_table[] = {
    {NULL, 0, NULL, 0, "Sending:", 1},
    {"to", TO, "HOST[+K]:PORT", 0, "The destination; K+1 addresses share the channels", 0},
    {"interface", INTERFACE, "NAME", 0, "For multicast: a name or a local address", 0},
    {"ttl", TTL, "N", 0, "Default for multicast: 1", 0},
    {"rate", RATE, "1x|2Gbps|max", 0, "Times real time, or bits of payload (default: 1x)", 0},
    {"loop", LOOP, "N|forever", 0, "Send it N times, with rising time stamps", 0},
    {"packet-size", PACKET_SIZE, "1KiB", 0, "Of payload; 8KiB needs jumbo frames", 0},
    {"clip", CLIP, NULL, 0, "Send -128 as -127, which katgpucbf needs", 0},
    {"no-offload", NO_OFFLOAD, NULL, 0, "Slower, but a capture on this host sees each packet", 0},
    {"json", JSON, NULL, 0, "Print what was sent as JSON", 0},
    {NULL, 0, NULL, 0, "Faults, each a chance from 0 to 1 for every packet:", 2},
    {"drop", DROP, "P", 0, "Leave it out", 0},
    {"reorder", REORDER, "P", 0, "Send it up to 8 packets late", 0},
    {"duplicate", DUPLICATE, "P", 0, "Send it twice", 0},
    {"seed", SEED, "N", 0, "Chooses the packets (default: 0)", 0},
    {NULL, 0, NULL, 0, "Selection:", 3},
    {"start", START, "TIME", 0, "An offset (2s), ISO UTC, or gps:N", 0},
    {"duration", DURATION, "8s", 0, "Of each loop (default: to the end)", 0},
    {"bands", BANDS, "LIST", 0, "Ids and ranges, such as 109,120-123", 0},
    {"select-antennas", SELECT_ANTENNAS, "LIST", 0, "Names, numbers and ranges of numbers", 0},
    {0},
};

static void parse_rate(const char *text, rv_replay_options *options)
{
    static const char *const units[][2] = {
        {"bps", "b/s"}, {"kbps", "kb/s"}, {"Mbps", "Mb/s"}, {"Gbps", "Gb/s"}};
    options->speed = options->bits_per_s = 0;
    if (strcasecmp(text, "max") == 0)
        return;
    char *unit;
    double number = strtod(text, &unit);
    unit += strspn(unit, " ");
    if (strcasecmp(unit, "x") == 0)
        options->speed = number;
    for (int i = 0; i < RV_COUNT(units) && !strchr(unit, 'B'); i++) /* which would mean bytes */
        if (strcasecmp(unit, units[i][0]) == 0 || strcasecmp(unit, units[i][1]) == 0)
            options->bits_per_s = number * pow(1000, i);
    double rate = options->speed + options->bits_per_s;
    if (!isfinite(rate) || rate <= 0)
        cli_usage_error("--rate '%s': expected a multiple of real time such as 0.5x, a bit rate "
                        "such as 2Gbps, or max.",
                        text);
}

static int parse_packet_size(const char *text)
{
    double bytes = text[strspn(text, "0123456789")] ? cli_positive("--packet-size", text, RV_BYTES)
                                                    : strtod(text, NULL);
    if (bytes < LEAST_PACKET_BYTES || bytes > RV_MAX_PAYLOAD_BYTES ||
        fmod(bytes, RV_HEAP_SAMPLE_BYTES) != 0)
        cli_usage_error("--packet-size '%s': expected a multiple of %d bytes from %d to %d, such "
                        "as 1KiB or 8KiB.",
                        text, RV_HEAP_SAMPLE_BYTES, LEAST_PACKET_BYTES, RV_MAX_PAYLOAD_BYTES);
    return (int)bytes;
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    arguments *args = state->input;
    rv_replay_options *options = &args->options;
    rv_selection *selection = &options->selection;
    switch (key) {
    case TO: args->to = text; break;
    case INTERFACE: options->route.interface = text; break;
    case TTL: options->route.ttl = (int)cli_integer("--ttl", text, 1, UINT8_MAX); break;
    case RATE: parse_rate(text, options); break;
    case LOOP:
        options->n_loops =
            strcasecmp(text, "forever") ? cli_integer("--loop", text, 1, INT32_MAX) : 0;
        break;
    case PACKET_SIZE: options->packet_bytes = parse_packet_size(text); break;
    case CLIP: options->clip = true; break;
    case NO_OFFLOAD: options->route.no_offload = true; break;
    case JSON: args->json = true; break;
    case DROP: options->faults.drop = cli_chance("--drop", text); break;
    case REORDER: options->faults.reorder = cli_chance("--reorder", text); break;
    case DUPLICATE: options->faults.duplicate = cli_chance("--duplicate", text); break;
    case SEED: options->faults.seed = (uint64_t)cli_integer("--seed", text, 0, INT64_MAX); break;
    case START: selection->start = cli_when("--start", text); break;
    case DURATION: selection->duration_s = cli_positive("--duration", text, RV_SECONDS); break;
    case BANDS: selection->bands = text; break;
    case SELECT_ANTENNAS: selection->antennas = text; break;
    case ARGP_KEY_INIT: state->child_inputs[0] = &args->source; break;
    case ARGP_KEY_SUCCESS:
        if (!args->to)
            cli_usage_error("no destination. Name one, for example --to 127.0.0.1:7148.");
        break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static double bits_per_s(const rv_replay_result *result)
{
    return 8 * (double)result->payload_bytes / result->wall_s;
}

static void report(const rv_replay_options *options, const rv_replay_result *r, rv_notes *notes)
{
    double due_s = options->speed > 0        ? r->data_s / options->speed
                   : options->bits_per_s > 0 ? 8 * (double)r->payload_bytes / options->bits_per_s
                                             : INFINITY;
    if (r->wall_s > due_s * (1 + PACE_TOLERANCE) + SLACK_S)
        rv_note(notes, RV_WARNING,
                "only %.0f%% of the rate was reached. Lower --rate, or raise --packet-size.",
                floor(100 * due_s / r->wall_s));
    if (r->n_lost_heaps)
        rv_note(notes, RV_WARNING,
                "%" PRId64 " heaps were not sent, because the recording lacks all or part of them.",
                r->n_lost_heaps);
    if (!r->offloaded && !options->route.no_offload)
        rv_note(notes, RV_NOTE,
                "segmentation offload was refused, so sending was slower. It needs packets that "
                "fit the route's MTU.");
    if (r->n_dropped || r->n_reordered || r->n_duplicated)
        cli_say("dropped %" PRId64 " packets, delayed %" PRId64 " and repeated %" PRId64 ".",
                r->n_dropped, r->n_reordered, r->n_duplicated);
    cli_say("sent %" PRId64 " heaps in %" PRId64 " packets to %s in %.2f s: %.3g Gb/s, %.3g x real "
            "time.",
            r->n_heaps, r->n_packets, options->route.to.text, r->wall_s, bits_per_s(r) / 1e9,
            r->data_s / r->wall_s);
}

static rv_status print_json(json_t *facts, const rv_replay_result *r, const rv_notes *notes,
                            rv_error *err)
{
    json_object_update_new(
        facts,
        json_pack("{sI sI sI sI sI sI sI sf sf sf sb sb sO}", "n_heaps", (json_int_t)r->n_heaps,
                  "lost_heaps", (json_int_t)r->n_lost_heaps, "n_packets", (json_int_t)r->n_packets,
                  "payload_bytes", (json_int_t)r->payload_bytes, "dropped_packets",
                  (json_int_t)r->n_dropped, "reordered_packets", (json_int_t)r->n_reordered,
                  "duplicated_packets", (json_int_t)r->n_duplicated, "duration_s", r->data_s,
                  "wall_s", r->wall_s, "rate_bps", bits_per_s(r), "offload", r->offloaded,
                  "stopped", r->stopped, "notes", notes->kept));
    return cli_write_summary(NULL, facts, err);
}

static rv_status run_plan(const rv_replay_plan *plan, json_t *facts, bool json, rv_notes *notes,
                          rv_error *err)
{
    cli_say("sending %d antennas, %d x %d of %d channels and %d spectra a heap; time stamps rise "
            "by %" PRId64 " from %.0f, at %s.",
            plan->axes.n_antennas, plan->n_groups, plan->heap_chans, plan->numbering.total_chans,
            plan->heap_samples, plan->step_ticks, cli_number(facts, "first_timestamp"),
            cli_quantity(facts, "adc_rate_hz", RV_HERTZ).text);
    rv_replay_result result;
    cli_progress_start(0);
    RV_TRY(rv_replay(plan, cli_progress, &result, err));
    cli_progress_end();
    report(plan->options, &result, notes);
    if (json)
        RV_TRY(print_json(facts, &result, notes, err));
    if (result.stopped && plan->options->n_loops > 0)
        return rv_fail(err, RV_STOPPED, "stopped by a signal. The stop heap was sent.");
    return RV_OK;
}

rv_status cli_replay(const cli_call *call, rv_error *err)
{
    static const struct argp_child children[] = {
        {&cli_source_argp, 0, "Input:", 4}, {&cli_common_argp, 0, NULL, -1}, {0}};
    static const struct argp argp = {
        option_table, parse, "INPUT... --to HOST[+K]:PORT",
        "Send a recording over UDP as MeerKAT F-engine heaps.\v"
        "An INPUT is a SPEAD capture, MWA voltages, or VDIF of complex integer channels.",
        .children = children};
    arguments args = {.options = {.speed = 1, .n_loops = 1, .packet_bytes = DEFAULT_PACKET_BYTES},
                      .source.options = &args.options.source};
    args.options.source.job_reads = RV_READS_HEAP_SAMPLES;
    cli_parse(&argp, call, &args);
    RV_TRY(rv_endpoint_parse(args.to, &args.options.route.to, err));

    rv_inputs inputs;
    rv_replay_plan plan = {0};
    rv_status st = cli_find_inputs(&args.source, &inputs, err);
    if (st == RV_OK)
        st = rv_replay_plan_make(&plan, &inputs, &args.options, call->notes, err);
    if (st == RV_OK) {
        json_t *facts = rv_replay_plan_json(&plan);
        st = facts ? run_plan(&plan, facts, args.json, call->notes, err) : rv_out_of_memory(err);
        json_decref(facts);
    }
    rv_replay_plan_free(&plan);
    rv_inputs_free(&inputs);
    return st;
}
