#include "formats/uvh5/read.h"

#include "base/time.h"
#include "formats/dumps.h"
#include "formats/uvh5/file.h"
#include "formats/uvh5/header.h"

#include <erfam.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const column_names[] = {"Header/time_array", "Header/ant_1_array",
                                           "Header/ant_2_array"};

typedef struct {
    rv_vis_reader base;
    rv_uvh5_file file;
    int products[RV_VIS_PRODUCTS];
    hid_t columns[RV_COUNT(column_names)];
    rv_dumps dumps;

    int64_t first_timestamp;
    rv_instant start; /* of the dump that has it; 0 if unknown */
    double dump_s;

    void *scratch;
    size_t capacity; /* in values */
} uvh5_reader;

static rv_status unreadable(const uvh5_reader *u, const char *name, rv_error *err)
{
    return rv_uvh5_unreadable(&u->file, name, err);
}

/* An extra keyword from 0 to 2^53, or -1. */
static double keyword(const uvh5_reader *u, const char *word)
{
    char name[64];
    snprintf(name, sizeof name, "Header/extra_keywords/%s", word);
    double value = rv_uvh5_real(&u->file, name);
    return value >= 0 && value <= 0x1p53 ? value : -1;
}

static rv_status read_polarisations(uvh5_reader *u, rv_error *err)
{
    size_t count;
    int64_t *codes = rv_uvh5_list(&u->file, "Header/polarization_array", H5T_NATIVE_INT64,
                                  RV_VIS_PRODUCTS, &count);
    rv_status st = count == (size_t)u->file.n_products
                       ? RV_OK
                       : unreadable(u, "Header/polarization_array", err);
    for (size_t i = 0; st == RV_OK && i < count; i++) {
        st = rv_dumps_check_product(&u->dumps, codes[i], err);
        u->products[i] = (int)codes[i];
    }
    free(codes);
    return st;
}

static rv_status read_channels(uvh5_reader *u, rv_error *err)
{
    rv_vis_reader *base = &u->base;
    size_t n = (size_t)base->n_chans, n_freqs, n_widths;
    double *widths =
        rv_uvh5_list(&u->file, "Header/channel_width", H5T_NATIVE_DOUBLE, n, &n_widths);
    double widest_hz = 0, lowest_hz = INFINITY, first_chan = keyword(u, "FENGCHAN");
    base->width_hz = INFINITY;
    for (size_t i = 0; i < n_widths; i++) {
        base->width_hz = fmin(base->width_hz, fabs(widths[i]));
        widest_hz = fmax(widest_hz, fabs(widths[i]));
    }
    free(widths);
    if (!(base->width_hz > 0) || isinf(base->width_hz))
        return unreadable(u, "Header/channel_width", err);

    base->freqs_hz = rv_uvh5_list(&u->file, "Header/freq_array", H5T_NATIVE_DOUBLE, n, &n_freqs);
    bool good = n_freqs == n;
    for (size_t i = 0; i < n_freqs; i++) {
        good &= fabs(base->freqs_hz[i]) < 0x1p32 * widest_hz;
        lowest_hz = fmin(lowest_hz, base->freqs_hz[i]);
    }
    if (!good)
        return unreadable(u, "Header/freq_array", err);
    base->average = (int64_t)fmin(fmax(keyword(u, "NAVERAGE"), 1), RV_VIS_MAX_CHANS);
    if (!base->has_timestamps)
        return RV_OK;
    base->chans = calloc(n + 1, sizeof *base->chans);
    if (!base->chans)
        return rv_out_of_memory(err);
    for (size_t i = 0; i < n; i++)
        base->chans[i] = (int64_t)first_chan +
                         base->average * llround((base->freqs_hz[i] - lowest_hz) / widest_hz);
    return RV_OK;
}

