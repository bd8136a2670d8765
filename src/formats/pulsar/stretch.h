/* How a file of spectra lies on the disk, whatever its format. */
#ifndef RV_FORMATS_PULSAR_STRETCH_H
#define RV_FORMATS_PULSAR_STRETCH_H

#include "formats/hdu.h"
#include "obs/spectra.h"

#include <math.h>

/* Consecutive spectra of one file, as rows of [time][product][channel]. */
typedef struct {
    const char *path, *format;
    rv_spectra_facts facts;
    int64_t first; /* its place among the spectra of all the files */

    int64_t offset, row_bytes, row_samples; /* of the first row; of each */
    int64_t data_offset;                    /* in a row */
    int bits, n_products;
    int n_added; /* the first products, which make the total intensity */
    bool ascends, is_signed,
        is_big_endian; /* the last also puts the first sample in the high bits */

    /* A value is ((code - zero) * scale + offset) * weight. They may have no `repeat`. */
    rv_hdu_column scales, offsets, weights;
    double zero;
    bool has_steady_scales; /* which are the same in every row, and so can be left out */
} rv_stretch;

static inline int64_t rv_spectrum_bytes(const rv_stretch *s)
{
    return (int64_t)s->facts.n_chans * s->n_products * s->bits / 8;
}

/* These parse headers, and check nothing that rv_stretch_check() does. */
bool rv_is_sigproc(const rv_file_window *file);
rv_status rv_sigproc_read(rv_stretch *s, rv_file_window *file, rv_error *err);

/* For a PRESTO .dat, from the .inf beside it. */
rv_status rv_presto_read(rv_stretch *s, const rv_file_window *file, rv_error *err);

/* Appends to a growing array: one stretch, or more if rows are missing. */
rv_status rv_psrfits_read(rv_stretch **stretches, size_t *count, rv_file_window *file,
                          rv_error *err);

/* Fails unless the layout and the facts are within the limits of revis-search(1). */
rv_status rv_stretch_check(const rv_stretch *s, rv_error *err);

/* Headers have zero for what is unknown. */
static inline double rv_or_zero(double value)
{
    return isfinite(value) ? value : 0;
}

/* Facts that are all unknown. */
rv_spectra_facts rv_no_spectra_facts(void);

/* Sets the start, or leaves it unknown if `mjd` is no date. */
void rv_set_start(rv_spectra_facts *facts, double mjd, double seconds);

/* Leaves it unknown unless these are sexagesimal, or degrees. */
void rv_set_direction(rv_spectra_facts *facts, const char *ra, const char *dec);

/* "hh:mm:ss.ssss" and "+dd:mm:ss.sss"; zeros if it is unknown. */
void rv_direction_labels(rv_direction direction, rv_label *ra, rv_label *dec);

#endif
