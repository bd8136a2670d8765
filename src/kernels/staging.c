#include "kernels/staging.h"

#include "base/arith.h"

#include <string.h>

enum { CACHE_LINE = 64, PLUCK_BYTES = 16, KEEP = 0x80 };

/* No pluck reads past `end`. */
static void plan_plucks(rv_staging *s, size_t end)
{
    const size_t size = rv_sample_bytes(s->in->type);
    rv_pluck *p = NULL;
    for (size_t i = 0, to = 0; i < (size_t)s->in->n_inputs; i++, to += size) {
        size_t from = s->in->offsets[i];
        if (!p || to % PLUCK_BYTES == 0 || from < p->from || from + size > p->from + PLUCK_BYTES) {
            p = &s->plucks[s->n_plucks++];
            p->from = RV_MIN(from, end - PLUCK_BYTES);
            p->to = to - to % PLUCK_BYTES;
            memset(p->choices, KEEP, sizeof p->choices);
        }
        for (size_t byte = 0; byte < size; byte++)
            p->choices[to - p->to + byte] = (uint8_t)(from - p->from + byte);
    }
}

rv_staging rv_staging_in(void *memory, const rv_samples *in, const rv_matrix_steps *steps)
{
    const size_t size = rv_sample_bytes(in->type), n_inputs = (size_t)in->n_inputs;
    const size_t n_lanes = (size_t)rv_ceil_div(in->n_inputs, RV_TILE) * RV_TILE;
    rv_staging s = {in, steps, n_inputs == n_lanes, n_lanes * size, .plucks = memory};
    s.lines = (size_t *)(s.plucks + n_lanes);
    s.staged = (uint8_t *)(s.lines + n_lanes);
    memset(s.staged, in->flip, 5 * s.row_bytes);

    size_t end = 0;
    for (size_t i = 0; i < n_inputs; i++) {
        s.is_in_place &= in->offsets[i] == in->offsets[0] + i * size;
        end = RV_MAX(end, in->offsets[i] + size);
        if (i == 0 || in->offsets[i] / CACHE_LINE != in->offsets[i - 1] / CACHE_LINE)
            s.lines[s.n_lines++] = in->offsets[i];
    }
    if (!s.is_in_place && end >= PLUCK_BYTES)
        plan_plucks(&s, end);
    return s;
}
