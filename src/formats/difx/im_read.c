#include "formats/difx/im.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/difx/keys.h"
#include "obs/experiment.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FILE_MIB = 2047, MAX_POLYS = 1 << 20, DAY_S = 86400, NAME_BYTES = 48 };
static const unsigned NEEDED =
    1 << RV_POLY_DELAY_S | 1 << RV_POLY_U_M | 1 << RV_POLY_V_M | 1 << RV_POLY_W_M;

typedef struct {
    rv_delay_poly poly;
    int station, source, line;
    unsigned given; /* a bit for each quantity */
} record;

struct rv_im {
    const char *path;
    char stations[RV_MAX_VLBI_STATIONS][NAME_BYTES];
    char (*sources)[NAME_BYTES]; /* of each scan in turn: where it points, then its phase centres */
    record *records;             /* by station and start */
    int n_sources, n_records;
};

typedef struct {
    rv_im *im;
    int order, interval_s, mjd;
    int first_source;           /* of the scan in hand */
    int scans_left, polys_left; /* as the file promised */
    rv_delay_poly poly;         /* in hand; its length is 0 until its time is known */
    int first_record;           /* of that */
} reader;

static rv_status out_of_place(const rv_difx_key *key, rv_error *err)
{
    return rv_fail_at(key->place, err,
                      "%s does not follow from the lines before it. Make the model again.",
                      rv_difx_key_label(key->pattern, key->index).text);
}

static rv_status add_source(reader *r, const rv_difx_key *key, int number, rv_error *err)
{
    rv_im *im = r->im;
    if (number != im->n_sources - r->first_source || im->n_sources == MAX_POLYS)
        return out_of_place(key, err);
    if (!rv_grow(&im->sources, (size_t)im->n_sources, NAME_BYTES))
        return rv_out_of_memory(err);
    return rv_difx_name(key, im->sources[im->n_sources++], NAME_BYTES, err);
}

static rv_status start_poly(reader *r, const rv_difx_key *key, rv_error *err)
{
    int second;
    rv_instant end;
    RV_TRY(rv_difx_integer(key, 0, 2 * DAY_S, &second, err));
    int end_s = second + r->interval_s;
    if (r->order == 0 || r->interval_s == 0 ||
        !rv_instant_of_day_time((rv_day_time){r->mjd + second / DAY_S, second % DAY_S},
                                &r->poly.start) ||
        !rv_instant_of_day_time((rv_day_time){r->mjd + end_s / DAY_S, end_s % DAY_S}, &end))
        return out_of_place(key, err);
    r->poly.length_s = rv_seconds_from(r->poly.start, end);
    r->first_record = r->im->n_records;
    r->polys_left--;
    r->mjd = 0;
    return RV_OK;
}

/* The record that a "SRC c ANT a" line belongs to. Those of one record stand together. */
static rv_status find_record(reader *r, const rv_difx_key *key, record **found, rv_error *err)
{
    rv_im *im = r->im;
    int source = r->first_source + key->index[0], station = key->index[1];
    if (r->poly.length_s == 0 || source >= im->n_sources || station >= RV_MAX_VLBI_STATIONS ||
        !*im->stations[station])
        return out_of_place(key, err);
    *found = im->n_records > r->first_record ? &im->records[im->n_records - 1] : NULL;
    if (*found && (*found)->source == source && (*found)->station == station)
        return RV_OK;
    if (im->n_records == MAX_POLYS)
        return rv_fail_at(key->place, err, "more than %d polynomials. Split the job.", MAX_POLYS);
    if (!rv_grow(&im->records, (size_t)im->n_records, sizeof **found))
        return rv_out_of_memory(err);
    *found = &im->records[im->n_records++];
    **found = (record){r->poly, station, source, key->place.line, 0};
    return RV_OK;
}

static rv_status read_terms(reader *r, const rv_difx_key *key, int quantity, rv_error *err)
{
    record *into = NULL;
    RV_TRY(find_record(r, key, &into, err));
    if (into->given & 1U << quantity)
        return out_of_place(key, err);
    into->given |= 1U << quantity;
    char *text = key->value, *end;
    int n = 0;
    for (; n <= r->order; n++, text = end) {
        double term = strtod(text, &end);
        /* CALC may leave the angles undefined. */
        if (end == text || !strchr(" \t", *end) || (!isfinite(term) && NEEDED & 1U << quantity))
            break;
        into->poly.terms[quantity][n] =
            isfinite(term) ? term / rv_im_quantities[quantity].scale : 0;
    }
    if (n <= r->order || *text)
        return rv_fail_at(key->place, err,
                          "expected %d numbers, for a polynomial of order %d. Copy or make the "
                          "model again.",
                          r->order + 1, r->order);
    return RV_OK;
}

