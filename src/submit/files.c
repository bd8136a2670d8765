/* What the files beside an output say about its job. */
#include "submit/census.h"

#include "base/arith.h"
#include "base/infile.h"
#include "base/outfile.h"
#include "base/text.h"
#include "formats/checkpoint.h"
#include "formats/record.h"
#include "submit/child.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

/* If `name` is a piece's, of the output `own` with this `extension`, gives the length of its stem
 * and mark; and else 0. A piece of several beams is known by the first. */
static int read_name(rv_piece_mark *mark, const char *name, const char *own, const char *extension)
{
    size_t n_stem = (size_t)(extension - own);
    if (strncmp(name, own, n_stem) != 0)
        return 0;
    const char *start = name + n_stem, *rest = strchrnul(start, '.');
    const char *beam = rv_find_file_ending(start, rest);
    const char *end = strncmp(beam, RV_FIRST_BEAM_ENDING, (size_t)(rest - beam)) ? rest : beam;
    if (end == start || rv_find_piece_mark(start, end, mark) != start ||
        strncmp(rest, extension, strlen(extension)) != 0)
        return 0;
    rest += strlen(extension);
    mark->n_shards = RV_MAX(mark->n_shards, 1);
    bool is_piece =
        mark->shard < mark->n_shards && mark->n_shards <= RV_MAX_PIECES &&
        mark->number < RV_MAX_PIECES &&
        (!*rest || !strcmp(rest, RV_CHECKPOINT_ENDING) || !strcmp(rest, RV_PARTIAL_ENDING));
    return is_piece ? (int)(end - name) : 0;
}

static bool is_locked(const char *path)
{
    int fd;
    if (rv_infile_open(path, &fd, NULL, &(rv_error){""}) != RV_OK)
        return false;
    bool locked = rv_file_is_locked(fd);
    close(fd);
    return locked;
}

/* The MWA's FITS are a folder of files, which all have the same record. */
static void read_output(const char *path, json_t **record, rv_task *t)
{
    rv_inputs inside = {0};
    rv_error ignored;
    rv_tally tally;
    struct stat info;
    if (is_folder(path)) {
        char *plain = rv_format("%s%s", *path == '/' ? "" : "./", path);
        if (plain)
            rv_inputs_add(&inside, plain, &ignored);
        free(plain);
    }
    for (size_t i = 0; i < (inside.files ? inside.n_files : 1); i++) {
        const char *file = inside.files ? inside.files[i].path : path;
        if (rv_ends_with(file, RV_PARTIAL_ENDING))
            t->is_held |= is_locked(file);
        else if (!*record && stat(file, &info) == 0 &&
                 rv_record_read(record, &tally, file, &ignored) == RV_OK && *record) {
            t->tally = tally;
            t->modified_ns = rv_modified_ns(&info);
        }
    }
    rv_inputs_free(&inside);
}

/* Finds the part of `path` that is finished or saved, from 0 to 1. While it has a state, that alone
 * counts. The caller releases `*record`. */
static rv_status look_at(const rv_census *s, const char *path, rv_task *t, json_t **record,
                         rv_error *err)
{
    rv_checkpoint_facts state = {0};
    char *state_path = rv_piece_path(path, true, RV_CHECKPOINT_ENDING);
    char *partial_path = rv_piece_path(path, true, RV_PARTIAL_ENDING);
    rv_status st = state_path && partial_path ? rv_checkpoint_peek(&state, state_path, err)
                                              : rv_out_of_memory(err);
    *t = (rv_task){.work = 1,
                   .is_held = state.is_held || (partial_path && is_locked(partial_path)),
                   .tally = state.tally};
    *record = state.record;
    t->saved = state.n_tiles > 0 ? (double)state.n_done / (double)state.n_tiles : 0;
    if (st == RV_OK && !*record) {
        char *first_beam = rv_piece_path(path, false, RV_FIRST_BEAM_ENDING);
        read_output(first_beam && access(path, F_OK) != 0 ? first_beam : path, record, t);
        free(first_beam);
        const json_t *replaced = json_object_get(s->ledger, "replaces_modified_ns");
        if (path == s->output && replaced && json_integer_value(replaced) == t->modified_ns)
            t->tally = (rv_tally){0};
        else
            t->finished = *record ? 1 : 0;
    }
    t->has_files = state.record || t->finished > 0;
    free(state_path);
    free(partial_path);
    return st;
}

