/* VDIF recordings. Each thread of each station is an antenna of one polarisation. */
#ifndef RV_FORMATS_VDIF_VDIF_H
#define RV_FORMATS_VDIF_VDIF_H

#include "obs/source.h"

extern const rv_input_format rv_vdif_input;

/* The id of the thread that is this antenna of a VDIF source. */
int rv_vdif_antenna_thread(const rv_source *source, int antenna);

#endif
