/* A heap is one dump of one band. Tiles are gathered into parcels, each of some whole heaps, and
 * a parcel is sent when it is full and all before it have gone. No writer waits for its turn, as
 * the tile that it waited for would never come if the job failed. */
#include "formats/spead/xeng_sink.h"

#include "base/arith.h"
#include "formats/spead/heaps.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

enum { PACKET_BYTES = 8192, BASELINE_PRODUCTS = 4, BASELINE_WORDS = 2 * BASELINE_PRODUCTS };

/* Heaps leave at a pace that an ordinary receiver can take, unless real time needs more. */
static const double LEAST_BYTES_PER_S = 1e9 / 8, REAL_TIME_MARGIN = 2;

typedef struct parcel {
    struct parcel *next;
    int64_t index; /* in the order of sending */
    int64_t first_integration;
    int n_integrations, first_band;
    int n_chans_filled;
    int32_t *words; /* [integration][band][channel][baseline][product][re, im] */
    bool *lossy;    /* [integration][band][feng_id] */
} parcel;

typedef struct {
    rv_sink base;
    rv_route route;
    rv_numbering numbering;
    int parcel_bands;
    size_t chan_words, heap_words;
    double bytes_per_s;

    pthread_mutex_t lock; /* of all that follows */
    rv_sender *sender;
    bool streaming;  /* between the first descriptors and the stop heap */
    parcel *parcels; /* in ascending order */
    int64_t next_parcel, n_rounds;
    double described_s;
} xeng_sink;

/* X-engine i of m counts its heaps i + m, i + 2m ... A notice takes a round to itself. */
static rv_status send_notice(xeng_sink *sink, rv_notice *notice, rv_error *err)
{
    return rv_notice_send(notice, ++sink->n_rounds * sink->base.output->axes->n_bands, sink->sender,
                          sink->route.to.n_addresses, err);
}

static rv_status send_descriptors(xeng_sink *sink, rv_error *err)
{
    rv_notice notice;
    rv_notice_xeng_descriptors(&notice, sink->base.output->axes->n_chans,
                               (int64_t)sink->chan_words / 2);
    sink->described_s = rv_wall_s();
    return send_notice(sink, &notice, err);
}

static rv_status send_stop(xeng_sink *sink, rv_error *err)
{
    rv_notice notice;
    rv_notice_stop(&notice);
    sink->streaming = false;
    return send_notice(sink, &notice, err);
}

static rv_status xeng_open(rv_sink *base, rv_error *err)
{
    xeng_sink *sink = (xeng_sink *)base;
    RV_TRY(rv_sender_open(&sink->sender, &sink->route, err));
    RV_TRY(send_descriptors(sink, err));
    sink->streaming = true;
    return RV_OK;
}

static void free_parcel(parcel *p)
{
    free(p->words);
    free(p->lossy);
    free(p);
}

/* Finds or starts the parcel that a tile belongs to. NULL without memory. */
static parcel *parcel_of(xeng_sink *sink, const rv_tile *tile)
{
    const rv_output *output = sink->base.output;
    const rv_axes *axes = output->axes;
    int across = tile->first_chan / axes->n_chans / sink->parcel_bands;
    int64_t batch = tile->first_integration / output->tile_integrations;
    int64_t index = batch * (axes->n_bands / sink->parcel_bands) + across;
    parcel **link = &sink->parcels;
    while (*link && (*link)->index < index)
        link = &(*link)->next;
    if (*link && (*link)->index == index)
        return *link;

    size_t n_heaps = (size_t)output->tile_integrations * (size_t)sink->parcel_bands;
    size_t n_ids = (size_t)sink->numbering.n_feng_ids;
    parcel *p = malloc(sizeof *p);
    if (!p)
        return NULL;
    *p = (parcel){*link,
                  index,
                  tile->first_integration,
                  tile->n_integrations,
                  across * sink->parcel_bands,
                  .words = calloc(n_heaps * sink->heap_words, sizeof *p->words),
                  .lossy = malloc(n_heaps * n_ids * sizeof *p->lossy)};
    if (!p->words || !p->lossy) {
        free_parcel(p);
        return NULL;
    }
    for (size_t i = 0; i < n_heaps * n_ids; i++) /* ids that were not selected stay so */
        p->lossy[i] = true;
    for (size_t heap = 0; heap < n_heaps; heap++)
        for (int a = 0; a < axes->n_antennas; a++)
            p->lossy[heap * n_ids + (size_t)rv_feng_id(axes, a)] = false;
    return *link = p;
}

