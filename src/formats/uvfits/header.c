#include "formats/uvfits/header.h"

#include "base/arith.h"
#include "formats/fits.h"

#include <erfa.h>
#include <erfam.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* CASA knows only the code 256 a + b, and prefers it to ANTENNA1 and ANTENNA2. So larger arrays
 * get those two and no BASELINE. */
enum { MAX_CODED_ANTENNAS = 255, FIRST_DATE = 3, AIPS_NAME_CHARS = 8 };

static const char *const coded[] = {"UU", "VV", "WW", "DATE", "DATE", "INTTIM", "BASELINE"};
static const char *const paired[RV_UVFITS_MAX_PARAMETERS] = {
    "UU", "VV", "WW", "DATE", "DATE", "INTTIM", "ANTENNA1", "ANTENNA2", "SUBARRAY"};

/* The UTC day of the first integration. */
typedef struct {
    int year, month, day;
    double midnight_jd;
    char text[40];
} reference_day;

static reference_day reference_day_of(const rv_axes *axes)
{
    reference_day d;
    double jd[2], fraction;
    rv_instant_utc_jd(rv_axes_middle(axes, 0), jd);
    eraJd2cal(jd[0], jd[1], &d.year, &d.month, &d.day, &fraction);
    eraCal2jd(d.year, d.month, d.day, &jd[0], &jd[1]);
    d.midnight_jd = jd[0] + jd[1];
    snprintf(d.text, sizeof d.text, "%04d-%02d-%02d", d.year, d.month, d.day);
    return d;
}

int rv_uvfits_n_parameters(const rv_axes *axes)
{
    return axes->n_antennas <= MAX_CODED_ANTENNAS ? RV_COUNT(coded) : RV_COUNT(paired);
}

void rv_uvfits_rows_init(rv_uvfits_rows *rows, const rv_output *output)
{
    const rv_obs *obs = output->axes->obs;
    rows->output = output;
    rows->tracker =
        (rv_tracker){.site = obs->site, .dut1_s = obs->dut1_s, .source = *output->centre};
    rows->integration = -1;
}

static void move_to(rv_uvfits_rows *rows, int64_t integration)
{
    const rv_axes *axes = rows->output->axes;
    rv_instant t = rv_axes_middle(axes, integration);
    double jd[2];
    rv_instant_utc_jd(t, jd);
    double days = jd[0] - reference_day_of(axes).midnight_jd + jd[1];
    /* The first part is coarse enough for readers to add the midnight to it without rounding. */
    rows->date[0] = (float)ldexp(floor(ldexp(days, 24)), -24);
    rows->date[1] = (float)(days - rows->date[0]);

    rv_frame frame = rv_track(&rows->tracker, t);
    for (int a = 0; a < axes->n_antennas; a++) {
        rv_frame_uvw(&frame, rv_axes_antenna(axes, a)->enu_m, rows->uvw_s[a]);
        eraSxp(1 / RV_LIGHT_M_S, rows->uvw_s[a], rows->uvw_s[a]);
    }
    rows->integration = integration;
}

void rv_uvfits_parameters(rv_uvfits_rows *rows, int64_t integration, int a, int b, float *out)
{
    const rv_axes *axes = rows->output->axes;
    if (integration != rows->integration)
        move_to(rows, integration);
    for (int i = 0; i < 3; i++)
        *out++ = (float)(rows->uvw_s[a][i] - rows->uvw_s[b][i]);
    *out++ = rows->date[0];
    *out++ = rows->date[1];
    *out++ = (float)rv_axes_integration_s(axes);
    if (axes->n_antennas <= MAX_CODED_ANTENNAS)
        *out = (float)(256 * (a + 1) + b + 1);
    else
        memcpy(out, (float[]){(float)(a + 1), (float)(b + 1), 1}, 3 * sizeof *out);
}

/* Unlike rv_fits_set_text, these add no LONGSTRN convention, which AIPS does not know. */
static void put_text(rv_fits *fits, const char *key, const char *value)
{
    fits_write_key_str(fits->file, key, value, NULL, &fits->status);
}

static void put_indexed(rv_fits *fits, const char *root, int index, const char *text, double value)
{
    char key[FLEN_KEYWORD];
    snprintf(key, sizeof key, "%s%d", root, index);
    if (text)
        put_text(fits, key, text);
    else
        rv_fits_set_real(fits, key, value, NULL);
}

