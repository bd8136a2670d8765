/* Reads a recording into the payloads of F-engine heaps, some heap times at once. */
#ifndef RV_REPLAY_LOADER_H
#define RV_REPLAY_LOADER_H

#include "replay/plan.h"

/* Heaps are ordered [time][band][antenna][channel group of the band]. */
typedef struct {
    rv_span times;
    int8_t *payloads; /* each [channel][spectrum][polarisation][re, im] */
    bool *lost;       /* whether any of a heap's samples is; its payload is then undefined */
} rv_load;

typedef struct {
    const rv_replay_plan *plan;
    int64_t max_times; /* in one load */
    rv_block block;
    int8_t levels[256];
    bool codes_are_levels;
} rv_loader;

/* Free both even on failure. */
rv_status rv_loader_init(rv_loader *loader, const rv_replay_plan *plan, rv_error *err);
rv_status rv_load_init(rv_load *load, const rv_loader *loader, rv_error *err);

/* One thread at a time. */
rv_status rv_loader_read(rv_loader *loader, rv_span times, rv_load *load, rv_error *err);

/* The place in a load of a heap; `time` counts from the load's first, `group` through all bands. */
size_t rv_load_index(const rv_replay_plan *plan, int64_t time, int group, int antenna);

void rv_load_free(rv_load *load);
void rv_loader_free(rv_loader *loader);

#endif
