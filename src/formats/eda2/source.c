/* A block holds the files of a dump side by side, as a merged file would. */
#include "formats/eda2/antennas.h"
#include "formats/eda2/dump.h"
#include "formats/eda2/eda2.h"

#include "base/arith.h"
#include "base/text.h"
#include "formats/mwa/mwa.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { TILE_ANTENNAS = 16 };

static const double SPACING_HZ = 781250;
static const double PLACEHOLDER_UNIX_S = 946684800; /* the start of 2000 */

typedef struct {
    rv_source base;
    rv_eda2_dump dump;
    int n_tiles;                                 /* a merged file counts as one */
    size_t first_runs[RV_EDA2_MAX_ANTENNAS + 1]; /* of each, and last their number */
    int tile_groups;                             /* loss groups in each */
    bool is_used[RV_EDA2_MAX_ANTENNAS];          /* by tile */
    char remedy[160];
} eda2_source;

static size_t tile_row_bytes(const eda2_source *s)
{
    return (size_t)s->dump.file_antennas * (size_t)s->dump.n_pols * RV_EDA2_SAMPLE_BYTES;
}

static size_t row_bytes(const eda2_source *s)
{
    return (size_t)s->n_tiles * tile_row_bytes(s);
}

static rv_status eda2_select(rv_source *source, const bool *used, rv_error *err)
{
    (void)err;
    eda2_source *s = (eda2_source *)source;
    memset(s->is_used, 0, sizeof s->is_used);
    for (int a = 0; a < source->obs.n_antennas; a++)
        s->is_used[a / s->dump.file_antennas] |= used[a];
    return RV_OK;
}

/* One tile's rows are read after the block, and then put in their places. A merged file asks for
 * the same room, so that it is cut into the same slices and gives the same bits. */
static size_t eda2_block_bytes(const rv_source *source, int64_t n_samples)
{
    const eda2_source *s = (const eda2_source *)source;
    return (size_t)n_samples *
           (row_bytes(s) + tile_row_bytes(s) / (size_t)(s->n_tiles > 1 ? 1 : s->tile_groups));
}

/* The recorder leaves zeros for the packets that it missed, and noise is never zero in a whole
 * tile. */
static rv_status find_zero_fill(const eda2_source *s, int tile, const uint8_t *rows, rv_span steps,
                                rv_block *block, rv_error *err)
{
    static const uint8_t zeros[TILE_ANTENNAS * 2 * RV_EDA2_SAMPLE_BYTES];
    size_t step = tile_row_bytes(s), width = step / (size_t)s->tile_groups;
    for (int group = 0; s->dump.file_antennas % TILE_ANTENNAS == 0 && group < s->tile_groups;
         group++) {
        const uint8_t *at = rows + (size_t)group * width;
        for (int64_t t = steps.first; t < steps.end; t++, at += step) {
            rv_loss loss = {tile * s->tile_groups + group, 0, 1, RV_LOST_ZERO_FILLED, {t, t + 1}};
            if (memcmp(at, zeros, sizeof(uint64_t)) == 0 && memcmp(at, zeros, width) == 0)
                RV_TRY(rv_block_add_loss(block, loss, err));
        }
    }
    return RV_OK;
}

static rv_status lose(const eda2_source *s, int tile, uint8_t *rows, rv_span steps, rv_block *block,
                      rv_error *err)
{
    memset(rows + (size_t)steps.first * tile_row_bytes(s), 0,
           (size_t)(steps.end - steps.first) * tile_row_bytes(s));
    for (int group = 0; steps.first < steps.end && group < s->tile_groups; group++)
        RV_TRY(rv_block_add_loss(
            block, (rv_loss){tile * s->tile_groups + group, 0, 1, RV_LOST_ABSENT_FILE, steps},
            err));
    return RV_OK;
}

