/* cfitsio, working on memory only. Names never reach it, so it cannot read them as filters, and
 * files get the same checks and the same safe commit as any other. */
#ifndef RV_FORMATS_FITS_H
#define RV_FORMATS_FITS_H

#include "base/error.h"
#include "base/outfile.h"
#include "obs/sink.h"

#include <endian.h>
#include <fitsio.h>
#include <jansson.h>
#include <stdint.h>
#include <string.h>

enum { RV_FITS_BLOCK = 2880, RV_FITS_CARD = 80 };

/* Must not move while open. cfitsio calls do nothing once `status` is set, so a run of them needs
 * only one check. */
typedef struct {
    fitsfile *file;
    int status;
    void *bytes;
    size_t size;
} rv_fits;

/* Starts an empty file. */
void rv_fits_create(rv_fits *fits);

/* Opens what the caller put in `bytes` and `size`, which came from malloc and from `path`. */
rv_status rv_fits_open_bytes(rv_fits *fits, const char *path, int mode, rv_error *err);

/* Opens a private copy of a file. Refuses one above `max_bytes`. `mode` is
 * READONLY, or READWRITE for a file that is known to be whole: cfitsio grows a writable one to
 * whatever size a header claims. */
rv_status rv_fits_load(rv_fits *fits, const char *path, int mode, int64_t max_bytes, rv_error *err);

/* Fails unless every HDU of a loaded file is all there. Leaves the first one current. */
rv_status rv_fits_check_whole(rv_fits *fits, const char *path, rv_error *err);

/* These add a key to the current header, or replace its value. `comment` may be NULL. */
void rv_fits_set_integer(rv_fits *fits, const char *key, int64_t value, const char *comment);
void rv_fits_set_real(rv_fits *fits, const char *key, double value, const char *comment);
void rv_fits_set_text(rv_fits *fits, const char *key, const char *value, const char *comment);

/* Without the LONGSTRN convention, which AIPS does not know: the value is made printable and cut to
 * one card. */
void rv_fits_set_short_text(rv_fits *fits, const char *key, const char *value);

/* Such as CTYPE3. */
rv_label rv_fits_key(const char *root, int index);

typedef struct {
    const char *name;
    int repeat;
    char type; /* as in TFORM */
    const char *unit;
} rv_fits_column;

enum { RV_FITS_MAX_COLUMNS = 32 };

/* Appends a binary table without rows. */
void rv_fits_add_table(rv_fits *fits, const char *name, const rv_fits_column *columns,
                       int n_columns);

/* These set cells of the current table, counting rows and a cell's elements from 0. */
void rv_fits_put_numbers(rv_fits *fits, const char *column, int row, int first, int count,
                         const double *values);
void rv_fits_put_number(rv_fits *fits, const char *column, int row, double value);
void rv_fits_put_text(rv_fits *fits, const char *column, int row, const char *text);

/* Frees a file that only had tables added, and gives a new copy of those, sealed, or NULL. */
char *rv_fits_into_extensions(rv_fits *fits, size_t *size);

/* Up to whole blocks. */
int64_t rv_fits_padded(int64_t bytes);

/* Fills the rest of the block in which data end. */
rv_status rv_fits_pad(rv_outfile *file, int64_t end, rv_error *err);

/* Sets NSAMPLES, and NLOSTn for every cause. */
void rv_fits_set_losses(rv_fits *fits, const rv_tally *tally);

/* Writes `record` into HISTORY cards as ASCII JSON without white space, so that joining the cards
 * gives it back. */
void rv_fits_add_history(rv_fits *fits, const json_t *record);

/* Makes room for CHECKSUM and DATASUM in the current header. Every table has it. */
void rv_fits_reserve_sums(rv_fits *fits);

/* Also sets NEXTEND, by which a file that ends too soon is known. */
void rv_fits_reserve_primary_sums(rv_fits *fits, int64_t n_extensions);

/* A new copy of the current header, padded to whole blocks, or NULL. */
char *rv_fits_header_bytes(rv_fits *fits, size_t *size);

/* Closes the file, leaving it in `bytes` and `size`. */
void rv_fits_finish(rv_fits *fits);

/* The same, with checksums in every HDU. */
void rv_fits_finish_sealed(rv_fits *fits);

/* A header as it lies in a file, for one that is too large to be loaded. */
typedef struct {
    char *text;
    size_t size;
} rv_fits_cards;

/* Reads the header at `offset` into new memory. `text` is NULL if it has no end in `most` bytes. */
rv_status rv_fits_read_cards(rv_fits_cards *cards, int fd, const char *path, int64_t offset,
                             int64_t most, rv_error *err);

/* The first card that starts with `start`, or NULL. */
char *rv_fits_find_card(const rv_fits_cards *cards, const char *start);

/* Replaces the value of an integer key, if it is there. */
void rv_fits_patch_card(const rv_fits_cards *cards, const char *key, int64_t value);

/* The same for the keys of rv_fits_set_losses(). */
void rv_fits_patch_losses(const rv_fits_cards *cards, const rv_tally *tally);

#define RV_FITS_SUM_NOTE "summed by revis"

/* Sets whichever of CHECKSUM and DATASUM a finished header has. */
void rv_fits_seal(const rv_fits_cards *cards, uint32_t data_sum);

/* A new header, whose `text` is NULL without memory: the cards of `old` that come before `end`, and
 * then a history of `note`, unless that is NULL, and `record`. */
rv_fits_cards rv_fits_extend_history(const rv_fits_cards *old, const char *end, const char *note,
                                     const json_t *record);

/* Without any quotes, or "" if there is no such key. */
void rv_fits_card_text(const rv_fits_cards *cards, const char *key, char out[FLEN_VALUE]);
bool rv_fits_card_is(const rv_fits_cards *cards, const char *key, const char *value);
double rv_fits_card_number(const rv_fits_cards *cards, const char *key, double otherwise);

/* A float as it is stored. */
static inline uint32_t rv_float_word(float value)
{
    uint32_t word;
    memcpy(&word, &value, sizeof word);
    return htobe32(word);
}

/* Gives the word after the two that it fills. */
static inline uint32_t *rv_put_double_words(uint32_t *out, double value)
{
    uint64_t words;
    memcpy(&words, &value, sizeof words);
    words = htobe64(words);
    return mempcpy(out, &words, sizeof words);
}

/* A stored number of 4 or 8 bytes. */
static inline double rv_fits_real_at(const uint8_t *bytes, int size)
{
    union {
        uint32_t narrow_bits;
        uint64_t wide_bits;
        float narrow;
        double wide;
    } word;
    if (size == sizeof word.narrow) {
        memcpy(&word, bytes, sizeof word.narrow);
        word.narrow_bits = be32toh(word.narrow_bits);
        return word.narrow;
    }
    memcpy(&word, bytes, sizeof word.wide);
    word.wide_bits = be64toh(word.wide_bits);
    return word.wide;
}

/* Turns a set `status` into the error "PATH: cannot ACTION: cause." */
rv_status rv_fits_check(const rv_fits *fits, rv_status kind, const char *path, const char *action,
                        rv_error *err);

void rv_fits_free(rv_fits *fits);

#endif