static void put_structure(rv_fits *fits, const rv_output *output, const rv_uvfits_window *window)
{
    const rv_axes *axes = output->axes;
    const struct {
        const char *type;
        int length;
        double first, step;
    } array[] = {
        {"COMPLEX", 3, 1, 1},
        {"STOKES", axes->obs->n_pols * axes->obs->n_pols, -5, -1}, /* XX, YY, XY, YX */
        {"FREQ", window->n_chans, window->first_hz, window->width_hz},
        {"RA", 1, eraAnp(output->centre->ra_rad) * ERFA_DR2D, 1},
        {"DEC", 1, output->centre->dec_rad * ERFA_DR2D, 1},
    };
    long lengths[1 + RV_COUNT(array)] = {0};
    for (int i = 0; i < RV_COUNT(array); i++)
        lengths[i + 1] = array[i].length;
    int n_parameters = rv_uvfits_n_parameters(axes);
    fits_write_grphdr(fits->file, true, FLOAT_IMG, RV_COUNT(lengths), lengths, n_parameters,
                      rv_triangle(axes->n_antennas) * axes->n_integrations, true, &fits->status);
    for (int i = 0; i < RV_COUNT(array); i++) {
        put_indexed(fits, "CTYPE", i + 2, array[i].type, 0);
        put_indexed(fits, "CRVAL", i + 2, NULL, array[i].first);
        put_indexed(fits, "CDELT", i + 2, NULL, array[i].step);
        put_indexed(fits, "CRPIX", i + 2, NULL, 1);
        put_indexed(fits, "CROTA", i + 2, NULL, 0);
    }
    for (int i = 0; i < n_parameters; i++) {
        put_indexed(fits, "PTYPE", i + 1, n_parameters == RV_COUNT(coded) ? coded[i] : paired[i],
                    0);
        put_indexed(fits, "PSCAL", i + 1, NULL, 1);
        put_indexed(fits, "PZERO", i + 1, NULL,
                    i == FIRST_DATE ? reference_day_of(axes).midnight_jd : 0);
    }
}

/* The exact time grid, under the names that UVH5 output has. */
static void put_grid(rv_fits *fits, const rv_output *output, const rv_uvfits_window *window)
{
    const rv_axes *axes = output->axes;
    rv_instant start = rv_clock_instant(&axes->obs->clock, rv_axes_samples(axes, 0).first);
    rv_fits_set_integer(fits, "STARTGPS", start.gps_s, "[s] GPS time of the start");
    rv_fits_set_real(fits, "STARTFRC", start.fraction_s, "[s] after STARTGPS");
    rv_fits_set_integer(fits, "NSPECTRA", axes->n_spectra, "in an integration");
    rv_fits_set_integer(fits, "NAVERAGE", axes->average, "native channels in one");
    rv_fits_set_integer(fits, "RAWSUMS", output->raw, NULL);
    const rv_heap_grid *heaps = &axes->obs->heaps;
    if (heaps->sample_ticks) {
        int band = axes->bands[window->first_chan / axes->n_chans];
        rv_fits_set_integer(
            fits, "ADCSTAMP",
            heaps->origin_ticks + rv_axes_samples(axes, 0).first * heaps->sample_ticks, NULL);
        rv_fits_set_integer(fits, "ADCSTEP", axes->n_spectra * heaps->sample_ticks, NULL);
        rv_fits_set_integer(
            fits, "FENGCHAN",
            axes->obs->bands[band].id + window->first_chan % axes->n_chans * axes->average, NULL);
    }
    if (axes->obs->id)
        rv_fits_set_integer(fits, "OBSID", axes->obs->id, NULL);
}

