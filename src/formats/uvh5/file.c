#include "formats/uvh5/file.h"

#include "formats/uvh5/lzf.h"
#include "obs/visibilities.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const array_names[] = {"Data/visdata", "Data/nsamples", "Data/flags"};

hid_t rv_uvh5_array(const rv_uvh5_file *file, const char *name, int *rank, hsize_t *lengths)
{
    hid_t dataset = H5Dopen2(file->h5.file, name, H5P_DEFAULT), space = H5Dget_space(dataset);
    *rank = H5Sget_simple_extent_ndims(space);
    bool good = *rank >= 0 && *rank <= 4 && H5Sget_simple_extent_dims(space, lengths, NULL) >= 0;
    H5Sclose(space);
    return good ? dataset : -1;
}

void *rv_uvh5_list(const rv_uvh5_file *file, const char *name, hid_t type, size_t most,
                   size_t *count)
{
    hid_t dataset = H5Dopen2(file->h5.file, name, H5P_DEFAULT), space = H5Dget_space(dataset);
    hssize_t n = H5Sget_simple_extent_npoints(space);
    void *list = n > 0 && (size_t)n <= most ? calloc((size_t)n, 8) : NULL;
    if (list && H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, list) < 0) {
        free(list);
        list = NULL;
    }
    *count = list ? (size_t)n : 0;
    H5Sclose(space);
    H5Dclose(dataset);
    return list;
}

double rv_uvh5_real(const rv_uvh5_file *file, const char *name)
{
    size_t count;
    double *list = rv_uvh5_list(file, name, H5T_NATIVE_DOUBLE, 1, &count);
    double value = list ? *list : NAN;
    free(list);
    return value;
}

char *rv_uvh5_texts(const rv_uvh5_file *file, const char *name, size_t count, size_t width)
{
    hid_t dataset = H5Dopen2(file->h5.file, name, H5P_DEFAULT);
    hid_t space = H5Dget_space(dataset), stored = H5Dget_type(dataset), type = H5Tcopy(stored);
    char *texts = calloc(count, width), **held = calloc(count, sizeof *held);
    bool is_variable = H5Tis_variable_str(type) > 0;
    bool good = texts && held && H5Tget_class(type) == H5T_STRING &&
                H5Sget_simple_extent_npoints(space) == (hssize_t)count &&
                (is_variable ||
                 (H5Tset_size(type, width) >= 0 && H5Tset_strpad(type, H5T_STR_NULLTERM) >= 0)) &&
                H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT,
                        is_variable ? (void *)held : texts) >= 0;
    for (size_t i = 0; good && i < count; i++) {
        if (held[i])
            strncpy(texts + i * width, held[i], width - 1);
        texts[(i + 1) * width - 1] = '\0';
        H5free_memory(held[i]);
    }
    H5Tclose(type);
    H5Tclose(stored);
    H5Sclose(space);
    H5Dclose(dataset);
    free(held);
    if (!good)
        free(texts);
    return good ? texts : NULL;
}

static rv_status open_data(rv_uvh5_file *f, hid_t real, rv_error *err)
{
    hsize_t shapes[RV_UVH5_ARRAYS][4] = {{0}}, *shape = shapes[RV_UVH5_VALUES];
    for (int i = 0; i < RV_UVH5_ARRAYS; i++) {
        int rank;
        f->arrays[i] = rv_uvh5_array(f, array_names[i], &rank, shapes[i]);
        f->rank = i == RV_UVH5_VALUES ? rank : f->rank;
        /* Before version 1 there was a second axis, of length 1. */
        if (f->arrays[i] < 0 || rank < 3 || (rank == 4 && shape[1] != 1) || rank != f->rank ||
            memcmp(shapes[i], shape, sizeof shapes[i]) != 0)
            return rv_uvh5_unreadable(f, array_names[i], err);
    }
    hsize_t n_chans = shape[f->rank - 2], n_products = shape[f->rank - 1];
    if (!shape[0] || shape[0] > INT64_MAX / 2 || !n_chans || n_chans > RV_VIS_MAX_CHANS ||
        !n_products || n_products > RV_VIS_PRODUCTS)
        return rv_uvh5_unreadable(f, array_names[RV_UVH5_VALUES], err);
    f->n_rows = (int64_t)shape[0];
    f->n_chans = (int)n_chans;
    f->n_products = (int)n_products;

    hid_t stored = H5Dget_type(f->arrays[RV_UVH5_VALUES]);
    bool is_pair = H5Tget_member_index(stored, "r") >= 0 && H5Tget_member_index(stored, "i") >= 0;
    f->is_single = H5Tget_size(stored) == 8 && H5Tget_member_class(stored, 0) == H5T_FLOAT;
    H5Tclose(stored);
    f->pair = rv_h5_complex(&f->h5, real);
    return is_pair && !f->h5.failed ? RV_OK
                                    : rv_uvh5_unreadable(f, array_names[RV_UVH5_VALUES], err);
}

rv_status rv_uvh5_open_plain(rv_h5 *h5, const char *path, rv_error *err)
{
    rv_h5_open(h5, path);
    rv_h5_check(h5, rv_h5_register_lzf());
    if (h5->failed)
        return rv_fail(err, RV_INPUT,
                       "%s: HDF5 cannot open it. Check that it was written and copied to its end.",
                       path);
    return RV_OK;
}

rv_status rv_uvh5_file_open(rv_uvh5_file *file, const char *path, hid_t real, rv_error *err)
{
    file->path = path;
    RV_TRY(rv_uvh5_open_plain(&file->h5, path, err));
    return open_data(file, real, err);
}

void rv_uvh5_file_close(rv_uvh5_file *file)
{
    if (file->pair > 0)
        H5Tclose(file->pair);
    rv_h5_close(&file->h5);
}

rv_status rv_uvh5_read_data(const rv_uvh5_file *file, const hsize_t corner[2],
                            const hsize_t size[2], void *const out[RV_UVH5_ARRAYS], rv_error *err)
{
    const hid_t types[] = {file->pair, H5T_NATIVE_FLOAT, H5T_NATIVE_INT8};
    hsize_t start[4] = {corner[0]}, count[4] = {size[0], 1};
    start[file->rank - 2] = corner[1];
    count[file->rank - 2] = size[1];
    count[file->rank - 1] = (hsize_t)file->n_products;
    for (int i = 0; i < RV_UVH5_ARRAYS; i++)
        if (!rv_h5_read_block(file->arrays[i], types[i], file->rank, start, count, out[i]))
            return rv_uvh5_unreadable(file, array_names[i], err);
    return RV_OK;
}
