/* A UVH5 file as a table of rows. */
#ifndef RV_FORMATS_UVH5_TABLE_H
#define RV_FORMATS_UVH5_TABLE_H

#include "base/outfile.h"
#include "formats/uvh5/file.h"
#include "obs/table.h"

/* `path` must outlive the table. Free `*out`, unless it is NULL, even on failure. */
rv_status rv_uvh5_table_open(rv_table **out, const char *path, rv_error *err);

/* Both take a table that the function above opened. See rv_table_copy_open(). */
const rv_uvh5_file *rv_uvh5_table_file(const rv_table *table);
rv_status rv_uvh5_copy_open(rv_table_copy **out, const rv_table *table, rv_outfile *file,
                            const json_t *record, rv_error *err);

#endif
