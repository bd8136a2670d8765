/* A tile is one chunk of each dataset in /Data, so it goes to the file as it is. Chunks of flags
 * and weights that would hold only the fill value are never written. */
#include "formats/uvh5/header.h"
#include "formats/uvh5/uvh5.h"

#include "base/arith.h"
#include "base/outfile.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    rv_sink base;
    rv_outfile *file;
    size_t tile_values, value_bytes;
    int8_t *antenna_flags; /* a chunk of the flags that the metadata set, or NULL */
    bool has_flagged_antennas;

    pthread_mutex_t lock; /* of all that follows */
    rv_h5 h5;
    rv_uvh5_rows rows;
    hid_t values, flags, weights;
    int8_t *tile_flags;
} uvh5_sink;

static rv_status outcome(uvh5_sink *sink, rv_error *err)
{
    if (!sink->h5.failed)
        return RV_OK;
    errno = sink->h5.cause;
    return rv_outfile_failed(sink->file, err);
}

static void create_data(uvh5_sink *sink)
{
    const rv_output *output = sink->base.output;
    const rv_axes *axes = output->axes;
    rv_h5 *h5 = &sink->h5;
    hsize_t n_rows = (hsize_t)sink->base.layout.n_rows;
    rv_h5_shape shape = {3,
                         {n_rows * (hsize_t)axes->n_integrations,
                          (hsize_t)axes->n_bands * (hsize_t)axes->n_chans,
                          (hsize_t)sink->base.layout.row_products}};
    hsize_t chunk[] = {n_rows * (hsize_t)output->tile_integrations, (hsize_t)output->tile_chans,
                       shape.lengths[2]};

    hid_t real = output->is_double ? H5T_NATIVE_DOUBLE : H5T_NATIVE_FLOAT;
    hid_t pair = rv_h5_check(h5, H5Tcreate(H5T_COMPOUND, sink->value_bytes));
    rv_h5_check(h5, H5Tinsert(pair, "r", 0, real));
    rv_h5_check(h5, H5Tinsert(pair, "i", sink->value_bytes / 2, real));
    hid_t boolean = rv_h5_check(h5, H5Tenum_create(H5T_NATIVE_INT8));
    rv_h5_check(h5, H5Tenum_insert(boolean, "FALSE", &(int8_t){0}));
    rv_h5_check(h5, H5Tenum_insert(boolean, "TRUE", &(int8_t){1}));

    sink->values = rv_h5_dataset(h5, "Data/visdata", pair, shape, chunk, NULL);
    sink->flags = rv_h5_dataset(h5, "Data/flags", boolean, shape, chunk, &(int8_t){0});
    sink->weights = rv_h5_dataset(h5, "Data/nsamples", H5T_NATIVE_FLOAT, shape, chunk, &(float){1});
    H5Tclose(pair);
    H5Tclose(boolean);
}

static void flag_antennas(uvh5_sink *sink)
{
    const rv_output *output = sink->base.output;
    const rv_axes *axes = output->axes;
    size_t row_values = (size_t)output->tile_chans * (size_t)sink->base.layout.row_products;
    int8_t *flags = sink->antenna_flags;
    for (int i = 0; i < output->tile_integrations; i++)
        for (int a = 0; a < axes->n_antennas; a++)
            for (int b = a; b < axes->n_antennas; b++, flags += row_values)
                memset(flags,
                       rv_axes_antenna(axes, a)->flagged || rv_axes_antenna(axes, b)->flagged,
                       row_values);
}

static rv_status uvh5_open(rv_sink *base, rv_error *err)
{
    uvh5_sink *sink = (uvh5_sink *)base;
    const rv_output *output = base->output;
    sink->tile_flags = malloc(sink->tile_values);
    sink->antenna_flags = sink->has_flagged_antennas ? malloc(sink->tile_values) : NULL;
    if (!sink->tile_flags || (sink->has_flagged_antennas && !sink->antenna_flags))
        return rv_out_of_memory(err);
    if (sink->antenna_flags)
        flag_antennas(sink);

    RV_TRY(rv_outfile_open(&sink->file, output->path, output->overwrite, err));
    RV_TRY(rv_outfile_check_space(output->path, base->bytes, err));
    rv_h5_create(&sink->h5, sink->file->partial_path);
    rv_uvh5_begin_header(&sink->h5, &sink->rows, output);
    create_data(sink);
    return outcome(sink, err);
}

/* The tile's flags, or NULL if none is set. */
static const int8_t *flags_of(const uvh5_sink *sink, const rv_tile *tile)
{
    if (!tile->weights)
        return sink->antenna_flags;
    int8_t any = 0, *flags = sink->tile_flags;
    for (size_t i = 0, n = sink->tile_values; i < n; i++)
        flags[i] = (int8_t)(tile->weights[i] == 0);
    for (size_t i = 0, n = sink->tile_values; i < n; i++)
        any = (int8_t)(any | flags[i]);
    for (size_t i = 0, n = sink->antenna_flags ? sink->tile_values : 0; any && i < n; i++)
        flags[i] = (int8_t)(flags[i] | sink->antenna_flags[i]);
    return any ? flags : sink->antenna_flags;
}

