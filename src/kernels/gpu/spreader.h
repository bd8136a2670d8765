/* Gridding on a GPU: the host's side. One thread uses a spreader. */
#ifndef RV_KERNELS_GPU_SPREADER_H
#define RV_KERNELS_GPU_SPREADER_H

#include "base/error.h"
#include "kernels/gpu/backend.h"

typedef struct {
    void *stream;
    void *window, *points, *pieces, *patches; /* on the device */
    size_t room;                              /* for pieces */
} rv_spreader;

/* Close a zeroed `s` even on failure. */
rv_status rv_spreader_open(rv_spreader *s, int device, const rv_window *window, size_t max_points,
                           size_t max_pieces, rv_error *err);

/* The points stay on the device for all their planes. */
rv_status rv_spreader_load(rv_spreader *s, const rv_uv_point *points, size_t count, rv_error *err);

/* Makes a patch of each piece, as rv_gridding's grid() does. No piece may be empty. */
rv_status rv_spreader_grid(rv_spreader *s, int plane, const rv_uv_piece *pieces, size_t n_pieces,
                           rv_patch *patches, rv_error *err);

void rv_spreader_close(rv_spreader *s);

/* Gives RV_DIFFERENT, and says where, if the device disagrees with plain C. */
rv_status rv_check_gpu_gridding(int device, uint64_t seed, rv_error *err);

#endif
