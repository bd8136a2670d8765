#include "formats/eop.h"

#include "base/arith.h"
#include "base/memory.h"

#include <ctype.h>
#include <erfa.h>
#include <erfam.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FILE_MIB = 64, MAX_NUMBERS = 9, MJD_OF_1972 = 41317, LAST_MJD = 150000 };

static double tai_utc_s(double mjd)
{
    int year, month, day;
    double fraction, leaps_s = 0;
    if (eraJd2cal(ERFA_DJM0, mjd, &year, &month, &day, &fraction) == 0)
        eraDat(year, month, day, fraction, &leaps_s);
    return leaps_s;
}

rv_status rv_eop_add(rv_eop_table *table, rv_eop row, rv_place place, rv_error *err)
{
    if (!(row.mjd >= 0 && row.mjd < LAST_MJD && fabs(row.ut1_utc_s) < 2 &&
          hypot(row.x_pole_rad, row.y_pole_rad) < 2 * ERFA_DAS2R))
        return rv_fail_at(place, err,
                          "UT1-UTC of %g s and a pole at %g, %g arcsec on MJD %g cannot be right. "
                          "Check the values and their units.",
                          row.ut1_utc_s, row.x_pole_rad * ERFA_DR2AS, row.y_pole_rad * ERFA_DR2AS,
                          row.mjd);
    if (!rv_grow(&table->rows, (size_t)table->n_rows, sizeof row))
        return rv_out_of_memory(err);
    row.tai_utc_s = tai_utc_s(row.mjd);
    table->rows[table->n_rows++] = row;
    return RV_OK;
}

static int compare_rows(const void *a, const void *b)
{
    return RV_ORDER(((const rv_eop *)a)->mjd, ((const rv_eop *)b)->mjd);
}

void rv_eop_sort(rv_eop_table *table)
{
    const double least_step_days = 0.01;
    if (table->n_rows < 2)
        return;
    qsort(table->rows, (size_t)table->n_rows, sizeof *table->rows, compare_rows);
    int n_kept = 1;
    for (int i = 1; i < table->n_rows; i++)
        if (table->rows[i].mjd - table->rows[n_kept - 1].mjd >= least_step_days)
            table->rows[n_kept++] = table->rows[i];
    table->n_rows = n_kept;
}

typedef enum { NOT_A_ROW, EMPTY_ROW, FULL_ROW } row_kind;

/* Reads numbers up to the first thing that is none. */
static int leading_numbers(const char *text, double numbers[MAX_NUMBERS])
{
    int n = 0;
    for (char *end; n < MAX_NUMBERS; text = end, n++) {
        numbers[n] = strtod(text, &end);
        if (end == text || !isfinite(numbers[n]))
            break;
    }
    return n;
}

static bool is_date(const double *ymd, double mjd)
{
    int year, month, day;
    double fraction;
    return eraJd2cal(ERFA_DJM0, mjd, &year, &month, &day, &fraction) == 0 && ymd[0] == year &&
           ymd[1] == month && ymd[2] == day;
}

/* "YYMMDD MJD.00 I x error y error I UT1-UTC error ...". The date's parts may touch, and so may a
 * flag and a number. Days beyond the predictions have only their MJD. */
static row_kind parse_finals(const char *text, rv_eop *row)
{
    const char *point = strchr(text, '.');
    double pole[MAX_NUMBERS], ut1[MAX_NUMBERS];
    char *flag;
    if (!point || point - text < 9 || text + strspn(text, "0123456789 \t") != point ||
        !isspace((unsigned char)point[-6]))
        return NOT_A_ROW;
    row->mjd = strtod(point - 5, &flag);
    flag += strspn(flag, " \t");
    if (!*flag)
        return point - text <= 12 ? EMPTY_ROW : NOT_A_ROW;
    const char *second_flag = strpbrk(flag + 1, "IP");
    if (!strchr("IP", *flag) || !second_flag || leading_numbers(flag + 1, pole) != 4 ||
        leading_numbers(second_flag + 1, ut1) < 2)
        return NOT_A_ROW;
    *row = (rv_eop){row->mjd, 0, ut1[0], pole[0] * ERFA_DAS2R, pole[2] * ERFA_DAS2R};
    return FULL_ROW;
}

/* C04 has "YEAR MONTH DAY [HOUR] MJD x y UT1-UTC ...". CALC's .erp has "JD x y UT1-TAI ...", in
 * tenths of an arcsecond and in microseconds. A further number shows that those are whole. */
static row_kind parse_row(const char *text, bool is_ut1_tai, rv_eop *row)
{
    double v[MAX_NUMBERS];
    int n = leading_numbers(text, v);
    for (int i = 3; i <= 4 && i + 4 < n; i++)
        if (is_date(v, v[i])) {
            *row = (rv_eop){v[i], 0, v[i + 3], v[i + 1] * ERFA_DAS2R, v[i + 2] * ERFA_DAS2R};
            return FULL_ROW;
        }
    if (!is_ut1_tai || n < 5 || v[0] < ERFA_DJM0)
        return parse_finals(text, row);
    double mjd = v[0] - ERFA_DJM0;
    *row = (rv_eop){mjd, 0, v[3] / 1e6 + tai_utc_s(mjd), v[1] * ERFA_DAS2R / 10,
                    v[2] * ERFA_DAS2R / 10};
    return FULL_ROW;
}

static rv_status read_rows(rv_eop_table *table, rv_lines *lines, rv_error *err)
{
    bool is_ut1_tai = false, has_rows = false;
    while (rv_lines_next(lines)) {
        rv_eop row;
        const char *text = lines->text;
        if (strncmp(text, "EOP-MOD", strlen("EOP-MOD")) == 0)
            is_ut1_tai = strstr(text, "UT1-TAI");
        if (!isdigit((unsigned char)*text))
            continue;
        row_kind kind = parse_row(text, is_ut1_tai, &row);
        if (kind == NOT_A_ROW && has_rows)
            return rv_fail_at(lines->place, err,
                              "this row is cut short or damaged. Fetch the file again.");
        has_rows |= kind != NOT_A_ROW;
        if (kind == FULL_ROW && row.mjd >= MJD_OF_1972)
            RV_TRY(rv_eop_add(table, row, lines->place, err));
    }
    return RV_OK;
}

rv_status rv_eop_read(rv_eop_table *table, const char *path, rv_error *err)
{
    rv_eop_table fresh = {0};
    rv_lines lines;
    rv_status st = rv_lines_open(&lines, path, MAX_FILE_MIB, err);
    if (st == RV_OK)
        st = read_rows(&fresh, &lines, err);
    st = rv_lines_close(&lines, st, err);
    if (st == RV_OK && fresh.n_rows == 0)
        st = rv_fail(err, RV_INPUT,
                     "%s: it holds no Earth orientation. Name the IERS's finals2000A or EOP C04 "
                     "as plain text, or usno_finals.erp.",
                     path);
    free(st == RV_OK ? table->rows : fresh.rows);
    if (st == RV_OK) {
        rv_eop_sort(&fresh);
        *table = fresh;
    }
    return st;
}
