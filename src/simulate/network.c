#include "simulate/network.h"

#include "simulate/frames.h"

#include <erfa.h>
#include <erfam.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *const rv_band_type_names[] = {
    "upper", "lower", "complex-upper", "complex-lower", "centred-upper", "centred-lower", NULL};
const char *const rv_feed_names[] = {"RL", "XY", "R", "L", "X", "Y", NULL};

enum { SCAN_STEP_S = 60, MIN_PAUSE_S = 30, MAX_PAYLOAD_BYTES = 8000, DAY_S = 86400 };
static const double MAX_CLOCK_S = 10, MAX_CLOCK_RATE = 1e-5;

int64_t rv_network_scan_gps_s(const rv_network *net, int scan)
{
    int64_t step_s = SCAN_STEP_S * (int64_t)ceil((net->scan_s + MIN_PAUSE_S) / SCAN_STEP_S);
    return net->scene.start_gps_s + scan * step_s;
}

int64_t rv_network_tone_period(const rv_network *net, const rv_dish *dish)
{
    int64_t divisor = dish->rate;
    for (int64_t rest = net->tone_spacing_hz; rest > 0;) {
        int64_t next = divisor % rest;
        divisor = rest;
        rest = next;
    }
    return dish->rate / divisor;
}

static rv_status whole_hertz(const char *option, double hz, int64_t *out, rv_error *err)
{
    if (hz > 1e12 || (hz > 0 && hz < 1) || fabs(hz - round(hz)) > 1e-3)
        return rv_fail(err, RV_USAGE, "%s: expected a whole number of hertz, up to 1e12.", option);
    *out = llround(hz);
    return RV_OK;
}

static rv_status set_bands(rv_network *net, rv_error *err)
{
    const rv_simulate_options *options = net->scene.options;
    const rv_vlbi_choices *vlbi = &options->vlbi;
    if (options->sample_rate_hz > 0 || options->sampling || options->metafits)
        return rv_fail(err, RV_USAGE,
                       "--sample-rate, --sampling and --metafits are not for VLBI. Give "
                       "--bandwidth, --band-type and --antennas.");
    RV_TRY(whole_hertz("--bandwidth", vlbi->bandwidth_hz > 0 ? vlbi->bandwidth_hz : 4e6,
                       &net->width_hz, err));
    RV_TRY(whole_hertz("--pcal", vlbi->tone_spacing_hz, &net->tone_spacing_hz, err));
    int n_subbands = vlbi->n_subbands ? vlbi->n_subbands : vlbi->n_tunings ? 1 : 2;
    net->n_bands = RV_MAX(vlbi->n_tunings, 1) * n_subbands;
    if (net->n_bands > RV_MAX_SIMULATED_CHANNELS)
        return rv_fail(err, RV_USAGE, "--subbands: at most %d bands in all. Ask for fewer.",
                       RV_MAX_SIMULATED_CHANNELS);
    for (int b = 0; b < net->n_bands; b++) {
        double tuning_hz = vlbi->n_tunings ? vlbi->tunings_hz[b / n_subbands] : 8400.49e6;
        RV_TRY(whole_hertz("--frequency", tuning_hz, &net->lows_hz[b], err));
        net->lows_hz[b] += b % n_subbands * net->width_hz;
        if (b > 0 && net->lows_hz[b] < net->lows_hz[b - 1] + net->width_hz)
            return rv_fail(err, RV_USAGE,
                           "--frequency %s: it lies below the top of the band before. Give bands "
                           "in rising order, without overlap.",
                           rv_quantity_label(tuning_hz, RV_HERTZ).text);
    }
    /* Beyond this, the Doppler shift could carry a band out of the noise that is made for it. */
    if (net->lows_hz[net->n_bands - 1] > 40000 * net->width_hz || net->width_hz % 2)
        return rv_fail(err, RV_USAGE,
                       "--bandwidth: expected an even number of hertz, and at least 1/40000 of "
                       "the frequency. Widen it.");
    return RV_OK;
}

static rv_direction moved(rv_direction from, const double offset_rad[2])
{
    double ra = from.ra_rad, dec = from.dec_rad, v[3];
    double east[3] = {-sin(ra), cos(ra), 0};
    double north[3] = {-sin(dec) * cos(ra), -sin(dec) * sin(ra), cos(dec)};
    eraS2c(ra, dec, v);
    eraPpsp(v, offset_rad[0], east, v);
    eraPpsp(v, offset_rad[1], north, v);
    eraC2s(v, &ra, &dec);
    return (rv_direction){eraAnp(ra), dec};
}

