/* UVH5, the HDF5 format of pyuvdata. */
#ifndef RV_FORMATS_UVH5_UVH5_H
#define RV_FORMATS_UVH5_UVH5_H

#include "obs/sink.h"

extern const rv_output_format rv_uvh5_output;

#endif
