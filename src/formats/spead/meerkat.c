#include "formats/spead/meerkat.h"

#include "base/arith.h"
#include "base/inputs.h"
#include "base/memory.h"
#include "base/robust.h"
#include "base/text.h"
#include "formats/lines.h"
#include "sky/geometry.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_LINE_BYTES = 4096, MAX_ANTENNAS = RV_MAX_INPUTS / 2 };

/* The fields of a katpoint description that bear on a position. */
enum { NAME, LATITUDE, LONGITUDE, ALTITUDE, DIAMETER, DELAY_MODEL, POINTING_MODEL, N_FIELDS };

static const double MAX_ALTITUDE_M = 1e4, MAX_LENGTH_M = 2e7;

/* An antenna is astray if it is further from the middle one than both of these: a length beyond
 * MeerKAT's longest baseline, and a multiple of the median antenna's distance. */
static const double ASTRAY_M = 2e4, ASTRAY_MEDIANS = 10;

/* What a line said, before its antenna was moved to the first line's reference. */
typedef struct {
    long line;
    rv_site reference;
    bool has_offset;
} origin;

static const char EXAMPLE[] = "m000, -30:42:39.8, 21:26:38.0, 1086.6, 13.5, -8.264 -207.29 8.597";

static const rv_receiver receivers[] = {
    {"l", 1712000000, 1284e6},     {"uhf", 1088000000, 816e6}, {"s0", 1750000000, 2187.5e6},
    {"s1", 1750000000, 2406.25e6}, {"s2", 1750000000, 2625e6}, {"s3", 1750000000, 2843.75e6},
    {"s4", 1750000000, 3062.5e6},
};

rv_status rv_find_receiver(const char *name, const rv_receiver **out, rv_error *err)
{
    char names[64] = "";
    for (int i = 0; i < RV_COUNT(receivers); i++) {
        if (strcasecmp(name, receivers[i].name) == 0) {
            *out = &receivers[i];
            return RV_OK;
        }
        rv_append(names, sizeof names, "%s%s", i ? ", " : "", receivers[i].name);
    }
    return rv_fail(err, RV_USAGE, "--receiver '%s': expected one of %s.", name, names);
}

rv_site rv_meerkat_site(void)
{
    return (rv_site){-(30 + 42 / 60.0 + 39.8 / 3600) * M_PI / 180,
                     (21 + 26 / 60.0 + 38.0 / 3600) * M_PI / 180, 1086.6};
}

/* Removes a comment, and the quotes and brackets of a spreadsheet or of a list in a script. */
static char *tidy(char *line)
{
    *rv_find_comment(line) = '\0';
    for (char *c = line; *c; c++)
        if (strchr("\"'[]", *c))
            *c = ' ';
    return rv_trim(line);
}

/* A title has several words and no number. Anything less strict could pass over a damaged first
 * antenna, and so give every other one the wrong feng_id. */
static bool is_title(const char *line)
{
    static const char breaks[] = ",; \t";
    for (const char *c = line; *c; c++)
        if (isdigit((unsigned char)*c) && (c == line || strchr(",; \t+-", c[-1])))
            return false;
    return strpbrk(line, breaks) != NULL;
}

/* Fields that the line lacks are empty. */
static void split_fields(char *line, const char *fields[N_FIELDS])
{
    const char *separator = strchr(line, ';') ? ";" : strchr(line, ',') ? "," : "\t";
    for (int i = 0; i < N_FIELDS; i++)
        fields[i] = line ? rv_trim(strsep(&line, separator)) : "";
}

/* Keeps the first `capacity` numbers. Returns how many there are, or -1 if one is no length. */
static int parse_lengths(const char *text, double *lengths_m, int capacity)
{
    int count = 0;
    for (char *end; *text; text = end, count++) {
        double length_m = strtod(text, &end);
        if (end == text || (*end && !isspace((unsigned char)*end)) ||
            !(fabs(length_m) <= MAX_LENGTH_M))
            return -1;
        if (count < capacity)
            lengths_m[count] = length_m;
    }
    return count;
}

static rv_status parse_name(const char *text, rv_antenna *antenna, rv_error *err)
{
    size_t length = strlen(text);
    bool plain = length > 0 && length < sizeof antenna->name;
    for (const char *c = text; *c; c++)
        plain &= *c >= ' ' && *c <= '~';
    if (!plain)
        return rv_fail(err, RV_INPUT, "the name must be 1 to %zu ASCII characters",
                       sizeof antenna->name - 1);
    memcpy(antenna->name, text, length + 1);
    return RV_OK;
}

