/* The source for legacy VCS recordings, and for a metafits by itself. */
#include "base/arith.h"
#include "base/infile.h"
#include "base/text.h"
#include "formats/mwa/array.h"
#include "formats/mwa/catalogue.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* One capture stream carried this many adjacent positions and fine channels. */
enum { STREAM_INPUTS = 64, STREAM_CHANS = 16, N_GROUPS = RV_VCS_INPUTS / STREAM_INPUTS };
enum { N_STREAMS = N_GROUPS * RV_VCS_CHANS / STREAM_CHANS };

typedef struct {
    rv_source base;
    rv_vcs_catalogue catalogue;
    rv_mwa_array array;
} vcs_source;

static rv_status vcs_select(rv_source *source, const bool *used, rv_error *err)
{
    (void)used;
    if (source->n_files == 0)
        return rv_fail(
            err, RV_INPUT,
            "%s: a metafits holds no voltages. Name the .sub, .dat or _combined.tar files.",
            source->name);
    return RV_OK;
}

static size_t vcs_block_bytes(const rv_source *source, int64_t n_samples)
{
    (void)source;
    return (size_t)n_samples * RV_VCS_STEP_BYTES;
}

static size_t stream_start(size_t stream)
{
    return stream / N_GROUPS * STREAM_CHANS * RV_VCS_INPUTS + stream % N_GROUPS * STREAM_INPUTS;
}

static bool is_zero_filled(const uint8_t *stream)
{
    static const uint8_t zeros[STREAM_INPUTS];
    for (size_t chan = 0; chan < STREAM_CHANS; chan++)
        if (memcmp(stream + chan * RV_VCS_INPUTS, zeros, sizeof zeros) != 0)
            return false;
    return true;
}

/* A bit for each stream that starts with zeros at any of these steps. It goes in memory's order. */
static uint32_t suspect_streams(const uint8_t *data, rv_span steps)
{
    uint32_t suspects = 0;
    for (int64_t t = steps.first; t < steps.end; t++) {
        for (size_t i = 0; i < N_STREAMS; i++) {
            uint64_t start;
            memcpy(&start, data + t * RV_VCS_STEP_BYTES + stream_start(i), sizeof start);
            suspects |= (uint32_t)(start == 0) << i;
        }
    }
    return suspects;
}

/* Nothing recorded which streams were missing, but noise is never zero a thousand times over. */
static rv_status find_zero_fill(rv_block *block, rv_span steps, rv_error *err)
{
    uint32_t suspects = suspect_streams(block->data, steps);
    for (size_t i = 0; i < N_STREAMS; i++) {
        int group = (int)i % N_GROUPS, chan = (int)i / N_GROUPS * STREAM_CHANS;
        for (int64_t t = steps.first; suspects >> i & 1 && t < steps.end; t++) {
            rv_loss loss = {group, chan, chan + STREAM_CHANS, RV_LOST_ZERO_FILLED, {t, t + 1}};
            if (is_zero_filled(block->data + t * RV_VCS_STEP_BYTES + stream_start(i)))
                RV_TRY(rv_block_add_loss(block, loss, err));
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
        const rv_vcs_second *found = rv_vcs_find(
            &vcs->catalogue, source->obs.clock.epoch_gps_s + second, source->obs.bands[band].id);
        if (found && found->offset < 0)
            RV_TRY(rv_vcs_confirm(&vcs->catalogue, found, err));
        RV_TRY(read_second(found, at % RV_VCS_RATE,
                           (rv_span){at - samples.first, end - samples.first}, block, err));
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
    rv_mwa_array_add_facts(&vcs->array, obs, facts);
    for (int b = 0; source->n_files > 0 && b < obs->n_bands; b++)
        for (int s = 0; s < obs->n_spans; s++)
            describe_band_gaps(vcs, obs->bands[b].id, obs->spans[s], gaps);
}

static void vcs_close(rv_source *source)
{
    vcs_source *vcs = (vcs_source *)source;
    free(vcs->catalogue.seconds);
    rv_mwa_array_free(&vcs->array);
    free(vcs);
}

static rv_status load_metafits(vcs_source *vcs, const rv_inputs *inputs, const char *given,
                               rv_error *err)
{
    const rv_vcs_catalogue *catalogue = &vcs->catalogue;
    const char *named = given ? given : catalogue->metafits;
    for (size_t i = 0; !named && catalogue->n_files == 0 && i < inputs->n_files; i++)
        if (rv_mwa_parse_name(inputs->files[i].path).kind == RV_MWA_METAFITS)
            named = inputs->files[i].path;
    return rv_mwa_array_load(&vcs->array, named,
                             catalogue->n_seconds > 0 ? catalogue->seconds[0].path : NULL,
                             catalogue->obsid, err);
}

static rv_status check_match(const vcs_source *vcs, rv_notes *notes, rv_error *err)
{
    const rv_mwa_array *array = &vcs->array;
    const rv_vcs_second *first = vcs->catalogue.seconds;
    const rv_vcs_second *last = first + vcs->catalogue.n_seconds - 1;
    for (const rv_vcs_second *second = first; second <= last; second++)
        RV_TRY(rv_mwa_array_check(array, second->path, vcs->catalogue.obsid, second->channel, err));
    RV_TRY(rv_metafits_check_legacy(&array->meta, array->path, err));
    if (rv_mwa_array_check_time(array, first->path, first->gps_s, notes))
        rv_mwa_array_check_time(array, last->path, last->gps_s, notes);
    return RV_OK;
}

static rv_status describe_array(vcs_source *vcs, const bool *has_channel, rv_error *err)
{
    rv_obs *obs = &vcs->base.obs;
    rv_mwa_array *array = &vcs->array;
    int64_t obsid = vcs->base.n_files ? vcs->catalogue.obsid : array->meta.obsid;
    RV_TRY(rv_mwa_array_describe(array, obsid, RV_VCS_TILES, has_channel, obs, err));
    for (int b = 0; b < obs->n_bands; b++)
        obs->bands[b].first_hz = rv_mwa_first_hz(obs->bands[b].id);

    /* Without a metafits, a tile is the pair of inputs that one receiver slot carries. */
    for (int a = 0; !array->path && a < obs->n_antennas; a++)
        snprintf(obs->antennas[a].name, sizeof obs->antennas[a].name, "slot%03d", a);
    for (int i = 0; i < 2 * obs->n_antennas; i++) {
        int position = rv_vcs_position(array->path ? array->meta.tiles[i / 2].input[i % 2] : i ^ 1);
        obs->inputs[i].position = position;
        obs->inputs[i].loss_group = position / STREAM_INPUTS;
    }
    obs->format = vcs->base.n_files ? "mwa" : "metafits";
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
    for (int i = 0; i < vcs->array.meta.n_channels; i++)
        has_channel[vcs->array.meta.channels[i]] = true;
    vcs->base.name = vcs->array.path;
    RV_TRY(describe_array(vcs, has_channel, err));
    return rv_obs_add_span(&vcs->base.obs,
                           (rv_span){0, llround(vcs->array.meta.exposure_s * RV_VCS_RATE)}, err);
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
    if (vcs->array.path)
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
    vcs->base.notes = notes;
    vcs->base.name = inputs->files[0].path;
    if (options->nchan || rv_has_vdif_options(options))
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
    if (vcs->array.path)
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

const rv_input_format rv_mwa_input = {"mwa", vcs_claims, vcs_open, RV_READS_METAFITS};
