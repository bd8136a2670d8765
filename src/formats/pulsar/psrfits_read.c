#include "formats/pulsar/psrfits.h"

#include "base/arith.h"
#include "base/memory.h"
#include "obs/table.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_HDUS = 64 };

void rv_psrfits_free(rv_psrfits *p)
{
    free(p->primary.cards.text);
    free(p->subint.cards.text);
    free(p->history.cards.text);
    free(p->polyco.cards.text);
}

int64_t rv_psrfits_count(const rv_psrfits *p, const char *key)
{
    double value = rv_fits_card_number(&p->subint.cards, key, 0);
    return value >= 0 && value < 0x1p53 ? (int64_t)value : 0;
}

static rv_status read_cell(const rv_psrfits *p, const rv_hdu *table, const rv_hdu_column *column,
                           int64_t row, const uint8_t **cell, rv_error *err)
{
    return rv_file_window_get(p->file, table->data_offset + row * table->row_bytes + column->offset,
                              column->repeat * column->bytes, 0, cell, err);
}

rv_status rv_psrfits_number(const rv_psrfits *p, const rv_hdu *table, const char *name, int64_t row,
                            double *value, rv_error *err)
{
    *value = NAN;
    if (row < 0 || row >= table->n_rows)
        return RV_OK;
    rv_hdu_column column = rv_hdu_find(table, name, false);
    const uint8_t *cell;
    if (column.repeat == 0)
        return RV_OK;
    column.repeat = 1;
    RV_TRY(read_cell(p, table, &column, row, &cell, err));
    *value = rv_hdu_number(&column, cell, 0);
    return RV_OK;
}

static rv_status find_tables(rv_psrfits *p, rv_error *err)
{
    RV_TRY(rv_hdu_read(&p->primary, p->file, 0, err));
    int64_t offset = p->primary.end;
    for (int i = 0; i < MOST_HDUS && offset < p->file->size && !p->subint.cards.text; i++) {
        rv_hdu hdu;
        rv_status st = rv_hdu_read(&hdu, p->file, offset, err);
        rv_hdu *kept = st != RV_OK                                         ? NULL
                       : rv_fits_card_is(&hdu.cards, "EXTNAME", "SUBINT")  ? &p->subint
                       : rv_fits_card_is(&hdu.cards, "EXTNAME", "HISTORY") ? &p->history
                       : rv_fits_card_is(&hdu.cards, "EXTNAME", "POLYCO")  ? &p->polyco
                                                                           : NULL;
        free(kept ? kept->cards.text : hdu.cards.text);
        RV_TRY(st);
        if (kept)
            *kept = hdu;
        offset = hdu.end;
    }
    return p->subint.n_rows > 0
               ? RV_OK
               : rv_fail(err, RV_INPUT,
                         "%s: it is FITS, but has no rows in a SUBINT table. Give PSRFITS.",
                         p->file->path);
}

static void read_primary(rv_psrfits *p)
{
    const rv_fits_cards *cards = &p->primary.cards;
    rv_spectra_facts *f = &p->facts;
    char text[FLEN_VALUE], dec[FLEN_VALUE];
    rv_fits_card_text(cards, "SRC_NAME", text);
    snprintf(f->source, sizeof f->source, "%.*s", RV_SOURCE_BYTES - 1, text);
    rv_fits_card_text(cards, "TELESCOP", text);
    snprintf(f->telescope, sizeof f->telescope, "%.*s", RV_SOURCE_BYTES - 1, text);
    rv_fits_card_text(cards, "RA", text);
    rv_fits_card_text(cards, "DEC", dec);
    rv_set_direction(f, text, dec);
    for (int i = 0; i < 3; i++)
        f->itrs_m[i] =
            rv_fits_card_number(cards, (const char *[]){"ANT_X", "ANT_Y", "ANT_Z"}[i], NAN);
    rv_set_start(f, rv_fits_card_number(cards, "STT_IMJD", NAN),
                 rv_fits_card_number(cards, "STT_SMJD", 0) +
                     rv_fits_card_number(cards, "STT_OFFS", 0));
    p->is_folded = !rv_fits_card_is(cards, "OBS_MODE", "SEARCH") && rv_psrfits_count(p, "NBIN") > 1;
}

/* Old files have them in single precision, and folded ones may have weighted centres. */
static rv_status read_frequencies(rv_psrfits *p, rv_error *err)
{
    rv_spectra_facts *f = &p->facts;
    rv_hdu_column column = rv_hdu_find(&p->subint, "DAT_FREQ", false);
    const uint8_t *cell;
    if (column.repeat != f->n_chans || f->n_chans < 1)
        return rv_hdu_refuse(p->file, "it does not have 1 to 65536 channels, each with a DAT_FREQ",
                             err);
    RV_TRY(read_cell(p, &p->subint, &column, 0, &cell, err));
    double first = rv_hdu_number(&column, cell, 0),
           last = rv_hdu_number(&column, cell, f->n_chans - 1);
    double step = f->n_chans > 1 ? (last - first) / (f->n_chans - 1)
                                 : rv_fits_card_number(&p->subint.cards, "CHAN_BW", NAN);
    for (int c = 1; !p->is_folded && c < f->n_chans; c++)
        if (!(fabs(rv_hdu_number(&column, cell, c) - first - c * step) <=
              fabs(step) / 4 + 2e-7 * first))
            return rv_fail(err, RV_INPUT,
                           "%s: its channels are not evenly spaced. Give each band by itself.",
                           p->file->path);
    p->ascends = step > 0;
    f->top_hz = fmax(first, last) * 1e6;
    f->width_hz = fabs(step) * 1e6;
    return RV_OK;
}

