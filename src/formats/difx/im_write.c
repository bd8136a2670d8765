#include "formats/difx/calc.h"

#include "formats/difx/keys.h"
#include "sky/model.h"

#include <ctype.h>
#include <stdarg.h>

typedef struct {
    const rv_difx_job *job;
    const rv_station *stations[RV_MAX_VLBI_STATIONS];
    int n_stations;
    FILE *stream;
    bool (*progress)(double fraction_done);
    int n_written, n_scans;
} writer;

/* DiFX takes a value from column 21, or from just after a colon that lies further on. */
static void put(const writer *w, const char *pattern, int i, int j, const char *format, ...)
    RV_PRINTF(5, 6);

static void put(const writer *w, const char *pattern, int i, int j, const char *format, ...)
{
    int length = fprintf(w->stream, "%s:", rv_difx_key_label(pattern, (int[]){i, j}).text);
    fprintf(w->stream, "%*s", length >= 0 && length < 20 ? 20 - length : 0, "");
    va_list args;
    va_start(args, format);
    vfprintf(w->stream, format, args);
    va_end(args);
    fputc('\n', w->stream);
}

static void put_header(const writer *w)
{
    struct tm utc = rv_calendar(w->job->start.gps_s);
    put(w, "CALC SERVER", 0, 0, "revis-%s", RV_VERSION);
    put(w, "CALC PROGRAM", 0, 0, "-1");
    put(w, "CALC VERSION", 0, 0, "-1");
    put(w, "START YEAR", 0, 0, "%d", utc.tm_year + 1900);
    put(w, "START MONTH", 0, 0, "%d", utc.tm_mon + 1);
    put(w, "START DAY", 0, 0, "%d", utc.tm_mday);
    put(w, "START HOUR", 0, 0, "%d", utc.tm_hour);
    put(w, "START MINUTE", 0, 0, "%d", utc.tm_min);
    put(w, "START SECOND", 0, 0, "%d", utc.tm_sec);
    put(w, "POLYNOMIAL ORDER", 0, 0, "%d", RV_MODEL_ORDER);
    put(w, "INTERVAL (SECS)", 0, 0, "%d", RV_MODEL_INTERVAL_S);
    put(w, "ABERRATION CORR", 0, 0, "EXACT");
    put(w, "NUM TELESCOPES", 0, 0, "%d", w->n_stations);
    for (int s = 0; s < w->n_stations; s++) {
        /* DiFX makes capitals of a schedule's codes, and wants those of a .calc as they are. */
        char code[RV_MAX_CODE + 1];
        for (size_t i = 0; i < sizeof code; i++)
            code[i] = (char)(w->job->centres ? w->stations[s]->code[i]
                                             : toupper((unsigned char)w->stations[s]->code[i]));
        put(w, "TELESCOPE # NAME", s, 0, "%s", code);
    }
    put(w, "NUM SCANS", 0, 0, "%d", w->n_scans);
}

static void put_poly(const writer *w, int centre, int station, const rv_delay_poly *poly)
{
    for (int q = 0; q < RV_N_POLY_QUANTITIES; q++) {
        char pattern[32], terms[32 * (RV_MODEL_ORDER + 1)];
        snprintf(pattern, sizeof pattern, "SRC # ANT # %s", rv_im_quantities[q].name);
        for (int i = 0, at = 0; i <= RV_MODEL_ORDER; i++)
            at += snprintf(terms + at, 32, "%s% .16e", i ? "\t" : "",
                           poly->terms[q][i] * rv_im_quantities[q].scale);
        put(w, pattern, centre, station, "%s", terms);
    }
}

static void put_interval(const writer *w, rv_instant start, int pointing,
                         const rv_phase_centres *centres)
{
    const rv_experiment *e = &w->job->experiment;
    rv_delay_poly polys[RV_MAX_VLBI_STATIONS];
    for (int c = 0, before = -1; c <= centres->n_targets; c++) {
        int target = c == 0 ? pointing : centres->targets[c - 1];
        for (int s = 0; s < w->n_stations; s++) {
            if (c == 0 || target != before)
                polys[s] =
                    rv_model_poly(w->stations[s], e->targets[target].direction, &e->eop, start);
            put_poly(w, c, s, &polys[s]);
        }
        before = target;
    }
}

static rv_instant next_interval(rv_instant t)
{
    rv_delay_poly poly = rv_model_interval(t);
    return rv_instant_plus(poly.start, poly.length_s);
}

/* False if told to stop. */
static bool put_scan(const writer *w, int index)
{
    const rv_experiment *e = &w->job->experiment;
    const rv_scan *scan = &e->scans[index];
    int n = w->n_written, target = scan->target, n_polys = 1;
    rv_phase_centres centres =
        w->job->centres ? w->job->centres[index] : (rv_phase_centres){&target, 1};
    put(w, "SCAN # POINTING SRC", n, 0, "%s", e->targets[target].name);
    put(w, "SCAN # NUM PHS CTRS", n, 0, "%d", centres.n_targets);
    for (int c = 0; c < centres.n_targets; c++)
        put(w, "SCAN # PHS CTR # SRC", n, c, "%s", e->targets[centres.targets[c]].name);

    /* One more than the scan needs, as in DiFX's own: its last integration may run past the end. */
    rv_instant t = rv_model_interval(scan->start).start;
    rv_instant end = rv_instant_plus(scan->start, rv_scan_length_s(scan));
    for (rv_instant each = t; rv_seconds_from(each, end) >= 0; each = next_interval(each))
        n_polys++;
    put(w, "SCAN # NUM POLY", n, 0, "%d", n_polys);
    for (int p = 0; p < n_polys && !ferror(w->stream); p++, t = next_interval(t)) {
        rv_day_time utc = rv_day_time_of(t);
        put(w, "SCAN # POLY # MJD", n, p, "%d", utc.mjd);
        put(w, "SCAN # POLY # SEC", n, p, "%d", (int)utc.second);
        put_interval(w, t, target, &centres);
        if (!w->progress((n + (p + 1.0) / n_polys) / w->n_scans))
            return false;
    }
    return true;
}

rv_status rv_im_write(rv_outfile *file, const rv_difx_job *job, const bool *has_scan,
                      const bool *has_station, bool (*progress)(double fraction_done),
                      rv_error *err)
{
    const rv_experiment *e = &job->experiment;
    writer w = {.job = job, .progress = progress, .stream = fopen(file->partial_path, "r+e")};
    if (!w.stream)
        return rv_outfile_failed(file, err);
    for (int s = 0; s < e->n_stations; s++)
        if (has_station[s])
            w.stations[w.n_stations++] = &e->stations[s];
    for (int i = 0; i < e->n_scans; i++)
        w.n_scans += has_scan[i];
    put_header(&w);
    bool goes_on = true;
    for (int i = 0; i < e->n_scans && goes_on && !ferror(w.stream); i++)
        if (has_scan[i]) {
            goes_on = put_scan(&w, i);
            w.n_written++;
        }
    bool has_failed = ferror(w.stream);
    if (fclose(w.stream) != 0 || has_failed)
        return rv_outfile_failed(file, err);
    return goes_on ? RV_OK : rv_fail(err, RV_STOPPED, "stopped by a signal. Nothing was written.");
}
