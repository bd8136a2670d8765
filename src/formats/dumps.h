/* Finds the dumps of a file that has a row for each baseline and time, in any order. Only a fixed
 * number of rows are held: a file that is not in order of time is walked again for each part. */
#ifndef RV_FORMATS_DUMPS_H
#define RV_FORMATS_DUMPS_H

#include "obs/table.h"
#include "obs/visibilities.h"

enum { RV_ROWS_AT_ONCE = 4096, RV_MAX_LISTED_ANTENNAS = 1 << 16 };

typedef struct {
    double jd;
    int64_t row;
    int32_t numbers[2]; /* of its antennas */
} rv_listed_row;

/* A row of the present dump, with its antennas as indices into the reader's. */
typedef struct {
    int64_t row;
    int first, second;
} rv_dump_row;

/* Set the first three members and zero the rest. */
typedef struct {
    rv_vis_reader *reader;
    int64_t n_rows;

    /* Reads at most RV_ROWS_AT_ONCE rows as they lie in the file. */
    rv_status (*list)(rv_vis_reader *reader, int64_t first, size_t count, rv_listed_row *out,
                      rv_error *err);

    rv_dump_row *rows; /* in the order of the file */
    size_t n_dump_rows;

    struct rv_listed_antenna *listed; /* in order of number */
    size_t n_listed;
    bool *seen; /* for each pair of antennas, in this dump */
    bool is_sorted;
    rv_listed_row *held, last;
    size_t n_held, next;
    int64_t n_taken;
} rv_dumps;

/* Describes the reader from a table, which must outlive it, and checks its products. */
rv_status rv_dumps_take_table(rv_dumps *dumps, const rv_table *table, rv_error *err);

/* From the keyword RAWSUMS, which is negative if it is absent. */
static inline rv_vis_scale rv_scale_of(double raw_sums)
{
    return raw_sums < 0 ? RV_SCALE_UNKNOWN : raw_sums > 0 ? RV_SCALE_SUMS : RV_SCALE_MEANS;
}

/* Checks every row. Of the `n_listed` numbers in the reader's `antennas`, keeps those that have
 * data, in their order, and sets its `n_antennas`. */
rv_status rv_dumps_survey(rv_dumps *dumps, size_t n_listed, rv_error *err);

/* Moves `rows` and the reader's `dump` on, leaving that without a time stamp, or sets `ended`. */
rv_status rv_dumps_next(rv_dumps *dumps, rv_error *err);

/* Fails unless AIPS's `code` is that of a product of two feeds. */
rv_status rv_dumps_check_product(const rv_dumps *dumps, int64_t code, rv_error *err);

/* The rv_vis_index of such a product. If first > second, its value must be conjugated. */
size_t rv_dump_row_place(const rv_dump_row *row, int code);

void rv_dumps_free(rv_dumps *dumps);

#endif
