/* The user's choice among an experiment's scans and stations. A NULL list chooses all. */
#ifndef RV_OBS_CHOOSE_H
#define RV_OBS_CHOOSE_H

#include "obs/experiment.h"

/* Names, or places and ranges of places from 1. Fills `chosen`, [scan]. */
rv_status rv_experiment_choose_scans(const rv_experiment *experiment, const char *list,
                                     bool *chosen, rv_error *err);

/* Fails, naming `option`, if there is no station of this code. */
rv_status rv_find_station(const rv_experiment *experiment, const char *option, const char *code,
                          int *station, rv_error *err);

/* Codes, "all", or numbers and ranges of numbers from 0. Fills `chosen`, [station]. */
rv_status rv_experiment_choose_stations(const rv_experiment *experiment, const char *option,
                                        const char *list, bool *chosen, rv_error *err);

#endif
