#include "formats/difx/calc.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/difx/keys.h"
#include "formats/eop.h"
#include "formats/words.h"
#include "sky/model.h"

#include <erfam.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FILE_MIB = 64, MAX_KEYS = 1 << 20, MAX_SCAN_S = 1000000, MAX_START_S = 100000000 };

/* All of a file's keys, in the order of compare_keys(). */
typedef struct {
    const char *path;
    rv_difx_key *keys;
    int n_keys;
} calc;

static int compare_keys(const void *a, const void *b)
{
    const rv_difx_key *first = a, *second = b;
    int order = strcmp(first->pattern, second->pattern);
    for (int i = 0; i < 2 && order == 0; i++)
        order = RV_ORDER(first->index[i], second->index[i]);
    return order;
}

static rv_status keep_keys(calc *c, rv_lines *lines, rv_error *err)
{
    for (rv_difx_key key; rv_difx_next_key(lines, &key);) {
        if (c->n_keys == MAX_KEYS)
            return rv_fail_at(key.place, err, "more than %d keys. Split the job.", MAX_KEYS);
        if (!rv_grow(&c->keys, (size_t)c->n_keys, sizeof key) || !(key.value = strdup(key.value)))
            return rv_out_of_memory(err);
        c->keys[c->n_keys++] = key;
    }
    if (c->n_keys > 0)
        qsort(c->keys, (size_t)c->n_keys, sizeof *c->keys, compare_keys);
    return RV_OK;
}

static const rv_difx_key *find(const calc *c, const char *pattern, int i, int j)
{
    rv_difx_key wanted = {.index = {i, j}};
    rv_copy_name(wanted.pattern, sizeof wanted.pattern, pattern);
    return c->n_keys ? bsearch(&wanted, c->keys, (size_t)c->n_keys, sizeof wanted, compare_keys)
                     : NULL;
}

static rv_status need(const calc *c, const char *pattern, int i, int j, const rv_difx_key **key,
                      rv_error *err)
{
    if (!(*key = find(c, pattern, i, j)))
        return rv_fail(err, RV_INPUT,
                       "%s: it has no line '%s'. Name a complete .calc file from vex2difx.",
                       c->path, rv_difx_key_label(pattern, (int[]){i, j}).text);
    for (int k = (int)(*key - c->keys) - 1, end = k + 3; k < end && k < c->n_keys; k += 2)
        if (k >= 0 && compare_keys(&c->keys[k], *key) == 0 &&
            strcmp(c->keys[k].value, (*key)->value) != 0)
            return rv_fail_at((*key)->place, err,
                              "line %d gives this key another value. Remove one.",
                              c->keys[k].place.line);
    return RV_OK;
}

static rv_status get_integer(const calc *c, const char *pattern, int i, int low, int high,
                             int *value, rv_error *err)
{
    const rv_difx_key *key;
    RV_TRY(need(c, pattern, i, 0, &key, err));
    return rv_difx_integer(key, low, high, value, err);
}

/* Each of the things counted needs a line, which bounds what is allocated for them. */
static rv_status get_count(const calc *c, const char *pattern, int i, int low, int high, int *count,
                           rv_error *err)
{
    return get_integer(c, pattern, i, low, RV_MIN(high, RV_MAX(c->n_keys, RV_MAX_VLBI_STATIONS)),
                       count, err);
}

static rv_status get_real(const calc *c, const char *pattern, int i, double limit, double *value,
                          rv_error *err)
{
    const rv_difx_key *key;
    RV_TRY(need(c, pattern, i, 0, &key, err));
    if (!rv_parse_real(key->value, value) || fabs(*value) > limit)
        return rv_fail_at(key->place, err, "%s is '%.40s'. Give a number within +-%g.",
                          rv_difx_key_label(pattern, key->index).text, key->value, limit);
    return RV_OK;
}

static rv_status get_name(const calc *c, const char *pattern, int i, char *name, size_t size,
                          rv_error *err)
{
    const rv_difx_key *key;
    RV_TRY(need(c, pattern, i, 0, &key, err));
    return rv_difx_name(key, name, size, err);
}

