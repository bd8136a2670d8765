/* FITS-IDI, laid out as DiFX writes it. Signs are in revis-idifits(5). */
#ifndef RV_FORMATS_IDI_IDI_H
#define RV_FORMATS_IDI_IDI_H

#include "obs/sink.h"
#include "obs/table.h"

extern const rv_output_format rv_idi_output;

/* Whether the file is FITS that has the keys of random groups, but no axes for them. */
bool rv_idi_claims(const char *path);

/* As rv_vis_open and rv_table_open. */
rv_status rv_idi_read_open(rv_vis_reader **out, const char *path, rv_error *err);
rv_status rv_idi_table_open(rv_table **out, const char *path, rv_error *err);

#endif
