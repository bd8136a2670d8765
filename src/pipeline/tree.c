#include "pipeline/tree.h"

#include "base/arith.h"
#include "sky/dispersion.h"

#include <math.h>
#include <stdlib.h>

/* A row that is needed, from `oldest` samples before time 0 to `newest` before the last time. */
typedef struct {
    int first_leaf, end_leaf, sweep;
    int newest, oldest;
    int64_t at; /* where its oldest sample lies */
} need;

typedef struct {
    const rv_spectra_facts *facts;
    const int *edges;
    need *needs; /* of the level in hand */
    size_t n_needs;
    int64_t level_room[2]; /* levels take turns at the two halves of the scratch */
} planner;

static int by_row(const void *a, const void *b)
{
    const need *x = a, *y = b;
    return x->first_leaf != y->first_leaf ? RV_ORDER(x->first_leaf, y->first_leaf)
                                          : RV_ORDER(x->sweep, y->sweep);
}

int rv_by_leaf_and_sweep(const void *a, const void *b)
{
    const rv_leaf_row *x = a, *y = b;
    return x->leaf != y->leaf ? RV_ORDER(x->leaf, y->leaf) : RV_ORDER(x->sweep, y->sweep);
}

/* When a row's pulse reaches one of its channels, in samples from the first. */
static int arrival(const planner *p, const need *row, int chan)
{
    int first = p->edges[row->first_leaf], last = p->edges[row->end_leaf] - 1;
    double top_hz = rv_spectra_hz(p->facts, first);
    return chan == first ? 0
                         : (int)lround(row->sweep *
                                       rv_dispersion_s(1, rv_spectra_hz(p->facts, chan), top_hz) /
                                       rv_dispersion_s(1, rv_spectra_hz(p->facts, last), top_hz));
}

/* Gives how many it has, each of at most `most_leaves`. */
static int parts_of(const planner *p, const need *row, int most_leaves, need parts[RV_MAX_ADDED])
{
    int n_leaves = row->end_leaf - row->first_leaf, n = (int)rv_ceil_div(n_leaves, most_leaves);
    for (int i = 0; i < n; i++) {
        int first = row->first_leaf + i * n_leaves / n,
            end = row->first_leaf + (i + 1) * n_leaves / n;
        int last = arrival(p, row, p->edges[end] - 1), lag = row->sweep - last;
        parts[i] = (need){first,
                          end,
                          last - arrival(p, row, p->edges[first]),
                          row->newest + lag,
                          row->oldest + lag,
                          0};
    }
    return n;
}

static size_t join_needs(need *needs, size_t count)
{
    size_t n = 0;
    qsort(needs, count, sizeof *needs, by_row);
    for (size_t i = 0; i < count; i++) {
        if (n == 0 || by_row(&needs[n - 1], &needs[i]) != 0)
            needs[n++] = needs[i];
        needs[n - 1].newest = RV_MIN(needs[n - 1].newest, needs[i].newest);
        needs[n - 1].oldest = RV_MAX(needs[n - 1].oldest, needs[i].oldest);
    }
    return n;
}

/* Until a tree is bound, a sum of leaves reads from 2^32 times the leaf's number, plus the lag. */
static void list_sums(rv_tree *tree, const planner *p, int level, const need *below, size_t n_below)
{
    int most_leaves = 1 << 2 * (tree->n_levels - 1 - level);
    rv_row_sum *sum = tree->sums + tree->starts[level];
    for (const need *row = p->needs; row < p->needs + p->n_needs; row++, sum++) {
        need parts[RV_MAX_ADDED];
        *sum = (rv_row_sum){row->at, .n_from = parts_of(p, row, most_leaves, parts),
                            row->oldest - row->newest};
        for (int i = 0; i < sum->n_from; i++) {
            const need *part = bsearch(&parts[i], below, n_below, sizeof *below, by_row);
            sum->from[i] = most_leaves == 1 ? (part - below) << 32 | parts[i].oldest
                                            : part->at + part->oldest - parts[i].oldest;
        }
    }
    tree->starts[level + 1] = (int)(sum - tree->sums);
}

