/* A thin layer over HDF5 that remembers the first failure, so that a run of calls needs only one
 * check. Datasets are named by their full path; groups are made as needed. Not thread-safe. */
#ifndef RV_FORMATS_UVH5_H5_H
#define RV_FORMATS_UVH5_H5_H

#include <hdf5.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    hid_t file, links;
    bool failed;
    int cause; /* errno at that failure */
} rv_h5;

/* Up to three lengths; a scalar has none. */
typedef struct {
    int rank;
    hsize_t lengths[3];
} rv_h5_shape;

/* Truncates `path`. Close `h5` even on failure. */
void rv_h5_create(rv_h5 *h5, const char *path);

/* For reading. Close `h5` even on failure. */
void rv_h5_open(rv_h5 *h5, const char *path);

/* Closes whatever is open in the file, and the file. Does nothing the second time. */
void rv_h5_close(rv_h5 *h5);

/* Notes a failure if `result` is negative, and returns it. */
int64_t rv_h5_check(rv_h5 *h5, int64_t result);

void rv_h5_put(rv_h5 *h5, const char *name, hid_t type, rv_h5_shape shape, const void *values);
void rv_h5_put_integer(rv_h5 *h5, const char *name, int64_t value);
void rv_h5_put_real(rv_h5 *h5, const char *name, double value);
void rv_h5_put_text(rv_h5 *h5, const char *name, const char *text);

/* Fixed-length strings. Element i is texts[i % n_texts]. */
void rv_h5_put_texts(rv_h5 *h5, const char *name, rv_h5_shape shape, const char *const *texts,
                     size_t n_texts);

/* A new copy of a dataset that is one string, of fixed or variable length, or else NULL. */
char *rv_h5_get_text(hid_t file, const char *name);

/* A dataset to be written later. With `chunk` it is chunked; with `fill`, whatever is never written
 * takes no space and reads as that value. */
hid_t rv_h5_dataset(rv_h5 *h5, const char *name, hid_t type, rv_h5_shape shape,
                    const hsize_t *chunk, const void *fill);

/* The same, with chunks that zlib may have compressed. */
hid_t rv_h5_deflated(rv_h5 *h5, const char *name, hid_t type, rv_h5_shape shape,
                     const hsize_t *chunk, const void *fill);

/* Writes a block of this shape, from `corner`. */
void rv_h5_write_block(rv_h5 *h5, hid_t dataset, hid_t type, const hsize_t *corner,
                       rv_h5_shape shape, const void *values);

/* Writes `shape.lengths[0]` whole rows, from row `first`. */
void rv_h5_write_rows(rv_h5 *h5, hid_t dataset, hid_t type, hsize_t first, rv_h5_shape shape,
                      const void *values);

#endif
