/* A bad network on demand: drops, delays and repeats packets, the same way for the same seed. */
#ifndef RV_REPLAY_FAULTS_H
#define RV_REPLAY_FAULTS_H

#include "base/sender.h"

enum { RV_MAX_DELAY_PACKETS = 8 };

typedef struct {
    double drop, reorder, duplicate; /* the chance for each packet */
    uint64_t seed;
} rv_fault_options;

typedef struct {
    int n_to_pass; /* before it is sent; 0 when the place is free */
    int address;
    size_t bytes;
    uint8_t data[RV_MAX_DATAGRAM_BYTES];
} rv_held_packet;

/* Start it zeroed, but for the first two members. */
typedef struct {
    rv_fault_options options;
    rv_sender *sender;
    int64_t n_offered, n_dropped, n_reordered, n_duplicated;
    rv_held_packet held[RV_MAX_DELAY_PACKETS];
} rv_faults;

/* As rv_sender_put. */
rv_status rv_faults_put(rv_faults *faults, const rv_datagram *packet, rv_error *err);

/* Puts the packets that are still held back. */
rv_status rv_faults_drain(rv_faults *faults, rv_error *err);

#endif
