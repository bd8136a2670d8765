/* Writes one beam as a SIGPROC filterbank or as search-mode PSRFITS.
 *
 * A filterbank has no room for a record, so that goes beside it in NAME.json, as
 * {"version", "size_bytes", "sum32", "record"}. The sum is that of formats/sum.h, over the file. */
#ifndef RV_FORMATS_PULSAR_WRITER_H
#define RV_FORMATS_PULSAR_WRITER_H

#include "base/outfile.h"
#include "formats/pulsar/stretch.h"

enum { RV_SIDECAR_VERSION = 1 };
#define RV_SIDECAR_ENDING ".json"

/* Set the first two members, which stay the caller's, and zero the rest. PSRFITS has no sidecar. */
typedef struct {
    rv_outfile *file, *sidecar;
    json_t *record;
    rv_fits_cards header, table; /* the second only in PSRFITS */
    void *row_head;              /* what comes before the data of every row */
    int64_t head_bytes, row_samples, spectrum_bytes, n_samples;
    double sample_s;
    _Atomic uint32_t sum;
} rv_spectra_writer;

double rv_spectra_file_bytes(const rv_spectra_facts *facts, const rv_beam_axes *beams,
                             bool is_fits);

/* Starts it. Free `w` even on failure. */
rv_status rv_spectra_writer_start(rv_spectra_writer *w, const rv_spectra_facts *facts,
                                  const rv_beam_axes *beams, int beam, const json_t *record,
                                  rv_error *err);

/* The same, with the headers of a file that such a writer made. */
rv_status rv_spectra_writer_follow(rv_spectra_writer *w, const rv_stretch *model, int64_t n_samples,
                                   const json_t *record, rv_error *err);

/* Any thread may write any spectra, once. */
rv_status rv_spectra_write(rv_spectra_writer *w, rv_span times, const void *spectra, rv_error *err);

/* Leaves the files ready to be committed. */
rv_status rv_spectra_writer_finish(rv_spectra_writer *w, const rv_tally *tally, rv_error *err);

void rv_spectra_writer_free(rv_spectra_writer *w);

/* A new object, which is NULL if the filterbank has no sidecar. Fails if their sizes disagree. */
rv_status rv_sidecar_read(json_t **sidecar, const rv_file_window *filterbank, rv_error *err);

#endif
