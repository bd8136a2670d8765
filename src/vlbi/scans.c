#include "vlbi/scans.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/text.h"
#include "obs/choose.h"
#include "sky/model.h"

#include <math.h>
#include <stdlib.h>

static const double MAX_DELAY_S = 0.022; /* the Earth's radius */
static const double MAX_RATE_HZ = 1e12, MAX_CLOCK_RATE = 1e-4;

typedef struct {
    rv_vlbi_plan *plan;
    rv_recordings *recordings;
    const rv_im *im;
    bool *chosen; /* [scan] */
} finder;

static double clock_early_s(const rv_vlbi_plan *plan, const rv_station_clock *clock, rv_instant t)
{
    return !clock ? 0
                  : clock->offset_s +
                        clock->rate *
                            rv_seconds_from(clock->epoch.gps_s ? clock->epoch : plan->start, t);
}

rv_total_delay rv_feed_delay(const rv_vlbi_plan *plan, const rv_vlbi_scan *scan,
                             const rv_feed *feed, rv_instant t)
{
    const rv_delay_track *track = &scan->tracks[feed->station];
    return (rv_total_delay){
        rv_delay_track_at(track, RV_POLY_DELAY_S, t) - clock_early_s(plan, feed->clock, t),
        rv_delay_track_rate(track, RV_POLY_DELAY_S, t) - (feed->clock ? feed->clock->rate : 0)};
}

/* Geocentric times that the recording may hold, whatever the source. */
static void reach_of(const finder *f, const rv_recording *r, int64_t rate, rv_instant from,
                     double span_s[2])
{
    const rv_station *station = &f->plan->experiment.stations[r->station];
    double early_s = clock_early_s(f->plan, rv_station_clock_at(station, from), from);
    rv_recording_span(r, rate, from, span_s);
    span_s[0] -= early_s;
    span_s[1] += MAX_DELAY_S - early_s;
}

static int by_start(const void *a, const void *b)
{
    const rv_recording *x = a, *y = b;
    return RV_ORDER(rv_vdif_stamp_second(x->glance->first_stamp) + x->shift_s,
                    rv_vdif_stamp_second(y->glance->first_stamp) + y->shift_s);
}

/* Without a schedule, each stretch of the recordings between pauses is a scan. */
static rv_status invent_scans(const finder *f, rv_error *err)
{
    rv_experiment *e = &f->plan->experiment;
    rv_scan model = e->scans[0], *scan = NULL;
    free(model.stations);
    e->n_scans = 0;
    for (const rv_recording *r = f->recordings->list;
         r < f->recordings->list + f->recordings->count; r++) {
        rv_instant from = {rv_vdif_stamp_second(r->glance->first_stamp) + r->shift_s, 0};
        double span_s[2];
        f->plan->start = scan ? f->plan->start : from;
        reach_of(f, r, 0, from, span_s);
        if (!scan || rv_seconds_from(scan->start, from) > scan->stations[0].end_s + RV_MAX_GAP_S) {
            if (!rv_grow(&e->scans, (size_t)e->n_scans, sizeof *e->scans))
                return rv_out_of_memory(err);
            scan = &e->scans[e->n_scans++];
            *scan = (rv_scan){.start = from, .target = model.target, .mode = model.mode};
            snprintf(scan->name, sizeof scan->name, "No%04d", e->n_scans);
            if (!(scan->stations = calloc((size_t)e->n_stations + 1, sizeof *scan->stations)))
                return rv_out_of_memory(err);
            scan->n_stations = e->n_stations;
        }
        double since_s = rv_seconds_from(scan->start, from);
        for (int s = 0; s < e->n_stations; s++)
            scan->stations[s] =
                (rv_attendance){s, fmin(scan->stations[s].first_s, since_s + span_s[0]),
                                fmax(scan->stations[s].end_s, since_s + span_s[1])};
    }
    return RV_OK;
}

void rv_vlbi_scan_free(rv_vlbi_scan *scan, int n_stations)
{
    for (int i = 0; i < scan->n_feeds; i++)
        free(scan->feeds[i].files.files);
    for (int s = 0; scan->tracks && s < n_stations; s++)
        free(scan->tracks[s].polys);
    free(scan->feeds);
    free(scan->tracks);
}

static bool touches(const finder *f, const rv_recording *r, int64_t rate, const rv_scan *scan,
                    const rv_attendance *at)
{
    double span_s[2];
    if (r->station != at->station)
        return false;
    reach_of(f, r, rate, scan->start, span_s);
    return span_s[0] < at->end_s && span_s[1] > at->first_s;
}

