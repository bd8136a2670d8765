#include "formats/uvh5/header.h"

#include "base/arith.h"
#include "base/text.h"
#include "formats/part.h"

#include <ctype.h>
#include <erfam.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    char text[64];
} dataset_name;

static dataset_name item_of(const char *group, const char *item)
{
    dataset_name name;
    snprintf(name.text, sizeof name.text, "%s/%s", group, item);
    return name;
}

static rv_h5_shape list_of(int64_t count)
{
    return (rv_h5_shape){1, {(hsize_t)count}};
}

static double julian_date(const rv_axes *axes, int64_t integration)
{
    double jd[2];
    rv_instant_utc_jd(rv_axes_middle(axes, integration), jd);
    return jd[0] + jd[1];
}

static int64_t count_times(const rv_row_order *order)
{
    const rv_axes *axes = order->axes;
    if (rv_axes_integration_s(axes) >= RV_UVH5_SHORTEST_DISTINCT_S && !axes->vlbi)
        return axes->n_integrations;
    int64_t count = 0;
    for (int64_t i = 0; i < axes->n_integrations; i++) {
        int64_t previous = rv_row_order_previous(order, i);
        count += rv_row_order_count(order, i) > 0 &&
                 (previous < 0 || julian_date(axes, previous) != julian_date(axes, i));
    }
    return count;
}

static bool has_rows(const rv_row_order *order, int a, int b)
{
    const rv_vlbi_axes *vlbi = order->axes->vlbi;
    for (int s = 0; vlbi && s < vlbi->n_scans; s++)
        if (rv_has_baseline(rv_row_order_present(order, vlbi->scans[s].first_integration), a, b))
            return true;
    return !vlbi;
}

static void put_counts(rv_h5 *h5, const char *group, const rv_row_order *order)
{
    int64_t n_antennas = 0, n_baselines = 0;
    for (int a = 0; a < order->axes->n_antennas; a++) {
        n_antennas += has_rows(order, a, a);
        for (int b = a; b < order->axes->n_antennas; b++)
            n_baselines += has_rows(order, a, b);
    }
    rv_h5_put_integer(h5, item_of(group, "Nants_data").text, n_antennas);
    rv_h5_put_integer(h5, item_of(group, "Nbls").text, n_baselines);
    rv_h5_put_integer(h5, item_of(group, "Nblts").text, order->n_rows);
    rv_h5_put_integer(h5, item_of(group, "Ntimes").text, count_times(order));
}

static void put_antennas(rv_h5 *h5, const rv_axes *axes, const rv_site *site)
{
    const rv_obs *obs = axes->obs;
    size_t n = (size_t)axes->n_antennas, n_pols = (size_t)obs->n_pols;
    struct {
        const char *names[RV_MAX_INPUTS], *mounts[RV_MAX_INPUTS], *feeds[RV_MAX_INPUTS];
        char letters[RV_MAX_INPUTS][2];
        int32_t numbers[RV_MAX_INPUTS];
        double positions[RV_MAX_INPUTS][3], angles[RV_MAX_INPUTS];
    } *table = calloc(1, sizeof *table);
    if (!table) {
        rv_h5_check(h5, -1);
        return;
    }
    for (int a = 0, input = 0; a < axes->n_antennas; a++) {
        double enu_m[3];
        rv_array_position(axes, a, enu_m);
        rv_enu_to_itrs(site, enu_m, table->positions[a]);
        table->names[a] = rv_axes_antenna(axes, a)->name;
        table->numbers[a] = rv_axes_antenna(axes, a)->number;
        table->mounts[a] = rv_array_mount(axes, a);
        for (int pol = 0; pol < obs->n_pols; pol++, input++) {
            rv_receptor feed = rv_array_feed(axes, a, pol);
            table->letters[input][0] = (char)tolower(feed.letter);
            table->feeds[input] = table->letters[input];
            table->angles[input] = feed.angle_rad;
        }
    }
    rv_h5_shape list = {1, {n}}, by_feed = {2, {n, n_pols}};
    rv_h5_put_integer(h5, "Header/Nants_telescope", axes->n_antennas);
    rv_h5_put_integer(h5, "Header/Nfeeds", obs->n_pols);
    rv_h5_put_texts(h5, "Header/antenna_names", list, table->names, n);
    rv_h5_put(h5, "Header/antenna_numbers", H5T_NATIVE_INT32, list, table->numbers);
    rv_h5_put(h5, "Header/antenna_positions", H5T_NATIVE_DOUBLE, (rv_h5_shape){2, {n, 3}},
              table->positions);
    rv_h5_put_texts(h5, "Header/mount_type", list, table->mounts, n);
    rv_h5_put_texts(h5, "Header/feed_array", by_feed, table->feeds, n * n_pols);
    rv_h5_put(h5, "Header/feed_angle", H5T_NATIVE_DOUBLE, by_feed, table->angles);
    free(table);
}

