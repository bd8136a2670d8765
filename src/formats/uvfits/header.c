#include "formats/uvfits/header.h"

#include "base/arith.h"
#include "formats/rows.h"

#include <math.h>

enum { FIRST_DATE = 3, MAX_PARAMETERS = 9 };

/* CASA knows only the code 256 a + b, and prefers it to ANTENNA1 and ANTENNA2. So larger arrays
 * get those two and no BASELINE. Difmap and others want no SOURCE where there is only one. */
static const char *const coded[] = {"UU",   "VV",     "WW",       "DATE",
                                    "DATE", "INTTIM", "BASELINE", "SOURCE"};
static const char *const paired[MAX_PARAMETERS] = {
    "UU", "VV", "WW", "DATE", "DATE", "INTTIM", "ANTENNA1", "ANTENNA2", "SUBARRAY"};

static bool is_coded(const rv_axes *axes)
{
    return axes->n_antennas <= RV_AIPS_CODED_ANTENNAS;
}

int rv_uvfits_n_parameters(const rv_output *output)
{
    return is_coded(output->axes) ? RV_COUNT(coded) - (rv_output_n_sources(output) == 1)
                                  : RV_COUNT(paired);
}

void rv_uvfits_parameters(const rv_aspect *aspect, int a, int b, uint32_t *out)
{
    const rv_axes *axes = aspect->output->axes;
    for (int i = 0; i < 3; i++)
        *out++ = rv_float_word((float)(aspect->places_m[a][i] * (1 / RV_LIGHT_M_S) -
                                       aspect->places_m[b][i] * (1 / RV_LIGHT_M_S)));
    /* The first part is coarse enough for readers to add the midnight to it without rounding. */
    float coarse_days = (float)(floor(aspect->days * 0x1p24) * 0x1p-24);
    *out++ = rv_float_word(coarse_days);
    *out++ = rv_float_word((float)(aspect->days - coarse_days));
    *out++ = rv_float_word((float)rv_axes_integration_s(axes));
    if (is_coded(axes)) {
        *out++ = rv_float_word((float)(256 * (a + 1) + b + 1));
        if (rv_output_n_sources(aspect->output) > 1)
            *out = rv_float_word((float)(aspect->source + 1));
    } else {
        *out++ = rv_float_word((float)(a + 1));
        *out++ = rv_float_word((float)(b + 1));
        *out = rv_float_word(1);
    }
}

static void put_structure(rv_fits *fits, const rv_output *output, const rv_aips_window *window,
                          int64_t n_rows, const rv_aips_source *source)
{
    const rv_axes *axes = output->axes;
    const rv_aips_axis all[] = {
        {"COMPLEX", 3, 1, 1, 1},
        {"STOKES", axes->obs->n_pols * axes->obs->n_pols, rv_array_first_product(axes), -1, 1},
        {"FREQ", window->n_chans / window->n_ifs, window->first_hz, window->width_hz, 1},
        {"IF", axes->vlbi ? window->n_ifs : 0, 1, 1, 1},
        {"RA", 1, source->ra, 1, 1},
        {"DEC", 1, source->dec, 1, 1},
    };
    long lengths[1 + RV_COUNT(all)] = {0};
    int n_axes = 1, n_parameters = rv_uvfits_n_parameters(output);
    for (int i = 0; i < RV_COUNT(all); i++)
        if (all[i].length > 0)
            lengths[n_axes++] = all[i].length;
    fits_write_grphdr(fits->file, true, FLOAT_IMG, n_axes, lengths, n_parameters, n_rows, true,
                      &fits->status);
    for (int i = 0, index = 2; i < RV_COUNT(all); i++) {
        if (all[i].length > 0) {
            rv_aips_put_axis(fits, index, &all[i]);
            rv_fits_set_real(fits, rv_fits_key("CROTA", index++).text, 0, NULL);
        }
    }
    const char *const *names = is_coded(axes) ? coded : paired;
    for (int i = 0; i < n_parameters; i++) {
        rv_fits_set_short_text(fits, rv_fits_key("PTYPE", i + 1).text, names[i]);
        rv_fits_set_real(fits, rv_fits_key("PSCAL", i + 1).text, 1, NULL);
        rv_fits_set_real(fits, rv_fits_key("PZERO", i + 1).text,
                         i == FIRST_DATE ? rv_reference_day(output).midnight_jd : 0, NULL);
    }
}

char *rv_uvfits_primary_header(const rv_output *output, const rv_aips_window *window,
                               const rv_part *part, int64_t n_rows, const rv_tally *tally,
                               size_t *size)
{
    const rv_obs *obs = output->axes->obs;
    rv_fits fits;
    rv_fits_create(&fits);
    bool has_one_source = rv_output_n_sources(output) == 1, overlap = rv_scans_overlap(output);
    rv_aips_source source = has_one_source ? rv_aips_source_of(output, 0) : (rv_aips_source){0};
    put_structure(&fits, output, window, n_rows, &source);
    rv_fits_set_real(&fits, "BSCALE", 1, NULL);
    rv_fits_set_real(&fits, "BZERO", 0, NULL);
    rv_fits_set_short_text(&fits, "BUNIT", "UNCALIB");
    rv_fits_set_short_text(&fits, "OBJECT",
                           has_one_source ? rv_output_source(output, 0).name : "MULTI");
    rv_fits_set_short_text(&fits, "TELESCOP", obs->telescope);
    rv_fits_set_short_text(&fits, "INSTRUME", obs->telescope);
    if (output->axes->vlbi)
        rv_fits_set_short_text(&fits, "OBSERVER", output->axes->vlbi->experiment);
    rv_fits_set_short_text(&fits, "DATE-OBS", rv_reference_day(output).text);
    rv_fits_set_short_text(&fits, "ORIGIN", "revis " RV_VERSION);
    rv_fits_set_real(&fits, "OBSRA", source.ra, "[deg]");
    rv_fits_set_real(&fits, "OBSDEC", source.dec, "[deg]");
    rv_fits_set_real(&fits, "EPOCH", 2000, NULL);
    rv_fits_set_short_text(&fits, "RADESYS", "ICRS");
    rv_fits_set_short_text(&fits, "PHSFRAME",
                           "icrs"); /* pyuvdata knows frames only in lower case */
    rv_fits_set_short_text(&fits, "SPECSYS", "TOPOCENT");
    if (!overlap)
        rv_fits_set_short_text(&fits, "BLTORDER", "time, baseline");
    rv_aips_put_grid(&fits, output, window);
    rv_fits_set_losses(&fits, tally);
    rv_fits_reserve_primary_sums(&fits, 1 + (output->axes->vlbi != NULL) + !has_one_source);
    fits_write_history(fits.file, overlap ? "AIPS   SORT ORDER = 'T*'" : "AIPS   SORT ORDER = 'TB'",
                       &fits.status);
    fits_write_history(fits.file, "AIPS WTSCAL = 1.0", &fits.status);
    json_t *record = rv_part_record(output, part);
    rv_fits_add_history(&fits, record);
    json_decref(record);
    char *header = rv_fits_header_bytes(&fits, size);
    rv_fits_free(&fits);
    return header;
}
