#include "formats/spead/survey.h"

#include "base/arith.h"

#include <stdlib.h>

enum { SKARAB_ITEMS = 11 };
static const int64_t RUN_GAP_TICKS = (int64_t)1 << 31; /* eight of the longest heaps; over 1 s */

static void add_stream(rv_survey *s, int frequency, int64_t bytes)
{
    uint32_t at = (uint32_t)frequency * 0x9e3779b1 >> 20;
    while (s->streams[at % RV_SURVEYED_STREAMS].bytes &&
           s->streams[at % RV_SURVEYED_STREAMS].value != frequency)
        at++;
    rv_weighed *stream = &s->streams[at % RV_SURVEYED_STREAMS];
    if (!stream->bytes && s->n_streams == RV_SURVEYED_STREAMS / 2)
        return;
    s->n_streams += !stream->bytes;
    *stream = (rv_weighed){frequency, stream->bytes + bytes};
}

static void add_stamp(rv_survey *s, int64_t timestamp, int64_t bytes)
{
    if (s->n_stamps == RV_SURVEYED_STAMPS)
        return;
    int i = s->n_stamps - 1;
    while (i >= 0 && s->stamps[i].value != timestamp)
        i--;
    if (i < 0)
        s->stamps[s->n_stamps++] = (rv_weighed){timestamp, bytes};
    else
        s->stamps[i].bytes += bytes;
}

static bool is_near(const rv_run *run, int64_t timestamp)
{
    return timestamp >= run->first - RUN_GAP_TICKS && timestamp <= run->last + RUN_GAP_TICKS;
}

/* The run that takes this time stamp. If there is no room for a new one, the lightest goes. */
static int find_run(rv_survey *s, int64_t timestamp)
{
    int lightest = 0;
    for (int i = 0; i < s->n_runs; i++) {
        if (is_near(&s->runs[i], timestamp))
            return i;
        if (s->runs[i].bytes < s->runs[lightest].bytes)
            lightest = i;
    }
    if (s->n_runs == RV_MAX_RUNS && s->runs[lightest].bytes > s->displaced.bytes)
        s->displaced = s->runs[lightest];
    int fresh = s->n_runs < RV_MAX_RUNS ? s->n_runs++ : lightest;
    s->runs[fresh] = (rv_run){timestamp, timestamp, 0};
    return fresh;
}

void rv_survey_add(rv_survey *s, const rv_spead_packet *packet, const rv_piece *piece)
{
    int64_t shape[4];
    if (packet->descriptor >= 0 && rv_spead_shape(packet, RV_ITEM_FENG_RAW, shape) == 4 &&
        shape[0] > 0 && shape[0] <= RV_MAX_CHANS && shape[1] > 0 && shape[1] <= RV_MAX_HEAP_BYTES) {
        s->described[0] = shape[0];
        s->described[1] = shape[1];
    }
    if (!piece)
        return;
    int64_t bytes = piece->length;
    s->bytes += bytes;
    s->padded_bytes += packet->n_items == SKARAB_ITEMS && packet->descriptor < 0 ? bytes : 0;
    s->heap_size.bytes += s->heap_size.value == piece->heap_bytes ? bytes : -bytes;
    if (s->heap_size.bytes < 0)
        s->heap_size = (rv_weighed){piece->heap_bytes, -s->heap_size.bytes};
    s->fengine_bytes[piece->feng_id] += bytes;
    add_stream(s, piece->frequency, bytes);
    add_stamp(s, piece->timestamp, bytes);
    if (s->n_runs == 0 || !is_near(&s->runs[s->last_run], piece->timestamp))
        s->last_run = find_run(s, piece->timestamp);
    rv_run *run = &s->runs[s->last_run];
    *run = (rv_run){RV_MIN(run->first, piece->timestamp), RV_MAX(run->last, piece->timestamp),
                    run->bytes + bytes};
}