static rv_status take_key(reader *r, const rv_difx_key *key, rv_error *err)
{
    static const char prefix[] = "SRC # ANT # ";
    if (strncmp(key->pattern, prefix, strlen(prefix)) == 0) {
        for (int q = 0; q < RV_N_POLY_QUANTITIES; q++)
            if (strcasecmp(key->pattern + strlen(prefix), rv_im_quantities[q].name) == 0)
                return read_terms(r, key, q, err);
    } else if (rv_difx_key_is(key, "POLYNOMIAL ORDER")) {
        return rv_difx_integer(key, 1, RV_MAX_POLY_TERMS - 1, &r->order, err);
    } else if (rv_difx_key_is(key, "INTERVAL (SECS)")) {
        return r->interval_s ? out_of_place(key, err)
                             : rv_difx_integer(key, 1, DAY_S, &r->interval_s, err);
    } else if (rv_difx_key_is(key, "TELESCOPE # NAME")) {
        if (key->index[0] >= RV_MAX_VLBI_STATIONS)
            return rv_fail_at(key->place, err, "more than %d stations. Split the job.",
                              RV_MAX_VLBI_STATIONS);
        return rv_difx_name(key, r->im->stations[key->index[0]], NAME_BYTES, err);
    } else if (rv_difx_key_is(key, "NUM SCANS")) {
        return rv_difx_integer(key, 0, RV_MAX_SCANS, &r->scans_left, err);
    } else if (rv_difx_key_is(key, "SCAN # POINTING SRC")) {
        r->first_source = r->im->n_sources;
        r->poly.length_s = 0;
        r->scans_left--;
        return add_source(r, key, 0, err);
    } else if (rv_difx_key_is(key, "SCAN # PHS CTR # SRC")) {
        return add_source(r, key, key->index[1] + 1, err);
    } else if (rv_difx_key_is(key, "SCAN # NUM POLY")) {
        return rv_difx_integer(key, 0, MAX_POLYS, &r->polys_left, err);
    } else if (rv_difx_key_is(key, "SCAN # POLY # MJD")) {
        r->poly.length_s = 0;
        return rv_difx_integer(key, 44245, 150000, &r->mjd, err);
    } else if (rv_difx_key_is(key, "SCAN # POLY # SEC")) {
        return start_poly(r, key, err);
    }
    return RV_OK;
}

/* Of records for one time, the later in the file comes first: a phase centre before the pointing
 * centre of the same name. */
static int compare_records(const void *a, const void *b)
{
    const record *first = a, *second = b;
    int order = RV_ORDER(first->station, second->station);
    order = order ? order : RV_ORDER(first->poly.start.gps_s, second->poly.start.gps_s);
    return order ? order : RV_ORDER(second->line, first->line);
}

rv_status rv_im_read(rv_im **out, const char *path, rv_error *err)
{
    rv_im *im = *out = calloc(1, sizeof *im);
    if (!im)
        return rv_out_of_memory(err);
    im->path = path;
    reader r = {.im = im};
    rv_lines lines;
    rv_difx_key key;
    rv_status st = rv_lines_open(&lines, path, MAX_FILE_MIB, err);
    while (st == RV_OK && rv_difx_next_key(&lines, &key))
        st = take_key(&r, &key, err);
    RV_TRY(rv_lines_close(&lines, st, err));
    if (im->n_records == 0)
        return rv_fail(err, RV_INPUT,
                       "%s: it holds no delay polynomials. Name a .im file from DiFX or from "
                       "'revis delays'.",
                       path);
    for (int i = 0; i < im->n_records; i++)
        if ((im->records[i].given & NEEDED) != NEEDED)
            return rv_fail_at(
                ((rv_place){path, im->records[i].line}), err,
                "this polynomial lacks DELAY, U, V or W. Copy or make the model again.");
    if (r.scans_left > 0 || r.polys_left > 0)
        return rv_fail_at(
            lines.place, err,
            "the file ends before its last polynomial. Copy or make the model again.");
    qsort(im->records, (size_t)im->n_records, sizeof *im->records, compare_records);
    return RV_OK;
}

typedef struct {
    const rv_im *im;
    const record *begin, *end; /* the station's that touch the times */
    rv_instant first, last;
} query;

