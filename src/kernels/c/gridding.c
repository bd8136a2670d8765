#include "kernels/sets.h"

#include <math.h>
#include <string.h>

static float weight(const rv_window *window, int cell, float offset)
{
    float sum = 0;
    for (int k = RV_WINDOW_TERMS - 1; k >= 0; k--)
        sum = sum * offset + window->terms[k][cell];
    return sum;
}

/* The weights of the rows take in that of the plane. */
static void weigh(const rv_window *window, int plane, const rv_uv_point *p, float *rows,
                  float *columns)
{
    float in_plane = weight(window, plane - p->plane, p->plane_offset);
    for (int i = 0; i < window->support; i++) {
        rows[i] = in_plane * weight(window, i, p->row_offset);
        columns[i] = weight(window, i, p->column_offset);
    }
}

static void grid(const rv_window *window, int plane, const rv_uv_point *points, size_t count,
                 rv_patch *patch)
{
    memset(patch, 0, sizeof *patch);
    for (const rv_uv_point *p = points; p < points + count; p++) {
        float rows[RV_MAX_SUPPORT] = {0}, columns[RV_MAX_SUPPORT] = {0};
        weigh(window, plane, p, rows, columns);
        for (int r = 0; r < window->support; r++) {
            for (int c = 0; c < window->support; c++) {
                patch->rows[p->row + r][0][p->column + c] += rows[r] * p->re * columns[c];
                patch->rows[p->row + r][1][p->column + c] += rows[r] * p->im * columns[c];
            }
        }
    }
}

static void degrid(const rv_window *window, int plane, rv_uv_point *points, size_t count,
                   const rv_patch *patch)
{
    for (rv_uv_point *p = points; p < points + count; p++) {
        float rows[RV_MAX_SUPPORT] = {0}, columns[RV_MAX_SUPPORT] = {0}, re = 0, im = 0;
        weigh(window, plane, p, rows, columns);
        for (int r = 0; r < window->support; r++) {
            for (int c = 0; c < window->support; c++) {
                re += rows[r] * columns[c] * patch->rows[p->row + r][0][p->column + c];
                im += rows[r] * columns[c] * patch->rows[p->row + r][1][p->column + c];
            }
        }
        p->re += re;
        p->im += im;
    }
}

static void screen(double w, const double *depths, size_t count, float *cosines, float *sines)
{
    for (size_t i = 0; i < count; i++) {
        cosines[i] = (float)cos(2 * M_PI * w * depths[i]);
        sines[i] = (float)sin(2 * M_PI * w * depths[i]);
    }
}

static void add_plane(float *pixels, const float *values, const float *cosines, const float *sines,
                      size_t count)
{
    for (size_t i = 0; i < count; i++)
        pixels[i] += values[2 * i] * cosines[i] + values[2 * i + 1] * sines[i];
}

const rv_gridding rv_gridding_c = {grid, degrid, screen, add_plane};
