#include "base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *rv_format(const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return length < 0 ? NULL : text;
}

char *rv_printable(const char *text)
{
    char *copy = malloc(4 * strlen(text) + 1);
    if (!copy)
        return NULL;
    char *out = copy;
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        out += snprintf(out, 5, *c >= ' ' && *c <= '~' ? "%c" : "\\x%02x", *c);
    *out = '\0';
    return copy;
}

void rv_append(char *buffer, size_t size, const char *format, ...)
{
    size_t used = strlen(buffer);
    va_list args;
    va_start(args, format);
    int length = vsnprintf(buffer + used, size - used, format, args);
    va_end(args);
    if (used + (size_t)length >= size)
        memcpy(buffer + size - 4, "...", 4);
}

char *rv_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text;
}

bool rv_copy_name(char *name, size_t size, const char *text)
{
    return (size_t)snprintf(name, size, "%s", text) < size && *text;
}

bool rv_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcasecmp(text + length - tail, suffix) == 0;
}

const char *rv_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *rv_join_path(const char *directory, const char *name)
{
    return rv_format("%s%s%s", directory, rv_ends_with(directory, "/") ? "" : "/", name);
}

void rv_quote(FILE *stream, const char *word)
{
    bool is_plain = *word, has_controls = false;
    for (const unsigned char *c = (const unsigned char *)word; *c; c++) {
        is_plain &= isalnum(*c) || strchr("%+,-./:=@_", *c);
        has_controls |= !isprint(*c);
    }
    fputs(is_plain ? "" : has_controls ? "$'" : "'", stream);
    for (const unsigned char *c = (const unsigned char *)word; *c; c++) {
        if (has_controls && (!isprint(*c) || *c == '\'' || *c == '\\'))
            fprintf(stream, "\\%03o", *c);
        else if (*c == '\'')
            fputs("'\\''", stream);
        else
            fputc(*c, stream);
    }
    fputs(is_plain ? "" : "'", stream);
}
