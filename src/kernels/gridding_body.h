/* The gridding kernels, for any instruction set. A vector is one row of a point's window. The file
 * that includes this defines `row_vector`, of RV_MAX_SUPPORT floats, and fused(a, b, c), which is
 * a * b + c. */
#include "kernels/sets.h"

#include <math.h>
#include <string.h>

typedef row_vector loose_vector __attribute__((aligned(4), may_alias));

#define AT(address) (*(loose_vector *)(address))
#define ALL(x) ((row_vector){x, x, x, x, x, x, x, x})

/* Points are weighed a few at a time, so that their chains of multiplications overlap. */
enum { AT_ONCE = 32 };

typedef struct {
    _Alignas(32) float rows[AT_ONCE][RV_MAX_SUPPORT]; /* with the weight of the plane */
    float columns[AT_ONCE][RV_MAX_SUPPORT];
} weights;

RV_INLINE void weigh(const rv_window *window, int plane, const rv_uv_point *points, size_t count,
                     weights *restrict out)
{
    row_vector terms[RV_WINDOW_TERMS];
    memcpy(terms, window->terms, sizeof terms);
    for (size_t i = 0; i < count; i++) {
        const rv_uv_point *p = &points[i];
        const row_vector offsets[] = {ALL(p->row_offset), ALL(p->column_offset),
                                      ALL(p->plane_offset)};
        row_vector last = terms[RV_WINDOW_TERMS - 1], rows = last, columns = last, planes = last;
        RV_UNROLL
        for (int k = RV_WINDOW_TERMS - 2; k >= 0; k--) {
            rows = fused(rows, offsets[0], terms[k]);
            columns = fused(columns, offsets[1], terms[k]);
            planes = fused(planes, offsets[2], terms[k]);
        }
        AT(out->rows[i]) = rows * planes[plane - p->plane];
        AT(out->columns[i]) = columns;
    }
}

RV_INLINE void spread(int support, const rv_uv_point *points, size_t count, const weights *w,
                      rv_patch *restrict patch)
{
    for (size_t i = 0; i < count; i++) {
        const rv_uv_point p = points[i];
        row_vector re = AT(w->columns[i]) * p.re, im = AT(w->columns[i]) * p.im;
        float *cells = (float *)patch + (size_t)p.row * 2 * RV_PATCH_SIDE + p.column;
        RV_UNROLL
        for (int r = 0; r < support; r++, cells += (size_t)2 * RV_PATCH_SIDE) {
            row_vector weight = ALL(w->rows[i][r]);
            AT(cells) = fused(weight, re, AT(cells));
            AT(cells + RV_PATCH_SIDE) = fused(weight, im, AT(cells + RV_PATCH_SIDE));
        }
    }
}

static void grid(const rv_window *window, int plane, const rv_uv_point *points, size_t count,
                 rv_patch *patch)
{
    weights w;
    memset(patch, 0, sizeof *patch);
    for (size_t n; count > 0; points += n, count -= n) {
        n = count < AT_ONCE ? count : AT_ONCE;
        weigh(window, plane, points, n, &w);
        if (window->support == 7)
            spread(7, points, n, &w, patch);
        else if (window->support == 6)
            spread(6, points, n, &w, patch);
        else
            spread(window->support, points, n, &w, patch);
    }
}

RV_INLINE float total(const row_vector *v)
{
    return (((*v)[0] + (*v)[4]) + ((*v)[1] + (*v)[5])) +
           (((*v)[2] + (*v)[6]) + ((*v)[3] + (*v)[7]));
}

static void degrid(const rv_window *window, int plane, rv_uv_point *points, size_t count,
                   const rv_patch *patch)
{
    weights w;
    for (size_t n; count > 0; points += n, count -= n) {
        n = count < AT_ONCE ? count : AT_ONCE;
        weigh(window, plane, points, n, &w);
        for (size_t i = 0; i < n; i++) {
            rv_uv_point *p = &points[i];
            row_vector re = {0}, im = {0};
            for (int r = 0; r < window->support; r++) {
                row_vector weight = ALL(w.rows[i][r]);
                re = fused(weight, AT(&patch->rows[p->row + r][0][p->column]), re);
                im = fused(weight, AT(&patch->rows[p->row + r][1][p->column]), im);
            }
            re *= AT(w.columns[i]);
            im *= AT(w.columns[i]);
            p->re += total(&re);
            p->im += total(&im);
        }
    }
}

/* Whole half turns are taken off in double precision; the rest is Taylor's series. The compiler
 * makes vectors of this loop and the next. */
static void screen(double w, const double *restrict depths, size_t count, float *restrict cosines,
                   float *restrict sines)
{
    static const double rounder = 0x1.8p52;
    for (size_t i = 0; i < count; i++) {
        double halves = 2 * w * depths[i], whole = (halves + rounder) - rounder;
        float x = (float)(M_PI * (halves - whole)), xx = x * x;
        float sign = (float)(1 - 2 * ((int32_t)whole & 1));
        float c = fmaf(xx, 1.0f / 479001600.0f, -1.0f / 3628800);
        c = fmaf(xx, fmaf(xx, fmaf(xx, c, 1.0f / 40320), -1.0f / 720), 1.0f / 24);
        cosines[i] = sign * fmaf(xx, fmaf(xx, c, -0.5f), 1);
        float s = fmaf(xx, -1.0f / 39916800.0f, 1.0f / 362880);
        s = fmaf(xx, fmaf(xx, fmaf(xx, s, -1.0f / 5040), 1.0f / 120), -1.0f / 6);
        sines[i] = sign * fmaf(x * xx, s, x);
    }
}

static void add_plane(float *restrict pixels, const float *restrict values,
                      const float *restrict cosines, const float *restrict sines, size_t count)
{
    for (size_t i = 0; i < count; i++)
        pixels[i] += fmaf(values[2 * i], cosines[i], values[2 * i + 1] * sines[i]);
}
