/* Fold-mode PSRFITS. */
#ifndef RV_FORMATS_PULSAR_ARCHIVE_H
#define RV_FORMATS_PULSAR_ARCHIVE_H

#include "base/outfile.h"
#include "obs/spectra.h"

#include <jansson.h>

enum { RV_MAX_PROFILE_VALUES = 1 << 26, RV_MAX_BINS = 1 << 14 };

bool rv_is_archive(const char *path);

/* Gives the total intensity. The period is NaN if the file has none. Free `p` even on failure. */
rv_status rv_archive_read(rv_profiles *p, const char *path, rv_error *err);

/* Leaves `file` ready to be committed. Each of the times must be one of phase 0. */
rv_status rv_archive_write(const rv_profiles *p, const json_t *record, rv_outfile *file,
                           rv_error *err);

#endif
