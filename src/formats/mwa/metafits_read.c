#include "formats/mwa/metafits.h"

#include "base/arith.h"
#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define REFETCH "Fetch the metafits again from the MWA archive."

const rv_site rv_mwa_site = {-0.4660608448386394, 2.0362898668561042, 377.827};

/* Electrical over physical length, for a cable whose Length lacks the prefix "EL_". */
static const double CABLE_SLOWNESS = 1.204;

typedef struct {
    long row;
    int input, index, number, flag;
    double enu_m[3];
    char name[FLEN_VALUE], pol[FLEN_VALUE], length[FLEN_VALUE];
} input_row;

/* NaN if the key is absent or is no number. */
static double real_key(rv_fits *fits, const char *key)
{
    double value;
    int status = 0;
    return fits_read_key_dbl(fits->file, key, &value, NULL, &status) == 0 ? value : NAN;
}

static void text_key(rv_fits *fits, const char *key, char value[FLEN_VALUE])
{
    int status = 0;
    if (fits_read_key_str(fits->file, key, value, NULL, &status) != 0)
        value[0] = '\0';
}

static rv_status take_channel(void *context, const char *item, rv_error *err)
{
    int64_t channel;
    RV_TRY(rv_parse_integer("", item, 0, RV_MWA_CHANNELS - 1, &channel, err));
    ((bool *)context)[channel] = true;
    return RV_OK;
}

static rv_status read_channels(rv_metafits *meta, rv_fits *fits, const char *path, rv_error *err)
{
    char *list = NULL;
    int status = 0;
    bool listed[RV_MWA_CHANNELS] = {0};
    bool parsed = fits_read_key_longstr(fits->file, "CHANNELS", &list, NULL, &status) == 0;
    if (parsed) {
        list[strcspn(list, "&")] = '\0'; /* left over when the last CONTINUE card is empty */
        parsed = rv_parse_list("", list, take_channel, listed, err) == RV_OK;
    }
    free(list);
    for (int channel = 0; channel < RV_MWA_CHANNELS; channel++)
        if (listed[channel])
            meta->channels[meta->n_channels++] = channel;
    if (!parsed || meta->n_channels == 0)
        return rv_fail(err, RV_INPUT, "%s: CHANNELS is not a list of receiver channels. " REFETCH,
                       path);
    return RV_OK;
}

static rv_status read_keys(rv_metafits *meta, rv_fits *fits, const char *path, rv_error *err)
{
    double gps_s = real_key(fits, "GPSTIME");
    if (!(gps_s >= 0 && gps_s < 1e10))
        return rv_fail(err, RV_INPUT,
                       "%s: it has no GPSTIME, so it is not an MWA metafits. Name the "
                       "observation's OBSID.metafits.",
                       path);
    meta->obsid = (int64_t)gps_s;
    meta->exposure_s = real_key(fits, "EXPOSURE");
    if (!(meta->exposure_s >= 0 && meta->exposure_s < 1e7))
        return rv_fail(err, RV_INPUT, "%s: EXPOSURE is not a number of seconds. " REFETCH, path);
    meta->quack_s = real_key(fits, "QUACKTIM");
    meta->dut1_s = real_key(fits, "DUT1");
    if (fabs(meta->dut1_s) > 1)
        return rv_fail(err, RV_INPUT, "%s: DUT1 is more than a second. " REFETCH, path);
    bool phased = !isnan(real_key(fits, "RAPHASE"));
    meta->ra_deg = real_key(fits, phased ? "RAPHASE" : "RA");
    meta->dec_deg = real_key(fits, phased ? "DECPHASE" : "DEC");
    meta->is_oversampled = real_key(fits, "OVERSAMP") == 1;
    text_key(fits, "MODE", meta->mode);
    text_key(fits, "PROJECT", meta->project);
    text_key(fits, "FILENAME", meta->name);
    return read_channels(meta, fits, path, err);
}

/* Reads one cell, unless an earlier read failed. `*column` is left naming the one that did. */
static void read_cell(rv_fits *fits, const char **column, const char *name, long row, int type,
                      void *value)
{
    int number = 0, width = 0, stored_type = 0;
    if (fits->status)
        return;
    *column = name;
    fits_get_colnum(fits->file, CASEINSEN, (char *)name, &number, &fits->status);
    if (type == TSTRING) {
        long repeat = 0;
        fits_get_coltype(fits->file, number, &stored_type, &repeat, NULL, &fits->status);
        fits_get_col_display_width(fits->file, number, &width, &fits->status);
        if (!fits->status && (stored_type != TSTRING || RV_MAX(repeat, width) >= FLEN_VALUE))
            fits->status = BAD_TFORM;
    }
    fits_read_col(fits->file, type, number, row, 1, 1, NULL, type == TSTRING ? &value : value, NULL,
                  &fits->status);
}

