/* The sums of one strip, what was lost from them, and their way into a tile. */
#ifndef RV_CORRELATE_SUMS_H
#define RV_CORRELATE_SUMS_H

#include "correlate/plan.h"

typedef struct {
    int64_t n_spectra; /* that went in, lost or not */
    bool has_sums;     /* otherwise they are all zero, and `sums` is undefined */
    double *sums;
    bool *is_lossy; /* [channel] */
    double *lost;   /* [channel][pair of loss groups]: native spectra; undefined unless lossy */
} rv_strip_sums;

/* How the kernels' sums relate to the sink's products. Shared by all threads. */
typedef struct {
    const rv_plan *plan;
    rv_input *columns; /* the inputs in the kernels' order, which is that of the file */
    uint32_t *picks;   /* [row][product] */
    uint32_t *pairs;   /* [row][product]: the pair of loss groups */
    size_t n_pairs;
} rv_product_map;

/* A tile being filled. `tile.weights` stays NULL until one is not 1. */
typedef struct {
    rv_tile tile;
    float *weight_space;
} rv_open_tile;

/* These are false without memory, and are to be freed either way. */
bool rv_product_map_init(rv_product_map *map, const rv_plan *plan);
bool rv_strip_sums_init(rv_strip_sums *s, const rv_product_map *map);

void rv_product_map_free(rv_product_map *map);
void rv_strip_sums_free(rv_strip_sums *s);

size_t rv_strip_sums_bytes(const rv_plan *plan);

void rv_strip_sums_clear(rv_strip_sums *s, const rv_product_map *map);

/* Adds `times` * `lost` to what one channel lost. */
void rv_strip_sums_lose(rv_strip_sums *s, const rv_product_map *map, int chan, const double *lost,
                        double times);

void rv_strip_sums_add(rv_strip_sums *to, const rv_strip_sums *from, const rv_product_map *map);

/* Puts values and weights into integration number `integration` of the tile. Spoils `s`. */
void rv_strip_sums_deliver(rv_strip_sums *s, const rv_product_map *map, rv_tile_strip strip,
                           int integration, rv_open_tile *out);

#endif
