/* The first pass through a recording's captures. */
#include "formats/spead/recording.h"

#include "base/arith.h"
#include "base/host.h"
#include "base/memory.h"
#include "formats/spead/facts.h"
#include "formats/spead/lookahead.h"
#include "formats/spead/spead.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

enum { MIN_SEGMENT_BYTES = 128 << 10, MAX_SEGMENTS = 1 << 16, DAMAGE_BYTES = 256 };

typedef struct {
    rv_spead_recording *rec;
    rv_survey survey;
    rv_heap_memory memory;
    int64_t segment_bytes;
    int n_threads;
    rv_fact whole; /* the survey is of all the files, so a change in one spoils the facts of each */

    /* A packet is late if its file has shown `window` newer time stamps since its own. */
    int64_t *newest, n_newest;
    int window;
} scanner;

static void check_lateness(scanner *s, int64_t timestamp)
{
    int64_t *last = &s->newest[(s->n_newest + s->window - 1) % s->window];
    /* One wild time stamp stays the newest, so a far older one starts afresh. */
    if (s->n_newest > 0 && timestamp < *last - ((int64_t)1 << 34))
        s->n_newest = 0;
    if (s->n_newest == 0 || timestamp > *last)
        s->newest[s->n_newest++ % s->window] = timestamp;
    else if (s->n_newest >= s->window && timestamp < s->newest[s->n_newest % s->window])
        s->rec->fates[RV_PACKET_LATE]++;
}

static rv_packet_fate scan_record(scanner *s, const rv_record *record, rv_segment *segment)
{
    static const rv_packet_fate fates[] = {[RV_RECORD_FOREIGN] = RV_PACKET_FOREIGN,
                                           [RV_RECORD_MALFORMED] = RV_PACKET_MALFORMED,
                                           [RV_RECORD_FRAGMENT] = RV_PACKET_FRAGMENTED,
                                           [RV_RECORD_CUT] = RV_PACKET_CUT};
    if (record->kind != RV_RECORD_PACKET)
        return fates[record->kind];
    rv_piece piece;
    rv_packet_fate fate =
        rv_find_piece(&s->memory, &record->packet, rv_destination_of(record), &piece);
    rv_survey_add(&s->survey, &record->packet, fate == RV_PACKET_USED ? &piece : NULL);
    if (fate != RV_PACKET_USED)
        return fate;
    segment->first_ticks = RV_MIN(segment->first_ticks, piece.timestamp);
    segment->last_ticks = RV_MAX(segment->last_ticks, piece.timestamp);
    segment->first_frequency = RV_MIN(segment->first_frequency, piece.frequency);
    segment->last_frequency = RV_MAX(segment->last_frequency, piece.frequency);
    s->rec->first_arrival_s = RV_MIN(s->rec->first_arrival_s, record->arrival_s);
    s->rec->last_arrival_s = RV_MAX(s->rec->last_arrival_s, record->arrival_s);
    check_lateness(s, piece.timestamp);
    return fate;
}

static rv_status scan_capture(scanner *s, rv_lookahead *capture, const char *path, rv_error *err)
{
    rv_spead_recording *rec = s->rec;
    rv_record record = {.kind = RV_RECORD_PACKET};
    s->n_newest = 0;
    while (record.kind != RV_RECORD_END) {
        rv_segment segment = {path, rv_lookahead_tell(capture), 0, 0, INT64_MAX, -1, INT_MAX, -1};
        for (int64_t bytes = 0; bytes < s->segment_bytes; segment.n_records++) {
            RV_TRY(rv_lookahead_next(capture, &record, err));
            if (record.kind == RV_RECORD_END)
                break;
            rv_packet_fate fate = scan_record(s, &record, &segment);
            rec->fates[fate]++;
            bytes += fate == RV_PACKET_USED ? (int64_t)record.packet.bytes : 0;
        }
        if (segment.last_ticks < 0)
            continue;
        if (!rv_grow(&rec->segments, rec->n_segments, sizeof segment))
            return rv_out_of_memory(err);
        segment.end = rv_lookahead_tell(capture);
        rec->segments[rec->n_segments++] = segment;
    }
    return RV_OK;
}

static rv_status read_file(scanner *s, const char *path, char damage[DAMAGE_BYTES], rv_error *err)
{
    rv_lookahead *capture;
    rv_status st = rv_lookahead_open(&capture, path, s->n_threads, err);
    if (st == RV_OK)
        st = scan_capture(s, capture, path, err);
    if (st == RV_OK && rv_lookahead_damage(capture))
        snprintf(damage, DAMAGE_BYTES, "%s", rv_lookahead_damage(capture));
    rv_lookahead_close(capture);
    return st;
}

