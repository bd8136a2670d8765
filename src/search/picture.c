/* One page: the strongest hits as dots, and a ring on each of the best candidates. */
#include "search/search.h"

#include "base/arith.h"
#include "base/text.h"
#include "plot/plot.h"

#include <math.h>

enum { MOST_DOTS = 4000, MOST_RINGS = 20 };

static const char DM_LABEL[] = "DM (pc/cm3)";

typedef enum { TIME, DM, STRENGTH, PERIOD } quantity;

static double value_of(const rv_search_plan *plan, const rv_hit *hit, quantity which)
{
    switch (which) {
    case TIME: return rv_pulse_time_s(plan, hit);
    case DM: return plan->trials[hit->trial].dm;
    case STRENGTH: return hit->strength;
    default: return -log10(hit->tone.hz);
    }
}

static rv_plot_axis axis_of(const rv_search_plan *plan, const rv_hits *hits, quantity which,
                            const char *label)
{
    const rv_spectra_facts *f = &plan->spectra.facts;
    double ends[][2] = {
        [TIME] = {0, rv_spectra_duration_s(f)},
        [DM] = {plan->trials->dm, plan->trials[plan->n_trials - 1].dm},
        [STRENGTH] = {hits->least,
                      fmax(hits->count ? 1.05 * hits->hits->strength : 0, hits->least + 2)},
        [PERIOD] = {log10(2 * f->sample_s), log10(rv_spectra_duration_s(f) / 8)}};
    return rv_plot_axis_around(ends[which], 2, label);
}

static void draw(const rv_search_plan *plan, const rv_hits *hits, const rv_finds *finds,
                 rv_plot_panel panel, quantity across, quantity up)
{
    double x[MOST_DOTS], y[MOST_DOTS];
    panel.x = axis_of(plan, hits, across, panel.x.label);
    panel.y = axis_of(plan, hits, up, panel.y.label);
    for (int is_ring = 0; is_ring < 2; is_ring++) {
        int n = is_ring ? RV_MIN(finds->count, MOST_RINGS) : (int)RV_MIN(hits->count, MOST_DOTS);
        for (int i = 0; i < n; i++) {
            x[i] = value_of(plan, is_ring ? &finds->finds[i].best : &hits->hits[i], across);
            y[i] = value_of(plan, is_ring ? &finds->finds[i].best : &hits->hits[i], up);
        }
        if (n > 0)
            rv_plot_points(&panel, n, x, y, is_ring ? RV_PLOT_RING : RV_PLOT_DOTS);
    }
    rv_plot_frame(&panel);
}

static void draw_pulses(const rv_search_plan *plan, const rv_search_results *r, double bottom,
                        double top)
{
    char title[200] = "";
    rv_append(title, sizeof title, "Single pulses: %d", r->pulses.count);
    if (r->pulses.count > 0) {
        const rv_hit *best = &r->pulses.finds->best;
        rv_append(title, sizeof title, ". The best has S/N %.1f, at %.4f s and DM %.2f.",
                  best->strength, value_of(plan, best, TIME), value_of(plan, best, DM));
    }
    rv_plot_text(0.08, top + 0.02, 1, title);
    draw(plan, &r->pulse_hits, &r->pulses,
         (rv_plot_panel){0.08, 0.64, bottom, top, .x.label = "Time (s)", .y.label = DM_LABEL}, TIME,
         DM);
    draw(plan, &r->pulse_hits, &r->pulses,
         (rv_plot_panel){0.73, 0.97, bottom, top, .x.label = DM_LABEL, .y.label = "S/N"}, DM,
         STRENGTH);
}

static void draw_periods(const rv_search_plan *plan, const rv_search_results *r, double bottom,
                         double top)
{
    char title[200] = "";
    rv_append(title, sizeof title, "Periods: %d", r->tones.count);
    if (r->tones.count > 0) {
        const rv_hit *best = &r->tones.finds->best;
        rv_append(title, sizeof title, ". The best has %.1f sigma, at %.6f ms and DM %.2f.",
                  best->strength, 1e3 / best->tone.hz, value_of(plan, best, DM));
    }
    rv_plot_text(0.08, top + 0.02, 1, title);
    draw(plan, &r->tone_hits, &r->tones,
         (rv_plot_panel){0.08, 0.64, bottom, top, .x.label = "log10 period (s)",
                         .y.label = DM_LABEL},
         PERIOD, DM);
    draw(plan, &r->tone_hits, &r->tones,
         (rv_plot_panel){0.73, 0.97, bottom, top, .x.label = DM_LABEL, .y.label = "Sigma"}, DM,
         STRENGTH);
}

/* A search that was made alone has the whole page. */
rv_status rv_search_picture(const rv_search_plan *plan, const rv_search_results *r,
                            rv_outfile *file, rv_error *err)
{
    const double bottom = 0.085, top = 0.9;
    char title[400] = "";
    rv_plot plot;
    RV_TRY(rv_plot_open(&plot, file, err));
    rv_append(title, sizeof title, "%s%s%s", rv_base_name(plan->spectra.name),
              plan->finds_pulses ? "" : " (single pulses not searched)",
              plan->finds_periodic ? "" : " (periods not searched)");
    rv_plot_text(0.08, 0.965, 1.2, title);
    if (plan->finds_pulses)
        draw_pulses(plan, r, plan->finds_periodic ? 0.56 : bottom, top);
    if (plan->finds_periodic)
        draw_periods(plan, r, bottom, plan->finds_pulses ? 0.425 : top);
    return rv_plot_close(&plot, err);
}
