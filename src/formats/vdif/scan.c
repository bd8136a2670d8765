#include "formats/vdif/scan.h"

#include "base/arith.h"
#include "base/memory.h"
#include "formats/vdif/facts.h"
#include "formats/vdif/skim.h"

#include <stdlib.h>
#include <string.h>

enum {
    NEAR_FRAMES = 256, /* a longer step in a thread's time needs the next frame to bear it out */
    MAX_DOUBTS = 2,    /* so that a wild frame does not take the one before it along */
    N_RECENT = 512,    /* frames remembered in each thread, to notice copies */
    MAX_GAPS = 64,     /* listed for each thread */
    MAX_WILD = 1 << 20,
    MAX_RUNS = 1 << 12, /* in each thread */
    SAMPLED_BYTES = 1 << 18,
};
static const rv_vdif_range NO_RANGE = {INT64_MAX, INT64_MIN};

typedef struct {
    int64_t stamp, offset;
    size_t segment;
    uint64_t digest; /* of the payload */
} sighting;

typedef struct {
    rv_vdif_thread_facts facts;
    int64_t last;                /* the stamp of the last frame believed */
    sighting doubts[MAX_DOUBTS]; /* oldest first */
    int n_doubts;
    struct {
        int64_t stamp;
        uint64_t digest;
    } recent[N_RECENT];
} thread_state;

typedef struct {
    rv_vdif_file *file;
    thread_state *threads[RV_VDIF_THREADS];
    int n_threads;
    int64_t segment_bytes;
    int64_t last_indexed; /* the skewed stamp of the last frame believed */
    int64_t n_sampled, n_outer;
} scanner;

static void widen(rv_vdif_range *range, int64_t stamp)
{
    *range = (rv_vdif_range){RV_MIN(range->first, stamp), RV_MAX(range->last, stamp)};
}

static int64_t seconds_between(int64_t a, int64_t b)
{
    return llabs(rv_vdif_stamp_second(a) - rv_vdif_stamp_second(b));
}

/* Frames from stamp `early` to `late`, as far as the length of a second is known yet. */
static int64_t frames_between(const rv_vdif_file *file, int64_t early, int64_t late)
{
    int64_t per_second = RV_MAX(file->max_frame, rv_vdif_stamp_frame(early)) + 1;
    return seconds_between(early, late) * per_second + rv_vdif_stamp_frame(late) -
           rv_vdif_stamp_frame(early);
}

/* Early in a file a second looks short, so a step into another must also be a small part of one. */
static bool is_near(const rv_vdif_file *file, int64_t a, int64_t b)
{
    int64_t early = RV_MIN(a, b), n_frames = frames_between(file, early, RV_MAX(a, b));
    int64_t half_second = RV_MAX(file->max_frame, rv_vdif_stamp_frame(early)) / 2 + 1;
    return n_frames <= NEAR_FRAMES &&
           (seconds_between(a, b) == 0 || (seconds_between(a, b) == 1 && n_frames <= half_second));
}

static bool follows_on(const rv_vdif_file *file, const thread_state *thread, int64_t stamp)
{
    return thread->facts.n_frames > 0 && is_near(file, thread->last, stamp);
}

static bool add_gap(const rv_vdif_file *file, rv_vdif_thread_facts *facts, rv_vdif_range gap)
{
    if (frames_between(file, gap.first, gap.last) <= 1)
        return true;
    if (facts->n_gaps == MAX_GAPS) {
        facts->more_gaps = true;
        return true;
    }
    if (!facts->gaps && !(facts->gaps = malloc(MAX_GAPS * sizeof gap)))
        return false;
    facts->gaps[facts->n_gaps++] = gap;
    return true;
}

/* A frame beyond either end opens a gap, and a late one divides the gap that it falls in. */
static bool track_gaps(const rv_vdif_file *file, rv_vdif_thread_facts *facts, int64_t stamp)
{
    if (stamp > facts->extent.last)
        return add_gap(file, facts, (rv_vdif_range){facts->extent.last, stamp});
    if (stamp < facts->extent.first)
        return add_gap(file, facts, (rv_vdif_range){stamp, facts->extent.first});
    for (size_t i = 0; i < facts->n_gaps; i++) {
        rv_vdif_range gap = facts->gaps[i];
        if (gap.first < stamp && stamp < gap.last) {
            facts->gaps[i] = facts->gaps[--facts->n_gaps];
            return add_gap(file, facts, (rv_vdif_range){gap.first, stamp}) &&
                   add_gap(file, facts, (rv_vdif_range){stamp, gap.last});
        }
    }
    return true;
}

