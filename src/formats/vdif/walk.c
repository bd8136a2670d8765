#include "formats/vdif/walk.h"

#include "base/arith.h"
#include "base/text.h"
#include "formats/vdif/facts.h"

#include <stdlib.h>
#include <string.h>

enum {
    SERIAL_BYTES = 8,
    READ_BYTES = 256 << 10,
    OPENING_BYTES = (72 << 10) + 1, /* enough for most files; odd, so that no frame ends it */
    PROBE_BYTES = 2 * RV_VDIF_MAX_FRAME_BYTES, /* searched at each place that lock-on tries */
    PROBE_MARGIN = 2 * (RV_VDIF_MAX_FRAME_BYTES + RV_VDIF_HEADER_BYTES + SERIAL_BYTES),
    MAX_FOLLOWED = 128, /* frames that may bear out a header */
    NEAR_S = 8,         /* neighbouring frames are no further apart in time */
};
static const uint8_t FILL[8] = {0x44, 0x33, 0x22, 0x11, 0x44, 0x33, 0x22, 0x11};

/* Part of a file, in memory. */
typedef struct {
    const uint8_t *bytes;
    int64_t offset, size;
} window;

static bool has_header(window w, int64_t at)
{
    return at + RV_VDIF_LEGACY_HEADER_BYTES <= w.size;
}

static rv_vdif_header header_at(window w, int64_t at)
{
    return rv_vdif_header_at(w.bytes + at, (size_t)(w.size - at));
}

static bool is_near(const rv_vdif_header *a, const rv_vdif_header *b)
{
    return llabs(rv_vdif_stamp_second(rv_vdif_stamp(a)) - rv_vdif_stamp_second(rv_vdif_stamp(b))) <=
           NEAR_S;
}

/* Whether `b`, which lies `n_frames` on, is what one recorder would write so soon after `a`. */
static bool is_in_step(const rv_vdif_header *a, const rv_vdif_header *b, int n_frames)
{
    int64_t step = (int64_t)b->words[1] - a->words[1];
    if (a->words[0] != b->words[0] || (a->words[0] == 0 && a->words[1] == 0) ||
        rv_vdif_station(a) != rv_vdif_station(b))
        return false;
    return rv_vdif_thread(a) == rv_vdif_thread(b) ? step > 0 && step <= n_frames : llabs(step) <= 1;
}

/* What the unbroken run of frames after a supposed header says for it. */
typedef struct {
    int n_near, n_in_step;
    bool has_successor; /* the next frame of its thread */
    bool ends_window;   /* with its last frame */
} evidence;

static evidence follow(window w, int64_t first, const rv_vdif_header *h, int serial_bytes)
{
    enum { MAX_REPEATS = 4 };
    int64_t stride = rv_vdif_frame_bytes(h) + serial_bytes, at = first + stride;
    evidence e = {0};
    for (int i = 1, n_repeats = 0; i <= MAX_FOLLOWED && has_header(w, at); i++, at += stride) {
        rv_vdif_header next = header_at(w, at);
        if (rv_vdif_is_invalid(&next))
            continue;
        /* A constant file repeats any "header", and another thread's clock may be wrong. */
        bool repeats = memcmp(h->words, next.words, RV_VDIF_LEGACY_HEADER_BYTES) == 0;
        n_repeats += repeats;
        if (!rv_vdif_same_signature(h, &next) || n_repeats > MAX_REPEATS)
            break;
        e.n_near += !repeats && is_near(h, &next);
        e.n_in_step += is_in_step(h, &next, i);
        e.has_successor |= next.words[0] == h->words[0] && next.words[1] == h->words[1] + 1 &&
                           next.words[3] == h->words[3];
    }
    e.ends_window = at - serial_bytes == w.size;
    return e;
}

/* Tables of numbers in other kinds of file pass for short runs of frames. So the further into a
 * file a header is found, the more it takes to bear it out. */
static bool is_borne_out(window w, int64_t first, const rv_vdif_header *h, int serial_bytes)
{
    enum { EARLY_FRAMES = 4, FEW = 2, SEVERAL = 8, MANY = MAX_FOLLOWED / 2 };
    evidence e = follow(w, first, h, serial_bytes);
    int64_t offset = w.offset + first, length = rv_vdif_frame_bytes(h);
    if (offset == serial_bytes)
        return e.n_near > 0 || first + length == w.size;
    bool is_early = offset < EARLY_FRAMES * length;
    int needed = e.has_successor ? (is_early ? FEW : SEVERAL) : (is_early ? SEVERAL : MANY);
    if (e.n_in_step < (e.ends_window ? 1 : needed))
        return false;
    /* Records much shorter than the supposed frame repeat its length inside it. */
    int header_bytes = rv_vdif_header_bytes(h);
    return !memmem(w.bytes + first + header_bytes, (size_t)(length - header_bytes), &h->words[2],
                   sizeof h->words[2]);
}