static rv_status read_row(rv_fits *fits, long row, input_row *out, const char *path, rv_error *err)
{
    const char *column = "";
    out->row = row;
    read_cell(fits, &column, "Input", row, TINT, &out->input);
    read_cell(fits, &column, "Antenna", row, TINT, &out->index);
    read_cell(fits, &column, "Tile", row, TINT, &out->number);
    read_cell(fits, &column, "Flag", row, TINT, &out->flag);
    read_cell(fits, &column, "East", row, TDOUBLE, &out->enu_m[0]);
    read_cell(fits, &column, "North", row, TDOUBLE, &out->enu_m[1]);
    read_cell(fits, &column, "Height", row, TDOUBLE, &out->enu_m[2]);
    read_cell(fits, &column, "TileName", row, TSTRING, out->name);
    read_cell(fits, &column, "Pol", row, TSTRING, out->pol);
    read_cell(fits, &column, "Length", row, TSTRING, out->length);
    out->enu_m[2] -= rv_mwa_site.height_m;
    out->pol[0] = (char)toupper((unsigned char)out->pol[0]);

    char action[64];
    snprintf(action, sizeof action, "read %s in row %ld of TILEDATA", column, row);
    return rv_fits_check(fits, RV_INPUT, path, action, err);
}

static int by_tile_and_pol(const void *a, const void *b)
{
    const input_row *x = a, *y = b;
    return x->index != y->index ? RV_ORDER(x->index, y->index) : RV_ORDER(x->pol[0], y->pol[0]);
}

static double cable_m(const char *length)
{
    bool electrical = strncasecmp(length, "EL_", 3) == 0;
    const char *number = length + (electrical ? 3 : 0);
    char *end;
    double metres = strtod(number, &end);
    return end == number ? NAN : metres * (electrical ? 1 : CABLE_SLOWNESS);
}

/* What is wrong with `rows[0]` and `rows[1]` as the next tile, or NULL. */
static const char *take_tile(rv_metafits *meta, input_row rows[2])
{
    rv_mwa_tile *tile = &meta->tiles[meta->n_tiles];
    if (rows[0].index != rows[1].index || rows[0].pol[0] != 'X' || rows[1].pol[0] != 'Y' ||
        (meta->n_tiles > 0 && tile[-1].index == rows[0].index))
        return "does not have one X and one Y input";
    *tile = (rv_mwa_tile){
        .antenna = {.number = rows[0].number, .flagged = rows[0].flag || rows[1].flag},
        .index = rows[0].index,
        .input = {rows[0].input, rows[1].input},
        .cable_m = {cable_m(rows[0].length), cable_m(rows[1].length)},
    };
    memcpy(tile->antenna.enu_m, rows[0].enu_m, sizeof rows[0].enu_m);
    snprintf(tile->antenna.name, sizeof tile->antenna.name, "%.47s", rv_trim(rows[0].name));

    if (!isfinite(rows[0].enu_m[0] + rows[0].enu_m[1] + rows[0].enu_m[2]))
        return "has no position";
    if (!isfinite(tile->cable_m[0] + tile->cable_m[1]))
        return "has a Length that is not a number";
    for (const rv_mwa_tile *other = meta->tiles; other < tile; other++)
        if (other->antenna.number == tile->antenna.number ||
            strcmp(other->antenna.name, tile->antenna.name) == 0)
            return "shares its Tile or TileName with another";
    meta->n_tiles++;
    return NULL;
}

/* Leaves none if the column is absent or too narrow. A gain of zero cannot be undone, so it counts
 * as one. */
