/* A UVH5 file that is open for reading, and its three arrays of data. */
#ifndef RV_FORMATS_UVH5_FILE_H
#define RV_FORMATS_UVH5_FILE_H

#include "base/error.h"
#include "formats/uvh5/h5.h"

enum { RV_UVH5_VALUES, RV_UVH5_WEIGHTS, RV_UVH5_FLAGS, RV_UVH5_ARRAYS };

typedef struct {
    const char *path;
    rv_h5 h5;
    hid_t arrays[RV_UVH5_ARRAYS];
    hid_t pair; /* a value in memory: two floats or two doubles */
    int rank, n_chans, n_products;
    int64_t n_rows;
    bool is_single; /* as stored */
} rv_uvh5_file;

/* Looks at nothing in it. Close `h5` even on failure. */
rv_status rv_uvh5_open_plain(rv_h5 *h5, const char *path, rv_error *err);

/* `real` is the type in which values are wanted. Close a zeroed `file` even on failure. */
rv_status rv_uvh5_file_open(rv_uvh5_file *file, const char *path, hid_t real, rv_error *err);

void rv_uvh5_file_close(rv_uvh5_file *file);

#define rv_uvh5_unreadable(file, name, err)                                                        \
    rv_fail(err, RV_INPUT,                                                                         \
            "%s: %s is missing, damaged, or compressed in a way that HDF5 cannot undo here. "      \
            "Write the file again with revis, or with pyuvdata's default options.",                \
            (file)->path, name)

/* The dataset, which closes with the file, or a negative number. `lengths` has room for four. */
hid_t rv_uvh5_array(const rv_uvh5_file *file, const char *name, int *rank, hsize_t *lengths);

/* Reads a whole dataset of up to `most` 8-byte numbers into a new array. NULL on failure. */
void *rv_uvh5_list(const rv_uvh5_file *file, const char *name, hid_t type, size_t most,
                   size_t *count);

/* NaN unless the dataset is one number. */
double rv_uvh5_real(const rv_uvh5_file *file, const char *name);

/* Reads a dataset of `count` strings into a new array that gives each `width` bytes, its NUL
 * included. NULL on failure. */
char *rv_uvh5_texts(const rv_uvh5_file *file, const char *name, size_t count, size_t width);

/* Reads `size` rows and channels from `corner` into a buffer for each array: pairs, floats and
 * int8_t, as [row][channel][product]. */
rv_status rv_uvh5_read_data(const rv_uvh5_file *file, const hsize_t corner[2],
                            const hsize_t size[2], void *const out[RV_UVH5_ARRAYS], rv_error *err);

#endif
