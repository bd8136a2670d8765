#include "formats/idi/header.h"

#include "base/arith.h"
#include "formats/part.h"

enum { N_TABLES = 5 }; /* besides PHASE-CAL */

static const char *experiment(const rv_axes *axes)
{
    return axes->vlbi ? axes->vlbi->experiment : "";
}

/* DiFX refers a band to its lower edge, which is the centre of its first native channel. */
static rv_aips_axis frequency_axis(const rv_idi_contents *c)
{
    const rv_axes *axes = c->output->axes;
    double below = axes->vlbi ? 0.5 - 0.5 / axes->average : 0;
    return (rv_aips_axis){"FREQ", c->window.n_chans / c->window.n_ifs,
                          c->window.first_hz - below * c->window.width_hz, c->window.width_hz,
                          1 - below};
}

static void put_primary(rv_fits *fits, const rv_idi_contents *c, const rv_tally *tally)
{
    const rv_axes *axes = c->output->axes;
    fits_create_img(fits->file, BYTE_IMG, 0, NULL, &fits->status);
    fits_write_key_log(fits->file, "GROUPS", true, NULL, &fits->status);
    rv_fits_set_integer(fits, "GCOUNT", 0, NULL);
    rv_fits_set_integer(fits, "PCOUNT", 0, NULL);
    rv_fits_set_short_text(fits, "OBJECT", "BINARYTB");
    rv_fits_set_short_text(fits, "TELESCOP", axes->obs->telescope);
    rv_fits_set_short_text(fits, "OBSERVER", experiment(axes));
    rv_fits_set_short_text(fits, "ORIGIN", "revis " RV_VERSION);
    rv_fits_set_short_text(fits, "CORRELAT", "REVIS");
    rv_fits_set_short_text(fits, "DATE-OBS", rv_reference_day(c->output).text);
    if (axes->vlbi && !c->output->raw)
        rv_fits_set_integer(fits, "VANVLECK", 1, "corrected for quantisation");
    rv_aips_put_grid(fits, c->output, &c->window);
    rv_fits_set_losses(fits, tally);
    rv_fits_reserve_primary_sums(fits, N_TABLES + (c->n_tone_rows > 0));
    rv_part part = rv_part_of(c->output);
    json_t *record = rv_part_record(c->output, &part);
    rv_fits_add_history(fits, record);
    json_decref(record);
}

/* Adds the keys that every table has. */
static void put_common(rv_fits *fits, const rv_idi_contents *c, int revision)
{
    const rv_axes *axes = c->output->axes;
    rv_aips_axis frequency = frequency_axis(c);
    rv_fits_set_integer(fits, "EXTVER", 1, NULL);
    rv_fits_set_integer(fits, "TABREV", revision, NULL);
    rv_fits_set_short_text(fits, "OBSCODE", experiment(axes));
    rv_fits_set_short_text(fits, "RDATE", rv_reference_day(c->output).text);
    rv_fits_set_integer(fits, "NO_STKD", (int64_t)axes->obs->n_pols * axes->obs->n_pols, NULL);
    rv_fits_set_integer(fits, "STK_1", rv_array_first_product(axes), NULL);
    rv_fits_set_integer(fits, "NO_BAND", c->window.n_ifs, NULL);
    rv_fits_set_integer(fits, "NO_CHAN", frequency.length, NULL);
    rv_fits_set_real(fits, "REF_FREQ", frequency.value, "[Hz]");
    rv_fits_set_real(fits, "CHAN_BW", frequency.step, "[Hz]");
    rv_fits_set_real(fits, "REF_PIXL", frequency.pixel, NULL);
}

static void put_antenna_name(rv_fits *fits, const rv_axes *axes, int a)
{
    rv_fits_put_text(
        fits, "ANNAME", a,
        rv_aips_name_of(rv_axes_antenna(axes, a)->name, a + 1, RV_AIPS_NAME_CHARS).text);
}

