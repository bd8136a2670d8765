#include "formats/idi/file.h"

#include "base/arith.h"
#include "base/memory.h"
#include "formats/aips.h"

#include <erfam.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { GEOMETRY, SOURCES, FREQUENCIES, N_TABLES };
enum { COMPLEX, STOKES, FREQ, BAND, N_AXES };
enum { MAX_AXES = 9, MAX_HDUS = 1 << 16 };

static const char *const table_names[N_TABLES] = {"ARRAY_GEOMETRY", "SOURCE", "FREQUENCY"};

static rv_status refuse(const rv_idi_file *f, const char *cause, rv_error *err)
{
    return rv_hdu_refuse(&f->window, cause, err);
}

/* Whether two UV_DATA headers agree on all that says how a row is read. */
static bool are_alike(const rv_fits_cards *a, const rv_fits_cards *b)
{
    static const char *const roots[] = {"NAXIS1", "TTYPE",    "TFORM",   "TSCAL", "TZERO",
                                        "MAXIS",  "CTYPE",    "CRVAL",   "CDELT", "CRPIX",
                                        "REF_",   "WEIGHTYP", "VIS_SCAL"};
    for (size_t at = 0; at < a->size; at += RV_FITS_CARD) {
        for (int i = 0; i < RV_COUNT(roots); i++) {
            if (strncmp(a->text + at, roots[i], strlen(roots[i])) != 0)
                continue;
            char key[FLEN_KEYWORD], value[FLEN_VALUE];
            snprintf(key, sizeof key, "%.8s", a->text + at);
            rv_fits_card_text(a, key, value);
            if (!rv_fits_card_is(b, key, value))
                return false;
        }
    }
    return true;
}

static rv_status add_segment(rv_idi_file *f, const rv_hdu *hdu, rv_error *err)
{
    if (f->n_segments > 0 &&
        (!are_alike(&f->data.cards, &hdu->cards) || !are_alike(&hdu->cards, &f->data.cards)))
        return rv_fail(err, RV_INPUT,
                       "%s: its UV_DATA tables differ in layout. Make a file of each.",
                       f->table.path);
    if (!rv_grow(&f->segments, f->n_segments, sizeof *f->segments))
        return rv_out_of_memory(err);
    f->segments[f->n_segments++] = (rv_idi_segment){f->table.n_rows, hdu->data_offset};
    f->table.n_rows += hdu->n_rows;
    return RV_OK;
}

/* Keeps the first table of each kind that has rows. */
static rv_status walk(rv_idi_file *f, rv_hdu tables[N_TABLES], rv_error *err)
{
    RV_TRY(rv_hdu_read(&f->primary, &f->window, 0, err));
    int64_t offset = f->primary.end;
    for (int n_hdus = 0; offset < f->window.size; n_hdus++) {
        if (n_hdus == MAX_HDUS)
            return refuse(f, "it has over 65536 tables", err);
        rv_hdu hdu, *kept = NULL;
        rv_status st = rv_hdu_read(&hdu, &f->window, offset, err);
        for (int i = 0; hdu.n_rows > 0 && i < N_TABLES; i++)
            if (rv_fits_card_is(&hdu.cards, "EXTNAME", table_names[i]))
                kept = &tables[i];
        if (hdu.n_rows > 0 && rv_fits_card_is(&hdu.cards, "EXTNAME", "UV_DATA")) {
            st = add_segment(f, &hdu, err);
            kept = &f->data;
        }
        offset = hdu.end;
        if (kept && kept->n_rows == 0)
            *kept = hdu;
        else
            free(hdu.cards.text);
        RV_TRY(st);
    }
    if (f->n_segments == 0)
        return refuse(f, "it has no rows of UV_DATA", err);
    for (int i = 0; i < N_TABLES; i++)
        if (tables[i].n_rows == 0 || tables[i].n_rows > RV_TABLE_MAX_NAMES)
            return rv_fail(err, RV_INPUT,
                           "%s: it has no %s table of 1 to %d rows. Of a set of files, give one "
                           "that has the tables.",
                           f->table.path, table_names[i], RV_TABLE_MAX_NAMES);
    return RV_OK;
}

