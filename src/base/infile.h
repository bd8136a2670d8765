/* Reading input, which is only ever opened read-only. */
#ifndef RV_BASE_INFILE_H
#define RV_BASE_INFILE_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

/* Opens a regular file; the caller closes `*fd`. `size` may be NULL. */
rv_status rv_infile_open(const char *path, int *fd, int64_t *size, rv_error *err);

/* Reads exactly `bytes`. An early end means that the file has shrunk, and is an error. */
rv_status rv_infile_read(int fd, const char *path, void *buffer, size_t bytes, int64_t offset,
                         rv_error *err);

/* Opens, reads and closes. */
rv_status rv_infile_read_at(const char *path, void *buffer, size_t bytes, int64_t offset,
                            rv_error *err);

#endif
