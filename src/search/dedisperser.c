#include "search/dedisperser.h"

#include "base/arith.h"
#include "base/memory.h"

#include <math.h>
#include <stdlib.h>

enum { CPU_GROUP = 64, GPU_GROUP = 512, CARRIES_AT_ONCE = 1024 };

int rv_group_trials(const rv_search_plan *plan)
{
    return RV_MIN(RV_MAX(plan->crew.devices.n_gpus ? GPU_GROUP : CPU_GROUP, plan->n_subbands),
                  plan->n_trials);
}

double rv_dedisperser_bytes(const rv_search_plan *plan, int first, int end, int n_threads)
{
    const rv_spectra_facts *f = &plan->spectra.facts;
    const int n = plan->n_subbands;
    const double lowest_hz = rv_spectra_hz(f, f->n_chans - 1),
                 edge_hz = rv_spectra_hz(f, rv_subband_edge(f->n_chans, n, n - 1));
    const double lowest_share = n > 1 ? 1 - (pow(edge_hz, -2) - pow(f->top_hz, -2)) /
                                                (pow(lowest_hz, -2) - pow(f->top_hz, -2))
                                      : 1;
    double bytes = 0, most_rows = 0, oldest = 0, group_span = 0;
    int n_stages = 0;
    for (int next; first < end; first = next, n_stages++) {
        next = rv_stage_end(plan, first, end);
        double count = next - first, sweep = plan->trials[next - 1].sweep,
               range = sweep - plan->trials[first].sweep;
        double n_rows = fmin(count * n, range + 3.0 * n),
               times = plan->block_times >> plan->trials[first].stage;
        bytes +=
            n_rows * (sizeof(int16_t) * (times + (n > 1 ? 0.6 * sweep : 0) + 4 * RV_RUN) + 256) +
            8 * count * sizeof(rv_row_sum) * fmin(range / count + 1, n);
        most_rows = fmax(most_rows, fmin(count, range * lowest_share + 3));
        oldest = fmax(oldest, sweep * lowest_share);
        group_span =
            fmax(group_span, range / fmax(count - 1, 1) * fmin(rv_group_trials(plan), count));
    }
    double group = rv_group_trials(plan), scratch_rows = fmin(group * n, group_span + n) + group;
    return bytes + rv_subbands_bytes(f, n, n_stages, most_rows, oldest, n_threads) +
           n_threads * (double)sizeof(int16_t) *
               (group * (plan->block_times + 4 * RV_RUN) +
                2 * scratch_rows * (4 * RV_TREE_TIMES + group_span));
}

static int times_of(const rv_dedisperser *d, const rv_trial_group *g)
{
    return d->plan->block_times >> d->plan->trials[g->first].stage;
}

static rv_status add_group(rv_dedisperser *d, int first, int end, rv_error *err)
{
    const rv_search_plan *plan = d->plan;
    rv_wanted_row *wanted = calloc((size_t)(end - first), sizeof *wanted);
    if (!wanted || !rv_grow(&d->groups, d->n_groups, sizeof *d->groups)) {
        free(wanted);
        return rv_out_of_memory(err);
    }
    rv_trial_group *g = &d->groups[d->n_groups++];
    *g = (rv_trial_group){first, .end = end};
    for (int i = 0; i < end - first; i++)
        wanted[i] =
            (rv_wanted_row){plan->trials[first + i].sweep, 0, i * rv_row_room(times_of(d, g))};
    rv_status st = rv_tree_plan(
        &g->tree, &plan->spectra.facts, d->subbands.edges, plan->n_subbands, wanted,
        (size_t)(end - first),
        RV_MIN(times_of(d, g), (plan->crew.devices.n_gpus ? 4 : 1) * RV_TREE_TIMES), err);
    free(wanted);
    return st;
}

/* Gives how many are left, when each row that any of the groups reads is listed once. */
static size_t list_rows(rv_leaf_row *rows, const rv_trial_group *first, const rv_trial_group *end)
{
    size_t count = 0, n = 0;
    for (const rv_trial_group *g = first; g < end; count += g++->tree.n_leaves)
        memcpy(rows + count, g->tree.leaves, g->tree.n_leaves * sizeof *rows);
    qsort(rows, count, sizeof *rows, rv_by_leaf_and_sweep);
    for (size_t i = 0; i < count; i++) {
        if (n == 0 || rv_by_leaf_and_sweep(&rows[n - 1], &rows[i]) != 0)
            rows[n++] = rows[i];
        rows[n - 1].oldest = RV_MAX(rows[n - 1].oldest, rows[i].oldest);
    }
    return n;
}

static rv_status place_rows(rv_dedisperser *d, int stage, rv_leaf_row *rows, size_t n_rows,
                            rv_wanted_row *wanted, int64_t *room, rv_error *err)
{
    int n_times = d->plan->block_times >> stage;
    for (size_t i = 0, first = 0; i < n_rows; i++) {
        int past = (int)rv_ceil_div(rows[i].oldest, RV_RUN) * RV_RUN;
        if (past > 0 && !rv_grow(&d->carries, d->n_carries, sizeof *d->carries))
            return rv_out_of_memory(err);
        if (past > 0)
            d->carries[d->n_carries++] = (rv_row_sum){*room, {*room + n_times}, 1, past};
        rows[i].now = *room + past;
        wanted[i] = (rv_wanted_row){rows[i].sweep, 0, rows[i].now};
        *room += rv_row_room(past + n_times);
        if (i + 1 < n_rows && rows[i + 1].leaf == rows[i].leaf)
            continue;
        RV_TRY(rv_subbands_want(&d->subbands, stage, rows[i].leaf, wanted + first, i + 1 - first,
                                err));
        first = i + 1;
    }
    return RV_OK;
}

