#include "formats/lines.h"

#include "base/arith.h"
#include "base/infile.h"
#include "base/inputs.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_LINE_BYTES = 1 << 16 };

void rv_place_error(rv_place place, rv_error *err, const char *format, ...)
{
    char cause[sizeof err->text]; /* an argument may be `err->text` */
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    rv_error_set(err, "%s, line %d: %s", place.path, place.line, cause);
}

rv_status rv_lines_open(rv_lines *lines, const char *path, int most_mib, rv_error *err)
{
    int fd;
    *lines = (rv_lines){.place.path = path};
    RV_TRY(rv_infile_open(path, &fd, &lines->file_bytes, err));
    if (!(lines->file = fdopen(fd, "r")))
        close(fd);
    if (lines->file_bytes > most_mib * RV_MIB)
        return rv_fail(err, RV_INPUT,
                       "%s: larger than the %d MiB that such a file may be. Check that it is the "
                       "right one, or split it.",
                       path, most_mib);
    lines->buffer = calloc(MAX_LINE_BYTES, 1);
    return lines->file && lines->buffer ? RV_OK : rv_out_of_memory(err);
}

bool rv_lines_next(rv_lines *lines)
{
    if (lines->is_binary)
        return false;
    memset(lines->buffer, 0, (size_t)lines->length); /* so that a line that breaks off is ended */
    int length = rv_read_line(lines->file, lines->buffer, MAX_LINE_BYTES);
    if (length < 0)
        return false;
    lines->place.line++;
    lines->length = (int)strlen(lines->buffer);
    lines->is_binary = length == MAX_LINE_BYTES;
    if (lines->is_binary && lines->comment && strchr(lines->buffer, lines->comment)) {
        char rest[8];
        while (rv_read_line(lines->file, rest, sizeof rest) == sizeof rest)
            continue;
        lines->is_binary = false;
    }
    for (char *space = lines->buffer; (space = strstr(space, "\xc2\xa0"));) /* non-breaking */
        space[0] = space[1] = ' ';
    if (!lines->is_binary)
        lines->text = rv_trim(lines->buffer);
    return !lines->is_binary;
}

static bool is_failed_cell(const char *text)
{
    static const char *const cells[] = {"#N/A",   "#REF!", "#VALUE!", "#DIV/0!",
                                        "#NAME?", "#NUM!", "#NULL!"};
    for (int i = 0; i < RV_COUNT(cells); i++)
        if (strncmp(text, cells[i], strlen(cells[i])) == 0)
            return true;
    return false;
}

char *rv_find_comment(char *text)
{
    while (*(text = strchrnul(text, '#')) && is_failed_cell(text))
        text++;
    return text;
}

int rv_split_fields(char *text, const char **fields, int most)
{
    static const char breaks[] = ",; \t\"";
    int n = 0;
    *rv_find_comment(text) = '\0';
    for (char *rest, *field = strtok_r(text, breaks, &rest); field && n <= most;
         field = strtok_r(NULL, breaks, &rest))
        if (n++ < most)
            fields[n - 1] = field;
    return n;
}

rv_status rv_lines_close(rv_lines *lines, rv_status st, rv_error *err)
{
    if (st == RV_OK && lines->is_binary)
        st = rv_fail_at(lines->place, err,
                        "longer than 64 KiB, or not text. Name a plain ASCII or UTF-8 file.");
    else if (st == RV_OK && ferror(lines->file))
        st = rv_fail(err, RV_IO, "%s: cannot read it: %m. Check the disk, then run again.",
                     lines->place.path);
    if (lines->file)
        fclose(lines->file);
    free(lines->buffer);
    return st;
}
