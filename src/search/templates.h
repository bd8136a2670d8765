/* The responses of a Fourier transform to tones that drift by 0, 2, 4 ... bins, as in rv_drift_job.
 * Phases are those at the middle of the series, which makes each response even. */
#ifndef RV_SEARCH_TEMPLATES_H
#define RV_SEARCH_TEMPLATES_H

#include "base/error.h"

enum { RV_DRIFT_STEP = 2 };

typedef struct {
    int n_templates, reach;
    float *taps;
    int *reaches;
} rv_templates;

static inline int rv_template_count(int most_drift)
{
    return (most_drift + RV_DRIFT_STEP - 1) / RV_DRIFT_STEP + 1;
}

int rv_template_reach(int index);

/* Each leaves white noise with its power. Free them even on failure. */
rv_status rv_templates_make(rv_templates *t, int most_drift, rv_error *err);
void rv_templates_free(rv_templates *t);

#endif
