/* How channels are made of a band that is one complex stream (rv_baseband): the transform, its
 * filter, and which bins go into each channel.
 *
 * Channel j of M is centred j - floor(M / 2) widths from the middle of the band, and is the sum of
 * the bins about that centre. If its width is an even number of bins, the two at its ends count
 * half. Whatever the kind of data, each part of such a sum is called a term. */
#ifndef RV_PIPELINE_BASEBAND_H
#define RV_PIPELINE_BASEBAND_H

#include "pipeline/selection.h"

typedef struct {
    int bin;
    float weight;
    double offset_hz; /* from the band's `first_hz` */
} rv_term;

static inline int rv_chan_terms(const rv_axes *axes)
{
    return axes->average + (axes->is_centred && axes->average % 2 == 0);
}

rv_term rv_term_of(const rv_axes *axes, int chan, int index);

/* The samples that a filterbank needs before its first spectrum and after its last. */
static inline int64_t rv_filter_margin(const rv_axes *axes)
{
    return ((int64_t)(axes->n_taps - 1) * axes->spectrum_samples + 1) / 2;
}

/* Sets the channels and the transform of `axes`, for an observation that has a baseband. */
rv_status rv_baseband_select(rv_axes *axes, const char *name, const rv_selection *selection,
                             rv_notes *notes, rv_error *err);

#endif
