#include "pipeline/division.h"

#include "base/arith.h"
#include "base/text.h"
#include "pipeline/resume.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static int64_t length_of(rv_span span)
{
    return span.end - span.first;
}

/* A source whose bands are interleaved would have to be read by every shard of a time. */
static int64_t most_band_parts(const rv_division *d)
{
    const rv_axes *axes = d->whole->axes;
    return axes->vlbi || axes->obs->bands_interleaved || d->format->joins_only_in_time
               ? 1
               : axes->n_bands;
}

static bool splits(const rv_division *d)
{
    return d->options->split_s > 0 && !d->options->source.url; /* live input rolls by itself */
}

static rv_status count_pieces(rv_division *d, rv_notes *notes, rv_error *err)
{
    int64_t n_integrations = length_of(d->shard.integrations);
    double step_s = rv_axes_integration_s(d->whole->axes), split_s = d->options->split_s;
    double wanted = splits(d) ? fmax(round(split_s / step_s), 1) : INFINITY;
    if (splits(d) && fabs(wanted * step_s - split_s) > RV_RESOLUTION_TOLERANCE * split_s)
        rv_note(notes, RV_NOTE, "--split %s is rounded to whole integrations: %s.",
                rv_quantity_label(split_s, RV_SECONDS).text,
                rv_quantity_label(wanted * step_s, RV_SECONDS).text);
    d->piece_integrations =
        wanted < (double)n_integrations ? (int64_t)wanted : RV_MAX(n_integrations, 1);
    d->n_pieces = rv_ceil_div(n_integrations, d->piece_integrations);
    if (d->n_pieces > RV_MAX_PIECES)
        return rv_fail(err, RV_USAGE,
                       "--split %s: that makes %" PRId64
                       " pieces, and the limit is %d. Give a longer one.",
                       rv_quantity_label(split_s, RV_SECONDS).text, d->n_pieces, RV_MAX_PIECES);
    return RV_OK;
}

static char *piece_path(const rv_division *d, int64_t number)
{
    rv_label mark = rv_piece_mark_label(
        (rv_piece_mark){d->options->shard, d->options->n_shards, splits(d) ? number : -1});
    return *mark.text ? rv_piece_path(d->whole->path, rv_format_is_folder(d->format), mark.text)
                      : rv_format("%s", d->whole->path);
}

/* An idle shard plans a piece that it will not write, to have a layout. */
rv_status rv_division_plan_piece(const rv_division *d, int64_t number, rv_planned_piece *p,
                                 rv_notes *notes, rv_error *err)
{
    rv_piece_place place = d->shard;
    place.integrations.first += number * d->piece_integrations;
    place.integrations.end =
        RV_MIN(place.integrations.first + d->piece_integrations, place.integrations.end);
    if (d->n_pieces == 0) {
        place.integrations = (rv_span){0, 1};
        place.bands = (rv_span){0, place.job_bands};
    }
    *p = (rv_planned_piece){.path = piece_path(d, number)};
    RV_TRY(rv_piece_init(&p->piece, d->whole, p->path, place.integrations, place.bands,
                         splits(d) || d->options->n_shards ? &place : NULL, err));
    p->piece.output.overwrite |= d->options->resumes || d->n_pieces == 0; /* resume.c decides */
    return d->plan_sink(d->context, &p->sink, &p->piece.output, notes, err);
}

void rv_planned_piece_free(rv_planned_piece *p)
{
    rv_sink_free(p->sink);
    rv_piece_free(&p->piece);
    free(p->path);
}

static rv_status add_piece(rv_division *d, const rv_planned_piece *p, rv_error *err)
{
    rv_standing standing = {0};
    if (d->options->resumes)
        RV_TRY(rv_resume_look(&standing, p->sink, d->options->overwrite, err));
    d->done += standing.done * (double)p->piece.axes.n_integrations /
               (double)length_of(d->shard.integrations);
    d->bytes += p->sink->bytes;
    if (d->n_pieces == 1)
        d->paths = json_incref(p->sink->paths); /* which grow, with live input */
    else if (json_array_extend(d->paths, p->sink->paths) != 0)
        return rv_out_of_memory(err);
    return RV_OK;
}

