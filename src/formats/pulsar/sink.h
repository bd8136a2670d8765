/* The sinks of beams: a file for each. */
#ifndef RV_FORMATS_PULSAR_SINK_H
#define RV_FORMATS_PULSAR_SINK_H

#include "obs/sink.h"

extern const rv_output_format rv_filterbank_output, rv_psrfits_output;

#endif
