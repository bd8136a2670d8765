/* The SPEAD packets in a capture: pcap, pcapng, or bare packets end to end. */
#ifndef RV_FORMATS_SPEAD_CAPTURE_H
#define RV_FORMATS_SPEAD_CAPTURE_H

#include "base/error.h"
#include "formats/spead/packet.h"

/* What a record of the capture turned out to be. */
typedef enum {
    RV_RECORD_PACKET,
    RV_RECORD_FOREIGN,   /* other traffic */
    RV_RECORD_MALFORMED, /* breaks the rules of SPEAD, or is a damaged stretch of a raw file */
    RV_RECORD_FRAGMENT,  /* of an IP datagram */
    RV_RECORD_CUT,       /* by the snapshot length or by the end of the file */
    RV_RECORD_END,
} rv_record_kind;

typedef struct {
    rv_record_kind kind;
    rv_spead_packet packet; /* of RV_RECORD_PACKET, until the next record is read */
    double arrival_s;       /* Unix time, or 0 if the capture has none */
    uint32_t address;       /* IPv4 destination in host order, or 0 */
    uint16_t port;
} rv_record;

static inline uint64_t rv_destination_of(const rv_record *record)
{
    return (uint64_t)record->address << 16 | record->port;
}

typedef struct rv_capture rv_capture;

/* Whether a file starts as a capture does. */
bool rv_capture_claims(const char *path);

/* `path` must outlive the capture. Sets `*out` even on failure. */
rv_status rv_capture_open(rv_capture **out, const char *path, rv_error *err);

/* A record that cannot be read ends the capture: it is RV_RECORD_CUT, and the next is
 * RV_RECORD_END. Only the system's own errors fail. */
rv_status rv_capture_next(rv_capture *capture, rv_record *record, rv_error *err);

/* When it was opened. */
int64_t rv_capture_size(const rv_capture *capture);

/* Where the next record starts, for rv_capture_seek on any handle of the same file. */
int64_t rv_capture_tell(const rv_capture *capture);
rv_status rv_capture_seek(rv_capture *capture, int64_t position, rv_error *err);

/* Why the capture ended before its file did, or NULL. */
const char *rv_capture_damage(const rv_capture *capture);

/* Accepts NULL. */
void rv_capture_close(rv_capture *capture);

#endif
