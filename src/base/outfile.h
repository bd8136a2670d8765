/* Output that has its final name only when complete and flushed.
 *
 * Until then it is NAME.partial, under a lock. A partial file that a killed run left behind is
 * replaced; one that a live run holds is an error. */
#ifndef RV_BASE_OUTFILE_H
#define RV_BASE_OUTFILE_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RV_PARTIAL_ENDING ".partial"

typedef struct {
    char *path;
    char *partial_path; /* NULL once committed */
    int fd;
    bool overwrite;
    _Atomic size_t written_bytes;
    bool is_scratch;
} rv_outfile;

/* Whether `path` could be created, without touching anything. */
rv_status rv_outfile_check(const char *path, bool overwrite, rv_error *err);

/* The error for an output that has an input's name. */
#define rv_refuse_to_replace(path, err)                                                            \
    rv_fail(err, RV_USAGE,                                                                         \
            "%s: this is an input, and inputs are never replaced. Choose another name.", path)

/* As rv_outfile_check(), but sure: it creates the partial file and removes it again. */
rv_status rv_outfile_try(const char *path, bool overwrite, rv_error *err);

/* Fails if the file system that will hold `path` has less than `bytes` free. */
rv_status rv_outfile_check_space(const char *path, double bytes, rv_error *err);

/* Whether both names lead to one file or directory. */
bool rv_same_file(const char *a, const char *b);

/* Whether the file at `path` lies directly in `directory`. */
bool rv_lies_in(const char *path, const char *directory);

/* Creates the directory and its parents where they are absent. */
rv_status rv_make_directory(const char *path, rv_error *err);

rv_status rv_outfile_open(rv_outfile **out, const char *path, bool overwrite, rv_error *err);

/* A file without a name beside `path`, which stands for it in messages. It is never committed, and
 * its data are not hurried to the disk. */
rv_status rv_outfile_open_scratch(rv_outfile **out, const char *path, rv_error *err);

/* A file under its own name, which is made if need be, locked, and left as it is when freed. */
rv_status rv_outfile_open_lasting(rv_outfile **out, const char *path, rv_error *err);

/* Whether a run that is alive holds the file that is open as `fd`. */
bool rv_file_is_locked(int fd);

/* Any thread may write. Data start for the disk early, so that committing does not wait long. */
rv_status rv_outfile_write(rv_outfile *f, const void *data, size_t bytes, int64_t offset,
                           rv_error *err);

/* The same for writers that go through a library: they say how much they wrote. */
void rv_outfile_wrote(rv_outfile *f, size_t bytes);

/* The error for a failed write, from errno. */
rv_status rv_outfile_failed(const rv_outfile *f, rv_error *err);

/* Flushes all of the files, and only then gives each its final name. */
rv_status rv_outfile_commit(rv_outfile *const *files, int n_files, rv_error *err);

/* The same, naming the first last, so that it shows all to be there. */
rv_status rv_outfile_commit_backwards(rv_outfile *const *files, int n_files, rv_error *err);

/* Accepts NULL. Removes a file that was not committed. */
void rv_outfile_free(rv_outfile *f);

/* Opens, writes and commits a small file. */
rv_status rv_outfile_put(const char *path, bool overwrite, const void *data, size_t bytes,
                         rv_error *err);

#endif
