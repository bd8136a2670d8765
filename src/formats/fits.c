#include "formats/fits.h"

#include "base/arith.h"
#include "base/infile.h"
#include "base/text.h"
#include "base/units.h"
#include "formats/sum.h"

#include <inttypes.h>
#include <malloc.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void rv_fits_create(rv_fits *fits)
{
    *fits = (rv_fits){0};
    fits_create_memfile(&fits->file, &fits->bytes, &fits->size, 0, realloc, &fits->status);
}

static rv_status read_whole(rv_fits *fits, int fd, const char *path, rv_error *err)
{
    static const char magic[] = "SIMPLE  =";
    fits->bytes = malloc(fits->size + 1);
    if (!fits->bytes)
        return rv_out_of_memory(err);
    RV_TRY(rv_infile_read(fd, path, fits->bytes, fits->size, 0, err));
    if (fits->size < sizeof magic || memcmp(fits->bytes, magic, sizeof magic - 1) != 0)
        return rv_fail(err, RV_INPUT, "%s: %s. Fetch it again, or unpack it.", path,
                       fits->size ? "not a FITS file" : "the file is empty");
    return RV_OK;
}

/* Whether the card is printable, and gives `key` a whole number from `low` to `high`. */
static bool card_counts(const char *bytes, const char *key, int64_t low, int64_t high)
{
    char card[RV_FITS_CARD + 1] = "";
    for (int i = 0; i < RV_FITS_CARD; i++) {
        card[i] = bytes[i];
        if (card[i] < ' ' || card[i] > '~')
            return false;
    }
    card[strcspn(card, "/")] = '\0';
    int64_t value;
    rv_error unused;
    return strncmp(card, key, strlen(key)) == 0 &&
           rv_parse_integer("", card + strlen(key), low, high, &value, &unused) == RV_OK;
}

/* If the cards that must open a table are malformed, cfitsio allocates by a count that it never
 * set. */
static bool tables_open_soundly(const rv_fits *fits)
{
    static const struct {
        const char *key;
        int64_t low, high;
    } cards[] = {
        {"BITPIX  = ", 8, 8},         {"NAXIS   = ", 2, 2},         {"NAXIS1  = ", 0, INT32_MAX},
        {"NAXIS2  = ", 0, INT32_MAX}, {"PCOUNT  = ", 0, INT32_MAX}, {"GCOUNT  = ", 1, 1},
        {"TFIELDS = ", 0, 999},
    };
    for (size_t at = 0; at < fits->size; at += RV_FITS_BLOCK) {
        const char *card = (const char *)fits->bytes + at;
        if (!memmem(card, RV_FITS_CARD, "XTENSION", 8) || !memmem(card, RV_FITS_CARD, "TABLE", 5))
            continue;
        if (memcmp(card, "XTENSION= 'BINTABLE'", 20) != 0 &&
            memcmp(card, "XTENSION= 'TABLE   '", 20) != 0)
            return false;
        for (int i = 0; i < RV_COUNT(cards); i++)
            if (!card_counts(card += RV_FITS_CARD, cards[i].key, cards[i].low, cards[i].high))
                return false;
    }
    return true;
}

rv_status rv_fits_load(rv_fits *fits, const char *path, int mode, int64_t max_bytes, rv_error *err)
{
    *fits = (rv_fits){0};
    int fd;
    int64_t size;
    RV_TRY(rv_infile_open(path, &fd, &size, err));
    fits->size = (size_t)size;
    rv_status st = size <= max_bytes
                       ? read_whole(fits, fd, path, err)
                       : rv_fail(err, RV_INPUT, "%s: larger than the limit of %s. Check the name.",
                                 path, rv_quantity_label((double)max_bytes, RV_BYTES).text);
    close(fd);
    RV_TRY(st);
    return rv_fits_open_bytes(fits, path, mode, err);
}

/* cfitsio would pad even a read-only file with zeros, to the size that its header claims. */
static void *keep_size(void *bytes, size_t size)
{
    return size <= malloc_usable_size(bytes) ? bytes : NULL;
}