static query find_records(const rv_im *im, int station, rv_instant first, rv_instant last)
{
    int low = 0, high = im->n_records;
    while (low < high) {
        int middle = (low + high) / 2;
        const record *r = &im->records[middle];
        if (r->station < station ||
            (r->station == station && rv_seconds_from(r->poly.start, first) > r->poly.length_s))
            low = middle + 1;
        else
            high = middle;
    }
    while (high < im->n_records && im->records[high].station == station &&
           rv_seconds_from(im->records[high].poly.start, last) >= 0)
        high++;
    return (query){im, im->records + low, im->records + high, first, last};
}

/* Whether the source's polynomials cover the times; `*reached` is how far they do. With `track`,
 * which has room for them, they are copied. */
static bool follow(const query *q, const char *source, rv_instant *reached, rv_delay_track *track)
{
    const record *taken = NULL;
    *reached = q->first;
    for (const record *r = q->begin; r < q->end; r++) {
        if (strcasecmp(q->im->sources[r->source], source) != 0 ||
            (taken && taken->poly.start.gps_s == r->poly.start.gps_s))
            continue;
        if (rv_seconds_from(*reached, r->poly.start) > 0)
            break;
        taken = r;
        *reached = rv_instant_plus(r->poly.start, r->poly.length_s);
        if (track)
            track->polys[track->n_polys++] = r->poly;
    }
    return taken && rv_seconds_from(q->last, *reached) >= 0;
}

/* The name to look for: the given one, unless the model lacks it and has just one that would do. */
static const char *choose_source(const query *q, const char *source)
{
    const char *only = NULL;
    rv_instant unused;
    for (int i = 0; i < q->im->n_sources; i++)
        if (strcasecmp(q->im->sources[i], source) == 0)
            return source;
    for (const record *r = q->begin; r < q->end && rv_seconds_from(r->poly.start, q->first) >= 0;
         r++) {
        const char *name = q->im->sources[r->source];
        if ((only && strcasecmp(only, name) == 0) || !follow(q, name, &unused, NULL))
            continue;
        if (only)
            return source;
        only = name;
    }
    return only ? only : source;
}

/* CALC writes nonsense for a source that has set. */
static bool is_plausible(const rv_delay_poly *poly)
{
    const double *terms = poly->terms[RV_POLY_DELAY_S];
    double rate = 0;
    for (int i = RV_MAX_POLY_TERMS - 1; i >= 1; i--)
        rate = rate * poly->length_s + i * fabs(terms[i]);
    return fabs(terms[0]) < 10 && rate < 1e-4;
}

rv_status rv_im_track(const rv_im *im, const char *station, const char *source, rv_instant first,
                      rv_instant last, rv_delay_track *track, rv_error *err)
{
    *track = (rv_delay_track){0};
    char known[200] = "";
    int s = 0;
    for (; s < RV_MAX_VLBI_STATIONS && strcasecmp(im->stations[s], station) != 0; s++)
        if (*im->stations[s])
            rv_append(known, sizeof known, "%s%s", *known ? ", " : "", im->stations[s]);
    if (s == RV_MAX_VLBI_STATIONS)
        return rv_fail(err, RV_INPUT,
                       "%s: the model has no station %s, only %s. Name one that has it, or leave "
                       "the station out.",
                       im->path, station, known);

    query q = find_records(im, s, first, last);
    rv_instant reached;
    source = choose_source(&q, source);
    if (!follow(&q, source, &reached, NULL))
        return rv_fail(
            err, RV_INPUT,
            "%s: the model has no delays of %s towards '%s' just after %s. Name one that "
            "covers this scan, or use the built-in model.",
            im->path, station, source, rv_instant_label(reached).text);
    if (!(track->polys = calloc((size_t)(q.end - q.begin) + 1, sizeof *track->polys)))
        return rv_out_of_memory(err);
    follow(&q, source, &reached, track);
    for (int i = 0; i < track->n_polys; i++)
        if (!is_plausible(&track->polys[i])) {
            rv_error_set(err,
                         "%s: the delay of %s from %s is beyond 10 s, or changes by over 100 us/s. "
                         "Make the model again, or leave the station out.",
                         im->path, station, rv_instant_label(track->polys[i].start).text);
            free(track->polys);
            *track = (rv_delay_track){0};
            return RV_INPUT;
        }
    return RV_OK;
}

void rv_im_free(rv_im *im)
{
    if (!im)
        return;
    free(im->sources);
    free(im->records);
    free(im);
}
