/* Quantities as people type and read them. */
#ifndef RV_BASE_UNITS_H
#define RV_BASE_UNITS_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

typedef enum { RV_SECONDS, RV_HERTZ, RV_BYTES, RV_RADIANS, RV_METRES } rv_unit;

/* Parses a finite, non-negative number with a unit, such as "50ms" or "40 kHz", into the base
 * unit. Letter case is ignored. `what` names the option in the message. */
rv_status rv_parse_quantity(const char *what, const char *text, rv_unit unit, double *value,
                            rv_error *err);

/* True if `text` is such a quantity of either sign. A bare number has the unit `implied`, unless
 * that is NULL. Frequencies are rounded to a millihertz, so that whole ones are exact. */
bool rv_parse_signed(const char *text, rv_unit unit, const char *implied, double *value);

/* The same for a change with time, such as "0.01 m/yr". A bare number is base units a second. */
bool rv_parse_drift(const char *text, rv_unit unit, double *per_s);

/* True if `text` is one finite number, with nothing but white space around it. */
bool rv_parse_real(const char *text, double *value);

rv_status rv_parse_integer(const char *what, const char *text, int64_t low, int64_t high,
                           int64_t *value, rv_error *err);

/* True if `text` is an angle within +-`limit_deg`, as "-30.71" or "-30:42:39.8". Gives radians. */
bool rv_parse_degrees(const char *text, double limit_deg, double *angle_rad);

/* Parses "RA,DEC", in degrees or sexagesimal; a sexagesimal RA is in hours unless it says "d".
 * Gives radians. */
rv_status rv_parse_direction(const char *what, const char *text, double *ra_rad, double *dec_rad,
                             rv_error *err);

/* Calls `take` with each item of a list separated by commas or white space. */
rv_status rv_parse_list(const char *what, const char *text,
                        rv_status (*take)(void *context, const char *item, rv_error *err),
                        void *context, rv_error *err);

/* True if `item` is a whole number, or two joined by "-", ".." or ":" in rising order. */
bool rv_parse_range(const char *item, int *first, int *last);

typedef struct {
    char text[40];
} rv_label;

/* "40 kHz", "1.25 ms", "161 MiB". Parsing the label of a duration or frequency gives it back to
 * nine digits. */
rv_label rv_quantity_label(double value, rv_unit unit);

#endif
