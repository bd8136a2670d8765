/* One VLBI scan as an ordinary source, for beams: its stations' spectra, with the delays to the
 * scan's target taken out, in 8+8 bits. Every input has the same power. */
#ifndef RV_VLBI_SOURCE_H
#define RV_VLBI_SOURCE_H

#include "pipeline/job.h"

/* It makes the choice of antennas, bands, times and channels, and clears that from the options.
 * `*record` is a new object, as from rv_job_record(). `inputs` and `notes` must outlive the source.
 * Close `*out` even on failure. */
rv_status rv_vlbi_source_open(rv_source **out, json_t **record, const rv_inputs *inputs,
                              rv_correlate_options *options, bool indexes, rv_notes *notes,
                              rv_error *err);

#endif
