/* Sends UDP datagrams to an endpoint, in batches and on a schedule. One thread at a time. */
#ifndef RV_BASE_SENDER_H
#define RV_BASE_SENDER_H

#include "base/endpoint.h"

#include <stddef.h>

enum { RV_MAX_DATAGRAM_BYTES = 9200 };

typedef struct {
    rv_endpoint to;
    const char *interface; /* for multicast, or NULL for the routing table's choice */
    int ttl;               /* 0 for the system's, which is 1 for multicast */
    bool no_offload;       /* never leave it to the kernel to cut a batch into datagrams */
} rv_route;

/* A header and a payload, of at most RV_MAX_DATAGRAM_BYTES together. */
typedef struct {
    int address; /* an index into the endpoint */
    const uint8_t *header, *payload;
    size_t header_bytes, payload_bytes;
} rv_datagram;

typedef struct rv_sender rv_sender;

/* Sends nothing yet. Sets `*out` even on failure. */
rv_status rv_sender_open(rv_sender **out, const rv_route *route, rv_error *err);

/* Copies the datagram into the batch, sending the batch first if it does not fit. */
rv_status rv_sender_put(rv_sender *sender, const rv_datagram *datagram, rv_error *err);

rv_status rv_sender_flush(rv_sender *sender, rv_error *err);

/* Starts the schedule afresh from now. */
void rv_sender_start_clock(rv_sender *sender);

/* Says that what was put since the last call should take `seconds`, and waits once that adds up
 * to a burst. Time lost in a stall is made up at twice the pace, not all at once. */
rv_status rv_sender_pace(rv_sender *sender, double seconds, rv_error *err);

/* Whether segmentation offload is in use. It is given up when the kernel or the route refuses. */
bool rv_sender_offloads(const rv_sender *sender);

/* Discards what was not flushed. Accepts NULL. */
void rv_sender_close(rv_sender *sender);

#endif
