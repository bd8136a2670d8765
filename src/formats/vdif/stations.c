#include "formats/vdif/recording.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/text.h"
#include "obs/piece_name.h"

#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct {
    const rv_vdif_part *first; /* its first file */
    rv_vdif_range extent;
    char label[36];
} station;

typedef struct {
    station *list;
    int count;
} station_list;

/* Whether some thread is in both files at one time. */
static bool clash(const rv_vdif_file *a, const rv_vdif_file *b)
{
    for (size_t i = 0, j = 0; i < a->n_threads && j < b->n_threads;) {
        const rv_vdif_thread_facts *x = &a->threads[i], *y = &b->threads[j];
        if (x->id == y->id && rv_vdif_overlap(x->extent, y->extent))
            return true;
        i += x->id <= y->id;
        j += y->id <= x->id;
    }
    return false;
}

/* Without a CODE, a file adds to a station if it has the same id, and other times or threads. */
static bool belongs_to(const rv_vdif_part *part, const station *s)
{
    const rv_vdif_file *a = &part->scanned, *b = &s->first->scanned;
    if (*part->input->code || *s->first->input->code)
        return strcasecmp(part->input->code, s->first->input->code) == 0;
    if (rv_vdif_station(&a->stream.model) != rv_vdif_station(&b->stream.model) ||
        a->layout.n_samples != b->layout.n_samples)
        return false;
    if (!rv_vdif_overlap(a->extent, s->extent))
        return true;
    for (const rv_vdif_part *other = s->first; other < part; other++)
        if (other->station == s->first->station && clash(a, &other->scanned))
            return false;
    return true;
}

static rv_status group_parts(rv_vdif_recording *rec, station_list *stations, rv_notes *notes,
                             rv_error *err)
{
    bool joined = false;
    for (rv_vdif_part *part = rec->parts; part < rec->parts + rec->n_parts; part++) {
        part->station = 0;
        while (part->station < stations->count && !belongs_to(part, &stations->list[part->station]))
            part->station++;
        if (part->station == stations->count) {
            if (!rv_grow(&stations->list, (size_t)stations->count, sizeof *stations->list))
                return rv_out_of_memory(err);
            stations->list[stations->count++] = (station){part, part->scanned.extent, ""};
        }
        station *s = &stations->list[part->station];
        s->extent = rv_vdif_hull(s->extent, part->scanned.extent);
        if (part->scanned.layout.n_samples != s->first->scanned.layout.n_samples)
            return rv_fail(err, RV_INPUT,
                           "%s and %s: files of one station must have frames of one length. Give "
                           "them different codes.",
                           s->first->input->path, part->input->path);
        if (part != s->first && !*part->input->code && !joined) {
            joined = true;
            rv_note(notes, RV_NOTE,
                    "%s and %s have the same station id and different times or threads, so such "
                    "files are taken as one station. Write CODE=FILE to say otherwise.",
                    s->first->input->path, part->input->path);
        }
    }
    return RV_OK;
}

/* The CODE, or the station's two letters, or the file's name without its extension. */
static void label_station(station_list *stations, int index)
{
    station *s = &stations->list[index];
    int id = rv_vdif_station(&s->first->scanned.stream.model);
    bool lettered = isalpha(id >> 8) && isalnum(id & 255);
    for (int other = 0; other < stations->count; other++)
        lettered &= other == index || *stations->list[other].first->input->code ||
                    rv_vdif_station(&stations->list[other].first->scanned.stream.model) != id;

    const char *name = rv_base_name(s->first->input->path);
    int stem = (int)(rv_find_extension(name) - name);
    if (*s->first->input->code)
        snprintf(s->label, sizeof s->label, "%s", s->first->input->code);
    else if (lettered)
        snprintf(s->label, sizeof s->label, "%c%c", id >> 8, id & 255);
    else
        snprintf(s->label, sizeof s->label, "%.*s", RV_MIN(stem, 24), name);

    for (char *c = s->label; *c; c++)
        if (!isalnum((unsigned char)*c) && *c != '-' && *c != '.')
            *c = '_';
    for (int other = 0; other < index; other++)
        if (strcasecmp(stations->list[other].label, s->label) == 0)
            rv_append(s->label, sizeof s->label, "#%d", index);
}

