/* A text file of numbers, one to a line or all on one: a passband, or a filter's taps. */
#ifndef RV_FORMATS_NUMBERS_H
#define RV_FORMATS_NUMBERS_H

#include "base/error.h"

enum { RV_MAX_NUMBERS = 1 << 22 };

/* Gives at least one, all finite. `what` names them in messages. Free `*numbers` even on failure.
 */
rv_status rv_read_numbers(const char *path, const char *what, double **numbers, int *count,
                          rv_error *err);

#endif
