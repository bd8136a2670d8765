#include "merge/steps.h"

#include "base/arith.h"
#include "base/text.h"
#include "formats/formats.h"
#include "formats/record.h"
#include "formats/verify.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static const char *path_at(const rv_merge *m, int index)
{
    return json_string_value(json_array_get(m->paths, (size_t)index));
}

static rv_status add_path(rv_merge *m, char *path, rv_error *err)
{
    bool added = path && json_array_append_new(m->paths, json_string_nocheck(path)) == 0;
    free(path);
    return added ? RV_OK : rv_out_of_memory(err);
}

/* The record of a finished output that is no piece, and is of `job` unless that is NULL. */
static json_t *whole_record(const rv_merge *m, const char *path, const json_t *job, rv_tally *tally)
{
    json_t *record;
    rv_error unused;
    rv_record_read(&record, tally, path, &unused);
    if (record && !json_object_get(record, "piece") &&
        rv_merge_compare(m, job ? job : record, record, &unused) == RV_OK)
        return record;
    json_decref(record);
    return NULL;
}

/* One of several files that stand for the output: it lies in that, or is named for its channels
 * or its beam. */
static bool may_stand_for(const char *path, const char *output, bool is_folder)
{
    const char *name = rv_base_name(path), *dot = rv_find_extension(path);
    const char *stem = rv_base_name(output), *extension = rv_find_extension(output);
    if (is_folder)
        return rv_ends_with(name, ".fits");
    const char *ending = rv_find_file_ending(name, dot);
    return ending < dot && ending - name == extension - stem &&
           strncmp(name, stem, (size_t)(ending - name)) == 0 && strcasecmp(dot, extension) == 0;
}

/* Sets `was_complete`, with the paths and tally, if all of the output's files are there. */
static void look_for_output(rv_merge *m)
{
    const char *output = m->options->output, *dot = *output == '@' ? "./" : "";
    struct stat info;
    bool exists = stat(output, &info) == 0, is_folder = exists && S_ISDIR(info.st_mode);
    char *place = exists ? rv_format("%s%s", dot, output)
                         : rv_format("%s%.*s.", dot, (int)(rv_base_name(output) - output), output);
    rv_inputs found = {0};
    json_t *job = json_incref(m->are_strangers ? NULL : m->record), *last = NULL;
    rv_tally tally, last_tally;
    if (place)
        rv_inputs_add(&found, place, &(rv_error){""});
    for (const rv_input_file *file = found.files; file < found.files + found.n_files; file++) {
        json_t *record = file->named || may_stand_for(file->path, output, is_folder)
                             ? whole_record(m, file->path, last ? last : job, &tally)
                             : NULL;
        if (!record)
            continue;
        json_decref(last);
        last = record;
        last_tally = tally;
        json_array_append_new(m->paths, json_string_nocheck(file->path));
    }
    json_int_t n_files = json_integer_value(json_object_get(last, "n_output_files"));
    m->n_visibility_files = (int)json_array_size(m->paths);
    m->was_complete = last && m->n_visibility_files == RV_MAX(n_files, exists);
    if (m->was_complete) {
        m->tally = last_tally;
        m->are_strangers &= m->record && rv_merge_compare(m, last, m->record, &(rv_error){""});
    } else {
        json_array_clear(m->paths);
    }
    json_decref(last);
    json_decref(job);
    rv_inputs_free(&found);
    free(place);
}

rv_status rv_merge_check_name(const rv_merge *m, const char *path, rv_error *err)
{
    struct stat info;
    bool exists = stat(path, &info) == 0;
    for (const rv_piece_file *f = m->files; exists && f < m->files + m->n_files; f++)
        if (S_ISDIR(info.st_mode) ? rv_format_is_folder(m->format) && rv_lies_in(f->path, path)
                                  : f->device == info.st_dev && f->inode == info.st_ino)
            return rv_fail(
                err, RV_USAGE,
                "%s: this is a piece, and pieces are never replaced. Choose another name.", path);
    return RV_OK;
}

static rv_status check_format(const rv_merge *m, rv_error *err)
{
    const char *output = m->options->output, *extension = m->format->extensions[0];
    const rv_output_format *named;
    bool is_right =
        rv_output_format_find(&named, NULL, output, err) == RV_OK
            ? named == m->format
            : !extension || rv_ends_with(output, rv_piece_name_of(m->files->path).extension);
    return is_right
               ? RV_OK
               : rv_fail(err, RV_USAGE,
                         "%s: the pieces are %s, and merging keeps their format. %s%s.", output,
                         m->format->name, extension ? "End the name with " : "Name a directory",
                         extension ? extension : "");
}

