/* Opens a recording in MWAX .sub files. Only headers are read, and the first file's tables. Where
 * rv_may_presume(), most headers too are left until their files' samples are wanted. */
#include "formats/mwa/sub.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/mwa/catalogue.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { USUAL_CHANS = 128 };

static int by_time_and_channel(const void *a, const void *b)
{
    const rv_sub_file *x = a, *y = b;
    return x->gps_s != y->gps_s ? RV_ORDER(x->gps_s, y->gps_s) : RV_ORDER(x->channel, y->channel);
}

static int longest_copy_first(const void *a, const void *b)
{
    const rv_sub_file *x = a, *y = b;
    int order = by_time_and_channel(a, b);
    return order                        ? order
           : x->n_blocks != y->n_blocks ? y->n_blocks - x->n_blocks
                                        : strcmp(x->path, y->path);
}

rv_sub_entry *rv_sub_find(const rv_sub_recording *rec, int64_t index, int channel)
{
    rv_sub_file key = {.gps_s = rec->base.obs.clock.epoch_gps_s + index * RV_SUB_SECONDS,
                       .channel = channel};
    return bsearch(&key, rec->entries, rec->n_entries, sizeof *rec->entries, by_time_and_channel);
}

static rv_status check_rows(const rv_mwa_array *array, const rv_sub_file *file,
                            const rv_sub_row *rows, rv_error *err)
{
    for (int i = 0; array->path && file->delays_at && i < file->n_rows; i++) {
        int number = array->meta.tiles[i / 2].antenna.number;
        if (rows[i].id != (uint16_t)(2 * (int64_t)number + i % 2))
            return rv_fail(err, RV_INPUT,
                           "%s: row %d holds tile %d %c, but %s puts tile %d %c there. Give the "
                           "metafits that it was recorded with, or fetch both again.",
                           file->path, i, rows[i].id / 2, "XY"[rows[i].id % 2], array -> path,
                           number, "XY"[i % 2]);
    }
    return RV_OK;
}

static void warn_of_faults(const rv_sub_recording *rec, const rv_sub_file *file)
{
    if (!file->is_unfinished && !file->has_bad_index)
        return;
    rv_error warning;
    rv_error_set(&warning, "%s: %s", file->path,
                 file->is_unfinished
                     ? "the recorder did not finish it, so none of it is used."
                     : "its header misplaces the packet map or the margins, so they are not used.");
    rv_source_warn(&rec->base, warning.text);
}

static bool is_same_data(const rv_sub_file *a, const rv_sub_file *b)
{
    return a->obsid == b->obsid && by_time_and_channel(a, b) == 0 && a->n_rows == b->n_rows &&
           a->rate == b->rate;
}

static rv_status read_presumed(const rv_sub_entry *entry, rv_sub_file *file, rv_error *err)
{
    RV_TRY(rv_sub_file_read(file, entry->file.path, err));
    if (is_same_data(file, &entry->file))
        return RV_OK;
    return rv_fail(err, RV_INPUT,
                   "%s: its header does not say what its name and size suggest. Run the job "
                   "once with --dry-run --save-plan, which looks into every file.",
                   file->path);
}

rv_status rv_sub_confirm(const rv_sub_recording *rec, rv_sub_entry *entry, rv_error *err)
{
    rv_sub_file file;
    if (!entry->is_presumed)
        return RV_OK;
    RV_TRY(read_presumed(entry, &file, err));
    entry->file = file;
    entry->is_presumed = false;
    warn_of_faults(rec, &file);
    return RV_OK;
}

/* `fact` is about the rows, and may be of no plan. */
static rv_status read_tables(const rv_sub_recording *rec, const rv_sub_entry *entry, rv_fact *fact,
                             rv_sub_tables *tables, rv_error *err)
{
    rv_sub_file *file = &tables->file;
    *file = entry->file;
    if (entry->is_presumed)
        RV_TRY(read_presumed(entry, file, err));
    if (file->n_blocks == 0)
        return RV_OK;
    if (!rv_fact_recall(fact))
        RV_TRY(rv_sub_rows_read(file, tables->rows, err));
    RV_TRY(rv_sub_code_rows(fact, file, tables->rows, err));
    return check_rows(&rec->array, file, tables->rows, err);
}

static rv_status load_tables(const rv_sub_recording *rec, rv_sub_entry *entry, rv_fact fact,
                             rv_error *err)
{
    rv_sub_tables *made = calloc(1, sizeof *made + (size_t)entry->file.n_rows * sizeof *made->rows),
                  *none = NULL;
    if (!made)
        return rv_out_of_memory(err);
    rv_status st = read_tables(rec, entry, &fact, made, err);
    if (st != RV_OK || !atomic_compare_exchange_strong(&entry->tables, &none, made))
        free(made);
    else if (entry->is_presumed)
        warn_of_faults(rec, &made->file);
    return st;
}

