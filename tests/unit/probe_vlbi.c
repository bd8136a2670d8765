#include "probe.h"

#include "formats/difx/calc.h"
#include "formats/difx/im.h"
#include "formats/eop.h"
#include "formats/setup.h"
#include "formats/vex/vex.h"

#include <stdlib.h>
#include <string.h>

static json_t *text_or_null(const char *text)
{
    return text ? rv_json_text(text) : json_null();
}

static json_t *utc(rv_instant t)
{
    return text_or_null(t.gps_s ? rv_instant_label(t).text : NULL);
}

static json_t *describe_station(const rv_station *s)
{
    static const char *const mounts[] = {"", "azel", "equa", "xyew", "xyns", "nasr", "nasl"};
    json_t *clocks = json_array();
    for (const rv_station_clock *c = s->clocks; c && c < s->clocks + s->n_clocks; c++)
        json_array_append_new(
            clocks, json_pack("[ofof]", utc(c->valid_from), c->offset_s, utc(c->epoch), c->rate));
    return json_pack("{s[ooo] ss sf so}", "itrf_m", rv_json_real(s->itrf_m[0]),
                     rv_json_real(s->itrf_m[1]), rv_json_real(s->itrf_m[2]), "mount",
                     mounts[s->mount], "axis_offset_m", s->axis_offset_m, "clocks", clocks);
}

static json_t *describe_setup(const rv_setup *setup)
{
    json_t *channels = json_array(), *streams = json_array();
    for (int i = 0; i < setup->n_channels; i++) {
        const rv_recorded_band *c = &setup->channels[i];
        json_array_append_new(
            channels, json_pack("{sf ss sf ss s[ff] s[iii]}", "edge_hz", c->edge_hz, "sideband",
                                c->is_lower ? "L" : "U", "width_hz", c->width_hz, "pol",
                                (char[]){c->pol, 0}, "tones_hz", c->tone_spacing_hz,
                                c->tone_base_hz, "place", c->stream, c->thread, c->index));
    }
    for (int i = 0; i < setup->n_streams; i++) {
        const rv_stream *s = &setup->streams[i];
        json_t *threads = json_array();
        for (int t = 0; t < s->n_threads; t++)
            json_array_append_new(threads, json_integer(s->threads[t]));
        json_array_append_new(streams,
                              json_pack("{so sb sb so}", "label", rv_json_text(s->label), "centred",
                                        s->is_centred, "ascends", s->ascends, "threads", threads));
    }
    return json_pack("{so so so}", "channels", channels, "streams", streams, "problem",
                     text_or_null(setup->problem));
}

static void set_named(json_t *object, const char *name, json_t *value)
{
    json_t *key = rv_json_text(name);
    json_object_set_new(object, json_string_value(key), value);
    json_decref(key);
}

static json_t *describe_scan(const rv_experiment *e, const rv_scan *scan)
{
    json_t *stations = json_object();
    for (int i = 0; i < scan->n_stations; i++) {
        const rv_attendance *a = &scan->stations[i];
        set_named(stations, e->stations[a->station].code, json_pack("[ff]", a->first_s, a->end_s));
    }
    return json_pack("{so so so so so so}", "name", rv_json_text(scan->name), "start",
                     utc(scan->start), "source",
                     text_or_null(scan->target < 0 ? NULL : e->targets[scan->target].name), "mode",
                     text_or_null(scan->mode < 0 ? NULL : e->modes[scan->mode].name), "stations",
                     stations, "problem", text_or_null(scan->problem));
}

static json_t *describe(const rv_experiment *e, json_t *notes)
{
    json_t *stations = json_object(), *sources = json_object(), *modes = json_object();
    json_t *scans = json_array(), *eop = json_array();
    for (int s = 0; s < e->n_stations; s++)
        set_named(stations, e->stations[s].code, describe_station(&e->stations[s]));
    for (int i = 0; i < e->n_targets; i++)
        set_named(sources, e->targets[i].name,
                  json_pack("[oo]", rv_json_real(e->targets[i].direction.ra_rad),
                            rv_json_real(e->targets[i].direction.dec_rad)));
    for (int m = 0; m < e->n_modes; m++) {
        json_t *setups = json_object();
        for (int s = 0; s < e->n_stations; s++)
            set_named(setups, e->stations[s].code, describe_setup(&e->modes[m].setups[s]));
        set_named(modes, e->modes[m].name, setups);
    }
    for (int i = 0; i < e->n_scans; i++)
        json_array_append_new(scans, describe_scan(e, &e->scans[i]));
    for (int i = 0; i < e->eop.n_rows; i++) {
        const rv_eop *row = &e->eop.rows[i];
        json_array_append_new(eop, json_pack("[fffff]", row->mjd, row->tai_utc_s, row->ut1_utc_s,
                                             row->x_pole_rad, row->y_pole_rad));
    }
    return json_pack("{so so so so so so sO}", "name", rv_json_text(e->name), "stations", stations,
                     "sources", sources, "modes", modes, "scans", scans, "eop", eop, "notes",
                     notes);
}

rv_status probe_experiment(const char *kind, const char *path, json_t **facts, rv_error *err)
{
    rv_difx_job job = {0};
    rv_experiment *e = &job.experiment;
    rv_notes notes = {.kept = json_array()};
    rv_status st = strcmp(kind, "vex") == 0     ? rv_vex_read(e, path, &notes, err)
                   : strcmp(kind, "setup") == 0 ? rv_setup_read(e, path, &notes, err)
                   : strcmp(kind, "calc") == 0  ? rv_calc_read(&job, path, err)
                                                : rv_eop_read(&e->eop, path, err);
    if (st == RV_OK)
        *facts = describe(e, notes.kept);
    json_decref(notes.kept);
    rv_difx_job_free(&job);
    return st;
}

rv_status probe_im(char **argv, json_t **facts, rv_error *err)
{
    rv_when first, last;
    RV_TRY(rv_parse_when("FIRST", argv[3], &first, err));
    RV_TRY(rv_parse_when("LAST", argv[4], &last, err));
    rv_im *im;
    rv_delay_track track = {0};
    rv_status st = rv_im_read(&im, argv[0], err);
    if (st == RV_OK)
        st = rv_im_track(im, argv[1], argv[2], first.instant, last.instant, &track, err);
    *facts = json_array();
    for (int i = 0; i < track.n_polys; i++) {
        const rv_delay_poly *poly = &track.polys[i];
        json_t *terms = json_array();
        for (int n = 0; n < RV_N_POLY_QUANTITIES * RV_MAX_POLY_TERMS; n++)
            json_array_append_new(
                terms, json_real(poly->terms[n / RV_MAX_POLY_TERMS][n % RV_MAX_POLY_TERMS]));
        json_array_append_new(*facts, json_pack("{so sf so}", "start", utc(poly->start), "length_s",
                                                poly->length_s, "terms", terms));
    }
    free(track.polys);
    rv_im_free(im);
    return st;
}
