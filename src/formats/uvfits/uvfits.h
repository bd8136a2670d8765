/* UVFITS, as AIPS Memo 117 defines it. Signs are in revis-conventions(7). */
#ifndef RV_FORMATS_UVFITS_UVFITS_H
#define RV_FORMATS_UVFITS_UVFITS_H

#include "base/outfile.h"
#include "obs/sink.h"
#include "obs/table.h"

extern const rv_output_format rv_uvfits_output;

/* Whether the file is FITS with random groups. */
bool rv_uvfits_claims(const char *path);

/* As rv_vis_open, rv_table_open and rv_table_copy_open. */
rv_status rv_uvfits_read_open(rv_vis_reader **out, const char *path, rv_error *err);
rv_status rv_uvfits_table_open(rv_table **out, const char *path, rv_error *err);
rv_status rv_uvfits_copy_open(rv_table_copy **out, const rv_table *table, rv_outfile *file,
                              const json_t *record, rv_error *err);

#endif