rv_status rv_division_plan(rv_division *d, rv_notes *notes, rv_error *err)
{
    const rv_axes *axes = d->whole->axes;
    d->shard = (rv_piece_place){.job_integrations = axes->n_integrations,
                                .job_bands = axes->n_bands,
                                .shard = d->options->shard,
                                .n_shards = RV_MAX(d->options->n_shards, 1)};
    rv_piece_place_shard(&d->shard, most_band_parts(d) > 1);
    RV_TRY(count_pieces(d, notes, err));
    RV_TRY(rv_division_plan_piece(d, 0, &d->first, notes, err));
    d->memory_bytes = d->first.sink->memory_bytes;
    if (d->options->resumes) {
        rv_spool spool = rv_spool_of(d->first.sink);
        d->memory_bytes += (double)rv_spool_tile_bytes(&spool);
    }
    d->paths = d->n_pieces == 1 ? NULL : json_array();
    if (d->n_pieces == 0)
        rv_note(notes, RV_NOTE, "shard %d has nothing to do, as the job does not divide into %d.",
                d->shard.shard, d->shard.n_shards);
    else
        RV_TRY(add_piece(d, &d->first, err));
    for (int64_t number = 1; number < d->n_pieces; number++) {
        rv_planned_piece p;
        rv_status st = rv_division_plan_piece(d, number, &p, &(rv_notes){0}, err);
        if (st == RV_OK)
            st = add_piece(d, &p, err);
        rv_planned_piece_free(&p);
        RV_TRY(st);
    }
    if (d->done > 0)
        rv_note(notes, RV_NOTE, "resuming, with %.0f%% done.", floor(100 * d->done + 1e-6));
    return RV_OK;
}

double rv_division_share(const rv_division *d)
{
    return (double)length_of(d->shard.integrations) / (double)d->shard.job_integrations *
           (double)length_of(d->shard.bands) / (double)d->shard.job_bands;
}

static json_t *band_ids(const rv_axes *axes, rv_span bands)
{
    json_t *ids = json_array();
    for (int64_t b = bands.first; b < bands.end; b++)
        json_array_append_new(ids, json_integer(axes->obs->bands[axes->bands[b]].id));
    return ids;
}

json_t *rv_division_json(const rv_division *d)
{
    const rv_axes *axes = d->whole->axes;
    const rv_piece_place *shard = &d->shard;
    json_t *antennas = json_array();
    for (int a = 0; a < axes->n_antennas; a++)
        json_array_append_new(antennas, rv_json_text(rv_axes_antenna(axes, a)->name));
    json_t *facts =
        json_pack("{ss ss sI sf sI si si so so si si sf si si ss sO sI}", "input_format",
                  axes->obs->format, "start_utc", rv_instant_label(rv_axes_start(axes, 0)).text,
                  "n_integrations", (json_int_t)axes->n_integrations, "time_res_s",
                  rv_axes_integration_s(axes), "n_spectra", (json_int_t)axes->n_spectra,
                  "n_antennas", axes->n_antennas, "n_inputs", rv_axes_n_inputs(axes), "antennas",
                  antennas, "band_ids", band_ids(axes, (rv_span){0, axes->n_bands}), "n_channels",
                  axes->n_bands * axes->n_chans, "average", axes->average, "freq_res_hz",
                  axes->average * axes->native_width_hz, "fft_samples", axes->spectrum_samples,
                  "n_taps", axes->n_taps, "output_format", d->format->name, "outputs", d->paths,
                  "output_bytes", (json_int_t)(d->n_pieces == 1 ? d->first.sink->bytes : d->bytes));
    if (!d->options->source.url)
        json_object_update_new(
            facts, json_pack("{sI s{si si sI sI so sI sf}}", "max_shards",
                             (json_int_t)axes->n_integrations * most_band_parts(d), "shard",
                             "index", shard->shard, "count", shard->n_shards, "first_integration",
                             (json_int_t)shard->integrations.first, "n_integrations",
                             (json_int_t)length_of(shard->integrations), "band_ids",
                             band_ids(axes, shard->bands), "n_pieces", (json_int_t)d->n_pieces,
                             "done_fraction", fmin(d->done, 1)));
    return facts;
}

void rv_division_free(rv_division *d)
{
    rv_planned_piece_free(&d->first);
    json_decref(d->paths);
}
