/* The headers and binary tables of a FITS file, read where they lie. cfitsio is shown only memory,
 * and these files are too large for that. */
#ifndef RV_FORMATS_HDU_H
#define RV_FORMATS_HDU_H

#include "base/window.h"
#include "formats/fits.h"

typedef struct {
    rv_fits_cards cards;       /* release its `text` with free() */
    int64_t data_offset, end;  /* the second is where the next header starts */
    int64_t n_rows, row_bytes; /* 0 unless it is a binary table, or has random groups */
} rv_hdu;

/* Has a `repeat` of 0 if there is no such column. */
typedef struct {
    int64_t offset, repeat; /* in a row */
    char type;              /* as in TFORM */
    int bytes;              /* of an element */
    double scale, zero;
} rv_hdu_column;

/* Whether it starts as FITS does. */
bool rv_hdu_is_fits(const rv_file_window *file);

/* The error for a file that is not as it should be. */
rv_status rv_hdu_refuse(const rv_file_window *file, const char *cause, rv_error *err);

/* Reads the header at `offset`, and checks that its data are all there. */
rv_status rv_hdu_read(rv_hdu *hdu, rv_file_window *file, int64_t offset, rv_error *err);

/* The first column that holds text, or else numbers, and has one of `names`: a list such as
 * "SOURCE_ID|SOURCE". */
rv_hdu_column rv_hdu_find(const rv_hdu *hdu, const char *names, bool is_text);

/* Element `index` of a cell that starts at `cell`. */
double rv_hdu_number(const rv_hdu_column *column, const uint8_t *cell, int64_t index);

/* Copies a cell of a row, without the spaces around it. */
void rv_hdu_text(const rv_hdu_column *column, const uint8_t *row, char *out, size_t size);

#endif