static rv_status read_columns(rv_idi_file *f, rv_error *err)
{
    static const char *const names[RV_IDI_N_COLUMNS] = {"UU|UU-L|UU--SIN|UU---SIN",
                                                        "VV|VV-L|VV--SIN|VV---SIN",
                                                        "WW|WW-L|WW--SIN|WW---SIN",
                                                        "DATE",
                                                        "BASELINE",
                                                        "TIME",
                                                        "SOURCE_ID|SOURCE",
                                                        "INTTIM",
                                                        "WEIGHT",
                                                        "FLUX"};
    for (int i = 0; i < RV_IDI_N_COLUMNS; i++) {
        f->columns[i] = rv_hdu_find(&f->data, names[i], false);
        if (f->columns[i].repeat == 0 && (i < RV_IDI_TIME || i == RV_IDI_FLUX))
            return refuse(f, "its rows do not all give UU, VV, WW, DATE, BASELINE and FLUX", err);
    }
    /* Files of the VLBA's correlators are weighted unless they say otherwise. */
    const rv_fits_cards *cards = &f->data.cards, *primary = &f->primary.cards;
    if (rv_fits_card_is(cards, "WEIGHTYP", "CORRELAT") ||
        (rv_fits_card_is(cards, "WEIGHTYP", "") && (rv_fits_card_is(primary, "CORRELAT", "DIFX") ||
                                                    rv_fits_card_is(primary, "CORRELAT", "VLBA"))))
        f->weighting = rv_fits_card_number(cards, "VIS_SCAL", 1);
    return RV_OK;
}

static double axis_key(const rv_idi_file *f, const char *root, int index, double otherwise)
{
    return rv_fits_card_number(&f->data.cards, rv_fits_key(root, index).text, otherwise);
}

static rv_status read_axes(rv_idi_file *f, rv_error *err)
{
    static const char *const names[N_AXES] = {"COMPLEX", "STOKES", "FREQ", "BAND"};
    int64_t lengths[N_AXES] = {[BAND] = 1}, strides[N_AXES] = {0}, count = 1;
    double n_axes = rv_fits_card_number(&f->data.cards, "MAXIS", 0);
    for (int i = 1; i <= MAX_AXES && i <= n_axes; i++) {
        int kind = 0;
        while (kind < N_AXES &&
               !rv_fits_card_is(&f->data.cards, rv_fits_key("CTYPE", i).text, names[kind]))
            kind++;
        double length = axis_key(f, "MAXIS", i, 0);
        if (!(length >= 1 && length * (double)count <= (double)f->columns[RV_IDI_FLUX].repeat))
            return refuse(f, "its FLUX column is shorter than its axes", err);
        if (kind < N_AXES ? strides[kind] > 0 : length > 1)
            return refuse(f, "it has an axis besides COMPLEX, STOKES, FREQ and BAND", err);
        if (kind < N_AXES) {
            lengths[kind] = (int64_t)length;
            strides[kind] = count;
        }
        for (int p = 0; kind == STOKES && p < RV_VIS_PRODUCTS; p++)
            f->table.products[p] = rv_aips_whole(
                round(axis_key(f, "CRVAL", i, 0) +
                      (p + 1 - axis_key(f, "CRPIX", i, 1)) * axis_key(f, "CDELT", i, -1)));
        count *= (int64_t)length;
    }
    if (strides[COMPLEX] != 1 || lengths[COMPLEX] < 2 || lengths[COMPLEX] > 3 || !lengths[STOKES] ||
        lengths[STOKES] > RV_VIS_PRODUCTS || !lengths[FREQ] ||
        lengths[FREQ] * lengths[BAND] > RV_VIS_MAX_CHANS ||
        (lengths[BAND] > 1 && strides[BAND] < strides[FREQ]))
        return refuse(f, "its axes are not COMPLEX, STOKES and FREQ, of usual lengths", err);
    f->table.n_products = (int)lengths[STOKES];
    f->table.n_chans = (int)(lengths[FREQ] * lengths[BAND]);
    f->n_parts = (int)lengths[COMPLEX];
    f->band_chans = (int)lengths[FREQ];
    f->product_stride = strides[STOKES];
    f->chan_stride = strides[FREQ];
    f->band_stride = strides[BAND];

    int64_t n_weights = f->columns[RV_IDI_WEIGHT].repeat;
    f->weighs_chans = n_weights == lengths[STOKES] * f->table.n_chans;
    if (f->n_parts == 2 && !f->weighs_chans && n_weights != lengths[STOKES] * lengths[BAND])
        return refuse(f, "it has no WEIGHT for each product of each band or channel", err);
    return RV_OK;
}