/* A spectral window is a run of channels without a gap, or for VLBI a band. */
static void put_frequencies(rv_h5 *h5, const char *group, const rv_axes *axes)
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
        n_windows += i == 0 || (axes->vlbi && chan == 0) ||
                     fabs(centres[i] - centres[i - 1] - (widths[i] + widths[i - 1]) / 2) >
                         axes->native_width_hz / 4;
        windows[i] = n_windows - 1;
    }
    if (centres && windows) {
        rv_h5_put_integer(h5, item_of(group, "Nfreqs").text, count);
        rv_h5_put_integer(h5, item_of(group, "Nspws").text, n_windows);
        rv_h5_put(h5, item_of(group, "freq_array").text, H5T_NATIVE_DOUBLE, list_of(count),
                  centres);
        rv_h5_put(h5, item_of(group, "channel_width").text, H5T_NATIVE_DOUBLE, list_of(count),
                  widths);
        rv_h5_put(h5, item_of(group, "flex_spw_id_array").text, H5T_NATIVE_INT32, list_of(count),
                  windows);
        for (int32_t i = 0; i < n_windows; i++)
            windows[i] = i;
        rv_h5_put(h5, item_of(group, "spw_array").text, H5T_NATIVE_INT32, list_of(n_windows),
                  windows);
    }
    free(centres);
    free(windows);
}

static dataset_name catalogue_item(int source, const char *item)
{
    dataset_name name;
    snprintf(name.text, sizeof name.text, "Header/phase_center_catalog/%d/cat_%s", source, item);
    return name;
}

static void put_catalogue(rv_h5 *h5, const rv_output *output)
{
    rv_h5_put_integer(h5, "Header/Nphase", rv_output_n_sources(output));
    for (int i = 0; i < rv_output_n_sources(output); i++) {
        rv_target source = rv_output_source(output, i);
        bool is_known = !isnan(source.direction.ra_rad);
        rv_direction place = is_known ? source.direction : (rv_direction){0, M_PI / 2};
        rv_h5_put_text(h5, catalogue_item(i, "name").text, source.name);
        rv_h5_put_text(h5, catalogue_item(i, "type").text, is_known ? "sidereal" : "unprojected");
        rv_h5_put_text(h5, catalogue_item(i, "frame").text, is_known ? "icrs" : "altaz");
        rv_h5_put_real(h5, catalogue_item(i, "lon").text, place.ra_rad);
        rv_h5_put_real(h5, catalogue_item(i, "lat").text, place.dec_rad);
        if (is_known)
            rv_h5_put_real(h5, catalogue_item(i, "epoch").text, 2000);
    }
}

/* Scan n of `scan_number_array` is the nth of these. */
static void put_scan_names(rv_h5 *h5, const rv_vlbi_axes *vlbi)
{
    const char **names = calloc((size_t)vlbi->n_scans, sizeof *names);
    for (int s = 0; names && s < vlbi->n_scans; s++)
        names[s] = vlbi->scans[s].name;
    if (names)
        rv_h5_put_texts(h5, "Header/scan_names", list_of(vlbi->n_scans), names,
                        (size_t)vlbi->n_scans);
    else
        rv_h5_check(h5, -1);
    free(names);
}

/* The exact time grid, which Julian dates are too coarse for. */
static void put_keywords(rv_h5 *h5, const rv_output *output)
{
    const rv_axes *axes = output->axes;
    rv_instant start = rv_axes_start(axes, 0);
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
    if (axes->vlbi && *axes->vlbi->experiment)
        rv_h5_put_text(h5, "Header/extra_keywords/OBSCODE", axes->vlbi->experiment);
}

static int count_numbered(const rv_axes *axes)
{
    return axes->vlbi ? RV_UVH5_NUMBERS : 2;
}

