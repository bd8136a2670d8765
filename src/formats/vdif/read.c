/* Fills a block: each thread's payloads end to end, placed by their time stamps. */
#include "formats/vdif/recording.h"

#include "base/arith.h"
#include "formats/vdif/skim.h"

#include <string.h>

/* What has arrived for one frame of one antenna. */
typedef struct {
    uint64_t valid; /* a bit for each part of its channels */
    int n_parts;    /* 0 until the frame is found */
} arrival;

typedef struct {
    const rv_vdif_recording *rec;
    rv_block *block;
    rv_span samples;
    size_t n_slots;    /* for each antenna */
    arrival *arrivals; /* [position][slot] */
    uint8_t *walk_buffer;
    bool is_thorough; /* in skimmed segments, look for frames away from their places too */
} request;

static size_t time_bits(const rv_vdif_recording *rec)
{
    return (size_t)rec->layout.n_chans * (size_t)rv_coding_sample_bits(&rec->base.obs.coding);
}

static size_t position_bytes(const rv_vdif_recording *rec, int64_t n_samples)
{
    /* An odd number of cache lines, so that the inputs fall into different cache sets. */
    return (((size_t)n_samples * time_bits(rec) / 512 + 2) | 1) * 64;
}

static size_t slot_count(const rv_vdif_recording *rec, int64_t n_samples)
{
    return (size_t)(n_samples / rec->min_frame_samples) + 2;
}

size_t rv_vdif_block_bytes(const rv_source *source, int64_t n_samples)
{
    const rv_vdif_recording *rec = (const rv_vdif_recording *)source;
    size_t each = position_bytes(rec, n_samples) + slot_count(rec, n_samples) * sizeof(arrival);
    return (size_t)rec->n_used * each + rec->walk_bytes;
}

/* The samples of a frame that the block wants, counted from the block's start. */
static rv_span wanted(const request *r, int64_t frame_start, int frame_samples)
{
    return (rv_span){RV_MAX(frame_start, r->samples.first) - r->samples.first,
                     RV_MIN(frame_start + frame_samples, r->samples.end) - r->samples.first};
}

/* The bytes that hold `span` of a position. Frames meet on whole bytes. */
static uint8_t *bytes_of(const request *r, int position, rv_span span, size_t *count)
{
    const rv_block *block = r->block;
    size_t first = (block->first_bit + (size_t)span.first * block->time_bits) / 8;
    *count = (block->first_bit + (size_t)span.end * block->time_bits + 7) / 8 - first;
    return block->data + (size_t)position * block->position_bits / 8 + first;
}

/* The first sample of the antenna's frame that holds the block's first sample. */
static int64_t first_frame_start(const request *r, const rv_vdif_antenna *antenna)
{
    return r->samples.first - r->samples.first % r->rec->rate % antenna->frame_samples;
}

/* Mark5B has its sign and magnitude bits the other way round, and a set sign bit means minus. */
static void recode_mark5b(uint8_t *bytes, size_t count, int bits)
{
    for (size_t i = 0; bits <= 2 && i < count; i++)
        bytes[i] =
            (uint8_t)(bits == 1 ? ~bytes[i] : (bytes[i] & 0x55) << 1 | (bytes[i] >> 1 & 0x55));
}

static void place_frame(const request *r, int a, const rv_vdif_frame *frame)
{
    const rv_vdif_recording *rec = r->rec;
    const rv_vdif_antenna *antenna = &rec->antennas[a];
    int64_t start = rv_vdif_sample_of(rec, antenna, rv_vdif_stamp(&frame->header));
    rv_span span = wanted(r, start, antenna->frame_samples);
    if (span.first >= span.end)
        return;
    int position = rec->base.obs.inputs[a].position;
    int64_t slot = (start - first_frame_start(r, antenna)) / antenna->frame_samples;
    if (slot >= (int64_t)r->n_slots)
        return; /* only if the rate is unknown and the stations' frames differ */
    arrival *arrived = &r->arrivals[(size_t)position * r->n_slots + (size_t)slot];
    if (arrived->n_parts)
        return; /* the first copy stands */
    arrived->valid = rv_vdif_valid_mask(&frame->header, rec->layout.n_chans, &arrived->n_parts);

    size_t count, skipped = (size_t)(r->samples.first + span.first - start) * time_bits(rec) / 8;
    size_t payload_bytes = (size_t)antenna->frame_samples * time_bits(rec) / 8;
    uint8_t *out = bytes_of(r, position, span, &count);
    count = RV_MIN(count, payload_bytes - skipped);
    memcpy(out, frame->payload + skipped, count);
    if (rv_vdif_edv(&frame->header) == RV_VDIF_EDV_MARK5B)
        recode_mark5b(out, count, rec->layout.bits);
    r->block->empty = false;
}