char *rv_uvfits_primary_header(const rv_output *output, const rv_uvfits_window *window,
                               const rv_tally *tally, size_t *size)
{
    const rv_obs *obs = output->axes->obs;
    rv_fits fits;
    rv_fits_create(&fits);
    put_structure(&fits, output, window);
    rv_fits_set_real(&fits, "BSCALE", 1, NULL);
    rv_fits_set_real(&fits, "BZERO", 0, NULL);
    put_text(&fits, "BUNIT", "UNCALIB");
    put_text(&fits, "OBJECT", "centre");
    put_text(&fits, "TELESCOP", obs->telescope);
    put_text(&fits, "INSTRUME", obs->telescope);
    put_text(&fits, "DATE-OBS", reference_day_of(output->axes).text);
    put_text(&fits, "ORIGIN", "revis " RV_VERSION);
    rv_fits_set_real(&fits, "OBSRA", eraAnp(output->centre->ra_rad) * ERFA_DR2D, "[deg]");
    rv_fits_set_real(&fits, "OBSDEC", output->centre->dec_rad * ERFA_DR2D, "[deg]");
    rv_fits_set_real(&fits, "EPOCH", 2000, NULL);
    put_text(&fits, "RADESYS", "ICRS");
    put_text(&fits, "PHSFRAME", "icrs"); /* pyuvdata knows frames only in lower case */
    put_text(&fits, "SPECSYS", "TOPOCENT");
    put_text(&fits, "BLTORDER", "time, baseline");
    put_grid(&fits, output, window);
    rv_fits_set_losses(&fits, tally);
    fits_write_history(fits.file, "AIPS   SORT ORDER = 'TB'", &fits.status);
    fits_write_history(fits.file, "AIPS WTSCAL = 1.0", &fits.status);
    rv_fits_add_history(&fits, output->provenance);
    char *header = rv_fits_header_bytes(&fits, size);
    rv_fits_free(&fits);
    return header;
}

static void put_array_keys(rv_fits *fits, const rv_axes *axes, double reference_hz)
{
    const rv_site *site = &axes->obs->site;
    reference_day day = reference_day_of(axes);
    double centre_m[3], tai_s = 0;
    eraGd2gc(ERFA_WGS84, site->longitude_rad, site->latitude_rad, site->height_m, centre_m);
    eraDat(day.year, day.month, day.day, 0, &tai_s);
    double dut1_s = isnan(axes->obs->dut1_s) ? 0 : axes->obs->dut1_s;

    rv_fits_set_integer(fits, "EXTVER", 1, "subarray");
    rv_fits_set_real(fits, "ARRAYX", centre_m[0], "[m]");
    rv_fits_set_real(fits, "ARRAYY", centre_m[1], "[m]");
    rv_fits_set_real(fits, "ARRAYZ", centre_m[2], "[m]");
    rv_fits_set_real(fits, "GSTIA0", eraGst00b(day.midnight_jd, dut1_s / ERFA_DAYSEC) * ERFA_DR2D,
                     "[deg] at 0 h on RDATE");
    rv_fits_set_real(fits, "DEGPDY", RV_EARTH_RAD_S * ERFA_DAYSEC * ERFA_DR2D, "[deg/d]");
    rv_fits_set_real(fits, "FREQ", reference_hz, "[Hz]");
    put_text(fits, "RDATE", day.text);
    rv_fits_set_real(fits, "POLARX", 0, "polar motion is not modelled");
    rv_fits_set_real(fits, "POLARY", 0, NULL);
    rv_fits_set_real(fits, "UT1UTC", dut1_s, "[s]");
    rv_fits_set_real(fits, "DATUTC", 0, "[s]");
    rv_fits_set_real(fits, "IATUTC", tai_s, "[s]");
    put_text(fits, "TIMSYS", "UTC");  /* as AIPS spells it */
    put_text(fits, "TIMESYS", "UTC"); /* as its memo does */
    put_text(fits, "ARRNAM", axes->obs->telescope);
    put_text(fits, "XYZHAND", "RIGHT");
    put_text(fits, "FRAME", "ITRF");
    rv_fits_set_integer(fits, "NUMORB", 0, NULL);
    rv_fits_set_integer(fits, "NO_IF", 1, NULL);
    rv_fits_set_integer(fits, "NOPCAL", 2, NULL);
    put_text(fits, "POLTYPE", "X-Y LIN");
    rv_fits_set_integer(fits, "FREQID", -1, NULL);
    fits_write_key_log(fits->file, "HASMNT", true, "for pyuvdata", &fits->status);
    fits_write_key_log(fits->file, "HASFEED", true, "for pyuvdata", &fits->status);
}

static int mount_code(const char *mount)
{
    static const char *const mounts[] = {
        "alt-az",           "equatorial",       "orbiting", "x-y",
        "alt-az+nasmyth-r", "alt-az+nasmyth-l", "phased",   "fixed"};
    int code = 0;
    while (code < RV_COUNT(mounts) && strcmp(mount, mounts[code]) != 0)
        code++;
    return code;
}

