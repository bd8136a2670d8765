/* A volume is one recording as a run of bytes: a file, the blocks of a Mark6 scatter-gather set,
 * or FlexBuff chunks. */
#ifndef RV_FORMATS_VDIF_VOLUME_H
#define RV_FORMATS_VDIF_VOLUME_H

#include "base/inputs.h"
#include "base/time.h"

enum { RV_VDIF_MAX_PIECES = 1 << 22 };

typedef enum { RV_VDIF_PLAIN, RV_VDIF_MARK6, RV_VDIF_FLEXBUFF } rv_vdif_packing;

/* A block or a chunk. */
typedef struct {
    rv_span bytes;  /* of the volume */
    int64_t offset; /* in its file */
    int file, number;
    bool is_cut; /* the next piece does not go on from it */
} rv_vdif_piece;

typedef struct {
    rv_vdif_packing packing;
    rv_input_file **files;
    size_t n_files;

    /* Set by indexing. */
    rv_vdif_piece *pieces;
    size_t n_pieces;
    int64_t size;
    int64_t n_missing;   /* numbers, between the first piece's and the last's */
    const char *damaged; /* a file with an impossible block header, or NULL */
} rv_vdif_volume;

typedef struct {
    rv_vdif_volume *volumes; /* in the order of the inputs */
    size_t n_volumes;
    rv_input_file **files; /* which they point into */
} rv_vdif_volumes;

/* By its name or its first bytes. */
rv_vdif_packing rv_vdif_packing_of(const rv_input_file *file);

/* Files of one code and one name belong together. Free `out` even on failure. */
rv_status rv_vdif_find_volumes(rv_vdif_volumes *out, const rv_inputs *inputs, rv_error *err);

void rv_vdif_volumes_free(rv_vdif_volumes *all);

/* With `only_ends`, most blocks of a Mark6 set may be left out. */
rv_status rv_vdif_index_volume(rv_vdif_volume *volume, bool only_ends, rv_error *err);

/* Marks its files as passed over and gives true, unless the user named one of them. */
bool rv_vdif_pass_over(const rv_vdif_volume *volume);

/* The piece that holds a byte. */
const rv_vdif_piece *rv_vdif_piece_at(const rv_vdif_volume *volume, int64_t at);

/* Keeps at most one file open. Start with no `file`. */
typedef struct {
    const rv_vdif_volume *volume;
    bool is_sequential; /* a hint for the system */
    const rv_input_file *file;
    int fd;
} rv_vdif_reader;

rv_status rv_vdif_read_bytes(rv_vdif_reader *reader, uint8_t *buffer, rv_span bytes, rv_error *err);

void rv_vdif_reader_close(rv_vdif_reader *reader);

/* mark6.c: whether the file starts as one of a set does; and its blocks, in its own order. */
bool rv_mark6_claims(const char *path);
rv_status rv_mark6_add_blocks(rv_vdif_volume *volume, int file, bool only_ends, rv_error *err);

/* For it: appends a piece whose `bytes` start at 0. */
rv_status rv_vdif_add_piece(rv_vdif_volume *volume, rv_vdif_piece piece, rv_error *err);

#endif
