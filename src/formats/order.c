#include "formats/order.h"

#include "base/arith.h"

#include <stdlib.h>

typedef struct rv_ordered_scan {
    int64_t rows_before; /* in all scans that start before it */
    int64_t n_rows;      /* of one integration */
    int oldest;          /* the first scan that is not well over when this one starts */
} ordered_scan;

/* An integration of a scan. The order is that of `start_s`, and then of `scan`. */
typedef struct {
    double start_s;
    int scan;
} moment;

static double start_s(const rv_axes *axes, int scan, int64_t step)
{
    return rv_seconds_from(axes->vlbi->scans[0].start, axes->vlbi->scans[scan].start) +
           (double)(step + axes->vlbi->scans[scan].n_skipped) * rv_axes_integration_s(axes);
}

static double last_start_s(const rv_axes *axes, int scan)
{
    return start_s(axes, scan, axes->vlbi->scans[scan].n_integrations - 1);
}

bool rv_scans_overlap(const rv_axes *axes)
{
    for (int s = 1; axes->vlbi && s < axes->vlbi->n_scans; s++)
        if (start_s(axes, s, 0) <= last_start_s(axes, s - 1))
            return true;
    return false;
}

static int64_t count_rows(const rv_row_order *order, const bool *present)
{
    int n = 0;
    for (int a = 0; a < order->axes->n_antennas; a++)
        n += order->kind == RV_ALL_BASELINES || !present || present[a];
    return order->kind == RV_PRESENT_ANTENNAS ? n : rv_triangle(n);
}

rv_status rv_row_order_init(rv_row_order *order, const rv_axes *axes, rv_row_kind kind,
                            rv_error *err)
{
    *order = (rv_row_order){.axes = axes, .kind = kind};
    if (!axes->vlbi) {
        order->n_rows = axes->n_integrations * count_rows(order, NULL);
        return RV_OK;
    }
    if (!(order->scans = calloc((size_t)axes->vlbi->n_scans, sizeof *order->scans)))
        return rv_out_of_memory(err);
    for (int s = 0, oldest = 0; s < axes->vlbi->n_scans; s++) {
        const rv_axes_scan *scan = &axes->vlbi->scans[s];
        while (oldest < s && last_start_s(axes, oldest) + 1e-3 < start_s(axes, s, 0))
            oldest++;
        order->scans[s] = (ordered_scan){order->n_rows, count_rows(order, scan->present), oldest};
        order->n_rows += scan->n_integrations * order->scans[s].n_rows;
    }
    return RV_OK;
}

static moment moment_of(const rv_axes *axes, int64_t integration)
{
    const rv_axes_scan *scan = rv_axes_scan_of(axes, integration);
    int s = (int)(scan - axes->vlbi->scans);
    return (moment){start_s(axes, s, integration - scan->first_integration), s};
}

static bool comes_before(moment a, moment b)
{
    return a.start_s != b.start_s ? a.start_s < b.start_s : a.scan < b.scan;
}

/* How many integrations of `scan` come before `m`. */
static int64_t count_before(const rv_axes *axes, int scan, moment m)
{
    int64_t low = 0, high = axes->vlbi->scans[scan].n_integrations;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (comes_before((moment){start_s(axes, scan, middle), scan}, m))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool has_started(const rv_axes *axes, int scan, moment m)
{
    return scan < axes->vlbi->n_scans && start_s(axes, scan, 0) <= m.start_s;
}

int64_t rv_row_order_first(const rv_row_order *order, int64_t integration)
{
    if (!order->scans)
        return integration * count_rows(order, NULL);
    moment m = moment_of(order->axes, integration);
    int oldest = order->scans[m.scan].oldest;
    int64_t first = order->scans[oldest].rows_before;
    for (int s = oldest; has_started(order->axes, s, m); s++)
        first += count_before(order->axes, s, m) * order->scans[s].n_rows;
    return first;
}

int64_t rv_row_order_count(const rv_row_order *order, int64_t integration)
{
    return count_rows(order, rv_row_order_present(order, integration));
}

const bool *rv_row_order_present(const rv_row_order *order, int64_t integration)
{
    return order->scans && order->kind != RV_ALL_BASELINES
               ? rv_axes_scan_of(order->axes, integration)->present
               : NULL;
}

int64_t rv_row_order_previous(const rv_row_order *order, int64_t integration)
{
    if (!order->scans)
        return integration - 1;
    const rv_axes *axes = order->axes;
    moment m = moment_of(axes, integration);
    int64_t latest = -1;
    for (int s = order->scans[m.scan].oldest; has_started(axes, s, m); s++) {
        int64_t n = count_before(axes, s, m), last = axes->vlbi->scans[s].first_integration + n - 1;
        if (n > 0 && order->scans[s].n_rows > 0 &&
            (latest < 0 || comes_before(moment_of(axes, latest), moment_of(axes, last))))
            latest = last;
    }
    return latest;
}

void rv_row_order_free(rv_row_order *order)
{
    free(order->scans);
}
