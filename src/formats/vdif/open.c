/* Opens a set of VDIF files as one observation. */
#include "formats/vdif/recording.h"
#include "formats/vdif/vdif.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { MAX_SEGMENTS = 1 << 20, MIN_SEGMENT_BYTES = 128 << 10, MAX_NAMED_STRANGERS = 8 };
static const double MAX_RATE_HZ = 1e12, SLOW_SCAN_BYTES = 0x1p33;

static bool is_given_twice(const rv_vdif_recording *rec, const rv_input_file *input)
{
    for (size_t i = 0; i < rec->n_parts; i++)
        if (rec->parts[i].input->inode == input->inode &&
            rec->parts[i].input->device == input->device)
            return !*input->code && !*rec->parts[i].input->code;
    return false;
}

/* The files of a directory that hold no frames. */
typedef struct {
    size_t count;
    char names[512]; /* of the first few */
} strangers;

static void pass_over(strangers *others, const char *path)
{
    if (others->count++ < MAX_NAMED_STRANGERS)
        rv_append(others->names, sizeof others->names, "%s%s", *others->names ? ", " : "",
                  rv_base_name(path));
}

static rv_status add_part(rv_vdif_recording *rec, rv_vdif_volume *volume, strangers *others,
                          const rv_source_options *options, rv_notes *notes, rv_error *err)
{
    const rv_input_file *input = volume->files[0];
    if (is_given_twice(rec, input)) {
        rv_note(notes, RV_WARNING, "%s: given twice, and read once.", input->path);
        return RV_OK;
    }
    rv_vdif_part part = {.input = input};
    rv_vdif_layout *layout = &part.scanned.layout;
    bool found;
    RV_TRY(rv_vdif_index_volume(volume, false, err));
    RV_TRY(rv_vdif_lock_on(&part.scanned.stream, volume, &found, err));
    if (!found && !rv_vdif_pass_over(volume))
        return rv_vdif_refuse_frameless(volume, err);
    if (!found) {
        pass_over(others, input->path);
        return RV_OK;
    }
    RV_TRY(rv_vdif_layout_of(layout, &part.scanned.stream.model, options, input->path, err));
    if (rec->n_parts == 0)
        rec->layout = *layout;
    const rv_vdif_layout *first = &rec->layout;
    if (layout->bits != first->bits || layout->n_chans != first->n_chans ||
        layout->is_complex != first->is_complex)
        return rv_fail(err, RV_INPUT,
                       "%s has %d channels of %s %d-bit samples, but %s has %d of %s %d-bit ones. "
                       "Give files of one kind together.",
                       input->path, layout->n_chans, layout->is_complex ? "complex" : "real",
                       layout->bits, rec->parts[0].input->path, first->n_chans,
                       first->is_complex ? "complex" : "real", first->bits);
    if (!rv_grow(&rec->parts, rec->n_parts, sizeof part))
        return rv_out_of_memory(err);
    rec->parts[rec->n_parts++] = part;
    rec->base.n_files += volume->n_files;
    return RV_OK;
}

static rv_status scan_parts(rv_vdif_recording *rec, const rv_source_options *options,
                            rv_notes *notes, rv_error *err)
{
    int64_t total_bytes = 0;
    for (size_t i = 0; i < rec->n_parts; i++)
        total_bytes += rec->parts[i].scanned.stream.size;
    double rate_hz = options->sample_rate_hz;
    rec->skims = options->skims && rate_hz > 0;
    if (!rec->skims && (double)total_bytes > SLOW_SCAN_BYTES &&
        !rv_saved_plan_is_read(options->saved))
        rv_note(notes, RV_NOTE, "reading the frame headers of %s first.",
                rv_quantity_label((double)total_bytes, RV_BYTES).text);

    rec->min_frame_samples = rec->layout.n_samples;
    for (rv_vdif_part *part = rec->parts; part < rec->parts + rec->n_parts; part++) {
        rv_vdif_file *file = &part->scanned;
        double per_second = rate_hz / file->layout.n_samples;
        if (rec->skims && per_second == floor(per_second) && per_second <= 1 << RV_VDIF_FRAME_BITS)
            file->skim_per_second = (int64_t)per_second;
        RV_TRY(rv_vdif_scan(file, (rv_span){0, file->stream.size},
                            RV_MAX(MIN_SEGMENT_BYTES, total_bytes / MAX_SEGMENTS), err));
        if (file->n_frames == 0)
            return rv_vdif_refuse_frameless(file->stream.volume, err);
        rv_vdif_warn_of_faults(file, options, notes);
        rec->min_frame_samples = RV_MIN(rec->min_frame_samples, file->layout.n_samples);
        rec->walk_bytes = RV_MAX(rec->walk_bytes, rv_vdif_walk_bytes(&file->stream));
    }
    return RV_OK;
}