/* The error is only the cause. */
static rv_status parse_description(char *line, rv_site *site, rv_antenna *antenna, rv_error *err)
{
    const char *fields[N_FIELDS];
    split_fields(line, fields);
    if (!*fields[ALTITUDE])
        return rv_fail(err, RV_INPUT, "expected at least a name, latitude, longitude and altitude");
    RV_TRY(parse_name(fields[NAME], antenna, err));
    if (!rv_parse_degrees(fields[LATITUDE], 90, &site->latitude_rad))
        return rv_fail(err, RV_INPUT, "'%.40s' is not a latitude in degrees", fields[LATITUDE]);
    if (!rv_parse_degrees(fields[LONGITUDE], 360, &site->longitude_rad))
        return rv_fail(err, RV_INPUT, "'%.40s' is not a longitude in degrees", fields[LONGITUDE]);
    site->longitude_rad = remainder(site->longitude_rad, 2 * M_PI);
    if (parse_lengths(fields[ALTITUDE], &site->height_m, 1) != 1 ||
        fabs(site->height_m) > MAX_ALTITUDE_M)
        return rv_fail(err, RV_INPUT, "'%.40s' is not an altitude in metres", fields[ALTITUDE]);
    int n_diameters = parse_lengths(fields[DIAMETER], NULL, 0);
    if (n_diameters < 0 || n_diameters > 1)
        return rv_fail(err, RV_INPUT, "'%.40s' is not a diameter in metres", fields[DIAMETER]);

    /* katpoint leaves out trailing zeros, so there may be fewer than three. */
    int n_lengths = parse_lengths(fields[DELAY_MODEL], antenna->enu_m, 3);
    if (n_lengths < 0)
        return rv_fail(err, RV_INPUT, "'%.80s' is not east, north and up in metres",
                       fields[DELAY_MODEL]);
    double north_m = 0;
    if (n_lengths == 1 && parse_lengths(fields[POINTING_MODEL], &north_m, 1) == 1 && north_m != 0)
        return rv_fail(err, RV_INPUT, "east, north and up must be one field, with spaces between");
    return RV_OK;
}

static bool same_site(const rv_site *a, const rv_site *b)
{
    return a->latitude_rad == b->latitude_rad && a->longitude_rad == b->longitude_rad &&
           a->height_m == b->height_m;
}

static double distance_m(const rv_antenna *a, const rv_antenna *b)
{
    double squares = 0;
    for (int i = 0; i < 3; i++)
        squares += (a->enu_m[i] - b->enu_m[i]) * (a->enu_m[i] - b->enu_m[i]);
    return sqrt(squares);
}

static rv_status add_antenna(char *line, rv_site *site, rv_antenna *antennas, int index,
                             origin *own, rv_error *err)
{
    rv_antenna *antenna = &antennas[index];
    *antenna = (rv_antenna){.number = index};
    RV_TRY(parse_description(line, &own->reference, antenna, err));
    own->has_offset = distance_m(antenna, &(rv_antenna){0}) > 0;
    if (index == 0)
        *site = own->reference;
    if (!same_site(&own->reference, site))
        rv_enu_move(&own->reference, site, antenna->enu_m);
    for (const rv_antenna *other = antennas; other < antenna; other++) {
        const double *a = antenna->enu_m, *b = other->enu_m;
        if (strcasecmp(other->name, antenna->name) == 0)
            return rv_fail(err, RV_INPUT, "%s is listed twice", antenna->name);
        if (a[0] == b[0] && a[1] == b[1] && a[2] == b[2])
            return rv_fail(err, RV_INPUT, "%s has the position of %s", antenna->name, other->name);
    }
    return RV_OK;
}