rv_status rv_sub_load(const rv_sub_recording *rec, rv_sub_entry *entry,
                      const rv_sub_tables **tables, rv_error *err)
{
    if (!entry->tables)
        RV_TRY(load_tables(rec, entry, (rv_fact){0}, err));
    *tables = entry->tables;
    return RV_OK;
}

static rv_status sub_select(rv_source *source, const bool *used, rv_error *err)
{
    (void)err;
    rv_sub_recording *rec = (rv_sub_recording *)source;
    rv_obs *obs = &source->obs;
    rec->n_selected = 0;
    for (int i = 0; i < 2 * obs->n_antennas; i++) {
        bool is_used = !used || used[i / 2];
        obs->inputs[i].position = obs->inputs[i].loss_group = is_used ? rec->n_selected : 0;
        if (is_used)
            rec->selected[rec->n_selected++] = i;
    }
    obs->n_loss_groups = rec->n_selected;
    return RV_OK;
}

static size_t sub_block_bytes(const rv_source *source, int64_t n_samples)
{
    return 2 * (size_t)n_samples * (size_t)((const rv_sub_recording *)source)->n_selected;
}

static void sub_close(rv_source *source)
{
    rv_sub_recording *rec = (rv_sub_recording *)source;
    for (size_t i = 0; i < rec->n_entries; i++)
        free(atomic_load(&rec->entries[i].tables));
    free(rec->entries);
    rv_mwa_array_free(&rec->array);
    free(rec);
}

/* Job scripts are called .sub too, so in a directory the ending is not enough. */
static bool sub_claims(const rv_input_file *file)
{
    return rv_ends_with(file->path, ".sub") &&
           (file->named || rv_mwa_parse_name(file->path).kind == RV_MWA_SUB ||
            rv_fact_test("MWAX", file, rv_sub_has_header));
}

/* Reads or recalls the header. If it is not known, it may instead be presumed to be `like` another.
 */
static rv_status find_header(const rv_sub_recording *rec, rv_sub_entry *entry,
                             const rv_sub_file *like, rv_error *err)
{
    rv_sub_file *file = &entry->file;
    rv_fact fact = rv_fact_about("MWAX header", entry->input);
    entry->is_presumed = !rv_fact_recall(&fact) && like;
    if (entry->is_presumed) {
        *file = (rv_sub_file){file->path,
                              file->obsid,
                              file->gps_s,
                              file->channel,
                              like->n_rows,
                              like->rate,
                              .n_blocks = like->n_blocks};
        return RV_OK;
    }
    if (!fact.is_recalled)
        RV_TRY(rv_sub_file_read(file, file->path, err));
    RV_TRY(rv_sub_code_file(&fact, file, err));
    warn_of_faults(rec, file);
    return RV_OK;
}

/* The first file with voltages whose name tells the truth. */
typedef struct {
    bool is_wanted;
    int64_t size;
    rv_sub_file file;
} usual_file;

static rv_status add_file(rv_sub_recording *rec, const rv_input_file *input, rv_mwa_name name,
                          usual_file *usual, rv_error *err)
{
    if (!rv_grow(&rec->entries, rec->n_entries, sizeof *rec->entries))
        return rv_out_of_memory(err);
    rv_sub_entry *entry = &rec->entries[rec->n_entries++];
    const rv_sub_file *file = &entry->file;
    bool is_named = name.kind == RV_MWA_SUB;
    *entry = (rv_sub_entry){{input->path, name.obsid, name.gps_s, .channel = name.channel},
                            .input = input};
    if (input->size >= RV_SUB_HEADER_BYTES)
        RV_TRY(find_header(rec, entry, is_named && input->size == usual->size ? &usual->file : NULL,
                           err));
    else if (!is_named)
        return rv_fail(
            err, RV_INPUT,
            "%s: too short for the header of an MWAX .sub file. Fetch it again, or leave "
            "it out.",
            input->path);
    if (usual->is_wanted && is_named && file->n_blocks > 0 && file->obsid == name.obsid &&
        file->gps_s == name.gps_s && file->channel == name.channel)
        *usual = (usual_file){false, input->size, *file};
    return RV_OK;
}

