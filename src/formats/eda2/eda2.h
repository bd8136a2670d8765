/* Dumps of one channel from an EDA2 or AAVS station. See revis-eda2(7). */
#ifndef RV_FORMATS_EDA2_EDA2_H
#define RV_FORMATS_EDA2_EDA2_H

#include "obs/source.h"

extern const rv_input_format rv_eda2_input;

#endif
