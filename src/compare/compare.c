#include "compare/compare.h"

#include "compare/report.h"
#include "formats/formats.h"
#include "formats/spead/capture.h"

#include <stdlib.h>
#include <string.h>

/* Each side holds this many values at a time, or one channel if that is more. */
enum { BLOCK_VALUES = 1 << 21 };

typedef struct {
    rv_vis_reader *sides[2];
    rv_alignment alignment;
    rv_differences differences;
    rv_vis *blocks[2];
    int block_chans;
    int64_t n_common_dumps;
    rv_dump first_dumps[2];
} comparison;

static void close_side(rv_vis_reader **side)
{
    if (*side)
        (*side)->ops->free(*side);
    *side = NULL;
}

static rv_status open_capture(comparison *c, int side, const rv_compare_options *options,
                              rv_notes *notes, rv_error *err)
{
    rv_xeng_reading reading = options->captures[side];
    reading.like = c->sides[!side];
    rv_status st = rv_xeng_read_open(&c->sides[side], options->paths[side], &reading, notes, err);
    if (st != RV_OK)
        close_side(&c->sides[side]);
    return st;
}

/* A capture that does not state its shape may take it from the other side, so that goes first. */
static rv_status open_sides(comparison *c, const rv_compare_options *options, rv_notes *notes,
                            rv_error *err)
{
    for (int side = 0; side < 2; side++) {
        const char *path = options->paths[side];
        RV_TRY(rv_vis_open(&c->sides[side], path, err));
        if (!c->sides[side] && !rv_capture_claims(path))
            return rv_fail(
                err, RV_INPUT,
                "%s: it is not UVH5, UVFITS, FITS-IDI or a capture. Give the output of 'revis "
                "correlate', or an X-engine's as pcap, pcapng or bare SPEAD packets.",
                path);
    }
    rv_status st = c->sides[0] ? RV_OK : open_capture(c, 0, options, notes, err);
    if (c->sides[1] || (st != RV_OK && st != RV_USAGE))
        return st;
    RV_TRY(open_capture(c, 1, options, notes, err));
    return c->sides[0] ? RV_OK : open_capture(c, 0, options, notes, err);
}

static rv_status make_blocks(comparison *c, rv_error *err)
{
    size_t most = rv_vis_per_chan(RV_MAX(c->sides[0]->n_antennas, c->sides[1]->n_antennas));
    c->block_chans = (int)rv_clamp((int64_t)(BLOCK_VALUES / most), 1, c->alignment.chans.count);
    for (int side = 0; side < 2; side++) {
        c->blocks[side] = calloc(
            (size_t)c->block_chans * rv_vis_per_chan(c->sides[side]->n_antennas), sizeof(rv_vis));
        if (!c->blocks[side])
            return rv_out_of_memory(err);
    }
    return RV_OK;
}

/* How many common channels from `first` are adjacent on both sides, and fit in a block. */
static int run_from(const comparison *c, int first)
{
    int(*pairs)[2] = c->alignment.chans.pairs + first;
    int n = 1, most = RV_MIN(c->block_chans, c->alignment.chans.count - first);
    while (n < most && pairs[n][0] == pairs[0][0] + n && pairs[n][1] == pairs[0][1] + n)
        n++;
    return n;
}

static rv_status compare_dump(comparison *c, rv_error *err)
{
    const size_t per_chan[] = {rv_vis_per_chan(c->sides[0]->n_antennas),
                               rv_vis_per_chan(c->sides[1]->n_antennas)};
    for (int first = 0, n; first < c->alignment.chans.count; first += n) {
        n = run_from(c, first);
        for (int side = 0; side < 2; side++) {
            rv_vis_reader *r = c->sides[side];
            memset(c->blocks[side], 0, (size_t)n * per_chan[side] * sizeof(rv_vis));
            RV_TRY(r->ops->read(r, c->alignment.chans.pairs[first][side], n, c->blocks[side], err));
        }
        for (int i = 0; i < n; i++)
            rv_differences_add(&c->differences, first + i, c->blocks[0] + (size_t)i * per_chan[0],
                               c->blocks[1] + (size_t)i * per_chan[1]);
    }
    c->n_common_dumps++;
    return RV_OK;
}