static rv_status add_files(rv_sub_recording *rec, const rv_inputs *inputs, const char **metafits,
                           rv_error *err)
{
    usual_file usual = {.is_wanted = rv_may_presume(inputs)};
    for (rv_input_file *file = inputs->files; file < inputs->files + inputs->n_files; file++) {
        rv_mwa_name name = rv_mwa_parse_name(file->path);
        if (name.kind != RV_MWA_METAFITS) {
            file->passed_over = !file->named && name.kind != RV_MWA_SUB && !sub_claims(file);
            if (!file->passed_over)
                RV_TRY(add_file(rec, file, name, &usual, err));
        } else if (file->named && *metafits) {
            return rv_fail(err, RV_USAGE, "%s and %s: more than one metafits. Give only one.",
                           *metafits, file->path);
        } else if (file->named) {
            *metafits = file->path;
        }
    }
    rec->base.n_files = rec->n_entries;
    return RV_OK;
}

/* Nothing may be presumed of copies, nor of the first file that has voltages. */
static rv_status sort_files(rv_sub_recording *rec, rv_error *err)
{
    rv_sub_entry *entries = rec->entries;
    for (bool has_changed = true; has_changed;) {
        qsort(entries, rec->n_entries, sizeof *entries, longest_copy_first);
        bool has_model = has_changed = false;
        for (size_t i = 0; i < rec->n_entries; i++) {
            bool has_copy =
                (i > 0 && by_time_and_channel(&entries[i], &entries[i - 1]) == 0) ||
                (i + 1 < rec->n_entries && by_time_and_channel(&entries[i], &entries[i + 1]) == 0);
            if (entries[i].is_presumed && (has_copy || !has_model)) {
                RV_TRY(find_header(rec, &entries[i], NULL, err));
                has_changed = true;
            }
            has_model |= entries[i].file.n_blocks > 0;
        }
    }
    return RV_OK;
}

static void drop_copies(rv_sub_recording *rec, rv_notes *notes)
{
    rv_sub_entry *entries = rec->entries;
    size_t n_kept = 1;
    for (size_t i = 1; i < rec->n_entries; i++) {
        if (by_time_and_channel(&entries[i], &entries[n_kept - 1]) != 0)
            entries[n_kept++] = entries[i];
        else if (i == n_kept)
            rv_note(notes, RV_WARNING,
                    "%s and %s hold the same 8 s of channel %d. Of any such copies, only the "
                    "longest is used.",
                    entries[i - 1].file.path, entries[i].file.path, entries[i].file.channel);
    }
    rec->n_entries = n_kept;
}

static rv_status check_file(const rv_sub_recording *rec, const rv_sub_file *file, rv_error *err)
{
    const rv_sub_file *model = rec->model;
    if (file->obsid != model->obsid)
        return rv_fail(err, RV_INPUT,
                       "%s is of observation %" PRId64 ", but %s is of %" PRId64
                       ". Give one observation at a time.",
                       file->path, file->obsid, model->path, model->obsid);
    if (file->n_blocks > 0 && (file->n_rows != model->n_rows || file->rate != model->rate))
        return rv_fail(err, RV_INPUT,
                       "%s has %d inputs at %d samples a second, but %s has %d at %d. Give them "
                       "separately.",
                       file->path, file->n_rows, file->rate, model->path, model->n_rows,
                       model->rate);
    if ((file->gps_s - model->gps_s) % RV_SUB_SECONDS)
        return rv_fail(
            err, RV_INPUT,
            "%s and %s: they do not start a multiple of 8 s apart. Give them separately.",
            file->path, model->path);
    return rv_mwa_array_check(&rec->array, file->path, file->obsid, file->channel, err);
}

static rv_status check_files(const rv_sub_recording *rec, rv_notes *notes, rv_error *err)
{
    const rv_mwa_array *array = &rec->array;
    const rv_sub_file *first = &rec->entries[0].file,
                      *last = &rec->entries[rec->n_entries - 1].file;
    for (size_t i = 0; i < rec->n_entries; i++)
        RV_TRY(check_file(rec, &rec->entries[i].file, err));
    if (array->path && 2 * array->meta.n_tiles != rec->model->n_rows)
        return rv_fail(err, RV_INPUT,
                       "%s has %d inputs, but %s describes %d. Give the metafits that it was "
                       "recorded with.",
                       rec->model->path, rec->model->n_rows, array->path, 2 * array->meta.n_tiles);
    if (rv_mwa_array_check_time(array, first->path, first->gps_s, notes))
        rv_mwa_array_check_time(array, last->path, last->gps_s, notes);
    return RV_OK;
}