static rv_status get_row(rv_idi_file *f, const rv_hdu *table, int64_t index, const uint8_t **row,
                         rv_error *err)
{
    return rv_file_window_get(&f->window, table->data_offset + index * table->row_bytes,
                              table->row_bytes, RV_IDI_AHEAD_BYTES, row, err);
}

static double cell(const rv_hdu_column *column, const uint8_t *row, int index, double otherwise)
{
    return index < column->repeat ? rv_hdu_number(column, row + column->offset, index) : otherwise;
}

static rv_status read_frequencies(rv_idi_file *f, const rv_hdu *table, rv_error *err)
{
    rv_table *t = &f->table;
    if (table->n_rows > 1)
        return rv_fail(err, RV_INPUT, "%s: it has %lld sets of frequencies. Make a file of each.",
                       t->path, (long long)table->n_rows);
    RV_TRY(rv_table_init_chans(t, err));
    const uint8_t *row;
    RV_TRY(get_row(f, table, 0, &row, err));
    rv_hdu_column offsets = rv_hdu_find(table, "BANDFREQ", false),
                  widths = rv_hdu_find(table, "CH_WIDTH", false),
                  sidebands = rv_hdu_find(table, "SIDEBAND", false);
    double reference_hz = rv_fits_card_number(&table->cards, "REF_FREQ", NAN),
           pixel = rv_fits_card_number(&table->cards, "REF_PIXL", 1);
    double exact_hz = rv_fits_card_number(&table->cards, "CHAN_BW", NAN);
    for (int chan = 0; chan < t->n_chans; chan++) {
        int band = t->chan_bands[chan] = chan / f->band_chans;
        double step_hz = cell(&widths, row, band, NAN); /* which has single precision */
        if (fabs(step_hz - exact_hz) < 1e-6 * step_hz)
            step_hz = exact_hz;
        t->widths_hz[chan] = step_hz;
        t->freqs_hz[chan] = reference_hz + cell(&offsets, row, band, NAN) +
                            (chan % f->band_chans + 1 - pixel) * step_hz;
        if (cell(&sidebands, row, band, 1) < 0 || step_hz < 0)
            return rv_fail(err, RV_INPUT,
                           "%s: band %d is stored as a lower sideband, which revis does not read. "
                           "Write it as an upper one, as DiFX does.",
                           t->path, band + 1);
        if (!isfinite(t->freqs_hz[chan]) || !(step_hz > 0))
            return refuse(f, "its FREQUENCY table does not give every band's frequencies", err);
    }
    return RV_OK;
}

static rv_status read_antennas(rv_idi_file *f, const rv_hdu *table, rv_error *err)
{
    rv_hdu_column names = rv_hdu_find(table, "ANNAME", true),
                  numbers = rv_hdu_find(table, "NOSTA", false),
                  own = rv_hdu_find(table, RV_AIPS_NUMBER_COLUMN, false);
    assert(table->n_rows > 0);
    f->table.antennas = calloc((size_t)table->n_rows, sizeof *f->table.antennas);
    f->own_numbers = calloc((size_t)table->n_rows, sizeof *f->own_numbers);
    if (!f->table.antennas || !f->own_numbers)
        return rv_out_of_memory(err);
    for (int i = 0; i < table->n_rows; i++) {
        const uint8_t *row;
        RV_TRY(get_row(f, table, i, &row, err));
        rv_table_antenna *antenna = &f->table.antennas[f->table.n_antennas++];
        antenna->number = rv_aips_whole(cell(&numbers, row, 0, i + 1));
        f->own_numbers[i] = rv_aips_whole(cell(&own, row, 0, antenna->number));
        rv_hdu_text(&names, row, antenna->name, sizeof antenna->name);
    }
    char text[FLEN_VALUE];
    rv_fits_card_text(&table->cards, "ARRNAM", text);
    snprintf(f->table.telescope, sizeof f->table.telescope, "%.63s", text);
    if (rv_fits_card_is(&table->cards, "TIMSYS", "IAT") ||
        rv_fits_card_is(&table->cards, "TIMESYS", "IAT"))
        f->ahead_days = rv_fits_card_number(&table->cards, "IATUTC", 0) / ERFA_DAYSEC;
    return RV_OK;
}

