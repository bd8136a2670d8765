/* The IERS consensus model, with the geocentre as first station. Vectors are in the GCRS. */
#include "sky/model.h"

#include "base/memory.h"
#include "sky/geometry.h"

#include <erfa.h>
#include <erfam.h>
#include <math.h>
#include <string.h>

enum { N_NODES = RV_MODEL_ORDER + 1 };

static const double C = RV_LIGHT_M_S, EARTH_RADIUS_M = 6378136.6, SPIN_RAD_S = 7.292115146707e-5;
static const double GM_SUN = 1.32712442099e20, GM_EARTH = 3.986004418e14;
static const double MOON_MASSES = 0.0123000371; /* of the Earth */

typedef struct {
    const rv_station *station;
    double longitude_rad, latitude_rad, height_m;
    double east[3], north[3], up[3]; /* in the ITRS */
} site;

/* All that does not depend on the source. */
typedef struct {
    double to_itrs[3][3];
    double from_sun_m[3], orbit_m_s[3]; /* of the geocentre */
    double x_m[3], spin_m_s[3];         /* of the station */
} moment;

bool rv_is_on_earth(const double itrf_m[3])
{
    double radius_m = hypot(hypot(itrf_m[0], itrf_m[1]), itrf_m[2]);
    return radius_m > 6.33e6 && radius_m < 6.40e6;
}

static site site_of(const rv_station *station)
{
    site s = {.station = station};
    double itrf_m[3];
    memcpy(itrf_m, station->itrf_m, sizeof itrf_m);
    eraGc2gd(ERFA_GRS80, itrf_m, &s.longitude_rad, &s.latitude_rad, &s.height_m);
    rv_site place = {.longitude_rad = s.longitude_rad, .latitude_rad = s.latitude_rad};
    rv_enu_to_itrs(&place, (double[]){1, 0, 0}, s.east);
    rv_enu_to_itrs(&place, (double[]){0, 1, 0}, s.north);
    rv_enu_to_itrs(&place, (double[]){0, 0, 1}, s.up);
    return s;
}

/* The degree-2 tide that a body of `masses` Earths raises at the zenith `h`. */
static void add_tide(double x_m[3], double h[3], double body_m[3], double masses)
{
    const double love = 0.6078, shida = 0.0847;
    double distance_m, u[3];
    eraPn(body_m, &distance_m, u);
    double p = eraPdp(u, h), size_m = masses * EARTH_RADIUS_M * pow(EARTH_RADIUS_M / distance_m, 3);
    for (int i = 0; i < 3; i++)
        x_m[i] += size_m * (love * (1.5 * p * p - 0.5) * h[i] + 3 * shida * p * (u[i] - p * h[i]));
}

static moment moment_at(const site *s, const rv_eop_table *table, rv_instant t)
{
    moment m;
    rv_eop eop = rv_eop_at(table, t);
    rv_day_time utc = rv_day_time_of(t);
    double day = ERFA_DJM0 + utc.mjd, ut1 = (utc.second + eop.ut1_utc_s) / ERFA_DAYSEC;
    double tt = (utc.second + eop.tai_utc_s + ERFA_TTMTAI) / ERFA_DAYSEC;

    double to_intermediate[3][3], wobble[3][3], itrf_m[3], angle = eraEra00(day, ut1);
    eraC2i06a(day, tt, to_intermediate);
    eraPom00(eop.x_pole_rad, eop.y_pole_rad, eraSp00(day, tt), wobble);
    eraC2tcio(to_intermediate, angle, wobble, m.to_itrs);
    memcpy(itrf_m, s->station->itrf_m, sizeof itrf_m);
    eraTrxp(m.to_itrs, itrf_m, m.x_m);

    double heliocentric[2][3], barycentric[2][3], moon[2][3], sun_m[3], moon_m[3];
    eraEpv00(day, tt, heliocentric, barycentric);
    eraMoon98(day, tt, moon);
    eraSxp(ERFA_DAU, heliocentric[0], m.from_sun_m);
    eraSxp(ERFA_DAU / ERFA_DAYSEC, barycentric[1], m.orbit_m_s);
    eraSxp(-1, m.from_sun_m, sun_m);
    eraSxp(ERFA_DAU, moon[0], moon_m);

    double radius_m, h[3];
    eraPn(m.x_m, &radius_m, h);
    add_tide(m.x_m, h, sun_m, GM_SUN / GM_EARTH);
    add_tide(m.x_m, h, moon_m, MOON_MASSES);
    double k1_m = -0.0253 * itrf_m[2] * hypot(itrf_m[0], itrf_m[1]) / (radius_m * radius_m) *
                  sin(eraGmst06(day, ut1, day, tt) + s->longitude_rad);
    eraPpsp(m.x_m, k1_m, h, m.x_m);

    eraPxp(to_intermediate[2], m.x_m, m.spin_m_s);
    eraSxp(SPIN_RAD_S, m.spin_m_s, m.spin_m_s);
    return m;
}

