/* Plots as PNG or PDF, on giza. One is open at a time, in one thread. Places on the page run from
 * 0 to 1, from its lower left. Text is drawn as it is, without giza's mark-up. */
#ifndef RV_PLOT_PLOT_H
#define RV_PLOT_PLOT_H

#include "base/outfile.h"

#include <limits.h>

typedef struct {
    rv_outfile *file;
    char draft[PATH_MAX]; /* giza writes only to names of its own making */
} rv_plot;

/* Fails if the name's ending is not of a format, or if revis was built without giza. */
rv_status rv_plot_check(const char *path, rv_error *err);

/* Whether that format takes more than one page. */
bool rv_plot_has_pages(const char *path);

/* Starts the first page. Once this succeeds the plot must be closed, which fills `file` and leaves
 * it to be committed. */
rv_status rv_plot_open(rv_plot *plot, rv_outfile *file, rv_error *err);
rv_status rv_plot_close(rv_plot *plot, rv_error *err);

void rv_plot_new_page(void);

/* A `size` of 1 is that of the axes' labels. */
void rv_plot_text(double x, double y, double size, const char *text);

typedef struct {
    double low, high;
    const char *label; /* NULL for an axis without numbers; they are never in powers of ten */
} rv_plot_axis;

/* One that holds all the values, with a margin. */
rv_plot_axis rv_plot_axis_around(const double *values, int n, const char *label);

typedef struct {
    double left, right, bottom, top;
    rv_plot_axis x, y;
} rv_plot_panel;

void rv_plot_frame(const rv_plot_panel *panel);

/* Fills the panel with [row][column] pixels, the first row lowest, shaded from 0 to `top`; and
 * frames it. */
void rv_plot_image(const rv_plot_panel *panel, const float *pixels, int n_columns, int n_rows,
                   double top);

typedef enum { RV_PLOT_LINE, RV_PLOT_DOTS, RV_PLOT_RING } rv_plot_style;

void rv_plot_points(const rv_plot_panel *panel, int n, const double *x, const double *y,
                    rv_plot_style style);

#endif
