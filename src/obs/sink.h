/* A sink takes finished tiles of visibilities, or of beams. Each output format implements one.
 *
 * A sink states the order, sign and type that its format stores. Tiles are made in that layout
 * straight from the sums, so that no value is moved twice. */
#ifndef RV_OBS_SINK_H
#define RV_OBS_SINK_H

#include "base/inputs.h"
#include "base/notes.h"
#include "obs/axes.h"
#include "obs/block.h"
#include "obs/spectra.h"

/* The sum of v[a] * conj(v[b]) over two inputs of the axes. Swapping them conjugates it. */
typedef struct {
    uint16_t a, b;
} rv_product;

typedef struct {
    int n_rows, row_products;
    rv_product *products; /* [row][product], owned by the sink */
    bool is_double, big_endian;
    double scale;    /* unless raw, a value is scale * sum / number of valid samples */
    int power_bytes; /* of a value, for beams, which have a row each and no `products`; or 0 */
} rv_layout;

/* What a run lost, in samples of one input and one input channel. */
typedef struct {
    double total, lost[RV_N_LOSS_CAUSES];
} rv_tally;

/* A phase-cal tone, as DiFX writes it: the conjugate of its phasor, in the decoded levels. */
typedef struct {
    double hz; /* 0 for an unused slot */
    float re, im;
} rv_tone;

/* Some integrations of some channels. Channels are numbered through the selected bands. */
typedef struct {
    int64_t first_integration;
    int n_integrations; /* fewer than the output's tile_integrations only at the end */
    int first_chan;
    void *values;   /* complex, [tile_integrations][row][tile_chans][product], zero past the end */
    float *weights; /* the valid fraction of each value, or NULL if each is rv_axes_chan_weight() */
    const rv_tally *tally;

    /* NULL, or [tile_integrations][tile_chans][antenna]. A value is flagged if either of its
     * antennas is marked here, or if its weight is 0. */
    const bool *flags;

    /* NULL, or [band of the tile][input][max_tones of the VLBI axes], by ascending frequency. The
     * tiles of a VLBI job have one integration, and whole bands. */
    const rv_tone *tones;
} rv_tile;

typedef struct rv_output {
    const char *path;
    const rv_axes *axes;
    int tile_integrations;
    int tile_chans; /* divides the channels of a band, or is a whole number of bands */
    bool raw, is_double, overwrite;
    const rv_inputs *inputs; /* never to be replaced */
    const json_t *provenance;
    const rv_direction *centre; /* that the values are phased to, or NULL */
    bool cables_corrected, passband_corrected;
    const rv_beam_axes *beams; /* or NULL, for visibilities */

    /* NULL, or the job's output of which this is a piece, and where in that it starts. */
    const struct rv_output *whole;
    int64_t first_integration;
    int first_band;

    /* For an output that is sent over the network. Zero means that the user said nothing. */
    const char *interface;
    int ttl;
} rv_output;

static inline const rv_output *rv_output_whole(const rv_output *output)
{
    return output->whole ? output->whole : output;
}

static inline size_t rv_layout_value_bytes(const rv_layout *layout)
{
    if (layout->power_bytes)
        return (size_t)layout->power_bytes;
    return 2 * (layout->is_double ? sizeof(double) : sizeof(float));
}

static inline size_t rv_tile_values(const rv_output *output, const rv_layout *layout)
{
    return (size_t)output->tile_integrations * (size_t)layout->n_rows * (size_t)output->tile_chans *
           (size_t)layout->row_products;
}

static inline size_t rv_tile_flag_count(const rv_output *output)
{
    return (size_t)output->tile_integrations * (size_t)output->tile_chans *
           (size_t)output->axes->n_antennas;
}

typedef struct rv_sink rv_sink;

typedef struct {
    /* Creates the files under temporary names. */
    rv_status (*open)(rv_sink *sink, rv_error *err);

    /* Any thread may write any tile, once. */
    rv_status (*write)(rv_sink *sink, const rv_tile *tile, rv_error *err);

    /* Records the losses, flushes, and gives the files their names. */
    rv_status (*commit)(rv_sink *sink, const rv_tally *tally, rv_error *err);

    /* Removes whatever was not committed. */
    void (*free)(rv_sink *sink);
} rv_sink_ops;

/* The first member of each format's own struct. */
struct rv_sink {
    const rv_sink_ops *ops;
    const rv_output *output;
    rv_layout layout;
    json_t *paths;       /* of the files that it will make */
    json_t *exact_paths; /* the same byte for byte, even where that is not UTF-8 */
    double bytes;        /* their size when no data are lost */
    double memory_bytes; /* of its own buffers */
};

/* What the pieces of a job are joined as. */
typedef enum {
    RV_NOT_JOINED,
    RV_JOINED_AS_DATASETS, /* of HDF5 */
    RV_JOINED_AS_ROWS,     /* of a FITS table, or its random groups */
    RV_JOINED_AS_IMAGES,   /* FITS HDUs, one after another */
    RV_JOINED_AS_SPECTRA,
} rv_joining;

/* One row of the table of output formats. */
typedef struct {
    const char *name;
    const char *extensions[4]; /* ends with NULL; a folder or a stream has none */

    /* Checks that the format can hold `output`, which must outlive the sink, and touches no
     * file. Sets `*out` even on failure. */
    rv_status (*plan)(rv_sink **out, const rv_output *output, rv_notes *notes, rv_error *err);

    /* NULL, or those of its checks that can be made before any input has been seen. */
    rv_status (*check_early)(const char *path, bool is_phased, bool raw, bool is_double,
                             rv_error *err);

    rv_joining joining;
    const char *sidecar_ending; /* of a file that goes with each, to hold its record; or NULL */
    bool readers_correct_it;    /* and so by default the job does not */
    bool joins_only_in_time;    /* a piece must have all the job's bands */
    bool holds_beams;
} rv_output_format;

static inline bool rv_format_is_folder(const rv_output_format *format)
{
    return !format->extensions[0];
}

/* Checks that a job with this output may make a file called `path`. */
rv_status rv_output_check(const rv_output *output, const char *path, rv_error *err);

/* Makes that check, and adds the file to `sink->paths`. */
rv_status rv_sink_claim(rv_sink *sink, const char *path, rv_error *err);

/* Lays out a row for each pair of antennas (0,0), (0,1) ... (1,1) ..., holding the products
 * `pols`, a list such as "xx yy xy yx". With one polarisation there is only the first. */
rv_status rv_sink_lay_out_baselines(rv_sink *sink, const char *pols, bool conjugate, rv_error *err);

/* Accepts NULL. */
void rv_sink_free(rv_sink *sink);

void rv_tally_add(rv_tally *to, const rv_tally *from);
double rv_tally_lost(const rv_tally *tally);

/* {"total_samples", "lost_samples", "lost_fraction", "by_cause_samples": {...}} */
json_t *rv_tally_json(const rv_tally *tally);

#endif
