/* What the plot of one fringe shows. */
#ifndef RV_FRINGE_TRACE_H
#define RV_FRINGE_TRACE_H

#include "fringe/fringe.h"
#include "fringe/plane.h"

enum { RV_MAX_PORTRAIT_POINTS = 128 };

/* The fringe's values, with its delay and rate taken off, averaged along one axis. */
typedef struct {
    int n_points;
    double places[RV_MAX_PORTRAIT_POINTS]; /* Hz, or seconds from the middle of the scan */
    double complex values[RV_MAX_PORTRAIT_POINTS];
} rv_trace;

typedef struct {
    rv_fringe fringe;
    rv_plane_picture plane; /* in units of SNR */
    rv_trace spectrum, history;
} rv_portrait;

/* Fills the traces, and scales the plane, from the field that the fringe was found in. */
void rv_portrait_trace(rv_portrait *portrait, const rv_field *field);

#endif