size_t rv_uvh5_row_bytes(const rv_axes *axes)
{
    return (RV_UVH5_REALS + 3) * sizeof(double) + (size_t)count_numbered(axes) * sizeof(int32_t);
}

static bool allocate_rows(rv_uvh5_rows *rows)
{
    size_t count = (size_t)rv_triangle(rows->output->axes->n_antennas) *
                   (size_t)rows->output->tile_integrations;
    rows->reals[0] = calloc((RV_UVH5_REALS + 3) * count, sizeof(double));
    rows->numbers[0] = calloc((size_t)rows->n_numbered * count, sizeof(int32_t));
    if (!rows->reals[0] || !rows->numbers[0])
        return false;
    for (size_t i = 1; i <= RV_UVH5_REALS; i++)
        rows->reals[i] = rows->reals[0] + i * count;
    for (int i = 1; i < rows->n_numbered; i++)
        rows->numbers[i] = rows->numbers[i - 1] + count;
    return true;
}

static void begin_rows(rv_h5 *h5, rv_uvh5_rows *rows, const rv_site *site)
{
    static const char *const names[RV_UVH5_REALS] = {
        "Header/time_array", "Header/phase_center_app_ra", "Header/phase_center_app_dec",
        "Header/phase_center_frame_pa"};
    static const char *const numbered[RV_UVH5_NUMBERS] = {
        "Header/ant_1_array", "Header/ant_2_array", "Header/phase_center_id_array",
        "Header/scan_number_array"};
    const rv_axes *axes = rows->output->axes;
    int64_t n_rows = rows->order->n_rows;
    rv_h5_shape list = list_of(n_rows), vectors = {2, {(hsize_t)n_rows, 3}};
    hid_t real = H5T_NATIVE_DOUBLE, whole = H5T_NATIVE_INT32;
    rows->n_varying = rows->output->centre || axes->vlbi ? RV_UVH5_REALS : 2;
    for (int i = 0; i < rows->n_varying; i++)
        rows->varying[i] = rv_h5_dataset(h5, names[i], real, list, NULL, NULL);
    if (rows->n_varying < RV_UVH5_REALS) {
        rv_h5_put_constant(h5, names[2], real, n_rows, &site->latitude_rad);
        rv_h5_put_constant(h5, names[3], real, n_rows, &(double){0});
    }
    rows->uvw = rv_h5_dataset(h5, "Header/uvw_array", real, vectors, NULL, NULL);
    rows->n_numbered = count_numbered(axes);
    for (int i = 0; i < rows->n_numbered; i++)
        rows->numbered[i] = rv_h5_dataset(h5, numbered[i], whole, list, NULL, NULL);
    if (axes->vlbi)
        put_scan_names(h5, rv_output_whole(rows->output)->axes->vlbi);
    else
        rv_h5_put_constant(h5, numbered[2], whole, n_rows, &(int32_t){0});
    if (!allocate_rows(rows))
        rv_h5_check(h5, -1);
}

static void put_job(rv_h5 *h5, const rv_output *whole, rv_row_kind kind)
{
    rv_row_order order;
    if (rv_row_order_init(&order, whole, kind, &(rv_error){""}) == RV_OK)
        put_counts(h5, RV_UVH5_JOB, &order);
    else
        rv_h5_check(h5, -1);
    put_frequencies(h5, RV_UVH5_JOB, whole->axes);
    rv_row_order_free(&order);
}