static rv_status plan_level(rv_tree *tree, planner *p, int level, rv_error *err)
{
    need *below = calloc(RV_MAX_ADDED * p->n_needs + 1, sizeof *below);
    rv_row_sum *sums =
        reallocarray(tree->sums, (size_t)tree->starts[level] + p->n_needs, sizeof *sums);
    tree->sums = sums ? sums : tree->sums;
    if (!below || !sums) {
        free(below);
        return rv_out_of_memory(err);
    }
    size_t count = 0;
    for (const need *row = p->needs; row < p->needs + p->n_needs; row++)
        count += (size_t)parts_of(p, row, 1 << 2 * (tree->n_levels - 1 - level), below + count);
    count = join_needs(below, count);
    int64_t room = 0;
    for (need *row = below; level + 1 < tree->n_levels && row < below + count; row++) {
        row->at = room;
        room += rv_row_room(tree->n_times + row->oldest - row->newest);
    }
    p->level_room[level % 2] = RV_MAX(p->level_room[level % 2], room);
    list_sums(tree, p, level, below, count);
    free(p->needs);
    p->needs = below;
    p->n_needs = count;
    return RV_OK;
}

static rv_status plan_levels(rv_tree *tree, planner *p, rv_error *err)
{
    for (int level = 0; level < tree->n_levels; level++)
        RV_TRY(plan_level(tree, p, level, err));
    for (int level = 1; level < tree->n_levels; level++) {
        for (rv_row_sum *s = tree->sums + tree->starts[level];
             s < tree->sums + tree->starts[level + 1]; s++) {
            s->to += level % 2 ? 0 : p->level_room[0];
            for (int i = 0; level % 2 && level + 1 < tree->n_levels && i < s->n_from; i++)
                s->from[i] += p->level_room[0];
        }
    }
    tree->scratch_bytes = (size_t)(p->level_room[0] + p->level_room[1]) * sizeof(int16_t);
    tree->n_leaves = p->n_needs;
    if (!(tree->leaves = calloc(p->n_needs + 1, sizeof *tree->leaves)))
        return rv_out_of_memory(err);
    for (size_t i = 0; i < p->n_needs; i++)
        tree->leaves[i] =
            (rv_leaf_row){p->needs[i].first_leaf, p->needs[i].sweep, p->needs[i].oldest, 0};
    return RV_OK;
}

rv_status rv_tree_plan(rv_tree *tree, const rv_spectra_facts *facts, const int *edges, int n_leaves,
                       const rv_wanted_row *wanted, size_t n_wanted, int n_times, rv_error *err)
{
    *tree = (rv_tree){.n_times = n_times, .n_levels = 1};
    while (1 << 2 * tree->n_levels < n_leaves)
        tree->n_levels++;
    planner p = {facts, edges, calloc(n_wanted, sizeof *p.needs), .n_needs = n_wanted};
    for (size_t i = 0; p.needs && i < n_wanted; i++)
        p.needs[i] =
            (need){0, n_leaves, wanted[i].sweep, wanted[i].lag, wanted[i].lag, wanted[i].to};
    rv_status st = p.needs ? plan_levels(tree, &p, err) : rv_out_of_memory(err);
    free(p.needs);
    return st;
}

void rv_tree_bind(rv_tree *tree, rv_runner *runner)
{
    rv_row_sum *end = tree->sums + tree->starts[tree->n_levels];
    for (rv_row_sum *s = tree->sums + tree->starts[tree->n_levels - 1]; s < end; s++)
        for (int i = 0; i < s->n_from; i++)
            s->from[i] = tree->leaves[s->from[i] >> 32].now - (s->from[i] & UINT32_MAX);
    tree->bound = rv_mirror_of(runner, tree->sums, (size_t)(end - tree->sums) * sizeof *end);
    free(tree->sums);
    tree->sums = NULL;
}

void rv_tree_run(const rv_tree *tree, rv_runner *runner, int n_times, const int16_t *in,
                 int16_t *scratch, int16_t *out)
{
    for (int t = 0; t < n_times; t += tree->n_times) {
        for (int level = tree->n_levels - 1; level >= 0; level--) {
            const rv_add_job job = {
                (const rv_row_sum *)tree->bound.there + tree->starts[level],
                tree->starts[level + 1] - tree->starts[level], RV_MIN(tree->n_times, n_times - t),
                level + 1 == tree->n_levels ? in + t : scratch, level ? scratch : out + t};
            RV_RUN_JOB(runner, add_rows, &job);
        }
    }
}

void rv_tree_free(rv_tree *tree, rv_runner *runner)
{
    free(tree->leaves);
    free(tree->sums);
    rv_mirror_free(runner, &tree->bound);
}
