/* Writes SPEAD-64-48 heaps, and numbers any observation as MeerKAT's engines would. */
#ifndef RV_FORMATS_SPEAD_HEAPS_H
#define RV_FORMATS_SPEAD_HEAPS_H

#include "base/sender.h"
#include "formats/spead/packet.h"
#include "obs/axes.h"

#define RV_SPEAD_VALUE_LIMIT ((int64_t)1 << 48)

enum {
    RV_HEAP_MAX_HEADER_BYTES = 72,
    RV_DESCRIPTOR_INTERVAL_S = 5,
};

/* The items of an F-engine's heap or an X-engine's. */
typedef struct {
    int64_t counter, timestamp, frequency;
    int64_t feng_id; /* -1 makes it an X-engine's */
    const void *payload;
    size_t bytes;
} rv_heap;

/* Cuts a heap into packets, in order, each of which repeats every item pointer. */
typedef struct {
    rv_datagram packet;
    size_t offset, heap_bytes, packet_bytes;
    uint8_t header[RV_HEAP_MAX_HEADER_BYTES];
} rv_heap_cutter;

/* `packet_bytes` is of payload. */
void rv_heap_cut(rv_heap_cutter *cutter, const rv_heap *heap, int address, size_t packet_bytes);

/* The next packet, valid until the next call, or NULL after the last. */
const rv_datagram *rv_heap_next_packet(rv_heap_cutter *cutter);

/* A heap of one packet that goes to every address of a stream. */
typedef struct {
    uint8_t data[1400]; /* crosses any Ethernet whole */
    size_t bytes;
} rv_notice;

void rv_notice_feng_descriptors(rv_notice *notice, int n_chans, int n_spectra);
void rv_notice_xeng_descriptors(rv_notice *notice, int n_chans, int64_t n_products);
void rv_notice_stop(rv_notice *notice);

/* Sends it as heap number `counter`, and flushes. */
rv_status rv_notice_send(rv_notice *notice, int64_t counter, rv_sender *sender, int n_addresses,
                         rv_error *err);

/* Data that came in heaps keep their numbers. Other data count time from 0 at the origin of the
 * axes, their selected antennas from 0, and channels through all the recorded bands. */
typedef struct {
    int64_t first_sample, first_ticks; /* a sample that starts a heap, and its time stamp */
    int64_t sample_ticks;
    int total_chans;
    int n_feng_ids; /* one more than the highest */
} rv_numbering;

rv_numbering rv_numbering_of(const rv_axes *axes);

/* Of an antenna and a band of the axes. */
int rv_feng_id(const rv_axes *axes, int antenna);
int rv_first_channel(const rv_axes *axes, int band);

#endif
