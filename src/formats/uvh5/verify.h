/* Checks the sums that h5.h gives every dataset. HDF5 itself checks its own structures. */
#ifndef RV_FORMATS_UVH5_VERIFY_H
#define RV_FORMATS_UVH5_VERIFY_H

#include "formats/uvh5/h5.h"
#include "formats/verify.h"

/* With `skips_chunks`, the chunked datasets of /Data are left to the caller. */
rv_status rv_uvh5_verify(hid_t file, const char *path, bool skips_chunks, rv_verdict *verdict,
                         rv_error *err);

/* Fails unless the dataset has this sum. */
rv_status rv_uvh5_check_sum(hid_t dataset, uint32_t sum, const char *path, const char *name,
                            rv_error *err);

#endif
