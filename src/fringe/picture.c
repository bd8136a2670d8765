#include "fringe/picture.h"

#include "base/text.h"
#include "plot/plot.h"

#include <erfam.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PAGES = 200 };

/* A detection comes first. Across bands counts only if it keeps most of the signal. */
static double merit(const rv_fringe *f)
{
    bool is_aligned = f->band >= 0 || (f->detected && rv_fringe_coherence(f) > 0.8);
    return f->detected  ? (is_aligned ? 1 + f->significance : 1)
           : is_aligned ? -f->false_probability
                        : -2;
}

static int by_merit(const void *a, const void *b)
{
    const rv_fringe *x = *(const rv_fringe *const *)a, *y = *(const rv_fringe *const *)b;
    if (!x || !y)
        return !x - !y;
    return merit(x) != merit(y) ? RV_ORDER(merit(y), merit(x)) : RV_ORDER(x, y);
}

static int by_baseline(const void *a, const void *b)
{
    const int *x = (*(const rv_fringe *const *)a)->antennas,
              *y = (*(const rv_fringe *const *)b)->antennas;
    return x[0] != y[0] ? RV_ORDER(x[0], y[0]) : RV_ORDER(x[1], y[1]);
}

rv_status rv_pages_choose(rv_pages *p, const rv_fringe_results *r, const char *path,
                          rv_notes *notes, rv_error *err)
{
    size_t n_pairs = rv_pair(0, r->survey.n_antennas), size = sizeof(const rv_fringe *);
    const rv_fringe **best = calloc(n_pairs, size);
    int n_baselines = 0, most = rv_plot_has_pages(path) ? MAX_PAGES : 1;
    if (!best)
        return rv_out_of_memory(err);
    for (const rv_fringe *f = r->fringes; f < r->fringes + r->n_fringes; f++) {
        const rv_fringe **held = &best[rv_pair(f->antennas[0], f->antennas[1])];
        n_baselines += !*held;
        *held = !*held || merit(f) > merit(*held) ? f : *held;
    }
    if (n_baselines > most && most > 1)
        rv_note(notes, RV_NOTE,
                "the plot shows the best %d of %d baselines. Others take --baselines.", most,
                n_baselines);
    p->n_pages = RV_MIN(n_baselines, most);
    qsort(best, n_pairs, size, by_merit);
    qsort(best, (size_t)p->n_pages, size, by_baseline);
    p->pages = calloc((size_t)p->n_pages + 1, sizeof *p->pages);
    p->chosen_pairs = calloc(n_pairs, sizeof *p->chosen_pairs);
    for (int i = 0; p->pages && i < p->n_pages; i++)
        p->pages[i].fringe = *best[i];
    free(best);
    return p->pages && p->chosen_pairs ? RV_OK : rv_out_of_memory(err);
}

bool rv_pages_turn_to(rv_pages *p, const rv_survey *survey, int scan)
{
    bool has_any = false;
    memset(p->chosen_pairs, 0, rv_pair(0, survey->n_antennas) * sizeof *p->chosen_pairs);
    for (int i = 0; i < p->n_pages; i++) {
        const rv_fringe *f = &p->pages[i].fringe;
        if (f->scan == scan)
            has_any = p->chosen_pairs[rv_pair(f->antennas[0], f->antennas[1])] = true;
    }
    return has_any;
}

rv_portrait *rv_pages_find(const rv_pages *p, int scan, const int antennas[2], int product)
{
    for (int i = 0; i < p->n_pages; i++) {
        const rv_fringe *f = &p->pages[i].fringe;
        if (f->scan == scan && f->product == product && f->antennas[0] == antennas[0] &&
            f->antennas[1] == antennas[1])
            return &p->pages[i];
    }
    return NULL;
}

static void draw_heading(const rv_survey *survey, const rv_fringe *f)
{
    static const char *const tones[] = {"", ", tones harmless", ", tones notched",
                                        ", tones too dense to notch"};
    static const double LEAST_CHANCE = 1e-99;
    const rv_fringe_scan *scan = &survey->scans[f->scan];
    char lines[3][320] = {""};
    rv_append(lines[0], sizeof *lines, "%s-%s, %s, ", survey->antennas[f->antennas[0]].name,
              survey->antennas[f->antennas[1]].name, rv_product_name(survey->products[f->product]));
    if (f->band < 0)
        rv_append(lines[0], sizeof *lines, "%d bands", f->n_bands);
    else
        rv_append(lines[0], sizeof *lines, "band %d", survey->bands[f->band].id);
    rv_append(lines[0], sizeof *lines, ": %s", f->detected ? "fringe found" : "no fringe");
    rv_append(lines[1], sizeof *lines, "scan %d, %s, %s UTC, %.3f MHz%s", scan->number,
              rv_scan_source_name(survey, scan), rv_instant_label(rv_scan_middle(scan)).text,
              f->frequency_hz / 1e6, tones[f->tones]);
    rv_append(lines[2], sizeof *lines, "SNR %.1f, chance %s%.2g, delay %.3f ns", f->snr,
              f->false_probability < LEAST_CHANCE ? "< " : "",
              fmax(f->false_probability, LEAST_CHANCE), f->single_delay_s * 1e9);
    if (f->band < 0)
        rv_append(lines[2], sizeof *lines, " (multiband %.4f ns)", f->delay_s * 1e9);
    rv_append(lines[2], sizeof *lines, ", rate %.4g Hz", f->rate_hz);
    for (int i = 0; i < 3; i++)
        rv_plot_text(0.08, i ? 0.955 - 0.027 * i : 0.962, i ? 1 : 1.4, lines[i]);
}

