/* The "channels" key of a set-up file; see revis-setup(5). */
#ifndef RV_FORMATS_SETUP_CHANNELS_H
#define RV_FORMATS_SETUP_CHANNELS_H

#include "obs/experiment.h"

/* Adds the channels of one value, which it cuts up. Fails with RV_USAGE and no file's name. */
rv_status rv_setup_add_channels(rv_setup *setup, char *text, rv_error *err);

#endif
