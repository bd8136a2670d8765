/* The lists that people type for beams, as in revis-beam(1). */
#ifndef RV_FORMATS_PULSAR_LISTS_H
#define RV_FORMATS_PULSAR_LISTS_H

#include "obs/spectra.h"

/* Start it zeroed, and release its `pointings` with free(). */
typedef struct {
    rv_pointing *pointings;
    int count;
} rv_pointing_list;

/* `name` may be NULL, for one made from the direction. Fails with RV_USAGE. */
rv_status rv_pointings_add(rv_pointing_list *list, const char *name, rv_direction direction,
                           rv_error *err);

rv_status rv_pointings_read(rv_pointing_list *list, const char *path, rv_error *err);

/* Sets the weights, by the observation's antennas, of those that the file lists. */
rv_status rv_weights_read(double *weights, const rv_obs *obs, const char *path, rv_error *err);

#endif
