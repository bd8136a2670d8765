#include "formats/spead/recording.h"

#include "base/arith.h"
#include "base/memory.h"
#include "formats/spead/capture.h"
#include "formats/spead/spead.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

enum { MIN_SEGMENT_BYTES = 128 << 10, MAX_SEGMENTS = 1 << 16, MAX_INTERLEAVED_STREAMS = 16 };

static uint64_t destination_of(const rv_record *record)
{
    return (uint64_t)record->address << 16 | record->port;
}

typedef struct {
    rv_spead_recording *rec;
    rv_survey survey;
    rv_heap_memory memory;
    int64_t segment_bytes;

    /* A packet is late if its file has shown `window` newer time stamps since its own. */
    int64_t *newest, n_newest;
    int window;
} scanner;

static void check_lateness(scanner *s, int64_t timestamp)
{
    int64_t *last = &s->newest[(s->n_newest + s->window - 1) % s->window];
    /* One wild time stamp stays the newest, so a far older one starts afresh. */
    if (s->n_newest > 0 && timestamp < *last - ((int64_t)1 << 34))
        s->n_newest = 0;
    if (s->n_newest == 0 || timestamp > *last)
        s->newest[s->n_newest++ % s->window] = timestamp;
    else if (s->n_newest >= s->window && timestamp < s->newest[s->n_newest % s->window])
        s->rec->fates[RV_PACKET_LATE]++;
}

static rv_packet_fate scan_record(scanner *s, const rv_record *record, rv_segment *segment)
{
    static const rv_packet_fate fates[] = {[RV_RECORD_FOREIGN] = RV_PACKET_FOREIGN,
                                           [RV_RECORD_MALFORMED] = RV_PACKET_MALFORMED,
                                           [RV_RECORD_FRAGMENT] = RV_PACKET_FRAGMENTED,
                                           [RV_RECORD_CUT] = RV_PACKET_CUT};
    if (record->kind != RV_RECORD_PACKET)
        return fates[record->kind];
    rv_piece piece;
    rv_packet_fate fate =
        rv_find_piece(&s->memory, &record->packet, destination_of(record), &piece);
    rv_survey_add(&s->survey, &record->packet, fate == RV_PACKET_USED ? &piece : NULL);
    if (fate != RV_PACKET_USED)
        return fate;
    segment->first_ticks = RV_MIN(segment->first_ticks, piece.timestamp);
    segment->last_ticks = RV_MAX(segment->last_ticks, piece.timestamp);
    segment->first_frequency = RV_MIN(segment->first_frequency, piece.frequency);
    segment->last_frequency = RV_MAX(segment->last_frequency, piece.frequency);
    s->rec->first_arrival_s = RV_MIN(s->rec->first_arrival_s, record->arrival_s);
    s->rec->last_arrival_s = RV_MAX(s->rec->last_arrival_s, record->arrival_s);
    check_lateness(s, piece.timestamp);
    return fate;
}

/* Only a file's last segment can be without a piece, so those in the index follow on. */
static rv_status scan_capture(scanner *s, rv_capture *capture, const char *path, rv_error *err)
{
    rv_spead_recording *rec = s->rec;
    rv_record record = {.kind = RV_RECORD_PACKET};
    s->n_newest = 0;
    while (record.kind != RV_RECORD_END) {
        rv_segment segment = {path, rv_capture_tell(capture), 0, INT64_MAX, -1, INT_MAX, -1};
        for (int64_t bytes = 0; bytes < s->segment_bytes; segment.n_records++) {
            RV_TRY(rv_capture_next(capture, &record, err));
            if (record.kind == RV_RECORD_END)
                break;
            rv_packet_fate fate = scan_record(s, &record, &segment);
            rec->fates[fate]++;
            bytes += fate == RV_PACKET_USED ? (int64_t)record.packet.bytes : 0;
        }
        if (segment.last_ticks < 0)
            continue;
        if (!rv_grow(&rec->segments, rec->n_segments, sizeof segment))
            return rv_out_of_memory(err);
        rec->segments[rec->n_segments++] = segment;
    }
    return RV_OK;
}