static int by_value(const void *a, const void *b)
{
    return RV_ORDER(((const rv_weighed *)a)->value, ((const rv_weighed *)b)->value);
}

static int by_first(const void *a, const void *b)
{
    return RV_ORDER(((const rv_run *)a)->first, ((const rv_run *)b)->first);
}

/* A whole heap needs to be more outnumbered than a part of one. */
static bool is_rare(const rv_survey *s, int64_t bytes, int64_t most)
{
    return bytes <= s->heap_size.value && bytes * (bytes < s->heap_size.value ? 4 : 8) <= most;
}

/* Moves the entries that are not rare to the front, in order. Gives the bytes of the others. */
static int64_t keep_common(const rv_survey *s, rv_weighed *table, int size, int *n_kept)
{
    int64_t most = 0, dropped = 0;
    for (int i = 0; i < size; i++)
        most = RV_MAX(most, table[i].bytes);
    *n_kept = 0;
    for (int i = 0; i < size; i++) {
        if (is_rare(s, table[i].bytes, most))
            dropped += table[i].bytes;
        else
            table[(*n_kept)++] = table[i];
    }
    qsort(table, (size_t)*n_kept, sizeof *table, by_value);
    return dropped;
}

static int64_t settle_fengines(rv_survey *s)
{
    int64_t most = 0, dropped = 0;
    for (int id = 0; id < RV_MAX_FENGINES; id++)
        most = RV_MAX(most, s->fengine_bytes[id]);
    for (int id = 0; id < RV_MAX_FENGINES; id++) {
        if (is_rare(s, s->fengine_bytes[id], most)) {
            dropped += s->fengine_bytes[id];
            s->fengine_bytes[id] = 0;
        }
    }
    return dropped;
}

static bool is_wild(const rv_survey *s, const rv_run *run, int64_t most)
{
    return is_rare(s, run->bytes, most) || (run->first == run->last && run->bytes * 4 <= most);
}

static int64_t settle_runs(rv_survey *s)
{
    int64_t most = 0, dropped = 0;
    int n_kept = 0;
    for (int i = 0; i < s->n_runs; i++)
        most = RV_MAX(most, s->runs[i].bytes);
    for (const rv_run *run = s->runs; run < s->runs + s->n_runs; run++) {
        if (is_wild(s, run, most))
            dropped += run->bytes;
        else
            s->runs[n_kept++] = *run;
    }
    s->n_runs = n_kept;
    s->has_too_many_runs = s->displaced.bytes > 0 && !is_wild(s, &s->displaced, most);
    qsort(s->runs, (size_t)n_kept, sizeof *s->runs, by_first);
    return dropped;
}

int64_t rv_survey_settle(rv_survey *s)
{
    int64_t streams = keep_common(s, s->streams, RV_SURVEYED_STREAMS, &s->n_streams);
    int64_t fengines = settle_fengines(s), runs = settle_runs(s);
    keep_common(s, s->stamps, s->n_stamps, &s->n_stamps);
    return RV_MAX(RV_MAX(streams, fengines), runs);
}

void rv_survey_grid(const rv_survey *s, int64_t *timestamp, int64_t *step)
{
    const rv_weighed *stamps = s->stamps;
    int64_t best = 0;
    *timestamp = stamps[0].value;
    *step = 0;
    for (int i = 1; i < s->n_stamps; i++) {
        int64_t gap = stamps[i].value - stamps[i - 1].value, weight = 0;
        for (int k = 1; k < s->n_stamps && gap <= RUN_GAP_TICKS; k++)
            if ((stamps[k].value - stamps[k - 1].value) % gap == 0 &&
                (stamps[k].value - stamps[i].value) % gap == 0)
                weight += RV_MIN(stamps[k].bytes, stamps[k - 1].bytes) /
                          ((stamps[k].value - stamps[k - 1].value) / gap);
        if (weight > best) {
            best = weight;
            *timestamp = stamps[i].value;
            *step = gap;
        }
    }
}
