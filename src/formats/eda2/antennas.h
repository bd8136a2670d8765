/* A station's antenna_locations.txt. */
#ifndef RV_FORMATS_EDA2_ANTENNAS_H
#define RV_FORMATS_EDA2_ANTENNAS_H

#include "obs/obs.h"

/* Reads lines of "NAME EAST NORTH UP", or "INDEX NAME EAST NORTH UP FLAGGED". Antenna i has the
 * number i. The caller frees `*antennas`, even on failure. */
rv_status rv_eda2_read_antennas(const char *path, rv_antenna **antennas, int *n_antennas,
                                rv_error *err);

#endif