rv_status rv_fits_open_bytes(rv_fits *fits, const char *path, int mode, rv_error *err)
{
    fits->size -= fits->size % RV_FITS_BLOCK; /* cfitsio reads whole blocks */
    if (fits->size == 0)
        fits->status = END_OF_FILE;
    else if (!tables_open_soundly(fits))
        fits->status = BAD_ORDER;
    size_t size = fits->size;
    fits_open_memfile(&fits->file, "memory", mode, &fits->bytes, &fits->size, 0,
                      mode == READONLY ? keep_size : realloc, &fits->status);
    if (mode == READONLY && fits->size > size)
        fits->status = END_OF_FILE;
    return rv_fits_check(fits, RV_INPUT, path, "read its header", err);
}

rv_status rv_fits_check_whole(rv_fits *fits, const char *path, rv_error *err)
{
    LONGLONG end = 0;
    size_t size = fits->size;
    for (int hdu = 1; !fits->status && end >= 0 && (size_t)end < size; hdu++) {
        if (fits_movabs_hdu(fits->file, hdu, NULL, &fits->status) == 0)
            fits_get_hduaddrll(fits->file, NULL, NULL, &end, &fits->status);
    }
    if (!fits->status && (size_t)end != size)
        fits->status = END_OF_FILE;
    fits_movabs_hdu(fits->file, 1, NULL, &fits->status);
    return rv_fits_check(fits, RV_INPUT, path, "read it to its end", err);
}

void rv_fits_set_integer(rv_fits *fits, const char *key, int64_t value, const char *comment)
{
    fits_update_key_lng(fits->file, key, value, comment, &fits->status);
}

void rv_fits_set_real(rv_fits *fits, const char *key, double value, const char *comment)
{
    enum { SIGNIFICANT_DIGITS = -15 };
    fits_update_key_dbl(fits->file, key, value, SIGNIFICANT_DIGITS, comment, &fits->status);
}

void rv_fits_set_text(rv_fits *fits, const char *key, const char *value, const char *comment)
{
    fits_update_key_longstr(fits->file, key, value, comment, &fits->status);
}

void rv_fits_set_short_text(rv_fits *fits, const char *key, const char *value)
{
    char *printable = rv_printable(value);
    if (printable)
        fits_update_key_str(fits->file, key, printable, NULL, &fits->status);
    else
        fits->status = MEMORY_ALLOCATION;
    free(printable);
}

rv_label rv_fits_key(const char *root, int index)
{
    rv_label key;
    snprintf(key.text, sizeof key.text, "%s%d", root, index);
    return key;
}

void rv_fits_add_table(rv_fits *fits, const char *name, const rv_fits_column *columns,
                       int n_columns)
{
    char *names[RV_FITS_MAX_COLUMNS], *forms[RV_FITS_MAX_COLUMNS], *units[RV_FITS_MAX_COLUMNS];
    rv_label labels[RV_FITS_MAX_COLUMNS];
    assert(n_columns <= RV_FITS_MAX_COLUMNS);
    for (int i = 0; i < n_columns; i++) {
        snprintf(labels[i].text, sizeof labels[i].text, "%d%c", columns[i].repeat, columns[i].type);
        names[i] = (char *)columns[i].name;
        forms[i] = labels[i].text;
        units[i] = (char *)columns[i].unit;
    }
    fits_create_tbl(fits->file, BINARY_TBL, 0, n_columns, names, forms, units, name, &fits->status);
    rv_fits_reserve_sums(fits);
}

static int find_column(rv_fits *fits, const char *name)
{
    int column = 0;
    fits_get_colnum(fits->file, CASESEN, (char *)name, &column, &fits->status);
    return column;
}

void rv_fits_put_numbers(rv_fits *fits, const char *column, int row, int first, int count,
                         const double *values)
{
    fits_write_col_dbl(fits->file, find_column(fits, column), row + 1, first + 1, count,
                       (double *)values, &fits->status);
}

void rv_fits_put_number(rv_fits *fits, const char *column, int row, double value)
{
    rv_fits_put_numbers(fits, column, row, 0, 1, &value);
}

