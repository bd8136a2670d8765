#include "sky/geometry.h"

#include <erfa.h>
#include <erfam.h>
#include <math.h>

static double known(double dut1_s)
{
    return isnan(dut1_s) ? 0 : dut1_s;
}

void rv_enu_to_itrs(const rv_site *site, const double enu[3], double itrs[3])
{
    double x = -enu[1] * sin(site->latitude_rad) + enu[2] * cos(site->latitude_rad);
    itrs[0] = x * cos(site->longitude_rad) - enu[0] * sin(site->longitude_rad);
    itrs[1] = x * sin(site->longitude_rad) + enu[0] * cos(site->longitude_rad);
    itrs[2] = enu[1] * cos(site->latitude_rad) + enu[2] * sin(site->latitude_rad);
}

void rv_enu_move(const rv_site *from, const rv_site *to, double enu[3])
{
    double old_origin[3], new_origin[3], itrs[3];
    eraGd2gc(ERFA_WGS84, from->longitude_rad, from->latitude_rad, from->height_m, old_origin);
    eraGd2gc(ERFA_WGS84, to->longitude_rad, to->latitude_rad, to->height_m, new_origin);
    rv_enu_to_itrs(from, enu, itrs);
    for (int i = 0; i < 3; i++)
        itrs[i] += old_origin[i] - new_origin[i];
    for (int i = 0; i < 3; i++) {
        double axis[3];
        rv_enu_to_itrs(to, (double[3]){i == 0, i == 1, i == 2}, axis);
        enu[i] = eraPdp(axis, itrs);
    }
}

double rv_sidereal_rad(const rv_site *site, rv_instant t, double dut1_s)
{
    double utc[2], ut1[2];
    rv_instant_utc_jd(t, utc);
    eraUtcut1(utc[0], utc[1], known(dut1_s), &ut1[0], &ut1[1]);
    /* Within 10 mas of the full 2006 model, and twenty times as fast. */
    return eraAnp(eraGst00b(ut1[0], ut1[1]) + site->longitude_rad);
}

void rv_apparent_enu(const rv_site *site, rv_instant t, double dut1_s, rv_direction source,
                     double enu[3])
{
    double utc[2], azimuth, zenith, hour_angle, dec, ra, origins;
    rv_instant_utc_jd(t, utc);
    eraAtco13(source.ra_rad, source.dec_rad, 0, 0, 0, 0, utc[0], utc[1], known(dut1_s),
              site->longitude_rad, site->latitude_rad, site->height_m, 0, 0, 0, 0, 0, 0, &azimuth,
              &zenith, &hour_angle, &dec, &ra, &origins);
    enu[0] = sin(zenith) * sin(azimuth);
    enu[1] = sin(zenith) * cos(azimuth);
    enu[2] = cos(zenith);
}

rv_direction rv_direction_at(const rv_site *site, rv_instant t, double dut1_s, double azimuth_rad,
                             double zenith_rad)
{
    double utc[2];
    rv_direction source;
    rv_instant_utc_jd(t, utc);
    eraAtoc13("A", azimuth_rad, zenith_rad, utc[0], utc[1], known(dut1_s), site->longitude_rad,
              site->latitude_rad, site->height_m, 0, 0, 0, 0, 0, 0, &source.ra_rad,
              &source.dec_rad);
    return source;
}

/* Apparent hour angle and declination. */
static void observe(const rv_tracker *tracker, rv_instant t, rv_direction source, double place[2])
{
    double enu[3];
    rv_apparent_enu(&tracker->site, t, tracker->dut1_s, source, enu);
    eraAe2hd(atan2(enu[0], enu[1]), atan2(enu[2], hypot(enu[0], enu[1])),
             tracker->site.latitude_rad, &place[0], &place[1]);
}

static rv_frame work_out_knot(const rv_tracker *tracker, rv_instant t)
{
    const double step_rad = 1e-4;
    rv_direction source = tracker->source, north = {source.ra_rad, source.dec_rad + step_rad};
    double here[2], there[2], sidereal = rv_sidereal_rad(&tracker->site, t, tracker->dut1_s);
    observe(tracker, t, source, here);
    observe(tracker, t, north, there);
    return (rv_frame){.sidereal_rad = sidereal,
                      .apparent_ra_rad = eraAnp(sidereal - here[0]),
                      .apparent_dec_rad = here[1],
                      .position_angle_rad = eraPas(-here[0], here[1], -there[0], there[1])};
}

/* Between knots only the Earth turns; all else moves by under 0.2 mas. */
rv_frame rv_track(rv_tracker *tracker, rv_instant t)
{
    enum { KNOT_S = 8 };
    int64_t knot_gps_s = t.gps_s - t.gps_s % KNOT_S + KNOT_S / 2;
    if (knot_gps_s != tracker->knot_gps_s)
        tracker->knot = work_out_knot(tracker, (rv_instant){knot_gps_s, 0});
    tracker->knot_gps_s = knot_gps_s;

    rv_frame frame = tracker->knot;
    frame.sidereal_rad = eraAnp(frame.sidereal_rad +
                                RV_EARTH_RAD_S * ((double)(t.gps_s - knot_gps_s) + t.fraction_s));
    /* From east, north and up, by way of the pole and the source's meridian. */
    eraIr(frame.axes);
    eraRx(tracker->site.latitude_rad, frame.axes);
    eraRy(frame.apparent_ra_rad - frame.sidereal_rad, frame.axes);
    eraRx(-frame.apparent_dec_rad, frame.axes);
    eraRz(-frame.position_angle_rad, frame.axes);
    return frame;
}

void rv_frame_uvw(const rv_frame *frame, const double enu[3], double uvw[3])
{
    for (int i = 0; i < 3; i++)
        uvw[i] =
            frame->axes[i][0] * enu[0] + frame->axes[i][1] * enu[1] + frame->axes[i][2] * enu[2];
}
