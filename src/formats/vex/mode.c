/* What a station records in a mode: $FREQ, $BBC and $IF, and where the channels lie in VDIF. */
#include "formats/vex/parts.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/words.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_STREAMS = 64, CHANNEL_LINK = 4, BBC_LINK = 5 };

typedef struct {
    rv_setup *setup;
    rv_vex_view freq, bbc, intermediate;
    const rv_vex_statement **chan_defs; /* in the set-up's order */
    int n_chan_defs;
} reader;

/* The statement of this name whose first field is the link, or NULL. */
static const rv_vex_statement *linked(const rv_vex_view *view, const char *name, const char *link)
{
    RV_VEX_EACH(s, view, name) {
        if (strcasecmp(rv_vex_link(s, 0), link) == 0)
            return s;
    }
    return NULL;
}

static rv_status read_if(const rv_vex_statement *s, rv_recorded_band *channel, rv_error *err)
{
    /* VEX 2 leaves the physical name empty, and its drafts leave it out. */
    double unused;
    int pol = rv_parse_signed(rv_vex_field(s, 2), RV_HERTZ, NULL, &unused) ? 1 : 2;
    if (!rv_parse_polarisation(rv_vex_field(s, pol), &channel->pol))
        return rv_vex_refuse(s, pol, "the polarisation: R, L, X, Y, H or V", err);
    double *tones[] = {&channel->tone_spacing_hz, &channel->tone_base_hz};
    for (int i = 0, field = pol + 3; i < 2; i++, field++) {
        if (*rv_vex_field(s, field))
            RV_TRY(rv_vex_quantity(s, field, RV_HERTZ, NULL, tones[i], err));
        if (*tones[i] < 0 || *tones[i] > RV_MAX_SKY_HZ)
            return rv_vex_refuse(s, field, "a frequency from 0 to 10 THz", err);
    }
    return RV_OK;
}

static rv_status read_band(const rv_vex_statement *s, rv_recorded_band *channel, rv_error *err)
{
    RV_TRY(rv_vex_quantity(s, 1, RV_HERTZ, NULL, &channel->edge_hz, err));
    if (!rv_parse_sideband(rv_vex_field(s, 2), &channel->is_lower))
        return rv_vex_refuse(s, 2, "the sideband, U or L", err);
    RV_TRY(rv_vex_quantity(s, 3, RV_HERTZ, NULL, &channel->width_hz, err));
    if (!rv_is_sky_band(channel))
        return rv_fail_at(s->place, err,
                          "this band does not lie between 0 and 10 THz. Check its edge and width.");
    return RV_OK;
}

/* `rate` may be NULL. */
static rv_status check_rate(const rv_vex_statement *rate, int field,
                            const rv_recorded_band *channel, rv_error *err)
{
    double rate_hz;
    if (rate && rv_parse_signed(rv_vex_field(rate, field), RV_HERTZ, NULL, &rate_hz) &&
        rate_hz > 2.001 * channel->width_hz)
        return rv_fail_at(
            rate->place, err, "%s oversamples a band of %s. Give the band as half the sample rate.",
            rv_vex_field(rate, field), rv_quantity_label(channel->width_hz, RV_HERTZ).text);
    return RV_OK;
}

/* Adds a channel, which has no place yet. */
static rv_status add_channel(reader *r, const rv_vex_statement *s, rv_recorded_band **added,
                             rv_error *err)
{
    rv_setup *setup = r->setup;
    if (setup->n_channels == RV_MAX_SETUP_CHANNELS)
        return rv_fail_at(s->place, err, "a station records more than %d channels. List fewer.",
                          RV_MAX_SETUP_CHANNELS);
    if (!rv_grow(&setup->channels, (size_t)setup->n_channels, sizeof *setup->channels))
        return rv_out_of_memory(err);
    rv_recorded_band *channel = *added = &setup->channels[setup->n_channels++];
    *channel = (rv_recorded_band){.thread = -1, .index = -1};
    RV_TRY(read_band(s, channel, err));
    if (r->bbc.n_defs == 0 && r->intermediate.n_defs == 0)
        return RV_OK;
    const rv_vex_statement *bbc = linked(&r->bbc, "BBC_assign", rv_vex_link(s, BBC_LINK));
    if (!bbc)
        return rv_vex_refuse(s, BBC_LINK, "a link that the station's $BBC assigns", err);
    const rv_vex_statement *if_def = linked(&r->intermediate, "if_def", rv_vex_link(bbc, 2));
    if (!if_def)
        return rv_vex_refuse(bbc, 2, "a link that the station's $IF defines", err);
    return read_if(if_def, channel, err);
}

