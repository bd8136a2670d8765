#include "formats/spead/xeng_index.h"

#include "base/arith.h"
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum {
    KEPT_HEAPS = 1 << 16, /* the index holds up to twice as many */
    SET_BITS = 9,         /* heaps in flight are hashed to sets of WAYS */
    WAYS = 8,
    N_FLIGHTS = WAYS << SET_BITS,
    N_SIZES = 16,
};

/* A heap that may have more packets to come. */
struct rv_xeng_flight {
    rv_xeng_heap heap;
    int64_t heap_bytes, n_packets, received_bytes;
    bool is_other; /* it has items, but has not shown xeng_raw */
};

/* One walk through the capture. The first also takes the counts, and a vote on the size. */
typedef struct {
    rv_xeng_index *index;
    bool is_first;
    struct {
        int64_t raw_bytes, received_bytes, n_heaps;
    } sizes[N_SIZES];
    int64_t n_heaps;
} walk;

static bool is_voltage(const rv_spead_packet *packet)
{
    return packet->feng_raw >= 0 || packet->feng_id >= 0;
}

static bool carries_data(const rv_record *record)
{
    return record->kind == RV_RECORD_PACKET && !is_voltage(&record->packet) &&
           (record->packet.control < 0 || record->packet.xeng_raw >= 0);
}

bool rv_xeng_heap_owns(const rv_xeng_heap *heap, const rv_record *record, int64_t position)
{
    return position >= heap->first && position <= heap->last && carries_data(record) &&
           record->packet.counter == heap->counter &&
           rv_destination_of(record) == heap->destination;
}

static int by_time(const void *left, const void *right)
{
    const rv_xeng_heap *a = left, *b = right;
    return a->timestamp != b->timestamp ? RV_ORDER(a->timestamp, b->timestamp)
                                        : RV_ORDER(a->first, b->first);
}

static void sort_heaps(rv_xeng_index *index)
{
    if (index->n_heaps)
        qsort(index->heaps, index->n_heaps, sizeof *index->heaps, by_time);
}

/* When the index is full, its later half is left for another walk. */
static rv_status keep(rv_xeng_index *index, const rv_xeng_heap *heap, rv_error *err)
{
    if (index->n_heaps == 2 * (size_t)KEPT_HEAPS) {
        sort_heaps(index);
        index->ceiling = index->heaps[KEPT_HEAPS].timestamp;
        while (index->n_heaps && index->heaps[index->n_heaps - 1].timestamp >= index->ceiling)
            index->n_heaps--;
        if (!index->n_heaps)
            return rv_fail(err, RV_INPUT,
                           "%s: more than %d heaps have the time stamp %lld. Check that the "
                           "sender's time stamps rise.",
                           index->path, KEPT_HEAPS, (long long)index->ceiling);
    }
    if (heap->timestamp < index->floor || heap->timestamp >= index->ceiling)
        return RV_OK;
    if (!rv_grow(&index->heaps, index->n_heaps, sizeof *heap))
        return rv_out_of_memory(err);
    index->heaps[index->n_heaps++] = *heap;
    return RV_OK;
}

static void vote(walk *w, const rv_xeng_flight *flight)
{
    int at = 0;
    for (int i = 0; i < N_SIZES && w->sizes[at].raw_bytes != flight->heap.raw_bytes; i++)
        if (w->sizes[i].raw_bytes == flight->heap.raw_bytes ||
            w->sizes[i].received_bytes < w->sizes[at].received_bytes)
            at = i;
    if (w->sizes[at].raw_bytes != flight->heap.raw_bytes)
        memset(&w->sizes[at], 0, sizeof w->sizes[at]);
    w->sizes[at].raw_bytes = flight->heap.raw_bytes;
    w->sizes[at].received_bytes += flight->received_bytes;
    w->sizes[at].n_heaps++;
}

static rv_status land(walk *w, rv_xeng_flight *flight, rv_error *err)
{
    rv_xeng_flight done = *flight;
    const rv_xeng_heap *heap = &done.heap;
    flight->n_packets = 0;
    if (!done.n_packets || (done.is_other && heap->raw_offset < 0))
        return RV_OK;
    if (heap->raw_offset < 0 || heap->timestamp < 0) {
        w->index->n_unplaced_packets += w->is_first ? done.n_packets : 0;
        return RV_OK;
    }
    w->n_heaps++;
    done.heap.frequency = RV_MAX(heap->frequency, 0);
    if (heap->raw_bytes <= 0 || heap->frequency >= RV_XENG_MAX_CHANS)
        return RV_OK;
    vote(w, &done);
    return keep(w->index, heap, err);
}

/* xeng_raw runs to the next addressed item, or to the end of the heap. */
static int64_t raw_bytes_of(const rv_spead_packet *packet)
{
    int64_t end = packet->heap_bytes;
    for (size_t i = 1; i <= (size_t)packet->n_items; i++) {
        uint64_t word = 0;
        for (size_t byte = 0; byte < 8; byte++)
            word = word << 8 | packet->start[8 * i + byte];
        int64_t offset = (int64_t)(word & (((uint64_t)1 << packet->value_bits) - 1));
        if (!(word >> 63) && offset > packet->xeng_raw && offset < end)
            end = offset;
    }
    return end - packet->xeng_raw;
}

static bool clash(int64_t a, int64_t b)
{
    return a >= 0 && b >= 0 && a != b;
}

