#include "simulate/scene.h"

#include "base/arith.h"
#include "base/host.h"
#include "base/random.h"
#include "base/text.h"
#include "simulate/pulses.h"

#include <erfam.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CHANNEL = 109, N_CHANNELS = 24, TILES_PER_RECEIVER = 8, TRUTH_VERSION = 1 };

/* 2018-11-20T14:00:00 UTC, when UT1 - UTC was within 10 ms of zero: readers that look it up and
 * readers that do not then agree about the sky. */
static const int64_t DEFAULT_START_GPS_S = 1226757618;

static const double ARRAY_RADIUS_M = 400;

/* The value below which a Gaussian of unit variance lies with probability `p`. */
static double normal_quantile(double p)
{
    double x = 0;
    for (int i = 0; i < 16; i++)
        x -= (erfc(-x / M_SQRT2) / 2 - p) / (exp(-x * x / 2) / sqrt(2 * M_PI));
    return x;
}

static void fill_normal(float *table, int count)
{
    double squares = 0;
    for (int i = 0; i < count; i++) {
        table[i] = (float)normal_quantile((i + 0.5) / count);
        squares += (double)table[i] * table[i];
    }
    for (int i = 0; i < count; i++)
        table[i] *= (float)sqrt(count / squares);
}

/* A spiral that thins outwards. Signal paths are not in the order of the tiles, as at the MWA. */
static rv_mwa_tile own_tile(int index, int n_tiles)
{
    double radius_m = ARRAY_RADIUS_M * pow((index + 1.0) / n_tiles, 0.75);
    double angle_rad = index * RV_GOLDEN_ANGLE_RAD;
    int slot = n_tiles == RV_VCS_TILES ? (index * 37 + 5) % n_tiles : index;
    int number = 10 * (index / TILES_PER_RECEIVER + 1) + index % TILES_PER_RECEIVER + 1;
    /* Rounded as a metafits stores them. */
    float height_m = (float)(rv_mwa_site.height_m + sin(3 * angle_rad));
    rv_mwa_tile tile = {
        .antenna = {.number = number,
                    .enu_m = {(float)(radius_m * sin(angle_rad)),
                              (float)(radius_m * cos(angle_rad)), height_m - rv_mwa_site.height_m}},
        .index = index,
        .input = {2 * slot + 1, 2 * slot},
    };
    snprintf(tile.antenna.name, sizeof tile.antenna.name, "Tile%03d", number);
    return tile;
}

static rv_status make_array(rv_scene *scene, int n_tiles, double duration_s, rv_error *err)
{
    rv_direction zenith =
        rv_direction_at(&scene->site, (rv_instant){scene->start_gps_s, 0}, 0, 0, 0);
    scene->array = (rv_metafits){.obsid = scene->start_gps_s,
                                 .exposure_s = ceil(duration_s),
                                 .dut1_s = NAN,
                                 .ra_deg = zenith.ra_rad * ERFA_DR2D,
                                 .dec_deg = zenith.dec_rad * ERFA_DR2D,
                                 .mode = "VOLTAGE_START",
                                 .project = "C001",
                                 .name = "simulated",
                                 .n_channels = N_CHANNELS,
                                 .n_tiles = n_tiles,
                                 .tiles = calloc((size_t)n_tiles, sizeof(rv_mwa_tile))};
    if (!scene->array.tiles)
        return rv_out_of_memory(err);
    for (int i = 0; i < N_CHANNELS; i++)
        scene->array.channels[i] = FIRST_CHANNEL + i;
    for (int i = 0; i < n_tiles; i++)
        scene->array.tiles[i] = own_tile(i, n_tiles);
    return RV_OK;
}

static rv_status set_start(rv_scene *scene, rv_error *err)
{
    const rv_simulate_options *options = scene->options;
    int64_t base = options->metafits ? scene->array.obsid : DEFAULT_START_GPS_S, first_day,
            last_day;
    rv_instant start = options->start.absolute
                           ? options->start.instant
                           : rv_instant_plus((rv_instant){base, 0}, options->start.offset_s);
    rv_gps_of_date(2012, 1, 1, &first_day);
    rv_gps_of_date(2032, 1, 1, &last_day);
    if (start.fraction_s != 0 || start.gps_s < first_day || start.gps_s >= last_day)
        return rv_fail(
            err, RV_USAGE,
            "--start: a simulation starts on a whole second, in the years 2012 to 2031.");
    scene->start_gps_s = start.gps_s;
    return RV_OK;
}

