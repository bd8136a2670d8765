/* Presents a block as the complex spectra that the kernels take: in place where they can read its
 * packing, and otherwise decoded, and transformed if need be, a cache-sized piece at a time. */
#ifndef RV_PIPELINE_CHANNELISER_H
#define RV_PIPELINE_CHANNELISER_H

#include "kernels/kernels.h"
#include "obs/block.h"
#include "pipeline/delays.h"

typedef enum { RV_IN_PLACE, RV_DECODED, RV_TRANSFORMED, RV_CENTRED } rv_route;

/* The way to the kernels that suits a set of axes. */
typedef struct {
    rv_route route;
    rv_sample_type type;
    rv_lanes lanes;
} rv_path;

rv_path rv_path_of(const rv_axes *axes);

/* Some channels of one band of a block, before averaging. */
typedef struct {
    const rv_block *block;
    int band; /* an index into the observation */
    int first_chan, n_chans;
    const rv_phase *phases; /* of each input, for channels made of a baseband; or NULL */
} rv_channel_range;

typedef struct rv_channeliser rv_channeliser;

/* The memory of one that serves at most `max_chans` at a time. */
size_t rv_channeliser_bytes(const rv_axes *axes, int max_chans);

/* Each thread needs its own. `inputs` are those of the axes, in the order that the kernels are
 * to see them, and must outlive it. Not thread-safe, because FFTW's planner is not. */
rv_channeliser *rv_channeliser_new(const rv_axes *axes, const rv_input *inputs,
                                   const rv_kernels *kernels, int max_chans);

/* The first of `spectra`, counted from the block's start: at least one, and valid until the next
 * call. Lost samples count as zero. On the route RV_CENTRED, what it calls channels are terms. */
rv_samples rv_channelise(rv_channeliser *c, rv_channel_range range, rv_span spectra);

/* Accepts NULL. */
void rv_channeliser_free(rv_channeliser *c);

#endif