static rv_label rate_label(int64_t rate)
{
    return rv_quantity_label((double)rate, RV_HERTZ);
}

/* Samples in the frames from the start of a second to the highest frame number. */
static int64_t counted_rate(const rv_vdif_file *file)
{
    return (int64_t)(file->max_frame + 1) * file->layout.n_samples;
}

/* The rate that the headers state, if the frames allow it, or 0. */
static int64_t stated_rate(const rv_vdif_file *file, rv_notes *notes)
{
    int64_t rate =
        rv_vdif_stated_bandwidth_hz(&file->stream.model) * (file->layout.is_complex ? 1 : 2);
    /* Lost frames can lower a count a little. Writers of EDV 1 disagree by a factor of two. */
    if (rate % file->layout.n_samples == 0 && rate >= counted_rate(file) &&
        !(file->crosses_second && rate >= 2 * counted_rate(file)))
        return rate;
    if (rate > 0)
        rv_note(notes, RV_WARNING,
                "%s: its headers state a sample rate of %s, which its frame numbers contradict.",
                file->stream.path, rate_label(rate).text);
    return 0;
}

static rv_status check_rate(const rv_vdif_recording *rec, const rv_vdif_file *file, int64_t own,
                            bool given, rv_notes *notes, rv_error *err)
{
    const char *path = file->stream.path;
    const char *remedy = given ? "Check --sample-rate" : "Give files of one sample rate together";
    rv_label rate = rate_label(rec->rate);
    if (rec->rate % file->layout.n_samples ||
        rec->rate / file->layout.n_samples > 1 << RV_VDIF_FRAME_BITS)
        return rv_fail(err, RV_INPUT,
                       "%s: at a sample rate of %s, its frames of %d samples do not divide a "
                       "second into a whole number below 2^24. %s.",
                       path, rate.text, file->layout.n_samples, remedy);
    if (counted_rate(file) > rec->rate)
        return rv_fail(err, RV_INPUT,
                       "%s: it has frame number %d, so its sample rate is at least %s, not %s. %s.",
                       path, file->max_frame, rate_label(counted_rate(file)).text, rate.text,
                       remedy);
    if (own == 0 || own == rec->rate)
        return RV_OK;
    if (!given && own <= rec->rate - rec->rate / 10)
        return rv_fail(err, RV_INPUT, "%s: its sample rate is %s, but another file's is %s. %s.",
                       path, rate_label(own).text, rate.text, remedy);
    rv_note(notes, RV_WARNING, "%s: by itself it gives a sample rate of %s, but %s is used.", path,
            rate_label(own).text, rate.text);
    return RV_OK;
}

static rv_status find_rate(rv_vdif_recording *rec, double given_hz, int64_t *own_rates,
                           rv_notes *notes, rv_error *err)
{
    int64_t least = 1;
    for (size_t i = 0; i < rec->n_parts; i++) {
        const rv_vdif_file *file = &rec->parts[i].scanned;
        int64_t stated = stated_rate(file, notes);
        own_rates[i] = stated ? stated : file->crosses_second ? counted_rate(file) : 0;
        least = RV_MAX(least, counted_rate(file));
        if (own_rates[i] > rec->rate) {
            rec->rate = own_rates[i];
            rec->rate_origin = stated ? "header" : "counted";
        }
        if (stated && file->crosses_second && stated != counted_rate(file))
            rv_note(notes, RV_WARNING,
                    "%s: counting frames gives a sample rate of %s and its headers state %s. The "
                    "last frames of a second are taken to be lost.",
                    file->stream.path, rate_label(counted_rate(file)).text,
                    rate_label(stated).text);
    }
    if (given_hz > 0) {
        if (given_hz > MAX_RATE_HZ || given_hz < 1 || fabs(given_hz - round(given_hz)) > 1e-3)
            return rv_fail(err, RV_USAGE,
                           "--sample-rate: VDIF has a whole number of samples a second, and revis "
                           "takes up to 1e12. Give the rate in full.");
        rec->rate = llround(given_hz);
        rec->rate_origin = "given";
    }
    for (size_t i = 0; rec->rate_origin && i < rec->n_parts; i++)
        RV_TRY(check_rate(rec, &rec->parts[i].scanned, own_rates[i], given_hz > 0, notes, err));
    if (!rec->rate_origin)
        rec->rate = least;
    return RV_OK;
}

