/* A row holds every channel of its file, and a tile may hold only some. Such tiles wait in a
 * scratch file, and the thread that brings the last one makes the rows. Every read and write is
 * thus of many rows, and memory does not depend on the size of an integration.
 *
 * VLBI's tiles have few rows, of whole bands, so each goes straight to its part of a row. */
#include "formats/rows.h"

#include "base/arith.h"
#include "base/infile.h"
#include "formats/fits.h"
#include "formats/sum.h"

#include <stdlib.h>

enum { BATCH_BYTES = 2 << 20, MAX_WRITERS = 8 };

/* The tiles that have come of some integrations, as [tile][row][channel][product][word]. */
typedef struct rv_waiting_tiles {
    struct rv_waiting_tiles *next;
    int64_t first_integration;
    int n_tiles;
    rv_outfile *scratch;
} waiting;

/* Room for a batch of rows. Rows are counted through the integrations of a tile. */
typedef struct {
    rv_aspect aspect;
    uint32_t *part;   /* [row][channel of a tile][product][word] */
    uint32_t whole[]; /* [file][row][word] */
} workspace;

static rv_product antennas_of(const rv_row_sink *sink, int64_t row)
{
    const rv_layout *layout = &sink->base.layout;
    int n_pols = sink->base.output->axes->obs->n_pols;
    rv_product inputs = layout->products[row % layout->n_rows * layout->row_products];
    return (rv_product){(uint16_t)(RV_MIN(inputs.a, inputs.b) / n_pols),
                        (uint16_t)(RV_MAX(inputs.a, inputs.b) / n_pols)};
}

/* A flag is the weight's sign. */
static void encode_row(const rv_row_sink *sink, const rv_tile *tile, int64_t row, uint32_t *out)
{
    const rv_axes *axes = sink->base.output->axes;
    int64_t tile_chans = sink->base.output->tile_chans, n_products = sink->base.layout.row_products;
    int64_t at = row * tile_chans * n_products;
    int64_t cell = row / sink->base.layout.n_rows * tile_chans * axes->n_antennas;
    const float *values = tile->values;
    rv_product pair = antennas_of(sink, row);
    int band_chan = tile->first_chan % axes->n_chans;
    for (int chan = 0; chan < tile_chans; chan++, cell += axes->n_antennas) {
        bool flagged = tile->flags && (tile->flags[cell + pair.a] || tile->flags[cell + pair.b]);
        for (int p = 0; p < n_products; p++, at++) {
            float weight = tile->weights ? tile->weights[at] : sink->chan_weights[band_chan];
            *out++ = rv_float_word(values[2 * at]);
            *out++ = rv_float_word(values[2 * at + 1]);
            *out++ = rv_float_word(flagged ? -weight : weight);
        }
        band_chan = band_chan + 1 < axes->n_chans ? band_chan + 1 : 0;
    }
}

static void encode(const rv_row_sink *sink, const rv_tile *tile, rv_span rows, uint32_t *out)
{
    for (int64_t row = rows.first; row < rows.end; row++, out += sink->tile_row_words)
        encode_row(sink, tile, row, out);
}

static uint32_t *rows_of_file(const rv_row_sink *sink, workspace *w, const rv_row_file *file)
{
    return w->whole + (size_t)sink->batch_rows * file->words_before;
}

/* Copies `w->part`, whose channels start at `first_chan`, to its places in `w->whole`. */
static void spread(const rv_row_sink *sink, workspace *w, int first_chan, size_t n_rows)
{
    for (const rv_row_file *file = sink->files; file < sink->files + sink->n_files; file++) {
        int window_end = file->first_chan + file->n_chans;
        int first = RV_MAX(first_chan, file->first_chan);
        int end = RV_MIN(first_chan + sink->base.output->tile_chans, window_end);
        for (size_t row = 0; first < end && row < n_rows; row++)
            memcpy(rows_of_file(sink, w, file) + (row + 1) * file->row_words -
                       (size_t)(window_end - first) * sink->chan_words,
                   w->part + row * sink->tile_row_words +
                       (size_t)(first - first_chan) * sink->chan_words,
                   (size_t)(end - first) * sink->chan_words * RV_WORD_BYTES);
    }
}

