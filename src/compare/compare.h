/* Compares two sets of visibilities, each a file of them or a capture of an X-engine's output. */
#ifndef RV_COMPARE_COMPARE_H
#define RV_COMPARE_COMPARE_H

#include "formats/spead/xeng_read.h"

typedef struct {
    const char *paths[2];
    rv_xeng_reading captures[2]; /* for the sides that are */
    double tolerance;            /* 0 for an exact comparison */
} rv_compare_options;

/* Gives RV_OK or RV_DIFFERENT with a new `*report`, and any other status without. It is an error
 * to have no value in common. */
rv_status rv_compare(json_t **report, const rv_compare_options *options, rv_notes *notes,
                     rv_error *err);

#endif
