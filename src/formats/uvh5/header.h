/* The /Header group of a UVH5 file. */
#ifndef RV_FORMATS_UVH5_HEADER_H
#define RV_FORMATS_UVH5_HEADER_H

#include "formats/uvh5/h5.h"
#include "obs/sink.h"
#include "sky/geometry.h"

enum { RV_UVH5_REALS = 4 }; /* the time, and the apparent RA, declination and position angle */

/* The datasets with an element for each baseline and time, which are written as tiles come. */
typedef struct {
    const rv_output *output;
    rv_tracker tracker;
    hid_t varying[RV_UVH5_REALS], uvw, antenna[2];
    int n_varying;
    size_t n_baselines;

    /* For the rows of one tile. The last of `reals` is uvw. */
    double *reals[RV_UVH5_REALS + 1];
    int32_t *numbers[2];
} rv_uvh5_rows;

enum { RV_UVH5_ROW_BYTES = (RV_UVH5_REALS + 3) * 8 + 2 * 4 }; /* in those datasets, at most */

/* Writes what is known at the start. Free `rows` even on failure. */
void rv_uvh5_begin_header(rv_h5 *h5, rv_uvh5_rows *rows, const rv_output *output);

void rv_uvh5_write_rows(rv_h5 *h5, rv_uvh5_rows *rows, int64_t first_integration,
                        int n_integrations);

/* Writes the history, which includes the losses. */
void rv_uvh5_end_header(rv_h5 *h5, const rv_output *output, const rv_tally *tally);

void rv_uvh5_rows_free(rv_uvh5_rows *rows);

/* Steps shorter than this may share a Julian date, which resolves 40 microseconds. */
#define RV_UVH5_SHORTEST_DISTINCT_S 41e-6

#endif
