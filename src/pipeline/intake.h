/* Reads the block of some spectra of a job, and counts what it has lost. */
#ifndef RV_PIPELINE_INTAKE_H
#define RV_PIPELINE_INTAKE_H

#include "obs/sink.h"
#include "obs/source.h"

typedef struct {
    const rv_source *source;
    const rv_axes *axes;
    bool is_strict;
    int *group_inputs; /* selected inputs in each loss group */
} rv_intake;

/* False without memory. Release its `group_inputs` with free(). */
bool rv_intake_init(rv_intake *intake, const rv_source *source, const rv_axes *axes,
                    bool is_strict);

/* The size of a block that holds `n_spectra`. */
size_t rv_intake_bytes(const rv_source *source, const rv_axes *axes, int64_t n_spectra);

/* `band` is among those of the axes, and `spectra` count from their origin. What only a filterbank
 * reads lies on either side of the block, and is not part of it. */
rv_status rv_intake_read(const rv_intake *intake, int band, rv_span spectra, rv_block *block,
                         rv_error *err);

/* Adds what the selected inputs lost of some channels of a band, or fails under --strict. */
rv_status rv_intake_tally(const rv_intake *intake, const rv_block *block, int64_t first_spectrum,
                          int band, int first_chan, int n_chans, rv_tally *tally, rv_error *err);

/* The block's channels that go into channels [first, first + count) of a band of the axes. */
rv_span rv_block_chans(const rv_axes *axes, const rv_block *block, int band, int first, int count);

#endif
