#include "formats/spead/xeng_read.h"

#include "formats/spead/xeng_index.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A heap's size is believed only if the capture holds at least this fraction of one. */
enum { LEAST_SHARE = 16 };

typedef struct {
    rv_vis_reader base;
    rv_xeng_kind kind;
    rv_xeng_index index;
    int64_t chan_bytes, heap_chans;
    int64_t spacing; /* the least between the first channels of two streams, or 0 */
    int64_t n_conflicts;
    uint8_t starts[RV_XENG_MAX_CHANS / 8]; /* a bit for the first channel of each stream */

    const rv_xeng_heap *heaps; /* of this dump */
    size_t n_heaps;

    /* The channels being read: their bytes as sent, and then a mark for each that has come. */
    uint8_t *bytes;
    size_t capacity;
    int64_t first_byte, n_bytes;
} xeng_reader;

static int by_number(const void *a, const void *b)
{
    return RV_ORDER(*(const int64_t *)a, *(const int64_t *)b);
}

/* Where a heap's xeng_raw starts, counted from the first byte being read. */
static int64_t place_of(const xeng_reader *x, const rv_xeng_heap *heap)
{
    const int64_t *chan =
        bsearch(&heap->frequency, x->base.chans, (size_t)x->base.n_chans, sizeof *chan, by_number);
    return chan ? (chan - x->base.chans) * x->chan_bytes - x->first_byte : x->n_bytes;
}

/* Of two packets for one place, the first is kept. */
static void place_packet(xeng_reader *x, const rv_xeng_heap *heap, const rv_spead_packet *packet)
{
    int64_t place = place_of(x, heap), start = place + packet->offset - heap->raw_offset;
    int64_t from = RV_MAX(RV_MAX(start, place), 0);
    int64_t to = RV_MIN(RV_MIN(start + packet->length, place + heap->raw_bytes), x->n_bytes);
    if (from >= to)
        return;
    const uint8_t *payload = packet->payload + (from - start);
    uint8_t *raw = x->bytes + from, *arrived = raw + x->n_bytes;
    size_t n = (size_t)(to - from);
    bool conflicts = false;
    if (!memchr(arrived, 1, n))
        memcpy(raw, payload, n);
    else
        for (size_t i = 0; i < n; i++) {
            raw[i] = arrived[i] ? raw[i] : payload[i];
            conflicts |= raw[i] != payload[i];
        }
    memset(arrived, 1, n);
    x->n_conflicts += conflicts;
}

/* Reads each stretch of the capture that holds wanted heaps once, however they interleave. */
static rv_status gather(xeng_reader *x, rv_error *err)
{
    rv_capture *capture = x->index.capture;
    int64_t position = -1;
    for (size_t i = 0; i < x->n_heaps; i++) {
        const rv_xeng_heap *heap = &x->heaps[i];
        int64_t place = place_of(x, heap);
        if (place >= x->n_bytes || place + heap->raw_bytes <= 0)
            continue;
        if (position < heap->first) {
            position = heap->first;
            RV_TRY(rv_capture_seek(capture, position, err));
        }
        for (; position <= heap->last; position = rv_capture_tell(capture)) {
            rv_record record;
            RV_TRY(rv_capture_next(capture, &record, err));
            if (record.kind == RV_RECORD_END)
                return rv_fail(err, RV_IO,
                               "%s: it shrank while it was being read. Try again once it is whole.",
                               x->base.path);
            for (size_t j = i; j < x->n_heaps && x->heaps[j].first <= position; j++)
                if (rv_xeng_heap_owns(&x->heaps[j], &record, position))
                    place_packet(x, &x->heaps[j], &record.packet);
        }
    }
    return RV_OK;
}

static rv_status xeng_read(rv_vis_reader *base, int first_chan, int n_chans, rv_vis *out,
                           rv_error *err)
{
    xeng_reader *x = (xeng_reader *)base;
    x->first_byte = first_chan * x->chan_bytes;
    x->n_bytes = n_chans * x->chan_bytes;
    if (x->capacity < 2 * (size_t)x->n_bytes) {
        free(x->bytes);
        x->bytes = malloc(2 * (size_t)x->n_bytes);
        x->capacity = x->bytes ? 2 * (size_t)x->n_bytes : 0;
    }
    if (!x->bytes)
        return rv_out_of_memory(err);
    memset(x->bytes + x->n_bytes, 0, (size_t)x->n_bytes);
    RV_TRY(gather(x, err));
    for (int64_t at = 0; at < x->n_bytes; at += x->chan_bytes) {
        rv_xeng_decode(x->kind, base->n_antennas, x->bytes + at, x->bytes + x->n_bytes + at, out);
        out += rv_vis_per_chan(base->n_antennas);
    }
    return RV_OK;
}

