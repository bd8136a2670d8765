#include "formats/uvh5/table.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* The columns from CENTRE_IDS on may be absent, and then read as zero. */
enum { UVW, TIMES, FIRST_ANTENNAS, SECOND_ANTENNAS, CENTRE_IDS, SCANS, DURATIONS, N_COLUMNS };
enum { ROWS_AT_ONCE = 2048 };

static const char *const column_names[] = {"Header/uvw_array",
                                           "Header/time_array",
                                           "Header/ant_1_array",
                                           "Header/ant_2_array",
                                           "Header/phase_center_id_array",
                                           "Header/scan_number_array",
                                           "Header/integration_time"};

typedef struct {
    rv_table base;
    rv_uvh5_file file;
    hid_t columns[N_COLUMNS];
    float *scratch;
    size_t capacity; /* in values */
} uvh5_table;

static bool read_column(const uvh5_table *u, int column, int64_t first, size_t count, void *out)
{
    const hsize_t start[] = {(hsize_t)first, 0}, size[] = {count, 3};
    hid_t type = column <= TIMES || column == DURATIONS ? H5T_NATIVE_DOUBLE : H5T_NATIVE_INT32;
    return rv_h5_read_block(u->columns[column], type, column == UVW ? 2 : 1, start, size, out);
}

static rv_status uvh5_read_rows(rv_table *base, int64_t first_row, size_t n_rows, rv_row *out,
                                rv_error *err)
{
    uvh5_table *u = (uvh5_table *)base;
    double uvw_m[ROWS_AT_ONCE][3], jd[ROWS_AT_ONCE], durations_s[ROWS_AT_ONCE] = {0};
    int32_t numbers[4][ROWS_AT_ONCE] = {{0}};
    void *buffers[N_COLUMNS] = {uvw_m,      jd,         numbers[0], numbers[1],
                                numbers[2], numbers[3], durations_s};
    for (size_t done = 0, n; done < n_rows; done += n) {
        n = RV_MIN(n_rows - done, (size_t)ROWS_AT_ONCE);
        for (int column = 0; column < N_COLUMNS; column++)
            if (u->columns[column] >= 0 &&
                !read_column(u, column, first_row + (int64_t)done, n, buffers[column]))
                return rv_uvh5_unreadable(&u->file, column_names[column], err);
        for (size_t i = 0; i < n; i++)
            out[done + i] = (rv_row){{uvw_m[i][0], uvw_m[i][1], uvw_m[i][2]},
                                     jd[i],
                                     .is_auto = numbers[0][i] == numbers[1][i],
                                     .antennas = {numbers[0][i], numbers[1][i]},
                                     .source = numbers[2][i],
                                     .scan = numbers[3][i],
                                     .integration_s = durations_s[i]};
    }
    return RV_OK;
}

static rv_status uvh5_read_samples(rv_table *base, int64_t first_row, size_t n_rows, int first_chan,
                                   int n_chans, rv_sample *out, rv_error *err)
{
    uvh5_table *u = (uvh5_table *)base;
    size_t n = n_rows * (size_t)n_chans * (size_t)base->n_products;
    if (u->capacity < n) {
        free(u->scratch);
        u->scratch = calloc(n, 3 * sizeof(float) + sizeof(int8_t));
        u->capacity = u->scratch ? n : 0;
    }
    if (!u->scratch)
        return rv_out_of_memory(err);
    float *parts = u->scratch, *weights = parts + 2 * n;
    int8_t *flags = (int8_t *)(weights + n);
    const hsize_t corner[] = {(hsize_t)first_row, (hsize_t)first_chan};
    RV_TRY(rv_uvh5_read_data(&u->file, corner, (hsize_t[]){n_rows, (hsize_t)n_chans},
                             (void *[]){parts, weights, flags}, err));
    for (size_t i = 0; i < n; i++)
        out[i] =
            (rv_sample){parts[2 * i], parts[2 * i + 1], flags[i] ? -fabsf(weights[i]) : weights[i]};
    return RV_OK;
}

/* Gives "" unless the dataset is one string. */
static void read_text(const uvh5_table *u, const char *name, char *out, size_t size)
{
    char *text = rv_h5_get_text(u->file.h5.file, name);
    snprintf(out, size, "%s", text ? text : "");
    free(text);
}

/* `entry` is of the catalogue. Files before version 1.1 have none, and name a lone phase centre in
 * the header itself. */