/* The stamps of the antenna's frames that the block touches. */
static rv_vdif_range wanted_stamps(const request *r, const rv_vdif_antenna *antenna)
{
    int64_t ends[2] = {r->samples.first, r->samples.end - 1}, rate = r->rec->rate;
    for (int i = 0; i < 2; i++)
        ends[i] =
            rv_vdif_stamp_of(r->rec->base.obs.clock.epoch_gps_s + ends[i] / rate - antenna->shift_s,
                             ends[i] % rate / antenna->frame_samples);
    return (rv_vdif_range){ends[0], ends[1]};
}

/* What a request wants of one file. */
typedef struct {
    const rv_vdif_part *part;
    int16_t thread_of[RV_VDIF_THREADS];     /* by id: an index into the file's, or -1 */
    rv_vdif_range windows[RV_VDIF_THREADS]; /* distinct ranges of its index */
    size_t n_windows;
    rv_vdif_walk walk;
} search;

static void find_windows(const request *r, search *s)
{
    const rv_vdif_file *file = &s->part->scanned;
    s->n_windows = 0;
    for (size_t t = 0; t < file->n_threads; t++) {
        const rv_vdif_thread_facts *thread = &file->threads[t];
        int a = s->part->antennas[t];
        if (a < 0 || !r->rec->antennas[a].used)
            continue;
        rv_vdif_range stamps = wanted_stamps(r, &r->rec->antennas[a]);
        if (!rv_vdif_overlap(stamps, thread->extent))
            continue;
        if (s->n_windows == 0)
            memset(s->thread_of, -1, sizeof s->thread_of);
        s->thread_of[thread->id] = (int16_t)t;
        s->windows[s->n_windows] =
            (rv_vdif_range){stamps.first - thread->skew, stamps.last - thread->skew};
        size_t same = 0;
        while (s->windows[same].first != s->windows[s->n_windows].first)
            same++;
        s->n_windows += same == s->n_windows;
    }
}

/* The bytes of a segment that should hold wanted frames. */
static rv_span wanted_bytes(const request *r, const search *s, const rv_vdif_segment *segment)
{
    const rv_vdif_file *file = &s->part->scanned;
    bool is_last = segment == file->segments + file->n_segments - 1;
    rv_span all = {segment->offset, is_last ? file->stream.size : segment[1].offset};
    rv_span bytes = {all.end, all.first};
    for (const rv_vdif_range *w = s->windows; w < s->windows + s->n_windows; w++) {
        if (!rv_vdif_overlap(*w, segment->stamps))
            continue;
        rv_span own = segment->n_skimmed_threads
                          ? rv_vdif_skimmed_bytes(file, segment, *w, r->is_thorough)
                          : all;
        bytes = (rv_span){RV_MIN(bytes.first, own.first), RV_MAX(bytes.end, own.end)};
    }
    return (rv_span){RV_MAX(bytes.first, all.first), RV_MIN(bytes.end, all.end)};
}

/* The segments that could hold any of the windows. */
static rv_span candidate_segments(const rv_vdif_file *file, const rv_vdif_range *windows,
                                  size_t n_windows)
{
    rv_vdif_range all = windows[0];
    for (size_t i = 1; i < n_windows; i++)
        all =
            (rv_vdif_range){RV_MIN(all.first, windows[i].first), RV_MAX(all.last, windows[i].last)};
    size_t low = 0, high = file->n_segments;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (file->segments[middle].reach.last < all.first)
            low = middle + 1;
        else
            high = middle;
    }
    while (high < file->n_segments && file->segments[high].reach.first <= all.last)
        high++;
    return (rv_span){(int64_t)low, (int64_t)high};
}

static rv_status read_segment(const request *r, search *s, const rv_vdif_segment *segment,
                              rv_error *err)
{
    const rv_vdif_file *file = &s->part->scanned;
    rv_span bytes = wanted_bytes(r, s, segment);
    s->walk.at = bytes.first;
    s->walk.end = bytes.end;
    for (;;) {
        rv_vdif_frame frame;
        RV_TRY(rv_vdif_next(&s->walk, &frame, err));
        if (!frame.payload)
            return RV_OK;
        int t = s->thread_of[rv_vdif_thread(&frame.header)];
        if (t >= 0 && (segment->n_skimmed_threads
                           ? rv_vdif_is_in_place(file, segment, &frame, file->threads[t].skew)
                           : !rv_vdif_is_wild(file, frame.offset)))
            place_frame(r, s->part->antennas[t], &frame);
    }
}

