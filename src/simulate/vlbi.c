/* VDIF for VLBI: a file for each station and scan, and their schedule. */
#include "simulate/voltages.h"

#include "simulate/frames.h"
#include "sky/model.h"

#include <erfam.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { UNIT_SAMPLES = 1 << 16, TRACK_MARGIN_S = 30 };
static const double MARGIN_S = 1e-3, MIN_ELEVATION_DEG = 5;

/* One station in one scan. */
typedef struct {
    const rv_dish *dish;
    int scan;
    rv_delay_track track;
    rv_span frames; /* of each thread, from the start of the scan */
} take;

typedef struct {
    const rv_network *net;
    const take *take;
    rv_receiver *receiver;
    int unit_frames;
    size_t time_bytes; /* a frame of every thread */
    uint8_t *buffers;  /* a unit for each worker */
    rv_outfile *file;
} recorder;

static int64_t frames_per_second(const rv_dish *dish)
{
    return dish->rate / dish->layout.n_samples;
}

static rv_span frames_of_unit(const recorder *r, int64_t unit)
{
    int64_t first = r->take->frames.first + unit * r->unit_frames;
    return (rv_span){first, RV_MIN(first + r->unit_frames, r->take->frames.end)};
}

static uint8_t *buffer_of(const recorder *r, int worker)
{
    return r->buffers + (size_t)worker * (size_t)r->unit_frames * r->time_bytes;
}

static void make_unit(void *context, int worker, int slot, int64_t unit)
{
    (void)slot;
    const recorder *r = context;
    const rv_dish *dish = r->take->dish;
    rv_span frames = frames_of_unit(r, unit);
    int64_t per_second = frames_per_second(dish);
    uint8_t *at = memset(buffer_of(r, worker), 0, (size_t)r->unit_frames * r->time_bytes);
    rv_receiver_sample(r->receiver, worker, frames.first, (int)(frames.end - frames.first), at);
    for (int64_t frame = frames.first; frame < frames.end; frame++) {
        int64_t second = rv_floor_div(frame, per_second);
        int64_t stamp = rv_vdif_stamp_of(rv_network_scan_gps_s(r->net, r->take->scan) + second,
                                         frame - second * per_second);
        for (int thread = 0; thread < dish->n_threads; thread++, at += dish->frame_bytes) {
            rv_vdif_header header = rv_vdif_header_make(&dish->layout, stamp,
                                                        rv_station_id((int)(dish - r->net->dishes)),
                                                        thread, dish->rate);
            memcpy(at, &header, sizeof header);
        }
    }
}

static rv_status write_unit(void *context, int worker, int64_t unit, rv_error *err)
{
    const recorder *r = context;
    rv_span frames = frames_of_unit(r, unit);
    return rv_outfile_write(r->file, buffer_of(r, worker),
                            (size_t)(frames.end - frames.first) * r->time_bytes,
                            unit * r->unit_frames * (int64_t)r->time_bytes, err);
}

static rv_status record(const rv_network *net, const take *takes, int index, rv_progress *progress,
                        rv_error *err)
{
    const take *t = &takes[index];
    recorder r = {net, t, .unit_frames = (int)rv_ceil_div(UNIT_SAMPLES, t->dish->layout.n_samples),
                  .time_bytes = (size_t)t->dish->n_threads * (size_t)t->dish->frame_bytes};
    rv_schedule schedule = {.n_units = rv_ceil_div(t->frames.end - t->frames.first, r.unit_frames),
                            .n_workers = net->scene.n_threads,
                            .n_slots = net->scene.n_threads,
                            .context = &r,
                            .compute = make_unit,
                            .write = write_unit,
                            .progress = progress,
                            .part = (double)index,
                            .n_parts = (double)net->n_scans * net->n_dishes};
    r.buffers = malloc((size_t)schedule.n_workers * (size_t)r.unit_frames * r.time_bytes);
    rv_status st = r.buffers ? rv_receiver_new(&r.receiver, net, t->dish, t->scan, &t->track, err)
                             : rv_out_of_memory(err);
    if (st == RV_OK)
        st = rv_scene_write(&net->scene, &schedule, &r.file, err);
    rv_receiver_free(r.receiver);
    free(r.buffers);
    return st;
}

/* The frames cover the scan both for a correlator that knows the clock and for one that does not.
 */
