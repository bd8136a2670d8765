/* $SOURCE, $SCHED and $EOP, and the experiment as a whole. */
#include "formats/vex/vex.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/eop.h"
#include "formats/vex/parts.h"

#include <erfam.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_MODES = 4096, MAX_ALL_CHANNELS = 1 << 20, MAX_EOP_POINTS = 1000, MAX_SCAN_S = 1000000 };

typedef struct {
    rv_experiment *experiment;
    rv_notes *notes;
    rv_vex vex;
    int *index; /* [def], among those of its block */
    const rv_vex_def *stations[RV_MAX_VLBI_STATIONS], *modes[MAX_MODES];
    char *station_problems[RV_MAX_VLBI_STATIONS];
    int n_with_more_sources;
} reader;

/* Turns a fault in the input into a `problem`. */
static rv_status keep_problem(rv_status st, char **problem, rv_error *err)
{
    if (st != RV_INPUT)
        return st;
    return (*problem = strdup(err->text)) ? RV_OK : rv_out_of_memory(err);
}

static rv_status read_target(const rv_vex *vex, const rv_vex_def *def, rv_target *target,
                             rv_error *err)
{
    rv_vex_view view = {vex, {def}, 1};
    const rv_vex_statement *ra, *dec, *s = rv_vex_next(&view, "source_name", NULL);
    target->direction = (rv_direction){NAN, NAN};
    if (!rv_copy_name(target->name, sizeof target->name, s ? rv_vex_field(s, 0) : def->name))
        return rv_fail_at(def->place, err, "give this source a name of 1 to 47 characters.");
    s = rv_vex_next(&view, "ref_coord_frame", NULL);
    if (s && strcasecmp(rv_vex_field(s, 0), "J2000") != 0 &&
        strcasecmp(rv_vex_field(s, 0), "ICRS") != 0)
        return rv_vex_refuse(s, 0, "the position in J2000", err);
    RV_TRY(rv_vex_need(&view, "ra", &ra, err));
    RV_TRY(rv_vex_need(&view, "dec", &dec, err));
    char text[160] = "";
    rv_append(text, sizeof text, "%s,%s", rv_vex_field(ra, 0), rv_vex_field(dec, 0));
    if (ra->n_fields > 1 || dec->n_fields > 1 || !strpbrk(rv_vex_field(ra, 0), "hH") ||
        rv_parse_direction("", text, &target->direction.ra_rad, &target->direction.dec_rad, err))
        return rv_fail_at(ra->place, err,
                          "cannot read the position '%s'. Write it as ra = 12h56m11.17s; "
                          "dec = -05d47'21.5\";",
                          text);
    return RV_OK;
}

static rv_status too_many(const rv_vex_def *def, int most, rv_error *err)
{
    return rv_fail_at(def->place, err, "%s holds more than %d entries. Split the schedule.",
                      def->block, most);
}

/* Gives a station, source or mode its index. */
static rv_status list_def(reader *r, const rv_vex_def *def, int *index, rv_error *err)
{
    rv_experiment *e = r->experiment;
    if (rv_vex_is_in(def, "$STATION")) {
        if ((*index = rv_experiment_station(e, def->name)) >= 0)
            return rv_fail_at(def->place, err,
                              "a second station is called %s. Rename or remove it.", def->name);
        if (e->n_stations == RV_MAX_VLBI_STATIONS)
            return too_many(def, RV_MAX_VLBI_STATIONS, err);
        r->stations[ *index = e->n_stations++] = def;
        if (!rv_copy_name(e->stations[*index].code, RV_MAX_CODE + 1, def->name))
            return rv_fail_at(def->place, err, "give this station a code of at most %d characters.",
                              RV_MAX_CODE);
    } else if (rv_vex_is_in(def, "$MODE")) {
        if (e->n_modes == MAX_MODES)
            return too_many(def, MAX_MODES, err);
        if (!rv_grow(&e->modes, (size_t)e->n_modes, sizeof *e->modes))
            return rv_out_of_memory(err);
        r->modes[ *index = e->n_modes++] = def;
        e->modes[*index] = (rv_mode){0};
        rv_copy_name(e->modes[*index].name, sizeof e->modes->name, def->name);
    } else if (rv_vex_is_in(def, "$SOURCE")) {
        if (e->n_targets == RV_MAX_SCANS)
            return too_many(def, RV_MAX_SCANS, err);
        if (!rv_grow(&e->targets, (size_t)e->n_targets, sizeof *e->targets))
            return rv_out_of_memory(err);
        *index = e->n_targets++;
        (void)read_target(&r->vex, def, &e->targets[*index], err); /* its scans report a fault */
    } else if (rv_vex_is_in(def, "$EXPER") && !*e->name) {
        const rv_vex_statement *s =
            rv_vex_next(&(rv_vex_view){&r->vex, {def}, 1}, "exper_name", NULL);
        rv_copy_name(e->name, sizeof e->name, s ? rv_vex_field(s, 0) : def->name);
    }
    return RV_OK;
}