static rv_status compare_dumps(comparison *c, rv_error *err)
{
    rv_vis_reader *a = c->sides[0], *b = c->sides[1];
    for (int side = 0; side < 2; side++) {
        RV_TRY(c->sides[side]->ops->next(c->sides[side], err));
        c->first_dumps[side] = c->sides[side]->dump;
    }
    while (!a->ended || !b->ended) {
        int order = a->ended   ? 1
                    : b->ended ? -1
                               : rv_order_dumps(&c->alignment, &a->dump, &b->dump);
        if (order == 0)
            RV_TRY(compare_dump(c, err));
        if (order <= 0)
            RV_TRY(a->ops->next(a, err));
        if (order >= 0)
            RV_TRY(b->ops->next(b, err));
    }
    return RV_OK;
}

static rv_status check_overlap(const comparison *c, rv_error *err)
{
    if (c->differences.total.n_compared)
        return RV_OK;
    if (c->n_common_dumps)
        return rv_fail(err, RV_INPUT,
                       "every value that %s and %s share is lost or marked as missing in one of "
                       "them, so nothing was compared. Use a stretch in which both had input.",
                       c->sides[0]->path, c->sides[1]->path);
    char spans[2][96];
    for (int side = 0; side < 2; side++) {
        const rv_dump *first = &c->first_dumps[side], *last = &c->sides[side]->dump;
        if (c->alignment.dumps_by == RV_BY_TIMESTAMP)
            snprintf(spans[side], sizeof spans[side], "time stamps %lld to %lld",
                     (long long)first->timestamp, (long long)last->timestamp);
        else
            snprintf(spans[side], sizeof spans[side], "JD %.9f to %.9f", first->jd, last->jd);
    }
    return rv_fail(err, RV_INPUT,
                   "%s (%s) and %s (%s) have no dump in common, so nothing was compared. Correlate "
                   "from the same start, with the same length of dump.",
                   c->sides[0]->path, spans[0], c->sides[1]->path, spans[1]);
}

static void advise(const comparison *c, rv_notes *notes)
{
    const rv_differences *d = &c->differences;
    bool has_capture = !c->sides[0]->has_weights || !c->sides[1]->has_weights;
    if (has_capture && d->total.n_different > d->total.n_compared / 4)
        rv_note(notes, RV_NOTE, "so many differences may mean that --xeng-layout is wrong.");
    if (c->sides[0]->is_single != c->sides[1]->is_single && d->total.n_different)
        rv_note(notes, RV_NOTE,
                "%s is rounded to single precision. Make it with --precision double, or give "
                "--tolerance 1e-6.",
                c->sides[c->sides[1]->is_single]->path);
}

static rv_status run(comparison *c, json_t **report, const rv_compare_options *options,
                     rv_notes *notes, rv_error *err)
{
    RV_TRY(open_sides(c, options, notes, err));
    RV_TRY(rv_align(&c->alignment, c->sides, notes, err));
    RV_TRY(rv_differences_init(&c->differences, c->sides, &c->alignment, options->tolerance, err));
    RV_TRY(make_blocks(c, err));
    RV_TRY(compare_dumps(c, err));
    RV_TRY(check_overlap(c, err));
    advise(c, notes);
    *report = rv_compare_report(&c->differences, c->n_common_dumps);
    if (!*report)
        return rv_out_of_memory(err);
    if (c->differences.total.n_different)
        return rv_fail(err, RV_DIFFERENT, "%s and %s differ.", options->paths[0],
                       options->paths[1]);
    return RV_OK;
}

rv_status rv_compare(json_t **report, const rv_compare_options *options, rv_notes *notes,
                     rv_error *err)
{
    comparison c = {0};
    *report = NULL;
    rv_status st = run(&c, report, options, notes, err);
    rv_differences_free(&c.differences);
    rv_alignment_free(&c.alignment);
    for (int side = 0; side < 2; side++) {
        free(c.blocks[side]);
        close_side(&c.sides[side]);
    }
    return st;
}
