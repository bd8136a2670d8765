#include "formats/formats.h"

#include "base/arith.h"
#include "base/infile.h"
#include "base/text.h"
#include "formats/eda2/eda2.h"
#include "formats/idi/idi.h"
#include "formats/mwa/catalogue.h"
#include "formats/mwa/mwa.h"
#include "formats/pulsar/reader.h"
#include "formats/pulsar/sink.h"
#include "formats/pulsar/writer.h"
#include "formats/spead/spead.h"
#include "formats/spead/xeng_sink.h"
#include "formats/uvfits/uvfits.h"
#include "formats/uvh5/read.h"
#include "formats/uvh5/table.h"
#include "formats/uvh5/uvh5.h"
#include "formats/vdif/vdif.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

/* Formats that are told by name come first: asking them reads nothing. */
static const rv_input_format *const input_formats[] = {
    &rv_mwax_input, &rv_mwa_input, &rv_eda2_input, &rv_spead_input, &rv_vdif_input};

static const rv_output_format *const output_formats[] = {
    &rv_uvh5_output,   &rv_uvfits_output, &rv_idi_output,        &rv_mwax_fits_output,
    &rv_gpubox_output, &rv_xeng_format,   &rv_filterbank_output, &rv_psrfits_output};

typedef struct {
    const rv_output_format *written;
    bool (*claims)(const char *path);
    rv_status (*open_dumps)(rv_vis_reader **out, const char *path, rv_error *err);
    rv_status (*open_table)(rv_table **out, const char *path, rv_error *err);
    rv_status (*open_copy)(rv_table_copy **out, const rv_table *table, rv_outfile *file,
                           const json_t *record, rv_error *err); /* may be NULL */
} vis_format;

/* UVFITS would claim FITS-IDI too, and so comes after it. */
static const vis_format vis_formats[] = {
    {&rv_uvh5_output, rv_uvh5_claims, rv_uvh5_read_open, rv_uvh5_table_open, rv_uvh5_copy_open},
    {&rv_idi_output, rv_idi_claims, rv_idi_read_open, rv_idi_table_open, NULL},
    {&rv_uvfits_output, rv_uvfits_claims, rv_uvfits_read_open, rv_uvfits_table_open,
     rv_uvfits_copy_open},
};

static rv_status refuse_unknown(const rv_inputs *inputs, const char *known, rv_error *err)
{
    const rv_input_file *file = &inputs->files[0];
    int fd;
    RV_TRY(rv_infile_open(file->path, &fd, NULL, err));
    close(fd);
    if (file->size == 0 && inputs->n_files == 1)
        return rv_fail(err, RV_INPUT, "%s: the file is empty. Fetch it again.", file->path);
    if (rv_holds_spectra(file->path))
        return rv_fail(err, RV_INPUT,
                       "%s: it holds spectra, not voltages. 'revis search --dry-run' describes "
                       "them, and 'revis fold' refines folded ones.",
                       file->path);
    return rv_fail(err, RV_INPUT,
                   "%s: not a recording that revis recognises%s. MWA files need their archive "
                   "names (OBSID_GPS_chNNN.dat); otherwise give --input-format (%s).",
                   file->path, inputs->n_files > 1 ? ", and nor is any other input" : "", known);
}

static rv_status find_input_format(const rv_input_format **out, const rv_inputs *inputs,
                                   const char *name, rv_error *err)
{
    char known[128] = "";
    for (int i = 0; i < RV_COUNT(input_formats); i++) {
        *out = input_formats[i];
        if (name && strcasecmp(name, (*out)->name) == 0)
            return RV_OK;
        for (size_t f = 0; !name && f < inputs->n_files; f++)
            if ((*out)->claims(&inputs->files[f]))
                return RV_OK;
        rv_append(known, sizeof known, "%s%s", i ? ", " : "", (*out)->name);
    }
    if (name)
        return rv_fail(err, RV_USAGE, "--input-format '%s': expected one of %s.", name, known);
    return refuse_unknown(inputs, known, err);
}

static bool was_noted(const rv_notes *notes, const char *text)
{
    size_t i;
    json_t *note;
    json_array_foreach(notes->kept, i, note) {
        if (strcmp(json_string_value(note), text) == 0)
            return true;
    }
    return false;
}

/* Each is named once, however many sources a job opens. */
static void warn_of_unread(const rv_input_format *format, const rv_source_options *o,
                           rv_notes *notes)
{
    const struct {
        const char *name;
        unsigned member;
        bool is_given;
    } options[] = {
        {"--metafits", RV_READS_METAFITS, o->metafits != NULL},
        {"--nchan", RV_READS_NCHAN, o->nchan > 0},
        {"--sample-rate", RV_READS_FRAMES, o->sample_rate_hz > 0},
        {"--bits", RV_READS_FRAMES, o->bits > 0},
        {"--frame-channels", RV_READS_FRAMES, o->frame_chans > 0},
        {"--sampling", RV_READS_FRAMES, o->sampling != RV_SAMPLING_DEFAULT},
        {"--levels", RV_READS_FRAMES, o->levels != RV_LEVELS_DEFAULT},
        {"--time-shift", RV_READS_FRAMES, o->n_shifts > 0},
        {"--receiver", RV_READS_RECEIVER, o->receiver != NULL},
        {"--sync-time", RV_READS_SYNC_TIME, o->sync_time.gps_s != 0},
        {"--antennas", RV_READS_ANTENNAS, o->antennas_path != NULL},
        {"--centre-frequency", RV_READS_CENTRE, o->centre_hz > 0},
        {"--spectra-per-heap", RV_READS_HEAP_SAMPLES, o->heap_samples > 0},
        {"--decimation", RV_READS_DECIMATION, o->decimation > 0},
        {"--reorder-window", RV_READS_WINDOW, o->window_heaps > 0},
    };
    for (int i = 0; i < RV_COUNT(options); i++) {
        if (!options[i].is_given || options[i].member & (format->reads | o->job_reads))
            continue;
        char text[256];
        snprintf(text, sizeof text, "%s is ignored: it does not describe %s input. %s",
                 options[i].name, format->name,
                 options[i].member == RV_READS_ANTENNAS
                     ? "It names a file of positions; --select-antennas chooses antennas."
                     : "Leave it out.");
        if (!was_noted(notes, text))
            rv_note(notes, RV_WARNING, "%s", text);
    }
}

