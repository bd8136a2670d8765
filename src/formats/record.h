/* The provenance that revis leaves in every output, read back. */
#ifndef RV_FORMATS_RECORD_H
#define RV_FORMATS_RECORD_H

#include "obs/sink.h"

/* Reads the record of a file of visibilities in any format that revis writes, from its headers
 * alone. It has "losses" whatever the format, as rv_tally_json() makes them, and `tally` gets them
 * too. `*record` is a new object, or NULL if the file is not an output of revis. */
rv_status rv_record_read(json_t **record, rv_tally *tally, const char *path, rv_error *err);

#endif
