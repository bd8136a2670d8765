/* Finds the scans that the data belong to. */
#ifndef RV_VLBI_SCANS_H
#define RV_VLBI_SCANS_H

#include "formats/difx/im.h"
#include "vlbi/recordings.h"

/* Makes the plan's scans, with their feeds and delays. `im` is NULL for the built-in model. */
rv_status rv_vlbi_find_scans(rv_vlbi_plan *plan, rv_recordings *recordings, const rv_im *im,
                             rv_error *err);

void rv_vlbi_scan_free(rv_vlbi_scan *scan, int n_stations);

#endif
