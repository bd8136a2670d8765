/* A capture does not mark where its records start, so each thread guesses the first in its part of
 * the file. A part is used only if reading from the beginning arrives exactly at one of its
 * records. Whatever the parts do not cover is read in turn, so a wrong guess costs only time. */
#include "formats/spead/lookahead.h"

#include "base/arith.h"
#include "base/infile.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    PART_BYTES = 8 << 20,
    MAX_RECORDS = 1 << 14,
    OVERLAP_BYTES = 32 << 10, /* holds the start of a packet, unless other traffic comes between */
    KEPT_BYTES = 128 << 10,
    MAX_THREADS = 16, /* more would wait for the one that takes the records */
};

typedef struct {
    rv_record record;
    int64_t end;
} entry;

typedef struct {
    const rv_lookahead *reader;
    int64_t number;
    pthread_t thread;
    bool running;

    int64_t position; /* of entry `n_taken` */
    int n_entries, n_taken;
    entry entries[MAX_RECORDS];
    uint8_t kept[KEPT_BYTES];
} part;

struct rv_lookahead {
    const char *path;
    int fd;
    int64_t size;
    int64_t lead; /* from the start of a record to that of its packet */

    rv_capture *capture;
    bool capture_is_behind, has_jumped;
    int64_t position;

    part *parts; /* part k, from 1, is at k % n_parts */
    int n_parts;
    int64_t number; /* of the part that `position` is in */
    part *current;
};

/* Where the first thing that looks like a packet starts, from `from` on; or -1. */
static int64_t find_packet(const rv_lookahead *reader, int64_t from)
{
    uint8_t bytes[OVERLAP_BYTES];
    size_t size = (size_t)RV_MIN(reader->size - from, OVERLAP_BYTES);
    if (rv_infile_read(reader->fd, reader->path, bytes, size, from, &(rv_error){""}) != RV_OK)
        return -1;
    rv_spead_packet packet;
    for (size_t at = 0; at < size; at++)
        if (bytes[at] == RV_SPEAD_MAGIC &&
            rv_spead_parse(bytes + at, size - at, &packet) == RV_SPEAD_GOOD)
            return from + (int64_t)at;
    return -1;
}

/* Stops short at the end or at any trouble, which reading in turn then meets and reports. */
static void read_records(part *p, rv_capture *capture)
{
    int64_t end = (p->number + 1) * PART_BYTES + OVERLAP_BYTES, at = p->position;
    size_t n_kept = 0;
    rv_error ignored;
    for (entry *e = p->entries; at < end && p->n_entries < MAX_RECORDS; e++, p->n_entries++) {
        rv_spead_packet *packet = &e->record.packet;
        if (rv_capture_next(capture, &e->record, &ignored) != RV_OK ||
            e->record.kind == RV_RECORD_END || rv_capture_damage(capture))
            return;
        at = e->end = rv_capture_tell(capture);
        if (e->record.kind != RV_RECORD_PACKET || packet->descriptor < 0) {
            packet->start = packet->payload = NULL;
            continue;
        }
        if (n_kept + packet->bytes > KEPT_BYTES)
            return;
        packet->payload = p->kept + n_kept + (packet->payload - packet->start);
        packet->start = memcpy(p->kept + n_kept, packet->start, packet->bytes);
        n_kept += packet->bytes;
    }
}

static void *read_part(void *argument)
{
    part *p = argument;
    rv_capture *capture = NULL;
    rv_error ignored;
    p->position = find_packet(p->reader, p->number * PART_BYTES) - p->reader->lead;
    if (p->position > 0 && rv_capture_open(&capture, p->reader->path, &ignored) == RV_OK &&
        rv_capture_seek(capture, p->position, &ignored) == RV_OK)
        read_records(p, capture);
    rv_capture_close(capture);
    return NULL;
}

static void await_part(part *p)
{
    if (p->running)
        pthread_join(p->thread, NULL);
    p->running = false;
}

static void start_part(rv_lookahead *reader, int64_t number)
{
    part *p = &reader->parts[number % reader->n_parts];
    p->reader = reader;
    p->number = number;
    p->n_entries = p->n_taken = 0;
    p->running =
        number * PART_BYTES < reader->size && pthread_create(&p->thread, NULL, read_part, p) == 0;
}

