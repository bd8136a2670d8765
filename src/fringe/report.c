/* The results as JSON. */
#include "fringe/fringe.h"

#include <erfam.h>

static json_t *utc(rv_instant t)
{
    return t.gps_s ? json_string(rv_instant_label(t).text) : json_null();
}

double rv_fringe_coherence(const rv_fringe *fringe)
{
    return fringe->snr < fringe->incoherent_snr ? fringe->snr / fringe->incoherent_snr : 1;
}

json_t *rv_fringe_json(const rv_survey *survey, const rv_fringe *f)
{
    static const char *const treatments[] = {"none", "harmless", "notched", "bounded"};
    const rv_fringe_scan *scan = &survey->scans[f->scan];
    json_t *object = json_pack(
        "{s[oo] so* ss so so so sb so so so so so sb so si so so so so ss ss sf}", "baseline",
        rv_json_text(survey->antennas[f->antennas[0]].name),
        rv_json_text(survey->antennas[f->antennas[1]].name), "band",
        f->band < 0 ? NULL : json_integer(survey->bands[f->band].id), "pol",
        rv_product_name(survey->products[f->product]), "delay_s", rv_json_real(f->delay_s),
        "rate_hz", rv_json_real(f->rate_hz), "snr", rv_json_real(f->snr), "detected", f->detected,
        "delay_error_s", rv_json_real(f->delay_error_s), "rate_error_hz",
        rv_json_real(f->rate_error_hz), "significance", rv_json_real(f->significance),
        "false_probability", rv_json_real(f->false_probability), "amplitude",
        rv_json_real(f->amplitude), "normalised", f->is_normalised, "phase_deg",
        rv_json_real(f->phase_rad * ERFA_DR2D), "scan", scan->number, "source",
        rv_json_text(rv_scan_source_name(survey, scan)), "time_utc", utc(rv_scan_middle(scan)),
        "duration_s",
        rv_json_real((scan->last_jd - scan->first_jd) * ERFA_DAYSEC + scan->integration_s),
        "frequency_hz", rv_json_real(f->frequency_hz), "noise",
        f->has_thermal_noise ? "thermal" : "scatter", "tones", treatments[f->tones],
        "notched_fraction", f->notched);
    if (f->band < 0)
        json_object_update_new(
            object, json_pack("{si so so so sb so so}", "n_bands", f->n_bands,
                              "single_band_delay_s", rv_json_real(f->single_delay_s),
                              "single_band_delay_error_s", rv_json_real(f->single_error_s),
                              "ambiguity_s", rv_json_real(f->ambiguity_s), "unambiguous",
                              f->is_unambiguous, "incoherent_snr", rv_json_real(f->incoherent_snr),
                              "coherence", rv_json_real(rv_fringe_coherence(f))));
    return object;
}

rv_named_clock rv_clock_solution_named(const rv_survey *survey, const rv_clock_solution *solution)
{
    rv_named_clock named = {.clock = solution->clock};
    snprintf(named.code, sizeof named.code, "%s", survey->antennas[solution->antenna].name);
    return named;
}

static json_t *clock_json(const rv_survey *survey, const rv_clock_solution *c)
{
    rv_named_clock named = rv_clock_solution_named(survey, c);
    return json_pack("{so so so so so so so so so}", "station", rv_json_text(named.code),
                     "offset_s", rv_json_real(c->clock.offset_s), "rate",
                     rv_json_real(c->clock.rate), "epoch_utc", utc(c->clock.epoch),
                     "offset_error_s", rv_json_real(c->offset_error_s), "rate_error",
                     rv_json_real(c->rate_error), "residual_offset_s", rv_json_real(c->residual_s),
                     "residual_rate", rv_json_real(c->residual_rate), "option",
                     rv_json_text(rv_clock_as_text(&named).text));
}

json_t *rv_fringe_summary_json(const rv_fringe_results *r, const rv_fringe_options *options)
{
    json_t *clocks = json_array();
    for (int i = 0; i < r->n_clocks; i++)
        json_array_append_new(clocks, clock_json(&r->survey, &r->clocks[i]));
    return json_pack(
        "{ss ss so so sf so so si so}", "program", "revis", "version", RV_VERSION, "command",
        rv_json_command(options->command), "input", rv_json_text(options->path),
        "false_probability", options->false_probability, "reference",
        r->n_clocks ? rv_json_text(r->survey.antennas[r->clocks->antenna].name) : json_null(),
        "reduced_chi_square", rv_json_real(r->reduced_chi_square), "n_multiband_delays",
        r->n_multiband_delays, "clocks", clocks);
}
