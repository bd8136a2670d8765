#include "unit.h"

#include "base/text.h"
#include "base/units.h"

static rv_error err;

TEST(quantities_in_usual_spellings)
{
    static const struct {
        const char *text;
        rv_unit unit;
        double value;
    } cases[] = {
        {"50ms", RV_SECONDS, 0.05},   {"0.05s", RV_SECONDS, 0.05},
        {" 2 Sec ", RV_SECONDS, 2},   {"100\xc2\xb5s", RV_SECONDS, 1e-4},
        {"1e-3s", RV_SECONDS, 0.001}, {"1.5h", RV_SECONDS, 5400},
        {"2m", RV_SECONDS, 120},      {"0", RV_SECONDS, 0},
        {"40 kHz", RV_HERTZ, 4e4},    {"40khz", RV_HERTZ, 4e4},
        {"32MS/s", RV_HERTZ, 32e6},   {".5GHz", RV_HERTZ, 5e8},
        {"2GiB", RV_BYTES, 0x1p31},   {"2G", RV_BYTES, 0x1p31},
        {"2GB", RV_BYTES, 2e9},       {"512M", RV_BYTES, 0x1p29},
    };
    for (int i = 0; i < RV_COUNT(cases); i++) {
        double value;
        if (rv_parse_quantity("-x", cases[i].text, cases[i].unit, &value, &err) != RV_OK)
            fail_msg("%s", err.text);
        assert_near(value, cases[i].value, 0);
    }
}

TEST(bad_quantities_are_refused)
{
    static const char *const texts[] = {"",      "s",    "50",    "-1s",     "1,5s",  "40kHz",
                                        "1s 2s", "nans", "inf s", "1e308 h", "1 m s", "1ss"};
    double value;
    for (int i = 0; i < RV_COUNT(texts); i++)
        assert_refused(rv_parse_quantity("-t", texts[i], RV_SECONDS, &value, &err), RV_USAGE,
                       "such as 50ms");
}

TEST(labels_parse_back)
{
    assert_string_equal(rv_quantity_label(4e4, RV_HERTZ).text, "40 kHz");
    assert_string_equal(rv_quantity_label(0.00125, RV_SECONDS).text, "1.25 ms");
    assert_string_equal(rv_quantity_label(0, RV_SECONDS).text, "0 s");
    assert_string_equal(rv_quantity_label(161 << 20, RV_BYTES).text, "161 MiB");

    uint64_t seed = 1;
    for (int i = 0; i < 2000; i++) {
        rv_unit unit = i % 2 ? RV_SECONDS : RV_HERTZ;
        double value = pow(10, 26 * rv_random_unit(&seed) - 13), parsed;
        rv_label label = rv_quantity_label(value, unit);
        assert_int_equal(rv_parse_quantity("", label.text, unit, &parsed, &err), RV_OK);
        assert_near(parsed, value, 1e-8 * value);
    }
}

TEST(integers_are_whole_and_in_range)
{
    static const char *const bad[] = {"", "-6", "11", "1.0", "1e1", "0x1", "1 2"};
    int64_t value;
    assert_int_equal(rv_parse_integer("-n", " 010 ", -5, 10, &value, &err), RV_OK);
    assert_int_equal(value, 10);
    for (int i = 0; i < RV_COUNT(bad); i++)
        assert_refused(rv_parse_integer("-n", bad[i], -5, 10, &value, &err), RV_USAGE, "-5 to 10");
    assert_refused(rv_parse_integer("-n", "9223372036854775808", 0, INT64_MAX, &value, &err),
                   RV_USAGE, "whole number");
}

