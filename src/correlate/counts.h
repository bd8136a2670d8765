/* How many spectra went into each sum of a tile. A cell is one channel of one integration. */
#ifndef RV_CORRELATE_COUNTS_H
#define RV_CORRELATE_COUNTS_H

#include "correlate/products.h"
#include "kernels/count.h"
#include "pipeline/weights.h"

typedef struct {
    const rv_grid *grid;
    size_t n_cells, n_pairs;
    rv_cell_count *cells;
    double *lost; /* [cell][pair of loss groups]; undefined unless the cell is lossy */
    bool any_lossy;
} rv_counts;

size_t rv_counts_bytes(const rv_grid *grid);

/* False without memory. Free it either way. */
bool rv_counts_init(rv_counts *counts, const rv_grid *grid);
void rv_counts_free(rv_counts *counts);

void rv_counts_clear(rv_counts *counts);
void rv_counts_add(rv_counts *to, const rv_counts *from);

/* Replaces the counts with those of one unit. `block` is not looked at if that has no spectra. */
void rv_counts_of_unit(rv_counts *counts, rv_weigher *weigher, const rv_work_unit *unit,
                       const rv_block *block);

/* Fills the weights of a tile, unless each would be rv_axes_chan_weight(), and says whether it did.
 */
bool rv_counts_weigh_tile(const rv_counts *counts, const rv_work_unit *unit,
                          const rv_product_map *map, float *weights);

#endif