/* The tile's first run that ends after `sample`, or the end of its runs. */
static size_t find_run(const eda2_source *s, int tile, int64_t sample)
{
    size_t low = s->first_runs[tile], high = s->first_runs[tile + 1];
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (s->dump.runs[middle].samples.end <= sample)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static rv_status read_tile(const eda2_source *s, int tile, rv_span samples, uint8_t *rows,
                           rv_block *block, rv_error *err)
{
    int64_t n_done = 0;
    for (size_t i = find_run(s, tile, samples.first);
         i < s->first_runs[tile + 1] && s->dump.runs[i].samples.first < samples.end; i++) {
        const rv_eda2_run *run = &s->dump.runs[i];
        rv_span part = {RV_MAX(run->samples.first, samples.first),
                        RV_MIN(run->samples.end, samples.end)};
        rv_span steps = {part.first - samples.first, part.end - samples.first};
        uint8_t *at = rows + (size_t)steps.first * tile_row_bytes(s);
        RV_TRY(lose(s, tile, rows, (rv_span){n_done, steps.first}, block, err));
        RV_TRY(rv_eda2_read(&s->dump, run, part, at, err));
        RV_TRY(find_zero_fill(s, tile, at, steps, block, err));
        block->empty = false;
        n_done = steps.end;
    }
    return lose(s, tile, rows, (rv_span){n_done, block->n_samples}, block, err);
}

static rv_status eda2_read(const rv_source *source, int band, rv_span samples, rv_block *block,
                           rv_error *err)
{
    const eda2_source *s = (const eda2_source *)source;
    size_t n_rows = (size_t)block->n_samples, width = tile_row_bytes(s), step = row_bytes(s);
    block->first_bit = 0;
    block->position_bits = 16;
    block->chan_bits = block->time_bits = 8 * step;
    block->first_band = band;
    block->empty = true;
    if (s->n_tiles == 1)
        return read_tile(s, 0, samples, block->data, block, err);

    uint8_t *rows = block->data + n_rows * step;
    for (int tile = 0; tile < s->n_tiles; tile++) {
        if (s->is_used[tile])
            RV_TRY(read_tile(s, tile, samples, rows, block, err));
        else
            memset(rows, 0, n_rows * width);
        for (size_t t = 0; t < n_rows; t++)
            memcpy(block->data + t * step + (size_t)tile * width, rows + t * width, width);
    }
    return RV_OK;
}

static void describe_gaps(const eda2_source *s, int tile, rv_span span, rv_gap_list *gaps)
{
    rv_gap gap = {.cause = RV_LOST_ABSENT_FILE,
                  .band = -1,
                  .antenna = s->n_tiles > 1 ? tile * s->dump.file_antennas : -1};
    for (size_t i = find_run(s, tile, span.first); span.first < span.end; i++) {
        rv_span next =
            i < s->first_runs[tile + 1] ? s->dump.runs[i].samples : (rv_span){span.end, span.end};
        gap.samples = (rv_span){span.first, RV_MIN(next.first, span.end)};
        if (gap.samples.first < gap.samples.end)
            rv_gap_list_add(gaps, gap);
        span.first = next.end;
    }
}

static void eda2_describe(const rv_source *source, json_t *facts, rv_gap_list *gaps)
{
    const eda2_source *s = (const eda2_source *)source;
    json_object_set_new(facts, "layout",
                        json_string(s->dump.is_bare                         ? "bare"
                                    : s->dump.file_antennas > TILE_ANTENNAS ? "merged"
                                                                            : "tiles"));
    if (isnan(s->dump.start_unix_s))
        json_object_set_new(facts, "start_utc", json_null());
    for (int tile = 0; tile < s->n_tiles; tile++)
        for (int i = 0; i < source->obs.n_spans; i++)
            describe_gaps(s, tile, source->obs.spans[i], gaps);
}

static void eda2_close(rv_source *source)
{
    free(((eda2_source *)source)->dump.runs);
    free(source);
}

static rv_status describe_array(eda2_source *s, rv_error *err)
{
    const rv_eda2_dump *dump = &s->dump;
    rv_obs *obs = &s->base.obs;
    for (size_t i = 0; i < dump->n_runs; i++) {
        if (i == 0 || dump->runs[i].tile != dump->runs[i - 1].tile)
            s->is_used[s->n_tiles++] = true;
        s->first_runs[s->n_tiles] = i + 1;
    }
    int width = dump->file_antennas;
    s->tile_groups = width % TILE_ANTENNAS ? 1 : width / TILE_ANTENNAS;
    RV_TRY(rv_obs_init(obs, s->n_tiles * width, dump->n_pols, 1, err));
    for (int a = 0; a < obs->n_antennas; a++) {
        rv_antenna *antenna = &obs->antennas[a];
        antenna->number = dump->runs[s->first_runs[a / width]].tile * width + a % width;
        snprintf(antenna->name, sizeof antenna->name, "slot%03d", antenna->number);
        for (int input = a * obs->n_pols; input < (a + 1) * obs->n_pols; input++)
            obs->inputs[input] = (rv_input){input, a / (width / s->tile_groups), 0};
    }
    obs->format = "eda2";
    obs->telescope = "EDA2-AAVS";
    obs->site = rv_mwa_site;
    obs->mount = "fixed";
    obs->feed_angle_rad[0] = M_PI / 2;
    obs->feed_angle_rad[1] = 0;
    obs->n_loss_groups = s->n_tiles * s->tile_groups;
    obs->inputs_adjacent = true;
    obs->n_chans = 1;
    obs->clock = (rv_clock){0, RV_EDA2_RATE_SAMPLES, RV_EDA2_RATE_SECONDS, 0};
    obs->chan_width_hz = rv_clock_rate_hz(&obs->clock);
    obs->can_channelise = true;
    obs->baseband = (rv_baseband){SPACING_HZ, 1};
    obs->coding = (rv_coding){.bits = 8, .is_complex = true};
    rv_coding_set_twos_complement(&obs->coding);
    return RV_OK;
}

static rv_status place_antennas(rv_obs *obs, const char *path, rv_error *err)
{
    rv_antenna *listed;
    int n_listed, n_needed = obs->antennas[obs->n_antennas - 1].number + 1;
    rv_status st = rv_eda2_read_antennas(path, &listed, &n_listed, err);
    if (st == RV_OK && n_listed < n_needed)
        st = rv_fail(err, RV_INPUT,
                     "%s: lists %d antennas, and the data need the station's first %d. Give the "
                     "whole of its antenna_locations.txt.",
                     path, n_listed, n_needed);
    for (int a = 0; st == RV_OK && a < obs->n_antennas; a++)
        obs->antennas[a] = listed[obs->antennas[a].number];
    free(listed);
    obs->metadata_path = path;
    return st;
}

static rv_status describe_sky(eda2_source *s, const rv_source_options *options, rv_error *err)
{
    rv_obs *obs = &s->base.obs;
    double centre_hz = options->centre_hz > 0 ? options->centre_hz : s->dump.channel * SPACING_HZ;
    obs->bands[0].id = (int)lround(fmin(centre_hz / SPACING_HZ, INT32_MAX));
    obs->bands[0].first_hz = centre_hz > 0 ? centre_hz : NAN;

    rv_instant start = options->sync_time;
    if (start.gps_s)
        s->dump.start_unix_s = (double)rv_unix_of_gps(start.gps_s) + start.fraction_s;
    else if (!rv_instant_of_unix(s->dump.start_unix_s, &start))
        s->dump.start_unix_s = NAN;
    if (isnan(s->dump.start_unix_s))
        rv_instant_of_unix(PLACEHOLDER_UNIX_S, &start);
    obs->clock.epoch_gps_s = start.gps_s;
    obs->clock.offset_s = start.fraction_s;

    const char *lacking[] = {
        options->antennas_path ? NULL : "--antennas antenna_locations.txt",
        centre_hz > 0 ? NULL : "--centre-frequency (the channel times 781.25 kHz)",
        isnan(s->dump.start_unix_s) ? "--sync-time (of the first sample)" : NULL};
    for (int i = 0; i < RV_COUNT(lacking); i++)
        if (lacking[i])
            rv_append(s->remedy, sizeof s->remedy, "%s %s", *s->remedy ? " and" : "give",
                      lacking[i]);
    obs->sky_remedy = *s->remedy ? s->remedy : NULL;
    return options->antennas_path ? place_antennas(obs, options->antennas_path, err) : RV_OK;
}

static rv_status add_spans(eda2_source *s, rv_error *err)
{
    rv_span *spans = calloc(s->dump.n_runs, sizeof *spans);
    if (!spans)
        return rv_out_of_memory(err);
    for (size_t i = 0; i < s->dump.n_runs; i++)
        spans[i] = s->dump.runs[i].samples;
    rv_status st = rv_obs_add_spans(&s->base.obs, spans, s->dump.n_runs, err);
    free(spans);
    return st;
}

static rv_status eda2_open(rv_source **out, const rv_inputs *inputs,
                           const rv_source_options *options, rv_notes *notes, rv_error *err)
{
    static const rv_source_ops ops = {eda2_select, eda2_block_bytes, eda2_read, eda2_describe,
                                      .close = eda2_close};
    eda2_source *s = calloc(1, sizeof *s);
    if (!s)
        return rv_out_of_memory(err);
    *out = &s->base;
    s->base.ops = &ops;
    s->base.notes = notes;
    if (rv_has_vdif_options(options) || options->metafits)
        return rv_fail(err, RV_USAGE,
                       "%s: station dumps have a fixed layout, and no metafits. Leave out the "
                       "options that describe VDIF or the MWA.",
                       inputs->files[0].path);
    RV_TRY(rv_eda2_index(&s->dump, inputs, notes, err));
    s->base.name = s->dump.name;
    s->base.n_files = s->dump.n_files;
    s->base.cut_file = s->dump.cut_file;
    RV_TRY(describe_array(s, err));
    RV_TRY(describe_sky(s, options, err));
    return add_spans(s, err);
}

const rv_input_format rv_eda2_input = {"eda2", rv_eda2_claims, eda2_open,
                                       RV_READS_NCHAN | RV_READS_SYNC_TIME | RV_READS_ANTENNAS |
                                           RV_READS_CENTRE};
