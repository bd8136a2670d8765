/* Where the rows of each integration lie in a file. They are in order of time, so those of VLBI
 * scans that overlap are interleaved. */
#ifndef RV_FORMATS_ORDER_H
#define RV_FORMATS_ORDER_H

#include "obs/axes.h"

/* What an integration has a row for. */
typedef enum { RV_ALL_BASELINES, RV_PRESENT_BASELINES, RV_PRESENT_ANTENNAS } rv_row_kind;

typedef struct {
    const rv_axes *axes;
    rv_row_kind kind;
    int64_t n_rows;
    struct rv_ordered_scan *scans; /* NULL unless the axes are VLBI's */
} rv_row_order;

bool rv_scans_overlap(const rv_axes *axes);

/* Free `order` even on failure. */
rv_status rv_row_order_init(rv_row_order *order, const rv_axes *axes, rv_row_kind kind,
                            rv_error *err);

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
