/* Checks that the pieces tile the job, and works out the name of one that is missing. */
#include "merge/steps.h"

#include "base/arith.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>

/* The channels from one edge of any file to the next, and the last file that was seen with them. */
typedef struct {
    int first_chan;
    const rv_piece_file *last;
} column;

static int by_time(const void *a, const void *b)
{
    const rv_piece_file *x = a, *y = b;
    int order = RV_ORDER(x->place.integrations.first, y->place.integrations.first);
    return order ? order : RV_ORDER(x->part.first_chan, y->part.first_chan);
}

static int by_file(const void *a, const void *b)
{
    const rv_piece_file *x = a, *y = b;
    return x->part.file != y->part.file ? RV_ORDER(x->part.file, y->part.file) : by_time(a, b);
}

static int by_channel(const void *a, const void *b)
{
    return RV_ORDER(((const column *)a)->first_chan, ((const column *)b)->first_chan);
}

static bool holds(rv_span span, int64_t index)
{
    return span.first <= index && index < span.end;
}

/* The shard of `known`'s run that has this integration and band. False if there is none. */
static bool find_shard(rv_piece_place *shard, const rv_piece_place *known, int64_t integration,
                       int64_t band)
{
    *shard = *known;
    for (int cuts_bands = 1; cuts_bands >= 0; cuts_bands--) {
        rv_piece_place own = *known;
        rv_piece_place_shard(&own, cuts_bands);
        if (own.bands.first != known->bands.first || own.bands.end != known->bands.end ||
            !holds(own.integrations, known->integrations.first))
            continue;
        for (shard->shard = 0; shard->shard < known->n_shards; shard->shard++) {
            rv_piece_place_shard(shard, cuts_bands);
            if (holds(shard->integrations, integration) && holds(shard->bands, band))
                return true;
        }
    }
    return false;
}

/* The integrations that --split puts in a piece. Only a shard's last has fewer. */
static int64_t split_length(const rv_merge *m)
{
    int64_t longest = 1;
    for (const rv_piece_file *f = m->files; f < m->files + m->n_files; f++) {
        rv_piece_place shard;
        rv_span own = f->place.integrations;
        int64_t number = rv_piece_name_of(f->path).mark.number;
        if (number > 0 && find_shard(&shard, &f->place, own.first, f->place.bands.first))
            return RV_MAX((own.first - shard.integrations.first) / number, 1);
        longest = RV_MAX(longest, own.end - own.first);
    }
    return longest;
}

/* Narrows the gap to the piece that would begin it, and says which that is. */
static void name_missing(const rv_merge *m, rv_span *integrations, rv_span *bands, char *text,
                         size_t size)
{
    const rv_piece_file *known = m->files;
    rv_piece_name name = rv_piece_name_of(known->path);
    rv_piece_place shard;
    if (!name.is_numbered || !find_shard(&shard, &known->place, integrations->first, bands->first))
        return;
    *bands = shard.bands;
    integrations->end = RV_MIN(integrations->end, shard.integrations.end);
    rv_piece_mark mark = name.mark;
    if (mark.n_shards > 0) {
        mark.shard = shard.shard;
        mark.n_shards = shard.n_shards;
        rv_append(text, size, ", of --shard %d/%d", shard.shard, shard.n_shards);
    }
    if (mark.number >= 0) {
        int64_t length = split_length(m);
        mark.number = (integrations->first - shard.integrations.first) / length;
        integrations->end =
            RV_MIN(integrations->end, shard.integrations.first + (mark.number + 1) * length);
    }
    rv_append(text, size, ": %.*s%s%s%s", (int)(name.start - known->path) + name.stem_chars,
              known->path, rv_piece_mark_label(mark).text, name.extension,
              known->part.n_files > 1 ? ", or one of its files" : "");
}

static rv_status refuse_missing(const rv_merge *m, const column *c, int64_t end, rv_error *err)
{
    int band_chans = m->files->part.band_chans;
    rv_span integrations = {c->last ? c->last->place.integrations.end : 0, end};
    rv_span bands = {c->first_chan / band_chans, rv_ceil_div(c[1].first_chan, band_chans)};
    char name[1500] = "";
    name_missing(m, &integrations, &bands, name, sizeof name);
    return rv_fail(err, RV_INPUT,
                   "a piece is missing, with integrations %" PRId64 " to %" PRId64
                   " and bands %" PRId64 " to %" PRId64
                   " (counted from 0)%s. Finish the job, or name all of its pieces.",
                   integrations.first, integrations.end - 1, bands.first, bands.end - 1, name);
}

static rv_status refuse_doubled(const rv_piece_file *file, const rv_piece_file *other,
                                rv_error *err)
{
    if (file->device == other->device && file->inode == other->inode)
        return rv_fail(err, RV_INPUT,
                       "%s: this piece is doubled, being also given as %s. Give it "
                       "once.",
                       file->path, other->path);
    return rv_fail(err, RV_INPUT,
                   "%s: this piece is doubled: %s also has integration %" PRId64
                   " of its channels. Leave one out; they may be from runs with another --shard or "
                   "--split.",
                   file->path, other->path, file->place.integrations.first);
}

static rv_status sweep(const rv_merge *m, column *columns, size_t n_columns, rv_error *err)
{
    for (const rv_piece_file *f = m->files; f < m->files + m->n_files; f++) {
        column *c = bsearch(&(column){.first_chan = f->part.first_chan}, columns, n_columns,
                            sizeof *columns, by_channel);
        for (; c->first_chan < f->part.first_chan + f->part.n_chans; c++) {
            int64_t reached = c->last ? c->last->place.integrations.end : 0;
            if (c->last && reached > f->place.integrations.first)
                return refuse_doubled(f, c->last, err);
            if (reached < f->place.integrations.first)
                return refuse_missing(m, c, f->place.integrations.first, err);
            c->last = f;
        }
    }
    int64_t end = m->files->place.job_integrations;
    for (const column *c = columns; c < columns + n_columns - 1; c++)
        if (!c->last || c->last->place.integrations.end < end)
            return refuse_missing(m, c, end, err);
    return RV_OK;
}

rv_status rv_merge_check_cover(rv_merge *m, rv_error *err)
{
    double n_chans = (double)m->files->place.job_bands * m->files->part.band_chans;
    for (const rv_piece_file *f = m->files; f < m->files + m->n_files; f++)
        if (n_chans > INT32_MAX || f->part.first_chan + f->part.n_chans > n_chans ||
            f->place.job_integrations > INT64_C(1) << 36 || f->place.shard < 0 ||
            f->place.shard >= f->place.n_shards || f->place.n_shards > RV_MAX_FILES)
            return rv_refuse_misfit(f->path, err);
    size_t n_edges = 2, n_columns = 1;
    column *columns = calloc(2 * m->n_files + 2, sizeof *columns);
    if (!columns)
        return rv_out_of_memory(err);
    columns[1].first_chan = (int)n_chans;
    for (const rv_piece_file *f = m->files; f < m->files + m->n_files; f++) {
        columns[n_edges++].first_chan = f->part.first_chan;
        columns[n_edges++].first_chan = f->part.first_chan + f->part.n_chans;
    }
    qsort(columns, n_edges, sizeof *columns, by_channel);
    for (size_t i = 1; i < n_edges; i++)
        if (columns[i].first_chan != columns[n_columns - 1].first_chan)
            columns[n_columns++] = columns[i];
    qsort(m->files, m->n_files, sizeof *m->files, by_time);
    rv_status st = sweep(m, columns, n_columns, err);
    qsort(m->files, m->n_files, sizeof *m->files, by_file);
    free(columns);
    return st;
}