/* Copies one row of a tile, which is the baseline of feng_ids a <= b, into its heaps. */
static void fill_baseline(const xeng_sink *sink, parcel *p, const rv_tile *tile, int integration,
                          int row, int a, int b)
{
    const rv_output *output = sink->base.output;
    const rv_layout *layout = &sink->base.layout;
    size_t n_chans = (size_t)output->axes->n_chans, n_products = (size_t)layout->row_products;
    size_t first = (size_t)tile->first_chan +
                   (size_t)integration * (size_t)sink->parcel_bands * n_chans -
                   (size_t)p->first_band * n_chans;
    size_t at = ((size_t)integration * (size_t)layout->n_rows + (size_t)row) *
                (size_t)output->tile_chans * n_products;
    for (size_t chan = first; chan < first + (size_t)output->tile_chans; chan++, at += n_products) {
        const double *values = (const double *)tile->values + 2 * at;
        int32_t *words =
            p->words + chan * sink->chan_words + (size_t)(rv_triangle(b) + a) * BASELINE_WORDS;
        for (size_t i = 0; i < 2 * n_products; i++)
            words[i] = (int32_t)rv_clamp((int64_t)values[i], -INT32_MAX, INT32_MAX);
        for (size_t i = 0; a == b && tile->weights && i < n_products; i++)
            if (tile->weights[at + i] < 1)
                p->lossy[chan / n_chans * (size_t)sink->numbering.n_feng_ids + (size_t)a] = true;
    }
}

static void fill(const xeng_sink *sink, parcel *p, const rv_tile *tile)
{
    const rv_axes *axes = sink->base.output->axes;
    p->n_integrations = RV_MIN(p->n_integrations, tile->n_integrations);
    for (int i = 0; i < tile->n_integrations; i++)
        for (int a = 0, row = 0; a < axes->n_antennas; a++)
            for (int b = a; b < axes->n_antennas; b++, row++)
                fill_baseline(sink, p, tile, i, row, rv_feng_id(axes, a), rv_feng_id(axes, b));
    p->n_chans_filled += sink->base.output->tile_chans;
}

static void mark_missing(const xeng_sink *sink, int32_t *words, const bool *lossy)
{
    for (int b = 0; b < sink->numbering.n_feng_ids; b++) {
        for (int a = 0; a <= b; a++, words += BASELINE_WORDS) {
            if (!lossy[a] && !lossy[b])
                continue;
            for (size_t at = 0; at < sink->heap_words; at += sink->chan_words)
                for (size_t i = 0; i < BASELINE_WORDS; i++)
                    words[at + i] = i % 2 ? 1 : INT32_MIN;
        }
    }
}

static rv_status send_heap(xeng_sink *sink, int64_t integration, int band, const int32_t *words,
                           rv_error *err)
{
    const rv_axes *axes = sink->base.output->axes;
    const rv_numbering *numbering = &sink->numbering;
    if (band == 0 && rv_wall_s() - sink->described_s >= RV_DESCRIPTOR_INTERVAL_S)
        RV_TRY(send_descriptors(sink, err));
    sink->n_rounds += band == 0;
    int64_t sample = rv_axes_samples(axes, integration).first - numbering->first_sample;
    rv_heap heap = {.counter = sink->n_rounds * axes->n_bands + band,
                    .timestamp = numbering->first_ticks + sample * numbering->sample_ticks,
                    .frequency =
                        (int64_t)rv_first_channel(axes, band) * axes->n_chans / axes->native_chans,
                    .feng_id = -1,
                    .payload = words,
                    .bytes = sink->heap_words * sizeof *words};
    rv_heap_cutter cutter;
    rv_heap_cut(&cutter, &heap, band / (axes->n_bands / sink->route.to.n_addresses), PACKET_BYTES);
    for (const rv_datagram *packet; (packet = rv_heap_next_packet(&cutter));) {
        RV_TRY(rv_sender_put(sink->sender, packet, err));
        RV_TRY(
            rv_sender_pace(sink->sender, (double)packet->payload_bytes / sink->bytes_per_s, err));
    }
    return RV_OK;
}

static rv_status send_parcel(xeng_sink *sink, const parcel *p, rv_error *err)
{
    int32_t *words = p->words;
    const bool *lossy = p->lossy;
    rv_sender_start_clock(sink->sender);
    for (int i = 0; i < p->n_integrations; i++) {
        for (int band = p->first_band; band < p->first_band + sink->parcel_bands; band++) {
            mark_missing(sink, words, lossy);
            RV_TRY(send_heap(sink, p->first_integration + i, band, words, err));
            words += sink->heap_words;
            lossy += sink->numbering.n_feng_ids;
        }
    }
    return rv_sender_flush(sink->sender, err);
}

/* At the end, a parcel that never came or never filled holds up the others no longer. */
static rv_status send_ready(xeng_sink *sink, bool at_end, rv_error *err)
{
    int n_chans = sink->parcel_bands * sink->base.output->axes->n_chans;
    while (sink->parcels) {
        parcel *p = sink->parcels;
        bool full = p->n_chans_filled == n_chans;
        if (!at_end && !(full && p->index == sink->next_parcel))
            break;
        rv_status st = full ? send_parcel(sink, p, err) : RV_OK;
        sink->parcels = p->next;
        sink->next_parcel++;
        free_parcel(p);
        RV_TRY(st);
    }
    return RV_OK;
}

