/* All of a UVFITS file but its visibilities: the primary header, the parameters that open each
 * row, and the tables. */
#ifndef RV_FORMATS_UVFITS_HEADER_H
#define RV_FORMATS_UVFITS_HEADER_H

#include "formats/aips.h"
#include "formats/part.h"

int rv_uvfits_n_parameters(const rv_output *output);

/* The parameters of antennas a <= b of the axes, as they are stored. */
void rv_uvfits_parameters(const rv_aspect *aspect, int a, int b, uint32_t *out);

/* These give new bytes in whole blocks, or NULL without memory. The size of the first does not
 * depend on `tally`, nor that of the second on which of an output's windows it is. */
char *rv_uvfits_primary_header(const rv_output *output, const rv_aips_window *window,
                               const rv_part *part, int64_t n_rows, const rv_tally *tally,
                               size_t *size);
char *rv_uvfits_tables(const rv_output *output, const rv_aips_window *window, size_t *size);

#endif