static void set_sources(rv_network *net)
{
    static const rv_direction own_deg[] = {{343.5, 16.125}, {338.25, 11.75}, {351, 27.5}};
    rv_scene *scene = &net->scene;
    const rv_simulate_options *options = scene->options;
    net->n_scans = options->vlbi.n_scans ? options->vlbi.n_scans : RV_MAX(options->n_sources, 1);
    scene->n_sources =
        RV_MIN(options->n_sources ? options->n_sources : RV_COUNT(own_deg), net->n_scans);
    for (int s = 0; s < scene->n_sources; s++) {
        rv_point_source *source = &scene->sources[s];
        *source =
            options->n_sources
                ? options->sources[s]
                : (rv_point_source){{own_deg[s].ra_rad * ERFA_DD2R, own_deg[s].dec_rad * ERFA_DD2R},
                                    .power = 0.1};
        net->scheduled[s] = source->direction;
        source->direction = moved(source->direction, options->vlbi.offset_rad);
    }
}

static double tai_utc_s(double mjd)
{
    int year, month, day;
    double fraction, seconds;
    eraJd2cal(ERFA_DJM0, mjd, &year, &month, &day, &fraction);
    eraDat(year, month, day, 0, &seconds);
    return seconds;
}

/* Round numbers of the usual size, from two days before the start. */
static void set_eop(rv_network *net)
{
    double jd[2];
    rv_instant_utc_jd((rv_instant){net->scene.start_gps_s, 0}, jd);
    double today = floor(jd[0] - ERFA_DJM0 + jd[1]);
    for (int i = 0; i < RV_NETWORK_EOP_DAYS; i++) {
        double mjd = today - 2 + i;
        net->eop[i] = (rv_eop){mjd, tai_utc_s(mjd), tai_utc_s(mjd) - tai_utc_s(today) - 0.001 * i,
                               (0.180 - 0.002 * i) * ERFA_DAS2R, (0.280 - 0.001 * i) * ERFA_DAS2R};
    }
}

/* On a spiral about the point that has the first source overhead, so that all see it. */
static void place_station(const rv_network *net, int index, rv_station *station)
{
    rv_instant start = {net->scene.start_gps_s, 0};
    rv_direction source = net->scheduled[0];
    rv_site below = {source.dec_rad, source.ra_rad - rv_sidereal_rad(&(rv_site){0}, start, 0), 0};
    double zenith_rad = 50 * ERFA_DD2R * sqrt((index + 1.0) / net->n_dishes);
    double azimuth_rad = 1 + index * RV_GOLDEN_ANGLE_RAD, up[3], longitude_rad, latitude_rad;
    rv_enu_to_itrs(&below,
                   (double[]){sin(zenith_rad) * sin(azimuth_rad),
                              sin(zenith_rad) * cos(azimuth_rad), cos(zenith_rad)},
                   up);
    eraC2s(up, &longitude_rad, &latitude_rad);

    *station = (rv_station){.code = {(char)(rv_station_id(index) >> 8), (char)rv_station_id(index)},
                            .mount = RV_AZ_EL,
                            .axis_offset_m = index % 3};
    eraGd2gc(ERFA_WGS84, longitude_rad, latitude_rad, 100 + index * 730 % 2000, station->itrf_m);
    for (int i = 0; i < 3; i++)
        station->itrf_m[i] = round(station->itrf_m[i] * 1e3) / 1e3;
}

static rv_status equip(const rv_network *net, int index, rv_dish *dish, rv_error *err)
{
    const rv_vlbi_choices *vlbi = &net->scene.options->vlbi;
    const char *code = dish->station.code;
    double values[RV_N_SETTINGS] = {[RV_SET_BITS] = 2,
                                    [RV_SET_FRAME_CHANS] = 1,
                                    [RV_SET_TONE_DELAY_S] = ((index * 67 + 37) % 181 - 90) * 1e-9};
    for (int own = 0; own < 2; own++)
        for (size_t i = 0; i < vlbi->n_settings; i++)
            if (strcasecmp(vlbi->settings[i].code, own ? code : "") == 0)
                values[vlbi->settings[i].kind] = vlbi->settings[i].value;
    dish->tone_delay_s = values[RV_SET_TONE_DELAY_S];
    dish->type = (rv_band_type)values[RV_SET_BAND_TYPE];
    dish->feeds = rv_feed_names[(int)values[RV_SET_FEEDS]];
    dish->n_feeds = (int)strlen(dish->feeds);
    dish->layout = (rv_vdif_layout){(int)values[RV_SET_BITS], (int)values[RV_SET_FRAME_CHANS],
                                    dish->type >= RV_COMPLEX_UPPER, 0};
    dish->rate = net->width_hz * (dish->layout.is_complex ? 1 : 2);

    int n_channels = net->n_bands * dish->n_feeds;
    if (n_channels % dish->layout.n_chans)
        return rv_fail(err, RV_USAGE,
                       "--frame-channels %d: station %s has %d channels, which do not fill such "
                       "frames. Choose a number that divides them.",
                       dish->layout.n_chans, code, n_channels);
    dish->n_threads = n_channels / dish->layout.n_chans;
    dish->frame_bytes = rv_fit_frame(&dish->layout, dish->rate, MAX_PAYLOAD_BYTES);
    if (dish->frame_bytes == 0)
        return rv_fail(err, RV_USAGE,
                       "no VDIF frame holds station %s's channels and divides a second. Choose a "
                       "rounder --bandwidth or fewer --frame-channels.",
                       code);
    if (rv_network_tone_period(net, dish) > RV_MAX_TONE_PERIOD)
        return rv_fail(err, RV_USAGE,
                       "--pcal: the tones must repeat within %d samples. Choose a wider or "
                       "rounder spacing.",
                       RV_MAX_TONE_PERIOD);
    return RV_OK;
}