static rv_status refuse_erratic(const rv_vdif_file *file, rv_error *err)
{
    return rv_fail(err, RV_INPUT,
                   "%s: its time stamps jump about too often to place its frames. Check the "
                   "recorder's clock, or cut out the part that is sound.",
                   file->stream.path);
}

static rv_status track_runs(const rv_vdif_file *file, thread_state *thread, int64_t stamp,
                            rv_error *err)
{
    rv_vdif_thread_facts *facts = &thread->facts;
    if (facts->n_runs == 0 || seconds_between(thread->last, stamp) >= RV_MAX_GAP_S) {
        if (facts->n_runs == MAX_RUNS)
            return refuse_erratic(file, err);
        if (!rv_grow(&facts->runs, facts->n_runs, sizeof *facts->runs))
            return rv_out_of_memory(err);
        facts->runs[facts->n_runs++] = NO_RANGE;
    }
    widen(&facts->runs[facts->n_runs - 1], stamp);
    return RV_OK;
}

static rv_status believe(scanner *s, thread_state *thread, sighting frame, rv_error *err)
{
    rv_vdif_file *file = s->file;
    rv_vdif_thread_facts *facts = &thread->facts;
    if (facts->n_frames == 0 && file->n_frames > 0)
        facts->skew = rv_vdif_stamp_of(seconds_between(frame.stamp, s->last_indexed) > 1
                                           ? rv_vdif_stamp_second(frame.stamp) -
                                                 rv_vdif_stamp_second(s->last_indexed)
                                           : 0,
                                       0);
    s->last_indexed = frame.stamp - facts->skew;
    widen(&file->segments[frame.segment].stamps, s->last_indexed);

    size_t slot = (size_t)(rv_vdif_stamp_frame(frame.stamp) +
                           rv_vdif_stamp_second(frame.stamp) % 2 * (N_RECENT / 2)) %
                  N_RECENT;
    if (thread->recent[slot].stamp == frame.stamp) {
        facts->n_copies++;
        facts->n_differing_copies += thread->recent[slot].digest != frame.digest;
        return RV_OK;
    }
    thread->recent[slot].stamp = frame.stamp;
    thread->recent[slot].digest = frame.digest;

    file->max_frame = RV_MAX(file->max_frame, rv_vdif_stamp_frame(frame.stamp));
    if (facts->n_frames > 0) {
        file->crosses_second |= seconds_between(thread->last, frame.stamp) == 1;
        if (!track_gaps(file, facts, frame.stamp))
            return rv_out_of_memory(err);
    }
    RV_TRY(track_runs(file, thread, frame.stamp, err));
    widen(&facts->extent, frame.stamp);
    widen(&file->extent, frame.stamp);
    thread->last = frame.stamp;
    facts->n_frames++;
    file->n_frames++;
    return RV_OK;
}

/* Believes or drops the thread's oldest frame in doubt. */
static rv_status settle_doubt(scanner *s, thread_state *thread, bool borne_out, rv_error *err)
{
    rv_vdif_file *file = s->file;
    sighting doubt = thread->doubts[0];
    memmove(thread->doubts, thread->doubts + 1, (size_t)--thread->n_doubts * sizeof doubt);
    if (borne_out || follows_on(file, thread, doubt.stamp))
        return believe(s, thread, doubt, err);
    if (file->n_wild == MAX_WILD)
        return refuse_erratic(file, err);
    if (!rv_grow(&file->wild_offsets, file->n_wild, sizeof *file->wild_offsets))
        return rv_out_of_memory(err);
    file->wild_offsets[file->n_wild++] = doubt.offset;
    thread->facts.n_wild++;
    return RV_OK;
}

