/* Finds the pieces, and checks that they are of one job. Only one record is kept. */
#include "merge/steps.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/formats.h"
#include "formats/record.h"
#include "pipeline/identity.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

static rv_piece_name take_apart(const char *start, const char *end, const char *extension)
{
    rv_piece_name name = {.start = start, .extension = extension};
    const char *stem_end = rv_find_piece_mark(start, end, &name.mark);
    name.stem_chars = (int)(stem_end - start);
    name.is_numbered = stem_end < end;
    return name;
}

rv_piece_name rv_piece_name_of(const char *path)
{
    const char *start = rv_base_name(path), *end = start, *dot = rv_find_extension(path);
    while (end > path && end[-1] == '/')
        end--;
    const char *slash = memrchr(path, '/', (size_t)(end - path));
    rv_piece_name folder = take_apart(slash ? slash + 1 : path, end, "");
    if (rv_ends_with(start, ".fits") &&
        (folder.is_numbered || strstr(start, "_gpubox") || rv_ends_with(start, "_000.fits")))
        return folder;
    return take_apart(start, rv_find_file_ending(start, dot), dot);
}

static bool same_stem(rv_piece_name a, rv_piece_name b)
{
    return a.stem_chars == b.stem_chars && memcmp(a.start, b.start, (size_t)a.stem_chars) == 0;
}

/* 2 if a piece would be merged into `output` by its name, and 1 if only the extension differs. */
static int likeness(const char *path, const char *output)
{
    rv_piece_name name = rv_piece_name_of(path);
    const char *end = output + strlen(output);
    while (end > output + 1 && end[-1] == '/')
        end--;
    const char *slash = memrchr(output, '/', (size_t)(end - output)),
               *start = slash ? slash + 1 : output, *rest = start + name.stem_chars;
    if (!name.is_numbered || end - start < name.stem_chars ||
        memcmp(start, name.start, (size_t)name.stem_chars) != 0)
        return 0;
    size_t n = (size_t)(end - rest);
    return n == strlen(name.extension) && memcmp(rest, name.extension, n) == 0
               ? 2
               : *name.extension && rest == strrchr(start, '.');
}

/* Whether it is worth opening. */
static bool may_be_piece(const rv_input_file *file)
{
    rv_piece_name name = rv_piece_name_of(file->path);
    return !rv_has_companion_name(file->path) &&
           (file->named || rv_has_output_name(file->path) ||
            (name.is_numbered && strcmp(name.extension, RV_PARTIAL_ENDING) != 0));
}

static int is_numbered(const struct dirent *entry)
{
    const char *name = entry->d_name;
    return entry->d_type != DT_REG && take_apart(name, name + strlen(name), "").is_numbered;
}

/* A directory may be empty, and may hold pieces that are directories. */
static rv_status add_argument(rv_inputs *inputs, const char *name, rv_error *err)
{
    struct dirent **entries;
    int n_entries = *name == '@' ? -1 : scandir(name, &entries, is_numbered, versionsort);
    rv_status st = rv_inputs_add(inputs, name, err);
    if (n_entries < 0)
        return st;
    for (int i = 0; i < n_entries; i++) {
        char *path =
            rv_format("%s%s%s/", name, rv_ends_with(name, "/") ? "" : "/", entries[i]->d_name);
        if (st != RV_IO)
            st = path ? rv_inputs_add(inputs, path, err) : rv_out_of_memory(err);
        free(path);
        free(entries[i]);
    }
    free(entries);
    return st == RV_IO ? st : RV_OK;
}

/* A copy with the other's files in place of its own. */
static json_t *with_files_of(const json_t *record, const json_t *other)
{
    json_t *job = json_copy(json_object_get(record, "job")),
           *theirs = json_object_get(other, "job");
    json_object_set(job, "inputs", json_object_get(theirs, "inputs"));
    json_object_set(job, "files", json_object_get(theirs, "files"));
    return json_pack("{so}", "job", job);
}

rv_status rv_merge_compare(const rv_merge *m, const json_t *record, const json_t *other,
                           rv_error *why)
{
    json_t *lenient = m->options->forces ? with_files_of(other, record) : NULL;
    rv_status st = rv_job_compare(record, lenient ? lenient : other, why);
    if (st == RV_OK)
        st = rv_job_compare(lenient ? lenient : other, record, why);
    json_decref(lenient);
    return st;
}

static rv_status check_job(rv_merge *m, const rv_piece_file *file, json_t *record, rv_error *err)
{
    rv_error why;
    if (!m->record) {
        const json_t *settings = json_object_get(json_object_get(record, "job"), "settings");
        const char *format = json_string_value(json_object_get(settings, "--format"));
        m->record = json_incref(record);
        return rv_output_format_find(&m->format, format ? format : "", "", &why) == RV_OK &&
                       m->format->joining != RV_NOT_JOINED
                   ? RV_OK
                   : rv_refuse_misfit(file->path, err);
    }
    const rv_piece_file *first = m->files;
    rv_status st = rv_merge_compare(m, m->record, record, &why);
    if (st != RV_OK)
        return rv_fail(err, RV_INPUT,
                       "%.400s: it is from another job than %.400s, because %.1000s. Make it "
                       "again, or leave it out%s.",
                       file->path, first->path, why.text,
                       st == RV_INPUT ? "; if the inputs were copies of one another, add --force"
                                      : "");
    bool fits = file->place.job_integrations == first->place.job_integrations &&
                file->place.job_bands == first->place.job_bands &&
                file->part.band_chans == first->part.band_chans &&
                file->part.n_files == first->part.n_files && !file->n_scans == !first->n_scans;
    return fits ? RV_OK : rv_refuse_misfit(file->path, err);
}

