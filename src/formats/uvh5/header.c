#include "formats/uvh5/header.h"

#include "base/arith.h"
#include "base/text.h"
#include "sky/geometry.h"

#include <erfam.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static rv_h5_shape list_of(int64_t count)
{
    return (rv_h5_shape){1, {(hsize_t)count}};
}

/* Readers want distinct positions, so unknown ones are put in a row, 2 m apart. */
static void position_of(const rv_axes *axes, int antenna, double enu_m[3])
{
    const rv_antenna *known = rv_axes_antenna(axes, antenna);
    for (int i = 0; i < 3; i++)
        enu_m[i] = !isnan(known->enu_m[0]) ? known->enu_m[i]
                   : i                     ? 0
                                           : 2.0 * axes->antennas[antenna];
}

static double julian_date(const rv_axes *axes, int64_t integration)
{
    double jd[2];
    rv_instant_utc_jd(rv_axes_middle(axes, integration), jd);
    return jd[0] + jd[1];
}

static int64_t count_times(const rv_axes *axes)
{
    if (rv_axes_integration_s(axes) >= RV_UVH5_SHORTEST_DISTINCT_S)
        return axes->n_integrations;
    int64_t count = 0;
    double last = 0;
    for (int64_t i = 0; i < axes->n_integrations; i++) {
        double jd = julian_date(axes, i);
        count += jd != last;
        last = jd;
    }
    return count;
}

static void put_antennas(rv_h5 *h5, const rv_axes *axes, const rv_site *site)
{
    static const char *const feeds[] = {"x", "y"};
    const rv_obs *obs = axes->obs;
    size_t n = (size_t)axes->n_antennas, n_pols = (size_t)obs->n_pols;
    struct {
        const char *names[RV_MAX_INPUTS];
        int32_t numbers[RV_MAX_INPUTS];
        double positions[RV_MAX_INPUTS][3], angles[RV_MAX_INPUTS];
    } *table = calloc(1, sizeof *table);
    if (!table) {
        rv_h5_check(h5, -1);
        return;
    }
    for (size_t a = 0; a < n; a++) {
        double enu_m[3];
        position_of(axes, (int)a, enu_m);
        rv_enu_to_itrs(site, enu_m, table->positions[a]);
        table->names[a] = rv_axes_antenna(axes, (int)a)->name;
        table->numbers[a] = rv_axes_antenna(axes, (int)a)->number;
        memcpy(&table->angles[a * n_pols], obs->feed_angle_rad, n_pols * sizeof(double));
    }
    rv_h5_shape list = {1, {n}}, by_feed = {2, {n, n_pols}};
    rv_h5_put_integer(h5, "Header/Nants_telescope", axes->n_antennas);
    rv_h5_put_integer(h5, "Header/Nants_data", axes->n_antennas);
    rv_h5_put_integer(h5, "Header/Nfeeds", obs->n_pols);
    rv_h5_put_texts(h5, "Header/antenna_names", list, table->names, n);
    rv_h5_put(h5, "Header/antenna_numbers", H5T_NATIVE_INT32, list, table->numbers);
    rv_h5_put(h5, "Header/antenna_positions", H5T_NATIVE_DOUBLE, (rv_h5_shape){2, {n, 3}},
              table->positions);
    rv_h5_put_texts(h5, "Header/mount_type", list, &obs->mount, 1);
    rv_h5_put_texts(h5, "Header/feed_array", by_feed, feeds, n_pols);
    rv_h5_put(h5, "Header/feed_angle", H5T_NATIVE_DOUBLE, by_feed, table->angles);
    free(table);
}

