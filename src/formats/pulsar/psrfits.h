/* What the search mode and the fold mode of PSRFITS share. */
#ifndef RV_FORMATS_PULSAR_PSRFITS_H
#define RV_FORMATS_PULSAR_PSRFITS_H

#include "formats/pulsar/stretch.h"

typedef struct {
    rv_file_window *file;
    rv_hdu primary, subint;
    rv_hdu history, polyco; /* without rows if they are absent */
    bool is_folded;

    rv_spectra_facts facts; /* but for the samples */
    bool ascends;
    int n_products, n_added; /* as in rv_stretch */
} rv_psrfits;

/* Free `p` even on failure. */
rv_status rv_psrfits_open(rv_psrfits *p, rv_file_window *file, rv_error *err);
void rv_psrfits_free(rv_psrfits *p);

/* A key of the SUBINT table that is a count. One that is absent, or no count, is 0. */
int64_t rv_psrfits_count(const rv_psrfits *p, const char *key);

/* The first element of a cell, or NaN if there is no such column or row. */
rv_status rv_psrfits_number(const rv_psrfits *p, const rv_hdu *table, const char *name, int64_t row,
                            double *value, rv_error *err);

/* Starts a file, and leaves its primary header current. `mode` is SEARCH or PSR. */
void rv_psrfits_begin(rv_fits *fits, const rv_spectra_facts *facts, const char *mode);

/* Appends the SUBINT table, without rows. A row of search mode has one bin, and a fold one sample.
 */
typedef struct {
    int n_chans, n_products, n_bins, row_samples;
    double bin_s, step_hz, dm;
} rv_subint_shape;

void rv_psrfits_add_subint(rv_fits *fits, rv_subint_shape shape);

#endif
