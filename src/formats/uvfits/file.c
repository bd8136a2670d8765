#include "formats/uvfits/file.h"

#include "base/infile.h"
#include "base/text.h"
#include "formats/aips.h"
#include "sky/geometry.h"

#include <erfam.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    MAX_HEADER_BYTES = 16 << 20,
    MAX_TABLE_BYTES = 64 << 20, /* any tables after these are not seen */
    SKIP_BYTES = 8 << 10,       /* less is quicker to read than to step over */
    MAX_AXES = 9,
};

enum { UU, VV, WW, DATE, BASELINE, ANTENNA1, ANTENNA2, INTTIM, SOURCE, N_MEANINGS };
enum { COMPLEX, STOKES, FREQ, IF, RA, DEC, N_AXES };

typedef struct {
    int64_t length, stride;
    double first, step;
} axis;

static rv_status refuse(const rv_uvfits_file *f, const char *cause, rv_error *err)
{
    return rv_fail(err, RV_INPUT, "%s: %s. Fetch it again, or write it anew with pyuvdata.",
                   f->table.path, cause);
}

double rv_uvfits_key(const rv_uvfits_file *f, const char *key, double otherwise)
{
    return rv_fits_card_number(&f->cards, key, otherwise);
}

static double indexed_key(rv_uvfits_file *f, const char *root, int index, double otherwise)
{
    return rv_uvfits_key(f, rv_fits_key(root, index).text, otherwise);
}

/* Which of `names` an axis or parameter has, less any projection; `n_names` if none. */
static int indexed_name(rv_uvfits_file *f, const char *root, int index, const char *const *names,
                        int n_names)
{
    char name[FLEN_VALUE];
    rv_fits_card_text(&f->cards, rv_fits_key(root, index).text, name);
    if (strstr(name, "NCP"))
        return n_names;
    name[strcspn(name, "-")] = '\0';
    int i = 0;
    while (i < n_names && strcasecmp(name, names[i]) != 0)
        i++;
    return i;
}

static rv_status load_header(rv_uvfits_file *f, rv_error *err)
{
    RV_TRY(rv_fits_read_cards(&f->cards, f->window.fd, f->table.path, 0,
                              RV_MIN(f->window.size, MAX_HEADER_BYTES), err));
    f->data_offset = (int64_t)f->cards.size;
    return f->cards.text ? RV_OK : refuse(f, "its header has no end", err);
}

/* They are shown to cfitsio after a primary header without data. */
static rv_status load_tables(rv_uvfits_file *f, rv_error *err)
{
    static const char *const cards[] = {"SIMPLE  =                    T",
                                        "BITPIX  =                    8",
                                        "NAXIS   =                    0", "END"};
    int64_t first =
        RV_MIN(f->data_offset + rv_fits_padded(f->table.n_rows * f->row_bytes), f->window.size);
    size_t size = (size_t)RV_MIN(f->window.size - first, MAX_TABLE_BYTES);
    char *bytes = f->tables.bytes = malloc(f->tables.size = RV_FITS_BLOCK + size);
    if (!bytes)
        return rv_out_of_memory(err);
    RV_TRY(rv_infile_read(f->window.fd, f->table.path, bytes + RV_FITS_BLOCK, size, first, err));
    memset(bytes, ' ', RV_FITS_BLOCK);
    for (size_t i = 0; i < RV_COUNT(cards); i++)
        memcpy(bytes + i * RV_FITS_CARD, cards[i], strlen(cards[i]));
    return rv_fits_open_bytes(&f->tables, f->table.path, READONLY, err);
}