static rv_status rate_of(const rv_feed *feed, const rv_vdif_glance *glance, int64_t *rate,
                         rv_error *err)
{
    const rv_recorded_band *c = feed->setup->channels;
    while (c->stream != feed->stream && c + 1 < feed->setup->channels + feed->setup->n_channels)
        c++;
    double rate_hz = c->width_hz * (glance->layout.is_complex ? 1 : 2);
    *rate = rate_hz >= 1 && rate_hz <= MAX_RATE_HZ ? llround(rate_hz) : 0;
    if (*rate == 0 || fabs(rate_hz - (double)*rate) > 1e-3 || *rate % glance->layout.n_samples)
        return rv_fail(err, RV_INPUT,
                       "%s: its frames of %d samples do not divide a second of a band of %s. Check "
                       "the width in the set-up.",
                       glance->files[0]->path, glance->layout.n_samples,
                       rv_quantity_label(c->width_hz, RV_HERTZ).text);
    return RV_OK;
}

/* Gathers the files of one stream. The feed's times are then those of its stamps. */
static rv_status gather(const finder *f, const rv_scan *scan, const rv_attendance *at,
                        rv_feed *feed, rv_error *err)
{
    const char *code = f->plan->experiment.stations[at->station].code;
    for (rv_recording *r = f->recordings->list; r < f->recordings->list + f->recordings->count;
         r++) {
        if (!touches(f, r, 0, scan, at) || !rv_recording_holds(r, code, feed->setup, feed->stream))
            continue;
        int64_t rate;
        double span_s[2];
        RV_TRY(rate_of(feed, r->glance, &rate, err));
        if (!touches(f, r, rate, scan, at))
            continue;
        rv_recording_span(r, rate, scan->start, span_s);
        feed->first_s = fmin(feed->first_s, span_s[0]);
        feed->end_s = fmax(feed->end_s, span_s[1]);
        feed->rate = rate;
        feed->layout = r->glance->layout;
        for (size_t i = 0; i < r->glance->n_files; i++) {
            if (!rv_grow(&feed->files.files, feed->files.n_files, sizeof *feed->files.files))
                return rv_out_of_memory(err);
            rv_input_file *file = &feed->files.files[feed->files.n_files++];
            *file = *r->glance->files[i];
            snprintf(file->code, sizeof file->code, "%s", code);
        }
        int n_threads = 0;
        for (int thread = 0; thread < RV_VDIF_THREADS; thread++)
            n_threads += r->glance->threads[thread];
        feed->n_threads = (int)RV_MIN(feed->n_threads + n_threads,
                                      rv_ceil_div(feed->setup->n_channels, feed->layout.n_chans));
    }
    return RV_OK;
}

/* Without positions or a source, which only --raw allows, delays are zero. */
static rv_status make_track(const finder *f, rv_vlbi_scan *scan, int station, double first_s,
                            double end_s, rv_error *err)
{
    const rv_experiment *e = &f->plan->experiment;
    const rv_target *target = &e->targets[scan->scheduled->target];
    rv_instant first = rv_instant_plus(scan->scheduled->start, first_s);
    rv_instant last = rv_instant_plus(scan->scheduled->start, end_s);
    if (f->im)
        return rv_im_track(f->im, e->stations[station].code, target->name, first, last,
                           &scan->tracks[station], err);
    if (isnan(e->stations[station].itrf_m[0]) || isnan(target->direction.ra_rad))
        return RV_OK;
    return rv_model_track(&scan->tracks[station], &e->stations[station], target->direction, &e->eop,
                          first, last, err);
}

/* Turns the feeds' times from stamps into geocentric ones, within the station's attendance. */
static rv_status place_feeds(const finder *f, rv_vlbi_scan *scan, const rv_attendance *at,
                             int first_feed, rv_error *err)
{
    rv_instant start = scan->scheduled->start;
    rv_feed *feeds = scan->feeds + first_feed, *end = scan->feeds + scan->n_feeds;
    double early_s = clock_early_s(f->plan, feeds->clock, start);
    double first_s = INFINITY, end_s = -INFINITY;
    for (const rv_feed *feed = feeds; feed < end; feed++) {
        first_s = fmin(first_s, fmax(feed->first_s - early_s, at->first_s));
        end_s = fmax(end_s, fmin(feed->end_s - early_s + MAX_DELAY_S, at->end_s));
    }
    if (feeds->clock && !(fabs(feeds->clock->rate) <= MAX_CLOCK_RATE))
        return rv_fail(err, RV_INPUT,
                       "%s: its clock rate of %g s/s is beyond the limit of %g. Check the unit.",
                       f->plan->experiment.stations[at->station].code, feeds->clock->rate,
                       MAX_CLOCK_RATE);
    RV_TRY(make_track(f, scan, at->station, first_s, end_s, err));
    for (rv_feed *feed = feeds; feed < end; feed++) {
        for (double *t = &feed->first_s; t; t = t == &feed->first_s ? &feed->end_s : NULL) {
            double stamp_s = *t;
            for (int round = 0; round < 3; round++)
                *t = stamp_s + rv_feed_delay(f->plan, scan, feed,
                                             rv_instant_plus(start, fmin(fmax(*t, first_s), end_s)))
                                   .delay_s;
            *t = fmin(fmax(*t, at->first_s), at->end_s);
        }
    }
    return RV_OK;
}

