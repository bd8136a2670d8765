#include "formats/spead/packet.h"

#include "base/arith.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

enum { WORD_BYTES = 8, MAX_AXES = 4 };

typedef struct {
    bool immediate;
    int64_t id, value;
} item;

static item item_at(const rv_spead_packet *packet, int index)
{
    uint64_t word;
    memcpy(&word, packet->start + WORD_BYTES * (size_t)(index + 1), sizeof word);
    word = be64toh(word);
    return (item){word >> 63, (int64_t)((word & INT64_MAX) >> packet->value_bits),
                  (int64_t)(word & (((uint64_t)1 << packet->value_bits) - 1))};
}

static void take_immediate(rv_spead_packet *packet, item it)
{
    switch (it.id) {
    case RV_ITEM_COUNTER: packet->counter = it.value; break;
    case RV_ITEM_HEAP_BYTES: packet->heap_bytes = it.value; break;
    case RV_ITEM_OFFSET: packet->offset = it.value; break;
    case RV_ITEM_LENGTH: packet->length = it.value; break;
    case RV_ITEM_CONTROL: packet->control = it.value; break;
    case RV_ITEM_TIMESTAMP: packet->timestamp = it.value; break;
    case RV_ITEM_FENG_ID: packet->feng_id = it.value; break;
    case RV_ITEM_FREQUENCY: packet->frequency = it.value; break;
    default: break;
    }
}

/* Takes the first pointers at once if they are in the F-engines' order. Gives how many. */
static int take_usual(rv_spead_packet *packet)
{
    enum { N = 8, BITS = 48, IMMEDIATE = 0x8000 };
    static const uint64_t tops[N] = {IMMEDIATE | RV_ITEM_COUNTER,   IMMEDIATE | RV_ITEM_HEAP_BYTES,
                                     IMMEDIATE | RV_ITEM_OFFSET,    IMMEDIATE | RV_ITEM_LENGTH,
                                     IMMEDIATE | RV_ITEM_TIMESTAMP, IMMEDIATE | RV_ITEM_FENG_ID,
                                     IMMEDIATE | RV_ITEM_FREQUENCY, RV_ITEM_FENG_RAW};
    if (packet->n_items < N || packet->value_bits != BITS)
        return 0;
    uint64_t values[N], all = 0;
    for (size_t i = 0; i < N; i++) {
        memcpy(&values[i], packet->start + WORD_BYTES * (i + 1), sizeof *values);
        all |= values[i] = be64toh(values[i]) ^ tops[i] << BITS;
    }
    if (all >> BITS)
        return 0;
    int64_t *places[N] = {&packet->counter,   &packet->heap_bytes, &packet->offset,
                          &packet->length,    &packet->timestamp,  &packet->feng_id,
                          &packet->frequency, &packet->feng_raw};
    for (size_t i = 0; i < N; i++)
        *places[i] = (int64_t)values[i];
    return N;
}

rv_spead_verdict rv_spead_parse(const uint8_t *data, size_t size, rv_spead_packet *packet)
{
    *packet =
        (rv_spead_packet){data, NULL, WORD_BYTES, 0, 0, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1};
    if (size < 2 || data[0] != RV_SPEAD_MAGIC || data[1] != RV_SPEAD_VERSION)
        return RV_SPEAD_FOREIGN;
    if (size < WORD_BYTES)
        return RV_SPEAD_SHORT;
    if (!data[2] || !data[3] || data[2] + data[3] != WORD_BYTES)
        return RV_SPEAD_MALFORMED;
    packet->value_bits = 8 * data[3];
    packet->n_items = data[6] << 8 | data[7];
    packet->bytes += WORD_BYTES * (size_t)packet->n_items;
    if (packet->bytes > size)
        return packet->bytes > RV_SPEAD_MAX_PACKET_BYTES ? RV_SPEAD_MALFORMED : RV_SPEAD_SHORT;

    for (int i = take_usual(packet); i < packet->n_items; i++) {
        item it = item_at(packet, i);
        if (it.id == RV_ITEM_NULL)
            continue;
        if (it.immediate)
            take_immediate(packet, it);
        else if (it.id == RV_ITEM_FENG_RAW)
            packet->feng_raw = it.value;
        else if (it.id == RV_ITEM_XENG_RAW)
            packet->xeng_raw = it.value;
        else if (it.id == RV_ITEM_DESCRIPTOR && packet->descriptor < 0)
            packet->descriptor = it.value;
    }
    if (packet->counter < 0 || packet->offset < 0 || packet->length < 0 ||
        packet->bytes + (size_t)packet->length > RV_SPEAD_MAX_PACKET_BYTES ||
        (packet->heap_bytes >= 0 && packet->offset + packet->length > packet->heap_bytes))
        return RV_SPEAD_MALFORMED;
    packet->payload = data + packet->bytes;
    packet->bytes += (size_t)packet->length;
    return packet->bytes > size ? RV_SPEAD_SHORT : RV_SPEAD_GOOD;
}

