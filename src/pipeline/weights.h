/* Turns a block's losses into what each pair of loss groups lost.
 *
 * Each spectrum of a group has a valid fraction w. A pair of groups loses 1 - w_a * w_b of that
 * spectrum, and a group with itself 1 - w. Without an FFT, w is 0 or 1 and the count is exact. */
#ifndef RV_PIPELINE_WEIGHTS_H
#define RV_PIPELINE_WEIGHTS_H

#include "base/arith.h"
#include "obs/block.h"

typedef struct {
    int n_groups, spectrum_samples;
    int64_t max_spectra;
    uint64_t *touched; /* a bit for each spectrum that lacks anything, [group][word] */
    int32_t *missing;  /* samples, [group][spectrum]; only if a spectrum has several */
    int64_t *totals;   /* of samples, [group] */
    double *lost;      /* spectra, [pair] */

    /* The last answer, which holds for these channels of these spectra. */
    const double *answer;
    rv_span chans, spectra;
} rv_weigher;

static inline size_t rv_group_pair(int a, int b)
{
    return (size_t)(rv_triangle(RV_MAX(a, b)) + RV_MIN(a, b));
}

size_t rv_weigher_bytes(int n_groups, int64_t max_spectra);

/* False without memory. Free it either way. */
bool rv_weigher_init(rv_weigher *w, int n_groups, int spectrum_samples, int64_t max_spectra);

/* Call this before weighing another block. */
void rv_weigher_forget(rv_weigher *w);

/* The spectra that each rv_group_pair() lost in one of the block's channels, or NULL if none did.
 * `spectra` counts from the block's start. Valid until the next call. */
const double *rv_weigh(rv_weigher *w, const rv_block *block, int chan, rv_span spectra);

void rv_weigher_free(rv_weigher *w);

#endif