double *rv_uvfits_column(rv_uvfits_file *f, char *table, char *name, size_t most, size_t *count)
{
    int status = 0, column = 0, type = 0;
    LONGLONG n_rows = 0, repeat = 0;
    fits_movnam_hdu(f->tables.file, BINARY_TBL, table, 0, &status);
    fits_get_colnum(f->tables.file, CASEINSEN, name, &column, &status);
    fits_get_coltypell(f->tables.file, column, &type, &repeat, NULL, &status);
    fits_get_num_rowsll(f->tables.file, &n_rows, &status);
    bool is_number =
        type == TDOUBLE || type == TFLOAT || type == TLONG || type == TSHORT || type == TLONGLONG;
    *count = 0;
    if (status || !is_number || n_rows < 1 || repeat < 1 ||
        (double)n_rows * (double)repeat > (double)most)
        return NULL;
    double *values = calloc((size_t)(n_rows * repeat), sizeof *values);
    if (values && !fits_read_col_dbl(f->tables.file, column, 1, 1, n_rows * repeat, 0, values, NULL,
                                     &status)) {
        *count = (size_t)(n_rows * repeat);
        return values;
    }
    free(values);
    return NULL;
}

static rv_status read_parameters(rv_uvfits_file *f, rv_error *err)
{
    static const char *const names[N_MEANINGS] = {
        "UU", "VV", "WW", "DATE", "BASELINE", "ANTENNA1", "ANTENNA2", "INTTIM", "SOURCE"};
    bool has[N_MEANINGS + 1] = {0};
    double count = rv_uvfits_key(f, "PCOUNT", 0);
    f->n_parameters = count >= 0 && count <= RV_UVFITS_MAX_READ_PARAMETERS ? (int)count : 0;
    for (int i = 0; i < f->n_parameters; i++) {
        f->parameters[i].meaning = indexed_name(f, "PTYPE", i + 1, names, N_MEANINGS);
        f->parameters[i].scale = indexed_key(f, "PSCAL", i + 1, 1);
        f->parameters[i].zero = indexed_key(f, "PZERO", i + 1, 0);
        has[f->parameters[i].meaning] = true;
    }
    f->rows_name_sources = has[SOURCE];
    if (has[UU] && has[VV] && has[WW] && has[DATE] &&
        (has[BASELINE] || (has[ANTENNA1] && has[ANTENNA2])))
        return RV_OK;
    return refuse(f, "its rows do not all give UU, VV, WW, DATE and their antennas", err);
}

static rv_status read_axes(rv_uvfits_file *f, axis axes[N_AXES + 1], rv_error *err)
{
    static const char *const names[N_AXES] = {"COMPLEX", "STOKES", "FREQ", "IF", "RA", "DEC"};
    double n_axes = rv_uvfits_key(f, "NAXIS", 0), bits = rv_uvfits_key(f, "BITPIX", 0);
    if (bits != FLOAT_IMG && bits != DOUBLE_IMG)
        return refuse(f, "its values are not floating-point", err);
    f->word_bytes = bits == FLOAT_IMG ? 4 : 8;
    int64_t n_words = 1;
    for (int i = 2; i <= MAX_AXES && i <= n_axes; i++) {
        int kind = indexed_name(f, "CTYPE", i, names, N_AXES);
        double length = indexed_key(f, "NAXIS", i, 0), step = indexed_key(f, "CDELT", i, 1);
        if (!(length >= 1 && length * (double)n_words <= (double)f->window.size))
            return refuse(f, "it is shorter than its header says", err);
        if (length > 1 && (kind > IF || axes[kind].length))
            return refuse(f, "it has an axis besides COMPLEX, STOKES, FREQ and IF", err);
        if (axes[kind].length <= 1)
            axes[kind] = (axis){(int64_t)length, n_words,
                                indexed_key(f, "CRVAL", i, 0) +
                                    (1 - indexed_key(f, "CRPIX", i, 1)) * (kind < RA ? step : 0),
                                step};
        n_words *= (int64_t)length;
    }
    axes[IF].length = RV_MAX(axes[IF].length, 1);
    if (n_axes > MAX_AXES || axes[COMPLEX].stride != 1 || axes[COMPLEX].length < 2 ||
        axes[COMPLEX].length > 3 || !axes[STOKES].length || axes[STOKES].length > RV_VIS_PRODUCTS ||
        !axes[FREQ].length || axes[FREQ].length * axes[IF].length > RV_VIS_MAX_CHANS ||
        (axes[IF].length > 1 && axes[IF].stride < axes[FREQ].stride))
        return refuse(f, "its axes are not COMPLEX, STOKES and FREQ, of usual lengths", err);

    f->row_bytes = (f->n_parameters + n_words) * f->word_bytes;
    double n_rows = rv_uvfits_key(f, "GCOUNT", 0);
    if (!(n_rows >= 1 &&
          n_rows * (double)f->row_bytes <= (double)(f->window.size - f->data_offset)))
        return refuse(f, n_rows < 1 ? "it has no rows" : "it is shorter than its header says", err);
    f->table.n_rows = (int64_t)n_rows;
    f->table.n_chans = (int)(axes[FREQ].length * axes[IF].length);
    f->table.n_products = (int)axes[STOKES].length;
    for (int p = 0; p < f->table.n_products; p++)
        f->table.products[p] =
            (int)lround(fmax(fmin(axes[STOKES].first + p * axes[STOKES].step, 99), -99));
    f->n_parts = (int)axes[COMPLEX].length;
    f->if_chans = (int)axes[FREQ].length;
    f->product_words = axes[STOKES].stride;
    f->chan_words = axes[FREQ].stride;
    f->if_words = axes[IF].stride;
    return RV_OK;
}

