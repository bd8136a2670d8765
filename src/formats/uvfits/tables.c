/* The tables that follow the rows: antennas, and for VLBI the IFs and any several sources. Cells
 * that are not set are zero, which AIPS takes for unknown. */
#include "formats/uvfits/header.h"

#include "base/arith.h"

#include <string.h>

static void put_array_keys(rv_fits *fits, const rv_output *output, const rv_aips_window *window)
{
    const rv_axes *axes = output->axes;
    rv_fits_set_integer(fits, "EXTVER", 1, "subarray");
    rv_aips_put_array(fits, output, axes->vlbi, window->first_hz);
    rv_fits_set_short_text(fits, "XYZHAND", "RIGHT");
    rv_fits_set_short_text(fits, "FRAME", "ITRF");
    rv_fits_set_integer(fits, "NUMORB", 0, NULL);
    rv_fits_set_integer(fits, "NO_IF", window->n_ifs, NULL);
    rv_fits_set_integer(fits, "NOPCAL", 2, NULL);
    rv_fits_set_short_text(fits, "POLTYPE",
                           rv_array_first_product(axes) > -5 ? "APPROX" : "X-Y LIN");
    rv_fits_set_integer(fits, "FREQID", -1, NULL);
    fits_write_key_log(fits->file, "HASMNT", true, "for pyuvdata", &fits->status);
    fits_write_key_log(fits->file, "HASFEED", true, "for pyuvdata", &fits->status);
}

static void put_antenna(rv_fits *fits, const rv_axes *axes, int a)
{
    const rv_antenna *antenna = rv_axes_antenna(axes, a);
    double xyz_m[3];
    if (axes->vlbi)
        rv_aips_geocentric(axes, a, xyz_m);
    else /* from the array's centre, with x in its meridian */
        rv_enu_to_itrs(&(rv_site){.latitude_rad = axes->obs->site.latitude_rad}, antenna->enu_m,
                       xyz_m);
    rv_fits_put_text(fits, "ANNAME", a,
                     rv_aips_name_of(antenna->name, 0, sizeof antenna->name).text);
    rv_fits_put_numbers(fits, "STABXYZ", a, 0, 3, xyz_m);
    rv_fits_put_number(fits, "NOSTA", a, a + 1);
    rv_fits_put_number(fits, "MNTSTA", a, rv_array_mount_code(axes, a));
    rv_fits_put_number(fits, "STAXOF", a, antenna->axis_offset_m);
    rv_aips_put_feeds(fits, axes, a, 1);
    rv_fits_put_number(fits, RV_AIPS_NUMBER_COLUMN, a, antenna->number);
}

static void put_antennas(rv_fits *fits, const rv_output *output, const rv_aips_window *window)
{
    const rv_axes *axes = output->axes;
    int name_chars = RV_AIPS_NAME_CHARS, n = window->n_ifs;
    for (int a = 0; a < axes->n_antennas; a++)
        name_chars = RV_MAX(name_chars, (int)strlen(rv_axes_antenna(axes, a)->name));
    const rv_fits_column columns[] = {
        {"ANNAME", name_chars, 'A', ""},
        {"STABXYZ", 3, 'D', "METERS"},
        {"ORBPARM", 0, 'D', ""},
        {"NOSTA", 1, 'J', ""},
        {"MNTSTA", 1, 'J', ""},
        {"STAXOF", 1, 'E', "METERS"},
        {"DIAMETER", 1, 'E', "METERS"},
        {"BEAMFWHM", n, 'E', "DEGR/M"},
        {"POLTYA", 1, 'A', ""},
        {"POLAA", 1, 'E', "DEGREES"},
        {"POLCALA", 2 * n, 'E', ""},
        {"POLTYB", 1, 'A', ""},
        {"POLAB", 1, 'E', "DEGREES"},
        {"POLCALB", 2 * n, 'E', ""},
        {RV_AIPS_NUMBER_COLUMN, 1, 'J', ""},
    };
    rv_fits_add_table(fits, "AIPS AN", columns, RV_COUNT(columns));
    put_array_keys(fits, output, window);
    fits_insert_rows(fits->file, 0, axes->n_antennas, &fits->status);
    for (int a = 0; a < axes->n_antennas; a++)
        put_antenna(fits, axes, a);
}

static void put_frequencies(rv_fits *fits, const rv_axes *axes, const rv_aips_window *window)
{
    int n = window->n_ifs;
    const rv_fits_column columns[] = {
        {"FRQSEL", 1, 'J', ""},     {"IF FREQ", n, 'D', "HZ"},
        {"CH WIDTH", n, 'E', "HZ"}, {"TOTAL BANDWIDTH", n, 'E', "HZ"},
        {"SIDEBAND", n, 'J', ""},
    };
    rv_fits_add_table(fits, "AIPS FQ", columns, RV_COUNT(columns));
    rv_fits_set_integer(fits, "EXTVER", 1, NULL);
    rv_fits_set_integer(fits, "NO_IF", n, NULL);
    rv_aips_put_frequencies(fits, columns, axes, window);
}

static void put_sources(rv_fits *fits, const rv_output *output, const rv_aips_window *window)
{
    int n = window->n_ifs;
    const rv_fits_column columns[] = {
        {"ID. NO.", 1, 'J', ""},       {"SOURCE", RV_AIPS_SOURCE_CHARS, 'A', ""},
        {"QUAL", 1, 'J', ""},          {"CALCODE", 4, 'A', ""},
        {"IFLUX", n, 'E', "JY"},       {"QFLUX", n, 'E', "JY"},
        {"UFLUX", n, 'E', "JY"},       {"VFLUX", n, 'E', "JY"},
        {"FREQOFF", n, 'D', "HZ"},     {"BANDWIDTH", 1, 'D', "HZ"},
        {"RAEPO", 1, 'D', "DEGREES"},  {"DECEPO", 1, 'D', "DEGREES"},
        {"EPOCH", 1, 'D', "YEARS"},    {"RAAPP", 1, 'D', "DEGREES"},
        {"DECAPP", 1, 'D', "DEGREES"}, {"LSRVEL", n, 'D', "M/SEC"},
        {"RESTFREQ", n, 'D', "HZ"},    {"PMRA", 1, 'D', "DEG/DAY"},
        {"PMDEC", 1, 'D', "DEG/DAY"},
    };
    rv_fits_add_table(fits, "AIPS SU", columns, RV_COUNT(columns));
    rv_fits_set_integer(fits, "EXTVER", 1, NULL);
    rv_fits_set_integer(fits, "NO_IF", n, NULL);
    rv_fits_set_integer(fits, "FREQID", 1, NULL);
    rv_fits_set_short_text(fits, "VELTYP", "GEOCENTR");
    rv_fits_set_short_text(fits, "VELDEF", "OPTICAL");
    rv_aips_put_sources(fits, columns[0].name, output);
    for (int i = 0; i < rv_output_n_sources(output); i++)
        rv_fits_put_number(fits, "BANDWIDTH", i, window->width_hz);
}

char *rv_uvfits_tables(const rv_output *output, const rv_aips_window *window, size_t *size)
{
    rv_fits fits;
    rv_fits_create(&fits);
    if (output->axes->vlbi)
        put_frequencies(&fits, output->axes, window);
    put_antennas(&fits, output, window);
    if (rv_output_n_sources(output) > 1)
        put_sources(&fits, output, window);
    return rv_fits_into_extensions(&fits, size);
}