void rv_fits_put_text(rv_fits *fits, const char *column, int row, const char *text)
{
    fits_write_col_str(fits->file, find_column(fits, column), row + 1, 1, 1,
                       (char *[]){(char *)text}, &fits->status);
}

char *rv_fits_into_extensions(rv_fits *fits, size_t *size)
{
    rv_fits_finish_sealed(fits);
    *size = fits->size - RV_FITS_BLOCK; /* cfitsio put an empty primary header first */
    char *tables = fits->status ? NULL : malloc(*size);
    if (tables)
        memcpy(tables, (char *)fits->bytes + RV_FITS_BLOCK, *size);
    rv_fits_free(fits);
    return tables;
}

int64_t rv_fits_padded(int64_t bytes)
{
    return rv_ceil_div(bytes, RV_FITS_BLOCK) * RV_FITS_BLOCK;
}

rv_status rv_fits_pad(rv_outfile *file, int64_t end, rv_error *err)
{
    static const char zeros[RV_FITS_BLOCK];
    return rv_outfile_write(file, zeros, (size_t)(rv_fits_padded(end) - end), end, err);
}

void rv_fits_set_losses(rv_fits *fits, const rv_tally *tally)
{
    rv_fits_set_integer(fits, "NSAMPLES", (int64_t)tally->total, "input samples, in all bands");
    for (int cause = 0; cause < RV_N_LOSS_CAUSES; cause++) {
        char comment[FLEN_COMMENT];
        snprintf(comment, sizeof comment, "lost: %s", rv_loss_cause_name((rv_loss_cause)cause));
        rv_fits_set_integer(fits, rv_fits_key("NLOST", cause + 1).text, (int64_t)tally->lost[cause],
                            comment);
    }
}

void rv_fits_add_history(rv_fits *fits, const json_t *record)
{
    static const char escaped_space[] = "\\u0020"; /* readers trim spaces off a card */
    char *json = json_dumps(record, JSON_COMPACT | JSON_ENSURE_ASCII);
    char *text = json ? calloc(strlen(json) + 1, sizeof escaped_space) : NULL, *end = text;
    for (const char *c = json; text && *c; c++) {
        /* A space between two other characters of one card is safe. */
        size_t column = (size_t)(end - text) % (RV_FITS_CARD - 8);
        if (*c == ' ' && (column == 0 || column == RV_FITS_CARD - 9))
            end = stpcpy(end, escaped_space);
        else
            *end++ = *c;
    }
    if (text)
        fits_write_history(fits->file, text, &fits->status);
    else
        fits->status = MEMORY_ALLOCATION;
    free(text);
    free(json);
}

void rv_fits_reserve_sums(rv_fits *fits)
{
    fits_update_key_str(fits->file, "CHECKSUM", "0", NULL, &fits->status);
    fits_update_key_str(fits->file, "DATASUM", "0", NULL, &fits->status);
}

void rv_fits_reserve_primary_sums(rv_fits *fits, int64_t n_extensions)
{
    rv_fits_set_integer(fits, "NEXTEND", n_extensions, "HDUs after this one");
    rv_fits_reserve_sums(fits);
}

char *rv_fits_header_bytes(rv_fits *fits, size_t *size)
{
    char *cards = NULL, *padded = NULL;
    int n_cards;
    if (fits_hdr2str(fits->file, 0, NULL, 0, &cards, &n_cards, &fits->status) == 0) {
        size_t length = strlen(cards);
        *size = (size_t)rv_fits_padded((int64_t)length);
        padded = malloc(*size);
        if (padded)
            memset(mempcpy(padded, cards, length), ' ', *size - length);
        else
            fits->status = MEMORY_ALLOCATION;
    }
    free(cards);
    return padded;
}