/* A spectral window is a run of channels without a gap. */
static void put_frequencies(rv_h5 *h5, const rv_axes *axes)
{
    int64_t count = (int64_t)axes->n_bands * axes->n_chans;
    double *centres = calloc(2 * (size_t)count, sizeof *centres), *widths = centres + count;
    int32_t *windows = calloc((size_t)count, sizeof *windows), n_windows = 0;
    if (!centres || !windows)
        rv_h5_check(h5, -1);
    for (int i = 0; centres && windows && i < count; i++) {
        int chan = i % axes->n_chans;
        centres[i] = rv_axes_chan_centre_hz(axes, i / axes->n_chans, chan);
        widths[i] = rv_axes_chan_natives(axes, chan) * axes->native_width_hz;
        n_windows += i == 0 || fabs(centres[i] - centres[i - 1] - (widths[i] + widths[i - 1]) / 2) >
                                   axes->native_width_hz / 4;
        windows[i] = n_windows - 1;
    }
    if (centres && windows) {
        rv_h5_put_integer(h5, "Header/Nfreqs", count);
        rv_h5_put_integer(h5, "Header/Nspws", n_windows);
        rv_h5_put(h5, "Header/freq_array", H5T_NATIVE_DOUBLE, list_of(count), centres);
        rv_h5_put(h5, "Header/channel_width", H5T_NATIVE_DOUBLE, list_of(count), widths);
        rv_h5_put(h5, "Header/flex_spw_id_array", H5T_NATIVE_INT32, list_of(count), windows);
        for (int32_t i = 0; i < n_windows; i++)
            windows[i] = i;
        rv_h5_put(h5, "Header/spw_array", H5T_NATIVE_INT32, list_of(n_windows), windows);
    }
    free(centres);
    free(windows);
}

static void put_constant(rv_h5 *h5, const char *name, hid_t type, int64_t count, const void *value)
{
    hsize_t chunk = (hsize_t)RV_MIN(count, 1 << 16);
    rv_h5_check(h5, H5Dclose(rv_h5_dataset(h5, name, type, list_of(count), &chunk, value)));
}

static void put_catalogue(rv_h5 *h5, int64_t n_rows, const rv_direction *centre)
{
    rv_h5_put_integer(h5, "Header/Nphase", 1);
    rv_h5_put_text(h5, "Header/phase_center_catalog/0/cat_name", centre ? "centre" : "unprojected");
    rv_h5_put_text(h5, "Header/phase_center_catalog/0/cat_type",
                   centre ? "sidereal" : "unprojected");
    rv_h5_put_text(h5, "Header/phase_center_catalog/0/cat_frame", centre ? "icrs" : "altaz");
    rv_h5_put_real(h5, "Header/phase_center_catalog/0/cat_lon", centre ? centre->ra_rad : 0);
    rv_h5_put_real(h5, "Header/phase_center_catalog/0/cat_lat",
                   centre ? centre->dec_rad : M_PI / 2);
    if (centre)
        rv_h5_put_real(h5, "Header/phase_center_catalog/0/cat_epoch", 2000);
    put_constant(h5, "Header/phase_center_id_array", H5T_NATIVE_INT32, n_rows, &(int32_t){0});
}

/* The exact time grid, which Julian dates are too coarse for. */
static void put_keywords(rv_h5 *h5, const rv_output *output)
{
    const rv_axes *axes = output->axes;
    rv_instant start = rv_clock_instant(&axes->obs->clock, rv_axes_samples(axes, 0).first);
    rv_h5_put_integer(h5, "Header/extra_keywords/STARTGPS", start.gps_s);
    rv_h5_put_real(h5, "Header/extra_keywords/STARTFRC", start.fraction_s);
    rv_h5_put_integer(h5, "Header/extra_keywords/NSPECTRA", axes->n_spectra);
    rv_h5_put_integer(h5, "Header/extra_keywords/NAVERAGE", axes->average);
    rv_h5_put_integer(h5, "Header/extra_keywords/RAWSUMS", output->raw);
    rv_h5_put_integer(h5, "Header/extra_keywords/PLACEHLD", axes->obs->sky_remedy != NULL);
    const rv_heap_grid *heaps = &axes->obs->heaps;
    if (heaps->sample_ticks) {
        rv_h5_put_integer(h5, "Header/extra_keywords/ADCSTAMP",
                          heaps->origin_ticks +
                              rv_axes_samples(axes, 0).first * heaps->sample_ticks);
        rv_h5_put_integer(h5, "Header/extra_keywords/ADCSTEP",
                          axes->n_spectra * heaps->sample_ticks);
        rv_h5_put_integer(h5, "Header/extra_keywords/FENGCHAN",
                          axes->obs->bands[axes->bands[0]].id);
    }
    if (axes->obs->id)
        rv_h5_put_integer(h5, "Header/extra_keywords/OBSID", axes->obs->id);
}

