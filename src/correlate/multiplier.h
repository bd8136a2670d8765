/* A multiplier turns the blocks of a tile's units into its values, on the CPU or on GPUs. */
#ifndef RV_CORRELATE_MULTIPLIER_H
#define RV_CORRELATE_MULTIPLIER_H

#include "correlate/counts.h"
#include "pipeline/delays.h"

typedef struct {
    int slot;
    const rv_work_unit *unit;
    const rv_block *block; /* NULL if it has no valid samples */
    const rv_phase
        *phases; /* [integration][band of the tile][column]; NULL if there are no delays */

    /* These are used only by a unit that ends its tile, and then cover all its slices. */
    const rv_counts *counts;
    void *values;
} rv_assignment;

static inline int rv_tile_bands(const rv_plan *plan)
{
    return RV_MAX(plan->grid.tile_chans / plan->axes.n_chans, 1);
}

/* The length of an assignment's `phases`. */
static inline size_t rv_phase_count(const rv_plan *plan)
{
    return (size_t)plan->grid.tile_integrations * (size_t)rv_tile_bands(plan) *
           (size_t)rv_axes_n_inputs(&plan->axes);
}

/* Those of each column, for one integration and channel of the tile; or NULL. */
static inline const rv_phase *rv_phases_at(const rv_plan *plan, const rv_assignment *assignment,
                                           int integration, int tile_chan)
{
    int cell = integration * rv_tile_bands(plan) + tile_chan / plan->axes.n_chans;
    return assignment->phases
               ? assignment->phases + (size_t)cell * (size_t)rv_axes_n_inputs(&plan->axes)
               : NULL;
}

typedef struct {
    double (*host_bytes)(const rv_plan *plan);
    rv_sums_shape (*sums_shape)(const rv_plan *plan);

    /* Memory for blocks and values. `release` accepts NULL. */
    rv_status (*allocate)(void **out, size_t bytes, rv_error *err);
    void (*release)(void *memory);

    /* If it sets `*state`, close that, even after a failure. */
    rv_status (*open)(void **state, const rv_product_map *map, rv_error *err);
    void (*close)(void *state);

    /* Any thread may call it, and it may wait for earlier units. A failure holds up no other. */
    rv_status (*compute)(void *state, const rv_assignment *assignment, rv_error *err);
} rv_multiplier;

extern const rv_multiplier rv_on_cpu, rv_on_gpu;

/* Sets the plan's streams, passes and accumulators so that they fit on its GPUs. If they cannot do
 * the job, it leaves the plan as it was and gives a clause that says why. */
rv_status rv_fit_to_gpus(rv_plan *plan, rv_error *why);

#endif
