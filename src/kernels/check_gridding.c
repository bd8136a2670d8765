#include "kernels/check_gridding.h"

#include "base/arith.h"
#include "base/random.h"
#include "kernels/check.h"

#include <math.h>
#include <string.h>

enum { PATCH_FLOATS = sizeof(rv_patch) / sizeof(float), MAX_PIXELS = 100 };

void rv_gridding_trial_fill(rv_gridding_trial *trial, int support, uint64_t *state)
{
    trial->window = (rv_window){.support = support};
    for (int k = 0; k < RV_WINDOW_TERMS; k++)
        for (int i = 0; i < support; i++)
            trial->window.terms[k][i] = rv_signed_unit(state);
    trial->plane = support + rv_random_below(state, 60000);
    for (rv_uv_point *p = trial->points; p < trial->points + RV_TRIAL_POINTS; p++) {
        float *reals[] = {&p->re, &p->im, &p->row_offset, &p->column_offset, &p->plane_offset};
        for (int i = 0; i < RV_COUNT(reals); i++)
            *reals[i] = rv_signed_unit(state);
        p->row = (uint8_t)rv_random_below(state, RV_UV_TILE);
        p->column = (uint8_t)rv_random_below(state, RV_UV_TILE);
        p->plane = (uint16_t)(trial->plane - rv_random_below(state, support));
    }
}

rv_status rv_gridding_trial_judge(const rv_gridding_trial *trial, rv_uv_piece piece,
                                  const rv_patch *got, rv_error *err)
{
    rv_patch want;
    rv_kernels_c.gridding->grid(&trial->window, trial->plane, trial->points + piece.first,
                                piece.count, &want);
    return rv_floats_agree("gridding", (const float *)got, (const float *)&want, PATCH_FLOATS,
                           1e-5f, err);
}

static rv_status check_points(const rv_gridding *set, int support, uint64_t *state, rv_error *err)
{
    rv_gridding_trial trials[2];
    rv_patch patch;
    uint32_t count = 1 + (uint32_t)rv_random_below(state, RV_TRIAL_POINTS);
    rv_gridding_trial_fill(trials, support, state);
    memset(&patch, 0xff, sizeof patch); /* NaN */
    set->grid(&trials->window, trials->plane, trials->points, count, &patch);
    RV_TRY(rv_gridding_trial_judge(trials, (rv_uv_piece){0, count}, &patch, err));

    float values[2][2 * RV_TRIAL_POINTS];
    trials[1] = trials[0];
    for (int side = 0; side < 2; side++) {
        rv_gridding_trial *t = &trials[side];
        (side ? rv_kernels_c.gridding : set)
            ->degrid(&t->window, t->plane, t->points, count, &patch);
        for (size_t i = 0; i < RV_TRIAL_POINTS; i++) {
            values[side][2 * i] = t->points[i].re;
            values[side][2 * i + 1] = t->points[i].im;
        }
    }
    return rv_floats_agree("degridding", values[0], values[1], RV_COUNT(values[0]), 1e-5f, err);
}

static rv_status check_pixels(const rv_gridding *set, uint64_t *state, rv_error *err)
{
    double depths[MAX_PIXELS], w = 1e5 * pow(rv_signed_unit(state), 5);
    float values[2 * MAX_PIXELS], out[2][3 * MAX_PIXELS] = {{0}};
    size_t count = 1 + (size_t)rv_random_below(state, MAX_PIXELS);
    for (size_t i = 0; i < count; i++) {
        depths[i] = rv_signed_unit(state);
        values[2 * i] = rv_signed_unit(state);
        values[2 * i + 1] = rv_signed_unit(state);
        out[0][i] = out[1][i] = rv_signed_unit(state);
    }
    for (int side = 0; side < 2; side++) {
        const rv_gridding *kernels = side ? rv_kernels_c.gridding : set;
        float *cosines = out[side] + MAX_PIXELS, *sines = cosines + MAX_PIXELS;
        kernels->screen(w, depths, count, cosines, sines);
        kernels->add_plane(out[side], values, cosines, sines, count);
    }
    return rv_floats_agree("w-screen", out[0], out[1], RV_COUNT(out[0]), 1e-6f, err);
}

rv_status rv_check_gridding(const rv_kernels *set, uint64_t seed, int n_trials, rv_error *err)
{
    for (int number = 0; number < n_trials; number++) {
        uint64_t state = rv_random_stream(seed, (uint64_t)number);
        RV_TRY(check_points(set->gridding, 1 + number % RV_MAX_SUPPORT, &state, err));
        RV_TRY(check_pixels(set->gridding, &state, err));
    }
    return RV_OK;
}