static rv_status xeng_next(rv_vis_reader *base, rv_error *err)
{
    xeng_reader *x = (xeng_reader *)base;
    RV_TRY(rv_xeng_index_next(&x->index, &x->heaps, &x->n_heaps, err));
    base->ended = !x->n_heaps;
    if (x->n_heaps)
        base->dump = (rv_dump){base->dump.index + 1, x->heaps[0].timestamp, NAN};
    return RV_OK;
}

static json_t *xeng_unused(const rv_vis_reader *base)
{
    const xeng_reader *x = (const xeng_reader *)base;
    const int64_t *n_records = x->index.n_records;
    return json_pack("{sI sI sI sI sI sI}", "malformed_packets",
                     (json_int_t)n_records[RV_RECORD_MALFORMED], "fragmented_packets",
                     (json_int_t)n_records[RV_RECORD_FRAGMENT], "cut_packets",
                     (json_int_t)n_records[RV_RECORD_CUT], "unplaced_packets",
                     (json_int_t)x->index.n_unplaced_packets, "conflicting_packets",
                     (json_int_t)x->n_conflicts, "wild_heaps", (json_int_t)x->index.n_wild_heaps);
}

static void xeng_free(rv_vis_reader *base)
{
    xeng_reader *x = (xeng_reader *)base;
    rv_xeng_index_free(&x->index);
    free(base->antennas);
    free(base->chans);
    free(x->bytes);
    free(x);
}

static bool starts_stream(const xeng_reader *x, int64_t chan)
{
    return chan < RV_XENG_MAX_CHANS && (x->starts[chan / 8] >> (chan % 8) & 1);
}

/* Finds the streams, and the least step between dumps. */
static rv_status survey(xeng_reader *x, rv_error *err)
{
    for (int64_t last = -1;; last = x->heaps[0].timestamp) {
        RV_TRY(rv_xeng_index_next(&x->index, &x->heaps, &x->n_heaps, err));
        if (!x->n_heaps)
            break;
        int64_t step = x->heaps[0].timestamp - last;
        if (last >= 0 && (!x->base.step || step < x->base.step))
            x->base.step = step;
        for (size_t i = 0; i < x->n_heaps; i++)
            x->starts[x->heaps[i].frequency / 8] |= (uint8_t)(1 << x->heaps[i].frequency % 8);
    }
    for (int64_t chan = 0, last = -1; chan < RV_XENG_MAX_CHANS; chan++) {
        if (!x->starts[chan / 8])
            chan += 7;
        if (!starts_stream(x, chan))
            continue;
        if (last >= 0 && (!x->spacing || chan - last < x->spacing))
            x->spacing = chan - last;
        last = chan;
    }
    return rv_xeng_index_rewind(&x->index, err);
}

/* The channels in a heap if there are `n` antennas, or 0 if that cannot be. */
static int64_t chans_with(const xeng_reader *x, int64_t n)
{
    int64_t bytes = n > 0 && n <= RV_VIS_MAX_ANTENNAS ? rv_xeng_chan_bytes(x->kind, (int)n) : 0;
    int64_t chans = bytes && x->index.raw_bytes % bytes == 0 ? x->index.raw_bytes / bytes : 0;
    return chans <= RV_XENG_MAX_CHANS ? chans : 0;
}

static int antennas_with(const xeng_reader *x, int64_t chans)
{
    for (int n = 1; chans > 0 && n <= RV_VIS_MAX_ANTENNAS; n++)
        if (chans_with(x, n) == chans)
            return n;
    return 0;
}

/* Whether heaps of `n` antennas would not overlap, and would have a power of two of channels or
 * else a factor of `total`. */
static bool is_likely(const xeng_reader *x, int64_t n, int64_t total)
{
    int64_t chans = chans_with(x, n);
    return chans && (!x->spacing || chans <= x->spacing) &&
           (!(chans & (chans - 1)) || total % chans == 0);
}

/* A heap's size gives only the product of channels and baselines. 0 if nothing settles it. */
static int infer_antennas(const xeng_reader *x, const rv_vis_reader *like)
{
    int64_t highest = 0;
    for (int a = 0; like && a < like->n_antennas; a++)
        highest = RV_MAX(highest, RV_MIN(like->antennas[a], RV_VIS_MAX_ANTENNAS));
    if (like && like->has_timestamps && is_likely(x, highest + 1, like->n_chans))
        return (int)highest + 1;
    if (like && is_likely(x, like->n_antennas, like->n_chans))
        return like->n_antennas;
    int found = antennas_with(x, x->spacing), n_likely = 0;
    if (found)
        return found;
    for (int n = 1; n <= RV_VIS_MAX_ANTENNAS; n++)
        if (is_likely(x, n, 1)) {
            found = n;
            n_likely++;
        }
    return n_likely == 1 ? found : 0;
}

