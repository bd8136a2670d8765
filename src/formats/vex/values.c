/* The fields of statements. */
#include "formats/vex/syntax.h"

#include <ctype.h>
#include <erfa.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *rv_vex_field(const rv_vex_statement *s, int field)
{
    if (field >= s->n_fields)
        return "";
    const char *text = s->name;
    for (int i = 0; i <= field; i++)
        text += strlen(text) + 1;
    return text;
}

const char *rv_vex_link(const rv_vex_statement *s, int field)
{
    const char *text = rv_vex_field(s, field);
    return text + strspn(text, "& ");
}

void rv_vex_field_error(const rv_vex_statement *s, int field, const char *expected, rv_error *err)
{
    rv_place_error(s->place, err, "field %d of %.40s is '%.60s'. Give %s.", field + 1, s->name,
                   rv_vex_field(s, field), expected);
}

rv_status rv_vex_quantity(const rv_vex_statement *s, int field, rv_unit unit, const char *implied,
                          double *value, rv_error *err)
{
    static const char *const expected[] = {
        [RV_SECONDS] = "a time with its unit, such as 1.5 sec",
        [RV_HERTZ] = "a frequency with its unit, such as 16 MHz",
        [RV_RADIANS] = "an angle with its unit, such as 0.2 asec",
        [RV_METRES] = "a length with its unit, such as 2.1 m",
    };
    if (!rv_parse_signed(rv_vex_field(s, field), unit, implied, value))
        return rv_vex_refuse(s, field, expected[unit], err);
    return RV_OK;
}

rv_status rv_vex_integer(const rv_vex_statement *s, int field, int most, int *value, rv_error *err)
{
    int last;
    if (rv_parse_range(rv_vex_field(s, field), value, &last) && *value == last && last <= most)
        return RV_OK;
    char expected[48];
    snprintf(expected, sizeof expected, "a whole number from 0 to %d", most);
    return rv_vex_refuse(s, field, expected, err);
}

static bool parse_date(const char *text, rv_day_time *utc)
{
    static const char marks[] = "ydhms";
    static const double ends[] = {2296, 367, 24, 60, 61};
    double parts[] = {0, 1, 0, 0, 0}, zero, first_mjd, next_mjd;
    int n = 0;
    for (char *end; *text && marks[n]; text = end + 1 + (end[1] == ' '), n++) {
        parts[n] = strtod(text, &end);
        bool is_plain =
            end > text && end == text + strspn(text, n == 4 ? "0123456789." : "0123456789");
        if (!is_plain || tolower((unsigned char)*end) != marks[n] || parts[n] >= ends[n])
            return false;
    }
    if (*text || parts[0] < 1900 || parts[1] < 1)
        return false;
    eraCal2jd((int)parts[0], 1, 1, &zero, &first_mjd);
    eraCal2jd((int)parts[0] + 1, 1, 1, &zero, &next_mjd);
    *utc =
        (rv_day_time){(int)(first_mjd + parts[1]) - 1, parts[2] * 3600 + parts[3] * 60 + parts[4]};
    return utc->mjd < next_mjd;
}

rv_status rv_vex_date(const rv_vex_statement *s, int field, rv_day_time *utc, rv_error *err)
{
    if (!parse_date(rv_vex_field(s, field), utc))
        return rv_vex_refuse(s, field, "a date such as 2017y094d01h30m00s", err);
    return RV_OK;
}
