/* A tile is one chunk of each dataset in /Data, so it goes to the file as it is. The values
 * have their places beforehand, and need neither the library nor its lock. Chunks of flags
 * and weights that would hold only the fill value are never written, and those that are likely to
 * repeat are compressed once and stored that way.
 *
 * VLBI scans that overlap would so give a baseline two rows at one time. Then only the stations of
 * a scan have rows in it, and these are written one by one. */
#include "formats/uvh5/header.h"
#include "formats/uvh5/uvh5.h"

#include "base/arith.h"
#include "base/outfile.h"
#include "formats/sum.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

typedef struct {
    hid_t dataset;
    size_t bytes;
    void *plain, *packed;
    uLongf packed_bytes; /* 0 until `plain` has been compressed */
} pattern;

typedef struct {
    rv_sink base;
    rv_outfile *file;
    size_t tile_values, value_bytes;
    rv_row_order order;
    int64_t first_value_byte;

    pthread_mutex_t lock; /* of all that follows */
    rv_h5 h5;
    rv_uvh5_rows rows;
    hid_t values, pair, boolean;
    pattern flags, weights;
    bool *last_flags; /* the rv_tile's that `flags` holds, if `has_last_flags` */
    bool has_last_flags;
    int weights_chan; /* of a band, where `weights` starts; or -1 */
} uvh5_sink;

static void create_data(uvh5_sink *sink)
{
    const rv_output *output = sink->base.output;
    const rv_axes *axes = output->axes;
    rv_h5 *h5 = &sink->h5;
    hsize_t n_rows = (hsize_t)sink->base.layout.n_rows;
    rv_h5_shape shape = {3,
                         {(hsize_t)sink->order.n_rows,
                          (hsize_t)axes->n_bands * (hsize_t)axes->n_chans,
                          (hsize_t)sink->base.layout.row_products}};
    hsize_t chunk[] = {n_rows * (hsize_t)output->tile_integrations, (hsize_t)output->tile_chans,
                       shape.lengths[2]};

    hid_t pair = sink->pair =
        rv_h5_complex(h5, output->is_double ? H5T_NATIVE_DOUBLE : H5T_NATIVE_FLOAT);
    hid_t boolean = sink->boolean = rv_h5_check(h5, H5Tenum_create(H5T_NATIVE_INT8));
    rv_h5_check(h5, H5Tenum_insert(boolean, "FALSE", &(int8_t){0}));
    rv_h5_check(h5, H5Tenum_insert(boolean, "TRUE", &(int8_t){1}));

    if (sink->order.kind != RV_ALL_BASELINES) {
        sink->values = rv_h5_dataset(h5, "Data/visdata", pair, shape, NULL, NULL);
        sink->flags.dataset = rv_h5_dataset(h5, "Data/flags", boolean, shape, NULL, NULL);
        sink->weights.dataset =
            rv_h5_dataset(h5, "Data/nsamples", H5T_NATIVE_FLOAT, shape, NULL, NULL);
        return;
    }
    sink->values = rv_h5_reserve(h5, "Data/visdata", pair, shape, chunk, &sink->first_value_byte);
    sink->flags.dataset = rv_h5_deflated(h5, "Data/flags", boolean, shape, chunk, &(int8_t){0});
    sink->weights.dataset =
        rv_h5_deflated(h5, "Data/nsamples", H5T_NATIVE_FLOAT, shape, chunk, &(float){1});
}

static bool init_pattern(pattern *p, size_t bytes)
{
    p->bytes = bytes;
    p->plain = malloc(bytes);
    p->packed = malloc(compressBound(bytes));
    return p->plain && p->packed;
}

