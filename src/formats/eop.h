/* The IERS's tables of Earth orientation. */
#ifndef RV_FORMATS_EOP_H
#define RV_FORMATS_EOP_H

#include "formats/lines.h"
#include "obs/experiment.h"

/* Replaces the table by the file's rows, and leaves it as it was on failure. */
rv_status rv_eop_read(rv_eop_table *table, const char *path, rv_error *err);

/* For readers: adds a row, whose TAI-UTC is taken from ERFA. Fails with RV_INPUT if its
 * values cannot be the Earth's. The table must have grown only through this function. */
rv_status rv_eop_add(rv_eop_table *table, rv_eop row, rv_place place, rv_error *err);

/* Then puts the rows in order, and keeps one of any that share a time. */
void rv_eop_sort(rv_eop_table *table);

#endif