rv_status rv_psrfits_open(rv_psrfits *p, rv_file_window *file, rv_error *err)
{
    *p = (rv_psrfits){file, .facts = rv_no_spectra_facts()};
    RV_TRY(find_tables(p, err));
    read_primary(p);
    char kind[FLEN_VALUE];
    rv_fits_card_text(&p->subint.cards, "POL_TYPE", kind);
    p->n_products = (int)RV_MIN(rv_psrfits_count(p, "NPOL"), INT16_MAX);
    p->n_added = p->n_products > 1 && *kind != 'I' && *kind != 'S' ? 2 : 1; /* IQUV, or STOKE */
    int64_t n_chans = rv_psrfits_count(p, "NCHAN");
    p->facts.n_chans = n_chans <= RV_MAX_SPECTRA_CHANS ? (int)n_chans : 0;
    return read_frequencies(p, err);
}

static rv_status lay_out_rows(rv_stretch *s, const rv_psrfits *p, rv_error *err)
{
    const rv_hdu *table = &p->subint;
    rv_hdu_column data = rv_hdu_find(table, "DATA", false);
    json_t *record = rv_record_of_cards(p->primary.cards.text, p->primary.cards.size);
    *s = (rv_stretch){p->file->path,
                      "psrfits",
                      p->facts,
                      .offset = table->data_offset,
                      .row_bytes = table->row_bytes,
                      .row_samples = RV_MIN(rv_psrfits_count(p, "NSBLK"), INT32_MAX),
                      .data_offset = data.offset,
                      .bits = (int)RV_MIN(rv_psrfits_count(p, "NBITS"), INT16_MAX),
                      .n_products = p->n_products,
                      .n_added = p->n_added,
                      .ascends = p->ascends,
                      .is_signed = rv_psrfits_count(p, "SIGNINT") || data.type == 'I',
                      .is_big_endian = true,
                      .scales = rv_hdu_find(table, "DAT_SCL", false),
                      .offsets = rv_hdu_find(table, "DAT_OFFS", false),
                      .weights = rv_hdu_find(table, "DAT_WTS", false),
                      .zero = fabs(rv_fits_card_number(&table->cards, "ZERO_OFF", 0)),
                      .has_steady_scales = record != NULL};
    json_decref(record);
    s->facts.sample_s = rv_fits_card_number(&table->cards, "TBIN", NAN);
    RV_TRY(rv_stretch_check(s, err));
    if (s->row_samples < 1 || data.repeat * data.bytes < s->row_samples * rv_spectrum_bytes(s))
        return rv_hdu_refuse(p->file, "its DATA column is not the size that its header says", err);
    int64_t n_samples = table->n_rows * s->row_samples, n_valid = rv_psrfits_count(p, "NSTOT");
    s->facts.n_samples =
        n_valid > n_samples - s->row_samples ? RV_MIN(n_valid, n_samples) : n_samples;
    return RV_OK;
}

/* Where a row lies in time, in rows; NaN if the file does not say. */
static rv_status find_place(const rv_psrfits *p, const rv_stretch *s, int64_t row, double *place,
                            rv_error *err)
{
    RV_TRY(rv_psrfits_number(p, &p->subint, "OFFS_SUB", row, place, err));
    *place = *place / ((double)s->row_samples * s->facts.sample_s) - 0.5;
    *place = fabs(*place) < 1e9 ? *place : NAN;
    return RV_OK;
}

static rv_status add_stretches(rv_stretch **stretches, size_t *count, const rv_psrfits *p,
                               rv_error *err)
{
    rv_stretch s;
    double place, last_place;
    int64_t n_rows = p->subint.n_rows;
    RV_TRY(lay_out_rows(&s, p, err));
    RV_TRY(find_place(p, &s, 0, &place, err));
    RV_TRY(find_place(p, &s, n_rows - 1, &last_place, err));
    bool has_gaps = last_place - place > (double)n_rows - 0.5;
    double row_s = (double)s.row_samples * s.facts.sample_s;
    s.facts.start.second += fmax((double)rv_psrfits_count(p, "NSUBOFFS"), round(place)) * row_s;
    for (int64_t first = 0, end = 0, left = s.facts.n_samples; first < n_rows; first = end) {
        double next = place;
        for (end = has_gaps ? first + 1 : n_rows; end < n_rows; end++) {
            RV_TRY(find_place(p, &s, end, &next, err));
            if (next - place > (double)(end - first) + 0.5)
                break;
        }
        s.facts.n_samples = RV_MIN((end - first) * s.row_samples, left);
        if (!rv_grow(stretches, *count, sizeof s))
            return rv_out_of_memory(err);
        (*stretches)[(*count)++] = s;
        left -= s.facts.n_samples;
        s.offset += (end - first) * s.row_bytes;
        s.facts.start.second += round(next - place) * row_s;
        place = next;
    }
    return RV_OK;
}

rv_status rv_psrfits_read(rv_stretch **stretches, size_t *count, rv_file_window *file,
                          rv_error *err)
{
    rv_psrfits p;
    rv_status st = rv_psrfits_open(&p, file, err);
    if (st == RV_OK)
        st = p.is_folded
                 ? rv_fail(err, RV_INPUT,
                           "%s: it is folded already. Give search-mode data, or give it alone to "
                           "'revis fold' to refine it.",
                           file->path)
                 : add_stretches(stretches, count, &p, err);
    rv_psrfits_free(&p);
    return st;
}
