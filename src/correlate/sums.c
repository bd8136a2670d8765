#include "correlate/sums.h"

#include "base/memory.h"
#include "pipeline/weights.h"

#include <stdlib.h>
#include <string.h>

static int by_position(const void *a, const void *b)
{
    return RV_ORDER(((const rv_input *)a)->position, ((const rv_input *)b)->position);
}

bool rv_product_map_init(rv_product_map *map, const rv_plan *plan)
{
    const rv_axes *axes = &plan->axes;
    const rv_layout *layout = &plan->sink->layout;
    size_t n_inputs = (size_t)rv_axes_n_inputs(axes);
    size_t n_products = (size_t)layout->n_rows * (size_t)layout->row_products;
    *map = (rv_product_map){
        plan, calloc(n_inputs, sizeof *map->columns), calloc(n_products, sizeof *map->picks),
        calloc(n_products, sizeof *map->pairs), (size_t)rv_triangle(axes->obs->n_loss_groups)};
    if (!map->columns || !map->picks || !map->pairs)
        return false;

    int column_of[RV_MAX_INPUTS];
    for (size_t i = 0; i < n_inputs; i++)
        map->columns[i] = *rv_axes_input(axes, (int)i);
    qsort(map->columns, n_inputs, sizeof *map->columns, by_position);
    for (size_t i = 0; i < n_inputs; i++) {
        const rv_input *column = bsearch(rv_axes_input(axes, (int)i), map->columns, n_inputs,
                                         sizeof *map->columns, by_position);
        column_of[i] = (int)(column - map->columns);
    }
    for (size_t p = 0; p < n_products; p++) {
        int a = column_of[layout->products[p].a], b = column_of[layout->products[p].b];
        size_t index = rv_sums_index(plan->grid.strip, RV_MAX(a, b), RV_MIN(a, b));
        map->picks[p] = (uint32_t)index << 2 | (a > b   ? RV_PICK_PLAIN
                                                : a < b ? RV_PICK_CONJUGATE
                                                        : RV_PICK_REAL);
        map->pairs[p] =
            (uint32_t)rv_group_pair(map->columns[a].loss_group, map->columns[b].loss_group);
    }
    return true;
}

void rv_product_map_free(rv_product_map *map)
{
    free(map->columns);
    free(map->picks);
    free(map->pairs);
}

static size_t sum_doubles(const rv_plan *plan)
{
    return 2 * rv_sums_count(plan->grid.strip);
}

static size_t lost_doubles(const rv_plan *plan)
{
    return (size_t)plan->grid.strip.n_chans * (size_t)rv_triangle(plan->axes.obs->n_loss_groups);
}

size_t rv_strip_sums_bytes(const rv_plan *plan)
{
    return (sum_doubles(plan) + lost_doubles(plan)) * sizeof(double);
}

bool rv_strip_sums_init(rv_strip_sums *s, const rv_product_map *map)
{
    *s = (rv_strip_sums){.sums = rv_buffer_new(sum_doubles(map->plan) * sizeof(double)),
                         .is_lossy = calloc((size_t)map->plan->grid.strip.n_chans, sizeof(bool)),
                         .lost = malloc(lost_doubles(map->plan) * sizeof(double))};
    return s->sums && s->is_lossy && s->lost;
}

void rv_strip_sums_free(rv_strip_sums *s)
{
    free(s->sums);
    free(s->is_lossy);
    free(s->lost);
}

void rv_strip_sums_clear(rv_strip_sums *s, const rv_product_map *map)
{
    s->n_spectra = 0;
    s->has_sums = false;
    memset(s->is_lossy, 0, (size_t)map->plan->grid.strip.n_chans * sizeof(bool));
}

void rv_strip_sums_lose(rv_strip_sums *s, const rv_product_map *map, int chan, const double *lost,
                        double times)
{
    double *total = s->lost + (size_t)chan * map->n_pairs;
    if (!s->is_lossy[chan])
        memset(total, 0, map->n_pairs * sizeof *total);
    s->is_lossy[chan] = true;
    for (size_t pair = 0; pair < map->n_pairs; pair++)
        total[pair] += times * lost[pair];
}

void rv_strip_sums_add(rv_strip_sums *to, const rv_strip_sums *from, const rv_product_map *map)
{
    size_t count = sum_doubles(map->plan);
    if (from->has_sums && to->has_sums)
        for (size_t i = 0; i < count; i++)
            to->sums[i] += from->sums[i];
    else if (from->has_sums)
        memcpy(to->sums, from->sums, count * sizeof(double));
    to->has_sums |= from->has_sums;
    to->n_spectra += from->n_spectra;
    for (int chan = 0; chan < map->plan->grid.strip.n_chans; chan++)
        if (from->is_lossy[chan])
            rv_strip_sums_lose(to, map, chan, from->lost + (size_t)chan * map->n_pairs, 1);
}

