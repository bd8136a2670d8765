/* The phase-cal text files of a job, beside its output. */
#ifndef RV_VLBI_TONE_FILES_H
#define RV_VLBI_TONE_FILES_H

#include "base/outfile.h"
#include "vlbi/feeds.h"

typedef struct {
    const rv_vlbi_plan *plan;
    rv_outfile *files[RV_MAX_VLBI_STATIONS]; /* [antenna]; NULL for one without tones */
    int64_t sizes[RV_MAX_VLBI_STATIONS];
    rv_tone *tones; /* of the integration in hand, [band][input][tone] */
} rv_tone_files;

/* Checks their names, and adds them to the sink's. */
rv_status rv_tone_files_claim(const rv_vlbi_plan *plan, rv_error *err);

/* Free `t` even on failure. */
rv_status rv_tone_files_open(rv_tone_files *t, const rv_vlbi_plan *plan, rv_error *err);

/* Takes every tile, in order. */
rv_status rv_tone_files_add(rv_tone_files *t, const rv_open_scan *scan, const rv_tile *tile,
                            rv_error *err);

rv_status rv_tone_files_commit(rv_tone_files *t, rv_error *err);
void rv_tone_files_free(rv_tone_files *t);

#endif