static rv_table_source read_source(const uvh5_table *u, const char *entry)
{
    enum { NAME, TYPE, FRAME, RA, DEC, EPOCH, N_ITEMS };
    static const char *const items[N_ITEMS][2] = {
        {"cat_name", "object_name"},         {"cat_type", "phase_type"},
        {"cat_frame", "phase_center_frame"}, {"cat_lon", "phase_center_ra"},
        {"cat_lat", "phase_center_dec"},     {"cat_epoch", "phase_center_epoch"}};
    char names[N_ITEMS][80], type[16], frame[16];
    for (int i = 0; i < N_ITEMS; i++)
        if (entry)
            snprintf(names[i], sizeof names[i], "Header/phase_center_catalog/%.20s/%s", entry,
                     items[i][0]);
        else
            snprintf(names[i], sizeof names[i], "Header/%s", items[i][1]);
    rv_table_source source = {entry ? (int32_t)strtol(entry, NULL, 10) : 0,
                              .direction = {NAN, NAN}};
    read_text(u, names[NAME], source.name, sizeof source.name);
    read_text(u, names[TYPE], type, sizeof type);
    read_text(u, names[FRAME], frame, sizeof frame);
    source.is_fk5 = strcasecmp(frame, "fk5") == 0 && rv_uvh5_real(&u->file, names[EPOCH]) == 2000;
    if ((strcmp(type, "sidereal") == 0 || strcmp(type, "phased") == 0) &&
        (source.is_fk5 || !*frame || strcasecmp(frame, "icrs") == 0))
        source.direction =
            (rv_direction){rv_uvh5_real(&u->file, names[RA]), rv_uvh5_real(&u->file, names[DEC])};
    return source;
}

static rv_status read_sources(uvh5_table *u, rv_error *err)
{
    static const char catalogue[] = "Header/phase_center_catalog";
    H5G_info_t info = {.nlinks = 1};
    bool has_ids = u->columns[CENTRE_IDS] >= 0;
    if (has_ids && H5Gget_info_by_name(u->file.h5.file, catalogue, &info, H5P_DEFAULT) < 0)
        return RV_OK;
    size_t count = RV_MIN(info.nlinks, (size_t)RV_TABLE_MAX_NAMES);
    if (!(u->base.sources = calloc(count + 1, sizeof *u->base.sources)))
        return rv_out_of_memory(err);
    for (size_t i = 0; i < count; i++) {
        char entry[16] = "";
        if (!has_ids || H5Lget_name_by_idx(u->file.h5.file, catalogue, H5_INDEX_NAME, H5_ITER_INC,
                                           i, entry, sizeof entry, H5P_DEFAULT) > 0)
            u->base.sources[u->base.n_sources++] = read_source(u, has_ids ? entry : NULL);
    }
    return RV_OK;
}

static void read_antennas(uvh5_table *u)
{
    enum { WIDTH = sizeof u->base.antennas->name };
    size_t count;
    int32_t *numbers = rv_uvh5_list(&u->file, "Header/antenna_numbers", H5T_NATIVE_INT32,
                                    RV_TABLE_MAX_NAMES, &count);
    char *names = numbers ? rv_uvh5_texts(&u->file, "Header/antenna_names", count, WIDTH) : NULL;
    u->base.antennas = names ? calloc(count, sizeof *u->base.antennas) : NULL;
    for (size_t i = 0; u->base.antennas && i < count; i++, u->base.n_antennas++) {
        u->base.antennas[i].number = numbers[i];
        memcpy(u->base.antennas[i].name, names + i * WIDTH, WIDTH);
    }
    free(numbers);
    free(names);
}

static rv_status open_columns(uvh5_table *u, rv_error *err)
{
    for (int i = 0; i < N_COLUMNS; i++) {
        int rank;
        hsize_t lengths[4];
        u->columns[i] = rv_uvh5_array(&u->file, column_names[i], &rank, lengths);
        if (u->columns[i] >= 0 && rank == 1 + (i == UVW) && lengths[0] == (hsize_t)u->file.n_rows &&
            (i != UVW || lengths[1] == 3))
            continue;
        if (i < CENTRE_IDS || (i == CENTRE_IDS && u->columns[i] >= 0))
            return rv_uvh5_unreadable(&u->file, column_names[i], err);
        u->columns[i] = -1;
    }
    return RV_OK;
}

