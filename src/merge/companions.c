/* The files that go with the visibilities. */
#include "merge/steps.h"

#include "base/arith.h"
#include "base/text.h"
#include "formats/verify.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_PCAL_HEADER_BYTES = 1024 };

int rv_count_companions(const rv_merge *m)
{
    if (m->format->sidecar_ending)
        return m->files->part.n_files;
    return rv_format_is_folder(m->format)
               ? 1
               : (int)json_array_size(json_object_get(m->record, "pcal_files"));
}

char *rv_companion_path(const rv_merge *m, const rv_piece_file *file, int index)
{
    assert(m->files);
    const char *path = file ? file->path : m->options->output;
    int directory_chars = (int)(rv_base_name(path) - path);
    if (m->format->sidecar_ending)
        return rv_format("%s%s",
                         file ? path : json_string_value(json_array_get(m->paths, (size_t)index)),
                         m->format->sidecar_ending);
    if (rv_format_is_folder(m->format)) { /* OBSID_..., as the visibilities are called */
        const char *name = rv_base_name((file ? file : m->files)->path);
        return rv_format("%.*s%s%.*s.metafits", file ? directory_chars : (int)strlen(path), path,
                         file || rv_ends_with(path, "/") ? "" : "/", (int)strcspn(name, "_"), name);
    }
    const char *name =
        json_string_value(json_array_get(json_object_get(m->record, "pcal_files"), (size_t)index));
    name = name && strncmp(name, "PCAL_", 5) == 0 && !strchr(name, '/') ? name : "PCAL_";
    return file ? rv_format("%s.%s", path, name) : rv_format("%.*s%s", directory_chars, path, name);
}

/* Where the comments that open a phase-cal text end. */
static rv_status find_lines(rv_file_window *text, int64_t *start, rv_error *err)
{
    const uint8_t *bytes = NULL, *newline;
    int64_t size = RV_MIN(text->size, MAX_PCAL_HEADER_BYTES);
    if (size > 0)
        RV_TRY(rv_file_window_get(text, text->size - 1, 1, 0, &bytes, err));
    if (!bytes || *bytes != '\n')
        return rv_refuse_damaged(text->path, "its last line", "is cut short", err);
    RV_TRY(rv_file_window_get(text, 0, size, 0, &bytes, err));
    for (*start = 0; *start < size && bytes[*start] == '#' &&
                     (newline = memchr(bytes + *start, '\n', (size_t)(size - *start)));)
        *start = newline + 1 - bytes;
    return *start > 0 ? RV_OK : rv_refuse_damaged(text->path, "its header", "is missing", err);
}

static rv_status append(rv_merge *m, rv_file_window *from, rv_outfile *out, int64_t *size,
                        rv_error *err)
{
    rv_span bytes = {0, from->size};
    RV_TRY(rv_format_is_folder(m->format) ? rv_verify(from->path, &(rv_verdict){0}, err)
                                          : find_lines(from, &bytes.first, err));
    bytes.first = *size > 0 ? bytes.first : 0;
    RV_TRY(rv_merge_copy(m, from, bytes, out, *size, &(uint32_t){0}, err));
    *size += bytes.end - bytes.first;
    return RV_OK;
}

/* Every piece has the same metafits. */
rv_status rv_join_companion(rv_merge *m, int index, rv_outfile *out, rv_error *err)
{
    int64_t size = 0;
    for (size_t i = 0; i < (rv_format_is_folder(m->format) ? 1 : m->n_files); i++) {
        rv_file_window from = {0};
        char *path = rv_companion_path(m, &m->files[i], index);
        rv_status st = path ? rv_file_window_open(&from, path, err) : rv_out_of_memory(err);
        if (st == RV_OK)
            st = append(m, &from, out, &size, err);
        rv_file_window_close(&from);
        free(path);
        RV_TRY(st);
    }
    return RV_OK;
}
