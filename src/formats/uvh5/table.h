/* A UVH5 file as a table of rows. */
#ifndef RV_FORMATS_UVH5_TABLE_H
#define RV_FORMATS_UVH5_TABLE_H

#include "obs/table.h"

/* `path` must outlive the table. Free `*out`, unless it is NULL, even on failure. */
rv_status rv_uvh5_table_open(rv_table **out, const char *path, rv_error *err);

#endif
