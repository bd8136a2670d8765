#include "formats/cube.h"

#include "base/arith.h"
#include "base/text.h"

#include <erfa.h>
#include <erfam.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { WRITTEN_AT_ONCE = 1 << 16 };

typedef struct {
    const char *type, *unit;
    double pixel, value, step;
} axis;

static void set_axis(rv_fits *fits, int number, axis a)
{
    static const char *const names[] = {"CRPIX", "CRVAL", "CDELT"};
    const double values[] = {a.pixel, a.value, a.step};
    rv_fits_set_text(fits, rv_fits_key("CTYPE", number).text, a.type, NULL);
    for (int i = 0; i < RV_COUNT(names); i++)
        rv_fits_set_real(fits, rv_fits_key(names[i], number).text, values[i], NULL);
    if (a.unit)
        rv_fits_set_text(fits, rv_fits_key("CUNIT", number).text, a.unit, NULL);
}

static double centre_hz(const rv_cube_band *band)
{
    return (band->low_hz + band->high_hz) / 2;
}

/* Bands that do not start at even steps are only numbered. Wherever the axis does not give every
 * centre, they are listed. */
static void set_frequencies(rv_fits *fits, const rv_cube_shape *shape)
{
    const rv_cube_band *bands = shape->bands;
    double step_hz = (shape->n_bands > 1 ? bands[1].low_hz : bands[0].high_hz) - bands[0].low_hz;
    bool starts_even = step_hz > 0, centres_even = true;
    for (int i = 0; i < shape->n_bands; i++) {
        starts_even &= fabs(bands[i].low_hz - bands[0].low_hz - i * step_hz) <= 1e-4 * step_hz;
        centres_even &=
            fabs(centre_hz(&bands[i]) - centre_hz(bands) - i * step_hz) <= 1e-4 * step_hz;
    }
    set_axis(fits, 3,
             starts_even ? (axis){"FREQ", "Hz", 1, centre_hz(bands), step_hz}
                         : (axis){"BAND", NULL, 1, 1, 1});
    for (int i = 0; !(starts_even && centres_even) && i < shape->n_bands; i++) {
        char key[FLEN_KEYWORD];
        snprintf(key, sizeof key, "FREQ%04d", i + 1);
        fits_write_key_dbl(fits->file, key, centre_hz(&bands[i]), -15, "[Hz] centre of this plane",
                           &fits->status);
    }
    rv_fits_set_text(fits, "SPECSYS", "TOPOCENT", NULL);
}

static void set_times(rv_fits *fits, const rv_cube_shape *shape)
{
    double mjd = shape->start_jd - ERFA_DJM0;
    int year, month, day, parts[4];
    char date[96];
    eraD2dtf("UTC", 6, ERFA_DJM0, mjd, &year, &month, &day, parts);
    snprintf(date, sizeof date, "%04d-%02d-%02dT%02d:%02d:%02d.%06d", year, month, day, parts[0],
             parts[1], parts[2], parts[3]);
    rv_fits_set_text(fits, "TIMESYS", "UTC", NULL);
    rv_fits_set_text(fits, "DATE-OBS", date, NULL);
    rv_fits_set_real(fits, "MJD-OBS", mjd, NULL);
    if (shape->interval_s == 0)
        return;
    set_axis(fits, 5, (axis){"TIME", "s", 1, shape->interval_s / 2, shape->interval_s});
    rv_fits_set_text(fits, "DATEREF", date, NULL);
    rv_fits_set_real(fits, "MJDREF", mjd, NULL);
}