static rv_status scan_file(scanner *s, const char *path, rv_notes *notes, rv_error *err)
{
    rv_source *source = &s->rec->base;
    rv_capture *capture;
    rv_status st = rv_capture_open(&capture, path, err);
    if (st == RV_OK)
        st = scan_capture(s, capture, path, err);
    if (st == RV_OK && rv_capture_damage(capture)) {
        rv_note(notes, RV_WARNING, "%s: the capture ends early (%s). What comes before is used.",
                path, rv_capture_damage(capture));
        source->cut_file = path;
    }
    rv_capture_close(capture);
    if (source->n_files++ == 0)
        source->name = path;
    return st;
}

static rv_status scan_files(scanner *s, const rv_inputs *inputs, bool insisted, rv_notes *notes,
                            rv_error *err)
{
    for (rv_input_file *file = inputs->files; file < inputs->files + inputs->n_files; file++) {
        file->passed_over = !(insisted && file->named) && !rv_capture_claims(file->path);
        if (file->passed_over && file->named)
            return rv_fail(err, RV_INPUT,
                           "%s: not a pcap, pcapng or SPEAD file, as the other input is. Leave it "
                           "out, or unpack it.",
                           file->path);
        s->rec->n_bytes += file->passed_over ? 0 : file->size;
    }
    s->segment_bytes = RV_MAX(MIN_SEGMENT_BYTES, s->rec->n_bytes / MAX_SEGMENTS);
    s->rec->base.name = inputs->files[0].path;
    for (size_t i = 0; i < inputs->n_files; i++)
        if (!inputs->files[i].passed_over)
            RV_TRY(scan_file(s, inputs->files[i].path, notes, err));
    return RV_OK;
}

static rv_status tell_damage(const rv_spead_recording *rec, rv_notes *notes, rv_error *err)
{
    static const char *const advice[RV_N_FATES] = {
        [RV_PACKET_CUT] = "were cut short. Capture with a snapshot length of 9230 or more",
        [RV_PACKET_FRAGMENTED] = "are IP fragments. Capture where the link carries jumbo frames",
        [RV_PACKET_MALFORMED] = "are malformed. Check the sender and the disk",
        [RV_PACKET_UNPLACED] = "lack item pointers, and follow no first packet of an F-engine heap",
        [RV_PACKET_WILD] = "have a wild feng_id or frequency. Check the sender",
    };
    const int64_t *n = rec->fates;
    for (int fate = RV_N_FATES - 1; fate >= 0; fate--) {
        if (!advice[fate] || !n[fate])
            continue;
        if (!n[RV_PACKET_USED] && fate != RV_PACKET_UNPLACED)
            return rv_fail(err, RV_INPUT, "%s: holds no usable F-engine packet; %" PRId64 " %s.",
                           rec->base.name, n[fate], advice[fate]);
        rv_note(notes, RV_WARNING, "%s: %" PRId64 " packets %s.", rec->base.name, n[fate],
                advice[fate]);
    }
    if (!n[RV_PACKET_USED])
        return rv_fail(err, RV_INPUT,
                       "%s: holds no F-engine voltages, but %" PRId64 " other SPEAD packets and "
                       "%" PRId64 " of other traffic. Check the capture's filter; X-engine output "
                       "goes to revis compare.",
                       rec->base.name, n[RV_PACKET_OTHER] + n[RV_PACKET_UNPLACED],
                       n[RV_PACKET_FOREIGN]);
    return RV_OK;
}

