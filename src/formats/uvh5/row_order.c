#include "formats/uvh5/row_order.h"

#include "base/arith.h"

#include <math.h>
#include <stdlib.h>

enum { KEPT_ROWS = 1 << 18, ROOM = 2 * KEPT_ROWS + RV_UVH5_ROWS_AT_ONCE };

static void read_column(rv_h5 *h5, hid_t dataset, hid_t type, hsize_t first, hsize_t count,
                        void *out)
{
    hid_t memory = rv_h5_check(h5, H5Screate_simple(1, &count, NULL));
    hid_t file = rv_h5_check(h5, H5Dget_space(dataset));
    rv_h5_check(h5, H5Sselect_hyperslab(file, H5S_SELECT_SET, &first, NULL, &count, NULL));
    rv_h5_check(h5, H5Dread(dataset, type, memory, file, H5P_DEFAULT, out));
    H5Sclose(file);
    H5Sclose(memory);
}

size_t rv_uvh5_read_rows(const rv_uvh5_order *order, int64_t first, rv_uvh5_row *rows)
{
    double times[RV_UVH5_ROWS_AT_ONCE];
    int32_t numbers[2][RV_UVH5_ROWS_AT_ONCE];
    if (first >= order->n_rows)
        return 0;
    size_t count = (size_t)RV_MIN(order->n_rows - first, RV_UVH5_ROWS_AT_ONCE);
    read_column(order->h5, order->times, H5T_NATIVE_DOUBLE, (hsize_t)first, count, times);
    for (int i = 0; i < 2; i++)
        read_column(order->h5, order->antennas[i], H5T_NATIVE_INT32, (hsize_t)first, count,
                    numbers[i]);
    if (order->h5->failed)
        return 0;
    for (size_t i = 0; i < count; i++)
        rows[i] = (rv_uvh5_row){times[i], first + (int64_t)i, {numbers[0][i], numbers[1][i]}};
    return count;
}

static int by_time(const void *left, const void *right)
{
    const rv_uvh5_row *a = left, *b = right;
    return a->jd != b->jd ? RV_ORDER(a->jd, b->jd) : RV_ORDER(a->row, b->row);
}

/* Holds the earliest rows after the last one taken. */
static void select_rows(rv_uvh5_order *order)
{
    rv_uvh5_row *held = order->held, ceiling = {.jd = INFINITY};
    size_t n_held = 0, count;
    for (int64_t first = 0; (count = rv_uvh5_read_rows(order, first, held + n_held));
         first += (int64_t)count) {
        for (size_t i = n_held, end = n_held + count; i < end; i++)
            if ((!order->n_taken || by_time(&held[i], &order->last) > 0) &&
                by_time(&held[i], &ceiling) < 0)
                held[n_held++] = held[i];
        if (n_held > 2 * (size_t)KEPT_ROWS) {
            qsort(held, n_held, sizeof *held, by_time);
            n_held = KEPT_ROWS;
            ceiling = held[n_held];
        }
    }
    qsort(held, n_held, sizeof *held, by_time);
    order->n_held = n_held;
}

const rv_uvh5_row *rv_uvh5_peek_row(rv_uvh5_order *order)
{
    if (order->next < order->n_held)
        return &order->held[order->next];
    if (order->n_taken == order->n_rows)
        return NULL;
    if (!order->held)
        order->held = calloc(order->is_sorted ? RV_UVH5_ROWS_AT_ONCE : ROOM, sizeof *order->held);
    if (!order->held) {
        rv_h5_check(order->h5, -1);
        return NULL;
    }
    order->next = 0;
    if (order->is_sorted)
        order->n_held = rv_uvh5_read_rows(order, order->n_taken, order->held);
    else
        select_rows(order);
    return order->n_held ? order->held : NULL;
}

void rv_uvh5_take_row(rv_uvh5_order *order)
{
    order->last = order->held[order->next++];
    order->n_taken++;
}

void rv_uvh5_order_free(rv_uvh5_order *order)
{
    free(order->held);
}