/* The bytes of an addressed item of a descriptor, which is a heap of one packet. */
static size_t find_field(const rv_spead_packet *descriptor, int id, const uint8_t **bytes)
{
    int64_t start = -1, end = descriptor->length;
    for (int i = 0; i < descriptor->n_items; i++) {
        item it = item_at(descriptor, i);
        if (!it.immediate && it.id == id)
            start = it.value;
        else if (!it.immediate && start >= 0 && it.value >= start)
            end = RV_MIN(end, it.value);
    }
    if (start < 0 || start >= end)
        return 0;
    *bytes = descriptor->payload + start;
    return (size_t)(end - start);
}

static int numpy_shape(const uint8_t *header, size_t size, int64_t shape[MAX_AXES])
{
    char text[256] = "";
    memcpy(text, header, RV_MIN(size, sizeof text - 1));
    char *at = strstr(text, "shape");
    at = at ? strchr(at, '(') : NULL;
    int n_axes = 0;
    for (; at && n_axes < MAX_AXES && *at != ')' && *at; n_axes++) {
        char *end;
        shape[n_axes] = strtoll(at + 1, &end, 10);
        if (end == at + 1)
            break;
        at = end + (*end == 'L');
    }
    return at && at[strspn(at, ", ")] == ')' ? n_axes : 0;
}

static int descriptor_shape(const rv_spead_packet *descriptor, int64_t shape[MAX_AXES])
{
    const uint8_t *bytes = NULL;
    size_t size = find_field(descriptor, RV_ITEM_NUMPY, &bytes);
    if (size)
        return numpy_shape(bytes, size, shape);
    size_t axis_bytes = 1 + (size_t)descriptor->value_bits / 8;
    size_t n_axes = find_field(descriptor, RV_ITEM_SHAPE, &bytes) / axis_bytes;
    for (size_t axis = 0; axis < n_axes; axis++, bytes += axis_bytes) {
        if (axis == MAX_AXES || bytes[0])
            return 0;
        shape[axis] = 0;
        for (size_t i = 1; i < axis_bytes; i++)
            shape[axis] = shape[axis] << 8 | bytes[i];
    }
    return (int)n_axes;
}

static bool describes(const rv_spead_packet *descriptor, int id)
{
    for (int i = 0; i < descriptor->n_items; i++) {
        item it = item_at(descriptor, i);
        if (it.immediate && it.id == RV_ITEM_DESCRIBED)
            return it.value == id;
    }
    return false;
}

int rv_spead_shape(const rv_spead_packet *packet, int id, int64_t shape[MAX_AXES])
{
    for (int i = 0; i < packet->n_items; i++) {
        item it = item_at(packet, i);
        int64_t at = it.value - packet->offset;
        rv_spead_packet descriptor;
        if (!it.immediate && it.id == RV_ITEM_DESCRIPTOR && at >= 0 && at < packet->length &&
            rv_spead_parse(packet->payload + at, (size_t)(packet->length - at), &descriptor) ==
                RV_SPEAD_GOOD &&
            describes(&descriptor, id))
            return descriptor_shape(&descriptor, shape);
    }
    return 0;
}