static rv_status read_start(const calc *c, rv_instant *start, rv_error *err)
{
    static const struct {
        const char *pattern;
        int low, high;
    } parts[] = {{"START YEAR", 1981, 2290}, {"START MONTH", 1, 12},  {"START DAY", 1, 31},
                 {"START HOUR", 0, 23},      {"START MINUTE", 0, 59}, {"START SECOND", 0, 60}};
    int v[RV_COUNT(parts)];
    for (int i = 0; i < RV_COUNT(parts); i++)
        RV_TRY(get_integer(c, parts[i].pattern, 0, parts[i].low, parts[i].high, &v[i], err));
    if (!rv_gps_of_date(v[0], v[1], v[2], &start->gps_s))
        return rv_fail(err, RV_INPUT, "%s: there is no day %d-%02d-%02d. Correct START DAY.",
                       c->path, v[0], v[1], v[2]);
    start->gps_s += v[3] * 3600 + v[4] * 60 + v[5];
    return RV_OK;
}

static rv_status read_station(const calc *c, int i, rv_station *station, rv_error *err)
{
    static const char *const axes[] = {"TELESCOPE # X (M)", "TELESCOPE # Y (M)",
                                       "TELESCOPE # Z (M)"};
    const rv_difx_key *mount;
    RV_TRY(get_name(c, "TELESCOPE # NAME", i, station->code, sizeof station->code, err));
    RV_TRY(need(c, "TELESCOPE # MOUNT", i, 0, &mount, err));
    if (!rv_parse_mount(mount->value, &station->mount))
        return rv_fail_at(
            mount->place, err,
            "the mount '%.40s' is unknown. Give AZEL, EQUA, XYEW, XYNS, NASR or NASL.",
            mount->value);
    RV_TRY(get_real(c, "TELESCOPE # OFFSET (M)", i, RV_MAX_AXIS_OFFSET_M, &station->axis_offset_m,
                    err));
    for (int axis = 0; axis < 3; axis++)
        RV_TRY(get_real(c, axes[axis], i, 1e7, &station->itrf_m[axis], err));
    if (!rv_is_on_earth(station->itrf_m))
        return rv_fail(
            err, RV_INPUT,
            "%s: station %s is not on the Earth's surface. Give geocentric X, Y and Z in "
            "metres.",
            c->path, station->code);
    return RV_OK;
}

static rv_status read_target(const calc *c, int i, rv_target *target, rv_error *err)
{
    RV_TRY(get_name(c, "SOURCE # NAME", i, target->name, sizeof target->name, err));
    RV_TRY(get_real(c, "SOURCE # RA", i, 6.2832, &target->direction.ra_rad, err));
    return get_real(c, "SOURCE # DEC", i, 1.5708, &target->direction.dec_rad, err);
}

static rv_status read_scan(const calc *c, int i, rv_difx_job *job, rv_error *err)
{
    const rv_experiment *e = &job->experiment;
    rv_scan *scan = &e->scans[i];
    rv_phase_centres *centres = &job->centres[i];
    int start_s, length_s;
    RV_TRY(get_name(c, "SCAN # IDENTIFIER", i, scan->name, sizeof scan->name, err));
    RV_TRY(get_integer(c, "SCAN # START (S)", i, 0, MAX_START_S, &start_s, err));
    RV_TRY(get_integer(c, "SCAN # DUR (S)", i, 0, MAX_SCAN_S, &length_s, err));
    RV_TRY(get_integer(c, "SCAN # POINTING SRC", i, 0, e->n_targets - 1, &scan->target, err));
    RV_TRY(get_count(c, "SCAN # NUM PHS CTRS", i, 1, MAX_KEYS, &centres->n_targets, err));
    scan->start = rv_instant_plus(job->start, start_s);
    scan->mode = -1;
    scan->stations = calloc((size_t)e->n_stations, sizeof *scan->stations);
    centres->targets = calloc((size_t)centres->n_targets, sizeof *centres->targets);
    if (!scan->stations || !centres->targets)
        return rv_out_of_memory(err);
    for (; scan->n_stations < e->n_stations; scan->n_stations++)
        scan->stations[scan->n_stations] = (rv_attendance){scan->n_stations, 0, length_s};
    for (int j = 0; j < centres->n_targets; j++) {
        const rv_difx_key *key;
        RV_TRY(need(c, "SCAN # PHS CTR #", i, j, &key, err));
        RV_TRY(rv_difx_integer(key, 0, e->n_targets - 1, &centres->targets[j], err));
    }
    return RV_OK;
}

