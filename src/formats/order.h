/* Where the rows of each integration lie in a file. They are in order of time, so those of VLBI
 * scans that overlap are interleaved. */
#ifndef RV_FORMATS_ORDER_H
#define RV_FORMATS_ORDER_H

#include "obs/sink.h"

/* What an integration has a row for. */
typedef enum { RV_ALL_BASELINES, RV_PRESENT_BASELINES, RV_PRESENT_ANTENNAS } rv_row_kind;

typedef struct {
    double start_s;                                       /* from that of the job's first scan */
    int64_t n_skipped, first_integration, n_integrations; /* as in rv_axes_scan */
    int64_t n_rows;                                       /* of one integration */

    int64_t rows_before; /* in all scans that start before it */
    int oldest;          /* the first scan that is not well over when this one starts */
} rv_ordered_scan;

typedef struct {
    const rv_axes *axes;
    rv_row_kind kind;
    int64_t n_rows;
    rv_ordered_scan *scans; /* NULL unless the axes are VLBI's */
    int n_scans;
    double step_s;
    int64_t step_rows; /* of every integration, if there are no scans */
} rv_row_order;

/* Anywhere in the job, so that its pieces are laid out as it is. */
bool rv_scans_overlap(const rv_output *output);

/* Sets all but the last two members. */
rv_ordered_scan rv_ordered_scan_of(const rv_output *output, int scan, rv_row_kind kind);

/* Free `order` even on failure. */
rv_status rv_row_order_init(rv_row_order *order, const rv_output *output, rv_row_kind kind,
                            rv_error *err);

/* Completes an order that has no axes, but only `scans`, `n_scans` and `step_s`. It then serves the
 * next two functions. */
void rv_row_order_settle(rv_row_order *order);

int64_t rv_row_order_first(const rv_row_order *order, int64_t integration);
int64_t rv_row_order_count(const rv_row_order *order, int64_t integration);

/* NULL if the integration has rows for all antennas, or else whether it has them for each. */
const bool *rv_row_order_present(const rv_row_order *order, int64_t integration);

static inline bool rv_has_baseline(const bool *present, int a, int b)
{
    return !present || (present[a] && present[b]);
}

/* The last integration with rows before this one, or perhaps -1 if none is within a millisecond. */
int64_t rv_row_order_previous(const rv_row_order *order, int64_t integration);

void rv_row_order_free(rv_row_order *order);

#endif