static rv_status read_frequencies(rv_uvfits_file *f, const axis *freq, rv_error *err)
{
    rv_table *t = &f->table;
    RV_TRY(rv_table_init_chans(t, err));
    size_t n_ifs = (size_t)(t->n_chans / f->if_chans), n_offsets, n_steps;
    double *offsets = rv_uvfits_column(f, "AIPS FQ", "IF FREQ", RV_VIS_MAX_CHANS, &n_offsets);
    double *steps = rv_uvfits_column(f, "AIPS FQ", "CH WIDTH", RV_VIS_MAX_CHANS, &n_steps);
    bool good = (n_offsets == n_ifs && n_steps == n_ifs) || (n_ifs == 1 && !offsets && !steps);
    for (int chan = 0; good && chan < t->n_chans; chan++) {
        /* The table's widths have single precision, and some lack the sign. */
        double step_hz = steps ? steps[chan / f->if_chans] : freq->step;
        if (fabs(fabs(step_hz) - fabs(freq->step)) < 1e-6 * fabs(step_hz) &&
            (n_ifs == 1 || step_hz * freq->step > 0))
            step_hz = freq->step;
        t->freqs_hz[chan] = freq->first + (offsets ? offsets[chan / f->if_chans] : 0) +
                            chan % f->if_chans * step_hz;
        t->widths_hz[chan] = fabs(step_hz);
        t->chan_bands[chan] = chan / f->if_chans;
        good = isfinite(t->freqs_hz[chan]) && t->widths_hz[chan] > 0;
    }
    free(offsets);
    free(steps);
    return good ? RV_OK
                : refuse(f, "its header and AIPS FQ table do not give one set of frequencies", err);
}

/* From the table that was last read. Leaves `out` as it is unless the cell is text. */
static void read_name(rv_uvfits_file *f, char *name, size_t row, char *out, size_t size)
{
    int status = 0, column = 0, type = 0;
    LONGLONG repeat = 0;
    char text[FLEN_CARD] = "";
    fits_get_colnum(f->tables.file, CASEINSEN, name, &column, &status);
    fits_get_coltypell(f->tables.file, column, &type, &repeat, NULL, &status);
    if (!status && type == TSTRING && repeat > 0 && repeat < (LONGLONG)sizeof text &&
        !fits_read_col_str(f->tables.file, column, (LONGLONG)row + 1, 1, 1, "", (char *[]){text},
                           NULL, &status))
        snprintf(out, size, "%s", rv_trim(text));
}

