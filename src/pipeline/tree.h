/* Dedispersion as a tree of sums, after Zackay and Ofek's fast dispersion measure transform.
 *
 * A row is the sum of some adjacent channels along one sweep, which is the delay in samples from
 * the first of them to the last. Its time is that at the last, so it needs only the past. Each row
 * is the sum of up to four rows of narrower bands, and only those that some wanted row needs are
 * made. */
#ifndef RV_PIPELINE_TREE_H
#define RV_PIPELINE_TREE_H

#include "kernels/runner.h"
#include "obs/spectra.h"

enum { RV_MAX_TREE_LEVELS = 8, RV_TREE_TIMES = 1024 /* that stay in cache together */ };

/* out[to + t] is to be the row at time t - lag. */
typedef struct {
    int sweep, lag;
    int64_t to;
} rv_wanted_row;

typedef struct {
    int leaf, sweep;
    int oldest;  /* how far before time 0 it is read */
    int64_t now; /* where its time 0 lies in the input; for the caller to set */
} rv_leaf_row;

typedef struct {
    rv_leaf_row *leaves; /* by leaf, and then by sweep */
    size_t n_leaves;
    size_t scratch_bytes;

    int n_times;                                  /* at once */
    int n_levels, starts[RV_MAX_TREE_LEVELS + 1]; /* of each one's sums, from the top */
    rv_row_sum *sums;
    rv_mirror bound;
} rv_tree;

/* Leaf i is the channels from edges[i] to edges[i + 1]. `n_times` is whole runs. Free the tree even
 * on failure. */
rv_status rv_tree_plan(rv_tree *tree, const rv_spectra_facts *facts, const int *edges, int n_leaves,
                       const rv_wanted_row *wanted, size_t n_wanted, int n_times, rv_error *err);

/* Call it once every leaf has its `now`, and then rv_runner_finish(). */
void rv_tree_bind(rv_tree *tree, rv_runner *runner);

/* `n_times` is whole runs. The pointers are a mirror's `there`. */
void rv_tree_run(const rv_tree *tree, rv_runner *runner, int n_times, const int16_t *in,
                 int16_t *scratch, int16_t *out);

void rv_tree_free(rv_tree *tree, rv_runner *runner);

int rv_by_leaf_and_sweep(const void *a, const void *b);

/* The room for a row of `count` samples: whole runs, one to spare, and an odd number of them. */
static inline int64_t rv_row_room(int64_t count)
{
    return ((count + 2 * (int64_t)RV_RUN - 1) / RV_RUN | 1) * RV_RUN;
}

#endif
