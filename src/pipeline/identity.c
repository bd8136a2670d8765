#include "pipeline/identity.h"

#include "base/arith.h"
#include "base/random.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static uint64_t mix_text(uint64_t digest, const char *text)
{
    for (; *text; text++)
        digest = rv_random_stream(digest, (unsigned char)*text);
    return digest;
}

/* Without its folder, so that the data may move. */
static uint64_t digest_of(const rv_input_file *file)
{
    uint64_t digest = mix_text(mix_text(0, rv_base_name(file->path)), file->code);
    return rv_random_stream(rv_random_stream(digest, (uint64_t)file->size),
                            (uint64_t)file->modified_ns);
}

static json_t *digest_json(uint64_t digest)
{
    return json_sprintf("%016" PRIx64, digest);
}

/* The whole has one digest, and each file that the record lists has a short one. */
static json_t *inputs_json(const rv_inputs *inputs)
{
    json_t *each = json_array();
    uint64_t total = 0;
    for (const rv_input_file *file = inputs->files; file < inputs->files + inputs->n_files;
         file++) {
        if (file->passed_over)
            continue;
        uint64_t digest = digest_of(file);
        total += digest;
        if (json_array_size(each) < RV_MAX_RECORDED_INPUTS)
            json_array_append_new(each, json_integer((json_int_t)(digest >> 44)));
    }
    return json_pack("{so so}", "digest", digest_json(total), "each", each);
}

static json_t *files_json(const rv_correlate_options *options, const rv_obs *obs)
{
    const char *const files[][2] = {{"metadata", obs->metadata_path},
                                    {"--antennas", options->source.antennas_path},
                                    {"--passband", options->corrections.passband_path},
                                    {"--solutions", options->corrections.solutions_path},
                                    {"--pfb-taps", options->selection.taps_path},
                                    {"--im", options->vlbi.im_path},
                                    {"--eop", options->vlbi.eop_path}};
    json_t *object = json_object();
    for (int i = 0; i < RV_COUNT(files); i++) {
        struct stat info;
        bool exists = files[i][1] && stat(files[i][1], &info) == 0;
        json_object_set_new(object, files[i][0],
                            exists ? digest_json(rv_random_stream((uint64_t)info.st_size,
                                                                  (uint64_t)rv_modified_ns(&info)))
                                   : json_null());
    }
    return object;
}

/* As the data resolve them, so that other spellings of an option are the same. */
static json_t *axes_json(const rv_axes *axes)
{
    uint64_t names = 0, times = 0, ids = 0;
    for (int a = 0; a < axes->n_antennas; a++)
        names = mix_text(names + 1, rv_axes_antenna(axes, a)->name);
    for (int b = 0; b < axes->n_bands; b++)
        ids = rv_random_stream(ids, (uint64_t)axes->obs->bands[axes->bands[b]].id);
    for (int i = 0; axes->vlbi && i < axes->vlbi->n_scans; i++)
        times = mix_text(times + 1, axes->vlbi->scans[i].name);
    return json_pack(
        "{ss sf sf si si si si si so so sf so}", "--start",
        rv_instant_label(rv_axes_start(axes, 0)).text, "--time-res", rv_axes_integration_s(axes),
        "--freq-res", axes->average * axes->native_width_hz, "--nchan", axes->native_chans,
        "--fft-samples", axes->spectrum_samples, "--pfb", axes->n_taps, "the number of antennas",
        axes->n_antennas, "the number of bands", axes->n_bands, "--select-antennas",
        digest_json(names), "--bands", digest_json(ids), "the first frequency",
        rv_axes_chan_centre_hz(axes, 0, 0), "--scan", digest_json(times));
}

static json_t *source_json(const rv_source_options *source)
{
    json_t *shifts = json_object();
    for (const rv_time_shift *s = source->shifts; s < source->shifts + source->n_shifts; s++) {
        char *name = rv_printable(s->name);
        json_object_set_new(shifts, name, json_integer(s->seconds));
        free(name);
    }
    return json_pack("{si si si si so si}", "--bits", source->bits, "--frame-channels",
                     source->frame_chans, "--sampling", source->sampling, "--levels",
                     source->levels, "--time-shift", shifts, "--reorder-window",
                     source->window_heaps);
}

