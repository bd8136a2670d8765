/* The source for legacy VCS recordings, and for a metafits by itself. */
#include "base/arith.h"
#include "base/infile.h"
#include "base/text.h"
#include "formats/mwa/catalogue.h"
#include "formats/mwa/metafits.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* One capture stream carried this many adjacent positions and fine channels. */
enum { STREAM_INPUTS = 64, STREAM_CHANS = 16, N_GROUPS = RV_VCS_INPUTS / STREAM_INPUTS };

typedef struct {
    rv_source base;
    rv_vcs_catalogue catalogue;
    rv_metafits meta;
    char *metafits_path; /* NULL if there is none */
    char remedy[128];
} vcs_source;

static rv_status vcs_select(rv_source *source, const bool *used, rv_error *err)
{
    (void)used;
    if (source->n_files == 0)
        return rv_fail(err, RV_INPUT,
                       "%s: a metafits holds no voltages. Name the .dat or _combined.tar files.",
                       source->name);
    return RV_OK;
}

static size_t vcs_block_bytes(const rv_source *source, int64_t n_samples)
{
    (void)source;
    return (size_t)n_samples * RV_VCS_STEP_BYTES;
}

static bool is_zero_filled(const uint8_t *stream)
{
    static const uint8_t zeros[STREAM_INPUTS];
    for (size_t chan = 0; chan < STREAM_CHANS; chan++)
        if (memcmp(stream + chan * RV_VCS_INPUTS, zeros, sizeof zeros) != 0)
            return false;
    return true;
}

/* Nothing recorded which streams were missing, but noise is never zero a thousand times over. */
static rv_status find_zero_fill(rv_block *block, rv_span steps, rv_error *err)
{
    for (int chan = 0; chan < RV_VCS_CHANS; chan += STREAM_CHANS) {
        for (int group = 0; group < N_GROUPS; group++) {
            const uint8_t *stream =
                block->data + (size_t)(chan * RV_VCS_INPUTS + group * STREAM_INPUTS);
            for (int64_t t = steps.first; t < steps.end; t++) {
                rv_loss loss = {group, chan, chan + STREAM_CHANS, RV_LOST_ZERO_FILLED, {t, t + 1}};
                if (is_zero_filled(stream + t * RV_VCS_STEP_BYTES))
                    RV_TRY(rv_block_add_loss(block, loss, err));
            }
        }
    }
    return RV_OK;
}

/* Fills `steps` of the block from one second, beginning at its step `first`. */
static rv_status read_second(const rv_vcs_second *second, int64_t first, rv_span steps,
                             rv_block *block, rv_error *err)
{
    int64_t n_present = second ? rv_clamp(second->n_steps - first, 0, steps.end - steps.first) : 0;
    rv_span present = {steps.first, steps.first + n_present}, lost = {present.end, steps.end};
    if (n_present > 0) {
        block->empty = false;
        RV_TRY(rv_infile_read_at(second->path, block->data + steps.first * RV_VCS_STEP_BYTES,
                                 (size_t)n_present * RV_VCS_STEP_BYTES,
                                 second->offset + first * RV_VCS_STEP_BYTES, err));
        RV_TRY(find_zero_fill(block, present, err));
    }
    if (lost.first == lost.end)
        return RV_OK;
    if (!block->empty || lost.end < block->n_samples)
        memset(block->data + lost.first * RV_VCS_STEP_BYTES, 0,
               (size_t)(lost.end - lost.first) * RV_VCS_STEP_BYTES);
    rv_loss_cause cause = second ? RV_LOST_SHORT_FILE : RV_LOST_ABSENT_FILE;
    for (int group = 0; group < N_GROUPS; group++)
        RV_TRY(rv_block_add_loss(block, (rv_loss){group, 0, RV_VCS_CHANS, cause, lost}, err));
    return RV_OK;
}

static rv_status vcs_read(const rv_source *source, int band, rv_span samples, rv_block *block,
                          rv_error *err)
{
    const vcs_source *vcs = (const vcs_source *)source;
    block->first_bit = 0;
    block->position_bits = 8;
    block->chan_bits = (size_t)8 * RV_VCS_INPUTS;
    block->time_bits = (size_t)8 * RV_VCS_STEP_BYTES;
    block->first_band = band;
    block->empty = true;

    for (int64_t at = samples.first; at < samples.end;) {
        int64_t second = at / RV_VCS_RATE, end = RV_MIN((second + 1) * RV_VCS_RATE, samples.end);
        RV_TRY(read_second(rv_vcs_find(&vcs->catalogue, source->obs.clock.epoch_gps_s + second,
                                       source->obs.bands[band].id),
                           at % RV_VCS_RATE, (rv_span){at - samples.first, end - samples.first},
                           block, err));
        at = end;
    }
    return RV_OK;
}