void rv_fits_finish(rv_fits *fits)
{
    int n_hdus = 0;
    LONGLONG end = 0;
    fits_flush_file(fits->file, &fits->status);
    fits_get_num_hdus(fits->file, &n_hdus, &fits->status);
    fits_movabs_hdu(fits->file, n_hdus, NULL, &fits->status);
    if (fits->status)
        return;
    fits_get_hduaddrll(fits->file, NULL, NULL, &end, &fits->status);
    fits_close_file(fits->file, &fits->status);
    fits->file = NULL;
    fits->size = RV_MIN(fits->size, (size_t)end);
}

void rv_fits_finish_sealed(rv_fits *fits)
{
    int n_hdus = 0;
    fits_get_num_hdus(fits->file, &n_hdus, &fits->status);
    LONGLONG(*places)[3] = calloc((size_t)n_hdus + 1, sizeof *places); /* header, data, end */
    if (!places)
        fits->status = MEMORY_ALLOCATION;
    for (int i = 0; places && i < n_hdus; i++) {
        fits_movabs_hdu(fits->file, i + 1, NULL, &fits->status);
        rv_fits_reserve_sums(fits);
        fits_flush_file(fits->file, &fits->status);
        if (!fits->status)
            fits_get_hduaddrll(fits->file, &places[i][0], &places[i][1], &places[i][2],
                               &fits->status);
    }
    rv_fits_finish(fits);
    for (int i = 0; places && !fits->status && i < n_hdus; i++) {
        char *bytes = fits->bytes;
        const LONGLONG *at = places[i];
        rv_fits_seal(&(rv_fits_cards){bytes + at[0], (size_t)(at[1] - at[0])},
                     rv_sum_of(bytes + at[1], (size_t)(at[2] - at[1]), 0));
    }
    free(places);
}

char *rv_fits_find_card(const rv_fits_cards *cards, const char *start)
{
    size_t length = strlen(start);
    for (size_t at = 0; at < cards->size; at += RV_FITS_CARD)
        if (memcmp(cards->text + at, start, length) == 0)
            return cards->text + at;
    return NULL;
}

static char *card_of(const rv_fits_cards *cards, const char *key)
{
    char start[FLEN_CARD];
    snprintf(start, sizeof start, "%-8.8s=", key);
    return rv_fits_find_card(cards, start);
}

void rv_fits_patch_card(const rv_fits_cards *cards, const char *key, int64_t value)
{
    enum { VALUE_COLUMN = 10, VALUE_WIDTH = 20 };
    char digits[VALUE_WIDTH + 1], *card = card_of(cards, key);
    snprintf(digits, sizeof digits, "%*" PRId64, VALUE_WIDTH, value);
    if (card)
        memcpy(card + VALUE_COLUMN, digits, VALUE_WIDTH);
}

void rv_fits_patch_losses(const rv_fits_cards *cards, const rv_tally *tally)
{
    rv_fits_patch_card(cards, "NSAMPLES", (int64_t)tally->total);
    for (int cause = 0; cause < RV_N_LOSS_CAUSES; cause++)
        rv_fits_patch_card(cards, rv_fits_key("NLOST", cause + 1).text,
                           (int64_t)tally->lost[cause]);
}

static void put_sum(const rv_fits_cards *cards, const char *key, const char *value)
{
    char text[FLEN_CARD], *card = card_of(cards, key);
    int length = snprintf(text, sizeof text, "%-8s= '%-16.16s'   / " RV_FITS_SUM_NOTE, key, value);
    if (card)
        memcpy(memset(card, ' ', RV_FITS_CARD), text, (size_t)length);
}

void rv_fits_seal(const rv_fits_cards *cards, uint32_t data_sum)
{
    char text[FLEN_VALUE];
    snprintf(text, sizeof text, "%" PRIu32, data_sum);
    put_sum(cards, "DATASUM", text);
    put_sum(cards, "CHECKSUM", "0000000000000000");
    fits_encode_chksum(rv_sum_add(data_sum, rv_sum_of(cards->text, cards->size, 0)), true, text);
    put_sum(cards, "CHECKSUM", text);
}

