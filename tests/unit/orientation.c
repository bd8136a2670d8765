#include "unit.h"

#include "sky/model.h"

enum { LEAP_MJD = 57753 }; /* the last day of 2016 */

static rv_instant at(int mjd, double second)
{
    rv_instant t;
    assert_true(rv_instant_of_day_time((rv_day_time){mjd, second}, &t));
    return t;
}

TEST(days_hold_their_leap_seconds)
{
    rv_instant t = at(LEAP_MJD, 86400.25);
    assert_string_equal(rv_instant_label(t).text, "2016-12-31T23:59:60.25");
    assert_int_equal(rv_day_time_of(t).mjd, LEAP_MJD);
    assert_near(rv_day_time_of(t).second, 86400.25, 0);
    assert_near(rv_seconds_from(t, at(LEAP_MJD + 1, 0)), 0.75, 0);
    assert_false(rv_instant_of_day_time((rv_day_time){44000, 0}, &t));
    assert_false(rv_instant_of_day_time((rv_day_time){LEAP_MJD, NAN}, &t));
}

static double quartic(double mjd)
{
    double days = mjd - LEAP_MJD;
    return 1e-3 * days + 1e-5 * pow(days, 4);
}

TEST(a_quartic_is_followed_across_a_leap_second)
{
    rv_eop rows[8];
    for (int i = 0; i < RV_COUNT(rows); i++) {
        int mjd = LEAP_MJD - 3 + i, leap_s = mjd > LEAP_MJD;
        rows[i] =
            (rv_eop){mjd, 36 + leap_s, quartic(mjd) - 0.4 + leap_s, quartic(mjd), -quartic(mjd)};
    }
    for (int mjd = LEAP_MJD - 3; mjd < LEAP_MJD + 4; mjd++) {
        rv_eop eop = rv_eop_at(&(rv_eop_table){rows, RV_COUNT(rows)}, at(mjd, 64800));
        assert_near(eop.tai_utc_s, mjd > LEAP_MJD ? 37 : 36, 0);
        assert_near(eop.ut1_utc_s - eop.tai_utc_s, quartic(mjd + 0.75) - 36.4, 1e-13);
        assert_near(eop.x_pole_rad, quartic(mjd + 0.75), 1e-15);
        assert_near(eop.y_pole_rad, -quartic(mjd + 0.75), 1e-15);
    }
}

TEST(gaps_and_ends_are_not_covered)
{
    rv_eop rows[] = {{59000, 37, 0.1, 0, 0}, {59005, 37, 0.2, 0, 0}, {59020, 37, 0.3, 0, 0}};
    rv_eop_table table = {rows, RV_COUNT(rows)};
    assert_true(rv_eop_covers(&table, at(58999, 86000), at(59005, 3500)));
    assert_false(rv_eop_covers(&table, at(58999, 80000), at(59001, 0)));
    assert_false(rv_eop_covers(&table, at(59004, 0), at(59020, 0)));
    assert_false(rv_eop_covers(&table, at(59020, 0), at(59020, 3700)));
    assert_false(rv_eop_covers(&(rv_eop_table){0}, at(59000, 0), at(59000, 0)));
    assert_near(rv_eop_at(&table, at(59001, 0)).ut1_utc_s, 0.12, 1e-15);
    assert_near(rv_eop_at(&table, at(59010, 0)).ut1_utc_s, 0, 0);
}

TEST(a_track_does_not_depend_on_its_ends)
{
    rv_station station = {.itrf_m = {4e6, 5e5, 4.9e6}};
    rv_eop_table none = {0};
    rv_direction source = {1, 0.5};
    rv_delay_track whole, part;
    rv_error err;
    assert_int_equal(
        rv_model_track(&whole, &station, source, &none, at(59000, 86279.5), at(59001, 0), &err),
        RV_OK);
    assert_int_equal(
        rv_model_track(&part, &station, source, &none, at(59000, 86300), at(59000, 86300), &err),
        RV_OK);
    assert_true(whole.n_polys == 3 && part.n_polys == 1);
    assert_memory_equal(&whole.polys[1], part.polys, sizeof *part.polys);
    free(whole.polys);
    free(part.polys);
}

int test_orientation(void)
{
    const struct CMUnitTest orientation[] = {
        cmocka_unit_test(days_hold_their_leap_seconds),
        cmocka_unit_test(a_quartic_is_followed_across_a_leap_second),
        cmocka_unit_test(gaps_and_ends_are_not_covered),
        cmocka_unit_test(a_track_does_not_depend_on_its_ends),
    };
    return cmocka_run_group_tests(orientation, NULL, NULL);
}
