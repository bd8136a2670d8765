/* The tables of formats. A new format is a folder beside this file and a row in formats.c. */
#ifndef RV_FORMATS_FORMATS_H
#define RV_FORMATS_FORMATS_H

#include "base/outfile.h"
#include "obs/sink.h"
#include "obs/source.h"
#include "obs/table.h"

/* Recognises the inputs, unless the options name their format, and opens them. `inputs` must
 * outlive the source. Close `*out` even on failure. */
rv_status rv_source_open(rv_source **out, const rv_inputs *inputs, const rv_source_options *options,
                         rv_notes *notes, rv_error *err);

/* The format called `name`, or if that is NULL, the one that the extension of `path` names. */
rv_status rv_output_format_find(const rv_output_format **out, const char *name, const char *path,
                                rv_error *err);

/* Whether its extension is one that visibilities or beams are written with. */
bool rv_has_output_name(const char *path);

/* Whether it is named as a file that goes with an output: a metafits, a phase-cal text or a
 * filterbank's sidecar. */
bool rv_has_companion_name(const char *path);

/* Whether rv_table_open() knows the format of this file. */
bool rv_holds_table(const char *path);

/* Open a file of visibilities, by its content: dump by dump, or as a table. `path` must outlive the
 * result. Free `*out`, unless it is NULL, even on failure. The first leaves `*out` NULL, and
 * succeeds, for a file in no format that it knows. */
rv_status rv_vis_open(rv_vis_reader **out, const char *path, rv_error *err);
rv_status rv_table_open(rv_table **out, const char *path, rv_error *err);

/* Starts a copy in the table's own format, with `record` added to its history. Free `*out`, unless
 * it is NULL, even on failure. */
rv_status rv_table_copy_open(rv_table_copy **out, const rv_table *table, rv_outfile *file,
                             const json_t *record, rv_error *err);

#endif
