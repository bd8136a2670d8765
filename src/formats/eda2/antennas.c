#include "formats/eda2/antennas.h"

#include "base/inputs.h"
#include "base/memory.h"
#include "base/units.h"
#include "formats/lines.h"
#include "formats/words.h"

#include <math.h>
#include <string.h>
#include <strings.h>

enum { MAX_LINE_BYTES = 1024, PLAIN_FIELDS = 4, INDEXED_FIELDS = 6 };

static const double MAX_LENGTH_M = 1e5;

static bool parse_number(const char *text, double *value)
{
    return rv_parse_real(text, value) && fabs(*value) <= MAX_LENGTH_M;
}

static bool is_title(const char *const *fields, int n_fields)
{
    double unused;
    for (int i = 0; i < n_fields && i < INDEXED_FIELDS; i++)
        if (parse_number(fields[i], &unused))
            return false;
    return n_fields > 1;
}

static bool puts_north_first(const char *const *titles, int n_titles)
{
    static const char *const axes[] = {" e east easting east_m east(m) ",
                                       " n north northing north_m north(m) "};
    for (int i = 1; i < n_titles && i < INDEXED_FIELDS; i++)
        if (rv_word_row(titles[i - 1], axes, 2) == 1 && rv_word_row(titles[i], axes, 2) == 0)
            return true;
    return false;
}

/* Fills antennas[index], or gives the cause of failure. */
static const char *parse_antenna(const char *const *fields, int n_fields, rv_antenna *antennas,
                                 int index)
{
    rv_antenna *antenna = &antennas[index];
    *antenna = (rv_antenna){.number = index};
    if (n_fields == INDEXED_FIELDS) {
        const char *flag = fields[INDEXED_FIELDS - 1];
        double stated;
        if (!parse_number(*fields++, &stated) || stated != index)
            return "the indices must count up from 0";
        antenna->flagged = strcasecmp(flag, "true") == 0 || strcmp(flag, "1") == 0;
        if (!antenna->flagged && strcasecmp(flag, "false") != 0 && strcmp(flag, "0") != 0)
            return "the flag must be True or False";
    } else if (n_fields != PLAIN_FIELDS) {
        return "expected a name and three lengths";
    }
    for (int i = 0; i < 3; i++)
        if (!parse_number(fields[i + 1], &antenna->enu_m[i]))
            return "east, north and up must be metres from the station's centre";
    for (const char *c = fields[0]; *c; c++)
        if (*c < ' ' || *c > '~' || c - fields[0] == sizeof antenna->name - 1)
            return "the name must be at most 47 ASCII characters";
    memcpy(antenna->name, fields[0], strlen(fields[0]));
    for (int other = 0; other < index; other++)
        if (strcasecmp(antennas[other].name, antenna->name) == 0)
            return "this name is listed twice";
    return NULL;
}

static rv_status read_lines(FILE *file, const char *path, rv_antenna **antennas, int *n_antennas,
                            rv_error *err)
{
    char line[MAX_LINE_BYTES] = "";
    int length;
    for (long n = 1; (length = rv_read_line(file, line, sizeof line)) >= 0; n++) {
        const char *fields[INDEXED_FIELDS], *cause = "too long, or not UTF-8 text";
        if (length < (int)sizeof line) {
            for (char *quote = line; (quote = strchr(quote, '\''));)
                *quote = '"';
            int n_fields = rv_split_fields(line, fields, INDEXED_FIELDS);
            bool is_titles = *n_antennas == 0 && is_title(fields, n_fields);
            if (is_titles && puts_north_first(fields, n_fields))
                return rv_fail(err, RV_INPUT,
                               "%s, line %ld: its titles have north before east. Swap those "
                               "columns.",
                               path, n);
            if (n_fields == 0 || is_titles)
                continue;
            if (!rv_grow(antennas, (size_t)*n_antennas, sizeof **antennas))
                return rv_out_of_memory(err);
            cause = *n_antennas == RV_MAX_INPUTS / 2
                        ? "more antennas than revis can take"
                        : parse_antenna(fields, n_fields, *antennas, *n_antennas);
        }
        if (cause)
            return rv_fail(err, RV_INPUT,
                           "%s, line %ld: %s. Give a line for each antenna, in the order of the "
                           "data, such as \"Ant061 6.4 5.0 0.0\".",
                           path, n, cause);
        ++*n_antennas;
    }
    if (ferror(file))
        return rv_fail(err, RV_INPUT, "%s: cannot read the antennas: %m. Name a text file.", path);
    return RV_OK;
}

rv_status rv_eda2_read_antennas(const char *path, rv_antenna **antennas, int *n_antennas,
                                rv_error *err)
{
    *antennas = NULL;
    *n_antennas = 0;
    FILE *file = fopen(path, "re");
    if (!file)
        return rv_fail(err, RV_INPUT, "%s: cannot open the antennas: %m. Check the name.", path);
    rv_status st = read_lines(file, path, antennas, n_antennas, err);
    fclose(file);
    return st;
}