static void describe_band_gaps(const vcs_source *vcs, int id, rv_span span, rv_gap_list *gaps)
{
    const rv_obs *obs = &vcs->base.obs;
    for (int64_t at = span.first; at < span.end; at += RV_VCS_RATE) {
        const rv_vcs_second *second =
            rv_vcs_find(&vcs->catalogue, obs->clock.epoch_gps_s + at / RV_VCS_RATE, id);
        if (!second || second->n_steps < RV_VCS_RATE)
            rv_gap_list_add(
                gaps, (rv_gap){.samples = {at + (second ? second->n_steps : 0), at + RV_VCS_RATE},
                               .cause = second ? RV_LOST_SHORT_FILE : RV_LOST_ABSENT_FILE,
                               .band = id,
                               .antenna = -1});
    }
}

static void vcs_describe(const rv_source *source, json_t *facts, rv_gap_list *gaps)
{
    const vcs_source *vcs = (const vcs_source *)source;
    const rv_obs *obs = &source->obs;
    const rv_metafits *meta = &vcs->meta;
    json_object_set_new(facts, "obsid", json_integer(obs->id));
    for (int b = 0; source->n_files > 0 && b < obs->n_bands; b++)
        for (int s = 0; s < obs->n_spans; s++)
            describe_band_gaps(vcs, obs->bands[b].id, obs->spans[s], gaps);
    if (!vcs->metafits_path)
        return;

    json_t *inputs = json_array();
    for (int i = 0; i < 2 * meta->n_tiles; i++) {
        const rv_mwa_tile *tile = &meta->tiles[i / 2];
        json_array_append_new(inputs, json_pack("{so ss si sf}", "antenna",
                                                rv_json_text(tile->antenna.name), "pol",
                                                i % 2 ? "Y" : "X", "input", tile->input[i % 2],
                                                "cable_m", tile->cable_m[i % 2]));
    }
    json_object_set_new(
        facts, "metafits",
        json_pack("{so so so so sI sf so so so so}", "path", rv_json_text(vcs->metafits_path),
                  "mode", rv_json_text(meta->mode), "project", rv_json_text(meta->project), "name",
                  rv_json_text(meta->name), "start_unix_s", (json_int_t)rv_unix_of_gps(meta->obsid),
                  "exposure_s", meta->exposure_s, "quack_s", rv_json_real(meta->quack_s), "ra_deg",
                  rv_json_real(meta->ra_deg), "dec_deg", rv_json_real(meta->dec_deg), "inputs",
                  inputs));
}

static void vcs_close(rv_source *source)
{
    vcs_source *vcs = (vcs_source *)source;
    free(vcs->catalogue.seconds);
    rv_metafits_free(&vcs->meta);
    free(vcs->metafits_path);
    free(vcs);
}

/* Looks beside the data, and then one directory up, where the MWA's own tools put it. */
static char *find_metafits(const char *data_path, int64_t obsid)
{
    static const char *const endings[] = {".metafits", "_metafits.fits", "_metafits_ppds.fits"};
    int directory_length = (int)(rv_base_name(data_path) - data_path);
    for (int i = 0; i < 2 * RV_COUNT(endings); i++) {
        char *path =
            rv_format("%.*s%s%" PRId64 "%s", directory_length, data_path,
                      i < RV_COUNT(endings) ? "" : "../", obsid, endings[i % RV_COUNT(endings)]);
        if (path && access(path, F_OK) == 0)
            return path;
        free(path);
    }
    return NULL;
}

static rv_status load_metafits(vcs_source *vcs, const rv_inputs *inputs, const char *given,
                               rv_error *err)
{
    const rv_vcs_catalogue *catalogue = &vcs->catalogue;
    const char *named = given ? given : catalogue->metafits;
    for (size_t i = 0; !named && catalogue->n_files == 0 && i < inputs->n_files; i++)
        if (rv_mwa_parse_name(inputs->files[i].path).kind == RV_MWA_METAFITS)
            named = inputs->files[i].path;
    if (named)
        vcs->metafits_path = strdup(named);
    else if (catalogue->n_seconds > 0)
        vcs->metafits_path = find_metafits(catalogue->seconds[0].path, catalogue->obsid);
    if (named && !vcs->metafits_path)
        return rv_out_of_memory(err);
    return vcs->metafits_path ? rv_metafits_read(&vcs->meta, vcs->metafits_path, err) : RV_OK;
}