/* Without an SU table, the header gives the one source. */
static rv_status read_sources(rv_uvfits_file *f, const axis *axes, rv_error *err)
{
    char frame[FLEN_VALUE], object[FLEN_VALUE];
    rv_fits_card_text(&f->cards, "RADESYS", frame);
    rv_fits_card_text(&f->cards, "OBJECT", object);
    double epoch = rv_uvfits_key(f, "EPOCH", rv_uvfits_key(f, "EQUINOX", 2000));
    bool is_fk5 = epoch == 2000 && (!*frame || strcasecmp(frame, "fk5") == 0);
    bool is_fixed = axes[RA].length && axes[DEC].length && (is_fk5 || !strcasecmp(frame, "icrs"));

    size_t n_ras, n_decs, n_ids;
    double *ras = rv_uvfits_column(f, "AIPS SU", "RAEPO", RV_TABLE_MAX_NAMES, &n_ras);
    double *decs = rv_uvfits_column(f, "AIPS SU", "DECEPO", RV_TABLE_MAX_NAMES, &n_decs);
    double *ids = rv_uvfits_column(f, "AIPS SU", "ID. NO.", RV_TABLE_MAX_NAMES, &n_ids);
    size_t count = RV_MAX(n_ras, 1);
    f->rows_name_sources &= count > 1;
    f->table.sources = calloc(count, sizeof *f->table.sources);
    for (size_t i = 0; f->table.sources && i < count; i++) {
        rv_table_source *source = &f->table.sources[f->table.n_sources++];
        source->number = count == 1 ? 0 : i < n_ids ? rv_aips_whole(ids[i]) : (int32_t)i + 1;
        source->is_fk5 = is_fk5;
        source->direction = (rv_direction){(i < n_ras ? ras[i] : axes[RA].first) * ERFA_DD2R,
                                           (i < n_decs ? decs[i] : axes[DEC].first) * ERFA_DD2R};
        if (!is_fixed)
            source->direction = (rv_direction){NAN, NAN};
        snprintf(source->name, sizeof source->name, "%.47s", object);
        if (ras)
            read_name(f, "SOURCE", i, source->name, sizeof source->name);
    }
    free(ras);
    free(decs);
    free(ids);
    return f->table.sources ? RV_OK : rv_out_of_memory(err);
}

static void read_antennas(rv_uvfits_file *f)
{
    size_t count;
    double *numbers = rv_uvfits_column(f, "AIPS AN", "NOSTA", RV_TABLE_MAX_NAMES, &count);
    f->table.antennas = numbers ? calloc(count, sizeof *f->table.antennas) : NULL;
    for (size_t i = 0; f->table.antennas && i < count; i++) {
        rv_table_antenna *antenna = &f->table.antennas[f->table.n_antennas++];
        antenna->number = rv_aips_whole(numbers[i]);
        read_name(f, "ANNAME", i, antenna->name, sizeof antenna->name);
    }
    free(numbers);
}

rv_status rv_uvfits_file_open(rv_uvfits_file *f, const char *path, rv_error *err)
{
    *f = (rv_uvfits_file){.table = {.path = path, .format = "uvfits", .conjugates_second = true}};
    axis axes[N_AXES + 1] = {0};
    RV_TRY(rv_file_window_open(&f->window, path, err));
    RV_TRY(load_header(f, err));
    RV_TRY(read_parameters(f, err));
    RV_TRY(read_axes(f, axes, err));
    RV_TRY(load_tables(f, err));
    RV_TRY(read_frequencies(f, &axes[FREQ], err));
    RV_TRY(read_sources(f, axes, err));
    read_antennas(f);
    f->table.record = rv_record_of_cards(f->cards.text, f->cards.size);

    char text[FLEN_VALUE];
    rv_fits_card_text(&f->cards, "BUNIT", text);
    f->table.is_jansky = strcasecmp(text, "Jy") == 0;
    rv_fits_card_text(&f->cards, "TELESCOP", text);
    snprintf(f->table.telescope, sizeof f->table.telescope, "%.63s", text);
    f->scale = rv_uvfits_key(f, "BSCALE", 1);
    f->zero = rv_uvfits_key(f, "BZERO", 0);
    return RV_OK;
}

