#include "formats/clocks.h"

#include "base/arith.h"
#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { VERSION = 1, MAX_LINE_BYTES = 1024, MAX_CLOCKS = 4096 };
static const char TITLE[] = "revis clocks";
static const double MAX_OFFSET_S = 86400, MAX_RATE = 1e-3;

static bool parse_signed_time(const char *text, double *value_s)
{
    const char *size = text + (*text == '-' || *text == '+');
    if (*size == '-' || *size == '+' ||
        rv_parse_quantity("", size, RV_SECONDS, value_s, &(rv_error){""}) != RV_OK)
        return false;
    *value_s = *text == '-' ? 0 - *value_s : *value_s;
    return true;
}

static bool parse_rate(char *text, double *rate)
{
    char *per = strchr(text, '/'), *end;
    if (!per) {
        *rate = strtod(text, &end);
        return end != text && !*end;
    }
    *per = '\0';
    per = rv_trim(per + 1);
    return (strcasecmp(per, "s") == 0 || strcasecmp(per, "sec") == 0) &&
           parse_signed_time(text, rate);
}

/* Gives what is wrong with the text, or NULL. */
static const char *parse_clock(char *text, rv_named_clock *out)
{
    *out = (rv_named_clock){0};
    const char *code = rv_trim(strsep(&text, "="));
    if (!text || !*code)
        return "no station's code and \"=\"";
    if (strlen(code) >= sizeof out->code)
        return "the code is longer than 47 characters";
    memcpy(out->code, code, strlen(code));

    if (!parse_signed_time(rv_trim(strsep(&text, ",")), &out->clock.offset_s))
        return "the offset must be a number with its unit of time";
    if (fabs(out->clock.offset_s) > MAX_OFFSET_S)
        return "the offset is more than a day";
    if (text && !parse_rate(rv_trim(strsep(&text, ",")), &out->clock.rate))
        return "the rate must be in s/s, or have a unit such as ps/s";
    if (!(fabs(out->clock.rate) <= MAX_RATE))
        return "the rate is more than 0.001 s/s";
    rv_when epoch = {.absolute = true};
    if (text &&
        (rv_parse_when("", rv_trim(text), &epoch, &(rv_error){""}) != RV_OK || !epoch.absolute))
        return "the epoch must be UTC with the year first, or gps:SECONDS";
    out->clock.epoch = epoch.instant;
    return NULL;
}

static const char *take_clock(rv_clock_list *list, char *text)
{
    rv_named_clock clock;
    const char *fault = parse_clock(text, &clock);
    if (fault)
        return fault;
    int i = 0;
    while (i < list->n_clocks && strcasecmp(list->clocks[i].code, clock.code) != 0)
        i++;
    if (i == MAX_CLOCKS)
        return "more than 4096 stations";
    if (i == list->n_clocks && !rv_grow(&list->clocks, (size_t)i, sizeof clock))
        return "out of memory";
    list->clocks[i] = clock;
    list->n_clocks = RV_MAX(list->n_clocks, i + 1);
    return NULL;
}

#define REMEDY                                                                                     \
    "Give CODE=OFFSET[,RATE[,EPOCH]], such as Ef=-28.38us or "                                     \
    "Ef=-28.38us,0.06ps/s,2017-04-01T01:00:00."

static bool is_later_version(const char *line)
{
    const char *title = line + strspn(line, "# \t");
    return *line == '#' && strncasecmp(title, TITLE, strlen(TITLE)) == 0 &&
           strtod(title + strlen(TITLE), NULL) > VERSION;
}

static rv_status read_lines(rv_clock_list *list, FILE *file, const char *path, rv_error *err)
{
    char buffer[MAX_LINE_BYTES] = "";
    int length;
    bool has_any = false;
    for (long n = 1; (length = rv_read_line(file, buffer, sizeof buffer)) >= 0; n++) {
        const char *fault = "too long, or not UTF-8 text";
        if (length < (int)sizeof buffer) {
            char *line = rv_trim(buffer);
            if (is_later_version(line))
                return rv_fail(err, RV_INPUT,
                               "%s: its format is later than version %d. Use a newer revis.", path,
                               VERSION);
            line[strcspn(line, "#")] = '\0';
            if (!*line)
                continue;
            fault = take_clock(list, line);
        }
        if (fault)
            return rv_fail(err, RV_INPUT, "%s, line %ld: %s. " REMEDY, path, n, fault);
        has_any = true;
    }
    if (ferror(file))
        return rv_fail(err, RV_INPUT, "%s: cannot read the clocks: %m. Name a text file.", path);
    return has_any ? RV_OK : rv_fail(err, RV_INPUT, "%s: it holds no clocks. " REMEDY, path);
}

rv_status rv_clocks_add(rv_clock_list *list, const char *text, rv_error *err)
{
    if (*text != '@') {
        char copy[MAX_LINE_BYTES];
        bool fits = snprintf(copy, sizeof copy, "%s", text) < (int)sizeof copy;
        const char *fault = fits ? take_clock(list, copy) : "too long";
        return fault ? rv_fail(err, RV_USAGE, "--clock '%.200s': %s. " REMEDY, text, fault) : RV_OK;
    }
    FILE *file = fopen(text + 1, "re");
    if (!file)
        return rv_fail(err, RV_INPUT, "%s: cannot open the clocks: %m. Check the name.", text + 1);
    rv_status st = read_lines(list, file, text + 1, err);
    fclose(file);
    return st;
}

rv_clock_text rv_clock_as_text(const rv_named_clock *named)
{
    const rv_station_clock *clock = &named->clock;
    rv_clock_text out = {""};
    for (size_t i = 0; named->code[i]; i++) {
        char c = named->code[i];
        out.text[i] = (char)(iscntrl((unsigned char)c) || strchr("#=@", c) ? '_' : c);
    }
    rv_append(out.text, sizeof out.text, "=%.8fus", clock->offset_s * 1e6);
    if (clock->rate != 0)
        rv_append(out.text, sizeof out.text, ",%.9gps/s", clock->rate * 1e12);
    if (clock->rate != 0 && clock->epoch.gps_s)
        rv_append(out.text, sizeof out.text, ",%s", rv_instant_label(clock->epoch).text);
    return out;
}

char *rv_clocks_text(const rv_clock_list *list)
{
    size_t size = (size_t)(list->n_clocks + 1) * sizeof(rv_clock_text);
    char *text = calloc(size, 1);
    if (text)
        rv_append(text, size, "# %s %d\n# CODE=OFFSET[,RATE[,EPOCH]], as VEX's clock_early\n",
                  TITLE, VERSION);
    for (int i = 0; text && i < list->n_clocks; i++)
        rv_append(text, size, "%s\n", rv_clock_as_text(&list->clocks[i]).text);
    return text;
}
