/* One MWAX .sub file: 8 s of one receiver channel. A text header is followed by block 0, which
 * holds tables, and by blocks of voltages, each int8 [row][time][re, im]. Row 2 * a + p is
 * polarisation p of the a-th tile. */
#ifndef RV_FORMATS_MWA_SUB_FILE_H
#define RV_FORMATS_MWA_SUB_FILE_H

#include "base/saved_plan.h"
#include "formats/mwa/metafits.h"

enum {
    RV_SUB_HEADER_BYTES = 4096,
    RV_SUB_SECONDS = 8,
    RV_SUB_BLOCKS = 160, /* of voltages */
    RV_SUB_RATE = 1280000,
    RV_SUB_OVERSAMPLED_RATE = 1638400,
    RV_SUB_PACKET = 2048, /* samples */
    RV_SUB_MAX_MAP_BYTES = RV_SUB_SECONDS * RV_SUB_OVERSAMPLED_RATE / RV_SUB_PACKET / 8,
    RV_SUB_DELAY_BYTES = 6456,                   /* for each row, from version 2 */
    RV_SUB_MARGIN_BYTES = 4 * 2 * RV_SUB_PACKET, /* packets -1, 0, last and last + 1, unshifted */
};

typedef struct {
    const char *path;
    int64_t obsid, gps_s;
    int channel;
    int n_rows, rate; /* zero if the file ends within its header */
    int version;
    char writer[16], mode[24];
    bool is_unfinished, has_bad_index;
    int n_blocks; /* the whole blocks of voltages that can be used */

    /* Where the tables start in the file; zero for those that it lacks. */
    int64_t delays_at, map_at, margins_at;
} rv_sub_file;

/* What the tables say of one row. Stored sample s was received at s + shift. */
typedef struct {
    int16_t shift;
    uint16_t id;                  /* 2 * Tile + polarisation */
    bool lost_within;             /* the map has a packet missing */
    bool lost_before, lost_after; /* the packets next to the file, which have no place in the map */
} rv_sub_row;

static inline int64_t rv_sub_samples(const rv_sub_file *file)
{
    return (int64_t)RV_SUB_SECONDS * file->rate;
}

static inline int64_t rv_sub_block_samples(const rv_sub_file *file)
{
    return rv_sub_samples(file) / RV_SUB_BLOCKS;
}

static inline int64_t rv_sub_block_bytes(const rv_sub_file *file)
{
    return 2 * rv_sub_block_samples(file) * file->n_rows;
}

/* For each row. */
static inline int64_t rv_sub_map_bytes(const rv_sub_file *file)
{
    return rv_sub_samples(file) / RV_SUB_PACKET / 8;
}

static inline bool rv_sub_arrived(const uint8_t *map, int64_t packet)
{
    return map[packet / 8] >> (7 - packet % 8) & 1;
}

/* Whether the file begins with such a header. */
bool rv_sub_has_header(const char *path);

/* Reads the header of a file that has all of one, and finds the tables. Keeps `path`. */
rv_status rv_sub_file_read(rv_sub_file *file, const char *path, rv_error *err);

/* Fills `n_rows` rows, for a file that has voltages. */
rv_status rv_sub_rows_read(const rv_sub_file *file, rv_sub_row *rows, rv_error *err);

/* These store or restore what the last two find, and end the fact. */
rv_status rv_sub_code_file(rv_fact *fact, rv_sub_file *file, rv_error *err);
rv_status rv_sub_code_rows(rv_fact *fact, const rv_sub_file *file, rv_sub_row *rows, rv_error *err);

/* Reads one row of the packet map from the open file, which has one. */
rv_status rv_sub_map_read(const rv_sub_file *file, int fd, int row,
                          uint8_t map[RV_SUB_MAX_MAP_BYTES], rv_error *err);

/* For writing. Sets the version, and the places of the tables, from the rows and the rate. */
void rv_sub_lay_out(rv_sub_file *file);

void rv_sub_compose_header(char text[RV_SUB_HEADER_BYTES], const rv_sub_file *file,
                           const rv_metafits *meta);

/* One row of the delay table, from the whole delays at 0, 4 and 8 s, in samples. */
void rv_sub_compose_delays(uint8_t *out, int id, int shift, const double delays[3]);

#endif
