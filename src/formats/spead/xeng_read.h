/* Reads the visibilities in a capture of an X-engine's xeng_raw heaps. */
#ifndef RV_FORMATS_SPEAD_XENG_READ_H
#define RV_FORMATS_SPEAD_XENG_READ_H

#include "base/notes.h"
#include "formats/spead/xeng_order.h"

typedef struct {
    rv_xeng_kind kind;
    int n_antennas;            /* or 0 to work it out */
    const rv_vis_reader *like; /* data whose shape this probably has, or NULL */
} rv_xeng_reading;

/* `path` must outlive the reader. Free `*out`, unless it is NULL, even on failure. RV_USAGE means
 * that the number of antennas is needed, or cannot be right. */
rv_status rv_xeng_read_open(rv_vis_reader **out, const char *path, const rv_xeng_reading *options,
                            rv_notes *notes, rv_error *err);

#endif
