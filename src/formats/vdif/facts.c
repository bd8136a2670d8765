#include "formats/vdif/facts.h"

#include "formats/vdif/skim.h"

static const int64_t MAX_STAMP = (int64_t)1 << 57;

rv_fact rv_vdif_fact_about(const char *topic, const rv_vdif_volume *volume)
{
    rv_fact fact = rv_fact_about(topic, volume->files[0]);
    for (size_t i = 1; fact.plan && i < volume->n_files; i++)
        rv_fact_of_file(&fact, volume->files[i]);
    rv_fact_given(&fact, volume->size);
    return fact;
}

rv_status rv_vdif_code_blocks(rv_fact *fact, rv_vdif_volume *volume, int file, size_t first,
                              rv_error *err)
{
    const rv_input_file *disk = volume->files[file];
    bool is_damaged = volume->damaged == disk->path;
    if (RV_FACT(fact, is_damaged, 0, 1))
        volume->damaged = disk->path;
    rv_fact_array(fact, &volume->pieces, &volume->n_pieces, first, sizeof *volume->pieces);
    rv_vdif_piece last = {0};
    for (size_t i = first; i < volume->n_pieces; last = volume->pieces[i++]) {
        rv_vdif_piece *p = &volume->pieces[i];
        int64_t last_end = last.offset + last.bytes.end;
        p->file = file;
        RV_FACT_NEAR(fact, p->offset, last_end, last_end, disk->size);
        RV_FACT_NEAR(fact, p->bytes.end, last.bytes.end, 1, disk->size - p->offset);
        RV_FACT_NEAR(fact, p->number, last.number, 0, INT32_MAX);
        RV_FACT(fact, p->is_cut, 0, 1);
    }
    return rv_fact_end(fact, err);
}

rv_status rv_vdif_code_lock(rv_fact *fact, rv_vdif_stream *stream, bool *found, rv_error *err)
{
    if (RV_FACT(fact, *found, 0, 1)) {
        for (int i = 0; i < RV_COUNT(stream->model.words); i++)
            RV_FACT(fact, stream->model.words[i], 0, UINT32_MAX);
        int length = rv_vdif_frame_bytes(&stream->model);
        fact->has_failed |=
            length <= rv_vdif_header_bytes(&stream->model) || length > RV_VDIF_MAX_FRAME_BYTES;
        RV_FACT(fact, stream->model_offset, 0, stream->size - length);
        RV_FACT(fact, stream->serial_bytes, 0, 8);
    }
    return rv_fact_end(fact, err);
}

/* Moves `*base` to the range's start, unless it is empty. */
static void code_range(rv_fact *fact, rv_vdif_range *range, int64_t *base, rv_vdif_range limits)
{
    bool is_empty = range->first > range->last;
    if (RV_FACT(fact, is_empty, 0, 1)) {
        *range = (rv_vdif_range){INT64_MAX, INT64_MIN};
        return;
    }
    *base = RV_FACT_NEAR(fact, range->first, *base, limits.first, limits.last);
    RV_FACT_NEAR(fact, range->last, *base, *base, limits.last);
}

static void code_ranges(rv_fact *fact, rv_vdif_range **ranges, size_t *count, rv_vdif_range limits)
{
    rv_fact_array(fact, ranges, count, 0, sizeof **ranges);
    for (size_t i = 0; i < *count; i++) {
        rv_vdif_range *r = &(*ranges)[i];
        RV_FACT_NEAR(fact, r->first, limits.first, limits.first, limits.last);
        RV_FACT_NEAR(fact, r->last, r->first, r->first, limits.last);
    }
}

static void code_threads(rv_fact *fact, rv_vdif_file *file)
{
    int64_t base = file->extent.first, most = file->stream.size, n_frames = 0;
    rv_fact_array(fact, &file->threads, &file->n_threads, 0, sizeof *file->threads);
    for (size_t i = 0; i < file->n_threads; i++) {
        rv_vdif_thread_facts *t = &file->threads[i];
        RV_FACT(fact, t->id, i ? t[-1].id + 1 : 0, RV_VDIF_THREADS - 1);
        n_frames += RV_FACT(fact, t->n_frames, 0, most);
        RV_FACT(fact, t->n_copies, 0, most);
        RV_FACT(fact, t->n_differing_copies, 0, most);
        RV_FACT(fact, t->n_wild, 0, most);
        RV_FACT(fact, t->more_gaps, 0, 1);
        RV_FACT(fact, t->skew, -MAX_STAMP, MAX_STAMP);
        code_range(fact, &t->extent, &base, file->extent);
        code_ranges(fact, &t->runs, &t->n_runs, t->extent);
        code_ranges(fact, &t->gaps, &t->n_gaps, t->extent);
        fact->has_failed |= (t->n_frames > 0) != (t->n_runs > 0);
    }
    RV_FACT_NEAR(fact, file->n_frames, n_frames, n_frames, n_frames);
}

static void code_segments(rv_fact *fact, rv_vdif_file *file)
{
    const rv_vdif_range any = {-2 * MAX_STAMP, 2 * MAX_STAMP};
    int64_t offset = 0, step = 0, stamp = 0, count = 0;
    rv_fact_array(fact, &file->segments, &file->n_segments, 0, sizeof *file->segments);
    for (size_t i = 0; i < file->n_segments; i++) {
        rv_vdif_segment *s = &file->segments[i];
        step = RV_FACT_NEAR(fact, s->offset, offset + step, offset, file->stream.size) - offset;
        offset = s->offset;
        code_range(fact, &s->stamps, &stamp, any);
        if (RV_FACT(fact, s->n_skimmed_threads, 0, file->skim_per_second ? RV_VDIF_RUN_THREADS : 0))
            code_range(fact, &s->first_counts, &count, any);
    }
}

rv_status rv_vdif_code_scan(rv_fact *fact, rv_vdif_file *file, rv_error *err)
{
    int64_t base = 0, size = file->stream.size;
    code_range(fact, &file->extent, &base, (rv_vdif_range){0, MAX_STAMP});
    RV_FACT(fact, file->max_frame, 0, (1 << RV_VDIF_FRAME_BITS) - 1);
    RV_FACT(fact, file->crosses_second, 0, 1);
    RV_FACT(fact, file->looks_signed, 0, 1);
    for (int i = 0; i < RV_VDIF_N_SKIPS; i++)
        RV_FACT(fact, file->skipped[i], 0, size);
    code_threads(fact, file);
    code_segments(fact, file);
    rv_fact_array(fact, &file->wild_offsets, &file->n_wild, 0, sizeof *file->wild_offsets);
    base = 0;
    for (size_t i = 0; i < file->n_wild; i++)
        base = RV_FACT_NEAR(fact, file->wild_offsets[i], base, base, size);
    return rv_fact_end(fact, err);
}
