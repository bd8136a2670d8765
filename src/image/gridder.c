#include "image/gridder.h"

#include "base/arith.h"
#include "base/host.h"
#include "base/units.h"
#include "pipeline/share.h"

#include <erfam.h>
#include <math.h>
#include <stdlib.h>

/* The work of a piece is its points, and as much as this for its patch. */
enum { PATCH_WORK = 64, SHARE_WORK = 4096 };

enum { PROGRAM_BYTES = 48 << 20 }; /* the libraries, and HDF5's caches */

rv_status rv_image_report(rv_progress *progress, double done, rv_error *err)
{
    if (!progress || progress(done))
        return RV_OK;
    return rv_fail(err, RV_STOPPED, "stopped by a signal. Unfinished output has been removed.");
}

/* Takes as many threads as are asked for and fit in memory. */
static rv_status fit_memory(rv_gridder *g, const rv_image_options *options, double other_bytes,
                            rv_error *err)
{
    double limit = rv_host_memory_limit(options->memory_bytes);
    for (g->n_threads = rv_host_threads(options->n_threads); g->n_threads > 0; g->n_threads--) {
        g->memory_bytes = other_bytes + rv_fourier_bytes(&g->plan, g->n_threads);
        if (g->memory_bytes <= limit)
            return RV_OK;
    }
    return rv_fail(err, RV_USAGE,
                   "an image of %d x %d pixels needs %s, but %s allows %s. Give it more, or a "
                   "smaller image.",
                   g->plan.size, g->plan.size, rv_quantity_label(g->memory_bytes, RV_BYTES).text,
                   options->memory_bytes > 0 ? "--memory" : "this job's memory",
                   rv_quantity_label(limit, RV_BYTES).text);
}

static rv_status open_gpu(rv_gridder *g, rv_error *err)
{
    rv_error cause;
    rv_status st = rv_check_gpu_gridding(0, 1, &cause);
    if (st == RV_DIFFERENT)
        return rv_fail(err, RV_IO,
                       "%s device 0 (%s) gives wrong answers (%.500s). Give --device cpu, and "
                       "report the output of revis selftest.",
                       g->devices.kind, g->devices.names[0], cause.text);
    if (st != RV_OK)
        return rv_fail(err, st, "%s", cause.text);
    return rv_spreader_open(&g->spreader, 0, &g->plan.window, g->batch.room,
                            rv_batch_max_pieces(&g->plan, g->batch.room), err);
}

static rv_status settle_device(rv_gridder *g, bool to_image, rv_notes *notes, rv_error *err)
{
    rv_devices *devices = &g->devices;
    if (to_image && devices->n_gpus > 0) {
        rv_note(notes, RV_NOTE, "gridding on %s: %s.", devices->kind, devices->names[0]);
        return open_gpu(g, err);
    }
    if (to_image && devices->why_none)
        rv_note(notes, RV_NOTE, "using the CPU, as there is no GPU to use (%s).",
                devices->why_none);
    if (devices->n_gpus > 0 && devices->insisted)
        rv_note(notes, RV_NOTE, "using the CPU, as --predict has no GPU kernel.");
    *devices = (rv_devices){.kind = "cpu"};
    return RV_OK;
}

rv_status rv_gridder_open(rv_gridder *g, const rv_image_options *options, double max_values,
                          double other_bytes, rv_notes *notes, rv_error *err)
{
    bool to_image = !options->model;
    g->progress = options->progress;
    RV_TRY(rv_devices_find(&g->devices, options->device, options->kernel, err));
    RV_TRY(rv_kernels_choose(&g->kernels, options->kernel, err));
    RV_TRY(rv_uv_plan_settle(&g->plan, err));
    size_t room = (size_t)fmax(fmin(max_values, (double)g->plan.batch_points), 1);
    other_bytes += PROGRAM_BYTES + rv_batch_bytes(&g->plan, room);
    if (!to_image) /* for the caller's values */
        other_bytes += (double)(room * 2 * sizeof(float));
    RV_TRY(fit_memory(g, options, other_bytes, err));

    RV_TRY(rv_batch_init(&g->batch, &g->plan, room, err));
    g->shares = calloc(rv_batch_max_pieces(&g->plan, room) + 1, sizeof *g->shares);
    if (!g->shares)
        return rv_out_of_memory(err);
    RV_TRY(settle_device(g, to_image, notes, err));
    return rv_fourier_new(&g->fourier, &g->plan, g->kernels->gridding, g->n_threads, to_image, err);
}

