#include "obs/piece.h"

#include "base/arith.h"

#include <stdlib.h>
#include <string.h>

/* Part `index` of `n_parts`. The first few are longer by one. */
static rv_span part_of(int64_t count, int64_t index, int64_t n_parts)
{
    assert(n_parts > 0);
    int64_t each = count / n_parts, n_longer = count % n_parts;
    return (rv_span){index * each + RV_MIN(index, n_longer),
                     (index + 1) * each + RV_MIN(index + 1, n_longer)};
}

/* Shards lie on a grid of times by bands: the one whose largest is smallest, and of those the one
 * with the fewest idle shards, and then with the fewest cuts between bands. */
void rv_piece_place_shard(rv_piece_place *p, bool cuts_bands)
{
    int64_t across = 1, down = 0, least_load = INT64_MAX;
    int64_t most_across = cuts_bands ? RV_MIN(p->job_bands, p->n_shards) : 1;
    for (int64_t n_across = 1; n_across <= most_across; n_across++) {
        int64_t n_down = RV_MIN(p->n_shards / n_across, p->job_integrations);
        int64_t load =
            rv_ceil_div(p->job_integrations, n_down) * rv_ceil_div(p->job_bands, n_across);
        if (load < least_load || (load == least_load && n_across * n_down > across * down)) {
            least_load = load;
            across = n_across;
            down = n_down;
        }
    }
    bool has_work = p->shard < across * down;
    p->integrations =
        has_work ? part_of(p->job_integrations, p->shard / across, down) : (rv_span){0};
    p->bands = has_work ? part_of(p->job_bands, p->shard % across, across) : (rv_span){0};
}

static json_t *place_json(const rv_piece_place *p)
{
    return json_pack("{si s[II] s[II] sI sI si si}", "version", RV_PIECE_VERSION, "integrations",
                     (json_int_t)p->integrations.first, (json_int_t)p->integrations.end, "bands",
                     (json_int_t)p->bands.first, (json_int_t)p->bands.end, "job_integrations",
                     (json_int_t)p->job_integrations, "job_bands", (json_int_t)p->job_bands,
                     "shard", p->shard, "n_shards", p->n_shards);
}

static bool lies_within(rv_span span, int64_t count)
{
    return span.first >= 0 && span.first < span.end && span.end <= count;
}

rv_status rv_piece_read_place(rv_piece_place *p, const json_t *record, const char *path,
                              rv_error *err)
{
    json_t *piece = json_object_get(record, "piece");
    json_int_t n[6] = {0};
    if (!piece)
        return rv_fail(err, RV_INPUT,
                       "%s: it is not a piece of a job. Give what 'revis correlate' wrote with "
                       "--shard or --split.",
                       path);
    if (json_integer_value(json_object_get(piece, "version")) > RV_PIECE_VERSION)
        return rv_fail(err, RV_INPUT, "%s: a later revis wrote this piece. Use that one.", path);
    bool is_whole = json_unpack(piece, "{s[II] s[II] sI sI si si}", "integrations", &n[0], &n[1],
                                "bands", &n[2], &n[3], "job_integrations", &n[4], "job_bands",
                                &n[5], "shard", &p->shard, "n_shards", &p->n_shards) == 0;
    p->integrations = (rv_span){n[0], n[1]};
    p->bands = (rv_span){n[2], n[3]};
    p->job_integrations = n[4];
    p->job_bands = n[5];
    if (!is_whole || !lies_within(p->integrations, n[4]) || !lies_within(p->bands, n[5]))
        return rv_fail(err, RV_INPUT, "%s: the record of its place is damaged. Make it again.",
                       path);
    return RV_OK;
}

/* The part of `wanted` that lies in `count` things from `first`, counted from there. */
static rv_span overlap(rv_span wanted, int64_t first, int64_t count)
{
    return (rv_span){RV_MAX(wanted.first - first, 0), RV_MIN(wanted.end - first, count)};
}

static bool cut_steps(rv_axes *axes, const rv_axes *whole, rv_span integrations)
{
    axes->n_step_runs = 0;
    if (!(axes->steps = calloc((size_t)whole->n_step_runs, sizeof *axes->steps)))
        return false;
    int64_t first = 0;
    for (const rv_span *run = whole->steps; run < whole->steps + whole->n_step_runs; run++) {
        rv_span part = overlap(integrations, first, run->end - run->first);
        if (part.first < part.end)
            axes->steps[axes->n_step_runs++] =
                (rv_span){run->first + part.first, run->first + part.end};
        first += run->end - run->first;
    }
    return true;
}

/* It keeps all the job's targets, so that they have the same numbers in every piece. */
static bool cut_scans(rv_vlbi_axes *vlbi, const rv_axes *whole, rv_span integrations)
{
    const rv_axes_scan *first = rv_axes_scan_of(whole, integrations.first);
    *vlbi = *whole->vlbi;
    vlbi->n_scans = (int)(rv_axes_scan_of(whole, integrations.end - 1) - first) + 1;
    vlbi->n_earlier_scans = (int)(first - whole->vlbi->scans);
    if (!(vlbi->scans = calloc((size_t)vlbi->n_scans, sizeof *vlbi->scans)))
        return false;
    for (int i = 0; i < vlbi->n_scans; i++) {
        rv_span part = overlap(integrations, first[i].first_integration, first[i].n_integrations);
        vlbi->scans[i] = first[i];
        vlbi->scans[i].n_skipped = part.first;
        vlbi->scans[i].first_integration += part.first - integrations.first;
        vlbi->scans[i].n_integrations = part.end - part.first;
    }
    return true;
}

rv_status rv_piece_init(rv_piece *piece, const rv_output *whole, const char *path,
                        rv_span integrations, rv_span bands, const rv_piece_place *place,
                        rv_error *err)
{
    rv_axes *axes = &piece->axes;
    rv_output *output = &piece->output;
    *piece = (rv_piece){*whole, *whole->axes, .record = json_copy((json_t *)whole->provenance)};
    axes->steps = NULL;
    axes->n_integrations = integrations.end - integrations.first;
    axes->bands += bands.first;
    axes->n_bands = (int)(bands.end - bands.first);
    axes->vlbi = axes->vlbi ? &piece->vlbi : NULL;
    output->path = path;
    output->axes = axes;
    output->provenance = piece->record;
    output->tile_integrations = (int)RV_MIN(whole->tile_integrations, axes->n_integrations);
    output->whole = place ? whole : NULL;
    output->first_integration = place ? integrations.first : 0;
    output->first_band = (int)bands.first;
    bool ready = path && piece->record &&
                 (!place || json_object_set_new(piece->record, "piece", place_json(place)) == 0) &&
                 (axes->vlbi ? cut_scans(&piece->vlbi, whole->axes, integrations)
                             : cut_steps(axes, whole->axes, integrations));
    return ready ? RV_OK : rv_out_of_memory(err);
}

void rv_piece_free(rv_piece *piece)
{
    free(piece->axes.steps);
    free(piece->vlbi.scans);
    json_decref(piece->record);
}
