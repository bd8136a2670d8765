/* $SITE, $ANTENNA and $CLOCK. */
#include "formats/vex/parts.h"

#include "base/arith.h"
#include "base/memory.h"
#include "formats/words.h"
#include "sky/model.h"

#include <erfam.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static rv_status apply_velocity(const rv_vex_view *site, double mjd, double itrf_m[3],
                                rv_error *err)
{
    const rv_vex_statement *velocity = rv_vex_next(site, "site_velocity", NULL);
    const rv_vex_statement *epoch = rv_vex_next(site, "site_position_epoch", NULL);
    double epoch_mjd = 0;
    if (velocity && epoch && !rv_parse_real(rv_vex_field(epoch, 0), &epoch_mjd)) {
        rv_day_time utc;
        RV_TRY(rv_vex_date(epoch, 0, &utc, err));
        epoch_mjd = utc.mjd + utc.second / ERFA_DAYSEC;
    }
    for (int i = 0; i < 3 && epoch_mjd != 0; i++) { /* SCHED writes 0 for no epoch */
        double m_s;
        if (!rv_parse_drift(rv_vex_field(velocity, i), RV_METRES, &m_s) ||
            fabs(m_s) * ERFA_DJY * ERFA_DAYSEC > 100)
            return rv_vex_refuse(velocity, i, "a drift with its unit, such as 0.01 m/yr", err);
        itrf_m[i] += m_s * (mjd - epoch_mjd) * ERFA_DAYSEC;
    }
    return RV_OK;
}

static rv_status read_site(rv_station *station, const rv_vex_view *site, double mjd, rv_error *err)
{
    const rv_vex_statement *position, *type = rv_vex_next(site, "site_type", NULL);
    if (type && strcasecmp(rv_vex_field(type, 0), "fixed") != 0)
        return rv_vex_refuse(type, 0, "a fixed site, or leave the station out", err);
    RV_TRY(rv_vex_need(site, "site_position", &position, err));
    double itrf_m[3];
    for (int i = 0; i < 3; i++)
        RV_TRY(rv_vex_quantity(position, i, RV_METRES, i > 0 ? "m" : NULL, &itrf_m[i], err));
    RV_TRY(apply_velocity(site, mjd, itrf_m, err));
    if (!rv_is_on_earth(itrf_m))
        return rv_fail_at(
            position->place, err,
            "this position is not on the Earth's surface. Give geocentric X, Y and Z, "
            "and check their epoch.");
    memcpy(station->itrf_m, itrf_m, sizeof itrf_m);
    return RV_OK;
}

/* VEX 2 gives a platform for each band. It is the station's if they all agree. */
static rv_mount nasmyth_mount(const rv_vex_view *antenna)
{
    int n_all = 0, n_right = 0, n_left = 0;
    RV_VEX_EACH(s, antenna, "nasmyth") {
        n_all++;
        n_right += strcasecmp(rv_vex_field(s, 1), "right") == 0;
        n_left += strcasecmp(rv_vex_field(s, 1), "left") == 0;
    }
    return n_right > 0 && n_right == n_all ? RV_NASMYTH_RIGHT
           : n_left > 0 && n_left == n_all ? RV_NASMYTH_LEFT
                                           : RV_AZ_EL;
}

static rv_status read_antenna(rv_station *station, const rv_vex_view *antenna, rv_error *err)
{
    const rv_vex_statement *s = rv_vex_next(antenna, "axis_type", NULL);
    char axes[16];
    if (s)
        snprintf(axes, sizeof axes, "%s%s", rv_vex_field(s, 0), rv_vex_field(s, 1));
    if (s && !rv_parse_mount(axes, &station->mount))
        return rv_fail_at(s->place, err,
                          "the axes '%s' are unknown. Give az : el, ha : dec, x : yew or x : yns.",
                          axes);
    if (station->mount == RV_AZ_EL)
        station->mount = nasmyth_mount(antenna);
    if (!(s = rv_vex_next(antenna, "axis_offset", NULL)))
        return RV_OK;
    int last = s->n_fields - 1; /* some files name the axis first */
    RV_TRY(rv_vex_quantity(s, last, RV_METRES, NULL, &station->axis_offset_m, err));
    if (fabs(station->axis_offset_m) > RV_MAX_AXIS_OFFSET_M)
        return rv_vex_refuse(s, last, "at most 100 m", err);
    return RV_OK;
}

/* Leaves `t` alone if the field is empty, or earlier than any recording. */
static rv_status read_epoch(const rv_vex_statement *s, int field, rv_instant *t, rv_error *err)
{
    rv_day_time utc;
    if (!*rv_vex_field(s, field))
        return RV_OK;
    RV_TRY(rv_vex_date(s, field, &utc, err));
    rv_instant_of_day_time(utc, t);
    return RV_OK;
}

