/* How a job is cut into work. The cuts depend on the data and the axes, and never on threads or
 * memory, so that neither can change a bit of the result.
 *
 *   tile    what a sink is given: some integrations of some channels
 *   slice   a stretch of a long integration; a unit of work is one slice of one tile
 *   strip   channels of one band of a tile, whose sums stay in cache */
#ifndef RV_PIPELINE_GRID_H
#define RV_PIPELINE_GRID_H

#include "kernels/kernels.h"
#include "obs/axes.h"
#include "obs/source.h"

typedef struct {
    const rv_axes *axes;
    int tile_integrations, tile_chans;
    int n_tiles_across; /* the channels */
    int64_t n_slices, slice_spectra;
    int64_t n_units;
    int n_strips; /* in a tile */
    rv_sums_shape strip;

    /* Tiles are numbered by time, then channel. Units go through the slices of this many tiles
     * together, so that several devices can each have a tile. It sets only their order. */
    int n_abreast;

    /* The units are those of this part of the axes, less its first `n_skipped` tiles. */
    rv_span integrations;
    int first_chan;
    int64_t n_skipped, first_tile; /* the second is the number that the next tile is given */
} rv_grid;

typedef struct {
    int64_t tile, slice;
    int64_t first_integration;
    int n_integrations;
    int first_chan;

    /* Both count spectra from the origin of the axes. */
    int64_t first_spectrum; /* of its first integration */
    rv_span spectra;        /* those of the unit that were recorded; may be none */
} rv_work_unit;

typedef struct {
    int band;       /* among those of the axes */
    int first_chan; /* in that band */
    int n_chans;
    int tile_chan; /* where it starts in its tile */
} rv_tile_strip;

/* No slice has more than `max_spectra`. With `shifts`, which are set for a whole unit, no unit has
 * more than one integration. With a DM, a tile is narrow, and its spectra lie later by its delay.
 */
rv_grid rv_grid_make(const rv_axes *axes, const rv_source *source, rv_lanes lanes,
                     int64_t max_spectra, bool shifts);

/* Makes the grid that of some whole bands of some integrations. */
void rv_grid_narrow(rv_grid *grid, rv_span integrations, rv_span bands, int64_t n_skipped);

rv_work_unit rv_grid_unit(const rv_grid *grid, int64_t index);
rv_tile_strip rv_grid_strip(const rv_grid *grid, const rv_work_unit *unit, int index);

/* Whether the unit completes its tile. */
static inline bool rv_grid_ends_tile(const rv_grid *grid, const rv_work_unit *unit)
{
    return unit->slice + 1 == grid->n_slices;
}

/* With tiles dealt in turn to `n_holders`, how many units come before this one at its holder. */
static inline int64_t rv_grid_turn(const rv_grid *grid, const rv_work_unit *unit, int n_holders)
{
    return unit->tile / n_holders * grid->n_slices + unit->slice;
}

/* The spectra of the unit's integration number `index`, counted from the first that it reads. */
rv_span rv_grid_spectra(const rv_grid *grid, const rv_work_unit *unit, int index);

/* The most spectra that a unit reads. */
int64_t rv_grid_unit_spectra(const rv_grid *grid);

#endif