/* A band is a run of channels in one spectral window. */
static rv_status read_bands(uvh5_table *u, rv_error *err)
{
    size_t n = (size_t)u->base.n_chans, count;
    int *bands = u->base.chan_bands = calloc(n + 1, sizeof *bands);
    if (!bands)
        return rv_out_of_memory(err);
    int64_t *windows =
        rv_uvh5_list(&u->file, "Header/flex_spw_id_array", H5T_NATIVE_INT64, n, &count);
    for (size_t i = 1; count == n && i < n; i++)
        bands[i] = bands[i - 1] + (windows[i] != windows[i - 1]);
    free(windows);
    return RV_OK;
}

static rv_status read_axes(uvh5_table *u, rv_error *err)
{
    rv_table *base = &u->base;
    size_t n = (size_t)base->n_chans, count;
    base->freqs_hz = rv_uvh5_list(&u->file, "Header/freq_array", H5T_NATIVE_DOUBLE, n, &count);
    if (count != n)
        return rv_uvh5_unreadable(&u->file, "Header/freq_array", err);

    /* Before version 1, one width served for all. */
    double *widths = rv_uvh5_list(&u->file, "Header/channel_width", H5T_NATIVE_DOUBLE, n, &count);
    base->widths_hz = count == n || count == 1 ? calloc(n + 1, sizeof *widths) : NULL;
    for (size_t i = 0; base->widths_hz && i < n; i++)
        base->widths_hz[i] = fabs(widths[i % count]);
    free(widths);
    if (!base->widths_hz)
        return rv_uvh5_unreadable(&u->file, "Header/channel_width", err);

    static const char name[] = "Header/polarization_array";
    int64_t *codes = rv_uvh5_list(&u->file, name, H5T_NATIVE_INT64, RV_VIS_PRODUCTS, &count);
    for (size_t i = 0; i < count; i++)
        base->products[i] = (int)rv_clamp(codes[i], -99, 99);
    free(codes);
    return count == (size_t)base->n_products ? RV_OK : rv_uvh5_unreadable(&u->file, name, err);
}

static void read_chunking(uvh5_table *u)
{
    hsize_t chunk[4];
    hid_t creation = H5Dget_create_plist(u->file.arrays[RV_UVH5_VALUES]);
    if (H5Pget_chunk(creation, 4, chunk) == u->file.rank) {
        u->base.chunk_rows = (int64_t)RV_MIN(chunk[0], (hsize_t)u->file.n_rows);
        u->base.chunk_chans = (int)RV_MIN(chunk[u->file.rank - 2], (hsize_t)u->file.n_chans);
    }
    H5Pclose(creation);
}

const rv_uvh5_file *rv_uvh5_table_file(const rv_table *table)
{
    return &((const uvh5_table *)table)->file;
}

static void uvh5_free(rv_table *base)
{
    uvh5_table *u = (uvh5_table *)base;
    rv_uvh5_file_close(&u->file);
    rv_table_release(base);
    free(u->scratch);
    free(u);
}

rv_status rv_uvh5_table_open(rv_table **out, const char *path, rv_error *err)
{
    static const rv_table_ops ops = {uvh5_read_rows, uvh5_read_samples, uvh5_free};
    uvh5_table *u = calloc(1, sizeof *u);
    *out = (rv_table *)u;
    if (!u)
        return rv_out_of_memory(err);
    u->base = (rv_table){.ops = &ops, .path = path, .format = "uvh5"};
    RV_TRY(rv_uvh5_file_open(&u->file, path, H5T_NATIVE_FLOAT, err));
    u->base.n_rows = u->file.n_rows;
    u->base.n_chans = u->file.n_chans;
    u->base.n_products = u->file.n_products;
    RV_TRY(open_columns(u, err));
    RV_TRY(read_axes(u, err));
    RV_TRY(read_bands(u, err));
    RV_TRY(read_sources(u, err));
    read_antennas(u);
    read_chunking(u);

    char units[8];
    read_text(u, "Header/vis_units", units, sizeof units);
    u->base.is_jansky = strcasecmp(units, "Jy") == 0;
    read_text(u, "Header/telescope_name", u->base.telescope, sizeof u->base.telescope);
    char *history = rv_h5_get_text(u->file.h5.file, "Header/history");
    u->base.record = rv_record_of_history(history);
    free(history);
    return RV_OK;
}