static rv_status read_eop(const calc *c, rv_eop_table *table, rv_error *err)
{
    int n_rows = 0;
    if (find(c, "NUM EOPS", 0, 0))
        RV_TRY(get_count(c, "NUM EOPS", 0, 0, MAX_KEYS, &n_rows, err));
    for (int i = 0; i < n_rows; i++) {
        rv_eop row = {0};
        const rv_difx_key *key;
        RV_TRY(need(c, "EOP # UT1_UTC (SEC)", i, 0, &key, err));
        RV_TRY(get_real(c, key->pattern, i, 2, &row.ut1_utc_s, err));
        RV_TRY(get_real(c, "EOP # TIME (MJD)", i, 150000, &row.mjd, err));
        RV_TRY(get_real(c, "EOP # XPOLE (ARCSEC)", i, 2, &row.x_pole_rad, err));
        RV_TRY(get_real(c, "EOP # YPOLE (ARCSEC)", i, 2, &row.y_pole_rad, err));
        row.x_pole_rad *= ERFA_DAS2R;
        row.y_pole_rad *= ERFA_DAS2R;
        RV_TRY(rv_eop_add(table, row, key->place, err));
    }
    rv_eop_sort(table);
    return RV_OK;
}

static rv_status read_job(const calc *c, rv_difx_job *job, rv_error *err)
{
    rv_experiment *e = &job->experiment;
    const rv_difx_key *key = find(c, "NUM SPACECRAFT", 0, 0);
    if (key && strtod(key->value, NULL) != 0)
        return rv_fail_at(key->place, err, "the built-in model has no spacecraft. Use difxcalc.");
    if ((key = find(c, "OBSCODE", 0, 0)))
        rv_copy_name(e->name, sizeof e->name, key->value);
    int n_stations, n_targets, n_scans;
    RV_TRY(read_start(c, &job->start, err));
    RV_TRY(get_count(c, "NUM TELESCOPES", 0, 1, RV_MAX_VLBI_STATIONS, &n_stations, err));
    RV_TRY(get_count(c, "NUM SOURCES", 0, 1, RV_MAX_SCANS, &n_targets, err));
    RV_TRY(get_count(c, "NUM SCANS", 0, 1, RV_MAX_SCANS, &n_scans, err));
    e->stations = calloc((size_t)n_stations, sizeof *e->stations);
    e->targets = calloc((size_t)n_targets, sizeof *e->targets);
    e->scans = calloc((size_t)n_scans, sizeof *e->scans);
    job->centres = calloc((size_t)n_scans, sizeof *job->centres);
    if (!e->stations || !e->targets || !e->scans || !job->centres)
        return rv_out_of_memory(err);
    for (; e->n_stations < n_stations; e->n_stations++)
        RV_TRY(read_station(c, e->n_stations, &e->stations[e->n_stations], err));
    for (; e->n_targets < n_targets; e->n_targets++)
        RV_TRY(read_target(c, e->n_targets, &e->targets[e->n_targets], err));
    while (e->n_scans < n_scans)
        RV_TRY(read_scan(c, e->n_scans++, job, err));
    return read_eop(c, &e->eop, err);
}

rv_status rv_calc_read(rv_difx_job *job, const char *path, rv_error *err)
{
    *job = (rv_difx_job){.experiment.path = path};
    calc c = {.path = path};
    rv_lines lines;
    rv_status st = rv_lines_open(&lines, path, MAX_FILE_MIB, err);
    if (st == RV_OK)
        st = keep_keys(&c, &lines, err);
    if ((st = rv_lines_close(&lines, st, err)) == RV_OK)
        st = read_job(&c, job, err);
    for (int i = 0; i < c.n_keys; i++)
        free(c.keys[i].value);
    free(c.keys);
    return st;
}

void rv_difx_job_free(rv_difx_job *job)
{
    for (int i = 0; job->centres && i < job->experiment.n_scans; i++)
        free(job->centres[i].targets);
    free(job->centres);
    rv_experiment_free(&job->experiment);
}