/* Read a byte too early, a header of epoch 0 states 256 times its length, which later headers bear
 * out. So of the headers that overlap the first one found, that of the shortest frame wins. */
static bool lock_in_window(rv_vdif_stream *stream, window w, int64_t end)
{
    int shortest = RV_VDIF_MAX_FRAME_BYTES + 1;
    for (int64_t at = 0; at < end && has_header(w, at); at++) {
        rv_vdif_header h = header_at(w, at);
        int length = rv_vdif_frame_bytes(&h);
        if (rv_vdif_is_invalid(&h) || length <= rv_vdif_header_bytes(&h) || length >= shortest ||
            at + length > w.size)
            continue;
        for (int serial_bytes = 0; serial_bytes <= SERIAL_BYTES; serial_bytes += SERIAL_BYTES) {
            if (is_borne_out(w, at, &h, serial_bytes)) {
                stream->model = h;
                stream->model_offset = w.offset + at;
                stream->serial_bytes = serial_bytes;
                shortest = length;
                end = at + RV_VDIF_LEGACY_HEADER_BYTES;
                break;
            }
        }
    }
    return shortest <= RV_VDIF_MAX_FRAME_BYTES;
}

static rv_status search(rv_vdif_stream *stream, bool *found, rv_error *err)
{
    rv_vdif_reader reader = {.volume = stream->volume};
    uint8_t *buffer = malloc(PROBE_BYTES + PROBE_MARGIN);
    rv_status st = buffer ? RV_OK : rv_out_of_memory(err);

    if (st == RV_OK && stream->size > OPENING_BYTES) {
        st = rv_vdif_read_bytes(&reader, buffer, (rv_span){0, OPENING_BYTES}, err);
        *found = st == RV_OK &&
                 lock_in_window(stream, (window){buffer, 0, OPENING_BYTES}, SERIAL_BYTES + 1);
    }
    /* A file may open with seconds of invalid frames, so look ever further in. */
    for (int64_t at = 0; st == RV_OK && !*found && at < stream->size;
         at = RV_MAX(at + PROBE_BYTES, at + at / 2)) {
        int64_t size = RV_MIN(PROBE_BYTES + PROBE_MARGIN, stream->size - at);
        st = rv_vdif_read_bytes(&reader, buffer, (rv_span){at, at + size}, err);
        *found = st == RV_OK && lock_in_window(stream, (window){buffer, at, size}, PROBE_BYTES);
    }
    free(buffer);
    rv_vdif_reader_close(&reader);
    return st;
}

rv_status rv_vdif_lock_on(rv_vdif_stream *stream, const rv_vdif_volume *volume, bool *found,
                          rv_error *err)
{
    *found = false;
    *stream = (rv_vdif_stream){volume, volume->files[0]->path, .size = volume->size};
    rv_fact fact = rv_vdif_fact_about("VDIF lock", volume);
    if (!rv_fact_recall(&fact))
        RV_TRY(search(stream, found, err));
    return rv_vdif_code_lock(&fact, stream, found, err);
}

rv_status rv_vdif_refuse_frameless(const rv_vdif_volume *volume, rv_error *err)
{
    const rv_input_file *file = volume->files[0];
    if (file->size == 0 && volume->size == 0)
        return rv_fail(err, RV_INPUT, "%s: the file is empty. Fetch it again, or leave it out.",
                       file->path);
    if (rv_ends_with(file->path, ".vex"))
        return rv_fail(err, RV_INPUT, "%s: a schedule is not a recording. Put --vex before it.",
                       file->path);
    return rv_fail(err, RV_INPUT,
                   "%s: no whole, valid VDIF frames (of at most 1 MiB) were found in it. Check the "
                   "file, or leave it out.",
                   file->path);
}

size_t rv_vdif_walk_bytes(const rv_vdif_stream *stream)
{
    return (size_t)(READ_BYTES + rv_vdif_stride(stream) + RV_VDIF_HEADER_BYTES);
}

static const rv_vdif_piece *find_cut(const rv_vdif_volume *volume, rv_span bytes)
{
    const rv_vdif_piece *piece = rv_vdif_piece_at(volume, bytes.first);
    while (!piece->is_cut && piece->bytes.end < bytes.end)
        piece++;
    return piece->is_cut ? piece : NULL;
}

/* The next frame's worth of the file and the header after it, or as much as there is before the end
 * or a cut. */
