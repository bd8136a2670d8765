#include "formats/numbers.h"

#include "base/inputs.h"
#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LINE_BYTES = 1 << 20 };
static const char BREAKS[] = " \t,;\"'[]";

typedef struct {
    double *numbers;
    int count, n_lines;
} table;

/* Gives what is wrong with the line, or NULL. */
static const char *take_line(table *t, char *line)
{
    line[strcspn(line, "#")] = '\0';
    line += strspn(line, BREAKS);
    bool is_title = t->count == 0 && isalpha((unsigned char)*line) && strtod(line, NULL) == 0;
    if (!*line || is_title)
        return NULL;
    t->n_lines++;
    for (char *end; *line; line = end + strspn(end, BREAKS)) {
        double number = strtod(line, &end);
        if (end == line || !strchr(BREAKS, *end) || !isfinite(number))
            return "not a number";
        if (t->count == RV_MAX_NUMBERS)
            return "more than 2^22 numbers";
        if (!rv_grow(&t->numbers, (size_t)t->count, sizeof number))
            return "out of memory";
        t->numbers[t->count++] = number;
    }
    return t->n_lines > 1 && t->count > t->n_lines ? "several columns, or decimal commas" : NULL;
}

static rv_status read_lines(FILE *file, char *line, const char *path, const char *what, table *t,
                            rv_error *err)
{
    int length;
    for (long n = 1; (length = rv_read_line(file, line, MAX_LINE_BYTES)) >= 0; n++) {
        const char *fault = length == MAX_LINE_BYTES ? "too long, or not text" : take_line(t, line);
        if (fault)
            return rv_fail(err, RV_INPUT,
                           "%s, line %ld: %s. Give the %s as one number on each line.", path, n,
                           fault, what);
    }
    if (ferror(file))
        return rv_fail(err, RV_INPUT, "%s: cannot read the %s: %m. Name a text file.", path, what);
    if (t->count == 0)
        return rv_fail(err, RV_INPUT, "%s: holds no numbers. Give the %s as one on each line.",
                       path, what);
    return RV_OK;
}

rv_status rv_read_numbers(const char *path, const char *what, double **numbers, int *count,
                          rv_error *err)
{
    table t = {0};
    *numbers = NULL;
    FILE *file = fopen(path, "re");
    if (!file)
        return rv_fail(err, RV_INPUT, "%s: cannot open the %s: %m. Check the name.", path, what);
    char *line = malloc(MAX_LINE_BYTES);
    rv_status st = line ? read_lines(file, line, path, what, &t, err) : rv_out_of_memory(err);
    *numbers = t.numbers;
    *count = t.count;
    free(line);
    fclose(file);
    return st;
}