static rv_status read_clock(rv_station_clock *clock, const rv_vex_statement *s, double bare_rate,
                            rv_notes *notes, rv_error *err)
{
    *clock = (rv_station_clock){0};
    RV_TRY(read_epoch(s, 0, &clock->valid_from, err));
    RV_TRY(rv_vex_quantity(s, 1, RV_SECONDS, NULL, &clock->offset_s, err));
    if (fabs(clock->offset_s) > ERFA_DAYSEC)
        return rv_vex_refuse(s, 1, "less than a day", err);
    clock->epoch = clock->valid_from;
    RV_TRY(read_epoch(s, 2, &clock->epoch, err));
    const char *rate = rv_vex_field(s, 3);
    if (*rate && (!rv_parse_drift(rate, RV_SECONDS, &clock->rate) || fabs(clock->rate) > 1e-3))
        return rv_vex_refuse(s, 3, "a rate such as 1e-13 or 1e-7 usec/sec", err);
    if (!strchr(rate, '/'))
        clock->rate *= bare_rate;
    if (strtod(rv_vex_field(s, 4), NULL) != 0 || strtod(rv_vex_field(s, 5), NULL) != 0)
        rv_note(notes, RV_WARNING, "%s, line %d: clock terms beyond the rate are ignored.",
                s->place.path, s->place.line);
    return RV_OK;
}

double rv_vex_bare_rate(const rv_vex *vex, rv_notes *notes)
{
    const double beyond_a_maser = 1e-9;
    const rv_vex_statement *large = NULL;
    int balance = 0;
    bool is_for_jive = false;
    for (const rv_vex_statement *s = vex->statements; s && s < vex->statements + vex->n_statements;
         s++) {
        double rate;
        if (strcasecmp(s->name, "target_correlator") == 0)
            is_for_jive = strcasecmp(rv_vex_field(s, 0), "JIVE") == 0;
        if (strcasecmp(s->name, "clock_early") != 0 || !rv_parse_real(rv_vex_field(s, 3), &rate) ||
            rate == 0)
            continue;
        balance += fabs(rate) > beyond_a_maser ? 1 : -1;
        large = !large && fabs(rate) > beyond_a_maser ? s : large;
    }
    if (large && is_for_jive && balance > 0) {
        rv_note(
            notes, RV_WARNING,
            "%s: clock rates without a unit are taken as usec/sec, as JIVE writes them. Add the "
            "unit to be sure.",
            large->place.path);
        return 1e-6;
    }
    if (large)
        rv_note(
            notes, RV_WARNING,
            "%s, line %d: a clock rate without a unit is taken as sec/sec, and this one is large "
            "for a maser. Add usec/sec if that was meant.",
            large->place.path, large->place.line);
    return 1;
}

static int compare_clocks(const void *a, const void *b)
{
    const rv_station_clock *first = a, *second = b;
    return RV_ORDER(0, rv_seconds_from(first->valid_from, second->valid_from));
}

static rv_status read_clocks(rv_station *station, const rv_vex *vex, const rv_vex_def *def,
                             double bare_rate, rv_notes *notes, rv_error *err)
{
    rv_vex_view view;
    if (rv_vex_resolve(&view, vex, "$CLOCK", NULL, def, err) != RV_OK) /* the user may give one */
        rv_note(notes, RV_WARNING, "%s", err->text);
    if (view.n_defs == 0 && (view.defs[0] = rv_vex_find(vex, "$CLOCK", def->name)))
        view.n_defs = 1;
    RV_VEX_EACH(s, &view, "clock_early") {
        rv_station_clock clock;
        RV_TRY(read_clock(&clock, s, bare_rate, notes, err));
        if (!rv_grow(&station->clocks, (size_t)station->n_clocks, sizeof clock))
            return rv_out_of_memory(err);
        station->clocks[station->n_clocks++] = clock;
    }
    if (station->n_clocks > 1)
        qsort(station->clocks, (size_t)station->n_clocks, sizeof *station->clocks, compare_clocks);
    return RV_OK;
}

rv_status rv_vex_station(rv_station *station, const rv_vex *vex, const rv_vex_def *def, double mjd,
                         double bare_rate, rv_notes *notes, rv_error *err)
{
    rv_vex_view antenna, site;
    station->itrf_m[0] = station->itrf_m[1] = station->itrf_m[2] = NAN;
    station->mount = RV_AZ_EL;
    RV_TRY(rv_vex_resolve(&site, vex, "$SITE", NULL, def, err));
    RV_TRY(rv_vex_resolve(&antenna, vex, "$ANTENNA", NULL, def, err));
    RV_TRY(read_antenna(station, &antenna, err));
    if (site.n_defs > 0)
        RV_TRY(read_site(station, &site, mjd, err));
    return read_clocks(station, vex, def, bare_rate, notes, err);
}
