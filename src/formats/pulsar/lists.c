#include "formats/pulsar/lists.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/lines.h"
#include "formats/pulsar/stretch.h"
#include "formats/words.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

enum { MOST_FIELDS = 7, MOST_MIB = 1 };

rv_status rv_pointings_add(rv_pointing_list *list, const char *name, rv_direction direction,
                           rv_error *err)
{
    rv_pointing pointing = {.direction = direction};
    rv_label ra, dec;
    rv_direction_labels(direction, &ra, &dec);
    snprintf(pointing.name, sizeof pointing.name, "J%.2s%.2s%.3s%.2s", ra.text, ra.text + 3,
             dec.text, dec.text + 4);
    bool is_plain = !name || rv_copy_name(pointing.name, sizeof pointing.name, name);
    for (const char *c = pointing.name; *c; c++)
        is_plain &= *c >= ' ' && *c <= '~';
    if (!is_plain)
        return rv_fail(err, RV_USAGE,
                       "a pointing's name is 1 to %d ASCII characters. Change '%.80s'.",
                       RV_SOURCE_BYTES - 1, name);
    if (list->count == RV_MAX_BEAMS)
        return rv_fail(err, RV_USAGE, "a job makes at most %d beams. Share them among several.",
                       RV_MAX_BEAMS);
    if (!rv_grow(&list->pointings, (size_t)list->count, sizeof pointing))
        return rv_out_of_memory(err);
    list->pointings[list->count++] = pointing;
    return RV_OK;
}

typedef rv_status line_taker(void *context, const char **fields, int n_fields, rv_error *err);

/* Gives what is wrong with a line of titles, or with an entry; or NULL. */
static const char *doubt_of(const char **fields, int n, bool is_entry, bool mixes_separators)
{
    static const char *const titles[] = {" ra raj radeg ra_deg ", " dec decj decdeg dec_deg "};
    if (is_entry)
        return mixes_separators && rv_parse_real(*fields, &(double){0})
                   ? "it seems to have a decimal comma. Write points."
                   : NULL;
    for (int i = 1; i < RV_MIN(n, MOST_FIELDS); i++)
        if (rv_word_row(fields[i - 1], titles, 2) == 1 && rv_word_row(fields[i], titles, 2) == 0)
            return "its titles have Dec before RA. Swap those columns.";
    return NULL;
}

static bool mixes_separators(const char *text)
{
    const char *comma = strchr(text, ','), *other = strpbrk(text, " \t;");
    return comma && other && comma < other && other[-1] != ',' && isdigit((unsigned char)comma[1]);
}

/* Lines before the first entry are titles, unless one of their fields starts as a number does. */
static rv_status read_list(const char *path, line_taker *take, void *context, rv_error *err)
{
    rv_lines lines;
    bool has_any = false;
    rv_status st = rv_lines_open(&lines, path, MOST_MIB, err);
    lines.comment = '#';
    while (st == RV_OK && rv_lines_next(&lines)) {
        const char *fields[MOST_FIELDS];
        bool mixes = mixes_separators(lines.text);
        int n = rv_split_fields(lines.text, fields, MOST_FIELDS);
        for (int i = 0; i < n && i < MOST_FIELDS; i++)
            has_any |= strspn(fields[i] + strspn(fields[i], "+-."), "0123456789") > 0;
        const char *doubt = n > 0 ? doubt_of(fields, n, has_any, mixes) : NULL;
        if (doubt || (has_any && n > 0 && (st = take(context, fields, n, err)) == RV_USAGE))
            st = rv_fail_at(lines.place, err, "%s", doubt ? doubt : err->text);
    }
    st = rv_lines_close(&lines, st, err);
    return st != RV_OK || has_any
               ? st
               : rv_fail(err, RV_INPUT, "%s: it lists nothing. Check the name.", path);
}

static rv_status take_pointing(void *list, const char **fields, int n, rv_error *err)
{
    char text[512] = "";
    rv_direction d;
    if (n / 2 != 1 && n / 2 != 3)
        return rv_fail(err, RV_USAGE,
                       "expected [NAME] RA DEC, such as \"Crab 05:34:32 +22:00:52\".");
    for (int i = n % 2; i < n; i++)
        rv_append(text, sizeof text, "%s%s",
                  i == n % 2           ? ""
                  : i == n % 2 + n / 2 ? ","
                                       : ":",
                  fields[i]);
    RV_TRY(rv_parse_direction("the position", text, &d.ra_rad, &d.dec_rad, err));
    return rv_pointings_add(list, n % 2 ? fields[0] : NULL, d, err);
}

rv_status rv_pointings_read(rv_pointing_list *list, const char *path, rv_error *err)
{
    return read_list(path, take_pointing, list, err);
}

typedef struct {
    double *weights;
    const rv_obs *obs;
    bool is_listed[RV_MAX_INPUTS];
} weighing;

static rv_status take_weight(void *context, const char **fields, int n, rv_error *err)
{
    weighing *w = context;
    double weight, number = -1;
    if (n != 2 || !rv_parse_real(fields[1], &weight) || weight < 0 || weight > 1e6)
        return rv_fail(err, RV_USAGE,
                       "expected an antenna and a weight from 0 to 1e6, such as \"%s 0.5\".",
                       w->obs->antennas->name);
    bool is_number = rv_parse_real(fields[0], &number);
    for (int by_number = 0; by_number <= is_number; by_number++) {
        for (int a = 0; a < w->obs->n_antennas; a++) {
            const rv_antenna *antenna = &w->obs->antennas[a];
            if (by_number ? antenna->number != number : strcasecmp(antenna->name, fields[0]) != 0)
                continue;
            if (w->is_listed[a])
                return rv_fail(err, RV_USAGE, "%s is listed twice. Leave one out.", antenna->name);
            w->is_listed[a] = true;
            w->weights[a] = weight;
            return RV_OK;
        }
    }
    return rv_fail(err, RV_USAGE,
                   "no antenna has the name or number '%.80s'. 'revis inspect' lists them.",
                   fields[0]);
}

rv_status rv_weights_read(double *weights, const rv_obs *obs, const char *path, rv_error *err)
{
    return read_list(path, take_weight, &(weighing){weights, .obs = obs}, err);
}