/* The def in `block` that a statement's first field names. */
static rv_status look_up(const reader *r, const rv_vex_statement *s, const char *block,
                         const rv_vex_def **def, int *index, rv_error *err)
{
    if (!(*def = rv_vex_find(&r->vex, block, rv_vex_field(s, 0))))
        return rv_fail_at(s->place, err, "%s has no def '%.60s'. Add it, or correct the name.",
                          block, rv_vex_field(s, 0));
    *index = r->index[*def - r->vex.defs];
    return RV_OK;
}

static rv_status read_attendance(const reader *r, const rv_vex_view *view, rv_scan *scan,
                                 rv_error *err)
{
    bool is_listed[RV_MAX_VLBI_STATIONS] = {0};
    RV_VEX_EACH(s, view, "station") {
        const rv_vex_def *def;
        rv_attendance a;
        RV_TRY(look_up(r, s, "$STATION", &def, &a.station, err));
        if (is_listed[a.station])
            return rv_vex_refuse(s, 0, "each station once in a scan", err);
        is_listed[a.station] = true;
        RV_TRY(rv_vex_quantity(s, 1, RV_SECONDS, NULL, &a.first_s, err));
        RV_TRY(rv_vex_quantity(s, 2, RV_SECONDS, NULL, &a.end_s, err));
        if (a.first_s < 0 || a.end_s < 0 || a.end_s > MAX_SCAN_S)
            return rv_vex_refuse(s, a.first_s < 0 ? 1 : 2, "from 0 to 1000000 sec", err);
        if (a.end_s <= a.first_s) /* it does not reach the source in time */
            continue;
        if (!rv_grow(&scan->stations, (size_t)scan->n_stations, sizeof a))
            return rv_out_of_memory(err);
        scan->stations[scan->n_stations++] = a;
    }
    if (scan->n_stations == 0)
        return rv_fail_at(view->defs[0]->place, err,
                          "no station has data in this scan. Add some, or remove it.");
    return RV_OK;
}

/* Of VEX 2's several sources, takes the first that is to be correlated. */
static rv_status choose_target(reader *r, const rv_vex_view *view, rv_scan *scan, rv_error *err)
{
    const rv_vex_statement *chosen;
    const rv_vex_def *def;
    int n_wanted = 0;
    RV_TRY(rv_vex_need(view, "source", &chosen, err));
    RV_VEX_EACH(s, view, "source") {
        if (strcmp(rv_vex_field(s, 2), "0") != 0 && n_wanted++ == 0)
            chosen = s;
    }
    r->n_with_more_sources += n_wanted > 1;
    RV_TRY(look_up(r, chosen, "$SOURCE", &def, &scan->target, err));
    rv_target *target = &r->experiment->targets[scan->target];
    return isnan(target->direction.ra_rad) ? read_target(&r->vex, def, target, err) : RV_OK;
}

static rv_status read_scan(reader *r, const rv_vex_def *def, rv_scan *scan, rv_error *err)
{
    rv_vex_view view = {&r->vex, {def}, 1};
    const rv_vex_statement *s;
    const rv_vex_def *mode;
    rv_day_time start;
    bool name_fits = rv_copy_name(scan->name, sizeof scan->name, def->name);
    RV_TRY(rv_vex_need(&view, "start", &s, err));
    RV_TRY(rv_vex_date(s, 0, &start, err));
    if (!rv_instant_of_day_time(start, &scan->start))
        return rv_vex_refuse(s, 0, "a date from 1980 on", err);
    RV_TRY(read_attendance(r, &view, scan, err));
    RV_TRY(rv_vex_need(&view, "mode", &s, err));
    RV_TRY(look_up(r, s, "$MODE", &mode, &scan->mode, err));
    RV_TRY(choose_target(r, &view, scan, err));
    if (!def->is_closed)
        return rv_fail_at(def->place, err,
                          "this scan has no endscan. Add it, or copy the file again.");
    if (!name_fits)
        return rv_fail_at(def->place, err, "give this scan a name of at most 47 characters.");
    return RV_OK;
}