/* Cuts the plane's pieces into shares of equal work, by their running sum. */
static size_t deal_shares(rv_gridder *g)
{
    const rv_uv_plane *plane = &g->batch.current;
    size_t n_shares = 0, work = 0;
    for (size_t i = 0; i < plane->n_pieces; i++) {
        work += PATCH_WORK + plane->pieces[i].count;
        if (work >= SHARE_WORK || i + 1 == plane->n_pieces) {
            g->shares[++n_shares] = (uint32_t)i + 1;
            work = 0;
        }
    }
    return n_shares;
}

static void grid_share(void *context, int worker, size_t share)
{
    const rv_gridder *g = context;
    const rv_uv_plane *plane = &g->batch.current;
    (void)worker;
    for (size_t i = g->shares[share]; i < g->shares[share + 1]; i++)
        g->kernels->gridding->grid(&g->plan.window, plane->plane,
                                   g->batch.sorted + plane->pieces[i].first, plane->pieces[i].count,
                                   &plane->patches[i]);
}

static void degrid_share(void *context, int worker, size_t share)
{
    const rv_gridder *g = context;
    const rv_uv_plane *plane = &g->batch.current;
    (void)worker;
    for (size_t i = g->shares[share]; i < g->shares[share + 1]; i++)
        g->kernels->gridding->degrid(&g->plan.window, plane->plane,
                                     g->batch.sorted + plane->pieces[i].first,
                                     plane->pieces[i].count, &plane->patches[i]);
}

static rv_status grid_plane(rv_gridder *g, const rv_uv_plane *plane, rv_error *err)
{
    if (g->spreader.stream)
        RV_TRY(rv_spreader_grid(&g->spreader, plane->plane, plane->pieces, plane->n_pieces,
                                plane->patches, err));
    else
        RV_TRY(rv_share(g->n_threads, deal_shares(g), grid_share, g, err));
    return rv_fourier_add_plane(g->fourier, plane, err);
}

static rv_status degrid_plane(rv_gridder *g, const rv_uv_plane *plane, rv_error *err)
{
    RV_TRY(rv_fourier_fill_plane(g->fourier, plane, err));
    return rv_share(g->n_threads, deal_shares(g), degrid_share, g, err);
}

static rv_status walk_planes(rv_gridder *g,
                             rv_status (*take)(rv_gridder *, const rv_uv_plane *, rv_error *),
                             double done, rv_error *err)
{
    rv_batch *batch = &g->batch;
    for (int plane = batch->first_plane; plane < batch->end_plane; plane++) {
        double part =
            (double)(plane - batch->first_plane) / (batch->end_plane - batch->first_plane);
        RV_TRY(rv_image_report(g->progress, g->done + part * (done - g->done), err));
        rv_batch_turn_to(batch, plane);
        if (batch->current.n_pieces > 0)
            RV_TRY(take(g, &batch->current, err));
    }
    g->done = done;
    return RV_OK;
}

rv_status rv_gridder_grid(rv_gridder *g, float *image, double done, rv_error *err)
{
    if (g->batch.count == 0)
        return RV_OK;
    rv_batch_sort(&g->batch, false);
    if (g->spreader.stream)
        RV_TRY(rv_spreader_load(&g->spreader, g->batch.sorted, g->batch.count, err));
    RV_TRY(walk_planes(g, grid_plane, done, err));
    rv_fourier_collect(g->fourier, image);
    g->batch.count = 0;
    return RV_OK;
}

rv_status rv_gridder_degrid(rv_gridder *g, float *values, double done, rv_error *err)
{
    rv_batch_sort(&g->batch, true);
    RV_TRY(walk_planes(g, degrid_plane, done, err));
    rv_batch_values(&g->batch, values);
    g->batch.count = 0;
    return RV_OK;
}

json_t *rv_gridder_json(const rv_gridder *g)
{
    const rv_uv_plan *plan = &g->plan;
    return json_pack("{si sf sf si si si ss ss si sI}", "size", plan->size, "scale_deg",
                     plan->scale_rad * ERFA_DR2D, "accuracy", plan->accuracy, "grid_size",
                     plan->side, "support", plan->window.support, "n_w_planes", plan->n_planes,
                     "device", g->devices.kind, "kernel", g->kernels->name, "n_threads",
                     g->n_threads, "memory_bytes", (json_int_t)g->memory_bytes);
}

void rv_gridder_close(rv_gridder *g)
{
    rv_spreader_close(&g->spreader);
    rv_fourier_free(g->fourier);
    rv_batch_free(&g->batch);
    free(g->shares);
}
