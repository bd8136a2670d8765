#include "experiment.h"

#include "formats/words.h"
#include "sky/model.h"

#include <math.h>

const char *fuzz_save(const uint8_t *data, size_t size)
{
    static char path[64];
    fuzz_write(NULL, "text", data, size);
    snprintf(path, sizeof path, "%s/text", fuzz_scratch());
    return path;
}

void fuzz_check_eop(const rv_eop_table *eop)
{
    for (int i = 1; i < eop->n_rows; i++) {
        const rv_eop *row = &eop->rows[i];
        rv_instant t;
        assert(row->mjd > row[-1].mjd);
        if (i > 8 || row->mjd != floor(row->mjd) ||
            !rv_instant_of_day_time((rv_day_time){(int)row->mjd, 0}, &t))
            continue;
        rv_eop at = rv_eop_at(eop, t);
        assert(rv_eop_covers(eop, t, t) && fabs(at.ut1_utc_s - row->ut1_utc_s) < 1e-9);
    }
}

static void check_setup(const rv_setup *setup)
{
    assert(setup->n_channels <= RV_MAX_SETUP_CHANNELS &&
           (setup->n_channels > 0) == !setup->problem);
    for (int i = 0; i < setup->n_channels; i++) {
        const rv_recorded_band *c = &setup->channels[i];
        assert(rv_is_sky_band(c) && strchr("RLXY", c->pol) && c->tone_spacing_hz >= 0);
        assert(c->stream >= 0 && c->stream < setup->n_streams && c->thread <= RV_LAST_THREAD);
        assert((c->thread < 0) == (c->index < 0) &&
               (c->thread < 0) == (setup->channels->thread < 0));
    }
}

static void check_model(const rv_experiment *e, const rv_scan *scan)
{
    const rv_station *station = &e->stations[scan->stations->station];
    rv_direction source = e->targets[scan->target].direction;
    if (isnan(station->itrf_m[0]) || isnan(source.ra_rad))
        return;
    rv_delay_poly poly = rv_model_poly(
        station, source, &e->eop, scan->start.gps_s ? scan->start : (rv_instant){1000000000, 0});
    assert(fabs(poly.terms[RV_POLY_DELAY_S][0]) < 0.022);
    for (int q = 0; q < RV_N_POLY_QUANTITIES; q++)
        assert(isfinite(poly.terms[q][RV_MODEL_ORDER]));
}

void fuzz_check_experiment(const rv_experiment *e)
{
    assert(e->n_scans > 0 && e->n_stations <= RV_MAX_VLBI_STATIONS);
    fuzz_check_eop(&e->eop);
    for (const rv_scan *scan = e->scans; scan < e->scans + e->n_scans; scan++) {
        if (scan->problem)
            continue;
        assert(scan->target >= 0 && scan->target < e->n_targets && scan->n_stations > 0);
        assert(e->n_modes == 0 || (scan->mode >= 0 && scan->mode < e->n_modes));
        for (const rv_attendance *a = scan->stations; a < scan->stations + scan->n_stations; a++) {
            assert(a->station >= 0 && a->station < e->n_stations && a->first_s <= a->end_s);
            if (e->n_modes > 0)
                check_setup(&e->modes[scan->mode].setups[a->station]);
        }
        if (scan == e->scans)
            check_model(e, scan);
    }
}

void fuzz_experiment(rv_status (*read)(rv_experiment *, const char *, rv_notes *, rv_error *),
                     const uint8_t *data, size_t size)
{
    rv_experiment experiment;
    rv_error err;
    const char *path = fuzz_save(data, size);
    rv_status st = read(&experiment, path, &(rv_notes){0}, &err);
    assert(st == RV_OK || (st == RV_INPUT && strncmp(err.text, path, strlen(path)) == 0));
    if (st == RV_OK)
        fuzz_check_experiment(&experiment);
    rv_experiment_free(&experiment);
}