/* How much later gravity lets the wave reach the station than the geocentre. Rays through the Sun
 * are taken to graze it, and rays from below the horizon to come along it. */
static double gravity_s(moment *m, double k[3])
{
    const double at_limb_m = 1.6e6;
    double station_m[3], ahead_m = eraPdp(k, m->x_m);
    eraPpp(m->from_sun_m, m->x_m, station_m);
    eraPpsp(station_m, -ahead_m / C, m->orbit_m_s, station_m);
    double sun = log(fmax(eraPm(m->from_sun_m) + eraPdp(k, m->from_sun_m), at_limb_m) /
                     fmax(eraPm(station_m) + eraPdp(k, station_m), at_limb_m));
    double earth = log(2 * EARTH_RADIUS_M / (eraPm(m->x_m) + fmax(ahead_m, 0)));
    return 2 * (GM_SUN * sun + GM_EARTH * earth) / (C * C * C);
}

/* By how much the station has the wave before the geocentre, in vacuum. `seen` is the direction in
 * which it then points, in the ITRS. */
static double vacuum_s(site *s, moment *m, double k[3], double seen[3])
{
    double *v = m->orbit_m_s, total_m_s[3], apparent[3], length;
    eraPpp(v, m->spin_m_s, total_m_s);
    double beta = eraPdp(k, total_m_s) / C;
    double slowing = 2 * GM_SUN / eraPm(m->from_sun_m) + eraPdp(v, v) / 2 + eraPdp(v, m->spin_m_s);
    double late_s = (gravity_s(m, k) - eraPdp(k, m->x_m) / C * (1 - slowing / (C * C)) -
                     eraPdp(v, m->x_m) / (C * C) * (1 + eraPdp(k, v) / (2 * C))) /
                    (1 + beta);

    for (int i = 0; i < 3; i++)
        apparent[i] = k[i] * (1 - beta) + total_m_s[i] / C;
    eraPn(apparent, &length, apparent);
    eraRxp(m->to_itrs, apparent, seen);
    rv_mount mount = s->station->mount;
    double along_fixed_axis = mount == RV_EQUATORIAL       ? seen[2]
                              : mount == RV_XY_EAST_WEST   ? eraPdp(seen, s->east)
                              : mount == RV_XY_NORTH_SOUTH ? eraPdp(seen, s->north)
                                                           : eraPdp(seen, s->up);
    return s->station->axis_offset_m * sqrt(fmax(1 - pow(along_fixed_axis, 2), 0)) / C - late_s;
}

/* A slant path over that at the zenith, as a continued fraction. */
static double mapping(double sine, double a, double b, double c)
{
    return (1 + a / (1 + b / (1 + c))) / (sine + a / (sine + b / (sine + c)));
}

/* The change of W with the source's place, along a unit vector. */
static double slope_m(site *s, moment *m, double k[3], double along[3])
{
    const double step_rad = 1e-5;
    double ahead[3], behind[3], unused[3];
    for (int i = 0; i < 3; i++) {
        ahead[i] = k[i] * cos(step_rad) + along[i] * sin(step_rad);
        behind[i] = k[i] * cos(step_rad) - along[i] * sin(step_rad);
    }
    return C * (vacuum_s(s, m, behind, unused) - vacuum_s(s, m, ahead, unused)) / (2 * step_rad);
}

