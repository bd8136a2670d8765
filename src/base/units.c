#include "base/units.h"

#include "base/arith.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    rv_unit unit;
    bool in_labels;
    double factor;
    const char *spellings; /* each ends in a space; labels use the first */
} unit_row;

/* Ascending within a unit. */
static const unit_row unit_rows[] = {
    {RV_SECONDS, false, 1e-15, "fs fsec femtosecond femtoseconds "},
    {RV_SECONDS, false, 1e-12, "ps psec picosecond picoseconds "},
    {RV_SECONDS, true, 1e-9, "ns nsec nanosecond nanoseconds "},
    {RV_SECONDS, true, 1e-6, "us usec \xc2\xb5s \xce\xbcs microsecond microseconds "},
    {RV_SECONDS, true, 1e-3, "ms msec millisecond milliseconds "},
    {RV_SECONDS, true, 1, "s sec secs second seconds "},
    {RV_SECONDS, false, 60, "min m mins minute minutes "},
    {RV_SECONDS, false, 3600, "h hr hrs hour hours "},
    {RV_SECONDS, false, 86400, "day days "},
    {RV_SECONDS, false, 365.25 * 86400, "yr "},
    {RV_HERTZ, true, 1, "Hz hertz sps s/s "},
    {RV_HERTZ, true, 1e3, "kHz kilohertz ksps ks/s ks/sec "},
    {RV_HERTZ, true, 1e6, "MHz megahertz msps ms/s ms/sec "},
    {RV_HERTZ, true, 1e9, "GHz gigahertz gsps gs/s gs/sec "},
    {RV_BYTES, true, 1, "B byte bytes "},
    {RV_BYTES, false, 1e3, "kB "},
    {RV_BYTES, true, 0x1p10, "KiB k "}, /* bare letters are binary, as in Slurm */
    {RV_BYTES, false, 1e6, "MB "},
    {RV_BYTES, true, 0x1p20, "MiB m "},
    {RV_BYTES, false, 1e9, "GB "},
    {RV_BYTES, true, 0x1p30, "GiB g "},
    {RV_BYTES, false, 1e12, "TB "},
    {RV_BYTES, true, 0x1p40, "TiB t "},
    {RV_RADIANS, true, M_PI / 648e6, "mas milliarcsec "},
    {RV_RADIANS, true, M_PI / 648e3, "arcsec asec as \" arcsecs arcsecond arcseconds "},
    {RV_RADIANS, true, M_PI / 10800, "arcmin amin ' arcmins arcminute arcminutes "},
    {RV_RADIANS, true, M_PI / 180, "deg d \xc2\xb0 degree degrees "},
    {RV_RADIANS, false, 1, "rad radian radians "},
    {RV_METRES, true, 1e-3, "mm "},
    {RV_METRES, false, 1e-2, "cm "},
    {RV_METRES, true, 1, "m metre metres meter meters "},
    {RV_METRES, true, 1e3, "km "},
};

static const char *const examples[] = {
    [RV_SECONDS] = "50ms, 2s or 1.5h", [RV_HERTZ] = "40kHz or 32MHz",
    [RV_BYTES] = "512MiB or 2GiB",     [RV_RADIANS] = "30arcsec, 1arcmin or 0.5deg",
    [RV_METRES] = "2.1m or 14mm",
};

