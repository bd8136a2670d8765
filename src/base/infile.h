/* Reading input, which is only ever opened read-only. Errors of the kinds that a shared file system
 * recovers from are tried again, for about 16 s. */
#ifndef RV_BASE_INFILE_H
#define RV_BASE_INFILE_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Opens a regular file; the caller closes `*fd`. `size` may be NULL. */
rv_status rv_infile_open(const char *path, int *fd, int64_t *size, rv_error *err);

/* Reads exactly `bytes`. An early end means that the file has shrunk, and is an error. Trying again
 * opens `path` afresh as `fd`, unless that is open for writing too. */
rv_status rv_infile_read(int fd, const char *path, void *buffer, size_t bytes, int64_t offset,
                         rv_error *err);

/* Opens, reads and closes. */
rv_status rv_infile_read_at(const char *path, void *buffer, size_t bytes, int64_t offset,
                            rv_error *err);

/* The error for a file that no longer reaches `byte`. */
rv_status rv_infile_shrunk(const char *path, int64_t byte, rv_error *err);

/* For a library that reads by itself. If `cause`, an errno, is worth another try, this waits and
 * gives true. Start `*n_tries` at zero. */
bool rv_infile_try_again(int cause, int *n_tries);

/* After that: the error for a `cause` that was worth trying again, and else RV_OK. */
rv_status rv_infile_give_up(const char *path, int cause, rv_error *err);

typedef enum {
    RV_INFILE_SOUND,
    RV_INFILE_SHORT,
    RV_INFILE_REFUSED,    /* it is gone, or closed to us */
    RV_INFILE_FAILED,     /* it cannot be opened, or was not worth trying again */
    RV_INFILE_UNREADABLE, /* the file can be opened, but some of it cannot be read */
} rv_infile_fault;

/* How this thread's latest failure came about, since it last asked. */
rv_infile_fault rv_infile_take_fault(void);

#endif
