#include "formats/uvh5/h5.h"

#include "base/arith.h"
#include "formats/sum.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

int64_t rv_h5_check(rv_h5 *h5, int64_t result)
{
    if (result < 0 && !h5->failed) {
        h5->failed = true;
        h5->cause = errno ? errno : EIO;
    }
    if (result < 0)
        H5Eclear2(H5E_DEFAULT);            /* or its texts are lost when the thread ends */
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL); /* a thread-safe library keeps this for each thread */
    return result;
}

rv_status rv_h5_outcome(const rv_h5 *h5, const rv_outfile *file, rv_error *err)
{
    if (!h5->failed)
        return RV_OK;
    errno = h5->cause;
    return rv_outfile_failed(file, err);
}

/* After a failed write, the library's own clean-up at exit would try again, and crash. This works
 * only before any other call to it. */
__attribute__((constructor)) static void forgo_clean_up(void)
{
    H5dont_atexit();
}

static hid_t new_access(rv_h5 *h5)
{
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
    /* From this version on, all of the library's own structures have checksums. */
    rv_h5_check(h5, H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110));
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

hid_t rv_h5_complex(rv_h5 *h5, hid_t real)
{
    hid_t pair = rv_h5_check(h5, H5Tcreate(H5T_COMPOUND, 2 * H5Tget_size(real)));
    rv_h5_check(h5, H5Tinsert(pair, "r", 0, real));
    rv_h5_check(h5, H5Tinsert(pair, "i", H5Tget_size(real), real));
    return pair;
}

static hid_t new_space(rv_h5 *h5, rv_h5_shape shape)
{
    return rv_h5_check(h5, shape.rank ? H5Screate_simple(shape.rank, shape.lengths, NULL)
                                      : H5Screate(H5S_SCALAR));
}

typedef enum { PLAIN, DEFLATED, RESERVED } storage;

static hid_t new_dataset(rv_h5 *h5, const char *name, hid_t type, rv_h5_shape shape,
                         const hsize_t *chunk, const void *fill, storage kind)
{
    hid_t space = new_space(h5, shape), creation = rv_h5_check(h5, H5Pcreate(H5P_DATASET_CREATE));
    rv_h5_check(h5, H5Pset_obj_track_times(creation, false));
    if (chunk)
        rv_h5_check(h5, H5Pset_chunk(creation, shape.rank, chunk));
    if (kind == DEFLATED)
        rv_h5_check(h5, H5Pset_deflate(creation, 1));
    if (kind == RESERVED) {
        rv_h5_check(h5, H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY));
        rv_h5_check(h5, H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER));
    }
    if (fill)
        rv_h5_check(h5, H5Pset_fill_value(creation, type, fill));
    hid_t dataset =
        rv_h5_check(h5, H5Dcreate2(h5->file, name, type, space, h5->links, creation, H5P_DEFAULT));
    H5Pclose(creation);
    H5Sclose(space);
    rv_h5_add_sum(h5, dataset, 0);
    return dataset;
}

static int index_of(const rv_h5 *h5, hid_t dataset)
{
    int i = 0;
    while (i < h5->n_summed && h5->summed[i].dataset != dataset)
        i++;
    return i;
}

void rv_h5_add_sum(rv_h5 *h5, hid_t dataset, uint32_t sum)
{
    int i = index_of(h5, dataset);
    assert(i < RV_H5_MAX_SUMMED);
    h5->summed[i].sum = i < h5->n_summed ? rv_sum_add(h5->summed[i].sum, sum) : sum;
    h5->summed[i].dataset = dataset;
    h5->n_summed += i == h5->n_summed;
}

static void end_dataset(rv_h5 *h5, hid_t dataset)
{
    int i = index_of(h5, dataset);
    hid_t space = new_space(h5, (rv_h5_shape){0});
    hid_t attribute = rv_h5_check(
        h5, H5Acreate2(dataset, RV_H5_SUM, H5T_NATIVE_UINT32, space, H5P_DEFAULT, H5P_DEFAULT));
    rv_h5_check(h5, H5Awrite(attribute, H5T_NATIVE_UINT32, &h5->summed[i].sum));
    rv_h5_check(h5, H5Aclose(attribute));
    H5Sclose(space);
    rv_h5_check(h5, H5Dclose(dataset));
    h5->summed[i] = h5->summed[--h5->n_summed];
}