static void evaluate(site *s, moment *m, rv_direction source, double value[RV_N_POLY_QUANTITIES])
{
    double k[3], east[3], north[3], seen[3];
    eraS2c(source.ra_rad, source.dec_rad, k);
    eraS2c(source.ra_rad + M_PI / 2, 0, east);
    eraPxp(k, east, north);
    double delay_s = vacuum_s(s, m, k, seen), rise = eraPdp(seen, s->up), sine = fmax(rise, 0);

    /* A standard atmosphere, with 0.1 m of water vapour's path. */
    double pressure_hpa = 1013.25 * pow(fmax(1 - 2.2557e-5 * s->height_m, 0), 5.2568);
    double dry_m =
        0.0022768 * pressure_hpa / (1 - 0.00266 * cos(2 * s->latitude_rad) - 2.8e-7 * s->height_m);
    value[RV_POLY_DRY_S] = dry_m * mapping(sine, 1.2465e-3, 2.9288e-3, 63.72e-3) / C;
    value[RV_POLY_WET_S] = 0.1 * mapping(sine, 5.81e-4, 1.457e-3, 4.39e-2) / C;
    value[RV_POLY_DELAY_S] = delay_s - value[RV_POLY_DRY_S] - value[RV_POLY_WET_S];

    double eastward = eraPdp(seen, s->east), northward = eraPdp(seen, s->north);
    value[RV_POLY_AZIMUTH_RAD] = eraAnp(atan2(eastward, northward));
    value[RV_POLY_ELEVATION_RAD] = atan2(rise, hypot(eastward, northward));
    value[RV_POLY_U_M] = slope_m(s, m, k, east);
    value[RV_POLY_V_M] = slope_m(s, m, k, north);
    value[RV_POLY_W_M] = -C * delay_s;
}

/* Turns values at the nodes into the terms of the polynomial through them, by Newton's form. */
static void fit(const double node_s[N_NODES], double terms[N_NODES])
{
    for (int step = 1; step < N_NODES; step++)
        for (int i = N_NODES - 1; i >= step; i--)
            terms[i] = (terms[i] - terms[i - 1]) / (node_s[i] - node_s[i - step]);
    for (int step = N_NODES - 2; step >= 0; step--)
        for (int i = step; i < N_NODES - 1; i++)
            terms[i] -= node_s[step] * terms[i + 1];
}

rv_delay_poly rv_model_interval(rv_instant t)
{
    /* A leap second lengthens the last of its day. */
    const double last_s = ERFA_DAYSEC - RV_MODEL_INTERVAL_S;
    double second = floor(rv_day_time_of(t).second);
    double start_s = fmin(second - fmod(second, RV_MODEL_INTERVAL_S), last_s);
    rv_delay_poly poly = {.start.gps_s = t.gps_s - (int64_t)(second - start_s)};
    rv_instant end = {poly.start.gps_s + RV_MODEL_INTERVAL_S, 0};
    poly.length_s = RV_MODEL_INTERVAL_S + (rv_day_time_of(end).second >= ERFA_DAYSEC);
    return poly;
}

rv_delay_poly rv_model_poly(const rv_station *station, rv_direction source, const rv_eop_table *eop,
                            rv_instant t)
{
    static const rv_eop_table none;
    site s = site_of(station);
    rv_delay_poly poly = rv_model_interval(t);
    if (!rv_eop_covers(eop, poly.start, rv_instant_plus(poly.start, poly.length_s)))
        eop = &none;

    /* The nodes include both ends, so that neighbours meet. */
    double node_s[N_NODES], *azimuth = poly.terms[RV_POLY_AZIMUTH_RAD];
    for (int i = 0; i < N_NODES; i++) {
        double value[RV_N_POLY_QUANTITIES];
        node_s[i] = poly.length_s * (1 - cos(M_PI * i / RV_MODEL_ORDER)) / 2;
        moment m = moment_at(&s, eop, rv_instant_plus(poly.start, node_s[i]));
        evaluate(&s, &m, source, value);
        for (int q = 0; q < RV_N_POLY_QUANTITIES; q++)
            poly.terms[q][i] = value[q];
        if (i > 0)
            azimuth[i] = azimuth[i - 1] + eraAnpm(azimuth[i] - azimuth[i - 1]);
    }
    for (int q = 0; q < RV_N_POLY_QUANTITIES; q++)
        fit(node_s, poly.terms[q]);
    return poly;
}

rv_status rv_model_track(rv_delay_track *track, const rv_station *station, rv_direction source,
                         const rv_eop_table *eop, rv_instant first, rv_instant last, rv_error *err)
{
    *track = (rv_delay_track){0};
    do {
        if (!rv_grow(&track->polys, (size_t)track->n_polys, sizeof *track->polys))
            return rv_out_of_memory(err);
        rv_delay_poly *poly = &track->polys[track->n_polys++];
        *poly = rv_model_poly(station, source, eop, first);
        first = rv_instant_plus(poly->start, poly->length_s);
    } while (rv_seconds_from(first, last) >= 0);
    return RV_OK;
}
