/* An input file that is read in parts, and the part that was last read. For one thread. */
#ifndef RV_BASE_WINDOW_H
#define RV_BASE_WINDOW_H

#include "base/time.h"

#include <stddef.h>

typedef struct {
    const char *path; /* NULL unless it is open */
    int fd;
    int64_t size;
    uint8_t *bytes;
    size_t capacity;
    rv_span held;
} rv_file_window;

/* `path` must outlive the window. A failure leaves it closed. */
rv_status rv_file_window_open(rv_file_window *file, const char *path, rv_error *err);

/* Points `*out` at `size` bytes, until the next call. If they have to be read, so are as many of
 * the next `ahead` as the file has. */
rv_status rv_file_window_get(rv_file_window *file, int64_t offset, int64_t size, int64_t ahead,
                             const uint8_t **out, rv_error *err);

/* Accepts one that is zeroed or closed. */
void rv_file_window_close(rv_file_window *file);

#endif
