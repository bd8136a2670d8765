/* MeerKAT's channelised voltages: captures of F-engine heaps. */
#ifndef RV_FORMATS_SPEAD_SPEAD_H
#define RV_FORMATS_SPEAD_SPEAD_H

#include "obs/source.h"

extern const rv_input_format rv_spead_input;

#endif
