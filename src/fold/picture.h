/* The usual page for a candidate: its profile, by time and by frequency, and S/N about its best
 * values.
 */
#ifndef RV_FOLD_PICTURE_H
#define RV_FOLD_PICTURE_H

#include "fold/optimiser.h"

/* On the open plot's page. */
rv_status rv_fold_picture(rv_optimiser *o, int number, rv_error *err);

#endif
