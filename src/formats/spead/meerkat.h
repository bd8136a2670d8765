/* What SPEAD packets leave unsaid about MeerKAT: its receivers and its antennas. */
#ifndef RV_FORMATS_SPEAD_MEERKAT_H
#define RV_FORMATS_SPEAD_MEERKAT_H

#include "base/notes.h"
#include "obs/obs.h"

typedef struct {
    const char *name;
    int64_t adc_rate_hz;
    double centre_hz;
} rv_receiver;

/* In any letter case. The error lists the names. */
rv_status rv_find_receiver(const char *name, const rv_receiver **out, rv_error *err);

/* The array's reference position. */
rv_site rv_meerkat_site(void);

/* Reads katpoint descriptions, one to a line. Antenna i has the number i, and a position from
 * `site`, which is the first line's reference. Warns of lines that look mistyped. The caller frees
 * `*antennas`, even on failure. */
rv_status rv_read_katpoint(const char *path, rv_site *site, rv_antenna **antennas, int *n_antennas,
                           rv_notes *notes, rv_error *err);

#endif