json_t *rv_job_identity(const rv_correlate_options *options, const rv_output *whole,
                        const char *format, const json_t *record)
{
    static const char *const recorded[][2] = {{"--raw", "raw"},
                                              {"the list of corrections", "corrections"},
                                              {"--phase-centre", "phase_centre"},
                                              {"--flag-edges", "flagged_edge_hz"},
                                              {"--clock", "clocks"},
                                              {"--dm", "dispersion"},
                                              {"the list of beams", "beams"},
                                              {"--stokes", "stokes"},
                                              {"--output-bits", "output_bits"},
                                              {"--weights", "weights"}};
    const rv_correction_options *c = &options->corrections;
    const char *ascending = options->vlbi.ascending;
    json_t *settings = axes_json(whole->axes);
    json_object_update_new(settings, source_json(&options->source));
    json_object_update_new(
        settings,
        json_pack("{ss ss sf sb so so sI}", "--format", format, "--precision",
                  whole->is_double ? "double" : "single", "--duration",
                  options->selection.duration_s, "--pcal", options->vlbi.extracts_tones,
                  "--ascending", rv_json_text(ascending ? ascending : ""), "--tracked-centre",
                  c->is_tracked ? json_pack("[ff]", c->tracked.ra_rad, c->tracked.dec_rad)
                                : json_null(),
                  "the number of integrations", (json_int_t)whole->axes->n_integrations));
    for (int i = 0; i < RV_COUNT(recorded); i++) {
        json_t *value = json_object_get(record, recorded[i][1]);
        json_object_set(settings, recorded[i][0], value ? value : json_null());
    }
    return json_pack("{so so so}", "settings", settings, "files",
                     files_json(options, whole->axes->obs), "inputs", inputs_json(whole->inputs));
}

/* Digests say nothing to a reader, and are left out. */
static rv_status refuse_setting(const char *name, const json_t *before, const json_t *now,
                                rv_error *why)
{
    enum { FLAGS = JSON_ENCODE_ANY | JSON_REAL_PRECISION(12), DIGEST_CHARS = 16 };
    char *texts[] = {json_dumps(before, FLAGS), now ? json_dumps(now, FLAGS) : NULL};
    if (!texts[0] || !texts[1] || json_string_length(before) == DIGEST_CHARS)
        rv_error_set(why, "%.100s differs", name);
    else
        rv_error_set(why, "%.100s was %.400s, and is now %.400s", name, texts[0], texts[1]);
    free(texts[0]);
    free(texts[1]);
    return RV_USAGE;
}

static const json_t *part_of(const json_t *record, const char *name)
{
    return json_object_get(json_object_get(record, "job"), name);
}

/* The first of a record's files that the other does not have as it is, or NULL. */
static const char *first_unmatched(const json_t *record, const json_t *other)
{
    const json_t *ours = json_object_get(part_of(record, "inputs"), "each");
    const json_t *theirs = json_object_get(part_of(other, "inputs"), "each");
    for (size_t i = 0; i < json_array_size(ours); i++) {
        size_t k = 0;
        while (k < json_array_size(theirs) &&
               !json_equal(json_array_get(ours, i), json_array_get(theirs, k)))
            k++;
        if (k == json_array_size(theirs))
            return json_string_value(json_array_get(json_object_get(record, "inputs"), i));
    }
    return NULL;
}

static rv_status refuse_inputs(const json_t *before, const json_t *now, rv_error *why)
{
    json_int_t n_before = json_integer_value(json_object_get(before, "n_input_files"));
    json_int_t n_now = json_integer_value(json_object_get(now, "n_input_files"));
    const char *path =
        n_now < n_before ? first_unmatched(before, now) : first_unmatched(now, before);
    if (n_before == n_now)
        return rv_fail(why, RV_INPUT,
                       "the input %.1000s has another name, size or modification time",
                       path ? path : "of some later time");
    return rv_fail(why, RV_INPUT, "there were %lld input files, and are now %lld%s%.1000s",
                   (long long)n_before, (long long)n_now,
                   !path              ? ""
                   : n_now < n_before ? ", without "
                                      : ", with ",
                   path ? path : "");
}

rv_status rv_job_compare(const json_t *before, const json_t *now, rv_error *why)
{
    const char *name;
    json_t *value;
    if (!part_of(before, "settings"))
        return rv_fail(why, RV_USAGE, "it does not record its job");
    if (!json_equal(json_object_get(part_of(before, "inputs"), "digest"),
                    json_object_get(part_of(now, "inputs"), "digest")))
        return refuse_inputs(before, now, why);
    json_object_foreach((json_t *)part_of(before, "files"), name, value) {
        if (!json_equal(value, json_object_get(part_of(now, "files"), name)))
            return rv_fail(why, RV_INPUT, "the %.100s file has been changed, added or left out",
                           name);
    }
    json_object_foreach((json_t *)part_of(before, "settings"), name, value) {
        const json_t *other = json_object_get(part_of(now, "settings"), name);
        if (!json_equal(value, other))
            return refuse_setting(name, value, other, why);
    }
    return RV_OK;
}