static rv_status name_outputs(rv_merge *m, rv_error *err)
{
    const char *output = m->options->output;
    m->n_visibility_files = 0;
    for (const rv_piece_file *f = m->files; f < m->files + m->n_files; f++) {
        if (f > m->files && f->part.file == f[-1].part.file)
            continue;
        if (f->part.file != m->n_visibility_files++ || f->place.integrations.first != 0 ||
            (m->format->joining == RV_JOINED_AS_DATASETS && f->part.file > 0))
            return rv_refuse_misfit(f->path, err);
        RV_TRY(add_path(m,
                        rv_format_is_folder(m->format)
                            ? rv_join_path(output, rv_base_name(f->path))
                            : rv_piece_path(output, false, f->part.ending),
                        err));
    }
    for (int i = 0; i < rv_count_companions(m); i++)
        RV_TRY(add_path(m, rv_companion_path(m, NULL, i), err));
    return RV_OK;
}

/* A merge that was killed may have named some of its files. Companions are judged by content. */
static bool may_replace(const rv_merge *m, int index)
{
    if (m->options->overwrite || !m->options->resumes || index >= m->n_visibility_files)
        return m->options->overwrite || m->options->resumes;
    json_t *record = whole_record(m, path_at(m, index), m->record, &(rv_tally){0});
    json_decref(record);
    return record != NULL;
}

static rv_status take_record(rv_merge *m, rv_error *err)
{
    json_t *record;
    RV_TRY(rv_record_read(&record, &(rv_tally){0}, m->files->path, err));
    json_decref(m->record);
    m->record = record;
    json_object_del(record, "piece");
    json_object_del(record, "part");
    json_object_del(record, "losses");
    if (m->n_visibility_files > 1)
        json_object_set_new(record, "n_output_files", json_integer(m->n_visibility_files));
    json_t *merged = json_pack("{ss so sI sb}", "version", RV_VERSION, "command",
                               rv_json_command(m->options->command), "n_pieces",
                               (json_int_t)m->n_pieces, "forced", m->options->forces);
    return json_object_set_new(record, "merged", merged) == 0 ? RV_OK : rv_out_of_memory(err);
}

rv_status rv_merge_plan(rv_merge *m, const rv_merge_options *options, rv_error *err)
{
    *m = (rv_merge){options, .paths = json_array()};
    rv_status st = rv_merge_find(m, err);
    if (options->resumes && st != RV_IO && (!m->has_faulty_piece || m->are_strangers))
        look_for_output(m);
    if (m->was_complete)
        return RV_OK;
    RV_TRY(st);
    RV_TRY(check_format(m, err));
    RV_TRY(rv_merge_check_cover(m, err));
    RV_TRY(name_outputs(m, err));
    RV_TRY(rv_merge_check_name(m, options->output, err));
    for (int i = 0; i < (int)json_array_size(m->paths); i++) {
        RV_TRY(rv_merge_check_name(m, path_at(m, i), err));
        RV_TRY(rv_outfile_check(path_at(m, i), may_replace(m, i), err));
    }
    return take_record(m, err);
}

/* Fails if the file has a namesake with other contents. */
static rv_status check_namesake(const rv_outfile *file, rv_error *err)
{
    rv_file_window windows[2] = {{0}};
    uint32_t sums[2] = {0};
    const char *paths[] = {file->path, file->partial_path};
    bool is_same = true;
    for (int i = 0; i < 2; i++)
        is_same = is_same && rv_file_window_open(&windows[i], paths[i], err) == RV_OK &&
                  windows[i].size == windows[0].size &&
                  rv_sum_file(&windows[i], (rv_span){0, windows[i].size}, &sums[i], err) == RV_OK;
    rv_file_window_close(&windows[0]);
    rv_file_window_close(&windows[1]);
    return rv_outfile_check(file->path, is_same && sums[0] == sums[1], err);
}

