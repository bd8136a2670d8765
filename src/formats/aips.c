#include "formats/aips.h"

#include "base/arith.h"

#include <erfa.h>
#include <erfam.h>
#include <math.h>
#include <string.h>

rv_aips_window rv_aips_all_bands(const rv_axes *axes)
{
    return (rv_aips_window){0, axes->n_bands * axes->n_chans, rv_axes_chan_centre_hz(axes, 0, 0),
                            rv_axes_chan_natives(axes, 0) * axes->native_width_hz, axes->n_bands};
}

double rv_aips_if_offset_hz(const rv_axes *axes, const rv_aips_window *window, int index)
{
    int chan = window->first_chan + index * (window->n_chans / window->n_ifs);
    return rv_axes_chan_centre_hz(axes, chan / axes->n_chans, chan % axes->n_chans) -
           window->first_hz;
}

rv_status rv_aips_check(const char *format, const char *path, bool is_phased, bool raw,
                        bool is_double, rv_error *err)
{
    const char *lack = NULL;
    if (!is_phased && raw)
        lack = "holds only phased data, and --raw sums are not. Give --phase-centre in its place";
    else if (!is_phased)
        lack = "holds only phased data. Give --phase-centre RA,DEC or zenith";
    else if (is_double)
        lack = "is written in single precision. Leave out --precision";
    return lack ? rv_fail(err, RV_USAGE, "%s: %s %s, or write a .uvh5 file.", path, format, lack)
                : RV_OK;
}

bool rv_aips_is_phased(const rv_output *output)
{
    return output->axes->vlbi || (output->centre && !output->axes->obs->sky_remedy);
}

rv_aips_name rv_aips_name_of(const char *name, int number, int most)
{
    rv_aips_name out = {.is_cut = strlen(name) > (size_t)most};
    char ending[16] = "";
    if (out.is_cut)
        snprintf(ending, sizeof ending, "~%d", number);
    snprintf(out.text, sizeof out.text, "%.*s%s", most - (int)strlen(ending), name, ending);
    for (char *c = out.text; *c; c++)
        if (*c < ' ' || *c > '~')
            *c = '?';
    return out;
}

rv_aips_source rv_aips_source_of(const rv_output *output, int source)
{
    const rv_axes *axes = output->axes;
    rv_target target = rv_output_source(output, source);
    rv_aips_source out = {.name = rv_aips_name_of(target.name, source + 1, RV_AIPS_SOURCE_CHARS)};
    if (isnan(target.direction.ra_rad))
        return out;
    rv_tracker tracker = {rv_array_site(axes), axes->obs->dut1_s, .source = target.direction};
    rv_frame frame = rv_track(&tracker, rv_axes_start(axes, 0));
    out.ra = eraAnp(target.direction.ra_rad) * ERFA_DR2D;
    out.dec = target.direction.dec_rad * ERFA_DR2D;
    out.apparent_ra = frame.apparent_ra_rad * ERFA_DR2D;
    out.apparent_dec = frame.apparent_dec_rad * ERFA_DR2D;
    return out;
}

void rv_aips_note_cut_sources(const rv_output *output, const char *format, rv_notes *notes)
{
    for (int i = 0; i < rv_output_n_sources(output); i++) {
        rv_target target = rv_output_source(output, i);
        rv_aips_name name = rv_aips_name_of(target.name, i + 1, RV_AIPS_SOURCE_CHARS);
        if (name.is_cut)
            rv_note(notes, RV_WARNING, "%s has %d characters for a source's name, so '%s' is '%s'.",
                    format, RV_AIPS_SOURCE_CHARS, target.name, name.text);
    }
}

static void geocentric_site(const rv_axes *axes, double itrs_m[3])
{
    rv_site site = rv_array_site(axes);
    eraGd2gc(ERFA_WGS84, site.longitude_rad, site.latitude_rad, site.height_m, itrs_m);
}

void rv_aips_geocentric(const rv_axes *axes, int antenna, double itrs_m[3])
{
    rv_site site = rv_array_site(axes);
    double enu_m[3], site_m[3];
    rv_array_position(axes, antenna, enu_m);
    rv_enu_to_itrs(&site, enu_m, itrs_m);
    geocentric_site(axes, site_m);
    eraPpp(site_m, itrs_m, itrs_m);
}

void rv_aips_put_grid(rv_fits *fits, const rv_output *output, const rv_aips_window *window)
{
    const rv_axes *axes = output->axes;
    rv_instant start = rv_axes_start(axes, 0);
    rv_fits_set_integer(fits, "STARTGPS", start.gps_s, "[s] GPS time of the start");
    rv_fits_set_real(fits, "STARTFRC", start.fraction_s, "[s] after STARTGPS");
    rv_fits_set_integer(fits, "NSPECTRA", axes->n_spectra, "in an integration");
    rv_fits_set_integer(fits, "NAVERAGE", axes->average, "native channels in one");
    rv_fits_set_integer(fits, "RAWSUMS", output->raw, NULL);
    if (axes->obs->sky_remedy)
        rv_fits_set_integer(fits, "PLACEHLD", 1, "positions or frequencies are placeholders");
    const rv_heap_grid *heaps = &axes->obs->heaps;
    if (heaps->sample_ticks) {
        int band = axes->bands[window->first_chan / axes->n_chans];
        rv_fits_set_integer(
            fits, "ADCSTAMP",
            heaps->origin_ticks + rv_axes_samples(axes, 0).first * heaps->sample_ticks, NULL);
        rv_fits_set_integer(fits, "ADCSTEP", axes->n_spectra * heaps->sample_ticks, NULL);
        rv_fits_set_integer(
            fits, "FENGCHAN",
            axes->obs->bands[band].id + window->first_chan % axes->n_chans * axes->average, NULL);
    }
    if (axes->obs->id)
        rv_fits_set_integer(fits, "OBSID", axes->obs->id, NULL);
}