/* Marks, in `antenna_of`, the threads that the station has frames of. */
static void mark_threads(const rv_vdif_recording *rec, int station_index, int *antenna_of)
{
    for (const rv_vdif_part *part = rec->parts; part < rec->parts + rec->n_parts; part++)
        for (size_t t = 0; part->station == station_index && t < part->scanned.n_threads; t++)
            antenna_of[part->scanned.threads[t].id] |= part->scanned.threads[t].n_frames > 0;
}

static rv_status link_threads(rv_vdif_recording *rec, rv_vdif_part *part, const int *antenna_of,
                              rv_error *err)
{
    part->antennas = calloc(part->scanned.n_threads, sizeof *part->antennas);
    if (!part->antennas)
        return rv_out_of_memory(err);
    for (size_t t = 0; t < part->scanned.n_threads; t++) {
        const rv_vdif_thread_facts *thread = &part->scanned.threads[t];
        int a = part->antennas[t] = thread->n_frames > 0 ? antenna_of[thread->id] : -1;
        if (a >= 0)
            rec->antennas[a].extent = rv_vdif_hull(rec->antennas[a].extent, thread->extent);
    }
    return RV_OK;
}

static rv_status add_antennas(rv_vdif_recording *rec, const station *s, int index, rv_error *err)
{
    int antenna_of[RV_VDIF_THREADS] = {0};
    mark_threads(rec, index, antenna_of);
    for (int thread = 0; thread < RV_VDIF_THREADS; thread++) {
        if (!antenna_of[thread])
            continue;
        if (rec->n_antennas == RV_MAX_INPUTS)
            return rv_fail(err, RV_INPUT, "%s: more than %d threads in all. Give fewer files.",
                           s->first->input->path, RV_MAX_INPUTS);
        if (!rv_grow(&rec->antennas, (size_t)rec->n_antennas, sizeof *rec->antennas))
            return rv_out_of_memory(err);
        antenna_of[thread] = rec->n_antennas;
        rec->antennas[rec->n_antennas++] = (rv_vdif_antenna){
            index, thread, s->first->scanned.layout.n_samples, .extent = {INT64_MAX, INT64_MIN}};
    }
    for (rv_vdif_part *part = rec->parts; part < rec->parts + rec->n_parts; part++)
        if (part->station == index)
            RV_TRY(link_threads(rec, part, antenna_of, err));
    return RV_OK;
}

static rv_status apply_shift(rv_vdif_recording *rec, const station_list *stations,
                             const rv_time_shift *shift, rv_error *err)
{
    assert(stations->list); /* a recording has at least one file */
    bool matched = false;
    for (int a = 0; a < rec->n_antennas; a++) {
        rv_vdif_antenna *antenna = &rec->antennas[a];
        if (strcasecmp(shift->name, rec->base.obs.antennas[a].name) == 0 ||
            strcasecmp(shift->name, stations->list[antenna->station].label) == 0) {
            antenna->shift_s += shift->seconds;
            matched = true;
        }
    }
    if (!matched)
        return rv_fail(err, RV_USAGE,
                       "--time-shift '%s': no station or antenna has this name. The first are %s "
                       "and %s; revis inspect lists them all.",
                       shift->name, stations->list[0].label, rec->base.obs.antennas[0].name);
    return RV_OK;
}

static rv_status name_antennas(rv_vdif_recording *rec, station_list *stations,
                               const rv_source_options *options, int n_bands, rv_error *err)
{
    rv_obs *obs = &rec->base.obs;
    for (int s = 0; s < stations->count; s++) {
        RV_TRY(add_antennas(rec, &stations->list[s], s, err));
        label_station(stations, s);
    }
    RV_TRY(rv_obs_init(obs, rec->n_antennas, 1, n_bands, err));
    for (int a = 0; a < rec->n_antennas; a++)
        snprintf(obs->antennas[a].name, sizeof obs->antennas[a].name, "%s-%d",
                 stations->list[rec->antennas[a].station].label, rec->antennas[a].thread);
    for (int i = 0; i < options->n_shifts; i++)
        RV_TRY(apply_shift(rec, stations, &options->shifts[i], err));
    return RV_OK;
}

rv_status rv_vdif_find_antennas(rv_vdif_recording *rec, const rv_source_options *options,
                                int n_bands, rv_notes *notes, rv_error *err)
{
    station_list stations = {0};
    rv_status st = group_parts(rec, &stations, notes, err);
    if (st == RV_OK)
        st = name_antennas(rec, &stations, options, n_bands, err);
    free(stations.list);
    return st;
}
