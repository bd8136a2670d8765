/* Tiles that wait in a file, each in its own place, in the layout of the sink that they are for. */
#ifndef RV_FORMATS_SPOOL_H
#define RV_FORMATS_SPOOL_H

#include "base/outfile.h"
#include "obs/sink.h"

enum { RV_SPOOL_PARTS = 4 }; /* values, weights, flags and tones */
enum { RV_SPOOL_PAGE = 4096 };

typedef struct {
    int tile_integrations, tile_chans, n_tiles_across;
    size_t bytes[RV_SPOOL_PARTS]; /* of a tile's parts */
    int64_t offset;               /* of the first tile in the file */
    int direct_fd; /* -1, or the file opened with O_DIRECT, which saves copying large parts */
} rv_spool;

rv_spool rv_spool_of(const rv_sink *sink);

/* What rv_spool_get() needs. A tile takes less on disk if it lacks some parts. */
size_t rv_spool_tile_bytes(const rv_spool *spool);

/* Tiles are numbered by time, then channel. */
int64_t rv_spool_tile_number(const rv_spool *spool, const rv_tile *tile);

/* Any thread may call it. */
rv_status rv_spool_put(const rv_spool *spool, rv_outfile *file, const rv_tile *tile, rv_error *err);

/* The tile points into `buffer`, which is aligned for a double. */
rv_status rv_spool_get(const rv_spool *spool, const rv_outfile *file, int64_t number, void *buffer,
                       rv_tile *tile, rv_error *err);

#endif
