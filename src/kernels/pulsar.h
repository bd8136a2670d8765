/* The hot loops of beams, searches and folds. The same jobs go to the CPU and to a GPU, through
 * kernels/runner.h.
 *
 * Rows of samples are worked on in runs of RV_RUN. A kernel may read, and write, up to the end of
 * the last run that it begins. */
#ifndef RV_KERNELS_PULSAR_H
#define RV_KERNELS_PULSAR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum {
    RV_RUN = 32,
    RV_SLACK_BYTES = 64, /* that may be read after packed samples */
    RV_MAX_ADDED = 4,

    RV_BOXCAR_WIDEST = 7,    /* at any level */
    RV_BOXCAR_NARROWEST = 4, /* above the first */
    RV_BOXCAR_TAIL = RV_BOXCAR_WIDEST - 1,
    RV_BOXCAR_CELL = 64,
    RV_MAX_LEVELS = 16,
    RV_BOXCAR_CLIP = 9, /* of a squared sample, in variances */

    RV_MAX_HARMONICS = 16,
    RV_N_STAGES = 5, /* of 1, 2, 4, 8 and 16 harmonics */
    RV_HARMONIC_CELL = 256,

    RV_PLACE_MASK = 511, /* a peak is a float whose low bits say where it is */
    RV_FOLD_GROUP = 16,  /* sub-bands */
};

static inline int rv_place_of(float peak)
{
    uint32_t bits;
    memcpy(&bits, &peak, sizeof bits);
    return (int)(bits & RV_PLACE_MASK);
}

/* Antennas have an x and a y. Beam 0 is the sum of their corrected voltages, the other tied beams
 * are turned from that, and any incoherent beam comes last. */
typedef struct {
    /* As in rv_samples. Input 2 a + 1 is the y of antenna
     * a. */
    const uint8_t *data;
    const size_t *offsets;
    size_t chan_stride, time_stride;
    int sample_bytes, flip;
    int n_antennas, n_terms, n_times;

    int average;          /* adjacent terms that are added into a channel; divides them */
    bool mixes;           /* there are 8 planes of factors, not 4 */
    const float *factors; /* [term][plane][antenna]: re and im of xx, yy, xy and yx */
    const float *turns;   /* [term][cosines, sines][tied beam - 1][antenna] */
    int n_tied, n_beams, n_stokes;

    float *powers; /* [beam][I, Q, U, V][channel][power_stride] */
    size_t power_stride;
    void *scratch; /* rv_beam_scratch_bytes(), 64-byte aligned */
} rv_beam_job;

static inline size_t rv_beam_scratch_bytes(int n_antennas)
{
    return (size_t)(n_antennas + 16) * 1024;
}

/* Spectra as they were read: bytes or floats, channel fastest. */
typedef struct {
    const void *data;
    bool is_float;
    int n_chans, n_times;
    const float *keeps;         /* [time]: 1, or 0 for a spectrum that is passed over */
    const float *means, *gains; /* [channel], readable to a multiple of 64 */
} rv_raw_spectra;

/* Sums of x - mean and of its square, by channel; and of (x - mean) * gain, by time. `pairs` has
 * the sums of ab + cd over each whole four of the kept spectra, if there are several channels. */
typedef struct {
    rv_raw_spectra in;
    float *sums, *squares, *pairs; /* with room for a multiple of 64 */
    float *totals;
} rv_measure_job;

/* rows[channel][t] = nearest((((x - mean) * gain - common[t]) * keep[t]) + dither), held within 16
 * bits. A channel without gain gives zeros. The times are a multiple of RV_RUN. */
typedef struct {
    rv_raw_spectra in;
    int first_chan, n_chans;
    const float *common;
    const float *dither;    /* within +-1/2 */
    const int *dither_from; /* [channel - first_chan] */
    int16_t *rows;
    size_t stride;
} rv_normalise_job;

/* to[t] = the sum of from[i][t], each step held within 16 bits, for t below n_times + extra. One
 * row may be copied to an earlier place in itself, at least RV_RUN before. */
typedef struct {
    int64_t to, from[RV_MAX_ADDED];
    int32_t n_from, extra;
} rv_row_sum;

typedef struct {
    const rv_row_sum *sums;
    int n_sums, n_times;
    const int16_t *from;
    int16_t *to;
} rv_add_job;

/* Level k of a series is the sums of 2^k of its samples, less their mean. */
typedef struct {
    int first, end; /* samples outside these count as the mean */
    float mean;
    float scales[RV_MAX_LEVELS];                /* that give each level unit variance */
    float tails[RV_MAX_LEVELS][RV_BOXCAR_TAIL]; /* the sums that came before */
} rv_boxcar_row;

typedef struct {
    float powers[RV_MAX_LEVELS]; /* sums of squares after scaling, each at most RV_BOXCAR_CLIP */
    float tails[RV_MAX_LEVELS][RV_BOXCAR_TAIL];
} rv_boxcar_outcome;