static rv_status set_sources(rv_scene *scene, rv_error *err)
{
    const rv_simulate_options *options = scene->options;
    memcpy(scene->sources, options->sources, sizeof scene->sources);
    scene->n_sources = RV_MAX(options->n_sources, 1);
    if (options->n_sources == 0)
        scene->sources[0] = (rv_point_source){{NAN, NAN}, .power = 1};
    for (rv_point_source *s = scene->sources; s < scene->sources + scene->n_sources; s++)
        if (isnan(
                s->direction.ra_rad)) /* away from the zenith, where a wrong sign would not show */
            s->direction = rv_direction_at(&scene->site, (rv_instant){scene->start_gps_s, 0},
                                           scene->array.dut1_s, 60 * ERFA_DD2R, 8 * ERFA_DD2R);

    double enu[RV_MAX_SOURCES][3];
    rv_scene_directions(scene, 0, enu);
    scene->total_power = 1;
    for (int s = 0; s < scene->n_sources; s++) {
        const rv_point_source *source = &scene->sources[s];
        scene->total_power += source->power;
        if (enu[s][2] < 0 && source->power > 0)
            return rv_fail(err, RV_USAGE,
                           "--source %.4f,%.4f: below the horizon at the start. Choose another "
                           "--start, or a position nearer RA %.1f, Dec %.1f.",
                           source->direction.ra_rad * ERFA_DR2D,
                           source->direction.dec_rad * ERFA_DR2D, scene->array.ra_deg,
                           scene->array.dec_deg);
    }
    return RV_OK;
}

rv_status rv_scene_init_bare(rv_scene *scene, const rv_simulate_options *options, double duration_s,
                             rv_error *err)
{
    *scene = (rv_scene){.options = options,
                        .n_threads = rv_host_threads(options->n_threads),
                        .paths = json_array()};
    if (duration_s > 86400)
        return rv_fail(err, RV_USAGE, "--duration: a simulation lasts at most 24 h. Ask for less.");
    fill_normal(scene->normal, RV_COUNT(scene->normal));
    if (options->metafits)
        RV_TRY(rv_metafits_read(&scene->array, options->metafits, err));
    return set_start(scene, err);
}

rv_status rv_scene_init(rv_scene *scene, const rv_simulate_options *options, rv_site site,
                        int n_tiles, double duration_s, rv_error *err)
{
    RV_TRY(rv_scene_init_bare(scene, options, duration_s, err));
    scene->site = site;
    if (!options->metafits)
        RV_TRY(make_array(scene, n_tiles, duration_s, err));
    return set_sources(scene, err);
}

void rv_scene_free(rv_scene *scene)
{
    rv_metafits_free(&scene->array);
    json_decref(scene->paths);
}

rv_status rv_scene_refuse_heaps(const rv_simulate_options *options, rv_error *err)
{
    if (options->receiver || options->total_chans || options->heap_chans || options->first_chan ||
        options->n_streams || options->heap_samples || options->payload_bytes)
        return rv_fail(err, RV_USAGE,
                       "--receiver, --nchan, --channels, --first-channel, --streams, "
                       "--spectra-per-heap and --packet-size are for SPEAD. Leave them out.");
    return RV_OK;
}

void rv_scene_directions(const rv_scene *scene, double offset_s, double (*enu)[3])
{
    rv_instant t = rv_instant_plus((rv_instant){scene->start_gps_s, 0}, offset_s);
    for (int s = 0; s < scene->n_sources; s++)
        rv_apparent_enu(&scene->site, t, scene->array.dut1_s, scene->sources[s].direction, enu[s]);
}

double rv_scene_delay_s(const double direction[3], const rv_mwa_tile *tile)
{
    const double *r = tile->antenna.enu_m;
    return -(r[0] * direction[0] + r[1] * direction[1] + r[2] * direction[2]) / RV_LIGHT_M_S;
}