static void put_geometry(rv_fits *fits, const rv_idi_contents *c)
{
    static const rv_fits_column columns[] = {
        {"ANNAME", RV_AIPS_NAME_CHARS, 'A', ""},
        {"STABXYZ", 3, 'D', "METERS"},
        {"DERXYZ", 3, 'E', "M/SEC"},
        {"ORBPARM", 0, 'D', ""},
        {"NOSTA", 1, 'J', ""},
        {"MNTSTA", 1, 'J', ""},
        {"STAXOF", 3, 'E', "METERS"},
        {"DIAMETER", 1, 'E', "METERS"},
        {RV_AIPS_NUMBER_COLUMN, 1, 'J', ""},
    };
    const rv_axes *axes = c->output->axes;
    bool is_renumbered = false;
    for (int a = 0; a < axes->n_antennas; a++)
        is_renumbered |= rv_axes_antenna(axes, a)->number != a + 1;
    rv_fits_add_table(fits, "ARRAY_GEOMETRY", columns, RV_COUNT(columns) - !is_renumbered);
    put_common(fits, c, 1);
    rv_aips_put_array(fits, c->output, true, frequency_axis(c).value);
    rv_fits_set_short_text(fits, "FRAME", "GEOCENTRIC");
    rv_fits_set_integer(fits, "NUMORB", 0, NULL);
    fits_insert_rows(fits->file, 0, axes->n_antennas, &fits->status);
    for (int a = 0; a < axes->n_antennas; a++) {
        double itrs_m[3];
        rv_aips_geocentric(axes, a, itrs_m);
        put_antenna_name(fits, axes, a);
        rv_fits_put_numbers(fits, "STABXYZ", a, 0, 3, itrs_m);
        rv_fits_put_number(fits, "NOSTA", a, a + 1);
        rv_fits_put_number(fits, "MNTSTA", a, rv_array_mount_code(axes, a));
        rv_fits_put_number(fits, "STAXOF", a, rv_axes_antenna(axes, a)->axis_offset_m);
        if (is_renumbered)
            rv_fits_put_number(fits, RV_AIPS_NUMBER_COLUMN, a, rv_axes_antenna(axes, a)->number);
    }
}

static void put_sources(rv_fits *fits, const rv_idi_contents *c)
{
    int n = c->window.n_ifs;
    const rv_fits_column columns[] = {
        {"SOURCE_ID", 1, 'J', ""},      {"SOURCE", RV_AIPS_SOURCE_CHARS, 'A', ""},
        {"QUAL", 1, 'J', ""},           {"CALCODE", 4, 'A', ""},
        {"FREQID", 1, 'J', ""},         {"IFLUX", n, 'E', "JY"},
        {"QFLUX", n, 'E', "JY"},        {"UFLUX", n, 'E', "JY"},
        {"VFLUX", n, 'E', "JY"},        {"ALPHA", n, 'E', ""},
        {"FREQOFF", n, 'E', "HZ"},      {"RAEPO", 1, 'D', "DEGREES"},
        {"DECEPO", 1, 'D', "DEGREES"},  {"EQUINOX", 8, 'A', ""},
        {"RAAPP", 1, 'D', "DEGREES"},   {"DECAPP", 1, 'D', "DEGREES"},
        {"SYSVEL", n, 'D', "M/SEC"},    {"VELTYP", 8, 'A', ""},
        {"VELDEF", 8, 'A', ""},         {"RESTFREQ", n, 'D', "HZ"},
        {"PMRA", 1, 'D', "DEG/DAY"},    {"PMDEC", 1, 'D', "DEG/DAY"},
        {"PARALLAX", 1, 'E', "ARCSEC"}, {"EPOCH", 1, 'D', "YEARS"},
    };
    rv_fits_add_table(fits, "SOURCE", columns, RV_COUNT(columns));
    put_common(fits, c, 1);
    rv_aips_put_sources(fits, columns[0].name, c->output);
    for (int i = 0; i < rv_output_n_sources(c->output); i++) {
        rv_fits_put_number(fits, "FREQID", i, 1);
        rv_fits_put_text(fits, "EQUINOX", i, "J2000");
        rv_fits_put_text(fits, "VELTYP", i, "GEOCENTR");
        rv_fits_put_text(fits, "VELDEF", i, "OPTICAL");
    }
}

/* From the reference day's start to the end of the data. */
static double count_days(const rv_output *output)
{
    const rv_axes *axes = output->axes;
    double days = 0, jd[2], midnight_jd = rv_reference_day(output).midnight_jd;
    for (int s = 0; s < (axes->vlbi ? axes->vlbi->n_scans : 1); s++) {
        const rv_axes_scan *scan = axes->vlbi ? &axes->vlbi->scans[s] : NULL;
        int64_t end = scan ? scan->first_integration + scan->n_integrations : axes->n_integrations;
        rv_instant_utc_jd(
            rv_instant_plus(rv_axes_start(axes, end - 1), rv_axes_integration_s(axes)), jd);
        days = RV_MAX(days, jd[0] - midnight_jd + jd[1]);
    }
    return days;
}

