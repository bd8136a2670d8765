#include "correlate/counts.h"

#include <stdlib.h>
#include <string.h>

static rv_counts sized(const rv_grid *grid)
{
    return (rv_counts){grid, (size_t)grid->tile_integrations * (size_t)grid->tile_chans,
                       .n_pairs = (size_t)rv_triangle(grid->axes->obs->n_loss_groups)};
}

size_t rv_counts_bytes(const rv_grid *grid)
{
    rv_counts counts = sized(grid);
    return counts.n_cells * (sizeof *counts.cells + counts.n_pairs * sizeof *counts.lost);
}

bool rv_counts_init(rv_counts *counts, const rv_grid *grid)
{
    *counts = sized(grid);
    counts->cells = calloc(counts->n_cells, sizeof *counts->cells);
    counts->lost = calloc(counts->n_cells * counts->n_pairs, sizeof *counts->lost);
    return counts->cells && counts->lost;
}

void rv_counts_free(rv_counts *counts)
{
    free(counts->cells);
    free(counts->lost);
}

void rv_counts_clear(rv_counts *counts)
{
    memset(counts->cells, 0, counts->n_cells * sizeof *counts->cells);
    counts->any_lossy = false;
}

static void lose(rv_counts *counts, size_t cell, const double *lost, double times)
{
    double *total = counts->lost + cell * counts->n_pairs;
    if (!counts->cells[cell].is_lossy)
        memset(total, 0, counts->n_pairs * sizeof *total);
    counts->cells[cell].is_lossy = counts->any_lossy = true;
    for (size_t pair = 0; pair < counts->n_pairs; pair++)
        total[pair] += times * lost[pair];
}

void rv_counts_add(rv_counts *to, const rv_counts *from)
{
    for (size_t cell = 0; cell < to->n_cells; cell++) {
        to->cells[cell].n_spectra += from->cells[cell].n_spectra;
        if (from->cells[cell].is_lossy)
            lose(to, cell, from->lost + cell * from->n_pairs, 1);
    }
}

rv_span rv_block_chans(const rv_axes *axes, const rv_block *block, int band, int first, int count)
{
    int64_t start = (int64_t)(axes->bands[band] - block->first_band) * axes->obs->n_chans;
    if (axes->spectrum_samples > 1)
        return (rv_span){start, start + 1};
    return (rv_span){start + (int64_t)first * axes->average,
                     start + RV_MIN((int64_t)(first + count) * axes->average, axes->native_chans)};
}

void rv_counts_of_unit(rv_counts *counts, rv_weigher *weigher, const rv_work_unit *unit,
                       const rv_block *block)
{
    const rv_grid *grid = counts->grid;
    const rv_axes *axes = grid->axes;
    rv_counts_clear(counts);
    rv_weigher_forget(weigher);
    size_t cell = 0;
    for (int i = 0; i < unit->n_integrations; i++) {
        rv_span spectra = rv_grid_spectra(grid, unit, i);
        for (int chan = unit->first_chan; chan < unit->first_chan + grid->tile_chans;
             chan++, cell++) {
            int n_natives = rv_axes_chan_natives(axes, chan % axes->n_chans);
            counts->cells[cell].n_spectra = (double)(spectra.end - spectra.first) * n_natives;
            if (spectra.first == spectra.end || block->n_losses == 0)
                continue;
            rv_span sources =
                rv_block_chans(axes, block, chan / axes->n_chans, chan % axes->n_chans, 1);
            for (int64_t source = sources.first; source < sources.end; source++) {
                const double *lost = rv_weigh(weigher, block, (int)source, spectra);
                if (lost)
                    lose(counts, cell, lost, axes->spectrum_samples > 1 ? n_natives : 1);
            }
        }
    }
}

/* The native spectra in a whole integration of a cell. */
static double whole_count(const rv_counts *counts, const rv_work_unit *unit, size_t cell)
{
    const rv_axes *axes = counts->grid->axes;
    int chan = unit->first_chan + (int)(cell % (size_t)counts->grid->tile_chans);
    return (double)axes->n_spectra * rv_axes_chan_natives(axes, chan % axes->n_chans);
}

static void weigh_cell(const rv_counts *counts, size_t cell, double whole,
                       const rv_product_map *map, float *weights)
{
    const rv_layout *layout = &map->plan->sink->layout;
    size_t n_chans = (size_t)counts->grid->tile_chans, n_rows = (size_t)layout->n_rows;
    size_t n_products = (size_t)layout->row_products;
    rv_cell_count count = counts->cells[cell];
    const double *lost = counts->lost + cell * counts->n_pairs;
    const uint32_t *pairs = map->pairs;
    weights += (cell / n_chans * n_rows * n_chans + cell % n_chans) * n_products;
    for (size_t row = 0; row < n_rows; row++, weights += n_chans * n_products, pairs += n_products)
        for (size_t p = 0; p < n_products; p++)
            weights[p] = (float)((count.n_spectra - (count.is_lossy ? lost[pairs[p]] : 0)) / whole);
}

bool rv_counts_weigh_tile(const rv_counts *counts, const rv_work_unit *unit,
                          const rv_product_map *map, float *weights)
{
    const rv_plan *plan = map->plan;
    bool filled = false;
    for (size_t cell = 0; cell < (size_t)unit->n_integrations * (size_t)plan->grid.tile_chans;
         cell++) {
        double whole = whole_count(counts, unit, cell);
        if (!counts->cells[cell].is_lossy && counts->cells[cell].n_spectra == whole)
            continue;
        for (size_t i = 0, n = filled ? 0 : rv_tile_values(&plan->output, &plan->sink->layout);
             i < n; i++)
            weights[i] = 1;
        filled = true;
        weigh_cell(counts, cell, whole, map, weights);
    }
    return filled;
}
