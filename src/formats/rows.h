/* What the sinks of UVFITS and FITS-IDI share: they turn tiles into rows of big-endian words, each
 * being some parameters of one baseline and time, and then its values. */
#ifndef RV_FORMATS_ROWS_H
#define RV_FORMATS_ROWS_H

#include "base/outfile.h"
#include "formats/aspect.h"
#include "formats/fits.h"
#include "formats/order.h"

#include <pthread.h>
#include <semaphore.h>

enum { RV_WORD_BYTES = 4, RV_MAX_ROW_FILES = 512 /* all are open at once */ };

/* A file whose rows hold some of the channels, which are numbered as in a tile. */
typedef struct {
    int first_chan, n_chans;
    char *path;     /* freed with the sink */
    int64_t offset; /* of its first row */

    rv_outfile *out;
    _Atomic uint32_t sum;           /* of the rows so far */
    size_t row_words, words_before; /* the second counts a row of each earlier file */
} rv_row_file;

/* The first member of the format's own struct. */
typedef struct {
    rv_sink base;
    rv_row_order order;

    /* The format sets these between rv_row_sink_init() and rv_row_sink_plan(). */
    int n_files, parameter_words;
    rv_row_file files[RV_MAX_ROW_FILES];
    void (*put_parameters)(const rv_aspect *aspect, int a, int b, uint32_t *out);

    /* A value is real, imaginary and weight, whose sign is its flag. With this, and VLBI axes, a
     * row's weights come before its values instead, as [band][product]. */
    bool has_band_weights;

    int n_tiles_across;
    size_t chan_words, tile_row_words, all_row_words;
    int64_t batch_rows;
    float *chan_weights; /* [channel of a band] */
    sem_t writers;       /* each has a workspace */

    pthread_mutex_t lock; /* of the list and its counts */
    struct rv_waiting_tiles *unfinished;
} rv_row_sink;

/* For a zeroed `sink`. Products are in the order XX, YY, XY, YX. Release it even on failure. */
rv_status rv_row_sink_init(rv_row_sink *sink, const rv_sink_ops *ops, const rv_output *output,
                           bool conjugate, rv_error *err);

/* Claims the files, and works out their `row_words` and the buffers. */
rv_status rv_row_sink_plan(rv_row_sink *sink, rv_error *err);

/* Where the block that holds a file's last row ends. */
int64_t rv_row_file_end(const rv_row_sink *sink, const rv_row_file *file);

/* As rv_sink_ops has them. The last two leave the rest of a file, and `sink`, to the format. */
rv_status rv_row_sink_open(rv_sink *base, rv_error *err);
rv_status rv_row_sink_write(rv_sink *base, const rv_tile *tile, rv_error *err);
rv_status rv_row_sink_commit(rv_row_sink *sink, rv_error *err);
void rv_row_sink_release(rv_row_sink *sink);

/* Writes and frees `bytes`, which may be NULL for want of memory. With a `data_sum` they are a
 * header, and are sealed first. */
rv_status rv_row_file_put(const rv_row_file *file, char *bytes, size_t size, int64_t offset,
                          const _Atomic uint32_t *data_sum, rv_error *err);

#endif