int64_t rv_uvfits_batch_rows(const rv_uvfits_file *f, rv_span rows, rv_span words)
{
    if (f->row_bytes - (words.end - words.first) * f->word_bytes >= SKIP_BYTES)
        return 1;
    return RV_MIN(rows.end - rows.first, RV_UVFITS_BATCH_BYTES / f->row_bytes + 1);
}

/* Points `*out` at some words of the first of `rows`. */
static rv_status fetch(rv_uvfits_file *f, rv_span rows, rv_span words, const uint8_t **out,
                       rv_error *err)
{
    int64_t first = f->data_offset + rows.first * f->row_bytes + words.first * f->word_bytes;
    int64_t size = (words.end - words.first) * f->word_bytes;
    int64_t ahead = (rv_uvfits_batch_rows(f, rows, words) - 1) * f->row_bytes;
    return rv_file_window_get(&f->window, first, size, ahead, out, err);
}

static double word_at(const uint8_t *words, int word_bytes, int64_t index)
{
    return rv_fits_real_at(words + index * word_bytes, word_bytes);
}

rv_status rv_uvfits_read_row(rv_uvfits_file *f, rv_span rows, rv_row *out, rv_error *err)
{
    enum { WIDE_CODES = 65536 }; /* from here on, MIRIAD's code has 2048 in place of 256 */
    const uint8_t *words;
    RV_TRY(fetch(f, rows, (rv_span){0, f->n_parameters}, &words, err));
    double sums[N_MEANINGS + 1] = {0}; /* parameters of one name add up */
    for (int i = 0; i < f->n_parameters; i++)
        sums[f->parameters[i].meaning] +=
            word_at(words, f->word_bytes, i) * f->parameters[i].scale + f->parameters[i].zero;

    int32_t a = rv_aips_whole(sums[ANTENNA1]), b = rv_aips_whole(sums[ANTENNA2]),
            code = rv_aips_whole(sums[BASELINE]);
    if (a == 0 && b == 0) {
        a = code < WIDE_CODES ? code / 256 : (code - WIDE_CODES) / 2048;
        b = code % (code < WIDE_CODES ? 256 : 2048);
    }
    *out = (rv_row){{sums[UU] * RV_LIGHT_M_S, sums[VV] * RV_LIGHT_M_S, sums[WW] * RV_LIGHT_M_S},
                    sums[DATE],
                    .is_auto = a == b,
                    .antennas = {a, b},
                    .source = f->rows_name_sources ? rv_aips_whole(sums[SOURCE]) : 0,
                    .integration_s = sums[INTTIM]};
    return RV_OK;
}

static int64_t word_of_chan(const rv_uvfits_file *f, int chan)
{
    return f->n_parameters + chan / f->if_chans * f->if_words + chan % f->if_chans * f->chan_words;
}

rv_span rv_uvfits_chan_words(const rv_uvfits_file *f, int first_chan, int n_chans)
{
    return (rv_span){word_of_chan(f, first_chan), word_of_chan(f, first_chan + n_chans - 1) +
                                                      (f->table.n_products - 1) * f->product_words +
                                                      f->n_parts};
}

rv_status rv_uvfits_read_values(rv_uvfits_file *f, rv_span rows, int first_chan, int n_chans,
                                double *out, rv_error *err)
{
    const uint8_t *words;
    rv_span wanted = rv_uvfits_chan_words(f, first_chan, n_chans);
    RV_TRY(fetch(f, rows, wanted, &words, err));
    for (int chan = first_chan; chan < first_chan + n_chans; chan++) {
        int64_t at = word_of_chan(f, chan) - wanted.first;
        for (int p = 0; p < f->table.n_products; p++, at += f->product_words)
            for (int part = 0; part < 3; part++)
                *out++ = part < f->n_parts
                             ? word_at(words, f->word_bytes, at + part) * f->scale + f->zero
                             : 1;
    }
    return RV_OK;
}

void rv_uvfits_file_close(rv_uvfits_file *f)
{
    free(f->cards.text);
    rv_fits_free(&f->tables);
    rv_file_window_close(&f->window);
    rv_table_release(&f->table);
}