/* Each integration has the same antennas. */
static bool fill_baselines(rv_uvh5_rows *rows)
{
    const rv_axes *axes = rows->output->axes;
    size_t count = rows->n_baselines * (size_t)rows->output->tile_integrations, row = 0;
    rows->reals[0] = calloc((RV_UVH5_REALS + 3) * count, sizeof(double));
    rows->numbers[0] = calloc(2 * count, sizeof(int32_t));
    if (!rows->reals[0] || !rows->numbers[0])
        return false;
    for (size_t i = 1; i <= RV_UVH5_REALS; i++)
        rows->reals[i] = rows->reals[0] + i * count;
    rows->numbers[1] = rows->numbers[0] + count;
    while (row < count) {
        for (int a = 0; a < axes->n_antennas; a++) {
            for (int b = a; b < axes->n_antennas; b++, row++) {
                rows->numbers[0][row] = rv_axes_antenna(axes, a)->number;
                rows->numbers[1][row] = rv_axes_antenna(axes, b)->number;
            }
        }
    }
    return true;
}

static void begin_rows(rv_h5 *h5, rv_uvh5_rows *rows, int64_t n_rows)
{
    static const char *const names[RV_UVH5_REALS] = {
        "Header/time_array", "Header/phase_center_app_ra", "Header/phase_center_app_dec",
        "Header/phase_center_frame_pa"};
    rv_h5_shape list = list_of(n_rows), vectors = {2, {(hsize_t)n_rows, 3}};
    hid_t real = H5T_NATIVE_DOUBLE, whole = H5T_NATIVE_INT32;
    rows->n_varying = rows->output->centre ? RV_UVH5_REALS : 2;
    for (int i = 0; i < rows->n_varying; i++)
        rows->varying[i] = rv_h5_dataset(h5, names[i], real, list, NULL, NULL);
    if (!rows->output->centre) {
        put_constant(h5, names[2], real, n_rows, &rows->tracker.site.latitude_rad);
        put_constant(h5, names[3], real, n_rows, &(double){0});
    }
    rows->uvw = rv_h5_dataset(h5, "Header/uvw_array", real, vectors, NULL, NULL);
    rows->antenna[0] = rv_h5_dataset(h5, "Header/ant_1_array", whole, list, NULL, NULL);
    rows->antenna[1] = rv_h5_dataset(h5, "Header/ant_2_array", whole, list, NULL, NULL);
    if (!fill_baselines(rows))
        rv_h5_check(h5, -1);
}

void rv_uvh5_begin_header(rv_h5 *h5, rv_uvh5_rows *rows, const rv_output *output)
{
    static const int32_t polarisations[] = {-5, -6, -7, -8}; /* XX, YY, XY, YX */
    const rv_axes *axes = output->axes;
    const rv_obs *obs = axes->obs;
    rv_site site = isnan(obs->site.height_m) ? (rv_site){0, 0, 0} : obs->site;
    *rows = (rv_uvh5_rows){.output = output,
                           .tracker = {.site = site, .dut1_s = obs->dut1_s},
                           .n_baselines = (size_t)rv_triangle(axes->n_antennas)};
    if (output->centre)
        rows->tracker.source = *output->centre;
    int64_t n_rows = (int64_t)rows->n_baselines * axes->n_integrations;
    int n_products = obs->n_pols * obs->n_pols;

    rv_h5_put_text(h5, "Header/version", "1.2");
    rv_h5_put_text(h5, "Header/vis_units", "uncalib");
    rv_h5_put_text(h5, "Header/blt_order", "time, baseline");
    rv_h5_put_text(h5, "Header/telescope_name", obs->telescope);
    rv_h5_put_text(h5, "Header/instrument", obs->telescope);
    rv_h5_put_text(h5, "Header/telescope_frame", "itrs");
    rv_h5_put_real(h5, "Header/latitude", site.latitude_rad * ERFA_DR2D);
    rv_h5_put_real(h5, "Header/longitude", site.longitude_rad * ERFA_DR2D);
    rv_h5_put_real(h5, "Header/altitude", site.height_m);
    if (!isnan(obs->dut1_s))
        rv_h5_put_real(h5, "Header/dut1", obs->dut1_s);
    rv_h5_put_integer(h5, "Header/Nbls", (int64_t)rows->n_baselines);
    rv_h5_put_integer(h5, "Header/Nblts", n_rows);
    rv_h5_put_integer(h5, "Header/Ntimes", count_times(axes));
    rv_h5_put_integer(h5, "Header/Npols", n_products);
    rv_h5_put(h5, "Header/polarization_array", H5T_NATIVE_INT32, list_of(n_products),
              polarisations);
    put_constant(h5, "Header/integration_time", H5T_NATIVE_DOUBLE, n_rows,
                 &(double){rv_axes_integration_s(axes)});
    put_antennas(h5, axes, &site);
    put_frequencies(h5, axes);
    put_catalogue(h5, n_rows, output->centre);
    put_keywords(h5, output);
    begin_rows(h5, rows, n_rows);
}

