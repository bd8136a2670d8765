#include "obs/spectra.h"

#include <stdlib.h>

rv_status rv_profiles_init(rv_profiles *p, rv_error *err)
{
    size_t n_profiles = (size_t)p->n_subints * (size_t)p->n_subbands;
    p->times_s = calloc((size_t)p->n_subints, sizeof *p->times_s);
    p->lengths_s = calloc((size_t)p->n_subints, sizeof *p->lengths_s);
    p->freqs_hz = calloc((size_t)p->n_subbands, sizeof *p->freqs_hz);
    p->values = calloc(n_profiles * (size_t)p->n_bins, sizeof *p->values);
    p->weights = calloc(n_profiles, sizeof *p->weights);
    return p->times_s && p->lengths_s && p->freqs_hz && p->values && p->weights
               ? RV_OK
               : rv_out_of_memory(err);
}

void rv_profiles_free(rv_profiles *p)
{
    free(p->times_s);
    free(p->lengths_s);
    free(p->freqs_hz);
    free(p->values);
    free(p->weights);
    *p = (rv_profiles){0};
}