static rv_status check_match(const vcs_source *vcs, rv_notes *notes, rv_error *err)
{
    const rv_vcs_catalogue *catalogue = &vcs->catalogue;
    const rv_metafits *meta = &vcs->meta;
    if (meta->obsid != catalogue->obsid)
        return rv_fail(err, RV_INPUT,
                       "%s describes observation %" PRId64 ", but %s is of %" PRId64
                       ". Give that observation's metafits with --metafits.",
                       vcs->metafits_path, meta->obsid, vcs->base.name, catalogue->obsid);
    RV_TRY(rv_metafits_check_legacy(meta, vcs->metafits_path, err));
    for (size_t i = 0; i < catalogue->n_seconds; i++)
        if (rv_metafits_channel_index(meta, catalogue->seconds[i].channel) < 0)
            return rv_fail(err, RV_INPUT,
                           "%s: receiver channel %d is not among the CHANNELS of %s. Check the "
                           "file's name, or leave it out.",
                           catalogue->seconds[i].path, catalogue->seconds[i].channel,
                           vcs->metafits_path);

    const rv_vcs_second *last = &catalogue->seconds[catalogue->n_seconds - 1];
    bool early = catalogue->seconds[0].gps_s < meta->obsid;
    if (early || (double)(last->gps_s - meta->obsid) > meta->exposure_s)
        rv_note(notes, RV_WARNING, "%s: by its name, it lies outside the times scheduled in %s.",
                early ? catalogue->seconds[0].path : last->path, vcs->metafits_path);
    return RV_OK;
}

/* Without a metafits, a tile is the pair of inputs that one receiver slot carries. */
static rv_mwa_tile placeholder_tile(int index)
{
    rv_mwa_tile tile = {.antenna = {.number = index, .enu_m = {NAN, NAN, NAN}},
                        .input = {2 * index + 1, 2 * index}};
    snprintf(tile.antenna.name, sizeof tile.antenna.name, "slot%03d", index);
    return tile;
}

static rv_status describe_array(vcs_source *vcs, const bool *has_channel, rv_error *err)
{
    rv_obs *obs = &vcs->base.obs;
    int n_bands = 0, n_tiles = vcs->metafits_path ? vcs->meta.n_tiles : RV_VCS_TILES;
    for (int channel = 0; channel < RV_MWA_CHANNELS; channel++)
        n_bands += has_channel[channel];
    RV_TRY(rv_obs_init(obs, n_tiles, 2, n_bands, err));

    for (int channel = 0, b = 0; channel < RV_MWA_CHANNELS; channel++)
        if (has_channel[channel])
            obs->bands[b++] = (rv_band){channel, rv_mwa_first_hz(channel),
                                        rv_metafits_channel_index(&vcs->meta, channel)};
    for (int a = 0; a < n_tiles; a++) {
        rv_mwa_tile tile = vcs->metafits_path ? vcs->meta.tiles[a] : placeholder_tile(a);
        obs->antennas[a] = tile.antenna;
        for (int pol = 0; pol < 2; pol++) {
            int position = rv_vcs_position(tile.input[pol]);
            obs->inputs[2 * a + pol] =
                (rv_input){position, position / STREAM_INPUTS, tile.cable_m[pol]};
        }
    }
    obs->format = vcs->base.n_files ? "mwa" : "metafits";
    obs->telescope = "MWA";
    obs->id = vcs->base.n_files ? vcs->catalogue.obsid : vcs->meta.obsid;
    obs->site = rv_mwa_site;
    obs->mount = "phased";
    obs->feed_angle_rad[0] = M_PI / 2;
    obs->feed_angle_rad[1] = 0;
    obs->metadata_path = vcs->metafits_path;
    obs->dut1_s = vcs->metafits_path ? vcs->meta.dut1_s : NAN;
    snprintf(vcs->remedy, sizeof vcs->remedy,
             "there is no %" PRId64 ".metafits beside it. Name one with --metafits", obs->id);
    obs->sky_remedy = vcs->metafits_path ? NULL : vcs->remedy;
    obs->n_loss_groups = N_GROUPS;
    obs->inputs_adjacent = true;
    obs->n_chans = RV_VCS_CHANS;
    obs->chan_width_hz = RV_VCS_RATE;
    obs->coding = (rv_coding){.bits = 4, .is_complex = true};
    rv_coding_set_twos_complement(&obs->coding);
    obs->clock = (rv_clock){obs->id, RV_VCS_RATE, 1, 0};
    return RV_OK;
}

