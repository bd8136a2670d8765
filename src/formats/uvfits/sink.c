/* A row holds every channel of its file, and a tile may hold only some. Such tiles wait in a
 * scratch file, and the thread that brings the last one makes the rows. Every read and write is
 * thus of many rows, and memory does not depend on the size of an integration. */
#include "formats/uvfits/header.h"
#include "formats/uvfits/uvfits.h"

#include "base/arith.h"
#include "base/infile.h"
#include "base/outfile.h"
#include "base/text.h"
#include "formats/fits.h"

#include <endian.h>
#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_FILES = 512, /* all are open at once */
    BATCH_BYTES = 2 << 20,
    MAX_WRITERS = 8,
    VALUE_WORDS = 3, /* real, imaginary, weight */
    WORD_BYTES = 4,
};

typedef struct {
    rv_uvfits_window window;
    size_t row_words, words_before; /* the second counts a row of each earlier file */
} file_plan;

/* The tiles that have come of some integrations, as [tile][row][channel][product][word]. */
typedef struct waiting {
    struct waiting *next;
    int64_t first_integration;
    int n_tiles;
    rv_outfile *scratch;
} waiting;

typedef struct {
    rv_sink base;
    int n_files, n_tiles_across;
    file_plan plans[MAX_FILES];
    char *paths[MAX_FILES];
    rv_outfile *files[MAX_FILES];
    size_t header_bytes, chan_words, tile_row_words, all_row_words;
    int64_t batch_rows;
    float *chan_weights; /* [channel of a band] */
    sem_t writers;       /* each has a workspace */

    pthread_mutex_t lock; /* of the list and its counts */
    waiting *unfinished;
} uvfits_sink;

/* Room for a batch of rows. Rows are counted through the integrations of a tile. */
typedef struct {
    rv_uvfits_rows rows;
    uint32_t *part;   /* [row][channel of a tile][product][word] */
    uint32_t whole[]; /* [file][row][word] */
} workspace;

static uint32_t stored(float value)
{
    uint32_t word;
    memcpy(&word, &value, sizeof word);
    return htobe32(word);
}

static rv_product antennas_of(const uvfits_sink *sink, int64_t row)
{
    const rv_layout *layout = &sink->base.layout;
    int n_pols = sink->base.output->axes->obs->n_pols;
    rv_product inputs = layout->products[row % layout->n_rows * layout->row_products];
    return (rv_product){(uint16_t)(inputs.a / n_pols), (uint16_t)(inputs.b / n_pols)};
}

/* A flag is the weight's sign. */
static void encode_row(const uvfits_sink *sink, const rv_tile *tile, int64_t row, uint32_t *out)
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
            *out++ = stored(values[2 * at]);
            *out++ = stored(values[2 * at + 1]);
            *out++ = stored(flagged ? -weight : weight);
        }
        band_chan = band_chan + 1 < axes->n_chans ? band_chan + 1 : 0;
    }
}

static void encode(const uvfits_sink *sink, const rv_tile *tile, rv_span rows, uint32_t *out)
{
    for (int64_t row = rows.first; row < rows.end; row++, out += sink->tile_row_words)
        encode_row(sink, tile, row, out);
}

static uint32_t *rows_of_file(const uvfits_sink *sink, workspace *w, const file_plan *plan)
{
    return w->whole + (size_t)sink->batch_rows * plan->words_before;
}

/* Copies `w->part`, whose channels start at `first_chan`, to its places in `w->whole`. */
static void spread(const uvfits_sink *sink, workspace *w, int first_chan, size_t n_rows)
{
    for (const file_plan *plan = sink->plans; plan < sink->plans + sink->n_files; plan++) {
        int window_end = plan->window.first_chan + plan->window.n_chans;
        int first = RV_MAX(first_chan, plan->window.first_chan);
        int end = RV_MIN(first_chan + sink->base.output->tile_chans, window_end);
        for (size_t row = 0; first < end && row < n_rows; row++)
            memcpy(rows_of_file(sink, w, plan) + (row + 1) * plan->row_words -
                       (size_t)(window_end - first) * sink->chan_words,
                   w->part + row * sink->tile_row_words +
                       (size_t)(first - first_chan) * sink->chan_words,
                   (size_t)(end - first) * sink->chan_words * WORD_BYTES);
    }
}

