#include "formats/pulsar/stretch.h"

#include "sky/dispersion.h"

#include <erfa.h>
#include <math.h>

rv_spectra_facts rv_no_spectra_facts(void)
{
    return (rv_spectra_facts){.direction = {NAN, NAN},
                              .itrs_m = {NAN, NAN, NAN},
                              .start.second = NAN,
                              .sample_s = NAN,
                              .top_hz = NAN,
                              .width_hz = NAN};
}

void rv_set_start(rv_spectra_facts *facts, double mjd, double seconds)
{
    if (mjd >= 0 && mjd < 1e6 && fabs(seconds) < 1e9)
        facts->start = (rv_day_time){(int)mjd, (mjd - floor(mjd)) * 86400 + seconds};
}

void rv_set_direction(rv_spectra_facts *facts, const char *ra, const char *dec)
{
    char both[2 * FLEN_CARD];
    rv_direction d;
    snprintf(both, sizeof both, "%.80s,%.80s", ra, dec);
    if (rv_parse_direction("", both, &d.ra_rad, &d.dec_rad, &(rv_error){""}) == RV_OK)
        facts->direction = d;
}

void rv_direction_labels(rv_direction direction, rv_label *ra, rv_label *dec)
{
    bool is_known = isfinite(direction.ra_rad + direction.dec_rad);
    char sign;
    int parts[4];
    eraA2tf(4, is_known ? eraAnp(direction.ra_rad) : 0, &sign, parts);
    snprintf(ra->text, sizeof ra->text, "%02d:%02d:%02d.%04d", parts[0] % 24, parts[1], parts[2],
             parts[3]);
    eraA2af(3, is_known ? direction.dec_rad : 0, &sign, parts);
    snprintf(dec->text, sizeof dec->text, "%c%02d:%02d:%02d.%03d", sign, parts[0], parts[1],
             parts[2], parts[3]);
}

static const char *fault_of(const rv_stretch *s)
{
    const rv_spectra_facts *f = &s->facts;
    if (f->n_chans < 1 || f->n_chans > RV_MAX_SPECTRA_CHANS)
        return "it does not have 1 to 65536 channels";
    if (s->bits < 1 || s->bits > 32 || s->bits & (s->bits - 1))
        return "its samples are not of 1, 2, 4, 8, 16 or 32 bits";
    if (s->n_products < 1 || s->n_products > 4)
        return "it does not have 1 to 4 polarisation products";
    if (f->n_chans * s->n_products * s->bits % 8)
        return "a spectrum is not a whole number of bytes";
    if (!(f->sample_s >= 1e-9 && f->sample_s <= 1e4))
        return "it gives no sample time from 1 ns to 10000 s";
    if (f->n_chans > 1 &&
        !(f->width_hz >= 1e-3 && f->top_hz <= 1e13 && rv_spectra_hz(f, f->n_chans - 1) >= 1e3))
        return "its channels have no width, or do not all lie above 1 kHz";
    return fabs(f->dm) <= RV_MAX_DM ? NULL : "its DM is out of range";
}

rv_status rv_stretch_check(const rv_stretch *s, rv_error *err)
{
    const char *fault = fault_of(s);
    return fault ? rv_fail(err, RV_INPUT, "%s: %s. Mend its header, or fetch it again.", s->path,
                           fault)
                 : RV_OK;
}
