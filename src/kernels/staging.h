/* Gives rows of integers as whole groups of adjacent inputs: in place if they are that already,
 * and otherwise as copies. The lanes after the last input hold anything. */
#ifndef RV_KERNELS_STAGING_H
#define RV_KERNELS_STAGING_H

#include "kernels/across_inputs.h"

/* For a group. */
enum { RV_STAGING_BYTES = RV_TILE * (sizeof(rv_pluck) + sizeof(size_t) + 5 * sizeof(int8_t[2])) };

typedef struct {
    const rv_samples *in;
    const rv_matrix_steps *steps;
    bool is_in_place;
    size_t row_bytes;
    rv_pluck *plucks; /* none, if a row is shorter than a pluck */
    size_t *lines;    /* a place in each cache line that a row has */
    size_t n_plucks, n_lines;
    uint8_t *staged; /* four rows, and one of zeros */
} rv_staging;

/* `memory` is aligned, and has RV_STAGING_BYTES for each group. */
rv_staging rv_staging_in(void *memory, const rv_samples *in, const rv_matrix_steps *steps);

RV_INLINE void rv_prefetch_row(const rv_staging *s, const uint8_t *row)
{
    for (size_t i = 0; i < s->n_lines; i++)
        __builtin_prefetch(row + s->lines[i]);
}

/* Replaces each row with where its groups are. Those from number `count` on become zeros. */
RV_INLINE void rv_stage_rows(const rv_staging *s, const uint8_t *rows[4], int count)
{
    const rv_samples *in = s->in;
    const size_t size = rv_sample_bytes(in->type);
    if (s->n_plucks > 0)
        s->steps->pluck(s->plucks, s->plucks + s->n_plucks, rows, s->staged, s->row_bytes);
    for (size_t r = 0; !s->is_in_place && s->n_plucks == 0 && r < 4; r++)
        for (size_t i = 0; i < (size_t)in->n_inputs * size; i++)
            s->staged[r * s->row_bytes + i] =
                rows[r][in->offsets[i >> (size - 1)] + (i & (size - 1))];
    RV_UNROLL
    for (int r = 0; r < 4; r++)
        rows[r] = r >= count       ? s->staged + 4 * s->row_bytes
                  : s->is_in_place ? rows[r] + in->offsets[0]
                                   : s->staged + (size_t)r * s->row_bytes;
}

#endif
