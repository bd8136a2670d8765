#include "pipeline/subbands.h"

#include "base/arith.h"

#include <math.h>
#include <stdlib.h>

int rv_last_stage(const rv_spectra_facts *facts)
{
    int stage = 0;
    while (rv_block_times(facts) >> stage > RV_RUN)
        stage++;
    return stage;
}

double rv_subbands_bytes(const rv_spectra_facts *facts, int n_subbands, int n_stages, double n_rows,
                         double oldest, int n_threads)
{
    double width = ceil((double)facts->n_chans / n_subbands), times = rv_block_times(facts);
    double n_sums = fmin(n_rows * width / 4, oldest + width) + n_rows; /* in a level */
    double strip = 2 * fmax(width, RV_MAX_STRIP_CHANS) * (times + oldest + 4 * RV_RUN);
    double scratch = 2 * n_sums * (fmin(times, 4 * RV_TREE_TIMES) + oldest + 4 * RV_RUN);
    return n_stages *
               (facts->n_chans * (oldest + 64) + 4 * n_subbands * n_sums * sizeof(rv_row_sum)) +
           n_threads * (strip + scratch) * sizeof(int16_t);
}

rv_status rv_subbands_init(rv_subbands *s, const rv_cleaner *cleaner, int n_subbands, rv_error *err)
{
    int n_chans = cleaner->spectra->facts.n_chans, width = (int)rv_ceil_div(n_chans, n_subbands);
    *s = (rv_subbands){cleaner, n_subbands, calloc((size_t)n_subbands + 1, sizeof *s->edges),
                       .strip_subbands = RV_MAX(RV_MAX_STRIP_CHANS / width, 1),
                       .n_times = cleaner->block_times};
    s->strip_chans = RV_MIN(s->strip_subbands * width, n_chans);
    for (int i = 0; s->edges && i <= n_subbands; i++)
        s->edges[i] = rv_subband_edge(n_chans, n_subbands, i);
    return s->edges ? RV_OK : rv_out_of_memory(err);
}

rv_status rv_subbands_want(rv_subbands *s, int stage, int subband, const rv_wanted_row *rows,
                           size_t n_rows, rv_error *err)
{
    rv_subband_stage *own = &s->stages[stage];
    int first = s->edges[subband], width = s->edges[subband + 1] - first;
    s->n_stages = RV_MAX(s->n_stages, stage + 1);
    if (!own->trees && !(own->trees = calloc((size_t)s->n_subbands, sizeof *own->trees)))
        return rv_out_of_memory(err);
    int *edges = calloc((size_t)width + 1, sizeof *edges);
    for (int i = 0; edges && i <= width; i++)
        edges[i] = first + i;
    int n_times =
        RV_MIN(s->n_times >> stage, (s->cleaner->crew->devices.n_gpus ? 4 : 1) * RV_TREE_TIMES);
    rv_status st = edges ? rv_tree_plan(&own->trees[subband], &s->cleaner->spectra->facts, edges,
                                        width, rows, n_rows, n_times, err)
                         : rv_out_of_memory(err);
    free(edges);
    return st;
}

/* A strip's rows have their history, and then the block. */
static size_t stride_of(const rv_subbands *s, int stage)
{
    return (size_t)rv_row_room(s->stages[stage].history + (s->n_times >> stage));
}

static rv_status ready_stage(rv_subbands *s, int stage, size_t *scratch_bytes, rv_error *err)
{
    rv_subband_stage *own = &s->stages[stage];
    const int n_chans = s->edges[s->n_subbands];
    if (!(own->tail_starts = calloc((size_t)n_chans + 1, sizeof *own->tail_starts)))
        return rv_out_of_memory(err);
    for (int b = 0, chan = 0; b < s->n_subbands; b++) {
        for (size_t i = 0; i < own->trees[b].n_leaves; i++, chan++) {
            int oldest = own->trees[b].leaves[i].oldest;
            own->tail_starts[chan + 1] = own->tail_starts[chan] + (size_t)oldest;
            own->history = RV_MAX(own->history, (int)rv_ceil_div(oldest, RV_RUN) * RV_RUN);
        }
    }
    for (int b = 0; b < s->n_subbands; b++) {
        rv_tree *tree = &own->trees[b];
        size_t skipped = (size_t)(s->edges[b] - s->edges[b - b % s->strip_subbands]);
        for (size_t i = 0; i < tree->n_leaves; i++)
            tree->leaves[i].now = (int64_t)((skipped + i) * stride_of(s, stage)) + own->history;
        rv_tree_bind(tree, s->cleaner->crew->runners);
        *scratch_bytes = RV_MAX(*scratch_bytes, tree->scratch_bytes);
    }
    own->tails = calloc(own->tail_starts[n_chans] + 1, sizeof *own->tails);
    return own->tails ? RV_OK : rv_out_of_memory(err);
}