static int compare_scans(const void *a, const void *b)
{
    const rv_scan *first = a, *second = b;
    int order = RV_ORDER(0, rv_seconds_from(first->start, second->start));
    return order ? order : strcmp(first->name, second->name);
}

static rv_status read_scans(reader *r, rv_error *err)
{
    rv_experiment *e = r->experiment;
    for (int i = 0; i < r->vex.n_defs; i++) {
        const rv_vex_def *def = &r->vex.defs[i];
        if (!rv_vex_is_in(def, "$SCHED"))
            continue;
        if (e->n_scans == RV_MAX_SCANS)
            return too_many(def, RV_MAX_SCANS, err);
        if (!rv_grow(&e->scans, (size_t)e->n_scans, sizeof *e->scans))
            return rv_out_of_memory(err);
        rv_scan *scan = &e->scans[e->n_scans++];
        *scan = (rv_scan){.target = -1, .mode = -1};
        RV_TRY(keep_problem(read_scan(r, def, scan, err), &scan->problem, err));
    }
    if (e->n_scans == 0)
        return rv_fail(err, RV_INPUT,
                       "%s: it has no scans in $SCHED. Check that the schedule is complete.",
                       e->path);
    qsort(e->scans, (size_t)e->n_scans, sizeof *e->scans, compare_scans);
    if (r->n_with_more_sources > 0)
        rv_note(r->notes, RV_WARNING, "%s: %d scans have several sources. Only the first is used.",
                e->path, r->n_with_more_sources);
    return RV_OK;
}

static rv_status read_stations(reader *r, rv_error *err)
{
    rv_experiment *e = r->experiment;
    int first = 0;
    while (first < e->n_scans - 1 && e->scans[first].start.gps_s == 0)
        first++;
    rv_day_time utc = rv_day_time_of(e->scans[first].start);
    double bare_rate = rv_vex_bare_rate(&r->vex, r->notes);
    for (int s = 0; s < e->n_stations; s++) {
        rv_status st = rv_vex_station(&e->stations[s], &r->vex, r->stations[s],
                                      utc.mjd + utc.second / ERFA_DAYSEC, bare_rate, r->notes, err);
        RV_TRY(keep_problem(st, &r->station_problems[s], err));
    }
    return RV_OK;
}

static rv_status read_setup(reader *r, int mode, int station, int *n_channels, rv_error *err)
{
    rv_setup *setup = &r->experiment->modes[mode].setups[station];
    if (setup->n_channels > 0 || setup->problem)
        return RV_OK;
    rv_status st = r->station_problems[station]
                       ? rv_fail(err, RV_INPUT, "%s", r->station_problems[station])
                       : rv_vex_setup(setup, &r->vex, r->modes[mode], r->stations[station], err);
    RV_TRY(keep_problem(st, &setup->problem, err));
    if ((*n_channels += setup->n_channels) > MAX_ALL_CHANNELS)
        return rv_fail_at(
            r->modes[mode]->place, err,
            "the stations have more than %d channels in all modes. Split the schedule.",
            MAX_ALL_CHANNELS);
    if (setup->problem)
        setup->n_channels = 0;
    return RV_OK;
}

static rv_status read_setups(reader *r, rv_error *err)
{
    rv_experiment *e = r->experiment;
    for (int m = 0; m < e->n_modes; m++)
        if (!(e->modes[m].setups = calloc((size_t)e->n_stations + 1, sizeof(rv_setup))))
            return rv_out_of_memory(err);
    int n_channels = 0;
    for (const rv_scan *scan = e->scans; scan < e->scans + e->n_scans; scan++)
        for (int i = 0; i < scan->n_stations && scan->mode >= 0; i++)
            RV_TRY(read_setup(r, scan->mode, scan->stations[i].station, &n_channels, err));
    return RV_OK;
}

/* A value in a list may leave its unit to the first. */
static rv_status read_listed(const rv_vex_statement *s, int field, rv_unit unit, double *value,
                             rv_error *err)
{
    char *first_unit;
    (void)strtod(rv_vex_field(s, 0), &first_unit);
    return rv_vex_quantity(s, field, unit, first_unit, value, err);
}