static void add_parameters(const rv_row_sink *sink, workspace *w, const rv_tile *tile, rv_span rows)
{
    for (int64_t row = rows.first; row < rows.end; row++) {
        size_t at = (size_t)(row - rows.first);
        uint32_t *first = w->whole + at * sink->files[0].row_words;
        rv_product pair = antennas_of(sink, row);
        rv_aspect_move(&w->aspect, tile->first_integration + row / sink->base.layout.n_rows);
        sink->put_parameters(&w->aspect, pair.a, pair.b, first);
        for (const rv_row_file *file = sink->files + 1; file < sink->files + sink->n_files; file++)
            memcpy(rows_of_file(sink, w, file) + at * file->row_words, first,
                   (size_t)sink->parameter_words * RV_WORD_BYTES);
    }
}

static int64_t count_rows(const rv_row_sink *sink, const rv_tile *tile)
{
    return (int64_t)tile->n_integrations * sink->base.layout.n_rows;
}

static size_t part_bytes(const rv_row_sink *sink, int64_t n_rows)
{
    return (size_t)n_rows * sink->tile_row_words * RV_WORD_BYTES;
}

static int64_t row_offset(const rv_row_file *file, int64_t row)
{
    return file->offset + row * (int64_t)file->row_words * RV_WORD_BYTES;
}

static rv_status write_words(rv_row_file *file, int64_t row, size_t first, const uint32_t *words,
                             size_t n_words, rv_error *err)
{
    rv_sum_gather(&file->sum, rv_sum_of(words, n_words * RV_WORD_BYTES, 0));
    return rv_outfile_write(file->out, words, n_words * RV_WORD_BYTES,
                            row_offset(file, row) + (int64_t)first * RV_WORD_BYTES, err);
}

static size_t count_band_weights(const rv_row_sink *sink, int n_chans)
{
    return sink->has_band_weights ? (size_t)(n_chans / sink->base.output->axes->n_chans) *
                                        (size_t)sink->base.layout.row_products
                                  : 0;
}

/* The tile's weights, one for each band and product, and then its bare values. */
static void encode_bands(const rv_row_sink *sink, const rv_tile *tile, int64_t row, uint32_t *out)
{
    int64_t n_products = sink->base.layout.row_products,
            n = sink->base.output->tile_chans * n_products;
    const float *weights = tile->weights + row * n, *values = (float *)tile->values + 2 * row * n;
    for (int64_t at = 0; at < n; at += sink->base.output->axes->n_chans * n_products)
        for (int p = 0; p < n_products; p++)
            *out++ = rv_float_word(weights[at + p]);
    for (int64_t i = 0; i < 2 * n; i++)
        *out++ = rv_float_word(values[i]);
}

/* Writes one row of a VLBI tile, into row `to` of the one file. */
static rv_status write_bands(rv_row_sink *sink, workspace *w, const rv_tile *tile, int64_t row,
                             int64_t to, rv_error *err)
{
    rv_row_file *file = sink->files;
    size_t n_parameters = (size_t)sink->parameter_words,
           n_weights = count_band_weights(sink, sink->base.output->tile_chans);
    uint32_t *words = w->whole + n_parameters;
    (sink->has_band_weights ? encode_bands : encode_row)(sink, tile, row, words);
    if (tile->first_chan == 0)
        add_parameters(sink, w, tile, (rv_span){row, row + 1});
    if (sink->n_tiles_across == 1)
        return write_words(file, to, 0, w->whole, file->row_words, err);
    if (tile->first_chan == 0)
        RV_TRY(write_words(file, to, 0, w->whole, n_parameters, err));
    RV_TRY(write_words(file, to, n_parameters + count_band_weights(sink, tile->first_chan), words,
                       n_weights, err));
    return write_words(
        file, to, file->row_words - (size_t)(file->n_chans - tile->first_chan) * sink->chan_words,
        words + n_weights, sink->tile_row_words, err);
}

static rv_status write_present_rows(rv_row_sink *sink, workspace *w, const rv_tile *tile,
                                    rv_error *err)
{
    const bool *present = rv_row_order_present(&sink->order, tile->first_integration);
    int64_t to = rv_row_order_first(&sink->order, tile->first_integration);
    for (int row = 0; row < sink->base.layout.n_rows; row++) {
        rv_product pair = antennas_of(sink, row);
        if (rv_has_baseline(present, pair.a, pair.b))
            RV_TRY(write_bands(sink, w, tile, row, to++, err));
    }
    return RV_OK;
}

