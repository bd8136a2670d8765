/* A search of visibilities for fringes in delay and rate, and the station clocks that they give. */
#ifndef RV_FRINGE_FRINGE_H
#define RV_FRINGE_FRINGE_H

#include "base/notes.h"
#include "base/outfile.h"
#include "formats/clocks.h"
#include "fringe/survey.h"

/* What was done about tones and other narrow lines. */
typedef enum {
    RV_NO_TONES,
    RV_TONES_HARMLESS, /* their channels agree with the fringe, and count towards it */
    RV_TONES_NOTCHED,
    RV_TONES_BOUNDED, /* too dense to notch: the fringe must outshine them */
} rv_tone_treatment;

/* The highest peak of one search. An error is NaN where nothing was measured. */
typedef struct {
    int scan, antennas[2], product; /* indices into the survey's */
    int band;                       /* likewise, or -1 for a search across bands */
    double frequency_hz;            /* at which the rate and phase hold */
    double delay_s, delay_error_s, rate_hz, rate_error_hz;
    double amplitude, phase_rad;
    double snr;          /* the customary figure, which takes the band to be flat */
    double significance; /* over the noise that the band's shape gives */
    double false_probability;
    double notched; /* the fraction of the channels that was left out */
    rv_tone_treatment tones;
    bool detected, is_normalised, has_thermal_noise;

    /* Across bands only, where `delay_s` is the multiband delay. */
    bool is_unambiguous;
    int n_bands;
    double single_delay_s, single_error_s, ambiguity_s, incoherent_snr;
} rv_fringe;

/* One station's clock in full: what the correlator applied, and the residual. */
typedef struct {
    int antenna;
    rv_station_clock clock;
    double residual_s, residual_rate;
    double offset_error_s, rate_error; /* NaN where the applied value stands */
} rv_clock_solution;

typedef struct {
    rv_survey survey;
    rv_fringe *fringes; /* by scan, baseline and product; then by band, and across bands last */
    size_t n_fringes;

    rv_clock_solution *clocks; /* the reference, then those with a fringe or a clock; or none */
    int n_clocks, n_multiband_delays;
    double reduced_chi_square; /* of their fit, or NaN */
} rv_fringe_results;

/* `plot` is NULL, or a file to draw in. Free zeroed `results` even on failure. */
rv_status rv_fringe_search(rv_fringe_results *results, const rv_fringe_options *options,
                           rv_outfile *plot, rv_notes *notes, rv_error *err);

void rv_fringe_results_free(rv_fringe_results *results);

/* New objects: one search, and all that the results hold besides the searches. */
json_t *rv_fringe_json(const rv_survey *survey, const rv_fringe *fringe);
json_t *rv_fringe_summary_json(const rv_fringe_results *results, const rv_fringe_options *options);

rv_named_clock rv_clock_solution_named(const rv_survey *survey, const rv_clock_solution *solution);

/* How much of the incoherent sum a search across bands keeps, from 0 to 1. */
double rv_fringe_coherence(const rv_fringe *fringe);

#endif
