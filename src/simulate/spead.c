/* A capture of F-engine heaps. Within a channel, a delay is only a turn of phase. A unit is the
 * heaps that all antennas send to one stream at one time, during which the sky stands still. */
#include "simulate/scene.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/random.h"
#include "formats/spead/meerkat.h"
#include "formats/spead/packet.h"
#include "simulate/pulses.h"

#include <arpa/inet.h>
#include <endian.h>
#include <erfam.h>
#include <math.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <pcap/pcap.h>
#include <stdlib.h>
#include <string.h>

enum {
    SAMPLE_BYTES = 4,        /* two polarisations, real and imaginary */
    RUN = 16 * SAMPLE_BYTES, /* components made together: a fixed count vectorises */
    N_POINTERS = 11,         /* the last three are nulls, as SKARAB pads its header */
    SPEAD_BYTES = 8 * (1 + N_POINTERS),
    UDP_END = sizeof(struct ether_header) + sizeof(struct iphdr) + sizeof(struct udphdr),
    HEADER_BYTES = UDP_END + SPEAD_BYTES,
    RECORD_HEADER_BYTES = 16,
    MAX_FRAME_BYTES = 9230,
    MAX_UNIT_BYTES = 256 << 20,
    PORT = 7148,
    NAME_BYTES = 16,
};
static const uint32_t FIRST_SENDER = 0x0a640001, FIRST_GROUP = 0xef0a0000;
static const size_t FILE_HEADER_BYTES = sizeof(struct pcap_file_header);
static const float RMS = 20; /* of each component, in counts */

/* The sources in one channel. Each wave is followed by itself times i. */
typedef struct {
    float runs[RV_MAX_SOURCES][2][RUN];
} waves;

/* A source's amplitude and phase at one antenna. */
typedef struct {
    float re, im;
} response;

typedef struct {
    response *responses; /* [antenna][source] */
    int8_t *heaps;       /* [antenna][channel][spectrum][polarisation][re, im] */
    char *capture;       /* the unit as a pcap file of its own */
    pcap_t *pcap;
} workspace;

typedef struct {
    rv_scene scene;
    const rv_receiver *receiver;
    int n_antennas, total_chans, heap_chans, first_chan, n_streams, heap_samples, payload_bytes;
    int64_t sync_time, step_ticks, n_times;
    size_t heap_bytes, unit_bytes; /* the latter in the file */
    workspace *spaces;             /* for each worker */
    rv_outfile *file;
} simulation;

static double seconds_of(const simulation *sim, int64_t n_times)
{
    return (double)(n_times * sim->step_ticks) / (double)sim->receiver->adc_rate_hz;
}

static int first_chan_of(const simulation *sim, int64_t unit)
{
    return sim->first_chan + (int)(unit % sim->n_streams) * sim->heap_chans;
}

static double chan_hz(const simulation *sim, int chan)
{
    return sim->receiver->centre_hz +
           ((double)chan / sim->total_chans - 0.5) * (double)sim->receiver->adc_rate_hz / 2;
}

static void find_responses(const simulation *sim, double (*directions)[3], int chan, response *out)
{
    const rv_scene *scene = &sim->scene;
    double freq_hz = chan_hz(sim, chan);
    for (int a = 0; a < sim->n_antennas; a++) {
        for (int s = 0; s < scene->n_sources; s++) {
            double amplitude = RMS * sqrt(scene->sources[s].power / scene->total_power);
            double phase_rad =
                -2 * M_PI * freq_hz * rv_scene_delay_s(directions[s], &scene->array.tiles[a]);
            *out++ = (response){(float)(amplitude * cos(phase_rad)),
                                (float)(amplitude * sin(phase_rad))};
        }
    }
}

