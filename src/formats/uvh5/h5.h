/* A thin layer over HDF5 that remembers the first failure, so that a run of calls needs only one
 * check. Datasets are named by their full path; groups are made as needed. Not thread-safe.
 *
 * Each dataset gets an attribute with the rv_sum_of() its bytes as they are stored, each chunk
 * being summed from its own start. Every element must so be written once at most, in its stored
 * type. */
#ifndef RV_FORMATS_UVH5_H5_H
#define RV_FORMATS_UVH5_H5_H

#include "base/outfile.h"

#include <hdf5.h>
#include <stdbool.h>
#include <stdint.h>

#define RV_H5_SUM "revis_sum32"

enum { RV_H5_MAX_SUMMED = 24 };

typedef struct {
    hid_t file, links;
    bool failed;
    int cause; /* errno at that failure */

    struct {
        hid_t dataset;
        uint32_t sum;
    } summed[RV_H5_MAX_SUMMED]; /* those that are being written */
    int n_summed;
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

/* The error for the first failure in writing `file`, if there was one. */
rv_status rv_h5_outcome(const rv_h5 *h5, const rv_outfile *file, rv_error *err);

/* A new type: h5py's complex number, of two `real`. */
hid_t rv_h5_complex(rv_h5 *h5, hid_t real);

void rv_h5_put(rv_h5 *h5, const char *name, hid_t type, rv_h5_shape shape, const void *values);
void rv_h5_put_integer(rv_h5 *h5, const char *name, int64_t value);
void rv_h5_put_real(rv_h5 *h5, const char *name, double value);
void rv_h5_put_text(rv_h5 *h5, const char *name, const char *text);

/* Fixed-length strings. Element i is texts[i % n_texts]. */
void rv_h5_put_texts(rv_h5 *h5, const char *name, rv_h5_shape shape, const char *const *texts,
                     size_t n_texts);

/* A new copy of a dataset that is one string, of fixed or variable length, or else NULL. */
char *rv_h5_get_text(hid_t file, const char *name);

/* A dataset to be written later, which closes with the file. With `chunk` it is chunked; with
 * `fill`, whatever is never written takes no space and reads as that value. */
hid_t rv_h5_dataset(rv_h5 *h5, const char *name, hid_t type, rv_h5_shape shape,
                    const hsize_t *chunk, const void *fill);

/* The same, with chunks that zlib may have compressed. */
hid_t rv_h5_deflated(rv_h5 *h5, const char *name, hid_t type, rv_h5_shape shape,
                     const hsize_t *chunk, const void *fill);

/* A dataset of plain chunks, with room for them all in order from `first_byte` of the file. The
 * caller writes every one there itself, from any thread. */
hid_t rv_h5_reserve(rv_h5 *h5, const char *name, hid_t type, rv_h5_shape shape,
                    const hsize_t *chunk, int64_t *first_byte);

/* Counts bytes of such a dataset that the caller wrote. */
void rv_h5_add_sum(rv_h5 *h5, hid_t dataset, uint32_t sum);

/* Gives those datasets their sums, and closes the file unless anything has failed. */
void rv_h5_finish(rv_h5 *h5);

/* A list that takes no space, since every element is `value`. */
void rv_h5_put_constant(rv_h5 *h5, const char *name, hid_t type, int64_t count, const void *value);

/* Writes a block of this shape, from `corner`. Its elements must be adjacent in the dataset. */
void rv_h5_write_block(rv_h5 *h5, hid_t dataset, hid_t type, const hsize_t *corner,
                       rv_h5_shape shape, const void *values);

/* Writes `shape.lengths[0]` whole rows, from row `first`. */
void rv_h5_write_rows(rv_h5 *h5, hid_t dataset, hid_t type, hsize_t first, rv_h5_shape shape,
                      const void *values);

/* A chunk as it is stored. */
typedef struct {
    void *bytes;
    size_t size, capacity;
    uint32_t skipped; /* a bit for each of the dataset's filters that it has not been through */
    uint32_t sum;
} rv_h5_chunk;

void rv_h5_write_chunk(rv_h5 *h5, hid_t dataset, const hsize_t *corner, const rv_h5_chunk *chunk);

/* The rest are for reading, and give false on failure. This reuses `bytes`, which the caller frees.
 * A chunk that was never written has no size. */
bool rv_h5_read_chunk(hid_t dataset, const hsize_t *corner, rv_h5_chunk *chunk);

typedef struct {
    hid_t type; /* close it even on failure */
    rv_h5_shape shape;
    hsize_t chunk[3]; /* zeros if it has none */
    size_t element_bytes, row_bytes;
    bool is_deflated;
    uint8_t fill[16]; /* if an element fits */
} rv_h5_form;

bool rv_h5_form_of(hid_t dataset, rv_h5_form *form);

/* Reads `lengths` from `corner`, of a dataset that has at most `rank` axes. */
bool rv_h5_read_block(hid_t dataset, hid_t type, int rank, const hsize_t *corner,
                      const hsize_t *lengths, void *out);

/* A scalar has one row. */
bool rv_h5_read_rows(hid_t dataset, const rv_h5_form *form, hsize_t first, hsize_t n_rows,
                     void *out);

bool rv_h5_get_sum(hid_t dataset, uint32_t *sum);

#endif
