/* Positions on the Earth and directions in the sky. Signs are in revis-conventions(7). */
#ifndef RV_SKY_GEOMETRY_H
#define RV_SKY_GEOMETRY_H

#include "obs/obs.h"

#define RV_LIGHT_M_S 299792458.0

typedef struct {
    double ra_rad, dec_rad; /* ICRS */
} rv_direction;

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

#endif
