#include "vlbi/tone_files.h"

#include "base/arith.h"
#include "base/outfile.h"
#include "base/text.h"
#include "formats/difx/pcal.h"
#include "vlbi/bands.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* An integration whose lines wait for some of its bands, or for an earlier one's. */
typedef struct waiting {
    struct waiting *next;
    int64_t integration;
    int n_bands;
    rv_tone tones[]; /* [band][input][tone] */
} waiting;

typedef struct {
    rv_sink base;
    rv_sink *inner;
    const rv_vlbi_plan *plan;
    char *paths[RV_MAX_VLBI_STATIONS]; /* [antenna]; NULL for one without tones */
    rv_outfile *files[RV_MAX_VLBI_STATIONS];

    pthread_mutex_t lock; /* of what follows */
    int64_t sizes[RV_MAX_VLBI_STATIONS], n_written;
    waiting *waiting; /* by rising integration */
} tone_sink;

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

static char *path_of(const rv_vlbi_plan *plan, const char *beside, int antenna)
{
    return rv_pcal_path(beside, rv_axes_start(&plan->axes, 0), plan->obs.antennas[antenna].name);
}

json_t *rv_tone_file_names(const rv_vlbi_plan *plan)
{
    json_t *names = json_array();
    for (int a = 0; a < plan->obs.n_antennas; a++) {
        char *name = has_tones(plan, a) ? path_of(plan, "", a) : NULL;
        if (name)
            json_array_append_new(names, json_string(name));
        free(name);
    }
    return names;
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

static rv_status append(tone_sink *t, int antenna, draft *d, rv_error *err)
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

static rv_status open_files(rv_sink *base, rv_error *err)
{
    tone_sink *t = (tone_sink *)base;
    const rv_vlbi_plan *plan = t->plan;
    RV_TRY(t->inner->ops->open(t->inner, err));
    for (int a = 0; a < plan->obs.n_antennas; a++) {
        draft d;
        if (!t->paths[a])
            continue;
        RV_TRY(rv_outfile_open(&t->files[a], t->paths[a], base->output->overwrite, err));
        if (!start_draft(&d))
            return rv_out_of_memory(err);
        rv_pcal_put_header(d.stream, rv_axes_start(&plan->axes, 0), plan->obs.antennas[a].name);
        RV_TRY(append(t, a, &d, err));
    }
    return RV_OK;
}

/* The tones of a feed's channel and their number, or NULL if it is not correlated. */
static const rv_tone *tones_of(const tone_sink *t, const rv_feed *feed, const rv_recorded_band *c,
                               int *count)
{
    const rv_vlbi_plan *plan = t->plan;
    int band = rv_vlbi_band_of(plan, feed, c);
    *count = 0;
    if (band < 0)
        return NULL;
    const rv_tone *tones = t->waiting->tones + (size_t)band * band_tones(plan) +
                           (size_t)(rv_vlbi_input_of(plan, feed, c) * plan->vlbi.max_tones);
    while (*count < plan->vlbi.max_tones && tones[*count].hz != 0)
        ++*count;
    return tones;
}

/* Datastreams are numbered through the scan. One without data has no line. */
static rv_status add_line(tone_sink *t, const rv_feed *feed, int number, int64_t integration,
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

/* Called under the lock. */
static rv_status take_tones(tone_sink *t, const rv_tile *tile, rv_error *err)
{
    const rv_vlbi_plan *plan = t->plan;
    size_t band_bytes = band_tones(plan) * sizeof(rv_tone);
    waiting **link = &t->waiting, *w;
    while (*link && (*link)->integration < tile->first_integration)
        link = &(*link)->next;
    if (!*link || (*link)->integration != tile->first_integration) {
        if (!(w = malloc(sizeof *w + (size_t)plan->axes.n_bands * band_bytes)))
            return rv_out_of_memory(err);
        *w = (waiting){*link, tile->first_integration, 0};
        *link = w;
    }
    memcpy((*link)->tones + (size_t)(tile->first_chan / plan->axes.n_chans) * band_tones(plan),
           tile->tones, (size_t)plan->tile_bands * band_bytes);
    (*link)->n_bands += plan->tile_bands;

    while ((w = t->waiting) && w->integration == t->n_written && w->n_bands == plan->axes.n_bands) {
        int64_t integration = t->base.output->first_integration + t->n_written++;
        const rv_vlbi_scan *scan =
            &plan->scans[rv_axes_scan_of(&plan->axes, integration) - plan->vlbi.scans];
        for (int i = 0; i < scan->n_feeds; i++)
            RV_TRY(add_line(t, &scan->feeds[i], i, integration, err));
        t->waiting = w->next;
        free(w);
    }
    return RV_OK;
}

static rv_status write_tile(rv_sink *base, const rv_tile *tile, rv_error *err)
{
    tone_sink *t = (tone_sink *)base;
    pthread_mutex_lock(&t->lock);
    rv_status st = take_tones(t, tile, err);
    pthread_mutex_unlock(&t->lock);
    return st == RV_OK ? t->inner->ops->write(t->inner, tile, err) : st;
}

/* The visibilities get their name last, so that they vouch for the rest. */
static rv_status commit(rv_sink *base, const rv_tally *tally, rv_error *err)
{
    tone_sink *t = (tone_sink *)base;
    for (int a = 0; a < RV_MAX_VLBI_STATIONS; a++)
        if (t->files[a])
            RV_TRY(rv_outfile_commit(&t->files[a], 1, err));
    return t->inner->ops->commit(t->inner, tally, err);
}

static void free_sink(rv_sink *base)
{
    tone_sink *t = (tone_sink *)base;
    for (int a = 0; a < RV_MAX_VLBI_STATIONS; a++) {
        rv_outfile_free(t->files[a]);
        free(t->paths[a]);
    }
    for (waiting *w = t->waiting, *next; w; w = next) {
        next = w->next;
        free(w);
    }
    rv_sink_free(t->inner);
    free(t);
}

static rv_status claim_files(tone_sink *t, rv_error *err)
{
    const rv_output *output = t->base.output;
    for (int a = 0; a < t->plan->obs.n_antennas; a++) {
        if (!has_tones(t->plan, a))
            continue;
        char *path = t->paths[a] = path_of(t->plan, output->path, a);
        if (path && output->whole) {
            t->paths[a] = rv_format("%s.%s", output->path, rv_base_name(path));
            free(path);
        }
        RV_TRY(t->paths[a] ? rv_sink_claim(&t->base, t->paths[a], err) : rv_out_of_memory(err));
    }
    return RV_OK;
}

rv_status rv_tone_sink_plan(const void *context, rv_sink **out, const rv_output *output,
                            rv_notes *notes, rv_error *err)
{
    static const rv_sink_ops ops = {open_files, write_tile, commit, free_sink};
    const rv_vlbi_plan *plan = context;
    RV_TRY(plan->format->plan(out, output, notes, err));
    if (plan->vlbi.max_tones == 0)
        return RV_OK;
    rv_sink *inner = *out;
    size_t bytes =
        (size_t)inner->layout.n_rows * (size_t)inner->layout.row_products * sizeof(rv_product);
    tone_sink *t = malloc(sizeof *t);
    if (!t)
        return rv_out_of_memory(err);
    *t = (tone_sink){*inner, inner, plan, .lock = PTHREAD_MUTEX_INITIALIZER};
    *out = &t->base;
    t->base.ops = &ops;
    json_incref(t->base.paths);
    json_incref(t->base.exact_paths);
    if (!(t->base.layout.products = malloc(bytes)))
        return rv_out_of_memory(err);
    memcpy(t->base.layout.products, inner->layout.products, bytes);
    return claim_files(t, err);
}
