/* Calibration solutions, from hyperdrive's FITS or from MWAOCAL files. They are corrections: a
 * calibrated visibility is G_a V_ab G_b^H. Antennas are in the order of the metafits. */
#ifndef RV_FORMATS_SOLUTIONS_H
#define RV_FORMATS_SOLUTIONS_H

#include "base/error.h"

#include <stdint.h>

typedef struct {
    int n_times, n_antennas, n_chans;

    /* [time][antenna][channel][XX, XY, YX, YY][re, im]. A matrix is finite, or else all NaN: there
     * is no solution, or it is flagged. */
    double *jones;

    double *freqs_hz; /* ascending centres; NULL if not given */

    /* [time], where each block gives way to the next, the last being infinity; NULL if the file
     * does not say. */
    double *ends_gps_s;

    char (*names)[48]; /* NULL if not given */
    int64_t obsid;     /* or 0 */
    int cables, geometry, digital_gains,
        passband; /* 1 corrected before solving, -1 not, 0 not said */
} rv_solutions;

/* Tells the formats apart by content. A failure leaves nothing to free. */
rv_status rv_solutions_read(rv_solutions *out, const char *path, rv_error *err);

/* Accepts a zeroed one, and leaves it so. */
void rv_solutions_free(rv_solutions *s);

#endif