static rv_status uvh5_open(rv_sink *base, rv_error *err)
{
    uvh5_sink *sink = (uvh5_sink *)base;
    const rv_output *output = base->output;
    sink->weights_chan = -1;
    sink->last_flags = malloc(rv_tile_flag_count(output));
    if (!sink->last_flags || !init_pattern(&sink->flags, sink->tile_values) ||
        !init_pattern(&sink->weights, sink->tile_values * sizeof(float)))
        return rv_out_of_memory(err);

    RV_TRY(rv_outfile_open(&sink->file, output->path, output->overwrite, err));
    RV_TRY(rv_outfile_check_space(output->path, base->bytes, err));
    rv_h5_create(&sink->h5, sink->file->partial_path);
    rv_uvh5_begin_header(&sink->h5, &sink->rows, output, &sink->order);
    create_data(sink);
    return rv_h5_outcome(&sink->h5, sink->file, err);
}

/* `skipped` has a bit for each of the dataset's filters that the bytes have not been through. */
static void write_chunk(uvh5_sink *sink, hid_t dataset, const rv_tile *tile, const void *bytes,
                        size_t size, uint32_t skipped, uint32_t sum)
{
    hsize_t corner[] = {(hsize_t)rv_row_order_first(&sink->order, tile->first_integration),
                        (hsize_t)tile->first_chan, 0};
    rv_h5_write_chunk(&sink->h5, dataset, corner,
                      &(rv_h5_chunk){(void *)bytes, size, size, skipped, sum});
}

static void write_pattern(uvh5_sink *sink, pattern *p, const rv_tile *tile, bool repeats,
                          bool packs)
{
    if (!repeats)
        p->packed_bytes = 0;
    if (!packs) {
        write_chunk(sink, p->dataset, tile, p->plain, p->bytes, 1,
                    rv_sum_of(p->plain, p->bytes, 0));
        return;
    }
    if (p->packed_bytes == 0) {
        p->packed_bytes = compressBound(p->bytes);
        if (compress2(p->packed, &p->packed_bytes, p->plain, p->bytes, Z_BEST_SPEED) != Z_OK)
            rv_h5_check(&sink->h5, -1);
    }
    write_chunk(sink, p->dataset, tile, p->packed, p->packed_bytes, 0,
                rv_sum_of(p->packed, p->packed_bytes, 0));
}

static void write_weights(uvh5_sink *sink, const rv_tile *tile, uint32_t sum)
{
    const rv_axes *axes = sink->base.output->axes;
    if (tile->weights) {
        write_chunk(sink, sink->weights.dataset, tile, tile->weights, sink->weights.bytes, 1, sum);
        return;
    }
    int first = tile->first_chan % axes->n_chans, n_products = sink->base.layout.row_products;
    size_t row_values = (size_t)sink->base.output->tile_chans * (size_t)n_products;
    bool repeats = sink->weights_chan == first, all_one = true;
    float *weights = sink->weights.plain;
    for (size_t i = 0; i < row_values; i++) {
        if (!repeats)
            weights[i] = rv_axes_chan_weight(axes, (first + (int)i / n_products) % axes->n_chans);
        all_one &= weights[i] == 1;
    }
    sink->weights_chan = first;
    for (size_t i = row_values; !repeats && !all_one && i < sink->tile_values; i += row_values)
        memcpy(weights + i, weights, row_values * sizeof *weights);
    if (!all_one)
        write_pattern(sink, &sink->weights, tile, repeats, true);
}

static void spread_flags(const rv_output *output, const bool *marks, size_t n_products,
                         int8_t *flags)
{
    size_t n = (size_t)output->axes->n_antennas, n_chans = (size_t)output->tile_chans;
    for (int i = 0; i < output->tile_integrations; i++, marks += n_chans * n)
        for (size_t a = 0; a < n; a++)
            for (size_t b = a; b < n; b++)
                for (size_t chan = 0; chan < n_chans; chan++, flags += n_products) {
                    int flag = marks[chan * n + a] | marks[chan * n + b];
                    memset(flags, flag, n_products == 4 ? 4 : 1);
                }
}

