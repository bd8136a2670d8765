/* The Earth's orientation between the rows of a table. */
#include "sky/model.h"

#include <erfam.h>
#include <math.h>

enum { MAX_ROWS = 5 };
static const double MAX_STEP_DAYS = 5.5, MARGIN_DAYS = 1.0 / 24;

static double mjd_of(rv_instant t)
{
    rv_day_time utc = rv_day_time_of(t);
    return utc.mjd + fmin(utc.second / ERFA_DAYSEC, 1 - 1e-10); /* a leap second stays in its day */
}

static bool is_constant(const rv_eop_table *eop)
{
    return eop->n_rows == 1 && eop->rows[0].mjd == 0;
}

/* Whether a row and the next are near enough to interpolate between. */
static bool is_joined(const rv_eop_table *eop, int row)
{
    return row >= 0 && row + 1 < eop->n_rows &&
           eop->rows[row + 1].mjd - eop->rows[row].mjd <= MAX_STEP_DAYS;
}

/* The row that a time belongs to, or -1 if the table does not cover it. */
static int row_at(const rv_eop_table *eop, double mjd)
{
    int low = -1, high = eop->n_rows;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        *(eop->rows[middle].mjd > mjd ? &high : &low) = middle;
    }
    if (is_constant(eop) || is_joined(eop, low) ||
        (low >= 0 && mjd - eop->rows[low].mjd <= MARGIN_DAYS))
        return low;
    return high < eop->n_rows && eop->rows[high].mjd - mjd <= MARGIN_DAYS ? high : -1;
}

bool rv_eop_covers(const rv_eop_table *eop, rv_instant first, rv_instant last)
{
    int row = row_at(eop, mjd_of(first)), last_row = row_at(eop, mjd_of(last));
    while (row < last_row && is_joined(eop, row))
        row++;
    return row >= 0 && row == last_row;
}

rv_eop rv_eop_at(const rv_eop_table *eop, rv_instant t)
{
    rv_day_time utc = rv_day_time_of(t);
    rv_eop now = {.mjd = mjd_of(t)};
    /* GPS time began on MJD 44244, 19 s behind TAI. */
    now.tai_utc_s = (double)t.gps_s + 19 - (utc.mjd - 44244) * ERFA_DAYSEC - floor(utc.second);
    int row = row_at(eop, now.mjd), first = row, last = row;
    if (row < 0)
        return now;

    /* The rows change only at a row's own time, where any choice gives that row. */
    for (int step = 0; step < MAX_ROWS; step++) {
        last += last - first + 1 < MAX_ROWS && is_joined(eop, last);
        first -= last - first + 1 < MAX_ROWS && is_joined(eop, first - 1);
    }
    const rv_eop *rows = eop->rows;
    for (int i = first; i <= last; i++) {
        double weight = 1, leap_s = round(rows[i].ut1_utc_s - rows[row].ut1_utc_s);
        for (int j = first; j <= last; j++)
            if (j != i)
                weight *= (now.mjd - rows[j].mjd) / (rows[i].mjd - rows[j].mjd);
        now.ut1_utc_s += weight * (rows[i].ut1_utc_s - leap_s);
        now.x_pole_rad += weight * rows[i].x_pole_rad;
        now.y_pole_rad += weight * rows[i].y_pole_rad;
    }
    if (!is_constant(eop))
        now.ut1_utc_s += now.tai_utc_s - rows[row].tai_utc_s;
    return now;
}
