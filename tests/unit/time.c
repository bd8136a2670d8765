#include "unit.h"

#include "base/time.h"

static rv_error err;

static rv_instant parsed(const char *text)
{
    rv_when when;
    if (rv_parse_when("--start", text, &when, &err) != RV_OK)
        fail_msg("%s", err.text);
    assert_true(when.absolute);
    return when.instant;
}

TEST(known_dates_and_leap_seconds)
{
    static const struct {
        const char *utc;
        int64_t gps_s, unix_s; /* from astropy, and from date(1) */
    } dates[] = {
        {"1980-01-06T00:00:00", 0, 315964800},
        {"1999-01-01T00:00:00", 599184013, 915148800},
        {"2012-06-30T23:59:60", 1025136015, 1341100800},
        {"2015-07-01T00:00:00", 1119744017, 1435708800},
        {"2016-12-31T23:59:59", 1167264016, 1483228799},
        {"2016-12-31T23:59:60", 1167264017, 1483228800},
        {"2017-01-01T00:00:00", 1167264018, 1483228800},
        {"2024-02-29T12:00:00", 1393243218, 1709208000},
    };
    for (int i = 0; i < RV_COUNT(dates); i++) {
        assert_int_equal(parsed(dates[i].utc).gps_s, dates[i].gps_s);
        assert_string_equal(rv_instant_label((rv_instant){dates[i].gps_s, 0}).text, dates[i].utc);
        assert_int_equal(rv_unix_of_gps(dates[i].gps_s), dates[i].unix_s);
    }
}

TEST(spellings_of_one_instant)
{
    static const char *const texts[] = {
        "2018-09-11T22:05:02.25",    "2018-09-11 22:05:02.250 UTC", " 2018-09-11t22:05:02.25z ",
        "2018-9-11T22:5:2.25+00:00", "2018/09/11/22:05:02.25",      "2018-254T22:05:02.25",
        "2018y254d22h05m02.25s",     "20180911T220502.25",          "gps:1220738720.25",
    };
    for (int i = 0; i < RV_COUNT(texts); i++) {
        assert_int_equal(parsed(texts[i]).gps_s, 1220738720);
        assert_near(parsed(texts[i]).fraction_s, 0.25, 0);
    }
    assert_int_equal(parsed("2018-09-11T22:05").gps_s, 1220738718);
    assert_true(parsed("gps:1.99999999999999999999").fraction_s < 1);

    rv_when when;
    assert_int_equal(rv_parse_when("--start", "1.5min", &when, &err), RV_OK);
    assert_false(when.absolute);
    assert_near(when.offset_s, 90, 0);
}

TEST(doubtful_times_are_refused)
{
    static const char *const texts[] = {
        "",
        "1220738720",
        "-2s",
        "1e30s",
        "gps:",
        "gps:-1",
        "gps:-0.5",
        "gps:1e9",
        "gps:99999999999",
        "11/09/2018 22:05:02",
        "18-09-11T22:05:02",
        "2018-02-29T00:00:00",
        "2018-366T00:00:00",
        "2018-09-11T24:00:00",
        "2017-12-31T23:59:60",
        "2016-12-31T23:58:60",
        "2018-09-11T22:05.5",
        "2018-09-11T22:05:02+08:00",
        "1979-12-31T00:00:00",
    };
    rv_when when;
    for (int i = 0; i < RV_COUNT(texts); i++)
        if (rv_parse_when("--start", texts[i], &when, &err) != RV_USAGE)
            fail_msg("'%s' was taken", texts[i]);
}

TEST(labels_round_and_parse_back)
{
    assert_string_equal(rv_instant_label((rv_instant){1167264016, 1 - 1e-11}).text,
                        "2016-12-31T23:59:60");
    assert_string_equal(rv_instant_label((rv_instant){1167264028, 1e-9}).text,
                        "2017-01-01T00:00:10.000000001");
    uint64_t seed = 1;
    for (int i = 0; i < 4000; i++) {
        /* Half are in the day that ended with the last leap second. */
        int64_t gps_s =
            i % 2 ? rv_random_below(&seed, INT32_MAX) : 1167264020 - rv_random_below(&seed, 86410);
        rv_instant t = {gps_s, rv_random_below(&seed, 1000000000) / 1e9};
        rv_instant back = parsed(rv_instant_label(t).text);
        assert_int_equal(back.gps_s, t.gps_s);
        assert_near(back.fraction_s, t.fraction_s, 1e-15);
    }
}

TEST(julian_dates_stretch_a_leap_day)
{
    double jd[2];
    rv_instant_utc_jd(parsed("2000-01-01T18:00:00"), jd);
    assert_near(jd[0] - 2451545 + jd[1], 0.25, 1e-14);
    rv_instant_utc_jd(parsed("2016-12-31T23:59:60"), jd);
    assert_near(jd[0] - 2457753.5 + jd[1], 86400.0 / 86401, 1e-14);
}

TEST(samples_and_instants_are_inverse)
{
    static const rv_clock clocks[] = {
        {1000000000, 10000, 1, 0}, {1000000000, 4096000000, 1, 0}, {1000000000, 25000000, 27, 0}};
    assert_int_equal(rv_clock_instant(&clocks[0], -2500).gps_s, 999999999);
    assert_near(rv_clock_instant(&clocks[0], -2500).fraction_s, 0.75, 0);
    assert_int_equal(rv_clock_instant(&clocks[2], 62500000).gps_s, 1000000067);
    assert_near(rv_clock_instant(&clocks[2], 62500000).fraction_s, 0.5, 0);
    assert_int_equal(rv_clock_sample(&clocks[1], (rv_instant){0, 0}), -((int64_t)1 << 61));

    uint64_t seed = 1;
    for (int i = 0; i < 6000; i++) {
        const rv_clock *clock = &clocks[i % RV_COUNT(clocks)];
        int64_t sample = (int64_t)rv_random(&seed) >> (4 + rv_random_below(&seed, 56));
        rv_instant t = rv_clock_instant(clock, sample);
        assert_true(t.fraction_s >= 0 && t.fraction_s < 1);
        assert_int_equal(rv_clock_sample(clock, t), sample);
    }
}

int test_time(void)
{
    const struct CMUnitTest times[] = {
        cmocka_unit_test(known_dates_and_leap_seconds),
        cmocka_unit_test(spellings_of_one_instant),
        cmocka_unit_test(doubtful_times_are_refused),
        cmocka_unit_test(labels_round_and_parse_back),
        cmocka_unit_test(julian_dates_stretch_a_leap_day),
        cmocka_unit_test(samples_and_instants_are_inverse),
    };
    return cmocka_run_group_tests(times, NULL, NULL);
}
