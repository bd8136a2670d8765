#include "formats/difx/pcal.h"

#include "base/text.h"

#include <ctype.h>

enum { UNIX_EPOCH_MJD = 40587, DAY_S = 86400 };

typedef struct {
    char text[RV_MAX_CODE + 1];
} code;

/* In capitals, as DiFX has them, and as one word that is safe in a file's name. */
static code code_of(const char *station)
{
    code c = {""};
    for (int i = 0; i < RV_MAX_CODE && station[i]; i++)
        c.text[i] = (char)(isalnum((unsigned char)station[i]) ? toupper(station[i]) : '_');
    return c;
}

static int day_of(rv_instant t, int *second)
{
    int64_t unix_s = rv_unix_of_gps(t.gps_s);
    *second = (int)(unix_s % DAY_S);
    return (int)(UNIX_EPOCH_MJD + unix_s / DAY_S);
}

char *rv_pcal_path(const char *beside, rv_instant start, const char *station)
{
    int second, mjd = day_of(start, &second);
    return rv_format("%.*sPCAL_%05d_%06d_%s", (int)(rv_base_name(beside) - beside), beside, mjd,
                     second, code_of(station).text);
}

void rv_pcal_put_header(FILE *text, rv_instant start, const char *station)
{
    int second, mjd = day_of(start, &second);
    fprintf(text,
            "# Phase-cal tones from revis " RV_VERSION "\n# File version = 1\n# Start MJD = %d\n"
            "# Start seconds = %d\n# Telescope name = %s\n",
            mjd, second, code_of(station).text);
}

void rv_pcal_start_line(FILE *text, const char *station, rv_instant middle, double length_s,
                        int stream, int n_bands, int n_slots)
{
    int second, mjd = day_of(middle, &second);
    fprintf(text, "%s %.11f %.11f %d %d %d", code_of(station).text,
            mjd + (second + middle.fraction_s) / DAY_S, length_s / DAY_S, stream, n_bands, n_slots);
}

void rv_pcal_put_band(FILE *text, const rv_tone *tones, int n_tones, int n_slots, char pol,
                      bool is_lower)
{
    for (int i = 0; i < n_slots; i++) {
        const rv_tone *tone = i < n_tones ? &tones[is_lower ? n_tones - 1 - i : i] : NULL;
        if (tone)
            fprintf(text, " %.14g %c %12.5e %12.5e", tone->hz / 1e6, pol, tone->re, tone->im);
        else
            fputs(" -1 0 0 0", text);
    }
}
