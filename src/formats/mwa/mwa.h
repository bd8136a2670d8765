/* The Murchison Widefield Array: legacy and MWAX voltages in, both layouts of correlator FITS out.
 */
#ifndef RV_FORMATS_MWA_MWA_H
#define RV_FORMATS_MWA_MWA_H

#include "obs/sink.h"
#include "obs/source.h"

/* A legacy .dat file is one second of one receiver channel: [time][fine channel][position]. */
enum {
    RV_VCS_TILES = 128,
    RV_VCS_INPUTS = 2 * RV_VCS_TILES,
    RV_VCS_CHANS = 128,
    RV_VCS_RATE = 10000, /* samples a second, and the width of a fine channel in Hz */
    RV_VCS_STEP_BYTES = RV_VCS_CHANS * RV_VCS_INPUTS,
    RV_VCS_FILE_BYTES = RV_VCS_RATE * RV_VCS_STEP_BYTES,
    RV_VCS_RAW_CAPTURE_BYTES = 253440000, /* a file of packets, not yet recombined */
    RV_MWA_BAND_HZ = 1280000,
    RV_MWA_CHANNELS = 256, /* receiver channels */
};

/* Where the input numbered `input` in the metafits lies in a .dat file. */
static inline int rv_vcs_position(int input)
{
    return (input & 0xc0) | (input & 0x30) >> 4 | (input & 0x0f) << 2;
}

/* The centre of fine channel 0. */
static inline double rv_mwa_first_hz(int receiver_channel)
{
    return (receiver_channel - 0.5) * RV_MWA_BAND_HZ;
}

extern const rv_site rv_mwa_site;

extern const rv_input_format rv_mwa_input, rv_mwax_input;
extern const rv_output_format rv_mwax_fits_output, rv_gpubox_output;

#endif