static void add_parameters(const uvfits_sink *sink, workspace *w, const rv_tile *tile, rv_span rows)
{
    int n_parameters = rv_uvfits_n_parameters(sink->base.output->axes);
    for (int64_t row = rows.first; row < rows.end; row++) {
        float parameters[RV_UVFITS_MAX_PARAMETERS];
        rv_product pair = antennas_of(sink, row);
        rv_uvfits_parameters(&w->rows, tile->first_integration + row / sink->base.layout.n_rows,
                             pair.a, pair.b, parameters);
        for (const file_plan *plan = sink->plans; plan < sink->plans + sink->n_files; plan++) {
            uint32_t *out =
                rows_of_file(sink, w, plan) + (size_t)(row - rows.first) * plan->row_words;
            for (int i = 0; i < n_parameters; i++)
                out[i] = stored(parameters[i]);
        }
    }
}

static int64_t count_rows(const uvfits_sink *sink, const rv_tile *tile)
{
    return (int64_t)tile->n_integrations * sink->base.layout.n_rows;
}

static size_t part_bytes(const uvfits_sink *sink, int64_t n_rows)
{
    return (size_t)n_rows * sink->tile_row_words * WORD_BYTES;
}

static int64_t file_offset(const uvfits_sink *sink, int file, int64_t integration, int64_t row)
{
    return (int64_t)sink->header_bytes + (integration * sink->base.layout.n_rows + row) *
                                             (int64_t)sink->plans[file].row_words * WORD_BYTES;
}

/* Writes the rows of the tile's integrations, from the tile alone if `scratch` is NULL. */
static rv_status write_rows(const uvfits_sink *sink, workspace *w, const rv_tile *tile,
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
        for (int f = 0; f < sink->n_files; f++)
            RV_TRY(rv_outfile_write(sink->files[f], rows_of_file(sink, w, &sink->plans[f]),
                                    (size_t)n_rows * sink->plans[f].row_words * WORD_BYTES,
                                    file_offset(sink, f, tile->first_integration, first), err));
    }
    return RV_OK;
}