/* Learns from the first packet how it is framed. */
static void start_parts(rv_lookahead *reader, int64_t record_start)
{
    int64_t packet_start = find_packet(reader, record_start);
    reader->lead = RV_MAX(packet_start - record_start, 0);
    reader->number = record_start / PART_BYTES;
    for (int i = 1; i < reader->n_parts; i++)
        start_part(reader, reader->number + i);
}

/* The entry that starts at the position, or NULL. */
static const entry *take_entry(rv_lookahead *reader)
{
    part *p = reader->current;
    while ((!p || p->n_taken == p->n_entries) && reader->position / PART_BYTES > reader->number) {
        start_part(reader, reader->number + reader->n_parts);
        p = reader->current = &reader->parts[++reader->number % reader->n_parts];
        await_part(p);
    }
    while (p && p->n_taken < p->n_entries && p->position <= reader->position) {
        const entry *e = &p->entries[p->n_taken++];
        bool is_next = p->position == reader->position;
        p->position = e->end;
        if (is_next)
            return e;
    }
    return NULL;
}

rv_status rv_lookahead_open(rv_lookahead **out, const char *path, int n_threads, rv_error *err)
{
    rv_lookahead *reader = *out = malloc(sizeof *reader);
    if (!reader)
        return rv_out_of_memory(err);
    *reader = (rv_lookahead){path, .fd = -1, .lead = -1};
    RV_TRY(rv_infile_open(path, &reader->fd, &reader->size, err));
    RV_TRY(rv_capture_open(&reader->capture, path, err));
    reader->position = rv_capture_tell(reader->capture);
    if (n_threads == 1 || reader->size <= PART_BYTES)
        return RV_OK;
    reader->n_parts = RV_MIN(n_threads, MAX_THREADS) + 1;
    reader->parts = calloc((size_t)reader->n_parts, sizeof *reader->parts);
    return reader->parts ? RV_OK : rv_out_of_memory(err);
}

/* A pcapng file may add an interface on the way, of which a reader that jumped knows nothing.
 * So damage short of the end is believed only from one that has come through every record. */
static rv_status read_in_turn(rv_lookahead *reader, rv_record *record, rv_error *err)
{
    if (reader->capture_is_behind)
        RV_TRY(rv_capture_seek(reader->capture, reader->position, err));
    reader->has_jumped |= reader->capture_is_behind;
    reader->capture_is_behind = false;
    RV_TRY(rv_capture_next(reader->capture, record, err));
    if (!reader->has_jumped || !rv_capture_damage(reader->capture) ||
        reader->size - reader->position <= RV_SPEAD_MAX_PACKET_BYTES)
        return RV_OK;
    reader->has_jumped = false;
    rv_capture_close(reader->capture);
    RV_TRY(rv_capture_open(&reader->capture, reader->path, err));
    for (int64_t at = 0; at < reader->position && record->kind != RV_RECORD_END;) {
        at = rv_capture_tell(reader->capture);
        RV_TRY(rv_capture_next(reader->capture, record, err));
    }
    return RV_OK;
}

rv_status rv_lookahead_next(rv_lookahead *reader, rv_record *record, rv_error *err)
{
    const entry *e = reader->lead >= 0 && !rv_lookahead_damage(reader) ? take_entry(reader) : NULL;
    if (e) {
        *record = e->record;
        reader->position = e->end;
        reader->capture_is_behind = true;
        return RV_OK;
    }
    RV_TRY(read_in_turn(reader, record, err));
    if (reader->parts && reader->lead < 0 && record->kind == RV_RECORD_PACKET)
        start_parts(reader, reader->position);
    reader->position = rv_capture_tell(reader->capture);
    return RV_OK;
}

int64_t rv_lookahead_tell(const rv_lookahead *reader)
{
    return reader->position;
}

const char *rv_lookahead_damage(const rv_lookahead *reader)
{
    return rv_capture_damage(reader->capture);
}

void rv_lookahead_close(rv_lookahead *reader)
{
    if (!reader)
        return;
    for (int i = 0; reader->parts && i < reader->n_parts; i++)
        await_part(&reader->parts[i]);
    if (reader->fd >= 0)
        close(reader->fd);
    rv_capture_close(reader->capture);
    free(reader->parts);
    free(reader);
}
