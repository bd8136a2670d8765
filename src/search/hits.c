#include "search/hits.h"

#include "base/arith.h"
#include "base/memory.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_HITS = 1 << 20, FEWEST_HITS = 1 << 16, TRIAL_SAMPLES_PER_HIT = 4096 };

static size_t most_hits(const rv_search_plan *plan)
{
    double count =
        (double)plan->n_trials * (double)plan->spectra.facts.n_samples / TRIAL_SAMPLES_PER_HIT;
    size_t most = FEWEST_HITS;
    while ((double)most < count && most < MOST_HITS)
        most *= 2;
    return most;
}

double rv_hits_bytes(const rv_search_plan *plan)
{
    return (double)most_hits(plan) * sizeof(rv_hit);
}

rv_hits rv_hits_of(const rv_search_plan *plan, double least)
{
    return (rv_hits){
        .most = most_hits(plan), .least = (float)least, .lock = PTHREAD_MUTEX_INITIALIZER};
}

static void raise_least(rv_hits *h)
{
    size_t n = 0;
    h->least = h->least + fmaxf(0.25f, h->least / 20);
    for (size_t i = 0; i < h->count; i++)
        if (h->hits[i].strength >= h->least)
            h->hits[n++] = h->hits[i];
    h->count = n;
}

void rv_hits_add(rv_hits *h, const rv_hit *hit)
{
    pthread_mutex_lock(&h->lock);
    while (h->count == h->most && hit->strength >= h->least)
        raise_least(h);
    if (hit->strength >= h->least &&
        !(h->lacks_memory |= !rv_grow(&h->hits, h->count, sizeof *hit)))
        h->hits[h->count++] = *hit;
    pthread_mutex_unlock(&h->lock);
}

/* The members of a pulse also tell tones apart, which share their bytes. */
static int by_strength(const void *a, const void *b)
{
    const rv_hit *x = a, *y = b;
    return x->strength != y->strength         ? RV_ORDER(y->strength, x->strength)
           : x->trial != y->trial             ? RV_ORDER(x->trial, y->trial)
           : x->pulse.first != y->pulse.first ? RV_ORDER(x->pulse.first, y->pulse.first)
                                              : RV_ORDER(x->pulse.width, y->pulse.width);
}

void rv_hits_sort(rv_hit *hits, size_t count)
{
    if (count > 0)
        qsort(hits, count, sizeof *hits, by_strength);
}
