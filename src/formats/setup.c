#include "formats/setup.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/clocks.h"
#include "formats/eop.h"
#include "formats/setup_channels.h"
#include "formats/words.h"
#include "sky/model.h"

#include <ini.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { VERSION = 1, MAX_FILE_MIB = 16, MAX_VALUE_BYTES = 200 };

typedef enum { TOP, SOURCE, EOP, STATION } section_kind;

/* The keys of a station come first. */
typedef enum {
    CHANNELS,
    THREADS,
    TONES,
    TONE_BASE,
    CENTRED,
    ASCENDS,
    POSITION,
    MOUNT,
    AXIS_OFFSET,
    CLOCK,
    FORMAT_VERSION,
    EXPERIMENT,
    NAME,
    RA,
    DEC,
    UT1_UTC,
    X_POLE,
    Y_POLE,
    N_KEYS
} key_id;

static const struct {
    section_kind section;
    const char *name, *example;
} keys[N_KEYS] = {
    [CHANNELS] = {STATION, "channels", "8420.49 MHz, upper, 32 MHz, R L"},
    [THREADS] = {STATION, "threads", "0, 2, 4-7"},
    [TONES] = {STATION, "tones", "5 MHz, or none"},
    [TONE_BASE] = {STATION, "tone-base", "10 kHz"},
    [CENTRED] = {STATION, "centred", "yes or no"},
    [ASCENDS] = {STATION, "ascends", "yes or no"},
    [POSITION] = {STATION, "position",
                  "4033947.2, 486990.9, 4900431.0, which is geocentric X, Y "
                  "and Z in metres, on the Earth's surface"},
    [MOUNT] = {STATION, "mount", "az-el, equatorial, xy-ew, xy-ns, nasmyth-right or nasmyth-left"},
    [AXIS_OFFSET] = {STATION, "axis-offset", "2.13 m"},
    [CLOCK] = {STATION, "clock",
               "-28.38 us, 0.06 ps/s, 2017-04-01T01:00:00, of which the rate "
               "and the epoch are optional"},
    [FORMAT_VERSION] = {TOP, "version", "1"},
    [EXPERIMENT] = {TOP, "experiment", "n24c1, of at most 47 characters"},
    [NAME] = {SOURCE, "name", "3C279, of at most 47 characters"},
    [RA] = {SOURCE, "ra", "12:56:11.167, 12h56m11.167s or 194.0465 (degrees)"},
    [DEC] = {SOURCE, "dec", "-05:47:21.52 or -5.7893 (degrees)"},
    [UT1_UTC] = {EOP, "ut1-utc", "0.4661 s"},
    [X_POLE] = {EOP, "x-pole", "0.0072 arcsec"},
    [Y_POLE] = {EOP, "y-pole", "0.3811 arcsec"},
};

/* What the section of one station says, or what all the other sections do. */
typedef struct {
    int lines[N_KEYS]; /* where each key stands, or 0 */
    int first_line;
    rv_station station;
    rv_station_clock clock;
    rv_setup setup; /* only its channels */
    rv_stream stream;
    double tone_spacing_hz, tone_base_hz;
} settings;

typedef struct {
    rv_experiment *experiment;
    rv_lines lines;
    const char *follower; /* what inih gets next, instead of a line */
    rv_status st;
    rv_error *err;

    settings common, stations[RV_MAX_VLBI_STATIONS], *current;
    int n_stations;
    section_kind section;
    rv_eop eop;
} reader;

static bool parse_flag(const char *text, bool *flag)
{
    static const char *const rows[] = {" no false off 0 ", " yes true on 1 "};
    int row = rv_word_row(text, rows, RV_COUNT(rows));
    *flag = row == 1;
    return row >= 0;
}

static bool parse_tone(const char *text, double *hz)
{
    *hz = 0;
    return strcasecmp(text, "none") == 0 ||
           (rv_parse_signed(text, RV_HERTZ, NULL, hz) && *hz >= 0 && *hz <= RV_MAX_SKY_HZ);
}

static bool parse_position(char *text, double itrf_m[3])
{
    const char *breaks = strchr(text, ',') ? "," : " \t";
    char *rest, *part = strtok_r(text, breaks, &rest);
    for (int i = 0; i < 3; i++, part = strtok_r(NULL, breaks, &rest))
        if (!part || !rv_parse_signed(part, RV_METRES, "m", &itrf_m[i]))
            return false;
    return !part && rv_is_on_earth(itrf_m);
}

