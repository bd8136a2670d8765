/* Probes both ends and the middle of a recording. Where neighbouring probes hold different threads
 * it looks between them, which finds threads that are stored one after another, and the ends of
 * the data among invalid frames. */
#include "formats/vdif/glance.h"

#include "base/arith.h"
#include "base/memory.h"
#include "formats/vdif/scan.h"

#include <stdlib.h>
#include <string.h>

enum { PROBE_FRAMES = 8, FRAMES_OF_EACH_THREAD = 4, MAX_PROBE_FRAMES = 1 << 13, MAX_PROBES = 1024 };

typedef struct {
    rv_vdif_stream stream;
    rv_vdif_glance *glance;
    rv_vdif_range extents[RV_VDIF_THREADS]; /* of the threads that were seen */
    int n_probes;
} survey;

typedef struct {
    rv_span bytes;
    uint64_t threads[RV_VDIF_THREADS / 64];
    bool has_frames, has_news;
} probe;

static bool same_threads(const probe *a, const probe *b)
{
    return memcmp(a->threads, b->threads, sizeof a->threads) == 0;
}

static void take_in(survey *s, const rv_vdif_file *part, probe *p)
{
    for (size_t i = 0; i < part->n_threads; i++) {
        const rv_vdif_thread_facts *t = &part->threads[i];
        if (t->n_frames == 0)
            continue;
        rv_vdif_range *known = &s->extents[t->id];
        bool is_new = !s->glance->threads[t->id];
        p->has_news |= is_new || t->extent.first < known->first || t->extent.last > known->last;
        p->has_frames = s->glance->threads[t->id] = true;
        p->threads[t->id / 64] |= (uint64_t)1 << t->id % 64;
        *known = is_new ? t->extent : rv_vdif_hull(*known, t->extent);
        s->glance->first_stamp = RV_MIN(s->glance->first_stamp, known->first);
        s->glance->last_stamp = RV_MAX(s->glance->last_stamp, known->last);
    }
}

