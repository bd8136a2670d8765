/* Which second of which receiver channel lies where, among .dat files and tar archives. */
#ifndef RV_FORMATS_MWA_CATALOGUE_H
#define RV_FORMATS_MWA_CATALOGUE_H

#include "base/saved_plan.h"

#define RV_MWA_LAST_GPS_S INT64_C(9999999999)

typedef enum {
    RV_MWA_OTHER,
    RV_MWA_DAT,
    RV_MWA_TAR,
    RV_MWA_ICS,
    RV_MWA_SUB,
    RV_MWA_METAFITS
} rv_mwa_kind;

typedef struct {
    rv_mwa_kind kind;
    int64_t obsid, gps_s;
    int channel;
} rv_mwa_name;

/* What the last part of `path` says, in any letter case. */
rv_mwa_name rv_mwa_parse_name(const char *path);

typedef struct {
    int64_t gps_s;
    int channel;
    int n_steps; /* the whole time steps that are there */
    const char *path;
    _Atomic int64_t offset; /* -1 while it is only presumed to be in the `tar` */
    const rv_input_file *tar;
} rv_vcs_second;

typedef struct {
    int64_t obsid;
    const char *metafits;    /* one that was among the inputs, or NULL */
    const char *cut_archive; /* a tar whose end is missing, or NULL */
    rv_vcs_second *seconds;  /* by time, then channel */
    size_t n_seconds, n_files;
    size_t n_usual_members; /* of the tars that were not opened */
} rv_vcs_catalogue;

/* Where rv_may_presume(), tars of the size of the first whole one are taken to hold the same
 * channels. The paths point into `inputs`. Free `catalogue->seconds` even on failure. */
rv_status rv_vcs_catalogue_read(rv_vcs_catalogue *catalogue, const rv_inputs *inputs,
                                rv_notes *notes, rv_error *err);

/* NULL if it is absent. */
rv_vcs_second *rv_vcs_find(const rv_vcs_catalogue *catalogue, int64_t gps_s, int channel);

/* Opens a presumed tar, and sets the offsets of the seconds in it. Any thread may call it. */
rv_status rv_vcs_confirm(const rv_vcs_catalogue *catalogue, const rv_vcs_second *second,
                         rv_error *err);

#endif
