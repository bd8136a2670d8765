/* The hot loops of imaging. Visibilities are spread, one w-plane at a time, on small patches: a
 * tile of the grid, and the margin that the window reaches beyond it. */
#ifndef RV_KERNELS_GRIDDING_H
#define RV_KERNELS_GRIDDING_H

#include <stddef.h>
#include <stdint.h>

enum {
    RV_UV_TILE = 32, /* cells on a side */
    RV_MAX_SUPPORT = 8,
    RV_PATCH_SIDE = RV_UV_TILE + RV_MAX_SUPPORT,
    RV_WINDOW_TERMS = 9,
};

/* The weight of the i-th cell that a point reaches is the sum over k of terms[k][i] * offset^k.
 * Terms are zero from i = support. */
typedef struct {
    int support;
    float terms[RV_WINDOW_TERMS][RV_MAX_SUPPORT];
} rv_window;

typedef struct {
    float re, im;
    float row_offset, column_offset, plane_offset; /* from -1 to 1 */
    uint8_t row, column;                           /* the first that it reaches, within its tile */
    uint16_t plane;                                /* likewise */
} rv_uv_point;

typedef struct {
    float rows[RV_PATCH_SIDE][2][RV_PATCH_SIDE]; /* real parts, then imaginary */
} rv_patch;

/* Adjacent points of one tile, all of which reach the plane in hand. */
typedef struct {
    uint32_t first, count;
} rv_uv_piece;

typedef struct {
    /* Replaces the patch by the sum of the points, which must all reach `plane`. */
    void (*grid)(const rv_window *window, int plane, const rv_uv_point *points, size_t count,
                 rv_patch *patch);

    /* The adjoint: adds to the value of each point. */
    void (*degrid)(const rv_window *window, int plane, rv_uv_point *points, size_t count,
                   const rv_patch *patch);

    /* The cosine and sine of 2 pi w depths[i], to 3e-7. That is under 2^30 turns. */
    void (*screen)(double w, const double *depths, size_t count, float *cosines, float *sines);

    /* pixels += Re(values * (cosines - i sines)), where `values` are complex. */
    void (*add_plane)(float *pixels, const float *values, const float *cosines, const float *sines,
                      size_t count);
} rv_gridding;

#endif