void rv_h5_finish(rv_h5 *h5)
{
    while (h5->n_summed > 0 && !h5->failed)
        end_dataset(h5, h5->summed[0].dataset);
    if (!h5->failed)
        rv_h5_check(h5, H5Fflush(h5->file, H5F_SCOPE_LOCAL));
    if (!h5->failed)
        rv_h5_close(h5);
}

static size_t count_bytes(hid_t type, rv_h5_shape shape, int first_axis)
{
    size_t bytes = H5Tget_size(type);
    for (int axis = first_axis; axis < shape.rank; axis++)
        bytes *= shape.lengths[axis];
    return bytes;
}

hid_t rv_h5_dataset(rv_h5 *h5, const char *name, hid_t type, rv_h5_shape shape,
                    const hsize_t *chunk, const void *fill)
{
    return new_dataset(h5, name, type, shape, chunk, fill, PLAIN);
}

hid_t rv_h5_deflated(rv_h5 *h5, const char *name, hid_t type, rv_h5_shape shape,
                     const hsize_t *chunk, const void *fill)
{
    return new_dataset(h5, name, type, shape, chunk, fill, DEFLATED);
}

/* The format gives such a dataset an implicit index: its chunks lie end to end. */
hid_t rv_h5_reserve(rv_h5 *h5, const char *name, hid_t type, rv_h5_shape shape,
                    const hsize_t *chunk, int64_t *first_byte)
{
    hid_t dataset = new_dataset(h5, name, type, shape, chunk, NULL, RESERVED);
    haddr_t address = HADDR_UNDEF;
    rv_h5_check(h5, H5Dget_chunk_info_by_coord(dataset, (hsize_t[3]){0}, &(unsigned){0}, &address,
                                               &(hsize_t){0}));
    *first_byte = rv_h5_check(h5, (int64_t)address);
    return dataset;
}

