#include "kernels/gpu/spreader.h"

#include "base/arith.h"
#include "kernels/check_gridding.h"

enum { MAX_LAUNCH_PIECES = 8192 }; /* 100 MiB of patches */

static rv_status outcome(rv_gpu_fault fault, rv_error *err)
{
    if (!fault)
        return RV_OK;
    return rv_fail(err, RV_IO,
                   "the %s device failed while gridding: %s. Check that it is sound and not in "
                   "use, or give --device cpu.",
                   rv_gpu()->name, fault);
}

rv_status rv_spreader_open(rv_spreader *s, int device, const rv_window *window, size_t max_points,
                           size_t max_pieces, rv_error *err)
{
    const rv_gpu_backend *gpu = rv_gpu();
    s->room = RV_MIN(max_pieces, (size_t)MAX_LAUNCH_PIECES);
    RV_TRY(outcome(gpu->choose(device), err));
    RV_TRY(outcome(gpu->open_stream(&s->stream), err));
    RV_TRY(outcome(gpu->allocate(&s->window, sizeof *window), err));
    RV_TRY(outcome(gpu->allocate(&s->points, max_points * sizeof(rv_uv_point)), err));
    RV_TRY(outcome(gpu->allocate(&s->pieces, s->room * sizeof(rv_uv_piece)), err));
    RV_TRY(outcome(gpu->allocate(&s->patches, s->room * sizeof(rv_patch)), err));
    RV_TRY(outcome(gpu->upload(s->stream, s->window, window, sizeof *window), err));
    return outcome(gpu->wait(s->stream), err);
}

rv_status rv_spreader_load(rv_spreader *s, const rv_uv_point *points, size_t count, rv_error *err)
{
    RV_TRY(outcome(rv_gpu()->upload(s->stream, s->points, points, count * sizeof *points), err));
    return outcome(rv_gpu()->wait(s->stream), err);
}

rv_status rv_spreader_grid(rv_spreader *s, int plane, const rv_uv_piece *pieces, size_t n_pieces,
                           rv_patch *patches, rv_error *err)
{
    const rv_gpu_backend *gpu = rv_gpu();
    for (size_t done = 0, n; done < n_pieces; done += n) {
        n = RV_MIN(n_pieces - done, s->room);
        const rv_gpu_grid_args args = {s->window, s->points, s->pieces, s->patches, (int)n, plane};
        RV_TRY(outcome(gpu->upload(s->stream, s->pieces, pieces + done, n * sizeof *pieces), err));
        RV_TRY(outcome(gpu->grid(s->stream, &args), err));
        RV_TRY(outcome(gpu->download(s->stream, patches + done, s->patches, n * sizeof *patches),
                       err));
    }
    return outcome(gpu->wait(s->stream), err);
}

void rv_spreader_close(rv_spreader *s)
{
    if (!s->stream)
        return;
    rv_gpu()->wait(s->stream);
    void *held[] = {s->window, s->points, s->pieces, s->patches};
    for (int i = 0; i < RV_COUNT(held); i++)
        if (held[i])
            rv_gpu()->release(held[i]);
    rv_gpu()->close_stream(s->stream);
    *s = (rv_spreader){0};
}

/* There is room for two pieces, so that these take two launches. */
static rv_status run_trial(rv_spreader *s, int device, const rv_gridding_trial *trial,
                           rv_error *err)
{
    static const rv_uv_piece pieces[] = {{0, RV_TRIAL_POINTS}, {7, 1}, {90, 257}};
    rv_patch patches[RV_COUNT(pieces)];
    RV_TRY(rv_spreader_open(s, device, &trial->window, RV_TRIAL_POINTS, 2, err));
    RV_TRY(rv_spreader_load(s, trial->points, RV_TRIAL_POINTS, err));
    RV_TRY(rv_spreader_grid(s, trial->plane, pieces, RV_COUNT(pieces), patches, err));
    for (int i = 0; i < RV_COUNT(pieces); i++)
        RV_TRY(rv_gridding_trial_judge(trial, pieces[i], &patches[i], err));
    return RV_OK;
}

rv_status rv_check_gpu_gridding(int device, uint64_t seed, rv_error *err)
{
    rv_status st = RV_OK;
    for (int support = RV_MAX_SUPPORT; st == RV_OK && support > 4; support -= 3) {
        rv_gridding_trial trial;
        rv_spreader s = {0};
        rv_gridding_trial_fill(&trial, support, &seed);
        st = run_trial(&s, device, &trial, err);
        rv_spreader_close(&s);
    }
    return st;
}
