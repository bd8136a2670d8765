/* Small string helpers. */
#ifndef RV_BASE_TEXT_H
#define RV_BASE_TEXT_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* A new formatted string, or NULL without memory. */
char *rv_format(const char *format, ...) RV_PRINTF(1, 2);

/* A new copy of `text` with every byte outside printable ASCII written as \xNN, or NULL. */
char *rv_printable(const char *text);

/* Writes a word so that bash reads it back as it is. */
void rv_quote(FILE *stream, const char *word);

/* Appends to the string in `buffer`, ending it with "..." once it is full. */
void rv_append(char *buffer, size_t size, const char *format, ...) RV_PRINTF(3, 4);

/* Cuts white space off both ends, in place. */
char *rv_trim(char *text);

/* Copies a name into `size` bytes. False if it is empty, or had to be cut. */
bool rv_copy_name(char *name, size_t size, const char *text);

/* Ignores letter case. */
bool rv_ends_with(const char *text, const char *suffix);

/* The part of `path` after its last slash. */
const char *rv_base_name(const char *path);

/* A new name for `name` in `directory`, or NULL. */
char *rv_join_path(const char *directory, const char *name);

#endif
