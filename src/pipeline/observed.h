/* What searches and folds are both asked for, and how they begin. */
#ifndef RV_PIPELINE_OBSERVED_H
#define RV_PIPELINE_OBSERVED_H

#include "pipeline/cleaner.h"

/* Zero or NULL means that the user said nothing. */
typedef struct {
    rv_when start;
    double duration_s;
    rv_rfi_options rfi;
    rv_crew_options crew;
    char **command; /* ends with NULL; for the record */
} rv_spectra_options;

/* Opens and selects. Close `spectra` even on failure. */
rv_status rv_observed_open(rv_spectra *spectra, const rv_inputs *inputs,
                           const rv_spectra_options *options, rv_notes *notes, rv_error *err);

/* A new object: the provenance of a job, and the facts of its data. */
json_t *rv_observed_json(const rv_spectra_facts *facts, const rv_inputs *inputs, char **command);

/* Warns if much was masked or clipped, and fails if all was. `rfi` is from rv_cleaner_json(). */
rv_status rv_observed_check_rfi(const json_t *rfi, const char *name, rv_notes *notes,
                                rv_error *err);

#endif
