/* A VLBI correlation, checked and worked out before any output exists. Stations may differ in rate
 * and coding, so time is counted in segments: the stretches of geocentric time that make one
 * spectrum. */
#ifndef RV_VLBI_PLAN_H
#define RV_VLBI_PLAN_H

#include "formats/vdif/glance.h"
#include "kernels/kernels.h"
#include "pipeline/division.h"

/* One stream of one station in one scan: files that open as one source. */
typedef struct {
    int station;
    const rv_setup *setup;
    int stream;
    rv_inputs files; /* copies, which share the inputs' paths */
    rv_vdif_layout layout;
    int n_threads;
    int64_t rate; /* samples a second */

    const rv_station_clock *clock; /* or NULL */
    double first_s, end_s;         /* when it is used, from the scheduled start of the scan */
    rv_span segments;              /* the same, on the scan's grid */
} rv_feed;

typedef struct {
    const rv_scan *scheduled;
    rv_feed *feeds;
    int n_feeds;
    rv_delay_track *tracks; /* [station] */
    double first_s, end_s;  /* of all its feeds */

    rv_instant origin;    /* of segment 0 and step 0 */
    rv_span steps;        /* its integrations */
    rv_instant start;     /* of the first of those */
    int64_t end_segment;  /* of all its feeds */
    double segment_bytes; /* of packed samples */
    int slice_segments;
    int64_t n_slices; /* in an integration */
} rv_vlbi_scan;

/* Must not move once made: its members point to one another. */
typedef struct {
    const rv_correlate_options *options;
    rv_notes *notes;
    rv_experiment experiment;
    rv_vdif_glances glances;
    rv_instant start;      /* of the first scan: the epoch of clocks that have none */
    bool starts_with_data; /* there is no schedule to start the scans */

    rv_vlbi_scan *scans;
    int n_scans;
    int *antenna_of; /* [station], or -1 */
    double width_hz; /* of every band */

    rv_obs obs;
    rv_vlbi_axes vlbi;
    rv_axes axes;
    int tile_bands;
    int max_tone_period; /* samples; 0 without --pcal */

    const rv_output_format *format;
    rv_output output; /* the whole job's */
    rv_division division;
    const rv_layout *layout;
    json_t *provenance;
    json_t *failures, *uncorrelated; /* arrays; the first may grow while the plan runs */

    rv_devices devices;
    const rv_kernels *kernels;
    int n_streams; /* on all the GPUs */
    int n_threads, n_slots, n_workers;
    int64_t n_units;
    double memory_bytes;
} rv_vlbi_plan;

/* `inputs`, `options` and `notes` must outlive the plan. Free it even on failure. */
rv_status rv_vlbi_plan_make(rv_vlbi_plan *plan, const rv_inputs *inputs,
                            const rv_correlate_options *options, rv_notes *notes, rv_error *err);

/* The same without any output or threads. */
rv_status rv_vlbi_plan_inputs(rv_vlbi_plan *plan, const rv_inputs *inputs,
                              const rv_correlate_options *options, rv_notes *notes, rv_error *err);

void rv_vlbi_plan_free(rv_vlbi_plan *plan);

/* Records and reports that something is left out, for the reason in `err`. `scan` may be NULL, and
 * `station` -1. It fails only under --strict. */
rv_status rv_vlbi_leave_out(const rv_vlbi_plan *plan, const rv_scan *scan, int station,
                            rv_error *err);

/* The failure of a job that was left with nothing. `otherwise` is for when nothing has failed. */
rv_status rv_vlbi_refuse_empty(const rv_vlbi_plan *plan, const char *otherwise, rv_error *err);

static inline bool rv_vlbi_undoes_quantising(const rv_vlbi_plan *plan)
{
    const rv_correction_options *c = &plan->options->corrections;
    return !plan->options->raw &&
           (c->switches[RV_VAN_VLECK] ? c->switches[RV_VAN_VLECK] == RV_ON : !c->no_defaults);
}

static inline double rv_vlbi_segment_s(const rv_vlbi_plan *plan)
{
    return plan->axes.native_chans / plan->width_hz;
}

/* The model's delay with the clock: a wavefront that passes the geocentre at `t` has the time stamp
 * t - delay. */
typedef struct {
    double delay_s, rate;
} rv_total_delay;

rv_total_delay rv_feed_delay(const rv_vlbi_plan *plan, const rv_vlbi_scan *scan,
                             const rv_feed *feed, rv_instant t);

#endif
