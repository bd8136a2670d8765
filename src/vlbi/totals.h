/* The sums of one band over one integration, and the values that they end as. */
#ifndef RV_VLBI_TOTALS_H
#define RV_VLBI_TOTALS_H

#include "vlbi/segments.h"

/* Pairs a >= b of the axes' inputs are numbered rv_triangle(a) + b. */
typedef struct {
    double complex *sums;  /* [pair][channel] */
    double *weights;       /* valid segments, [pair] */
    double complex *tones; /* [input][tone] */
    rv_tally tally;        /* of the whole tile, in that of its first band */
    int64_t turns_taken;
} rv_totals;

size_t rv_totals_bytes(const rv_vlbi_plan *plan);

/* False without memory. Free it either way. */
bool rv_totals_init(rv_totals *t, const rv_vlbi_plan *plan);
void rv_totals_free(rv_totals *t);

void rv_totals_clear(rv_totals *t, const rv_vlbi_plan *plan);

/* `sums` are the kernels', for that work. */
void rv_totals_add(rv_totals *t, const rv_vlbi_plan *plan, const rv_band_work *work,
                   const float *sums);

/* Fills the band's part of a tile. `tones` are the tile's, or NULL. */
void rv_totals_deliver(const rv_totals *t, const rv_open_scan *scan, int band, rv_tile *tile,
                       rv_tone *tones);

#endif
