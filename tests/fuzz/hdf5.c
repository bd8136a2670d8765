/* UVH5 and EDA2 files. Damaged bytes would test HDF5 itself, so the input is a byte that chooses
 * the sound file 0.h5 or 1.h5, and then changes that HDF5 makes to a copy of it. */
#include "outputs.h"

#include "base/arith.h"
#include "base/text.h"
#include "formats/formats.h"
#include "formats/verify.h"

#include <hdf5.h>
#include <stdio.h>

enum { MAX_ITEMS = 256, MAX_RANK = 5, MAX_CHANGES = 4, MAX_BYTES = 1 << 18, VALUE_BYTES = 16 };
enum { REMOVE, OVERWRITE, RESHAPE, RETYPE, SET_ATTRIBUTE, N_ACTIONS };

typedef struct {
    uint8_t item, action, form, at;
    uint8_t values[VALUE_BYTES]; /* or the lengths of the axes */
} change;

typedef struct {
    char *names[MAX_ITEMS];
    int count;
} listing;

/* Paths that do not name datasets are left in, as removing groups is worth trying too. */
static herr_t list_link(hid_t group, const char *name, const H5L_info_t *info, void *context)
{
    (void)group, (void)info;
    listing *l = context;
    if (l->count < MAX_ITEMS)
        l->names[l->count++] = strdup(name);
    return 0;
}

static void overwrite(hid_t dataset, hid_t type, hid_t space, const change *c)
{
    static uint8_t bytes[MAX_BYTES];
    size_t size = (size_t)H5Sget_simple_extent_npoints(space) * H5Tget_size(type);
    if (size == 0 || size > sizeof bytes || H5Tis_variable_str(type) > 0 ||
        H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, bytes) < 0)
        return;
    size_t at = ((size_t)c->form << 8 | c->at) % size;
    memcpy(bytes + at, c->values, RV_MIN(size - at, (size_t)VALUE_BYTES));
    H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, bytes);
}

/* The new dataset stores nothing, and so reads as zeros. */
static void make_anew(hid_t file, const char *name, hid_t type, hid_t space, const change *c)
{
    const hid_t types[] = {H5T_NATIVE_INT8, H5T_STD_U64BE, H5T_NATIVE_FLOAT, H5T_C_S1};
    hsize_t lengths[MAX_RANK];
    for (int i = 0; i < MAX_RANK; i++)
        lengths[i] = c->values[i] < 250 ? c->values[i] % 16 : (hsize_t)1 << (c->values[i] - 220);
    bool reshapes = c->action % N_ACTIONS == RESHAPE;
    hid_t own =
        reshapes ? H5Screate_simple(c->form % (MAX_RANK + 1), lengths, NULL) : H5Scopy(space);
    H5Ldelete(file, name, H5P_DEFAULT);
    H5Dclose(H5Dcreate2(file, name, reshapes ? type : types[c->form % RV_COUNT(types)], own,
                        H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    H5Sclose(own);
}

static void set_attribute(hid_t dataset, const change *c)
{
    char name[64];
    double value;
    memcpy(&value, c->values, sizeof value);
    if (H5Aget_name_by_idx(dataset, ".", H5_INDEX_NAME, H5_ITER_INC, c->at % 16, name, sizeof name,
                           H5P_DEFAULT) <= 0)
        return;
    hid_t space = H5Screate(H5S_SCALAR);
    H5Adelete(dataset, name);
    hid_t attribute = H5Acreate2(dataset, name, H5T_NATIVE_DOUBLE, space, H5P_DEFAULT, H5P_DEFAULT);
    H5Awrite(attribute, H5T_NATIVE_DOUBLE, c->form % 2 ? &value : &(double){(int8_t)*c->values});
    H5Aclose(attribute);
    H5Sclose(space);
}

static void apply(hid_t file, const char *name, const change *c)
{
    hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
    hid_t type = H5Dget_type(dataset), space = H5Dget_space(dataset);
    switch (dataset < 0 ? REMOVE : c->action % N_ACTIONS) {
    case REMOVE: H5Ldelete(file, name, H5P_DEFAULT); break;
    case OVERWRITE: overwrite(dataset, type, space, c); break;
    case SET_ATTRIBUTE: set_attribute(dataset, c); break;
    default: make_anew(file, name, type, space, c);
    }
    H5Sclose(space);
    H5Tclose(type);
    H5Dclose(dataset);
}

static void write_changed(rv_inputs *inputs, bool is_dump, const uint8_t *data, size_t size)
{
    static uint8_t sound[MAX_BYTES];
    FILE *original = fopen(is_dump ? "1.h5" : "0.h5", "r");
    assert(original);
    fuzz_write(inputs, "a_0of1.uvh5", sound, fread(sound, 1, sizeof sound, original));
    assert(feof(original) && fclose(original) == 0);

    listing l = {0};
    hid_t file = H5Fopen(inputs->files->path, H5F_ACC_RDWR, H5P_DEFAULT);
    assert(H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, list_link, &l) >= 0 && l.count > 0);
    for (size_t i = 0; i < RV_MIN(size / sizeof(change), (size_t)MAX_CHANGES); i++) {
        const change *c = (const change *)data + i;
        apply(file, l.names[c->item % l.count], c);
    }
    assert(H5Fclose(file) >= 0);
    for (int i = 0; i < l.count; i++)
        free(l.names[i]);
}

static void read_dump(const rv_inputs *inputs)
{
    rv_source *source;
    rv_error err;
    if (rv_source_open(&source, inputs, &(rv_source_options){.format = "eda2"}, &(rv_notes){0},
                       &err) == RV_OK) {
        rv_span span = source->obs.spans[source->obs.n_spans - 1];
        span.first = RV_MAX(span.first, span.end - 16);
        rv_block block = {.data = malloc(source->ops->block_bytes(source, span.end - span.first))};
        if (rv_source_read(source, 0, span, &block, &err) == RV_OK)
            fuzz_check_losses(&source->obs, &block, 1);
        free(block.data);
        free(block.losses);
    }
    rv_source_close(source);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    rv_inputs inputs = {0};
    bool is_dump = *data % 2;
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    write_changed(&inputs, is_dump, data + 1, size - 1);
    char *path = inputs.files->path;
    if (is_dump) {
        read_dump(&inputs);
    } else {
        fuzz_visibilities(path);
        (void)rv_verify(path, &(rv_verdict){0}, &(rv_error){""});
        fuzz_merge(path, "out.uvh5");
    }
    rv_inputs_free(&inputs);
    return 0;
}
