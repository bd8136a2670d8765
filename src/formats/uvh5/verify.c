#include "formats/uvh5/verify.h"

#include "base/arith.h"
#include "base/text.h"
#include "formats/sum.h"

#include <stdlib.h>
#include <string.h>

enum { BATCH_BYTES = 1 << 20, MAX_ROW_BYTES = 1 << 30 };

typedef struct {
    const char *path;
    bool skips_chunks;
    rv_verdict *verdict;
    rv_h5_chunk buffer;
    rv_status status;
    rv_error *err;
} visit;

rv_status rv_uvh5_check_sum(hid_t dataset, uint32_t sum, const char *path, const char *name,
                            rv_error *err)
{
    uint32_t stored;
    return rv_h5_get_sum(dataset, &stored) && stored == sum
               ? RV_OK
               : rv_refuse_damaged(path, name, "fails its checksum", err);
}

static bool sum_chunks(visit *v, hid_t dataset, const rv_h5_form *form, uint32_t *sum)
{
    const hsize_t *lengths = form->shape.lengths;
    hsize_t at[3] = {0};
    while (at[0] < lengths[0]) {
        if (!rv_h5_read_chunk(dataset, at, &v->buffer))
            return false;
        *sum = rv_sum_add(*sum, v->buffer.sum);
        int axis = form->shape.rank - 1;
        for (; (at[axis] += form->chunk[axis]) >= lengths[axis] && axis > 0; axis--)
            at[axis] = 0;
    }
    return true;
}

static bool sum_rows(hid_t dataset, const rv_h5_form *form, uint32_t *sum)
{
    hsize_t n_rows = form->shape.rank ? form->shape.lengths[0] : 1;
    hsize_t batch = RV_MAX(BATCH_BYTES / form->row_bytes, 1);
    void *rows = malloc(RV_MIN(batch, n_rows) * form->row_bytes + 1);
    bool is_read = rows;
    for (hsize_t first = 0; is_read && first < n_rows; first += batch) {
        hsize_t n = RV_MIN(batch, n_rows - first);
        if ((is_read = rv_h5_read_rows(dataset, form, first, n, rows)))
            *sum = rv_sum_add(
                *sum, rv_sum_of(rows, n * form->row_bytes, (int64_t)(first * form->row_bytes % 4)));
    }
    free(rows);
    return is_read;
}

static rv_status check_dataset(visit *v, hid_t dataset, const char *name)
{
    htri_t has_sum = H5Aexists(dataset, RV_H5_SUM);
    if (has_sum == 0) {
        v->verdict->n_unchecked++;
        return RV_OK;
    }
    rv_h5_form form;
    uint32_t sum = 0;
    bool is_read = rv_h5_form_of(dataset, &form) && has_sum > 0;
    bool is_skipped = v->skips_chunks && form.chunk[0] && strncmp(name, "Data/", 5) == 0;
    if (is_read && !is_skipped)
        is_read = form.chunk[0] ? sum_chunks(v, dataset, &form, &sum)
                                : form.row_bytes <= MAX_ROW_BYTES && sum_rows(dataset, &form, &sum);
    H5Tclose(form.type);
    if (!is_read)
        return rv_refuse_damaged(v->path, name, "cannot be read", v->err);
    v->verdict->n_checked++;
    return is_skipped ? RV_OK : rv_uvh5_check_sum(dataset, sum, v->path, name, v->err);
}

/* Measuring an object makes the library read, and so check, the structures that reading its
 * contents does not need. */
static bool can_measure(hid_t object)
{
#if H5_VERSION_GE(1, 12, 0)
    return H5Oget_native_info(object, &(H5O_native_info_t){0}, H5O_NATIVE_INFO_ALL) >= 0;
#else
    return H5Oget_info(object, &(H5O_info_t){0}) >= 0;
#endif
}

static herr_t check_link(hid_t file, const char *name, const H5L_info_t *link, void *context)
{
    visit *v = context;
    if (link->type != H5L_TYPE_HARD)
        return 0;
    hid_t object = H5Oopen(file, name, H5P_DEFAULT);
    if (object < 0 || !can_measure(object))
        v->status = rv_refuse_damaged(v->path, name, "cannot be read", v->err);
    else if (H5Iget_type(object) == H5I_DATASET)
        v->status = check_dataset(v, object, name);
    H5Oclose(object);
    return v->status != RV_OK;
}

rv_status rv_uvh5_verify(hid_t file, const char *path, bool skips_chunks, rv_verdict *verdict,
                         rv_error *err)
{
    visit v = {path, skips_chunks, verdict, .err = err};
    if (H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, check_link, &v) < 0 && v.status == RV_OK)
        v.status = rv_refuse_damaged(path, "the list of its datasets", "cannot be read", err);
    free(v.buffer.bytes);
    return v.status;
}
