/* VDIF recordings. Each thread of each station is an antenna of one polarisation. */
#ifndef RV_FORMATS_VDIF_VDIF_H
#define RV_FORMATS_VDIF_VDIF_H

#include "obs/source.h"

extern const rv_input_format rv_vdif_input;

#endif
