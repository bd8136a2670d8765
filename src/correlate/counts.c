#include "correlate/counts.h"

#include "pipeline/intake.h"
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
            int n_natives = rv_axes_chan_takes(axes, chan % axes->n_chans);
            counts->cells[cell].n_spectra = (double)(spectra.end - spectra.first) * n_natives;
            if (spectra.first == spectra.end || block->n_losses == 0)
                continue;
            rv_span sources =
                rv_block_chans(axes, block, chan / axes->n_chans, chan % axes->n_chans, 1);
            for (int64_t source = sources.first; source < sources.end; source++) {
                if (axes->spectrum_samples == 1 && axes->left_out[source % axes->obs->n_chans])
                    continue;
                const double *lost = rv_weigh(weigher, block, (int)source, spectra);
                if (lost)
                    lose(counts, cell, lost, axes->spectrum_samples > 1 ? n_natives : 1);
            }
        }
    }
}

static void weigh_cell(const rv_counts *counts, size_t cell, double whole,
                       const rv_product_map *map, float *weights)
{
    const rv_layout *layout = map->plan->layout;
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
    const rv_axes *axes = &plan->axes;
    size_t n_chans = (size_t)plan->grid.tile_chans, n_used = (size_t)unit->n_integrations * n_chans;
    bool usual = !counts->any_lossy;
    for (size_t cell = 0; usual && cell < n_used; cell++) {
        int chan = (unit->first_chan + (int)(cell % n_chans)) % axes->n_chans;
        usual = counts->cells[cell].n_spectra ==
                (double)axes->n_spectra * rv_axes_chan_takes(axes, chan);
    }
    for (size_t cell = 0; !usual && cell < counts->n_cells; cell++) {
        int chan = (unit->first_chan + (int)(cell % n_chans)) % axes->n_chans;
        weigh_cell(counts, cell, (double)axes->n_spectra * rv_axes_chan_natives(axes, chan), map,
                   weights);
    }
    return !usual;
}