static void write_flags(uvh5_sink *sink, const rv_tile *tile, bool any_empty)
{
    const rv_output *output = sink->base.output;
    size_t n_marks = rv_tile_flag_count(output), n = sink->tile_values;
    int8_t *flags = sink->flags.plain;
    if (!tile->flags && !any_empty)
        return;
    bool is_first = !sink->has_last_flags && !any_empty;
    bool repeats =
        !any_empty && sink->has_last_flags && !memcmp(sink->last_flags, tile->flags, n_marks);
    if (!tile->flags) {
        memset(flags, 0, n);
    } else if (!repeats) {
        memcpy(sink->last_flags, tile->flags, n_marks);
        spread_flags(output, tile->flags, (size_t)sink->base.layout.row_products, flags);
    }
    for (size_t i = 0; any_empty && i < n; i++)
        flags[i] = (int8_t)(flags[i] | (tile->weights[i] == 0));
    sink->has_last_flags = !any_empty;
    write_pattern(sink, &sink->flags, tile, repeats, repeats || is_first);
}

static void write_present_rows(uvh5_sink *sink, const rv_tile *tile)
{
    const rv_output *output = sink->base.output;
    const bool *present = rv_row_order_present(&sink->order, tile->first_integration);
    rv_h5_shape row = {3,
                       {1, (hsize_t)output->tile_chans, (hsize_t)sink->base.layout.row_products}};
    hsize_t corner[] = {(hsize_t)rv_row_order_first(&sink->order, tile->first_integration),
                        (hsize_t)tile->first_chan, 0};
    size_t n = row.lengths[1] * row.lengths[2], at = 0;
    int8_t *flags = sink->flags.plain;
    for (int a = 0; a < output->axes->n_antennas; a++) {
        for (int b = a; b < output->axes->n_antennas; b++, at += n) {
            if (!rv_has_baseline(present, a, b) || sink->h5.failed)
                continue;
            for (size_t i = 0; i < n; i++)
                flags[i] = (int8_t)(tile->weights[at + i] == 0);
            rv_h5_write_block(&sink->h5, sink->values, sink->pair, corner, row,
                              (char *)tile->values + at * sink->value_bytes);
            rv_h5_write_block(&sink->h5, sink->weights.dataset, H5T_NATIVE_FLOAT, corner, row,
                              tile->weights + at);
            rv_h5_write_block(&sink->h5, sink->flags.dataset, sink->boolean, corner, row, flags);
            corner[0]++;
        }
    }
}

/* What can be found of a tile before taking the lock. */
typedef struct {
    uint32_t value_sum, weight_sum;
    bool any_empty;
} digest;

static digest digest_of(const uvh5_sink *sink, const rv_tile *tile)
{
    digest d = {.value_sum = rv_sum_of(tile->values, sink->tile_values * sink->value_bytes, 0)};
    if (!tile->weights)
        return d;
    d.weight_sum = rv_sum_of(tile->weights, sink->weights.bytes, 0);
    int any_empty = 0;
    for (size_t i = 0; i < sink->tile_values; i++)
        any_empty |= tile->weights[i] == 0;
    d.any_empty = any_empty;
    return d;
}

static rv_status write_values(const uvh5_sink *sink, const rv_tile *tile, rv_error *err)
{
    const rv_output *output = sink->base.output;
    size_t bytes = sink->tile_values * sink->value_bytes;
    int64_t n_across = (int64_t)output->axes->n_bands * output->axes->n_chans / output->tile_chans;
    int64_t chunk_rows = (int64_t)sink->base.layout.n_rows * output->tile_integrations;
    int64_t chunk =
        rv_row_order_first(&sink->order, tile->first_integration) / chunk_rows * n_across +
        tile->first_chan / output->tile_chans;
    return rv_outfile_write(sink->file, tile->values, bytes,
                            sink->first_value_byte + chunk * (int64_t)bytes, err);
}

