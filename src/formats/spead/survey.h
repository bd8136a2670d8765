/* What a run of F-engine packets shows of their streams, in a fixed amount of memory. Each fact is
 * decided by weight of data, so that a few wild packets change nothing. */
#ifndef RV_FORMATS_SPEAD_SURVEY_H
#define RV_FORMATS_SPEAD_SURVEY_H

#include "formats/spead/feng.h"

enum { RV_SURVEYED_STAMPS = 256, RV_SURVEYED_STREAMS = 4 * RV_MAX_STREAMS, RV_MAX_RUNS = 1024 };

typedef struct {
    int64_t value, bytes;
} rv_weighed;

/* Time stamps with no long gap between them. */
typedef struct {
    int64_t first, last, bytes;
} rv_run;

/* Start zeroed. */
typedef struct {
    int64_t bytes;
    rv_weighed heap_size; /* the leader of a majority vote, and its lead */
    int64_t padded_bytes; /* in packets with SKARAB's header */
    int64_t described[2]; /* channels and spectra in a heap, if a descriptor came */
    int64_t fengine_bytes[RV_MAX_FENGINES];
    rv_weighed streams[RV_SURVEYED_STREAMS]; /* a hash table, by frequency */
    rv_weighed stamps[RV_SURVEYED_STAMPS];   /* the first that came */
    rv_run runs[RV_MAX_RUNS];
    rv_run displaced; /* the heaviest that there was no room for */
    int n_streams, n_stamps, n_runs, last_run;
    bool has_too_many_runs; /* once settled */
} rv_survey;

/* `piece` is NULL if the packet has none. */
void rv_survey_add(rv_survey *survey, const rv_spead_packet *packet, const rv_piece *piece);

/* Forgets the F-engines, streams and runs with too little data to be believed, and sorts the rest.
 * Gives the bytes of the most wild kind. Add nothing afterwards. */
int64_t rv_survey_settle(rv_survey *survey);

/* After settling: a time stamp of a heap, and the usual step between them, or 0 if none shows. */
void rv_survey_grid(const rv_survey *survey, int64_t *timestamp, int64_t *step);

#endif
