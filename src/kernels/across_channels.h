/* Correlation with adjacent channels in the lanes of a vector. It suits spectra from an FFT and
 * formats that keep each input apart, and wastes nothing on few inputs. */
#ifndef RV_KERNELS_ACROSS_CHANNELS_H
#define RV_KERNELS_ACROSS_CHANNELS_H

#include "kernels/sets.h"

enum {
    RV_LANE_TIMES = 64, /* summed in 32 bits before they are added to the doubles */
    RV_MAX_VECTOR_BYTES = 64,
};

static inline size_t rv_across_channels_scratch_bytes(int n_inputs)
{
    return (size_t)(n_inputs + 1) * (RV_LANE_TIMES + 1) * 2 * RV_MAX_VECTOR_BYTES;
}

#endif
