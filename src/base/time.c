#include "base/time.h"

#include "base/arith.h"
#include "base/text.h"

#include <ctype.h>
#include <erfa.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    DAY_S = 86400,
    GPS_EPOCH_MJD = 44244,
    TAI_MINUS_GPS_S = 19,
};
static const double MJD_ZERO = 2400000.5;
static const double LAST_GPS_S = 1e10; /* the year 2296 */

double rv_clock_rate_hz(const rv_clock *clock)
{
    return clock->rate_samples ? (double)clock->rate_samples / (double)clock->rate_seconds : NAN;
}

rv_instant rv_clock_instant(const rv_clock *clock, int64_t sample)
{
    int64_t ticks = sample % clock->rate_samples * clock->rate_seconds;
    rv_instant whole = {.gps_s = clock->epoch_gps_s +
                                 sample / clock->rate_samples * clock->rate_seconds +
                                 ticks / clock->rate_samples};
    return rv_instant_plus(whole,
                           (double)(ticks % clock->rate_samples) / (double)clock->rate_samples +
                               clock->offset_s);
}

int64_t rv_clock_sample(const rv_clock *clock, rv_instant t)
{
    int64_t seconds = t.gps_s - clock->epoch_gps_s;
    double rate_hz = rv_clock_rate_hz(clock);
    if (fabs((double)seconds * rate_hz) > 0x1p61)
        return seconds < 0 ? -((int64_t)1 << 61) : (int64_t)1 << 61;
    return seconds / clock->rate_seconds * clock->rate_samples +
           llround(((double)(seconds % clock->rate_seconds) + t.fraction_s - clock->offset_s) *
                   rate_hz);
}

rv_instant rv_instant_plus(rv_instant t, double seconds)
{
    double whole = floor(seconds), fraction = t.fraction_s + (seconds - whole);
    return (rv_instant){t.gps_s + (int64_t)whole + (int64_t)fraction, fraction - floor(fraction)};
}

bool rv_gps_of_date(int year, int month, int day, int64_t *gps_s)
{
    double zero, mjd, tai_minus_utc;
    if (year < 1980 || eraCal2jd(year, month, day, &zero, &mjd) != 0 ||
        eraDat(year, month, day, 0, &tai_minus_utc) < 0)
        return false;
    *gps_s = ((int64_t)mjd - GPS_EPOCH_MJD) * DAY_S + (int64_t)tai_minus_utc - TAI_MINUS_GPS_S;
    return true;
}

void rv_instant_utc_jd(rv_instant t, double jd[2])
{
    int64_t tai_s = t.gps_s + TAI_MINUS_GPS_S, days = tai_s / DAY_S;
    eraTaiutc(MJD_ZERO + GPS_EPOCH_MJD + (double)days,
              ((double)(tai_s % DAY_S) + t.fraction_s) / DAY_S, &jd[0], &jd[1]);
}

struct tm rv_calendar(int64_t gps_s)
{
    double jd[2];
    int year = 0, month = 0, day = 0, hmsf[4] = {0};
    rv_instant_utc_jd((rv_instant){gps_s, 0.5}, jd);
    eraD2dtf("UTC", 3, jd[0], jd[1], &year, &month, &day, hmsf);
    return (struct tm){.tm_year = year - 1900,
                       .tm_mon = month - 1,
                       .tm_mday = day,
                       .tm_hour = hmsf[0],
                       .tm_min = hmsf[1],
                       .tm_sec = hmsf[2]};
}

rv_day_time rv_day_time_of(rv_instant t)
{
    struct tm utc = rv_calendar(t.gps_s);
    double zero, mjd = 0;
    eraCal2jd(utc.tm_year + 1900, utc.tm_mon + 1, utc.tm_mday, &zero, &mjd);
    return (rv_day_time){(int)mjd,
                         utc.tm_hour * 3600 + utc.tm_min * 60 + utc.tm_sec + t.fraction_s};
}

bool rv_instant_of_day_time(rv_day_time utc, rv_instant *t)
{
    int year, month, day;
    double unused;
    rv_instant midnight = {0};
    if (eraJd2cal(MJD_ZERO, utc.mjd, &year, &month, &day, &unused) != 0 ||
        !rv_gps_of_date(year, month, day, &midnight.gps_s))
        return false;
    double gps_s = (double)midnight.gps_s + utc.second;
    if (!(gps_s > 0 && gps_s < LAST_GPS_S))
        return false;
    *t = rv_instant_plus(midnight, utc.second);
    return true;
}

int64_t rv_unix_of_gps(int64_t gps_s)
{
    struct tm utc = rv_calendar(gps_s);
    return timegm(&utc);
}