static rv_status find_dish(const rv_network *net, const char *code, rv_dish **dish, rv_error *err)
{
    for (*dish = net->dishes; *dish < net->dishes + net->n_dishes; ++*dish)
        if (strcasecmp((*dish)->station.code, code) == 0)
            return RV_OK;
    return rv_fail(err, RV_USAGE,
                   "'%s=': no station has this code. They are Aa to %s; --antennas adds more.",
                   code, net->dishes[net->n_dishes - 1].station.code);
}

static rv_status set_clock(const rv_network *net, const rv_named_clock *given, rv_error *err)
{
    rv_dish *dish;
    RV_TRY(find_dish(net, given->code, &dish, err));
    rv_instant start = {net->scene.start_gps_s, 0};
    dish->clock = (rv_station_clock){start, start, given->clock.offset_s, given->clock.rate};
    if (given->clock.epoch.gps_s)
        dish->clock.offset_s += given->clock.rate * rv_seconds_from(given->clock.epoch, start);
    if (fabs(dish->clock.offset_s) > MAX_CLOCK_S || fabs(dish->clock.rate) > MAX_CLOCK_RATE)
        return rv_fail(err, RV_USAGE,
                       "--clock %s: at most %g s and %g s/s are simulated. Ask for less.",
                       given->code, MAX_CLOCK_S, MAX_CLOCK_RATE);
    return RV_OK;
}

static rv_status set_dishes(rv_network *net, rv_error *err)
{
    const rv_simulate_options *options = net->scene.options;
    const rv_vlbi_choices *vlbi = &options->vlbi;
    net->n_dishes = options->n_antennas ? options->n_antennas : 4;
    if (net->n_dishes > RV_MAX_VLBI_STATIONS)
        return rv_fail(err, RV_USAGE, "--antennas: at most %d for VLBI. Ask for fewer.",
                       RV_MAX_VLBI_STATIONS);
    net->dishes = calloc((size_t)net->n_dishes, sizeof *net->dishes);
    if (!net->dishes)
        return rv_out_of_memory(err);
    for (int i = 0; i < net->n_dishes; i++) {
        place_station(net, i, &net->dishes[i].station);
        RV_TRY(equip(net, i, &net->dishes[i], err));
    }
    rv_dish *named;
    for (size_t i = 0; i < vlbi->n_settings; i++) {
        if (*vlbi->settings[i].code)
            RV_TRY(find_dish(net, vlbi->settings[i].code, &named, err));
        if (vlbi->settings[i].kind == RV_SET_TONE_DELAY_S && net->tone_spacing_hz == 0)
            return rv_fail(err, RV_USAGE, "--tone-delay: there are no tones. Add --pcal 1MHz.");
    }
    for (int i = 0; i < vlbi->clocks.n_clocks; i++)
        RV_TRY(set_clock(net, &vlbi->clocks.clocks[i], err));
    return RV_OK;
}

rv_status rv_network_init(rv_network *net, const rv_simulate_options *options, rv_error *err)
{
    *net = (rv_network){.scan_s = options->duration_s > 0 ? options->duration_s : 0.25};
    RV_TRY(rv_scene_init_bare(&net->scene, options, net->scan_s, err));
    RV_TRY(set_bands(net, err));
    set_sources(net);
    if (rv_network_scan_gps_s(net, net->n_scans - 1) - net->scene.start_gps_s > DAY_S)
        return rv_fail(err, RV_USAGE, "--scans: they must all start within 24 h. Ask for fewer.");
    set_eop(net);
    return set_dishes(net, err);
}

void rv_network_free(rv_network *net)
{
    rv_scene_free(&net->scene);
    free(net->dishes);
}
