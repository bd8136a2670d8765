#include "unit.h"

#include "sky/geometry.h"

#include <erfa.h>
#include <erfam.h>

#define DEG ERFA_DD2R

static const rv_site south = {-26.7 * DEG, 116.67 * DEG, 377.8};
static const rv_site north = {50.52 * DEG, -6.88 * DEG, 416.7};

/* From astropy's AltAz and sidereal_time("apparent"). It includes polar motion and we do not. */
static const double POLAR_MOTION_RAD = 0.6 * ERFA_DAS2R;
static const struct sighting {
    const rv_site *site;
    int64_t gps_s;
    double dut1_s, ra_deg, dec_deg, sidereal_deg, azimuth_deg, altitude_deg;
} sightings[] = {
    {&south, 1220738720, 0.058438, 83.63, 22.01, 78.7999159, 6.280127, 41.029698},
    {&south, 1100000000, -0.403722, 201.37, -43.02, 343.4290404, 207.454370, -11.888488},
    {&north, 1220738720, 0.058438, 83.63, 22.01, 315.2499159, 46.568378, -4.519482},
    {&north, 1100000000, -0.403722, 201.37, -43.02, 219.8790404, 193.301114, -4.961662},
};

TEST(the_sky_agrees_with_astropy)
{
    for (const struct sighting *s = sightings; s < sightings + RV_COUNT(sightings); s++) {
        rv_instant t = {s->gps_s, 0};
        rv_direction source = {s->ra_deg * DEG, s->dec_deg * DEG};
        double enu[3], azimuth = s->azimuth_deg * DEG, altitude = s->altitude_deg * DEG;
        assert_near(rv_sidereal_rad(s->site, t, s->dut1_s), s->sidereal_deg * DEG,
                    0.01 * ERFA_DAS2R);

        rv_apparent_enu(s->site, t, s->dut1_s, source, enu);
        assert_near(eraSeps(atan2(enu[0], enu[1]), asin(enu[2]), azimuth, altitude), 0,
                    POLAR_MOTION_RAD);
        assert_near(eraPm(enu), 1, 1e-15);

        rv_direction back = rv_direction_at(s->site, t, s->dut1_s, azimuth, M_PI / 2 - altitude);
        assert_near(eraSeps(back.ra_rad, back.dec_rad, source.ra_rad, source.dec_rad), 0,
                    POLAR_MOTION_RAD);
    }
}

TEST(an_unknown_dut1_is_zero)
{
    rv_instant t = {1220738720, 0.5};
    assert_near(rv_sidereal_rad(&south, t, NAN), rv_sidereal_rad(&south, t, 0), 0);
}

TEST(local_axes_agree_with_pyuvdata)
{
    static const double expected[] = {-61.05490508, -101.23831986, -192.15384762};
    double itrs[3];
    rv_enu_to_itrs(&south, (double[]){100, -200, 30}, itrs);
    for (int i = 0; i < 3; i++)
        assert_near(itrs[i], expected[i], 1e-7);
}

int test_geometry(void)
{
    const struct CMUnitTest geometry[] = {
        cmocka_unit_test(the_sky_agrees_with_astropy),
        cmocka_unit_test(an_unknown_dut1_is_zero),
        cmocka_unit_test(local_axes_agree_with_pyuvdata),
    };
    return cmocka_run_group_tests(geometry, NULL, NULL);
}