/* An unpolarised source gives each polarisation a wave of its own. */
static void make_waves(const simulation *sim, int chan, int64_t first_sample, uint64_t *state,
                       waves *out)
{
    const rv_scene *scene = &sim->scene;
    const rv_pulse_frame frame = {
        chan_hz(sim, sim->first_chan + sim->n_streams * sim->heap_chans - 1),
        chan_hz(sim, 1) - chan_hz(sim, 0), seconds_of(sim, 1) / sim->heap_samples,
        seconds_of(sim, sim->n_times)};
    for (int s = 0; s < scene->n_sources; s++) {
        float *wave = out->runs[s][0], *turned = out->runs[s][1];
        rv_scene_noise(scene, state, 1, wave, RUN);
        float amplitudes[RUN / SAMPLE_BYTES];
        rv_pulse_amplitudes(&scene->sources[s].pulses, &frame, chan_hz(sim, chan),
                            (double)first_sample * frame.sample_s, RV_COUNT(amplitudes),
                            amplitudes);
        for (int i = 0; i < RUN; i++)
            wave[i] *= amplitudes[i / SAMPLE_BYTES];
        for (int i = 0; i < RUN; i += 2) {
            turned[i] = -wave[i + 1];
            turned[i + 1] = wave[i];
        }
    }
}

static void make_run(const rv_scene *scene, const waves *sky, const response *responses,
                     uint64_t *state, int8_t *out)
{
    float v[RUN];
    rv_scene_noise(scene, state, RMS / sqrtf((float)scene->total_power), v, RUN);
    for (int s = 0; s < scene->n_sources; s++)
        for (int i = 0; i < RUN; i++)
            v[i] += responses[s].re * sky->runs[s][0][i] + responses[s].im * sky->runs[s][1][i];
    for (int i = 0; i < RUN; i++) {
        int16_t level = (int16_t)((int)(v[i] + 1024.5f) - 1024); /* so that truncating rounds */
        level = (int16_t)RV_MAX(level, -INT8_MAX);
        out[i] = (int8_t)RV_MIN(level, INT8_MAX);
    }
}

static void make_unit(void *context, int worker, int slot, int64_t unit)
{
    (void)slot;
    const simulation *sim = context;
    const rv_scene *scene = &sim->scene;
    const workspace *w = &sim->spaces[worker];
    int64_t time = unit / sim->n_streams;
    size_t chan_bytes = (size_t)sim->heap_samples * SAMPLE_BYTES;
    double directions[RV_MAX_SOURCES][3];
    rv_scene_directions(scene, seconds_of(sim, 2 * time + 1) / 2, directions);

    waves sky;
    for (int c = 0; c < sim->heap_chans; c++) {
        int chan = first_chan_of(sim, unit) + c;
        uint64_t state =
            rv_random_stream(scene->options->seed, (uint64_t)(time * sim->total_chans + chan));
        find_responses(sim, directions, chan, w->responses);
        for (size_t at = 0; at < chan_bytes; at += RUN) {
            make_waves(sim, chan, time * sim->heap_samples + (int64_t)at / SAMPLE_BYTES, &state,
                       &sky);
            for (size_t a = 0; a < (size_t)sim->n_antennas; a++)
                make_run(scene, &sky, w->responses + a * (size_t)scene->n_sources, &state,
                         w->heaps + a * sim->heap_bytes + (size_t)c * chan_bytes + at);
        }
    }
}

static uint16_t ip_checksum(const struct iphdr *ip)
{
    uint16_t words[sizeof *ip / 2];
    memcpy(words, ip, sizeof words);
    uint32_t sum = 0;
    for (int i = 0; i < RV_COUNT(words); i++)
        sum += words[i];
    sum = (sum & 0xffff) + (sum >> 16);
    return (uint16_t) ~(sum + (sum >> 16));
}

/* Ethernet, IPv4 and UDP headers for a multicast datagram. */
static void put_network_headers(uint8_t *frame, uint32_t sender, uint32_t group, size_t bytes)
{
    struct ether_header ethernet = {{1, 0, 0x5e, group >> 16 & 0x7f, group >> 8 & 255, group & 255},
                                    {2, 0, 0, 0, sender >> 8 & 255, sender & 255},
                                    htons(ETHERTYPE_IP)};
    struct udphdr udp = {
        .source = htons(PORT), .dest = htons(PORT), .len = htons((uint16_t)(sizeof udp + bytes))};
    struct iphdr ip = {.version = 4,
                       .ihl = sizeof ip / 4,
                       .tot_len = htons((uint16_t)(sizeof ip + sizeof udp + bytes)),
                       .frag_off = htons(IP_DF),
                       .ttl = 4,
                       .protocol = IPPROTO_UDP,
                       .saddr = htonl(sender),
                       .daddr = htonl(group)};
    ip.check = ip_checksum(&ip);
    memcpy(frame, &ethernet, sizeof ethernet);
    memcpy(frame + sizeof ethernet, &ip, sizeof ip);
    memcpy(frame + sizeof ethernet + sizeof ip, &udp, sizeof udp);
}