/* Channels of a strip that can be delivered alike. */
typedef struct {
    int first, count;
    double whole, recorded; /* native spectra in a whole integration, and in this one */
    const double *lost;     /* or NULL */
    size_t tile_index;      /* of its first value */
} chan_run;

/* Divides each sum of one channel by its own count. */
static void normalise(double *sums, const rv_product_map *map, const chan_run *run)
{
    const rv_plan *plan = map->plan;
    rv_sums_shape shape = plan->grid.strip;
    size_t step =
        2 * (shape.n_inputs > 1 ? rv_sums_index(shape, 1, 1) - rv_sums_index(shape, 1, 0) : 0);
    double scale = plan->sink->layout.scale;
    for (int a = 0; a < shape.n_inputs; a++) {
        double *sum = NULL;
        for (int b = 0; b <= a; b++) {
            sum = b % RV_TILE ? sum + step : sums + 2 * rv_sums_index(shape, a, b);
            size_t pair = rv_group_pair(map->columns[a].loss_group, map->columns[b].loss_group);
            double divisor = (run->recorded - run->lost[pair]) * plan->axes.spectrum_samples;
            for (int part = 0; part < 2; part++)
                sum[part] = divisor > 0 ? sum[part] * scale / divisor : 0;
        }
    }
}

static void deliver_values(rv_strip_sums *s, const rv_product_map *map, const chan_run *run,
                           rv_tile *tile)
{
    const rv_plan *plan = map->plan;
    const rv_layout *layout = &plan->sink->layout;
    size_t chan_stride = rv_sums_chan_stride(plan->grid.strip);
    double *sums = s->sums + 2 * (size_t)run->first * chan_stride;
    bool scaled = !plan->output.raw && s->has_sums;
    if (scaled && run->lost)
        normalise(sums, map, run);
    scaled &= !run->lost;
    plan->kernels->gather(&(rv_gather){
        .sums = sums,
        .chan_stride = chan_stride,
        .picks = map->picks,
        .n_rows = layout->n_rows,
        .row_products = layout->row_products,
        .n_chans = run->count,
        .scale = scaled ? layout->scale : 1,
        .divisor = scaled ? run->recorded * plan->axes.spectrum_samples : 1,
        .is_double = layout->is_double,
        .big_endian = layout->big_endian,
        .out = (char *)tile->values + run->tile_index * rv_layout_value_bytes(layout),
        .row_stride = (size_t)plan->grid.tile_chans * (size_t)layout->row_products,
    });
}

static void deliver_weights(const rv_product_map *map, const chan_run *run, rv_open_tile *out)
{
    const rv_plan *plan = map->plan;
    const rv_layout *layout = &plan->sink->layout;
    if (!out->tile.weights) {
        out->tile.weights = out->weight_space;
        for (size_t i = 0, n = rv_tile_values(&plan->output, layout); i < n; i++)
            out->weight_space[i] = 1;
    }
    size_t n_products = (size_t)layout->row_products, count = (size_t)run->count * n_products;
    for (size_t row = 0; row < (size_t)layout->n_rows; row++) {
        float *weights =
            out->tile.weights + run->tile_index + row * (size_t)plan->grid.tile_chans * n_products;
        const uint32_t *pairs = map->pairs + row * n_products;
        for (size_t i = 0; i < count; i++)
            weights[i] =
                (float)((run->recorded - (run->lost ? run->lost[pairs[i]] : 0)) / run->whole);
    }
}

void rv_strip_sums_deliver(rv_strip_sums *s, const rv_product_map *map, rv_tile_strip strip,
                           int integration, rv_open_tile *out)
{
    const rv_plan *plan = map->plan;
    const rv_axes *axes = &plan->axes;
    const rv_layout *layout = &plan->sink->layout;
    size_t first_row = (size_t)integration * (size_t)layout->n_rows;
    if (!s->has_sums)
        memset(s->sums, 0, sum_doubles(plan) * sizeof(double));

    for (int chan = 0; chan < strip.n_chans;) {
        int n_natives = rv_axes_chan_natives(axes, strip.first_chan + chan), end = chan + 1;
        while (!s->is_lossy[chan] && end < strip.n_chans && !s->is_lossy[end] &&
               rv_axes_chan_natives(axes, strip.first_chan + end) == n_natives)
            end++;
        chan_run run = {
            chan,
            end - chan,
            (double)axes->n_spectra * n_natives,
            (double)s->n_spectra * n_natives,
            s->is_lossy[chan] ? s->lost + (size_t)chan * map->n_pairs : NULL,
            (first_row * (size_t)plan->grid.tile_chans + (size_t)(strip.tile_chan + chan)) *
                (size_t)layout->row_products,
        };
        deliver_values(s, map, &run, &out->tile);
        if (run.lost || run.recorded < run.whole)
            deliver_weights(map, &run, out);
        chan = end;
    }
}
