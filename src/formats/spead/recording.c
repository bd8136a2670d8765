#include "formats/spead/recording.h"

#include "base/arith.h"
#include "base/infile.h"
#include "base/memory.h"
#include "formats/spead/capture.h"
#include "formats/spead/spead.h"

#include <stdlib.h>

enum { MAX_INTERLEAVED_STREAMS = 16 };

/* A heap time goes into the block as soon as it is complete, and the next takes its place in the
 * store. So a tidy capture is put together in cache. */
struct rv_turning {
    rv_block *block;
    int64_t first_at;      /* the block's sample at which the first time starts */
    int64_t n_used, spare; /* slots of the store ever taken; one given back, or NO_SLOT */
    struct {
        int64_t slot, n_bytes;
    } times[];
};

enum { NO_SLOT = -1 };

static int64_t time_bytes(const rv_store *store)
{
    return (int64_t)store->layout->heap_bytes * store->n_streams * store->layout->n_columns;
}

static int64_t slot_for(rv_turning *t, int64_t time)
{
    if (t->times[time].slot == NO_SLOT) {
        t->times[time].slot = t->spare == NO_SLOT ? t->n_used++ : t->spare;
        t->spare = NO_SLOT;
    }
    return t->times[time].slot;
}

static rv_status turn_time(const rv_store *store, rv_turning *t, int64_t time, rv_error *err)
{
    int64_t slot = slot_for(t, time);
    RV_TRY(rv_store_turn(store, slot, t->first_at + time * store->layout->heap_samples, t->block,
                         err));
    rv_store_empty_time(store, slot);
    t->spare = slot;
    return RV_OK;
}

static rv_status turn_piece(const rv_store *store, rv_turning *t, rv_heap_place place,
                            const rv_piece *piece, rv_error *err)
{
    int64_t *n_bytes = &t->times[place.time].n_bytes;
    if (*n_bytes == time_bytes(store))
        return RV_OK;
    *n_bytes += rv_store_put(
        store, rv_store_index(store, slot_for(t, place.time), place.stream, place.column), piece);
    return *n_bytes == time_bytes(store) ? turn_time(store, t, place.time, err) : RV_OK;
}

static rv_status gather_piece(const rv_heap_layout *layout, rv_gathering *g, const rv_piece *piece,
                              rv_error *err)
{
    rv_heap_place place;
    rv_piece fitted = *piece;
    fitted.heap_bytes = layout->heap_bytes; /* so that one of another size is counted only once */
    if (rv_heap_layout_place(layout, &fitted, &place) != RV_PACKET_USED ||
        place.time < g->times.first || place.time >= g->times.end ||
        place.stream < g->first_stream || place.stream >= g->first_stream + g->store.n_streams)
        return RV_OK;
    rv_heap_place own = {place.time - g->times.first, place.stream - g->first_stream, place.column};
    if (piece->heap_bytes != layout->heap_bytes)
        g->n_malformed++;
    else if (g->turning)
        return turn_piece(&g->store, g->turning, own, piece, err);
    else if (!rv_store_put(&g->store, rv_store_index(&g->store, own.time, own.stream, own.column),
                           piece))
        g->n_duplicates++;
    else if (g->n_packets)
        g->n_packets[place.stream * layout->n_columns + place.column]++;
    return RV_OK;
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
        rv_status st = rv_capture_open(&c->capture, segment->path, err);
        if (st != RV_OK)
            return st == RV_INPUT ? RV_IO : st; /* the first pass could open it */
    }
    if (rv_capture_size(c->capture) < segment->end)
        return rv_infile_shrunk(segment->path, segment->end, err);
    if (!same_file || c->last->end != segment->position)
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
            rv_find_piece(&c->memory, &record.packet, rv_destination_of(&record), &piece) ==
                RV_PACKET_USED)
            RV_TRY(gather_piece(layout, g, &piece, err));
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
    rv_store_shape_block(&g.store, g.first_stream, block);
    int64_t n_times = g.times.end - g.times.first;
    rv_turning *t = g.turning = calloc(1, sizeof *t + (size_t)n_times * sizeof *t->times);
    if (!t)
        return rv_out_of_memory(err);
    t->block = block;
    t->first_at = l->first_sample + g.times.first * l->heap_samples - samples.first;
    t->spare = NO_SLOT;
    for (int64_t time = 0; time < n_times; time++)
        t->times[time].slot = NO_SLOT;
    rv_status st = rv_spead_gather(rec, &g, err);
    for (int64_t time = 0; st == RV_OK && time < n_times; time++)
        if (t->times[time].n_bytes < time_bytes(&g.store))
            st = turn_time(&g.store, t, time, err);
    free(t);
    return st;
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
    rec->base.notes = notes;
    RV_TRY(rv_spead_scan(rec, inputs, options, notes, err));
    rec->base.obs.bands_interleaved = streams_interleave(rec);
    return RV_OK;
}

static bool spead_claims(const rv_input_file *file)
{
    return rv_fact_test("capture", file, rv_capture_claims);
}

const rv_input_format rv_spead_input = {
    "spead", spead_claims, spead_open,
    RV_READS_NCHAN | RV_READS_RECEIVER | RV_READS_SYNC_TIME | RV_READS_ANTENNAS | RV_READS_CENTRE |
        RV_READS_HEAP_SAMPLES | RV_READS_DECIMATION | RV_READS_WINDOW};
