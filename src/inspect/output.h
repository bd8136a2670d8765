/* What an output of revis holds, and where it came from. */
#ifndef RV_INSPECT_OUTPUT_H
#define RV_INSPECT_OUTPUT_H

#include "base/inputs.h"

#include <jansson.h>

/* Makes a new array, with the keys of revis-inspect(1) for each file of visibilities, from headers
 * alone. It is NULL if the inputs are a recording instead. */
rv_status rv_inspect_outputs(json_t **outputs, const rv_inputs *inputs, rv_error *err);

/* Whether a file is one to verify: all that are named, and any outputs in a directory. */
bool rv_inspect_verifies(const rv_input_file *file);

#endif
