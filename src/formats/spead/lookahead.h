/* The records of a capture in order, as rv_capture gives them, read ahead by several threads.
 * Only a packet with a descriptor keeps its bytes: the others' `start` and `payload` are NULL. */
#ifndef RV_FORMATS_SPEAD_LOOKAHEAD_H
#define RV_FORMATS_SPEAD_LOOKAHEAD_H

#include "formats/spead/capture.h"

typedef struct rv_lookahead rv_lookahead;

/* Sets `*out` even on failure. */
rv_status rv_lookahead_open(rv_lookahead **out, const char *path, int n_threads, rv_error *err);

rv_status rv_lookahead_next(rv_lookahead *reader, rv_record *record, rv_error *err);
int64_t rv_lookahead_tell(const rv_lookahead *reader);
const char *rv_lookahead_damage(const rv_lookahead *reader);

/* Accepts NULL. */
void rv_lookahead_close(rv_lookahead *reader);

#endif
