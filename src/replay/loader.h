/* Reads a recording into the payloads of F-engine heaps, some heap times at once. */
#ifndef RV_REPLAY_LOADER_H
#define RV_REPLAY_LOADER_H

#include "replay/plan.h"

typedef struct {
    rv_span times;
    /* By rv_load_index: int8 [channel][spectrum][polarisation][re, im], or NULL if any is lost. */
    const uint8_t **payloads;
    uint8_t *memory; /* that they point into */
} rv_load;

/* A source that holds heaps gives them as they are. Any other's blocks are turned into heaps. */
typedef struct {
    const rv_replay_plan *plan;
    int64_t max_times;        /* in one load */
    size_t read_bytes;        /* that the source needs for that many */
    const uint8_t **recorded; /* the heaps of one read */
    rv_block block;
    uint8_t levels[256]; /* by code, in two's complement */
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
