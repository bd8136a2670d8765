#include "search/transform.h"

#include "base/arith.h"
#include "base/phasor.h"

#include <string.h>

enum { COLUMNS = 32, ROWS = 16, AHEAD = 16 }; /* at once; and the lines that are fetched early */

typedef struct {
    float re, im;
} bin;

int64_t rv_transform_length(int64_t count)
{
    int64_t best = INT64_MAX;
    for (int64_t fives = 2 * (int64_t)COLUMNS; fives <= 250 * (int64_t)COLUMNS; fives *= 5)
        for (int64_t threes = fives; threes <= 9 * fives; threes *= 3)
            for (int64_t length = threes; length < best; length *= 2)
                best = length >= count ? length : best;
    return best;
}

/* In bins: an odd number of cache lines. */
static size_t room_for(int n_bins)
{
    return (size_t)(n_bins / 8 + 1) * 8 | 8;
}

rv_long_transform rv_long_transform_of(int64_t length)
{
    int64_t n_columns = COLUMNS;
    while (length % (4 * n_columns) == 0 && 4 * n_columns * n_columns <= length)
        n_columns *= 2;
    rv_long_transform t = {length, (int)(length / n_columns), .n_columns = (int)n_columns};
    t.scratch_bytes =
        RV_MAX((COLUMNS + 1) * room_for(t.n_rows / 2), (ROWS + 1) * room_for(t.n_columns)) *
        sizeof(bin);
    return t;
}

bool rv_long_transform_plan(rv_long_transform *t, void *scratch)
{
    fftwf_complex *bins = scratch;
    t->down = fftwf_plan_dft_r2c_1d(t->n_rows, (float *)(bins + room_for(t->n_rows / 2)), bins,
                                    FFTW_ESTIMATE | FFTW_DESTROY_INPUT);
    t->along = fftwf_plan_dft_1d(t->n_columns, bins + room_for(t->n_columns), bins, FFTW_FORWARD,
                                 FFTW_ESTIMATE | FFTW_DESTROY_INPUT);
    return t->down && t->along;
}

void rv_long_transform_free(rv_long_transform *t)
{
    if (t->down)
        fftwf_destroy_plan(t->down);
    if (t->along)
        fftwf_destroy_plan(t->along);
}

size_t rv_column_parts(const rv_long_transform *t)
{
    return (size_t)t->n_columns / COLUMNS;
}

size_t rv_row_parts(const rv_long_transform *t)
{
    return (size_t)rv_ceil_div(t->n_rows / 2 + 1, ROWS);
}

/* Each column's transform takes the place of the one before it. */
void rv_transform_columns(const rv_long_transform *t, const rv_transform_work *w, size_t part,
                          void *scratch)
{
    const size_t room = room_for(t->n_rows / 2), n_columns = (size_t)t->n_columns;
    float *restrict samples = (float *)scratch + 2 * room;
    for (size_t r = 0, at = part * COLUMNS; r < (size_t)t->n_rows; r++, at += n_columns) {
        size_t n = (size_t)rv_clamp(w->count - (int64_t)at, 0, COLUMNS);
        if (n == COLUMNS) {
            __builtin_prefetch(w->series + at + AHEAD * n_columns);
            for (size_t c = 0; c < COLUMNS; c++)
                samples[2 * c * room + r] = w->series[at + c];
        }
        for (size_t c = 0; n < COLUMNS && c < COLUMNS; c++)
            samples[2 * c * room + r] = c < n ? (float)w->series[at + c] : w->padding;
    }
    for (size_t c = 0; c < COLUMNS; c++)
        fftwf_execute_dft_r2c(t->down, samples + 2 * c * room, (fftwf_complex *)scratch + c * room);
    bin *restrict out = (bin *)w->between + part * COLUMNS * ((size_t)t->n_rows / 2 + 1);
    for (size_t k = 0; k <= (size_t)t->n_rows / 2; k++)
        for (size_t c = 0; c < COLUMNS; c++)
            *out++ = ((const bin *)scratch)[c * room + k];
}

/* `between` is [part of the columns][row][column of the part]. */
static void turn_row(const rv_long_transform *t, const bin *between, size_t row, bin *restrict out)
{
    double complex step = rv_phasor(-(double)row / (double)t->length), far = 1, stride = 1;
    bin near[COLUMNS];
    for (int c = 0; c < COLUMNS; c++, stride = rv_times(stride, step))
        near[c] = (bin){(float)creal(stride), (float)cimag(stride)};
    for (size_t part = 0; part < rv_column_parts(t);
         part++, far = rv_times(far, stride), out += COLUMNS) {
        const bin *restrict in = between + (part * ((size_t)t->n_rows / 2 + 1) + row) * COLUMNS;
        const float re = (float)creal(far), im = (float)cimag(far);
        for (size_t c = 0; c < COLUMNS; c += 8)
            __builtin_prefetch(in + COLUMNS + c, 0, 2);
        _Pragma("GCC unroll 1") for (size_t c = 0; c < COLUMNS; c++)
        {
            bin turn = {near[c].re * re - near[c].im * im, near[c].re * im + near[c].im * re};
            out[c] = (bin){in[c].re * turn.re - in[c].im * turn.im,
                           in[c].re * turn.im + in[c].im * turn.re};
        }
    }
}

/* Bin k + n_rows j is number j of row k. The upper half of a row is the conjugate of a row that is
 * not made.
 */
void rv_transform_rows(const rv_long_transform *t, const rv_transform_work *w, size_t part,
                       void *scratch)
{
    const size_t room = room_for(t->n_columns), n_rows = (size_t)t->n_rows,
                 half = (size_t)t->n_columns / 2;
    const size_t first = part * ROWS, n = RV_MIN(ROWS, n_rows / 2 + 1 - first);
    bin *rows = scratch, *restrict bins = (bin *)w->bins;
    for (size_t k = 0; k < n; k++) {
        turn_row(t, (const bin *)w->between, first + k, rows + ROWS * room);
        fftwf_execute_dft(t->along, (fftwf_complex *)(rows + ROWS * room),
                          (fftwf_complex *)(rows + k * room));
    }
    for (size_t j = 0; j < half; j++) {
        bin *up = bins + j * n_rows + first, *down = bins + (j + 1) * n_rows - first;
        for (size_t k = 0; k <= ROWS; k += 8) {
            __builtin_prefetch(up + AHEAD / 2 * n_rows + k, 1, 2);
            __builtin_prefetch(down + AHEAD / 2 * n_rows - k, 1, 2);
        }
        for (size_t k = 0; k < n; k++)
            up[k] = rows[k * room + j];
        for (size_t k = first == 0; k < n && 2 * (first + k) < n_rows; k++) {
            bin mirrored = rows[k * room + 2 * half - 1 - j];
            *(down - k) = (bin){mirrored.re, -mirrored.im};
        }
    }
}
