/* Exact time: whole GPS seconds, which never leap, and a count of samples after one. */
#ifndef RV_BASE_TIME_H
#define RV_BASE_TIME_H

#include "base/error.h"
#include "base/units.h"

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

typedef struct {
    int64_t gps_s;
    double fraction_s; /* in [0, 1) */
} rv_instant;

/* Sample 0 starts `offset_s` after `epoch_gps_s`, and `rate_samples` take `rate_seconds`. */
typedef struct {
    int64_t epoch_gps_s;
    int64_t rate_samples; /* 0 when the data do not say */
    int64_t rate_seconds;
    double offset_s;
} rv_clock;

/* Samples [first, end). */
typedef struct {
    int64_t first, end;
} rv_span;

double rv_clock_rate_hz(const rv_clock *clock);

/* When `sample` starts. */
rv_instant rv_clock_instant(const rv_clock *clock, int64_t sample);

/* The sample that starts nearest to `t`, which may be negative; held within +-2^61. */
int64_t rv_clock_sample(const rv_clock *clock, rv_instant t);

rv_instant rv_instant_plus(rv_instant t, double seconds);

static inline double rv_seconds_from(rv_instant from, rv_instant to)
{
    return (double)(to.gps_s - from.gps_s) + (to.fraction_s - from.fraction_s);
}

/* The GPS second at which a UTC day begins. False if there is no such day. */
bool rv_gps_of_date(int year, int month, int day, int64_t *gps_s);

/* A UTC day, as a Modified Julian Date, and a time in it. A leap second is number 86400. */
typedef struct {
    int mjd;
    double second;
} rv_day_time;

rv_day_time rv_day_time_of(rv_instant t);

/* False before 1980 or after 2295. The seconds may run on past the end of the day. */
bool rv_instant_of_day_time(rv_day_time utc, rv_instant *t);

/* The UTC calendar time of a GPS second; tm_sec is 60 in a leap second. */
struct tm rv_calendar(int64_t gps_s);

/* Unix time of a GPS second. A leap second repeats the second after it. */
int64_t rv_unix_of_gps(int64_t gps_s);

/* The instant of a Unix time. False before 1980. */
bool rv_instant_of_unix(double unix_s, rv_instant *t);

/* UTC as ERFA's two-part Julian date, in which a day with a leap second has 86401 seconds. */
void rv_instant_utc_jd(rv_instant t, double jd[2]);

/* ISO 8601 UTC without a zone letter, to the nanosecond, less trailing zeros. */
rv_label rv_instant_label(rv_instant t);

/* A time as the user gave it: an instant, or seconds after the first sample. */
typedef struct {
    bool absolute;
    rv_instant instant;
    double offset_s;
} rv_when;

/* Accepts "2s", "gps:1220738720.5", and UTC as "2018-09-11T22:05:02.5" or near spellings. */
rv_status rv_parse_when(const char *what, const char *text, rv_when *when, rv_error *err);

/* Seconds on a steady clock, for rates and progress. */
double rv_wall_s(void);

#endif
