/* F-engine heaps from the network, as a source. Opening listens until the survey has seen enough,
 * and keeps those pieces; once started, a thread puts them and all that follow in the ring. */
#include "formats/spead/ring.h"
#include "formats/spead/spead.h"

#include "base/arith.h"
#include "base/host.h"
#include "base/listener.h"
#include "base/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { TICK_MS = 50, HELD_BYTES = 256 << 20, ENOUGH_SOCKET_BYTES = 32 << 20 };
static const double LINGER_S = 0.1; /* after a stop heap, for other senders' last packets */
static const double IDLE_S = 1;     /* of silence, after which no packet is waited for */

typedef struct {
    rv_source base;
    const rv_source_options *options;
    rv_endpoint endpoint;
    rv_listener *listener;
    rv_heap_memory memory;
    rv_survey survey;
    rv_heap_layout layout;
    int window;
    int64_t last_surveyed; /* heap time */
    int64_t fates[RV_N_FATES];

    enum { SILENT, SENDING, STOPPED } addresses[RV_MAX_ADDRESSES];
    int64_t n_pieces;
    double last_piece_s, next_watch_s;
    bool interrupted, jumped;

    /* Pieces, each followed by its bytes: first those of the survey, and later those that are
     * far ahead of the others, until it shows whether they are wild or follow a gap. */
    uint8_t *held;
    size_t n_held_bytes;
    int64_t held_time, held_payload_bytes;

    rv_ring ring;
    pthread_t thread;
    bool started, running;
    _Atomic bool quit;
    rv_status status;
    rv_error error;
} live_source;

static size_t held_size(const rv_piece *piece)
{
    return sizeof *piece + (piece->length + sizeof(void *) - 1) / sizeof(void *) * sizeof(void *);
}

static void hold(live_source *live, rv_piece piece)
{
    if (live->n_held_bytes + held_size(&piece) > HELD_BYTES) {
        live->fates[RV_PACKET_LATE]++;
        return;
    }
    uint8_t *at = live->held + live->n_held_bytes;
    piece.bytes = memcpy(at + sizeof piece, piece.bytes, piece.length);
    memcpy(at, &piece, sizeof piece);
    live->n_held_bytes += held_size(&piece);
}

/* Puts the held pieces in the ring, up to the time `last`. Later ones are wild. */
static void release(live_source *live, int64_t last)
{
    for (size_t at = 0; at < live->n_held_bytes;) {
        rv_piece piece;
        rv_heap_place place;
        memcpy(&piece, live->held + at, sizeof piece);
        at += held_size(&piece);
        rv_packet_fate fate = rv_heap_layout_place(&live->layout, &piece, &place);
        if (fate == RV_PACKET_USED)
            fate = place.time > last ? RV_PACKET_WILD : rv_ring_put(&live->ring, &piece, place);
        live->fates[fate]++;
    }
    live->n_held_bytes = 0;
    live->held_payload_bytes = 0;
}

/* The latest time that is believed at once. */
static int64_t horizon(const live_source *live)
{
    return live->ring.newest + live->window + 1;
}

/* More than two heaps of about one time, with nothing newer from the others, follow a gap. */
static void hold_far_piece(live_source *live, const rv_piece *piece, int64_t time)
{
    const rv_heap_layout *l = &live->layout;
    if (llabs(time - live->held_time) > live->window)
        release(live, horizon(live));
    if (live->n_held_bytes == 0)
        live->held_time = time;
    hold(live, *piece);
    live->held_payload_bytes += piece->length;
    if (live->held_payload_bytes <= 2 * (int64_t)l->heap_bytes)
        return;
    double gap_samples = (double)(live->held_time - live->ring.newest) * l->heap_samples;
    live->jumped |= gap_samples > RV_MAX_GAP_S * rv_clock_rate_hz(&live->base.obs.clock);
    release(live, live->jumped ? horizon(live) : live->held_time + live->window);
}

static void put_piece(live_source *live, const rv_piece *piece)
{
    rv_heap_place place;
    int64_t newest = live->ring.newest;
    rv_packet_fate fate = rv_heap_layout_place(&live->layout, piece, &place);
    if (fate == RV_PACKET_USED && place.time > horizon(live)) {
        hold_far_piece(live, piece, place.time);
        return;
    }
    live->fates[fate == RV_PACKET_USED ? rv_ring_put(&live->ring, piece, place) : fate]++;
    if (live->ring.newest > newest && live->n_held_bytes)
        release(live, horizon(live));
}