static const char *skip_space(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

static bool is_spelt(const unit_row *row, const char *word, size_t length)
{
    for (const char *s = row->spellings; *s; s += strcspn(s, " ") + 1)
        if (strcspn(s, " ") == length && strncasecmp(s, word, length) == 0)
            return true;
    return false;
}

rv_status rv_parse_quantity(const char *what, const char *text, rv_unit unit, double *value,
                            rv_error *err)
{
    char *end;
    double number = strtod(text, &end);
    const char *word = skip_space(end);
    size_t length = strcspn(word, " \t\r\n");

    if (end != text && number >= 0 && !*skip_space(word + length)) {
        for (int i = 0; i < RV_COUNT(unit_rows); i++) {
            const unit_row *row = &unit_rows[i];
            bool fits = is_spelt(row, word, length) || (number == 0 && length == 0);
            if (row->unit == unit && fits && isfinite(number * row->factor)) {
                /* Dividing by 1000 rounds correctly where multiplying by 0.001 does not. */
                bool divides = row->factor < 1 && unit != RV_RADIANS;
                *value = divides ? number / round(1 / row->factor) : number * row->factor;
                return RV_OK;
            }
        }
    }
    return rv_fail(err, RV_USAGE, "%s '%s': expected a positive number with its unit, such as %s.",
                   what, text, examples[unit]);
}

bool rv_parse_real(const char *text, double *value)
{
    char *end;
    *value = strtod(text, &end);
    return end != text && !*skip_space(end) && isfinite(*value);
}

bool rv_parse_signed(const char *text, rv_unit unit, const char *implied, double *value)
{
    char *end, size[96];
    rv_error unused;
    double number = strtod(text, &end);
    const char *word = implied && !*skip_space(end) ? implied : end;
    if (end == text || snprintf(size, sizeof size, "%.17g %s", fabs(number), word) >= 96 ||
        rv_parse_quantity("", size, unit, value, &unused) != RV_OK)
        return false;
    *value = copysign(unit == RV_HERTZ ? round(*value * 1e3) / 1e3 : *value, number);
    return isfinite(*value);
}

bool rv_parse_drift(const char *text, rv_unit unit, double *per_s)
{
    char change[96];
    double period_s;
    const char *slash = strchr(text, '/');
    if (!slash)
        return rv_parse_real(text, per_s);
    if (snprintf(change, sizeof change, "%.*s", (int)(slash - text), text) >= 96 ||
        !rv_parse_signed(change, unit, NULL, per_s) ||
        !rv_parse_signed("1", RV_SECONDS, slash + 1, &period_s))
        return false;
    *per_s /= period_s;
    return isfinite(*per_s);
}

rv_status rv_parse_integer(const char *what, const char *text, int64_t low, int64_t high,
                           int64_t *value, rv_error *err)
{
    char *end;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    if (end == text || *skip_space(end) || errno || number < low || number > high)
        return rv_fail(err, RV_USAGE,
                       "%s '%s': expected a whole number from %" PRId64 " to %" PRId64 ".", what,
                       text, low, high);
    *value = number;
    return RV_OK;
}

typedef struct {
    double value;
    int n_parts;
    int mark; /* after the first part, in lower case; 'h' and 'd' state its unit */
} angle;

/* Reads "12.5" or "12:30:00" (also 12h30m00s, 12d30m00s and 12 30 00) up to `stop`. */
static bool parse_angle(const char *text, char stop, angle *out)
{
    static const char *const marks[] = {":hd", ":m'", "s\""};
    text = skip_space(text);
    double sign = *text == '-' ? -1 : 1;
    text += *text == '-' || *text == '+';

    *out = (angle){0};
    bool whole = true; /* only the last part may have a fraction: 22.00.52 is not 22.00 and .52 */
    while (whole && out->n_parts < 3 && (isdigit((unsigned char)*text) || *text == '.')) {
        char *end;
        double part = strtod(text, &end);
        if (end == text || (out->n_parts > 0 && part >= 60))
            return false;
        whole = end == text + strspn(text, "0123456789");
        text = skip_space(end);
        int mark = tolower((unsigned char)*text);
        if (mark && strchr(marks[out->n_parts], mark))
            text = skip_space(text + 1);
        if (out->n_parts == 0)
            out->mark = mark;
        out->value += sign * part / pow(60, out->n_parts++);
    }
    return out->n_parts > 0 && *text == stop;
}

bool rv_parse_degrees(const char *text, double limit_deg, double *angle_rad)
{
    angle degrees;
    if (!parse_angle(text, '\0', &degrees) || degrees.mark == 'h' ||
        fabs(degrees.value) > limit_deg)
        return false;
    *angle_rad = degrees.value * M_PI / 180;
    return true;
}

rv_status rv_parse_direction(const char *what, const char *text, double *ra_rad, double *dec_rad,
                             rv_error *err)
{
    const char *comma = strchr(text, ',');
    angle ra, dec;
    if (comma && parse_angle(text, ',', &ra) && parse_angle(comma + 1, '\0', &dec)) {
        if (ra.mark == 'h' || (ra.n_parts > 1 && ra.mark != 'd'))
            ra.value *= 15;
        if (fabs(ra.value) <= 360 && fabs(dec.value) <= 90 && dec.mark != 'h') {
            *ra_rad = ra.value * M_PI / 180;
            *dec_rad = dec.value * M_PI / 180;
            return RV_OK;
        }
    }
    return rv_fail(err, RV_USAGE,
                   "%s '%s': expected RA,DEC in degrees (83.63,22.01) or sexagesimal "
                   "(05:34:32,+22:00:52).",
                   what, text);
}

rv_status rv_parse_list(const char *what, const char *text,
                        rv_status (*take)(void *context, const char *item, rv_error *err),
                        void *context, rv_error *err)
{
    static const char separators[] = ", \t\r\n";
    char *copy = strdup(text), *rest;
    if (!copy)
        return rv_out_of_memory(err);
    char *item = strtok_r(copy, separators, &rest);
    rv_status st = item ? RV_OK : rv_fail(err, RV_USAGE, "%s: the list is empty.", what);
    for (; item && st == RV_OK; item = strtok_r(NULL, separators, &rest))
        st = take(context, item, err);
    free(copy);
    return st;
}

static const char *parse_digits(const char *text, int *value)
{
    size_t n_digits = strspn(text, "0123456789");
    if (n_digits == 0 || n_digits > 9)
        return NULL;
    *value = (int)strtol(text, NULL, 10);
    return text + n_digits;
}

bool rv_parse_range(const char *item, int *first, int *last)
{
    const char *rest = parse_digits(item, first);
    if (!rest)
        return false;
    *last = *first;
    if (*rest == '-' || *rest == ':')
        rest = parse_digits(rest + 1, last);
    else if (strncmp(rest, "..", 2) == 0)
        rest = parse_digits(rest + 2, last);
    return rest && !*rest && *first <= *last;
}

rv_label rv_quantity_label(double value, rv_unit unit)
{
    const unit_row *best = NULL;
    for (int i = 0; i < RV_COUNT(unit_rows); i++) {
        const unit_row *row = &unit_rows[i];
        double size = value == 0 ? 1 : fabs(value);
        if (row->unit == unit && row->in_labels && (!best || size >= row->factor))
            best = row;
    }
    rv_label label = {"?"};
    if (best)
        snprintf(label.text, sizeof label.text, "%.*g %.*s", unit >= RV_BYTES ? 4 : 9,
                 value / best->factor, (int)strcspn(best->spellings, " "), best->spellings);
    return label;
}