static uint64_t immediate(uint64_t id, uint64_t value)
{
    return htobe64((0x8000 | id) << 48 | (value & (((uint64_t)1 << 48) - 1)));
}

static void dump_heap(const simulation *sim, pcap_dumper_t *dumper, int64_t unit, int antenna,
                      const int8_t *heap)
{
    int64_t time = unit / sim->n_streams, rate = sim->receiver->adc_rate_hz;
    int64_t sent_ticks = (time + 1) * sim->step_ticks;
    int chan = first_chan_of(sim, unit);
    struct pcap_pkthdr record = {
        .ts = {sim->sync_time + sent_ticks / rate, sent_ticks % rate * 1000000 / rate}};
    uint8_t frame[MAX_FRAME_BYTES];
    for (size_t at = 0, length; at < sim->heap_bytes; at += length) {
        length = RV_MIN((size_t)sim->payload_bytes, sim->heap_bytes - at);
        const uint64_t words[1 + N_POINTERS] = {
            htobe64((uint64_t)(RV_SPEAD_MAGIC << 24 | RV_SPEAD_VERSION << 16 | 2 << 8 | 6) << 32 |
                    N_POINTERS),
            immediate(RV_ITEM_COUNTER, (uint64_t)((unit + 1) * sim->n_antennas + antenna)),
            immediate(RV_ITEM_HEAP_BYTES, sim->heap_bytes),
            immediate(RV_ITEM_OFFSET, at),
            immediate(RV_ITEM_LENGTH, length),
            immediate(RV_ITEM_TIMESTAMP, (uint64_t)(time * sim->step_ticks)),
            immediate(RV_ITEM_FENG_ID, (uint64_t)antenna),
            immediate(RV_ITEM_FREQUENCY, (uint64_t)chan),
            htobe64((uint64_t)RV_ITEM_FENG_RAW << 48),
            immediate(RV_ITEM_NULL, 0),
            immediate(RV_ITEM_NULL, 0),
            immediate(RV_ITEM_NULL, 0),
        };
        put_network_headers(frame, FIRST_SENDER + (uint32_t)antenna,
                            FIRST_GROUP + (uint32_t)(chan / sim->heap_chans), SPEAD_BYTES + length);
        memcpy(frame + UDP_END, words, sizeof words);
        memcpy(frame + HEADER_BYTES, heap + at, length);
        record.caplen = record.len = (uint32_t)(HEADER_BYTES + length);
        pcap_dump((u_char *)dumper, &record, frame);
    }
}

/* libpcap writes in order, so each unit is dumped to memory and then put in its place. */
static rv_status write_unit(void *context, int worker, int64_t unit, rv_error *err)
{
    const simulation *sim = context;
    const workspace *w = &sim->spaces[worker];
    size_t bytes = FILE_HEADER_BYTES + sim->unit_bytes;
    FILE *memory = fmemopen(w->capture, bytes + 1, "w");
    pcap_dumper_t *dumper = memory ? pcap_dump_fopen(w->pcap, memory) : NULL;
    if (!dumper)
        return rv_out_of_memory(err); /* libpcap closes a stream that it fails to write */
    for (int a = 0; a < sim->n_antennas; a++)
        dump_heap(sim, dumper, unit, a, w->heaps + (size_t)a * sim->heap_bytes);
    assert(pcap_dump_ftell(dumper) == (long)bytes);
    pcap_dump_close(dumper);

    size_t skip = unit == 0 ? 0 : FILE_HEADER_BYTES;
    return rv_outfile_write(sim->file, w->capture + skip, bytes - skip,
                            unit * (int64_t)sim->unit_bytes + (int64_t)skip, err);
}