static rv_status find_shape(xeng_reader *x, const rv_xeng_reading *options, rv_notes *notes,
                            rv_error *err)
{
    const char *path = x->base.path, *kind = rv_xeng_kind_names[x->kind];
    long long bytes = x->index.raw_bytes;
    int n = options->n_antennas;
    if (n && !chans_with(x, n))
        return rv_fail(err, RV_USAGE,
                       "%s: heaps of %lld bytes cannot hold %d antennas in the %s layout. Check "
                       "--xeng-antennas and --xeng-layout.",
                       path, bytes, n, kind);
    if (!n && x->index.n_axes > 1) {
        n = antennas_with(x, x->index.shape[0]);
        if (!n)
            return rv_fail(err, RV_USAGE,
                           "%s: heaps of %lld bytes and %lld channels do not fit the %s layout. "
                           "Give the right --xeng-layout.",
                           path, bytes, (long long)x->index.shape[0], kind);
    } else if (!n) {
        n = infer_antennas(x, options->like);
        if (!n)
            return rv_fail(err, RV_USAGE,
                           "%s: it has no descriptor, and heaps of %lld bytes in the %s layout do "
                           "not show how many antennas there are. Give --xeng-antennas, and check "
                           "--xeng-layout.",
                           path, bytes, kind);
        rv_note(notes, RV_NOTE,
                "%s has no descriptor, so a heap is taken as %d antennas by %lld channels. If that "
                "is wrong, give --xeng-antennas.",
                path, n, (long long)chans_with(x, n));
    }
    x->base.n_antennas = n;
    x->heap_chans = chans_with(x, n);
    x->chan_bytes = rv_xeng_chan_bytes(x->kind, n);
    return RV_OK;
}

/* Counts the channels of every stream, and lists them unless `chans` is NULL. */
static int list_chans(const xeng_reader *x, int64_t *chans)
{
    int count = 0;
    for (int64_t start = 0, chan = 0; start < RV_XENG_MAX_CHANS; start++) {
        if (!x->starts[start / 8])
            start += 7;
        if (!starts_stream(x, start))
            continue;
        for (chan = RV_MAX(chan, start); chan < start + x->heap_chans; chan++, count++)
            if (chans)
                chans[count] = chan;
    }
    return count;
}

static rv_status check_heaps(const rv_xeng_index *index, rv_error *err)
{
    if (!index->raw_bytes && index->n_feng_packets)
        return rv_fail(err, RV_INPUT,
                       "%s: it holds an F-engine's voltages, not visibilities. Make those with "
                       "'revis correlate --raw --precision double'.",
                       index->path);
    if (!index->raw_bytes)
        return rv_fail(err, RV_INPUT,
                       "%s: no heap has xeng_raw, a size and a time stamp. Capture an X-engine's "
                       "output, in whole packets (tcpdump -s 0).",
                       index->path);
    if (index->raw_bytes / LEAST_SHARE > index->received_bytes)
        return rv_fail(err, RV_INPUT,
                       "%s: its heaps claim %lld bytes each, but only %lld came in all. Capture at "
                       "least one whole dump.",
                       index->path, (long long)index->raw_bytes, (long long)index->received_bytes);
    return RV_OK;
}

rv_status rv_xeng_read_open(rv_vis_reader **out, const char *path, const rv_xeng_reading *options,
                            rv_notes *notes, rv_error *err)
{
    static const rv_vis_ops ops = {xeng_next, xeng_read, xeng_unused, xeng_free};
    xeng_reader *x = calloc(1, sizeof *x);
    *out = (rv_vis_reader *)x;
    if (!x)
        return rv_out_of_memory(err);
    rv_vis_reader *base = &x->base;
    x->kind = options->kind;
    *base = (rv_vis_reader){&ops,
                            path,
                            rv_xeng_kind_names[x->kind],
                            .average = 1,
                            .has_timestamps = true,
                            .scale = RV_SCALE_SUMS,
                            .ceiling = x->kind == RV_XENG_KATGPUCBF ? (double)INT32_MAX : INFINITY,
                            .dump = {-1, -1, NAN}};
    RV_TRY(rv_xeng_index_open(&x->index, path, err));
    RV_TRY(check_heaps(&x->index, err));
    const char *damage = rv_capture_damage(x->index.capture);
    if (damage)
        rv_note(notes, RV_WARNING, "%s cannot be read to its end: %s", path, damage);
    RV_TRY(survey(x, err));
    RV_TRY(find_shape(x, options, notes, err));

    base->n_chans = list_chans(x, NULL);
    base->chans = calloc((size_t)base->n_chans + 1, sizeof *base->chans);
    base->antennas = calloc((size_t)base->n_antennas + 1, sizeof *base->antennas);
    if (!base->chans || !base->antennas)
        return rv_out_of_memory(err);
    list_chans(x, base->chans);
    for (int a = 0; a < base->n_antennas; a++)
        base->antennas[a] = a;
    return RV_OK;
}
