/* Finds single pulses in dedispersed series, a block at a time. */
#ifndef RV_SEARCH_PULSES_H
#define RV_SEARCH_PULSES_H

#include "search/dedisperser.h"
#include "search/hits.h"

typedef struct rv_series_noise rv_series_noise;

typedef struct {
    rv_search_plan *plan;
    rv_hits *hits;
    int first;               /* trial */
    rv_series_noise *noises; /* of each from that */
    int64_t gap_end; /* of the last block that lacked many spectra, in the data's own samples */
    rv_mirror *rows, *outcomes, *peaks, *scratch; /* for each thread */
} rv_pulse_finder;

double rv_pulse_finder_bytes(const rv_search_plan *plan, int n_trials, int n_threads);

/* Free it even on failure. */
rv_status rv_pulse_finder_init(rv_pulse_finder *f, rv_search_plan *plan, rv_hits *hits, int first,
                               int end, rv_error *err);

/* Call this for each block, before its series. */
void rv_pulse_finder_heed(rv_pulse_finder *f, const rv_cleaner *cleaner);

void rv_find_pulses(rv_pulse_finder *f, int worker, const rv_series_block *block);

/* Accepts a zeroed one. */
void rv_pulse_finder_free(rv_pulse_finder *f);

/* How many pulses of this S/N or more white noise would give in the whole search. */
double rv_pulses_by_chance(const rv_search_plan *plan, double snr);

#endif
