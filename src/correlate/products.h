/* How the kernels' sums relate to the sink's products. Shared by all threads. */
#ifndef RV_CORRELATE_PRODUCTS_H
#define RV_CORRELATE_PRODUCTS_H

#include "correlate/plan.h"

typedef struct {
    const rv_plan *plan;
    rv_input *columns; /* the inputs in the kernels' order, which is that of the file */
    int *inputs;       /* the number of each of those in the axes */
    uint32_t *picks;   /* [row][product] */
    uint32_t *pairs;   /* [row][product]: the pair of loss groups */
} rv_product_map;

/* For sums of the given shape. False without memory; free it either way. */
bool rv_product_map_init(rv_product_map *map, const rv_plan *plan, rv_sums_shape shape);

void rv_product_map_free(rv_product_map *map);

#endif