static void gather_piece(const rv_heap_layout *layout, rv_gathering *g, const rv_piece *piece)
{
    rv_heap_place place;
    rv_piece fitted = *piece;
    fitted.heap_bytes = layout->heap_bytes; /* so that one of another size is counted only once */
    if (rv_heap_layout_place(layout, &fitted, &place) != RV_PACKET_USED ||
        place.time < g->times.first || place.time >= g->times.end ||
        place.stream < g->first_stream || place.stream >= g->first_stream + g->store.n_streams)
        return;
    size_t heap = rv_store_index(&g->store, place.time - g->times.first,
                                 place.stream - g->first_stream, place.column);
    if (piece->heap_bytes != layout->heap_bytes)
        g->n_malformed++;
    else if (!rv_store_put(&g->store, heap, piece))
        g->n_duplicates++;
    else if (g->n_packets)
        g->n_packets[place.stream * layout->n_columns + place.column]++;
}

typedef struct {
    rv_heap_memory memory;
    rv_capture *capture;
    const rv_segment *last;
} cursor;

static rv_status gather_segment(const rv_heap_layout *layout, rv_gathering *g, cursor *c,
                                const rv_segment *segment, rv_error *err)
{
    bool same_file = c->last && c->last->path == segment->path;
    if (!same_file) {
        rv_capture_close(c->capture);
        RV_TRY(rv_capture_open(&c->capture, segment->path, err));
    }
    if (!same_file || c->last + 1 != segment)
        RV_TRY(rv_capture_seek(c->capture, segment->position, err));
    c->last = segment;
    for (int64_t i = 0; i < segment->n_records; i++) {
        rv_record record;
        rv_piece piece;
        RV_TRY(rv_capture_next(c->capture, &record, err));
        if (record.kind == RV_RECORD_END)
            return rv_fail(err, RV_INPUT,
                           "%s: it reads differently the second time (%s). If it is complete, "
                           "rewrite it with 'editcap -F pcap'.",
                           segment->path,
                           rv_capture_damage(c->capture) ? rv_capture_damage(c->capture)
                                                         : "it has shrunk");
        if (record.kind == RV_RECORD_PACKET &&
            rv_find_piece(&c->memory, &record.packet, destination_of(&record), &piece) ==
                RV_PACKET_USED)
            gather_piece(layout, g, &piece);
    }
    return RV_OK;
}

rv_status rv_spead_gather(const rv_spead_recording *rec, rv_gathering *g, rv_error *err)
{
    const rv_heap_layout *l = &rec->layout;
    int64_t first_ticks = l->first_ticks + g->times.first * l->step_ticks;
    int64_t end_ticks = l->first_ticks + g->times.end * l->step_ticks;
    const int *frequencies = l->frequencies + g->first_stream;
    cursor *c = calloc(1, sizeof *c);
    if (!c)
        return rv_out_of_memory(err);
    rv_status st = RV_OK;
    for (const rv_segment *s = rec->segments; st == RV_OK && s < rec->segments + rec->n_segments;
         s++)
        if (s->first_ticks < end_ticks && s->last_ticks >= first_ticks &&
            s->first_frequency <= frequencies[g->store.n_streams - 1] &&
            s->last_frequency >= frequencies[0])
            st = gather_segment(l, g, c, s, err);
    rv_capture_close(c->capture);
    free(c);
    return st;
}

static rv_status spead_select(rv_source *source, const bool *used, rv_error *err)
{
    (void)err;
    rv_heap_layout_select(&((rv_spead_recording *)source)->layout, &source->obs, used);
    return RV_OK;
}

static size_t spead_block_bytes(const rv_source *source, int64_t n_samples)
{
    const rv_spead_recording *rec = (const rv_spead_recording *)source;
    int n_streams = rv_spead_streams_read(rec);
    return rv_store_block_bytes(&rec->layout, n_streams, n_samples) +
           rv_store_bytes(&rec->layout, n_streams,
                          rv_ceil_div(n_samples, rec->layout.heap_samples) + 1);
}

