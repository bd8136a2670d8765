/* The state that --resume keeps beside an output, as NAME.resume, until that is complete.
 *
 * It holds the output's record, a spool of its tiles, and a count of those, from the first, that
 * have been flushed. The count changes only after a flush, and nothing past it is believed. So the
 * output itself, which a kill may leave in any state, is never built on. */
#ifndef RV_FORMATS_CHECKPOINT_H
#define RV_FORMATS_CHECKPOINT_H

#include "formats/spool.h"

#define RV_CHECKPOINT_ENDING ".resume"

enum { RV_CHECKPOINT_VERSION = 1 };

typedef struct {
    json_t *record; /* NULL if the file is absent, or was killed before it held anything */
    int64_t n_done, n_tiles;
    rv_tally tally; /* of those done */
    bool is_held;   /* by a run that is alive */
} rv_checkpoint_facts;

/* Looks at the state file `path`, without disturbing a run. Release `record`, even on failure. */
rv_status rv_checkpoint_peek(rv_checkpoint_facts *facts, const char *path, rv_error *err);

typedef struct rv_checkpoint rv_checkpoint;

/* Creates the file if need be, and locks it. Free `*out` even on failure. */
rv_status rv_checkpoint_open(rv_checkpoint **out, const char *path, rv_error *err);

const rv_checkpoint_facts *rv_checkpoint_facts_of(const rv_checkpoint *c);

/* Readies it for a sink's tiles. It goes on from those that it has if `keeps`, and otherwise drops
 * them. */
rv_status rv_checkpoint_start(rv_checkpoint *c, const rv_sink *sink, bool keeps, rv_error *err);

/* Any thread may add any tile. Now and then it also saves. */
rv_status rv_checkpoint_add(rv_checkpoint *c, const rv_tile *tile, rv_error *err);

/* Flushes, and counts what has come. Unless it accepts them, it stops before the first tile that
 * met a read error, so that if the disk is failing, the next run reads those samples again. */
rv_status rv_checkpoint_save(rv_checkpoint *c, bool accepts_read_errors, rv_error *err);

/* One of the tiles that are done, valid until the next call. */
rv_status rv_checkpoint_get(rv_checkpoint *c, int64_t number, rv_tile *tile, rv_error *err);

/* Accepts NULL. The file is removed if `is_over`, or was never started. One without tiles stays: it
 * shows whose the finished files beside it are. */
void rv_checkpoint_free(rv_checkpoint *c, bool is_over);

#endif