/* A sidecar is written by the joiner of its file. */
static rv_status write_files(rv_merge *m, int n_outs, rv_error *err)
{
    static rv_joiner *const joiners[] = {[RV_JOINED_AS_DATASETS] = rv_join_uvh5,
                                         [RV_JOINED_AS_ROWS] = rv_join_rows,
                                         [RV_JOINED_AS_IMAGES] = rv_join_images,
                                         [RV_JOINED_AS_SPECTRA] = rv_join_beam};
    rv_outfile **outs = m->outs;
    RV_TRY(rv_outfile_check_space(path_at(m, 0), m->bytes, err));
    for (int i = 0; i < n_outs; i++)
        RV_TRY(rv_outfile_open(&outs[i], path_at(m, i), may_replace(m, i), err));
    for (int i = m->n_visibility_files; !m->format->sidecar_ending && i < n_outs; i++) {
        RV_TRY(rv_join_companion(m, i - m->n_visibility_files, outs[i], err));
        if (!m->options->overwrite)
            RV_TRY(check_namesake(outs[i], err));
    }
    for (size_t first = 0, end = 0; first < m->n_files; first = end) {
        int index = m->files[first].part.file;
        while (end < m->n_files && m->files[end].part.file == index)
            end++;
        RV_TRY(joiners[m->format->joining](m, m->files + first, end - first, outs[index], err));
    }
    return rv_outfile_commit_backwards(outs, n_outs, err);
}

static rv_status write_output(rv_merge *m, rv_error *err)
{
    const char *output = m->options->output;
    bool makes_folder = rv_format_is_folder(m->format) && access(output, F_OK) != 0;
    if (makes_folder)
        RV_TRY(rv_make_directory(output, err));
    int n_outs = (int)json_array_size(m->paths);
    m->outs = calloc((size_t)n_outs, sizeof(rv_outfile *));
    rv_status st = m->outs ? write_files(m, n_outs, err) : rv_out_of_memory(err);
    for (int i = 0; m->outs && i < n_outs; i++)
        rv_outfile_free(m->outs[i]);
    free(m->outs);
    if (st != RV_OK && makes_folder)
        rmdir(output);
    return st;
}

static rv_status remove_file(const char *path, rv_error *err)
{
    if (!path)
        return rv_out_of_memory(err);
    return unlink(path) == 0 || errno == ENOENT
               ? RV_OK
               : rv_fail(err, RV_IO,
                         "%s: the output is complete, but this piece cannot be removed: "
                         "%m. Check its directory's permissions.",
                         path);
}

/* Companions go first, since they are found by way of the visibilities. */
static rv_status remove_piece(const rv_merge *m, const rv_piece_file *file, rv_error *err)
{
    for (int i = 0; i < rv_count_companions(m); i++) {
        char *path = rv_companion_path(m, file, i);
        rv_status st = remove_file(path, err);
        free(path);
        RV_TRY(st);
    }
    RV_TRY(remove_file(file->path, err));
    char *folder = rv_format_is_folder(m->format)
                       ? strndup(file->path, (size_t)(rv_base_name(file->path) - file->path))
                       : NULL;
    if (folder)
        rmdir(folder); /* once it is empty */
    free(folder);
    return RV_OK;
}

rv_status rv_merge_run(rv_merge *m, rv_progress *progress, rv_error *err)
{
    m->progress = progress;
    if (!m->was_complete)
        RV_TRY(write_output(m, err));
    if (!m->options->removes_pieces || m->n_files == 0 || (m->was_complete && m->are_strangers))
        return RV_OK;
    for (int i = 0; m->was_complete && i < m->n_visibility_files; i++)
        RV_TRY(rv_verify(path_at(m, i), &(rv_verdict){0}, err)); /* it will be the only copy */
    for (const rv_piece_file *file = m->files; file < m->files + m->n_files; file++)
        RV_TRY(remove_piece(m, file, err));
    return RV_OK;
}

json_t *rv_merge_json(const rv_merge *m)
{
    json_t *paths = json_array();
    json_int_t bytes = 0;
    for (int i = 0; i < (int)json_array_size(m->paths); i++) {
        struct stat info;
        json_array_append_new(paths, rv_json_text(path_at(m, i)));
        bytes += stat(path_at(m, i), &info) == 0 ? info.st_size : 0;
    }
    return json_pack("{so sI sI sb so}", "outputs", paths, "output_bytes", bytes, "n_pieces",
                     (json_int_t)(m->was_complete ? 0 : m->n_pieces), "was_complete",
                     m->was_complete, "losses", rv_tally_json(&m->tally));
}

void rv_merge_free(rv_merge *m)
{
    for (size_t i = 0; i < m->n_files; i++) {
        free(m->files[i].path);
        free(m->files[i].scans);
    }
    free(m->files);
    json_decref(m->record);
    json_decref(m->paths);
}
