/* The tables of formats. A new format is a folder beside this file and a row in formats.c. */
#ifndef RV_FORMATS_FORMATS_H
#define RV_FORMATS_FORMATS_H

#include "obs/sink.h"
#include "obs/source.h"

/* Recognises the inputs, unless the options name their format, and opens them. `inputs` must
 * outlive the source. Close `*out` even on failure. */
rv_status rv_source_open(rv_source **out, const rv_inputs *inputs, const rv_source_options *options,
                         rv_notes *notes, rv_error *err);

/* The format called `name`, or if that is NULL, the one that the extension of `path` names. */
rv_status rv_output_format_find(const rv_output_format **out, const char *name, const char *path,
                                rv_error *err);

#endif
