#include "formats/spead/ring.h"

#include "base/arith.h"
#include "base/memory.h"

#include <stdlib.h>

enum {
    SKEW_BYTES = 2 << 20, /* that one socket may be read ahead of another */
    LEAST_BYTES = 96 << 20,
    MOST_SPARE_SLOTS = 4096,
};

static int64_t count_slots(const rv_heap_layout *l, int window)
{
    int64_t stream_bytes = (int64_t)rv_store_bytes(l, 1, 1);
    int64_t skew = RV_MIN(SKEW_BYTES / stream_bytes, MOST_SPARE_SLOTS);
    int64_t least = RV_MIN(LEAST_BYTES / stream_bytes / l->n_streams, MOST_SPARE_SLOTS);
    return RV_MAX(2 * (window + 2 + skew), least);
}

size_t rv_ring_bytes(const rv_heap_layout *l, int window)
{
    return rv_store_bytes(l, l->n_streams, count_slots(l, window));
}

rv_status rv_ring_init(rv_ring *ring, const rv_heap_layout *l, int window, int64_t first_sample,
                       rv_error *err)
{
    int64_t first = rv_heap_layout_times(l, (rv_span){first_sample, first_sample + 1}).first;
    *ring = (rv_ring){.n_slots = count_slots(l, window),
                      .first_time = first,
                      .time_bytes = (int64_t)l->heap_bytes * l->n_streams * l->n_columns,
                      .window = window,
                      .open_from = first,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .changed = PTHREAD_COND_INITIALIZER,
                      .room_until = first,
                      .read_until = first,
                      .closed_until = first,
                      .next_sample = first_sample};
    ring->store.data = rv_buffer_new(rv_ring_bytes(l, window));
    ring->slots = calloc((size_t)ring->n_slots, sizeof *ring->slots);
    if (!ring->store.data || !ring->slots)
        return rv_out_of_memory(err);
    ring->store = rv_store_in(ring->store.data, l, l->n_streams, ring->n_slots);
    for (int64_t i = 0; i < ring->n_slots; i++)
        ring->slots[i].completed = first - 1;
    return RV_OK;
}

static int64_t slot_of(const rv_ring *ring, int64_t time)
{
    return (time - ring->first_time) % ring->n_slots;
}

static void close_until(rv_ring *ring, int64_t due)
{
    int64_t before = ring->open_from;
    for (;; ring->open_from++) {
        rv_ring_slot *slot = &ring->slots[slot_of(ring, ring->open_from)];
        if (slot->n_bytes == ring->time_bytes)
            slot->completed = ring->open_from;
        else if (ring->open_from >= due)
            break;
        slot->n_bytes = 0;
    }
    if (ring->open_from == before)
        return;
    pthread_mutex_lock(&ring->lock);
    ring->closed_until = ring->open_from;
    pthread_cond_broadcast(&ring->changed);
    pthread_mutex_unlock(&ring->lock);
}

void rv_ring_close(rv_ring *ring, bool all)
{
    int64_t slowest = ring->newest;
    for (int stream = 0; stream < ring->store.n_streams; stream++)
        slowest = RV_MIN(slowest, ring->stream_newest[stream]);
    /* A stream that has fallen silent holds the others back by at most half the ring. */
    close_until(ring, all ? ring->newest + 1
                          : RV_MAX(slowest - ring->window, ring->newest - ring->n_slots / 2));
}

static bool await_room(rv_ring *ring, int64_t time)
{
    pthread_mutex_lock(&ring->lock);
    while (time >= (ring->room_until = ring->read_until + ring->n_slots) && !ring->abandoned)
        pthread_cond_wait(&ring->changed, &ring->lock);
    pthread_mutex_unlock(&ring->lock);
    return time < ring->room_until;
}

rv_packet_fate rv_ring_put(rv_ring *ring, const rv_piece *piece, rv_heap_place place)
{
    if (place.time > ring->stream_newest[place.stream]) {
        ring->stream_newest[place.stream] = place.time;
        ring->newest = RV_MAX(ring->newest, place.time);
        rv_ring_close(ring, false);
    }
    if (place.time < ring->first_time)
        return ring->first_time > 0 ? RV_PACKET_OTHER : RV_PACKET_LATE;
    int64_t slot = slot_of(ring, place.time);
    if (place.time < ring->open_from)
        return ring->slots[slot].completed == place.time ? RV_PACKET_DUPLICATE : RV_PACKET_LATE;
    if (place.time >= ring->room_until && !await_room(ring, place.time))
        return RV_PACKET_OTHER;
    uint32_t n_new = rv_store_put(
        &ring->store, rv_store_index(&ring->store, slot, place.stream, place.column), piece);
    ring->slots[slot].n_bytes += n_new;
    return n_new ? RV_PACKET_USED : RV_PACKET_DUPLICATE;
}

static void announce(rv_ring *ring, bool *flag)
{
    pthread_mutex_lock(&ring->lock);
    *flag = true;
    pthread_cond_broadcast(&ring->changed);
    pthread_mutex_unlock(&ring->lock);
}

void rv_ring_cut_short(rv_ring *ring)
{
    while (ring->newest >= ring->open_from &&
           ring->slots[slot_of(ring, ring->newest)].n_bytes < ring->time_bytes)
        ring->newest--;
}

void rv_ring_end(rv_ring *ring)
{
    rv_ring_close(ring, true);
    announce(ring, &ring->ended);
}

void rv_ring_abandon(rv_ring *ring)
{
    announce(ring, &ring->abandoned);
}

rv_status rv_ring_read(rv_ring *ring, rv_span samples, rv_block *block, rv_error *err)
{
    const rv_heap_layout *l = ring->store.layout;
    rv_span times = rv_heap_layout_times(l, samples);
    rv_status st = RV_OK;
    int64_t n_read = 0;
    rv_store_shape_block(&ring->store, 0, block);
    pthread_mutex_lock(&ring->lock);
    while (ring->next_sample != samples.first)
        pthread_cond_wait(&ring->changed, &ring->lock);
    for (int64_t time = times.first; time < times.end; time++) {
        while (time >= ring->closed_until && !ring->ended)
            pthread_cond_wait(&ring->changed, &ring->lock);
        if (time >= ring->closed_until)
            break;
        pthread_mutex_unlock(&ring->lock);
        int64_t at = l->first_sample + time * l->heap_samples - samples.first;
        bool finished = at + l->heap_samples <= block->n_samples;
        n_read = RV_MIN(at + l->heap_samples, block->n_samples);
        if (st == RV_OK)
            st = rv_store_turn(&ring->store, slot_of(ring, time), at, block, err);
        if (finished)
            rv_store_empty_time(&ring->store, slot_of(ring, time));
        pthread_mutex_lock(&ring->lock);
        /* Only a receiver that has run out of room needs waking. */
        if (ring->closed_until - ring->read_until >= ring->n_slots / 2 - 1)
            pthread_cond_broadcast(&ring->changed);
        ring->read_until = time + finished;
    }
    ring->next_sample = samples.end;
    pthread_cond_broadcast(&ring->changed);
    pthread_mutex_unlock(&ring->lock);
    block->n_samples = n_read;
    return st;
}

void rv_ring_free(rv_ring *ring)
{
    free(ring->store.data);
    free(ring->slots);
}
