#include "formats/words.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>

int rv_word_row(const char *text, const char *const *rows, int n_rows)
{
    char word[32] = " ";
    for (const char *c = text; *c; c++)
        if (!strchr("-_: \t", *c))
            rv_append(word, sizeof word, "%c", tolower((unsigned char)*c));
    rv_append(word, sizeof word, " ");
    for (int i = 0; i < n_rows; i++)
        if (strstr(rows[i], word))
            return i;
    return -1;
}

bool rv_parse_mount(const char *text, rv_mount *mount)
{
    static const char *const rows[] = {
        [RV_AS_THE_ARRAY] = "",
        [RV_AZ_EL] = " azel altaz altz ",
        [RV_EQUATORIAL] = " equa equat equatorial hadec ",
        [RV_XY_EAST_WEST] = " xyew ",
        [RV_XY_NORTH_SOUTH] = " xyns ",
        [RV_NASMYTH_RIGHT] = " nasr nasmythr nasmythright ",
        [RV_NASMYTH_LEFT] = " nasl nasmythl nasmythleft ",
    };
    int row = rv_word_row(text, rows, RV_COUNT(rows));
    if (row >= 0)
        *mount = (rv_mount)row;
    return row >= 0;
}

bool rv_parse_polarisation(const char *text, char *pol)
{
    static const char *const rows[] = {" r rcp ", " l lcp ", " x h ", " y v "};
    int row = rv_word_row(text, rows, RV_COUNT(rows));
    if (row >= 0)
        *pol = "RLXY"[row];
    return row >= 0;
}

bool rv_parse_sideband(const char *text, bool *is_lower)
{
    static const char *const rows[] = {" u usb upper ", " l lsb lower "};
    int row = rv_word_row(text, rows, RV_COUNT(rows));
    *is_lower = row == 1;
    return row >= 0;
}

static rv_status take_threads(void *context, const char *item, rv_error *err)
{
    rv_stream *stream = context;
    int first, last;
    if (!rv_parse_range(item, &first, &last) || last > RV_LAST_THREAD)
        return rv_fail(err, RV_USAGE, "'%.40s' is not a thread. Give ids from 0 to %d.", item,
                       RV_LAST_THREAD);
    for (int id = first; id <= last; id++) {
        for (int i = 0; i < stream->n_threads; i++)
            if (stream->threads[i] == id)
                return rv_fail(err, RV_USAGE, "thread %d is listed twice. List it once.", id);
        if (!rv_grow(&stream->threads, (size_t)stream->n_threads, sizeof id))
            return rv_out_of_memory(err);
        stream->threads[stream->n_threads++] = id;
    }
    return RV_OK;
}

rv_status rv_parse_threads(rv_stream *stream, const char *text, rv_error *err)
{
    return rv_parse_list("threads", text, take_threads, stream, err);
}

bool rv_is_sky_band(const rv_recorded_band *channel)
{
    double low_hz = channel->edge_hz - (channel->is_lower ? channel->width_hz : 0);
    return channel->width_hz >= 1 && low_hz >= 0 && low_hz + channel->width_hz <= RV_MAX_SKY_HZ;
}

bool rv_last_place_is_taken(const rv_setup *setup)
{
    const rv_recorded_band *last = &setup->channels[setup->n_channels - 1];
    for (const rv_recorded_band *c = setup->channels; c < last; c++)
        if (c->stream == last->stream && c->thread == last->thread && c->index == last->index)
            return true;
    return false;
}
