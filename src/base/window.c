#include "base/window.h"

#include "base/arith.h"
#include "base/infile.h"

#include <stdlib.h>
#include <unistd.h>

rv_status rv_file_window_open(rv_file_window *file, const char *path, rv_error *err)
{
    *file = (rv_file_window){0};
    RV_TRY(rv_infile_open(path, &file->fd, &file->size, err));
    file->path = path;
    return RV_OK;
}

rv_status rv_file_window_get(rv_file_window *file, int64_t offset, int64_t size, int64_t ahead,
                             const uint8_t **out, rv_error *err)
{
    if (!file->bytes || offset < file->held.first || offset + size > file->held.end) {
        size = RV_MAX(size, RV_MIN(size + ahead, file->size - offset));
        file->held = (rv_span){0, 0};
        if (file->capacity <= (size_t)size) {
            free(file->bytes);
            file->bytes = malloc((size_t)size + 1);
            file->capacity = file->bytes ? (size_t)size + 1 : 0;
        }
        if (!file->bytes)
            return rv_out_of_memory(err);
        RV_TRY(rv_infile_read(file->fd, file->path, file->bytes, (size_t)size, offset, err));
        file->held = (rv_span){offset, offset + size};
    }
    *out = file->bytes + (offset - file->held.first);
    return RV_OK;
}

void rv_file_window_close(rv_file_window *file)
{
    if (file->path)
        close(file->fd);
    free(file->bytes);
    *file = (rv_file_window){0};
}
