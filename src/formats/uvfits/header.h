/* All of a UVFITS file but its visibilities: the primary header, the parameters that open each
 * row, and the antenna table. */
#ifndef RV_FORMATS_UVFITS_HEADER_H
#define RV_FORMATS_UVFITS_HEADER_H

#include "obs/sink.h"
#include "sky/geometry.h"

enum { RV_UVFITS_MAX_PARAMETERS = 9 };

/* NOSTA counts from 1, as BASELINE needs. This column keeps the telescope's own numbers. */
#define RV_UVFITS_NUMBER_COLUMN "ANTID"

/* The channels of one file, which are equal and adjacent. They are numbered as in a tile. */
typedef struct {
    int first_chan, n_chans;
    double first_hz, width_hz;
} rv_uvfits_window;

/* Makes the parameters of rows, for one thread. */
typedef struct {
    const rv_output *output;
    rv_tracker tracker;
    int64_t integration; /* of what follows */
    float date[2];
    double uvw_s[RV_MAX_INPUTS][3];
} rv_uvfits_rows;

int rv_uvfits_n_parameters(const rv_axes *axes);

void rv_uvfits_rows_init(rv_uvfits_rows *rows, const rv_output *output);

/* The parameters of antennas a <= b of the axes. Quick while `integration` stays the same. */
void rv_uvfits_parameters(rv_uvfits_rows *rows, int64_t integration, int a, int b, float *out);

/* These give new bytes in whole blocks, or NULL without memory. Their size depends on neither
 * `window` nor `tally`. */
char *rv_uvfits_primary_header(const rv_output *output, const rv_uvfits_window *window,
                               const rv_tally *tally, size_t *size);
char *rv_uvfits_antenna_table(const rv_output *output, const rv_uvfits_window *window,
                              size_t *size);

#endif
