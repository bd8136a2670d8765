/* Powers by time and frequency: beams as they are written, searched and folded. Channels always run
 * from the highest frequency down. A real number that the data do not give is NaN. */
#ifndef RV_OBS_SPECTRA_H
#define RV_OBS_SPECTRA_H

#include "obs/obs.h"

enum { RV_MAX_BEAMS = 1000, RV_MAX_SPECTRA_CHANS = 1 << 16, RV_SOURCE_BYTES = 68 };

typedef struct {
    char source[RV_SOURCE_BYTES], telescope[RV_SOURCE_BYTES];
    rv_direction direction;
    double itrs_m[3];

    rv_day_time start; /* of the first sample */
    double sample_s;
    int64_t n_samples;

    int n_chans;
    double top_hz, width_hz; /* the centre of the first channel; the step, which is positive */
    double dm;               /* of a series that is dedispersed already, and else 0 */
} rv_spectra_facts;

static inline double rv_spectra_hz(const rv_spectra_facts *facts, double chan)
{
    return facts->top_hz - chan * facts->width_hz;
}

static inline double rv_mjd(rv_day_time t)
{
    return t.mjd + t.second / 86400;
}

static inline double rv_seconds_between(rv_day_time from, rv_day_time to)
{
    return (to.mjd - from.mjd) * 86400.0 + (to.second - from.second);
}

typedef struct {
    char name[RV_SOURCE_BYTES];
    rv_direction direction;
} rv_pointing;

/* What a job of beams adds to its axes. Its tiles have all the channels, and their values are
 * [beam][tile_integrations][Stokes parameter][channel], as the files store them. */
typedef struct {
    const rv_pointing *pointings;
    int n_beams, n_stokes;
    int bits; /* 8, or 32 for floats */

    /* A stored code is 128 + (power - mean) / step, where Q, U and V have no mean. These are
     * [beam][channel], and are filled before any sink opens. */
    const float *means, *steps;
    const bool *is_flagged; /* [channel] */
} rv_beam_axes;

enum { RV_MEAN_CODE = 128 };

/* A pulsar's spin, at some epoch, and its dispersion. */
typedef struct {
    double period_s, pdot, dm;
} rv_pulsar;

/* Folded profiles. Bin b covers the phases from b / n_bins. The delays between sub-bands are left
 * in, unless `aligned_dm` says that those of some DM have been taken out. */
typedef struct {
    rv_spectra_facts facts; /* of the data that were folded */
    rv_pulsar pulsar;       /* at the middle of those */
    double aligned_dm;
    int n_subints, n_subbands, n_bins;
    double *times_s, *lengths_s; /* of each sub-integration; its middle, from the start */
    double *freqs_hz;
    float *values;  /* [sub-integration][sub-band][bin] */
    float *weights; /* [sub-integration][sub-band], from 0 to 1 */
} rv_profiles;

/* Allocates the arrays for the three counts. Free them even on failure. */
rv_status rv_profiles_init(rv_profiles *p, rv_error *err);
void rv_profiles_free(rv_profiles *p);

static inline double rv_spectra_duration_s(const rv_spectra_facts *facts)
{
    return (double)facts->n_samples * facts->sample_s;
}

#endif