/* Each cell of each level gets the best S/N of the boxcars that end in it. Its low bits are
 * 64 * width + the place in the cell of that end. */
typedef struct {
    const int16_t *series; /* [row][stride] */
    size_t stride;
    int n_rows, n_times; /* the second is a power of two, and at least RV_RUN */
    int n_levels;        /* the last has at least one sum */
    int widest;          /* in samples */
    const rv_boxcar_row *rows;
    rv_boxcar_outcome *outcomes;
    float *peaks;   /* [row][rv_boxcar_cells(n_times, n_levels)] */
    float *scratch; /* 2 n_times + 8 RV_BOXCAR_CELL floats; on a GPU, for each row */
} rv_boxcar_job;

/* The cells of the levels below `level`. */
static inline int rv_boxcar_cells(int n_times, int level)
{
    int count = 0;
    for (int k = 0; k < level; k++)
        count += ((n_times >> k) + RV_BOXCAR_CELL - 1) / RV_BOXCAR_CELL;
    return count;
}

/* Matches a spectrum with tones that drift. Column 2 k is bin k, and column 2 k + 1 lies half-way
 * to the next. With T the taps of a template for that kind of column, and h = 0 or 1 likewise,
 *     G(q) = F[k + h + q] + F[k - q];
 * rows j and -j are the powers of the sums over q of conj(T(q)) G(q) and of T(q) G(q). */
typedef struct {
    const float *re, *im; /* bin 0; readable for `reach` + RV_RUN on both sides */
    const float *taps;    /* [template][reach][h][re, im] */
    const int *reaches;   /* how many of each template's are not zero; they never fall */
    int reach, n_templates;
    int64_t first_bin;
    int n_bins;    /* a multiple of 16 */
    float *powers; /* row 0, at the first bin */
    ptrdiff_t stride;
    float *scratch; /* 64 `reach` floats, 64-byte aligned */
} rv_drift_job;

/* The harmonic that lies m sixteenths of the way to the highest. */
static inline int64_t rv_sixteenths(int64_t highest, int m)
{
    return highest < 0 ? -((-highest * m + 8) >> 4) : (highest * m + 8) >> 4;
}

/* Stage s adds up 2^s harmonics, and is indexed by the row and the column of the highest. Each cell
 * gets its best sum, whose low bits are its place in the cell. A column below `least` << s has
 * none, and gives 0. */
typedef struct {
    const float *planes[RV_MAX_HARMONICS]; /* [m - 1]: row 0 at that `first_columns` */
    int64_t first_columns[RV_MAX_HARMONICS];
    ptrdiff_t strides[RV_MAX_HARMONICS];
    int n_stages, n_templates;
    int64_t first_cell, least;
    int n_cells;
    float *peaks; /* [row from 1 - n_templates][cell][stage] */
} rv_harmonic_job;

/* sums[bins[t]][sub-band] += rows[sub-band][t]. With `shares`, that part of it goes to nexts[t]
 * instead. */
typedef struct {
    const int16_t *rows;
    size_t stride;
    int n_subbands, n_times; /* the first is a multiple of RV_FOLD_GROUP */
    const int32_t *bins, *nexts;
    const float *shares;
    int first_bin, end_bin; /* which hold them all */
    float *sums;
    float *scratch; /* RV_RUN floats for each sub-band, 64-byte aligned */
} rv_fold_job;

/* Sums over the samples that are not zero and lie within `reach` of `centre`. */
typedef struct {
    double count, sum, squares; /* of their differences from it */
} rv_trimmed_sums;

typedef struct {
    void (*beams)(const rv_beam_job *job);
    void (*add_rows)(const rv_add_job *job);
    void (*boxcars)(const rv_boxcar_job *job);
    void (*drifts)(const rv_drift_job *job);
    void (*harmonics)(const rv_harmonic_job *job);
    void (*fold)(const rv_fold_job *job);

    /* The rest run only on the CPU. */
    void (*measure)(const rv_measure_job *job);
    void (*normalise)(const rv_normalise_job *job);

    /* out[t] = (in[2 t] + in[2 t + 1]) / sqrt(2), to the nearest, held within 16 bits. */
    void (*halve)(const int16_t *in, size_t n_out, int16_t *out);

    rv_trimmed_sums (*moments)(const int16_t *series, int count, float centre, float reach);

    /* out[i] = the sum over r of rows[starts[r] + i], for i below `count`. */
    void (*stack)(const float *rows, const int *starts, int n_rows, int count, float *out);

    /* The largest (totals[i + widths[k]] - totals[i]) * scales[k], for i below `n_bins`. */
    float (*best_window)(const float *totals, int n_bins, const int *widths, const float *scales,
                         int n_widths);
} rv_pulsar_steps;

#endif