static bool parse_clock(const char *text, rv_station_clock *clock)
{
    char named[MAX_VALUE_BYTES + 2] = "";
    rv_clock_list list = {0};
    rv_append(named, sizeof named, "A=%s", text);
    bool is_clock = rv_clocks_add(&list, named, &(rv_error){""}) == RV_OK;
    if (is_clock)
        *clock = list.clocks[0].clock;
    free(list.clocks);
    return is_clock;
}

static bool parse_ra(const char *text, double *ra_rad)
{
    char both[MAX_VALUE_BYTES + 2] = "";
    double unused;
    rv_append(both, sizeof both, "%s,0", text);
    return rv_parse_direction("", both, ra_rad, &unused, &(rv_error){""}) == RV_OK;
}

static bool parse_value(reader *r, key_id key, char *text)
{
    settings *s = r->current;
    rv_target *target = r->experiment->targets;
    switch (key) {
    case TONES: return parse_tone(text, &s->tone_spacing_hz);
    case TONE_BASE: return parse_tone(text, &s->tone_base_hz);
    case CENTRED: return parse_flag(text, &s->stream.is_centred);
    case ASCENDS: return parse_flag(text, &s->stream.ascends);
    case POSITION: return parse_position(text, s->station.itrf_m);
    case MOUNT: return rv_parse_mount(text, &s->station.mount);
    case AXIS_OFFSET:
        return rv_parse_signed(text, RV_METRES, "m", &s->station.axis_offset_m) &&
               fabs(s->station.axis_offset_m) <= RV_MAX_AXIS_OFFSET_M;
    case CLOCK: return parse_clock(text, &s->clock);
    case FORMAT_VERSION: return strtod(text, &text) == VERSION && !*text;
    case EXPERIMENT: return rv_copy_name(r->experiment->name, sizeof r->experiment->name, text);
    case NAME: return rv_copy_name(target->name, sizeof target->name, text);
    case RA: return parse_ra(text, &target->direction.ra_rad);
    case DEC: return rv_parse_degrees(text, 90, &target->direction.dec_rad);
    case UT1_UTC: return rv_parse_signed(text, RV_SECONDS, "s", &r->eop.ut1_utc_s);
    case X_POLE: return rv_parse_signed(text, RV_RADIANS, "arcsec", &r->eop.x_pole_rad);
    case Y_POLE: return rv_parse_signed(text, RV_RADIANS, "arcsec", &r->eop.y_pole_rad);
    default: return false;
    }
}

static rv_status find_key(const reader *r, const char *name, key_id *key, rv_error *err)
{
    char spelt[32] = "", known[160] = "";
    for (const char *c = name; *c; c++)
        rv_append(spelt, sizeof spelt, "%c", strchr("_ ", *c) ? '-' : *c);
    name = !strcasecmp(spelt, "centered")  ? "centred"
           : !strcasecmp(spelt, "channel") ? "channels"
                                           : spelt;
    for (*key = 0; *key < N_KEYS; ++*key) {
        if (keys[*key].section != r->section)
            continue;
        if (strcasecmp(keys[*key].name, name) == 0)
            return RV_OK;
        rv_append(known, sizeof known, "%s%s", *known ? ", " : "", keys[*key].name);
    }
    return rv_fail_at(r->lines.place, err,
                      "'%s' is not a key %s. Use one of %s; see revis-setup(5).", name,
                      r->section == TOP ? "before the first section" : "of this section", known);
}

static rv_status take_key(reader *r, const char *name, const char *value, rv_error *err)
{
    rv_place place = r->lines.place;
    key_id key;
    RV_TRY(find_key(r, name, &key, err));
    int *line = &r->current->lines[key];
    if (*line && key != CHANNELS)
        return rv_fail_at(place, err, "%s was already given on line %d. Remove one.", name, *line);
    if (r->current == &r->common && key == POSITION)
        return rv_fail_at(place, err, "a position is one station's. Move it to [station CODE].");
    *line = place.line;

    char text[MAX_VALUE_BYTES];
    int length = (int)strlen(value);
    bool is_quoted = length > 1 && strchr("\"'", *value) && value[length - 1] == *value;
    snprintf(text, sizeof text, "%.*s", length - 2 * is_quoted, value + is_quoted);
    if (key == FORMAT_VERSION && strtod(text, NULL) > VERSION)
        return rv_fail_at(place, err, "version %s is later than %d. Use a newer revis.", text,
                          VERSION);
    if (key == CHANNELS || key == THREADS) {
        rv_status st = key == CHANNELS ? rv_setup_add_channels(&r->current->setup, text, err)
                                       : rv_parse_threads(&r->current->stream, text, err);
        return st == RV_USAGE ? rv_fail_at(place, err, "%s", err->text) : st;
    }
    if (!parse_value(r, key, text))
        return rv_fail_at(place, err, "%s is '%s'. Give a value such as %s.", name, value,
                          keys[key].example);
    return RV_OK;
}

