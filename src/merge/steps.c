#include "merge/steps.h"

#include "base/arith.h"
#include "base/memory.h"
#include "formats/sum.h"

#include <stdlib.h>

enum { BATCH_BYTES = 512 << 10 };

rv_status rv_refuse_misfit(const char *path, rv_error *err)
{
    return rv_fail(err, RV_INPUT,
                   "%s: its shape is not what its record and the other pieces say, so one of them "
                   "is damaged or has been edited. Check them with 'revis inspect --verify'.",
                   path);
}

/* A scan that was cut between pieces is joined again. */
static rv_status add_scans(rv_row_order *order, const rv_piece_file *file, rv_error *err)
{
    const rv_span integrations = file->place.integrations;
    int64_t next = integrations.first;
    for (int s = 0; s < file->n_scans; s++) {
        rv_ordered_scan scan = file->scans[s],
                        *last = order->n_scans ? &order->scans[order->n_scans - 1] : NULL;
        scan.first_integration = next;
        next += scan.n_integrations;
        if (order->kind == RV_PRESENT_BASELINES)
            scan.n_rows = rv_triangle(scan.n_rows);
        if (last && scan.n_skipped == last->n_skipped + last->n_integrations &&
            scan.start_s == last->start_s && scan.n_rows == last->n_rows) {
            last->n_integrations += scan.n_integrations;
            continue;
        }
        if (!rv_grow(&order->scans, (size_t)order->n_scans, sizeof scan))
            return rv_out_of_memory(err);
        order->scans[order->n_scans++] = scan;
    }
    return next == integrations.end ? RV_OK : rv_refuse_misfit(file->path, err);
}

rv_status rv_merge_order(rv_row_order *order, const rv_merge *m, rv_row_kind kind,
                         int64_t step_rows, rv_error *err)
{
    *order = (rv_row_order){.kind = kind, .step_s = m->files->part.step_s, .step_rows = step_rows};
    if (kind == RV_ALL_BASELINES || m->files->n_scans == 0) {
        order->n_rows = m->files->place.job_integrations * step_rows;
        return step_rows > 0 && step_rows <= rv_triangle(RV_MAX_INPUTS)
                   ? RV_OK
                   : rv_refuse_misfit(m->files->path, err);
    }
    for (const rv_piece_file *file = m->files; file < m->files + m->n_files; file++)
        RV_TRY(file->part.first_chan == 0 ? add_scans(order, file, err)
                                          : rv_refuse_misfit(file->path, err));
    rv_row_order_settle(order);
    return RV_OK;
}

/* Scans that overlap are interleaved in a piece as they are in the job. */
static rv_status move_scans(const rv_row_order *job, const rv_row_order *own, rv_span integrations,
                            rv_run_mover *move, void *context, rv_error *err)
{
    rv_run run = {0};
    for (int64_t i = integrations.first; i < integrations.end; i++) {
        rv_run next = {rv_row_order_first(own, i), rv_row_order_first(job, i),
                       rv_row_order_count(job, i)};
        if (next.from == run.from + run.count && next.to == run.to + run.count) {
            run.count += next.count;
            continue;
        }
        RV_TRY(move(context, run, err));
        run = next;
    }
    return move(context, run, err);
}

rv_status rv_merge_runs(const rv_row_order *job, const rv_piece_file *file, int64_t n_rows,
                        rv_span integrations, rv_run_mover *move, void *context, rv_error *err)
{
    const rv_span all = file->place.integrations;
    if (!job->scans)
        return n_rows != (all.end - all.first) * job->step_rows
                   ? rv_refuse_misfit(file->path, err)
                   : move(context,
                          (rv_run){(integrations.first - all.first) * job->step_rows,
                                   integrations.first * job->step_rows,
                                   (integrations.end - integrations.first) * job->step_rows},
                          err);
    rv_row_order own = {.kind = job->kind, .step_s = job->step_s};
    rv_status st = add_scans(&own, file, err);
    rv_row_order_settle(&own);
    if (st == RV_OK)
        st = n_rows == own.n_rows ? move_scans(job, &own, integrations, move, context, err)
                                  : rv_refuse_misfit(file->path, err);
    rv_row_order_free(&own);
    return st;
}

rv_status rv_merge_advance(rv_merge *m, size_t bytes, rv_error *err)
{
    m->done_bytes += (double)bytes;
    return !m->progress || m->progress(m->done_bytes / m->bytes)
               ? RV_OK
               : rv_fail(err, RV_STOPPED,
                         "stopped by a signal. The pieces are as they were: run the same command "
                         "again.");
}

rv_status rv_merge_copy(rv_merge *m, rv_file_window *from, rv_span bytes, rv_outfile *to,
                        int64_t offset, uint32_t *sum, rv_error *err)
{
    if (bytes.end > from->size)
        return rv_hdu_refuse(from, "it is shorter than its headers say", err);
    for (int64_t at = bytes.first; at < bytes.end; at += BATCH_BYTES) {
        const uint8_t *batch;
        size_t size = (size_t)RV_MIN(BATCH_BYTES, bytes.end - at);
        RV_TRY(rv_file_window_get(from, at, (int64_t)size, 0, &batch, err));
        *sum = rv_sum_add(*sum, rv_sum_of(batch, size, at));
        RV_TRY(rv_outfile_write(to, batch, size, offset + at - bytes.first, err));
        RV_TRY(rv_merge_advance(m, size, err));
    }
    return RV_OK;
}