static rv_status plan_stage(rv_dedisperser *d, int first, int end, int64_t *room, rv_error *err)
{
    size_t first_group = d->n_groups, count = 1;
    for (int i = first, each = rv_group_trials(d->plan); i < end; i += each) {
        RV_TRY(add_group(d, i, RV_MIN(i + each, end), err));
        count += d->groups[d->n_groups - 1].tree.n_leaves;
    }
    rv_trial_group *groups = d->groups + first_group, *groups_end = d->groups + d->n_groups;
    rv_leaf_row *rows = calloc(count, sizeof *rows);
    rv_wanted_row *wanted = calloc(count, sizeof *wanted);
    rv_status st = rows && wanted
                       ? place_rows(d, d->plan->trials[first].stage, rows,
                                    count = list_rows(rows, groups, groups_end), wanted, room, err)
                       : rv_out_of_memory(err);
    for (rv_trial_group *g = groups; st == RV_OK && g < groups_end; g++) {
        for (rv_leaf_row *leaf = g->tree.leaves; leaf < g->tree.leaves + g->tree.n_leaves; leaf++)
            leaf->now =
                ((rv_leaf_row *)bsearch(leaf, rows, count, sizeof *rows, rv_by_leaf_and_sweep))
                    ->now;
        rv_tree_bind(&g->tree, d->plan->crew.runners);
    }
    free(rows);
    free(wanted);
    return st;
}

rv_status rv_dedisperser_init(rv_dedisperser *d, rv_search_plan *plan, const rv_cleaner *cleaner,
                              int first, int end, rv_error *err)
{
    *d = (rv_dedisperser){.plan = plan};
    RV_TRY(rv_subbands_init(&d->subbands, cleaner, plan->n_subbands, err));
    int64_t room = 0;
    for (int next; first < end; first = next)
        RV_TRY(plan_stage(d, first, next = rv_stage_end(plan, first, end), &room, err));
    size_t scratch_bytes = 0;
    for (size_t i = 0; i < d->n_groups; i++)
        scratch_bytes = RV_MAX(scratch_bytes, d->groups[i].tree.scratch_bytes);
    d->rows = rv_mirror_new(plan->crew.runners, (size_t)room * sizeof(int16_t));
    d->bound_carries =
        rv_mirror_of(plan->crew.runners, d->carries, d->n_carries * sizeof *d->carries);
    RV_TRY(rv_crew_mirrors(&plan->crew, &d->scratch, scratch_bytes, err));
    RV_TRY(rv_crew_mirrors(
        &plan->crew, &d->series,
        (size_t)(rv_group_trials(plan) * rv_row_room(plan->block_times)) * sizeof(int16_t), err));
    return rv_subbands_ready(&d->subbands, err);
}

typedef struct {
    rv_dedisperser *d;
    rv_series_user *use;
    void *context;
} run;

static rv_status run_group(void *context, int worker, size_t index, rv_error *err)
{
    const run *r = context;
    const rv_dedisperser *d = r->d;
    const rv_trial_group *g = &d->groups[index];
    rv_runner *runner = &d->plan->crew.runners[worker];
    int n_times = times_of(d, g);
    const rv_series_block block = {g->first,
                                   g->end,
                                   &d->series[worker],
                                   (size_t)rv_row_room(n_times),
                                   n_times,
                                   d->subbands.cleaner->block * n_times};
    rv_tree_run(&g->tree, runner, n_times, d->rows.there, d->scratch[worker].there,
                block.series->there);
    rv_pull(runner, block.series, 0, (size_t)(g->end - g->first) * block.stride * sizeof(int16_t));
    return r->use(r->context, worker, &block, err);
}

static rv_status carry_rows(void *context, int worker, size_t turn, rv_error *err)
{
    (void)err;
    const rv_dedisperser *d = context;
    size_t first = turn * CARRIES_AT_ONCE;
    const rv_add_job job = {(const rv_row_sum *)d->bound_carries.there + first,
                            (int)RV_MIN(d->n_carries - first, CARRIES_AT_ONCE), 0, d->rows.there,
                            d->rows.there};
    RV_RUN_JOB(&d->plan->crew.runners[worker], add_rows, &job);
    return RV_OK;
}

rv_status rv_dedisperse(rv_dedisperser *d, rv_series_user *use, void *context, rv_error *err)
{
    rv_crew *crew = &d->plan->crew;
    RV_TRY(rv_subbands_run(&d->subbands, d->rows.there, err));
    RV_TRY(rv_crew_share(crew, d->n_groups, run_group, &(run){d, use, context}, err));
    return rv_crew_share(crew, (size_t)rv_ceil_div((int64_t)d->n_carries, CARRIES_AT_ONCE),
                         carry_rows, d, err);
}

void rv_dedisperser_free(rv_dedisperser *d)
{
    if (!d->plan)
        return;
    rv_crew *crew = &d->plan->crew;
    for (size_t i = 0; i < d->n_groups; i++)
        rv_tree_free(&d->groups[i].tree, crew->runners);
    rv_subbands_free(&d->subbands);
    rv_mirror_free(crew->runners, &d->rows);
    rv_mirror_free(crew->runners, &d->bound_carries);
    rv_crew_free_mirrors(crew, d->scratch);
    rv_crew_free_mirrors(crew, d->series);
    free(d->groups);
    free(d->carries);
}