static rv_status read_gains(rv_metafits *meta, rv_fits *fits, const input_row *rows,
                            const char *path, rv_error *err)
{
    int column = 0, type = 0, status = 0, n_inputs = 2 * meta->n_tiles;
    long repeat = 0;
    fits_get_colnum(fits->file, CASEINSEN, "Gains", &column, &status);
    fits_get_coltype(fits->file, column, &type, &repeat, NULL, &status);
    if (status || type < TBYTE || type == TSTRING || repeat < meta->n_channels)
        return RV_OK;
    meta->gains = calloc((size_t)n_inputs * (size_t)meta->n_channels, sizeof *meta->gains);
    if (!meta->gains)
        return rv_out_of_memory(err);
    for (int i = 0; i < n_inputs; i++) {
        int stored[RV_MWA_CHANNELS] = {0};
        fits_read_col(fits->file, TINT, column, rows[i].row, 1, meta->n_channels, NULL, stored,
                      NULL, &fits->status);
        for (int c = 0; c < meta->n_channels; c++)
            meta->gains[c * n_inputs + i] = stored[c] > 0 ? (float)stored[c] / RV_MWA_UNIT_GAIN : 1;
    }
    return rv_fits_check(fits, RV_INPUT, path, "read Gains in TILEDATA", err);
}

static rv_status read_tiles(rv_metafits *meta, rv_fits *fits, const char *path, rv_error *err)
{
    long n_rows = 0;
    fits_movnam_hdu(fits->file, BINARY_TBL, "TILEDATA", 0, &fits->status);
    fits_get_num_rows(fits->file, &n_rows, &fits->status);
    RV_TRY(rv_fits_check(fits, RV_INPUT, path, "find the TILEDATA table", err));
    if (n_rows < 2 || n_rows % 2 || n_rows > RV_MAX_INPUTS)
        return rv_fail(err, RV_INPUT,
                       "%s: TILEDATA has %ld rows, not an even number from 2 to %d. " REFETCH, path,
                       n_rows, RV_MAX_INPUTS);

    input_row *rows = calloc((size_t)n_rows, sizeof *rows);
    meta->tiles = calloc((size_t)n_rows / 2, sizeof *meta->tiles);
    rv_status st = rows && meta->tiles ? RV_OK : rv_out_of_memory(err);
    for (long row = 0; st == RV_OK && row < n_rows; row++)
        st = read_row(fits, row + 1, &rows[row], path, err);
    if (st == RV_OK)
        qsort(rows, (size_t)n_rows, sizeof *rows, by_tile_and_pol);
    for (long row = 0; st == RV_OK && row < n_rows; row += 2) {
        const char *fault = take_tile(meta, &rows[row]);
        if (fault)
            st = rv_fail(err, RV_INPUT, "%s: Antenna %d (%s) %s. " REFETCH, path, rows[row].index,
                         rows[row].name, fault);
    }
    if (st == RV_OK)
        st = read_gains(meta, fits, rows, path, err);
    free(rows);
    return st;
}

rv_status rv_metafits_read(rv_metafits *meta, const char *path, rv_error *err)
{
    *meta = (rv_metafits){0};
    rv_fits fits;
    rv_status st = rv_fits_load(&fits, path, READONLY, RV_MAX_METAFITS_BYTES, err);
    if (st == RV_OK)
        st = rv_fits_check_whole(&fits, path, err);
    if (st == RV_OK)
        st = read_keys(meta, &fits, path, err);
    if (st == RV_OK)
        st = read_tiles(meta, &fits, path, err);
    rv_fits_free(&fits);
    return st;
}

void rv_metafits_free(rv_metafits *meta)
{
    free(meta->tiles);
    free(meta->gains);
    meta->tiles = NULL;
    meta->gains = NULL;
}

int rv_metafits_channel_index(const rv_metafits *meta, int channel)
{
    for (int i = 0; i < meta->n_channels; i++)
        if (meta->channels[i] == channel)
            return i;
    return -1;
}

rv_status rv_metafits_check_legacy(const rv_metafits *meta, const char *path, rv_error *err)
{
    bool seen[RV_VCS_INPUTS] = {0}, legacy = meta->n_tiles == RV_VCS_TILES;
    for (int i = 0; legacy && i < RV_VCS_INPUTS; i++) {
        int input = meta->tiles[i / 2].input[i % 2];
        legacy = input >= 0 && input < RV_VCS_INPUTS && !seen[input];
        if (legacy)
            seen[input] = true;
    }
    if (!legacy)
        return rv_fail(err, RV_INPUT,
                       "%s: its %d inputs are not numbered 0 to 255, as those of a legacy .dat "
                       "file are. Give the metafits of a legacy VCS observation.",
                       path, 2 * meta->n_tiles);
    return RV_OK;
}