/* Fills the rows of one integration, from `row`. */
static void fill_rows(rv_uvh5_rows *rows, int64_t integration, size_t row)
{
    const rv_axes *axes = rows->output->axes;
    rv_instant t = rv_axes_middle(axes, integration);
    rv_frame frame = {.axes = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
    if (rows->output->centre)
        frame = rv_track(&rows->tracker, t);
    else
        frame.apparent_ra_rad = rv_sidereal_rad(&rows->tracker.site, t, axes->obs->dut1_s);
    double values[RV_UVH5_REALS] = {julian_date(axes, integration), frame.apparent_ra_rad,
                                    frame.apparent_dec_rad, frame.position_angle_rad};
    for (int i = 0; i < rows->n_varying; i++)
        for (size_t baseline = 0; baseline < rows->n_baselines; baseline++)
            rows->reals[i][row + baseline] = values[i];

    double places[RV_MAX_INPUTS][3], *uvw = rows->reals[RV_UVH5_REALS] + 3 * row;
    for (int a = 0; a < axes->n_antennas; a++) {
        double enu_m[3];
        position_of(axes, a, enu_m);
        rv_frame_uvw(&frame, enu_m, places[a]);
    }
    for (int a = 0; a < axes->n_antennas; a++)
        for (int b = a; b < axes->n_antennas; b++)
            for (int i = 0; i < 3; i++)
                *uvw++ = places[b][i] - places[a][i];
}

void rv_uvh5_write_rows(rv_h5 *h5, rv_uvh5_rows *rows, int64_t first_integration,
                        int n_integrations)
{
    hsize_t first = (hsize_t)first_integration * rows->n_baselines;
    rv_h5_shape list = list_of(n_integrations * (int64_t)rows->n_baselines);
    for (int i = 0; i < n_integrations; i++)
        fill_rows(rows, first_integration + i, (size_t)i * rows->n_baselines);
    for (int i = 0; i < rows->n_varying; i++)
        rv_h5_write_rows(h5, rows->varying[i], H5T_NATIVE_DOUBLE, first, list, rows->reals[i]);
    for (int i = 0; i < 2; i++)
        rv_h5_write_rows(h5, rows->antenna[i], H5T_NATIVE_INT32, first, list, rows->numbers[i]);
    rv_h5_write_rows(h5, rows->uvw, H5T_NATIVE_DOUBLE, first,
                     (rv_h5_shape){2, {list.lengths[0], 3}}, rows->reals[RV_UVH5_REALS]);
}

void rv_uvh5_end_header(rv_h5 *h5, const rv_output *output, const rv_tally *tally)
{
    json_t *record = json_deep_copy(output->provenance);
    json_object_set_new(record, "losses", rv_tally_json(tally));
    char *json = json_dumps(record, JSON_ENSURE_ASCII);
    char *history = rv_format(
        "Correlated by revis " RV_VERSION ". The data are %s and %s.%s%s\n%s\n",
        output->centre ? "phased" : "unphased",
        json_array_size(json_object_get(record, "corrections")) ? "corrected as listed"
                                                                : "uncorrected",
        output->raw ? " They are raw sums." : "",
        output->axes->obs->sky_remedy ? " Positions or frequencies are placeholders." : "",
        json ? json : "");
    if (json && history)
        rv_h5_put_text(h5, "Header/history", history);
    else
        rv_h5_check(h5, -1);
    free(history);
    free(json);
    json_decref(record);
}

void rv_uvh5_rows_free(rv_uvh5_rows *rows)
{
    free(rows->reals[0]);
    free(rows->numbers[0]);
}
