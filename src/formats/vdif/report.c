/* Tells the user what a scan found. */
#include "formats/vdif/recording.h"

#include "base/arith.h"
#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static const struct {
    const char *key, *words;
} skips[RV_VDIF_N_SKIPS] = {
    [RV_VDIF_INVALID_FRAMES] = {"invalid_frames", "frames marked invalid"},
    [RV_VDIF_FILLED_FRAMES] = {"filled_frames", "frames holding the fill pattern"},
    [RV_VDIF_CUT_FRAMES] = {"truncated_frames", "truncated frames"},
    [RV_VDIF_FILL_BYTES] = {"fill_bytes", "bytes of fill pattern"},
    [RV_VDIF_JUNK_BYTES] = {"junk_bytes", "bytes of junk"},
};

static void append_count(char *list, size_t size, const char *words, int64_t count)
{
    if (count > 0)
        rv_append(list, size, "%s%s: %" PRId64, *list ? "; " : "", words, count);
}

static void warn_of_pieces(const rv_vdif_volume *volume, rv_notes *notes)
{
    bool is_mark6 = volume->packing == RV_VDIF_MARK6;
    if (volume->n_missing > 0)
        rv_note(notes, RV_WARNING,
                "%s: its %s lacks %" PRId64 " of %" PRId64 " %s. Give the files of every disk.",
                volume->files[0]->path, is_mark6 ? "Mark6 set" : "FlexBuff recording",
                volume->n_missing, volume->n_missing + (int64_t)volume->n_pieces,
                is_mark6 ? "blocks" : "chunks");
    if (volume->damaged)
        rv_note(notes, RV_WARNING,
                "%s: a Mark6 block header is damaged. The frames after it are still used.",
                volume->damaged);
}

void rv_vdif_warn_of_faults(const rv_vdif_file *file, const rv_source_options *options,
                            rv_notes *notes)
{
    const char *path = file->stream.path;
    warn_of_pieces(file->stream.volume, notes);
    int64_t n_copies = 0;
    for (size_t i = 0; i < file->n_threads; i++) {
        const rv_vdif_thread_facts *t = &file->threads[i];
        n_copies += t->n_copies;
        if (t->n_differing_copies > t->n_frames / 2)
            rv_note(notes, RV_WARNING,
                    "%s: thread %d has duplicate frames with different samples, so two streams "
                    "share its id. Only the first frame for each time is used.",
                    path, t->id);
    }
    char list[512] = "";
    for (int i = 0; i < RV_VDIF_N_SKIPS; i++)
        append_count(list, sizeof list, skips[i].words, file->skipped[i]);
    append_count(list, sizeof list, "duplicate frames", n_copies);
    append_count(list, sizeof list, "frames with a wild time", (int64_t)file->n_wild);
    if (*list)
        rv_note(notes, RV_WARNING, "%s: skipped %s.", path, list);

    if (file->looks_signed && options->levels != RV_LEVELS_SIGNED)
        rv_note(notes, RV_WARNING,
                "%s: its codes crowd both ends of their range, as two's complement samples do. "
                "If that is what they are, give --levels signed.",
                path);
    int leap_s = rv_vdif_leap_seconds(&file->stream.model);
    if (leap_s)
        rv_note(notes, RV_WARNING,
                "%s: %d leap seconds lie between its reference epoch and its data. They are "
                "counted; if the recorder ignored them, give --time-shift STATION=%d.",
                path, leap_s, leap_s);
}

typedef struct {
    rv_span samples;
    int antenna;
} presence;

static int by_start(const void *a, const void *b)
{
    const presence *x = a, *y = b;
    return x->samples.first != y->samples.first ? RV_ORDER(x->samples.first, y->samples.first)
                                                : x->antenna - y->antenna;
}

static rv_label start_label(const rv_vdif_recording *rec, int64_t sample)
{
    rv_clock clock = {rec->base.obs.clock.epoch_gps_s, rec->rate, 1, 0};
    return rv_instant_label(
        rv_clock_instant(&clock, rec->rate_origin ? sample : sample - sample % rec->rate));
}

rv_status rv_vdif_check_clocks(const rv_vdif_recording *rec, rv_error *err)
{
    enum { MAX_NAMED = 8 };
    presence all[RV_MAX_INPUTS];
    int n_used = 0;
    for (int a = 0; a < rec->n_antennas; a++)
        if (rec->antennas[a].used)
            all[n_used++] =
                (presence){rv_vdif_span_of(rec, &rec->antennas[a], rec->antennas[a].extent), a};
    qsort(all, (size_t)n_used, sizeof *all, by_start);

    char groups[1200] = "";
    int n_groups = 0, n_named = 0;
    int64_t end = 0, apart = 0;
    for (int i = 0; i < n_used; i++) {
        if (i == 0 || all[i].samples.first - end > rec->rate / 2) {
            apart = all[i].samples.first - all[0].samples.first;
            rv_append(groups, sizeof groups, "%sfrom %s:", n_groups++ ? "; " : "",
                      start_label(rec, all[i].samples.first).text);
            n_named = 0;
        }
        end = RV_MAX(end, all[i].samples.end);
        if (n_named++ <= MAX_NAMED)
            rv_append(groups, sizeof groups, " %s",
                      n_named > MAX_NAMED ? "..." : rec->base.obs.antennas[all[i].antenna].name);
    }
    if (n_groups <= 1)
        return RV_OK;
    return rv_fail(err, RV_INPUT,
                   "%s: the threads' clocks disagree by %.0f s, so they share no time (%s). Choose "
                   "one group with --select-antennas, or mend the others with --time-shift "
                   "NAME=SECONDS.",
                   rec->base.name, (double)apart / (double)rec->rate, groups);
}

