#include "formats/pulsar/candidates.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/lines.h"
#include "formats/words.h"
#include "sky/dispersion.h"
#include "sky/geometry.h"

#include <ctype.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

enum { MOST_FIELDS = 32, FIELD_BYTES = 48, MOST_MIB = 64 };

typedef enum {
    SECONDS,
    MILLISECONDS,
    HERTZ,
    DM,
    PDOT,
    FDOT,
    ACCEL,
    EPOCH,
    PULSE_TIME,
    N_COLUMNS
} column;

/* Without anything but their letters and digits. */
static const char *const titles[N_COLUMNS] = {" p p0 period ps p0s periods ",
                                              " pms p0ms periodms ",
                                              " f f0 freq frequency fhz f0hz freqhz frequencyhz ",
                                              " dm dmpccm3 ",
                                              " pdot p1 pd pdotss ",
                                              " fdot f1 fd fdothzs ",
                                              " acc accel acceleration accms2 accelms2 ",
                                              " epoch pepoch epochmjd ",
                                              " times "};

bool rv_parse_period(const char *text, const char *implied, double *period_s)
{
    double hz;
    if (rv_parse_signed(text, RV_SECONDS, implied, period_s))
        return true;
    if (rv_parse_quantity("", text, RV_HERTZ, &hz, &(rv_error){""}) != RV_OK &&
        !(implied && strcmp(implied, "Hz") == 0 && rv_parse_real(text, &hz)))
        return false;
    *period_s = 1 / hz;
    return true;
}

double rv_pdot_of(double period_s, double accel_m_s2)
{
    return period_s * accel_m_s2 / RV_LIGHT_M_S;
}

rv_status rv_candidates_add(rv_candidate_list *list, rv_candidate c, rv_error *err)
{
    if (!(c.pulsar.period_s >= 1e-9 && c.pulsar.period_s <= 1e6 && fabs(c.pulsar.pdot) <= 1) ||
        c.pulsar.dm < 0 || c.pulsar.dm > RV_MAX_DM || c.epoch_mjd < 0 || c.epoch_mjd > 1e6)
        return rv_fail(err, RV_USAGE,
                       "a candidate's period is from 1 ns to 1e6 s, its DM from 0 to 1e5, its pdot "
                       "within 1, and its epoch an MJD. Check the order of its numbers.");
    if (list->count == RV_MAX_CANDIDATES)
        return rv_fail(err, RV_USAGE, "at most %d candidates are folded at once. Split the list.",
                       RV_MAX_CANDIDATES);
    if (!rv_grow(&list->candidates, (size_t)list->count, sizeof c))
        return rv_out_of_memory(err);
    list->candidates[list->count++] = c;
    return RV_OK;
}

static double number_at(const json_t *object, const char *key, double otherwise)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : otherwise;
}

static rv_status take_json(rv_candidate_list *list, const json_t *all, const char *path,
                           rv_error *err)
{
    const json_t *array = json_is_array(all) ? all : json_object_get(all, "periodic");
    array = array ? array : json_object_get(all, "candidates");
    if (!json_is_array(array))
        return rv_fail(
            err, RV_INPUT,
            "%s: it has no \"periodic\" or \"candidates\". Give the JSON of 'revis search'.", path);
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *c = json_array_get(array, i);
        double period_s = number_at(c, "period_s", NAN);
        rv_pulsar pulsar = {
            period_s, number_at(c, "pdot", rv_pdot_of(period_s, number_at(c, "accel_m_s2", 0))),
            number_at(c, "dm", NAN)};
        rv_status st =
            rv_candidates_add(list, (rv_candidate){pulsar, number_at(all, "epoch_mjd", NAN)}, err);
        if (st == RV_USAGE) {
            const rv_error cause = *err;
            return rv_fail(err, RV_INPUT, "%s, candidate %zu: %.1000s", path, i + 1, cause.text);
        }
        RV_TRY(st);
    }
    return RV_OK;
}