static void put_feeds(rv_fits *fits, const rv_idi_contents *c)
{
    int n = c->window.n_ifs;
    const rv_fits_column columns[] = {
        {"TIME", 1, 'D', "DAYS"},
        {"TIME_INTERVAL", 1, 'E', "DAYS"},
        {"ANNAME", RV_AIPS_NAME_CHARS, 'A', ""},
        {"ANTENNA_NO", 1, 'J', ""},
        {"ARRAY", 1, 'J', ""},
        {"FREQID", 1, 'J', ""},
        {"NO_LEVELS", 1, 'J', ""},
        {"POLTYA", 1, 'A', ""},
        {"POLAA", n, 'E', "DEGREES"},
        {"POLCALA", 0, 'E', ""},
        {"POLTYB", 1, 'A', ""},
        {"POLAB", n, 'E', "DEGREES"},
        {"POLCALB", 0, 'E', ""},
    };
    const rv_axes *axes = c->output->axes;
    double days = count_days(rv_output_whole(c->output));
    rv_fits_add_table(fits, "ANTENNA", columns, RV_COUNT(columns));
    put_common(fits, c, 1);
    rv_fits_set_integer(fits, "NOPCAL", 0, NULL);
    rv_fits_set_short_text(fits, "POLTYPE", "APPROX");
    fits_insert_rows(fits->file, 0, axes->n_antennas, &fits->status);
    for (int a = 0; a < axes->n_antennas; a++) {
        int bits = rv_axes_antenna(axes, a)->bits;
        rv_fits_put_number(fits, "TIME", a, days / 2);
        rv_fits_put_number(fits, "TIME_INTERVAL", a, days);
        put_antenna_name(fits, axes, a);
        rv_fits_put_number(fits, "ANTENNA_NO", a, a + 1);
        rv_fits_put_number(fits, "ARRAY", a, 1);
        rv_fits_put_number(fits, "FREQID", a, 1);
        rv_fits_put_number(fits, "NO_LEVELS", a, 1 << (bits ? bits : axes->obs->coding.bits));
        rv_aips_put_feeds(fits, axes, a, n);
    }
}

static void put_frequencies(rv_fits *fits, const rv_idi_contents *c)
{
    int n = c->window.n_ifs;
    const rv_fits_column columns[] = {
        {"FREQID", 1, 'J', ""},     {"BANDFREQ", n, 'D', "HZ"},
        {"CH_WIDTH", n, 'E', "HZ"}, {"TOTAL_BANDWIDTH", n, 'E', "HZ"},
        {"SIDEBAND", n, 'J', ""},
    };
    rv_fits_add_table(fits, "FREQUENCY", columns, RV_COUNT(columns));
    put_common(fits, c, 2);
    rv_aips_put_frequencies(fits, columns, c->output->axes, &c->window);
}

static void put_tones_header(rv_fits *fits, const rv_idi_contents *c)
{
    enum { POL_COLUMNS = 5 };
    const rv_axes *axes = c->output->axes;
    int n_states = 4 * c->window.n_ifs, n = axes->vlbi->max_tones * c->window.n_ifs;
    const rv_fits_column columns[] = {
        {"TIME", 1, 'D', "DAYS"},
        {"TIME_INTERVAL", 1, 'E', "DAYS"},
        {"SOURCE_ID", 1, 'J', ""},
        {"ANTENNA_NO", 1, 'J', ""},
        {"ARRAY", 1, 'J', ""},
        {"FREQID", 1, 'J', ""},
        {"CABLE_CAL", 1, 'D', "SECONDS"},
        {"STATE_1", n_states, 'E', ""},
        {"PC_FREQ_1", n, 'D', "HZ"},
        {"PC_REAL_1", n, 'E', ""},
        {"PC_IMAG_1", n, 'E', ""},
        {"PC_RATE_1", n, 'E', ""},
        {"STATE_2", n_states, 'E', ""},
        {"PC_FREQ_2", n, 'D', "HZ"},
        {"PC_REAL_2", n, 'E', ""},
        {"PC_IMAG_2", n, 'E', ""},
        {"PC_RATE_2", n, 'E', ""},
    };
    rv_fits_add_table(fits, "PHASE-CAL", columns,
                      RV_COUNT(columns) - (2 - axes->obs->n_pols) * POL_COLUMNS);
    put_common(fits, c, 2);
    rv_fits_set_integer(fits, "NO_POL", axes->obs->n_pols, NULL);
    rv_fits_set_integer(fits, "NO_TONES", axes->vlbi->max_tones, NULL);
    rv_fits_set_integer(fits, "NAXIS2", c->n_tone_rows, NULL);
}

