/* MeerKAT's channelised voltages: F-engine heaps, captured or live. */
#ifndef RV_FORMATS_SPEAD_SPEAD_H
#define RV_FORMATS_SPEAD_SPEAD_H

#include "obs/source.h"

extern const rv_input_format rv_spead_input;

/* Opens the live source at `options->url`, which waits for its first heaps. Gives RV_STOPPED if
 * the watcher ends the wait. `options` must outlive the source. Sets `*out` even on failure. */
rv_status rv_spead_listen(rv_source **out, const rv_source_options *options, rv_notes *notes,
                          rv_error *err);

#endif
