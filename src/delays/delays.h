/* Writes the built-in delay model of an experiment as a DiFX .im file. */
#ifndef RV_DELAYS_DELAYS_H
#define RV_DELAYS_DELAYS_H

#include "base/notes.h"
#include "base/time.h"

typedef enum { RV_FROM_VEX, RV_FROM_CALC, RV_FROM_SETUP } rv_delays_input;

typedef struct {
    rv_delays_input kind;
    const char *path, *out_path;
    const char *eop_path, *scans, *stations; /* each may be NULL */
    rv_instant start;                        /* of a set-up file's scan */
    double duration_s;
    bool overwrite;
} rv_delays_options;

typedef struct {
    int n_scans, n_stations;
} rv_delays_result;

/* Scans and stations that cannot be modelled are left out with a warning, if any others remain. */
rv_status rv_delays(const rv_delays_options *options, rv_notes *notes,
                    bool (*progress)(double fraction_done), rv_delays_result *result,
                    rv_error *err);

#endif
