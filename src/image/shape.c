#include "image/shape.h"

#include "base/units.h"

#include <erfam.h>
#include <math.h>
#include <stdlib.h>

enum { LEAST_USUAL_SIZE = 512, MOST_USUAL_SIZE = 2048, SIZE_STEP = 64, MAX_IMAGES = 1 << 20 };

/* Three pixels to the finest fringe, rounded down to two digits of arcseconds. */
static double usual_scale_rad(const rv_dataset *d)
{
    double arcsec = fmin(ERFA_DR2AS / (3 * d->longest_uv), 3600);
    double digit = pow(10, floor(log10(arcsec)) - 1);
    return floor(arcsec / digit) * digit * ERFA_DAS2R;
}

/* An antenna is no wider than the shortest baseline, so its beam spans at least two of that
 * baseline's fringes. The whole sky is 2 wide. */
static int usual_size(const rv_dataset *d, double scale_rad)
{
    double size = fmin(fmax(2 / d->shortest / scale_rad, LEAST_USUAL_SIZE), MOST_USUAL_SIZE);
    return SIZE_STEP * (int)ceil(fmin(size, 2 / scale_rad) / SIZE_STEP);
}

/* Each band starts at the lowest channel that is left. */
static rv_status cut_bands(rv_image_shape *shape, const rv_dataset *d,
                           const rv_image_options *options, rv_error *err)
{
    rv_cube_shape *cube = &shape->cube;
    shape->selections_hz = calloc(RV_MAX_CUBE_BANDS, sizeof *shape->selections_hz);
    cube->bands = calloc(RV_MAX_CUBE_BANDS, sizeof *cube->bands);
    if (!shape->selections_hz || !cube->bands)
        return rv_out_of_memory(err);
    double width_hz = options->plane_width_hz > 0 ? options->plane_width_hz : INFINITY;
    for (const rv_channel *c = d->channels; c < d->channels + d->n_channels; c++) {
        int last = cube->n_bands - 1;
        double low_hz = c->centre_hz - c->width_hz / 2, slack_hz = c->width_hz / 100;
        if (last < 0 || c->centre_hz + slack_hz > cube->bands[last].low_hz + width_hz ||
            (options->per_band && low_hz - slack_hz > cube->bands[last].high_hz)) {
            if (cube->n_bands == RV_MAX_CUBE_BANDS)
                return rv_fail(err, RV_USAGE,
                               "that makes more than %d frequency planes. Give a wider --freq-res.",
                               RV_MAX_CUBE_BANDS);
            last = cube->n_bands++;
            cube->bands[last].low_hz = low_hz;
            shape->selections_hz[last].low = c->centre_hz;
        }
        cube->bands[last].high_hz = low_hz + c->width_hz;
        shape->selections_hz[last].high = nextafter(c->centre_hz, INFINITY);
    }
    return RV_OK;
}

static rv_status cut_intervals(rv_cube_shape *cube, const rv_dataset *d, double interval_s,
                               rv_error *err)
{
    /* Intervals start with the first integration, half a step before its date. */
    cube->start_jd = d->jds.low - d->step_s / 2 / ERFA_DAYSEC;
    cube->n_intervals = 1;
    cube->interval_s = interval_s;
    if (interval_s == 0)
        return RV_OK;
    if (interval_s < 0.995 * d->step_s - 50e-6)
        return rv_fail(err, RV_USAGE,
                       "--time-res %s: the integrations of %s are %.3g s apart. Give "
                       "at least that.",
                       rv_quantity_label(interval_s, RV_SECONDS).text, d->files[0].path, d->step_s);
    double n = floor((d->jds.high - cube->start_jd) * ERFA_DAYSEC / interval_s) + 1;
    if (n * cube->n_bands > MAX_IMAGES)
        return rv_fail(err, RV_USAGE,
                       "that makes %.0f images, and a cube holds %d. Give a longer --time-res, or "
                       "fewer files.",
                       n * cube->n_bands, MAX_IMAGES);
    cube->n_intervals = (int)n;
    return RV_OK;
}

rv_status rv_image_shape_settle(rv_image_shape *shape, const rv_dataset *d,
                                const rv_image_options *options, rv_error *err)
{
    rv_cube_shape *cube = &shape->cube;
    if (!(d->longest_uv > 0))
        return rv_fail(err, RV_INPUT,
                       "%s: it has no baseline between two places. Correlate at least two antennas "
                       "whose positions are known.",
                       d->files[0].path);
    cube->scale_rad = options->scale_rad > 0 ? options->scale_rad : usual_scale_rad(d);
    cube->size = options->size ? options->size : usual_size(d, cube->scale_rad);
    cube->centre = d->centre;
    cube->is_fk5 = d->is_fk5;
    cube->telescope = d->telescope;
    RV_TRY(cut_bands(shape, d, options, err));
    return cut_intervals(cube, d, options->interval_s, err);
}

rv_range rv_image_shape_jds(const rv_image_shape *shape, int interval)
{
    const rv_cube_shape *cube = &shape->cube;
    double days = cube->interval_s / ERFA_DAYSEC;
    return (rv_range){interval ? cube->start_jd + interval * days : 0,
                      interval + 1 < cube->n_intervals ? cube->start_jd + (interval + 1) * days
                                                       : INFINITY};
}

void rv_image_shape_free(rv_image_shape *shape)
{
    free(shape->selections_hz);
    free(shape->cube.bands);
}
