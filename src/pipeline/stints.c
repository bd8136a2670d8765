/* Runs the pieces of a division, one after another. */
#include "pipeline/division.h"

#include "base/arith.h"
#include "pipeline/resume.h"

#include <pthread.h>
#include <stdlib.h>

/* What the engine writes to. Tiles go on to the piece's sink, to its checkpoint, or to both. */
typedef struct {
    rv_sink base;
    rv_stint stint;
    rv_sink *sink; /* or NULL */
    rv_checkpoint *checkpoint;

    pthread_mutex_t lock;
    rv_tally tally;
} relay;

typedef struct {
    const rv_division *division;
    rv_stint_runner *run;
    void *engine;
    rv_progress *progress;
    double done, share; /* as in rv_stint, for the piece in hand */
    rv_tally *tally;
} runner;

static rv_status relay_write(rv_sink *base, const rv_tile *tile, rv_error *err)
{
    relay *r = (relay *)base;
    rv_tile own = *tile;
    own.first_integration -= r->stint.integrations.first;
    own.first_chan -= (int)r->stint.bands.first * base->output->axes->n_chans;
    if (r->checkpoint)
        RV_TRY(rv_checkpoint_add(r->checkpoint, &own, err));
    pthread_mutex_lock(&r->lock);
    rv_tally_add(&r->tally, tile->tally);
    pthread_mutex_unlock(&r->lock);
    return r->sink ? r->sink->ops->write(r->sink, &own, err) : RV_OK;
}

static rv_status check_not_stopped(const runner *r, double fraction, rv_error *err)
{
    return !r->progress || r->progress(r->done + fraction * r->share)
               ? RV_OK
               : rv_fail(err, RV_STOPPED, "stopped by a signal.");
}

static rv_status copy_tiles(const runner *r, rv_checkpoint *checkpoint, rv_sink *sink,
                            rv_error *err)
{
    RV_TRY(rv_checkpoint_save(checkpoint, true, err));
    RV_TRY(sink->ops->open(sink, err));
    for (int64_t number = 0; number < rv_checkpoint_facts_of(checkpoint)->n_tiles; number++) {
        rv_tile tile;
        RV_TRY(check_not_stopped(r, 1, err));
        RV_TRY(rv_checkpoint_get(checkpoint, number, &tile, err));
        RV_TRY(sink->ops->write(sink, &tile, err));
    }
    return RV_OK;
}

/* A piece that starts afresh is written as it goes. One that goes on from a checkpoint is written
 * from that at its end, so that however often it is stopped, its tiles are copied once. */
static rv_status make_piece(const runner *r, const rv_planned_piece *p, rv_checkpoint *checkpoint,
                            rv_error *err)
{
    static const rv_sink_ops ops = {.write = relay_write};
    static const rv_checkpoint_facts nothing = {.n_tiles = 1};
    const rv_checkpoint_facts *saved = checkpoint ? rv_checkpoint_facts_of(checkpoint) : &nothing;
    const rv_output *output = &p->piece.output;
    double done = (double)saved->n_done / (double)saved->n_tiles;
    relay to = {.base = {.ops = &ops, .output = output},
                .stint = {{output->first_integration,
                           output->first_integration + output->axes->n_integrations},
                          {output->first_band, output->first_band + output->axes->n_bands},
                          saved->n_done,
                          &to.base,
                          r->progress,
                          r->done + done * r->share,
                          (1 - done) * r->share},
                .sink = saved->n_done == 0 ? p->sink : NULL,
                .checkpoint = checkpoint,
                .lock = PTHREAD_MUTEX_INITIALIZER,
                .tally = saved->tally};
    if (to.sink)
        RV_TRY(to.sink->ops->open(to.sink, err));
    if (saved->n_done < saved->n_tiles)
        RV_TRY(r->run(r->engine, &to.stint, err));
    if (!to.sink)
        RV_TRY(copy_tiles(r, checkpoint, p->sink, err));
    rv_tally_add(r->tally, &to.tally);
    return p->sink->ops->commit(p->sink, &to.tally, err);
}

static rv_status resume_under_lock(const runner *r, rv_planned_piece *p, rv_checkpoint *checkpoint,
                                   rv_standing *standing, rv_error *err)
{
    RV_TRY(rv_resume_judge(standing, p->sink, rv_checkpoint_facts_of(checkpoint),
                           r->division->options->overwrite, err));
    if (standing->is_complete)
        return RV_OK;
    p->piece.output.overwrite = standing->may_replace;
    RV_TRY(rv_checkpoint_start(checkpoint, p->sink, standing->keeps_state, err));
    rv_status st = make_piece(r, p, checkpoint, err);
    if (st == RV_STOPPED)
        RV_TRY(rv_checkpoint_save(checkpoint, true, err));
    else if (st != RV_OK) /* the first failure is the one to tell */
        rv_checkpoint_save(checkpoint, false, &(rv_error){""});
    return st;
}

static rv_status resume_piece(const runner *r, rv_planned_piece *p, rv_error *err)
{
    rv_standing standing;
    RV_TRY(rv_resume_look(&standing, p->sink, r->division->options->overwrite, err));
    if (!standing.is_complete) {
        rv_checkpoint *checkpoint = NULL;
        char *path = rv_resume_path(&p->piece.output);
        rv_status st = path ? rv_checkpoint_open(&checkpoint, path, err) : rv_out_of_memory(err);
        if (st == RV_OK)
            st = resume_under_lock(r, p, checkpoint, &standing, err);
        rv_checkpoint_free(checkpoint, st == RV_OK);
        free(path);
        RV_TRY(st);
    }
    if (standing.is_complete)
        rv_tally_add(r->tally, &standing.tally);
    return RV_OK;
}

static rv_status run_piece(runner *r, rv_planned_piece *p, rv_error *err)
{
    const rv_division *d = r->division;
    r->done += r->share;
    r->share = (double)p->piece.axes.n_integrations /
               (double)(d->shard.integrations.end - d->shard.integrations.first);
    RV_TRY(check_not_stopped(r, 0, err));
    return d->options->resumes ? resume_piece(r, p, err) : make_piece(r, p, NULL, err);
}

rv_status rv_division_run(rv_division *d, rv_stint_runner *run, void *engine, rv_progress *progress,
                          rv_tally *tally, rv_error *err)
{
    runner r = {d, run, engine, progress, .tally = tally};
    *tally = (rv_tally){0};
    rv_status st = d->n_pieces > 0 ? run_piece(&r, &d->first, err) : RV_OK;
    for (int64_t number = 1; st == RV_OK && number < d->n_pieces; number++) {
        rv_planned_piece p;
        st = rv_division_plan_piece(d, number, &p, &(rv_notes){0}, err);
        if (st == RV_OK)
            st = run_piece(&r, &p, err);
        rv_planned_piece_free(&p);
    }
    if (st == RV_STOPPED)
        rv_error_set(err, d->options->resumes
                              ? "stopped by a signal. Run the same command again to go on."
                              : "stopped by a signal. Unfinished output has been removed; with "
                                "--resume, a run keeps its work.");
    return st;
}
