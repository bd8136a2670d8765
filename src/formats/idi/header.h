/* All of a FITS-IDI file but the rows of its two long tables, PHASE-CAL and then UV_DATA. */
#ifndef RV_FORMATS_IDI_HEADER_H
#define RV_FORMATS_IDI_HEADER_H

#include "formats/aips.h"

typedef struct {
    const rv_output *output;
    rv_aips_window window; /* an IF is what this format calls a band */
    int64_t n_rows, n_tone_rows;
} rv_idi_contents;

/* In the order of the file. The rows of each of the last two follow it. */
typedef enum {
    RV_IDI_PRIMARY,
    RV_IDI_SHORT_TABLES,
    RV_IDI_TONES_HEADER,
    RV_IDI_DATA_HEADER,
    RV_IDI_N_PARTS
} rv_idi_part;

/* New bytes in whole blocks, or NULL without memory. Their size does not depend on `tally`. */
char *rv_idi_part_bytes(const rv_idi_contents *contents, rv_idi_part part, const rv_tally *tally,
                        size_t *size);

#endif
