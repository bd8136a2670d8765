/* The files that are imaged together, and what one pass over their rows tells of them. */
#ifndef RV_IMAGE_DATASET_H
#define RV_IMAGE_DATASET_H

#include "image/image.h"
#include "obs/table.h"

/* Of frequencies or Julian dates. */
typedef struct {
    double low, high;
} rv_range;

typedef struct {
    const char *path;
    int32_t source;     /* only its rows are used */
    rv_range hz;        /* of the channels' centres */
    int64_t block_rows; /* a file has a bounded number of blocks */
    rv_range *block_jds;
    size_t n_blocks;
} rv_dataset_file;

typedef struct {
    double centre_hz, width_hz;
} rv_channel;

typedef struct {
    rv_dataset_file *files;
    size_t n_files;
    rv_table *table; /* only one file is open at a time */

    rv_direction centre;
    bool is_fk5, is_jansky, has_one_hand;
    char telescope[64];
    rv_channel *channels; /* distinct, and ascending */
    size_t n_channels;
    rv_range jds;
    double step_s;   /* between the first two times, or 0 */
    double n_values; /* rows times channels */

    /* In wavelengths, between different antennas, flagged or not. */
    double longest_uv, max_w, shortest;
} rv_dataset;

/* Refuses what is not phased to one centre, unless the options name a source. Free a zeroed `d`
 * even on failure. */
rv_status rv_dataset_open(rv_dataset *d, const rv_inputs *inputs, const rv_image_options *options,
                          rv_error *err);

/* Makes `table` that of a file. */
rv_status rv_dataset_turn_to(rv_dataset *d, size_t file, rv_error *err);

/* The products whose mean is Stokes I, which may be one and the same. False if there are none. */
bool rv_parallel_hands(const rv_table *table, int hands[2]);

bool rv_row_is_sound(const rv_row *row);

/* Adds the program, command and inputs to an object. */
void rv_dataset_record(const rv_dataset *d, const rv_inputs *inputs, char **command,
                       json_t *record);

void rv_dataset_free(rv_dataset *d);

#endif
