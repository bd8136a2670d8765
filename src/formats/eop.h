/* The IERS's tables of Earth orientation. */
#ifndef RV_FORMATS_EOP_H
#define RV_FORMATS_EOP_H

#include "obs/experiment.h"

/* Replaces the table by the file's rows, and leaves it as it was on failure. */
rv_status rv_eop_read(rv_eop_table *table, const char *path, rv_error *err);

#endif