static rv_status add_feeds(const finder *f, rv_vlbi_scan *scan, const rv_attendance *at,
                           const char *path, rv_error *err)
{
    const rv_experiment *e = &f->plan->experiment;
    const rv_station *station = &e->stations[at->station];
    const rv_setup *setup = &e->modes[scan->scheduled->mode].setups[at->station];
    int first_feed = scan->n_feeds;
    if (setup->problem)
        return rv_fail(err, RV_INPUT, "%s", setup->problem);
    if (setup->n_channels == 0)
        return rv_fail(err, RV_INPUT, "%s: mode %s gives it no channels. Add them.", e->path,
                       e->modes[scan->scheduled->mode].name);
    bool is_held = false;
    for (int stream = 0; stream < setup->n_streams; stream++) {
        if (!rv_grow(&scan->feeds, (size_t)scan->n_feeds, sizeof *scan->feeds))
            return rv_out_of_memory(err);
        rv_feed *feed = &scan->feeds[scan->n_feeds++];
        *feed = (rv_feed){at->station,
                          setup,
                          stream,
                          .first_s = INFINITY,
                          .end_s = -INFINITY,
                          .clock = rv_station_clock_at(station, scan->scheduled->start)};
        RV_TRY(gather(f, scan->scheduled, at, feed, err));
        scan->n_feeds -= feed->files.n_files == 0;
        for (size_t i = 0; !is_held && i < f->recordings->count; i++)
            is_held = f->recordings->list[i].station == at->station &&
                      rv_recording_holds(&f->recordings->list[i], station->code, setup, stream);
    }
    if (!is_held)
        return rv_fail(err, RV_INPUT,
                       "%s: neither its name nor its threads say which datastream it is. Write "
                       "%s-%s=FILE, and so on.",
                       path, station->code, setup->streams[0].label);
    return scan->n_feeds > first_feed ? place_feeds(f, scan, at, first_feed, err) : RV_OK;
}

/* Marks the station's recordings of this scan as used, and names one. */
static const char *claim(const finder *f, const rv_scan *scan, const rv_attendance *at)
{
    const char *path = NULL;
    for (rv_recording *r = f->recordings->list; r < f->recordings->list + f->recordings->count; r++)
        if (touches(f, r, 0, scan, at)) {
            r->is_used = true;
            path = r->glance->files[0]->path;
        }
    return path;
}

/* Adds to `*n_stations` if the station has data. */
static rv_status add_station(const finder *f, rv_vlbi_scan *scan, const rv_attendance *at,
                             int *n_stations, rv_error *err)
{
    const char *path = claim(f, scan->scheduled, at);
    int n_kept = scan->n_feeds, first_feed = n_kept;
    rv_status st = path ? add_feeds(f, scan, at, path, err) : RV_OK;
    for (int i = first_feed; i < scan->n_feeds; i++) {
        const rv_feed *feed = &scan->feeds[i];
        if (st != RV_OK || !(feed->first_s < feed->end_s)) {
            free(feed->files.files);
            continue;
        }
        scan->first_s = fmin(scan->first_s, feed->first_s);
        scan->end_s = fmax(scan->end_s, feed->end_s);
        scan->feeds[n_kept++] = *feed;
    }
    scan->n_feeds = n_kept;
    *n_stations += n_kept > first_feed;
    return st == RV_INPUT ? rv_vlbi_leave_out(f->plan, scan->scheduled, at->station, err) : st;
}

static bool is_wanted(const finder *f, int index)
{
    const rv_scan *scan = &f->plan->experiment.scans[index];
    const rv_selection *selection = &f->plan->options->selection;
    double from_s = rv_seconds_from(scan->start, selection->start.instant);
    return f->chosen[index] &&
           (!selection->start.absolute ||
            (from_s < rv_scan_length_s(scan) &&
             (selection->duration_s == 0 || from_s + selection->duration_s > -1)));
}