static void draw_plane(const rv_portrait *page)
{
    const rv_plane_picture *plane = &page->plane;
    const rv_fringe *f = &page->fringe;
    double delays_us[RV_PICTURE_DELAYS], highest[RV_PICTURE_DELAYS] = {0};
    rv_plot_axis x = {plane->delays_s[0] * 1e6, plane->delays_s[1] * 1e6, "delay (microseconds)"};
    for (int i = 0; i < plane->n_delays; i++) {
        delays_us[i] = x.low + (i + 0.5) * (x.high - x.low) / plane->n_delays;
        for (int j = 0; j < plane->n_rates; j++)
            highest[i] = fmax(highest[i], plane->pixels[j * plane->n_delays + i]);
    }
    double peak_us = f->single_delay_s * 1e6, top = fmax(f->snr, 1);
    rv_plot_panel panel = {0.08, 0.48, 0.54,
                           0.87, x,    {plane->rates_hz[0], plane->rates_hz[1], "rate (Hz)"}};
    if (plane->n_rates == 1)
        panel.y = (rv_plot_axis){-1, 1, "rate (not searched)"};
    rv_plot_image(&panel, plane->pixels, plane->n_delays, plane->n_rates, top);
    rv_plot_points(&panel, 1, &peak_us, &f->rate_hz, RV_PLOT_RING);

    panel = (rv_plot_panel){0.57, 0.97, 0.54, 0.87, x, {0, 1.1 * top, "highest SNR at any rate"}};
    rv_plot_frame(&panel);
    rv_plot_points(&panel, plane->n_delays, delays_us, highest, RV_PLOT_LINE);
    rv_plot_points(&panel, 1, &peak_us, &f->snr, RV_PLOT_RING);
}

static void draw_trace(const rv_fringe *f, const rv_trace *trace, double left, double unit,
                       const char *label)
{
    double decade =
        f->amplitude > 0 && fabs(log10(f->amplitude)) > 2 ? floor(log10(f->amplitude)) : 0;
    char name[32] = "";
    rv_append(name, sizeof name, f->is_normalised ? "correlation" : "amplitude");
    if (decade != 0)
        rv_append(name, sizeof name, " / 1e%.0f", decade);
    double x[RV_MAX_PORTRAIT_POINTS], sizes[RV_MAX_PORTRAIT_POINTS], phases[RV_MAX_PORTRAIT_POINTS];
    for (int i = 0; i < trace->n_points; i++) {
        x[i] = trace->places[i] / unit;
        sizes[i] = cabs(trace->values[i]) / pow(10, decade);
        phases[i] = carg(trace->values[i]) * ERFA_DR2D;
    }
    double top = 1.1 * rv_plot_axis_around(sizes, trace->n_points, NULL).high;
    rv_plot_panel panel = {
        left,          left + 0.4, 0.27, 0.46, rv_plot_axis_around(x, trace->n_points, NULL),
        {0, top, name}};
    rv_plot_frame(&panel);
    rv_plot_points(&panel, trace->n_points, x, sizes, RV_PLOT_DOTS);

    panel = (rv_plot_panel){left, left + 0.4, 0.07, 0.26, panel.x, {-190, 190, "phase (degrees)"}};
    panel.x.label = label;
    rv_plot_frame(&panel);
    rv_plot_points(&panel, trace->n_points, x, phases, RV_PLOT_DOTS);
}

rv_status rv_pages_draw(const rv_pages *p, const rv_survey *survey, rv_outfile *file, rv_error *err)
{
    rv_plot plot;
    RV_TRY(rv_plot_open(&plot, file, err));
    for (const rv_portrait *page = p->pages; page < p->pages + p->n_pages; page++) {
        if (page > p->pages)
            rv_plot_new_page();
        draw_heading(survey, &page->fringe);
        draw_plane(page);
        draw_trace(&page->fringe, &page->spectrum, 0.08, 1e6, "frequency (MHz)");
        draw_trace(&page->fringe, &page->history, 0.57, 1, "time (s)");
    }
    return rv_plot_close(&plot, err);
}

void rv_pages_free(rv_pages *p)
{
    free(p->pages);
    free(p->chosen_pairs);
}
