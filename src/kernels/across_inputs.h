/* Correlation of integers as real matrix products, with inputs in the lanes of a vector.
 *
 * Each (time, channel) of a sum is a row of samples A + iB. Rows are corner-turned, four at a
 * time, into panels that stay in cache: [plane][group of 16 inputs][step][input][4 bytes], where
 * the four bytes are what one dot-product lane takes. With P1 = B.A' and P2 = A.B',
 *
 *     Im V = P1 - P2,   Re V = (A + B).(A + B)' - P1 - P2   or   A.A' + B.B'
 *
 * so three products serve wherever A + B fits the instruction. Instructions that need unsigned
 * operands get offset samples, and the offset is taken out afterwards with the column sums. No
 * sample is ever negated, so -8 and -128 are safe.
 *
 * Floats are first rounded to 16 bits; see requantise.h.
 *
 * This driver is shared. An instruction set supplies the steps below. */
#ifndef RV_KERNELS_ACROSS_INPUTS_H
#define RV_KERNELS_ACROSS_INPUTS_H

#include "kernels/sets.h"

enum { RV_STEP_BYTES = 64, RV_TILE_SUMS = RV_TILE * RV_TILE, RV_MAX_WORD_ROWS = 576 };

/* The planes that `turn` makes. */
typedef enum {
    RV_THREE_BYTES,  /* A, B, A + B */
    RV_THREE_OFFSET, /* A + 8, B + 8, A + B + 16 */
    RV_THREE_WORDS,  /* A, B, A + B in 16 bits, so that four rows make two steps */
    RV_FOUR_BYTES,   /* A, B */
    RV_FOUR_OFFSET,  /* A, B, A + 128, B + 128; the offset planes serve as columns */
} rv_planes;

/* Four rows of whole groups, and where their first step goes. */
typedef struct {
    const uint8_t *rows[4];
    int n_groups;
    uint8_t flip;
    uint8_t *out;
    size_t group_stride, plane_stride;
} rv_turn;

/* Takes bytes from the 16 that start at `from` in a row, for the 16 at `to` in its staged copy. A
 * choice with its top bit set keeps the byte that the pluck before left in that place. */
typedef struct {
    size_t from, to;
    uint8_t choices[16];
} rv_pluck;

/* Rows of floats: `n_chans` channels at each time, starting with channel `chan` of the time at
 * `offset`. They become RV_THREE_WORDS planes, and `units` gets each input's size of step. */
typedef struct {
    const rv_samples *in;
    size_t offset;
    int chan, n_chans, n_rows;
    uint8_t *out;
    size_t group_stride, plane_stride;
    double *units;
} rv_float_turn;

/* One group of inputs against the first `n_tiles` groups. */
typedef struct {
    const uint8_t *rows, *columns;
    size_t group_stride;
    int n_tiles, n_steps;
    bool summed_plane; /* its products are four times as large as the others */
    uint32_t *out;     /* [tile][row][column], modulo 2^32 */
    bool is_symmetric; /* so that what lies above the last tile's diagonal may be left as it is */
} rv_strip;

/* The products of one strip, on their way into the sums. */
typedef struct {
    const uint32_t *products[4]; /* the last is NULL when there are three */
    int n_tiles;
    const uint32_t *row_re, *row_im, *column_re, *column_im; /* added to undo offsets */
    const double *row_gains,
        *column_gains; /* or NULL; for each group, 16 real parts and 16 imaginary */
    double *sums;
    bool accumulate;
} rv_combine;

typedef struct {
    rv_planes planes;
    void (*turn)(const rv_turn *job);
    void (*multiply)(const rv_strip *job);
    void (*sum)(const uint8_t *panel, int n_steps, uint32_t out[RV_TILE]); /* of signed bytes */
    void (*combine)(const rv_combine *job);
    void (*turn_floats)(const rv_float_turn *job); /* in place of `turn` and `pluck` */
    void (*pluck)(const rv_pluck *first, const rv_pluck *end, const uint8_t *const rows[4],
                  uint8_t *staged, size_t staged_stride);
} rv_matrix_steps;

size_t rv_across_inputs_scratch_bytes(int n_inputs);
void rv_across_inputs(const rv_multiply *job, const rv_matrix_steps *steps);

RV_INLINE void rv_combine_row(const rv_combine *job, size_t tile, size_t row, bool three,
                              bool gains, bool accumulate)
{
    size_t first = (tile * RV_TILE + row) * RV_TILE;
    const uint32_t *p1 = job->products[0] + first, *p2 = job->products[1] + first;
    const uint32_t *p3 = job->products[2] + first, *p4 = job->products[three ? 2 : 3] + first;
    const uint32_t *column_re = job->column_re + tile * RV_TILE;
    const uint32_t *column_im = job->column_im + tile * RV_TILE;
    const double *column_gains = gains ? job->column_gains + 2 * tile * RV_TILE : NULL;
    uint32_t row_re = job->row_re[row], row_im = job->row_im[row];
    double *restrict sums = job->sums + 2 * first;

    int32_t re[RV_TILE], im[RV_TILE], exact[2 * RV_TILE];
    for (size_t i = 0; i < RV_TILE; i++) {
        exact[2 * i] = re[i] =
            (int32_t)((three ? p3[i] - p1[i] - p2[i] : p3[i] + p4[i]) + row_re + column_re[i]);
        exact[2 * i + 1] = im[i] = (int32_t)(p1[i] - p2[i] + row_im + column_im[i]);
    }
    if (!gains) {
        for (size_t i = 0; i < 2 * (size_t)RV_TILE; i++)
            sums[i] = accumulate ? sums[i] + exact[i] : exact[i];
        return;
    }
    const double row_gain[2] = {job->row_gains[row], job->row_gains[RV_TILE + row]};
    double cell[2][RV_TILE];
    RV_VECTORISE
    for (size_t i = 0; i < RV_TILE; i++) {
        cell[0][i] = re[i];
        cell[1][i] = im[i];
        rv_apply_gains(&cell[0][i], &cell[1][i], row_gain,
                       (double[]){column_gains[i], column_gains[RV_TILE + i]});
    }
    RV_VECTORISE
    for (size_t i = 0; i < RV_TILE; i++) {
        sums[2 * i] = accumulate ? sums[2 * i] + cell[0][i] : cell[0][i];
        sums[2 * i + 1] = accumulate ? sums[2 * i + 1] + cell[1][i] : cell[1][i];
    }
}

/* The `combine` step, for each instruction set's compiler flags to vectorise. */
RV_INLINE void rv_combine_strip(const rv_combine *job)
{
    bool three = !job->products[3];
    for (size_t tile = 0; tile < (size_t)job->n_tiles; tile++) {
        for (size_t row = 0; row < RV_TILE; row++) {
            if (job->row_gains && job->accumulate)
                rv_combine_row(job, tile, row, three, true, true);
            else if (job->row_gains)
                rv_combine_row(job, tile, row, three, true, false);
            else if (job->accumulate)
                rv_combine_row(job, tile, row, three, false, true);
            else
                rv_combine_row(job, tile, row, three, false, false);
        }
    }
}

#endif