static void set_keys(rv_fits *fits, const rv_cube *cube)
{
    const rv_cube_shape *shape = cube->shape;
    double middle = shape->size / 2.0 + 1, scale_deg = shape->scale_rad * ERFA_DR2D;
    rv_fits_set_text(fits, "BUNIT", cube->is_jansky ? "JY/BEAM" : "", NULL);
    rv_fits_set_real(fits, "BMAJ", cube->beam.major_rad * ERFA_DR2D, "[deg]");
    rv_fits_set_real(fits, "BMIN", cube->beam.minor_rad * ERFA_DR2D, "[deg]");
    rv_fits_set_real(fits, "BPA", cube->beam.angle_rad * ERFA_DR2D, "[deg]");
    set_axis(
        fits, 1,
        (axis){"RA---SIN", "deg", middle, eraAnp(shape->centre.ra_rad) * ERFA_DR2D, -scale_deg});
    set_axis(fits, 2,
             (axis){"DEC--SIN", "deg", middle, shape->centre.dec_rad * ERFA_DR2D, scale_deg});
    rv_fits_set_real(fits, "LONPOLE", 180, NULL); /* the default differs at the north pole */
    rv_fits_set_text(fits, "RADESYS", shape->is_fk5 ? "FK5" : "ICRS", NULL);
    if (shape->is_fk5)
        rv_fits_set_real(fits, "EQUINOX", 2000, NULL);
    set_frequencies(fits, shape);
    set_axis(fits, 4, (axis){"STOKES", NULL, 1, 1, 1});
    set_times(fits, shape);

    char *telescope = rv_printable(shape->telescope);
    if (telescope && *telescope && strlen(telescope) <= 32)
        rv_fits_set_text(fits, "TELESCOP", telescope, NULL);
    free(telescope);
    rv_fits_set_text(fits, "ORIGIN", "revis " RV_VERSION, NULL);
    rv_fits_set_integer(fits, "NVIS", cube->n_used, "visibilities imaged");
    rv_fits_set_integer(fits, "NFLAGGED", cube->n_flagged, "left out: flagged, or not numbers");
    rv_fits_set_integer(fits, "NTOOLONG", cube->n_too_long, "left out: too long for the pixels");
    rv_fits_add_history(fits, cube->record);
}

/* Its size does not depend on what may change before the end. */
static rv_status write_header(rv_cube *cube, rv_error *err)
{
    const rv_cube_shape *shape = cube->shape;
    long lengths[] = {shape->size, shape->size, shape->n_bands, 1, shape->n_intervals};
    rv_fits fits;
    rv_fits_create(&fits);
    fits_create_img(fits.file, FLOAT_IMG, shape->interval_s > 0 ? 5 : 4, lengths, &fits.status);
    set_keys(&fits, cube);
    char *bytes = rv_fits_header_bytes(&fits, &cube->header_bytes);
    rv_status st = rv_fits_check(&fits, RV_IO, cube->file->path, "make its header", err);
    if (st == RV_OK)
        st = rv_outfile_write(cube->file, bytes, cube->header_bytes, 0, err);
    free(bytes);
    rv_fits_free(&fits);
    return st;
}

static int64_t offset_of(const rv_cube *cube, int interval, int band)
{
    const rv_cube_shape *shape = cube->shape;
    return (int64_t)cube->header_bytes + ((int64_t)interval * shape->n_bands + band) * shape->size *
                                             shape->size * (int64_t)sizeof(float);
}

rv_status rv_cube_begin(rv_cube *cube, rv_error *err)
{
    RV_TRY(rv_outfile_check_space(cube->file->path,
                                  (double)offset_of(cube, cube->shape->n_intervals, 0), err));
    return write_header(cube, err);
}

rv_status rv_cube_write(rv_cube *cube, int interval, int band, const float *image, rv_error *err)
{
    size_t n_pixels = (size_t)cube->shape->size * (size_t)cube->shape->size;
    uint32_t *words = calloc(WRITTEN_AT_ONCE, sizeof *words);
    rv_status st = words ? RV_OK : rv_out_of_memory(err);
    for (size_t done = 0, n; st == RV_OK && done < n_pixels; done += n) {
        n = RV_MIN(n_pixels - done, (size_t)WRITTEN_AT_ONCE);
        for (size_t i = 0; i < n; i++)
            words[i] = rv_float_word(image[done + i]);
        st = rv_outfile_write(cube->file, words, n * sizeof *words,
                              offset_of(cube, interval, band) + (int64_t)(done * sizeof *words),
                              err);
    }
    free(words);
    return st;
}

rv_status rv_cube_end(rv_cube *cube, rv_error *err)
{
    RV_TRY(rv_fits_pad(cube->file, offset_of(cube, cube->shape->n_intervals, 0), err));
    return write_header(cube, err);
}