/* The stages take turns at the two halves of a thread's strip. */
static size_t half_room(const rv_subbands *s, int half)
{
    size_t stride = 0;
    for (int stage = half; stage < s->n_stages; stage += 2)
        stride = RV_MAX(stride, stride_of(s, stage));
    return (size_t)s->strip_chans * stride;
}

rv_status rv_subbands_ready(rv_subbands *s, rv_error *err)
{
    size_t scratch_bytes = 0;
    for (int stage = 0; stage < s->n_stages; stage++)
        if (s->stages[stage].trees)
            RV_TRY(ready_stage(s, stage, &scratch_bytes, err));
    RV_TRY(rv_crew_mirrors(s->cleaner->crew, &s->strips,
                           (half_room(s, 0) + half_room(s, 1)) * sizeof(int16_t), err));
    return rv_crew_mirrors(s->cleaner->crew, &s->scratch, scratch_bytes, err);
}

/* `now` is time 0 of the strip's first channel. */
static void swap_tails(const rv_subbands *s, int stage, rv_span chans, int16_t *now)
{
    const rv_subband_stage *own = &s->stages[stage];
    for (int64_t c = chans.first; c < chans.end; c++, now += stride_of(s, stage)) {
        size_t length = own->tail_starts[c + 1] - own->tail_starts[c];
        memcpy(now - length, own->tails + own->tail_starts[c], length * sizeof *now);
        memcpy(own->tails + own->tail_starts[c], now + (s->n_times >> stage) - length,
               length * sizeof *now);
    }
}

typedef struct {
    const rv_subbands *subbands;
    int16_t *out;
} run;

static rv_status run_strip(void *context, int worker, size_t strip, rv_error *err)
{
    (void)err;
    const rv_subbands *s = ((const run *)context)->subbands;
    rv_runner *runner = &s->cleaner->crew->runners[worker];
    const rv_mirror *rows = &s->strips[worker];
    int first = (int)strip * s->strip_subbands,
        end = RV_MIN(first + s->strip_subbands, s->n_subbands);
    const rv_span chans = {s->edges[first], s->edges[end]};
    const int16_t *finer = NULL;
    for (int stage = 0; stage < s->n_stages; stage++) {
        const rv_subband_stage *own = &s->stages[stage];
        size_t start = stage % 2 ? half_room(s, 0) : 0, stride = stride_of(s, stage),
               n = (size_t)(chans.end - chans.first);
        int16_t *now = (int16_t *)rows->host + start + own->history;
        for (size_t i = 0; !finer && i < n; i += RV_MAX_STRIP_CHANS)
            rv_cleaner_rows(s->cleaner, (int)chans.first + (int)i,
                            (int)RV_MIN(n - i, RV_MAX_STRIP_CHANS), (rv_span){0, s->n_times},
                            now + i * stride, stride);
        for (size_t i = 0; finer && i < n; i++)
            runner->cpu->halve(finer + i * stride_of(s, stage - 1), (size_t)s->n_times >> stage,
                               now + i * stride);
        finer = now;
        if (!own->trees)
            continue;
        swap_tails(s, stage, chans, now);
        rv_push(runner, rows, start * sizeof *now, n * stride * sizeof *now);
        for (int b = first; b < end; b++)
            rv_tree_run(&own->trees[b], runner, s->n_times >> stage, (int16_t *)rows->there + start,
                        s->scratch[worker].there, ((const run *)context)->out);
    }
    return RV_OK;
}

rv_status rv_subbands_run(rv_subbands *s, int16_t *out, rv_error *err)
{
    return rv_crew_share(s->cleaner->crew, (size_t)rv_ceil_div(s->n_subbands, s->strip_subbands),
                         run_strip, &(run){s, out}, err);
}

void rv_subbands_free(rv_subbands *s)
{
    if (!s->cleaner)
        return;
    rv_crew *crew = s->cleaner->crew;
    for (rv_subband_stage *own = s->stages; own < s->stages + s->n_stages; own++) {
        for (int b = 0; own->trees && b < s->n_subbands; b++)
            rv_tree_free(&own->trees[b], crew->runners);
        free(own->trees);
        free(own->tail_starts);
        free(own->tails);
    }
    rv_crew_free_mirrors(crew, s->strips);
    rv_crew_free_mirrors(crew, s->scratch);
    free(s->edges);
}