static rv_status describe_schedule(vcs_source *vcs, rv_error *err)
{
    bool has_channel[RV_MWA_CHANNELS] = {0};
    for (int i = 0; i < vcs->meta.n_channels; i++)
        has_channel[vcs->meta.channels[i]] = true;
    vcs->base.name = vcs->metafits_path;
    RV_TRY(describe_array(vcs, has_channel, err));
    return rv_obs_add_span(&vcs->base.obs,
                           (rv_span){0, llround(vcs->meta.exposure_s * RV_VCS_RATE)}, err);
}

static rv_status describe_recording(vcs_source *vcs, rv_notes *notes, rv_error *err)
{
    const rv_vcs_catalogue *catalogue = &vcs->catalogue;
    bool has_channel[RV_MWA_CHANNELS] = {0}, has_samples = false;
    for (size_t i = 0; i < catalogue->n_seconds; i++) {
        has_channel[catalogue->seconds[i].channel] = true;
        has_samples |= catalogue->seconds[i].n_steps > 0;
    }
    if (!has_samples)
        return rv_fail(err, RV_INPUT,
                       "%s: empty, or shorter than one time step of %d bytes%s. Fetch it again.",
                       vcs->base.name, RV_VCS_STEP_BYTES,
                       catalogue->n_files > 1 ? ", like every other input" : "");
    if (vcs->metafits_path)
        RV_TRY(check_match(vcs, notes, err));
    RV_TRY(describe_array(vcs, has_channel, err));

    rv_obs *obs = &vcs->base.obs;
    obs->clock.epoch_gps_s = catalogue->seconds[0].gps_s;
    for (size_t i = 0; i < catalogue->n_seconds; i++) {
        int64_t first = (catalogue->seconds[i].gps_s - obs->clock.epoch_gps_s) * RV_VCS_RATE;
        RV_TRY(rv_obs_add_span(obs, (rv_span){first, first + RV_VCS_RATE}, err));
    }
    return RV_OK;
}

static rv_status vcs_open(rv_source **out, const rv_inputs *inputs,
                          const rv_source_options *options, rv_notes *notes, rv_error *err)
{
    static const rv_source_ops ops = {vcs_select, vcs_block_bytes, vcs_read, vcs_describe,
                                      .close = vcs_close};
    vcs_source *vcs = calloc(1, sizeof *vcs);
    if (!vcs)
        return rv_out_of_memory(err);
    *out = &vcs->base;
    vcs->base.ops = &ops;
    vcs->base.name = inputs->files[0].path;
    if (options->nchan || options->sample_rate_hz > 0 || options->bits || options->frame_chans ||
        options->sampling || options->levels || options->n_shifts)
        return rv_fail(err, RV_USAGE,
                       "%s: MWA .dat files have a fixed layout, with channels of 10 kHz. Leave out "
                       "--nchan, --sample-rate and the other options that describe VDIF.",
                       vcs->base.name);

    RV_TRY(rv_vcs_catalogue_read(&vcs->catalogue, inputs, notes, err));
    vcs->base.n_files = vcs->catalogue.n_files;
    vcs->base.cut_file = vcs->catalogue.cut_archive;
    if (vcs->catalogue.n_seconds > 0)
        vcs->base.name = vcs->catalogue.seconds[0].path;
    RV_TRY(load_metafits(vcs, inputs, options->metafits, err));
    if (vcs->base.n_files > 0)
        return describe_recording(vcs, notes, err);
    if (vcs->metafits_path)
        return describe_schedule(vcs, err);
    return rv_fail(err, RV_INPUT,
                   "%s: no voltages here; an _ics.dat file holds only powers. Name the "
                   "OBSID_GPS_chNNN.dat or _combined.tar files.",
                   vcs->base.name);
}

static bool vcs_claims(const rv_input_file *file)
{
    rv_mwa_kind kind = rv_mwa_parse_name(file->path).kind;
    return kind != RV_MWA_OTHER || (file->named && file->size == RV_VCS_RAW_CAPTURE_BYTES &&
                                    rv_ends_with(file->path, ".dat"));
}

const rv_input_format rv_mwa_input = {"mwa", vcs_claims, vcs_open};
