#include "delays/delays.h"

#include "formats/difx/calc.h"
#include "formats/eop.h"
#include "formats/setup.h"
#include "formats/vex/vex.h"
#include "obs/choose.h"
#include "sky/model.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    const rv_delays_options *options;
    rv_notes *notes;
    rv_difx_job job;
    bool *has_scan, has_station[RV_MAX_VLBI_STATIONS];
    rv_delays_result *result;
} plan;

static rv_status read_setup(rv_experiment *e, const rv_delays_options *o, rv_notes *notes,
                            rv_error *err)
{
    RV_TRY(rv_setup_read(e, o->path, notes, err));
    if (isnan(e->targets->direction.ra_rad))
        return rv_fail(err, RV_INPUT, "%s: it gives no source. Add ra and dec in [source].",
                       o->path);
    e->scans->start = o->start;
    for (int s = 0; s < e->scans->n_stations; s++)
        e->scans->stations[s].end_s = o->duration_s;
    return RV_OK;
}

static rv_status read_input(plan *p, rv_error *err)
{
    const rv_delays_options *o = p->options;
    rv_experiment *e = &p->job.experiment;
    RV_TRY(o->kind == RV_FROM_VEX    ? rv_vex_read(e, o->path, p->notes, err)
           : o->kind == RV_FROM_CALC ? rv_calc_read(&p->job, o->path, err)
                                     : read_setup(e, o, p->notes, err));
    return o->eop_path ? rv_eop_read(&e->eop, o->eop_path, err) : RV_OK;
}

/* Keeps the chosen stations that have a position, and attend a chosen scan that is sound. */
static rv_status keep_stations(plan *p, const bool *chosen, rv_error *err)
{
    const rv_experiment *e = &p->job.experiment;
    bool is_seen[RV_MAX_VLBI_STATIONS] = {0};
    rv_error_set(err, "%s: no selected station takes part in a selected scan. Select others.",
                 e->path);
    for (int i = 0; i < e->n_scans; i++) {
        const rv_scan *scan = &e->scans[i];
        if (p->has_scan[i] && scan->problem) {
            rv_error_set(err, "%s", scan->problem);
            rv_note(p->notes, RV_WARNING, "scan %s is left out. %s", scan->name, err->text);
        }
        bool is_wanted = p->has_scan[i] && !scan->problem;
        p->has_scan[i] = false;
        for (int a = 0; is_wanted && a < scan->n_stations; a++) {
            int s = scan->stations[a].station;
            const rv_station *station = &e->stations[s];
            if (chosen[s] && !isnan(station->itrf_m[0])) {
                p->result->n_stations += !p->has_station[s];
                p->has_scan[i] = p->has_station[s] = true;
            } else if (chosen[s] && !is_seen[s]) {
                const char *why = e->modes[scan->mode].setups[s].problem;
                rv_error_set(err, "%s: station %s has no usable position. %s", e->path,
                             station->code,
                             why && p->options->kind == RV_FROM_VEX ? why : "Add one.");
                rv_note(p->notes, RV_WARNING, "a station is left out. %s", err->text);
            }
            is_seen[s] = true;
        }
        p->result->n_scans += p->has_scan[i];
    }
    return p->result->n_scans > 0 ? RV_OK : RV_INPUT; /* with the last cause */
}

static void check_orientation(const plan *p)
{
    const rv_experiment *e = &p->job.experiment;
    const rv_scan *first = NULL;
    int n_lacking = 0;
    for (const rv_scan *scan = e->scans; scan < e->scans + e->n_scans; scan++)
        if (p->has_scan[scan - e->scans] &&
            !rv_eop_covers(&e->eop, scan->start,
                           rv_instant_plus(scan->start, rv_scan_length_s(scan))))
            first = n_lacking++ ? first : scan;
    if (first)
        rv_note(p->notes, RV_WARNING,
                "%s has no Earth orientation for %d of %d scans, from %s at %s, so delays may be "
                "wrong by a microsecond. Give --eop with the IERS's finals2000A for that date.",
                p->options->eop_path ? p->options->eop_path : e->path, n_lacking,
                p->result->n_scans, first->name, rv_instant_label(first->start).text);
}

static rv_status make_plan(plan *p, rv_error *err)
{
    const rv_delays_options *o = p->options;
    const rv_experiment *e = &p->job.experiment;
    if (rv_same_file(o->out_path, o->path) ||
        (o->eop_path && rv_same_file(o->out_path, o->eop_path)))
        return rv_refuse_to_replace(o->out_path, err);
    RV_TRY(rv_outfile_check(o->out_path, o->overwrite, err));
    RV_TRY(read_input(p, err));
    bool chosen[RV_MAX_VLBI_STATIONS];
    if (!(p->has_scan = calloc((size_t)e->n_scans, sizeof *p->has_scan)))
        return rv_out_of_memory(err);
    RV_TRY(rv_experiment_choose_scans(e, o->scans, p->has_scan, err));
    RV_TRY(rv_experiment_choose_stations(e, "--select-antennas", o->stations, chosen, err));
    RV_TRY(keep_stations(p, chosen, err));
    check_orientation(p);
    for (int i = 0; i < e->n_scans && p->job.start.gps_s == 0; i++)
        if (p->has_scan[i])
            p->job.start = e->scans[i].start;
    return RV_OK;
}

rv_status rv_delays(const rv_delays_options *options, rv_notes *notes,
                    bool (*progress)(double fraction_done), rv_delays_result *result, rv_error *err)
{
    *result = (rv_delays_result){0};
    plan p = {.options = options, .notes = notes, .result = result};
    rv_outfile *file = NULL;
    rv_status st = make_plan(&p, err);
    if (st == RV_OK)
        st = rv_outfile_open(&file, options->out_path, options->overwrite, err);
    if (st == RV_OK)
        st = rv_im_write(file, &p.job, p.has_scan, p.has_station, progress, err);
    if (st == RV_OK)
        st = rv_outfile_commit(&file, 1, err);
    rv_outfile_free(file);
    free(p.has_scan);
    rv_difx_job_free(&p.job);
    return st;
}
