#include "simulate/observation.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>

static rv_status take_band(void *context, const char *item, rv_error *err)
{
    int first, last;
    if (!rv_parse_range(item, &first, &last) || last >= RV_MWA_CHANNELS)
        return rv_fail(
            err, RV_USAGE,
            "--bands '%s': expected receiver channels from 0 to 255, such as 109,120-123.", item);
    for (int channel = first; channel <= last; channel++)
        ((bool *)context)[channel] = true;
    return RV_OK;
}

/* An array of our own observes the chosen channels, and those next above, up to the usual number.
 */
static void tune_array(rv_metafits *array, const rv_bands *bands, bool *chosen)
{
    int n_chosen = bands->count;
    for (int i = 0; n_chosen < array->n_channels; i++) {
        int above = bands->channels[0] + i;
        bool *channel = &chosen[above < RV_MWA_CHANNELS ? above : RV_MWA_CHANNELS - 1 - i];
        n_chosen += !*channel;
        *channel = true;
    }
    array->n_channels = 0;
    for (int channel = 0; channel < RV_MWA_CHANNELS; channel++)
        if (chosen[channel])
            array->channels[array->n_channels++] = channel;
}

static float gain(const rv_metafits *array, int channel, int input)
{
    if (!array->gains)
        return 1;
    return array->gains[rv_metafits_channel_index(array, channel) * 2 * array->n_tiles + input];
}

rv_status rv_observation_choose_bands(rv_scene *scene, rv_bands *bands, rv_error *err)
{
    const rv_simulate_options *options = scene->options;
    rv_metafits *array = &scene->array;
    bool chosen[RV_MWA_CHANNELS] = {0};
    *bands = (rv_bands){0};
    if (options->bands)
        RV_TRY(rv_parse_list("--bands", options->bands, take_band, chosen, err));
    else
        chosen[array->channels[0]] = true;
    for (int channel = 0; channel < RV_MWA_CHANNELS; channel++) {
        if (chosen[channel] && options->metafits && rv_metafits_channel_index(array, channel) < 0)
            return rv_fail(err, RV_USAGE,
                           "--bands: %s has no receiver channel %d; revis inspect lists those it "
                           "has.",
                           options->metafits, channel);
        if (chosen[channel])
            bands->channels[bands->count++] = channel;
        for (int input = 0; chosen[channel] && input < 2 * array->n_tiles; input++)
            bands->largest_gain = fmaxf(bands->largest_gain, gain(array, channel, input));
    }
    if (options->metafits)
        return RV_OK;
    if (bands->count > array->n_channels)
        return rv_fail(err, RV_USAGE, "--bands: the MWA records at most %d. Choose fewer.",
                       array->n_channels);
    tune_array(array, bands, chosen);
    return RV_OK;
}

float rv_observation_gain(const rv_scene *scene, const rv_bands *bands, int channel, int input)
{
    return gain(&scene->array, channel, input) / bands->largest_gain;
}

rv_status rv_observation_begin(rv_scene *scene, double bytes, rv_error *err)
{
    const rv_simulate_options *options = scene->options;
    if (!options->metafits || !rv_lies_in(options->metafits, options->directory))
        RV_TRY(rv_scene_claim(scene, err, "%" PRId64 ".metafits", scene->array.obsid));
    return rv_scene_begin(scene, bytes, err);
}

rv_status rv_observation_write_metafits(const rv_scene *scene, rv_error *err)
{
    const char *path = rv_scene_path(scene, json_array_size(scene->paths) - 2);
    if (!rv_ends_with(path, ".metafits"))
        return RV_OK;
    rv_fits fits;
    rv_status st = RV_OK;
    if (scene->options->metafits) {
        st = rv_fits_load(&fits, scene->options->metafits, READONLY, RV_MAX_METAFITS_BYTES, err);
    } else {
        rv_metafits_compose(&fits, &scene->array);
        rv_fits_finish(&fits);
        st = rv_fits_check(&fits, RV_IO, path, "compose", err);
    }
    if (st == RV_OK)
        st = rv_outfile_put(path, scene->options->overwrite, fits.bytes, fits.size, err);
    rv_fits_free(&fits);
    return st;
}
