#include "vlbi/tone_files.h"

#include "base/arith.h"
#include "formats/difx/pcal.h"
#include "vlbi/bands.h"

#include <stdlib.h>
#include <string.h>

static bool has_tones(const rv_vlbi_plan *plan, int antenna)
{
    for (const rv_vlbi_scan *scan = plan->scans; scan < plan->scans + plan->n_scans; scan++)
        for (const rv_feed *f = scan->feeds; f < scan->feeds + scan->n_feeds; f++)
            for (int i = 0; plan->antenna_of[f->station] == antenna && i < f->setup->n_channels;
                 i++)
                if (f->setup->channels[i].tone_spacing_hz > 0)
                    return plan->vlbi.max_tones > 0;
    return false;
}

static char *path_of(const rv_vlbi_plan *plan, int antenna)
{
    return rv_pcal_path(plan->output.path, rv_axes_start(&plan->axes, 0),
                        plan->obs.antennas[antenna].name);
}

rv_status rv_tone_files_claim(const rv_vlbi_plan *plan, rv_error *err)
{
    for (int a = 0; a < plan->obs.n_antennas; a++) {
        if (!has_tones(plan, a))
            continue;
        char *path = path_of(plan, a);
        rv_status st = path ? rv_sink_claim(plan->sink, path, err) : rv_out_of_memory(err);
        free(path);
        RV_TRY(st);
    }
    return RV_OK;
}

static size_t band_tones(const rv_vlbi_plan *plan)
{
    return (size_t)rv_axes_n_inputs(&plan->axes) * (size_t)plan->vlbi.max_tones;
}

/* Text on its way to a file. It must not move. */
typedef struct {
    FILE *stream;
    char *bytes;
    size_t size;
} draft;

static bool start_draft(draft *d)
{
    d->stream = open_memstream(&d->bytes, &d->size);
    return d->stream;
}

static rv_status append(rv_tone_files *t, int antenna, draft *d, rv_error *err)
{
    bool is_whole = !ferror(d->stream);
    rv_status st =
        fclose(d->stream) == 0 && is_whole
            ? rv_outfile_write(t->files[antenna], d->bytes, d->size, t->sizes[antenna], err)
            : rv_out_of_memory(err);
    t->sizes[antenna] += (int64_t)d->size;
    free(d->bytes);
    return st;
}

rv_status rv_tone_files_open(rv_tone_files *t, const rv_vlbi_plan *plan, rv_error *err)
{
    *t = (rv_tone_files){
        plan, .tones = calloc((size_t)plan->axes.n_bands * band_tones(plan) + 1, sizeof *t->tones)};
    if (!t->tones)
        return rv_out_of_memory(err);
    for (int a = 0; a < plan->obs.n_antennas; a++) {
        if (!has_tones(plan, a))
            continue;
        char *path = path_of(plan, a);
        rv_status st = path ? rv_outfile_open(&t->files[a], path, plan->output.overwrite, err)
                            : rv_out_of_memory(err);
        free(path);
        RV_TRY(st);
        draft d;
        if (!start_draft(&d))
            return rv_out_of_memory(err);
        rv_pcal_put_header(d.stream, rv_axes_start(&plan->axes, 0), plan->obs.antennas[a].name);
        RV_TRY(append(t, a, &d, err));
    }
    return RV_OK;
}

/* The tones of a feed's channel and their number, or NULL if it is not correlated. */
static const rv_tone *tones_of(const rv_tone_files *t, const rv_feed *feed,
                               const rv_recorded_band *c, int *count)
{
    const rv_vlbi_plan *plan = t->plan;
    int band = rv_vlbi_band_of(plan, feed, c);
    *count = 0;
    if (band < 0)
        return NULL;
    const rv_tone *tones = t->tones + (size_t)band * band_tones(plan) +
                           (size_t)(rv_vlbi_input_of(plan, feed, c) * plan->vlbi.max_tones);
    while (*count < plan->vlbi.max_tones && tones[*count].hz != 0)
        ++*count;
    return tones;
}

/* Datastreams are numbered through the scan. One without data has no line. */
static rv_status add_line(rv_tone_files *t, const rv_feed *feed, int number, int64_t integration,
                          rv_error *err)
{
    const rv_vlbi_plan *plan = t->plan;
    const rv_recorded_band *first = feed->setup->channels, *end = first + feed->setup->n_channels;
    int n_bands = 0, n_slots = 0, count, antenna = plan->antenna_of[feed->station];
    for (const rv_recorded_band *c = first; c < end; c++) {
        n_bands += tones_of(t, feed, c, &count) != NULL;
        n_slots = RV_MAX(n_slots, count);
    }
    draft d;
    if (n_slots == 0)
        return RV_OK;
    if (!start_draft(&d))
        return rv_out_of_memory(err);
    rv_pcal_start_line(d.stream, plan->obs.antennas[antenna].name,
                       rv_axes_middle(&plan->axes, integration), rv_axes_integration_s(&plan->axes),
                       number, n_bands, n_slots);
    for (const rv_recorded_band *c = first; c < end; c++) {
        const rv_tone *tones = tones_of(t, feed, c, &count);
        if (tones)
            rv_pcal_put_band(d.stream, tones, count, n_slots, rv_band_pol(c), c->is_lower);
    }
    fputc('\n', d.stream);
    return append(t, antenna, &d, err);
}

rv_status rv_tone_files_add(rv_tone_files *t, const rv_open_scan *scan, const rv_tile *tile,
                            rv_error *err)
{
    const rv_vlbi_plan *plan = t->plan;
    int band = tile->first_chan / plan->axes.n_chans;
    memcpy(t->tones + (size_t)band * band_tones(plan), tile->tones,
           (size_t)plan->tile_bands * band_tones(plan) * sizeof *t->tones);
    for (int i = 0; band + plan->tile_bands == plan->axes.n_bands && i < scan->scan->n_feeds; i++)
        RV_TRY(add_line(t, &scan->scan->feeds[i], i, tile->first_integration, err));
    return RV_OK;
}

rv_status rv_tone_files_commit(rv_tone_files *t, rv_error *err)
{
    rv_outfile *files[RV_MAX_VLBI_STATIONS];
    int count = 0;
    for (int a = 0; a < RV_MAX_VLBI_STATIONS; a++)
        if (t->files[a])
            files[count++] = t->files[a];
    return count > 0 ? rv_outfile_commit(files, count, err) : RV_OK;
}

void rv_tone_files_free(rv_tone_files *t)
{
    for (int a = 0; a < RV_MAX_VLBI_STATIONS; a++)
        rv_outfile_free(t->files[a]);
    free(t->tones);
}
