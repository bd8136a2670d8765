#include "formats/vdif/skim.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_LEAP_FRAMES = 1 << 11, MAX_LEAP_FRAMES = 1 << 15 };

void rv_vdif_run_add(rv_vdif_run *run, const rv_vdif_file *file, const rv_vdif_frame *frame)
{
    int64_t stamp = rv_vdif_stamp(&frame->header), count = rv_vdif_count_of(file, stamp);
    if (run->n_threads == 0)
        run->bytes = (rv_span){frame->offset, frame->offset};
    run->is_untidy |=
        frame->offset != run->bytes.end || rv_vdif_stamp_frame(stamp) >= file->skim_per_second;
    run->bytes.end = frame->offset + rv_vdif_stride(&file->stream);

    int id = rv_vdif_thread(&frame->header), t = 0;
    while (t < run->n_threads && run->threads[t].id < id)
        t++;
    if (t < run->n_threads && run->threads[t].id == id) {
        run->is_untidy |= run->threads[t].counts.end++ != count;
    } else if (run->n_threads == RV_VDIF_RUN_THREADS) {
        run->is_untidy = true;
    } else {
        memmove(run->threads + t + 1, run->threads + t,
                (size_t)(run->n_threads++ - t) * sizeof *run->threads);
        run->threads[t].id = id;
        run->threads[t].counts = (rv_span){count, count + 1};
    }
}

static bool agree(const rv_vdif_run *from, const rv_vdif_run *to, int64_t stride)
{
    int64_t n_frames = (to->bytes.first - from->bytes.end) / stride, n_counted = 0;
    if (to->is_untidy || to->n_threads != from->n_threads ||
        (to->bytes.first - from->bytes.end) % stride)
        return false;
    for (int t = 0; t < from->n_threads; t++) {
        int64_t n_own = to->threads[t].counts.first - from->threads[t].counts.end;
        if (to->threads[t].id != from->threads[t].id || n_own <= 0 ||
            llabs(n_own - n_frames / from->n_threads) > rv_vdif_run_frames(from->n_threads))
            return false;
        n_counted += n_own;
    }
    return n_counted == n_frames;
}

static rv_status peek(const rv_vdif_skimmer *s, rv_span bytes, rv_vdif_run *run, rv_error *err)
{
    rv_vdif_walk ahead = *s->walk;
    ahead.at = bytes.first;
    ahead.end = bytes.end;
    *run = (rv_vdif_run){0};
    rv_vdif_frame frame;
    rv_status st;
    while ((st = rv_vdif_next(&ahead, &frame, err)) == RV_OK && frame.payload)
        rv_vdif_run_add(run, s->file, &frame);
    run->is_untidy |= run->bytes.first != bytes.first || run->bytes.end < bytes.end;
    s->walk->reader = ahead.reader;
    s->walk->held = ahead.held;
    return st;
}

/* Tries twice the last leap, then the end of a Mark6 block, which may be of one stream, and then
 * ever shorter leaps. */
rv_status rv_vdif_find_leap(rv_vdif_skimmer *s, const rv_vdif_run *from, int64_t end,
                            rv_vdif_run *to, rv_error *err)
{
    const rv_vdif_stream *stream = &s->file->stream;
    int64_t stride = rv_vdif_stride(stream), at = from->bytes.end;
    int64_t run_bytes = at - from->bytes.first;
    int64_t least = RV_MAX(s->least_bytes, 4 * run_bytes) / stride;
    int64_t n_frames = rv_clamp(2 * s->last_frames, FIRST_LEAP_FRAMES, MAX_LEAP_FRAMES);
    n_frames =
        RV_MIN(RV_MAX(n_frames, least), (end + stream->serial_bytes - at - run_bytes) / stride);
    int64_t block_end = rv_vdif_piece_at(stream->volume, at)->bytes.end + stream->serial_bytes;
    int64_t in_block = stream->volume->packing == RV_VDIF_MARK6
                           ? (block_end - at - run_bytes) / stride
                           : INT64_MAX;
    for (; n_frames >= least; n_frames = in_block < n_frames ? in_block : n_frames / 2) {
        int64_t first = at + n_frames * stride;
        RV_TRY(peek(s, (rv_span){first, RV_MIN(first + run_bytes, end)}, to, err));
        if (agree(from, to, stride)) {
            s->last_frames = n_frames;
            return RV_OK;
        }
    }
    to->n_threads = 0;
    s->last_frames = 0;
    return RV_OK;
}

rv_span rv_vdif_skimmed_bytes(const rv_vdif_file *file, const rv_vdif_segment *segment,
                              rv_vdif_range stamps, bool with_slack)
{
    int64_t slack = with_slack ? rv_vdif_skim_slack(segment->n_skimmed_threads) : 0;
    int64_t turn_bytes = segment->n_skimmed_threads * rv_vdif_stride(&file->stream);
    int64_t first = rv_vdif_count_of(file, RV_MAX(stamps.first, segment->stamps.first));
    int64_t last = rv_vdif_count_of(file, RV_MIN(stamps.last, segment->stamps.last));
    int64_t most = file->stream.size / turn_bytes + 1;
    return (rv_span){segment->offset +
                         rv_clamp(first - segment->first_counts.last - slack, 0, most) * turn_bytes,
                     segment->offset +
                         rv_clamp(last - segment->first_counts.first + 1 + slack, 0, most) *
                             turn_bytes};
}

bool rv_vdif_is_in_place(const rv_vdif_file *file, const rv_vdif_segment *segment,
                         const rv_vdif_frame *frame, int64_t skew)
{
    int64_t stamp = rv_vdif_stamp(&frame->header);
    int64_t slack = rv_vdif_skim_slack(segment->n_skimmed_threads);
    int64_t turn_bytes = segment->n_skimmed_threads * rv_vdif_stride(&file->stream);
    int64_t first =
        rv_vdif_count_of(file, stamp - skew) - (frame->offset - segment->offset) / turn_bytes;
    return rv_vdif_stamp_frame(stamp) < file->skim_per_second &&
           first >= segment->first_counts.first - slack &&
           first <= segment->first_counts.last + slack;
}