/* Writes the rows of the tile's integrations, from the tile alone if `scratch` is NULL. */
static rv_status write_rows(rv_row_sink *sink, workspace *w, const rv_tile *tile,
                            const rv_outfile *scratch, rv_error *err)
{
    int64_t total = count_rows(sink, tile);
    for (int64_t first = 0; first < total; first += sink->batch_rows) {
        int64_t n_rows = RV_MIN(sink->batch_rows, total - first);
        rv_span rows = {first, first + n_rows};
        for (int i = 0; i < sink->n_tiles_across; i++) {
            if (scratch)
                RV_TRY(rv_infile_read(scratch->fd, scratch->path, w->part, part_bytes(sink, n_rows),
                                      (int64_t)part_bytes(sink, i * total + first), err));
            else
                encode(sink, tile, rows, w->part);
            spread(sink, w, i * sink->base.output->tile_chans, (size_t)n_rows);
        }
        add_parameters(sink, w, tile, rows);
        for (rv_row_file *file = sink->files; file < sink->files + sink->n_files; file++)
            RV_TRY(write_words(file, tile->first_integration * sink->base.layout.n_rows + first, 0,
                               rows_of_file(sink, w, file), (size_t)n_rows * file->row_words, err));
    }
    return RV_OK;
}

/* Called under the lock. */
static rv_status find_waiting(rv_row_sink *sink, int64_t first_integration, waiting **out,
                              rv_error *err)
{
    for (*out = sink->unfinished; *out; *out = (*out)->next)
        if ((*out)->first_integration == first_integration)
            return RV_OK;
    rv_outfile *scratch;
    RV_TRY(rv_outfile_open_scratch(&scratch, sink->files[0].path, err));
    if (!(*out = malloc(sizeof **out))) {
        rv_outfile_free(scratch);
        return rv_out_of_memory(err);
    }
    **out = (waiting){sink->unfinished, first_integration, 0, scratch};
    sink->unfinished = *out;
    return RV_OK;
}

static void free_waiting(waiting *group)
{
    rv_outfile_free(group->scratch);
    free(group);
}

/* Counts a tile. If it was the last, takes the group off the list. */
static bool completes(rv_row_sink *sink, waiting *group)
{
    pthread_mutex_lock(&sink->lock);
    bool is_last = ++group->n_tiles == sink->n_tiles_across;
    waiting **link = &sink->unfinished;
    while (*link != group)
        link = &(*link)->next;
    if (is_last)
        *link = group->next;
    pthread_mutex_unlock(&sink->lock);
    return is_last;
}

static rv_status write_by_scratch(rv_row_sink *sink, workspace *w, const rv_tile *tile,
                                  rv_error *err)
{
    waiting *group;
    pthread_mutex_lock(&sink->lock);
    rv_status st = find_waiting(sink, tile->first_integration, &group, err);
    pthread_mutex_unlock(&sink->lock);
    RV_TRY(st);

    int64_t total = count_rows(sink, tile),
            index = tile->first_chan / sink->base.output->tile_chans;
    for (int64_t first = 0; first < total; first += sink->batch_rows) {
        int64_t n_rows = RV_MIN(sink->batch_rows, total - first);
        encode(sink, tile, (rv_span){first, first + n_rows}, w->part);
        RV_TRY(rv_outfile_write(group->scratch, w->part, part_bytes(sink, n_rows),
                                (int64_t)part_bytes(sink, index * total + first), err));
    }
    if (!completes(sink, group))
        return RV_OK;
    st = write_rows(sink, w, tile, group->scratch, err);
    free_waiting(group);
    return st;
}

static size_t workspace_bytes(const rv_row_sink *sink)
{
    return sizeof(workspace) +
           (size_t)sink->batch_rows * (sink->all_row_words + sink->tile_row_words) * RV_WORD_BYTES;
}

rv_status rv_row_sink_write(rv_sink *base, const rv_tile *tile, rv_error *err)
{
    rv_row_sink *sink = (rv_row_sink *)base;
    while (sem_wait(&sink->writers) != 0)
        continue; /* a signal came */
    workspace *w = malloc(workspace_bytes(sink));
    rv_status st = w ? RV_OK : rv_out_of_memory(err);
    if (w) {
        rv_aspect_init(&w->aspect, base->output);
        w->part = w->whole + (size_t)sink->batch_rows * sink->all_row_words;
        st = base->output->axes->vlbi   ? write_present_rows(sink, w, tile, err)
             : sink->n_tiles_across > 1 ? write_by_scratch(sink, w, tile, err)
                                        : write_rows(sink, w, tile, NULL, err);
    }
    free(w);
    sem_post(&sink->writers);
    return st;
}

rv_status rv_row_sink_open(rv_sink *base, rv_error *err)
{
    rv_row_sink *sink = (rv_row_sink *)base;
    for (rv_row_file *file = sink->files; file < sink->files + sink->n_files; file++)
        RV_TRY(rv_outfile_open(&file->out, file->path, base->output->overwrite, err));
    return rv_outfile_check_space(sink->files[0].path, base->bytes, err);
}

