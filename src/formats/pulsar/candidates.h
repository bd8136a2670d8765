/* Lists of candidates to fold: the JSON or the table of a search, or a typed list as in
 * revis-fold(1).
 */
#ifndef RV_FORMATS_PULSAR_CANDIDATES_H
#define RV_FORMATS_PULSAR_CANDIDATES_H

#include "obs/spectra.h"

enum { RV_MAX_CANDIDATES = 100000 };

typedef struct {
    rv_pulsar pulsar; /* its DM is NaN if none was given */
    double epoch_mjd; /* or NaN, for the middle of the data */
} rv_candidate;

/* Start it zeroed, and release its `candidates` with free(). */
typedef struct {
    rv_candidate *candidates;
    int count;
} rv_candidate_list;

/* A duration, or a frequency. A bare number has the unit `implied`, unless that is NULL. */
bool rv_parse_period(const char *text, const char *implied, double *period_s);

/* The derivative of a period, for an acceleration away from us. */
double rv_pdot_of(double period_s, double accel_m_s2);

/* Fails with RV_USAGE if it is out of range. */
rv_status rv_candidates_add(rv_candidate_list *list, rv_candidate candidate, rv_error *err);

/* A search that found no periods gives none, and is no error. */
rv_status rv_candidates_read(rv_candidate_list *list, const char *path, rv_error *err);

#endif
