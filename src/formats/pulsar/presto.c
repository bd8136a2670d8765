#include "formats/pulsar/presto.h"

#include "base/text.h"
#include "formats/lines.h"
#include "formats/pulsar/stretch.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    char ra[FLEN_CARD];
    double low_mhz, band_mhz, chan_mhz;
} inf_values;

static double number_in(const char *text)
{
    double value;
    return rv_parse_real(text, &value) ? value : NAN;
}

static void take_line(rv_spectra_facts *f, inf_values *v, const char *key, const char *value)
{
    if (strcasestr(key, "Telescope"))
        rv_copy_name(f->telescope, sizeof f->telescope, value);
    else if (strcasestr(key, "Object"))
        rv_copy_name(f->source, sizeof f->source, value);
    else if (strcasestr(key, "Right Ascension"))
        rv_copy_name(v->ra, sizeof v->ra, value);
    else if (strcasestr(key, "Declination"))
        rv_set_direction(f, v->ra, value);
    else if (strcasestr(key, "Epoch"))
        rv_set_start(f, number_in(value), 0);
    else if (strcasestr(key, "Width of each"))
        f->sample_s = number_in(value);
    else if (strcasestr(key, "Dispersion"))
        f->dm = number_in(value);
    else if (strcasestr(key, "low channel"))
        v->low_mhz = number_in(value);
    else if (strcasestr(key, "Total bandwidth"))
        v->band_mhz = number_in(value);
    else if (strcasestr(key, "Channel bandwidth"))
        v->chan_mhz = number_in(value);
}

static rv_status read_inf(rv_spectra_facts *f, const char *path, rv_error *err)
{
    inf_values v = {"", NAN, NAN, NAN};
    rv_lines lines;
    rv_status st = rv_lines_open(&lines, path, 1, err);
    while (st == RV_OK && rv_lines_next(&lines) && !strcasestr(lines.text, "additional notes")) {
        char *equals = strrchr(lines.text, '=');
        if (equals && *lines.text != '#') {
            *equals = '\0';
            take_line(f, &v, lines.text, rv_trim(equals + 1));
        }
    }
    f->top_hz = (v.low_mhz + v.band_mhz - v.chan_mhz) * 1e6;
    f->width_hz = v.band_mhz * 1e6;
    return rv_lines_close(&lines, st, err);
}

rv_status rv_presto_read(rv_stretch *s, const rv_file_window *file, rv_error *err)
{
    *s = (rv_stretch){file->path, "time series",   rv_no_spectra_facts(),
                      .bits = 32, .n_products = 1, .n_added = 1};
    s->facts.n_chans = 1;
    s->row_samples = s->facts.n_samples = file->size / (int64_t)sizeof(float);
    char *path = rv_format("%.*s.inf", (int)(strlen(file->path) - strlen(".dat")), file->path);
    if (!path)
        return rv_out_of_memory(err);
    rv_status st = access(path, F_OK) == 0
                       ? read_inf(&s->facts, path, err)
                       : rv_fail(err, RV_INPUT,
                                 "%s: %s is not there to describe it. Put that beside it; or if "
                                 "these are voltages, make a beam first with 'revis beam'.",
                                 file->path, path);
    rv_stretch described = *s;
    described.path = path;
    if (st == RV_OK)
        st = rv_stretch_check(&described, err);
    free(path);
    return st;
}

/* PRESTO reads the lines in this order, and their values from a fixed column. */
char *rv_presto_inf(const rv_spectra_facts *f, const char *stem, double dm)
{
    char *text = NULL,
         *names[] = {rv_printable(stem), rv_printable(f->telescope), rv_printable(f->source)};
    size_t size;
    rv_label ra, dec;
    rv_direction_labels(f->direction, &ra, &dec);
    FILE *out = names[0] && names[1] && names[2] ? open_memstream(&text, &size) : NULL;
    if (out) {
#define LINE(key, format, value) fprintf(out, " %-39s=  " format "\n", key, value)
        LINE("Data file name without suffix", "%s", names[0]);
        LINE("Telescope used", "%s", *names[1] ? names[1] : "Unknown");
        LINE("Instrument used", "%s", "Unknown");
        LINE("Object being observed", "%s", *names[2] ? names[2] : "Unknown");
        LINE("J2000 Right Ascension (hh:mm:ss.ssss)", "%s", ra.text);
        LINE("J2000 Declination     (dd:mm:ss.ssss)", "%s", dec.text + (*dec.text == '+'));
        LINE("Data observed by", "%s", "unset");
        LINE("Epoch of observation (MJD)", "%.15f", rv_or_zero(rv_mjd(f->start)));
        LINE("Barycentered?           (1 yes, 0 no)", "%d", 0);
        LINE("Number of bins in the time series", "%lld", (long long)f->n_samples);
        LINE("Width of each time series bin (sec)", "%.15g", f->sample_s);
        LINE("Any breaks in the data? (1 yes, 0 no)", "%d", 0);
        LINE("Type of observation (EM band)", "%s", "Radio");
        LINE("Beam diameter (arcsec)", "%d", 0);
        LINE("Dispersion measure (cm-3 pc)", "%.12g", dm);
        LINE("Central freq of low channel (MHz)", "%.12g",
             rv_or_zero(rv_spectra_hz(f, f->n_chans - 1) / 1e6));
        LINE("Total bandwidth (MHz)", "%.12g", rv_or_zero(f->n_chans * f->width_hz / 1e6));
        LINE("Number of channels", "%d", f->n_chans);
        LINE("Channel bandwidth (MHz)", "%.12g", rv_or_zero(f->width_hz / 1e6));
        LINE("Data analyzed by", "%s", "revis");
        fputs(" Any additional notes:\n\n", out);
        fclose(out);
    }
    for (int i = 0; i < 3; i++)
        free(names[i]);
    return text;
}
