/* UVFITS, as AIPS Memo 117 defines it. Signs are in revis-conventions(7). */
#ifndef RV_FORMATS_UVFITS_UVFITS_H
#define RV_FORMATS_UVFITS_UVFITS_H

#include "obs/sink.h"

extern const rv_output_format rv_uvfits_output;

#endif