/* `link` and `index` are fields of the statement; `place` has the stream and the thread. */
static rv_status place_channel(reader *r, const rv_vex_statement *s, int link, int index,
                               rv_recorded_band place, rv_error *err)
{
    const rv_vex_statement *chan_def = NULL;
    int n_found = 0;
    for (int i = 0; i < r->n_chan_defs; i++)
        if (strcasecmp(rv_vex_link(r->chan_defs[i], CHANNEL_LINK), rv_vex_link(s, link)) == 0) {
            chan_def = r->chan_defs[i];
            n_found++;
        }
    if (n_found != 1)
        return rv_vex_refuse(s, link, "the link of just one of the station's chan_defs", err);
    rv_recorded_band *channel;
    RV_TRY(add_channel(r, chan_def, &channel, err));
    channel->stream = place.stream;
    channel->thread = place.thread;
    RV_TRY(rv_vex_integer(s, index, RV_MAX_CHANS - 1, &channel->index, err));
    if (rv_last_place_is_taken(r->setup))
        return rv_vex_refuse(s, index, "a place in the thread that no other channel has", err);
    return RV_OK;
}

static rv_status add_stream(rv_setup *setup, const rv_vex_statement *s, int field, rv_error *err)
{
    const char *format = s ? rv_vex_field(s, field) : "VDIF";
    if (s && !strcasestr(format, "VDIF"))
        return rv_fail_at(s->place, err,
                          "the format is %.40s, and only VDIF can be read. Convert the recording "
                          "and say VDIF here, or leave the station out.",
                          format);
    if (!rv_grow(&setup->streams, (size_t)setup->n_streams, sizeof *setup->streams))
        return rv_out_of_memory(err);
    setup->streams[setup->n_streams++] = (rv_stream){.is_centred = strcasestr(format, "VDIFD")};
    return RV_OK;
}

static rv_status read_stream_channel(reader *r, const rv_vex_view *view, const rv_vex_statement *s,
                                     rv_error *err)
{
    rv_recorded_band place = {.stream = -1};
    int n_streams = 0;
    RV_VEX_EACH(stream, view, "datastream") {
        if (place.stream < 0 && strcasecmp(rv_vex_link(stream, 0), rv_vex_link(s, 0)) == 0)
            place.stream = n_streams;
        n_streams++;
    }
    if (place.stream < 0)
        return rv_vex_refuse(s, 0, "the link of a datastream", err);
    RV_VEX_EACH(thread, view, "thread") {
        if (strcasecmp(rv_vex_link(thread, 0), rv_vex_link(s, 0)) != 0 ||
            strcasecmp(rv_vex_link(thread, 1), rv_vex_link(s, 1)) != 0)
            continue;
        RV_TRY(rv_vex_integer(thread, 2, RV_LAST_THREAD, &place.thread, err));
        if (strcasecmp(rv_vex_field(thread, 6), "complexDSB") == 0)
            r->setup->streams[place.stream].is_centred = true;
        RV_TRY(place_channel(r, s, 2, 3, place, err));
        return check_rate(thread, 4, &r->setup->channels[r->setup->n_channels - 1], err);
    }
    return rv_vex_refuse(s, 1, "the link of a thread in that datastream", err);
}

static rv_status read_datastreams(reader *r, const rv_vex_view *view, rv_error *err)
{
    rv_setup *setup = r->setup;
    RV_VEX_EACH(s, view, "datastream") {
        if (setup->n_streams == MAX_STREAMS)
            return rv_fail_at(s->place, err, "a station has more than %d datastreams. List fewer.",
                              MAX_STREAMS);
        RV_TRY(add_stream(setup, s, 1, err));
        char *label = setup->streams[setup->n_streams - 1].label;
        if (!rv_copy_name(label, RV_MAX_CODE + 1, rv_vex_field(s, 2)) && *label)
            return rv_vex_refuse(s, 2, "a label of at most 16 characters", err);
    }
    const rv_vex_statement *first;
    RV_TRY(rv_vex_need(view, "channel", &first, err));
    RV_VEX_EACH(s, view, "channel") {
        RV_TRY(read_stream_channel(r, view, s, err));
    }
    return RV_OK;
}

static rv_status read_threads(reader *r, const rv_vex_view *view, rv_error *err)
{
    const rv_vex_statement *first;
    RV_TRY(add_stream(r->setup, rv_vex_next(view, "format", NULL), 0, err));
    RV_TRY(rv_vex_need(view, "channel", &first, err));
    RV_VEX_EACH(s, view, "channel") {
        rv_recorded_band place = {0};
        RV_TRY(rv_vex_integer(s, 1, RV_LAST_THREAD, &place.thread, err));
        RV_TRY(place_channel(r, s, 0, 2, place, err));
    }
    return RV_OK;
}

