/* Reads the visibilities in a UVH5 file, with rows in any order and baselines either way round. */
#ifndef RV_FORMATS_UVH5_READ_H
#define RV_FORMATS_UVH5_READ_H

#include "obs/visibilities.h"

/* Whether a file is HDF5. */
bool rv_uvh5_claims(const char *path);

/* `path` must outlive the reader. Free `*out`, unless it is NULL, even on failure. */
rv_status rv_uvh5_read_open(rv_vis_reader **out, const char *path, rv_error *err);

#endif
