/* How a saved plan keeps what the first pass through captures finds. Each function stores, or if
 * the fact was recalled restores. */
#ifndef RV_FORMATS_SPEAD_FACTS_H
#define RV_FORMATS_SPEAD_FACTS_H

#include "formats/spead/recording.h"

/* The segments from number `first` on, which are those of `file`. */
void rv_spead_code_segments(rv_fact *fact, rv_spead_recording *rec, size_t first,
                            const rv_input_file *file);

/* The counts of all the files, and their survey before it is settled. */
void rv_spead_code_totals(rv_fact *fact, rv_spead_recording *rec, rv_survey *survey);

#endif
