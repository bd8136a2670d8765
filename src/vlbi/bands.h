/* Which recorded bands match in sky frequency, and how each lies in its samples. */
#ifndef RV_VLBI_BANDS_H
#define RV_VLBI_BANDS_H

#include "vlbi/plan.h"

/* Starts the plan's observation, with the stations that have data and the chosen bands, and lists
 * the bands that are not correlated. */
rv_status rv_vlbi_match_bands(rv_vlbi_plan *plan, rv_error *err);

/* The band of the axes that a feed's channel goes to, or -1. `c` is any of its set-up's. */
int rv_vlbi_band_of(const rv_vlbi_plan *plan, const rv_feed *feed, const rv_recorded_band *c);

/* The input of the axes, likewise. */
int rv_vlbi_input_of(const rv_vlbi_plan *plan, const rv_feed *feed, const rv_recorded_band *c);

/* Its letter; R if the set-up gives none. */
static inline char rv_band_pol(const rv_recorded_band *c)
{
    return (char)(c->pol ? c->pol : 'R');
}

static inline double rv_band_lowest_hz(const rv_recorded_band *c)
{
    return c->edge_hz - (c->is_lower ? c->width_hz : 0);
}

/* Whether the samples are to be conjugated. */
bool rv_band_descends(const rv_feed *feed, const rv_recorded_band *c);

/* The sky frequency at zero frequency in the samples. */
double rv_band_zero_hz(const rv_feed *feed, const rv_recorded_band *c);

#endif
