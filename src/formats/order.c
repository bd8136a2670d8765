#include "formats/order.h"

#include "base/arith.h"

#include <stdlib.h>

/* An integration of a scan. The order is that of `start_s`, and then of `scan`. */
typedef struct {
    double start_s;
    int scan;
} moment;

static double start_s(const rv_row_order *order, int scan, int64_t step)
{
    return order->scans[scan].start_s +
           (double)(step + order->scans[scan].n_skipped) * order->step_s;
}

static double last_start_s(const rv_row_order *order, int scan)
{
    return start_s(order, scan, order->scans[scan].n_integrations - 1);
}

static int64_t count_rows(const rv_axes *axes, rv_row_kind kind, const bool *present)
{
    int n = 0;
    for (int a = 0; a < axes->n_antennas; a++)
        n += kind == RV_ALL_BASELINES || !present || present[a];
    return kind == RV_PRESENT_ANTENNAS ? n : rv_triangle(n);
}

rv_ordered_scan rv_ordered_scan_of(const rv_output *output, int scan, rv_row_kind kind)
{
    const rv_axes_scan *own = &output->axes->vlbi->scans[scan];
    return (rv_ordered_scan){
        rv_seconds_from(rv_output_whole(output)->axes->vlbi->scans[0].start, own->start),
        own->n_skipped, own->first_integration, own->n_integrations,
        .n_rows = count_rows(output->axes, kind, own->present)};
}

bool rv_scans_overlap(const rv_output *output)
{
    const rv_output *whole = rv_output_whole(output);
    for (int s = 1; whole->axes->vlbi && s < whole->axes->vlbi->n_scans; s++) {
        rv_ordered_scan pair[] = {rv_ordered_scan_of(whole, s - 1, RV_ALL_BASELINES),
                                  rv_ordered_scan_of(whole, s, RV_ALL_BASELINES)};
        rv_row_order order = {.scans = pair, .step_s = rv_axes_integration_s(whole->axes)};
        if (start_s(&order, 1, 0) <= last_start_s(&order, 0))
            return true;
    }
    return false;
}

void rv_row_order_settle(rv_row_order *order)
{
    for (int s = 0, oldest = 0; s < order->n_scans; s++) {
        rv_ordered_scan *scan = &order->scans[s];
        while (oldest < s && last_start_s(order, oldest) + 1e-3 < start_s(order, s, 0))
            oldest++;
        scan->rows_before = order->n_rows;
        scan->oldest = oldest;
        order->n_rows += scan->n_integrations * scan->n_rows;
    }
}

rv_status rv_row_order_init(rv_row_order *order, const rv_output *output, rv_row_kind kind,
                            rv_error *err)
{
    const rv_axes *axes = output->axes;
    *order = (rv_row_order){axes, kind, .step_s = rv_axes_integration_s(axes),
                            .step_rows = count_rows(axes, kind, NULL)};
    if (!axes->vlbi) {
        order->n_rows = axes->n_integrations * order->step_rows;
        return RV_OK;
    }
    if (!(order->scans = calloc((size_t)axes->vlbi->n_scans, sizeof *order->scans)))
        return rv_out_of_memory(err);
    for (; order->n_scans < axes->vlbi->n_scans; order->n_scans++)
        order->scans[order->n_scans] = rv_ordered_scan_of(output, order->n_scans, kind);
    rv_row_order_settle(order);
    return RV_OK;
}

static moment moment_of(const rv_row_order *order, int64_t integration)
{
    int low = 0, high = order->n_scans;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        *(integration < order->scans[middle].first_integration ? &high : &low) = middle;
    }
    return (moment){start_s(order, low, integration - order->scans[low].first_integration), low};
}

static bool comes_before(moment a, moment b)
{
    return a.start_s != b.start_s ? a.start_s < b.start_s : a.scan < b.scan;
}

/* How many integrations of `scan` come before `m`. */
static int64_t count_before(const rv_row_order *order, int scan, moment m)
{
    int64_t low = 0, high = order->scans[scan].n_integrations;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (comes_before((moment){start_s(order, scan, middle), scan}, m))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool has_started(const rv_row_order *order, int scan, moment m)
{
    return scan < order->n_scans && start_s(order, scan, 0) <= m.start_s;
}

int64_t rv_row_order_first(const rv_row_order *order, int64_t integration)
{
    if (!order->scans)
        return integration * order->step_rows;
    moment m = moment_of(order, integration);
    int oldest = order->scans[m.scan].oldest;
    int64_t first = order->scans[oldest].rows_before;
    for (int s = oldest; has_started(order, s, m); s++)
        first += count_before(order, s, m) * order->scans[s].n_rows;
    return first;
}

int64_t rv_row_order_count(const rv_row_order *order, int64_t integration)
{
    return order->scans ? order->scans[moment_of(order, integration).scan].n_rows
                        : order->step_rows;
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
    moment m = moment_of(order, integration);
    int64_t latest = -1;
    for (int s = order->scans[m.scan].oldest; has_started(order, s, m); s++) {
        int64_t n = count_before(order, s, m), last = order->scans[s].first_integration + n - 1;
        if (n > 0 && order->scans[s].n_rows > 0 &&
            (latest < 0 || comes_before(moment_of(order, latest), moment_of(order, last))))
            latest = last;
    }
    return latest;
}

void rv_row_order_free(rv_row_order *order)
{
    free(order->scans);
}
