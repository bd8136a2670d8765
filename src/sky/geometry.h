/* Positions on the Earth and directions in the sky. Signs are in revis-conventions(7). */
#ifndef RV_SKY_GEOMETRY_H
#define RV_SKY_GEOMETRY_H

#include "obs/obs.h"

#define RV_LIGHT_M_S 299792458.0
#define RV_EARTH_RAD_S 7.2921158553e-5

/* In these, an unknown (NaN) UT1 - UTC is taken as zero. */

/* Turns a vector from east, north and up at the site to the axes of the ITRS. */
void rv_enu_to_itrs(const rv_site *site, const double enu[3], double itrs[3]);

/* Restates a position that is east, north and up from one site as the same from another. */
void rv_enu_move(const rv_site *from, const rv_site *to, double enu[3]);

/* Local apparent sidereal time. */
double rv_sidereal_rad(const rv_site *site, rv_instant t, double dut1_s);

/* The unit vector (east, north, up) towards a source, with aberration and without refraction. */
void rv_apparent_enu(const rv_site *site, rv_instant t, double dut1_s, rv_direction source,
                     double enu[3]);

/* The inverse: the source that appears at an azimuth and a zenith angle. */
rv_direction rv_direction_at(const rv_site *site, rv_instant t, double dut1_s, double azimuth_rad,
                             double zenith_rad);

/* The axes of uvw at one instant. */
typedef struct {
    double sidereal_rad;
    double apparent_ra_rad, apparent_dec_rad;
    double position_angle_rad; /* of ICRS north, in the apparent frame */
    double axes[3][3];         /* u, v and w, each as east, north and up */
} rv_frame;

/* Follows a source. Set the first three members and zero the rest. Each thread needs its own. */
typedef struct {
    rv_site site;
    double dut1_s;
    rv_direction source;

    int64_t knot_gps_s; /* when `knot` was worked out in full */
    rv_frame knot;
} rv_tracker;

/* Quick for instants within seconds of the last. The answer does not depend on earlier calls. */
rv_frame rv_track(rv_tracker *tracker, rv_instant t);

/* Projects a vector that is given as east, north and up. */
void rv_frame_uvw(const rv_frame *frame, const double enu[3], double uvw[3]);

#endif
