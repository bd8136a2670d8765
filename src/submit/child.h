/* Runs other programs, without a shell. */
#ifndef RV_SUBMIT_CHILD_H
#define RV_SUBMIT_CHILD_H

#include "base/notes.h"

#include <stdbool.h>
#include <stdio.h>

/* Words are a JSON array of strings that may hold any bytes, and so are never dumped. */
void rv_words_add(json_t *words, const char *format, ...) RV_PRINTF(2, 3);

/* Writes them on one line, each through rv_quote(). */
void rv_quote_words(FILE *stream, const json_t *words);

typedef struct {
    bool is_absent; /* there is no such program */
    int status;     /* as a shell gives it */
    char *out, *errors;
} rv_child;

/* Finds the first word on the PATH, runs it, and releases `words`. A program that runs has
 * succeeded, whatever its status. Free `child` even on failure. */
rv_status rv_child_run(rv_child *child, json_t *words, rv_error *err);
void rv_child_free(rv_child *child);

#endif
