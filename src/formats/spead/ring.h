/* The heap times between the thread that receives live pieces and the workers that read blocks.
 *
 * A time closes when its heaps are complete, or when every stream is more than the window ahead of
 * it. Open times belong to the receiver and closed ones to the readers. When the ring is full the
 * receiver waits, so that overload shows as the kernel's drops. */
#ifndef RV_FORMATS_SPEAD_RING_H
#define RV_FORMATS_SPEAD_RING_H

#include "formats/spead/store.h"

#include <pthread.h>

typedef struct {
    int64_t n_bytes;
    int64_t completed; /* the last time that closed here with nothing lost */
} rv_ring_slot;

typedef struct {
    rv_store store;
    int64_t n_slots, first_time, time_bytes;
    int window;

    /* The receiver's. */
    rv_ring_slot *slots;
    int64_t open_from, newest, stream_newest[RV_MAX_STREAMS];
    int64_t room_until;

    pthread_mutex_t lock; /* of all that follows */
    pthread_cond_t changed;
    int64_t read_until, closed_until, next_sample;
    bool ended, abandoned;
} rv_ring;

size_t rv_ring_bytes(const rv_heap_layout *layout, int window);

/* Reading will start at `first_sample`. Free a zeroed `ring` even on failure. */
rv_status rv_ring_init(rv_ring *ring, const rv_heap_layout *layout, int window,
                       int64_t first_sample, rv_error *err);

/* The next three are for the receiver. A piece from before the first sample is RV_PACKET_OTHER. */
rv_packet_fate rv_ring_put(rv_ring *ring, const rv_piece *piece, rv_heap_place place);

/* Closes the times that are due, or with `all` every one that has begun. */
void rv_ring_close(rv_ring *ring, bool all);

/* Forgets the newest times, as far back as they are incomplete: they were still arriving. */
void rv_ring_cut_short(rv_ring *ring);

/* Closes all, and lets reads fall short. */
void rv_ring_end(rv_ring *ring);

/* Waits until all earlier samples have been read, and then for its own. */
rv_status rv_ring_read(rv_ring *ring, rv_span samples, rv_block *block, rv_error *err);

/* Tells the receiver that nothing more will be read. */
void rv_ring_abandon(rv_ring *ring);

void rv_ring_free(rv_ring *ring);

#endif