void rv_aips_put_array(rv_fits *fits, const rv_output *output, bool is_geocentric,
                       double reference_hz)
{
    const rv_axes *axes = output->axes;
    rv_day day = rv_reference_day(output);
    double centre_m[3] = {0}, tai_s = 0;
    if (!is_geocentric)
        geocentric_site(axes, centre_m);
    eraDat(day.year, day.month, day.day, 0, &tai_s);
    double dut1_s = isnan(axes->obs->dut1_s) ? 0 : axes->obs->dut1_s;
    const double *pole_rad = axes->vlbi ? axes->vlbi->pole_rad : (double[2]){0};

    rv_fits_set_real(fits, "ARRAYX", centre_m[0], "[m]");
    rv_fits_set_real(fits, "ARRAYY", centre_m[1], "[m]");
    rv_fits_set_real(fits, "ARRAYZ", centre_m[2], "[m]");
    rv_fits_set_real(fits, "GSTIA0", eraGst00b(day.midnight_jd, dut1_s / ERFA_DAYSEC) * ERFA_DR2D,
                     "[deg] at 0 h on RDATE");
    rv_fits_set_real(fits, "DEGPDY", RV_EARTH_RAD_S * ERFA_DAYSEC * ERFA_DR2D, "[deg/d]");
    rv_fits_set_real(fits, "FREQ", reference_hz, "[Hz]");
    rv_fits_set_short_text(fits, "RDATE", day.text);
    rv_fits_set_real(fits, "POLARX", pole_rad[0] * ERFA_DR2AS,
                     axes->vlbi ? "[arcsec]" : "polar motion is not modelled");
    rv_fits_set_real(fits, "POLARY", pole_rad[1] * ERFA_DR2AS, NULL);
    rv_fits_set_real(fits, "UT1UTC", dut1_s, "[s]");
    rv_fits_set_real(fits, "DATUTC", 0, "[s]");
    rv_fits_set_real(fits, "IATUTC", tai_s, "[s]");
    rv_fits_set_short_text(fits, "TIMSYS", "UTC");  /* as AIPS spells it */
    rv_fits_set_short_text(fits, "TIMESYS", "UTC"); /* as its memo does */
    rv_fits_set_short_text(fits, "ARRNAM", axes->obs->telescope);
}

void rv_aips_put_feeds(rv_fits *fits, const rv_axes *axes, int antenna, int n_angles)
{
    for (int pol = 0; pol < 2; pol++) {
        rv_receptor feed = rv_array_feed(axes, antenna, pol);
        rv_fits_put_text(fits, pol ? "POLTYB" : "POLTYA", antenna, (char[2]){feed.letter});
        for (int i = 0; i < n_angles; i++)
            rv_fits_put_numbers(fits, pol ? "POLAB" : "POLAA", antenna, i, 1,
                                &(double){feed.angle_rad * ERFA_DR2D});
    }
}

void rv_aips_put_frequencies(rv_fits *fits, const rv_fits_column columns[5], const rv_axes *axes,
                             const rv_aips_window *window)
{
    fits_insert_rows(fits->file, 0, 1, &fits->status);
    rv_fits_put_number(fits, columns[0].name, 0, 1);
    for (int i = 0; i < window->n_ifs; i++) {
        double cells[] = {rv_aips_if_offset_hz(axes, window, i), window->width_hz,
                          window->width_hz * window->n_chans / window->n_ifs, 1};
        for (int cell = 0; cell < RV_COUNT(cells); cell++)
            rv_fits_put_numbers(fits, columns[1 + cell].name, 0, i, 1, &cells[cell]);
    }
}

void rv_aips_put_sources(rv_fits *fits, const char *number_column, const rv_output *output)
{
    fits_insert_rows(fits->file, 0, rv_output_n_sources(output), &fits->status);
    for (int i = 0; i < rv_output_n_sources(output); i++) {
        rv_aips_source source = rv_aips_source_of(output, i);
        rv_fits_put_number(fits, number_column, i, i + 1);
        rv_fits_put_text(fits, "SOURCE", i, source.name.text);
        rv_fits_put_text(fits, "CALCODE", i, " ");
        rv_fits_put_number(fits, "RAEPO", i, source.ra);
        rv_fits_put_number(fits, "DECEPO", i, source.dec);
        rv_fits_put_number(fits, "EPOCH", i, 2000);
        rv_fits_put_number(fits, "RAAPP", i, source.apparent_ra);
        rv_fits_put_number(fits, "DECAPP", i, source.apparent_dec);
    }
}

void rv_aips_put_axis(rv_fits *fits, int index, const rv_aips_axis *axis)
{
    rv_fits_set_short_text(fits, rv_fits_key("CTYPE", index).text, axis->type);
    rv_fits_set_real(fits, rv_fits_key("CRVAL", index).text, axis->value, NULL);
    rv_fits_set_real(fits, rv_fits_key("CDELT", index).text, axis->step, NULL);
    rv_fits_set_real(fits, rv_fits_key("CRPIX", index).text, axis->pixel, NULL);
}