static rv_status xeng_write(rv_sink *base, const rv_tile *tile, rv_error *err)
{
    xeng_sink *sink = (xeng_sink *)base;
    pthread_mutex_lock(&sink->lock);
    parcel *p = parcel_of(sink, tile);
    if (p)
        fill(sink, p, tile);
    rv_status st = p ? send_ready(sink, false, err) : rv_out_of_memory(err);
    pthread_mutex_unlock(&sink->lock);
    return st;
}

static rv_status xeng_commit(rv_sink *base, const rv_tally *tally, rv_error *err)
{
    (void)tally;
    xeng_sink *sink = (xeng_sink *)base;
    RV_TRY(send_ready(sink, true, err));
    return send_stop(sink, err);
}

static void xeng_free(rv_sink *base)
{
    xeng_sink *sink = (xeng_sink *)base;
    if (sink->streaming) /* the job failed, and has its own error to report */
        send_stop(sink, &(rv_error){""});
    for (parcel *p = sink->parcels, *next; p; p = next) {
        next = p->next;
        free_parcel(p);
    }
    rv_sender_close(sink->sender);
    pthread_mutex_destroy(&sink->lock);
    free(sink);
}

static rv_status check_output(const xeng_sink *sink, rv_error *err)
{
    const rv_output *output = sink->base.output;
    const rv_axes *axes = output->axes;
    if (!output->raw || !output->is_double)
        return rv_fail(err, RV_USAGE,
                       "%s: xeng_raw holds exact sums. Give --raw --precision double.",
                       output->path);
    if (axes->spectrum_samples > 1 || !rv_coding_is_integer(&axes->obs->coding))
        return rv_fail(err, RV_USAGE,
                       "%s: xeng_raw holds integers, and %s. Write a .uvh5 file instead.",
                       output->path,
                       axes->spectrum_samples > 1 ? "the channels that an FFT makes are not"
                                                  : "the levels of these samples are not");
    if (axes->n_bands % sink->route.to.n_addresses)
        return rv_fail(err, RV_USAGE,
                       "%s: %d addresses cannot share %d bands equally. Give one address, or one "
                       "for each band.",
                       output->path, sink->route.to.n_addresses, axes->n_bands);
    if (sink->heap_words > INT32_MAX / sizeof(int32_t))
        return rv_fail(err, RV_USAGE,
                       "%s: a heap of %d channels and feng_ids up to %d would pass 2 GiB. Give "
                       "--average or --select-antennas.",
                       output->path, axes->n_chans, sink->numbering.n_feng_ids - 1);
    return RV_OK;
}

static rv_status xeng_plan(rv_sink **out, const rv_output *output, rv_notes *notes, rv_error *err)
{
    static const rv_sink_ops ops = {xeng_open, xeng_write, xeng_commit, xeng_free};
    const rv_axes *axes = output->axes;
    xeng_sink *sink = calloc(1, sizeof *sink);
    if (!sink)
        return rv_out_of_memory(err);
    *out = &sink->base;
    sink->base = (rv_sink){&ops, output, .layout = {.is_double = true, .scale = 1},
                           .paths = json_pack("[o]", rv_json_text(output->path))};
    pthread_mutex_init(&sink->lock, NULL);
    sink->route = (rv_route){.interface = output->interface, .ttl = output->ttl};
    RV_TRY(rv_endpoint_parse(output->path, &sink->route.to, err));
    if (!rv_endpoint_is_multicast(&sink->route.to))
        sink->route.interface = NULL; /* it may have been given for the input's groups */
    sink->numbering = rv_numbering_of(axes);
    sink->chan_words = (size_t)rv_triangle(sink->numbering.n_feng_ids) * BASELINE_WORDS;
    sink->heap_words = sink->chan_words * (size_t)axes->n_chans;
    RV_TRY(check_output(sink, err));
    RV_TRY(rv_sink_lay_out_baselines(&sink->base, "xx yx xy yy", false, err));

    /* Every band of a dump goes before the next dump, even when a tile holds several dumps. */
    sink->parcel_bands = output->tile_integrations > 1
                             ? axes->n_bands
                             : RV_MAX(output->tile_chans / axes->n_chans, 1);
    double heap_bytes = (double)(sink->heap_words * sizeof(int32_t));
    double dump_bytes = heap_bytes * axes->n_bands;
    sink->bytes_per_s =
        fmax(LEAST_BYTES_PER_S, REAL_TIME_MARGIN * dump_bytes / rv_axes_integration_s(axes));
    sink->base.bytes = dump_bytes * (double)axes->n_integrations;
    sink->base.memory_bytes = 3 * heap_bytes * sink->parcel_bands * output->tile_integrations;
    if (sink->numbering.n_feng_ids > axes->n_antennas)
        rv_note(notes, RV_NOTE,
                "xeng_raw is indexed by feng_id, from 0 to %d. The %d ids that are absent or not "
                "selected are marked as missing.",
                sink->numbering.n_feng_ids - 1, sink->numbering.n_feng_ids - axes->n_antennas);
    return sink->base.paths ? RV_OK : rv_out_of_memory(err);
}

const rv_output_format rv_xeng_format = {"spead", {NULL}, xeng_plan, .readers_correct_it = false};
