#include "vlbi/axes.h"

#include "base/arith.h"
#include "sky/geometry.h"
#include "sky/model.h"
#include "vlbi/scans.h"

#include <erfa.h>
#include <erfam.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_USUAL_CHANS = 128, MAX_SLICE_SEGMENTS = 4096, SLICE_BYTES = 16 << 20 };
static const double WIDEST_USUAL_HZ = 125e3; /* which finds clocks that are out by 2 us */

/* The site is on the ground, under the stations' mean. */
static void place_antennas(rv_vlbi_plan *plan)
{
    const rv_experiment *e = &plan->experiment;
    rv_obs *obs = &plan->obs;
    double sum_m[3] = {1e-3, 0, 0}, site_m[3];
    for (int s = 0; s < e->n_stations; s++)
        for (int i = 0; plan->antenna_of[s] >= 0 && i < 3; i++)
            sum_m[i] += e->stations[s].itrf_m[i];
    if (isnan(sum_m[0]))
        return;
    obs->site = (rv_site){0};
    eraC2s(sum_m, &obs->site.longitude_rad, &obs->site.latitude_rad);
    eraGd2gc(ERFA_WGS84, obs->site.longitude_rad, obs->site.latitude_rad, 0, site_m);
    for (int s = 0; s < e->n_stations; s++) {
        double offset_m[3], axis[3];
        eraPmp(e->stations[s].itrf_m, site_m, offset_m);
        for (int i = 0; plan->antenna_of[s] >= 0 && i < 3; i++) {
            rv_enu_to_itrs(&obs->site, (double[3]){i == 0, i == 1, i == 2}, axis);
            obs->antennas[plan->antenna_of[s]].enu_m[i] = eraPdp(axis, offset_m);
        }
    }
}

static void describe_stations(rv_vlbi_plan *plan)
{
    const rv_experiment *e = &plan->experiment;
    for (int s = 0; s < e->n_stations; s++) {
        if (plan->antenna_of[s] < 0)
            continue;
        rv_antenna *antenna = &plan->obs.antennas[plan->antenna_of[s]];
        snprintf(antenna->name, sizeof antenna->name, "%s", e->stations[s].code);
        antenna->number = s;
        antenna->mount = e->stations[s].mount;
        antenna->axis_offset_m = e->stations[s].axis_offset_m;
    }
    place_antennas(plan);
    plan->obs.format = "vdif";
    plan->obs.telescope = "VLBI";
    plan->obs.mount = "alt-az";
    plan->obs.metadata_path = e->path;
}

/* Without --nchan, the transform is the shortest that gives narrow enough channels. */
static rv_status count_channels(const rv_vlbi_plan *plan, int64_t *n_native, int64_t *average,
                                rv_error *err)
{
    const rv_selection *selection = &plan->options->selection;
    double usual = fmax(LEAST_USUAL_CHANS, plan->width_hz / WIDEST_USUAL_HZ);
    *n_native = selection->nchan;
    *average = RV_MAX(selection->average, 1);
    if (*n_native == 0) {
        double wanted = selection->freq_res_hz > 0 ? plan->width_hz / selection->freq_res_hz : 1;
        *n_native = llround(fmin(fmax(wanted, 1), RV_MAX_CHANS));
        while ((double)*n_native < usual && 2 * *n_native <= RV_MAX_CHANS)
            *n_native *= 2;
    }
    if (selection->freq_res_hz > 0)
        RV_TRY(rv_count_steps("--freq-res", selection->freq_res_hz,
                              plan->width_hz / (double)*n_native, (double)*n_native, RV_HERTZ,
                              average, plan->notes, err));
    if (*n_native % *average)
        return rv_fail(err, RV_USAGE,
                       "%s: averaging %lld channels does not divide the %lld of a band. Choose a "
                       "divisor, or another --nchan.",
                       selection->average ? "--average" : "--freq-res", (long long)*average,
                       (long long)*n_native);
    if (*n_native * plan->obs.n_bands > RV_MAX_TOTAL_CHANS)
        return rv_fail(err, RV_USAGE,
                       "%d bands of %lld channels are more than the limit of %d in all. Lower "
                       "--nchan, or choose fewer with --bands.",
                       plan->obs.n_bands, (long long)*n_native, RV_MAX_TOTAL_CHANS);
    return RV_OK;
}

static int *count_up(int count)
{
    int *indices = calloc((size_t)count, sizeof *indices);
    for (int i = 0; indices && i < count; i++)
        indices[i] = i;
    return indices;
}