static void name_antenna(int index, char name[NAME_BYTES])
{
    snprintf(name, NAME_BYTES, "sim%03d", index);
}

static rv_status write_antennas(const simulation *sim, const char *path, rv_error *err)
{
    const rv_scene *scene = &sim->scene;
    char *text = NULL, name[NAME_BYTES];
    size_t bytes = 0;
    FILE *memory = open_memstream(&text, &bytes);
    if (!memory)
        return rv_out_of_memory(err);
    for (int a = 0; a < sim->n_antennas; a++) {
        const double *enu = scene->array.tiles[a].antenna.enu_m;
        name_antenna(a, name);
        fprintf(memory, "%s, %.10f, %.10f, %.1f, 13.5, %.6f %.6f %.6f\n", name,
                scene->site.latitude_rad * ERFA_DR2D, scene->site.longitude_rad * ERFA_DR2D,
                scene->site.height_m, enu[0], enu[1], enu[2]);
    }
    bool failed = ferror(memory);
    rv_status st = fclose(memory) != 0 || failed
                       ? rv_out_of_memory(err)
                       : rv_outfile_put(path, scene->options->overwrite, text, bytes, err);
    free(text);
    return st;
}

static json_t *describe(const simulation *sim)
{
    json_t *antennas = json_array();
    for (int a = 0; a < sim->n_antennas; a++) {
        char name[NAME_BYTES];
        name_antenna(a, name);
        json_array_append_new(antennas, rv_scene_describe_tile(&sim->scene, a, "name", name));
    }
    return json_pack("{ss sf ss sI si si si si si si sI so}", "format", "spead", "duration_s",
                     seconds_of(sim, sim->n_times), "receiver", sim->receiver->name, "sync_time",
                     (json_int_t)sim->sync_time, "nchan", sim->total_chans, "channels",
                     sim->heap_chans, "first_channel", sim->first_chan, "streams", sim->n_streams,
                     "spectra_per_heap", sim->heap_samples, "packet_size", sim->payload_bytes,
                     "heap_times", (json_int_t)sim->n_times, "antennas", antennas);
}

static rv_status lay_out(simulation *sim, double duration_s, rv_error *err)
{
    if (sim->heap_samples * SAMPLE_BYTES < RUN)
        return rv_fail(err, RV_USAGE, "--spectra-per-heap %d: too few. Give at least %d.",
                       sim->heap_samples, RUN / SAMPLE_BYTES);
    if (sim->first_chan % sim->heap_chans != 0)
        return rv_fail(err, RV_USAGE,
                       "--first-channel %d: not the start of a stream. Give a multiple of %d.",
                       sim->first_chan, sim->heap_chans);
    if (sim->first_chan + sim->n_streams * sim->heap_chans > sim->total_chans)
        return rv_fail(err, RV_USAGE,
                       "--nchan %d: the streams end at channel %d, outside the band. Lower "
                       "--first-channel, --channels or --streams.",
                       sim->total_chans, sim->first_chan + sim->n_streams * sim->heap_chans - 1);

    sim->heap_bytes = (size_t)sim->heap_chans * (size_t)sim->heap_samples * SAMPLE_BYTES;
    size_t n_packets = (size_t)rv_ceil_div((int64_t)sim->heap_bytes, sim->payload_bytes);
    sim->unit_bytes = (size_t)sim->n_antennas *
                      (sim->heap_bytes + n_packets * (RECORD_HEADER_BYTES + HEADER_BYTES));
    if (sim->unit_bytes > MAX_UNIT_BYTES)
        return rv_fail(err, RV_USAGE,
                       "one heap from each antenna would take more than %s. Lower --channels or "
                       "--spectra-per-heap, and add --streams.",
                       rv_quantity_label(MAX_UNIT_BYTES, RV_BYTES).text);
    sim->step_ticks = 2 * (int64_t)sim->total_chans * sim->heap_samples;
    sim->n_times = RV_MAX((int64_t)ceil(duration_s / seconds_of(sim, 1) - 1e-6), 1);
    sim->sync_time = rv_unix_of_gps(sim->scene.start_gps_s);
    sim->scene.n_threads =
        RV_MIN(sim->scene.n_threads, (int)(2 * (size_t)MAX_UNIT_BYTES / sim->unit_bytes));
    return RV_OK;
}