/* Called under the lock. */
static rv_status find_waiting(uvfits_sink *sink, int64_t first_integration, waiting **out,
                              rv_error *err)
{
    for (*out = sink->unfinished; *out; *out = (*out)->next)
        if ((*out)->first_integration == first_integration)
            return RV_OK;
    rv_outfile *scratch;
    RV_TRY(rv_outfile_open_scratch(&scratch, sink->paths[0], err));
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
static bool completes(uvfits_sink *sink, waiting *group)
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

static rv_status write_by_scratch(uvfits_sink *sink, workspace *w, const rv_tile *tile,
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

static size_t workspace_bytes(const uvfits_sink *sink)
{
    return sizeof(workspace) +
           (size_t)sink->batch_rows * (sink->all_row_words + sink->tile_row_words) * WORD_BYTES;
}

static rv_status uvfits_write(rv_sink *base, const rv_tile *tile, rv_error *err)
{
    uvfits_sink *sink = (uvfits_sink *)base;
    while (sem_wait(&sink->writers) != 0)
        continue; /* a signal came */
    workspace *w = malloc(workspace_bytes(sink));
    rv_status st = w ? RV_OK : rv_out_of_memory(err);
    if (w) {
        rv_uvfits_rows_init(&w->rows, base->output);
        w->part = w->whole + (size_t)sink->batch_rows * sink->all_row_words;
        st = sink->n_tiles_across > 1 ? write_by_scratch(sink, w, tile, err)
                                      : write_rows(sink, w, tile, NULL, err);
    }
    free(w);
    sem_post(&sink->writers);
    return st;
}

static rv_status uvfits_open(rv_sink *base, rv_error *err)
{
    uvfits_sink *sink = (uvfits_sink *)base;
    for (int f = 0; f < sink->n_files; f++)
        RV_TRY(rv_outfile_open(&sink->files[f], sink->paths[f], base->output->overwrite, err));
    return rv_outfile_check_space(sink->paths[0], base->bytes, err);
}

static int64_t rows_end(const uvfits_sink *sink, int file)
{
    return file_offset(sink, file, sink->base.output->axes->n_integrations, 0);
}

static int64_t table_offset(const uvfits_sink *sink, int file)
{
    return rv_ceil_div(rows_end(sink, file), RV_FITS_BLOCK) * RV_FITS_BLOCK;
}

/* Frees `bytes`, which may be NULL for want of memory. */
static rv_status write_new(rv_outfile *file, char *bytes, size_t size, int64_t offset,
                           rv_error *err)
{
    rv_status st = bytes ? rv_outfile_write(file, bytes, size, offset, err) : rv_out_of_memory(err);
    free(bytes);
    return st;
}

static rv_status uvfits_commit(rv_sink *base, const rv_tally *tally, rv_error *err)
{
    uvfits_sink *sink = (uvfits_sink *)base;
    for (int f = 0; f < sink->n_files; f++) {
        size_t size = 0;
        char *bytes = rv_uvfits_primary_header(base->output, &sink->plans[f].window, tally, &size);
        assert(!bytes || size == sink->header_bytes);
        RV_TRY(write_new(sink->files[f], bytes, size, 0, err));
        bytes = rv_uvfits_antenna_table(base->output, &sink->plans[f].window, &size);
        RV_TRY(write_new(sink->files[f], bytes, size, table_offset(sink, f), err));
    }
    return rv_outfile_commit(sink->files, sink->n_files, err);
}

static void uvfits_free(rv_sink *base)
{
    uvfits_sink *sink = (uvfits_sink *)base;
    for (waiting *group = sink->unfinished, *next; group; group = next) {
        next = group->next;
        free_waiting(group);
    }
    for (int f = 0; f < sink->n_files; f++) {
        rv_outfile_free(sink->files[f]);
        free(sink->paths[f]);
    }
    sem_destroy(&sink->writers);
    pthread_mutex_destroy(&sink->lock);
    free(sink->chan_weights);
    free(sink);
}

rv_status rv_uvfits_check(const char *path, bool is_phased, bool raw, bool is_double, rv_error *err)
{
    const char *lack = NULL;
    if (!is_phased && raw)
        lack = "holds only phased data, and --raw sums are not. Give --phase-centre in its place";
    else if (!is_phased)
        lack = "holds only phased data. Give --phase-centre RA,DEC or zenith";
    else if (is_double)
        lack = "is written in single precision. Leave out --precision";
    return lack ? rv_fail(err, RV_USAGE, "%s: UVFITS %s, or write a .uvh5 file.", path, lack)
                : RV_OK;
}

static rv_status find_windows(uvfits_sink *sink, rv_error *err)
{
    const rv_axes *axes = sink->base.output->axes;
    rv_uvfits_window *last = NULL;
    for (int i = 0; i < axes->n_bands * axes->n_chans; i++) {
        int chan = i % axes->n_chans;
        double centre_hz = rv_axes_chan_centre_hz(axes, i / axes->n_chans, chan);
        double width_hz = rv_axes_chan_natives(axes, chan) * axes->native_width_hz;
        if (last && width_hz == last->width_hz &&
            fabs(last->first_hz + last->n_chans * width_hz - centre_hz) < 1e-6 * width_hz) {
            last->n_chans++;
            continue;
        }
        if (sink->n_files == MAX_FILES)
            return rv_fail(err, RV_USAGE,
                           "%s: UVFITS needs a file for each run of equal channels, and there are "
                           "over %d. Choose fewer with --bands, or write a .uvh5 file.",
                           sink->base.output->path, MAX_FILES);
        last = &sink->plans[sink->n_files++].window;
        *last = (rv_uvfits_window){i, 1, centre_hz, width_hz};
    }
    return RV_OK;
}

/* One of several files is named for its bands: x_ch62-63.uvfits, x_ch109.uvfits. If it begins with
 * the narrow channel that ends a band, it is x_ch109_last.uvfits. */
static char *window_path(const rv_output *output, const rv_uvfits_window *window)
{
    const rv_axes *axes = output->axes;
    const char *path = output->path, *dot = strrchr(rv_base_name(path), '.');
    int first = window->first_chan / axes->n_chans;
    int last = (window->first_chan + window->n_chans - 1) / axes->n_chans;
    char label[64] = "";
    rv_append(label, sizeof label, "_ch%d", axes->obs->bands[axes->bands[first]].id);
    if (last > first)
        rv_append(label, sizeof label, "-%d", axes->obs->bands[axes->bands[last]].id);
    dot = dot ? dot : path + strlen(path);
    return rv_format("%.*s%s%s%s", (int)(dot - path), path, label,
                     window->first_chan % axes->n_chans ? "_last" : "", dot);
}

static rv_status plan_files(uvfits_sink *sink, rv_error *err)
{
    const rv_output *output = sink->base.output;
    size_t table_bytes = 0;
    char *header = rv_uvfits_primary_header(output, &sink->plans[0].window, &(rv_tally){0},
                                            &sink->header_bytes);
    char *table = rv_uvfits_antenna_table(output, &sink->plans[0].window, &table_bytes);
    rv_status st = header && table ? RV_OK : rv_out_of_memory(err);
    free(header);
    free(table);
    for (int f = 0; st == RV_OK && f < sink->n_files; f++) {
        file_plan *plan = &sink->plans[f];
        plan->row_words = (size_t)rv_uvfits_n_parameters(output->axes) +
                          (size_t)plan->window.n_chans * sink->chan_words;
        plan->words_before = sink->all_row_words;
        sink->all_row_words += plan->row_words;
        double row_bytes = (double)plan->row_words * WORD_BYTES * sink->base.layout.n_rows;
        sink->base.bytes +=
            (double)(sink->header_bytes + table_bytes) +
            RV_FITS_BLOCK * ceil(row_bytes * (double)output->axes->n_integrations / RV_FITS_BLOCK);
        sink->paths[f] =
            sink->n_files > 1 ? window_path(output, &plan->window) : strdup(output->path);
        st = sink->paths[f] ? rv_sink_claim(&sink->base, sink->paths[f], err)
                            : rv_out_of_memory(err);
    }
    return st;
}

static rv_status plan_buffers(uvfits_sink *sink, rv_error *err)
{
    const rv_output *output = sink->base.output;
    const rv_axes *axes = output->axes;
    if (!(sink->chan_weights = calloc((size_t)axes->n_chans, sizeof *sink->chan_weights)))
        return rv_out_of_memory(err);
    for (int chan = 0; chan < axes->n_chans; chan++)
        sink->chan_weights[chan] = rv_axes_chan_weight(axes, chan);

    int64_t row_bytes = RV_MAX((int64_t)sink->all_row_words * WORD_BYTES, 1);
    sink->batch_rows = rv_clamp(BATCH_BYTES / row_bytes, 1,
                                (int64_t)output->tile_integrations * sink->base.layout.n_rows);
    int64_t n_writers = rv_clamp((int64_t)MAX_WRITERS * BATCH_BYTES / row_bytes, 1, MAX_WRITERS);
    for (int i = 0; i < n_writers; i++)
        sem_post(&sink->writers);
    sink->base.memory_bytes = (double)n_writers * (double)workspace_bytes(sink);
    return RV_OK;
}

static rv_status uvfits_plan(rv_sink **out, const rv_output *output, rv_notes *notes, rv_error *err)
{
    static const rv_sink_ops ops = {uvfits_open, uvfits_write, uvfits_commit, uvfits_free};
    uvfits_sink *sink = calloc(1, sizeof *sink);
    if (!sink)
        return rv_out_of_memory(err);
    *out = &sink->base;
    sink->base = (rv_sink){.ops = &ops, .output = output, .layout = {.scale = 1}};
    pthread_mutex_init(&sink->lock, NULL);
    sem_init(&sink->writers, 0, 0);

    const rv_axes *axes = output->axes;
    RV_TRY(rv_uvfits_check(output->path, output->centre && !output->axes->obs->sky_remedy,
                           output->raw, output->is_double, err));
    RV_TRY(rv_sink_lay_out_baselines(&sink->base, "xx yy xy yx", false, err));
    sink->chan_words = (size_t)sink->base.layout.row_products * VALUE_WORDS;
    sink->tile_row_words = (size_t)output->tile_chans * sink->chan_words;
    sink->n_tiles_across = axes->n_bands * axes->n_chans / output->tile_chans;
    RV_TRY(find_windows(sink, err));
    RV_TRY(plan_files(sink, err));
    if (sink->n_files > 1)
        rv_note(notes, RV_NOTE,
                "a UVFITS file holds equal, adjacent channels, so there are %d, from %s to %s.",
                sink->n_files, sink->paths[0], sink->paths[sink->n_files - 1]);
    return plan_buffers(sink, err);
}

const rv_output_format rv_uvfits_output = {"uvfits", {".uvfits", NULL}, uvfits_plan, false};
