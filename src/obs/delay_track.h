/* One station's delay towards one source, as polynomials in geocentric time. Signs are those of
 * DiFX's .im files; see revis-conventions(7). */
#ifndef RV_OBS_DELAY_TRACK_H
#define RV_OBS_DELAY_TRACK_H

#include "base/time.h"

enum { RV_MAX_POLY_TERMS = 10 };

typedef enum {
    RV_POLY_DELAY_S, /* by which the station has a wavefront before the geocentre; no clock */
    RV_POLY_DRY_S,   /* the troposphere's parts, which that already allows for */
    RV_POLY_WET_S,
    RV_POLY_AZIMUTH_RAD,
    RV_POLY_ELEVATION_RAD,
    RV_POLY_U_M, /* roughly minus the station's place along east, north and the source */
    RV_POLY_V_M,
    RV_POLY_W_M,
    RV_N_POLY_QUANTITIES
} rv_poly_quantity;

typedef struct {
    rv_instant start;
    double length_s;
    double terms[RV_N_POLY_QUANTITIES][RV_MAX_POLY_TERMS]; /* constant first; zero if not given */
} rv_delay_poly;

/* Without polynomials, everything is zero at all times. */
typedef struct {
    rv_delay_poly *polys; /* by ascending start; release with free() */
    int n_polys;
} rv_delay_track;

/* The value at `t`, from the last polynomial that starts by then, or else the first. */
double rv_delay_track_at(const rv_delay_track *track, rv_poly_quantity quantity, rv_instant t);

/* The same polynomial's change in a second. */
double rv_delay_track_rate(const rv_delay_track *track, rv_poly_quantity quantity, rv_instant t);

#endif