/* Sets the observation's spans from the runs of the antennas in use. */
static rv_status find_spans(rv_vdif_recording *rec, rv_error *err)
{
    rv_obs *obs = &rec->base.obs;
    rv_span *runs = NULL;
    size_t n_runs = 0;
    bool complete = true;
    for (const rv_vdif_part *part = rec->parts; part < rec->parts + rec->n_parts; part++) {
        for (size_t t = 0; t < part->scanned.n_threads; t++) {
            const rv_vdif_thread_facts *thread = &part->scanned.threads[t];
            for (size_t r = 0; complete && r < thread->n_runs; r++) {
                const rv_vdif_antenna *antenna = &rec->antennas[part->antennas[t]];
                if (antenna->used && (complete = rv_grow(&runs, n_runs, sizeof *runs)))
                    runs[n_runs++] = rv_vdif_span_of(rec, antenna, thread->runs[r]);
            }
        }
    }
    obs->n_spans = 0;
    obs->clock.rate_samples = rec->rate;
    rv_status st = complete ? rv_obs_add_spans(obs, runs, n_runs, err) : rv_out_of_memory(err);
    if (!rec->rate_origin)
        obs->clock.rate_samples = 0;
    free(runs);
    return st;
}

/* `used` may be NULL, for all. */
static rv_status use_antennas(rv_vdif_recording *rec, const bool *used, rv_error *err)
{
    rv_obs *obs = &rec->base.obs;
    rec->n_used = 0;
    for (int a = 0; a < rec->n_antennas; a++) {
        rec->antennas[a].used = !used || used[a];
        int position = rec->antennas[a].used ? rec->n_used++ : -1;
        obs->inputs[a] = (rv_input){.position = position, .loss_group = position};
    }
    obs->n_loss_groups = rec->n_used;
    return find_spans(rec, err);
}

static rv_status vdif_select(rv_source *source, const bool *used, rv_error *err)
{
    rv_vdif_recording *rec = (rv_vdif_recording *)source;
    if (!rec->rate_origin)
        return rv_fail(err, RV_INPUT,
                       "%s: it crosses no second and its headers state no rate, so the sample rate "
                       "cannot be worked out. State it, for example --sample-rate 32MHz.",
                       source->name);
    RV_TRY(use_antennas(rec, used, err));
    return rv_vdif_check_clocks(rec, err);
}

static rv_status set_clock(rv_vdif_recording *rec, rv_error *err)
{
    int64_t first_s = INT64_MAX, last_s = INT64_MIN;
    for (const rv_vdif_antenna *a = rec->antennas; a < rec->antennas + rec->n_antennas; a++) {
        first_s = RV_MIN(first_s, rv_vdif_stamp_second(a->extent.first) + a->shift_s);
        last_s = RV_MAX(last_s, rv_vdif_stamp_second(a->extent.last) + a->shift_s);
    }
    if (first_s < 0 || (double)(last_s - first_s + 1) * (double)rec->rate > 0x1p61)
        return rv_fail(err, RV_INPUT,
                       "%s: its time stamps run from GPS second %" PRId64 " to %" PRId64
                       ", which is too far to count in samples. Mend the clocks with --time-shift.",
                       rec->base.name, first_s, last_s);
    rec->base.obs.clock = (rv_clock){first_s, rec->rate, 1, 0};
    return RV_OK;
}

