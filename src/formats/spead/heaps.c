#include "formats/spead/heaps.h"

#include "base/arith.h"
#include "base/text.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>

enum {
    WORD_BYTES = 8,
    VALUE_BYTES = 6,
    COUNTER_AT = 8, /* where begin_packet puts these pointers */
    OFFSET_AT = 24,
    LENGTH_AT = 32,
    N_COMMON_POINTERS = 4,
};

static uint8_t *put_word(uint8_t *at, uint64_t word)
{
    word = htobe64(word);
    memcpy(at, &word, sizeof word);
    return at + sizeof word;
}

static uint8_t *put_addressed(uint8_t *at, int id, size_t offset)
{
    return put_word(at, (uint64_t)id << 48 | offset);
}

static uint8_t *put_immediate(uint8_t *at, int id, int64_t value)
{
    uint64_t low = (uint64_t)value & (RV_SPEAD_VALUE_LIMIT - 1);
    return put_word(at, (uint64_t)1 << 63 | (uint64_t)id << 48 | low);
}

/* Starts a packet that holds a whole heap. The caller adds `n_items` pointers at the result. */
static uint8_t *begin_packet(uint8_t *at, int n_items, int64_t counter, size_t heap_bytes)
{
    const uint8_t header[WORD_BYTES] = {RV_SPEAD_MAGIC, RV_SPEAD_VERSION, WORD_BYTES - VALUE_BYTES,
                                        VALUE_BYTES, [7] = (uint8_t)(N_COMMON_POINTERS + n_items)};
    memcpy(at, header, sizeof header);
    at = put_immediate(at + sizeof header, RV_ITEM_COUNTER, counter);
    at = put_immediate(at, RV_ITEM_HEAP_BYTES, (int64_t)heap_bytes);
    at = put_immediate(at, RV_ITEM_OFFSET, 0);
    return put_immediate(at, RV_ITEM_LENGTH, (int64_t)heap_bytes);
}

void rv_heap_cut(rv_heap_cutter *cutter, const rv_heap *heap, int address, size_t packet_bytes)
{
    bool is_feng = heap->feng_id >= 0;
    uint8_t *at = begin_packet(cutter->header, is_feng ? 4 : 3, heap->counter, heap->bytes);
    at = put_immediate(at, RV_ITEM_TIMESTAMP, heap->timestamp);
    if (is_feng)
        at = put_immediate(at, RV_ITEM_FENG_ID, heap->feng_id);
    at = put_immediate(at, RV_ITEM_FREQUENCY, heap->frequency);
    at = put_addressed(at, is_feng ? RV_ITEM_FENG_RAW : RV_ITEM_XENG_RAW, 0);
    cutter->packet =
        (rv_datagram){address, cutter->header, heap->payload, (size_t)(at - cutter->header), 0};
    cutter->offset = 0;
    cutter->heap_bytes = heap->bytes;
    cutter->packet_bytes = packet_bytes;
}

const rv_datagram *rv_heap_next_packet(rv_heap_cutter *cutter)
{
    rv_datagram *packet = &cutter->packet;
    packet->payload += packet->payload_bytes;
    cutter->offset += packet->payload_bytes;
    packet->payload_bytes = RV_MIN(cutter->packet_bytes, cutter->heap_bytes - cutter->offset);
    put_immediate(cutter->header + OFFSET_AT, RV_ITEM_OFFSET, (int64_t)cutter->offset);
    put_immediate(cutter->header + LENGTH_AT, RV_ITEM_LENGTH, (int64_t)packet->payload_bytes);
    return packet->payload_bytes ? packet : NULL;
}

typedef struct {
    int id;
    const char *name, *description;
    const char *numpy_type; /* NULL for an immediate, which is one unsigned number of 48 bits */
    int n_axes;
    int64_t shape[4];
} item;

static const item TIMESTAMP = {RV_ITEM_TIMESTAMP, "timestamp",
                               .description = "ADC samples from the sync time to the first sample"};
static const item FREQUENCY = {RV_ITEM_FREQUENCY, "frequency",
                               .description = "Number of the heap's first channel"};
static const item FENG_ID = {RV_ITEM_FENG_ID, "feng_id",
                             .description = "Index of the antenna in the array"};