static void read_keywords(uvh5_reader *u)
{
    double gps_s = keyword(u, "STARTGPS");
    u->base.scale = rv_scale_of(keyword(u, "RAWSUMS"));
    u->first_timestamp = (int64_t)keyword(u, "ADCSTAMP");
    int64_t step = (int64_t)keyword(u, "ADCSTEP");
    u->base.has_timestamps = u->first_timestamp >= 0 && step > 0 && keyword(u, "FENGCHAN") >= 0;
    u->base.step = u->base.has_timestamps ? step : 0;

    int rank;
    hsize_t lengths[4];
    hid_t dataset = rv_uvh5_array(&u->file, "Header/integration_time", &rank, lengths);
    if (gps_s > 0 && gps_s < 0x1p36 && rank == 1 &&
        rv_h5_read_block(dataset, H5T_NATIVE_DOUBLE, 1, &(hsize_t){0}, &(hsize_t){1}, &u->dump_s))
        u->start = (rv_instant){(int64_t)gps_s, fmin(fmax(keyword(u, "STARTFRC"), 0), 1)};
}

static rv_status list_rows(rv_vis_reader *base, int64_t first, size_t count, rv_listed_row *out,
                           rv_error *err)
{
    const uvh5_reader *u = (const uvh5_reader *)base;
    double times[RV_ROWS_AT_ONCE];
    int32_t numbers[2][RV_ROWS_AT_ONCE];
    void *buffers[] = {times, numbers[0], numbers[1]};
    const hsize_t start = (hsize_t)first, size = count;
    for (int i = 0; i < RV_COUNT(column_names); i++)
        if (!rv_h5_read_block(u->columns[i], i ? H5T_NATIVE_INT32 : H5T_NATIVE_DOUBLE, 1, &start,
                              &size, buffers[i]))
            return unreadable(u, column_names[i], err);
    for (size_t i = 0; i < count; i++)
        out[i] = (rv_listed_row){times[i], first + (int64_t)i, {numbers[0][i], numbers[1][i]}};
    return RV_OK;
}

static rv_status read_antennas(uvh5_reader *u, rv_error *err)
{
    static const char name[] = "Header/antenna_numbers";
    size_t count;
    u->base.antennas =
        rv_uvh5_list(&u->file, name, H5T_NATIVE_INT64, RV_MAX_LISTED_ANTENNAS, &count);
    if (!u->base.antennas)
        return unreadable(u, name, err);
    for (int i = 0; i < RV_COUNT(column_names); i++) {
        int rank;
        hsize_t lengths[4];
        u->columns[i] = rv_uvh5_array(&u->file, column_names[i], &rank, lengths);
        if (u->columns[i] < 0 || rank != 1 || lengths[0] != (hsize_t)u->file.n_rows)
            return unreadable(u, column_names[i], err);
    }
    return rv_dumps_survey(&u->dumps, count, err);
}

/* Dumps may have been left out, so the date tells how many steps have passed, if it is fine enough.
 * A second round allows for leap seconds. */
static int64_t timestamp_of(const uvh5_reader *u, const rv_dump *dump)
{
    double steps = (double)dump->index;
    bool has_grid = u->start.gps_s && u->dump_s > 2 * RV_UVH5_SHORTEST_DISTINCT_S;
    for (int pass = 0; has_grid && pass < 2 && fabs(steps + 0.5) * u->dump_s < 0x1p32; pass++) {
        double jd[2];
        rv_instant_utc_jd(rv_instant_plus(u->start, (steps + 0.5) * u->dump_s), jd);
        steps += round((dump->jd - jd[0] - jd[1]) * ERFA_DAYSEC / u->dump_s);
    }
    return fabs(steps) * (double)u->base.step < 0x1p61
               ? u->first_timestamp + (int64_t)steps * u->base.step
               : -1;
}

static rv_status uvh5_next(rv_vis_reader *base, rv_error *err)
{
    uvh5_reader *u = (uvh5_reader *)base;
    RV_TRY(rv_dumps_next(&u->dumps, err));
    if (!base->ended && base->has_timestamps)
        base->dump.timestamp = timestamp_of(u, &base->dump);
    return RV_OK;
}

