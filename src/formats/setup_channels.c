#include "formats/setup_channels.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/words.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_LISTED = 100 };

typedef struct {
    double edges_hz[MAX_LISTED];
    char pols[MAX_LISTED];
    int n_edges, n_pols;
    rv_recorded_band first; /* all but its edge and polarisation */
} channel_line;

static rv_status refuse(const char *part, const char *text, rv_error *err)
{
    return rv_fail(err, RV_USAGE,
                   "cannot read %s in '%s'. Give FREQUENCIES, SIDEBAND, WIDTH[, POLARISATIONS][, "
                   "thread N][, index N], such as \"8420.49 8452.49 MHz, upper, 32 MHz, R L\".",
                   part, text);
}

/* A unit serves the bare numbers before it. */
static bool parse_edges(const char *text, channel_line *line)
{
    char numbers[MAX_LISTED][32], unit[16];
    int n_numbers = 0, length;
    while (n_numbers < MAX_LISTED &&
           sscanf(text, " %31[0-9.eE+]%n", numbers[n_numbers], &length) == 1) {
        n_numbers++;
        text += length;
        if (sscanf(text, " %15[a-zA-Z]%n", unit, &length) != 1)
            continue;
        text += length;
        for (; line->n_edges < n_numbers; line->n_edges++)
            if (!rv_parse_signed(numbers[line->n_edges], RV_HERTZ, unit,
                                 &line->edges_hz[line->n_edges]))
                return false;
    }
    return !*text && n_numbers > 0 && line->n_edges == n_numbers;
}

static bool parse_pols(const char *text, channel_line *line)
{
    char word[8];
    for (int length; sscanf(text, "%7s%n", word, &length) == 1; text += length) {
        char *pol = &line->pols[line->n_pols];
        if (line->n_pols == 4 || !rv_parse_polarisation(word, pol) ||
            strchr(line->pols, *pol) != pol)
            return false;
        line->n_pols++;
    }
    return line->n_pols > 0;
}

static bool parse_numbered(const char *text, const char *word, int most, int *value)
{
    int first, last;
    if (*value >= 0 || strncasecmp(text, word, strlen(word)) != 0)
        return false;
    text += strlen(word);
    if (!rv_parse_range(text + strspn(text, " \t="), &first, &last) || first != last || last > most)
        return false;
    *value = first;
    return true;
}

static const char *next_field(char **text)
{
    return *text ? rv_trim(strsep(text, ",")) : "";
}

static rv_status parse_line(char *text, channel_line *line, rv_error *err)
{
    rv_recorded_band *first = &line->first;
    const char *field;
    if (!parse_edges(field = next_field(&text), line))
        return refuse("frequencies with their unit", field, err);
    if (!rv_parse_sideband(field = next_field(&text), &first->is_lower))
        return refuse("the sideband", field, err);
    if (!rv_parse_signed(field = next_field(&text), RV_HERTZ, NULL, &first->width_hz))
        return refuse("the width with its unit", field, err);
    while (text)
        if (!parse_numbered(field = next_field(&text), "thread", RV_LAST_THREAD, &first->thread) &&
            !parse_numbered(field, "index", RV_MAX_CHANS - 1, &first->index) &&
            !parse_pols(field, line))
            return refuse("polarisations (R, L, X or Y), a thread (0 to 1023) or an index", field,
                          err);
    if (first->index >= 0 && first->thread < 0)
        return rv_fail(err, RV_USAGE, "an index is a place in a thread. Add \"thread N\".");
    return RV_OK;
}

rv_status rv_setup_add_channels(rv_setup *setup, char *text, rv_error *err)
{
    channel_line line = {.first = {.thread = -1, .index = -1}};
    RV_TRY(parse_line(text, &line, err));
    rv_recorded_band channel = line.first;
    if (setup->n_channels > 0 && (setup->channels[0].thread < 0) != (channel.thread < 0))
        return rv_fail(err, RV_USAGE,
                       "only some of these channels have a thread. Give it for all or for none.");
    if (channel.thread >= 0 && channel.index < 0) {
        channel.index = 0;
        for (int i = 0; i < setup->n_channels; i++)
            if (setup->channels[i].thread == channel.thread)
                channel.index = setup->channels[i].index + 1;
    }
    for (int i = 0; i < RV_MAX(line.n_pols, 1) * line.n_edges; i++) {
        channel.edge_hz = line.edges_hz[i % line.n_edges];
        channel.pol = line.pols[i / line.n_edges];
        if (!rv_is_sky_band(&channel))
            return rv_fail(err, RV_USAGE,
                           "a band does not lie between 0 and 10 THz. Check its edge and width.");
        if (setup->n_channels == RV_MAX_SETUP_CHANNELS)
            return rv_fail(err, RV_USAGE, "more than %d channels. List fewer.",
                           RV_MAX_SETUP_CHANNELS);
        if (!rv_grow(&setup->channels, (size_t)setup->n_channels, sizeof channel))
            return rv_out_of_memory(err);
        setup->channels[setup->n_channels++] = channel;
        if (channel.thread >= 0 && rv_last_place_is_taken(setup))
            return rv_fail(err, RV_USAGE, "index %d of thread %d is already taken. Give another.",
                           channel.index, channel.thread);
        channel.index += channel.thread >= 0;
    }
    return RV_OK;
}
