#include "formats/spead/feng.h"

#include "base/arith.h"

json_t *rv_fates_json(const int64_t counts[RV_N_FATES])
{
    static const char *const names[RV_N_FATES] = {
        "used",      "duplicate",  "late", "wild",    "unplaced",
        "malformed", "fragmented", "cut",  "foreign", "other_spead",
    };
    json_t *object = json_object();
    for (int fate = 0; fate < RV_N_FATES; fate++)
        json_object_set_new(object, names[fate], json_integer(counts[fate]));
    return object;
}

static bool is_whole(const rv_spead_packet *p)
{
    return p->timestamp >= 0 && p->feng_id >= 0 && p->frequency >= 0 && p->feng_raw >= 0;
}

/* Fills in what the packet leaves to the first of its heap, or notes what it says for others. */
static void complete(rv_heap_memory *memory, rv_spead_packet *p, uint64_t destination)
{
    uint64_t hash = ((uint64_t)p->counter + (destination << 20)) * 0x9e3779b97f4a7c15;
    __typeof__(*memory->heaps) *heap = &memory->heaps[(hash >> 52) % RV_REMEMBERED_HEAPS];
    if (is_whole(p) || heap->counter != p->counter || heap->destination != destination ||
        heap->heap_bytes != p->heap_bytes)
        *heap = (__typeof__(*heap)){destination, p->counter, p->heap_bytes, -1, -1, -1, -1};
    p->timestamp = heap->timestamp = RV_MAX(p->timestamp, heap->timestamp);
    p->feng_id = heap->feng_id = RV_MAX(p->feng_id, heap->feng_id);
    p->frequency = heap->frequency = RV_MAX(p->frequency, heap->frequency);
    p->feng_raw = heap->feng_raw = RV_MAX(p->feng_raw, heap->feng_raw);
}

rv_packet_fate rv_find_piece(rv_heap_memory *memory, const rv_spead_packet *packet,
                             uint64_t destination, rv_piece *piece)
{
    rv_spead_packet completed;
    const rv_spead_packet *p = packet;
    if (!is_whole(packet) || packet->offset == 0) {
        completed = *packet;
        complete(memory, &completed, destination);
        p = &completed;
    }
    if (!is_whole(p))
        return p->offset > 0 && p->timestamp < 0 && p->descriptor < 0 ? RV_PACKET_UNPLACED
                                                                      : RV_PACKET_OTHER;
    int64_t heap_bytes = p->heap_bytes - p->feng_raw; /* descriptors may come before the voltages */
    int64_t skipped = RV_MAX(p->feng_raw - p->offset, 0);
    if (heap_bytes <= 0 || heap_bytes > RV_MAX_HEAP_BYTES || heap_bytes % RV_HEAP_SAMPLE_BYTES)
        return RV_PACKET_MALFORMED;
    if (skipped >= p->length)
        return RV_PACKET_OTHER;
    if (p->feng_id >= RV_MAX_FENGINES || p->frequency >= RV_MAX_CHANS)
        return RV_PACKET_WILD;
    *piece = (rv_piece){p->timestamp,
                        (int)p->feng_id,
                        (int)p->frequency,
                        (uint32_t)heap_bytes,
                        (uint32_t)(p->offset + skipped - p->feng_raw),
                        (uint32_t)(p->length - skipped),
                        p->payload + skipped};
    return RV_PACKET_USED;
}