/* Writes a descriptor, which is itself a packet, and gives its end. */
static uint8_t *put_descriptor(uint8_t *at, const item *it)
{
    static const uint8_t u48[] = {'u', 0, 48};
    uint8_t shape[4 * (1 + VALUE_BYTES)];
    char numpy[160] = "";
    if (it->numpy_type)
        rv_append(numpy, sizeof numpy, "{'descr': '%s', 'fortran_order': False, 'shape': (",
                  it->numpy_type);
    size_t shape_bytes = 0;
    for (int axis = 0; axis < RV_MIN(it->n_axes, RV_COUNT(it->shape)); axis++) {
        uint8_t word[WORD_BYTES]; /* ends with a zero flag, for a fixed axis, and the length */
        put_word(word, (uint64_t)it->shape[axis]);
        memcpy(shape + shape_bytes, word + 1, 1 + VALUE_BYTES);
        shape_bytes += 1 + VALUE_BYTES;
        rv_append(numpy, sizeof numpy, "%" PRId64 "%s", it->shape[axis],
                  axis + 1 < it->n_axes ? ", " : ")}");
    }
    const struct {
        int id;
        const void *data;
        size_t bytes;
    } fields[] = {
        {RV_ITEM_NAME, it->name, strlen(it->name)},
        {RV_ITEM_DESCRIPTION, it->description, strlen(it->description)},
        {RV_ITEM_FORMAT, u48, it->numpy_type ? 0 : sizeof u48},
        {RV_ITEM_SHAPE, shape, shape_bytes},
        {RV_ITEM_NUMPY, numpy, strlen(numpy)},
    };
    int n_fields = RV_COUNT(fields) - !it->numpy_type;
    size_t bytes = 0;
    for (int i = 0; i < n_fields; i++)
        bytes += fields[i].bytes;
    at = put_immediate(begin_packet(at, 1 + n_fields, 1, bytes), RV_ITEM_DESCRIBED, it->id);
    uint8_t *payload = at + (size_t)n_fields * WORD_BYTES, *end = payload;
    for (int i = 0; i < n_fields; i++) {
        at = put_addressed(at, fields[i].id, (size_t)(end - payload));
        end = mempcpy(end, fields[i].data, fields[i].bytes);
    }
    return end;
}

static void describe(rv_notice *notice, const item *items, int n_items)
{
    uint8_t *at = begin_packet(notice->data, n_items, 0, 0);
    uint8_t *payload = at + (size_t)n_items * WORD_BYTES, *end = payload;
    for (int i = 0; i < n_items; i++) {
        at = put_addressed(at, RV_ITEM_DESCRIPTOR, (size_t)(end - payload));
        end = put_descriptor(end, &items[i]);
    }
    begin_packet(notice->data, n_items, 0,
                 (size_t)(end - payload)); /* now that the size is known */
    notice->bytes = (size_t)(end - notice->data);
}

void rv_notice_feng_descriptors(rv_notice *notice, int n_chans, int n_spectra)
{
    const char *text = "Voltages by channel, spectrum, polarisation, and real or imaginary part";
    item raw = {RV_ITEM_FENG_RAW, "feng_raw", text, "|i1", 4, {n_chans, n_spectra, 2, 2}};
    describe(notice, (item[]){TIMESTAMP, FENG_ID, FREQUENCY, raw}, 4);
}

void rv_notice_xeng_descriptors(rv_notice *notice, int n_chans, int64_t n_products)
{
    const char *text = "Sums by channel, product, and real or imaginary part";
    const char *type = BYTE_ORDER == LITTLE_ENDIAN ? "<i4" : ">i4";
    item raw = {RV_ITEM_XENG_RAW, "xeng_raw", text, type, 3, {n_chans, n_products, 2}};
    describe(notice, (item[]){TIMESTAMP, FREQUENCY, raw}, 3);
}

/* As spead2 sends it: a heap may not be empty, so it has one byte of padding. */
void rv_notice_stop(rv_notice *notice)
{
    uint8_t *at = begin_packet(notice->data, 2, 0, 1);
    at = put_addressed(put_immediate(at, RV_ITEM_CONTROL, RV_SPEAD_STOP), RV_ITEM_NULL, 0);
    *at++ = 0;
    notice->bytes = (size_t)(at - notice->data);
}

rv_status rv_notice_send(rv_notice *notice, int64_t counter, rv_sender *sender, int n_addresses,
                         rv_error *err)
{
    put_immediate(notice->data + COUNTER_AT, RV_ITEM_COUNTER, counter);
    RV_TRY(rv_sender_flush(sender, err));
    for (int i = 0; i < n_addresses; i++)
        RV_TRY(rv_sender_put(sender,
                             &(rv_datagram){i, notice->data, notice->data, notice->bytes, 0}, err));
    return rv_sender_flush(sender, err);
}

static bool came_in_heaps(const rv_axes *axes)
{
    return axes->obs->heaps.heap_samples > 0;
}

rv_numbering rv_numbering_of(const rv_axes *axes)
{
    const rv_obs *obs = axes->obs;
    rv_numbering n = {.first_sample = axes->origin, .total_chans = 1};
    for (int a = 0; a < axes->n_antennas; a++)
        n.n_feng_ids = RV_MAX(n.n_feng_ids, rv_feng_id(axes, a) + 1);
    if (came_in_heaps(axes)) {
        n.first_sample = obs->spans[0].first;
        n.sample_ticks = obs->heaps.sample_ticks;
        n.first_ticks = obs->heaps.origin_ticks + n.first_sample * n.sample_ticks;
        n.total_chans = obs->heaps.total_chans;
        return n;
    }
    /* An F-engine makes a power of two of channels, from twice as many real samples. */
    while (n.total_chans < (int64_t)obs->n_bands * obs->n_chans && n.total_chans < 1 << 30)
        n.total_chans *= 2;
    n.sample_ticks = 2 * (int64_t)n.total_chans;
    return n;
}

int rv_feng_id(const rv_axes *axes, int antenna)
{
    return came_in_heaps(axes) ? rv_axes_antenna(axes, antenna)->number : antenna;
}

int rv_first_channel(const rv_axes *axes, int band)
{
    int index = axes->bands[band];
    return came_in_heaps(axes) ? axes->obs->bands[index].id : index * axes->obs->n_chans;
}