static rv_status add_piece(rv_merge *m, const rv_input_file *input, json_t *record,
                           const rv_tally *tally, rv_error *err)
{
    if (!rv_grow(&m->files, m->n_files, sizeof *m->files))
        return rv_out_of_memory(err);
    rv_piece_file *file = &m->files[m->n_files];
    *file = (rv_piece_file){input->path, input->size, input->device, .inode = input->inode};
    RV_TRY(rv_piece_read_place(&file->place, record, file->path, err));
    rv_status st = rv_part_read(&file->part, &file->scans, &file->n_scans, record, file->path, err);
    if (st == RV_OK)
        st = check_job(m, file, record, err);
    if (st == RV_OK && !(file->path = strdup(input->path)))
        st = rv_out_of_memory(err);
    if (st != RV_OK) {
        free(file->scans);
        return st;
    }
    m->n_files++;
    m->bytes += (double)file->size;
    /* Each of a piece's files has all of its losses. */
    if (file->part.first_chan % file->part.band_chans == 0 &&
        file->part.first_chan / file->part.band_chans == file->place.bands.first) {
        rv_tally_add(&m->tally, tally);
        m->n_pieces++;
    }
    return RV_OK;
}

static rv_status look_at(rv_merge *m, const rv_input_file *input, rv_error *err)
{
    json_t *record;
    rv_tally tally;
    bool is_due = input->named ||
                  (rv_piece_name_of(input->path).is_numbered && rv_has_output_name(input->path));
    rv_status st = rv_record_read(&record, &tally, input->path, err);
    if (st == RV_OK && !record && is_due)
        st = rv_fail(err, RV_INPUT,
                     "%s: it has no record from revis, so it is no piece, or is cut short or "
                     "damaged. Make it again, or leave it out.",
                     input->path);
    if (st != RV_OK)
        return is_due ? st : RV_OK;
    if (input->named || json_object_get(record, "piece"))
        st = add_piece(m, input, record, &tally, err);
    json_decref(record);
    return st;
}

static bool is_piece(const char *path)
{
    json_t *record;
    rv_record_read(&record, &(rv_tally){0}, path, &(rv_error){""});
    bool has_place = json_object_get(record, "piece");
    json_decref(record);
    return has_place;
}

/* For directories that have no piece with the output's stem. */
static rv_status check_one_stem(const rv_inputs *inputs, const char *output, rv_error *err)
{
    const char *known = NULL;
    for (const rv_input_file *file = inputs->files; file < inputs->files + inputs->n_files;
         file++) {
        rv_piece_name name = rv_piece_name_of(file->path);
        if (file->named || !name.is_numbered || !may_be_piece(file) ||
            (known && same_stem(name, rv_piece_name_of(known))) || !is_piece(file->path))
            continue;
        if (known)
            return rv_fail(err, RV_INPUT,
                           "%.600s and %.600s are pieces of different outputs, and neither has the "
                           "stem of %.600s. Give -o the name that the job had, or name the pieces.",
                           known, file->path, output);
        known = file->path;
    }
    return RV_OK;
}

static rv_status choose(rv_merge *m, const rv_inputs *inputs, rv_error *err)
{
    const rv_input_file *end = inputs->files + inputs->n_files;
    const char *output = m->options->output;
    int best = 0;
    for (const rv_input_file *file = inputs->files; file < end; file++)
        if (!file->named && (rv_has_output_name(file->path) || likeness(file->path, output) == 2))
            best = RV_MAX(best, likeness(file->path, output));
    for (int i = 0; i < m->options->n_names; i++)
        m->are_strangers |= best < 2 && rv_lies_in(output, m->options->names[i]);
    if (best == 0)
        RV_TRY(check_one_stem(inputs, output, err));
    for (const rv_input_file *file = inputs->files; file < end; file++) {
        bool is_wanted =
            may_be_piece(file) && (file->named || likeness(file->path, output) >= best);
        rv_status st = is_wanted ? look_at(m, file, err) : RV_OK;
        m->has_faulty_piece = st != RV_OK;
        RV_TRY(st);
    }
    return m->n_files > 0 ? RV_OK
                          : rv_fail(err, RV_INPUT,
                                    "%s: no pieces are there. Give what 'revis correlate' wrote "
                                    "with --shard or --split.",
                                    m->options->names[0]);
}

rv_status rv_merge_find(rv_merge *m, rv_error *err)
{
    rv_inputs inputs = {0};
    rv_status st = RV_OK;
    for (int i = 0; st == RV_OK && i < m->options->n_names; i++)
        st = add_argument(&inputs, m->options->names[i], err);
    if (st == RV_OK)
        st = choose(m, &inputs, err);
    rv_inputs_free(&inputs);
    return st;
}
