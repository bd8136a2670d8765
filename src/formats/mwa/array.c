#include "formats/mwa/array.h"

#include "base/arith.h"
#include "base/text.h"

#include <erfam.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

rv_status rv_mwa_array_load(rv_mwa_array *array, const char *named, const char *data_path,
                            int64_t obsid, rv_error *err)
{
    if (named && !(array->path = strdup(named)))
        return rv_out_of_memory(err);
    if (!named && data_path)
        array->path = find_metafits(data_path, obsid);
    return array->path ? rv_metafits_read(&array->meta, array->path, err) : RV_OK;
}

void rv_mwa_array_free(rv_mwa_array *array)
{
    rv_metafits_free(&array->meta);
    free(array->path);
}

rv_status rv_mwa_array_check(const rv_mwa_array *array, const char *data_path, int64_t obsid,
                             int channel, rv_error *err)
{
    if (array->path && array->meta.obsid != obsid)
        return rv_fail(err, RV_INPUT,
                       "%s describes observation %" PRId64 ", but %s is of %" PRId64
                       ". Give that observation's metafits with --metafits.",
                       array->path, array->meta.obsid, data_path, obsid);
    if (array->path && rv_metafits_channel_index(&array->meta, channel) < 0)
        return rv_fail(err, RV_INPUT,
                       "%s: receiver channel %d is not among the CHANNELS of %s. Check the "
                       "file's name, or leave it out.",
                       data_path, channel, array->path);
    return RV_OK;
}

bool rv_mwa_array_check_time(const rv_mwa_array *array, const char *data_path, int64_t gps_s,
                             rv_notes *notes)
{
    const rv_metafits *meta = &array->meta;
    if (!array->path || (gps_s >= meta->obsid && (double)(gps_s - meta->obsid) <= meta->exposure_s))
        return true;
    rv_note(notes, RV_WARNING, "%s: by its name, it lies outside the times scheduled in %s.",
            data_path, array->path);
    return false;
}

/* CABLEDEL, GEODEL and DERIPPLE tell of the online visibilities, and not of the voltages. */
static rv_status describe_needs(const rv_metafits *meta, rv_obs *obs, rv_error *err)
{
    rv_needs *needs = &obs->needs;
    needs->centre = (rv_direction){meta->ra_deg * ERFA_DD2R, meta->dec_deg * ERFA_DD2R};
    if (!isfinite(meta->ra_deg) || !(fabs(meta->dec_deg) <= 90))
        needs->centre = (rv_direction){NAN, NAN};
    needs->has_cables = true;
    needs->n_scheduled_bands = meta->n_channels;
    if (meta->quack_s > 0 && meta->quack_s < 1e7)
        needs->good_from = rv_instant_plus((rv_instant){meta->obsid, 0}, meta->quack_s);
    if (!meta->gains)
        return RV_OK;

    size_t n_inputs = 2 * (size_t)meta->n_tiles;
    needs->digital_gains = calloc((size_t)obs->n_bands * n_inputs, sizeof(float));
    if (!needs->digital_gains)
        return rv_out_of_memory(err);
    for (size_t b = 0; b < (size_t)obs->n_bands; b++)
        memcpy(needs->digital_gains + b * n_inputs,
               meta->gains + (size_t)obs->bands[b].scheduled * n_inputs, n_inputs * sizeof(float));
    return RV_OK;
}

rv_status rv_mwa_array_describe(rv_mwa_array *array, int64_t obsid, int n_tiles,
                                const bool has_channel[RV_MWA_CHANNELS], rv_obs *obs, rv_error *err)
{
    const rv_metafits *meta = &array->meta;
    int n_bands = 0;
    for (int channel = 0; channel < RV_MWA_CHANNELS; channel++)
        n_bands += has_channel[channel];
    RV_TRY(rv_obs_init(obs, array->path ? meta->n_tiles : n_tiles, 2, n_bands, err));

    for (int channel = 0, b = 0; channel < RV_MWA_CHANNELS; channel++) {
        if (has_channel[channel] && array->path)
            obs->bands[b].scheduled = rv_metafits_channel_index(meta, channel);
        if (has_channel[channel])
            obs->bands[b++].id = channel;
    }
    obs->telescope = "MWA";
    obs->id = obsid;
    obs->site = rv_mwa_site;
    obs->mount = "phased";
    obs->feed_angle_rad[0] = M_PI / 2;
    obs->feed_angle_rad[1] = 0;
    obs->needs.has_passband = obs->needs.has_centre_spike = true;
    if (!array->path) {
        snprintf(array->remedy, sizeof array->remedy,
                 "there is no %" PRId64 ".metafits beside it. Name one with --metafits", obsid);
        obs->sky_remedy = array->remedy;
        return RV_OK;
    }

    for (int i = 0; i < 2 * meta->n_tiles; i++) {
        obs->antennas[i / 2] = meta->tiles[i / 2].antenna;
        obs->inputs[i].cable_m = meta->tiles[i / 2].cable_m[i % 2];
    }
    obs->metadata_path = array->path;
    obs->dut1_s = meta->dut1_s;
    return describe_needs(meta, obs, err);
}

void rv_mwa_array_add_facts(const rv_mwa_array *array, const rv_obs *obs, json_t *facts)
{
    const rv_metafits *meta = &array->meta;
    json_object_set_new(facts, "obsid", json_integer(obs->id));
    if (!array->path)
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
        json_pack("{so so so so sI sf so so so so}", "path", rv_json_text(array->path), "mode",
                  rv_json_text(meta->mode), "project", rv_json_text(meta->project), "name",
                  rv_json_text(meta->name), "start_unix_s", (json_int_t)rv_unix_of_gps(meta->obsid),
                  "exposure_s", meta->exposure_s, "quack_s", rv_json_real(meta->quack_s), "ra_deg",
                  rv_json_real(meta->ra_deg), "dec_deg", rv_json_real(meta->dec_deg), "inputs",
                  inputs));
}