static rv_status scan_file(scanner *s, const rv_input_file *file, rv_notes *notes, rv_error *err)
{
    rv_source *source = &s->rec->base;
    char damage[DAMAGE_BYTES] = "";
    size_t first = s->rec->n_segments;
    rv_fact fact = s->whole;
    rv_fact_given(&fact, (int64_t)source->n_files);
    if (source->n_files++ == 0)
        source->name = file->path;
    if (!rv_fact_recall(&fact))
        RV_TRY(read_file(s, file->path, damage, err));
    rv_spead_code_segments(&fact, s->rec, first, file);
    rv_fact_text(&fact, damage, sizeof damage);
    RV_TRY(rv_fact_end(&fact, err));
    if (*damage) {
        rv_note(notes, RV_WARNING, "%s: the capture ends early (%s). What comes before is used.",
                file->path, damage);
        source->cut_file = file->path;
    }
    return RV_OK;
}

static rv_status scan_files(scanner *s, const rv_inputs *inputs, bool insisted, rv_notes *notes,
                            rv_error *err)
{
    s->whole = rv_fact_about("SPEAD scan", NULL);
    rv_fact_given(&s->whole, s->window);
    for (rv_input_file *file = inputs->files; file < inputs->files + inputs->n_files; file++) {
        bool is_capture = (insisted && file->named) || rv_spead_input.claims(file);
        file->passed_over = !is_capture;
        if (file->passed_over && file->named)
            return rv_fail(err, RV_INPUT,
                           "%s: not a pcap, pcapng or SPEAD file, as the other input is. Leave it "
                           "out, or unpack it.",
                           file->path);
        if (is_capture) {
            s->rec->n_bytes += file->size;
            rv_fact_of_file(&s->whole, file);
        }
    }
    s->segment_bytes = RV_MAX(MIN_SEGMENT_BYTES, s->rec->n_bytes / MAX_SEGMENTS);
    s->rec->base.name = inputs->files[0].path;
    for (size_t i = 0; i < inputs->n_files; i++)
        if (!inputs->files[i].passed_over)
            RV_TRY(scan_file(s, &inputs->files[i], notes, err));
    rv_fact_recall(&s->whole);
    rv_spead_code_totals(&s->whole, s->rec, &s->survey);
    return rv_fact_end(&s->whole, err);
}

static rv_status tell_damage(const rv_spead_recording *rec, rv_notes *notes, rv_error *err)
{
    static const char *const advice[RV_N_FATES] = {
        [RV_PACKET_CUT] = "were cut short. Capture with a snapshot length of 9230 or more",
        [RV_PACKET_FRAGMENTED] = "are IP fragments. Capture where the link carries jumbo frames",
        [RV_PACKET_MALFORMED] =
            "are malformed, or of heaps over 16 MiB. Check the sender and the disk",
        [RV_PACKET_UNPLACED] = "lack item pointers, and follow no first packet of an F-engine heap",
        [RV_PACKET_WILD] =
            "have a wild feng_id or frequency, such as an id over 2047. Check the sender",
    };
    const int64_t *n = rec->fates;
    for (int fate = RV_N_FATES - 1; fate >= 0; fate--) {
        if (!advice[fate] || !n[fate])
            continue;
        if (!n[RV_PACKET_USED] && fate != RV_PACKET_UNPLACED)
            return rv_fail(err, RV_INPUT, "%s: holds no usable F-engine packet; %" PRId64 " %s.",
                           rec->base.name, n[fate], advice[fate]);
        rv_note(notes, RV_WARNING, "%s: %" PRId64 " packets %s.", rec->base.name, n[fate],
                advice[fate]);
    }
    if (!n[RV_PACKET_USED])
        return rv_fail(err, RV_INPUT,
                       "%s: holds no F-engine voltages, but %" PRId64 " other SPEAD packets and "
                       "%" PRId64 " of other traffic. Check the capture's filter; X-engine output "
                       "goes to revis compare.",
                       rec->base.name, n[RV_PACKET_OTHER] + n[RV_PACKET_UNPLACED],
                       n[RV_PACKET_FOREIGN]);
    return RV_OK;
}

rv_status rv_spead_scan(rv_spead_recording *rec, const rv_inputs *inputs,
                        const rv_source_options *options, rv_notes *notes, rv_error *err)
{
    int window = options->window_heaps ? options->window_heaps : RV_DEFAULT_WINDOW_HEAPS;
    scanner *s = calloc(1, sizeof *s + (size_t)(window + 1) * sizeof *s->newest);
    if (!s)
        return rv_out_of_memory(err);
    rec->first_arrival_s = INFINITY;
    s->rec = rec;
    s->n_threads = rv_host_threads(options->n_threads);
    s->newest = (int64_t *)(void *)(s + 1);
    s->window = window + 1;
    rv_status st = scan_files(s, inputs, options->format != NULL, notes, err);
    if (st == RV_OK)
        st = tell_damage(rec, notes, err);
    if (st == RV_OK)
        st = rv_heap_layout_make(&rec->layout, &rec->base, &s->survey, options, notes, err);
    free(s);
    return st;
}
