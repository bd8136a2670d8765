/* What a search finds in single trials, before those are joined into candidates. */
#ifndef RV_SEARCH_HITS_H
#define RV_SEARCH_HITS_H

#include "search/plan.h"

#include <pthread.h>

typedef struct {
    float strength; /* a pulse's S/N, or a period's sigma */
    int32_t trial;
    union {
        struct {
            int64_t first, width; /* in the data's own samples, at the highest channel */
        } pulse;
        struct {
            double hz, drift_hz_s; /* of the fundamental, at the middle of the data */
            float power;
            int16_t n_harmonics, strongest; /* the second counts from 1 */
        } tone;
    };
} rv_hit;

/* When it is full, `least` rises in steps, and weaker hits are dropped. Where it ends does not
 * depend on the order in which they came. */
typedef struct {
    rv_hit *hits;
    size_t count, most;
    _Atomic float least;
    bool lacks_memory;
    pthread_mutex_t lock;
} rv_hits;

double rv_hits_bytes(const rv_search_plan *plan);

/* Release its `hits` with free(). */
rv_hits rv_hits_of(const rv_search_plan *plan, double least);

/* Any thread may call it. */
void rv_hits_add(rv_hits *hits, const rv_hit *hit);

/* The strongest first, and then in a fixed order. */
void rv_hits_sort(rv_hit *hits, size_t count);

/* A hit, and the weaker ones that it accounts for. */
typedef struct {
    rv_hit best;
    int n_hits;
    double low_dm, high_dm;
    int64_t first, end; /* samples, of a pulse's hits */
} rv_find;

typedef struct {
    rv_find *finds; /* the strongest first; release with free() */
    int count;
    int n_below_dm; /* that were dropped for their DM */
    bool has_more;  /* than the options allow */
} rv_finds;

/* These sort the hits. */
rv_status rv_cluster_pulses(rv_finds *out, rv_hits *hits, const rv_search_plan *plan,
                            rv_error *err);
rv_status rv_sift_tones(rv_finds *out, rv_hits *hits, const rv_search_plan *plan, rv_error *err);

/* Whether the strongest harmonic of `weak` is a harmonic of `strong`, or the alias of one. */
bool rv_is_echo(const rv_hit *weak, const rv_hit *strong, const rv_search_plan *plan);

#endif
