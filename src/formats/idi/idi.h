/* FITS-IDI, laid out as DiFX writes it. Signs are in revis-idifits(5). */
#ifndef RV_FORMATS_IDI_IDI_H
#define RV_FORMATS_IDI_IDI_H

#include "obs/sink.h"
#include "obs/table.h"

extern const rv_output_format rv_idi_output;

#endif
