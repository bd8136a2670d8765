/* The built-in VLBI delay model. */
#ifndef RV_SKY_MODEL_H
#define RV_SKY_MODEL_H

#include "obs/delay_track.h"
#include "obs/experiment.h"

/* Whether the table's rows give the Earth's orientation from `first` to `last`. */
bool rv_eop_covers(const rv_eop_table *eop, rv_instant first, rv_instant last);

/* Makes polynomials that cover `first` to `last`, for a station whose position is known. They do
 * not depend on those ends. Where `eop` does not cover them, UT1 is UTC and the pole is still. */
rv_status rv_model_track(rv_delay_track *track, const rv_station *station, rv_direction source,
                         const rv_eop_table *eop, rv_instant first, rv_instant last, rv_error *err);

#endif