static rv_status plan_take(rv_network *net, take *t, rv_error *err)
{
    const rv_dish *dish = t->dish;
    int source = rv_network_scan_source(net, t->scan);
    rv_instant start = {rv_network_scan_gps_s(net, t->scan), 0};
    RV_TRY(rv_model_track(&t->track, &dish->station, net->scene.sources[source].direction,
                          &(rv_eop_table){net->eop, RV_NETWORK_EOP_DAYS},
                          rv_instant_plus(start, -TRACK_MARGIN_S),
                          rv_instant_plus(start, net->scan_s + TRACK_MARGIN_S), err));
    double first_s = INFINITY, last_s = -INFINITY;
    for (int end = 0; end < 2; end++) {
        rv_instant when = rv_instant_plus(start, end * net->scan_s);
        if (rv_delay_track_at(&t->track, RV_POLY_ELEVATION_RAD, when) <
            MIN_ELEVATION_DEG * ERFA_DD2R)
            return rv_fail(err, RV_USAGE,
                           "source %d is under %g degrees high at station %s in scan %d. Give "
                           "sources nearer to the first, or fewer or shorter scans.",
                           source + 1, MIN_ELEVATION_DEG, dish->station.code, t->scan + 1);
        double stamp_s = end * net->scan_s - rv_delay_track_at(&t->track, RV_POLY_DELAY_S, when);
        double early_s =
            dish->clock.offset_s + dish->clock.rate * rv_seconds_from(dish->clock.epoch, when);
        first_s = fmin(first_s, stamp_s + fmin(early_s, 0) - MARGIN_S);
        last_s = fmax(last_s, stamp_s + fmax(early_s, 0) + MARGIN_S);
    }
    double per_second = (double)frames_per_second(dish);
    t->frames = (rv_span){(int64_t)floor(first_s * per_second), (int64_t)ceil(last_s * per_second)};
    return rv_scene_claim(&net->scene, err, RV_EXPERIMENT_NAME "_%s_" RV_SCAN_NAME ".vdif",
                          dish->station.code, t->scan + 1);
}

static json_t *describe_dish(const rv_network *net, const rv_dish *d)
{
    const double *place = d->station.itrf_m;
    return json_pack("{ss s[fff] sf sf so ss ss si si si sI}", "code", d->station.code,
                     "position_itrf_m", place[0], place[1], place[2], "clock_offset_s",
                     d->clock.offset_s, "clock_rate", d->clock.rate, "tone_delay_s",
                     rv_json_real(net->tone_spacing_hz ? d->tone_delay_s : NAN), "band_type",
                     rv_band_type_names[d->type], "pols", d->feeds, "bits", d->layout.bits,
                     "frame_channels", d->layout.n_chans, "threads", d->n_threads, "sample_rate_hz",
                     (json_int_t)d->rate);
}

static json_t *describe(const rv_network *net)
{
    const double *offset_rad = net->scene.options->vlbi.offset_rad;
    json_t *stations = json_array(), *bands = json_array(), *scans = json_array();
    for (int i = 0; i < net->n_dishes; i++)
        json_array_append_new(stations, describe_dish(net, &net->dishes[i]));
    for (int b = 0; b < net->n_bands; b++)
        json_array_append_new(bands, json_pack("{sI sI}", "low_hz", (json_int_t)net->lows_hz[b],
                                               "width_hz", (json_int_t)net->width_hz));
    for (int s = 0; s < net->n_scans; s++)
        json_array_append_new(
            scans, json_pack("{so ss si}", "name", json_sprintf(RV_SCAN_NAME, s + 1), "start_utc",
                             rv_instant_label((rv_instant){rv_network_scan_gps_s(net, s), 0}).text,
                             "source", rv_network_scan_source(net, s)));
    return json_pack("{ss ss sf sI s[ff] so so so}", "format", "vdif", "vex",
                     RV_EXPERIMENT_NAME ".vex", "duration_s", net->scan_s, "tone_spacing_hz",
                     (json_int_t)net->tone_spacing_hz, "offset_rad", offset_rad[0], offset_rad[1],
                     "stations", stations, "bands", bands, "scans", scans);
}

static rv_status simulate(rv_network *net, take *takes, rv_progress *progress, rv_error *err)
{
    rv_scene *scene = &net->scene;
    int n_takes = net->n_scans * net->n_dishes;
    double bytes = 0;
    for (int i = 0; i < n_takes; i++) {
        take *t = &takes[i];
        *t = (take){&net->dishes[i % net->n_dishes], .scan = i / net->n_dishes};
        RV_TRY(plan_take(net, t, err));
        bytes +=
            (double)(t->frames.end - t->frames.first) * t->dish->n_threads * t->dish->frame_bytes;
    }
    RV_TRY(rv_scene_claim(scene, err, RV_EXPERIMENT_NAME ".vex"));
    RV_TRY(rv_scene_begin(scene, bytes, err));
    for (int i = 0; i < n_takes; i++)
        RV_TRY(record(net, takes, i, progress, err));

    char *vex = rv_network_vex(net);
    rv_status st = vex ? rv_outfile_put(rv_scene_path(scene, (size_t)n_takes),
                                        scene->options->overwrite, vex, strlen(vex), err)
                       : rv_out_of_memory(err);
    free(vex);
    return st;
}

rv_status rv_simulate_vlbi(const rv_simulate_options *options, rv_progress *progress,
                           json_t **truth, rv_error *err)
{
    rv_network net;
    rv_status st = rv_network_init(&net, options, err);
    int n_takes = net.n_scans * net.n_dishes;
    take *takes = st == RV_OK ? calloc((size_t)n_takes, sizeof *takes) : NULL;
    if (st == RV_OK)
        st = takes ? simulate(&net, takes, progress, err) : rv_out_of_memory(err);
    if (st == RV_OK) {
        *truth = describe(&net);
        st = rv_scene_end(&net.scene, *truth, err);
    }
    for (int i = 0; takes && i < n_takes; i++)
        free(takes[i].track.polys);
    free(takes);
    rv_network_free(&net);
    return st;
}
