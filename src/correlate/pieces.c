#include "correlate/pieces.h"

#include "base/arith.h"
#include "formats/spool.h"
#include "pipeline/division.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct piece {
    struct piece *next;
    int64_t number, n_tiles;
    rv_outfile *spool;
} piece;

typedef struct {
    rv_sink base;
    const rv_output_format *format;
    int64_t piece_integrations;
    bool numbered;
    rv_spool spool;

    pthread_mutex_t lock; /* of the list and its counts */
    piece *unfinished;

    pthread_mutex_t finishing; /* of the format's library, `record` and `paths` */
    uint8_t *record;
} pieces_sink;

static char *piece_path(const char *path, bool numbered, int64_t number)
{
    rv_piece_mark mark = {.number = numbered ? number : -1};
    return rv_piece_path(path, false, rv_piece_mark_label(mark).text);
}

rv_status rv_pieces_check(const char *path, double split_s, bool overwrite, rv_error *err)
{
    char *first = piece_path(path, split_s > 0, 0);
    rv_status st = first ? rv_outfile_try(first, overwrite, err) : rv_out_of_memory(err);
    free(first);
    return st;
}

static rv_status plan_piece(const pieces_sink *s, rv_planned_piece *p, int64_t number,
                            int64_t n_integrations, rv_notes *notes, rv_error *err)
{
    const rv_output *whole = s->base.output;
    int64_t first = number * s->piece_integrations;
    *p = (rv_planned_piece){.path = piece_path(whole->path, s->numbered, number)};
    RV_TRY(rv_piece_init(&p->piece, whole, p->path, (rv_span){first, first + n_integrations},
                         (rv_span){0, whole->axes->n_bands}, NULL, err));
    return s->format->plan(&p->sink, &p->piece.output, notes, err);
}

static void free_piece(piece *p)
{
    rv_outfile_free(p->spool);
    free(p);
}

/* Called under the lock. */
static rv_status find_piece(pieces_sink *s, int64_t number, piece **out, rv_error *err)
{
    for (*out = s->unfinished; *out; *out = (*out)->next)
        if ((*out)->number == number)
            return RV_OK;
    piece *p = *out = calloc(1, sizeof *p);
    if (!p)
        return rv_out_of_memory(err);
    p->next = s->unfinished;
    p->number = number;
    rv_status status = rv_outfile_open_scratch(&p->spool, s->base.output->path, err);
    if (status == RV_OK)
        s->unfinished = p;
    else
        free(p);
    return status;
}

static rv_status copy_tiles(pieces_sink *s, const piece *p, rv_sink *sink, rv_error *err)
{
    rv_tally tally = {0};
    RV_TRY(sink->ops->open(sink, err));
    for (int64_t i = 0; i < p->n_tiles; i++) {
        rv_tile tile;
        RV_TRY(rv_spool_get(&s->spool, p->spool, i, s->record, &tile, err));
        RV_TRY(sink->ops->write(sink, &tile, err));
        rv_tally_add(&tally, tile.tally);
    }
    return sink->ops->commit(sink, &tally, err);
}

/* Writes a piece that has left the list, and frees it. */
static rv_status finish(pieces_sink *s, piece *p, rv_error *err)
{
    rv_planned_piece plan;
    pthread_mutex_lock(&s->finishing);
    rv_status st = plan_piece(s, &plan, p->number, p->n_tiles, &(rv_notes){0}, err);
    if (st == RV_OK)
        st = copy_tiles(s, p, plan.sink, err);
    if (st == RV_OK) {
        json_array_extend(s->base.paths, plan.sink->paths);
        s->base.bytes += plan.sink->bytes;
    }
    rv_planned_piece_free(&plan);
    pthread_mutex_unlock(&s->finishing);
    free_piece(p);
    return st;
}

static rv_status pieces_open(rv_sink *base, rv_error *err)
{
    pieces_sink *s = (pieces_sink *)base;
    piece *first;
    s->record = malloc(rv_spool_tile_bytes(&s->spool));
    return s->record ? find_piece(s, 0, &first, err) : rv_out_of_memory(err);
}

static rv_status pieces_write(rv_sink *base, const rv_tile *tile, rv_error *err)
{
    pieces_sink *s = (pieces_sink *)base;
    piece *p;
    pthread_mutex_lock(&s->lock);
    rv_status st = find_piece(s, tile->first_integration / s->piece_integrations, &p, err);
    pthread_mutex_unlock(&s->lock);
    RV_TRY(st);

    rv_tile own = *tile;
    own.first_integration %= s->piece_integrations;
    RV_TRY(rv_spool_put(&s->spool, p->spool, &own, err));

    pthread_mutex_lock(&s->lock);
    bool whole = ++p->n_tiles == s->piece_integrations;
    piece **link = &s->unfinished;
    while (*link != p)
        link = &(*link)->next;
    if (whole)
        *link = p->next;
    pthread_mutex_unlock(&s->lock);
    return whole ? finish(s, p, err) : RV_OK;
}

static rv_status pieces_commit(rv_sink *base, const rv_tally *tally, rv_error *err)
{
    (void)tally;
    pieces_sink *s = (pieces_sink *)base;
    piece *last = s->unfinished; /* every earlier one is whole */
    if (!last || last->n_tiles == 0)
        return RV_OK;
    s->unfinished = last->next;
    return finish(s, last, err);
}

static void pieces_free(rv_sink *base)
{
    pieces_sink *s = (pieces_sink *)base;
    for (piece *p = s->unfinished, *next; p; p = next) {
        next = p->next;
        free_piece(p);
    }
    free(s->record);
    free(s);
}

rv_status rv_pieces_plan(rv_sink **out, const rv_output *output, const rv_output_format *format,
                         double split_s, rv_notes *notes, rv_error *err)
{
    static const rv_sink_ops ops = {pieces_open, pieces_write, pieces_commit, pieces_free};
    pieces_sink *s = calloc(1, sizeof *s);
    if (!s)
        return rv_out_of_memory(err);
    const rv_axes *axes = output->axes;
    double wanted = split_s > 0 ? fmax(round(split_s / rv_axes_integration_s(axes)), 1) : INFINITY;
    *s = (pieces_sink){{&ops, output, .paths = json_array()},
                       format,
                       (int64_t)fmin(wanted, (double)axes->n_integrations),
                       split_s > 0,
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .finishing = PTHREAD_MUTEX_INITIALIZER};
    *out = &s->base;

    rv_planned_piece first;
    rv_status st = plan_piece(s, &first, 0, RV_MIN(s->piece_integrations, 2), notes, err);
    if (st == RV_OK) {
        s->spool = rv_spool_of(first.sink);
        s->base.layout = first.sink->layout;
        first.sink->layout.products = NULL;
        s->base.memory_bytes = first.sink->memory_bytes + (double)rv_spool_tile_bytes(&s->spool);
    }
    rv_planned_piece_free(&first);
    return st;
}