bool rv_instant_of_unix(double unix_s, rv_instant *t)
{
    if (!(unix_s > 0 && unix_s < LAST_GPS_S))
        return false;
    time_t whole = (time_t)unix_s;
    struct tm utc;
    gmtime_r(&whole, &utc);
    if (!rv_gps_of_date(utc.tm_year + 1900, utc.tm_mon + 1, utc.tm_mday, &t->gps_s))
        return false;
    *t = (rv_instant){t->gps_s + whole % DAY_S, unix_s - (double)whole};
    return true;
}

rv_label rv_instant_label(rv_instant t)
{
    long nanoseconds = lround(t.fraction_s * 1e9);
    struct tm utc = rv_calendar(t.gps_s + nanoseconds / 1000000000);
    rv_label label;
    size_t length = strftime(label.text, sizeof label.text, "%Y-%m-%dT%H:%M:%S", &utc);
    length += (size_t)snprintf(label.text + length, sizeof label.text - length, ".%09ld",
                               nanoseconds % 1000000000);
    while (label.text[length - 1] == '0')
        length--;
    label.text[length - (label.text[length - 1] == '.')] = '\0';
    return label;
}

/* Reads an optional ".123" and returns what follows it. */
static const char *parse_fraction(const char *text, double *fraction_s)
{
    *fraction_s = 0;
    if (*text != '.')
        return text;
    size_t length = 1 + strspn(text + 1, "0123456789");
    char digits[18] = "";
    memcpy(digits, text, RV_MIN(length, sizeof digits - 2));
    *fraction_s = strtod(digits, NULL);
    return text + length;
}

static bool parse_gps(const char *text, rv_instant *t)
{
    char *end;
    t->gps_s = strtoll(text, &end, 10);
    return end != text && !strchr(text, '-') && (double)t->gps_s < LAST_GPS_S &&
           !*parse_fraction(end, &t->fraction_s);
}

/* `text` is in capitals. Only spellings that begin with the year are taken: no other order of
 * day and month is safe. */
static bool parse_utc(const char *text, rv_instant *t)
{
    static const char *const spellings[] = {
        "%Y-%m-%dT%T",    "%Y-%m-%d %T", "%Y-%m-%d-%T", "%Y-%m-%d_%T",
        "%Y/%m/%d %T",    "%Y/%m/%d/%T", "%Y-%jT%T",    "%Y%m%dT%H%M%S",
        "%YY%jD%HH%MM%S", "%Y-%m-%dT%R", "%Y-%m-%d %R",
    };
    static const char *const zones[] = {"", "Z", "S", "UTC", " UTC", " UT", "+00:00", "+0000"};

    for (int i = 0; i < RV_COUNT(spellings); i++) {
        struct tm utc = {0};
        const char *rest = strptime(text, spellings[i], &utc);
        if (!rest)
            continue;
        t->fraction_s = 0;
        if (!rv_ends_with(spellings[i], "%R"))
            rest = parse_fraction(rest, &t->fraction_s);
        for (int z = 0; z < RV_COUNT(zones); z++) {
            if (strcmp(rest, zones[z]) != 0 ||
                !rv_gps_of_date(utc.tm_year + 1900, utc.tm_mon + 1, utc.tm_mday, &t->gps_s))
                continue;
            t->gps_s += utc.tm_hour * 3600 + utc.tm_min * 60 + utc.tm_sec;
            return rv_calendar(t->gps_s).tm_sec ==
                   utc.tm_sec; /* a :60 must be a real leap second */
        }
    }
    return false;
}

rv_status rv_parse_when(const char *what, const char *text, rv_when *when, rv_error *err)
{
    char copy[64] = "";
    for (size_t i = 0; text[i] && strlen(text) < sizeof copy; i++)
        copy[i] = (char)toupper((unsigned char)text[i]);
    const char *upper = rv_trim(copy);

    *when = (rv_when){.absolute = true};
    if (strncmp(upper, "GPS:", 4) == 0 ? parse_gps(upper + 4, &when->instant)
                                       : parse_utc(upper, &when->instant))
        return RV_OK;
    when->absolute = false;
    if (rv_parse_quantity(what, text, RV_SECONDS, &when->offset_s, err) == RV_OK &&
        when->offset_s < LAST_GPS_S)
        return RV_OK;
    return rv_fail(err, RV_USAGE,
                   "%s '%s': expected an offset (2s), UTC with the year first "
                   "(2018-09-11T22:05:02) or GPS seconds (gps:1220738720).",
                   what, text);
}

double rv_wall_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
