/* The factors and turns of one band in one cell, as the kernels take them. */
#ifndef RV_BEAM_PHASES_H
#define RV_BEAM_PHASES_H

#include "beam/plan.h"

/* Each thread needs its own. */
typedef struct {
    const rv_beam_plan *plan;
    rv_delay_model model;
    rv_tracker *trackers; /* [tied beam] */
    int block;            /* of the plan's gains */

    double *delays_s; /* [x, y][antenna]; then [tied beam - 1][antenna], from the first beam */
    float *phasors;   /* scratch */
    int *shifts;      /* for a block; or NULL */
    rv_phase *phases; /* for a channeliser that makes channels of a baseband; or NULL */
} rv_beam_phases;

/* False without memory. Free it either way. */
bool rv_beam_phases_init(rv_beam_phases *p, const rv_beam_plan *plan);
void rv_beam_phases_free(rv_beam_phases *p);

void rv_beam_phases_at(rv_beam_phases *p, int64_t cell);

/* For a whole band. */
void rv_beam_phases_fill(rv_beam_phases *p, int band, float *factors, float *turns);

/* What the channeliser is to apply to a band, until the next call; or NULL. */
const rv_phase *rv_beam_channeliser_phases(rv_beam_phases *p, int band);

#endif
