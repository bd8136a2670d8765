#include "formats/difx/pcal.h"

#include "base/text.h"

#include <ctype.h>
#include <erfam.h>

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

char *rv_pcal_path(const char *beside, rv_instant start, const char *station)
{
    rv_day_time utc = rv_day_time_of((rv_instant){start.gps_s, 0});
    return rv_format("%.*sPCAL_%05d_%06d_%s", (int)(rv_base_name(beside) - beside), beside, utc.mjd,
                     (int)utc.second, code_of(station).text);
}

void rv_pcal_put_header(FILE *text, rv_instant start, const char *station)
{
    rv_day_time utc = rv_day_time_of((rv_instant){start.gps_s, 0});
    fprintf(text,
            "# Phase-cal tones from revis " RV_VERSION "\n# File version = 1\n# Start MJD = %d\n"
            "# Start seconds = %d\n# Telescope name = %s\n",
            utc.mjd, (int)utc.second, code_of(station).text);
}

void rv_pcal_start_line(FILE *text, const char *station, rv_instant middle, double length_s,
                        int stream, int n_bands, int n_slots)
{
    rv_day_time utc = rv_day_time_of(middle);
    fprintf(text, "%s %.11f %.11f %d %d %d", code_of(station).text,
            utc.mjd + utc.second / ERFA_DAYSEC, length_s / ERFA_DAYSEC, stream, n_bands, n_slots);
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
