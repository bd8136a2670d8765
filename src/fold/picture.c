#include "fold/picture.h"

#include "base/arith.h"
#include "base/text.h"
#include "plot/plot.h"

#include <math.h>
#include <stdlib.h>

enum { N_POINTS = 49 };
static const rv_plot_axis PHASE = {0, 2, "Phase"};

/* The aligned profiles, twice round with the pulse at phase 0.5: by sub-integration, and then by
 * sub-band from the lowest. */
static void align(const rv_optimiser *o, float *by_time, float *by_band)
{
    const rv_profiles *p = o->profiles;
    const ptrdiff_t n = p->n_bins;
    for (int i = 0; i < p->n_subints; i++) {
        int drift = rv_start_bin(-rv_drift_turns(o, o->best, i), p->n_bins) + o->first_bin +
                    (o->width + p->n_bins) / 2;
        for (int b = 0; b < p->n_subbands; b++) {
            const float *row =
                o->totals + (ptrdiff_t)(i * p->n_subbands + b) * o->stride +
                (drift + rv_start_bin(rv_sweep_turns(o, o->best, i, b), p->n_bins)) % n;
            for (ptrdiff_t k = 0; k < 2 * n; k++) {
                by_time[2 * n * i + k] += row[k % n + 1] - row[k % n];
                by_band[2 * n * (p->n_subbands - 1 - b) + k] += row[k % n + 1] - row[k % n];
            }
        }
    }
}

static void draw_map(rv_plot_panel panel, float *pixels, int n_columns, int n_rows)
{
    double squares = 0, top = 0;
    for (int i = 0; i < n_columns * n_rows; i++) {
        squares += pixels[i] * pixels[i];
        top = fmax(top, pixels[i]);
    }
    double sigma = sqrt(squares / (n_columns * n_rows));
    for (int i = 0; i < n_columns * n_rows; i++)
        pixels[i] += (float)sigma;
    rv_plot_image(&panel, pixels, n_columns, n_rows, fmin(top, 5 * sigma) + sigma + 1e-30);
}

static void draw_line(rv_plot_panel panel, int n, const double *x, const double *y)
{
    panel.y = rv_plot_axis_around(y, n, panel.y.label);
    rv_plot_points(&panel, n, x, y, RV_PLOT_LINE);
    rv_plot_frame(&panel);
}

static void draw_profiles(const rv_optimiser *o, float *pixels, double *points)
{
    const rv_profiles *p = o->profiles;
    const int n = 2 * p->n_bins, last = p->n_subbands - 1;
    float *by_band = pixels + (ptrdiff_t)n * p->n_subints;
    align(o, pixels, by_band);
    for (int k = 0; k < n; k++) {
        points[k] = (k + 0.5) / p->n_bins;
        for (int i = 0; i < p->n_subints; i++)
            points[n + k] += pixels[i * n + k] / o->sigma;
    }
    draw_line((rv_plot_panel){0.08, 0.33, 0.66, 0.86, PHASE, .y.label = "Sigma in a bin"}, n,
              points, points + n);
    draw_map(
        (rv_plot_panel){
            0.08, 0.33, 0.08, 0.57, PHASE, {0, rv_spectra_duration_s(&p->facts), "Time (s)"}},
        pixels, n, p->n_subints);
    if (last == 0)
        return;
    double half_mhz = (p->freqs_hz[0] - p->freqs_hz[last]) / last / 2e6;
    draw_map((rv_plot_panel){0.43,
                             0.66,
                             0.08,
                             0.86,
                             PHASE,
                             {p->freqs_hz[last] / 1e6 - half_mhz, p->freqs_hz[0] / 1e6 + half_mhz,
                              "Frequency (MHz)"}},
             by_band, n, p->n_subbands);
}

/* The offsets of the period and of its derivative are in units that keep their numbers short. */
static void draw_curve(rv_optimiser *o, rv_parameter which, double bottom)
{
    static const char *const names[] = {"Period - best (%.0e s)", "Pdot - best (%.0e)",
                                        "DM (pc/cm3)"};
    double x[N_POINTS], y[N_POINTS], reach = fmax(8.0 * o->width, o->profiles->n_bins / 8.0);
    if (o->units[which] == 0)
        return;
    double below =
        which == RV_DISPERSION ? fmin(reach, fmax(o->pulsar.dm, 0) / o->units[which]) : reach;
    for (int i = 0; i < N_POINTS; i++) {
        rv_offsets at = o->best;
        at.bins[which] += (reach + below) * i / (N_POINTS - 1) - below;
        rv_pulsar p = rv_offset_pulsar(o, at);
        x[i] = which == RV_SPIN      ? p.period_s - o->pulsar.period_s
               : which == RV_SLOWING ? p.pdot - o->pulsar.pdot
                                     : p.dm;
        y[i] = rv_optimiser_snr(o, at);
    }
    double unit = which == RV_DISPERSION ? 1 : pow(10, floor(log10(fabs(*x) + 1e-300)));
    char label[48];
    snprintf(label, sizeof label, names[which], unit);
    for (int i = 0; i < N_POINTS; i++)
        x[i] /= unit;
    draw_line((rv_plot_panel){0.76, 0.97, bottom, bottom + 0.2,
                              rv_plot_axis_around(x, N_POINTS, label), .y.label = "S/N"},
              N_POINTS, x, y);
}

rv_status rv_fold_picture(rv_optimiser *o, int number, rv_error *err)
{
    const rv_profiles *p = o->profiles;
    float *pixels =
        calloc(2 * (size_t)p->n_bins * (size_t)(p->n_subints + p->n_subbands), sizeof *pixels);
    double *points = calloc(4 * (size_t)p->n_bins, sizeof *points);
    bool is_ready = pixels && points;
    if (is_ready) {
        char title[400] = "", values[200] = "";
        rv_append(title, sizeof title, "%s, candidate %d: S/N %.1f",
                  rv_base_name(o->plan->spectra.name), number, o->snr);
        rv_append(values, sizeof values, "Period %.10g ms, pdot %.3g, DM %.3f; width %d of %d bins",
                  1e3 * o->pulsar.period_s, o->pulsar.pdot, o->pulsar.dm, o->width, p->n_bins);
        rv_plot_text(0.08, 0.955, 1.2, title);
        rv_plot_text(0.08, 0.905, 1, values);
        draw_profiles(o, pixels, points);
        draw_curve(o, RV_DISPERSION, 0.66);
        draw_curve(o, RV_SPIN, 0.37);
        draw_curve(o, RV_SLOWING, 0.08);
    }
    free(pixels);
    free(points);
    return is_ready ? RV_OK : rv_out_of_memory(err);
}
