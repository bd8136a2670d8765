/* The built-in VLBI delay model. */
#ifndef RV_SKY_MODEL_H
#define RV_SKY_MODEL_H

#include "obs/delay_track.h"
#include "obs/experiment.h"

enum { RV_MODEL_ORDER = 5, RV_MODEL_INTERVAL_S = 120 };

/* Whether a position lies within some tens of kilometres of the ground, as the model needs. */
bool rv_is_on_earth(const double itrf_m[3]);

/* The Earth's orientation at `t`, or zeros where the table does not cover it. A lone row whose
 * `mjd` is zero holds at all times. */
rv_eop rv_eop_at(const rv_eop_table *eop, rv_instant t);

/* Whether the table's rows give the Earth's orientation from `first` to `last`. */
bool rv_eop_covers(const rv_eop_table *eop, rv_instant first, rv_instant last);

/* A zero polynomial for the interval that holds `t`. Intervals count from midnight UTC. */
rv_delay_poly rv_model_interval(rv_instant t);

/* That polynomial of rv_model_track(). */
rv_delay_poly rv_model_poly(const rv_station *station, rv_direction source, const rv_eop_table *eop,
                            rv_instant t);

/* Makes polynomials that cover `first` to `last`, for a station whose position is known. They do
 * not depend on those ends. Where `eop` does not cover them, UT1 is UTC and the pole is still. */
rv_status rv_model_track(rv_delay_track *track, const rv_station *station, rv_direction source,
                         const rv_eop_table *eop, rv_instant first, rv_instant last, rv_error *err);

#endif
