/* Things the user should be told that are not errors. Not thread-safe. */
#ifndef RV_BASE_NOTES_H
#define RV_BASE_NOTES_H

#include "base/error.h"

#include <jansson.h>

typedef enum { RV_NOTE, RV_WARNING } rv_note_level;

typedef struct {
    void (*show)(rv_note_level level, const char *text); /* may be NULL */
    json_t *kept; /* array of the texts so far, for provenance; may be NULL */
} rv_notes;

/* Shows and keeps one sentence. After RV_MAX_NOTES, one last note says that more were dropped. */
void rv_note(rv_notes *notes, rv_note_level level, const char *format, ...) RV_PRINTF(3, 4);

enum { RV_MAX_NOTES = 50 };

/* A JSON string of any bytes: text that is not UTF-8 has its high bytes written as \xNN. */
json_t *rv_json_text(const char *text);

/* A JSON number, or null for NaN, which stands for "the data do not say". */
json_t *rv_json_real(double value);

/* A new text: indented JSON and a newline, or NULL. Reals have `digits`, or all if that is 0. */
char *rv_json_page(const json_t *value, int digits);

/* An array of the words of a command, or of its first and last hundred. Accepts NULL. */
json_t *rv_json_command(char **command);

#endif