static void put_cell(rv_fits *fits, char *name, int row, int type, int count, void *values)
{
    int column = 0;
    fits_get_colnum(fits->file, CASESEN, name, &column, &fits->status);
    fits_write_col(fits->file, type, column, row, 1, count, values, &fits->status);
}

/* Cells that are not set are zero, which AIPS takes for unknown. */
static void put_antenna(rv_fits *fits, const rv_obs *obs, rv_antenna antenna, int row)
{
    double xyz_m[3]; /* x lies in the array's meridian */
    rv_enu_to_itrs(&(rv_site){.latitude_rad = obs->site.latitude_rad}, antenna.enu_m, xyz_m);
    for (char *c = antenna.name; *c; c++)
        if (*c < ' ' || *c > '~')
            *c = '?';
    put_cell(fits, "ANNAME", row, TSTRING, 1, (char *[]){antenna.name});
    put_cell(fits, "STABXYZ", row, TDOUBLE, 3, xyz_m);
    put_cell(fits, "NOSTA", row, TINT, 1, &row);
    put_cell(fits, "MNTSTA", row, TINT, 1, &(int){mount_code(obs->mount)});
    put_cell(fits, "POLTYA", row, TSTRING, 1, (char *[]){"X"});
    put_cell(fits, "POLAA", row, TDOUBLE, 1, &(double){obs->feed_angle_rad[0] * ERFA_DR2D});
    put_cell(fits, "POLTYB", row, TSTRING, 1, (char *[]){obs->n_pols > 1 ? "Y" : " "});
    put_cell(fits, "POLAB", row, TDOUBLE, 1, &(double){obs->feed_angle_rad[1] * ERFA_DR2D});
    put_cell(fits, RV_UVFITS_NUMBER_COLUMN, row, TINT, 1, &antenna.number);
}

static void create_table(rv_fits *fits, const rv_axes *axes)
{
    char name_form[16];
    int name_chars = AIPS_NAME_CHARS;
    for (int a = 0; a < axes->n_antennas; a++)
        name_chars = RV_MAX(name_chars, (int)strlen(rv_axes_antenna(axes, a)->name));
    snprintf(name_form, sizeof name_form, "%dA", name_chars);
    char *columns[][3] = {
        {"ANNAME", name_form, ""},
        {"STABXYZ", "3D", "METERS"},
        {"ORBPARM", "0D", ""},
        {"NOSTA", "1J", ""},
        {"MNTSTA", "1J", ""},
        {"STAXOF", "1E", "METERS"},
        {"DIAMETER", "1E", "METERS"},
        {"BEAMFWHM", "1E", "DEGR/M"},
        {"POLTYA", "1A", ""},
        {"POLAA", "1E", "DEGREES"},
        {"POLCALA", "2E", ""},
        {"POLTYB", "1A", ""},
        {"POLAB", "1E", "DEGREES"},
        {"POLCALB", "2E", ""},
        {RV_UVFITS_NUMBER_COLUMN, "1J", ""},
    };
    char *lists[3][RV_COUNT(columns)];
    for (int i = 0; i < 3 * RV_COUNT(columns); i++)
        lists[i % 3][i / 3] = columns[i / 3][i % 3];
    fits_create_tbl(fits->file, BINARY_TBL, 0, RV_COUNT(columns), lists[0], lists[1], lists[2],
                    "AIPS AN", &fits->status);
}

char *rv_uvfits_antenna_table(const rv_output *output, const rv_uvfits_window *window, size_t *size)
{
    const rv_axes *axes = output->axes;
    rv_fits fits;
    rv_fits_create(&fits);
    create_table(&fits, axes);
    put_array_keys(&fits, axes, window->first_hz);
    fits_insert_rows(fits.file, 0, axes->n_antennas, &fits.status);
    for (int a = 0; a < axes->n_antennas; a++)
        put_antenna(&fits, axes->obs, *rv_axes_antenna(axes, a), a + 1);
    rv_fits_finish(&fits);

    /* cfitsio put an empty primary header first. */
    *size = fits.size - RV_FITS_BLOCK;
    char *table = fits.status ? NULL : malloc(*size);
    if (table)
        memcpy(table, (char *)fits.bytes + RV_FITS_BLOCK, *size);
    rv_fits_free(&fits);
    return table;
}