static rv_status read_lines(FILE *file, const char *path, rv_site *site, rv_antenna **antennas,
                            int *n_antennas, origin *origins, rv_error *err)
{
    char line[MAX_LINE_BYTES] = "";
    int length;
    for (long n = 1; (length = rv_read_line(file, line, sizeof line)) >= 0; n++) {
        if (length == sizeof line)
            return rv_fail(err, RV_INPUT,
                           "%s, line %ld: too long, or not text. Save the antennas as UTF-8, one "
                           "to a line.",
                           path, n);
        char *text = tidy(line);
        if (!text[strspn(text, ",; \t")] || (*n_antennas == 0 && is_title(text)))
            continue;
        if (*n_antennas == MAX_ANTENNAS)
            return rv_fail(err, RV_INPUT, "%s, line %ld: more than %d antennas. List fewer.", path,
                           n, MAX_ANTENNAS);
        if (!rv_grow(antennas, (size_t)*n_antennas, sizeof **antennas))
            return rv_out_of_memory(err);
        rv_error cause;
        origins[*n_antennas].line = n;
        if (add_antenna(text, site, *antennas, *n_antennas, &origins[*n_antennas], &cause) != RV_OK)
            return rv_fail(err, RV_INPUT,
                           "%s, line %ld: %.200s. Give one katpoint description for each feng_id, "
                           "such as \"%s\".",
                           path, n, cause.text, EXAMPLE);
        ++*n_antennas;
    }
    if (ferror(file))
        return rv_fail(err, RV_INPUT, "%s: cannot read the antennas: %m. Name a text file.", path);
    if (*n_antennas == 0)
        return rv_fail(err, RV_INPUT,
                       "%s: lists no antennas. Give one katpoint description for each feng_id, "
                       "such as \"%s\".",
                       path, EXAMPLE);
    return RV_OK;
}

/* The one that is nearest to all the others. */
static int middle_antenna(const rv_antenna *antennas, int n)
{
    int middle = 0;
    double least_m = INFINITY;
    for (int a = 0; a < n; a++) {
        double sum_m = 0;
        for (int b = 0; b < n; b++)
            sum_m += distance_m(&antennas[a], &antennas[b]);
        middle = sum_m < least_m ? a : middle;
        least_m = fmin(least_m, sum_m);
    }
    return middle;
}

/* A slip too small to put an antenna astray still shows where most lines share one reference, and
 * another gives its offset from somewhere else. */
static void warn_of_strays(const char *path, const rv_antenna *antennas, const origin *origins,
                           int n, rv_notes *notes)
{
    const int middle = middle_antenna(antennas, n);
    const origin *usual = origins;
    double distances_m[MAX_ANTENNAS];
    int lead = 0, n_usual = 0;
    for (int a = 0; a < n; a++) { /* if one reference has a majority, it ends in the lead */
        usual = lead == 0 ? &origins[a] : usual;
        lead += same_site(&origins[a].reference, &usual->reference) ? 1 : -1;
    }
    for (int a = 0; a < n; a++) {
        distances_m[a] = distance_m(&antennas[a], &antennas[middle]);
        n_usual += same_site(&origins[a].reference, &usual->reference);
    }
    double most_m = fmax(ASTRAY_M, ASTRAY_MEDIANS * rv_ranked(distances_m, n, (n - 1) / 2));
    for (int a = 0; a < n; a++) {
        double away_m = distance_m(&antennas[a], &antennas[middle]);
        if (away_m > most_m)
            rv_note(notes, RV_WARNING,
                    "%s, line %ld: %s lies %.0f km from %s, on line %ld. Check their latitudes, "
                    "longitudes and offsets.",
                    path, origins[a].line, antennas[a].name, away_m / 1e3, antennas[middle].name,
                    origins[middle].line);
        else if (2 * n_usual > n && origins[a].has_offset &&
                 !same_site(&origins[a].reference, &usual->reference))
            rv_note(notes, RV_WARNING,
                    "%s, line %ld: the offset of %s is from another place than those of most "
                    "antennas. Check its latitude, longitude and altitude against line %ld.",
                    path, origins[a].line, antennas[a].name, usual->line);
    }
}

rv_status rv_read_katpoint(const char *path, rv_site *site, rv_antenna **antennas, int *n_antennas,
                           rv_notes *notes, rv_error *err)
{
    *antennas = NULL;
    *n_antennas = 0;
    FILE *file = fopen(path, "re");
    if (!file)
        return rv_fail(err, RV_INPUT, "%s: cannot open the antennas: %m. Check the name.", path);
    origin *origins = calloc(MAX_ANTENNAS, sizeof *origins);
    rv_status st = origins ? read_lines(file, path, site, antennas, n_antennas, origins, err)
                           : rv_out_of_memory(err);
    if (st == RV_OK)
        warn_of_strays(path, *antennas, origins, *n_antennas, notes);
    free(origins);
    fclose(file);
    return st;
}
