/* Turns the INPUT arguments of a command into a list of files. */
#ifndef RV_BASE_INPUTS_H
#define RV_BASE_INPUTS_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>

enum { RV_MAX_FILES = 1 << 22, RV_MAX_CODE = 16, RV_CHUNK_DIGITS = 8 };

typedef struct {
    char *path;
    char code[RV_MAX_CODE + 1]; /* the station of CODE=FILE, or "" */
    bool named;                 /* by the user, rather than found in a directory */
    int64_t size;
    uint64_t device, inode;
    bool passed_over; /* set by the reader, if it is none of its own */
    int64_t modified_ns;

    /* Set by rv_saved_plan_serve(), or else zero. */
    struct rv_saved_plan *const *saved;
    int common_length; /* of the folder that all the inputs' paths start with */
} rv_input_file;

typedef struct {
    rv_input_file *files;
    size_t n_files;
} rv_inputs;

static inline int64_t rv_modified_ns(const struct stat *info)
{
    return (int64_t)((uint64_t)info->st_mtim.tv_sec * 1000000000 + (uint64_t)info->st_mtim.tv_nsec);
}

/* Adds a file, the files directly in a directory (in natural order), either of those after
 * "CODE=", or every line of "@LIST". A directory also gives the chunks of the FlexBuff recordings
 * in it. "CODE=PATTERN" is expanded, since a shell cannot. Start from a zeroed `inputs`. */
rv_status rv_inputs_add(rv_inputs *inputs, const char *argument, rv_error *err);

/* The number of a FlexBuff chunk, which is named like NAME.00000012, or else -1. */
int rv_chunk_number(const char *path);

/* True if `path` is one of the files that were not passed over, under any name. */
bool rv_inputs_hold(const rv_inputs *inputs, const char *path);

/* As rv_outfile_check(), and it fails for one of those files too. */
rv_status rv_inputs_check_output(const rv_inputs *inputs, const char *path, bool overwrite,
                                 rv_error *err);

void rv_inputs_free(rv_inputs *inputs);

/* Reads a line that ends in LF, CRLF or CR, less any byte order mark. Returns its length, which is
 * `size` if it is too long or is not text, or -1 at the end of the file. */
int rv_read_line(FILE *file, char *line, int size);

#endif
