/* Finds the frames of a file among whatever else a recorder left in it.
 *
 * What a walk finds at an offset depends only on the bytes from there on. So a walk that starts
 * at any frame sees what a walk of the whole file saw. */
#ifndef RV_FORMATS_VDIF_WALK_H
#define RV_FORMATS_VDIF_WALK_H

#include "formats/vdif/header.h"
#include "formats/vdif/volume.h"

typedef struct {
    const rv_vdif_volume *volume;
    const char *path; /* of its first file */
    int64_t size;
    rv_vdif_header model; /* a valid frame, which gives the signature */
    int64_t model_offset;
    int serial_bytes; /* 8 if a packet serial number comes before each frame, else 0 */
} rv_vdif_stream;

/* Looks for frames that follow one another in an indexed volume, and sets `*found` if there are
 * any. */
rv_status rv_vdif_lock_on(rv_vdif_stream *stream, const rv_vdif_volume *volume, bool *found,
                          rv_error *err);

/* The error for a file in which there are none. */
rv_status rv_vdif_refuse_frameless(const rv_vdif_volume *volume, rv_error *err);

/* From the start of one frame to that of the next. */
static inline int64_t rv_vdif_stride(const rv_vdif_stream *stream)
{
    return rv_vdif_frame_bytes(&stream->model) + stream->serial_bytes;
}

typedef enum {
    RV_VDIF_INVALID_FRAMES,
    RV_VDIF_FILLED_FRAMES, /* whose payload holds the fill pattern */
    RV_VDIF_CUT_FRAMES,    /* by junk, or by the end of the file */
    RV_VDIF_FILL_BYTES,
    RV_VDIF_JUNK_BYTES,
    RV_VDIF_N_SKIPS
} rv_vdif_skip;

typedef struct {
    const rv_vdif_stream *stream;
    rv_vdif_reader reader;
    uint8_t *buffer; /* rv_vdif_walk_bytes() */
    int64_t at, end; /* only frames that start in this range are given */
    rv_span held;    /* the bytes in the buffer; start with none */
    int64_t skipped[RV_VDIF_N_SKIPS];
} rv_vdif_walk;

typedef struct {
    int64_t offset;
    rv_vdif_header header;
    const uint8_t *payload; /* until the next call; NULL when there are no more frames */
} rv_vdif_frame;

size_t rv_vdif_walk_bytes(const rv_vdif_stream *stream);

/* Gives the next whole, valid frame. */
rv_status rv_vdif_next(rv_vdif_walk *walk, rv_vdif_frame *frame, rv_error *err);

#endif