/* Scans ever more frames about `offset`, until each thread has enough to bear one another out. */
static rv_status probe_at(survey *s, int64_t offset, probe *p, rv_error *err)
{
    int64_t size = s->stream.size;
    s->n_probes++;
    for (int64_t n_frames = PROBE_FRAMES;; n_frames *= 2) {
        int64_t length = RV_MIN(n_frames * rv_vdif_stride(&s->stream), size);
        int64_t first = rv_clamp(offset - length / 2, 0, size - length);
        *p = (probe){.bytes = {first, first + length}};
        rv_vdif_file part = {.stream = s->stream};
        rv_status st = rv_vdif_scan(&part, p->bytes, size, err);
        bool suffices = part.n_frames >= FRAMES_OF_EACH_THREAD * (int64_t)part.n_threads ||
                        length == size || n_frames == MAX_PROBE_FRAMES;
        if (st == RV_OK && suffices)
            take_in(s, &part, p);
        rv_vdif_file_free(&part);
        if (st != RV_OK || suffices)
            return st;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): each call halves the distance */
static rv_status look_between(survey *s, const probe *a, const probe *b, bool must, rv_error *err)
{
    if (a->bytes.end >= b->bytes.first || s->n_probes >= MAX_PROBES ||
        (!must && same_threads(a, b)))
        return RV_OK;
    probe middle;
    RV_TRY(probe_at(s, (a->bytes.end + b->bytes.first) / 2, &middle, err));
    if (middle.has_frames && !middle.has_news && a->has_frames && b->has_frames)
        return RV_OK; /* threads that take turns in long bursts */
    RV_TRY(look_between(s, a, &middle, false, err));
    return look_between(s, &middle, b, false, err);
}

/* Recorders of several streams write a block of each in turn. If the threads change a block or so
 * from either end, the first and last few blocks are all probed. */
static rv_status look_for_bursts(survey *s, const probe *head, const probe *tail, rv_error *err)
{
    enum { N_STEPS = 48, STEPS_PAST_A_BLOCK = 4 };
    int64_t size = s->stream.size, step = RV_MIN(3 * RV_MIB, size / N_STEPS);
    probe early, late;
    RV_TRY(probe_at(s, STEPS_PAST_A_BLOCK * step, &early, err));
    RV_TRY(probe_at(s, size - STEPS_PAST_A_BLOCK * step, &late, err));
    bool differ =
        !same_threads(head, &early) || !same_threads(&late, tail) || !same_threads(head, tail);
    for (int end = 0; differ && end < 2; end++) {
        probe last = end ? *tail : *head, next;
        for (int64_t i = 1; i <= N_STEPS; i++, last = next) {
            RV_TRY(probe_at(s, end ? size - i * step : i * step, &next, err));
            if (next.has_news)
                RV_TRY(look_between(s, end ? &next : &last, end ? &last : &next, false, err));
        }
    }
    return RV_OK;
}

static rv_status glance_at_frames(survey *s, const rv_source_options *options, rv_error *err)
{
    const rv_vdif_stream *stream = &s->stream;
    rv_vdif_glance *glance = s->glance;
    RV_TRY(rv_vdif_layout_of(&glance->layout, &stream->model, options, stream->path, err));
    glance->station = rv_vdif_station(&stream->model);
    glance->first_stamp = INT64_MAX;
    glance->last_stamp = INT64_MIN;

    probe head, tail;
    RV_TRY(probe_at(s, 0, &head, err));
    if (head.bytes.end <= stream->model_offset) {
        probe opening = head;
        RV_TRY(probe_at(s, stream->model_offset, &head, err));
        RV_TRY(look_between(s, &opening, &head, false, err));
    }
    if (head.bytes.end < stream->size) {
        RV_TRY(probe_at(s, stream->size, &tail, err));
        RV_TRY(look_between(s, &head, &tail, true, err));
        RV_TRY(look_for_bursts(s, &head, &tail, err));
    }
    return glance->first_stamp <= glance->last_stamp
               ? RV_OK
               : rv_vdif_refuse_frameless(stream->volume, err);
}

static rv_status add_glance(rv_vdif_glances *out, rv_vdif_volume *volume,
                            const rv_source_options *options, rv_error *err)
{
    rv_vdif_glance glance = {.n_files = volume->n_files};
    survey s = {.glance = &glance};
    rv_error cause;
    bool found = false;
    rv_status st = rv_vdif_index_volume(volume, true, &cause);
    if (st == RV_OK)
        st = rv_vdif_lock_on(&s.stream, volume, &found, &cause);
    if (st == RV_OK && !found && rv_vdif_pass_over(volume))
        return RV_OK;
    if (st == RV_OK)
        st = found ? glance_at_frames(&s, options, &cause)
                   : rv_vdif_refuse_frameless(volume, &cause);
    if (st == RV_IO) /* another run might read it, and the two must agree */
        return rv_fail(err, st, "%s", cause.text);
    if (!rv_grow(&out->recordings, out->n_recordings, sizeof glance))
        return rv_out_of_memory(err);
    glance.files = malloc(glance.n_files * sizeof(rv_input_file *));
    glance.problem = st == RV_OK ? NULL : strdup(cause.text);
    out->recordings[out->n_recordings++] = glance;
    if (!glance.files || (st != RV_OK && !glance.problem))
        return rv_out_of_memory(err);
    memcpy(glance.files, volume->files, glance.n_files * sizeof(rv_input_file *));
    return RV_OK;
}

rv_status rv_vdif_glance_at(rv_vdif_glances *out, const rv_inputs *inputs,
                            const rv_source_options *options, rv_error *err)
{
    *out = (rv_vdif_glances){0};
    rv_vdif_volumes all;
    rv_status st = rv_vdif_find_volumes(&all, inputs, err);
    for (size_t i = 0; st == RV_OK && i < all.n_volumes; i++)
        st = add_glance(out, &all.volumes[i], options, err);
    rv_vdif_volumes_free(&all);
    return st;
}

void rv_vdif_glances_free(rv_vdif_glances *glances)
{
    for (size_t i = 0; i < glances->n_recordings; i++) {
        free(glances->recordings[i].files);
        free(glances->recordings[i].problem);
    }
    free(glances->recordings);
    *glances = (rv_vdif_glances){0};
}
