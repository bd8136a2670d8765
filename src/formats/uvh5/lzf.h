/* h5py's LZF filter, which HDF5 itself lacks. pyuvdata uses it for flags and weights. */
#ifndef RV_FORMATS_UVH5_LZF_H
#define RV_FORMATS_UVH5_LZF_H

#include <hdf5.h>

/* For reading only. Negative on failure. */
herr_t rv_h5_register_lzf(void);

#endif