static void write_chunk(uvh5_sink *sink, hid_t dataset, const rv_tile *tile, const void *values,
                        size_t value_bytes)
{
    hsize_t corner[] = {(hsize_t)tile->first_integration * (hsize_t)sink->base.layout.n_rows,
                        (hsize_t)tile->first_chan, 0};
    if (values && !sink->h5.failed)
        rv_h5_check(&sink->h5, H5Dwrite_chunk(dataset, H5P_DEFAULT, 0, corner,
                                              sink->tile_values * value_bytes, values));
}

static rv_status uvh5_write(rv_sink *base, const rv_tile *tile, rv_error *err)
{
    uvh5_sink *sink = (uvh5_sink *)base;
    pthread_mutex_lock(&sink->lock);
    rv_h5_check(&sink->h5, 0); /* silences the library in this thread */
    write_chunk(sink, sink->values, tile, tile->values, sink->value_bytes);
    write_chunk(sink, sink->weights, tile, tile->weights, sizeof(float));
    write_chunk(sink, sink->flags, tile, flags_of(sink, tile), sizeof(int8_t));
    if (tile->first_chan == 0 && !sink->h5.failed)
        rv_uvh5_write_rows(&sink->h5, &sink->rows, tile->first_integration, tile->n_integrations);
    rv_status st = outcome(sink, err);
    pthread_mutex_unlock(&sink->lock);
    rv_outfile_wrote(sink->file, sink->tile_values * sink->value_bytes);
    return st;
}

static rv_status uvh5_commit(rv_sink *base, const rv_tally *tally, rv_error *err)
{
    uvh5_sink *sink = (uvh5_sink *)base;
    rv_uvh5_end_header(&sink->h5, base->output, tally);
    rv_h5_check(&sink->h5, H5Fflush(sink->h5.file, H5F_SCOPE_LOCAL));
    rv_h5_close(&sink->h5);
    RV_TRY(outcome(sink, err));
    return rv_outfile_commit(&sink->file, 1, err);
}

static void uvh5_free(rv_sink *base)
{
    uvh5_sink *sink = (uvh5_sink *)base;
    if (!sink->h5.failed) /* else the library's state is not to be trusted */
        rv_h5_close(&sink->h5);
    rv_outfile_free(sink->file);
    rv_uvh5_rows_free(&sink->rows);
    pthread_mutex_destroy(&sink->lock);
    free(sink->antenna_flags);
    free(sink->tile_flags);
    free(sink);
}

static rv_status uvh5_plan(rv_sink **out, const rv_output *output, rv_notes *notes, rv_error *err)
{
    static const rv_sink_ops ops = {uvh5_open, uvh5_write, uvh5_commit, uvh5_free};
    uvh5_sink *sink = calloc(1, sizeof *sink);
    if (!sink)
        return rv_out_of_memory(err);
    *out = &sink->base;
    sink->base = (rv_sink){&ops, output, .layout = {.is_double = output->is_double, .scale = 1}};
    pthread_mutex_init(&sink->lock, NULL);
    RV_TRY(rv_sink_claim(&sink->base, output->path, err));
    RV_TRY(rv_sink_lay_out_baselines(&sink->base, "xx yy xy yx", true, err));

    const rv_axes *axes = output->axes;
    const rv_layout *layout = &sink->base.layout;
    for (int a = 0; a < axes->n_antennas; a++)
        sink->has_flagged_antennas |= !output->raw && rv_axes_antenna(axes, a)->flagged;
    sink->value_bytes = rv_layout_value_bytes(layout);
    sink->tile_values = rv_tile_values(output, layout);
    sink->base.memory_bytes = 2.0 * (double)sink->tile_values + (double)RV_UVH5_ROW_BYTES *
                                                                    layout->n_rows *
                                                                    output->tile_integrations;
    double row_values = (double)axes->n_bands * axes->n_chans * layout->row_products;
    /* The last chunk takes its whole size, however few integrations it holds. */
    double n_stored = (double)rv_ceil_div(axes->n_integrations, output->tile_integrations) *
                      output->tile_integrations;
    sink->base.bytes =
        layout->n_rows *
        ((double)axes->n_integrations * RV_UVH5_ROW_BYTES +
         n_stored * row_values * (double)(sink->value_bytes + sink->has_flagged_antennas));

    if (rv_axes_integration_s(axes) < RV_UVH5_SHORTEST_DISTINCT_S && axes->n_integrations > 1)
        rv_note(notes, RV_WARNING,
                "UVH5 times resolve 40 us, so some of these integrations will share one. Rows stay "
                "in order, and the keywords STARTGPS and STARTFRC give the exact start.");
    return RV_OK;
}

const rv_output_format rv_uvh5_output = {"uvh5", {".uvh5", ".h5", ".hdf5", NULL}, uvh5_plan};