static rv_status read_part(const request *r, const rv_vdif_part *part, rv_error *err)
{
    const rv_vdif_file *file = &part->scanned;
    search s;
    s.part = part;
    find_windows(r, &s);
    if (s.n_windows == 0)
        return RV_OK;

    s.walk =
        (rv_vdif_walk){&file->stream, {.volume = file->stream.volume}, .buffer = r->walk_buffer};
    rv_status st = RV_OK;
    rv_span candidates = candidate_segments(file, s.windows, s.n_windows);
    for (int64_t i = candidates.first; st == RV_OK && i < candidates.end; i++)
        if (!r->is_thorough || file->segments[i].n_skimmed_threads)
            st = read_segment(r, &s, &file->segments[i], err);
    rv_vdif_reader_close(&s.walk.reader);
    return st;
}

static bool lacks_frames(const request *r)
{
    for (int a = 0; a < r->rec->n_antennas; a++) {
        const rv_vdif_antenna *antenna = &r->rec->antennas[a];
        if (!antenna->used)
            continue;
        const arrival *arrived =
            &r->arrivals[(size_t)r->rec->base.obs.inputs[a].position * r->n_slots];
        for (int64_t at = first_frame_start(r, antenna); at < r->samples.end;
             at += antenna->frame_samples)
            if (arrived++->n_parts == 0)
                return true;
    }
    return false;
}

static rv_status lose(const request *r, rv_loss loss, rv_error *err)
{
    const rv_block *block = r->block;
    int zero = rv_coding_flip(&r->rec->base.obs.coding);
    size_t count, chan_bytes = block->chan_bits / 8;
    uint8_t *bytes = bytes_of(r, loss.group, loss.samples, &count);
    if (zero >= 0 && !block->empty && chan_bytes > 0) {
        size_t lost_bytes = (size_t)(loss.end_chan - loss.first_chan) * chan_bytes;
        for (size_t at = (size_t)loss.first_chan * chan_bytes; at < count;
             at += block->time_bits / 8)
            memset(bytes + at, zero, lost_bytes);
    }
    return rv_block_add_loss(r->block, loss, err);
}

static rv_status record_losses(const request *r, int position, arrival state, rv_span span,
                               rv_error *err)
{
    int n_chans = r->rec->layout.n_chans;
    if (state.n_parts == 0)
        return lose(r, (rv_loss){position, 0, n_chans, RV_LOST_MISSING_FRAME, span}, err);
    int part_chans = n_chans / state.n_parts;
    for (int part = 0; part < state.n_parts; part++) {
        int first = part;
        while (part < state.n_parts && !(state.valid >> part & 1))
            part++;
        if (part > first)
            RV_TRY(lose(r,
                        (rv_loss){position, first * part_chans, part * part_chans,
                                  RV_LOST_INVALID_CHANNEL, span},
                        err));
    }
    return RV_OK;
}

/* Goes through the antenna's frames in runs that arrived alike. */
static rv_status find_losses(const request *r, int a, rv_error *err)
{
    const rv_vdif_antenna *antenna = &r->rec->antennas[a];
    int position = r->rec->base.obs.inputs[a].position;
    const arrival *arrived = &r->arrivals[(size_t)position * r->n_slots];
    for (int64_t start = first_frame_start(r, antenna); start < r->samples.end;) {
        arrival state = *arrived;
        rv_span run = wanted(r, start, antenna->frame_samples);
        for (; start < r->samples.end && arrived->n_parts == state.n_parts &&
               arrived->valid == state.valid;
             start += antenna->frame_samples, arrived++)
            run.end = wanted(r, start, antenna->frame_samples).end;
        RV_TRY(record_losses(r, position, state, run, err));
    }
    return RV_OK;
}

rv_status rv_vdif_read(const rv_source *source, int band, rv_span samples, rv_block *block,
                       rv_error *err)
{
    (void)band;
    const rv_vdif_recording *rec = (const rv_vdif_recording *)source;
    size_t n_used = (size_t)rec->n_used, stride = position_bytes(rec, block->n_samples);
    block->time_bits = time_bits(rec);
    block->chan_bits = (size_t)rv_coding_sample_bits(&source->obs.coding);
    block->position_bits = 8 * stride;
    block->first_bit = (size_t)(samples.first % rec->rate % 8) * block->time_bits % 8;
    block->first_band = 0;
    block->empty = true;

    request r = {rec, block, samples, slot_count(rec, block->n_samples),
                 .arrivals = (arrival *)(void *)(block->data + n_used * stride)};
    r.walk_buffer = (uint8_t *)(r.arrivals + n_used * r.n_slots);
    memset(r.arrivals, 0, n_used * r.n_slots * sizeof *r.arrivals);
    for (size_t i = 0; i < rec->n_parts; i++)
        RV_TRY(read_part(&r, &rec->parts[i], err));
    r.is_thorough = rec->skims && lacks_frames(&r);
    for (size_t i = 0; r.is_thorough && i < rec->n_parts; i++)
        RV_TRY(read_part(&r, &rec->parts[i], err));
    for (int a = 0; a < rec->n_antennas; a++)
        if (rec->antennas[a].used)
            RV_TRY(find_losses(&r, a, err));
    return RV_OK;
}
