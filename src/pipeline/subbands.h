/* The first half of dedispersion, which is all that a fold needs: from a cleaner's block to rows of
 * sub-bands. Stage s has 2^s samples added into one. A thread takes a strip of channels through
 * every stage, while they are in its cache. */
#ifndef RV_PIPELINE_SUBBANDS_H
#define RV_PIPELINE_SUBBANDS_H

#include "pipeline/cleaner.h"
#include "pipeline/tree.h"

enum { RV_MAX_STAGES = 11 };

typedef struct {
    rv_tree *trees;      /* [sub-band]; or NULL if none of its rows are wanted */
    int history;         /* the most of any channel, in whole runs */
    size_t *tail_starts; /* [channel], and the end */
    int16_t *tails;      /* each channel's last samples */
} rv_subband_stage;

typedef struct {
    const rv_cleaner *cleaner;
    int n_subbands, *edges;
    int strip_subbands, strip_chans;
    int n_times; /* at once, at stage 0 */
    rv_subband_stage stages[RV_MAX_STAGES];
    int n_stages;
    rv_mirror *strips, *scratch; /* for each thread */
} rv_subbands;

/* The last stage that leaves a run of a block. */
int rv_last_stage(const rv_spectra_facts *facts);

/* The first channel of a sub-band. */
static inline int rv_subband_edge(int n_chans, int n_subbands, int subband)
{
    return (int)((int64_t)subband * n_chans / n_subbands);
}

/* With at most `n_rows` of any sub-band in a stage, whose sweeps and lags reach `oldest`. */
double rv_subbands_bytes(const rv_spectra_facts *facts, int n_subbands, int n_stages, double n_rows,
                         double oldest, int n_threads);

/* Free it even on failure. */
rv_status rv_subbands_init(rv_subbands *s, const rv_cleaner *cleaner, int n_subbands,
                           rv_error *err);

/* Call it once for each sub-band of each stage that is used, and then rv_subbands_ready(). */
rv_status rv_subbands_want(rv_subbands *s, int stage, int subband, const rv_wanted_row *rows,
                           size_t n_rows, rv_error *err);
rv_status rv_subbands_ready(rv_subbands *s, rv_error *err);

/* Fills the wanted rows with the cleaner's block. `out` is a mirror's `there`. */
rv_status rv_subbands_run(rv_subbands *s, int16_t *out, rv_error *err);

/* Accepts a zeroed one. */
void rv_subbands_free(rv_subbands *s);

#endif