static rv_status spead_read(const rv_source *source, int band, rv_span samples, rv_block *block,
                            rv_error *err)
{
    const rv_spead_recording *rec = (const rv_spead_recording *)source;
    const rv_heap_layout *l = &rec->layout;
    int n_streams = rv_spead_streams_read(rec);
    rv_gathering g = {.times = rv_heap_layout_times(l, samples),
                      .first_stream = source->obs.bands_interleaved ? 0 : band};
    g.store = rv_store_in(block->data + rv_store_block_bytes(l, n_streams, block->n_samples), l,
                          n_streams, g.times.end - g.times.first);
    RV_TRY(rv_spead_gather(rec, &g, err));
    rv_store_shape_block(&g.store, g.first_stream, block);
    for (int64_t time = g.times.first; time < g.times.end; time++)
        RV_TRY(rv_store_turn(&g.store, time - g.times.first,
                             l->first_sample + time * l->heap_samples - samples.first, block, err));
    return RV_OK;
}

static rv_status spead_read_heaps(const rv_source *source, int band, rv_span samples, uint8_t *data,
                                  const uint8_t **heaps, rv_error *err)
{
    const rv_spead_recording *rec = (const rv_spead_recording *)source;
    rv_gathering g = {.times = rv_heap_layout_times(&rec->layout, samples), .first_stream = band};
    g.store = rv_store_in(data, &rec->layout, 1, g.times.end - g.times.first);
    RV_TRY(rv_spead_gather(rec, &g, err));
    for (size_t i = 0; i < rv_store_index(&g.store, g.times.end - g.times.first, 0, 0); i++)
        heaps[i] = g.store.fills[i].n_bytes == rec->layout.heap_bytes
                       ? g.store.data + i * g.store.heap_stride
                       : NULL;
    return RV_OK;
}

static void spead_close(rv_source *source)
{
    free(((rv_spead_recording *)source)->segments);
    free(source);
}

static bool streams_interleave(const rv_spead_recording *rec)
{
    size_t n_mixed = 0;
    for (const rv_segment *s = rec->segments; s < rec->segments + rec->n_segments; s++)
        n_mixed += s->first_frequency != s->last_frequency;
    return rec->layout.n_streams <= MAX_INTERLEAVED_STREAMS && 2 * n_mixed > rec->n_segments;
}

static rv_status spead_open(rv_source **out, const rv_inputs *inputs,
                            const rv_source_options *options, rv_notes *notes, rv_error *err)
{
    static const rv_source_ops ops = {spead_select, spead_block_bytes,
                                      spead_read,   rv_spead_describe,
                                      spead_close,  .read_heaps = spead_read_heaps};
    RV_TRY(rv_heap_layout_check(options, err));
    rv_spead_recording *rec = calloc(1, sizeof *rec);
    if (!rec)
        return rv_out_of_memory(err);
    *out = &rec->base;
    rec->base.ops = &ops;
    rec->first_arrival_s = INFINITY;

    int window = options->window_heaps ? options->window_heaps : RV_DEFAULT_WINDOW_HEAPS;
    scanner *s = calloc(1, sizeof *s + (size_t)(window + 1) * sizeof *s->newest);
    if (!s)
        return rv_out_of_memory(err);
    s->rec = rec;
    s->newest = (int64_t *)(void *)(s + 1);
    s->window = window + 1;
    rv_status st = scan_files(s, inputs, options->format != NULL, notes, err);
    if (st == RV_OK)
        st = tell_damage(rec, notes, err);
    if (st == RV_OK)
        st = rv_heap_layout_make(&rec->layout, &rec->base, &s->survey, options, notes, err);
    rec->base.obs.bands_interleaved = streams_interleave(rec);
    free(s);
    return st;
}

static bool spead_claims(const rv_input_file *file)
{
    return rv_capture_claims(file->path);
}

const rv_input_format rv_spead_input = {"spead", spead_claims, spead_open};
