/* What every file of visibilities says of the array and its sources, with placeholders for whatever
 * is unknown, and how the array looks from the source in one integration. */
#ifndef RV_FORMATS_ASPECT_H
#define RV_FORMATS_ASPECT_H

#include "obs/sink.h"
#include "sky/geometry.h"

int rv_output_n_sources(const rv_output *output);

/* Its direction is NaN if it is unknown, or if the values are not phased. */
rv_target rv_output_source(const rv_output *output, int source);

/* The index of the source of an integration. */
int rv_output_source_of(const rv_output *output, int64_t integration);

rv_site rv_array_site(const rv_axes *axes);

/* East, north and up from that site. */
void rv_array_position(const rv_axes *axes, int antenna, double enu_m[3]);

/* In pyuvdata's words, and as AIPS numbers it. */
const char *rv_array_mount(const rv_axes *axes, int antenna);
int rv_array_mount_code(const rv_axes *axes, int antenna);

typedef struct {
    char letter; /* R, L, X or Y */
    double angle_rad;
} rv_receptor;

/* `pol` is 0 or 1. A feed that the antenna lacks has a space for its letter. */
rv_receptor rv_array_feed(const rv_axes *axes, int antenna, int pol);

/* AIPS's code for the first product. The others of "xx yy xy yx" count down from it. */
int rv_array_first_product(const rv_axes *axes);

/* The UTC day of the middle of the job's first integration, which is the same for all its pieces.
 */
typedef struct {
    int year, month, day;
    double midnight_jd;
    char text[40];
} rv_day;

rv_day rv_reference_day(const rv_output *output);

/* Each thread needs its own. */
typedef struct {
    const rv_output *output;
    double midnight_jd; /* that begins the reference day */
    rv_tracker tracker;
    int64_t integration; /* of what follows */
    int source;
    double jd[2];   /* UTC, of the middle */
    double days;    /* from `midnight_jd` to then */
    rv_frame frame; /* east, north and up for a source without a direction */

    /* Each antenna's place along u, v and w. Only differences have a meaning. */
    double places_m[RV_MAX_INPUTS][3];
} rv_aspect;

void rv_aspect_init(rv_aspect *aspect, const rv_output *output);

/* Quick while `integration` stays the same. */
void rv_aspect_move(rv_aspect *aspect, int64_t integration);

#endif
