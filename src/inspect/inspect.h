/* What a recording holds. */
#ifndef RV_INSPECT_INSPECT_H
#define RV_INSPECT_INSPECT_H

#include "obs/source.h"

/* Makes a new object with the keys of revis-inspect(1). Reads a sample of the data. */
rv_status rv_inspect(json_t **facts, const rv_inputs *inputs, const rv_source_options *options,
                     rv_notes *notes, rv_error *err);

#endif
