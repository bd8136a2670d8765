#include "plot/plot.h"

#include "base/arith.h"
#include "base/infile.h"
#include "base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool rv_plot_has_pages(const char *path)
{
    return rv_ends_with(path, ".pdf");
}

rv_plot_axis rv_plot_axis_around(const double *values, int n, const char *label)
{
    double low = n ? *values : 0, high = low;
    for (int i = 0; i < n; i++) {
        low = fmin(low, values[i]);
        high = fmax(high, values[i]);
    }
    double margin = high > low ? (high - low) / 20 : fabs(low) > 1e-4 ? fabs(low) / 20 : 1;
    return (rv_plot_axis){low - margin, high + margin, label};
}

#ifdef RV_HAVE_GIZA

#include <giza.h>

enum { WIDTH = 1200, HEIGHT = 900, INK = 1, BLUE = 2, RED = 3 };
static const double TEXT_SIZE = 0.7;

rv_status rv_plot_check(const char *path, rv_error *err)
{
    if (rv_ends_with(path, ".png") || rv_plot_has_pages(path))
        return RV_OK;
    return rv_fail(err, RV_USAGE, "%s: a plot is PNG or PDF. End its name with .png or .pdf.",
                   path);
}

static void remove_draft(rv_plot *plot)
{
    unlink(plot->draft);
    *strrchr(plot->draft, '/') = '\0';
    rmdir(plot->draft);
}

static void begin_page(void)
{
    static const double places[] = {0, 0.35, 0.7, 1};
    static const double red[] = {1, 0.62, 0.16, 0.02}, green[] = {1, 0.78, 0.42, 0.1},
                        blue[] = {1, 0.9, 0.72, 0.3};
    giza_set_colour_representation(BLUE, 0.1, 0.33, 0.65);
    giza_set_colour_representation(RED, 0.85, 0.2, 0.1);
    giza_set_colour_table(places, red, green, blue, RV_COUNT(places), 1, 0.5);
    giza_set_font("sans");
    giza_set_number_format(GIZA_NUMBER_FORMAT_DEC);
}

rv_status rv_plot_open(rv_plot *plot, rv_outfile *file, rv_error *err)
{
    const char *parent = getenv("TMPDIR"), *type = rv_plot_has_pages(file->path) ? "/pdf" : "/png";
    *plot = (rv_plot){.file = file};
    /* giza cuts long names, and reads a format from any dot. */
    if (!parent || !*parent || strlen(parent) > 80 || strchr(parent, '.'))
        parent = "/tmp";
    snprintf(plot->draft, sizeof plot->draft, "%s/revis-XXXXXX", parent);
    if (!mkdtemp(plot->draft))
        return rv_fail(err, RV_IO, "%s: cannot draft the plot there: %m. Set TMPDIR.", parent);
    rv_append(plot->draft, sizeof plot->draft, "/plot");
    giza_stop_warnings();
    int device = giza_open_device_size(type, plot->draft, WIDTH, HEIGHT, GIZA_UNITS_PIXELS);
    rv_append(plot->draft, sizeof plot->draft, ".%s", type + 1);
    if (device <= 0) {
        remove_draft(plot);
        return rv_fail(err, RV_IO, "%s: giza cannot draw it. Leave out the plot.", file->path);
    }
    begin_page();
    return RV_OK;
}

/* giza reports no failure to write, so the draft must end as its format does. */
static rv_status copy_draft(const rv_plot *plot, int fd, size_t size, rv_error *err)
{
    enum { TAIL = 12 };
    const char *ending = rv_plot_has_pages(plot->file->path) ? "%EOF" : "IEND";
    char *bytes = malloc(size + 1);
    rv_status st =
        bytes ? rv_infile_read(fd, plot->draft, bytes, size, 0, err) : rv_out_of_memory(err);
    if (st == RV_OK && (size < TAIL || !memmem(bytes + size - TAIL, TAIL, ending, strlen(ending))))
        st = rv_fail(err, RV_IO,
                     "%s: the plot's draft was cut short. Free some space, or set TMPDIR.",
                     plot->draft);
    if (st == RV_OK)
        st = rv_outfile_write(plot->file, bytes, size, 0, err);
    free(bytes);
    return st;
}

