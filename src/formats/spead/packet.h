/* One SPEAD packet: a header, item pointers and a piece of a heap's payload. */
#ifndef RV_FORMATS_SPEAD_PACKET_H
#define RV_FORMATS_SPEAD_PACKET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    RV_SPEAD_MAGIC = 0x53,
    RV_SPEAD_VERSION = 4,
    RV_SPEAD_MAX_PACKET_BYTES = 65535,
    RV_SPEAD_STOP = 2, /* a value of RV_ITEM_CONTROL */
};

enum {
    RV_ITEM_NULL = 0,
    RV_ITEM_COUNTER = 1,
    RV_ITEM_HEAP_BYTES = 2,
    RV_ITEM_OFFSET = 3,
    RV_ITEM_LENGTH = 4,
    RV_ITEM_DESCRIPTOR = 5,
    RV_ITEM_CONTROL = 6,
    RV_ITEM_NAME = 0x10, /* this and the next five lie inside a descriptor */
    RV_ITEM_DESCRIPTION = 0x11,
    RV_ITEM_SHAPE = 0x12,
    RV_ITEM_FORMAT = 0x13,
    RV_ITEM_DESCRIBED = 0x14,
    RV_ITEM_NUMPY = 0x15,
    RV_ITEM_TIMESTAMP = 0x1600,
    RV_ITEM_XENG_RAW = 0x1800,
    RV_ITEM_FENG_ID = 0x4101,
    RV_ITEM_FREQUENCY = 0x4103,
    RV_ITEM_FENG_RAW = 0x4300,
};

/* A number that the packet does not give is -1. */
typedef struct {
    const uint8_t *start, *payload;
    size_t bytes; /* of the whole packet */
    int n_items, value_bits;

    int64_t counter, heap_bytes, offset, length, control;
    int64_t timestamp, feng_id, frequency;
    int64_t feng_raw, xeng_raw, descriptor; /* where in the heap they start; the first descriptor */
} rv_spead_packet;

typedef enum {
    RV_SPEAD_GOOD,
    RV_SPEAD_FOREIGN, /* not SPEAD at all */
    RV_SPEAD_SHORT,   /* runs past `size`; `bytes` is the least that it needs */
    RV_SPEAD_MALFORMED,
} rv_spead_verdict;

rv_spead_verdict rv_spead_parse(const uint8_t *data, size_t size, rv_spead_packet *packet);

/* Reads the shape of item `id` from the descriptors in a good packet. Gives the number of axes,
 * or 0 if the packet has no whole descriptor of it with a fixed shape of at most four axes. */
int rv_spead_shape(const rv_spead_packet *packet, int id, int64_t shape[4]);

#endif