static rv_status read_eop(rv_eop_table *table, const rv_vex_view *view, rv_error *err)
{
    const rv_vex_statement *s, *ut1, *x, *y;
    rv_day_time first;
    double step_s = 0;
    RV_TRY(rv_vex_need(view, "ut1-utc", &ut1, err));
    RV_TRY(rv_vex_need(view, "x_wobble", &x, err));
    RV_TRY(rv_vex_need(view, "y_wobble", &y, err));
    RV_TRY(rv_vex_need(view, "eop_ref_epoch", &s, err));
    RV_TRY(rv_vex_date(s, 0, &first, err));
    if (ut1->n_fields > MAX_EOP_POINTS)
        return rv_fail_at(ut1->place, err, "more than %d values. Split the def.", MAX_EOP_POINTS);
    if (ut1->n_fields > 1) {
        RV_TRY(rv_vex_need(view, "eop_interval", &s, err));
        RV_TRY(rv_vex_quantity(s, 0, RV_SECONDS, NULL, &step_s, err));
    }
    for (int i = 0; i < ut1->n_fields; i++) {
        rv_eop row = {.mjd = first.mjd + (first.second + i * step_s) / ERFA_DAYSEC};
        RV_TRY(read_listed(ut1, i, RV_SECONDS, &row.ut1_utc_s, err));
        RV_TRY(read_listed(x, i, RV_RADIANS, &row.x_pole_rad, err));
        RV_TRY(read_listed(y, i, RV_RADIANS, &row.y_pole_rad, err));
        RV_TRY(rv_eop_add(table, row, view->defs[0]->place, err));
    }
    return RV_OK;
}

/* Every def counts, since refs to them are often left out. */
static rv_status read_eops(reader *r, rv_error *err)
{
    for (int i = 0; i < r->vex.n_defs; i++) {
        rv_vex_view view = {&r->vex, {&r->vex.defs[i]}, 1};
        if (!rv_vex_is_in(view.defs[0], "$EOP") || view.defs[0]->first == view.defs[0]->end)
            continue;
        rv_status st = read_eop(&r->experiment->eop, &view, err);
        if (st == RV_INPUT)
            rv_note(r->notes, RV_WARNING, "some Earth orientation is left out. %s", err->text);
        else
            RV_TRY(st);
    }
    rv_eop_sort(&r->experiment->eop);
    return RV_OK;
}

static void warn_of_second_defs(const reader *r)
{
    static const char used[] = "$ANTENNA $BBC $CLOCK $DATASTREAMS $FREQ $IF $MODE $SITE $SOURCE "
                               "$THREADS $TRACKS";
    for (int i = 0; i < r->vex.n_defs; i++) {
        const rv_vex_def *def = &r->vex.defs[i], *first;
        if (*def->block && strcasestr(used, def->block) &&
            (first = rv_vex_find(&r->vex, def->block, def->name)) != def)
            rv_note(r->notes, RV_WARNING,
                    "%s, line %d: %s already has a def '%.60s', on line %d. This one is ignored.",
                    def->place.path, def->place.line, def->block, def->name, first->place.line);
    }
}

static rv_status read_all(reader *r, rv_error *err)
{
    rv_experiment *e = r->experiment;
    RV_TRY(rv_vex_parse(&r->vex, e->path, err));
    r->index = calloc((size_t)r->vex.n_defs + 1, sizeof *r->index);
    e->stations = calloc(RV_MAX_VLBI_STATIONS, sizeof *e->stations);
    if (!r->index || !e->stations)
        return rv_out_of_memory(err);
    for (int i = 0; i < r->vex.n_defs; i++)
        RV_TRY(list_def(r, &r->vex.defs[i], &r->index[i], err));
    warn_of_second_defs(r);
    RV_TRY(read_scans(r, err));
    RV_TRY(read_stations(r, err));
    RV_TRY(read_setups(r, err));
    return read_eops(r, err);
}

rv_status rv_vex_read(rv_experiment *experiment, const char *path, rv_notes *notes, rv_error *err)
{
    *experiment = (rv_experiment){.path = path};
    reader r = {.experiment = experiment, .notes = notes};
    rv_status st = read_all(&r, err);
    for (int s = 0; s < experiment->n_stations; s++)
        free(r.station_problems[s]);
    free(r.index);
    rv_vex_free(&r.vex);
    return st;
}