static bool allocate(simulation *sim)
{
    size_t n_antennas = (size_t)sim->n_antennas;
    sim->spaces = calloc((size_t)sim->scene.n_threads, sizeof *sim->spaces);
    if (!sim->spaces)
        return false;
    for (workspace *w = sim->spaces; w < sim->spaces + sim->scene.n_threads; w++) {
        *w = (workspace){calloc(n_antennas * (size_t)sim->scene.n_sources, sizeof(response)),
                         rv_buffer_new(n_antennas * sim->heap_bytes),
                         rv_buffer_new(FILE_HEADER_BYTES + sim->unit_bytes + 1),
                         pcap_open_dead(DLT_EN10MB, MAX_FRAME_BYTES)};
        if (!w->responses || !w->heaps || !w->capture || !w->pcap)
            return false;
    }
    return true;
}

static rv_status simulate(simulation *sim, double duration_s, rv_progress *progress, json_t **truth,
                          rv_error *err)
{
    rv_scene *scene = &sim->scene;
    RV_TRY(lay_out(sim, duration_s, err));
    rv_schedule schedule = {.n_units = sim->n_times * sim->n_streams,
                            .n_workers = scene->n_threads,
                            .n_slots = scene->n_threads,
                            .context = sim,
                            .compute = make_unit,
                            .write = write_unit,
                            .progress = progress,
                            .n_parts = 1};
    RV_TRY(rv_scene_claim(scene, err, "feng.pcap"));
    RV_TRY(rv_scene_claim(scene, err, "antennas.txt"));
    RV_TRY(rv_scene_begin(scene, (double)schedule.n_units * (double)sim->unit_bytes, err));
    if (!allocate(sim))
        return rv_out_of_memory(err);
    RV_TRY(rv_scene_write(scene, &schedule, &sim->file, err));
    RV_TRY(write_antennas(sim, rv_scene_path(scene, 1), err));
    *truth = describe(sim);
    return rv_scene_end(scene, *truth, err);
}

static int or_default(int given, int otherwise)
{
    return given ? given : otherwise;
}

rv_status rv_simulate_spead(const rv_simulate_options *options, rv_progress *progress,
                            json_t **truth, rv_error *err)
{
    if (options->metafits || options->bands || options->no_cables || options->bits ||
        options->frame_chans || options->sampling || options->sample_rate_hz > 0 ||
        options->frequency_hz > 0)
        return rv_fail(err, RV_USAGE,
                       "--metafits and the options for the MWA and VDIF do not apply to SPEAD. "
                       "Choose the band with --receiver, --nchan and --first-channel.");
    double duration_s = options->duration_s > 0 ? options->duration_s : 0.1;
    simulation sim = {.n_antennas = or_default(options->n_antennas, 4),
                      .total_chans = or_default(options->total_chans, 4096),
                      .heap_chans = or_default(options->heap_chans, 16),
                      .first_chan = options->first_chan,
                      .n_streams = or_default(options->n_streams, 1),
                      .heap_samples = or_default(options->heap_samples, 256),
                      .payload_bytes = or_default(options->payload_bytes, 1024)};
    RV_TRY(rv_find_receiver(options->receiver ? options->receiver : "l", &sim.receiver, err));
    rv_status st =
        rv_scene_init(&sim.scene, options, rv_meerkat_site(), sim.n_antennas, duration_s, err);
    if (st == RV_OK)
        st = simulate(&sim, duration_s, progress, truth, err);
    for (int i = 0; sim.spaces && i < sim.scene.n_threads; i++) {
        free(sim.spaces[i].responses);
        free(sim.spaces[i].heaps);
        free(sim.spaces[i].capture);
        if (sim.spaces[i].pcap)
            pcap_close(sim.spaces[i].pcap);
    }
    free(sim.spaces);
    rv_scene_free(&sim.scene);
    return st;
}