/* Without a metafits, the delay table may still give the tiles' numbers. */
static void name_tiles(rv_obs *obs, const rv_sub_row *rows)
{
    bool numbered = true;
    for (int i = 0; i < 2 * obs->n_antennas; i++)
        numbered &= rows[i].id % 2 == i % 2 && (i == 0 || rows[i].id > rows[i - 1].id);
    for (int i = 0; i < 2 * obs->n_antennas; i += 2) {
        rv_antenna *antenna = &obs->antennas[i / 2];
        antenna->number = (numbered ? rows[i].id : i) / 2;
        snprintf(antenna->name, sizeof antenna->name, "%s%03d", numbered ? "tile" : "slot",
                 antenna->number);
    }
}

static rv_status describe_observation(rv_sub_recording *rec, const rv_sub_row *rows, rv_error *err)
{
    rv_obs *obs = &rec->base.obs;
    const rv_sub_file *model = rec->model;
    bool has_channel[RV_MWA_CHANNELS] = {0};
    for (size_t i = 0; i < rec->n_entries; i++)
        has_channel[rec->entries[i].file.channel] = true;
    RV_TRY(
        rv_mwa_array_describe(&rec->array, model->obsid, model->n_rows / 2, has_channel, obs, err));
    if (!rec->array.path)
        name_tiles(obs, rows);
    for (int b = 0; b < obs->n_bands; b++)
        obs->bands[b].first_hz = (double)obs->bands[b].id * RV_MWA_BAND_HZ;
    obs->format = "mwax";
    obs->n_chans = 1;
    obs->chan_width_hz = model->rate;
    obs->can_channelise = obs->can_shift = true;
    obs->baseband = (rv_baseband){.width_hz = RV_MWA_BAND_HZ, .usual_chans = USUAL_CHANS};
    obs->coding = (rv_coding){.bits = 8, .is_complex = true};
    rv_coding_set_twos_complement(&obs->coding);
    obs->clock = (rv_clock){rec->entries[0].file.gps_s, model->rate, 1, 0};
    for (size_t i = 0; i < rec->n_entries; i++) {
        int64_t first = (rec->entries[i].file.gps_s - obs->clock.epoch_gps_s) * model->rate;
        RV_TRY(rv_obs_add_span(obs, (rv_span){first, first + rv_sub_samples(model)}, err));
    }
    return sub_select(&rec->base, NULL, err);
}

static rv_status open_files(rv_sub_recording *rec, const char *metafits, rv_notes *notes,
                            rv_error *err)
{
    RV_TRY(sort_files(rec, err));
    drop_copies(rec, notes);
    rv_sub_entry *model = rec->entries, *end = model + rec->n_entries;
    while (model < end && model->file.n_blocks == 0)
        model++;
    if (model == end)
        return rv_fail(err, RV_INPUT,
                       "%s: unfinished, or too short to hold 50 ms of voltages%s. Fetch it again.",
                       rec->entries[0].file.path,
                       rec->base.n_files > 1 ? ", like every other input" : "");
    rec->model = &model->file;
    rec->base.name = model->file.path;

    RV_TRY(rv_mwa_array_load(&rec->array, metafits, rec->base.name, model->file.obsid, err));
    RV_TRY(check_files(rec, notes, err));
    RV_TRY(load_tables(rec, model, rv_fact_about("MWAX rows", model->input), err));
    if (!model->file.map_at)
        rv_note(notes, RV_NOTE, "%s has no packet map, so lost packets count as samples of zero.",
                rec->base.name);
    return describe_observation(rec, model->tables->rows, err);
}

static rv_status sub_open(rv_source **out, const rv_inputs *inputs,
                          const rv_source_options *options, rv_notes *notes, rv_error *err)
{
    static const rv_source_ops ops = {sub_select, sub_block_bytes, rv_sub_read, rv_sub_describe,
                                      .close = sub_close};
    rv_sub_recording *rec = calloc(1, sizeof *rec);
    if (!rec)
        return rv_out_of_memory(err);
    *out = &rec->base;
    rec->base.ops = &ops;
    rec->base.notes = notes;
    rec->base.name = inputs->files[0].path;
    if (rv_has_vdif_options(options))
        return rv_fail(err, RV_USAGE,
                       "%s: an MWAX .sub file states its own layout and time. Leave out "
                       "--sample-rate and the other options that describe VDIF.",
                       rec->base.name);

    const char *metafits = NULL;
    RV_TRY(add_files(rec, inputs, &metafits, err));
    if (rec->n_entries == 0)
        return rv_fail(err, RV_INPUT,
                       "%s: no MWAX voltages here. Name the OBSID_GPS_CHANNEL.sub files.",
                       rec->base.name);
    return open_files(rec, options->metafits ? options->metafits : metafits, notes, err);
}

const rv_input_format rv_mwax_input = {"mwax", sub_claims, sub_open,
                                       RV_READS_METAFITS | RV_READS_NCHAN};
