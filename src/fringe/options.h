/* What a fringe search is asked to do. */
#ifndef RV_FRINGE_OPTIONS_H
#define RV_FRINGE_OPTIONS_H

#include "pipeline/scheduler.h"

/* Phase-cal tones at base + n * spacing, on the sky. */
typedef struct {
    double spacing_hz, base_hz;
} rv_comb;

/* Zero or NULL stands for the default, except where it says otherwise. */
typedef struct {
    const char *path;
    const char *antennas, *baselines, *bands, *products, *scans; /* lists */
    const char *source, *reference;
    double interval_s;
    double max_delay_s, max_rate_hz;
    double false_probability; /* below which a peak is a fringe; must be set */
    rv_comb comb;
    bool keeps_lines;

    int n_threads;
    double memory_bytes;
    rv_progress *progress;
    char **command; /* for provenance */
} rv_fringe_options;

#endif