static rv_status add_piece(rv_census *s, const char *path, const rv_piece_mark *mark,
                           const rv_task *found, const rv_piece_place *place, rv_error *err)
{
    if (!s->shards && !(s->shards = calloc((size_t)mark->n_shards, sizeof *s->shards)))
        return rv_out_of_memory(err);
    s->n_shards = s->n_shards ? s->n_shards : mark->n_shards;
    if (place)
        rv_words_add(s->pieces, "%s", path);
    if (mark->n_shards != s->n_shards) {
        rv_words_add(s->strays, "%s", path);
        return RV_OK;
    }
    rv_task *t = &s->shards[mark->shard];
    t->is_held |= found->is_held;
    if (!place)
        return RV_OK;
    int64_t n_bands = place->bands.end - place->bands.first;
    double work = (double)(place->integrations.end - place->integrations.first) * (double)n_bands;
    t->finished += found->finished * work;
    t->saved += found->saved * work;
    t->has_files = true;
    rv_tally_add(&t->tally, &found->tally);
    return s->shards[0].work > 0 ? RV_OK
                                 : rv_census_lay_out(s, place, n_bands < place->job_bands, err);
}

/* A name is not enough: sky_20191.uvh5 may have nothing to do with sky.uvh5. `seen` has the pieces
 * that were met already, under another ending. */
static rv_status add_file(rv_census *s, const char *path, const rv_piece_mark *mark, json_t *seen,
                          int only, rv_notes *notes, rv_error *err)
{
    if (json_object_get(seen, path) || (only >= 0 && mark->shard != only && s->n_shards > 0))
        return RV_OK;
    json_object_set_new_nocheck(seen, path, json_true());
    rv_task found;
    rv_piece_place place;
    json_t *record;
    if (look_at(s, path, &found, &record, err) != RV_OK)
        rv_note(notes, RV_WARNING, "%s", err->text);
    bool is_piece = record && rv_piece_read_place(&place, record, path, err) == RV_OK &&
                    place.shard == mark->shard && place.n_shards == mark->n_shards;
    bool is_starting = !record && found.is_held;
    json_decref(record);
    return is_piece || is_starting ? add_piece(s, path, mark, &found, is_piece ? &place : NULL, err)
                                   : RV_OK;
}

/* A piece that is a folder has its number at the very end, and a file before its extension. */
static rv_status list_pieces(rv_census *s, const char *output, int only, rv_notes *notes,
                             rv_error *err)
{
    const char *own = rv_base_name(output), *own_end = own + strlen(own);
    char *directory = rv_format("%.*s.", (int)(own - output), output);
    struct dirent **entries = NULL;
    int n_entries = directory ? scandir(directory, &entries, NULL, NULL) : -1;
    json_t *seen = json_object();
    rv_status st =
        n_entries >= 0
            ? RV_OK
            : rv_fail(err, RV_INPUT, "%s: cannot list its directory: %m. Check the name.", output);
    for (int i = 0; i < n_entries; i++) {
        rv_piece_mark mark;
        const char *entry = entries[i]->d_name, *extension = own_end;
        int length = read_name(&mark, entry, own, extension);
        if (length == 0)
            length = read_name(&mark, entry, own, extension = rv_find_extension(own));
        if (st == RV_OK && length > 0) {
            char *path =
                rv_format("%.*s%.*s%s", (int)(own - output), output, length, entry, extension);
            st = path ? add_file(s, path, &mark, seen, only, notes, err) : rv_out_of_memory(err);
            free(path);
        }
        free(entries[i]);
    }
    json_decref(seen);
    free(entries);
    free(directory);
    return st;
}

rv_status rv_census_files(rv_census *s, int only, rv_notes *notes, rv_error *err)
{
    json_t *record;
    char *output = rv_piece_path(s->output, true, "");
    rv_status st = output ? list_pieces(s, output, only, notes, err) : rv_out_of_memory(err);
    free(output);
    RV_TRY(st);
    if (look_at(s, s->output, &s->whole, &record, err) != RV_OK)
        rv_note(notes, RV_WARNING, "%s", err->text);
    json_decref(record);
    return RV_OK;
}
