#include "formats/cube.h"

#include "base/arith.h"
#include "base/host.h"

#include <erfam.h>
#include <math.h>
#include <string.h>
#include <strings.h>

enum { MAX_AXES = 8 };

/* In these, `key` gets the number of an axis after it, unless that is 0. */
static double real_or(const rv_model *model, const char *key, int axis, double absent)
{
    char name[FLEN_KEYWORD];
    double value;
    int status = 0;
    snprintf(name, sizeof name, "%s%.0d", key, axis);
    fits_read_key_dbl(model->fits.file, name, &value, NULL, &status);
    return status == 0 ? value : status == KEY_NO_EXIST ? absent : NAN;
}

static bool text_is(const rv_model *model, const char *key, int axis, const char *want,
                    bool if_absent)
{
    char name[FLEN_KEYWORD], text[FLEN_VALUE];
    int status = 0;
    snprintf(name, sizeof name, "%s%.0d", key, axis);
    fits_read_key_str(model->fits.file, name, text, NULL, &status);
    return status || !*text ? if_absent : strncasecmp(text, want, strlen(want)) == 0;
}

static rv_status refuse(const rv_model *model, const char *cause, rv_error *err)
{
    return rv_fail(err, RV_INPUT,
                   "%s: %s. Give a model with the axes of an image that 'revis image' makes of "
                   "these data.",
                   model->path, cause);
}

static rv_status read_projection(rv_model *model, rv_error *err)
{
    static const char *const slants[] = {"CROTA2", "PC1_2", "PC2_1", "PV2_1", "PV2_2"};
    if (!text_is(model, "CTYPE", 1, "RA---SIN", false) ||
        !text_is(model, "CTYPE", 2, "DEC--SIN", false) ||
        !text_is(model, "CUNIT", 1, "deg", true) || !text_is(model, "CUNIT", 2, "deg", true))
        return refuse(model, "its first axes are not RA---SIN and DEC--SIN, in degrees", err);
    bool is_upright = real_or(model, "LONPOLE", 0, 180) == 180;
    for (int i = 0; i < RV_COUNT(slants); i++)
        is_upright &= real_or(model, slants[i], 0, 0) == 0;
    if (!is_upright)
        return refuse(model, "it is rotated or slanted", err);

    double east_deg = -real_or(model, "CDELT", 1, NAN) * real_or(model, "PC1_1", 0, 1);
    double north_deg = real_or(model, "CDELT", 2, NAN) * real_or(model, "PC2_2", 0, 1);
    if (!(north_deg > 1e-12 && north_deg < 60 && fabs(east_deg / north_deg - 1) < 1e-8))
        return refuse(model, "CDELT1 and CDELT2 do not give square pixels with east to the left",
                      err);
    model->scale_rad = north_deg * ERFA_DD2R;
    model->centre = (rv_direction){real_or(model, "CRVAL", 1, NAN) * ERFA_DD2R,
                                   real_or(model, "CRVAL", 2, NAN) * ERFA_DD2R};
    return RV_OK;
}

static rv_status place_in_square(rv_model *model, int min_size, int max_size, rv_error *err)
{
    double middles[2], half = min_size / 2.0;
    for (int i = 0; i < 2; i++) {
        middles[i] = real_or(model, "CRPIX", i + 1, NAN) - 1;
        if (middles[i] != floor(middles[i]))
            return refuse(model, "CRPIX1 and CRPIX2 are not whole numbers", err);
        half = fmax(half, fmax(middles[i], (double)model->lengths[i] - middles[i]));
    }
    if (2 * half > max_size)
        return rv_fail(err, RV_INPUT,
                       "%s: it reaches more than %d pixels from its reference pixel. Crop it.",
                       model->path, max_size / 2);
    model->size = 2 * (int)half;
    for (int i = 0; i < 2; i++)
        model->corner[i] = (long)(half - middles[i]);
    return RV_OK;
}

static rv_status read_further_axes(rv_model *model, int n_axes, const long *lengths, rv_error *err)
{
    model->n_planes = 1;
    model->step_hz = 1;
    for (int axis = 3; axis <= n_axes; axis++) {
        long length = lengths[axis - 1];
        if (length == 1)
            continue;
        double step_hz = real_or(model, "CDELT", axis, NAN);
        model->first_hz =
            real_or(model, "CRVAL", axis, NAN) + (1 - real_or(model, "CRPIX", axis, NAN)) * step_hz;
        if (model->n_planes > 1 || length < 1 || length > INT32_MAX ||
            !text_is(model, "CTYPE", axis, "FREQ", false) ||
            !text_is(model, "CUNIT", axis, "Hz", true) || !isfinite(model->first_hz) ||
            step_hz == 0)
            return refuse(model, "it has several planes on an axis that is not FREQ, in Hz", err);
        model->n_planes = (int)length;
        model->step_hz = step_hz;
    }
    return RV_OK;
}

rv_status rv_model_open(rv_model *model, const char *path, int min_size, int max_size,
                        rv_error *err)
{
    rv_fits *fits = &model->fits;
    int bits = 0, n_axes = 0;
    long lengths[MAX_AXES] = {0};
    model->path = path;
    RV_TRY(rv_fits_load(fits, path, READONLY, rv_host_memory_bytes() / 2, err));
    fits_get_img_param(fits->file, MAX_AXES, &bits, &n_axes, lengths, &fits->status);
    RV_TRY(rv_fits_check(fits, RV_INPUT, path, "read its header", err));
    if (n_axes < 2 || n_axes > MAX_AXES || lengths[0] < 1 || lengths[1] < 1)
        return refuse(model, "its first unit is not an image", err);
    memcpy(model->lengths, lengths, sizeof model->lengths);
    RV_TRY(read_projection(model, err));
    RV_TRY(place_in_square(model, min_size, max_size, err));
    return read_further_axes(model, n_axes, lengths, err);
}

int rv_model_plane_at(const rv_model *model, double freq_hz)
{
    double plane = round((freq_hz - model->first_hz) / model->step_hz);
    return (int)fmin(fmax(plane, 0), model->n_planes - 1);
}

rv_status rv_model_read(rv_model *model, int plane, float *image, rv_error *err)
{
    long width = model->lengths[0], height = model->lengths[1];
    memset(image, 0, (size_t)model->size * (size_t)model->size * sizeof *image);
    for (long j = 0; j < height; j++) {
        float *row = image + (model->corner[1] + j) * model->size + model->corner[0];
        float blank = NAN;
        int any_blank;
        fits_read_img(model->fits.file, TFLOAT, (plane * height + j) * width + 1, width, &blank,
                      row, &any_blank, &model->fits.status);
        for (long i = 0; i < width; i++)
            row[i] = isfinite(row[i]) ? row[i] : 0;
    }
    return rv_fits_check(&model->fits, RV_INPUT, model->path, "read its pixels", err);
}
