/* Which corrections a job applies, from what the user asked and what the observation needs. */
#ifndef RV_PIPELINE_CORRECTIONS_H
#define RV_PIPELINE_CORRECTIONS_H

#include "base/notes.h"
#include "obs/axes.h"
#include "pipeline/calibration.h"

/* In the order of their record. */
typedef enum {
    RV_VAN_VLECK,
    RV_CABLE_DELAYS,
    RV_DIGITAL_GAINS,
    RV_PASSBAND,
    RV_FLAG_TILES,
    RV_FLAG_START,
    RV_FLAG_CENTRE,
    RV_FLAG_EDGES,
    RV_PHASING,
    RV_SOLUTIONS,
    RV_N_CORRECTIONS
} rv_correction;

typedef enum { RV_BY_DEFAULT, RV_ON, RV_OFF } rv_switch;

/* Zero or NULL means that the user said nothing. */
typedef struct {
    rv_switch switches[RV_N_CORRECTIONS];
    bool no_defaults;     /* other than flagged tiles and the phase centre */
    bool never_estimates; /* the passband */
    const char *passband_path, *solutions_path;
    double edge_hz;
    enum { RV_OWN_CENTRE, RV_GIVEN_CENTRE, RV_ZENITH } centre_kind;
    rv_direction centre;
    bool is_tracked;
    rv_direction tracked;
} rv_correction_options;

/* What the output leaves to the job. */
typedef enum {
    RV_CORRECT_ALL,
    RV_CORRECT_IF_ASKED, /* its readers correct it, and can be told of some that were made */
    RV_CORRECT_NOTHING,
} rv_correcting;

typedef struct {
    const rv_axes *axes;
    bool on[RV_N_CORRECTIONS];

    bool is_phased, is_tracked; /* the output, to `centre`; the voltages, to `tracked` */
    rv_direction centre, tracked;
    bool has_delays;     /* there is a delay to take out before averaging */
    int64_t max_spectra; /* that one set of phases may serve */

    double *passband;      /* power by channel of a band; NULL if it is estimated, or off */
    bool *flagged_chans;   /* by channel of a band */
    int64_t good_spectrum; /* an integration that ends by this one is flagged */
    rv_calibration calibration;
} rv_corrections;

/* Also tells `axes` what its sums leave out. `name` is the input's. Free `c` even on failure. */
rv_status rv_corrections_make(rv_corrections *c, rv_axes *axes, const char *name,
                              const rv_correction_options *options, rv_correcting correcting,
                              rv_notes *notes, rv_error *err);

/* How many spectra one set of phases may serve, if they follow the difference of two directions
 * that lie `chord` apart on the unit sphere; or with a chord of 1, one direction. */
int64_t rv_steady_spectra(const rv_axes *axes, double chord);

/* Turns off the passband, with a warning, if it was to be estimated. */
void rv_corrections_forgo_estimate(rv_corrections *c, const char *why, rv_notes *notes);

/* A new object with the keys of revis-correlate(1) that record them. */
json_t *rv_corrections_json(const rv_corrections *c, const rv_correction_options *options);

void rv_corrections_free(rv_corrections *c);

#endif
