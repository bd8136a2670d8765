#include "formats/aspect.h"

#include "base/arith.h"

#include <erfa.h>
#include <erfam.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* By AIPS's number. */
static const char *const mounts[] = {"alt-az",           "equatorial",       "orbiting", "x-y",
                                     "alt-az+nasmyth-r", "alt-az+nasmyth-l", "phased",   "fixed"};

int rv_output_n_sources(const rv_output *output)
{
    return output->axes->vlbi ? output->axes->vlbi->n_targets : 1;
}

rv_target rv_output_source(const rv_output *output, int source)
{
    const rv_vlbi_axes *vlbi = output->axes->vlbi;
    rv_target target = vlbi             ? vlbi->targets[source]
                       : output->centre ? (rv_target){"centre", *output->centre}
                                        : (rv_target){.name = "unprojected"};
    if (!output->centre)
        target.direction = (rv_direction){NAN, NAN};
    return target;
}

int rv_output_source_of(const rv_output *output, int64_t integration)
{
    return output->axes->vlbi ? rv_axes_scan_of(output->axes, integration)->target : 0;
}

rv_site rv_array_site(const rv_axes *axes)
{
    return isnan(axes->obs->site.height_m) ? (rv_site){0, 0, 0} : axes->obs->site;
}

/* Readers want distinct positions, so unknown ones are put in a row, 2 m apart. */
void rv_array_position(const rv_axes *axes, int antenna, double enu_m[3])
{
    const rv_antenna *known = rv_axes_antenna(axes, antenna);
    for (int i = 0; i < 3; i++)
        enu_m[i] = !isnan(known->enu_m[0]) ? known->enu_m[i]
                   : i                     ? 0
                                           : 2.0 * axes->antennas[antenna];
}

const char *rv_array_mount(const rv_axes *axes, int antenna)
{
    static const int codes[] = {
        [RV_AZ_EL] = 0,          [RV_EQUATORIAL] = 1,    [RV_XY_EAST_WEST] = 3,
        [RV_XY_NORTH_SOUTH] = 3, [RV_NASMYTH_RIGHT] = 4, [RV_NASMYTH_LEFT] = 5};
    rv_mount mount = rv_axes_antenna(axes, antenna)->mount;
    return mount == RV_AS_THE_ARRAY ? axes->obs->mount : mounts[codes[mount]];
}

int rv_array_mount_code(const rv_axes *axes, int antenna)
{
    int code = 0;
    while (code < RV_COUNT(mounts) && strcmp(rv_array_mount(axes, antenna), mounts[code]) != 0)
        code++;
    return code;
}

static bool is_circular(char feed)
{
    return feed == 'R' || feed == 'L';
}

rv_receptor rv_array_feed(const rv_axes *axes, int antenna, int pol)
{
    const rv_obs *obs = axes->obs;
    if (pol >= obs->n_pols)
        return (rv_receptor){' ', is_circular(*obs->feeds) ? 0 : obs->feed_angle_rad[pol]};
    char letter = rv_axes_antenna(axes, antenna)->feeds[pol];
    if (!letter || !strchr("RLXY", letter))
        letter = obs->feeds[pol];
    return (rv_receptor){letter, is_circular(letter) ? 0 : obs->feed_angle_rad[letter == 'Y']};
}

int rv_array_first_product(const rv_axes *axes)
{
    char feed = *axes->obs->feeds;
    return (is_circular(feed) ? -1 : -5) - (feed == 'L' || feed == 'Y');
}

rv_day rv_reference_day(const rv_output *output)
{
    rv_day d;
    double jd[2], fraction;
    rv_instant_utc_jd(rv_axes_middle(rv_output_whole(output)->axes, 0), jd);
    eraJd2cal(jd[0], jd[1], &d.year, &d.month, &d.day, &fraction);
    eraCal2jd(d.year, d.month, d.day, &jd[0], &jd[1]);
    d.midnight_jd = jd[0] + jd[1];
    snprintf(d.text, sizeof d.text, "%04d-%02d-%02d", d.year, d.month, d.day);
    return d;
}

void rv_aspect_init(rv_aspect *aspect, const rv_output *output)
{
    aspect->output = output;
    aspect->midnight_jd = rv_reference_day(output).midnight_jd;
    aspect->integration = aspect->source = -1;
}

/* Tracks are referred to the geocentre, so the plain projection of a station is too. */
static void follow_tracks(rv_aspect *aspect, rv_instant t)
{
    const rv_axes *axes = aspect->output->axes;
    const rv_delay_track *tracks = rv_axes_scan_of(axes, aspect->integration)->tracks;
    const rv_site *site = &aspect->tracker.site;
    double meridian_m[3], site_m[3];
    eraGd2gc(ERFA_WGS84, 0, site->latitude_rad, site->height_m, meridian_m);
    double sine = sin(site->latitude_rad), cosine = cos(site->latitude_rad);
    rv_frame_uvw(&aspect->frame,
                 (double[]){0, meridian_m[2] * cosine - meridian_m[0] * sine,
                            meridian_m[0] * cosine + meridian_m[2] * sine},
                 site_m);
    for (int a = 0; a < axes->n_antennas; a++) {
        double tracked_m[3] = {0};
        for (int i = 0; tracks && i < 3; i++)
            tracked_m[i] = -rv_delay_track_at(&tracks[a], (rv_poly_quantity)(RV_POLY_U_M + i), t);
        if (tracked_m[0] != 0 || tracked_m[1] != 0)
            eraCp(tracked_m, aspect->places_m[a]);
        else
            eraPpp(site_m, aspect->places_m[a], aspect->places_m[a]);
    }
}

void rv_aspect_move(rv_aspect *aspect, int64_t integration)
{
    if (integration == aspect->integration)
        return;
    const rv_axes *axes = aspect->output->axes;
    rv_tracker *tracker = &aspect->tracker;
    int source = rv_output_source_of(aspect->output, integration);
    if (source != aspect->source)
        *tracker = (rv_tracker){.site = rv_array_site(axes),
                                .dut1_s = axes->obs->dut1_s,
                                .source = rv_output_source(aspect->output, source).direction};
    aspect->source = source;
    aspect->integration = integration;

    rv_instant t = rv_axes_middle(axes, integration);
    rv_instant_utc_jd(t, aspect->jd);
    aspect->days = aspect->jd[0] - aspect->midnight_jd + aspect->jd[1];
    bool is_projected = !isnan(tracker->source.ra_rad);
    if (is_projected)
        aspect->frame = rv_track(tracker, t);
    else
        aspect->frame =
            (rv_frame){.apparent_ra_rad = rv_sidereal_rad(&tracker->site, t, tracker->dut1_s),
                       .apparent_dec_rad = tracker->site.latitude_rad,
                       .axes = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
    for (int a = 0; a < axes->n_antennas; a++) {
        double enu_m[3];
        rv_array_position(axes, a, enu_m);
        rv_frame_uvw(&aspect->frame, enu_m, aspect->places_m[a]);
    }
    if (axes->vlbi && is_projected)
        follow_tracks(aspect, t);
}