int64_t rv_row_file_end(const rv_row_sink *sink, const rv_row_file *file)
{
    return rv_fits_padded(row_offset(file, sink->order.n_rows));
}

rv_status rv_row_file_put(const rv_row_file *file, char *bytes, size_t size, int64_t offset,
                          const _Atomic uint32_t *data_sum, rv_error *err)
{
    if (bytes && data_sum)
        rv_fits_seal(&(rv_fits_cards){bytes, size}, *data_sum);
    rv_status st =
        bytes ? rv_outfile_write(file->out, bytes, size, offset, err) : rv_out_of_memory(err);
    free(bytes);
    return st;
}

rv_status rv_row_sink_commit(rv_row_sink *sink, rv_error *err)
{

    rv_outfile *outs[RV_MAX_ROW_FILES];
    for (int f = 0; f < sink->n_files; f++) {
        const rv_row_file *file = &sink->files[f];
        outs[f] = file->out;
        RV_TRY(rv_fits_pad(file->out, row_offset(file, sink->order.n_rows), err));
    }
    return rv_outfile_commit(outs, sink->n_files, err);
}

void rv_row_sink_release(rv_row_sink *sink)
{
    for (waiting *group = sink->unfinished, *next; group; group = next) {
        next = group->next;
        free_waiting(group);
    }
    for (int f = 0; f < sink->n_files; f++) {
        rv_outfile_free(sink->files[f].out);
        free(sink->files[f].path);
    }
    sem_destroy(&sink->writers);
    pthread_mutex_destroy(&sink->lock);
    rv_row_order_free(&sink->order);
    free(sink->chan_weights);
}

static rv_status plan_buffers(rv_row_sink *sink, rv_error *err)
{
    const rv_output *output = sink->base.output;
    const rv_axes *axes = output->axes;
    if (!(sink->chan_weights = calloc((size_t)axes->n_chans, sizeof *sink->chan_weights)))
        return rv_out_of_memory(err);
    for (int chan = 0; chan < axes->n_chans; chan++)
        sink->chan_weights[chan] = rv_axes_chan_weight(axes, chan);

    int64_t row_bytes = RV_MAX((int64_t)sink->all_row_words * RV_WORD_BYTES, 1);
    sink->batch_rows = rv_clamp(BATCH_BYTES / row_bytes, 1,
                                (int64_t)output->tile_integrations * sink->base.layout.n_rows);
    if (axes->vlbi)
        sink->batch_rows = 1;
    int64_t n_writers = rv_clamp((int64_t)MAX_WRITERS * BATCH_BYTES / row_bytes, 1, MAX_WRITERS);
    for (int i = 0; i < n_writers; i++)
        sem_post(&sink->writers);
    sink->base.memory_bytes = (double)n_writers * (double)workspace_bytes(sink);
    return RV_OK;
}

rv_status rv_row_sink_init(rv_row_sink *sink, const rv_sink_ops *ops, const rv_output *output,
                           bool conjugate, rv_error *err)
{
    sink->base = (rv_sink){.ops = ops, .output = output, .layout = {.scale = 1}};
    pthread_mutex_init(&sink->lock, NULL);
    sem_init(&sink->writers, 0, 0);
    RV_TRY(rv_row_order_init(&sink->order, output, RV_PRESENT_BASELINES, err));
    return rv_sink_lay_out_baselines(&sink->base, "xx yy xy yx", conjugate, err);
}

rv_status rv_row_sink_plan(rv_row_sink *sink, rv_error *err)
{
    const rv_output *output = sink->base.output;
    sink->chan_words = (size_t)sink->base.layout.row_products * (sink->has_band_weights ? 2 : 3);
    sink->tile_row_words = (size_t)output->tile_chans * sink->chan_words;
    sink->n_tiles_across = output->axes->n_bands * output->axes->n_chans / output->tile_chans;
    for (rv_row_file *file = sink->files; file < sink->files + sink->n_files; file++) {
        file->row_words = (size_t)sink->parameter_words + count_band_weights(sink, file->n_chans) +
                          (size_t)file->n_chans * sink->chan_words;
        file->words_before = sink->all_row_words;
        sink->all_row_words += file->row_words;
        RV_TRY(file->path ? rv_sink_claim(&sink->base, file->path, err) : rv_out_of_memory(err));
    }
    return plan_buffers(sink, err);
}