rv_status rv_plot_close(rv_plot *plot, rv_error *err)
{
    int fd;
    int64_t size;
    giza_close_device();
    rv_status st = rv_infile_open(plot->draft, &fd, &size, err) == RV_OK ? RV_OK : RV_IO;
    if (st == RV_OK) {
        st = copy_draft(plot, fd, (size_t)size, err);
        close(fd);
    }
    remove_draft(plot);
    return st;
}

void rv_plot_new_page(void)
{
    giza_change_page();
    begin_page();
}

static void enter(const rv_plot_panel *panel, int colour)
{
    giza_set_viewport(panel->left, panel->right, panel->bottom, panel->top);
    giza_set_window(panel->x.low, panel->x.high, panel->y.low, panel->y.high);
    giza_set_colour_index(colour);
    giza_set_character_height(TEXT_SIZE);
    giza_set_line_width(1);
}

void rv_plot_text(double x, double y, double size, const char *text)
{
    char plain[1024] = "";
    for (const char *c = text; *c; c++) {
        bool is_mark = strchr("\\^_{}", *c);
        rv_append(plain, sizeof plain, is_mark ? "\\%c" : "%c", *c >= ' ' && *c <= '~' ? *c : '?');
    }
    enter(&(rv_plot_panel){0, 1, 0, 1, {0, 1, NULL}, {0, 1, NULL}}, INK);
    giza_set_character_height(size * TEXT_SIZE);
    giza_text(x, y, plain);
}

/* In character heights: just clear of the widest number, so as to read as this panel's. */
static double label_distance(rv_plot_axis y)
{
    int decimals = (int)fmin(fmax(ceil(-log10(fabs(y.high - y.low) / 8)), 0), 9);
    int length = RV_MAX(snprintf(NULL, 0, "%.*f", decimals, y.low),
                        snprintf(NULL, 0, "%.*f", decimals, y.high));
    return fmin(1.6 + 0.7 * length, 4.4);
}

void rv_plot_frame(const rv_plot_panel *panel)
{
    enter(panel, INK);
    giza_box(panel->x.label ? "BCNST" : "BCST", 0, 0, panel->y.label ? "BCNSTV" : "BCST", 0, 0);
    if (panel->x.label)
        giza_annotate("B", 2.8, 0.5, 0.5, panel->x.label);
    if (panel->y.label)
        giza_annotate("L", label_distance(panel->y), 0.5, 0.5, panel->y.label);
}

void rv_plot_image(const rv_plot_panel *panel, const float *pixels, int n_columns, int n_rows,
                   double top)
{
    const float affine[] = {(float)((panel->x.high - panel->x.low) / n_columns),
                            0,
                            0,
                            (float)((panel->y.high - panel->y.low) / n_rows),
                            (float)panel->x.low,
                            (float)panel->y.low};
    enter(panel, INK);
    giza_render_float(n_columns, n_rows, pixels, 0, n_columns - 1, 0, n_rows - 1, 0, (float)top,
                      GIZA_EXTEND_PAD, affine);
    rv_plot_frame(panel);
}

void rv_plot_points(const rv_plot_panel *panel, int n, const double *x, const double *y,
                    rv_plot_style style)
{
    enum { FILLED_CIRCLE = 17, OPEN_CIRCLE = 25 };
    enter(panel, style == RV_PLOT_RING ? RED : BLUE);
    giza_set_line_width(1.5);
    if (style == RV_PLOT_LINE)
        giza_line(n, x, y);
    else
        giza_points(n, x, y, style == RV_PLOT_RING ? OPEN_CIRCLE : FILLED_CIRCLE);
}

#else

rv_status rv_plot_check(const char *path, rv_error *err)
{
    return rv_fail(err, RV_USAGE,
                   "%s: this revis was built without giza, and cannot plot. Install giza-dev and "
                   "build again, or leave out the plot.",
                   path);
}

rv_status rv_plot_open(rv_plot *plot, rv_outfile *file, rv_error *err)
{
    (void)plot;
    return rv_plot_check(file->path, err);
}

/* No plot opens, so none of these is reached. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
// clang-format off
rv_status rv_plot_close(rv_plot *plot, rv_error *err) { return RV_OK; }
void rv_plot_new_page(void) {}
void rv_plot_text(double x, double y, double size, const char *text) {}
void rv_plot_frame(const rv_plot_panel *panel) {}
void rv_plot_image(const rv_plot_panel *panel, const float *pixels, int n_columns, int n_rows,
                   double top) {}
void rv_plot_points(const rv_plot_panel *panel, int n, const double *x, const double *y,
                    rv_plot_style style) {}
// clang-format on

#endif