/* Reads baselines whose rows are adjacent. A row holds conj(x[first]) x[second]. */
static rv_status read_run(uvh5_reader *u, const rv_dump_row *run, const hsize_t corner[2],
                          const hsize_t size[2], rv_vis *out, rv_error *err)
{
    double *parts = u->scratch;
    float *weights = (float *)(parts + 2 * u->capacity);
    int8_t *flags = (int8_t *)(weights + u->capacity);
    RV_TRY(rv_uvh5_read_data(&u->file, corner, size, (void *[]){parts, weights, flags}, err));

    size_t per_chan = rv_vis_per_chan(u->base.n_antennas), at = 0;
    for (const rv_dump_row *b = run; b < run + size[0]; b++) {
        bool turned = b->first > b->second;
        size_t places[RV_VIS_PRODUCTS] = {0};
        for (int i = 0; i < u->file.n_products; i++)
            places[i] = rv_dump_row_place(b, u->products[i]);
        for (size_t chan = 0; chan < size[1]; chan++)
            for (int i = 0; i < u->file.n_products; i++, at++)
                out[chan * per_chan + places[i]] =
                    (rv_vis){parts[2 * at], turned ? parts[2 * at + 1] : -parts[2 * at + 1],
                             weights[at], weights[at] == 0 ? RV_VIS_EMPTY : RV_VIS_GOOD, flags[at]};
    }
    return RV_OK;
}

static rv_status uvh5_read(rv_vis_reader *base, int first_chan, int n_chans, rv_vis *out,
                           rv_error *err)
{
    uvh5_reader *u = (uvh5_reader *)base;
    size_t n_values = u->dumps.n_dump_rows * (size_t)n_chans * (size_t)u->file.n_products;
    if (u->capacity < n_values) {
        free(u->scratch);
        u->scratch = calloc(n_values, 2 * sizeof(double) + sizeof(float) + sizeof(int8_t));
        u->capacity = u->scratch ? n_values : 0;
    }
    if (!u->scratch)
        return rv_out_of_memory(err);
    for (size_t i = 0, n; i < u->dumps.n_dump_rows; i += n) {
        const rv_dump_row *run = &u->dumps.rows[i];
        for (n = 1; i + n < u->dumps.n_dump_rows && run[n].row == run->row + (int64_t)n;)
            n++;
        const hsize_t corner[] = {(hsize_t)run->row, (hsize_t)first_chan};
        RV_TRY(read_run(u, run, corner, (hsize_t[]){n, (hsize_t)n_chans}, out, err));
    }
    return RV_OK;
}

static void uvh5_free(rv_vis_reader *base)
{
    uvh5_reader *u = (uvh5_reader *)base;
    rv_uvh5_file_close(&u->file);
    rv_dumps_free(&u->dumps);
    free(base->antennas);
    free(base->chans);
    free(base->freqs_hz);
    free(u->scratch);
    free(u);
}

bool rv_uvh5_claims(const char *path)
{
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    return H5Fis_hdf5(path) > 0;
}

rv_status rv_uvh5_read_open(rv_vis_reader **out, const char *path, rv_error *err)
{
    static const rv_vis_ops ops = {uvh5_next, uvh5_read, NULL, uvh5_free};
    uvh5_reader *u = calloc(1, sizeof *u);
    *out = (rv_vis_reader *)u;
    if (!u)
        return rv_out_of_memory(err);
    u->base = (rv_vis_reader){
        &ops, path, "uvh5", .has_weights = true, .ceiling = INFINITY, .dump = {-1, -1, NAN}};
    RV_TRY(rv_uvh5_file_open(&u->file, path, H5T_NATIVE_DOUBLE, err));
    u->dumps = (rv_dumps){.reader = &u->base, .n_rows = u->file.n_rows, .list = list_rows};
    u->base.n_chans = u->file.n_chans;
    u->base.is_single = u->file.is_single;
    RV_TRY(read_polarisations(u, err));
    read_keywords(u);
    RV_TRY(read_channels(u, err));
    return read_antennas(u, err);
}