/* Whether `next` follows on from the oldest doubt, or that frame stands alone between gaps. */
static bool bears_out(const rv_vdif_file *file, const thread_state *thread, int64_t next)
{
    int64_t doubt = thread->doubts[0].stamp;
    if (thread->facts.n_frames == 0)
        return doubt < next ? seconds_between(doubt, next) == 0 || is_near(file, doubt, next)
                            : seconds_between(doubt, next) == 0 && is_near(file, doubt, next);
    if (next == doubt + 1)
        return true;
    if (next == doubt || is_near(file, thread->last, next))
        return false;
    int64_t newest = thread->doubts[thread->n_doubts - 1].stamp;
    bool resumes = seconds_between(thread->last, next) <= 1 || is_near(file, newest, next);
    return is_near(file, doubt, next) || (thread->last < doubt && doubt < next && resumes);
}

static rv_status take_sighting(scanner *s, int id, sighting frame, rv_error *err)
{
    thread_state *thread = s->threads[id];
    if (!thread) {
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): hand_over_threads() frees it */
        thread = s->threads[id] = calloc(1, sizeof *thread);
        if (!thread)
            return rv_out_of_memory(err);
        thread->facts = (rv_vdif_thread_facts){.id = id, .extent = NO_RANGE};
        s->n_threads++;
    }
    while (thread->n_doubts > 0) {
        bool borne_out = bears_out(s->file, thread, frame.stamp);
        if (!borne_out && thread->n_doubts < MAX_DOUBTS &&
            !follows_on(s->file, thread, frame.stamp))
            break;
        RV_TRY(settle_doubt(s, thread, borne_out, err));
    }
    if (follows_on(s->file, thread, frame.stamp))
        return believe(s, thread, frame, err);
    thread->doubts[thread->n_doubts++] = frame;
    return RV_OK;
}

/* No frame follows these, so the rest of the file must vouch for them. */
static rv_status settle_last_doubts(scanner *s, rv_error *err)
{
    rv_vdif_file *file = s->file;
    int64_t model = rv_vdif_stamp(&file->stream.model);
    rv_vdif_range known = file->n_frames ? file->extent : (rv_vdif_range){model, model};
    for (int id = 0; id < RV_VDIF_THREADS; id++) {
        thread_state *thread = s->threads[id];
        while (thread && thread->n_doubts > 0) {
            int64_t stamp = thread->doubts[0].stamp;
            bool vouched =
                is_near(file, known.first, stamp) || is_near(file, known.last, stamp) ||
                (thread->facts.n_frames == 0 && known.first < stamp && stamp < known.last);
            RV_TRY(settle_doubt(s, thread, vouched, err));
        }
    }
    return RV_OK;
}

static uint64_t digest_of(const uint8_t *payload, int bytes)
{
    uint64_t digest = 0, word;
    for (int at = 0; at < RV_MIN(bytes, 64); at += (int)sizeof word) {
        memcpy(&word, payload + at, sizeof word);
        digest = digest * 0x9e3779b97f4a7c15u + word;
    }
    return digest;
}

/* Offset-binary noise is mostly in the middle half of the codes: top bits 01 or 10. */
static void sample_codes(scanner *s, const uint8_t *payload, int bytes)
{
    for (int i = 0; i < bytes && s->n_sampled < SAMPLED_BYTES; i++, s->n_sampled++)
        s->n_outer += payload[i] >> 7 == (payload[i] >> 6 & 1);
}

static rv_status add_segment(rv_vdif_file *file, rv_vdif_segment segment, rv_error *err)
{
    if (!rv_grow(&file->segments, file->n_segments, sizeof segment))
        return rv_out_of_memory(err);
    file->segments[file->n_segments++] = segment;
    return RV_OK;
}

