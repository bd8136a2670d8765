/* A piece of a job's output: some whole integrations of some whole bands. It is an ordinary output,
 * whose record also has its place, as "piece". */
#ifndef RV_OBS_PIECE_H
#define RV_OBS_PIECE_H

#include "obs/piece_name.h"
#include "obs/sink.h"

enum { RV_PIECE_VERSION = 1, RV_MAX_PIECES = 100000 };

typedef struct {
    rv_span integrations, bands; /* among the job's */
    int64_t job_integrations, job_bands;
    int shard, n_shards; /* 0 and 1 without --shard */
} rv_piece_place;

/* Sets the integrations and bands of a whole shard from the rest. An idle one has none. */
void rv_piece_place_shard(rv_piece_place *place, bool cuts_bands);

/* From an output's record. Fails, naming `path`, if that is of no piece or of a later version. */
rv_status rv_piece_read_place(rv_piece_place *place, const json_t *record, const char *path,
                              rv_error *err);

/* What a format is told about a piece. Must not move. */
typedef struct {
    rv_output output;
    rv_axes axes;
    rv_vlbi_axes vlbi;
    json_t *record;
} rv_piece;

/* Its output is the whole's but for the axes. `place` may be NULL, for an output that is not to be
 * merged. Everything given must outlive the piece. Free that even on failure. */
rv_status rv_piece_init(rv_piece *piece, const rv_output *whole, const char *path,
                        rv_span integrations, rv_span bands, const rv_piece_place *place,
                        rv_error *err);
void rv_piece_free(rv_piece *piece);

#endif
