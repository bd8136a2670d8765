/* What one file of a piece holds of its job, beyond the piece's place. Its record has this as
 * "part", for merging. */
#ifndef RV_FORMATS_PART_H
#define RV_FORMATS_PART_H

#include "formats/order.h"

enum { RV_ENDING_BYTES = 48 };

typedef struct {
    int first_chan, n_chans; /* among the job's */
    int band_chans;
    int file, n_files;            /* which of the job's files its values belong in */
    char ending[RV_ENDING_BYTES]; /* of that file's name, before the extension */
    double step_s;                /* of an integration */
    int tile_integrations;        /* of the job */
} rv_part;

/* That of an output which is one file, with all the channels of its axes. */
rv_part rv_part_of(const rv_output *output);

/* A new object: the record for one file of the output. If that is no piece and is several files,
 * it has their number as "n_output_files". */
json_t *rv_part_record(const rv_output *output, const rv_part *part);

/* Reads a piece's record. `scans` gets a new array for VLBI, in which `n_rows` counts the stations,
 * and is NULL otherwise. Free that even on failure. */
rv_status rv_part_read(rv_part *part, rv_ordered_scan **scans, int *n_scans, const json_t *record,
                       const char *path, rv_error *err);

#endif
