/* The antennas, scans, bands and products of a table, as far as they were selected. */
#ifndef RV_FRINGE_SURVEY_H
#define RV_FRINGE_SURVEY_H

#include "fringe/options.h"
#include "obs/table.h"

enum { RV_FRINGE_LANES = 8, RV_MAX_COMBS = 16 };

/* A band's channels lie on an even, ascending grid of bins, which may have holes. All bands' bins
 * are numbered together, and each band starts at a multiple of RV_FRINGE_LANES. */
typedef struct {
    int id;
    int first, n_bins;
    double low_hz, step_hz; /* the centre of its first bin, and the step to the next */
} rv_fringe_band;

static inline double rv_band_centre_hz(const rv_fringe_band *band)
{
    return band->low_hz + band->step_hz * (band->n_bins - 1) / 2;
}

/* Its bins, in whole lanes. */
static inline int rv_band_padded_bins(const rv_fringe_band *band)
{
    return (int)rv_ceil_div(band->n_bins, RV_FRINGE_LANES) * RV_FRINGE_LANES;
}

/* The rows that are searched together: a scan, or an interval of one. */
typedef struct {
    int number;             /* the file's, or else counted from 1 */
    int32_t source, listed; /* as its rows give their source and scan */
    double first_jd, last_jd, integration_s;
    rv_span rows; /* which may hold others too */
} rv_fringe_scan;

typedef struct {
    rv_table *table;
    bool has_sky_frequencies, has_sums;
    bool is_rescaled; /* by a quantisation correction, which raises the noise */
    rv_comb combs[RV_MAX_COMBS];
    int n_combs;

    rv_table_antenna *antennas; /* all that have rows, by ascending number */
    int n_antennas;
    bool *chosen_pairs; /* see rv_pair(); an antenna with itself if it has a chosen baseline */

    rv_fringe_scan *scans; /* by ascending start */
    int n_scans;

    rv_fringe_band *bands;
    int n_bands, n_bins;
    int *chan_bins; /* of each of the table's channels, or -1 */

    int products[RV_VIS_PRODUCTS], n_products; /* AIPS's codes */
    int places[2][RV_VIS_PRODUCTS]; /* of the table's among those, or -1; [1] in a reversed row */
} rv_survey;

/* The place of antennas a <= b. */
static inline size_t rv_pair(int a, int b)
{
    return (size_t)(rv_triangle(b) + a);
}

/* Free a zeroed `survey` even on failure. */
rv_status rv_survey_open(rv_survey *survey, const rv_fringe_options *options, rv_error *err);
void rv_survey_free(rv_survey *survey);

/* The index of an antenna, or -1. Letter case is ignored. */
int rv_survey_antenna(const rv_survey *survey, int32_t number);
int rv_survey_antenna_named(const rv_survey *survey, const char *name);

/* The error for an option that names no antenna. */
rv_status rv_survey_refuse_antenna(const rv_survey *survey, const char *option, const char *name,
                                   rv_error *err);

bool rv_scan_holds(const rv_fringe_scan *scan, const rv_row *row);

static inline double rv_scan_middle_jd(const rv_fringe_scan *scan)
{
    return (scan->first_jd + scan->last_jd) / 2;
}

/* The same, to 0.1 ms. Zero before 1980. */
rv_instant rv_scan_middle(const rv_fringe_scan *scan);

const char *rv_scan_source_name(const rv_survey *survey, const rv_fringe_scan *scan);

const char *rv_product_name(int code);

/* Which of its two polarisations, 0 or 1, a product takes from its first or second antenna. */
int rv_product_hand(int code, int end);

/* The parts of rv_survey_open(). The first also lists the antennas. */
rv_status rv_survey_scans(rv_survey *survey, const rv_fringe_options *options, rv_error *err);
rv_status rv_survey_bands(rv_survey *survey, const char *list, rv_error *err);

rv_status rv_fringe_report(const rv_fringe_options *options, double fraction_done, rv_error *err);

#endif