static rv_status take_section(reader *r, const char *heading, rv_error *err)
{
    static const char *const rows[] = {
        [TOP] = "", [SOURCE] = " source ", [EOP] = " eop ", [STATION] = " defaults default "};
    int row = rv_word_row(heading, rows, RV_COUNT(rows));
    r->section = row < 0 ? STATION : (section_kind)row;
    r->current = &r->common;
    if (row >= 0)
        return RV_OK;
    char word[16], code[64], more;
    if (sscanf(heading, "%15s %63s %c", word, code, &more) != 2 ||
        strcasecmp(word, "station") != 0 || strlen(code) > RV_MAX_CODE)
        return rv_fail_at(r->lines.place, err,
                          "[%s] is not a section. Use [source], [eop], [defaults], or [station "
                          "CODE] with a code of at most %d characters.",
                          heading, RV_MAX_CODE);
    for (int s = 0; s < r->n_stations; s++)
        if (strcasecmp(r->stations[s].station.code, code) == 0)
            return rv_fail_at(r->lines.place, err,
                              "station %s already has a section, on line %d. Merge them.", code,
                              r->stations[s].first_line);
    if (r->n_stations == RV_MAX_VLBI_STATIONS)
        return rv_fail_at(r->lines.place, err, "more than %d stations. List fewer.",
                          RV_MAX_VLBI_STATIONS);
    r->current = &r->stations[r->n_stations++];
    r->current->first_line = r->lines.place.line;
    r->current->station.itrf_m[0] = r->current->station.itrf_m[1] = r->current->station.itrf_m[2] =
        NAN;
    rv_copy_name(r->current->station.code, RV_MAX_CODE + 1, code);
    return RV_OK;
}

static int handle(void *context, const char *section, const char *name, const char *value)
{
    reader *r = context;
    if (r->st == RV_OK)
        r->st =
            *name || *value ? take_key(r, name, value, r->err) : take_section(r, section, r->err);
    return 1;
}

/* inih passes over a section without keys, so each heading is followed by a key without a name.
 * Other lines are followed by a blank one, which keeps its count of lines at twice the file's. */
static char *next_line(char *buffer, int size, void *context)
{
    reader *r = context;
    const char *text = r->follower;
    r->follower = NULL;
    if (!text) {
        if (r->st != RV_OK || !rv_lines_next(&r->lines))
            return NULL;
        r->lines.text[strcspn(r->lines.text, "#;")] = '\0';
        text = rv_trim(r->lines.text);
        r->follower = *text == '[' && strchr(text, ']') ? "=" : "";
    }
    int most = RV_MIN(size, MAX_VALUE_BYTES) - 3;
    if (snprintf(buffer, (size_t)size, "%s\n", text) <= most + 1)
        return buffer;
    r->st = rv_fail_at(r->lines.place, r->err,
                       "longer than %d characters. Spread channels over several lines.", most);
    return NULL;
}

static void *copy_of(const void *items, int count, size_t item_bytes)
{
    void *copy = calloc((size_t)count + 1, item_bytes);
    return copy && count > 0 ? memcpy(copy, items, (size_t)count * item_bytes) : copy;
}

static rv_status make_station(const reader *r, int s, rv_error *err)
{
    const settings *own = &r->stations[s], *from[N_KEYS];
    for (int key = 0; key < N_KEYS; key++)
        from[key] = own->lines[key] ? own : &r->common;

    rv_station *station = &r->experiment->stations[s];
    *station = own->station;
    station->mount = from[MOUNT]->lines[MOUNT] ? from[MOUNT]->station.mount : RV_AZ_EL;
    station->axis_offset_m = from[AXIS_OFFSET]->station.axis_offset_m;
    station->n_clocks = from[CLOCK]->lines[CLOCK] != 0;
    station->clocks = copy_of(&from[CLOCK]->clock, station->n_clocks, sizeof *station->clocks);

    rv_setup *setup = &r->experiment->modes->setups[s];
    const rv_stream *listed = &from[THREADS]->stream;
    setup->n_channels = from[CHANNELS]->setup.n_channels;
    setup->channels =
        copy_of(from[CHANNELS]->setup.channels, setup->n_channels, sizeof *setup->channels);
    if (!station->clocks || !setup->channels || !(setup->streams = calloc(1, sizeof *listed)))
        return rv_out_of_memory(err);
    setup->n_streams = 1;
    *setup->streams =
        (rv_stream){.is_centred = from[CENTRED]->stream.is_centred,
                    .ascends = from[ASCENDS]->stream.ascends,
                    .threads = copy_of(listed->threads, listed->n_threads, sizeof(int)),
                    .n_threads = listed->n_threads};
    for (int i = 0; i < setup->n_channels; i++) {
        setup->channels[i].tone_spacing_hz = from[TONES]->tone_spacing_hz;
        setup->channels[i].tone_base_hz = from[TONE_BASE]->tone_base_hz;
    }
    if (setup->n_channels == 0)
        setup->problem =
            rv_format("%s, line %d: station %s has no channels. Add a line such as "
                      "\"channels = %s\" there or in [defaults].",
                      r->experiment->path, own->first_line, station->code, keys[CHANNELS].example);
    r->experiment->scans->stations[s].station = s;
    return setup->streams->threads && (setup->n_channels > 0 || setup->problem)
               ? RV_OK
               : rv_out_of_memory(err);
}