/* The clock counts the samples that a real band would have. */
static rv_status set_resolutions(rv_vlbi_plan *plan, rv_error *err)
{
    rv_obs *obs = &plan->obs;
    int64_t n_native, average;
    RV_TRY(rv_selection_check(&plan->options->selection, err));
    RV_TRY(count_channels(plan, &n_native, &average, err));
    obs->n_chans = 1;
    obs->chan_width_hz = plan->width_hz;
    obs->clock = (rv_clock){plan->start.gps_s, llround(2 * plan->width_hz), 1, 0};
    plan->axes = (rv_axes){.obs = obs,
                           .n_antennas = obs->n_antennas,
                           .n_bands = obs->n_bands,
                           .antennas = count_up(obs->n_antennas),
                           .bands = count_up(obs->n_bands),
                           .spectrum_samples = 2 * (int)n_native,
                           .native_chans = (int)n_native,
                           .native_width_hz = plan->width_hz / (double)n_native,
                           .average = (int)average,
                           .n_chans = (int)(n_native / average),
                           .n_taps = 1,
                           .vlbi = &plan->vlbi};
    if (!plan->axes.antennas || !plan->axes.bands)
        return rv_out_of_memory(err);
    return rv_select_integration(&plan->axes, &plan->options->selection, plan->notes, err);
}

/* Rounds up or down, unless it is a whole number but for rounding. */
static int64_t whole_segments(const rv_vlbi_plan *plan, double seconds, bool up)
{
    double count = fmax(fmin(seconds / rv_vlbi_segment_s(plan), 0x1p60), 0);
    double slack = 1e-6 + 1e-15 * count;
    return (int64_t)(up ? ceil(count - slack) : floor(count + slack));
}

/* A segment that the data only partly fill is kept, with its weight, but not one that passes the
 * end of the scan or of the selection. */
static void lay_grid(const rv_vlbi_plan *plan, rv_vlbi_scan *scan, double length_s)
{
    const rv_scan *scheduled = scan->scheduled;
    double origin_s = rv_seconds_from(scheduled->start, scan->origin);
    int64_t limit =
        whole_segments(plan, fmin(length_s, rv_scan_length_s(scheduled) - origin_s), false);
    int64_t first = INT64_MAX, n_spectra = plan->axes.n_spectra;
    for (rv_feed *feed = scan->feeds; feed < scan->feeds + scan->n_feeds; feed++) {
        feed->segments =
            (rv_span){whole_segments(plan, feed->first_s - origin_s, false),
                      RV_MIN(whole_segments(plan, feed->end_s - origin_s, true), limit)};
        if (feed->segments.first >= feed->segments.end)
            continue;
        first = RV_MIN(first, feed->segments.first);
        scan->end_segment = RV_MAX(scan->end_segment, feed->segments.end);
        scan->segment_bytes += 2.0 * plan->axes.native_chans * feed->layout.bits *
                               feed->layout.n_chans * feed->n_threads / 8;
    }
    if (scan->end_segment == 0)
        return;
    scan->steps = (rv_span){first / n_spectra, rv_ceil_div(scan->end_segment, n_spectra)};
    scan->start = rv_instant_plus(scan->origin,
                                  (double)scan->steps.first * rv_axes_integration_s(&plan->axes));
    int64_t most = rv_clamp((int64_t)(SLICE_BYTES / scan->segment_bytes), 1, MAX_SLICE_SEGMENTS);
    scan->slice_segments = (int)rv_ceil_div(n_spectra, rv_ceil_div(n_spectra, most));
    scan->n_slices = rv_ceil_div(RV_MIN(n_spectra, scan->end_segment), scan->slice_segments);
}

/* Those of subarrays may start in another order than they were scheduled. */
static int by_start(const void *a, const void *b)
{
    const rv_vlbi_scan *x = a, *y = b;
    double later_s = rv_seconds_from(y->start, x->start);
    return later_s != 0 ? RV_ORDER(later_s, 0) : RV_ORDER(x->scheduled, y->scheduled);
}

