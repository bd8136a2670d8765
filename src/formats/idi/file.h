/* A FITS-IDI file that is open for reading. */
#ifndef RV_FORMATS_IDI_FILE_H
#define RV_FORMATS_IDI_FILE_H

#include "formats/hdu.h"
#include "obs/table.h"

enum { RV_IDI_AHEAD_BYTES = 256 << 10 }; /* read with a short row */

/* The columns of UV_DATA that are read. */
enum {
    RV_IDI_UU,
    RV_IDI_VV,
    RV_IDI_WW,
    RV_IDI_DATE,
    RV_IDI_BASELINE,
    RV_IDI_TIME, /* from here on they may be absent */
    RV_IDI_SOURCE,
    RV_IDI_INTTIM,
    RV_IDI_WEIGHT, /* and from here on they are not parameters */
    RV_IDI_FLUX,
    RV_IDI_N_COLUMNS
};

/* One of the UV_DATA tables, which are all of one layout. */
typedef struct {
    int64_t first_row, offset;
} rv_idi_segment;

typedef struct {
    rv_table table; /* all but `ops` */
    rv_file_window window, weight_window;
    rv_hdu primary, data; /* the second is the first UV_DATA table */
    rv_idi_segment *segments;
    size_t n_segments;

    rv_hdu_column columns[RV_IDI_N_COLUMNS];
    int n_parts, band_chans;                          /* of a value, and of a band */
    int64_t product_stride, chan_stride, band_stride; /* in FLUX */
    bool weighs_chans;                                /* WEIGHT does, rather than bands */
    double weighting;  /* 0, or values were multiplied by this and by their weights */
    double ahead_days; /* by which its times are ahead of UTC */

    int32_t *own_numbers; /* for each of the table's antennas: the telescope's number for it */
} rv_idi_file;

/* `path` must outlive `file`. Close it even on failure. */
rv_status rv_idi_file_open(rv_idi_file *file, const char *path, rv_error *err);
void rv_idi_file_close(rv_idi_file *file);

#endif