/* Fails unless the keys from `first` to `last` are all given, or none. */
static rv_status check_together(const reader *r, key_id first, key_id last, rv_error *err)
{
    const int *lines = r->common.lines;
    for (key_id given = first; given <= last; given++)
        for (key_id absent = first; absent <= last; absent++)
            if (lines[given] && !lines[absent])
                return rv_fail_at(((rv_place){r->experiment->path, lines[given]}), err,
                                  "%s is given without %s. Add it.", keys[given].name,
                                  keys[absent].name);
    return RV_OK;
}

static rv_status finish(const reader *r, rv_error *err)
{
    rv_experiment *e = r->experiment;
    if (r->n_stations == 0)
        return rv_fail(err, RV_INPUT,
                       "%s: it names no station. Add a section such as [station Ef] for each; see "
                       "revis-setup(5).",
                       e->path);
    RV_TRY(check_together(r, RA, DEC, err));
    RV_TRY(check_together(r, UT1_UTC, Y_POLE, err));
    if (r->common.lines[UT1_UTC])
        RV_TRY(rv_eop_add(&e->eop, r->eop, (rv_place){e->path, r->common.lines[UT1_UTC]}, err));

    size_t n = (size_t)r->n_stations;
    e->stations = calloc(n, sizeof *e->stations);
    e->modes = calloc(1, sizeof *e->modes);
    e->scans = calloc(1, sizeof *e->scans);
    if (!e->stations || !e->modes || !e->scans)
        return rv_out_of_memory(err);
    e->n_stations = r->n_stations;
    e->n_modes = e->n_scans = 1;
    *e->modes = (rv_mode){"setup", calloc(n, sizeof(rv_setup))};
    *e->scans = (rv_scan){
        .name = "1", .stations = calloc(n, sizeof(rv_attendance)), .n_stations = r->n_stations};
    if (!e->modes->setups || !e->scans->stations)
        return rv_out_of_memory(err);
    for (int s = 0; s < r->n_stations; s++)
        RV_TRY(make_station(r, s, err));
    return RV_OK;
}

static rv_status read_file(reader *r, rv_error *err)
{
    const char *path = r->experiment->path;
    r->st = rv_lines_open(&r->lines, path, MAX_FILE_MIB, err);
    int bad_line = r->st == RV_OK ? ini_parse_stream(next_line, r, handle, r) : 0;
    if (bad_line > 0) /* it comes before any other fault, and may have caused that */
        r->st = rv_fail_at(((rv_place){path, (bad_line + 1) / 2}), err,
                           "expected [SECTION] or KEY = VALUE. Begin a comment with #; see "
                           "revis-setup(5).");
    else if (bad_line < 0)
        r->st = rv_out_of_memory(err);
    RV_TRY(rv_lines_close(&r->lines, r->st, err));
    return finish(r, err);
}

rv_status rv_setup_read(rv_experiment *experiment, const char *path, rv_notes *notes, rv_error *err)
{
    (void)notes;
    *experiment = (rv_experiment){.path = path, .targets = malloc(sizeof(rv_target))};
    reader *r = calloc(1, sizeof *r);
    if (!r || !experiment->targets) {
        free(r);
        return rv_out_of_memory(err);
    }
    experiment->targets[experiment->n_targets++] = (rv_target){"source", {NAN, NAN}};
    r->experiment = experiment;
    r->err = err;
    r->current = &r->common;
    rv_status st = read_file(r, err);
    for (int s = -1; s < r->n_stations; s++) {
        settings *each = s < 0 ? &r->common : &r->stations[s];
        free(each->setup.channels);
        free(each->stream.threads);
    }
    free(r);
    return st;
}
