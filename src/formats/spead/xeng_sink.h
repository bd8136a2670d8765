/* Visibilities sent over UDP as an X-engine's heaps, in katgpucbf's order and by its rules. */
#ifndef RV_FORMATS_SPEAD_XENG_SINK_H
#define RV_FORMATS_SPEAD_XENG_SINK_H

#include "obs/sink.h"

/* The output's path is an endpoint, and its values must be raw and double. */
extern const rv_output_format rv_xeng_format;

#endif
