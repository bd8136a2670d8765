/* A fold, checked and worked out: the shape of each candidate's profiles, and the passes over the
 * data that they take. */
#ifndef RV_FOLD_PLAN_H
#define RV_FOLD_PLAN_H

#include "formats/pulsar/candidates.h"
#include "pipeline/observed.h"
#include "pipeline/subbands.h"

enum { RV_MAX_SUBINTS = 1024, RV_MAX_SUBBANDS = 1024, RV_MAX_FOLD_BINS = 4096 };

typedef enum { RV_SPIN, RV_SLOWING, RV_DISPERSION, RV_N_PARAMETERS } rv_parameter;

/* Zero or NULL means that the user said nothing. */
typedef struct {
    rv_spectra_options common;
    rv_candidate_list list;
    int n_subints, n_subbands, n_bins;
    int most_added; /* samples, before folding */
    bool keeps_samples_whole;

    bool is_fixed[RV_N_PARAMETERS];
    double range_turns;
    bool is_exhaustive;

    const char *output, *plot;
    bool overwrite;
} rv_fold_options;

typedef struct {
    rv_pulsar pulsar; /* at the middle of the data */
    int stage, n_bins, n_subints;
} rv_fold_shape;

typedef struct {
    const rv_fold_options *options;
    const rv_inputs *inputs;
    rv_crew crew;
    rv_spectra spectra;
    rv_profiles archive; /* in place of those, if the input is folded already */
    const rv_spectra_facts *facts;

    rv_fold_shape *shapes;
    int n_shapes, n_subbands;
} rv_fold_plan;

/* `inputs` and `options` must outlive the plan, which must not move. Free it even on failure. */
rv_status rv_fold_plan_make(rv_fold_plan *plan, const rv_inputs *inputs,
                            const rv_fold_options *options, rv_notes *notes, rv_error *err);

/* The end of the candidates, from `first`, that fit in memory together. */
int rv_fold_pass_end(const rv_fold_plan *plan, int first);

void rv_fold_plan_free(rv_fold_plan *plan);

/* Turns from the start of the data, which last `duration_s`. */
static inline double rv_pulsar_turns(rv_pulsar p, double duration_s, double time_s)
{
    return time_s / p.period_s * (1 - p.pdot / p.period_s * (time_s - duration_s) / 2);
}

static inline double rv_pulsar_hz(rv_pulsar p, double from_middle_s)
{
    return (1 - p.pdot / p.period_s * from_middle_s) / p.period_s;
}

#endif
