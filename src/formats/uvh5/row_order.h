/* The rows of a UVH5 file in order of time, whatever their order in the file. Only a fixed number
 * are held: a file in another order is walked again for each part. */
#ifndef RV_FORMATS_UVH5_ROW_ORDER_H
#define RV_FORMATS_UVH5_ROW_ORDER_H

#include "formats/uvh5/h5.h"

#include <stddef.h>

typedef struct {
    double jd;
    int64_t row;
    int32_t numbers[2]; /* of its antennas */
} rv_uvh5_row;

typedef struct {
    rv_h5 *h5; /* takes the failures */
    hid_t times, antennas[2];
    int64_t n_rows;
    bool is_sorted; /* set it if the file is known to be in order of time */

    rv_uvh5_row *held, last;
    size_t n_held, next;
    int64_t n_taken;
} rv_uvh5_order;

enum { RV_UVH5_ROWS_AT_ONCE = 4096 };

/* Reads up to RV_UVH5_ROWS_AT_ONCE rows as they lie in the file. Gives their number. */
size_t rv_uvh5_read_rows(const rv_uvh5_order *order, int64_t first, rv_uvh5_row *rows);

/* The earliest row not yet taken. NULL at the end, or on failure. */
const rv_uvh5_row *rv_uvh5_peek_row(rv_uvh5_order *order);

/* Moves past the row that rv_uvh5_peek_row gave. */
void rv_uvh5_take_row(rv_uvh5_order *order);

void rv_uvh5_order_free(rv_uvh5_order *order);

#endif