/* Leaves the file at its JSON, or else at its start. */
static bool holds_json(FILE *file)
{
    char start[64] = "";
    start[fread(start, 1, sizeof start - 1, file)] = '\0';
    size_t at = strspn(start, "\xef\xbb\xbf \t\r\n");
    bool holds = start[at] == '{' || start[at] == '[';
    fseek(file, holds ? (long)at : 0, SEEK_SET);
    return holds;
}

static rv_status read_json(rv_candidate_list *list, rv_lines *lines, rv_error *err)
{
    json_error_t why;
    json_t *all = json_loadf(lines->file, 0, &why);
    rv_status st = all ? take_json(list, all, lines->place.path, err)
                       : rv_fail_at(((rv_place){lines->place.path, why.line}), err,
                                    "%s. Write it again with 'revis search --json'.", why.text);
    json_decref(all);
    return st;
}

typedef struct {
    char fields[MOST_FIELDS][FIELD_BYTES];
    int count;
} row;

/* A unit joins the field before it. False if there are too many. */
static bool split_row(row *r, char *text)
{
    const char *fields[MOST_FIELDS];
    int n = rv_split_fields(text, fields, MOST_FIELDS);
    r->count = 0;
    for (int i = 0; i < RV_MIN(n, MOST_FIELDS); i++) {
        bool is_unit =
            r->count > 0 && (strchr("([", *fields[i]) || strpbrk(fields[i], ")]") ||
                             rv_word_row(fields[i], (const char *[]){" s ms us hz "}, 1) == 0);
        r->count += !is_unit;
        if (!is_unit)
            *r->fields[r->count - 1] = '\0';
        rv_append(r->fields[r->count - 1], FIELD_BYTES, "%s", fields[i]);
    }
    return n <= MOST_FIELDS;
}

/* Where each column is, counting from 1; and how many fields a row has, or 0 without titles. */
typedef struct {
    int places[N_COLUMNS], count;
    bool is_comment; /* and so perhaps no titles at all */
    bool says_seconds;
} layout;

static bool has_period(const layout *l)
{
    return l->places[SECONDS] || l->places[MILLISECONDS] || l->places[HERTZ];
}

static bool has_number(const row *r)
{
    for (int i = 0; i < r->count; i++)
        if (isdigit((unsigned char)r->fields[i][strspn(r->fields[i], "+-.")]))
            return true;
    return false;
}

static layout layout_of(const row *r, bool is_comment)
{
    layout l = {.count = r->count, .is_comment = is_comment};
    for (int i = r->count - 1; i >= 0; i--) {
        char plain[FIELD_BYTES] = "", *end = plain;
        for (const char *c = r->fields[i]; *c; c++)
            if (isalnum((unsigned char)*c))
                *end++ = *c;
        int which = rv_word_row(plain, titles, N_COLUMNS);
        if (which >= 0)
            l.places[which] = i + 1;
        l.says_seconds |= which == SECONDS && tolower((unsigned char)end[-1]) == 's';
    }
    return l;
}

static bool names_small_unit(const char *text)
{
    for (const char *c = text; *c; c++)
        if ((c == text || !isalpha((unsigned char)c[-1])) && strchr("mMuU", *c) &&
            tolower((unsigned char)c[1]) == 's' && !isalpha((unsigned char)c[2]) &&
            (strchr("mM", *c) || (c > text && strchr("([_", c[-1]))))
            return true;
    return false;
}

