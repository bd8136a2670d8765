#include "correlate/pieces.h"

#include "base/arith.h"
#include "base/infile.h"
#include "base/outfile.h"
#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* In the spool, each tile is this, its values, and room for its weights and flags. */
typedef struct {
    rv_tally tally;
    int32_t has_flags, has_weights;
} tile_head;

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
    size_t value_bytes, flag_bytes, weight_bytes;

    pthread_mutex_t lock; /* of the list and its counts */
    piece *unfinished;

    pthread_mutex_t finishing; /* of the format's library, `record` and `paths` */
    uint8_t *record;
} pieces_sink;

/* What the format is told about one piece. Must not move. */
typedef struct {
    rv_span steps;
    rv_axes axes;
    rv_output output;
    char *path;
    rv_sink *sink;
} piece_plan;

static size_t record_bytes(const pieces_sink *s)
{
    return sizeof(tile_head) + s->value_bytes + s->flag_bytes + s->weight_bytes;
}

static char *piece_path(const char *path, bool numbered, int64_t number)
{
    const char *dot = strrchr(rv_base_name(path), '.');
    if (!numbered)
        return strdup(path);
    dot = dot ? dot : path + strlen(path);
    return rv_format("%.*s_%05" PRId64 "%s", (int)(dot - path), path, number, dot);
}

rv_status rv_pieces_check(const char *path, double split_s, bool overwrite, rv_error *err)
{
    char *first = piece_path(path, split_s > 0, 0);
    rv_status st = first ? rv_outfile_try(first, overwrite, err) : rv_out_of_memory(err);
    free(first);
    return st;
}

static rv_status plan_piece(const pieces_sink *s, piece_plan *p, int64_t number,
                            int64_t n_integrations, rv_notes *notes, rv_error *err)
{
    const rv_output *whole = s->base.output;
    int64_t first = whole->axes->steps[0].first + number * s->piece_integrations;
    *p = (piece_plan){{first, first + n_integrations},
                      *whole->axes,
                      *whole,
                      piece_path(whole->path, s->numbered, number),
                      NULL};
    p->axes.steps = &p->steps;
    p->axes.n_integrations = n_integrations;
    p->output.axes = &p->axes;
    p->output.path = p->path;
    return p->path ? s->format->plan(&p->sink, &p->output, notes, err) : rv_out_of_memory(err);
}

static void free_piece_plan(piece_plan *p)
{
    rv_sink_free(p->sink);
    free(p->path);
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
    uint8_t *values = s->record + sizeof(tile_head), *weights = values + s->value_bytes;
    uint8_t *flags = weights + s->weight_bytes;
    RV_TRY(sink->ops->open(sink, err));
    for (int64_t i = 0; i < p->n_tiles; i++) {
        int64_t at = i * (int64_t)record_bytes(s);
        tile_head head;
        RV_TRY(rv_infile_read(p->spool->fd, p->spool->path, &head, sizeof head, at, err));
        RV_TRY(rv_infile_read(p->spool->fd, p->spool->path, values,
                              s->value_bytes +
                                  (head.has_weights || head.has_flags ? s->weight_bytes : 0) +
                                  (head.has_flags ? s->flag_bytes : 0),
                              at + (int64_t)sizeof head, err));
        rv_tile tile = {i,
                        1,
                        0,
                        values,
                        head.has_weights ? (float *)(void *)weights : NULL,
                        &head.tally,
                        .flags = head.has_flags ? (const bool *)flags : NULL};
        RV_TRY(sink->ops->write(sink, &tile, err));
        rv_tally_add(&tally, &head.tally);
    }
    return sink->ops->commit(sink, &tally, err);
}

/* Writes a piece that has left the list, and frees it. */
static rv_status finish(pieces_sink *s, piece *p, rv_error *err)
{
    piece_plan plan;
    pthread_mutex_lock(&s->finishing);
    rv_status st = plan_piece(s, &plan, p->number, p->n_tiles, &(rv_notes){0}, err);
    if (st == RV_OK)
        st = copy_tiles(s, p, plan.sink, err);
    if (st == RV_OK) {
        json_array_extend(s->base.paths, plan.sink->paths);
        s->base.bytes += plan.sink->bytes;
    }
    free_piece_plan(&plan);
    pthread_mutex_unlock(&s->finishing);
    free_piece(p);
    return st;
}

static rv_status pieces_open(rv_sink *base, rv_error *err)
{
    pieces_sink *s = (pieces_sink *)base;
    piece *first;
    s->record = malloc(record_bytes(s));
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

    tile_head head = {*tile->tally, tile->flags != NULL, tile->weights != NULL};
    int64_t at = tile->first_integration % s->piece_integrations * (int64_t)record_bytes(s);
    RV_TRY(rv_outfile_write(p->spool, &head, sizeof head, at, err));
    at += (int64_t)sizeof head;
    RV_TRY(rv_outfile_write(p->spool, tile->values, s->value_bytes, at, err));
    at += (int64_t)s->value_bytes;
    if (tile->flags)
        RV_TRY(rv_outfile_write(p->spool, tile->flags, s->flag_bytes, at + (int64_t)s->weight_bytes,
                                err));
    if (tile->weights)
        RV_TRY(rv_outfile_write(p->spool, tile->weights, s->weight_bytes, at, err));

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

    piece_plan first;
    rv_status st = plan_piece(s, &first, 0, RV_MIN(s->piece_integrations, 2), notes, err);
    if (st == RV_OK) {
        s->base.layout = first.sink->layout;
        first.sink->layout.products = NULL;
        size_t n_values = rv_tile_values(output, &s->base.layout);
        s->value_bytes = n_values * rv_layout_value_bytes(&s->base.layout);
        s->flag_bytes = rv_tile_flag_count(output);
        s->weight_bytes = n_values * sizeof(float);
        s->base.memory_bytes = first.sink->memory_bytes + (double)record_bytes(s);
    }
    free_piece_plan(&first);
    return st;
}