static json_t *describe_thread(const rv_vdif_recording *rec, int a,
                               const rv_vdif_thread_facts *thread, rv_gap_list *gaps)
{
    json_t *facts =
        json_pack("{si sI sI sI}", "id", thread->id, "n_frames", (json_int_t)thread->n_frames,
                  "duplicate_frames", (json_int_t)thread->n_copies, "wild_frames",
                  (json_int_t)thread->n_wild);
    if (a < 0)
        return facts;
    const rv_vdif_antenna *antenna = &rec->antennas[a];
    rv_span span = rv_vdif_span_of(rec, antenna, thread->extent);
    int64_t n_expected = 0;
    for (size_t r = 0; r < thread->n_runs; r++) {
        rv_span run = rv_vdif_span_of(rec, antenna, thread->runs[r]);
        n_expected += (run.end - run.first) / antenna->frame_samples;
    }
    json_object_update_new(facts, json_pack("{ss sI so so}", "antenna",
                                            rec->base.obs.antennas[a].name, "missing_frames",
                                            (json_int_t)RV_MAX(n_expected - thread->n_frames, 0),
                                            "start_utc",
                                            rec->rate_origin || span.first % rec->rate == 0
                                                ? json_string(start_label(rec, span.first).text)
                                                : json_null(),
                                            "duration_s",
                                            rv_json_real((double)(span.end - span.first) /
                                                         rv_clock_rate_hz(&rec->base.obs.clock))));

    gaps->more |= thread->more_gaps;
    for (size_t g = 0; g < thread->n_gaps; g++) {
        rv_span around = rv_vdif_span_of(rec, antenna, thread->gaps[g]);
        rv_span gap = {around.first + antenna->frame_samples, around.end - antenna->frame_samples};
        if (gap.first < gap.end && gap.end - gap.first <= RV_MAX_GAP_S * rec->rate)
            rv_gap_list_add(gaps, (rv_gap){gap, RV_LOST_MISSING_FRAME, -1, a});
    }
    return facts;
}

static json_t *describe_part(const rv_vdif_recording *rec, const rv_vdif_part *part,
                             rv_gap_list *gaps)
{
    const rv_vdif_file *file = &part->scanned;
    const rv_vdif_header *model = &file->stream.model;
    json_t *threads = json_array();
    for (size_t t = 0; t < file->n_threads; t++)
        json_array_append_new(threads,
                              describe_thread(rec, part->antennas[t], &file->threads[t], gaps));
    json_t *facts = json_pack(
        "{so si si si si sb sb sI so}", "path", rv_json_text(file->stream.path), "station_id",
        rv_vdif_station(model), "edv", rv_vdif_edv(model), "frame_bytes",
        rv_vdif_frame_bytes(model), "frame_samples", file->layout.n_samples, "legacy_headers",
        rv_vdif_header_bytes(model) == RV_VDIF_LEGACY_HEADER_BYTES, "packet_serial_numbers",
        file->stream.serial_bytes > 0, "n_frames", (json_int_t)file->n_frames, "threads", threads);
    for (int i = 0; i < RV_VDIF_N_SKIPS; i++)
        json_object_set_new(facts, skips[i].key, json_integer(file->skipped[i]));
    const rv_vdif_volume *volume = file->stream.volume;
    if (volume->packing != RV_VDIF_PLAIN)
        json_object_set_new(facts, "set",
                            json_pack("{ss sI sI sI}", "kind",
                                      volume->packing == RV_VDIF_MARK6 ? "mark6" : "flexbuff",
                                      "n_files", (json_int_t)volume->n_files, "n_pieces",
                                      (json_int_t)volume->n_pieces, "missing_pieces",
                                      (json_int_t)volume->n_missing));
    return facts;
}

void rv_vdif_describe(const rv_source *source, json_t *facts, rv_gap_list *gaps)
{
    const rv_vdif_recording *rec = (const rv_vdif_recording *)source;
    json_t *files = json_array();
    for (size_t i = 0; i < rec->n_parts; i++)
        json_array_append_new(files, describe_part(rec, &rec->parts[i], gaps));
    json_object_set_new(facts, "vdif",
                        json_pack("{si ss? so}", "frame_channels", rec->layout.n_chans,
                                  "sample_rate_origin", rec->rate_origin, "files", files));
}