void rv_scene_noise(const rv_scene *scene, uint64_t *state, float sigma, float *out, size_t count)
{
    uint64_t local = *state;
    for (size_t i = 0; i < count; i += 4) {
        uint64_t bits = rv_random(&local);
        for (size_t k = 0; k < 4; k++, bits >>= RV_NORMAL_BITS)
            out[i + k] = sigma * scene->normal[bits % (1 << RV_NORMAL_BITS)];
    }
    *state = local;
}

rv_status rv_scene_claim(rv_scene *scene, rv_error *err, const char *format, ...)
{
    char name[128];
    va_list args;
    va_start(args, format);
    vsnprintf(name, sizeof name, format, args);
    va_end(args);
    char *path = rv_join_path(scene->options->directory, name);
    /* Unchecked, because a name need not be UTF-8. */
    rv_status st = path && json_array_append_new(scene->paths, json_string_nocheck(path)) == 0
                       ? rv_outfile_check(path, scene->options->overwrite, err)
                       : rv_out_of_memory(err);
    free(path);
    return st;
}

const char *rv_scene_path(const rv_scene *scene, size_t index)
{
    return json_string_value(json_array_get(scene->paths, index));
}

rv_status rv_scene_begin(rv_scene *scene, double bytes, rv_error *err)
{
    RV_TRY(rv_scene_claim(scene, err, "truth.json"));
    RV_TRY(rv_make_directory(scene->options->directory, err));
    return rv_outfile_check_space(rv_scene_path(scene, 0), bytes, err);
}

rv_status rv_scene_write(const rv_scene *scene, const rv_schedule *schedule, rv_outfile **file,
                         rv_error *err)
{
    RV_TRY(rv_outfile_open(file, rv_scene_path(scene, (size_t)schedule->part),
                           scene->options->overwrite, err));
    rv_status st = rv_schedule_run(schedule, err);
    if (st == RV_OK)
        st = rv_outfile_commit(file, 1, err);
    rv_outfile_free(*file);
    return st;
}

json_t *rv_scene_describe_tile(const rv_scene *scene, int index, const char *key, const char *name)
{
    const rv_mwa_tile *tile = &scene->array.tiles[index];
    const double *enu = tile->antenna.enu_m;
    double directions[RV_MAX_SOURCES][3];
    rv_scene_directions(scene, 0, directions);
    json_t *delays = json_array();
    for (int s = 0; s < scene->n_sources; s++)
        json_array_append_new(delays, json_real(rv_scene_delay_s(directions[s], tile)));
    return json_pack("{ss s[fff] so}", key, name, "position_enu_m", enu[0], enu[1], enu[2],
                     "delays_s", delays);
}

rv_status rv_scene_end(const rv_scene *scene, json_t *truth, rv_error *err)
{
    size_t n_paths = json_array_size(scene->paths);
    json_t *sources = json_array(), *files = json_array();
    for (const rv_point_source *s = scene->sources; s < scene->sources + scene->n_sources; s++) {
        json_t *source =
            json_pack("{so so sf}", "ra_deg", rv_json_real(s->direction.ra_rad * ERFA_DR2D),
                      "dec_deg", rv_json_real(s->direction.dec_rad * ERFA_DR2D), "power", s->power);
        json_object_update_new(source, rv_pulses_json(&s->pulses));
        json_array_append_new(sources, source);
    }
    for (size_t i = 0; i + 1 < n_paths; i++)
        json_array_append_new(files, json_string(rv_base_name(rv_scene_path(scene, i))));
    json_object_update_new(
        truth, json_pack("{si sI ss sI so so}", "truth_version", TRUTH_VERSION, "seed",
                         (json_int_t)scene->options->seed, "start_utc",
                         rv_instant_label((rv_instant){scene->start_gps_s, 0}).text, "start_gps_s",
                         (json_int_t)scene->start_gps_s, "sources", sources, "files", files));

    char *text = rv_json_page(truth, 12);
    rv_status st = text ? rv_outfile_put(rv_scene_path(scene, n_paths - 1),
                                         scene->options->overwrite, text, strlen(text), err)
                        : rv_out_of_memory(err);
    free(text);
    return st;
}