static void put_data_header(rv_fits *fits, const rv_idi_contents *c)
{
    const rv_axes *axes = c->output->axes;
    int n_products = axes->obs->n_pols * axes->obs->n_pols, n_parts = axes->vlbi ? 2 : 3;
    rv_fits_column columns[] = {
        {"UU---SIN", 1, 'E', "SECONDS"},
        {"VV---SIN", 1, 'E', "SECONDS"},
        {"WW---SIN", 1, 'E', "SECONDS"},
        {"DATE", 1, 'D', "DAYS"},
        {"TIME", 1, 'D', "DAYS"},
        {"BASELINE", 1, 'J', ""},
        {"SOURCE_ID", 1, 'J', ""},
        {"FREQID", 1, 'J', ""},
        {"INTTIM", 1, 'E', "SECONDS"},
        {"WEIGHT", n_products * c->window.n_ifs, 'E', ""},
        {"FLUX", n_parts * n_products * c->window.n_chans, 'E', "UNCALIB"},
    };
    int n_columns = RV_COUNT(columns) - !axes->vlbi; /* others have a weight in each value */
    columns[n_columns - 1] = columns[RV_COUNT(columns) - 1];
    const rv_aips_axis matrix[] = {
        {"COMPLEX", n_parts, 1, 1, 1},
        {"STOKES", n_products, rv_array_first_product(axes), -1, 1},
        frequency_axis(c),
        {"BAND", c->window.n_ifs, 1, 1, 1},
        {"RA", 1, 0, 0, 1},
        {"DEC", 1, 0, 0, 1},
    };
    rv_fits_add_table(fits, "UV_DATA", columns, n_columns);
    put_common(fits, c, 2);
    rv_fits_set_integer(fits, "NMATRIX", 1, NULL);
    rv_fits_set_integer(fits, "MAXIS", RV_COUNT(matrix), NULL);
    for (int i = 0; i < RV_COUNT(matrix); i++) {
        rv_fits_set_integer(fits, rv_fits_key("MAXIS", i + 1).text, matrix[i].length, NULL);
        rv_aips_put_axis(fits, i + 1, &matrix[i]);
    }
    fits_write_key_log(fits->file, rv_fits_key("TMATX", n_columns).text, true, NULL, &fits->status);
    rv_fits_set_short_text(fits, "WEIGHTYP", "NORMAL");
    rv_fits_set_short_text(fits, "EQUINOX", "J2000");
    rv_fits_set_short_text(fits, "DATE-OBS", rv_reference_day(c->output).text);
    rv_fits_set_short_text(fits, "TELESCOP", axes->obs->telescope);
    rv_fits_set_short_text(fits, "OBSERVER", experiment(axes));
    rv_fits_set_short_text(fits, "SORT", "T*");
    rv_fits_set_integer(fits, "NAXIS2", c->n_rows, NULL);
}

char *rv_idi_part_bytes(const rv_idi_contents *contents, rv_idi_part part, const rv_tally *tally,
                        size_t *size)
{
    rv_fits fits;
    rv_fits_create(&fits);
    switch (part) {
    case RV_IDI_PRIMARY: put_primary(&fits, contents, tally); break;
    case RV_IDI_SHORT_TABLES:
        put_geometry(&fits, contents);
        put_sources(&fits, contents);
        put_feeds(&fits, contents);
        put_frequencies(&fits, contents);
        return rv_fits_into_extensions(&fits, size);
    case RV_IDI_TONES_HEADER: put_tones_header(&fits, contents); break;
    default: put_data_header(&fits, contents);
    }
    char *header = rv_fits_header_bytes(&fits, size);
    rv_fits_free(&fits);
    return header;
}
