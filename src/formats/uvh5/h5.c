#include "formats/uvh5/h5.h"

#include "base/arith.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

int64_t rv_h5_check(rv_h5 *h5, int64_t result)
{
    if (result < 0 && !h5->failed) {
        h5->failed = true;
        h5->cause = errno ? errno : EIO;
    }
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL); /* a thread-safe library keeps this for each thread */
    return result;
}

static hid_t new_access(rv_h5 *h5)
{
    /* After a failed write, the library's own clean-up at exit would try again, and crash. */
    H5dont_atexit();
    *h5 = (rv_h5){0};
    hid_t access = rv_h5_check(h5, H5Pcreate(H5P_FILE_ACCESS));
    rv_h5_check(h5, H5Pset_fclose_degree(access, H5F_CLOSE_STRONG));
#if H5_VERSION_GE(1, 12, 1) || (H5_VERSION_GE(1, 10, 7) && !H5_VERSION_GE(1, 11, 0))
    /* An output is ours alone already, and Lustre may have no locks to give. */
    rv_h5_check(h5, H5Pset_file_locking(access, false, true));
#endif
    return access;
}

void rv_h5_open(rv_h5 *h5, const char *path)
{
    enum { CACHE_SLOTS = 10007, CACHE_BYTES = 16 << 20 };
    hid_t access = new_access(h5);
    rv_h5_check(h5, H5Pset_cache(access, 0, CACHE_SLOTS, CACHE_BYTES, 1));
    h5->file = rv_h5_check(h5, H5Fopen(path, H5F_ACC_RDONLY, access));
    H5Pclose(access);
}

void rv_h5_create(rv_h5 *h5, const char *path)
{
    hid_t access = new_access(h5);
    h5->file = rv_h5_check(h5, H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access));
    h5->links = rv_h5_check(h5, H5Pcreate(H5P_LINK_CREATE));
    rv_h5_check(h5, H5Pset_create_intermediate_group(h5->links, 1));
    H5Pclose(access);
}

void rv_h5_close(rv_h5 *h5)
{
    if (h5->links > 0)
        H5Pclose(h5->links);
    if (h5->file > 0)
        rv_h5_check(h5, H5Fclose(h5->file));
    h5->file = h5->links = 0;
}

static hid_t new_space(rv_h5 *h5, rv_h5_shape shape)
{
    return rv_h5_check(h5, shape.rank ? H5Screate_simple(shape.rank, shape.lengths, NULL)
                                      : H5Screate(H5S_SCALAR));
}

static hid_t new_dataset(rv_h5 *h5, const char *name, hid_t type, rv_h5_shape shape,
                         const hsize_t *chunk, const void *fill, bool deflated)
{
    hid_t space = new_space(h5, shape), creation = rv_h5_check(h5, H5Pcreate(H5P_DATASET_CREATE));
    rv_h5_check(h5, H5Pset_obj_track_times(creation, false));
    if (chunk)
        rv_h5_check(h5, H5Pset_chunk(creation, shape.rank, chunk));
    if (deflated)
        rv_h5_check(h5, H5Pset_deflate(creation, 1));
    if (fill)
        rv_h5_check(h5, H5Pset_fill_value(creation, type, fill));
    hid_t dataset =
        rv_h5_check(h5, H5Dcreate2(h5->file, name, type, space, h5->links, creation, H5P_DEFAULT));
    H5Pclose(creation);
    H5Sclose(space);
    return dataset;
}

hid_t rv_h5_dataset(rv_h5 *h5, const char *name, hid_t type, rv_h5_shape shape,
                    const hsize_t *chunk, const void *fill)
{
    return new_dataset(h5, name, type, shape, chunk, fill, false);
}

hid_t rv_h5_deflated(rv_h5 *h5, const char *name, hid_t type, rv_h5_shape shape,
                     const hsize_t *chunk, const void *fill)
{
    return new_dataset(h5, name, type, shape, chunk, fill, true);
}

void rv_h5_put(rv_h5 *h5, const char *name, hid_t type, rv_h5_shape shape, const void *values)
{
    hid_t dataset = rv_h5_dataset(h5, name, type, shape, NULL, NULL);
    rv_h5_check(h5, H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
    rv_h5_check(h5, H5Dclose(dataset));
}

void rv_h5_put_integer(rv_h5 *h5, const char *name, int64_t value)
{
    rv_h5_put(h5, name, H5T_NATIVE_INT64, (rv_h5_shape){0}, &value);
}

void rv_h5_put_real(rv_h5 *h5, const char *name, double value)
{
    rv_h5_put(h5, name, H5T_NATIVE_DOUBLE, (rv_h5_shape){0}, &value);
}

void rv_h5_put_text(rv_h5 *h5, const char *name, const char *text)
{
    rv_h5_put_texts(h5, name, (rv_h5_shape){0}, &text, 1);
}

void rv_h5_put_texts(rv_h5 *h5, const char *name, rv_h5_shape shape, const char *const *texts,
                     size_t n_texts)
{
    size_t width = 1, count = 1;
    for (size_t i = 0; i < n_texts; i++)
        width = RV_MAX(width, strlen(texts[i]));
    for (int axis = 0; axis < shape.rank; axis++)
        count *= shape.lengths[axis];
    char *block = calloc(count, width);
    if (!block) {
        rv_h5_check(h5, -1);
        return;
    }
    for (size_t i = 0; i < count; i++)
        memcpy(block + i * width, texts[i % n_texts], strlen(texts[i % n_texts]));

    hid_t type = rv_h5_check(h5, H5Tcopy(H5T_C_S1));
    rv_h5_check(h5, H5Tset_size(type, width));
    rv_h5_check(h5, H5Tset_strpad(type, H5T_STR_NULLPAD));
    rv_h5_put(h5, name, type, shape, block);
    H5Tclose(type);
    free(block);
}

char *rv_h5_get_text(hid_t file, const char *name)
{
    hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
    hid_t type = H5Dget_type(dataset), space = H5Dget_space(dataset);
    char *text = NULL, *held = NULL;
    bool is_text = H5Tget_class(type) == H5T_STRING && H5Sget_simple_extent_npoints(space) == 1;
    if (is_text && H5Tis_variable_str(type) > 0) {
        if (H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, &held) >= 0 && held)
            text = strdup(held);
        H5free_memory(held);
    } else if (is_text && H5Tget_size(type) <= 256 * RV_MIB) {
        text = calloc(H5Tget_size(type) + 1, 1);
        if (text && H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, text) < 0)
            *text = 0;
    }
    H5Sclose(space);
    H5Tclose(type);
    H5Dclose(dataset);
    return text;
}

void rv_h5_write_block(rv_h5 *h5, hid_t dataset, hid_t type, const hsize_t *corner,
                       rv_h5_shape shape, const void *values)
{
    hid_t memory = new_space(h5, shape), file = rv_h5_check(h5, H5Dget_space(dataset));
    rv_h5_check(h5, H5Sselect_hyperslab(file, H5S_SELECT_SET, corner, NULL, shape.lengths, NULL));
    rv_h5_check(h5, H5Dwrite(dataset, type, memory, file, H5P_DEFAULT, values));
    H5Sclose(file);
    H5Sclose(memory);
}

void rv_h5_write_rows(rv_h5 *h5, hid_t dataset, hid_t type, hsize_t first, rv_h5_shape shape,
                      const void *values)
{
    rv_h5_write_block(h5, dataset, type, (hsize_t[3]){first}, shape, values);
}