rv_fits_cards rv_fits_extend_history(const rv_fits_cards *old, const char *end, const char *note,
                                     const json_t *record)
{
    rv_fits fits;
    rv_fits_cards added = {0}, header = {0};
    rv_fits_create(&fits);
    fits_create_img(fits.file, BYTE_IMG, 0, NULL, &fits.status);
    if (note)
        fits_write_history(fits.file, note, &fits.status);
    rv_fits_add_history(&fits, record);
    added.text = rv_fits_header_bytes(&fits, &added.size);
    rv_fits_free(&fits);
    if (!added.text)
        return header;
    const char *first = rv_fits_find_card(&added, "HISTORY ");
    size_t n_kept = (size_t)(end - old->text),
           n_added = (size_t)(rv_fits_find_card(&added, "END     ") - first) + RV_FITS_CARD;
    header.size = (size_t)rv_fits_padded((int64_t)(n_kept + n_added));
    if ((header.text = malloc(header.size)))
        memcpy(mempcpy(memset(header.text, ' ', header.size), old->text, n_kept), first, n_added);
    free(added.text);
    return header;
}

rv_status rv_fits_read_cards(rv_fits_cards *cards, int fd, const char *path, int64_t offset,
                             int64_t most, rv_error *err)
{
    *cards = (rv_fits_cards){0};
    int64_t size = 0;
    for (bool ended = false; !ended; size += RV_FITS_BLOCK) {
        char block[RV_FITS_BLOCK];
        if (size + RV_FITS_BLOCK > most)
            return RV_OK;
        RV_TRY(rv_infile_read(fd, path, block, sizeof block, offset + size, err));
        for (const char *card = block; card < block + sizeof block; card += RV_FITS_CARD)
            ended |= memcmp(card, "END     ", 8) == 0;
    }
    if (!(cards->text = calloc((size_t)size, 1)))
        return rv_out_of_memory(err);
    cards->size = (size_t)size;
    return rv_infile_read(fd, path, cards->text, cards->size, offset, err);
}

void rv_fits_card_text(const rv_fits_cards *cards, const char *key, char out[FLEN_VALUE])
{
    char card[FLEN_CARD] = "", value[FLEN_CARD] = "", comment[FLEN_CARD];
    const char *found = card_of(cards, key);
    if (found)
        memcpy(card, found, RV_FITS_CARD);
    fits_parse_value(card, value, comment, &(int){0});
    char *text = value + (*value == '\'');
    text[strcspn(text, "'")] = '\0';
    snprintf(out, FLEN_VALUE, "%s", rv_trim(text));
}

bool rv_fits_card_is(const rv_fits_cards *cards, const char *key, const char *value)
{
    char text[FLEN_VALUE];
    rv_fits_card_text(cards, key, text);
    return strcasecmp(text, value) == 0;
}

double rv_fits_card_number(const rv_fits_cards *cards, const char *key, double otherwise)
{
    char text[FLEN_VALUE], *end;
    rv_fits_card_text(cards, key, text);
    if ((end = strchr(text, 'D'))) /* Fortran's exponent */
        *end = 'E';
    double value = strtod(text, &end);
    return end != text && !*end && isfinite(value) ? value : otherwise;
}

rv_status rv_fits_check(const rv_fits *fits, rv_status kind, const char *path, const char *action,
                        rv_error *err)
{
    if (fits->status == 0)
        return RV_OK;
    bool wanted_memory = fits->status == MEMORY_ALLOCATION; /* of input, see keep_size() */
    if (wanted_memory && kind != RV_INPUT)
        return rv_out_of_memory(err);
    char cause[FLEN_STATUS];
    fits_get_errstatus(wanted_memory ? END_OF_FILE : fits->status, cause);
    return rv_fail(err, kind, "%s: cannot %s: %s.%s", path, action, cause,
                   kind == RV_INPUT ? " It may be cut short or damaged: fetch it again." : "");
}

void rv_fits_free(rv_fits *fits)
{
    /* With an error set, closing does not first pad out a data unit that nobody wrote. */
    int status = WRITE_ERROR;
    if (fits->file)
        fits_close_file(fits->file, &status);
    free(fits->bytes);
    *fits = (rv_fits){0};
}
