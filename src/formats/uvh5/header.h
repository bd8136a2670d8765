/* The /Header group of a UVH5 file. */
#ifndef RV_FORMATS_UVH5_HEADER_H
#define RV_FORMATS_UVH5_HEADER_H

#include "formats/aspect.h"
#include "formats/order.h"
#include "formats/uvh5/h5.h"

/* A job's first piece has this group, with the whole's version of each item of /Header that sums up
 * all rows or lists all channels. */
#define RV_UVH5_JOB "Job"

enum { RV_UVH5_REALS = 4 };   /* the time, and the apparent RA, declination and position angle */
enum { RV_UVH5_NUMBERS = 4 }; /* of the two antennas, the source and the scan */

/* The datasets with an element for each baseline and time, which are written as tiles come. */
typedef struct {
    const rv_output *output;
    const rv_row_order *order;
    rv_aspect aspect;
    hid_t varying[RV_UVH5_REALS], uvw, numbered[RV_UVH5_NUMBERS];
    int n_varying, n_numbered;

    /* For the rows of one tile. The last of `reals` is uvw. */
    double *reals[RV_UVH5_REALS + 1];
    int32_t *numbers[RV_UVH5_NUMBERS];
} rv_uvh5_rows;

/* Of a row in those datasets, at most. */
size_t rv_uvh5_row_bytes(const rv_axes *axes);

/* Writes what is known at the start. Free `rows` even on failure. */
void rv_uvh5_begin_header(rv_h5 *h5, rv_uvh5_rows *rows, const rv_output *output,
                          const rv_row_order *order);

void rv_uvh5_write_rows(rv_h5 *h5, rv_uvh5_rows *rows, int64_t first_integration,
                        int n_integrations);

/* Writes the history, which includes the losses. */
void rv_uvh5_end_header(rv_h5 *h5, const rv_output *output, const rv_tally *tally);

void rv_uvh5_rows_free(rv_uvh5_rows *rows);

/* Steps shorter than this may share a Julian date, which resolves 40 microseconds. */
#define RV_UVH5_SHORTEST_DISTINCT_S 41e-6

#endif
