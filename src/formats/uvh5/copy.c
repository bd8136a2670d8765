/* The header, flags and weights are copied by HDF5, just as they are stored. */
#include "formats/uvh5/table.h"

#include "base/text.h"
#include "formats/sum.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    rv_table_copy base;
    rv_outfile *file;
    rv_h5 h5;
    hid_t values, sample; /* the second is the type of an rv_sample, less its weight */
    int rank, n_products;
} uvh5_copy;

static rv_status uvh5_write(rv_table_copy *base, int64_t first_row, size_t n_rows, int first_chan,
                            int n_chans, const rv_sample *samples, rv_error *err)
{
    uvh5_copy *c = (uvh5_copy *)base;
    rv_h5 *h5 = &c->h5;
    hsize_t start[4] = {(hsize_t)first_row}, count[4] = {n_rows, 1};
    start[c->rank - 2] = (hsize_t)first_chan;
    count[c->rank - 2] = (hsize_t)n_chans;
    count[c->rank - 1] = (hsize_t)c->n_products;
    hid_t memory = rv_h5_check(h5, H5Screate_simple(c->rank, count, NULL));
    hid_t stored = rv_h5_check(h5, H5Dget_space(c->values));
    rv_h5_check(h5, H5Sselect_hyperslab(stored, H5S_SELECT_SET, start, NULL, count, NULL));
    rv_h5_check(h5, H5Dwrite(c->values, c->sample, memory, stored, H5P_DEFAULT, samples));
    H5Sclose(stored);
    H5Sclose(memory);
    size_t n_samples = n_rows * (size_t)(n_chans * c->n_products);
    uint32_t sum = 0, words[2];
    for (size_t i = 0; i < n_samples; i++) {
        memcpy(words, &samples[i], sizeof words);
        sum = rv_sum_add(sum, rv_sum_add(be32toh(words[0]), be32toh(words[1])));
    }
    rv_h5_add_sum(h5, c->values, sum);
    rv_outfile_wrote(c->file, n_samples * 2 * sizeof(float));
    return rv_h5_outcome(&c->h5, c->file, err);
}

static rv_status uvh5_finish(rv_table_copy *base, rv_error *err)
{
    uvh5_copy *c = (uvh5_copy *)base;
    rv_h5_finish(&c->h5);
    return rv_h5_outcome(&c->h5, c->file, err);
}

static void uvh5_free(rv_table_copy *base)
{
    uvh5_copy *c = (uvh5_copy *)base;
    if (c->sample > 0)
        H5Tclose(c->sample);
    if (!c->h5.failed) /* else the library's state is not to be trusted */
        rv_h5_close(&c->h5);
    free(c);
}

static void extend_history(rv_h5 *h5, const json_t *record)
{
    static const char name[] = "Header/history";
    char *before = rv_h5_get_text(h5->file, name), *json = json_dumps(record, JSON_ENSURE_ASCII);
    char *history = rv_format("%s\nValues replaced by a model, by revis " RV_VERSION ".\n%s\n",
                              before ? before : "", json ? json : "");
    H5Ldelete(h5->file, name, H5P_DEFAULT);
    if (json && history)
        rv_h5_put_text(h5, name, history);
    else
        rv_h5_check(h5, -1);
    free(history);
    free(json);
    free(before);
}

static rv_status begin(uvh5_copy *c, const rv_uvh5_file *from, const json_t *record, rv_error *err)
{
    static const char *const kept[] = {"Header", "Data/flags", "Data/nsamples"};
    rv_h5 *h5 = &c->h5;
    c->rank = from->rank;
    c->n_products = from->n_products;
    RV_TRY(rv_outfile_check_space(
        c->file->path, (double)from->n_rows * from->n_chans * from->n_products * 2 * sizeof(float),
        err));
    rv_h5_create(h5, c->file->partial_path);
    for (int i = 0; i < RV_COUNT(kept); i++)
        rv_h5_check(h5, H5Ocopy(from->h5.file, kept[i], h5->file, kept[i], H5P_DEFAULT, h5->links));
    extend_history(h5, record);

    c->sample = rv_h5_check(h5, H5Tcopy(from->pair));
    rv_h5_check(h5, H5Tset_size(c->sample, sizeof(rv_sample)));
    hid_t space = rv_h5_check(h5, H5Dget_space(from->arrays[RV_UVH5_VALUES]));
    hsize_t lengths[4];
    rv_h5_check(h5, H5Sget_simple_extent_dims(space, lengths, NULL));
    rv_h5_check(h5, H5Sset_extent_simple(space, c->rank, lengths, NULL)); /* not extensible */
    c->values = rv_h5_check(h5, H5Dcreate2(h5->file, "Data/visdata", from->pair, space, h5->links,
                                           H5P_DEFAULT, H5P_DEFAULT));
    H5Sclose(space);
    return rv_h5_outcome(&c->h5, c->file, err);
}

rv_status rv_uvh5_copy_open(rv_table_copy **out, const rv_table *table, rv_outfile *file,
                            const json_t *record, rv_error *err)
{
    uvh5_copy *c = calloc(1, sizeof *c);
    *out = (rv_table_copy *)c;
    if (!c)
        return rv_out_of_memory(err);
    c->base = (rv_table_copy){uvh5_write, uvh5_finish, uvh5_free};
    c->file = file;
    return begin(c, rv_uvh5_table_file(table), record, err);
}