/* Shows each frame to `run` too, unless that is NULL. */
static rv_status walk_frames(scanner *s, rv_vdif_walk *walk, rv_vdif_run *run, rv_error *err)
{
    rv_vdif_file *file = s->file;
    const rv_vdif_header *model = &file->stream.model;
    int payload_bytes = rv_vdif_frame_bytes(model) - rv_vdif_header_bytes(model);
    for (;;) {
        rv_vdif_frame frame;
        RV_TRY(rv_vdif_next(walk, &frame, err));
        if (!frame.payload)
            return RV_OK;
        const rv_vdif_segment *last =
            file->n_segments ? &file->segments[file->n_segments - 1] : NULL;
        if (!last || last->n_skimmed_threads || frame.offset >= last->offset + s->segment_bytes)
            RV_TRY(add_segment(file, (rv_vdif_segment){frame.offset, .stamps = NO_RANGE}, err));
        if (run)
            rv_vdif_run_add(run, file, &frame);
        if (file->layout.bits >= 4)
            sample_codes(s, frame.payload, payload_bytes);
        RV_TRY(
            take_sighting(s, rv_vdif_thread(&frame.header),
                          (sighting){rv_vdif_stamp(&frame.header), frame.offset,
                                     file->n_segments - 1, digest_of(frame.payload, payload_bytes)},
                          err));
    }
}

/* Whether the run's last frames were believed, and are the latest of their threads. */
static bool is_settled(const scanner *s, const rv_vdif_run *run)
{
    for (int t = 0; t < run->n_threads; t++) {
        const thread_state *thread = s->threads[run->threads[t].id];
        int64_t last = rv_vdif_stamp_of_count(s->file, run->threads[t].counts.end - 1);
        if (thread->n_doubts > 0 || thread->last != last || thread->facts.extent.last != last)
            return false;
    }
    return true;
}

/* Takes the frames between two runs as seen. */
static rv_status leap(scanner *s, const rv_vdif_run *from, const rv_vdif_run *to, rv_error *err)
{
    rv_vdif_file *file = s->file;
    int64_t n_frames = (to->bytes.first - from->bytes.end) / rv_vdif_stride(&file->stream);
    int64_t n_each = n_frames / from->n_threads, slack = rv_vdif_skim_slack(from->n_threads);
    rv_vdif_range counts = NO_RANGE;
    for (int t = 0; t < from->n_threads; t++) {
        thread_state *thread = s->threads[from->threads[t].id];
        rv_vdif_thread_facts *facts = &thread->facts;
        rv_span skipped = {from->threads[t].counts.end, to->threads[t].counts.first};
        widen(&counts, skipped.first - rv_vdif_count_of(file, facts->skew));
        widen(&counts, skipped.end - n_each - rv_vdif_count_of(file, facts->skew));
        int64_t last = rv_vdif_stamp_of_count(file, skipped.end - 1);
        bool crosses = seconds_between(thread->last, last) > 0;
        file->crosses_second |= crosses;
        file->max_frame = crosses ? (int)file->skim_per_second - 1
                                  : RV_MAX(file->max_frame, rv_vdif_stamp_frame(last));
        facts->n_frames += skipped.end - skipped.first;
        facts->extent.last = thread->last = last;
        widen(&facts->runs[facts->n_runs - 1], last);
        widen(&file->extent, last);
        s->last_indexed = last - facts->skew;
    }
    file->n_frames += n_frames;
    rv_vdif_range stamps = {rv_vdif_stamp_of_count(file, counts.first - slack),
                            rv_vdif_stamp_of_count(file, counts.last + n_each + slack)};
    return add_segment(file,
                       (rv_vdif_segment){from->bytes.end, stamps,
                                         .n_skimmed_threads = from->n_threads,
                                         .first_counts = counts},
                       err);
}

/* Where no leap can be made, it walks ever further before it tries again. */
static rv_status skim(scanner *s, rv_vdif_walk *walk, rv_error *err)
{
    enum { MAX_PATIENCE = 256 };
    const rv_vdif_stream *stream = &s->file->stream;
    rv_vdif_skimmer skimmer = {s->file, walk, .least_bytes = s->segment_bytes};
    int64_t end = walk->end;
    for (int patience = 0; walk->at < end;) {
        int64_t run_bytes = rv_vdif_run_frames(s->n_threads) * rv_vdif_stride(stream);
        walk->end = RV_MIN(walk->at + patience * run_bytes, end);
        RV_TRY(walk_frames(s, walk, NULL, err));
        rv_vdif_run from = {0}, to = {0};
        walk->end = RV_MIN(walk->at + run_bytes, end);
        RV_TRY(walk_frames(s, walk, &from, err));
        if (from.n_threads > 0 && from.bytes.end == walk->at && !from.is_untidy &&
            is_settled(s, &from))
            RV_TRY(rv_vdif_find_leap(&skimmer, &from, end, &to, err));
        patience = to.n_threads ? 0 : RV_MIN(2 * patience + 1, MAX_PATIENCE);
        if (to.n_threads) {
            RV_TRY(leap(s, &from, &to, err));
            walk->at = to.bytes.first;
        }
    }
    return RV_OK;
}

