/* A source serves blocks of one observation. Each input format implements one. */
#ifndef RV_OBS_SOURCE_H
#define RV_OBS_SOURCE_H

#include "base/inputs.h"
#include "base/notes.h"
#include "base/saved_plan.h"
#include "obs/block.h"
#include "obs/obs.h"

enum { RV_MAX_SHIFTS = 64 };

/* Whole seconds to add to the time stamps of a station or an antenna. */
typedef struct {
    char name[48];
    int64_t seconds;
} rv_time_shift;

typedef enum { RV_LEVELS_DEFAULT, RV_LEVELS_OFFSET, RV_LEVELS_HALF, RV_LEVELS_SIGNED } rv_levels;
typedef enum { RV_SAMPLING_DEFAULT, RV_SAMPLING_REAL, RV_SAMPLING_COMPLEX } rv_sampling;

/* The options that describe input, as members of a set. */
enum {
    RV_READS_METAFITS = 1 << 0,
    RV_READS_NCHAN = 1 << 1,
    RV_READS_FRAMES = 1 << 2, /* all that rv_has_vdif_options() looks at */
    RV_READS_RECEIVER = 1 << 3,
    RV_READS_SYNC_TIME = 1 << 4,
    RV_READS_ANTENNAS = 1 << 5,
    RV_READS_CENTRE = 1 << 6,
    RV_READS_HEAP_SAMPLES = 1 << 7,
    RV_READS_DECIMATION = 1 << 8,
    RV_READS_WINDOW = 1 << 9,
};

/* What the user said about the input. Zero means that they said nothing. */
typedef struct {
    const char *format;
    const char *metafits;
    double sample_rate_hz;
    int nchan;
    int bits, frame_chans;
    rv_sampling sampling;
    rv_levels levels;
    rv_time_shift shifts[RV_MAX_SHIFTS];
    int n_shifts;

    const char *receiver, *antennas_path, *interface;
    rv_instant sync_time;
    double centre_hz;
    int heap_samples, decimation;
    int window_heaps;

    /* Live input, in place of files. `watch` is shown the counts of packets several times a second,
     * by any one thread, and ends the input by giving false. */
    const char *url;
    bool (*watch)(const json_t *counts);

    rv_saved_plan *saved; /* NULL, or the plan that the input files lead to */
    int n_threads;        /* that opening may use */
    bool skims; /* opening may pass over tidy stretches of VDIF, and so not report all faults */
    unsigned job_reads; /* RV_READS_...: the options that the job has its own use for */
} rv_source_options;

static inline bool rv_has_vdif_options(const rv_source_options *options)
{
    return options->sample_rate_hz > 0 || options->bits || options->frame_chans ||
           options->sampling || options->levels || options->n_shifts;
}

typedef struct rv_source rv_source;

typedef struct {
    /* Prepares to serve the antennas marked in `used`, or says why they cannot be used together.
     * May renumber positions and loss groups, and narrow the spans. Call it before reading. */
    rv_status (*select)(rv_source *source, const bool *used, rv_error *err);

    /* The size that `block->data` needs for `n_samples`, the source's own scratch included. */
    size_t (*block_bytes)(const rv_source *source, int64_t n_samples);

    /* Fills `block`, whose losses are empty, with `samples` of the band with index `band`, or
     * of all bands if they are interleaved. Lost data are no error. Any thread may call it. */
    rv_status (*read)(const rv_source *source, int band, rv_span samples, rv_block *block,
                      rv_error *err);

    /* Adds what is particular to the format to `facts`, and lists the gaps that it knows of. */
    void (*describe)(const rv_source *source, json_t *facts, rv_gap_list *gaps);

    void (*close)(rv_source *source);

    /* For recorded F-engine heaps, else NULL. Reads whole heaps of a band into `data`, which has
     * the size of a block, and points heaps[time * n + i] at that of the i-th of the n selected
     * antennas, or at NULL if any of it is lost. It spares the corner turn that `read` makes. */
    rv_status (*read_heaps)(const rv_source *source, int band, rv_span samples, uint8_t *data,
                            const uint8_t **heaps, rv_error *err);

    /* For live input, else NULL; it has no `describe`. Between these two, every sample from the
     * first must be read once, in any threads. A read waits for its samples, and lowers
     * `block->n_samples` if the input ends first. Stopping adds its counts to `facts`. */
    rv_status (*start)(rv_source *source, int64_t first_sample, rv_error *err);
    rv_status (*stop)(rv_source *source, json_t *facts, rv_notes *notes, rv_error *err);
} rv_source_ops;

/* The first member of each format's own struct. */
struct rv_source {
    const rv_source_ops *ops;
    rv_obs obs;
    const char *name;           /* a file to stand for the input in messages */
    size_t n_files;             /* of samples; 0 when there is only metadata */
    const char *cut_file;       /* one that lost an unknown part of the observation, or NULL */
    double memory_bytes;        /* of its own buffers, if they are large */
    _Atomic int64_t end_sample; /* of live input; INT64_MAX until it has ended */
    rv_notes *notes;            /* those given to `open`, for rv_source_warn() */
    _Atomic int n_unread;       /* blocks in a row that were lost to read errors */
};

static inline bool rv_source_is_live(const rv_source *source)
{
    return source->ops->start != NULL;
}

/* A block with a part that stays unreadable is lost whole, with a warning. Too many such blocks are
 * an error, and so is a file that has shrunk or can no longer be opened. */
rv_status rv_source_read(const rv_source *source, int band, rv_span samples, rv_block *block,
                         rv_error *err);

/* For what comes to light while reading, in any thread. */
void rv_source_warn(const rv_source *source, const char *text);

/* Accepts NULL. */
static inline void rv_source_close(rv_source *source)
{
    if (source) {
        rv_obs_free(&source->obs);
        source->ops->close(source);
    }
}

/* One row of the table of input formats. */
typedef struct {
    const char *name;

    /* Whether the file is of this format, by its name or its first bytes. */
    bool (*claims)(const rv_input_file *file);

    /* Reads what it needs to describe the observation. Files found in a directory that are not
     * its own are marked as passed over. `inputs` and `notes` must outlive the source. Sets `*out`
     * even on failure. */
    rv_status (*open)(rv_source **out, const rv_inputs *inputs, const rv_source_options *options,
                      rv_notes *notes, rv_error *err);

    /* RV_READS_...: the options that bear on it. Any other that `open` lets pass gets a warning. */
    unsigned reads;
} rv_input_format;

#endif
