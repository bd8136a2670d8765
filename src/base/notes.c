#include "base/notes.h"

#include "base/text.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void rv_note(rv_notes *notes, rv_note_level level, const char *format, ...)
{
    size_t n_kept = json_array_size(notes->kept);
    if (n_kept > RV_MAX_NOTES)
        return;

    char text[2048] = "further notes and warnings are not shown.";
    if (n_kept < RV_MAX_NOTES) {
        va_list args;
        va_start(args, format);
        vsnprintf(text, sizeof text, format, args);
        va_end(args);
    }
    if (notes->show)
        notes->show(level, text);
    json_array_append_new(notes->kept, rv_json_text(text));
}

json_t *rv_json_text(const char *text)
{
    json_t *string = json_string(text);
    if (!string) {
        char *ascii = rv_printable(text);
        string = json_string(ascii);
        free(ascii);
    }
    return string;
}

json_t *rv_json_real(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

char *rv_json_page(const json_t *value, int digits)
{
    char *json = json_dumps(value, JSON_INDENT(2) | JSON_REAL_PRECISION(digits));
    char *text = json ? rv_format("%s\n", json) : NULL;
    free(json);
    return text;
}

json_t *rv_json_command(char **command)
{
    enum { MAX_RECORDED_WORDS = 200 };
    json_t *words = json_array();
    for (int i = 0; command && command[i]; i++) {
        int n_left = 0;
        while (n_left <= MAX_RECORDED_WORDS / 2 && command[i + n_left])
            n_left++;
        /* A shell may have expanded a pattern to thousands of names; options are at the ends. */
        if (i < MAX_RECORDED_WORDS / 2 || n_left <= MAX_RECORDED_WORDS / 2)
            json_array_append_new(words, rv_json_text(command[i]));
        else if (i == MAX_RECORDED_WORDS / 2)
            json_array_append_new(words, json_string("..."));
    }
    return words;
}
