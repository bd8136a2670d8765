/* Finds the pieces of F-engine heaps in SPEAD packets, and counts what becomes of packets. */
#ifndef RV_FORMATS_SPEAD_FENG_H
#define RV_FORMATS_SPEAD_FENG_H

#include "formats/spead/packet.h"
#include "obs/obs.h"

#include <jansson.h>

enum {
    RV_MAX_FENGINES = RV_MAX_INPUTS / 2,
    RV_MAX_STREAMS = 1024,
    RV_MAX_HEAP_BYTES = 16 << 20,
    RV_HEAP_SAMPLE_BYTES = 4, /* both polarisations */
    RV_DEFAULT_WINDOW_HEAPS = 16,
    RV_REMEMBERED_HEAPS = 4096,
};

typedef enum {
    RV_PACKET_USED,
    RV_PACKET_DUPLICATE,
    RV_PACKET_LATE,
    RV_PACKET_WILD,     /* its time stamp, feng_id or frequency does not fit the others' */
    RV_PACKET_UNPLACED, /* only its heap's first packet said where it goes, and that is lost */
    RV_PACKET_MALFORMED,
    RV_PACKET_FRAGMENTED,
    RV_PACKET_CUT,
    RV_PACKET_FOREIGN,
    RV_PACKET_OTHER, /* SPEAD without voltages: descriptors, control, visibilities */
    RV_N_FATES
} rv_packet_fate;

/* A new object with a key for each fate. */
json_t *rv_fates_json(const int64_t counts[RV_N_FATES]);

/* Some bytes of one heap's voltages. */
typedef struct {
    int64_t timestamp;
    int feng_id, frequency;
    uint32_t heap_bytes, offset, length; /* within feng_raw */
    const uint8_t *bytes;
} rv_piece;

/* What the first packets of recent heaps said, for senders that do not repeat it. Start zeroed. */
typedef struct {
    struct {
        uint64_t destination;
        int64_t counter, heap_bytes, timestamp, feng_id, frequency, feng_raw;
    } heaps[RV_REMEMBERED_HEAPS];
} rv_heap_memory;

/* Gives RV_PACKET_USED if there is a piece. `destination` tells the counters of streams apart. */
rv_packet_fate rv_find_piece(rv_heap_memory *memory, const rv_spead_packet *packet,
                             uint64_t destination, rv_piece *piece);

#endif
