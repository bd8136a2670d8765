/* Reads spectra a block at a time, masks and clips interference, and gives each channel as a row of
 * 16-bit samples with no mean and a set variance. The steps are in revis-search(1).
 *
 * Rounding is dithered: its bias would otherwise add up over the channels. Blocks and dither depend
 * only on the data, so threads and passes never change a sample. */
#ifndef RV_PIPELINE_CLEANER_H
#define RV_PIPELINE_CLEANER_H

#include "formats/pulsar/reader.h"
#include "pipeline/crew.h"

/* The standard deviation of a sum of as many channels as the cleaner was told of. */
enum { RV_SUM_SIGMA = 256 };

/* Zero or NULL means that the user said nothing. */
typedef struct {
    const char *masked; /* a list, as typed */
    bool keeps_outliers, subtracts_zero_dm;
    double clip_sigmas; /* may be infinite */
} rv_rfi_options;

/* What a channel has been like, and is like in the block in hand. */
typedef struct {
    double variance, weight; /* the second counts samples, and is 0 for one with no past */
    int n_masked;            /* blocks in a row */
    bool is_listed, is_masked;
    double offset, block_variance;
    double redness;  /* the variance of the means of 64 parts, over that of white noise */
    double likeness; /* the correlation of neighbouring samples, which shows faster tones */
} rv_chan_state;

typedef struct {
    const rv_spectra *spectra;
    const rv_rfi_options *options;
    rv_crew *crew;
    int block_times;
    float level; /* the standard deviation of a row */

    /* Of the block in hand. */
    int64_t block;
    uint8_t *raw;
    float *keeps, *means, *gains; /* as in rv_raw_spectra */
    float *totals, *common;
    int n_kept;

    /* Over the blocks so far. */
    double n_lost, n_clipped; /* spectra */
    double n_masked;          /* samples, among the spectra that were kept */

    rv_chan_state *chans;
    float *chunk_sums, *dither;
    double *values; /* scratch, for medians */
    uint8_t *scratch;
    size_t scratch_bytes; /* of each thread */
} rv_cleaner;

/* A power of two. */
int rv_block_times(const rv_spectra_facts *facts);

double rv_cleaner_bytes(const rv_spectra *spectra, int n_threads);

/* Free it even on failure. */
rv_status rv_cleaner_init(rv_cleaner *c, const rv_spectra *spectra, const rv_rfi_options *options,
                          int n_summed, rv_crew *crew, rv_error *err);

/* Blocks must come in order, from 0. Times past the end of the data are zeros. */
rv_status rv_cleaner_load(rv_cleaner *c, int64_t block, rv_error *err);

/* Any thread may call it, for at most RV_MAX_STRIP_CHANS. `times` are whole runs, within the block.
 */
enum { RV_MAX_STRIP_CHANS = 64 };
void rv_cleaner_rows(const rv_cleaner *c, int first_chan, int n_chans, rv_span times, int16_t *rows,
                     size_t stride);

/* A new object: the fractions that were lost, clipped and masked, once every block has been loaded.
 */
json_t *rv_cleaner_json(const rv_cleaner *c);

void rv_cleaner_free(rv_cleaner *c);

/* For cleaner.c: marks the channels of the options' list; and decides `is_masked` for the block. */
rv_status rv_mask_listed(rv_cleaner *c, rv_error *err);
void rv_mask_outliers(rv_cleaner *c, int n_chunks);

#endif