/* Each scan's grid counts from its own start, or from --start if it is the first or holds that. */
static rv_status lay_grids(rv_vlbi_plan *plan, rv_error *err)
{
    const rv_selection *selection = &plan->options->selection;
    rv_instant first = rv_instant_plus(plan->scans->scheduled->start, plan->scans->first_s);
    rv_instant start = selection->start.absolute
                           ? selection->start.instant
                           : rv_instant_plus(first, selection->start.offset_s);
    bool is_given = selection->start.absolute || selection->start.offset_s > 0;
    int n_kept = 0;
    for (rv_vlbi_scan *scan = plan->scans; scan < plan->scans + plan->n_scans; scan++) {
        scan->origin =
            rv_instant_plus(scan->scheduled->start, plan->starts_with_data ? scan->first_s : 0);
        if (is_given && (scan == plan->scans || rv_seconds_from(scan->origin, start) > 0))
            scan->origin = start;
        lay_grid(plan, scan,
                 selection->duration_s > 0
                     ? rv_seconds_from(scan->origin, start) + selection->duration_s
                     : INFINITY);
        if (scan->end_segment > 0)
            plan->scans[n_kept++] = *scan;
        else
            rv_vlbi_scan_free(scan, plan->experiment.n_stations);
    }
    plan->n_scans = n_kept;
    if (n_kept == 0)
        return rv_fail(err, RV_USAGE,
                       "%s: not one spectrum of %s is selected from the data, which start at %s. "
                       "Check --start, --duration and --nchan.",
                       plan->experiment.path,
                       rv_quantity_label(rv_vlbi_segment_s(plan), RV_SECONDS).text,
                       rv_instant_label(first).text);
    qsort(plan->scans, (size_t)n_kept, sizeof *plan->scans, by_start);
    return RV_OK;
}

static int target_of(rv_vlbi_axes *vlbi, const rv_target *target)
{
    int index = 0;
    while (index < vlbi->n_targets && strcmp(vlbi->targets[index].name, target->name) != 0)
        index++;
    vlbi->targets[index] = *target;
    vlbi->n_targets += index == vlbi->n_targets;
    return index;
}

static rv_status list_scans(rv_vlbi_plan *plan, rv_error *err)
{
    const rv_experiment *e = &plan->experiment;
    rv_vlbi_axes *vlbi = &plan->vlbi;
    size_t n_antennas = (size_t)plan->axes.n_antennas;
    vlbi->experiment = e->name;
    vlbi->scans = calloc((size_t)plan->n_scans, sizeof *vlbi->scans);
    vlbi->targets = calloc((size_t)plan->n_scans, sizeof *vlbi->targets);
    if (!vlbi->scans || !vlbi->targets)
        return rv_out_of_memory(err);
    for (const rv_vlbi_scan *scan = plan->scans; scan < plan->scans + plan->n_scans; scan++) {
        rv_axes_scan *out = &vlbi->scans[vlbi->n_scans++];
        *out = (rv_axes_scan){scan->scheduled->name,
                              target_of(vlbi, &e->targets[scan->scheduled->target]),
                              scan->start,
                              plan->axes.n_integrations,
                              scan->steps.end - scan->steps.first,
                              .present = calloc(n_antennas, sizeof *out->present),
                              .tracks = calloc(n_antennas, sizeof *out->tracks)};
        if (!out->present || !out->tracks)
            return rv_out_of_memory(err);
        for (const rv_feed *feed = scan->feeds; feed < scan->feeds + scan->n_feeds; feed++) {
            out->present[plan->antenna_of[feed->station]] = true;
            out->tracks[plan->antenna_of[feed->station]] = scan->tracks[feed->station];
        }
        plan->axes.n_integrations += out->n_integrations;
    }
    return RV_OK;
}

/* For headers, which have room for one value of each. */
static void note_orientation(rv_vlbi_plan *plan)
{
    rv_eop eop = rv_eop_at(&plan->experiment.eop, plan->start);
    if (rv_eop_covers(&plan->experiment.eop, plan->start, plan->start))
        plan->obs.dut1_s = eop.ut1_utc_s;
    plan->vlbi.pole_rad[0] = eop.x_pole_rad;
    plan->vlbi.pole_rad[1] = eop.y_pole_rad;
}

rv_status rv_vlbi_make_axes(rv_vlbi_plan *plan, rv_error *err)
{
    describe_stations(plan);
    note_orientation(plan);
    RV_TRY(set_resolutions(plan, err));
    RV_TRY(lay_grids(plan, err));
    return list_scans(plan, err);
}

void rv_vlbi_axes_free(rv_vlbi_axes *vlbi)
{
    for (int i = 0; i < vlbi->n_scans; i++) {
        free(vlbi->scans[i].present);
        free(vlbi->scans[i].tracks);
    }
    free(vlbi->scans);
    free(vlbi->targets);
}