static void take_datagram(void *context, int address, const uint8_t *data, size_t size)
{
    live_source *live = context;
    rv_spead_packet packet;
    rv_piece piece;
    rv_spead_verdict verdict = rv_spead_parse(data, size, &packet);
    if (verdict != RV_SPEAD_GOOD) {
        live->fates[verdict == RV_SPEAD_FOREIGN ? RV_PACKET_FOREIGN : RV_PACKET_MALFORMED]++;
        return;
    }
    rv_packet_fate fate = rv_find_piece(&live->memory, &packet, (uint64_t)address, &piece);
    if (!live->started)
        rv_survey_add(&live->survey, &packet, fate == RV_PACKET_USED ? &piece : NULL);
    if (packet.control == RV_SPEAD_STOP && live->addresses[address] == SENDING)
        live->addresses[address] = STOPPED;
    if (fate != RV_PACKET_USED) {
        live->fates[fate]++;
        return;
    }
    if (live->addresses[address] == SILENT)
        live->addresses[address] = SENDING;
    live->n_pieces++;
    if (live->started)
        put_piece(live, &piece);
    else
        hold(live, piece);
}

static json_t *counters(const live_source *live)
{
    json_t *counts = rv_fates_json(live->fates);
    json_object_set_new(counts, "kernel_drops", json_integer(rv_listener_drops(live->listener)));
    return counts;
}

/* Takes what has come, and gives the time since the last piece. */
static rv_status receive(live_source *live, double *silence_s, rv_error *err)
{
    int64_t before = live->n_pieces;
    RV_TRY(rv_listener_take(live->listener, TICK_MS, take_datagram, live, err));
    double now_s = rv_wall_s();
    if (live->n_pieces > before || live->n_pieces == 0)
        live->last_piece_s = now_s;
    *silence_s = now_s - live->last_piece_s;
    if (now_s >= live->next_watch_s) {
        json_t *counts = counters(live);
        live->interrupted |= !live->options->watch(counts);
        live->next_watch_s = now_s + TICK_MS / 1000.0;
        json_decref(counts);
    }
    return RV_OK;
}

static int count_addresses(const live_source *live, unsigned state)
{
    int count = 0;
    for (int i = 0; i < live->endpoint.n_addresses; i++)
        count += live->addresses[i] == state;
    return count;
}

static bool has_ended(const live_source *live, double silence_s)
{
    return live->interrupted || live->jumped ||
           (silence_s >= LINGER_S && count_addresses(live, SENDING) == 0);
}

static void *run_receiver(void *context)
{
    live_source *live = context;
    const rv_heap_layout *l = &live->layout;
    double silence_s = 0;
    release(live, live->last_surveyed);
    while (!live->quit && live->status == RV_OK && !has_ended(live, silence_s)) {
        live->status = receive(live, &silence_s, &live->error);
        rv_ring_close(&live->ring, silence_s >= IDLE_S);
    }
    release(live, horizon(live));
    if (live->interrupted)
        rv_ring_cut_short(&live->ring);
    live->base.end_sample = l->first_sample + (live->ring.newest + 1) * l->heap_samples;
    rv_ring_end(&live->ring);
    return NULL;
}

static rv_status live_start(rv_source *source, int64_t first_sample, rv_error *err)
{
    live_source *live = (live_source *)source;
    double early_s =
        (double)(live->layout.first_sample - first_sample) / rv_clock_rate_hz(&source->obs.clock);
    if (early_s > RV_MAX_GAP_S)
        return rv_fail(err, RV_USAGE,
                       "%s: the start asked for was %.0f s before the first heap came. Give a "
                       "later one.",
                       source->name, early_s);
    RV_TRY(rv_ring_init(&live->ring, &live->layout, live->window, first_sample, err));
    live->started = true;
    if ((errno = pthread_create(&live->thread, NULL, run_receiver, live)))
        return rv_fail(err, RV_IO, "cannot start a thread: %m. Lower --threads.");
    live->running = true;
    return RV_OK;
}

static void halt(live_source *live)
{
    if (!live->running)
        return;
    live->quit = true;
    rv_ring_abandon(&live->ring);
    pthread_join(live->thread, NULL);
    live->running = false;
}

static rv_status live_stop(rv_source *source, json_t *facts, rv_notes *notes, rv_error *err)
{
    live_source *live = (live_source *)source;
    halt(live);
    json_t *spead = rv_heap_layout_json(&live->layout, &source->obs);
    json_object_set_new(spead, "packets", counters(live));
    json_object_set_new(facts, "spead", spead);
    if (live->jumped)
        rv_note(notes, RV_WARNING, "%s: the time stamps jumped by over %d s, which ends the run.",
                source->name, RV_MAX_GAP_S);
    if (rv_listener_drops(live->listener) > 0)
        rv_note(notes, RV_WARNING,
                "%s: the kernel dropped packets for lack of room. Give the job more cores, or "
                "raise net.core.rmem_max.",
                source->name);
    *err = live->error;
    return live->status;
}

