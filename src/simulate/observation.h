/* What both MWA simulators share: the receiver channels to record, and the metafits. */
#ifndef RV_SIMULATE_OBSERVATION_H
#define RV_SIMULATE_OBSERVATION_H

#include "simulate/scene.h"

typedef struct {
    int count, channels[RV_MWA_CHANNELS]; /* ascending */
    float largest_gain;                   /* of any input in those */
} rv_bands;

/* Follows --bands, and tunes an array of our own to them. */
rv_status rv_observation_choose_bands(rv_scene *scene, rv_bands *bands, rv_error *err);

/* The digital gain of input 2 * tile + polarisation, as a fraction of the largest. */
float rv_observation_gain(const rv_scene *scene, const rv_bands *bands, int channel, int input);

/* These claim a metafits after all other files, call rv_scene_begin(), and in the end write it.
 * It is our own, or a copy of the one given, unless that lies in the directory already. */
rv_status rv_observation_begin(rv_scene *scene, double bytes, rv_error *err);
rv_status rv_observation_write_metafits(const rv_scene *scene, rv_error *err);

#endif