/* With `doubts_unit`, a bare period is not taken for seconds unless its title says so. */
static rv_status take_row(rv_candidate_list *list, const row *r, layout l, bool doubts_unit,
                          rv_error *err)
{
    static const char *const units[] = {[SECONDS] = "s", [MILLISECONDS] = "ms", [HERTZ] = "Hz"};
    double values[N_COLUMNS] = {[DM] = NAN, [EPOCH] = NAN}, period_s = NAN;
    if (l.count != r->count && l.count > 0 && !l.is_comment)
        return rv_fail(err, RV_USAGE, "it has %d fields under %d titles. Give one for each.",
                       r->count, l.count);
    if (l.count != r->count) {
        int n_names = !rv_parse_period(r->fields[0], "s", &period_s), n = r->count - n_names;
        if (n < 1 || n > 3)
            return rv_fail(
                err, RV_USAGE,
                "expected [NAME] PERIOD DM [PDOT], with decimal points. For other columns, "
                "put a row of titles first, such as \"period_ms dm accel\".");
        l = (layout){.places = {[SECONDS] = n_names + 1,
                                [DM] = n > 1 ? n_names + 2 : 0,
                                [PDOT] = n > 2 ? n_names + 3 : 0}};
    }
    if (doubts_unit && l.places[SECONDS] && !l.says_seconds &&
        rv_parse_real(r->fields[l.places[SECONDS] - 1], &period_s))
        return rv_fail(err, RV_USAGE,
                       "a line above speaks of ms or us, so this period's unit is in doubt. Write "
                       "it as in 33.4ms, or title its column period_ms or period_s.");
    for (int which = EPOCH; which >= 0; which--) {
        const char *field = r->fields[RV_MAX(l.places[which] - 1, 0)];
        if (l.places[which] && !(which <= HERTZ ? rv_parse_period(field, units[which], &period_s)
                                                : rv_parse_real(field, &values[which])))
            return rv_fail(err, RV_USAGE, "'%s' is not a %s. Mend it, or start the line with #.",
                           field, which <= HERTZ ? "period" : "number");
    }
    double pdot = l.places[PDOT]      ? values[PDOT]
                  : values[FDOT] != 0 ? -values[FDOT] * period_s * period_s
                                      : rv_pdot_of(period_s, values[ACCEL]);
    return rv_candidates_add(list, (rv_candidate){{period_s, pdot, values[DM]}, values[EPOCH]},
                             err);
}

/* Rows under the titles of a search's single pulses are passed over. */
static rv_status read_lines(rv_candidate_list *list, rv_lines *lines, rv_error *err)
{
    layout l = {0};
    int n_before = list->count;
    bool doubts_unit = false;
    while (rv_lines_next(lines)) {
        row r;
        bool names_unit = names_small_unit(lines->text),
             is_comment = *lines->text && rv_find_comment(lines->text) == lines->text,
             fits = split_row(&r, lines->text + (is_comment ? strspn(lines->text, "#") : 0));
        doubts_unit |= names_unit && !has_number(&r) && list->count == n_before;
        layout titled = layout_of(&r, is_comment);
        if (!has_number(&r) &&
            (has_period(&titled) || (titled.places[PULSE_TIME] && !is_comment)) &&
            (!is_comment || list->count == n_before) &&
            !(is_comment && l.count > 0 && !l.is_comment))
            l = titled;
        if (is_comment || !has_number(&r) || (l.count > 0 && !has_period(&l)))
            continue;
        rv_status st =
            fits ? take_row(list, &r, l, doubts_unit, err)
                 : rv_fail(err, RV_USAGE, "it has over %d fields. Keep only those that are needed.",
                           MOST_FIELDS);
        RV_TRY(st == RV_USAGE ? rv_fail_at(lines->place, err, "%s", err->text) : st);
    }
    return list->count > n_before || l.count > 0 || lines->is_binary
               ? RV_OK
               : rv_fail(err, RV_INPUT,
                         "%s: it lists no candidates. Give lines such as \"33.4ms 56.7\".",
                         lines->place.path);
}

rv_status rv_candidates_read(rv_candidate_list *list, const char *path, rv_error *err)
{
    rv_lines lines;
    rv_status st = rv_lines_open(&lines, path, MOST_MIB, err);
    lines.comment = '#';
    if (st == RV_OK)
        st = (holds_json(lines.file) ? read_json : read_lines)(list, &lines, err);
    return rv_lines_close(&lines, st, err);
}