rv_status rv_source_open(rv_source **out, const rv_inputs *inputs, const rv_source_options *options,
                         rv_notes *notes, rv_error *err)
{
    const rv_input_format *format;
    *out = NULL;
    if (options->url) {
        warn_of_unread(&rv_spead_input, options, notes); /* before the wait for packets */
        return rv_spead_listen(out, options, notes, err);
    }
    RV_TRY(find_input_format(&format, inputs, options->format, err));
    RV_TRY(format->open(out, inputs, options, notes, err));
    warn_of_unread(format, options, notes);
    return RV_OK;
}

rv_status rv_output_format_find(const rv_output_format **out, const char *name, const char *path,
                                rv_error *err)
{
    char names[128] = "", extensions[128] = "";
    for (int i = 0; i < RV_COUNT(output_formats); i++) {
        *out = output_formats[i];
        if (name && strcasecmp(name, (*out)->name) == 0)
            return RV_OK;
        for (const char *const *extension = (*out)->extensions; *extension; extension++) {
            if (!name && rv_ends_with(path, *extension))
                return RV_OK;
            if (!(*out)->holds_beams)
                rv_append(extensions, sizeof extensions, "%s%s", *extensions ? ", " : "",
                          *extension);
        }
        if (!(*out)->holds_beams)
            rv_append(names, sizeof names, "%s%s", i ? ", " : "", (*out)->name);
    }
    if (name)
        return rv_fail(err, RV_USAGE, "--format '%s': expected one of %s.", name, names);
    return rv_fail(err, RV_USAGE,
                   "%s: the name does not say which format to write. End it with one of %s, or "
                   "give --format (%s).",
                   path, extensions, names);
}

static rv_status find_vis_format(const vis_format **out, const char *path, rv_error *err)
{
    int fd;
    RV_TRY(rv_infile_open(path, &fd, NULL, err));
    close(fd);
    *out = NULL;
    for (int i = 0; !*out && i < RV_COUNT(vis_formats); i++)
        if (vis_formats[i].claims(path))
            *out = &vis_formats[i];
    return RV_OK;
}

bool rv_has_output_name(const char *path)
{
    const rv_output_format *format;
    return rv_ends_with(path, ".fits") ||
           rv_output_format_find(&format, NULL, path, &(rv_error){""}) == RV_OK;
}

bool rv_has_companion_name(const char *path)
{
    return rv_mwa_parse_name(path).kind == RV_MWA_METAFITS ||
           rv_ends_with(path, ".fil" RV_SIDECAR_ENDING) ||
           (strstr(rv_base_name(path), "PCAL_") && !rv_has_output_name(path));
}

bool rv_holds_table(const char *path)
{
    const vis_format *format;
    return find_vis_format(&format, path, &(rv_error){""}) == RV_OK && format;
}

rv_status rv_vis_open(rv_vis_reader **out, const char *path, rv_error *err)
{
    const vis_format *format;
    *out = NULL;
    RV_TRY(find_vis_format(&format, path, err));
    return format ? format->open_dumps(out, path, err) : RV_OK;
}

rv_status rv_table_open(rv_table **out, const char *path, rv_error *err)
{
    const vis_format *format;
    *out = NULL;
    RV_TRY(find_vis_format(&format, path, err));
    if (!format)
        return rv_fail(
            err, RV_INPUT,
            "%s: it is neither UVH5, UVFITS nor FITS-IDI. Give the output of 'revis correlate'.",
            path);
    return format->open_table(out, path, err);
}

rv_status rv_table_copy_open(rv_table_copy **out, const rv_table *table, rv_outfile *file,
                             const json_t *record, rv_error *err)
{
    const rv_output_format *named;
    const vis_format *own = vis_formats;
    while (strcmp(own->written->name, table->format) != 0)
        own++;
    *out = NULL;
    if (!own->open_copy)
        return rv_fail(
            err, RV_USAGE,
            "%s: a model cannot be written as a copy of FITS-IDI. Give a .uvh5 or .uvfits file.",
            table->path);
    if (rv_output_format_find(&named, NULL, file->path, err) != RV_OK || named != own->written)
        return rv_fail(err, RV_USAGE,
                       "%s: the model is written as a copy of %s. End its name with .%s.",
                       file->path, table->path, table->format);
    return own->open_copy(out, table, file, record, err);
}
