#include "correlate/products.h"

#include "pipeline/weights.h"

#include <stdlib.h>

static int by_position(const void *a, const void *b)
{
    return RV_ORDER(((const rv_input *)a)->position, ((const rv_input *)b)->position);
}

bool rv_product_map_init(rv_product_map *map, const rv_plan *plan, rv_sums_shape shape)
{
    const rv_axes *axes = &plan->axes;
    const rv_layout *layout = plan->layout;
    size_t n_inputs = (size_t)rv_axes_n_inputs(axes);
    size_t n_products = (size_t)layout->n_rows * (size_t)layout->row_products;
    *map = (rv_product_map){
        plan, calloc(n_inputs, sizeof *map->columns), calloc(n_inputs, sizeof *map->inputs),
        calloc(n_products, sizeof *map->picks), calloc(n_products, sizeof *map->pairs)};
    if (!map->columns || !map->inputs || !map->picks || !map->pairs)
        return false;

    int column_of[RV_MAX_INPUTS];
    for (size_t i = 0; i < n_inputs; i++)
        map->columns[i] = *rv_axes_input(axes, (int)i);
    qsort(map->columns, n_inputs, sizeof *map->columns, by_position);
    for (size_t i = 0; i < n_inputs; i++) {
        const rv_input *column = bsearch(rv_axes_input(axes, (int)i), map->columns, n_inputs,
                                         sizeof *map->columns, by_position);
        column_of[i] = (int)(column - map->columns);
        map->inputs[column_of[i]] = (int)i;
    }
    for (size_t p = 0; p < n_products; p++) {
        int a = column_of[layout->products[p].a], b = column_of[layout->products[p].b];
        size_t index = rv_sums_index(shape, RV_MAX(a, b), RV_MIN(a, b));
        map->picks[p] = rv_pick(index, a, b);
        map->pairs[p] =
            (uint32_t)rv_group_pair(map->columns[a].loss_group, map->columns[b].loss_group);
    }
    return true;
}

void rv_product_map_free(rv_product_map *map)
{
    free(map->columns);
    free(map->inputs);
    free(map->picks);
    free(map->pairs);
}