static rv_status uvh5_write(rv_sink *base, const rv_tile *tile, rv_error *err)
{
    uvh5_sink *sink = (uvh5_sink *)base;
    digest d = {0};
    if (sink->order.kind == RV_ALL_BASELINES) {
        d = digest_of(sink, tile);
        RV_TRY(write_values(sink, tile, err));
    }
    pthread_mutex_lock(&sink->lock);
    rv_h5_check(&sink->h5, 0); /* silences the library in this thread */
    if (sink->order.kind == RV_ALL_BASELINES) {
        rv_h5_add_sum(&sink->h5, sink->values, d.value_sum);
        write_weights(sink, tile, d.weight_sum);
        write_flags(sink, tile, d.any_empty);
    } else {
        write_present_rows(sink, tile);
        rv_outfile_wrote(sink->file, sink->tile_values * sink->value_bytes);
    }
    if (tile->first_chan == 0 && !sink->h5.failed)
        rv_uvh5_write_rows(&sink->h5, &sink->rows, tile->first_integration, tile->n_integrations);
    rv_status st = rv_h5_outcome(&sink->h5, sink->file, err);
    pthread_mutex_unlock(&sink->lock);
    return st;
}

static rv_status uvh5_commit(rv_sink *base, const rv_tally *tally, rv_error *err)
{
    uvh5_sink *sink = (uvh5_sink *)base;
    H5Tclose(sink->pair);
    H5Tclose(sink->boolean);
    rv_uvh5_end_header(&sink->h5, base->output, tally);
    rv_h5_finish(&sink->h5);
    RV_TRY(rv_h5_outcome(&sink->h5, sink->file, err));
    return rv_outfile_commit(&sink->file, 1, err);
}

static void uvh5_free(rv_sink *base)
{
    uvh5_sink *sink = (uvh5_sink *)base;
    if (!sink->h5.failed) /* else the library's state is not to be trusted */
        rv_h5_close(&sink->h5);
    rv_outfile_free(sink->file);
    rv_uvh5_rows_free(&sink->rows);
    rv_row_order_free(&sink->order);
    pthread_mutex_destroy(&sink->lock);
    free(sink->last_flags);
    free(sink->flags.plain);
    free(sink->flags.packed);
    free(sink->weights.plain);
    free(sink->weights.packed);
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
    bool overlap = rv_scans_overlap(output);
    RV_TRY(rv_row_order_init(&sink->order, output,
                             overlap ? RV_PRESENT_BASELINES : RV_ALL_BASELINES, err));
    double row_bytes = (double)rv_uvh5_row_bytes(axes);
    sink->value_bytes = rv_layout_value_bytes(layout);
    sink->tile_values = rv_tile_values(output, layout);
    sink->base.memory_bytes = (output->raw && !axes->vlbi ? 1.0 : 6.0) * (double)sink->tile_values +
                              row_bytes * layout->n_rows * output->tile_integrations;
    double row_values = (double)axes->n_bands * axes->n_chans * layout->row_products;
    /* The last chunk takes its whole size, however few integrations it holds. */
    double n_stored = (double)rv_ceil_div(axes->n_integrations, output->tile_integrations) *
                      output->tile_integrations;
    sink->base.bytes = layout->n_rows * ((double)axes->n_integrations * row_bytes +
                                         n_stored * row_values * (double)sink->value_bytes);
    if (axes->vlbi) /* with a weight and perhaps a flag for each value */
        sink->base.bytes =
            (double)sink->order.n_rows *
            (row_bytes + row_values * (double)(sink->value_bytes + sizeof(float) + overlap));

    if (rv_axes_integration_s(axes) < RV_UVH5_SHORTEST_DISTINCT_S && axes->n_integrations > 1)
        rv_note(notes, RV_WARNING,
                "UVH5 times resolve 40 us, so some of these integrations will share one. Rows stay "
                "in order, and the keywords STARTGPS and STARTFRC give the exact start.");
    return RV_OK;
}

const rv_output_format rv_uvh5_output = {
    "uvh5", {".uvh5", ".h5", ".hdf5", NULL}, uvh5_plan, .joining = RV_JOINED_AS_DATASETS};