/* Leaves the scan without feeds if it cannot be correlated. */
static rv_status fill_scan(const finder *f, int index, rv_vlbi_scan *scan, rv_error *err)
{
    const rv_experiment *e = &f->plan->experiment;
    const rv_scan *scheduled = scan->scheduled;
    bool has_data = false;
    for (int i = 0; i < scheduled->n_stations; i++)
        has_data |= claim(f, scheduled, &scheduled->stations[i]) != NULL;
    if (!is_wanted(f, index))
        return RV_OK;
    int n_stations = 0;
    if (has_data && !scheduled->problem) {
        if (!(scan->tracks = calloc((size_t)e->n_stations, sizeof *scan->tracks)))
            return rv_out_of_memory(err);
        for (int i = 0; i < scheduled->n_stations; i++)
            RV_TRY(add_station(f, scan, &scheduled->stations[i], &n_stations, err));
    }
    if (n_stations >= RV_MAX(f->recordings->n_stations, 1))
        return RV_OK;
    scan->first_s = INFINITY;
    if (scheduled->problem)
        rv_error_set(err, "%s", scheduled->problem);
    else
        rv_error_set(err, "%s has usable data from %s. Give the others' recordings.",
                     n_stations ? "only one station" : "no station",
                     rv_instant_label(scheduled->start).text);
    bool is_missed = n_stations > 0 || f->plan->options->vlbi.scans ||
                     (scheduled->problem && (has_data || scheduled->n_stations == 0));
    return is_missed ? rv_vlbi_leave_out(f->plan, scheduled, -1, err) : RV_OK;
}

static rv_status add_scans(const finder *f, rv_error *err)
{
    rv_vlbi_plan *plan = f->plan;
    const rv_experiment *e = &plan->experiment;
    for (int i = 0; i < e->n_scans; i++) {
        rv_vlbi_scan scan = {&e->scans[i], .first_s = INFINITY, .end_s = -INFINITY};
        plan->start = plan->n_scans ? plan->start : e->scans[i].start;
        rv_status st = fill_scan(f, i, &scan, err);
        bool is_kept = st == RV_OK && scan.first_s < scan.end_s;
        if (is_kept && rv_grow(&plan->scans, (size_t)plan->n_scans, sizeof scan)) {
            plan->scans[plan->n_scans++] = scan;
            continue;
        }
        rv_vlbi_scan_free(&scan, e->n_stations);
        RV_TRY(is_kept ? rv_out_of_memory(err) : st);
    }
    for (const rv_recording *r = f->recordings->list;
         r < f->recordings->list + f->recordings->count; r++) {
        if (r->is_used)
            continue;
        rv_instant first = {rv_vdif_stamp_second(r->glance->first_stamp) + r->shift_s, 0};
        rv_error_set(err,
                     "%s: it starts at %s, and no scan of %s has %s then. Check the schedule, or "
                     "mend the stamps with --time-shift.",
                     r->glance->files[0]->path, rv_instant_label(first).text, e->path,
                     e->stations[r->station].code);
        RV_TRY(rv_vlbi_leave_out(plan, NULL, r->station, err));
    }
    return RV_OK;
}

rv_status rv_vlbi_find_scans(rv_vlbi_plan *plan, rv_recordings *recordings, const rv_im *im,
                             rv_error *err)
{
    const rv_experiment *e = &plan->experiment;
    const char *list = plan->options->vlbi.scans;
    finder f = {plan, recordings, im, NULL};
    if (recordings->count == 0)
        return rv_vlbi_refuse_empty(plan, "no input is a VDIF recording of a selected station",
                                    err);
    qsort(recordings->list, recordings->count, sizeof *recordings->list, by_start);
    plan->starts_with_data =
        e->n_scans == 1 && e->scans[0].start.gps_s == 0 && !e->scans[0].problem;
    if (plan->starts_with_data)
        RV_TRY(invent_scans(&f, err));
    if (!(f.chosen = malloc((size_t)e->n_scans + 1)))
        return rv_out_of_memory(err);
    rv_status st = rv_experiment_choose_scans(e, list, f.chosen, err);
    if (st == RV_OK)
        st = add_scans(&f, err);
    free(f.chosen);
    RV_TRY(st);
    return plan->n_scans > 0
               ? RV_OK
               : rv_vlbi_refuse_empty(plan, "no selected scan has data. Check --start", err);
}
