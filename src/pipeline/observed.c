#include "pipeline/observed.h"

#include "pipeline/job.h"

#include <erfam.h>
#include <math.h>

rv_status rv_observed_open(rv_spectra *spectra, const rv_inputs *inputs,
                           const rv_spectra_options *options, rv_notes *notes, rv_error *err)
{
    RV_TRY(rv_spectra_open(spectra, inputs, notes, err));
    if (options->rfi.subtracts_zero_dm && spectra->facts.n_chans == 1)
        return rv_fail(err, RV_USAGE,
                       "%s: --zero-dm would leave nothing of one channel. Leave it out.",
                       spectra->name);
    return rv_spectra_select(spectra, options->start, options->duration_s, err);
}

json_t *rv_observed_json(const rv_spectra_facts *f, const rv_inputs *inputs, char **command)
{
    json_t *record = rv_program_record(command, inputs);
    rv_instant start;
    bool is_dated = !isnan(f->start.second) && rv_instant_of_day_time(f->start, &start);
    json_object_update_new(
        record,
        json_pack("{so so so so so so sf si so so}", "source", rv_json_text(f->source), "ra_deg",
                  rv_json_real(f->direction.ra_rad * ERFA_DR2D), "dec_deg",
                  rv_json_real(f->direction.dec_rad * ERFA_DR2D), "start_utc",
                  is_dated ? json_string(rv_instant_label(start).text) : json_null(), "start_mjd",
                  rv_json_real(rv_mjd(f->start)), "epoch_mjd",
                  rv_json_real(rv_mjd(f->start) + rv_spectra_duration_s(f) / 2 / 86400),
                  "duration_s", rv_spectra_duration_s(f), "n_channels", f->n_chans, "reference_hz",
                  rv_json_real(f->top_hz), "freq_res_hz", rv_json_real(f->width_hz)));
    return record;
}

rv_status rv_observed_check_rfi(const json_t *rfi, const char *name, rv_notes *notes, rv_error *err)
{
    double lost = json_number_value(json_object_get(rfi, "lost_fraction"));
    double clipped = json_number_value(json_object_get(rfi, "clipped_fraction"));
    double masked = json_number_value(json_object_get(rfi, "masked_fraction"));
    if (lost + clipped + masked > 1 - 1e-9)
        return rv_fail(
            err, RV_INPUT,
            "%s: every sample is constant, missing or masked. Check the file, and --mask.", name);
    if (lost + clipped + masked > 0.3 || clipped > 0.01)
        rv_note(notes, RV_WARNING,
                "%s: %.3g%% of it is masked, %.3g%% clipped and %.3g%% missing. If a bright pulsar "
                "did that, give --no-auto-mask and --clip none.",
                name, 100 * masked, 100 * clipped, 100 * lost);
    return RV_OK;
}
