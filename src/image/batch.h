/* Visibilities on their way to or from the grid, sorted by tile and then by plane. */
#ifndef RV_IMAGE_BATCH_H
#define RV_IMAGE_BATCH_H

#include "image/uv_plan.h"

#include <stdbool.h>

/* A visibility, with uvw in wavelengths and the sign of obs/table.h. */
typedef struct {
    double u, v, w;
    float re, im;
} rv_uv_value;

/* What reaches one plane. A crowded tile is cut into several pieces, each with its own patch, so
 * that no thread is left with the centre of the uv plane to itself. */
typedef struct {
    int plane;
    size_t n_pieces;
    rv_uv_piece *pieces;    /* in order of tile */
    uint16_t *tile_columns; /* of each piece */
    uint32_t *row_starts;   /* the first piece in each row of tiles, and the end */
    rv_patch *patches;
} rv_uv_plane;

typedef struct {
    const rv_uv_plan *plan;
    size_t count, room;
    int n_across; /* tiles */
    int first_plane, end_plane;

    rv_uv_point *given, *sorted;
    uint32_t *tiles;         /* of each given point; the top bit says that it was conjugated */
    uint32_t *order, *spare; /* sorted[i] came from given[order[i]] */
    uint32_t *starts;        /* of each tile's points, and the end */
    rv_uv_piece *reaching;   /* each tile's points that reached the last plane */
    rv_uv_plane current;
} rv_batch;

size_t rv_batch_max_pieces(const rv_uv_plan *plan, size_t room);
double rv_batch_bytes(const rv_uv_plan *plan, size_t room);

/* Free `batch` even on failure. */
rv_status rv_batch_init(rv_batch *batch, const rv_uv_plan *plan, size_t room, rv_error *err);

/* There must be room, and w must be within the plan's. */
void rv_batch_add(rv_batch *batch, const rv_uv_value *values, size_t count);

/* With `zeroed`, the sorted points have no values. */
void rv_batch_sort(rv_batch *batch, bool zeroed);

/* Sets `current`. After sorting, planes must come in rising order. */
void rv_batch_turn_to(rv_batch *batch, int plane);

/* The complex values of the sorted points, in the order and sign in which they were added. They
 * must have been added with the value 1. */
void rv_batch_values(const rv_batch *batch, float *out);

void rv_batch_free(rv_batch *batch);

#endif