/* VLBI's J2000 is the ICRS. */
static rv_status read_sources(rv_idi_file *f, const rv_hdu *table, rv_error *err)
{
    rv_hdu_column names = rv_hdu_find(table, "SOURCE", true),
                  numbers = rv_hdu_find(table, "SOURCE_ID|ID_NO.", false);
    rv_hdu_column ras = rv_hdu_find(table, "RAEPO", false),
                  decs = rv_hdu_find(table, "DECEPO", false);
    rv_hdu_column equinoxes = rv_hdu_find(table, "EQUINOX", true),
                  epochs = rv_hdu_find(table, "EPOCH", false);
    if (!(f->table.sources = calloc((size_t)table->n_rows, sizeof *f->table.sources)))
        return rv_out_of_memory(err);
    for (int i = 0; i < table->n_rows; i++) {
        const uint8_t *row;
        char equinox[16];
        RV_TRY(get_row(f, table, i, &row, err));
        rv_table_source *source = &f->table.sources[f->table.n_sources++];
        source->number = rv_aips_whole(cell(&numbers, row, 0, i + 1));
        rv_hdu_text(&names, row, source->name, sizeof source->name);
        rv_hdu_text(&equinoxes, row, equinox, sizeof equinox);
        bool is_j2000 =
            *equinox ? strcmp(equinox, "J2000") == 0 : cell(&epochs, row, 0, 2000) == 2000;
        double ra = cell(&ras, row, 0, NAN), dec = cell(&decs, row, 0, NAN);
        bool is_placeholder =
            ra == 0 && dec == 0 && rv_fits_card_is(&f->primary.cards, "PLACEHLD", "1");
        source->direction = is_j2000 && !is_placeholder && !isnan(ra + dec)
                                ? (rv_direction){ra * ERFA_DD2R, dec * ERFA_DD2R}
                                : (rv_direction){NAN, NAN};
    }
    return RV_OK;
}

static rv_status read_tables(rv_idi_file *f, rv_hdu tables[N_TABLES], rv_error *err)
{
    RV_TRY(walk(f, tables, err));
    RV_TRY(read_columns(f, err));
    RV_TRY(read_axes(f, err));
    RV_TRY(read_frequencies(f, &tables[FREQUENCIES], err));
    RV_TRY(read_antennas(f, &tables[GEOMETRY], err));
    f->table.record = rv_record_of_cards(f->primary.cards.text, f->primary.cards.size);
    return read_sources(f, &tables[SOURCES], err);
}

rv_status rv_idi_file_open(rv_idi_file *f, const char *path, rv_error *err)
{
    *f = (rv_idi_file){.table = {.path = path, .format = "fits-idi"}};
    RV_TRY(rv_file_window_open(&f->window, path, err));
    f->weight_window = f->window;
    rv_hdu tables[N_TABLES] = {0};
    rv_status st = read_tables(f, tables, err);
    for (int i = 0; i < N_TABLES; i++)
        free(tables[i].cards.text);
    return st;
}

void rv_idi_file_close(rv_idi_file *f)
{
    rv_file_window_close(&f->window);
    rv_table_release(&f->table);
    free(f->weight_window.bytes);
    free(f->primary.cards.text);
    free(f->data.cards.text);
    free(f->segments);
    free(f->own_numbers);
}
