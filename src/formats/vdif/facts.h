/* How a saved plan keeps what is found in VDIF. Each function stores, or if the fact was recalled
 * restores, and then ends the fact. */
#ifndef RV_FORMATS_VDIF_FACTS_H
#define RV_FORMATS_VDIF_FACTS_H

#include "formats/vdif/scan.h"

/* Of an indexed volume. */
rv_fact rv_vdif_fact_about(const char *topic, const rv_vdif_volume *volume);

/* The pieces from number `first` on, which are the blocks of one Mark6 file. */
rv_status rv_vdif_code_blocks(rv_fact *fact, rv_vdif_volume *volume, int file, size_t first,
                              rv_error *err);

rv_status rv_vdif_code_lock(rv_fact *fact, rv_vdif_stream *stream, bool *found, rv_error *err);

/* All but each segment's `reach`. */
rv_status rv_vdif_code_scan(rv_fact *fact, rv_vdif_file *file, rv_error *err);

#endif
