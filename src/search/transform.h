/* The Fourier transform of a long real series, as short ones down the columns and then along the
 * rows.
 *
 * FFTW's estimated plan for the whole is three times slower than its measured one, which takes
 * minutes to make and differs from run to run. These stay in cache, and threads can share them. */
#ifndef RV_SEARCH_TRANSFORM_H
#define RV_SEARCH_TRANSFORM_H

#include <fftw3.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    int64_t length;
    int n_rows, n_columns; /* of the series */
    size_t scratch_bytes;
    fftwf_plan down, along;
} rv_long_transform;

/* The least that it takes, from `count`. */
int64_t rv_transform_length(int64_t count);

/* Without the plans. */
rv_long_transform rv_long_transform_of(int64_t length);

/* `scratch` is any thread's. False without memory. Not thread-safe, as FFTW's planner is not. */
bool rv_long_transform_plan(rv_long_transform *t, void *scratch);
void rv_long_transform_free(rv_long_transform *t);

typedef struct {
    const int16_t *series;
    int64_t count; /* after which it is `padding` */
    float padding;
    float *between; /* length + 2 n_columns */
    float *bins;    /* complex, up to length / 2 */
} rv_transform_work;

/* Every part of the first step must be done before any of the second. */
size_t rv_column_parts(const rv_long_transform *t);
size_t rv_row_parts(const rv_long_transform *t);
void rv_transform_columns(const rv_long_transform *t, const rv_transform_work *w, size_t part,
                          void *scratch);
void rv_transform_rows(const rv_long_transform *t, const rv_transform_work *w, size_t part,
                       void *scratch);

#endif