/* The packet's own heap, or else the place in its set that has been idle for longest. */
static rv_xeng_flight *find_flight(rv_xeng_index *index, const rv_record *record, bool *is_own)
{
    const rv_spead_packet *packet = &record->packet;
    const uint64_t golden = 0x9e3779b97f4a7c15;
    uint64_t hash = (rv_destination_of(record) * golden + (uint64_t)packet->counter) * golden;
    rv_xeng_flight *set = index->flights + (hash >> (64 - SET_BITS)) * WAYS, *idlest = set;
    *is_own = false;
    for (rv_xeng_flight *f = set; f < set + WAYS; f++) {
        if (f->n_packets && f->heap.counter == packet->counter &&
            f->heap.destination == rv_destination_of(record)) {
            /* Counters start again when a sender does. */
            *is_own = !clash(f->heap.timestamp, packet->timestamp) &&
                      !clash(f->heap.frequency, packet->frequency) &&
                      !clash(f->heap_bytes, packet->heap_bytes);
            return f;
        }
        if (idlest->n_packets && (!f->n_packets || f->heap.last < idlest->heap.last))
            idlest = f;
    }
    return idlest;
}

static rv_status take_packet(walk *w, const rv_record *record, int64_t position, rv_error *err)
{
    const rv_spead_packet *packet = &record->packet;
    bool is_own;
    rv_xeng_flight *flight = find_flight(w->index, record, &is_own);
    rv_xeng_heap *heap = &flight->heap;
    if (!is_own) {
        RV_TRY(land(w, flight, err));
        *flight = (rv_xeng_flight){
            {packet->counter, rv_destination_of(record), position, position, -1, -1, -1, -1},
            .heap_bytes = -1};
    }
    heap->last = position;
    heap->timestamp = RV_MAX(heap->timestamp, packet->timestamp);
    heap->frequency = RV_MAX(heap->frequency, packet->frequency);
    if (packet->xeng_raw >= 0 && heap->raw_offset < 0) {
        heap->raw_offset = packet->xeng_raw;
        heap->raw_bytes = raw_bytes_of(packet);
    }
    flight->heap_bytes = RV_MAX(flight->heap_bytes, packet->heap_bytes);
    flight->is_other |= packet->descriptor >= 0;
    flight->n_packets++;
    flight->received_bytes += packet->length;
    if (packet->descriptor >= 0 && !w->index->n_axes)
        w->index->n_axes = rv_spead_shape(packet, RV_ITEM_XENG_RAW, w->index->shape);
    return RV_OK;
}

/* Indexes the heaps from the time stamp `floor` on, as far as there is room. */
static rv_status walk_from(walk *w, int64_t floor, rv_error *err)
{
    rv_xeng_index *index = w->index;
    index->floor = floor;
    index->ceiling = INT64_MAX;
    index->n_heaps = index->next = 0;
    RV_TRY(rv_capture_seek(index->capture, index->start, err));
    for (;;) {
        rv_record record;
        int64_t position = rv_capture_tell(index->capture);
        RV_TRY(rv_capture_next(index->capture, &record, err));
        if (record.kind == RV_RECORD_END)
            break;
        index->n_records[record.kind] += w->is_first;
        if (carries_data(&record))
            RV_TRY(take_packet(w, &record, position, err));
        else if (record.kind == RV_RECORD_PACKET && is_voltage(&record.packet))
            index->n_feng_packets += w->is_first;
    }
    for (int i = 0; i < N_FLIGHTS; i++)
        RV_TRY(land(w, &index->flights[i], err));
    return RV_OK;
}

static void settle(rv_xeng_index *index)
{
    size_t n_kept = 0;
    for (size_t i = 0; i < index->n_heaps; i++)
        if (index->heaps[i].raw_bytes == index->raw_bytes)
            index->heaps[n_kept++] = index->heaps[i];
    index->n_heaps = n_kept;
    sort_heaps(index);
}

static rv_status index_from(rv_xeng_index *index, int64_t floor, rv_error *err)
{
    RV_TRY(walk_from(&(walk){.index = index}, floor, err));
    settle(index);
    return RV_OK;
}

rv_status rv_xeng_index_open(rv_xeng_index *index, const char *path, rv_error *err)
{
    *index = (rv_xeng_index){.path = path, .flights = calloc(N_FLIGHTS, sizeof *index->flights)};
    if (!index->flights)
        return rv_out_of_memory(err);
    RV_TRY(rv_capture_open(&index->capture, path, err));
    index->start = rv_capture_tell(index->capture);

    walk w = {.index = index, .is_first = true};
    RV_TRY(walk_from(&w, 0, err));
    int best = 0;
    for (int i = 1; i < N_SIZES; i++)
        if (w.sizes[i].received_bytes > w.sizes[best].received_bytes)
            best = i;
    index->raw_bytes = w.sizes[best].raw_bytes;
    index->received_bytes = w.sizes[best].received_bytes;
    index->n_wild_heaps = w.n_heaps - w.sizes[best].n_heaps;
    settle(index);
    return RV_OK;
}

rv_status rv_xeng_index_next(rv_xeng_index *index, const rv_xeng_heap **heaps, size_t *n_heaps,
                             rv_error *err)
{
    while (index->next == index->n_heaps && index->ceiling != INT64_MAX)
        RV_TRY(index_from(index, index->ceiling, err));
    size_t first = index->next;
    while (index->next < index->n_heaps &&
           index->heaps[index->next].timestamp == index->heaps[first].timestamp)
        index->next++;
    *n_heaps = index->next - first;
    *heaps = *n_heaps ? index->heaps + first : NULL;
    return RV_OK;
}

rv_status rv_xeng_index_rewind(rv_xeng_index *index, rv_error *err)
{
    index->next = 0;
    return index->floor ? index_from(index, 0, err) : RV_OK;
}

void rv_xeng_index_free(rv_xeng_index *index)
{
    rv_capture_close(index->capture);
    free(index->heaps);
    free(index->flights);
}