void rv_h5_put(rv_h5 *h5, const char *name, hid_t type, rv_h5_shape shape, const void *values)
{
    hid_t dataset = rv_h5_dataset(h5, name, type, shape, NULL, NULL);
    rv_h5_check(h5, H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
    rv_h5_add_sum(h5, dataset, rv_sum_of(values, count_bytes(type, shape, 0), 0));
    end_dataset(h5, dataset);
}

void rv_h5_put_constant(rv_h5 *h5, const char *name, hid_t type, int64_t count, const void *value)
{
    hsize_t chunk = (hsize_t)RV_MIN(count, 1 << 16);
    end_dataset(h5,
                rv_h5_dataset(h5, name, type, (rv_h5_shape){1, {(hsize_t)count}}, &chunk, value));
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
    hsize_t lengths[3] = {0}, first = 0;
    H5Sget_simple_extent_dims(file, lengths, NULL);
    for (int axis = 0; axis < shape.rank; axis++)
        first = first * lengths[axis] + corner[axis];
    rv_h5_add_sum(
        h5, dataset,
        rv_sum_of(values, count_bytes(type, shape, 0), (int64_t)(first * H5Tget_size(type) % 4)));
    H5Sclose(file);
    H5Sclose(memory);
}

void rv_h5_write_rows(rv_h5 *h5, hid_t dataset, hid_t type, hsize_t first, rv_h5_shape shape,
                      const void *values)
{
    rv_h5_write_block(h5, dataset, type, (hsize_t[3]){first}, shape, values);
}

void rv_h5_write_chunk(rv_h5 *h5, hid_t dataset, const hsize_t *corner, const rv_h5_chunk *chunk)
{
    if (h5->failed)
        return;
    rv_h5_check(h5, H5Dwrite_chunk(dataset, H5P_DEFAULT, chunk->skipped, corner, chunk->size,
                                   chunk->bytes));
    rv_h5_add_sum(h5, dataset, chunk->sum);
}

/* The library gives one answer for a chunk that is absent, and for one that it cannot look up. The
 * dataset's sum tells them apart. */
bool rv_h5_read_chunk(hid_t dataset, const hsize_t *corner, rv_h5_chunk *chunk)
{
    hsize_t size = 0;
    chunk->size = chunk->sum = 0;
    if (H5Dget_chunk_storage_size(dataset, corner, &size) < 0 || size == 0)
        return true;
    if (size > chunk->capacity) {
        free(chunk->bytes);
        chunk->bytes = size <= UINT32_MAX ? malloc(size) : NULL;
        chunk->capacity = chunk->bytes ? size : 0;
    }
    if (!chunk->bytes ||
        H5Dread_chunk(dataset, H5P_DEFAULT, corner, &chunk->skipped, chunk->bytes) < 0)
        return false;
    chunk->size = size;
    chunk->sum = rv_sum_of(chunk->bytes, size, 0);
    return true;
}

bool rv_h5_form_of(hid_t dataset, rv_h5_form *form)
{
    hid_t space = H5Dget_space(dataset), creation = H5Dget_create_plist(dataset);
    *form = (rv_h5_form){H5Dget_type(dataset), .shape.rank = H5Sget_simple_extent_ndims(space)};
    int rank = form->shape.rank;
    form->element_bytes = H5Tget_size(form->type);
    form->is_deflated = H5Pget_nfilters(creation) > 0;
    bool good = rank >= 0 && rank <= 3 && H5Tdetect_class(form->type, H5T_VLEN) == 0 &&
                H5Tis_variable_str(form->type) == 0 &&
                H5Sget_simple_extent_dims(space, form->shape.lengths, NULL) >= 0 &&
                (H5Pget_layout(creation) != H5D_CHUNKED ||
                 (H5Pget_chunk(creation, rank, form->chunk) == rank &&
                  (form->element_bytes > sizeof form->fill ||
                   H5Pget_fill_value(creation, form->type, form->fill) >= 0)));
    form->row_bytes = good ? count_bytes(form->type, form->shape, 1) : 0;
    H5Pclose(creation);
    H5Sclose(space);
    return form->row_bytes > 0;
}

bool rv_h5_read_block(hid_t dataset, hid_t type, int rank, const hsize_t *corner,
                      const hsize_t *lengths, void *out)
{
    hid_t memory = H5Screate_simple(rank, lengths, NULL), file = H5Dget_space(dataset);
    bool good = H5Sget_simple_extent_ndims(file) <= rank &&
                H5Sselect_hyperslab(file, H5S_SELECT_SET, corner, NULL, lengths, NULL) >= 0 &&
                H5Dread(dataset, type, memory, file, H5P_DEFAULT, out) >= 0;
    H5Sclose(file);
    H5Sclose(memory);
    return good;
}

bool rv_h5_read_rows(hid_t dataset, const rv_h5_form *form, hsize_t first, hsize_t n_rows,
                     void *out)
{
    if (form->shape.rank == 0)
        return H5Dread(dataset, form->type, H5S_ALL, H5S_ALL, H5P_DEFAULT, out) >= 0;
    hsize_t count[] = {n_rows, form->shape.lengths[1], form->shape.lengths[2]};
    return rv_h5_read_block(dataset, form->type, form->shape.rank, (hsize_t[3]){first}, count, out);
}

bool rv_h5_get_sum(hid_t dataset, uint32_t *sum)
{
    hid_t attribute = H5Aopen(dataset, RV_H5_SUM, H5P_DEFAULT), space = H5Aget_space(attribute);
    bool good =
        H5Sget_simple_extent_npoints(space) == 1 && H5Aread(attribute, H5T_NATIVE_UINT32, sum) >= 0;
    H5Sclose(space);
    H5Aclose(attribute);
    return good;
}
