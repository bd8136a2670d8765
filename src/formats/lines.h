/* Reads a text file line by line, and words the errors in it. */
#ifndef RV_FORMATS_LINES_H
#define RV_FORMATS_LINES_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct {
    const char *path;
    int line; /* from 1 */
} rv_place;

/* "PATH, line N: ...", as an error of unusable input. */
void rv_place_error(rv_place place, rv_error *err, const char *format, ...) RV_PRINTF(3, 4);
#define rv_fail_at(place, err, ...) (rv_place_error(place, err, __VA_ARGS__), RV_INPUT)

typedef struct {
    rv_place place;
    char *text; /* the line, trimmed, which the caller may change */
    int64_t file_bytes;
    char comment; /* if set, what follows it on a line need not be text */

    FILE *file;
    char *buffer;
    int length;
    bool is_binary;
} rv_lines;

/* Refuses a file of more than `most_mib`, which is below 2048. Close `lines` even on failure. */
rv_status rv_lines_open(rv_lines *lines, const char *path, int most_mib, rv_error *err);

/* False at the end, or if no more can be read. */
bool rv_lines_next(rv_lines *lines);

/* Where the comment after '#' starts, or else the end. A spreadsheet's #N/A, #REF! and the like are
 * values, which their reader must refuse, lest a row be dropped unnoticed. */
char *rv_find_comment(char *text);

/* Cuts a line of a list into fields, at white space, commas and semicolons, less any quotes and any
 * comment. Counts one more than `most` if there are too many. */
int rv_split_fields(char *text, const char **fields, int most);

/* Gives `st` if that is a failure, and else fails if reading did. */
rv_status rv_lines_close(rv_lines *lines, rv_status st, rv_error *err);

#endif