static int by_value(const void *a, const void *b)
{
    return RV_ORDER(*(const int64_t *)a, *(const int64_t *)b);
}

static void finish_index(rv_vdif_file *file)
{
    rv_vdif_range reach = NO_RANGE;
    for (size_t i = 0; i < file->n_segments; i++) {
        rv_vdif_segment *rising = &file->segments[i];
        rv_vdif_segment *falling = &file->segments[file->n_segments - 1 - i];
        rising->reach.last = reach.last = RV_MAX(reach.last, rising->stamps.last);
        falling->reach.first = reach.first = RV_MIN(reach.first, falling->stamps.first);
    }
}

static void free_facts(rv_vdif_thread_facts *facts)
{
    free(facts->runs);
    free(facts->gaps);
}

/* Moves each thread's facts into the file, and frees the rest. */
static bool hand_over_threads(scanner *s)
{
    rv_vdif_file *file = s->file;
    bool complete = true;
    for (int id = 0; id < RV_VDIF_THREADS; id++) {
        if (!s->threads[id])
            continue;
        complete &= rv_grow(&file->threads, file->n_threads, sizeof *file->threads);
        if (complete)
            file->threads[file->n_threads++] = s->threads[id]->facts;
        else
            free_facts(&s->threads[id]->facts);
        free(s->threads[id]);
    }
    return complete;
}

static rv_status scan_bytes(rv_vdif_file *file, rv_span bytes, int64_t segment_bytes, rv_error *err)
{
    scanner s = {file, .segment_bytes = segment_bytes};
    rv_vdif_walk walk = {&file->stream,
                         {.volume = file->stream.volume, .is_sequential = !file->skim_per_second},
                         .at = bytes.first,
                         .end = bytes.end};
    file->extent = NO_RANGE;
    walk.buffer = malloc(rv_vdif_walk_bytes(&file->stream));
    rv_status st = !walk.buffer            ? rv_out_of_memory(err)
                   : file->skim_per_second ? skim(&s, &walk, err)
                                           : walk_frames(&s, &walk, NULL, err);
    if (st == RV_OK)
        st = settle_last_doubts(&s, err);
    free(walk.buffer);
    rv_vdif_reader_close(&walk.reader);

    if (!hand_over_threads(&s) && st == RV_OK)
        st = rv_out_of_memory(err);
    if (file->n_wild > 0)
        qsort(file->wild_offsets, file->n_wild, sizeof *file->wild_offsets, by_value);
    memcpy(file->skipped, walk.skipped, sizeof file->skipped);
    file->looks_signed = s.n_outer > s.n_sampled * 2 / 3;
    return st;
}

rv_status rv_vdif_scan(rv_vdif_file *file, rv_span bytes, int64_t segment_bytes, rv_error *err)
{
    const int64_t settings[] = {bytes.first, bytes.end, segment_bytes, file->skim_per_second,
                                file->layout.bits};
    rv_fact fact = rv_vdif_fact_about("VDIF scan", file->stream.volume);
    for (int i = 0; i < RV_COUNT(settings); i++)
        rv_fact_given(&fact, settings[i]);
    if (!rv_fact_recall(&fact))
        RV_TRY(scan_bytes(file, bytes, segment_bytes, err));
    rv_status st = rv_vdif_code_scan(&fact, file, err);
    finish_index(file);
    return st;
}

bool rv_vdif_is_wild(const rv_vdif_file *file, int64_t offset)
{
    return file->n_wild > 0 &&
           bsearch(&offset, file->wild_offsets, file->n_wild, sizeof offset, by_value);
}

void rv_vdif_file_free(rv_vdif_file *file)
{
    for (size_t i = 0; i < file->n_threads; i++)
        free_facts(&file->threads[i]);
    free(file->threads);
    free(file->segments);
    free(file->wild_offsets);
}
