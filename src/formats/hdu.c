#include "formats/hdu.h"

#include "base/arith.h"
#include "base/infile.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_PRIMARY_BYTES = 16 << 20,
    MAX_EXTENSION_BYTES = 100 * RV_FITS_BLOCK,
    MAX_COLUMNS = 999,

};

bool rv_hdu_is_fits(const rv_file_window *file)
{
    char start[9];
    return rv_infile_read(file->fd, file->path, start, sizeof start, 0, &(rv_error){""}) == RV_OK &&
           memcmp(start, "SIMPLE  =", sizeof start) == 0;
}

rv_status rv_hdu_refuse(const rv_file_window *file, const char *cause, rv_error *err)
{
    return rv_fail(err, RV_INPUT, "%s: %s. Fetch it again, or write it anew.", file->path, cause);
}

/* The bytes that a header declares for its data, or for one random group, or NaN. */
static double count_data_bytes(const rv_fits_cards *cards, bool has_groups)
{
    double n_axes = rv_fits_card_number(cards, "NAXIS", NAN), count = n_axes > 0;
    if (!(n_axes >= 0 && n_axes <= 9))
        return NAN;
    for (int i = 1 + has_groups; i <= n_axes; i++) {
        double length = rv_fits_card_number(cards, rv_fits_key("NAXIS", i).text, NAN);
        count *= length >= 0 ? length : NAN;
    }
    double extra = rv_fits_card_number(cards, "PCOUNT", 0);
    return extra < 0 ? NAN : fabs(rv_fits_card_number(cards, "BITPIX", NAN)) / 8 * (count + extra);
}

rv_status rv_hdu_read(rv_hdu *hdu, rv_file_window *file, int64_t offset, rv_error *err)
{
    *hdu = (rv_hdu){0};
    int64_t most = RV_MIN(file->size - offset, offset ? MAX_EXTENSION_BYTES : MAX_PRIMARY_BYTES);
    RV_TRY(rv_fits_read_cards(&hdu->cards, file->fd, file->path, offset, most, err));
    if (!hdu->cards.text)
        return rv_hdu_refuse(file, "a header has no end", err);
    hdu->data_offset = offset + (int64_t)hdu->cards.size;
    bool has_groups = offset == 0 && rv_fits_card_is(&hdu->cards, "GROUPS", "T") &&
                      rv_fits_card_number(&hdu->cards, "NAXIS", 0) > 1;
    double n_groups = has_groups ? rv_fits_card_number(&hdu->cards, "GCOUNT", NAN) : 1;
    double group_bytes = count_data_bytes(&hdu->cards, has_groups), bytes = n_groups * group_bytes;
    if (!(bytes >= 0))
        return rv_hdu_refuse(file, "a header does not give the size of its data", err);
    if (bytes > (double)(file->size - hdu->data_offset))
        return rv_hdu_refuse(file, "it is shorter than its headers say", err);
    hdu->end = hdu->data_offset + rv_fits_padded((int64_t)bytes);

    double width = has_groups ? group_bytes : rv_fits_card_number(&hdu->cards, "NAXIS1", 0),
           n_rows = has_groups ? n_groups : rv_fits_card_number(&hdu->cards, "NAXIS2", 0);
    if ((has_groups || rv_fits_card_is(&hdu->cards, "XTENSION", "BINTABLE")) && width >= 1 &&
        n_rows >= 1 && width * n_rows <= bytes) {
        hdu->row_bytes = (int64_t)width;
        hdu->n_rows = (int64_t)n_rows;
    }
    return RV_OK;
}

/* Has no `bytes` if the form is unknown. */
static rv_hdu_column parse_form(const char *form, int64_t offset)
{
    static const char types[] = "LXBAIJEKDCPMQ",
                      bytes[] = {1, 1, 1, 1, 2, 4, 4, 8, 8, 8, 8, 16, 16};
    char *type;
    int64_t repeat = strtoll(form, &type, 10);
    const char *known = *type ? strchr(types, *type) : NULL;
    if (!known || repeat < 0 || repeat > INT32_MAX)
        return (rv_hdu_column){0};
    repeat = type == form ? 1 : *type == 'X' ? rv_ceil_div(repeat, 8) : repeat;
    return (rv_hdu_column){offset, repeat, *type, bytes[known - types], 1, 0};
}

static bool is_among(const char *name, const char *names)
{
    for (size_t length; *names; names += length + (names[length] == '|')) {
        length = strcspn(names, "|");
        if (strlen(name) == length && strncasecmp(name, names, length) == 0)
            return true;
    }
    return false;
}

rv_hdu_column rv_hdu_find(const rv_hdu *hdu, const char *names, bool is_text)
{
    const rv_fits_cards *cards = &hdu->cards;
    int64_t offset = 0;
    for (int i = 1; i <= MAX_COLUMNS; i++) {
        char text[FLEN_VALUE];
        rv_fits_card_text(cards, rv_fits_key("TFORM", i).text, text);
        rv_hdu_column column = parse_form(text, offset);
        offset += column.repeat * column.bytes;
        if (column.bytes == 0 || offset > hdu->row_bytes)
            break;
        rv_fits_card_text(cards, rv_fits_key("TTYPE", i).text, text);
        if (!is_among(text, names) || !strchr(is_text ? "A" : "BIJKED", column.type))
            continue;
        column.scale = rv_fits_card_number(cards, rv_fits_key("TSCAL", i).text, 1);
        column.zero = rv_fits_card_number(cards, rv_fits_key("TZERO", i).text, 0);
        return column;
    }
    return (rv_hdu_column){0};
}

double rv_hdu_number(const rv_hdu_column *column, const uint8_t *cell, int64_t index)
{
    const uint8_t *bytes = cell + index * column->bytes;
    if (column->type == 'E' || column->type == 'D')
        return rv_fits_real_at(bytes, column->bytes) * column->scale + column->zero;
    double value = bytes[0] < 128 || column->type == 'B' ? 0 : -1;
    for (int i = 0; i < column->bytes; i++)
        value = 256 * value + bytes[i];
    return value * column->scale + column->zero;
}

void rv_hdu_text(const rv_hdu_column *column, const uint8_t *row, char *out, size_t size)
{
    char text[FLEN_CARD] = "";
    memcpy(text, row + column->offset, RV_MIN((size_t)column->repeat, sizeof text - 1));
    snprintf(out, size, "%s", rv_trim(text));
}