TEST(directions_in_usual_spellings)
{
    static const struct {
        const char *text;
        double ra_deg, dec_deg;
    } cases[] = {
        {"83.63,22.01", 83.63, 22.01},
        {" 12 , -90 ", 12, -90},
        {"05:34:30,+22:00:36", 83.625, 22.01},
        {"05 34 30.0, -00 30 00", 83.625, -0.5},
        {"5h34m30s,-0d30'36\"", 83.625, -0.51},
        {"5:34.5,22d", 83.625, 22},
        {"12.5h,1", 187.5, 1},
        {"12d30m00s,10d30m00s", 12.5, 10.5},
    };
    for (int i = 0; i < RV_COUNT(cases); i++) {
        double ra, dec;
        if (rv_parse_direction("-x", cases[i].text, &ra, &dec, &err) != RV_OK)
            fail_msg("%s", err.text);
        assert_near(ra * 180 / M_PI, cases[i].ra_deg, 1e-12);
        assert_near(dec * 180 / M_PI, cases[i].dec_deg, 1e-12);
    }
}

TEST(bad_directions_are_refused)
{
    static const char *const texts[] = {
        "",      "1",       "1,",        ",1",        "1,2,3",     "361,0",        "0,91",
        "nan,0", "25:00,0", "1:60:00,0", "1:2:3:4,0", "12h30s,10", "1,22.00.52.1", "1,22.00.52",
        "30m,0", "0,2h",    "1.5:30,0",
    };
    double ra, dec;
    for (int i = 0; i < RV_COUNT(texts); i++)
        assert_refused(rv_parse_direction("-x", texts[i], &ra, &dec, &err), RV_USAGE, "RA,DEC");
}

enum { JOINED_BYTES = 64 };

static rv_status join_range(void *joined, const char *item, rv_error *why)
{
    int first, last;
    if (!rv_parse_range(item, &first, &last))
        return rv_fail(why, RV_INPUT, "<%s>", item);
    rv_append(joined, JOINED_BYTES, "[%d %d]", first, last);
    return RV_OK;
}

TEST(lists_of_ranges)
{
    static const char *const bad[] = {"3-1", "1-", "-1", "1.2", "1-2-3", "a", "4294967297"};
    char joined[JOINED_BYTES] = "";
    assert_int_equal(rv_parse_list("-l", " 7,1-3, 4..5\n08:09,", join_range, joined, &err), RV_OK);
    assert_string_equal(joined, "[7 7][1 3][4 5][8 9]");
    assert_refused(rv_parse_list("-l", " , ", join_range, joined, &err), RV_USAGE, "empty");
    assert_refused(rv_parse_list("-l", "1,x,y,2", join_range, joined, &err), RV_INPUT, "<x>");
    for (int i = 0; i < RV_COUNT(bad); i++)
        assert_refused(join_range(joined, bad[i], &err), RV_INPUT, bad[i]);
}

TEST(signed_quantities_and_drifts)
{
    static const char *const bad[] = {"", "1", "m", "--1 m", "nan m", "1e999 m", "1 s", "1 m m"};
    double value;
    assert_true(rv_parse_signed("-14 mm", RV_METRES, NULL, &value) && value == -0.014);
    assert_true(rv_parse_signed(" +2 ", RV_METRES, "km", &value) && value == 2000);
    assert_true(rv_parse_signed("8.20049GHz", RV_HERTZ, "Hz", &value) && value == 8200490000);
    for (int i = 0; i < RV_COUNT(bad); i++)
        assert_false(rv_parse_signed(bad[i], RV_METRES, NULL, &value));

    assert_true(rv_parse_drift("-31557.6 km / yr", RV_METRES, &value));
    assert_near(value, -1, 1e-15);
    assert_true(rv_parse_drift("2e-13", RV_SECONDS, &value) && value == 2e-13);
    assert_false(rv_parse_drift("2 ps", RV_SECONDS, &value));
    assert_false(rv_parse_drift("2 ps/", RV_SECONDS, &value));
}

int test_units(void)
{
    const struct CMUnitTest units[] = {
        cmocka_unit_test(quantities_in_usual_spellings),
        cmocka_unit_test(bad_quantities_are_refused),
        cmocka_unit_test(signed_quantities_and_drifts),
        cmocka_unit_test(labels_parse_back),
        cmocka_unit_test(integers_are_whole_and_in_range),
        cmocka_unit_test(directions_in_usual_spellings),
        cmocka_unit_test(bad_directions_are_refused),
        cmocka_unit_test(lists_of_ranges),
    };
    return cmocka_run_group_tests(units, NULL, NULL);
}