void rv_uvh5_begin_header(rv_h5 *h5, rv_uvh5_rows *rows, const rv_output *output,
                          const rv_row_order *order)
{
    const rv_axes *axes = output->axes;
    const rv_obs *obs = axes->obs;
    rv_site site = rv_array_site(axes);
    rows->output = output;
    rows->order = order;
    rv_aspect_init(&rows->aspect, output);
    int n_products = obs->n_pols * obs->n_pols, first = rv_array_first_product(axes);

    rv_h5_put_text(h5, "Header/version", "1.2");
    rv_h5_put_text(h5, "Header/vis_units", "uncalib");
    if (!rv_scans_overlap(output)) /* else the baselines of one time may be in any order */
        rv_h5_put_text(h5, "Header/blt_order", "time, baseline");
    rv_h5_put_text(h5, "Header/telescope_name", obs->telescope);
    rv_h5_put_text(h5, "Header/instrument", obs->telescope);
    rv_h5_put_text(h5, "Header/telescope_frame", "itrs");
    rv_h5_put_real(h5, "Header/latitude", site.latitude_rad * ERFA_DR2D);
    rv_h5_put_real(h5, "Header/longitude", site.longitude_rad * ERFA_DR2D);
    rv_h5_put_real(h5, "Header/altitude", site.height_m);
    if (!isnan(obs->dut1_s))
        rv_h5_put_real(h5, "Header/dut1", obs->dut1_s);
    put_counts(h5, "Header", order);
    rv_h5_put_integer(h5, "Header/Npols", n_products);
    rv_h5_put(h5, "Header/polarization_array", H5T_NATIVE_INT32, list_of(n_products),
              (int32_t[]){first, first - 1, first - 2, first - 3});
    rv_h5_put_constant(h5, "Header/integration_time", H5T_NATIVE_DOUBLE, order->n_rows,
                       &(double){rv_axes_integration_s(axes)});
    put_antennas(h5, axes, &site);
    put_frequencies(h5, "Header", axes);
    put_catalogue(h5, output);
    put_keywords(h5, output);
    if (output->whole && output->first_integration == 0 && output->first_band == 0)
        put_job(h5, output->whole, order->kind);
    begin_rows(h5, rows, &site);
}

/* Fills the rows of one integration, from `first`. Gives the row after them. */
static size_t fill_rows(rv_uvh5_rows *rows, int64_t integration, size_t first)
{
    const rv_axes *axes = rows->output->axes;
    const bool *present = rv_row_order_present(rows->order, integration);
    const rv_aspect *aspect = &rows->aspect;
    rv_aspect_move(&rows->aspect, integration);
    size_t end = first;
    for (int a = 0; a < axes->n_antennas; a++) {
        for (int b = a; b < axes->n_antennas; b++) {
            if (!rv_has_baseline(present, a, b))
                continue;
            for (size_t i = 0; i < 3; i++)
                rows->reals[RV_UVH5_REALS][3 * end + i] =
                    aspect->places_m[b][i] - aspect->places_m[a][i];
            rows->numbers[0][end] = axes->obs->antennas[axes->antennas[a]].number;
            rows->numbers[1][end++] = axes->obs->antennas[axes->antennas[b]].number;
        }
    }
    double values[RV_UVH5_REALS] = {aspect->jd[0] + aspect->jd[1], aspect->frame.apparent_ra_rad,
                                    aspect->frame.apparent_dec_rad,
                                    aspect->frame.position_angle_rad};
    for (int i = 0; i < rows->n_varying; i++)
        for (size_t row = first; row < end; row++)
            rows->reals[i][row] = values[i];
    for (size_t row = first; axes->vlbi && row < end; row++) {
        rows->numbers[2][row] = aspect->source;
        rows->numbers[3][row] = (int32_t)(rv_axes_scan_of(axes, integration) - axes->vlbi->scans) +
                                axes->vlbi->n_earlier_scans + 1;
    }
    return end;
}

void rv_uvh5_write_rows(rv_h5 *h5, rv_uvh5_rows *rows, int64_t first_integration,
                        int n_integrations)
{
    hsize_t first = (hsize_t)rv_row_order_first(rows->order, first_integration);
    size_t count = 0;
    for (int i = 0; i < n_integrations; i++)
        count = fill_rows(rows, first_integration + i, count);
    rv_h5_shape list = {1, {count}};
    for (int i = 0; i < rows->n_varying; i++)
        rv_h5_write_rows(h5, rows->varying[i], H5T_NATIVE_DOUBLE, first, list, rows->reals[i]);
    for (int i = 0; i < rows->n_numbered; i++)
        rv_h5_write_rows(h5, rows->numbered[i], H5T_NATIVE_INT32, first, list, rows->numbers[i]);
    rv_h5_write_rows(h5, rows->uvw, H5T_NATIVE_DOUBLE, first, (rv_h5_shape){2, {count, 3}},
                     rows->reals[RV_UVH5_REALS]);
}

void rv_uvh5_end_header(rv_h5 *h5, const rv_output *output, const rv_tally *tally)
{
    rv_part part = rv_part_of(output);
    json_t *record = rv_part_record(output, &part);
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
