/* Divides a job's output into pieces, for --shard and --split, and sees each through to its end,
 * for --resume too. The job is planned whole in every run, and an engine is given only stints of
 * it, so no way of dividing it changes a bit. */
#ifndef RV_PIPELINE_DIVISION_H
#define RV_PIPELINE_DIVISION_H

#include "obs/piece.h"
#include "pipeline/job.h"
#include "pipeline/scheduler.h"

/* The tiles of one piece, from `first_tile`. They are numbered by time, then channel, and their
 * rows of `tile_integrations` count from the piece's first integration. */
typedef struct {
    rv_span integrations, bands;
    int64_t first_tile;
    rv_sink *sink; /* only to write to, with integrations and channels numbered as in the job */
    rv_progress *progress;
    double done, share; /* of the run's work: before this stint, and in it */
} rv_stint;

typedef rv_status rv_stint_runner(void *engine, const rv_stint *stint, rv_error *err);

/* Stands in for the format's own `plan`. */
typedef rv_status rv_sink_planner(const void *context, rv_sink **out, const rv_output *output,
                                  rv_notes *notes, rv_error *err);

typedef struct {
    rv_piece piece;
    char *path;
    rv_sink *sink;
} rv_planned_piece;

/* Set the first five members and zero the rest. Must not move. */
typedef struct {
    const rv_correlate_options *options;
    const rv_output *whole;
    const rv_output_format *format;
    rv_sink_planner *plan_sink;
    const void *context;

    rv_piece_place shard; /* this run's part of the job, which may be empty */
    int64_t piece_integrations, n_pieces;
    rv_planned_piece first; /* whose sink has the layout of all */

    json_t *paths; /* of this run's files */
    double bytes, memory_bytes;
    double done; /* the part of the shard that --resume finds to be */
} rv_division;

/* Checks every piece's name, and what --resume would build on. Free it even on failure. */
rv_status rv_division_plan(rv_division *d, rv_notes *notes, rv_error *err);

/* The shard's part of the job, from 0 to 1. */
double rv_division_share(const rv_division *d);

/* A new object with the keys of revis-correlate(1) that describe the axes, files and shard. */
json_t *rv_division_json(const rv_division *d);

/* On failure the pieces that were finished stay, and with --resume so does the state of the next.
 */
rv_status rv_division_run(rv_division *d, rv_stint_runner *run, void *engine, rv_progress *progress,
                          rv_tally *tally, rv_error *err);

void rv_division_free(rv_division *d);

/* Free `p` even on failure. */
rv_status rv_division_plan_piece(const rv_division *d, int64_t number, rv_planned_piece *p,
                                 rv_notes *notes, rv_error *err);
void rv_planned_piece_free(rv_planned_piece *p);

#endif
