/* The metafits: the MWA's description of one observation. */
#ifndef RV_FORMATS_MWA_METAFITS_H
#define RV_FORMATS_MWA_METAFITS_H

#include "formats/fits.h"
#include "formats/mwa/mwa.h"
#include "obs/axes.h"

enum { RV_MAX_METAFITS_BYTES = 64 << 20, RV_MWA_UNIT_GAIN = 64 };

typedef struct {
    rv_antenna antenna;
    int index;    /* the Antenna column */
    int input[2]; /* the Input column, of X and Y */
    double cable_m[2];
} rv_mwa_tile;

typedef struct {
    int64_t obsid; /* the GPS second of the start */
    double exposure_s, quack_s, dut1_s;
    double ra_deg, dec_deg; /* the phase centre, or failing that the pointing */
    char mode[FLEN_VALUE], project[FLEN_VALUE], name[FLEN_VALUE];
    bool is_oversampled;
    bool tracks_delays; /* only for writing: voltages tell of their own shifts */
    int n_channels, channels[RV_MWA_CHANNELS]; /* ascending */
    int n_tiles;
    rv_mwa_tile *tiles; /* by ascending index */
    float *gains;       /* digital, of voltages: [place in `channels`][tile][X, Y]; or NULL */
} rv_metafits;

/* Free `meta` even on failure. */
rv_status rv_metafits_read(rv_metafits *meta, const char *path, rv_error *err);

void rv_metafits_free(rv_metafits *meta);

/* The place of a receiver channel in `channels`, or -1. */
int rv_metafits_channel_index(const rv_metafits *meta, int channel);

/* Fails unless the inputs are those of a legacy .dat file. */
rv_status rv_metafits_check_legacy(const rv_metafits *meta, const char *path, rv_error *err);

/* Makes a whole metafits for the voltages of `mode`. The caller frees `fits`. */
void rv_metafits_compose(rv_fits *fits, const rv_metafits *meta);

/* Edits a loaded metafits so that it describes the visibilities of `output`. */
void rv_metafits_match(rv_fits *fits, const rv_metafits *meta, const rv_output *output,
                       bool is_mwax);

#endif
