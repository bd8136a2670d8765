/* Folds some candidates in one pass over the data. The sub-bands are made once for them all. Each
 * is folded on its own clock, so that a sample's bin is the same in all of them; the delays between
 * them are left in. */
#ifndef RV_FOLD_PASS_H
#define RV_FOLD_PASS_H

#include "fold/plan.h"

typedef struct {
    int lag;        /* of its rows, in its own samples */
    size_t rows_at; /* where they start */
    size_t sums_at; /* and its [sub-integration][bin][sub-band] */
    float *counts;  /* of samples, [sub-integration][bin] */
} rv_folding;

typedef struct {
    rv_fold_plan *plan;
    int first, end; /* candidates */
    rv_folding *foldings;
    rv_cleaner cleaner;
    rv_subbands subbands;
    rv_mirror rows, sums;
    float *keeps;                /* the cleaner's, for each stage after the one before */
    rv_mirror *tables, *scratch; /* for each thread */
} rv_fold_pass;

double rv_fold_pass_bytes(const rv_fold_plan *plan, int first, int end, int n_threads);

/* Free it even on failure. */
rv_status rv_fold_pass_start(rv_fold_pass *f, rv_fold_plan *plan, int first, int end,
                             rv_error *err);

/* Blocks must come in order, from 0. */
rv_status rv_fold_pass_add(rv_fold_pass *f, int64_t block, rv_error *err);

/* A candidate's mean profiles, with its sub-integrations at their true middles. Any thread may call
 * it. Free `p` even on failure. */
rv_status rv_fold_pass_take(rv_fold_pass *f, int worker, int candidate, rv_profiles *p,
                            rv_error *err);

/* Accepts a zeroed one. */
void rv_fold_pass_free(rv_fold_pass *f);

#endif