static rv_status look_ahead(rv_vdif_walk *walk, window *w, rv_error *err)
{
    const rv_vdif_stream *stream = walk->stream;
    int64_t reach = rv_vdif_stride(stream) + RV_VDIF_HEADER_BYTES;
    int64_t end = RV_MIN(walk->at + reach, stream->size);
    if (walk->at < walk->held.first || end > walk->held.end) {
        int64_t kept = walk->at < walk->held.first ? 0 : RV_MAX(walk->held.end - walk->at, 0);
        int64_t last = RV_MIN(RV_MIN(walk->at + READ_BYTES, walk->end) + reach, stream->size);
        if (kept > 0)
            memmove(walk->buffer, walk->buffer + (walk->at - walk->held.first), (size_t)kept);
        RV_TRY(rv_vdif_read_bytes(&walk->reader, walk->buffer + kept,
                                  (rv_span){walk->at + kept, last}, err));
        walk->held = (rv_span){walk->at, last};
    }
    const rv_vdif_piece *cut =
        stream->volume->n_pieces > 1 ? find_cut(stream->volume, (rv_span){walk->at, end}) : NULL;
    if (cut)
        end = RV_MIN(end, cut->bytes.end);
    *w = (window){walk->buffer + (walk->at - walk->held.first), walk->at, end - walk->at};
    return RV_OK;
}

static bool is_frame(const rv_vdif_stream *stream, window w, int64_t at)
{
    if (at + rv_vdif_header_bytes(&stream->model) > w.size)
        return false;
    rv_vdif_header h = header_at(w, at);
    return !rv_vdif_is_invalid(&h) && rv_vdif_same_signature(&stream->model, &h);
}

/* The first valid header that starts after byte 0 and before `end`, or else `end`. */
static int64_t find_frame(const rv_vdif_stream *stream, window w, int64_t end)
{
    enum { WORD_2 = 8 };
    for (int64_t at = 1; at < end && has_header(w, at); at++) {
        const uint8_t *word = memmem(w.bytes + at + WORD_2, (size_t)(w.size - at - WORD_2),
                                     &stream->model.words[2], sizeof(uint32_t));
        at = word ? word - w.bytes - WORD_2 : end;
        if (at < end && is_frame(stream, w, at))
            return at;
    }
    return end;
}

/* A run of fill that reaches the end of the payload, or that is at least 72 bytes long. */
static bool holds_fill(const uint8_t *payload, int64_t bytes)
{
    bool found = memcmp(payload + bytes - 4, FILL, 4) == 0;
    for (int64_t at = 0; at + (int64_t)sizeof FILL <= bytes; at += 64)
        found |= memcmp(payload + at, FILL, sizeof FILL) == 0;
    return found;
}

/* Steps over what starts with a valid header. True if that is a frame to use. */
static bool pass_frame(rv_vdif_walk *walk, window w)
{
    const rv_vdif_stream *stream = walk->stream;
    int64_t stride = rv_vdif_stride(stream), length = rv_vdif_frame_bytes(&stream->model);
    int header_bytes = rv_vdif_header_bytes(&stream->model);
    int64_t next = is_frame(stream, w, stride) ? stride : find_frame(stream, w, stride);
    walk->at += RV_MIN(next, w.size);
    if (next < stride || w.size < length)
        walk->skipped[RV_VDIF_CUT_FRAMES]++;
    else if (holds_fill(w.bytes + header_bytes, length - header_bytes))
        walk->skipped[RV_VDIF_FILLED_FRAMES]++;
    else
        return true;
    return false;
}

/* Steps over at most a frame's worth of anything else. */
static void pass_other(rv_vdif_walk *walk, window w)
{
    const rv_vdif_stream *stream = walk->stream;
    int64_t stride = rv_vdif_stride(stream), next = find_frame(stream, w, stride);
    int64_t n_bytes = RV_MIN(next, w.size);
    bool is_whole = next == stride && w.size >= rv_vdif_frame_bytes(&stream->model);
    if (walk->at == 0 && stream->serial_bytes) {
        walk->at = RV_MIN(next, stream->serial_bytes);
        return;
    }
    walk->at += n_bytes;
    if (n_bytes >= 4 && memcmp(w.bytes, FILL, 4) == 0)
        walk->skipped[RV_VDIF_FILL_BYTES] += n_bytes;
    else if (is_whole && w.bytes[3] >> 7)
        walk->skipped[RV_VDIF_INVALID_FRAMES]++;
    else
        walk->skipped[RV_VDIF_JUNK_BYTES] += n_bytes;
}

rv_status rv_vdif_next(rv_vdif_walk *walk, rv_vdif_frame *frame, rv_error *err)
{
    while (walk->at < walk->end) {
        window w;
        RV_TRY(look_ahead(walk, &w, err));
        frame->offset = walk->at;
        if (!is_frame(walk->stream, w, 0)) {
            pass_other(walk, w);
        } else if (pass_frame(walk, w)) {
            frame->header = header_at(w, 0);
            frame->payload = w.bytes + rv_vdif_header_bytes(&frame->header);
            return RV_OK;
        }
    }
    frame->payload = NULL;
    return RV_OK;
}
