/* The .dat files in a tar archive, which are read in place. */
#ifndef RV_FORMATS_MWA_TAR_H
#define RV_FORMATS_MWA_TAR_H

#include "formats/mwa/catalogue.h"

typedef struct {
    rv_mwa_name name;
    int64_t offset, size; /* the archive may end sooner */
} rv_tar_member;

typedef struct {
    rv_tar_member *members; /* at least one */
    size_t n_members;
    bool is_cut;
} rv_tar_listing;

/* Start from a zeroed listing, and free its members even on failure. Any thread may call it. */
rv_status rv_tar_list(rv_tar_listing *listing, const rv_input_file *file, rv_error *err);

/* Stores or restores a listing, and ends the fact. */
rv_status rv_tar_code(rv_fact *fact, rv_tar_listing *listing, rv_error *err);

#endif