static rv_status describe_observation(rv_vdif_recording *rec, const rv_source_options *options,
                                      rv_notes *notes, rv_error *err)
{
    rv_obs *obs = &rec->base.obs;
    const rv_vdif_layout *layout = &rec->layout;
    bool as_bands = options->nchan || !layout->is_complex;
    RV_TRY(rv_vdif_find_antennas(rec, options, as_bands ? layout->n_chans : 1, notes, err));
    RV_TRY(set_clock(rec, err));
    obs->format = "vdif";
    obs->sky_remedy = "VDIF does not record them, so give --vex or --setup";
    obs->n_chans = as_bands ? 1 : layout->n_chans;
    obs->chan_width_hz = rec->rate_origin ? (double)rec->rate / (layout->is_complex ? 1 : 2) : NAN;
    obs->bands_interleaved = true;
    obs->can_channelise = as_bands;
    obs->coding = rv_vdif_coding(layout->bits, layout->is_complex, options->levels);
    return use_antennas(rec, NULL, err);
}

static void vdif_close(rv_source *source)
{
    rv_vdif_recording *rec = (rv_vdif_recording *)source;
    for (size_t i = 0; i < rec->n_parts; i++) {
        rv_vdif_file_free(&rec->parts[i].scanned);
        free(rec->parts[i].antennas);
    }
    free(rec->parts);
    rv_vdif_volumes_free(&rec->volumes);
    free(rec->antennas);
    free(rec);
}

static rv_status vdif_open(rv_source **out, const rv_inputs *inputs,
                           const rv_source_options *options, rv_notes *notes, rv_error *err)
{
    static const rv_source_ops ops = {vdif_select, rv_vdif_block_bytes, rv_vdif_read,
                                      rv_vdif_describe, .close = vdif_close};
    rv_vdif_recording *rec = calloc(1, sizeof *rec);
    if (!rec)
        return rv_out_of_memory(err);
    *out = &rec->base;
    rec->base.ops = &ops;
    rec->base.notes = notes;
    if (options->metafits)
        return rv_fail(err, RV_USAGE,
                       "%s: a metafits does not describe VDIF. Leave out --metafits.",
                       inputs->files[0].path);
    strangers others = {0};
    RV_TRY(rv_vdif_find_volumes(&rec->volumes, inputs, err));
    for (size_t i = 0; i < rec->volumes.n_volumes; i++)
        RV_TRY(add_part(rec, &rec->volumes.volumes[i], &others, options, notes, err));
    if (rec->n_parts == 0)
        return rv_vdif_refuse_frameless(&rec->volumes.volumes[0], err);
    if (others.count > 0)
        rv_note(notes, RV_NOTE, "passed over files that hold no VDIF frames (%zu): %s%s.",
                others.count, others.names, others.count > MAX_NAMED_STRANGERS ? " and more" : "");
    rec->base.name = rec->parts[0].input->path;
    RV_TRY(scan_parts(rec, options, notes, err));

    int64_t *own_rates = calloc(rec->n_parts, sizeof *own_rates);
    rv_status st = own_rates ? find_rate(rec, options->sample_rate_hz, own_rates, notes, err)
                             : rv_out_of_memory(err);
    free(own_rates);
    RV_TRY(st);
    return describe_observation(rec, options, notes, err);
}

int rv_vdif_antenna_thread(const rv_source *source, int antenna)
{
    return ((const rv_vdif_recording *)source)->antennas[antenna].thread;
}

static bool vdif_claims(const rv_input_file *file)
{
    rv_input_file copy = *file, *files = &copy;
    rv_vdif_piece whole = {.bytes = {0, file->size}};
    rv_vdif_volume volume = {RV_VDIF_PLAIN, &files, 1, &whole, 1, .size = file->size};
    rv_vdif_stream stream;
    rv_error ignored;
    bool found;
    return rv_vdif_packing_of(file) != RV_VDIF_PLAIN ||
           (rv_vdif_lock_on(&stream, &volume, &found, &ignored) == RV_OK && found);
}

const rv_input_format rv_vdif_input = {"vdif", vdif_claims, vdif_open,
                                       RV_READS_NCHAN | RV_READS_FRAMES};