static rv_status live_select(rv_source *source, const bool *used, rv_error *err)
{
    live_source *live = (live_source *)source;
    rv_heap_layout_select(&live->layout, &source->obs, used);
    source->memory_bytes = (double)rv_ring_bytes(&live->layout, live->window);
    if (source->memory_bytes > (double)rv_host_memory_bytes() / 2)
        return rv_fail(err, RV_USAGE,
                       "%s: a window of %d heap times needs %s of memory. Lower --reorder-window.",
                       source->name, live->window,
                       rv_quantity_label(source->memory_bytes, RV_BYTES).text);
    source->memory_bytes += (double)live->n_held_bytes;
    return RV_OK;
}

static size_t live_block_bytes(const rv_source *source, int64_t n_samples)
{
    const rv_heap_layout *l = &((const live_source *)source)->layout;
    return rv_store_block_bytes(l, l->n_streams, n_samples);
}

static rv_status live_read(const rv_source *source, int band, rv_span samples, rv_block *block,
                           rv_error *err)
{
    (void)band;
    return rv_ring_read(&((live_source *)source)->ring, samples, block, err);
}

static void live_close(rv_source *source)
{
    live_source *live = (live_source *)source;
    halt(live);
    rv_ring_free(&live->ring);
    rv_listener_close(live->listener);
    free(live->held);
    free(live);
}

/* Waits for a window's worth of heap times, and longer if a group is still silent. */
static rv_status survey_streams(live_source *live, rv_error *err)
{
    const rv_survey *survey = &live->survey;
    int enough = RV_MIN(live->window, RV_SURVEYED_STAMPS / 4) + 2;
    for (double silence_s = 0; !has_ended(live, silence_s);) {
        RV_TRY(receive(live, &silence_s, err));
        if (survey->n_stamps >= (count_addresses(live, SILENT) ? 3 * enough : enough) ||
            (survey->n_stamps >= 2 && silence_s >= IDLE_S) ||
            live->n_held_bytes > (size_t)HELD_BYTES / 4 * 3)
            break;
    }
    if (live->n_pieces == 0)
        return rv_fail(err, RV_STOPPED,
                       "%s: no F-engine heap came before the signal, so nothing was written.",
                       live->base.name);
    return RV_OK;
}

/* One span, to where 48-bit time stamps run out. */
static void open_ended(live_source *live)
{
    rv_obs *obs = &live->base.obs;
    obs->bands_interleaved = true;
    obs->n_spans = 1;
    live->last_surveyed = rv_heap_layout_times(&live->layout, obs->spans[0]).end - 1;
    obs->spans[0].end = RV_MAX(obs->spans[0].end, ((int64_t)1 << 48) / obs->heaps.sample_ticks);
}

rv_status rv_spead_listen(rv_source **out, const rv_source_options *options, rv_notes *notes,
                          rv_error *err)
{
    static const rv_source_ops ops = {live_select,         live_block_bytes,    live_read,
                                      .close = live_close, .start = live_start, .stop = live_stop};
    live_source *live = calloc(1, sizeof *live);
    if (!live)
        return rv_out_of_memory(err);
    *out = &live->base;
    live->base.ops = &ops;
    live->base.name = options->url;
    live->base.end_sample = INT64_MAX;
    live->options = options;
    live->window = options->window_heaps ? options->window_heaps : RV_DEFAULT_WINDOW_HEAPS;
    if (!(live->held = rv_buffer_new(HELD_BYTES)))
        return rv_out_of_memory(err);
    RV_TRY(rv_heap_layout_check(options, err));
    RV_TRY(rv_endpoint_parse(options->url, &live->endpoint, err));
    RV_TRY(rv_listener_open(&live->listener, &live->endpoint, options->interface, err));
    size_t buffer_bytes = rv_listener_buffer_bytes(live->listener);
    if (buffer_bytes < ENOUGH_SOCKET_BYTES)
        rv_note(notes, RV_NOTE,
                "the kernel will hold only %s of packets. For full rates, raise "
                "net.core.rmem_max to %d.",
                rv_quantity_label((double)buffer_bytes, RV_BYTES).text, RV_WANTED_SOCKET_BYTES);
    rv_note(notes, RV_NOTE, "listening on %s.", options->url);
    RV_TRY(survey_streams(live, err));
    RV_TRY(rv_heap_layout_make(&live->layout, &live->base, &live->survey, options, notes, err));
    open_ended(live);
    return RV_OK;
}