/* The list in NAME/THREADS/BYTES/BITS. Colons in it have cut the statement into fields. */
static rv_status read_thread_list(rv_stream *stream, const rv_vex_statement *s, rv_error *err)
{
    char format[8 * RV_LAST_THREAD] = "";
    for (int i = 0; i < s->n_fields && i <= RV_LAST_THREAD + 1; i++)
        rv_append(format, sizeof format, "%s,", rv_vex_field(s, i));
    char *rest = format, *parts[4];
    for (int i = 0; i < 4; i++)
        parts[i] = strsep(&rest, "/");
    if (!parts[3] || !*parts[1])
        return RV_OK;
    rv_status st = rv_parse_threads(stream, parts[1], err);
    return st == RV_USAGE ? rv_fail_at(s->place, err, "%s", err->text) : st;
}

static int compare_links(const void *a, const void *b)
{
    const rv_vex_statement *first = *(const rv_vex_statement *const *)a;
    const rv_vex_statement *second = *(const rv_vex_statement *const *)b;
    int order = strcmp(rv_vex_link(first, CHANNEL_LINK), rv_vex_link(second, CHANNEL_LINK));
    return order ? order : RV_ORDER(first, second);
}

static rv_status read_tracks(reader *r, const rv_vex_view *view, rv_error *err)
{
    const rv_vex_statement *format = rv_vex_next(view, "track_frame_format", NULL);
    RV_TRY(add_stream(r->setup, format, 0, err));
    if (format)
        RV_TRY(read_thread_list(r->setup->streams, format, err));
    qsort(r->chan_defs, (size_t)r->n_chan_defs, sizeof(void *), compare_links);
    for (int i = 0; i < r->n_chan_defs; i++) {
        rv_recorded_band *unused;
        RV_TRY(add_channel(r, r->chan_defs[i], &unused, err));
    }
    return RV_OK;
}

static rv_status refuse_bitstreams(reader *r, const rv_vex_view *view, rv_error *err)
{
    (void)r;
    return rv_fail_at(
        view->defs[0]->place, err,
        "bit streams are Mark5B, and only VDIF can be read. Convert the recording and "
        "describe it in $DATASTREAMS, or leave the station out.");
}

static rv_status read_layout(reader *r, const rv_vex_def *mode, const rv_vex_def *station,
                             rv_error *err)
{
    /* The first that the station has counts: files often keep $TRACKS beside a later dialect. */
    static const struct {
        const char *block;
        rv_status (*read)(reader *r, const rv_vex_view *view, rv_error *err);
    } dialects[] = {{"$DATASTREAMS", read_datastreams},
                    {"$THREADS", read_threads},
                    {"$BITSTREAMS", refuse_bitstreams},
                    {"$TRACKS", read_tracks}};
    rv_vex_view view;
    for (int i = 0; i < RV_COUNT(dialects); i++) {
        RV_TRY(rv_vex_resolve(&view, r->freq.vex, dialects[i].block, mode, station, err));
        if (view.n_defs > 0)
            return dialects[i].read(r, &view, err);
    }
    return read_tracks(r, &view, err);
}

rv_status rv_vex_setup(rv_setup *setup, const rv_vex *vex, const rv_vex_def *mode,
                       const rv_vex_def *station, rv_error *err)
{
    const rv_vex_statement *chan_defs[RV_MAX_SETUP_CHANNELS];
    reader r = {.setup = setup, .chan_defs = chan_defs};
    RV_TRY(rv_vex_resolve(&r.freq, vex, "$FREQ", mode, station, err));
    RV_TRY(rv_vex_resolve(&r.bbc, vex, "$BBC", mode, station, err));
    RV_TRY(rv_vex_resolve(&r.intermediate, vex, "$IF", mode, station, err));
    RV_VEX_EACH(s, &r.freq, "chan_def") {
        if (r.n_chan_defs == RV_MAX_SETUP_CHANNELS)
            return rv_fail_at(s->place, err, "a station has more than %d channels. List fewer.",
                              RV_MAX_SETUP_CHANNELS);
        chan_defs[r.n_chan_defs++] = s;
    }
    if (r.n_chan_defs == 0)
        return rv_fail_at(mode->place, err,
                          "mode '%.60s' gives %s no channels. Add it to a ref to $FREQ.",
                          mode->name, station->name);
    RV_TRY(read_layout(&r, mode, station, err));

    /* Several defs may each have a rate of their own. */
    const rv_vex_statement *rate = rv_vex_next(&r.freq, "sample_rate", NULL);
    for (int i = 0; i < setup->n_channels && r.freq.n_defs == 1; i++)
        RV_TRY(check_rate(rate, 0, &setup->channels[i], err));
    return RV_OK;
}
